"""The CUDA forms of the analysis, held equal to the NumPy forms on the very same runs."""

from dataclasses import astuple, replace
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

import lab
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.maps.colour_scale import Scale
from ulpscope.gpu.analysis.maps.distribution import distribution
from ulpscope.gpu.analysis.maps.downsample import HostDownsampled, downsample
from ulpscope.gpu.analysis.maps.layers import Choice, panels
from ulpscope.gpu.analysis.maps.plane import Plane
from ulpscope.gpu.analysis.maps.values import measure
from ulpscope.gpu.analysis.verdict.diagnosis import SumProblem
from ulpscope.gpu.analysis.verdict.sum_output import SumOutput
from ulpscope.gpu.app.engine.frames import reading
from ulpscope.gpu.app.engine.messages import View
from ulpscope.gpu.app.engine.precompile import sources_for
from ulpscope.gpu.backends.base import Backend, Launch
from ulpscope.gpu.backends.on_device import diagnosis as screening
from ulpscope.gpu.backends.on_device.exact import DeviceSums
from ulpscope.gpu.backends.on_device.output import DeviceOutput
from ulpscope.gpu.backends.on_device.summation import DeviceSummation
from ulpscope.gpu.backends.probe import choose_backend
from ulpscope.gpu.backends.summation import replay
from ulpscope.gpu.checks.workload import WorkloadCheck
from ulpscope.gpu.formats import quiet
from ulpscope.gpu.progress import run_to_end
from ulpscope.gpu.terms import Terms
from ulpscope.gpu.workloads import runner

pytestmark = pytest.mark.gpu
SMALL_STAMP = {"workload": "stamp", "grid": 24, "particles": 500}


@pytest.fixture
def always_on_device(monkeypatch):
    monkeypatch.setattr(runner, "FEWEST_ELEMENTS", 1)


@quiet
def equal(a, b):
    return np.array_equal(np.asarray(a, np.float64), np.asarray(b, np.float64), equal_nan=True)


def pair_for(index, values, size, loops, strategy="atomic"):
    fields = (values, index.astype(np.int32), len(values))
    exact = ExactSum(Terms((size,), index, values))
    sums = DeviceSums(
        choose_backend("cuda").gpu,
        Launch("scatter.cuh", exact.format, fields, -(-len(values) // 128), 128, in_arrays=True),
        (size,),
    )
    adding = DeviceSummation(sums, strategy, loops)
    return adding.new_output(), SumOutput("result", SumProblem(exact, adding.strategy.accumulator, loops), None)


@settings(max_examples=300)
@given(lab.float_terms(finite=False), st.sampled_from([1, 3, 1000, 2**31 + 1, 10**16 + 1]), st.data())
def test_answers_and_statistics_are_equal_for_any_terms_and_results(terms, loops, data):
    on_gpu, on_host = pair_for(*terms, loops)
    rounded, fmt = on_host.problem.expected.rounded, on_host.format
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    for _ in range(4):
        bits = rounded.view(f"u{fmt.dtype.itemsize}")
        near = (bits + rng.integers(0, 3, len(bits)).astype(bits.dtype)).view(fmt.dtype)
        odd = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0], len(bits)).astype(fmt.dtype)
        values = np.where(rng.random(len(bits)) < 0.15, odd, np.where(rng.random(len(bits)) < 0.5, rounded, near))
        on_gpu.add(values)
        on_host.add(values)
    for name, buffer in zip(("rounded", "residual", "nearest"), on_gpu.stats.expected, strict=True):
        assert equal(buffer.download(), getattr(on_host.problem.expected, name)), name
    copied = on_gpu.on_host().stats
    for name in ("low", "high", "unstable_bits", "changes", "wrong_runs", "saw_nan", "worst.error", "worst.ulps"):
        assert equal(*map(attrgetter(name), (copied, on_host.stats))), name
    assert on_gpu.counts() == on_host.counts()
    on_host.promise(on_host.problem.guaranteed.min(), on_host.problem.accumulator)
    assert on_gpu.guaranteed_loops == on_host.guaranteed_loops


def twin(check):
    """The NumPy form, given the runs that the GPU made and terms that the host made."""
    on_gpu, summation = check.runner.sums, WorkloadCheck(check.request.replace(backend="cpu")).runner.summation
    assert isinstance(on_gpu, DeviceOutput)
    on_host = SumOutput("result", summation.problem, summation.replay, summation.count_adds)
    for run in on_gpu.stats.kept.values():
        on_host.add(run.download())
    return on_gpu, on_host


