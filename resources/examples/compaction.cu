// Keeps the odd values. Each block counts its own off on a shared counter, then reserves room for them.
// Every run holds the same set in another order, which is no bug.

__global__ void keep_odd(const int* values, int* kept, int* count) {
    __shared__ int in_block, first;
    if (threadIdx.x == 0) in_block = 0;
    __syncthreads();
    const int value = values[blockIdx.x * blockDim.x + threadIdx.x];
    const int place = value % 2 ? atomicAdd(&in_block, 1) : -1;
    __syncthreads();
    if (threadIdx.x == 0) first = atomicAdd(count, in_block);
    __syncthreads();
    if (place >= 0) kept[first + place] = value;
}
