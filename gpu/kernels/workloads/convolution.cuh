// Convolution without padding. Taps are numbered down each column of the filter in turn.

struct Workload {
    const term_t *image, *filter;
    i64 image_width, filter_height, filter_width, output_width, outputs, per_output;

    template <class Add> __device__ void product(int output, int tap, Add add) const {
        const int row = tap % int(filter_height), column = tap / int(filter_height);
        const i64 pixel = (output / int(output_width) + row) * image_width + output % int(output_width) + column;
        add(output, times(image[pixel], filter[row * filter_width + column]));
    }

    // per-output: a block is an output, with a thread per tap.
    // per-tap: a block is a tap, and its threads stride over the outputs.
    template <class Add> __device__ void visit(i64 block, Add add) const {
        const int count = per_output ? filter_height * filter_width : outputs;
        for (int i = threadIdx.x; i < count; i += blockDim.x) product(per_output ? block : i, per_output ? i : block, add);
    }
};
