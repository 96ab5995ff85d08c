"""Per-element statistics as running values, so that memory does not grow with the number of runs."""

from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.analysis.answer import Answer
from ulpscope.gpu.formats import Array, Format, difference, quiet

KEPT_BYTES = 64 << 20
_MOST_KEPT = 1024
_FEWEST_KEPT = 10
_MOST_SPARED = 8


@dataclass(frozen=True, eq=False)
class Run:
    values: Array  # flat
    answer: Answer | None = None  # what this run should have held, where that is known


class RunStats:
    """Everything that is remembered of an output's runs. Runs are numbered from 1."""

    def __init__(self, size: int, fmt: Format, answer_per_run: bool = False, kept_bytes: int = KEPT_BYTES) -> None:
        self.format = fmt
        self.count = 0
        self.kept: dict[int, Run] = {}  # the first few, the most recent, and any spared
        self._spared: set[int] = set()
        run_bytes = max(size, 1) * (fmt.dtype.itemsize + (64 if answer_per_run else 0))
        self._capacity = int(np.clip(kept_bytes // run_bytes, _FEWEST_KEPT, _MOST_KEPT))
        self.first_few = min(self._capacity // 2, 16)
        self.unstable_bits = np.zeros(size, f"u{fmt.dtype.itemsize}")
        self.changes = np.zeros(size, np.int64)  # runs that differed from the one before
        self.low = self.high = np.zeros(size, fmt.dtype)  # NaN only where every run was NaN
        self.saw_nan = np.zeros(size, bool)
        self.wrong_runs = np.zeros(size, np.int64)
        self.worst_error = np.zeros(size)  # this and the next are magnitudes, infinite for NaN
        self.worst_ulps = np.zeros(size)
        self.worst_relative = 0.0  # of all elements

    @quiet
    def add(self, run: Run) -> None:
        values = run.values
        if self.count:
            flipped = self.format.patterns(values) ^ self.format.patterns(self.latest.values)
            self.unstable_bits |= flipped
            self.changes += flipped != 0
            self.low, self.high = np.fmin(self.low, values), np.fmax(self.high, values)
        else:
            self.low = self.high = values
        self.saw_nan |= values != values
        if run.answer:
            self.wrong_runs += run.answer.wrong(values)
            error = np.abs(run.answer.error(values))
            error[np.isnan(error)] = np.inf
            np.maximum(self.worst_error, error, out=self.worst_error)
            relative = np.nan_to_num(run.answer.relative(error), nan=np.inf, posinf=np.inf)
            self.worst_relative = float(relative.max(initial=self.worst_relative))
            np.maximum(self.worst_ulps, run.answer.ulps(error), out=self.worst_ulps)
        self.count += 1
        self.kept[self.count] = run
        oldest = self.count - self._capacity + self.first_few
        if oldest > self.first_few and oldest not in self._spared:
            del self.kept[oldest]

    def spare(self, numbers: tuple[int, ...]) -> None:
        """Keep a few more runs for good, if they are still there."""
        self._spared.update(numbers[: max(_MOST_SPARED - len(self._spared), 0)])

    @property
    def latest(self) -> Run:
        return self.kept[self.count]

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
