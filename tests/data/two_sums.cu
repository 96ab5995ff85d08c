// Adds of every sort that watching and fixing tell apart: to two sums, to a counter, and to what is not watched.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class Real>
__global__ void spread(const Real* values, Real* near, Real* far, int* tickets, Real* spare, int count) {
    __shared__ int in_block;
    if (threadIdx.x == 0) in_block = 0;
    __syncthreads();
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        atomicAdd(near + i % 7, values[i]);
        atomicAdd(far + i % 301, values[i]);
        atomicAdd(spare + i % 3, values[i]);
        atomicAdd(&in_block, 1);
    }
    __syncthreads();
    if (threadIdx.x == 0) tickets[1] = atomicAdd(tickets, in_block);
}
