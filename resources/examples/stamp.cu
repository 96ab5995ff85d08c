// Each particle adds a square stamp to a grid. The stamp is worked out once per block, in dynamic shared
// memory. The sums depend on the order, until:     ulpscope check stamp.toml --strategy fixed

typedef float real;

__global__ void stamp(const real* positions, const real* weights, real* grid, int particles, int side, int radius) {
    extern __shared__ real shape[];
    const int width = 2 * radius + 1;
    for (int k = threadIdx.x; k < width * width; k += blockDim.x) {
        const int dy = k / width - radius, dx = k % width - radius;
        shape[k] = expf(-2.f * (dx * dx + dy * dy) / (radius * radius));
    }
    __syncthreads();

    const int particle = blockIdx.x * blockDim.x + threadIdx.x;
    if (particle >= particles) return;
    const int top = side * (0.5f + 0.15f * positions[2 * particle]) - radius;
    const int left = side * (0.5f + 0.15f * positions[2 * particle + 1]) - radius;
    for (int k = 0; k < width * width; ++k) {
        const int y = top + k / width, x = left + k % width;
        if (y >= 0 && y < side && x >= 0 && x < side) atomicAdd(grid + y * side + x, weights[particle] * shape[k]);
    }
}
