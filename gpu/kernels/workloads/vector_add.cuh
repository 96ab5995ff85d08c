// The arguments of vector-add. Its planted faults are a length of 0 and a stride of 0.

__device__ inline u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

struct VectorAdd {
    const value_t *a, *b, *c;
    value_t* out;
    int* gave_up;
    i64 length, stride, patience;  // the last in nanoseconds

    // A loop that does not advance must still end, since other programs may be waiting for the GPU.
    __device__ bool give_up(u64 started) const {
        if (nanoseconds() - started < patience) return false;
        *gave_up = 1;
        return true;
    }
};
