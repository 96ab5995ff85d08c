// Four kernels that go wrong on purpose. Each has a launch file, and each stays inside its buffers.

__device__ int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Threads that meet at a bin overwrite each other.
__global__ void histogram(const int* values, int* bins) { bins[values[thread_number()]] += 1; }

// Written for one element per thread, but launched with half as many threads.
__global__ void half_written(const float* values, float* doubled, int length) {
    if (thread_number() < length) doubled[thread_number()] = 2 * values[thread_number()];
}

// Spins by the clock for longer than its launch file allows.
__global__ void slow(int* done, float seconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < seconds * 1e9f);
    *done = 1;
}

__global__ void traps(const float* values, float* roots) {
    if (values[thread_number()] < 0) __trap();
    roots[thread_number()] = sqrtf(values[thread_number()]);
}
