// shared-atomic: survivors count off on a shared counter, then the block reserves that many slots.
// Guarantee: every survivor gets one slot; their order is open, within a block and between blocks.

extern "C" __global__ void claim(Compaction job) {
    __shared__ int claimed, first;
    if (threadIdx.x == 0) claimed = 0;
    __syncthreads();

    // Without the barrier below, warps usually still arrive in time. Delaying one makes the bug show.
    if (job.no_barrier && threadIdx.x >= blockDim.x - 32) {
        for (const i64 start = clock64(); clock64() - start < 100000;) {}
    }
    const bool survives = job.survives();
    const int rank = survives ? job.take(&claimed, 1) : 0;
    if (job.no_barrier) __syncwarp(); else __syncthreads();

    if (threadIdx.x == 0) first = atomicAdd(job.count, claimed);
    __syncthreads();
    if (survives) job.place(plus(first, rank));
}
