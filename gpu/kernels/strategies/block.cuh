// block: a block sums one loop of its terms in a shared hash table, then adds each entry to global memory.
// A warp whose lanes all aim at one element sums by shuffles first. A term that finds no room in the
// table goes straight to global memory.
// Guarantee: none for floats.
// Cost: one global atomic per block and element, which pays when a block's terms share few elements.

constexpr int MOST_ENTRIES = 2048, PROBES = 4, FREE = -1;
__shared__ int owners[MOST_ENTRIES];
__shared__ Number<sum_t>::Bits partial_bits[MOST_ENTRIES];

struct Strategy : Accumulator<sum_t> {
    __device__ static int entries() { return min(MOST_ENTRIES, int(blockDim.x) * 8); }
    __device__ static sum_t* partials() { return reinterpret_cast<sum_t*>(partial_bits); }

    __device__ void begin() {
        for (int entry = threadIdx.x; entry < entries(); entry += blockDim.x) {
            owners[entry] = FREE;
            partial_bits[entry] = 0;
        }
        __syncthreads();
    }

    __device__ void add(i64 element, value_t term) {
        if (__activemask() == ALL_LANES && __all_sync(ALL_LANES, element == __shfl_sync(ALL_LANES, element, 0))) {
            for (int lanes = 16; lanes; lanes /= 2) term = plus(term, shuffle_down(term, lanes));
            if (threadIdx.x % 32) return;
        }
        const unsigned home = unsigned(element) * 2654435761u >> 12;  // Fibonacci hashing
        for (int probe = 0; probe < PROBES; ++probe) {
            const int entry = (home + probe) % entries(), owner = atomicCAS(owners + entry, FREE, int(element));
            if (owner == FREE || owner == element) return void(atomic_add(partials() + entry, term));
        }
        atomic_add(state + element, term);
    }

    __device__ void end() {
        __syncthreads();
        for (int entry = threadIdx.x; entry < entries(); entry += blockDim.x)
            if (owners[entry] != FREE) atomic_add(state + owners[entry], partials()[entry]);
    }
};
