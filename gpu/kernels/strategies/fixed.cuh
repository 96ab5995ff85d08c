// fixed: each term is rounded to whole steps of 2^-scale and added to an integer.
// Guarantee: the same bits across devices. A term beyond the integer's range is clipped, NaN counts as 0,
// and a total beyond it wraps.
// Cost: one integer atomic per term, and a last pass that rounds once to the dtype.

struct Strategy : Accumulator<sum_t> {
    i64 scale;

    __device__ void add(i64 element, value_t term) {
        const double steps = ldexp(convert<double>(term), int(scale));
        if (steps != steps) return;
        // Both conversions round to nearest and saturate.
        atomic_add(state + element, sum_t(sizeof(sum_t) == 8 ? __double2ll_rn(steps) : __double2int_rn(steps)));
    }

    __device__ value_t result(i64 element) {
        const i64 steps = state[element];
        return round_scaled<value_t>(steps < 0, steps < 0 ? -u64(steps) : u64(steps), -int(scale));
    }
};
