// Convolution without padding. Taps are numbered down each column of the filter in turn.

struct Workload {
    const term_t *image, *filter;
    i64 image_width, filter_height, filter_width, output_width, outputs, tile;

    template <class Add> __device__ void product(int output, int tap, Add add) const {
        const int row = tap % int(filter_height), column = tap / int(filter_height);
        const i64 pixel = (output / int(output_width) + row) * image_width + output % int(output_width) + column;
        add(output, times(image[pixel], filter[row * filter_width + column]));
    }

    // per-output, where `tile` is 0: a block is an output, with a thread per tap.
    // per-tap: a block is one tap of a tile of outputs, and its threads stride over those.
    template <class Add> __device__ void visit(i64 block, Add add) const {
        const int taps = filter_height * filter_width;
        if (!tile) {
            for (int tap = threadIdx.x; tap < taps; tap += blockDim.x) product(block, tap, add);
            return;
        }
        const int first = block / taps * tile, end = min(first + tile, outputs), tap = block % taps;
        for (int output = first + threadIdx.x; output < end; output += blockDim.x) product(output, tap, add);
    }
};