CASES = [
    SMALL_STAMP,
    {**SMALL_STAMP, "dtype": "float16", "loops": 300},
    {**SMALL_STAMP, "dtype": "float64", "strategy": "block", "launches": 3},
    {**SMALL_STAMP, "dtype": "bfloat16", "strategy": "wide", "loops": 20},
    {"image": "noise", "image_size": 80, "filter": "edge", "loops": 2, "strategy": "cas"},
    {"dtype": "float16", "loops": 3},
    {"image": "noise", "strategy": "exact", "loops": 7},
    {"workload": "scatter", "size": 20_000, "cells": 3000, "data": "wide", "strategy": "exact"},
    {"loops": 1000, "image_size": 24},
    {"workload": "scatter", "size": 20_000, "cells": 3000, "data": "wide"},
    {"workload": "scatter", "size": 9000, "cells": 1500, "data": "subnormal"},
]


@pytest.mark.parametrize("options", CASES, ids=str)
def test_maps_readings_and_verdicts_are_equal(always_on_device, options):
    check = lab.completed(backend="cuda", runs=3, **options)
    on_gpu, on_host = twin(check)
    run_to_end(check.scan(20))
    run_to_end(on_gpu.count_adds())
    run_to_end(on_host.count_adds())
    on_host.scan, choice = on_gpu.scan.excerpt(np.arange(on_gpu.size)), Choice(2, (1, 3))
    assert on_gpu.threshold() == on_host.threshold()

    for zoom in (None, (0.5, 40.0, -3.0, 20.0)):
        ours, theirs = (astuple(distribution(output, choice, zoom)) for output in (on_gpu, on_host))
        np.testing.assert_equal(ours, theirs)

    small = View(pixels=(16, 16))
    views = [View(), small, small.replace(project=True), small.replace(region=(5, 3, 22, 21))]
    for view in (*views, View(pixels=(16, 300), position=(1, 0, 0), wrap=1500)):
        cells = Plane(on_gpu.shape, view).cells()
        for layer in (make() for panel in panels(on_gpu, choice) for make in panel.values()):
            ours, theirs = (
                downsample(on_gpu, layer, cells, choice),
                HostDownsampled(layer, cells, *measure(on_host, choice, layer.quantity)),
            )
            assert ours.present == theirs.present, layer
            np.testing.assert_array_equal(ours.values(), theirs.values(), str(layer))
            np.testing.assert_array_equal(ours.stretches(), theirs.stretches(), str(layer))
            np.testing.assert_array_equal(astuple(ours.extent), astuple(theirs.extent), str(layer))
            scale = Scale.fitting(layer.scale, theirs.extent)
            (shades, picks, passed), expected = ours.picture(scale), theirs.picture(scale)
            assert np.abs(shades - expected[0].astype(int)).max() <= 1 and np.array_equal(passed, expected[2])
            assert np.array_equal(picks, expected[1])

    for element in (0, on_gpu.counts().worst or 1, on_gpu.size - 1):
        ours, theirs = (reading(output, View(), element) for output in (on_gpu, on_host))
        assert {**asdict(ours), "histogram": ours.histogram.origin} == {
            **asdict(theirs),
            "histogram": theirs.histogram.origin,
        }

    ours, theirs = check.report().outputs["result"], run_to_end(on_host.judge())
    assert (ours.fault, ours.findings[0].kind) == (theirs.fault, theirs.findings[0].kind) and ours.fault is False


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "per-output", "image_size": 12},
        {"layout": "per-output", "image_size": 12, "dtype": "float64"},
        {"filter_size": 1, "image": "noise", "image_size": 12},
        {"filter_size": 1, "image": "noise", "image_size": 12, "dtype": "bfloat16"},
        {"filter_size": 1, "image_size": 24, "dtype": "float16"},
        {"filter_size": 1, "image_size": 24, "dtype": "float16", "strategy": "wide"},
    ],
    ids=str,
)
def test_scans_are_equal_where_the_order_is_fixed(monkeypatch, options):
    scans = []
    for fewest in (10**9, 1):
        monkeypatch.setattr(runner, "FEWEST_ELEMENTS", fewest)
        check = WorkloadCheck(lab.request(backend="cuda", loops=1, runs=2, **options))
        run_to_end(check.add_run())
        next(check.scan(1), None)
        run_to_end(check.scan(max(check.scanned_output.scan.least_guaranteed, 1) + 600))
        scans.append((check.scanned_output.threshold(), check.scanned_output.scan))
    (host_found, on_host), (gpu_found, on_gpu) = scans
    assert type(on_host) is not type(on_gpu) and (host_found.first_loss_loops or host_found.overflow_loops)
    assert replace(gpu_found, scanned_loops=0) == replace(host_found, scanned_loops=0)
    for name in ("guaranteed", "first_loss", "stall", "overflow"):
        assert np.array_equal(getattr(on_gpu.on_host(), name), getattr(on_host, name)), name
    assert equal(on_gpu.curve, on_host.curve)


