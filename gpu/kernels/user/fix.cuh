// Follows a strategy's file, inside a namespace of its own, and sends one accumulator's adds to that strategy.

__device__ Strategy strategy{};
__device__ const value_t* accumulator;
extern "C" __global__ void ULPSCOPE_ARM(Strategy settings, const value_t* buffer) {
    strategy = settings;
    accumulator = buffer;
}

template <class T> __device__ bool takes(T*, T) { return false; }
__device__ inline bool takes(value_t* address, value_t term) {
    const u64 element = address - accumulator;
    if (element < strategy.size) strategy.add(element, term);
    return element < strategy.size;
}
