// scan: count each tile's survivors, turn the counts into offsets, then place by rank within the tile.
// Guarantee: the stable order, across devices. No block waits for another.
// Cost: three launches, and a bit of scratch memory for each value.

constexpr int THREADS = 256, VECTORS = 4, TILE = THREADS * VECTORS * 4;

struct Scan {
    const unsigned char* passes;  // 0 or 1; aligned to 16 bytes, as are all the arrays
    const int* values;            // what the survivors write, or null for their own numbers
    unsigned short* packed;       // `passes` as bits, for whole tiles
    int *offsets, *slots, *count;  // `offsets` has an entry for each tile, rounded up to a multiple of four
    i64 size;

    // The vector that starts at `array[at]`, with zeros past the end.
    template <class Vector, class T> __device__ Vector load(const T* array, i64 at) const {
        constexpr int LENGTH = sizeof(Vector) / sizeof(T);
        if (at + LENGTH <= size) return __ldcs(reinterpret_cast<const Vector*>(array + at));
        T items[LENGTH];
#pragma unroll
        for (int k = 0; k < LENGTH; ++k) items[k] = at + k < size ? array[at + k] : 0;
        Vector vector;
        memcpy(&vector, items, sizeof vector);
        return vector;
    }
};

// The sum of `value` over the lanes up to and including this one.
__device__ inline unsigned sum_through(unsigned value) {
    for (int lanes = 1; lanes < 32; lanes *= 2) {
        const unsigned earlier = __shfl_up_sync(ALL_LANES, value, lanes);
        if (threadIdx.x % 32 >= lanes) value += earlier;
    }
    return value;
}

// A warp to a tile. Of 16 neighbours, the four of vector k are packed into bits k, k + 8, k + 4 and k + 12.
extern "C" __global__ __launch_bounds__(THREADS) void count_tiles(Scan job) {
    const i64 tile = (i64(blockIdx.x) * THREADS + threadIdx.x) / 32;
    if (tile * TILE >= job.size) return;
    unsigned survivors = 0;
    uint4 passes[TILE / 16 / 32];
    const i64 first = tile * (TILE / 16) + threadIdx.x % 32;
#pragma unroll
    for (int k = 0; k < TILE / 16 / 32; ++k) passes[k] = job.load<uint4>(job.passes, 16 * (first + 32 * k));
#pragma unroll
    for (int k = 0; k < TILE / 16 / 32; ++k) {
        const unsigned bits = passes[k].x | passes[k].y << 1 | passes[k].z << 2 | passes[k].w << 3;
        job.packed[first + 32 * k] = bits | bits >> 12;
        survivors += __popc(bits);
    }
    survivors = sum_through(survivors);
    if (threadIdx.x % 32 == 31) job.offsets[tile] = survivors;
}

// One block of 1024 threads.
extern "C" __global__ __launch_bounds__(1024) void scan_tiles(Scan job) {
    __shared__ int warp_totals[32];
    const int tiles = (job.size + TILE - 1) / TILE, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int offset = 0;
    for (int first = 0; first < tiles; first += 4 * 1024) {
        const int tile = first + 4 * threadIdx.x;
        const auto count = [&](int k) { return tile + k < tiles ? job.offsets[tile + k] : 0; };
        const int a = count(0), b = count(1), c = count(2), own = a + b + c + count(3), through = sum_through(own);
        __syncthreads();  // the previous totals may still be being read
        if (lane == 31) warp_totals[warp] = through;
        __syncthreads();
        const int warps_through = sum_through(warp_totals[lane]);
        const int before = offset + __shfl_sync(ALL_LANES, warps_through, warp) - warp_totals[warp] + through - own;
        if (tile < tiles)
            *reinterpret_cast<int4*>(job.offsets + tile) = {before, before + a, before + a + b, before + a + b + c};
        offset += __shfl_sync(ALL_LANES, warps_through, 31);
    }
    if (threadIdx.x == 0) *job.count = offset;
}

// A block to a tile, of which each warp takes a stretch. The survivors gather in shared memory, so that they are
// written in whole lines.
extern "C" __global__ __launch_bounds__(THREADS) void place_tiles(Scan job) {
    __shared__ int gathered[TILE], warp_totals[THREADS / 32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, offset = job.offsets[blockIdx.x];
    unsigned passes[VECTORS], counts = 0;  // a byte of `counts` for each vector, so that one scan serves all
    int4 values[VECTORS];
#pragma unroll
    for (int k = 0; k < VECTORS; ++k) {
        const int at = blockIdx.x * TILE + ((warp * VECTORS + k) * 32 + lane) * 4;
        passes[k] = job.packed[at / 16];
        values[k] = job.values ? job.load<int4>(job.values, at) : int4{at, at + 1, at + 2, at + 3};
    }
#pragma unroll
    for (int k = 0; k < VECTORS; ++k) {
        passes[k] = passes[k] >> lane % 4 & 0x1111;
        counts |= __popc(passes[k]) << 8 * k;
    }
    const unsigned through = sum_through(counts), totals = __shfl_sync(ALL_LANES, through, 31);
    if (lane == 0) warp_totals[warp] = __dp4a(totals, 0x01010101u, 0u);
    __syncthreads();

    int first = 0, total = 0;
#pragma unroll
    for (int other = 0; other < THREADS / 32; ++other) {
        if (other == warp) first = total;
        total += warp_totals[other];
    }
#pragma unroll
    for (int k = 0; k < VECTORS; ++k) {
        int rank = first + ((through - counts) >> 8 * k & 0xff);
        if (passes[k] & 1) gathered[rank++] = values[k].x;
        if (passes[k] & 1 << 8) gathered[rank++] = values[k].y;
        if (passes[k] & 1 << 4) gathered[rank++] = values[k].z;
        if (passes[k] & 1 << 12) gathered[rank] = values[k].w;
        first += totals >> 8 * k & 0xff;
    }
    __syncthreads();
    for (int rank = int(threadIdx.x) - offset % 32; rank < total; rank += THREADS)
        if (rank >= 0) job.slots[offset + rank] = gathered[rank];
}
