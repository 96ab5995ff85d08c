"""Why each element is wrong or varies, decided from the runs and the terms alone.

A false alarm is the worst mistake here, so a fault is declared only where no correct execution fits.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

import numpy as np

from ulpscope.gpu.analysis.accumulators import Accumulator, FixedPoint, Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.expected import Expected, same
from ulpscope.gpu.analysis.verdict.bounds import below_plateau, beyond_bound, may_overflow, one_rounding
from ulpscope.gpu.analysis.verdict.causes import Cause
from ulpscope.gpu.analysis.verdict.stats import HostStats
from ulpscope.gpu.formats import Array, difference, quiet
from ulpscope.gpu.progress import Progress, Work, cached_property
from ulpscope.gpu.terms import Terms

_REPLAYING = "Checking by replay"
_REPLAYS = 16
_REPLAY_MARGIN = 10  # an error this many times the worst replay's still counts as its size
_CLEARLY_STALLED_ULPS = 16
MOST_WARM_UPS = 20


@dataclass(frozen=True, eq=False)
class SumProblem:
    """Terms, what they are added into, and how often."""

    exact: ExactSum
    accumulator: Accumulator
    loops: int

    @cached_property
    def expected(self) -> Expected:
        return self.exact.answer(self.loops)

    @cached_property
    def guaranteed(self) -> Array:
        return self.accumulator.guaranteed(self.exact)


class Replayer(Protocol):
    """Further experiments that a diagnosis may ask for."""

    def replay(self, terms: Terms, flush: bool) -> Work[Array]:
        """Add the terms correctly, in their order, for the problem's loops."""

    def missing_adds(self) -> Work[Array | None]:
        """Per element, the adds that a rerun with integer ones lacks, if such a rerun is possible."""


@dataclass
class Causes:
    """Hands each element in question to the first cause that claims it."""

    open: Array
    found: dict[Cause, Array] = field(default_factory=dict)

    def claim(self, cause: Cause, elements: Array | bool) -> None:
        if (claimed := self.open & elements).any():
            self.found[cause] = self.found.get(cause, False) | claimed
            self.open = self.open & ~claimed

    def claim_rounding(self, elements: Array, varying: Array) -> None:
        self.claim(Cause.ORDER_ROUNDING, elements & varying)
        self.claim(Cause.ROUNDING, elements)


@quiet
def grows_with_runs(stats: HostStats, answer: Expected | None = None) -> Array:
    """Where each run adds about one whole result to the run before, over three or more runs.

    The first may already hold several, after a warm-up. Later runs may stall or overflow, so with the answer to
    go by, only three are looked at.
    """
    runs = [stats.kept[number].values for number in range(1, min(stats.count, 3 if answer else 5) + 1)]
    if len(runs) < 3:
        return np.zeros(len(runs[0]), bool)
    steps = [difference(b, a) if stats.format.is_float else (b - a).astype(np.float64) for a, b in pairwise(runs)]
    if answer:
        one, leeway, grows = answer.rounded.astype(np.float64), 0.5, np.ones(len(runs[0]), bool)
    else:
        one, leeway = steps[0], 0.25
        held = runs[0].astype(np.float64) / one
        grows = (held > 0.7) & (held < MOST_WARM_UPS + 1.5)
    for step in steps:
        grows &= np.abs(step - one) < leeway * np.abs(one)
    return np.asarray(grows)


