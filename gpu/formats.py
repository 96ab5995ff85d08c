"""Number formats: their limits, their bits, and rounding to them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

# Overflow, NaN and underflow are this program's subject matter, so NumPy's warnings about them are noise.
quiet = np.errstate(all="ignore")


@dataclass(frozen=True)
class Format:
    """A floating-point or integer dtype."""

    name: str
    dtype: np.dtype[Any]
    is_float: bool
    precision: int  # significant bits, the hidden one included
    min_exponent: int  # the smallest normal number is 2**min_exponent
    lowest: float
    largest: float  # a Python int for integer formats, so that no bit is lost

    @property
    def bits(self) -> int:
        return self.dtype.itemsize * 8

    @property
    def min_quantum(self) -> int:
        """The exponent of the smallest positive number."""
        return self.min_exponent - self.precision + 1 if self.is_float else 0

    @property
    def smallest_normal(self) -> float:
        return float(2.0**self.min_exponent)

    @property
    def unit_roundoff(self) -> float:
        return float(2.0**-self.precision)

    @quiet
    def round(self, values: Array) -> Array:
        """Round once, to nearest with ties to even. Integers that do not fit wrap."""
        if self.name == "bfloat16" and values.dtype == np.float64:
            # ml_dtypes converts through float32, which would round twice.
            quantum = np.maximum(np.frexp(values)[1] - self.precision, self.min_quantum)
            values = np.ldexp(np.rint(np.ldexp(values, -quantum)), quantum)
        return values.astype(self.dtype, copy=False)

    @quiet
    def round_scaled(self, negative: Array, magnitude: Array, exponent: Array | int) -> Array:
        """Round the exact number ±magnitude × 2**exponent, whose magnitude is a uint64, once."""
        one = np.uint64(1)
        drop = np.maximum(np.maximum(bit_length(magnitude) - self.precision, self.min_quantum - exponent), 0)
        # NumPy shifts by 64 or more to zero, which is right for numbers far below the smallest.
        below = np.maximum(drop - 1, 0).astype(np.uint64)
        halves = magnitude >> below
        sticky = magnitude != halves << below
        kept = halves >> one
        kept = kept + ((halves & one) & (sticky | (kept & one)))
        value = np.ldexp(np.where(drop > 0, kept, magnitude).astype(np.float64), exponent + drop)
        return np.asarray(np.where(negative, -value, value), self.dtype)

    def sample(self, values: Array, integer_scale: float) -> Array:
        """Turn generated real numbers into data. Integer formats scale them first, to keep some detail."""
        return self.round(values if self.is_float else np.rint(values * integer_scale).astype(np.int64))

    @quiet
    def ulp(self, values: Array) -> Array:
        """The spacing above each value. Zero takes the smallest step, NaN and infinity the largest."""
        if not self.is_float:
            return np.ones(values.shape)
        size = np.maximum(np.fmin(np.abs(values.astype(np.float64)), self.largest), self.smallest_normal)
        return np.asarray(np.ldexp(1.0, np.frexp(size)[1] - self.precision))

    @quiet
    def patterns(self, values: Array) -> Array:
        """The bits as unsigned integers, with every NaN made the same one."""
        if self.is_float and (nan := np.isnan(values)).any():
            values = np.where(nan, self.dtype.type(np.nan), values)
        return values.view(f"u{self.dtype.itemsize}")


def bit_length(magnitude: Array) -> Array:
    """`int.bit_length` of each uint64."""
    high = magnitude >> np.uint64(32)
    length = np.frexp(np.where(high > 0, high, magnitude).astype(np.float64))[1]
    return np.asarray(length + 32 * (high > 0), dtype=np.int64)


@quiet
def difference(a: Array, b: Array) -> Array:
    """a − b as float64, subtracting before any conversion that could lose low bits."""
    if a.dtype.kind not in "iu" or a.dtype.itemsize < 8:
        return np.asarray(a.astype(np.float64) - b.astype(np.float64))
    gap = (np.maximum(a, b) - np.minimum(a, b)).astype(np.uint64).astype(np.float64)
    return np.where(a < b, -gap, gap)


@cache
def _describe(dtype: np.dtype[Any]) -> Format:
    if dtype.kind == "b":
        return Format("bool", np.dtype(np.uint8), False, 1, 0, 0, 1)
    if dtype.kind in "iu":
        whole = np.iinfo(dtype)
        return Format(dtype.name, dtype, False, whole.bits - (whole.min < 0), 0, whole.min, whole.max)
    real = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return Format(dtype.name, dtype, True, real.nmant + 1, real.minexp, -float(real.max), float(real.max))


def format_of(dtype: DTypeLike) -> Format:
    return _describe(np.dtype(dtype))


DTYPES = {name: format_of(name) for name in ("float16", "bfloat16", "float32", "float64", "int32", "int64")}
