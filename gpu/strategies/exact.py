"""An integer wide enough for the exact sum, rounded once."""

import numpy as np

from ulpscope.gpu.analysis.accumulators import Unrounded
from ulpscope.gpu.formats import Array, Format
from ulpscope.gpu.strategies.base import Adder, AddingStrategy, Guarantee
from ulpscope.gpu.strategies.formula import Formula

_SPARE_LIMBS = 3  # above one loop's total: room for any number of loops


class Exact(AddingStrategy):
    name = "exact"
    rank = 95
    summary = "Integer atomics into an accumulator that never rounds. Any order gives the nearest result."
    guarantee = Guarantee.ACROSS_DEVICES
    kernel = "exact.cuh"
    no_history = "its integer adds never round, and their order changes nothing"
    counted_by = "atomic"

    @classmethod
    def refusal(cls, fmt: Format) -> str | None:
        return None if fmt.is_float else "integer atomics are already exact in any order"

    @property
    def accumulator(self) -> Unrounded:
        return Unrounded()

    def kernel_arguments(self) -> tuple[int, int]:
        return self.exact.sum.low, len(self.exact.sum.digits) + _SPARE_LIMBS

    def state(self, start: Array) -> Array:
        """The limbs, then a row of flags for +inf (1), −inf (2) and NaN (both)."""
        state = np.zeros((self.kernel_arguments()[1] + 1, self.terms.size), np.int64)
        if start.any():
            digits = self.exact.sum.times(start).digits
            state[: len(digits)] = digits
            special = np.where(start > 0, self.exact.non_finite, 0)
            state[-1] = ~(special <= 0) + 2 * ~(special >= 0)
        return state

    def model(self, start: Array, rng: np.random.Generator) -> Adder:
        return Formula(self.exact.rounded, start)
