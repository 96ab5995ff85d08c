// exact: the accumulator of exact_sums.cuh, with only the rows that the terms need.
// Guarantee: the correctly rounded sum, in any order.
// Cost: one integer atomic per term (two for float64), and a last pass over the limbs.

struct Strategy : ::ulpscope::ExactSums<value_t> {
    __device__ void begin() {}
    __device__ void end() {}
    __device__ value_t result(i64 element) { return rounded(element); }
};
