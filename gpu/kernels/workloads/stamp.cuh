// One thread per particle adds the stamp, scaled by its weight, around the particle's cell.
// The block stages the stamp through shared memory in chunks. Points that fall off the grid are left out.

constexpr int CHUNK = 64;
struct Cell { int z, y, x; };

struct Workload {
    const Cell* cells;
    const term_t* weights;
    const Cell* offsets;
    const term_t* values;
    i64 particles, points, depth, side;

    template <class Add> __device__ void visit(i64 block, Add add) const {
        __shared__ Cell staged_offsets[CHUNK];
        __shared__ Number<term_t>::Bits staged_values[CHUNK];
        const i64 particle = block * blockDim.x + threadIdx.x;
        const bool real = particle < particles;
        const Cell centre = cells[real ? particle : 0];
        const term_t weight = weights[real ? particle : 0];

        for (int first = 0; first < points; first += CHUNK) {
            const int count = min(CHUNK, int(points) - first);
            __syncthreads();  // slower warps may still be reading the previous chunk
            for (int k = threadIdx.x; k < count; k += blockDim.x) {
                staged_offsets[k] = offsets[first + k];
                staged_values[k] = same_bits<Number<term_t>::Bits>(values[first + k]);
            }
            __syncthreads();
            for (int k = 0; real && k < count; ++k) {
                const Cell offset = staged_offsets[k];
                const unsigned z = centre.z + offset.z, y = centre.y + offset.y, x = centre.x + offset.x;
                if (z < depth && y < side && x < side)
                    add((z * side + y) * side + x, times(weight, same_bits<term_t>(staged_values[k])));
            }
        }
    }
};
