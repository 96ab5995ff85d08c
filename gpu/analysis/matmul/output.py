"""A matrix product over its runs: why its elements are wrong, and at which length they lose accuracy."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.analysis.accumulators import NEVER
from ulpscope.gpu.analysis.exact import ExactTotals
from ulpscope.gpu.analysis.expected import same, ulps_apart
from ulpscope.gpu.analysis.matmul.arithmetic import Arithmetic
from ulpscope.gpu.analysis.matmul.bounds import Magnitudes, guaranteed_loops, may_overflow, worst_error
from ulpscope.gpu.analysis.matmul.run import ProductRun
from ulpscope.gpu.analysis.verdict.causes import Cause
from ulpscope.gpu.analysis.verdict.output import HostOutput, Sums
from ulpscope.gpu.analysis.verdict.stats import HostStats
from ulpscope.gpu.analysis.verdict.threshold import SLICE_SECONDS, ScanResult, ThresholdScan
from ulpscope.gpu.formats import Array, quiet
from ulpscope.gpu.progress import Work, cached_property


@dataclass(frozen=True, eq=False)
class ProductProblem:
    """The same product on one architecture or several. Their elements follow one another."""

    arithmetics: Sequence[Arithmetic]
    shape: tuple[int, ...]
    exact: ExactTotals
    sizes: Magnitudes

    def each(self, fact: Callable[[Arithmetic], Array]) -> Array:
        return np.concatenate([fact(arithmetic) for arithmetic in self.arithmetics])

    @cached_property
    def guaranteed(self) -> Array:
        return self.each(lambda arithmetic: guaranteed_loops(self.sizes, arithmetic))

    @property
    def period(self) -> int:
        return self.arithmetics[0].period(self.sizes.terms)


def _explanation(arithmetic: Arithmetic) -> tuple[Cause, str]:
    """Of the errors that repeat, where no input was cut."""
    if arithmetic.precision < 24:
        often = "It is cleared every 128 terms, so longer products are no worse."
        advice = often if arithmetic.promote_every else "The promoted strategy adds it into float32 every 128 terms."
        return Cause.SHORT_ACCUMULATOR, f"The accumulator has {arithmetic.precision} bits. {advice}"
    if arithmetic.core:
        return Cause.PRODUCT_ROUNDING, "Tensor cores cut toward zero, so long sums of one sign come out small."
    return Cause.PRODUCT_ROUNDING, "Each fused multiply-add rounds to float32."


class ProductOutput(HostOutput):
    def __init__(self, problem: ProductProblem, loops: int) -> None:
        size, k = math.prod(problem.shape), problem.sizes.terms
        sums = Sums(loops, size * k, bool(problem.sizes.total.any()), np.full(size, k))
        super().__init__(
            "result", problem.shape, HostStats(size, problem.exact.format), problem.exact.answer(loops), sums
        )
        self._problem, self._loops, least = problem, loops, int(problem.guaranteed.min())
        self.guaranteed_loops = None if least == NEVER else least

    def at_loops(self, loops: int) -> "ProductOutput":
        return ProductOutput(self._problem, loops)

    @cached_property
    def _limits(self) -> tuple[Array, Array, Array]:
        """The worst error of correct arithmetic, where that may overflow, and where all the terms are finite."""
        each, sizes, loops = self._problem.each, self._problem.sizes, self._loops
        worst = each(lambda arithmetic: worst_error(sizes, arithmetic, loops))
        worst[self._problem.guaranteed >= loops] = 0
        return worst, each(lambda arithmetic: may_overflow(sizes, arithmetic, loops)), each(lambda _: sizes.finite)

    def causes(self) -> Work[dict[Cause, Array]]:
        yield from ()
        stats, (worst, overflows, finite) = self.stats, self._limits
        impossible = np.where(
            stats.non_finite, finite & ~overflows, stats.wrong & (~finite | (stats.worst.error > worst))
        )
        overflowed = stats.non_finite & finite & overflows
        rounded = stats.wrong & ~impossible & ~overflowed
        cause, self.details[cause] = _explanation(self._problem.arithmetics[0])
        cut = self._problem.each(lambda arithmetic: ~self._problem.sizes.fits_tf32 & arithmetic.cuts_inputs)
        found = {
            Cause.IMPOSSIBLE: impossible,
            Cause.OVERFLOW: overflowed,
            Cause.SPLIT_ROUNDING: rounded & stats.varying,
            Cause.CUT_TO_TF32: rounded & cut,
            cause: rounded & ~cut & (~stats.varying | (cause is Cause.SHORT_ACCUMULATOR)),
            Cause.SIGNED_ZERO: stats.varying & ~stats.wrong & ~stats.non_finite,
        }
        return {cause: elements for cause, elements in found.items() if elements.any()}


class ProductScan(ThresholdScan):
    """All elements start from the least of their guaranteed loops, since a kernel takes them along together."""

    result: ScanResult[Array]

    def __init__(
        self,
        problem: ProductProblem,
        start_run: Callable[[], ProductRun],
        after_loop: Callable[[ProductRun], None],
        tolerance: float,
        orders: int,  # of split-k's atomic adds, that are tried at each loop count
        loop_cost: float,
    ) -> None:
        self._problem, self._start_run, self._after_loop = problem, start_run, after_loop
        first, size, least = problem.arithmetics[0], len(problem.guaranteed), int(problem.guaranteed.min())
        self._orders = orders if first.splits else 1
        # Only an output that holds the whole accumulator can show that it has stopped.
        self._shows_stalls = not (first.splits or first.promote_every) and first.output.precision >= first.precision
        first_loss, stall, overflow = np.full((3, size), NEVER)
        base = 0 if least == NEVER else least
        result = ScanResult(
            unproved="",
            tolerance=tolerance,
            least_guaranteed=least,
            guaranteed=problem.guaranteed,
            first_loss=first_loss,
            stall=stall,
            overflow=overflow,
            start=np.full(size, base),
        )
        self._previous, self._last_change = problem.exact.rounded(base), np.full(size, base)
        super().__init__(result, base, loop_cost, NEVER)

    @cached_property
    def _run(self) -> ProductRun:
        return self._start_run()

    def _slice(self, most: int) -> None:
        run, end, due = self._run, self.result.steps + most, time.perf_counter() + SLICE_SECONDS
        while self.result.steps < end and time.perf_counter() < due:
            if run.loops < self._base:
                run.step_over_exact(self._base, self._problem.period)
            elif (values := run.step(run.loops + 1)) is not None:
                self._examine(run, values)
                self._after_loop(run)
                self.result.steps += 1

    @quiet
    def _examine(self, run: ProductRun, values: Array) -> None:
        result, exact, loops = self.result, self._problem.exact, run.loops
        rounded, point = exact.rounded(loops), int(np.searchsorted(self._points, loops))
        on_curve = self._points[point] == loops
        if on_curve or (result.first_loss == NEVER).any():
            others = (run.values() for _ in range(1, self._orders))
            distance = np.max([ulps_apart(order, rounded) for order in (values, *others)], axis=0)
            result.first_loss[(distance > result.tolerance) & (result.first_loss == NEVER)] = loops
            self._worst[point] = distance.max() if on_curve else 0
        finite = np.isfinite(values)
        if (fresh := ~finite & exact.finite & (result.overflow == NEVER)).any():
            result.overflow[fresh], self._first_infinity = loops, min(self._first_infinity, loops)
        if self._shows_stalls:
            self._last_change[~same(values, self._previous)] = loops
            stalled = finite & (rounded != 0) & (loops - self._last_change >= self._problem.period)
            result.stall, self._previous = np.where(stalled, self._last_change, NEVER), values
