// kahan: a serial sum that measures what each add put in too much, and takes it out of the next term.
// Guarantee: the same bits across devices. After an overflow the result is NaN.
// Cost: as serial, with four dependent adds per term.

struct Strategy : Accumulator<sum_t> {
    static constexpr int LANES = 1;

    __device__ void add_loops(i64 element, const value_t* terms, i64 count, i64, i64 loops) {
        sum_t sum = state[element], excess = state[size + element];
        for (i64 loop = 0; loop < loops; ++loop) {
            for (i64 k = 0; k < count; ++k) {
                const sum_t corrected = minus(terms[k], excess), after = plus(sum, corrected);
                excess = minus(minus(after, sum), corrected);
                sum = after;
            }
        }
        state[element] = sum;
        state[size + element] = excess;
    }
};
