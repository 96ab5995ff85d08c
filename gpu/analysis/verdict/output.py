"""A named array over its runs, and what is concluded about it."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ulpscope.gpu.analysis.accumulators import NEVER, Accumulator, Register
from ulpscope.gpu.analysis.expected import Expected
from ulpscope.gpu.analysis.verdict.causes import Cause
from ulpscope.gpu.analysis.verdict.findings import Evidence
from ulpscope.gpu.analysis.verdict.outliers import RunComparison
from ulpscope.gpu.analysis.verdict.report import OutputReport, Threshold, summarise
from ulpscope.gpu.analysis.verdict.stats import EXACT_ANSWER, Counts, HostStats, Run, RunStats
from ulpscope.gpu.analysis.verdict.threshold import Earliest, ScanResult
from ulpscope.gpu.analysis.writers import Writers
from ulpscope.gpu.formats import Array, difference, quiet
from ulpscope.gpu.progress import Work
from ulpscope.gpu.text import counted


@dataclass(frozen=True, eq=False)
class Sums:
    """What is known of the terms that an output's elements add up."""

    loops: int
    terms: int  # in a loop, to all elements
    any_nonzero: bool
    counts: Array | None = None  # of terms in a loop, for each element; on the host only
    can_count: bool = False  # the adds that really happen can be counted


class Output(ABC):
    """Wherever its arrays are."""

    noun = "element"
    stats: RunStats[Any]

    def __init__(self, name: str, shape: tuple[int, ...], stats: RunStats[Any], sums: Sums | None = None) -> None:
        self.name, self.shape, self.size, self.format = name, shape, math.prod(shape), stats.format
        self.stats, self.sums = stats, sums
        self.scan: ScanResult[Any] | None = None
        self.basis: str | None = EXACT_ANSWER
        self.printed = False  # its values are a rounded print-out
        self.guaranteed_loops: int | None = None
        self.quotes_guarantee = False

    @abstractmethod
    def add(self, values: Any) -> None:
        """A run's flat values."""

    @abstractmethod
    def counts(self) -> Counts: ...

    @abstractmethod
    def judge(self) -> Work[OutputReport]: ...

    @abstractmethod
    def on_host(self) -> "HostOutput":
        """The same output with every array in the host's memory."""

    @abstractmethod
    def element(self, element: int) -> "tuple[HostOutput, int]":
        """An output on the host that holds the element, and its place there."""

    @abstractmethod
    def latest_values(self) -> Array: ...

    @property
    @abstractmethod
    def missing_total(self) -> int | None:
        """The adds that did not happen, once they have been counted."""

    @abstractmethod
    def _earliest_limits(self) -> list[Earliest]:
        """The first loss, stall and overflow."""

    @property
    def can_count(self) -> bool:
        return bool(self.sums and self.sums.can_count)

    def count_adds(self) -> Work[None]:
        yield from ()

    def at_loops(self, loops: int) -> "Output | None":
        """An output with no runs yet, for the same terms added another number of times."""
        return None

    def promise(self, least_guaranteed: int, accumulator: Accumulator) -> None:
        self.guaranteed_loops = None if least_guaranteed == NEVER else least_guaranteed
        # A wider accumulator's guarantee can reach past where the output itself overflows.
        self.quotes_guarantee = isinstance(accumulator, Register) and accumulator.format == self.format

    def unjudged_report(self) -> OutputReport:
        return self._conclude(self.counts(), None)

    def _conclude(self, counts: Counts, evidence: Evidence | None) -> OutputReport:
        report = summarise(self.shape, self.format.name, counts, evidence)
        headline = report.headline
        if self.guaranteed_loops and self.quotes_guarantee and report.fault is False and not counts.non_finite:
            headline += f" {'Exact' if counts.wrong else 'Guaranteed'} up to {counted(self.guaranteed_loops, 'loop')}."
        return replace(
            report, headline=headline, guaranteed_loops=self.guaranteed_loops, missing_adds=self.missing_total
        )

    def threshold(self) -> Threshold:
        scan = self.scan
        assert scan
        if scan.saved:
            return scan.saved
        unlimited, reason = scan.least_guaranteed == NEVER, None
        if scan.unproved:
            reason = f"none: {scan.unproved}"
        elif unlimited:
            reason = (
                f"unlimited: {'every term is zero' if self.sums and not self.sums.any_nonzero else 'no add rounds'}"
            )
        first_loss, stall, overflow = self._earliest_limits()
        guaranteed, scanned = None if reason else scan.least_guaranteed, None if unlimited else scan.scanned_loops
        return Threshold(guaranteed, reason, *first_loss, scanned, scan.tolerance, *stall, *overflow)


