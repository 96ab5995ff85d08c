"""The user's reference as an answer, with no bit of either side lost to a cast."""

import math
from fractions import Fraction

import numpy as np

from ulpscope.gpu.analysis.answer import Answer
from ulpscope.gpu.analysis.limbs import NO_QUANTUM, decompose
from ulpscope.gpu.formats import Array, Format, format_of, quiet
from ulpscope.gpu.words import Number


def as_number(value: Array) -> Number:
    """A one-element array's value with nothing rounded."""
    if value.dtype.kind in "iu":
        return Fraction(int(value[0]))
    real = float(value[0])
    return Fraction(real) if math.isfinite(real) and real else real


def _halves(values: Array) -> tuple[Array, Array]:
    """Two float64 arrays whose sum is exactly the values."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        return (values >> 32 << 32).astype(np.float64), (values & 0xFFFFFFFF).astype(np.float64)
    return values.astype(np.float64), np.zeros(values.shape)


@quiet
def reference_answer(reference: Array, fmt: Format, slack: float = 0.0) -> Answer:
    nearest = reference.astype(np.float64)
    residual = np.zeros(len(reference))
    if reference.dtype == fmt.dtype:
        rounded = reference
    else:
        if format_of(reference.dtype).is_float:
            rounded = fmt.round(nearest if fmt.is_float else np.nan_to_num(np.rint(nearest)))
        elif fmt.is_float:
            negative, magnitude, exponent = decompose(reference)
            rounded = fmt.round_scaled(negative, magnitude, np.where(exponent == NO_QUANTUM, 0, exponent))
        else:
            rounded = fmt.round(reference)
        (high, low), (rounded_high, rounded_low) = _halves(reference), _halves(rounded)
        residual = np.where(np.isfinite(rounded), (high - rounded_high) + (low - rounded_low), 0.0)
    return Answer(rounded, residual, nearest, lambda element: as_number(reference[element : element + 1]), slack)
