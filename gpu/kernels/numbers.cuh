// Arithmetic that rounds once to its type, or wraps, in the same way for all six dtypes.
// Compile with --fmad=false --ftz=false: fused or flushed operations give other bits.

using i64 = long long;
using u64 = unsigned long long;
constexpr unsigned ALL_LANES = 0xffffffffu;

// Math is the type that the operation runs in. float has more than twice the precision of the 16-bit
// formats, so rounding to it first cannot change their sums or products.
template <class M, class B, int P = 0, int Q = 0> struct Traits {
    using Math = M;
    using Bits = B;
    static constexpr int precision = P;
    static constexpr int min_quantum = Q;  // the smallest positive number is 2^Q
};
template <class T> struct Number;
template <> struct Number<float> : Traits<float, unsigned, 24, -149> {};
template <> struct Number<double> : Traits<double, u64, 53, -1074> {};
template <> struct Number<int> : Traits<unsigned, unsigned> {};
template <> struct Number<i64> : Traits<u64, u64> {};
#ifdef USES_FLOAT16
template <> struct Number<__half> : Traits<float, unsigned short, 11, -24> {};
#endif
#ifdef USES_BFLOAT16
template <> struct Number<__nv_bfloat16> : Traits<float, unsigned short, 8, -133> {};
#endif

template <class T> __device__ typename Number<T>::Math math(T x) { return typename Number<T>::Math(x); }
template <class T> __device__ T zero() { return T(typename Number<T>::Math(0)); }
template <class T> __device__ T plus(T a, T b) { return T(math(a) + math(b)); }
template <class T> __device__ T minus(T a, T b) { return T(math(a) - math(b)); }
template <class T> __device__ T times(T a, T b) { return T(math(a) * math(b)); }

template <class To, class From> __device__ To convert(From x) { return To(math(x)); }
template <> __device__ inline i64 convert<i64, int>(int x) { return x; }  // keeps the sign

template <class To, class From> __device__ To same_bits(From x) {
    To result;
    memcpy(&result, &x, sizeof result);
    return result;
}

template <class T> __device__ T shuffle_down(T x, int lanes) {
    return T(__shfl_down_sync(ALL_LANES, math(x), lanes));
}

template <class T> __device__ T atomic_add(T* address, T x) { return atomicAdd(address, x); }
__device__ inline i64 atomic_add(i64* address, i64 x) { return atomicAdd(reinterpret_cast<u64*>(address), u64(x)); }

// Rounds ±magnitude × 2^exponent once, to nearest with ties to even.
template <class T> __device__ T round_scaled(bool negative, u64 magnitude, int exponent) {
    int drop = max(64 - __clzll(magnitude) - Number<T>::precision, Number<T>::min_quantum - exponent);
    if (drop > 64) {
        magnitude = 0;
    } else if (drop > 0) {
        u64 halves = magnitude >> (drop - 1), kept = halves >> 1;
        bool above_half = magnitude != halves << (drop - 1);
        magnitude = kept + ((halves & 1) && (above_half || (kept & 1)));
        exponent += drop;
    }
    double value = ldexp(double(magnitude), exponent);
    return convert<T>(negative ? -value : value);
}

// The start of every adding strategy: `state` has a column for each of the `size` elements.
template <class S> struct Accumulator {
    S* state;
    i64 size;

    // Every thread of a block calls these two, before and after one loop of the block's terms.
    __device__ void begin() {}
    __device__ void end() {}
    __device__ value_t result(i64 element) { return convert<value_t>(state[element]); }
};