class HostOutput(Output):
    """Its arrays are NumPy's. Subclasses say why elements are wrong."""

    stats: HostStats

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        stats: HostStats,
        expected: Expected | None = None,
        sums: Sums | None = None,
    ) -> None:
        super().__init__(name, shape, stats, sums)
        self.expected = expected
        self.judged = np.ones(self.size, bool)
        self.unwritten = np.zeros(self.size, bool)
        self.missing: Array | None = None  # adds per element, once they have been counted
        # The rest concerns the user's own outputs.
        self.comparison: RunComparison | None = None
        self.keeps_outliers = True  # for the user to look at
        self.details: dict[Cause, str] = {}
        self.resolution = 0.0  # of a print-out
        self.writers: Writers | None = None  # in a watched run
        self.proved: dict[Cause, Array] = {}  # by other runs than these; they take their elements from other causes
        self.out_of_bounds: dict[tuple[str, str], int] = {}  # bytes written, by buffer and side

    def causes(self) -> Work[dict[Cause, Array]]:
        yield from ()
        return {}

    def on_host(self) -> "HostOutput":
        return self

    def element(self, element: int) -> "tuple[HostOutput, int]":
        return self, element

    def latest_values(self) -> Array:
        return self.stats.latest.values

    @property
    def wrong(self) -> Array:
        return np.asarray(self.stats.wrong & self.judged)

    @property
    def missing_total(self) -> int | None:
        return None if self.missing is None else int(self.missing.sum(dtype=np.float64))

    def add(self, values: Array) -> None:
        self.record(Run(values, self.expected))

    def record(self, run: Run) -> None:
        if self.comparison:
            self.comparison.add(run.values)
            # Each look goes through all the runs so far, so it waits until one of them would be dropped unseen.
            if self.keeps_outliers and (self.stats.count + 1) % self.stats.most_recent == 0:
                self.stats.spare(self.comparison.outliers())
        self.stats.add(run)

    @quiet
    def counts(self) -> Counts:
        stats, varying = self.stats, self.stats.varying & self.judged
        if self.basis:
            suspects = np.flatnonzero(self.wrong)
            sizes = stats.worst.error[suspects]
            extremes = stats.worst.error.max(initial=0), stats.worst.relative, stats.worst.ulps.max(initial=0)
        else:
            suspects = np.flatnonzero(varying)
            low, high = stats.low[suspects], stats.high[suspects]
            sizes = np.where(stats.saw_nan[suspects], np.inf, difference(high, low))
            nearer = np.minimum(np.abs(low.astype(np.float64)), np.abs(high.astype(np.float64)))
            relative = np.where(sizes == 0, 0, np.nan_to_num(sizes / nearer, nan=np.inf, posinf=np.inf))
            extremes = sizes.max(initial=0), relative.max(initial=0), (sizes / self.format.ulp(nearer)).max(initial=0)
        return Counts(
            size=int(self.judged.sum()),
            runs=stats.count,
            basis=self.basis,
            varying=int(varying.sum()),
            wrong=len(suspects) if self.basis else 0,
            non_finite=int(stats.non_finite.sum()),
            first=int(suspects[0]) if len(suspects) else None,
            worst=int(suspects[sizes.argmax()]) if len(suspects) else None,
            worst_size=float(sizes.max(initial=-1)),
            absolute=float(extremes[0]),
            relative=float(extremes[1]),
            ulps=float(extremes[2]),
            noun=self.noun,
            printed=self.printed,
        )

    def _evidence(self, causes: dict[Cause, Array]) -> Evidence:
        counts: Counter[Cause] = Counter()
        left = self.judged
        for cause, elements in (*self.proved.items(), *causes.items()):
            counts[cause] += int((elements & left).sum())
            left = left & ~elements if cause in self.proved else left
        places = " and ".join(
            f"{counted(size, 'byte')} {side} {buffer}" for (buffer, side), size in self.out_of_bounds.items()
        )
        counts[Cause.OUT_OF_BOUNDS] = sum(self.out_of_bounds.values())
        return Evidence(dict(+counts), self.details | {Cause.OUT_OF_BOUNDS: places})

    def judge(self) -> Work[OutputReport]:
        evidence, counts = self._evidence((yield from self.causes())), self.counts()
        return self._conclude(counts, self.comparison.weigh(evidence, counts) if self.comparison else evidence)

    def first_loss(self) -> Array:
        """The scan's, and any that the runs at the current loop count have shown."""
        assert self.scan and self.sums and self.expected
        if not self.stats.count or self.unwritten.any():
            return np.asarray(self.scan.first_loss)
        distance = self.expected.ulps_from_rounded
        ends = (
            [self.stats.kept[1].values]
            if self.stats.kept[1].expected is not self.stats.latest.expected
            else [self.stats.low, self.stats.high]
        )
        lost = np.any([distance(values) > self.scan.tolerance for values in ends], axis=0)
        return np.asarray(np.where(lost, np.minimum(self.scan.first_loss, self.sums.loops), self.scan.first_loss))

    def _earliest_limits(self) -> list[Earliest]:
        assert self.scan
        return [_earliest(loops) for loops in (self.first_loss(), self.scan.stall, self.scan.overflow)]


def _earliest(loops: Array) -> Earliest:
    element = int(loops.argmin())
    return (None, None) if loops[element] == NEVER else (int(loops[element]), element)
