// Turns a strategy's state into the output. Adding may go on afterwards.

extern "C" __global__ void finish(Strategy strategy, value_t* output) {
    const i64 element = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (element < strategy.size) output[element] = strategy.result(element);
}
