// One thread per term, all aimed at element 0.

struct Workload {
    const term_t* values;
    i64 count;

    template <class Add> __device__ void visit(i64 block, Add add) const {
        const i64 term = block * blockDim.x + threadIdx.x;
        if (term < count) add(0, values[term]);
    }
};
