// Stands in front of the user's source: what the standard headers would have given device code, and a way to
// ask the compiler for a kernel's real signature, with templates and typedefs resolved.

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t, ushort;
typedef int int32_t;
typedef unsigned uint32_t, uint;
typedef long long int64_t;  // as CUDA's own headers have it under NVRTC
typedef unsigned long long uint64_t, uintptr_t;

#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define CHAR_BIT 8
#define UCHAR_MAX 255
#define USHRT_MAX 65535
#define RAND_MAX INT_MAX
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define LLONG_MAX 9223372036854775807ll
#define INT64_MAX LLONG_MAX
#define SIZE_MAX (~size_t(0))
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#define M_PI 3.14159265358979323846
#define M_E 2.71828182845904523536
#define M_SQRT2 1.41421356237309504880
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

namespace std {
using ::int16_t; using ::int32_t; using ::int64_t; using ::int8_t; using ::size_t;
using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uint8_t;
using ::abs; using ::ceil; using ::cos; using ::exp; using ::fabs; using ::floor; using ::fma; using ::isnan;
using ::log; using ::max; using ::min; using ::pow; using ::sin; using ::sqrt; using ::tanh;
using ::atan2; using ::fmax; using ::fmin; using ::fmod; using ::isfinite; using ::isinf; using ::round; using ::tan;
}

struct __half;
struct __nv_bfloat16;

namespace ulpscope {

// A type's code has its size above the low byte, then its kind, then whether it is const and a pointer.
enum Kind { OTHER = 1, FLOAT, BFLOAT, SIGNED, UNSIGNED, BOOL };
template <class T> struct Code { static constexpr int value = sizeof(T) << 8 | (__is_enum(T) ? SIGNED : OTHER) << 2; };
template <class T> struct Code<const T> { static constexpr int value = Code<T>::value | 2; };
template <class T> struct Code<volatile T> : Code<T> {};
template <class T> struct Code<const volatile T> : Code<const T> {};
template <class T> struct Code<T*> { static constexpr int value = Code<T>::value & 1 ? 8 << 8 | OTHER << 2 | 1 : Code<T>::value | 1; };
#define ULPSCOPE_CODE(T, size, kind) template <> struct Code<T> { static constexpr int value = size << 8 | kind << 2; };
#define ULPSCOPE_WHOLE(T) ULPSCOPE_CODE(signed T, sizeof(T), SIGNED) ULPSCOPE_CODE(unsigned T, sizeof(T), UNSIGNED)
ULPSCOPE_CODE(void, 0, OTHER) ULPSCOPE_CODE(bool, 1, BOOL) ULPSCOPE_CODE(char, 1, SIGNED)
ULPSCOPE_CODE(__half, 2, FLOAT) ULPSCOPE_CODE(__nv_bfloat16, 2, BFLOAT)
ULPSCOPE_CODE(float, 4, FLOAT) ULPSCOPE_CODE(double, 8, FLOAT)
ULPSCOPE_WHOLE(char) ULPSCOPE_WHOLE(short) ULPSCOPE_WHOLE(int) ULPSCOPE_WHOLE(long) ULPSCOPE_WHOLE(long long)

template <class Kernel> struct Signature;
template <class... Parameters> struct Signature<void (*)(Parameters...)> {
    static constexpr int at(int n) {
        const int codes[] = {Code<Parameters>::value..., 0};
        return n < sizeof...(Parameters) ? codes[n] : 0;
    }
};
// The host reads the codes out of the mangled name of an instance of this.
template <int... codes> __global__ void signature() {}

// The user's atomicAdd overloads are renamed to `ulpscope_own_add`, so that they cannot clash with CUDA's.
// Needing a conversion makes the fallback lose to any of them that fits.
template <class T> struct Converted {
    using Type = Converted;
    T value;
    template <class From> __device__ Converted(From from) : value(from) {}
};

}  // namespace ulpscope

template <class T> __device__ T ulpscope_own_add(T* address, typename ulpscope::Converted<T>::Type term) {
    return atomicAdd(address, term.value);
}
