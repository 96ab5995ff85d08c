"""Launches each of the project's kernels at awkward sizes, for compute-sanitizer to watch. Prints their names.

The argument is a workload, `summing`, or `exhibit` for the planted race.
"""

import sys

import conftest  # noqa: F401 (registers the package)
import numpy as np

import lab
from ulpscope.gpu import exact_sum, scatter_add
from ulpscope.gpu.backends.choose import choose_backend
from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.engine.frames import make_frame
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.experiment import strategies_for
from ulpscope.gpu.work import finish

SIZES = {
    "convolution": [{"image_size": 71, "image": "noise"}, {"image_size": 13, "layout": "per-output"}],
    "stamp": [{"particles": 77, "grid": 13, "radius": 3, "block": "64"}],
    "reduction": [{"size": 1037}],
    "scatter": [{"size": 5003, "cells": 301, "data": "wide"}],
    "compaction": [{"size": 9001, "predicate": "half"}],
    "vector-add": [{"size": 301}],
}


def exercise(workload, **options):
    study = lab.study(workload, "cuda", runs=2, loops=2, **options)
    next(study.scan(), None)
    for pixels in (16, 512):
        view = m.View(pixels=(pixels, pixels), project=True, pinned=0)
        make_frame(m.Start(1, study.request), study, view, True, None)
    finish(study.histories("", 0, 1))


def workload_kernels(workload):
    first, *others = SIZES[workload]
    cases = [{**first, "strategy": strategy} for strategy in strategies_for(workload)]
    for options in (*cases, *others, {**first, "dtype": "float16"}, {**first, "dtype": "float64"}):
        try:
            exercise(workload, **options)
        except InputError as error:
            assert "no add history" in str(error)
    if workload == "convolution":  # every sum stalls, so the rest of the curve is worked out
        finish(lab.study(workload, "cuda", runs=1, loops=1, image_size=13, dtype="bfloat16").scan(400))


def summing_kernels():
    import cupy

    rng = np.random.default_rng(0)
    for dtype, count, size in (("f4", 2**22 + 3, 70_001), ("f4", 5003, 2**22 + 1), ("f8", 5003, 7), ("f2", 5003, 301)):
        values = cupy.asarray(rng.standard_normal(count).astype(dtype))
        scatter_add(cupy.asarray(rng.integers(0, size, count)), values, size)
        exact_sum(values[1:])


if __name__ == "__main__":
    gpu = choose_backend("cuda").gpu
    gpu.allocate_exactly()
    if sys.argv[1] == "summing":
        summing_kernels()
    elif sys.argv[1] == "exhibit":
        lab.study("compaction", "cuda", runs=1, size=256, strategy="shared-atomic", fault="racy-counter")
    else:
        workload_kernels(sys.argv[1])
    gpu.wait()
    print("launched:", *sorted({name for _, name in gpu._kernels}))
