// direct: out = a + b + c, one thread per element, `loops` times over.
// Guarantee: the same bits across devices.

extern "C" __global__ void vector_add(VectorAdd job, i64 resume, i64 loops) {
    const u64 started = nanoseconds();
    for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < job.length; i += job.stride) {
        value_t sum = resume ? job.out[i] : zero<value_t>();
        for (i64 loop = 0; loop < loops; ++loop) sum = plus(plus(plus(sum, job.a[i]), job.b[i]), job.c[i]);
        job.out[i] = sum;
        if (job.stride == 0 && job.give_up(started)) return;
    }
}
