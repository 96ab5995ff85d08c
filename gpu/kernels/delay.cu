// Keeps the GPU busy for a moment while the host queues what is to be timed, so that the time between
// the events is the kernels' own and not Python's.

extern "C" __global__ void delay(i64 cycles) {
    for (const i64 start = clock64(); clock64() - start < cycles;) {}
}
