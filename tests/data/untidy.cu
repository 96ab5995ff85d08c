/* A file as people have them: host code, macros, a header of its own, and a comment that says
   __global__ void not_a_kernel(). Größe: 1024. */
#include <cuda_fp16.h>
#include <stdio.h>
#include <thrust/device_vector.h>

#include <iostream>
#include <vector>

#include "untidy.cuh"

using namespace std;
using std::cout;

#ifndef REPEATS
#define REPEATS 3
#endif
#define DEPOSIT(to, amount) \
    atomicAdd(to, amount)
#define CHECK(call) do { if ((call) != cudaSuccess) { cerr << "failed: " #call << endl; exit(1); } } while (0)

constexpr int CELLS = 64;
enum Flag : unsigned char { QUIET, CHARGED };
vector<float> charges;
static cudaStream_t stream;

struct Timer {
    cudaEvent_t start;
    Timer() { CHECK(cudaEventCreate(&start)); }
};

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 600
#else
__device__ double atomicAdd(double* address, double value) { return *address += value; }
#endif

void report(const vector<float>& values);

namespace physics {

template <typename Real, int BLOCK>
__global__ void __launch_bounds__(BLOCK)
deposit(const cell_t* __restrict__ cells, const Real* charges, Real* field, uint8_t flags[], size_t count) {
    const size_t i = blockIdx.x * BLOCK + threadIdx.x;
    if (i >= count) return;
    flags[i] = float(charges[i]) > 0.5f ? CHARGED : QUIET;
    atomicAdd(&field[wrapped(cells[i], CELLS)], Real(0));
    for (int repeat = 1; repeat < REPEATS; ++repeat) DEPOSIT(field + wrapped(cells[i], CELLS), Real(0));
    for (int repeat = 0; repeat < REPEATS; ++repeat) DEPOSIT(field + wrapped(cells[i], CELLS), charges[i]);
}

}  // namespace physics

extern "C" __global__ void scale(float* values, float by) { values[threadIdx.x] *= std::max(by, FLT_MIN); }

__global__ void broken_elsewhere(float* out) {
    out[0] = undeclared;
}

void report(const vector<float>& values) { cout << BANNER << ": " << values.size() << " atomicAdd(" << endl; }

int main(int argc, char** argv) {
    thrust::device_vector<float> field(CELLS);
    scale<<<1, CELLS, 0, stream>>>(field.data().get(), 2.f);
    CHECK(cudaDeviceSynchronize());
    report(charges);
}
