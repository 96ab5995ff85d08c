"""Runs a strategy's kernel over terms that exist only on the GPU."""

import time
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.backends.source import adding_source
from ulpscope.gpu.formats import DTYPES, Format
from ulpscope.gpu.resident.sums import DeviceSums
from ulpscope.gpu.strategies import adding_strategy, strategies
from ulpscope.gpu.strategies.base import AddingStrategy
from ulpscope.gpu.strategies.running import RunningSum
from ulpscope.gpu.terms import Terms
from ulpscope.gpu.work import Progress, Work

if TYPE_CHECKING:
    from ulpscope.gpu.backends.device import Buffer

_SLICE_SECONDS = 0.06
_MOST_LAUNCHES = 2000  # per slice


@cache
def described(name: str, fmt: Format) -> AddingStrategy:
    """A strategy set up for one term, which is enough to ask about its accumulator and its kernel."""
    return adding_strategy(name, ExactSum(Terms((1,), np.zeros(1, np.int64), np.ones(1, fmt.dtype))), 1)


def can_add(name: str, fmt: Format) -> bool:
    """The others need the terms grouped by element, or a scale fitted to them, and so need them on the host."""
    kind = strategies()[name]
    return fmt.is_float and issubclass(kind, RunningSum) and not kind.ordered_lanes and not kind.parameters


class Adding:
    def __init__(self, sums: DeviceSums, name: str, counting: bool = False) -> None:
        self.sums, self.strategy = sums, described(name, DTYPES["int64"] if counting else sums.format)
        self.source = adding_source(self.strategy, sums.launch.kernel, sums.format, *["COUNT_ADDS"] * counting)
        self.split = False  # a launch was cut into shorter ones
        self.seconds = 0.0  # spent adding in the latest run
        queue = 100_000 if self.strategy.retries else 4_000_000
        self._stride = max(min(1_000_000_000 // max(sums.terms, 1), queue // sums.depth), 1)

    def cleared(self) -> "Buffer":
        assert isinstance(self.strategy, RunningSum)
        return self.sums.gpu.zeros((self.sums.size,), self.strategy.accumulator.format.dtype)

    def launch(self, state: "Buffer", loops: int) -> None:
        sums, launch = self.sums, self.sums.launch
        most = 1 << 20
        if self.strategy.retries and not launch.loops_inside:
            most = min(max(64 * sums.terms // (sums.depth * launch.threads), 4), most)
        grid = min(launch.blocks * (1 if launch.loops_inside else loops), most)
        arguments = (sums.inputs, (state, sums.size), launch.blocks, loops, int(launch.loops_inside))
        sums.gpu.launch(self.source, "add_terms", grid, launch.threads, *arguments)

    def result(self, state: "Buffer") -> "Buffer":
        if isinstance(self.strategy, RunningSum) and self.strategy.adds_in_place:
            return state
        sums = self.sums
        output = sums.gpu.empty((sums.size,), self.strategy.format.dtype)
        sums.gpu.launch(self.source, "finish", -(-sums.size // 128), 128, (state, sums.size), output)
        return output

    def extra_bytes(self) -> int:
        return self.strategy.extra_bytes() * self.sums.size

    def whole_run(self, loops: int, launches: int) -> None:
        """Clear, add and finish without waiting, for timing."""
        state = self.cleared()
        for _ in range(launches):
            self.launch(state, loops)
        self.result(state)

    def run(self, total: int, per_launch: int) -> "Work[Buffer]":
        """Every add is performed."""
        state, done, self.seconds = self.cleared(), 0, 0.0
        while done < total:
            loops = min(self._stride, per_launch * _MOST_LAUNCHES, total - done)
            if per_launch <= loops < total - done:
                loops -= loops % per_launch
            self.split |= loops < per_launch
            began, end = time.perf_counter(), done + loops
            while done < end:
                self.launch(state, step := min(end - done, per_launch - done % per_launch))
                done += step
            self.sums.gpu.wait()
            self.seconds += (spent := time.perf_counter() - began)
            self._stride = max(min(int(loops * _SLICE_SECONDS / spent), 4 * max(loops, self._stride // 4)), 1)
            if done < total:
                yield Progress("Adding", done / total, done, lambda: self.result(state).download())
        return self.result(state)
