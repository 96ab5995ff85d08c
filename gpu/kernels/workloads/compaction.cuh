// Threads that pass the predicate write their own number to a slot. A strategy decides which.

__device__ inline int lanes_before(unsigned lanes) { return __popc(lanes & ((1u << threadIdx.x % 32) - 1)); }

struct Compaction {
    const bool* passes;
    int *slots, *count;
    i64 size, racy_counter, no_barrier;

    __device__ static int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
    __device__ bool survives() const { return thread() < size && passes[thread()]; }

    __device__ int take(int* counter, int wanted) const {
        if (!racy_counter) return atomicAdd(counter, wanted);
        volatile int* unprotected = counter;
        const int first = *unprotected;
        *unprotected = first + wanted;
        return first;
    }

    // The check keeps the planted faults inside the buffer.
    __device__ void place(int slot) const {
        if (slot >= 0 && slot < size) slots[slot] = thread();
    }
};
