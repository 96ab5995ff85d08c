"""What terms are added into, and what can be proved about that without running anything."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.limbs import Limbs
from ulpscope.gpu.formats import Array, Format, format_of, quiet

NEVER = np.iinfo(np.int64).max  # as a loop count: unlimited, or not seen
MAX_ADDS = 2**62  # into one element, so that counting them cannot overflow


def _loops_within(limit: Array | int, units: Array) -> Array:
    """How many loops of `units` each stay within `limit`."""
    loops = np.minimum(np.asarray(limit, np.uint64) // np.maximum(units, 1), NEVER - 1).astype(np.int64)
    return np.where(units == 0, NEVER, loops)


def _loops_that_fit(positive: Limbs, negative: Limbs, fmt: Format, exponent: int = 0) -> Array:
    up = _loops_within(int(fmt.largest), positive.units(exponent))
    return np.asarray(np.minimum(up, _loops_within(-int(fmt.lowest), negative.units(exponent))))


def _first_wrap(exact: ExactSum) -> Array:
    """The total loops at which an integer sum leaves its format."""
    negative, size = exact.sum.magnitudes()
    limit = np.where(negative, np.uint64(-int(exact.format.lowest)), np.uint64(int(exact.format.largest)))
    fits = _loops_within(limit, size.units())
    return np.asarray(np.minimum(fits, NEVER - 1) + 1)


@quiet
def _first_infinity(exact: ExactSum, up_to: Array) -> Array:
    """The total loops, if at most `up_to`, at which the exact answer itself rounds to infinity."""
    first = np.full(exact.terms.size, NEVER)
    high = np.minimum(up_to, MAX_ADDS)
    elements = np.flatnonzero(exact.finite & np.isinf(exact.rounded(high)))
    low, high = np.zeros(len(elements), np.int64), high[elements]
    while (high - low > 1).any():  # the answer only grows, so here bisection is sound
        middle = (low + high) // 2
        beyond = np.isinf(exact.rounded(middle, elements))
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    first[elements] = high
    return first


class Accumulator(ABC):
    @abstractmethod
    def guaranteed(self, exact: ExactSum) -> Array:
        """Per element, the total loops for which every order of adding is exact."""

    def overflow_loops(self, exact: ExactSum) -> Array:
        """Per element, the total loops at which the result provably leaves the range."""
        return _first_infinity(exact, self.guaranteed(exact)) if exact.format.is_float else _first_wrap(exact)


@dataclass(frozen=True)
class Register(Accumulator):
    """Ordinary adds in a floating-point or integer format."""

    format: Format
    flushes: bool = False  # subnormal terms and sums may become zero
    compensated: bool = False  # a correction term is carried beside the sum
    terms_rounded: bool = False  # the adds may have been given more exact terms than those known here
    inputs: Format | None = None  # each term is a product, and both of its factors were first rounded to this
    truncates: bool = False  # it rounds toward zero, as a tensor core does, and not to nearest

    @quiet
    def guaranteed(self, exact: ExactSum) -> Array:
        fmt = self.format
        if not fmt.is_float:
            return _loops_that_fit(exact.positive, exact.negative, fmt)
        if (exact.larger_total > 2**fmt.precision).all():  # as with most real data
            return np.zeros(len(exact.quantum), np.int64)
        limit = np.minimum(2.0**fmt.precision, np.floor(np.ldexp(fmt.largest, -exact.quantum)))
        loops = _loops_within(limit.astype(np.uint64), exact.larger_total)
        changed = self.terms_rounded or self.inputs is not None
        return np.where(self.may_flush(exact) | ~exact.finite | changed, 0, loops)

    def may_flush(self, exact: ExactSum) -> Array:
        return np.asarray((exact.quantum < self.format.min_exponent) & self.flushes)


@dataclass(frozen=True)
class Unrounded(Accumulator):
    """Holds any sum of the format's numbers exactly."""

    def guaranteed(self, exact: ExactSum) -> Array:
        return np.full(exact.terms.size, NEVER)


@dataclass(frozen=True)
class FixedPoint(Accumulator):
    """A wrapping integer that counts steps of 2**−scale."""

    bits: int
    scale: int

    @property
    def format(self) -> Format:
        return format_of(f"int{self.bits}")

    @quiet
    def quantize(self, values: Array) -> tuple[Array, Array]:
        """Each term in whole steps, and whether it was clipped to get there. NaN is clipped to 0."""
        steps = np.rint(np.ldexp(values.astype(np.float64), self.scale))
        edge = 2.0 ** (self.bits - 1)
        fits = (steps >= -edge) & (steps < edge)
        whole = np.where(fits, steps, 0).astype(self.format.dtype)
        whole[steps >= edge], whole[steps < -edge] = self.format.largest, self.format.lowest
        return whole, ~fits

    def steps(self, exact: ExactSum) -> ExactSum:
        return ExactSum(exact.terms.with_values(self.quantize(exact.terms.values)[0]))

    def result(self, steps: Array, fmt: Format) -> Array:
        """Round a sum of steps, once, to the output's format."""
        unsigned = steps.astype(np.uint64)
        return fmt.round_scaled(steps < 0, np.where(steps < 0, -unsigned, unsigned), -self.scale)

    def guaranteed(self, exact: ExactSum) -> Array:
        loops = _loops_that_fit(exact.positive, exact.negative, self.format, -self.scale)
        return np.where((exact.quantum < -self.scale) | ~exact.finite, 0, loops)

    def first_clip_or_wrap(self, exact: ExactSum) -> Array:
        first = _first_wrap(self.steps(exact))
        first[exact.terms.index[self.quantize(exact.terms.values)[1]]] = 1
        return first

    def overflow_loops(self, exact: ExactSum) -> Array:
        return np.asarray(np.minimum(self.first_clip_or_wrap(exact), super().overflow_loops(exact)))
