// One thread per term, read from two arrays.

struct Workload {
    const term_t* values;
    const int* index;
    i64 count;

    template <class Add> __device__ void visit(i64 block, Add add) const {
        const i64 term = block * blockDim.x + threadIdx.x;
        if (term < count) add(index[term], values[term]);
    }
};
