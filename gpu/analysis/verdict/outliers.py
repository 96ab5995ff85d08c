"""Facts about whole runs: whether they hold the same values, and which of them stand apart."""

from dataclasses import replace

import numpy as np

from ulpscope.gpu.analysis.expected import same
from ulpscope.gpu.analysis.verdict.causes import Cause
from ulpscope.gpu.analysis.verdict.findings import Evidence
from ulpscope.gpu.analysis.verdict.stats import EXACT_ANSWER, Counts
from ulpscope.gpu.formats import Array, Format, difference, quiet

Fingerprint = tuple[int, int]  # of the values wherever they are, and of the values of each row
_WORD = 2**64
_CACHED = 1 << 14  # words that stay in the CPU's cache from one step to the next
APART = 30  # an outlier is this many times further from the usual result than most runs are
_BY_CHANCE = 3
_FROM_VARYING = (Cause.LIKELY_NOT_RESET, Cause.VARIES, Cause.LIKELY_ORDER_ROUNDING, Cause.SIGNED_ZERO)


def scrambled(words: Array) -> Array:
    """A bijection that spreads every bit, so that sums of different values differ but for a 2^-64 chance."""
    words = words.astype(np.uint64, order="C")
    for start in range(0, words.size, _CACHED):
        part = words.reshape(-1)[start : start + _CACHED]
        for odd in (0x9E3779B97F4A7C15, 0xD1342543DE82EF95):
            part ^= part >> 29
            part *= odd
        part ^= part >> 32
    return words


@quiet
def typical_size(values: Array) -> float:
    """The root mean square of the finite values."""
    sizes = np.abs(values[np.isfinite(values)].astype(np.float64))
    top = float(sizes.max(initial=0))
    return top and top * float(np.sqrt(np.mean((sizes / top) ** 2)))


class RunComparison:
    """Of an array, or of the piece of it that starts at the flat element `start`."""

    def __init__(self, fmt: Format, row_length: int, expected: Array | None = None, start: int = 0) -> None:
        self._format, self._row_length, self._start = fmt, max(row_length, 1), start
        self._expected = None if expected is None else self._fingerprint(expected)
        self._expected_values, self._misplaced = expected, False
        self._fingerprints: list[Fingerprint] = []
        self._first: list[Array] = []  # until there are three, whose median is the usual result
        self._usual: Array | None = None
        self._rounding = 0.0
        self.distances: list[float] = []  # each run's largest, from the usual result
        self._differing: list[Array] = []  # each run's elements that are far from it, and that differ at all

    def _fingerprint(self, values: Array) -> Fingerprint:
        if not len(values):
            return 0, 0
        starts = np.arange(-(self._start % self._row_length), len(values), self._row_length).clip(0)
        rows = np.add.reduceat(scrambled(self._format.patterns(values)), starts)
        weights = scrambled(np.arange(len(rows)) + self._start // self._row_length + 1) | 1
        return int(rows.sum()), int((rows * weights).sum())

    @quiet
    def add(self, values: Array) -> None:
        self._fingerprints.append(self._fingerprint(values))
        if not self._misplaced and self._expected_values is not None:
            self._misplaced = not same(values, self._expected_values).all()
        self._first.append(values)
        if self._usual is None and len(self._first) == 3:
            a, b, c = self._first
            middle = np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c))
            self._usual = np.where(same(a, b), a, np.where(same(a, c) | same(b, c), c, middle))
            self._rounding = typical_size(self._usual) * self._format.unit_roundoff * self._format.is_float
        while self._usual is not None and self._first:
            run = self._first.pop(0)
            differing = np.flatnonzero(~same(run, self._usual))
            sizes = np.abs(difference(run[differing], self._usual[differing]))
            furthest = float(sizes.max(initial=0))
            self.distances.append(np.inf if np.isnan(furthest) else furthest)
            far = ~(sizes <= APART * self._rounding)
            self._differing.append(np.array([np.count_nonzero(far), len(differing)]))

    def take_in(self, piece: "RunComparison") -> None:
        """Add what was found in another piece of the same runs."""

        def joined(a: Fingerprint, b: Fingerprint) -> Fingerprint:
            return (a[0] + b[0]) % _WORD, (a[1] + b[1]) % _WORD

        self._fingerprints = list(map(joined, self._fingerprints, piece._fingerprints))
        self._expected = self._expected and piece._expected and joined(self._expected, piece._expected)
        self.distances = list(map(max, self.distances, piece.distances))
        self._differing = [a + b for a, b in zip(self._differing, piece._differing, strict=True)]
        self._misplaced |= piece._misplaced
        self._rounding = max(self._rounding, piece._rounding)

    def outliers(self) -> tuple[int, ...]:
        distances = np.array(self.distances)
        if not len(distances):
            return ()
        usual = float(np.sort(distances)[len(distances) // 2])
        apart = distances > APART * max(usual, self._rounding)
        if len(distances) < 4:  # too few to say what is usual, unless two agree
            apart &= usual == 0
        elif not apart.any() and np.count_nonzero(distances) <= max(len(distances) // 10, 1):
            # All the others agree to the bit. Rounding does that to an element or two by chance.
            apart = np.array([differing > _BY_CHANCE for _, differing in self._differing])
        return tuple((np.flatnonzero(apart) + 1).tolist()) if 3 * apart.sum() <= len(distances) else ()

    def _shared(self, fingerprints: list[Fingerprint], size: int) -> str | None:
        """Whether they all hold the same values: None if not, or else the words for where."""
        overall, by_row = (len(set(part)) == 1 for part in zip(*fingerprints, strict=True))
        return (" within each row" if by_row and size > self._row_length else "") if overall else None

    def weigh(self, evidence: Evidence, counts: Counts) -> Evidence:
        """Put what the runs show as wholes together with what single elements show."""
        by_cause, details = dict(evidence.counts), dict(evidence.details)
        moving = counts.varying > by_cause.get(Cause.SIGNED_ZERO, 0)
        if moving and (where := self._shared(self._fingerprints, counts.size)) is not None:
            by_cause = {cause: number for cause, number in by_cause.items() if cause not in _FROM_VARYING}
            by_cause[Cause.PERMUTED], details[Cause.PERMUTED] = counts.varying, where
        if counts.wrong and self._misplaced and self._expected:
            where = self._shared([self._expected, *self._fingerprints], counts.size)
            if where is not None:
                by_cause.pop(Cause.PERMUTED, 0)
                by_cause.pop(Cause.DIFFERS, 0)
                by_cause[Cause.PERMUTED_ANSWER], details[Cause.PERMUTED_ANSWER] = counts.wrong, where
        if 2 * by_cause.get(Cause.LIKELY_NOT_RESET, 0) > counts.varying:
            by_cause[Cause.LIKELY_NOT_RESET] += by_cause.pop(Cause.VARIES, 0)
        else:  # a few elements grow by chance
            by_cause[Cause.VARIES] = by_cause.get(Cause.VARIES, 0) + by_cause.pop(Cause.LIKELY_NOT_RESET, 0)
        explained = counts.basis == EXACT_ANSWER and all(
            cause.value.fault is False for cause in by_cause if by_cause[cause]
        )
        if outliers := () if explained or Cause.FOLLOWS_PREFILL in by_cause else self.outliers():
            far, differing = np.max([self._differing[run - 1] for run in outliers], axis=0).tolist()
            by_cause[Cause.OUTLIER] = far or differing
        return replace(evidence, counts=by_cause, details=details, outlier_runs=outliers)
