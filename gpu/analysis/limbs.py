"""Arrays of integers of any length, as rows of 30-bit digits."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ulpscope.gpu.formats import DTYPES, Array, Format, bit_length, format_of, quiet
from ulpscope.gpu.progress import raise_if_cancelled

# Three products of two digits still fit an int64, which multiplying by a 63-bit loop count needs.
DIGIT = 30
_MASK = (1 << DIGIT) - 1
NO_QUANTUM = 1 << 20  # the exponent given to zero, which every power of two divides
_FEW_ROWS, _FAR_FROM_LIMITS = 8, 900  # the second is an exponent, at which no float64 here underflows or overflows


@quiet
def decompose(values: Array) -> tuple[Array, Array, Array]:
    """Sign, odd uint64 magnitude and exponent of each value. NaN and infinity count as zero."""
    fmt = format_of(values.dtype)
    if fmt.is_float:
        wide = values.astype(np.float64)
        fraction, exponent = np.frexp(np.where(np.isfinite(wide), wide, 0.0))
        negative = fraction < 0
        magnitude = (np.abs(fraction) * 2.0**fmt.precision).astype(np.uint64)
        exponent = exponent - fmt.precision
    else:
        negative = values < 0
        magnitude = np.where(negative, -values.astype(np.uint64), values.astype(np.uint64))
        exponent = np.zeros(values.shape, np.int32)
    zeros = np.bitwise_count(~magnitude & (magnitude - np.uint64(1)))
    return negative, magnitude >> zeros, np.where(magnitude > 0, exponent + zeros, NO_QUANTUM)


@dataclass(frozen=True, eq=False)
class Limbs:
    """Column e stands for the sum over i of `digits[i, e] × 2**(low + 30 i)`. Digits may be negative."""

    digits: Array
    low: int

    def add_at(self, index: Array, negative: Array, magnitude: Array, exponent: Array) -> None:
        """Add decomposed values to columns. Two rows must remain above the highest exponent."""
        row, shift = np.divmod(np.where(magnitude > 0, exponent - self.low, 0).astype(np.int64), DIGIT)
        shift = shift.astype(np.uint64)
        rest = magnitude >> (np.uint64(DIGIT) - shift)
        size = self.digits.shape[1]
        at, flat = row * size + index, self.digits.reshape(-1)
        for step, digit in enumerate(((magnitude << shift) & _MASK, rest & _MASK, rest >> DIGIT)):
            if digit.any():
                signed = digit.view(np.int64)
                np.add.at(flat, at + step * size, np.where(negative, -signed, signed))

    def take(self, columns: Array | slice) -> "Limbs":
        return Limbs(self.digits[:, columns], self.low)

    def carried(self, extra_rows: int = 0) -> "Limbs":
        """The same numbers with every digit but the top one in [0, 2**30)."""
        raise_if_cancelled()
        digits = np.zeros((len(self.digits) + extra_rows, self.digits.shape[1]), np.int64)
        digits[: len(self.digits)] = self.digits
        for row in range(len(digits) - 1):
            digits[row + 1] += digits[row] >> DIGIT
            digits[row] &= _MASK
        return Limbs(digits, self.low)

    def times(self, factor: Array | int) -> "Limbs":
        """Multiply carried numbers by factors from 0 to 2**63."""
        factor = np.asarray(factor, np.int64)
        rows = len(self.digits)
        pieces = -(-int(factor.max(initial=0)).bit_length() // DIGIT)
        digits = np.zeros((rows + pieces, self.digits.shape[1]), np.int64)
        for piece in range(pieces):
            digits[piece : piece + rows] += self.digits * ((factor >> (DIGIT * piece)) & _MASK)
        return Limbs(digits, self.low).carried()

    def minus(self, values: Array) -> "Limbs":
        """Subtract values that are multiples of 2**low and about as large as these numbers."""
        negative, magnitude, exponent = decompose(values)
        result = self.carried(extra_rows=3)
        result.add_at(np.arange(len(values)), ~negative, magnitude, exponent)
        return result.carried()

    def magnitudes(self) -> tuple[Array, "Limbs"]:
        """Sign and absolute value of carried numbers."""
        negative = self.digits[-1] < 0
        return negative, Limbs(np.where(negative, -self.digits, self.digits), self.low).carried(extra_rows=1)

    def round(self, fmt: Format) -> Array:
        """Round carried numbers once to a floating-point format."""
        negative, size = self.magnitudes()
        digits = np.concatenate([np.zeros((2, len(negative)), np.int64), size.digits])
        used = digits != 0
        top = len(digits) - 1 - np.argmax(used[::-1], axis=0)
        columns = np.arange(len(negative))
        first, second, third = (digits[top - step, columns] for step in range(3))
        length = np.maximum(bit_length(first.view(np.uint64)), 1)
        # The leading 61 bits, the last one set if anything lies below, round as the whole number does.
        window = first << (61 - length) | second << (31 - length) | third >> (length - 1)
        sticky = (third & ((1 << (length - 1)) - 1) != 0) | (np.argmax(used, axis=0) < top - 2)
        window |= sticky & (first > 0)
        return fmt.round_scaled(negative, window.view(np.uint64), self.low + DIGIT * (top - 4) + length - 1)

    def wrapped(self, exponent: Array | int = 0) -> Array:
        """The numbers in units of 2**exponent, which must divide them, modulo 2**64."""
        total = np.zeros(self.digits.shape[1], np.uint64)
        for row, digit in enumerate(self.digits):
            shift = np.asarray(self.low + DIGIT * row - exponent)
            down = (digit >> np.clip(-shift, 0, 63)).view(np.uint64)
            total += down << np.clip(shift, 0, 64).astype(np.uint64)
        return total

    @quiet
    def units(self, exponent: Array | int = 0) -> Array:
        """As `wrapped`, for numbers that are not negative; those far above 2**63 become 2**64 − 1."""
        rough = sum(
            np.ldexp(digit.astype(np.float64), self.low + DIGIT * row - exponent)
            for row, digit in enumerate(self.digits)
        )
        return np.where(rough > 1.5 * 2.0**63, ~np.uint64(0), self.wrapped(exponent))

    @quiet
    def in_two_floats(self) -> tuple[Array, Array] | None:
        """The nearest float64 of carried numbers and the exact rest, if they all have up to 83 bits."""
        if not (1 < len(self.digits) <= _FEW_ROWS and abs(self.low) < _FAR_FROM_LIMITS):
            return None
        upper = self.digits[-1].astype(np.float64)
        for digit in self.digits[-2:0:-1]:
            upper = upper * 2.0**DIGIT + digit
        if np.abs(upper).max(initial=0) >= 2.0**53:
            return None
        upper, lower = upper * 2.0 ** (DIGIT + self.low), self.digits[0] * 2.0**self.low
        return (nearest := upper + lower), lower - (nearest - upper)

    def approximate(self) -> Array:
        """The nearest float64 of carried numbers."""
        return parts[0] if (parts := self.in_two_floats()) else self.round(DTYPES["float64"])

    def fraction(self, column: int) -> Fraction:
        whole = sum(int(digit) << (DIGIT * row) for row, digit in enumerate(self.digits[:, column]))
        return whole * Fraction(2) ** self.low
