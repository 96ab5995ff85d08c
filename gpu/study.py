"""One request, carried out: its runs, its findings and its threshold."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from ulpscope.gpu.analysis.findings import combine_faults
from ulpscope.gpu.analysis.report import OutputReport, Report, ThresholdReport
from ulpscope.gpu.analysis.threshold import Scan, default_tolerance
from ulpscope.gpu.backends.choose import choose_backend
from ulpscope.gpu.request import DEFAULT_RUNS, Request
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.work import Progress, Work
from ulpscope.gpu.workloads import workloads
from ulpscope.gpu.workloads.base import Workload

T = TypeVar("T")
_RUN_STREAM, _SCAN_STREAM = 1, 2  # keep the modelled orders apart from the inputs drawn from the same seed


class _Latest(Generic[T]):
    """One value, under a key made of all its inputs."""

    def __init__(self) -> None:
        self._entry: tuple[object, T] | None = None

    def get(self, key: object, make: Callable[[], T]) -> T:
        if self._entry is None or self._entry[0] != key:
            self._entry = key, make()
        return self._entry[1]


class Cache:
    """What can outlive a request, so that dragging the loops recomputes only the runs."""

    def __init__(self) -> None:
        self.workload: _Latest[Workload] = _Latest()
        self.scan: _Latest[Scan] = _Latest()


class Study:
    def __init__(self, request: Request, cache: Cache | None = None) -> None:
        self.request, self._cache = request, cache or Cache()
        experiment = request.experiment
        self.backend = choose_backend(request.backend)
        kind = workloads()[experiment.workload]
        self._data_key = kind.data_key(experiment)
        self.trial = self._cache.workload.get(self._data_key, lambda: kind(experiment)).trial(request, self.backend)
        self.runs = 0
        self._reports: dict[str, OutputReport] = {}

    def add_run(self) -> Work[None]:
        yield from self.trial.run(np.random.default_rng([self.request.experiment.seed, _RUN_STREAM, self.runs]))
        self.runs += 1

    def diagnose(self) -> Work[None]:
        """Bring the report up to date with the runs."""
        reports = {}
        for output in self.trial.outputs:
            reports[output.name] = output.report((yield from output.causes()))
        self._reports = reports

    def complete(self, after_run: Callable[[], None] = lambda: None) -> Work[Report]:
        """Do the requested runs and judge them."""
        while self.runs < self.request.runs:
            for progress in self.add_run():
                yield Progress(f"Run {self.runs + 1}", (self.runs + progress.fraction) / self.request.runs)
            after_run()
            yield Progress(f"Run {self.runs}", self.runs / self.request.runs)
        yield from self.diagnose()
        return self.report()

    def scan(self, reach: int | None = None) -> Work[None]:
        """Look for the threshold, after at least one run."""
        request, experiment, summation = self.request, self.request.experiment, self.trial.summation
        exact, tolerance = summation.strategy.exact, request.tolerance_ulps
        tolerance = default_tolerance(exact) if tolerance is None else tolerance
        rng = np.random.default_rng([experiment.seed, _SCAN_STREAM])
        runs = min(request.runs, DEFAULT_RUNS)  # more would make a long scan longer for very little
        key = (exact, experiment.strategy, summation.problem.accumulator, self.backend, tolerance, runs)
        scan = self.trial.sums.scan = self._cache.scan.get(key, lambda: summation.scan(tolerance, runs, rng))
        return scan.extend(reach or scan.usual_reach(experiment.total_loops))

    def origin(self) -> dict[str, Any]:
        experiment = self.request.experiment
        return {
            "backend": self.backend.name,
            "device": self.backend.device,
            "simulated": not self.backend.gpu and strategies()[experiment.strategy].guarantee is Guarantee.NONE,
            "backend_reason": self.backend.reason or None,
            "experiment": experiment.to_dict(),
        }

    def report(self) -> Report:
        """As of the latest diagnosis. Before the first, it has counts but no findings."""
        outputs = self._reports or {item.name: item.report(None) for item in self.trial.outputs if self.runs}
        return Report(
            **self.origin(),
            fault=combine_faults([output.fault for output in outputs.values()]) if outputs else None,
            outputs=outputs,
            notes=tuple(self.trial.notes()) if self.runs else (),
            details=self.trial.summation.strategy.details() if self.runs else {},
        )

    def threshold_report(self) -> ThresholdReport:
        return ThresholdReport(**self.origin(), output=self.trial.sums.name, threshold=self.trial.sums.threshold())
