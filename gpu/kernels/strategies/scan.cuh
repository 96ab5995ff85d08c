// scan: count each block's survivors, turn the counts into offsets, then place by rank within the block.
// Guarantee: the stable order, across devices.
// Cost: three launches, and two passes over the predicate.

// The sum of `value` over the threads before this one in the block, and over all of them.
__device__ int sum_before(int value, int& total) {
    __shared__ int warp_totals[32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int through = value;
    for (int lanes = 1; lanes < 32; lanes *= 2) {
        const int earlier = __shfl_up_sync(ALL_LANES, through, lanes);
        if (lane >= lanes) through += earlier;
    }
    __syncthreads();  // an earlier call may still be reading
    if (lane == 31) warp_totals[warp] = through;
    __syncthreads();
    total = 0;
    for (int other = 0; other < blockDim.x / 32; ++other) {
        if (other == warp) through += total;
        total += warp_totals[other];
    }
    return through - value;
}

extern "C" __global__ void count_blocks(Compaction job) {
    const int survivors = __syncthreads_count(job.survives());
    if (threadIdx.x == 0) job.scratch[blockIdx.x] = survivors;
}

extern "C" __global__ void scan_blocks(Compaction job) {
    if (blockIdx.x) return;
    int offset = 0, total;
    for (int first = 0; first < gridDim.x; first += blockDim.x, offset += total) {
        const int block = first + threadIdx.x;
        const int before = sum_before(block < gridDim.x ? job.scratch[block] : 0, total);
        if (block < gridDim.x) job.scratch[block] = offset + before;
    }
    if (threadIdx.x == 0) *job.count = offset;
}

extern "C" __global__ void claim(Compaction job) {
    const bool survives = job.survives();
    int total;
    const int rank = sum_before(survives, total);
    if (survives) job.place(job.scratch[blockIdx.x] + rank);
}
