"""What a study needs of a trial."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Protocol

import numpy as np

from ulpscope.gpu.analysis.accumulators import MAX_ADDS, Register
from ulpscope.gpu.analysis.history import History
from ulpscope.gpu.analysis.outputs import Output, SumOutput
from ulpscope.gpu.analysis.threshold import Scan
from ulpscope.gpu.backends.source import adding_source
from ulpscope.gpu.backends.summation import Summation
from ulpscope.gpu.backends.tracing import trace
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Format
from ulpscope.gpu.request import Experiment
from ulpscope.gpu.resident.adding import described
from ulpscope.gpu.work import Work


class _Deep(Protocol):
    @property
    def depth(self) -> int: ...


def check_adds(terms: _Deep, experiment: Experiment) -> None:
    most = MAX_ADDS // 2 // terms.depth
    if experiment.total_loops > most:
        raise InputError(f"With {terms.depth:,} terms in one element, the total loops can be 1 to {most:,}.")


class Trial(ABC):
    outputs: list[Output]
    # The output that has a threshold, and what adds it up. Both are known by the end of the first run.
    sums: SumOutput
    summation: Summation

    @abstractmethod
    def run(self, rng: np.random.Generator) -> Work[None]:
        """Add one run to every output."""

    @property
    def has_sums(self) -> bool:
        return hasattr(self, "sums")

    @property
    def source(self) -> str:
        """The CUDA source of the chosen strategy."""
        return self.summation.source

    def sources(self, fmt: Format) -> Iterator[str]:
        """Of every kernel that running and judging it may launch."""
        yield self.source
        yield adding_source(described("serial", fmt), "", fmt)

    def notes(self) -> list[str]:
        return self.summation.notes()

    def kernel_milliseconds(self) -> float | None:
        return self.summation.kernel_milliseconds()

    def extra_bytes(self) -> int:
        return self.summation.extra_bytes()

    def details(self) -> dict[str, int | None]:
        return self.summation.strategy.details()

    def plainly_guaranteed(self) -> int:
        """The loops that plain adds in the dtype are exact for, whatever the strategy."""
        exact = self.summation.strategy.exact
        return int(Register(exact.format).guaranteed(exact).min())

    @property
    def scan_key(self) -> Hashable:
        """What of the trial its scan depends on."""
        return self.summation.strategy.exact, self.summation.problem.accumulator

    def scan(self, tolerance: float, runs: int, rng: np.random.Generator) -> Scan:
        scan = self.summation.scan(tolerance, runs, rng)
        if self.summation.backend.gpu:
            scan.go_by_the_clock()
        return scan

    def trace(self, element: int, rng: np.random.Generator) -> Work[History]:
        return trace(self.summation, element, rng)
