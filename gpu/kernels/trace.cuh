// Logs the adds to one element. The old value that each saw gives their true order afterwards.

struct Log {
    i64 element, capacity;
    u64* count;
    i64* threads;
    sum_t *terms, *before;

    __device__ void record(i64 thread, sum_t term, sum_t old) const {
        const u64 slot = atomicAdd(count, 1ull);
        if (slot >= capacity) return;
        threads[slot] = thread;
        terms[slot] = term;
        before[slot] = old;
    }
};
