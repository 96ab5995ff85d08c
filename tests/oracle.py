"""Sums worked out with fractions and plain loops, sharing no code with the product."""

import math
from fractions import Fraction

import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16)
import numpy as np

# Precision, and the exponents of the smallest normal number and of the first power of two past the largest.
IEEE = {"float16": (11, -14, 16), "bfloat16": (8, -126, 128), "float32": (24, -126, 128), "float64": (53, -1022, 1024)}
TWO = Fraction(2)


def nearest(number, dtype):
    """A fraction rounded to nearest, ties to even, as a Python float."""
    precision, low, high = IEEE[dtype]
    size = abs(number)
    if size == 0:
        return 0.0
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < TWO**exponent
    step = TWO ** (max(exponent, low) - precision + 1)
    rounded = round(size / step) * step
    return (math.inf if rounded >= TWO**high else float(rounded)) * (1 if number > 0 else -1)


def exact_sum(values, loops=1):
    return sum(Fraction(value.item() if value.dtype.kind == "i" else float(value)) for value in values) * loops


def rounded_sum(values, loops=1):
    special = [float(value) for value in values if not math.isfinite(value)]
    return sum(special) if special else nearest(exact_sum(values, loops), values.dtype.name)


def serial(values):
    total = values.dtype.type(0)
    for value in values:
        total = total + value
    return total


def kahan(values):
    total = lost = values.dtype.type(0)
    for value in values:
        step = value - lost
        grown = total + step
        total, lost = grown, (grown - total) - step
    return total


def tree(values):
    level = list(values) or [values.dtype.type(0)]
    while len(level) > 1:
        level = [level[i] + level[i + 1] if i + 1 < len(level) else level[i] for i in range(0, len(level), 2)]
    return level[0]


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual).astype(np.float64), np.asarray(expected, np.float64))
