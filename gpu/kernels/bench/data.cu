// The benchmarks' random data, the plain kernel that they are measured against, and the raw material of their
// checks. Nothing here shares code with the kernels that are timed.

template <class Visit> __device__ void for_each(i64 count, Visit visit) {
    for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += i64(gridDim.x) * blockDim.x) visit(i);
}

// Uniform in (0, 1), by SplitMix64's mixing of a counter.
__device__ double uniform(u64 stream, u64 i) {
    u64 bits = ((stream << 40) + i + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (((bits ^ bits >> 31) >> 12) + 0.5) * 0x1p-52;
}

// Normal values, each times a power of ten drawn from a span of `orders` about 1.
extern "C" __global__ void draw_values(value_t* values, i64 count, i64 orders) {
    for_each(count, [&](i64 i) {
        const double normal = sqrt(-2 * log(uniform(0, i))) * cospi(2 * uniform(1, i));
        values[i] = normal * exp10((uniform(2, i) - 0.5) * orders);
    });
}

extern "C" __global__ void draw_indices(int* index, i64 count, i64 cells, i64 power) {
    for_each(count, [&](i64 i) { index[i] = min(i64(pow(uniform(3, i), double(power)) * cells), cells - 1); });
}

extern "C" __global__ void draw_mask(bool* mask, i64 count) {
    for_each(count, [&](i64 i) { mask[i] = uniform(4, i) < 0.5; });
}

extern "C" __global__ void plain_scatter(const int* index, const value_t* values, i64 count, value_t* output) {
    const i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(output + index[i], values[i]);
}

// Both kernels below spread a cell over `copies` columns, so that few cells do not mean long queues. With no
// `index`, every term is for cell 0.

// Three rows: each cell's sum, sum of squares and number of terms, in float64.
extern "C" __global__
void moments(const int* index, const value_t* values, i64 count, i64 cells, i64 copies, double* rows) {
    for_each(count, [&](i64 i) {
        const double value = values[i];
        double* column = rows + (index ? index[i] : 0) * copies + i % copies;
        atomicAdd(column, value);
        atomicAdd(column + cells * copies, value * value);
        atomicAdd(column + 2 * cells * copies, 1.0);
    });
}

// For every cell that is a multiple of `step`, the upper and lower parts of its terms' significands, summed by
// exponent. Exponents must lie within ±256.
extern "C" __global__
void significands(const int* index, const value_t* values, i64 count, i64 step, i64 copies, i64* bins) {
    for_each(count, [&](i64 i) {
        const int cell = index ? index[i] : 0;
        if (cell % step) return;
        int exponent;
        const i64 whole = frexp(double(values[i]), &exponent) * 0x1p53;
        i64* bin = bins + (cell / step * 512 + min(max(exponent + 256, 0), 511)) * 2 * copies + i % copies;
        atomic_add(bin, whole >> 27);
        atomic_add(bin + copies, whole & ((1 << 27) - 1));
    });
}
