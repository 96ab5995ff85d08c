// serial: one thread adds an element's terms in order.
// Guarantee: the same bits across devices.
// Cost: the terms must be grouped by element, and the element with the most terms sets the time.

struct Strategy : Accumulator<sum_t> {
    static constexpr int LANES = 1;

    __device__ void add_loops(i64 element, const value_t* terms, i64 count, i64, i64 loops) {
        sum_t sum = state[element];
        for (i64 loop = 0; loop < loops; ++loop)
            for (i64 k = 0; k < count; ++k) sum = plus(sum, terms[k]);
        state[element] = sum;
    }
};
