"""Per-element statistics over the runs, in memory that does not grow with them, and the counts that a report quotes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from ulpscope.gpu.analysis.expected import Expected
from ulpscope.gpu.formats import Array, Format, difference, format_of, quiet
from ulpscope.gpu.text import counted

EXACT_ANSWER, REFERENCE, FORMULA = BASES = "exact answer", "reference", "formula"  # what runs can be judged against


@dataclass(frozen=True)
class Counts:
    size: int
    runs: int
    basis: str | None  # what the runs were judged against, if anything
    varying: int
    wrong: int
    non_finite: int
    # Among the wrong elements; with no basis, among the varying ones.
    first: int | None
    worst: int | None
    worst_size: float
    # The largest error, or with no basis the largest spread. Infinite for NaN.
    absolute: float
    relative: float
    ulps: float
    noun: str = "element"
    printed: bool = False  # the values are a rounded or shortened print-out, not the bits

    def share(self, number: int) -> str:
        return "the result" if self.size == 1 else f"{number:,} of {counted(self.size, self.noun)}"

    def followed_by(self, later: "Counts") -> "Counts":
        def moved(element: int | None) -> int | None:
            return None if element is None else element + self.size

        return replace(
            self,
            size=self.size + later.size,
            varying=self.varying + later.varying,
            wrong=self.wrong + later.wrong,
            non_finite=self.non_finite + later.non_finite,
            first=moved(later.first) if self.first is None else self.first,
            worst=moved(later.worst) if later.worst_size > self.worst_size else self.worst,
            worst_size=max(self.worst_size, later.worst_size),
            absolute=max(self.absolute, later.absolute),
            relative=max(self.relative, later.relative),
            ulps=max(self.ulps, later.ulps),
        )


T = TypeVar("T")
KEPT_BYTES = 64 << 20
_MOST_KEPT = 1024
_FEWEST_KEPT = 10
_MOST_SPARED = 8


@dataclass(frozen=True, eq=False)
class Run:
    values: Array  # flat
    expected: Expected | None = None  # what this run should have held, where that is known


@dataclass
class WorstErrors:
    """Magnitudes, which are infinite for NaN."""

    error: Array
    ulps: Array
    relative: float = 0.0  # of all elements

    @quiet
    def note(self, values: Array, expected: Expected) -> None:
        error = np.abs(expected.error(values))
        error[np.isnan(error)] = np.inf
        np.maximum(self.error, error, out=self.error)
        largest = float(expected.relative(error).max(initial=self.relative))
        self.relative = math.inf if math.isnan(largest) else largest
        np.maximum(self.ulps, expected.ulps(error), out=self.ulps)


class RunStats(ABC, Generic[T]):
    """What is remembered of an output's runs, on the host or on the GPU. Runs are numbered from 1."""

    def __init__(self, fmt: Format, runs_that_fit: int) -> None:
        self.format = fmt
        self.count = 0
        self.kept: dict[int, T] = {}  # the first few, the most recent, and any spared
        self._spared: set[int] = set()
        self._capacity = min(max(runs_that_fit, _FEWEST_KEPT), _MOST_KEPT)
        self.first_few = min(self._capacity // 2, 16)

    @property
    @abstractmethod
    def varies(self) -> bool: ...

    def _keep(self, run: T) -> None:
        self.count += 1
        self.kept[self.count] = run
        oldest = self.count - self.most_recent
        if oldest > self.first_few and oldest not in self._spared:
            del self.kept[oldest]

    @property
    def most_recent(self) -> int:
        """How many of the latest runs are kept."""
        return self._capacity - self.first_few

    def spare(self, numbers: tuple[int, ...]) -> None:
        """Keep a few more runs for good, if they are still there."""
        self._spared.update(numbers[: max(_MOST_SPARED - len(self._spared), 0)])

    @property
    def latest(self) -> T:
        return self.kept[self.count]


class HostStats(RunStats[Run]):
    def __init__(self, size: int, fmt: Format, expected_per_run: bool = False, kept_bytes: int = KEPT_BYTES) -> None:
        super().__init__(fmt, kept_bytes // (max(size, 1) * (fmt.dtype.itemsize + (64 if expected_per_run else 0))))
        self.unstable_bits = np.zeros(size, f"u{fmt.dtype.itemsize}")
        self.changes = np.zeros(size, np.int64)  # runs that differed from the one before
        self.low = self.high = np.zeros(size, fmt.dtype)  # NaN only where every run was NaN
        self.saw_nan = np.zeros(size, bool)
        self.wrong_runs = np.zeros(size, np.int64)
        self._worst = WorstErrors(np.zeros(size), np.zeros(size))
        self._unnoted: list[Run] = []  # that `_worst` lacks
        self._one_expected = True  # for all the runs

    @classmethod
    def of(
        cls, count: int, kept: dict[int, Run], running: Mapping[str, Array], expected: Expected | None
    ) -> "HostStats":
        """From running values that were gathered elsewhere, by name. The worst errors follow from those."""
        stats = cls(len(running["low"]), format_of(running["low"].dtype))
        stats.count, stats.kept = count, kept
        for name, values in running.items():
            setattr(stats, name, values.astype(getattr(stats, name).dtype))
        if not expected:
            stats.wrong_runs[:] = 0
        stats._unnoted = stats._ends(expected)
        return stats

    def _ends(self, expected: Expected | None) -> list[Run]:
        """Two or three runs that have the worst errors of all, if those were all to give the same."""
        nans = [np.where(self.saw_nan, self.format.dtype.type(np.nan), self.low)] if self.saw_nan.any() else []
        return [Run(values, expected) for values in (self.low, self.high, *nans) if expected]

    @quiet
    def add(self, run: Run) -> None:
        values = run.values
        self.saw_nan |= values != values
        if self.count:
            flipped = self.format.patterns(values) ^ self.format.patterns(self.latest.values)
            self.unstable_bits |= flipped
            self.changes += flipped != 0
            if self.saw_nan.any():  # np.fmin would give NaN for a signalling one, as unwritten memory may hold
                unset = self.low != self.low
                self.low = np.where((values < self.low) | unset, values, self.low)
                self.high = np.where((values > self.high) | unset, values, self.high)
            else:
                self.low, self.high = np.minimum(values, self.low), np.maximum(values, self.high)
        else:
            self.low = self.high = values
        if run.expected:
            self.wrong_runs += run.expected.wrong(values)
            self._unnoted.append(run)
        self._keep(run)
        self._one_expected &= run.expected is self.kept[1].expected
        if not self._one_expected:
            self._worst = self.worst
        elif len(self._unnoted) > 3:
            self._unnoted = self._ends(run.expected)

    @property
    def worst(self) -> WorstErrors:
        while self._unnoted and (run := self._unnoted.pop()).expected:
            self._worst.note(run.values, run.expected)
        return self._worst

    @property
    def varying(self) -> Array:
        return np.asarray(self.changes > 0)

    @property
    def varies(self) -> bool:
        return bool(self.changes.any())

    @property
    def wrong(self) -> Array:
        return np.asarray(self.wrong_runs > 0)

    @property
    @quiet
    def non_finite(self) -> Array:
        return np.asarray(self.saw_nan | np.isinf(self.low) | np.isinf(self.high))

    @property
    @quiet
    def spread(self) -> Array:
        """Highest minus lowest. It is NaN where NaN comes and goes, and 0 wherever the bits repeat."""
        return np.where(self.varying, np.where(self.saw_nan, np.nan, difference(self.high, self.low)), 0.0)