def test_a_race_is_a_fault_on_the_gpu_too():
    found = lab.result("stamp", "cuda", strategy="racy", runs=3)
    assert found.fault is True and found.findings[0].kind == "lost-updates" and found.missing_adds > 0


def test_elements_left_unexamined_leave_the_verdict_open(always_on_device, monkeypatch):
    monkeypatch.setattr(screening, "_MOST_EXAMINED", 5000)
    found = lab.result(backend="cuda", dtype="bfloat16", image="noise", image_size=100, loops=100, runs=2)
    assert [finding.kind for finding in found.findings][::-1][0] == "unexplained" and found.fault is None
    assert found.findings[0].kind == "stalled" and sum(finding.elements for finding in found.findings) == 96 * 96


def test_a_million_outputs_are_judged_without_their_terms_on_the_host():
    check = lab.completed(backend="cuda", image="noise", image_size=1028, loops=1, runs=2)
    found, image = check.report().outputs["result"], check.runner.sums._sums.launch.fields[0]
    assert isinstance(check.scanned_output, DeviceOutput) and found.fault is False
    # float64 holds these sums exactly, unless a pixel is very small.
    sums = np.lib.stride_tricks.sliding_window_view(image.astype(np.float64), (5, 5)).sum(axis=(2, 3)).ravel()
    runs = np.array([run.download() for run in check.scanned_output.stats.kept.values()])
    assert found.wrong == (runs != sums.astype(np.float32)).any(axis=0).sum() > 0
    assert found.varying == (runs[0] != runs[1]).sum()


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "float16"},
        {"workload": "stamp", "strategy": "wide"},
        {"workload": "compaction"},
        {"workload": "scatter", "strategy": "exact"},
    ],
    ids=str,
)
def test_the_kernels_precompiled_are_all_that_a_change_launches(monkeypatch, options):
    gpu, launched = choose_backend("cuda").gpu, set()
    launch = gpu.launch
    monkeypatch.setitem(vars(gpu), "launch", lambda source, *rest: (launched.add(source), launch(source, *rest)))
    check = lab.completed(backend="cuda", runs=2, **options)
    run_to_end(check.scan(3))
    experiment = check.request.experiment
    assert launched and launched <= set(sources_for(experiment.workload, experiment.dtype, experiment.strategy))


def judged(values, size, runs):
    """Terms that go to the elements in turn, and runs given by hand."""
    on_gpu, _ = pair_for(np.arange(len(values)) % size, values, size, 1)
    on_gpu.replay = lambda terms, flush: replay(Backend(), terms, 1, flush)
    for run in runs:
        on_gpu.add(run.astype(values.dtype))
    return run_to_end(on_gpu.judge())


def test_a_sum_below_what_its_terms_must_reach_is_not_passed_as_rounding(monkeypatch):
    monkeypatch.setattr(screening, "_FIRST_PIECE", 500)
    values = np.random.default_rng(0).uniform(1, 2, (25, 400)).astype(np.float32)
    values[:, -1] = 1 + 2.0**-23
    run = np.add.accumulate(values)[-1]
    run[-1] = 25 - 6 * 2.0**-19
    found = judged(values.ravel(), 400, [run])
    assert (found.fault, found.findings[0].kind, found.findings[0].elements) == (True, "lost-updates", 1)


def test_a_lone_element_that_happens_to_grow_is_not_called_unreset():
    found = judged(np.ones(100, np.float32), 1, [np.array([size]) for size in (1.0, 101.0, 201.0)])
    assert [finding.kind for finding in found.findings] == ["lost-updates"]


def test_many_bfloat16_adds_are_still_plain_rounding():
    found = lab.result(backend="cuda", dtype="bfloat16", image="noise", image_size=340, loops=2, runs=1)
    assert (found.fault, [finding.kind for finding in found.findings]) == (False, ["rounding"])
