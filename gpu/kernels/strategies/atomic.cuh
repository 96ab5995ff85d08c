// atomic and wide: the hardware's atomicAdd, on a sum_t that is the dtype or the next wider type.
// Guarantee: none for floats, since the order of the adds is open. float32 flushes subnormals.
// Cost: one atomic per term; adds to the same address queue up.

struct Strategy : Accumulator<sum_t> {
    __device__ sum_t add(i64 element, value_t term) { return atomic_add(state + element, convert<sum_t>(term)); }
};
