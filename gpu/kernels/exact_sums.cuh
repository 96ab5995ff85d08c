// Exact sums for your own CUDA kernels, from ulpscope. This file needs no other, and C++17.
//
//     ulpscope::ExactSums<float> sums{memory, cells};  // ExactSums<float>::bytes(cells) bytes, all zero
//     sums.add(cell, term);                            // in place of atomicAdd(out + cell, term)
//     out[cell] = sums.rounded(cell);                  // in a later kernel
//
// Computes: the real-number sum of a cell's terms, rounded once to nearest, ties to even. T is float, double, __half
//   or __nv_bfloat16. A sum of exactly zero is +0. NaN, or infinities of both signs, give NaN.
// Guarantee: the same bits in any order and on any device, for up to 2^63 terms a cell. It does integer arithmetic
//   only, so flushing to zero and fast math do not reach it.
// Where that stops: `cell` is not checked, and `rounded` must not overlap an `add` to the same cell.
// Cost: one 64-bit integer atomic per term, two for double.
//
// A sum is a column of signed 64-bit limbs, of which row r counts units of 2^(low + 32 r). A term's exponent picks
// its row, so terms of like size touch one row and the others stay out of the cache. The add that wraps a limb sees
// so in the old value, and hands the lost 2^64 to the next row. One more row flags infinities and NaN.

#ifndef ULPSCOPE_EXACT_SUMS_CUH
#define ULPSCOPE_EXACT_SUMS_CUH

struct __half;
struct __nv_bfloat16;

