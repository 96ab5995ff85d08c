"""Launches each of the project's kernels at awkward sizes, for compute-sanitizer to watch. Prints their names.

The arguments are keys of `SUBJECTS`, or `exhibit` for the planted race.
"""

import itertools
import sys
from functools import partial
from unittest import mock

import conftest  # noqa: F401 (registers the package)
import numpy as np

import lab
from ulpscope.gpu import compare, exact_sum, scatter_add
from ulpscope.gpu.app.bench.jobs import Job
from ulpscope.gpu.app.engine import messages as m
from ulpscope.gpu.app.engine.frames import make_frame
from ulpscope.gpu.backends.probe import choose_backend
from ulpscope.gpu.checks.kernel.cuda_source.parse import Source
from ulpscope.gpu.checks.kernel.fix import Fix
from ulpscope.gpu.checks.kernel.launcher import ZERO
from ulpscope.gpu.checks.kernel.watch import Watcher
from ulpscope.gpu.checks.kernel.worker import open_launcher
from ulpscope.gpu.checks.validate import strategies_for
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.launch_file import FIXES, changed, read_launch
from ulpscope.gpu.progress import run_to_end
from ulpscope.gpu.workloads import workloads

SIZES = {
    "convolution": [{"image_size": 71, "image": "noise"}, {"image_size": 13, "layout": "per-output"}],
    "stamp": [{"particles": 77, "grid": 13, "radius": 3, "block": "64"}],
    "reduction": [{"size": 1037}],
    "scatter": [{"size": 5003, "cells": 301, "data": "wide"}],
    "compaction": [{"size": 9001, "predicate": "half"}],
    "vector-add": [{"size": 301}],
}


def exercise(workload, **options):
    check = lab.completed(workload, "cuda", runs=2, loops=2, **options)
    next(check.scan(), None)
    for output in check.runner.outputs:
        if getattr(output, "can_count", False):
            run_to_end(output.count_adds())
    for pixels in (16, 512):
        view = m.View(pixels=(pixels, pixels), project=True, pinned=0, distribution=True)
        make_frame(m.Start(1, check.request), check, view, True, None)
    run_to_end(check.histories("", 0, 1))


def workload_kernels(workload):
    first, *others = SIZES[workload]
    cases = [{**first, "strategy": strategy} for strategy in strategies_for(workload)]
    for options in (*cases, *others, {**first, "dtype": "float16"}, {**first, "dtype": "float64"}):
        try:
            exercise(workload, **options)
        except InputError as error:
            assert "no add history" in str(error)
    if workload == "convolution":  # every sum stalls, so the rest of the curve is worked out
        run_to_end(lab.completed(workload, "cuda", runs=1, loops=1, image_size=13, dtype="bfloat16").scan(400))


def matmul_kernels():
    for dtype, strategy in itertools.product(("float32", "float16", "float8_e4m3fn"), strategies_for("matmul")):
        if (dtype, strategy) != ("float32", "narrow"):
            check = lab.completed("matmul", "cuda", runs=2, loops=2, dtype=dtype, strategy=strategy, m=67, n=35, k=77)
            run_to_end(check.scan(3))


def summing_kernels():
    import cupy

    rng = np.random.default_rng(0)
    # Few terms; enough to be staged; cells enough to ask for the exponents' range; and enough of both for two passes.
    sizes = (5003, 7), (2**22 + 3, 70_001), (5003, 2**22 + 1), (2**22 + 3, 2**22 + 1)
    for dtype, (count, size) in itertools.product(("f2", "f4", "f8"), sizes):
        values = cupy.asarray(rng.standard_normal(count).astype(dtype))
        scatter_add(cupy.asarray(rng.integers(0, size, count)), values, size)
        exact_sum(values[1:])
    with mock.patch("ulpscope.gpu.backends.exact_sum._SLOW_FLOAT64", 0):
        exact_sum(cupy.ones(70_001, "f4"))


def own_array_kernels():
    import cupy

    rng = np.random.default_rng(0)
    for dtype, shape in (("f2", (257, 259)), ("f8", (1451, 1453))):
        truth = rng.standard_normal(shape)
        runs = [cupy.asarray((truth + 1e-3 * rng.standard_normal(shape)).astype(dtype)) for _ in range(3)]
        compare(runs, cupy.asarray(truth))
        compare(runs)
    index, values = rng.integers(0, 301, 70_001), rng.standard_normal(70_001, np.float32)
    np.add.at(sums := np.zeros(303, np.float32), index, values)
    compare([sums], terms=(cupy.asarray(index), cupy.asarray(values)))


def watch_and_fix(launch, fixes=()):
    """With no guard zones, in which an overrun would be valid."""
    launcher = open_launcher(launch, Source(launch.source), guarded=False)
    watcher = Watcher(launcher, uses_results=False)
    watched = {item: watcher.watch(item) for item in launcher.accumulators}
    for item in watched:
        watcher.log_element(item.name, item.values.size - 1)
    for name in fixes:
        launcher.launch = changed(launch, fix=name)
        fix = Fix(launcher, watcher, watched)
        assert list(fix.adders) == ["near", "far"], fix.notes
        fix.run(ZERO)


def own_kernels():
    launch = read_launch(str(lab.DATA / "two_sums.toml"))
    for real in ("float", "double", "__half", "__nv_bfloat16"):
        fixes = [name for name in FIXES[1:] if (real, name) != ("double", "wide")]
        watch_and_fix(changed(launch, kernel=f"spread<{real}>"), fixes)
    for name in ("convolution", "stamp", "compaction"):
        launch = changed(read_launch(str(lab.MAIN.parent / "resources" / "examples" / f"{name}.toml")), time_limit=60)
        watch_and_fix(launch.with_loops(2) if launch.loops else launch)


def bench_kernels():
    from ulpscope.gpu.app.bench import kernels as contests

    with mock.patch.object(contests, "torch_on_gpu", lambda: "Its kernels are not ours."):
        for job in (Job("scatter", 13, 7, skewed=True), Job("sum", 7, dtype="float64"), Job("compaction", 13)):
            list(contests.measure(choose_backend("cuda").gpu, job))


def planted_race():
    lab.completed("compaction", "cuda", runs=1, size=256, strategy="shared-atomic", fault="racy-counter")


SUBJECTS = {name: partial(workload_kernels, name) for name in workloads()}
SUBJECTS |= {"matmul": matmul_kernels, "summing": summing_kernels, "own-kernel": own_kernels, "bench": bench_kernels}
SUBJECTS["own-arrays"] = own_array_kernels


def noting_names(launch, names):
    def noted(device, code, name, *rest):
        names.add(name)
        launch(device, code, name, *rest)

    return noted


if __name__ == "__main__":
    gpu, launched = choose_backend("cuda").gpu, set()
    gpu.allocate_exactly()
    for method in ("launch", "launch_compiled"):  # on the class, since the public sums have a device of their own
        setattr(type(gpu), method, noting_names(getattr(type(gpu), method), launched))
    for subject in sys.argv[1:]:
        (SUBJECTS | {"exhibit": planted_race})[subject]()
    gpu.wait()
    print("launched:", *sorted(launched))