class Diagnosis:
    """Remembers its replays, so asking again after more runs is cheap."""

    def __init__(self, problem: SumProblem, replayer: Replayer) -> None:
        self._problem, self._replayer, self._exact = problem, replayer, problem.exact
        size = self._exact.terms.size
        self._rng = np.random.default_rng(0)
        self._replays = np.zeros(size, np.int64)
        self._replay_error = np.zeros(size)  # the worst so far
        self._plateau = np.full(size, np.nan)  # where a replay stalled
        self._flushed = np.full(size, np.nan)  # the result of a replay that flushes
        self._fixed: tuple[Array, Array, Array] | None = None
        self.starts_cleared = False  # known of every run, so growth from one to the next is chance
        self._most_allowance = 1.0
        self.allowance = 0.0  # the error that replays show to be usual, in units of √n of the largest roundings

    @property
    def allowed_errors(self) -> Array:
        """What each element's own replays have shown to be rounding."""
        return np.asarray(_REPLAY_MARGIN * self._replay_error)

    def causes(self, stats: HostStats, unwritten: Array) -> Work[dict[Cause, Array]]:
        accumulator, exact = self._problem.accumulator, self._exact
        causes = Causes(stats.wrong | stats.varying | unwritten | (stats.non_finite & exact.finite))
        causes.claim(Cause.UNWRITTEN, unwritten)
        causes.claim(Cause.SIGNED_ZERO, ~stats.wrong & ~stats.non_finite)
        self._not_cleared(stats, causes)
        if causes.open.any():
            if isinstance(accumulator, FixedPoint):
                self._fixed_point(accumulator, stats, causes)
            elif isinstance(accumulator, Register) and exact.format.is_float:
                yield from self._floating_point(accumulator, stats, causes)
            else:  # nothing rounds on the way, so only one result is possible
                causes.claim(Cause.OVERFLOW, _always(stats, self._problem.expected.rounded))
                self._impossible(causes.open, stats, causes)
        return causes.found

    def _not_cleared(self, stats: HostStats, causes: Causes) -> None:
        """This holds even where the worst-case bound allows anything."""
        if not self.starts_cleared and (suspects := causes.open & stats.varying).any():
            growing = suspects & grows_with_runs(stats, self._problem.expected)
            one_sign = (self._exact.highest == 0) | (self._exact.lowest == 0)  # else a few may do so by chance
            # Sums near zero do not grow cleanly, so a majority speaks for the rest.
            if 2 * growing.sum() > suspects.sum() and (growing.sum() >= 4 or (growing & one_sign).any()):
                causes.claim(Cause.NOT_RESET, True)

    def _impossible(self, elements: Array, stats: HostStats, causes: Causes) -> None:
        if not (elements := elements & causes.open).any():
            return
        growing = elements & grows_with_runs(stats, self._problem.expected)
        if not self.starts_cleared and 4 * growing.sum() > elements.sum():  # a few grow by chance
            causes.claim(Cause.NOT_RESET, 2 * growing.sum() > elements.sum() or growing)
        self._name_faults(elements & causes.open, stats, causes)

    def _name_faults(self, elements: Array, stats: HostStats, causes: Causes) -> None:
        several = self._exact.terms.counts * float(self._problem.loops) > 1
        causes.claim(Cause.LOST_UPDATES, elements & several & (np.isfinite(stats.low) | np.isfinite(stats.high)))
        causes.claim(Cause.IMPOSSIBLE, elements)

    def _fixed_point(self, fixed: FixedPoint, stats: HostStats, causes: Causes) -> None:
        expected, overflowed, vanished = self._fixed_point_replay(fixed)
        self._impossible(~_always(stats, expected), stats, causes)
        causes.claim(Cause.OVERFLOW, overflowed | stats.non_finite)
        causes.claim(Cause.BELOW_STEP, vanished)
        causes.claim(Cause.ROUNDING, True)

    def _fixed_point_replay(self, fixed: FixedPoint) -> tuple[Array, Array, Array]:
        if self._fixed is None:
            exact, loops = self._exact, self._problem.loops
            vanished = np.zeros(exact.terms.size, bool)
            vanished[exact.terms.index[(fixed.quantize(exact.terms.values)[0] == 0) & (exact.terms.values != 0)]] = True
            expected = fixed.result(fixed.steps(exact).rounded(loops), exact.format)
            self._fixed = expected, fixed.first_clip_or_wrap(exact) <= loops, vanished
        return self._fixed

    def _floating_point(self, register: Register, stats: HostStats, causes: Causes) -> Work[None]:
        exact, loops = self._exact, self._problem.loops
        answer = self._problem.expected
        ends = (stats.low, stats.high)
        finite_error = np.max([np.where(np.isfinite(end), np.abs(answer.error(end)), 0) for end in ends], axis=0)
        finite_wrong = np.any([np.isfinite(end) & answer.wrong(end) for end in ends], axis=0)
        impossible = np.where(stats.non_finite, ~may_overflow(exact, register, loops, stats), ~exact.finite)
        impossible |= finite_wrong & (self._problem.guaranteed >= loops)
        impossible |= beyond_bound(exact, register, loops, stats, finite_error)
        self._impossible(impossible | below_plateau(exact, register, loops, stats), stats, causes)
        if causes.open.any() and (missing := (yield from self._replayer.missing_adds())) is not None:
            causes.claim(Cause.MISSING_ADDS, missing != 0)
            # No lost add can hide now. A few correct sums in millions pass 1, and each loop repeats its roundings.
            self._most_allowance = 3 * math.sqrt(loops)
        causes.claim(Cause.OVERFLOW, stats.non_finite)

        while (due := causes.open & (self._replays == 0)).any():
            yield from self._replay(register, due)
        while True:
            self._claim_replayed(register, stats, causes)
            if not (due := causes.open & (self._replays < _REPLAYS)).any():
                break
            yield from self._replay(register, due)

        yield from self._claim_flushed(register, causes.open & register.may_flush(exact), stats, causes)
        causes.claim(Cause.UNEXPLAINED, True)

    def _claim_flushed(self, register: Register, due: Array, stats: HostStats, causes: Causes) -> Work[None]:
        if (fresh := due & np.isnan(self._flushed)).any():
            self._flushed[fresh] = (yield from self._replayed(register, fresh, flush=True))[0][fresh]
        if due.any():
            causes.claim(Cause.FLUSHED, due & self._like_flushed(register, stats))

    @quiet
    def _like_flushed(self, register: Register, stats: HostStats) -> Array:
        sizes = np.abs([stats.low, stats.high]).astype(np.float64)
        subnormal = ((sizes > 0) & (sizes < register.format.smallest_normal)).any(axis=0)
        apart = np.abs(np.stack([stats.low, stats.high]) - self._flushed).max(axis=0)
        # With both signs, sums flush too, and another order loses other ones.
        mixed = (self._exact.highest > 0) & (self._exact.lowest < 0)
        lost = np.abs(self._flushed - self._problem.expected.nearest) + register.format.smallest_normal
        rounding = one_rounding(self._exact, register, self._problem.loops)
        return np.asarray(~subnormal & (apart <= _REPLAY_MARGIN * (self._replay_error + rounding + mixed * lost)))

    @quiet
    def _claim_replayed(self, register: Register, stats: HostStats, causes: Causes) -> None:
        exact = self._exact
        low, high = (side.astype(register.format.dtype) for side in (stats.low, stats.high))
        absorbs = exact.absorbs(low) & exact.absorbs(high)
        causes.claim(Cause.STALLED, absorbs & (low <= self._plateau) & (self._plateau <= high))

        # Among many elements, some will by luck have had only replays far better than a run. They are
        # allowed what the replays of all elements show to be usual, up to √n of the largest roundings.
        adds = np.maximum(exact.nonzero * float(self._problem.loops), 16)
        rounding = one_rounding(exact, register, self._problem.loops) * np.sqrt(adds)
        usual = np.nanmax(self._replay_error / rounding, initial=0)
        self.allowance = max(self.allowance, min(_REPLAY_MARGIN * float(usual), self._most_allowance))
        allowed = np.maximum(self.allowed_errors, self.allowance * rounding)
        explained = stats.worst.error <= allowed
        # A replay that stalled errs hugely, but only one way. It explains what lies between it and the answer.
        reached = np.stack([low, high]).astype(np.float64) / self._plateau
        whole = self._problem.expected.nearest / self._plateau
        explained &= ~((whole > 1) & ((reached.min(axis=0) < 0.5) | (reached.max(axis=0) > 1.25 * whole)))
        power_of_two = np.abs(np.frexp(high.astype(np.float64))[0]) == 0.5
        far = stats.worst.ulps > _CLEARLY_STALLED_ULPS
        short = np.abs(high.astype(np.float64)) < np.abs(self._problem.expected.nearest)
        causes.claim(Cause.LIKELY_STALLED, explained & absorbs & power_of_two & far & short)
        causes.claim_rounding(explained, stats.varying)

    def _replayed(self, register: Register, elements: Array, flush: bool = False) -> Work[tuple[Array, Array]]:
        """The accumulators after one more replay of some elements, and the size of their errors."""
        yield Progress(_REPLAYING, 0.0)
        terms = self._exact.terms.subset(elements)
        if self._replays[elements].any() and not flush:  # the first replay keeps the terms' own order
            terms = terms.shuffled(self._rng)
        sums = np.zeros(len(elements), register.format.dtype)
        replay = self._replayer.replay(terms.with_values(register.format.round(terms.values)), flush)
        yield Progress(_REPLAYING, 0.0)
        sums[elements] = yield from replay
        yield Progress(_REPLAYING, 1.0)
        error = np.abs(self._problem.expected.error(self._exact.format.round(sums)))
        return sums, np.where(elements & np.isfinite(error), error, 0.0)

    def _replay(self, register: Register, elements: Array) -> Work[None]:
        sums, error = yield from self._replayed(register, elements)
        self._replays += elements
        self._replay_error = np.maximum(self._replay_error, error)
        self._plateau = np.where(elements & self._exact.absorbs(sums), sums.astype(np.float64), self._plateau)


def _always(stats: HostStats, expected: Array) -> Array:
    return np.asarray(same(stats.low, expected) & ~stats.varying)