namespace ulpscope {

template <class Unsigned, int FRACTION_BITS> struct FloatEncoding {
    using Bits = Unsigned;
    static constexpr int WIDTH = 8 * sizeof(Bits), FRACTION = FRACTION_BITS;
    static constexpr int SPECIAL = (1 << (WIDTH - 1 - FRACTION)) - 1;  // the exponent field of infinity and NaN
    static constexpr int QUANTUM = 1 - SPECIAL / 2 - FRACTION;         // the smallest positive number is 2^QUANTUM
};
template <class T> struct EncodingOf;
template <> struct EncodingOf<::__half> : FloatEncoding<unsigned short, 10> {};
template <> struct EncodingOf<::__nv_bfloat16> : FloatEncoding<unsigned short, 7> {};
template <> struct EncodingOf<float> : FloatEncoding<unsigned, 23> {};
template <> struct EncodingOf<double> : FloatEncoding<unsigned long long, 52> {};

template <class T> struct ExactSums {
    using Limb = long long;
    using Word = unsigned long long;
    using Encoding = EncodingOf<T>;
    using Bits = typename Encoding::Bits;

    static constexpr int PIECES = sizeof(T) == 8 ? 2 : 1;  // the rows that one term reaches
    // Rows for every finite T and two for carries, placed so that sizes from 2^-22 to 2^10 share a row.
    static constexpr int LOW = -22 - Encoding::FRACTION - (Encoding::SPECIAL / 2 + 8) / 32 * 32;
    static constexpr int ROWS = (Encoding::QUANTUM + Encoding::SPECIAL - 2 - LOW) / 32 + PIECES + 2;
    static constexpr unsigned PLUS_INFINITY = 1, MINUS_INFINITY = 2, NOT_A_NUMBER = 3;

    Limb* limbs;
    long long size;
    long long low = LOW, rows = ROWS;  // fewer rows save memory; a term that they cannot hold gives NaN

    __host__ __device__ static constexpr Word bytes(long long size) { return sizeof(Limb) * (ROWS + 1) * size; }

    __device__ void add(long long cell, T term) const {
        const Pieces pieces = split(bits_of(term));
        if (pieces.flags) flag(cell, pieces.flags);
        Limb before[PIECES];
        for (int k = 0; k < PIECES; ++k)
            before[k] = pieces.amount[k] ? fetch_add(pieces.row + k, cell, pieces.amount[k]) : 0;
        for (int k = 0; k < PIECES; ++k)
            if (wraps(before[k], pieces.amount[k])) carry(pieces.row + k, cell, pieces.amount[k] < 0);
    }

    // Adding may go on afterwards.
    __device__ T rounded(long long cell) const {
        const Bits bits = rounded_bits(cell);
        T result;
        memcpy(static_cast<void*>(&result), &bits, sizeof bits);
        return result;
    }

    // The rest are the steps of those two, for kernels that gather terms on the way.

    struct Pieces {
        int row;
        unsigned flags;
        Limb amount[PIECES];  // for `row` and the one above; all zero for a zero and for a flagged term
    };

    __device__ static Bits bits_of(T term) {
        Bits bits;
        memcpy(&bits, &term, sizeof bits);
        return bits;
    }

    __device__ Pieces split(Bits bits) const {
        constexpr Bits HIDDEN = Bits(1) << Encoding::FRACTION;
        const int field = bits >> Encoding::FRACTION & Encoding::SPECIAL;
        const bool negative = bits >> (Encoding::WIDTH - 1);
        const Bits fraction = bits & (HIDDEN - 1), significand = field ? fraction | HIDDEN : fraction;
        const unsigned position = (field ? field : 1) + (Encoding::QUANTUM - 1 - int(low));
        const bool fits = field != Encoding::SPECIAL && position < 32 * unsigned(rows - PIECES);
        const Bits kept = fits ? significand : 0;
        const int shift = position % 32;
        Pieces pieces{fits ? int(position / 32) : 0};
        const bool infinite = field == Encoding::SPECIAL && !fraction;
        if (kept != significand) pieces.flags = !infinite ? NOT_A_NUMBER : negative ? MINUS_INFINITY : PLUS_INFINITY;
        if constexpr (PIECES == 1) {
            pieces.amount[0] = Word(Limb(negative ? -int(kept) : int(kept))) << shift;
        } else {
            const Limb whole = negative ? -Limb(kept) : Limb(kept);
            pieces.amount[0] = unsigned(whole) << shift;
            pieces.amount[1] = whole >> (32 - shift);
        }
        return pieces;
    }

    __device__ Limb& limb(long long row, long long cell) const { return limbs[row * size + cell]; }

    __device__ Limb fetch_add(int row, long long cell, Limb amount) const {
        return atomicAdd(reinterpret_cast<Word*>(&limb(row, cell)), Word(amount));
    }

    __device__ static bool wraps(Limb before, Limb amount) {
        const Limb after = Word(before) + Word(amount);
        return ((before ^ after) & (amount ^ after)) < 0;
    }

    // Makes up for a limb of `row` that wrapped.
    __device__ void carry(int row, long long cell, bool negative) const {
        const Limb amount = negative ? -(1ll << 32) : 1ll << 32;
        do {
            if (++row == rows) return flag(cell, NOT_A_NUMBER);
        } while (wraps(fetch_add(row, cell, amount), amount));
    }

    __device__ void add_to_row(int row, long long cell, Limb amount) const {
        if (amount && wraps(fetch_add(row, cell, amount), amount)) carry(row, cell, amount < 0);
    }

    __device__ void flag(long long cell, unsigned flags) const {
        atomicOr(reinterpret_cast<Word*>(&limb(rows, cell)), Word(flags));
    }

    __device__ Bits rounded_bits(long long cell) const {
        constexpr Word SIGN = 1ull << (Encoding::WIDTH - 1), INFINITE = Word(Encoding::SPECIAL) << Encoding::FRACTION;
        constexpr Limb DIGIT = 0xffffffff;
        const Limb flags = limb(rows, cell);
        int first = rows, last = -1;  // the rows in use
        Limb above = 0;               // the part of the sum past the rows seen so far
#pragma unroll 4
        for (int row = 0; row < int(rows); ++row) {
            const Limb value = limb(row, cell);
            above = (value >> 32) + (((value & DIGIT) + above) >> 32);
            if (value && last < 0) first = row;
            if (value) last = row;
        }
        if (flags) return flags == NOT_A_NUMBER ? SIGN - 1 : flags == MINUS_INFINITY ? SIGN | INFINITE : INFINITE;

        // Walk up the 32-bit digits of the absolute value, and keep the three that end at the highest.
        const Limb sign = above < 0 ? -1 : 1;
        unsigned previous = 0, earlier = 0, third = 0;
        Word leading = 0;
        int leading_row = 0;
        bool passed = false, below = false;
        above = 0;
        for (int row = first; row <= last || above; ++row) {
            const Limb value = row <= last ? limb(row, cell) : 0, sum = sign * (value & DIGIT) + above;
            above = sign * (value >> 32) + (sum >> 32);
            if (unsigned(sum)) {
                leading = Word(sum) << 32 | previous;
                third = earlier;
                leading_row = row;
                below = passed;
            }
            passed |= earlier != 0;
            earlier = previous;
            previous = unsigned(sum);
        }
        if (!leading) return 0;

        // 64 bits whose last is set if anything lies below them round as the whole number does.
        const int zeros = __clzll(leading), exponent = int(low) + 32 * leading_row + 31 - zeros;
        leading = leading << zeros | Word(third) << zeros >> 32 | (below || third << zeros);
        const int field = exponent - Encoding::FRACTION - Encoding::QUANTUM + 1;  // below 1 for a subnormal
        const int dropped = 63 - Encoding::FRACTION + (field < 1 ? 1 - field : 0);
        const Word kept = leading >> dropped, rest = leading << (64 - dropped);
        const bool up = (rest | (kept & 1)) > 1ull << 63;
        // The hidden bit adds one to the field, as does a carry out of the significand.
        const Word magnitude = (Word(field < 1 ? 0 : field - 1) << Encoding::FRACTION) + kept + up;
        return (sign < 0 ? SIGN : 0) | (field < Encoding::SPECIAL ? magnitude : INFINITE);
    }
};

}  // namespace ulpscope

#endif
