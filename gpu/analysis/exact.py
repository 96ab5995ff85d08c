"""The real-number sum of each element's terms, held as integers, for any number of loops."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.analysis.expected import Expected
from ulpscope.gpu.analysis.limbs import DIGIT, NO_QUANTUM, Limbs, decompose
from ulpscope.gpu.formats import Array, Format, quiet
from ulpscope.gpu.memory import require_memory
from ulpscope.gpu.progress import cached_property, raise_if_cancelled
from ulpscope.gpu.terms import Terms
from ulpscope.gpu.text import Number

_CHUNK = 1 << 13  # terms at a time, so that temporaries stay in the cache
_LIMB_COPIES = 10  # arrays of limbs alive at once while an answer is worked out


@dataclass(frozen=True, eq=False)
class ExactDigits:
    """The `digits` of an exact answer: each element's value with nothing rounded."""

    total: Limbs
    non_finite: Array  # the sum of its NaN and infinite terms

    def __call__(self, element: int) -> Number:
        special = float(self.non_finite[element])
        return special if special else self.total.fraction(element)


class ExactTotals:
    """One loop's exact sum per element, however it was found."""

    def __init__(self, total: Limbs, non_finite: Array, fmt: Format) -> None:
        """`non_finite` is the sum of each element's NaN and infinite terms, and `fmt` the format of the result."""
        self.sum, self.non_finite, self.finite, self.format = total, non_finite, non_finite == 0, fmt

    @cached_property
    def _in_two_floats(self) -> tuple[Array, Array] | None:
        return self.sum.in_two_floats()

    @cached_property
    def _as_float64(self) -> tuple[Array, Array]:
        """One loop's sum as a float64, and up to how many loops that times the loops is exact."""
        nearest = parts[0] if (parts := self._in_two_floats) else self.sum.approximate()
        is_exact = parts[1] == 0 if parts else np.isfinite(nearest) & ~self.sum.minus(nearest).digits.any(axis=0)
        odd_part = np.maximum(decompose(nearest)[1], 1).astype(np.int64)
        return nearest, np.where(is_exact, 2**53 // odd_part, 0)

    @quiet
    def rounded(self, loops: Array | int, elements: Array | None = None, to: Format | None = None) -> Array:
        """The exact answer rounded once; integers wrap. `loops` broadcasts against `elements`."""
        fmt = to or self.format
        loops = np.asarray(loops, np.int64)
        every, elements = elements is None, np.arange(len(self.finite)) if elements is None else elements
        if not fmt.is_float:
            return np.asarray((self._wrapped[elements] * loops.astype(np.uint64)).astype(fmt.dtype))

        # A float64 product settles nearly every element. The rest go through the integers.
        nearest, exact_loops = (part if every else part[elements] for part in self._as_float64)
        product = nearest * loops + 0.0  # adding zero turns −0 into +0
        result = fmt.round(product)
        doubt = loops > exact_loops
        if fmt.precision == 53:
            doubt = (exact_loops == 0) | (loops > 2**53)
        elif doubt.any():
            doubt &= fmt.round(product * (1 - 2.0**-50)) != fmt.round(product * (1 + 2.0**-50))
        if doubt.any():
            columns, factors = (np.broadcast_to(part, doubt.shape)[doubt] for part in (elements, loops))
            result[doubt] = self.sum.take(columns).times(factors).round(fmt)
        if not self.finite.all():
            special = self.non_finite[elements]
            result = np.where((special != 0) & (loops > 0), fmt.round(special), result)
        return result

    @cached_property
    def _wrapped(self) -> Array:
        return self.sum.wrapped()

    def _answer_in_two_floats(self, loops: int) -> tuple[Array, Array] | None:
        """Where float64 holds it, which is far quicker than the limbs."""
        if loops == 1:
            return self._in_two_floats
        nearest, exact_loops = self._as_float64
        is_exact = (loops <= exact_loops).all() and np.isfinite(product := nearest * loops + 0.0).all()
        return (product, np.zeros(len(product))) if is_exact else None

    @quiet
    def answer(self, loops: int) -> Expected:
        total = self.sum if loops == 1 else self.sum.times(loops)
        rounded = self.rounded(loops)
        parts = self._answer_in_two_floats(loops) if self.format.is_float else None
        residual = (parts[0] - rounded.astype(np.float64)) + parts[1] if parts else total.minus(rounded).approximate()
        residual = np.where(np.isfinite(rounded), residual, 0.0)
        digits = ExactDigits(total, self.non_finite)
        nearest = parts[0] if parts else self._as_float64[0] if loops == 1 else total.approximate()
        return Expected(rounded, residual, np.where(self.finite, nearest, self.non_finite), digits, proved=True)


class ExactSum(ExactTotals):
    """The sums of listed terms, and the facts about those that proofs and bounds use."""

    @quiet
    def __init__(self, terms: Terms, output: Format | None = None) -> None:
        """`output` is the format of the result, where floating-point terms are in another."""
        self.terms = terms
        self.format = output or terms.format
        non_finite = self._survey()
        self.positive, self.negative = self._totals_by_sign()
        total = Limbs(self.positive.digits - self.negative.digits, self.positive.low).carried()
        super().__init__(total, non_finite, self.format)

    def _survey(self) -> Array:
        """Find the facts about each element's terms. Returns the sum of those that are not finite."""
        size = self.terms.size
        self.quantum = np.full(size, NO_QUANTUM, np.int32)  # 2**quantum divides all of the element's terms
        self.nonzero = np.zeros(size, np.int64)  # this and the next three count finite terms only
        self.highest = np.zeros(size)
        self.lowest = np.zeros(size)
        self.smallest = np.full(size, np.inf)  # the least magnitude above zero
        non_finite = np.zeros(size)
        for index, values in self._chunks():
            wide = values.astype(np.float64)
            if not (finite := np.isfinite(wide)).all():
                np.add.at(non_finite, index[~finite], wide[~finite])
                wide[~finite] = 0
            np.minimum.at(self.quantum, index, decompose(values)[2].astype(np.int32))
            np.add.at(self.nonzero, index, (wide != 0).astype(np.int64))
            np.maximum.at(self.highest, index, wide)
            np.minimum.at(self.lowest, index, wide)
            np.minimum.at(self.smallest, index, np.where(wide == 0, np.inf, np.abs(wide)))
        return non_finite

    def _chunks(self) -> Iterator[tuple[Array, Array]]:
        for start in range(0, len(self.terms), _CHUNK):
            raise_if_cancelled()
            yield self.terms.index[start : start + _CHUNK], self.terms.values[start : start + _CHUNK]

    def _digits_by_sign(self, rows: int, low: int) -> Array:
        """A column for each element's positive total, then one for the size of each negative total."""
        size = self.terms.size
        totals = Limbs(np.zeros((rows, 2 * size), np.int64), low)
        for index, values in self._chunks():
            negative, magnitude, exponent = decompose(values)
            totals.add_at(index + size * negative, np.zeros_like(negative), magnitude, exponent)
        return totals.digits

    def _totals_by_sign(self) -> tuple[Limbs, Limbs]:
        size = self.terms.size
        low = int(self.quantum.min()) if self.format.is_float and self.nonzero.any() else 0
        largest = max(self.highest.max(initial=0), -self.lowest.min(initial=0))
        top = max(int(np.frexp(largest)[1]) - low, 0)
        rows = max(top // DIGIT + 3, (top + self.terms.depth.bit_length()) // DIGIT + 1)
        require_memory(_LIMB_COPIES * 8 * rows * size, f"Exact sums of {top} bits for {size:,} elements")
        totals = Limbs(self._digits_by_sign(rows, low), low).carried()
        used = max(np.flatnonzero(totals.digits.any(axis=1)), default=0) + 1
        return Limbs(totals.digits[:used, :size], low), Limbs(totals.digits[:used, size:], low)

    @cached_property
    def totals(self) -> tuple[Array, Array]:
        """One loop's positive total and the size of its negative total, as the nearest float64."""
        return self.positive.approximate(), self.negative.approximate()

    @cached_property
    @quiet
    def larger_total(self) -> Array:
        """Of those two, in units of each element's quantum. One that no float holds exactly may be cut to 2**54."""
        units = np.ldexp(np.maximum(*self.totals), -self.quantum)
        if np.isinf(self.totals).any() or (units == 2.0**53).any():
            return np.asarray(np.maximum(self.positive.units(self.quantum), self.negative.units(self.quantum)))
        return np.asarray(np.minimum(units, 2.0**54).astype(np.uint64))

    def prepare(self) -> None:
        """Fill the caches that every verdict reads."""
        _ = self.larger_total, self.format.is_float and self._as_float64

    @quiet
    def absorbs(self, sums: Array) -> Array:
        """Where adding any one of the element's non-zero terms leaves a finite sum as it is."""
        if not self.format.is_float:
            return np.zeros(sums.shape, bool)
        up, down = (sums + term.astype(sums.dtype) for term in (self.highest, self.lowest))
        return np.asarray((up == sums) & (down == sums) & np.isfinite(sums) & (self.nonzero > 0) & self.finite)
