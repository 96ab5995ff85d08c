// tree: pairwise summation. Row 1 + j of the state holds the sum of 2^j terms while bit j of the number of
// terms added is set, and row 0 holds the total of those. A warp sums up to 256 aligned terms at a time.
// Guarantee: the same bits across devices, however the terms are divided among launches.
// Cost: the terms must be grouped by element; one warp per element.

struct Strategy : Accumulator<value_t> {
    static constexpr int LANES = 32;
    static constexpr int TOP_LEVEL = 8, PER_LANE = (1 << TOP_LEVEL) / LANES;

    __device__ value_t& partial(int level, i64 element) { return state[(1 + level) * size + element]; }

    // Lane 0 gets the pairwise sum of `width` terms, starting at term number `at` of the repeated list.
    __device__ static value_t subtree(const value_t* terms, i64 count, i64 at, int width) {
        const int mine = max(width / LANES, 1);
        i64 k = (at + threadIdx.x % LANES * mine) % count;
        value_t sums[PER_LANE];
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) {
            sums[i] = terms[k];
            k = k + 1 < count ? k + 1 : 0;
        }
#pragma unroll
        for (int step = 1; step < PER_LANE; step *= 2)
#pragma unroll
            for (int i = 0; i < PER_LANE; i += 2 * step)
                if (step < mine) sums[i] = plus(sums[i], sums[i + step]);
        for (int lanes = 1; lanes < width / mine; lanes *= 2) sums[0] = plus(sums[0], shuffle_down(sums[0], lanes));
        return sums[0];
    }

    __device__ void add_loops(i64 element, const value_t* terms, i64 count, i64 loops_before, i64 loops) {
        const bool leader = threadIdx.x % LANES == 0;
        const i64 end = (loops_before + loops) * count;
        for (i64 at = loops_before * count; at < end;) {
            int level = min(63 - __clzll(end - at), __ffsll(at | 1 << TOP_LEVEL) - 1);
            const int width = 1 << level;
            value_t sum = subtree(terms, count, at, width);
            if (leader) {
                for (; at >> level & 1; ++level) sum = plus(partial(level, element), sum);
                partial(level, element) = sum;
            }
            at += width;
        }
        if (!leader) return;
        value_t total = zero<value_t>();
        for (int level = 0; end >> level; ++level)
            if (end >> level & 1) total = plus(partial(level, element), total);
        state[element] = total;
    }
};
