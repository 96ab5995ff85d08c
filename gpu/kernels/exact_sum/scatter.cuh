// Exact scatter-add into one range of cells. Terms for other cells are passed over.
//
// Each block has a table of limbs in shared memory, in which a slot belongs to the first limb that asks for it. With
// few cells that is a private copy of all the limbs in use, and with skewed indices the busy limbs get there first.
//
// Any other term costs one global atomic (two for float64). One that returns the old value, as a limb that may wrap
// needs, takes 1.4 times as long as one that does not. So terms from a band of common exponents go to staging rows,
// which follow the row of flags. The band is so narrow that all the terms together cannot wrap them.

constexpr int SCATTER_THREADS = 1024, SCATTER_TERMS = 4;  // a thread has this many loads of each array in flight
constexpr unsigned HASHES = 4096, ROW_BITS = 7;           // a slot's owner is 1 + (cell << ROW_BITS | row)
constexpr unsigned SLOTS = HASHES - 1;                    // so that a block's static shared memory is within 48 KB
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int SCATTER_BLOCKS = 2;  // that a multiprocessor has the threads for
#else
constexpr int SCATTER_BLOCKS = 1;
#endif

struct Scatter {
    const index_t* index;
    const Bits* values;
    i64 before, count;  // the terms of earlier launches, and of this one
    i64 size;
    i64 first, cells;  // the range, of at most 2^25 cells; `first` is cell 0 of the sums
    i64 width;         // of the band, in exponents; 0 for no staging
    i64* band;         // the staging rows count units of 2^band
    i64* stray;        // becomes 1 + the position of an index that is out of range, if any is; it may be on the host
};

// As atomicAdd, which the compiler would merge with a neighbouring call whose result is used.
__device__ inline void add_without_reply(i64* limb, i64 amount) {
    asm volatile("red.global.add.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(limb)), "l"(amount) : "memory");
}

// One block. It samples the values, and takes the band that holds the most of them.
extern "C" __global__ __launch_bounds__(SCATTER_THREADS) void choose_band(Scatter job, Sums sums) {
    __shared__ int seen[Sums::Encoding::SPECIAL + 2], best;
    for (int field = threadIdx.x; field < Sums::Encoding::SPECIAL + 2; field += SCATTER_THREADS) seen[field] = 0;
    if (threadIdx.x == 0) best = 0;
    const Bits bits = job.values[threadIdx.x * (job.count / SCATTER_THREADS | 1) % job.count];
    __syncthreads();
    if (is_ordinary(bits)) atomicAdd(seen + field_of(bits), 1);
    __syncthreads();
    if (is_ordinary(bits)) {
        const int top = field_of(bits) + 1;  // there are usually values a little above a sample's largest
        int held = 0;
        for (int field = max(top + 1 - int(job.width), 1); field <= top; ++field) held += seen[field];
        atomicMax(&best, held << 16 | top);
    }
    __syncthreads();
    if (threadIdx.x == 0) *job.band = max((best & 0xffff) - job.width + Sums::Encoding::QUANTUM, sums.low);
}

extern "C" __global__ __launch_bounds__(SCATTER_THREADS, SCATTER_BLOCKS)
void scatter_terms(Scatter job, Sums sums, i64 loops) {
    __shared__ unsigned owners[SLOTS], lower[SLOTS];
    __shared__ int upper[SLOTS];
    __shared__ i64 stray;
    if (threadIdx.x == 0) stray = 0;
    for (int slot = threadIdx.x; slot < SLOTS; slot += SCATTER_THREADS) owners[slot] = lower[slot] = upper[slot] = 0;
    __syncthreads();

    const int band = job.width ? *job.band : 0;
    const unsigned row_step = job.cells <= HASHES / 2 ? job.cells : HASHES / 3;
    const auto add = [&](unsigned cell, Bits bits) {
        const bool staged = unsigned(field_of(bits) - 1 + Sums::Encoding::QUANTUM - band) < unsigned(job.width);
        const Sums::Pieces pieces = Sums{sums.limbs, sums.size, staged ? band : sums.low, sums.rows}.split(bits);
        if (pieces.flags) sums.flag(cell, pieces.flags);
#pragma unroll
        for (int piece = 0; piece < Sums::PIECES; ++piece) {
            const int row = (staged ? int(sums.rows) + 1 : pieces.row) + piece;
            const i64 amount = pieces.amount[piece];
            if (!amount) continue;
            const unsigned hash = (cell + cell / HASHES * 1597 + row * row_step) % HASHES;
            const unsigned slot = hash < SLOTS ? hash : HASHES / 6;  // not a neighbour's, which may be as busy
            const unsigned key = 1 + (cell << ROW_BITS | row);
            unsigned owner = *static_cast<volatile unsigned*>(owners + slot);
            if (!owner) owner = atomicCAS(owners + slot, 0, key);
            if (!owner || owner == key) {
                if (add_in_halves(lower + slot, upper + slot, amount)) sums.carry(row, cell, amount < 0);
            } else if (staged) {
                add_without_reply(&sums.limb(row, cell), amount);
            } else {
                sums.add_to_row(row, cell, amount);
            }
        }
    };

    constexpr int TILE = SCATTER_THREADS * SCATTER_TERMS;
    for_each_tile((job.count + TILE - 1) / TILE, loops, [&](i64 tile) {
        const i64 start = tile * TILE + threadIdx.x;
        const int left = min(job.count - start, i64(TILE));
        index_t index[SCATTER_TERMS];
        Bits bits[SCATTER_TERMS];
#pragma unroll
        for (int k = 0; k < SCATTER_TERMS; ++k) {
            // Streaming loads leave the L2 cache to the limbs.
            index[k] = k * SCATTER_THREADS < left ? __ldcs(job.index + start + k * SCATTER_THREADS) : 0;
            bits[k] = k * SCATTER_THREADS < left ? __ldcs(job.values + start + k * SCATTER_THREADS) : 0;
        }
#pragma unroll
        for (int k = 0; k < SCATTER_TERMS; ++k) {
            if (u64(index[k] - job.first) < job.cells) add(index[k] - job.first, bits[k]);
            else if (u64(index[k]) >= job.size) stray = 1 + start + k * SCATTER_THREADS;
        }
    });

    __syncthreads();
    if (threadIdx.x == 0 && stray) *job.stray = job.before + stray;
    for (int slot = threadIdx.x; slot < SLOTS; slot += SCATTER_THREADS) {
        const unsigned key = owners[slot] - 1;
        sums.add_to_row(key % (1 << ROW_BITS), key >> ROW_BITS, joined(lower[slot], upper[slot]));
    }
}

// Empties the staging rows into the limbs.
extern "C" __global__ void unstage(Scatter job, Sums sums) {
    const i64 cell = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (cell >= job.cells) return;
    for (int piece = 0; piece < Sums::PIECES; ++piece) {
        i64& staged = sums.limb(sums.rows + 1 + piece, cell);
        add_scaled(sums, cell, staged, *job.band + 32 * piece);
        staged = 0;
    }
}
