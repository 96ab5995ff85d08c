// A convolution with one block per output, in which every product goes through atomicAdd, LOOPS times over.
// In float it is exact up to 701 loops.     ulpscope view convolution.toml

#include <cuda_runtime.h>

#include <cstdio>
#include <numeric>
#include <vector>

#define LOOPS 1000
#define IMAGE 32
#define FILTER 5
#define OUTPUT (IMAGE - FILTER + 1)

// For GPUs from before double had an atomic add of its own.
__device__ double atomicAdd(double* address, double term) {
    auto* bits = reinterpret_cast<unsigned long long*>(address);
    for (unsigned long long expected = *bits;;) {
        const double old = __longlong_as_double(expected);
        const unsigned long long seen = atomicCAS(bits, expected, __double_as_longlong(old + term));
        if (seen == expected) return old;
        expected = seen;
    }
}

template <typename Real>
__global__ void convolve(const Real* image, const Real* filter, Real* result) {
    const int row = blockIdx.y, column = blockIdx.x;
    const Real product = image[(row + threadIdx.x) * IMAGE + column + threadIdx.y] *
                         filter[threadIdx.x * FILTER + threadIdx.y];
    for (int loop = 0; loop < LOOPS; ++loop) atomicAdd(&result[row * OUTPUT + column], product);
}

static float* upload(const std::vector<float>& values) {
    float* copy = nullptr;
    cudaMalloc(&copy, values.size() * sizeof(float));
    cudaMemcpy(copy, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
    return copy;
}

int main() {
    std::vector<float> image(IMAGE * IMAGE), filter(FILTER * FILTER, 1), result(OUTPUT * OUTPUT);
    std::iota(image.begin(), image.end(), 0.f);
    float* sums = upload(result);
    convolve<<<dim3(OUTPUT, OUTPUT), dim3(FILTER, FILTER)>>>(upload(image), upload(filter), sums);
    cudaMemcpy(result.data(), sums, result.size() * sizeof(float), cudaMemcpyDeviceToHost);
    std::printf("last element: %.1f\n", result.back());
}
