"""Sums that are judged on the host, whichever back end adds them."""

from collections.abc import Iterator

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.outputs import SumOutput
from ulpscope.gpu.backends.base import Backend, Launch
from ulpscope.gpu.backends.source import adding_source
from ulpscope.gpu.backends.summation import Summation
from ulpscope.gpu.formats import DTYPES, Format
from ulpscope.gpu.request import Experiment
from ulpscope.gpu.resident.adding import can_add, described
from ulpscope.gpu.resident.kernels import analysis_source, survey_source
from ulpscope.gpu.strategies import adding_strategy
from ulpscope.gpu.trials.base import Trial, check_adds
from ulpscope.gpu.work import Work


class HostTrial(Trial):
    def __init__(
        self, exact: ExactSum, launch: Launch, experiment: Experiment, backend: Backend, remarks: list[str]
    ) -> None:
        check_adds(exact.terms, experiment)
        self._remarks = remarks
        strategy = adding_strategy(experiment.strategy, exact, experiment.total_loops, experiment.settings)
        self.summation = summation = Summation(backend, strategy, launch, experiment.launches)
        self.sums = SumOutput("result", summation.problem, summation.replay, summation.count_adds)
        if not summation.strategy.unproved:
            self.sums.promise(summation.strategy.guaranteed)
        self.outputs = [self.sums]

    def run(self, rng: np.random.Generator) -> Work[None]:
        self.sums.add((yield from self.summation.run(rng)))

    def sources(self, fmt: Format) -> Iterator[str]:
        strategy, launch = self.summation.strategy, self.summation.launch
        assert launch
        register = strategy.accumulator.format if isinstance(strategy.accumulator, Register) else fmt
        yield from super().sources(register)
        counter = described(strategy.counted_by or strategy.name, DTYPES["int64"])
        yield adding_source(counter, launch.kernel, fmt, "COUNT_ADDS")
        if can_add(strategy.name, fmt):
            yield survey_source(launch.kernel, fmt)
            yield from (analysis_source(fmt, register), analysis_source(fmt, fmt))

    def notes(self) -> list[str]:
        return self._remarks + super().notes()
