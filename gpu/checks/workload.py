"""One built-in experiment, carried out: its runs, its findings and its threshold."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from ulpscope.gpu.analysis.history import History
from ulpscope.gpu.analysis.verdict.findings import combine_faults
from ulpscope.gpu.analysis.verdict.output import Output
from ulpscope.gpu.analysis.verdict.ranking import Ranking
from ulpscope.gpu.analysis.verdict.report import Report, ThresholdReport
from ulpscope.gpu.analysis.verdict.threshold import ThresholdScan
from ulpscope.gpu.backends.probe import choose_backend
from ulpscope.gpu.checks.base import Check
from ulpscope.gpu.checks.rank import compare_strategies
from ulpscope.gpu.checks.validate import make_experiment, parameters_for
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.parameters import parse_whole
from ulpscope.gpu.progress import Work
from ulpscope.gpu.request import DEFAULT_RUNS, Experiment, WorkloadRequest
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.workloads import workloads
from ulpscope.gpu.workloads.base import Workload
from ulpscope.gpu.workloads.runner import Runner

T = TypeVar("T")
_MOST_EARLIER = 3
_COPY_SECONDS = 0.1  # between copies of a scan from the GPU
_RUN_STREAM, _SCAN_STREAM, _TRACE_STREAM = 1, 2, 3  # keep the modelled orders apart from the seed's inputs
_drawing = ThreadPoolExecutor(1)  # its thread starts when it is first used


class _Recent(Generic[T]):
    """The latest value, and a few earlier ones that are cheap to keep, each under a key made of all its inputs."""

    def __init__(self, cheap: Callable[[T], bool] = lambda value: False) -> None:
        self._cheap = cheap
        self._entries: dict[Hashable, T] = {}  # replaced, never changed, so that a copy can share it

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        value = self._entries[key] if key in self._entries else make()
        earlier = [entry for entry in self._entries.items() if entry[0] != key and self._cheap(entry[1])]
        self._entries = dict(earlier[-_MOST_EARLIER:]) | {key: value}
        return value

    def find(self, key: Hashable) -> T | None:
        return self._entries.get(key)


class Cache:
    """What can outlive a request, so that dragging the loops recomputes only the runs."""

    def __init__(self) -> None:
        self.workload: _Recent[Workload] = _Recent(lambda workload: workload.is_small)
        self.scan: _Recent[ThresholdScan] = _Recent()
        self._ahead: _Recent[Future[Workload]] = _Recent(lambda drawn: True)

    def inputs(self, experiment: Experiment) -> Workload:
        kind = workloads()[experiment.workload]
        ahead = self._ahead.find(key := kind.data_key(experiment))
        return self.workload.get(key, ahead.result if ahead else lambda: kind(experiment))

    def draw_next_seed(self, experiment: Experiment) -> None:
        """Draw small inputs ahead of time, on another thread, since that takes longer than a GPU needs for a frame."""
        kind, following = workloads()[experiment.workload], replace(experiment, seed=experiment.seed + 1)

        def draw() -> Workload:
            (workload := kind(following)).prepare(following)
            return workload

        if not experiment.terms and self.inputs(experiment).is_small:
            self._ahead.get(kind.data_key(following), lambda: _drawing.submit(draw))

    def copy(self, with_scan: bool) -> "Cache":
        other = Cache()
        other.workload, other.scan = copy(self.workload), copy(self.scan) if with_scan else other.scan
        return other


def _copying(work: Work[None], scan: ThresholdScan, into: Output) -> Work[None]:
    due = 0.0
    for progress in work:
        if time.monotonic() > due:
            into.scan, due = scan.result.on_host(), time.monotonic() + _COPY_SECONDS
        yield progress
    into.scan = scan.result.on_host()


class WorkloadCheck(Check):
    request: WorkloadRequest

    def __init__(self, request: WorkloadRequest, cache: Cache | None = None, workload: Workload | None = None) -> None:
        """`workload` holds inputs that are at hand already, in place of those that the experiment would generate."""
        super().__init__(request, request.runs)
        self._cache, self._traces, experiment = cache or Cache(), 0, request.experiment
        backend = choose_backend(request.backend)
        self._workload = workload or self._cache.inputs(experiment)
        self.runner = self._workload.runner(request, backend)
        self.backend = self.runner.backend or backend
        self.gpu = self.backend.gpu

    @property
    def outputs(self) -> list[Output]:
        return self.runner.outputs

    @property
    def scanned_output(self) -> Output | None:
        return self.runner.sums

    def add_run(self) -> Work[None]:
        yield from self.runner.run(np.random.default_rng([self.request.experiment.seed, _RUN_STREAM, self.runs]))
        self.runs += 1

    def scan(self, reach: int | None = None, into: Output | None = None) -> Work[None]:
        """`into` is an output of the same terms on the host, which gets the result in place of this check's own."""
        request, experiment, runner = self.request, self.request.experiment, self.runner
        if (tolerance := request.tolerance_ulps) is None:
            tolerance = runner.usual_tolerance()
        rng = np.random.default_rng([experiment.seed, _SCAN_STREAM])
        runs = min(request.runs, DEFAULT_RUNS)  # more would make a long scan longer for very little
        key = (runner.scan_key, experiment.strategy, self.backend, tolerance, runs)
        scan = self._cache.scan.get(key, lambda: runner.scan(tolerance, runs, rng))
        work = scan.extend(reach or scan.usual_reach(experiment.total_loops))
        if into:
            into.scan = scan.result.on_host()
            return _copying(work, scan, into)
        assert runner.sums
        runner.sums.scan = scan.result
        return work

    def histories(self, output: str, element: int, count: int = 2) -> Work[tuple[History, ...]]:
        experiment, found = self.request.experiment, []
        if not self.runner.has_history:
            raise InputError(f"{experiment.workload} has no add history: no two of its threads add to one element.")
        parse_whole("The element", element, 0, self.outputs[0].size - 1)
        for _ in range(count):
            self._traces += 1
            rng = np.random.default_rng([experiment.seed, _TRACE_STREAM, self._traces])
            found.append((yield from self.runner.history(element, rng)))
        return tuple(found)

    def _with_strategy(self, name: str) -> tuple[Check, Runner]:
        before = self.request.experiment
        known = parameters_for(before.workload, name, before.terms)
        settings = {key: value for key, value in before.settings.items() if key in known}
        experiment = make_experiment(**{**before.to_dict(), "strategy": name, "settings": settings})
        check = WorkloadCheck(self.request.replace(experiment=experiment), self._cache, self._workload)
        return check, check.runner

    def rank(self) -> Work[Ranking]:
        return compare_strategies(self.request.experiment, self.origin(), self._with_strategy)

    def origin(self) -> dict[str, Any]:
        experiment = self.request.experiment
        return {
            "backend": self.backend.name,
            "device": self.runner.model or self.backend.device,
            "simulated": not self.backend.gpu and strategies()[experiment.strategy].guarantee is Guarantee.NONE,
            "backend_reason": self.backend.reason or None,
            "experiment": experiment.to_dict(),
        }

    def report(self) -> Report:
        counted_adds = {output.name: output.missing_total for output in self.outputs}  # perhaps since the diagnosis
        outputs = {name: replace(one, missing_adds=counted_adds[name]) for name, one in self.output_reports().items()}
        return Report(
            **self.origin(),
            fault=combine_faults([output.fault for output in outputs.values()]) if outputs else None,
            outputs=outputs,
            notes=tuple(self.runner.notes()) if self.runs else (),
            details={**self.runner.details()} if self.runs else {},
        )

    def threshold_report(self) -> ThresholdReport:
        assert self.runner.sums
        sums, terms = self.runner.sums, self.runner.terms_per_loop
        return ThresholdReport(**self.origin(), output=sums.name, threshold=sums.threshold(), terms_per_loop=terms)
