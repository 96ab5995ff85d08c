"""Sums that are judged on the GPU, because copying every run to the host would take longer than making it."""

import math
from collections.abc import Hashable

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.history import History
from ulpscope.gpu.analysis.threshold import Scan
from ulpscope.gpu.backends.base import Backend
from ulpscope.gpu.backends.cuda import median_milliseconds
from ulpscope.gpu.backends.summation import GPU_PATIENCE, LONGEST_TIMED_SECONDS, SPLIT, replay
from ulpscope.gpu.backends.tracing import trace_on_gpu
from ulpscope.gpu.request import Experiment
from ulpscope.gpu.resident.adding import Adding, can_add
from ulpscope.gpu.resident.output import ResidentOutput
from ulpscope.gpu.resident.scan import DeviceScan
from ulpscope.gpu.resident.sums import DeviceSums
from ulpscope.gpu.terms import Deferred
from ulpscope.gpu.trials.base import Trial, check_adds
from ulpscope.gpu.work import Work

FEWEST_ELEMENTS = 64  # with fewer, an excerpt of one element is much of the whole
_QUICK_ON_HOST = 4_000_000  # terms


def suits_residence(experiment: Experiment, terms: Deferred) -> bool:
    """Only the host can skip adds whose result is proved, so it keeps the small sums with very many loops."""
    skipping_pays = terms.most <= _QUICK_ON_HOST and terms.most * experiment.total_loops > GPU_PATIENCE
    large = math.prod(terms.shape) >= FEWEST_ELEMENTS
    return large and not skipping_pays and can_add(experiment.strategy, experiment.format)


class ResidentTrial(Trial):
    """It has no `summation`, which would need the terms on the host."""

    sums: ResidentOutput

    def __init__(
        self,
        sums: DeviceSums,
        experiment: Experiment,
        backend: Backend,
        remarks: list[str],
    ) -> None:
        check_adds(sums, experiment)
        self._experiment, self._remarks = experiment, remarks
        self._adding, loops = Adding(sums, experiment.strategy), experiment.total_loops
        self.sums = ResidentOutput(
            self._adding, loops, experiment.launches, lambda terms, flush: replay(backend, terms, loops, flush)
        )
        self.outputs = [self.sums]

    def run(self, rng: np.random.Generator) -> Work[None]:
        self.sums.stats.record((yield from self._adding.run(self._experiment.total_loops, self._experiment.loops)))

    @property
    def source(self) -> str:
        return self._adding.source

    def notes(self) -> list[str]:
        return self._remarks + [SPLIT] * self._adding.split

    def details(self) -> dict[str, int | None]:
        return {}

    def kernel_milliseconds(self) -> float | None:
        adding, experiment = self._adding, self._experiment
        if adding.seconds > LONGEST_TIMED_SECONDS:
            return None
        adder = adding.adder(experiment.loops)
        return median_milliseconds(adding.sums.gpu, lambda: adder.whole_run(experiment.total_loops))

    def extra_bytes(self) -> int:
        return self._adding.extra_bytes()

    def plainly_guaranteed(self) -> int:
        return self._adding.sums.guaranteed(Register(self._experiment.format))[1]

    @property
    def scan_key(self) -> Hashable:
        return self._adding.sums

    def scan(self, tolerance: float, runs: int, rng: np.random.Generator) -> Scan:
        return DeviceScan(Adding(self._adding.sums, self._experiment.strategy), tolerance, runs)

    def trace(self, element: int, rng: np.random.Generator) -> Work[History]:
        sums, experiment = self._adding.sums, self._experiment
        counts = int(sums.pick([sums.counts], np.array([element]))[0][0]), experiment.total_loops, experiment.loops
        return trace_on_gpu(sums.gpu, self._adding.strategy, sums.launch, sums.inputs, element, *counts)
