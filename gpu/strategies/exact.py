"""An integer wide enough for the exact sum, rounded once."""

from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.analysis.accumulators import Unrounded
from ulpscope.gpu.analysis.limbs import DIGIT
from ulpscope.gpu.formats import Array, Format
from ulpscope.gpu.progress import cached_property
from ulpscope.gpu.strategies.base import Adder, AddingStrategy, Guarantee
from ulpscope.gpu.strategies.formula import Formula

_ROW_BITS = 32
_CARRY_ROWS = 2  # room for any number of terms


@dataclass(frozen=True)
class Layout:
    """The memory of exact_sums.cuh: int64 limbs that start as zeros, with a last row of flags."""

    size: int
    low: int
    rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows + 1, self.size

    @property
    def nbytes(self) -> int:
        return 8 * (self.rows + 1) * self.size

    @property
    def fields(self) -> tuple[int, int, int]:
        """Those of the kernel's struct that follow the pointer."""
        return self.size, self.low, self.rows


def pieces(fmt: Format) -> int:
    """How many rows one term reaches."""
    return 2 if fmt.bits == 64 else 1


def exact_layout(fmt: Format, elements: int, low: int, top: int) -> Layout:
    """For terms that are multiples of 2**low and smaller than 2**top."""
    finest = max(low - fmt.precision + 1, fmt.min_quantum)  # the exponent of the last bit of any significand
    coarsest = max(top - fmt.precision, finest)
    bands = (coarsest - finest) // _ROW_BITS + 1
    # The largest terms are usually the commonest, so they share a row. A sole row has the most room from below.
    start = finest if bands == 1 else coarsest + 1 - _ROW_BITS * bands
    return Layout(elements, start, bands + pieces(fmt) - 1 + _CARRY_ROWS)


def full_layout(fmt: Format, elements: int) -> Layout:
    """For any terms: the header's default, in which sizes from 2**-22 to 2**10 share a row."""
    past_largest = 2 - fmt.min_exponent
    return exact_layout(fmt, elements, fmt.min_quantum, past_largest + (10 - past_largest) % _ROW_BITS)


class Exact(AddingStrategy):
    name = "exact"
    rank = 95
    summary = "Integer atomics into an accumulator that never rounds. Any order gives the nearest result."
    guarantee = Guarantee.ACROSS_DEVICES
    kernel = "exact.cuh"
    headers = ("exact_sums.cuh",)
    no_history = "its integer adds never round, and their order changes nothing"
    counted_by = "atomic"
    accumulator = Unrounded()

    @classmethod
    def refusal(cls, fmt: Format) -> str | None:
        return None if fmt.is_float else "integer atomics are already exact in any order"

    @cached_property
    def layout(self) -> Layout:
        return exact_layout(self.format, self.range.size, self.range.low, self.range.top)

    def kernel_arguments(self) -> tuple[int, int]:
        return self.layout.low, self.layout.rows

    def extra_bytes(self) -> int:
        return self.layout.nbytes

    def state(self, start: Array) -> Array:
        """The limbs, then a row of flags for +inf (1), −inf (2) and NaN (both)."""
        layout = self.layout
        state = np.zeros((layout.shape[0], len(start)), np.int64)
        if start.any():
            negative, total = self.exact.sum.times(start).magnitudes()
            for number, digits in enumerate(total.digits):
                position = total.low + DIGIT * number - layout.low
                row = min(position // _ROW_BITS, layout.rows - 1)
                state[row] += np.where(negative, -digits, digits) << (position - _ROW_BITS * row)
            special = np.where(start > 0, self.exact.non_finite, 0)
            state[-1] = ~(special <= 0) + 2 * ~(special >= 0)
        return state

    def model(self, start: Array, rng: np.random.Generator) -> Adder:
        return Formula(self.exact.rounded, start)
