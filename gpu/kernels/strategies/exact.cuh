// exact: a long integer in units of 2^low, as 30-bit digits in 64-bit limbs, so carries can wait.
// The limbs must span the terms' exponents and the total: a term outside them makes the result NaN. The row
// after them flags infinities and NaN.
// Guarantee: the correctly rounded sum, in any order, provided `result` runs at least every 2^32 adds to
// an element.
// Cost: one or two integer atomics per term (up to three for float64), and a last pass over the limbs.

struct Strategy : Accumulator<i64> {
    i64 low, limbs;

    static constexpr int DIGIT = 30;
    static constexpr i64 MASK = (1 << DIGIT) - 1;
    static constexpr u64 PLUS_INFINITY = 1, MINUS_INFINITY = 2;  // NaN sets both

    __device__ i64& limb(i64 row, i64 element) { return state[row * size + element]; }

    __device__ void flag(i64 element, u64 flags) { atomicOr(reinterpret_cast<u64*>(&limb(limbs, element)), flags); }

    __device__ void add(i64 element, value_t term) {
        const double value = convert<double>(term);
        const u64 bits = same_bits<u64>(value);
        const int field = bits >> 52 & 0x7ff;
        if (value == 0) return;
        if (field == 0x7ff) return flag(element, (value < 0 ? 0 : PLUS_INFINITY) | (value > 0 ? 0 : MINUS_INFINITY));
        u64 magnitude = (bits & ((1ull << 52) - 1)) | (field ? 1ull << 52 : 0);
        const int zeros = __ffsll(magnitude) - 1, position = max(field, 1) - 1075 + zeros - int(low);
        magnitude >>= zeros;
        if (position < 0 || position + 64 - __clzll(magnitude) > DIGIT * (limbs - 1))
            return flag(element, PLUS_INFINITY | MINUS_INFINITY);
        int row = position / DIGIT;
        i64 digit = magnitude << position % DIGIT & MASK;
        for (magnitude >>= DIGIT - position % DIGIT; digit | magnitude; magnitude >>= DIGIT, ++row) {
            if (digit) atomic_add(&limb(row, element), value < 0 ? -digit : digit);
            digit = magnitude & MASK;
        }
    }

    __device__ value_t result(i64 element) {
        for (int row = 0; row + 1 < limbs; ++row) {
            limb(row + 1, element) += limb(row, element) >> DIGIT;
            limb(row, element) &= MASK;
        }
        if (const u64 flags = limb(limbs, element)) {
            const double infinity = same_bits<double>(0x7ffull << 52);
            return convert<value_t>((flags & PLUS_INFINITY ? infinity : 0) - (flags & MINUS_INFINITY ? infinity : 0));
        }

        // Walk up the digits of the absolute value, keeping its leading 61 bits. Setting the last of them
        // when anything lies below makes them round as the whole number does.
        const bool negative = limb(limbs - 1, element) < 0;
        i64 carry = 0, second = 0, third = 0, window = 0;
        int exponent = 0;
        bool below = false;
        for (int row = 0; row < limbs; ++row) {
            carry += negative ? -limb(row, element) : limb(row, element);
            const i64 first = carry & MASK;
            carry >>= DIGIT;
            if (first) {
                const int length = 64 - __clzll(first);
                window = first << (61 - length) | second << (31 - length) | third >> (length - 1);
                window |= below || (third & ((1 << (length - 1)) - 1));
                exponent = int(low) + DIGIT * (row - 2) + length - 1;
            }
            below |= third != 0;
            third = second;
            second = first;
        }
        return round_scaled<value_t>(negative, window, exponent);
    }
};
