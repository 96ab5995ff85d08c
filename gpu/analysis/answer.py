"""What an output should hold, and the one definition of wrong, error and ULPs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.formats import Array, Format, difference, format_of, quiet
from ulpscope.gpu.lazy import cached_property
from ulpscope.gpu.words import Number


@quiet
def same(a: Array, b: Array) -> Array:
    """Equal in value: −0 is +0, and NaN is NaN."""
    return np.asarray((a == b) | ((a != a) & (b != b)))


@quiet
def ulps_apart(result: Array, rounded: Array) -> Array:
    """The distance from the rounded exact answer. It is infinite where just one of them is not finite."""
    distance = np.abs(difference(result, rounded)) / format_of(rounded.dtype).ulp(rounded)
    return np.where(same(result, rounded), 0.0, np.where(np.isnan(distance), np.inf, distance))


@dataclass(frozen=True, eq=False)
class Answer:
    """The exact answer of every element at one loop count."""

    rounded: Array  # rounded once to the dtype; an integer that does not fit is wrapped
    residual: Array  # exact − rounded as float64, where both are finite
    nearest: Array  # the nearest float64
    digits: Callable[[int], Number]  # one element's answer with nothing rounded
    slack: float = 0.0  # errors up to this are hidden in the rounding of a print-out

    @property
    def format(self) -> Format:
        return format_of(self.rounded.dtype)

    @cached_property
    def ulp(self) -> Array:
        return self.format.ulp(self.rounded)

    @cached_property
    def wraps(self) -> Array:
        return np.asarray((self.residual != 0) & (not self.format.is_float))

    def wrong(self, result: Array) -> Array:
        wrong = ~same(result, self.rounded) | self.wraps
        return np.asarray(
            wrong & ~(np.abs(self.error(result)) <= self.slack * (1 + 1e-9) + self.ulp * self.format.is_float)
            if self.slack
            else wrong
        )

    @quiet
    def error(self, result: Array) -> Array:
        """Result minus exact answer. It is 0 where both are NaN or the same infinity."""
        error = difference(result, self.rounded) - self.residual
        if self.format.is_float and not (finite := np.isfinite(self.rounded)).all():
            wide = result.astype(np.float64)
            error = np.where(finite, error, np.where(same(wide, self.nearest), 0.0, wide - self.nearest))
        return np.asarray(error)

    @quiet
    def relative(self, error: Array) -> Array:
        """No epsilon: any error against an exact 0 is infinite."""
        return np.where(error == 0, 0.0, error / np.abs(self.nearest))

    @quiet
    def ulps(self, error: Array) -> Array:
        return np.asarray(error / self.ulp)

    def ulps_from_rounded(self, result: Array) -> Array:
        """What a tolerance is compared with."""
        if self.format.is_float:
            return ulps_apart(result, self.rounded)
        return np.asarray(np.abs(self.error(result)))
