"""A sum output that lives on the GPU."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.causes import Cause
from ulpscope.gpu.analysis.diagnosis import Problem
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.findings import Evidence
from ulpscope.gpu.analysis.layers import Choice, Layer, Quantity
from ulpscope.gpu.analysis.outputs import Replay, SumOutput
from ulpscope.gpu.analysis.picture import Cells
from ulpscope.gpu.analysis.report import OutputReport
from ulpscope.gpu.analysis.shrinking import Shrunk
from ulpscope.gpu.analysis.tally import Tally
from ulpscope.gpu.analysis.threshold import Earliest
from ulpscope.gpu.formats import Array
from ulpscope.gpu.lazy import cached_property
from ulpscope.gpu.memory import require_room
from ulpscope.gpu.resident.adding import Adding
from ulpscope.gpu.resident.scan import DeviceScan
from ulpscope.gpu.resident.screening import Screening
from ulpscope.gpu.resident.shrinking import ShrunkOnDevice
from ulpscope.gpu.resident.stats import DeviceStats
from ulpscope.gpu.work import Work, relabel

if TYPE_CHECKING:
    from ulpscope.gpu.backends.device import Buffer

_NO_SCAN = (0,) * 10


class ResidentOutput(SumOutput):
    """What a frame or a report needs is found on the GPU. The arrays can be read too, at the cost of a copy."""

    stats: DeviceStats
    scan: DeviceScan | None

    def __init__(self, adding: Adding, loops: int, launches: int, replay: Replay) -> None:
        self._adding, self._sums, self._loops, self._launches = adding, adding.sums, loops, launches
        self._accumulator, self.replay = adding.strategy.accumulator, replay
        self._kernels = self._sums.analysis(self._accumulator)
        self._begin("result", self._sums.shape, DeviceStats(self._sums, self._kernels, loops))
        self.judged, self.unwritten = np.broadcast_to(True, self.size), np.broadcast_to(False, self.size)
        self.scan = None
        self._missing: tuple[Buffer, int] | None = None
        self._screening = Screening(self._sums, self.stats, self._accumulator)
        self._problems: dict[int, Problem] = {}  # of the elements last read
        if not adding.strategy.unproved:
            self._promise(self._sums.guaranteed(self._accumulator)[1], self._accumulator)

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        return self.on_host().problem

    @property
    def loops(self) -> int:
        return self._loops

    @property
    def adds(self) -> int:
        return self._sums.terms * self._loops

    @property
    def any_nonzero(self) -> bool:
        return self._sums.any_nonzero

    @property
    def can_count(self) -> bool:
        return True

    @property
    def missing(self) -> Array | None:  # type: ignore[override]
        return self._missing[0].download() if self._missing else None

    @property
    def missing_total(self) -> int | None:
        return self._missing[1] if self._missing else None

    def count_adds(self) -> Work[None]:
        if not self._missing:
            strategy, loops = self._adding.strategy, self._loops
            counter = Adding(self._sums, strategy.counted_by or strategy.name, counting=True)
            adds = yield from relabel(counter.run(loops, loops // self._launches), "Counting the adds")
            (total,) = self._kernels.find(1, self.size, "count_missing", self._sums.struct, loops, adds)
            self._missing = adds, int(total)

    def add(self, values: Array) -> None:
        self.stats.record(self._sums.gpu.upload(values))

    def at_loops(self, loops: int) -> "ResidentOutput":
        return ResidentOutput(self._adding, loops, 1, self.replay)

    def tally(self) -> Tally:
        return self.stats.tally()

    def _counts(self) -> Work[dict[Cause, int]]:
        tally, rounds = self.tally(), isinstance(self._accumulator, Register)
        if not (tally.wrong or tally.varying or tally.non_finite):
            return {}
        if rounds:
            yield from self.count_adds()
        return (yield from self._screening.counts(self._missing[0] if self._missing and rounds else None, self.excerpt))

    def causes(self) -> Work[dict[Cause, Array]]:
        yield from self._counts()
        return self._screening.masks()

    def judge(self) -> Work[OutputReport]:
        return self._conclude(self.tally(), Evidence((yield from self._counts())))

    def _earliest_limits(self) -> list[Earliest]:
        assert self.scan
        return self.scan.earliest(self.stats)

    def excerpt(self, elements: Array, problem: Problem | None = None) -> SumOutput:
        """A few of the elements as an ordinary output on the host."""
        problem = problem or Problem(self._sums.exact_of(elements), self._accumulator, self._loops)
        part = SumOutput(self.name, problem, self.replay)
        part.stats = self.stats.excerpt(elements, problem.answer)
        part.scan = self.scan.excerpt(elements) if self.scan else None
        if self._missing:
            (part.missing,) = self._sums.pick([self._missing[0]], elements)
        return part

    def on_host(self) -> SumOutput:
        require_room(self._sums.terms, self.size)
        terms = replace(self._sums.terms_of(everything := np.arange(self.size)), shape=self.shape)
        return self.excerpt(everything, Problem(ExactSum(terms), self._accumulator, self._loops))

    def element(self, element: int) -> SumOutput:
        """The pinned element and the one under the pointer are read for every frame, so their answers are kept."""
        part = self.excerpt(np.array([element]), self._problems.pop(element, None))
        self._problems = dict(list(self._problems.items())[-1:]) | {element: part.problem}
        return part

    def shrink(self, layer: Layer, cells: Cells, choice: Choice) -> Shrunk:
        runs, scan = self.stats.buffers, self.scan
        other, run = choice.pair if layer.quantity is Quantity.TWO_RUNS else (choice.number,) * 2
        scanned = (scan.scanned_loops or self._loops) if scan else 0
        fields = (int(layer.quantity), runs[run], runs[other], self._missing[0] if self._missing else 0, scanned)
        structs = self.stats.struct, scan.struct if scan else _NO_SCAN, fields
        return ShrunkOnDevice(self._kernels, layer, cells, self.format.precision, *structs)
