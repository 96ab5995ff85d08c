// racy: a load, an add and a store, with nothing to stop another thread from coming between them.
// Guarantee: none. It loses updates, on purpose.

struct Strategy : Accumulator<sum_t> {
    __device__ sum_t add(i64 element, value_t term) {
        // volatile stops the compiler from keeping the sum in a register across a thread's adds.
        using Bits = Number<sum_t>::Bits;
        volatile Bits* address = reinterpret_cast<Bits*>(state + element);
        const sum_t old = same_bits<sum_t>(Bits(*address));
        *address = same_bits<Bits>(plus(old, term));
        return old;
    }
};
