"""The user's terms with their replays, which are made when first needed and then kept."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.expected import Expected, same
from ulpscope.gpu.analysis.verdict.user_sums.allowance import Allowance, Scales, rms_limit
from ulpscope.gpu.analysis.verdict.user_sums.replays import (
    ATOMICS,
    NEARLY_IN_ORDER,
    WITH_TREES,
    Adding,
    Columns,
    RandomOrder,
    fixed_orders,
)
from ulpscope.gpu.formats import Array, Format, quiet
from ulpscope.gpu.progress import Progress, Work, cached_property

_FEWEST_REPLAYS, _MOST_REPLAYS = 6, 48
_ERRORS, _ADDS = 1024, 1 << 23  # over the replays of one order: errors wanted, and adds allowed
_DEEP = 512  # terms in an element
_TRIED_FIRST = 8  # elements on which each fixed order is tried
_TASK = "Checking by replay"


class ReplayedSums:
    @quiet
    def __init__(self, exact: ExactSum, answer: Expected, stored: Format) -> None:
        self._exact, self.stored = exact, stored
        largest = np.maximum(exact.highest, -exact.lowest)
        self.unit = np.where(largest > 0, largest, 1.0)
        rounded = stored.round(answer.nearest).astype(np.float64)
        self._rounded = np.where(np.isfinite(rounded), rounded, answer.nearest)
        norm, adds = np.sqrt(self._squares()), np.maximum(exact.nonzero - 1.0, 0)
        self.scales = Scales(answer.nearest / self.unit, norm, adds, stored.ulp(self._rounded) / self.unit)
        self.errors_of_exact = self.errors(answer.nearest)  # not 0, as errors are from the rounded sums
        wanted = min(_ERRORS // exact.terms.size, _ADDS // max(len(exact.terms), 1))
        self._count = min(max(wanted, _FEWEST_REPLAYS), _MOST_REPLAYS)
        self._replays: dict[tuple[Register, RandomOrder], Array] = {}

    def _squares(self) -> Array:
        """Each element's sum of the squares of its terms, in its unit."""
        terms = self._exact.terms
        return np.bincount(terms.index, np.square(terms.values.astype(np.float64) / self.unit[terms.index]), terms.size)

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self._exact.terms)

    def _sums(self, register: Register, order: RandomOrder) -> Work[Array]:
        """A row of float64 for each replay."""
        rng, rows = np.random.default_rng(0), []
        stepwise = register.truncates and not register.inputs  # a tensor core, which is slow to replay
        count = _FEWEST_REPLAYS if stepwise and self._exact.terms.depth > _DEEP else self._count
        for done in range(count):
            yield Progress(_TASK, done / count)
            rows.append(self._columns.reduce(partial(order.add, register, rng)))
        return np.stack(rows)

    @quiet
    def errors(self, results: Array) -> Array:
        """In the units of `Allowance`."""
        errors = results.astype(np.float64)
        errors -= self._rounded
        errors /= self.unit
        return errors

    def replays(self, register: Register, order: RandomOrder) -> Work[Array]:
        """A row of errors for each. One that overflows is not finite."""
        register = replace(register, flushes=False, terms_rounded=False)  # which make no difference here
        if (register, order) not in self._replays:
            self._replays[register, order] = self.errors(self.stored.round((yield from self._sums(register, order))))
        return self._replays[register, order]

    def finite_replays(self, register: Register, order: RandomOrder) -> Work[Array]:
        errors = yield from self.replays(register, order)
        return errors if (finite := np.isfinite(errors)).all() else np.where(finite, errors, 0)

    def typical_error(self, register: Register) -> Work[Array]:
        """The largest RMS that an element has in any of the random orders, or by the usual estimate."""
        if register.inputs:  # their rounding does not depend on the order, so it needs no replays of its own
            adding = yield from self.typical_error(replace(register, inputs=None, truncates=False))
            return np.asarray(np.hypot(adding, register.inputs.unit_roundoff * self.scales.norm))
        sizes = [self.scales.noise(register.format.unit_roundoff, self.scales.truth)]
        for order in (ATOMICS, NEARLY_IN_ORDER):
            sizes.append(np.sqrt(np.mean((yield from self.finite_replays(register, order)) ** 2, axis=0)))
        return np.asarray(np.max(sizes, axis=0))

    def allowance(self, register: Register, order: RandomOrder, elements: Array) -> Work[Allowance | None]:
        """None for an order that would only be a second chance for the same errors."""
        replays = yield from self.finite_replays(register, order)
        if order is NEARLY_IN_ORDER:  # it counts only where the order of the terms matters, as when they are sorted
            shuffled = yield from self.finite_replays(register, ATOMICS)
            mine, theirs = (np.sqrt(np.mean(errors[:, elements] ** 2)) for errors in (replays, shuffled))
            if mine <= 0.9 * rms_limit(int(elements.sum())) * theirs:
                return None
        roundoff = register.inputs.unit_roundoff if register.inputs else register.format.unit_roundoff
        return Allowance(self.scales, roundoff, replays, elements)

    def orders(self, register: Register) -> Iterator[RandomOrder]:
        yield from (ATOMICS, NEARLY_IN_ORDER)
        if not (register.inputs or register.truncates):
            depth = self._exact.terms.depth
            yield from (order for order in WITH_TREES if order is WITH_TREES[0] or 2 * order.block < depth)

    def order_with_these_bits(
        self, register: Register, results: Array, elements: Array, wrong: Array
    ) -> Work[int | None]:
        """The place among `fixed_orders` of one that gives exactly the results of all the `elements`."""
        few = np.zeros(len(elements), bool)
        few[np.flatnonzero(wrong & elements)[:_TRIED_FIRST]] = True
        if register.inputs or register.truncates or not few.any():
            return None
        sample = self._exact.terms.subset(few)
        columns = Columns(sample.with_values(register.format.round(sample.values)))

        def gives(add: Adding, of: Columns) -> Array:
            return self.stored.round(of.reduce(lambda rows: add(register.format.round(rows)))).astype(np.float64)

        results = results.astype(np.float64)
        for place, add in enumerate(fixed_orders(register.format, sample.depth)):
            yield Progress(_TASK, 0.0)
            if (
                same(gives(add, columns), results[few]).all()
                and same(gives(add, self._columns), results)[elements].all()
            ):
                return place
        return None
