// Takes the place of each atomicAdd call in the user's source, to count, log or trace the adds that go to an
// accumulator, or to hand them to a fix. The struct's layout is repeated in sources/kernel/watching.py.

namespace ulpscope {

using i64 = long long;
using u64 = unsigned long long;
constexpr int MOST_BUFFERS = 8;
enum Mode { COUNT, LOG, TRACE, WITHHOLD };  // WITHHOLD performs no watched add, to see what else writes there

struct Watched {
    const char *begin, *end;
    i64 itemsize, is_float;
    u64 *counts, *checksums;  // per element
    u64* flags;               // the line of an add whose result is used, and of one of another type
};

struct Watch {
    i64 mode, buffer, element;  // the last two say what is logged or traced
    u64* tally;                 // log entries; whether integers, then floats, went to shared memory; any floats
    i64 capacity;
    i64* keys;  // elements when logging, threads when tracing
    char *terms, *before;
    Watched buffers[MOST_BUFFERS];
};

__device__ Watch watch;
extern "C" __global__ void ulpscope_arm(Watch settings) { watch = settings; }

__device__ inline u64 scrambled(u64 bits) {
    bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 32) * 0xd1342543de82ef95ull;
    return bits ^ bits >> 29;
}

__device__ inline i64 thread_number() {
    const i64 block = (i64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    return ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

template <class Perform, class T, class Value>
__device__ T watched_add(int line, bool result_used, Perform perform, T* address, Value value) {
    const T term = value;
    constexpr int kind = Code<T>::value >> 2 & 7;
    constexpr bool is_float = kind != SIGNED && kind != UNSIGNED;
    if (__isShared(address)) watch.tally[1 + is_float] = 1;
    if (is_float) watch.tally[3] = 1;
    for (int number = 0; number < MOST_BUFFERS; ++number) {
        const Watched& buffer = watch.buffers[number];
        const char* byte = reinterpret_cast<const char*>(address);
        if (byte < buffer.begin || byte >= buffer.end) continue;
        if (result_used) buffer.flags[0] = line;
        if (kind == OTHER || sizeof(T) != buffer.itemsize || is_float != buffer.is_float) {
            buffer.flags[1] = line;
            break;
        }
        const i64 element = (byte - buffer.begin) / sizeof(T);
        if (watch.mode == WITHHOLD && !result_used) return term;

        const T old = perform(address, term);
        if (watch.mode != TRACE) {
            u64 bits = 0;
            memcpy(&bits, &term, sizeof(T) < 8 ? sizeof(T) : 8);
            atomicAdd(buffer.counts + element, 1ull);
            atomicAdd(buffer.checksums + element, scrambled(bits));
        }
        if (number == watch.buffer && (watch.mode == LOG || (watch.mode == TRACE && element == watch.element))) {
            if (const u64 slot = atomicAdd(watch.tally, 1ull); slot < watch.capacity) {
                watch.keys[slot] = watch.mode == LOG ? element : thread_number();
                reinterpret_cast<T*>(watch.terms)[slot] = term;
                reinterpret_cast<T*>(watch.before)[slot] = old;
            }
        }
        return old;
    }
    return perform(address, term);
}

}  // namespace ulpscope
