// cas: read, add, and swap the sum in if nobody changed it meanwhile; otherwise try again.
// Guarantee: none for floats. Subnormals are kept.
// Cost: each success sends every rival for the same address round again.

struct Strategy : Accumulator<sum_t> {
    __device__ sum_t add(i64 element, value_t term) {
        using Bits = Number<sum_t>::Bits;  // comparing bits, not values, lets the loop end on NaN
        Bits* address = reinterpret_cast<Bits*>(state + element);
        Bits seen = *address, expected;
        do {
            expected = seen;
            seen = atomicCAS(address, expected, same_bits<Bits>(plus(same_bits<sum_t>(expected), term)));
        } while (seen != expected);
        return same_bits<sum_t>(seen);
    }
};
