"""OpenCL has no float atomic add, so people build one from compare-and-swap. Its order is open.

The fix is two passes: each work-item sums a fixed share into bins of its own, then one per bin adds those up.

    ulpscope check opencl_sum.py:compare_and_swap --terms opencl_sum.py:terms
    ulpscope check opencl_sum.py:two_pass --terms opencl_sum.py:terms --require repeatable
"""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

BINS, SHARES, SHARE = 64, 256, 4096
SOURCE = """
kernel void compare_and_swap(volatile global uint* bins, global const int* index, global const float* values) {
    int k = get_global_id(0);
    uint seen = bins[index[k]], expected;
    do {
        expected = seen;
        seen = atomic_cmpxchg(bins + index[k], expected, as_uint(as_float(expected) + values[k]));
    } while (seen != expected);
}

kernel void sum_shares(global float* partial, global const int* index, global const float* values) {
    int share = get_global_id(0);
    for (int k = share * SHARE; k < (share + 1) * SHARE; ++k) partial[share * BINS + index[k]] += values[k];
}

kernel void sum_bins(global float* bins, global const float* partial) {
    int bin = get_global_id(0);
    for (int share = 0; share < SHARES; ++share) bins[bin] += partial[share * BINS + bin];
}
"""
QUEUE = cl.CommandQueue(cl.create_some_context(interactive=False))
_program = cl.Program(QUEUE.context, SOURCE).build(f"-DBINS={BINS} -DSHARES={SHARES} -DSHARE={SHARE}")
KERNELS = {kernel.function_name: kernel for kernel in _program.all_kernels()}
_rng = np.random.default_rng(0)
INDEX = cla.to_device(QUEUE, _rng.integers(BINS, size=SHARES * SHARE, dtype=np.int32))
VALUES = cla.to_device(QUEUE, _rng.standard_normal(SHARES * SHARE, dtype=np.float32))


def terms() -> dict[str, cla.Array]:
    return {"index": INDEX, "values": VALUES}


def compare_and_swap() -> cla.Array:
    bins = cla.zeros(QUEUE, BINS, np.float32)
    KERNELS["compare_and_swap"](QUEUE, INDEX.shape, None, bins.data, INDEX.data, VALUES.data)
    return bins


def two_pass() -> cla.Array:
    bins, partial = cla.zeros(QUEUE, BINS, np.float32), cla.zeros(QUEUE, SHARES * BINS, np.float32)
    KERNELS["sum_shares"](QUEUE, (SHARES,), None, partial.data, INDEX.data, VALUES.data)
    KERNELS["sum_bins"](QUEUE, (BINS,), None, bins.data, partial.data)
    return bins
