"""Sums that are judged on the GPU, because copying every run to the host would take longer than making it."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.threshold import Scan
from ulpscope.gpu.backends.base import Backend
from ulpscope.gpu.backends.cuda import median_milliseconds
from ulpscope.gpu.backends.summation import Summation, replay
from ulpscope.gpu.request import Experiment
from ulpscope.gpu.resident.adding import Adding, can_add
from ulpscope.gpu.resident.output import ResidentOutput
from ulpscope.gpu.resident.scan import DeviceScan
from ulpscope.gpu.resident.sums import DeviceSums
from ulpscope.gpu.terms import Deferred
from ulpscope.gpu.trials.base import Trial, check_adds
from ulpscope.gpu.trials.host import summation_for
from ulpscope.gpu.work import Work

FEWEST_ELEMENTS = 1 << 14
_QUICK_ON_HOST = 4_000_000  # terms
_PATIENCE = 25_000_000_000
_LONGEST_TIMED_SECONDS = 2.0


def suits_residence(experiment: Experiment, terms: Deferred) -> bool:
    """Only the host can skip adds whose result is proved, so it keeps the small sums with very many loops."""
    skipping_pays = terms.most <= _QUICK_ON_HOST and terms.most * experiment.total_loops > _PATIENCE
    large = math.prod(terms.shape) >= FEWEST_ELEMENTS
    return large and not skipping_pays and can_add(experiment.strategy, experiment.format)


class ResidentTrial(Trial):
    sums: ResidentOutput

    def __init__(
        self,
        sums: DeviceSums,
        exact: Callable[[], ExactSum],
        experiment: Experiment,
        backend: Backend,
        remarks: list[str],
    ) -> None:
        check_adds(sums, experiment)
        self._exact, self._experiment, self._backend, self._remarks = exact, experiment, backend, remarks
        self._adding, loops = Adding(sums, experiment.strategy), experiment.total_loops
        self.sums = ResidentOutput(
            self._adding, loops, experiment.launches, lambda terms, flush: replay(backend, terms, loops, flush)
        )
        self.outputs = [self.sums]

    @cached_property
    def summation(self) -> Summation:  # type: ignore[override]
        """With the terms on the host, which only a trace needs."""
        return summation_for(self._exact(), self._adding.sums.launch, self._experiment, self._backend)

    def run(self, rng: np.random.Generator) -> Work[None]:
        self.sums.stats.record((yield from self._adding.run(self._experiment.total_loops, self._experiment.loops)))

    @property
    def source(self) -> str:
        return self._adding.source

    def notes(self) -> list[str]:
        return (
            self._remarks
            + ["A long launch was split into shorter ones, so that it can be cancelled."] * self._adding.split
        )

    def details(self) -> dict[str, int | None]:
        return {}

    def kernel_milliseconds(self) -> float | None:
        adding, experiment = self._adding, self._experiment
        if adding.seconds > _LONGEST_TIMED_SECONDS:
            return None
        return median_milliseconds(adding.sums.gpu, lambda: adding.whole_run(experiment.loops, experiment.launches))

    def extra_bytes(self) -> int:
        return self._adding.extra_bytes()

    def plainly_guaranteed(self) -> int:
        return self._adding.sums.guaranteed(Register(self._experiment.format))[1]

    @property
    def scan_key(self) -> Hashable:
        return self._adding.sums

    def scan(self, tolerance: float, runs: int, rng: np.random.Generator) -> Scan:
        return DeviceScan(Adding(self._adding.sums, self._experiment.strategy), tolerance, runs)
