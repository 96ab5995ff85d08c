"""Numbers and names as people read them."""

import math
import re
from collections.abc import Container, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction

Number = Fraction | float  # a float only for NaN, infinity and −0

# A sum of float64 values has at most some 1,400 significant digits.
_EVERY_DIGIT = Context(prec=2000)
# Control codes, the marks that reorder text, and the stand-ins for bytes of a file name that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With whatever could steer a terminal spelt out. Line breaks and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """Printable, and unable to pass for a further line of a report."""
    return printable(text).replace("\n", "\\n")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def if_finite(number: float | None) -> float | None:
    """JSON has no NaN or infinity."""
    return number if number is not None and math.isfinite(number) else None


def full_digits(number: Number) -> str:
    """Every decimal digit of a binary number."""
    if isinstance(number, float):
        return brief(number)
    value = _EVERY_DIGIT.divide(Decimal(number.numerator), Decimal(number.denominator))
    return format(value, "f") if -7 < value.adjusted() < 24 else format(value.normalize(_EVERY_DIGIT), "e")


def brief(number: float, digits: int = 4) -> str:
    """A number for a label, with whole numbers of up to seven digits kept whole."""
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "inf" if number > 0 else "-inf"
    if 1000 <= abs(number) < 1e7:
        return f"{number:,.0f}"
    mantissa, _, exponent = f"{number:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def brief_above(number: float) -> str:
    """Three digits that are not less than the number, for a tolerance."""
    return brief(float(Context(prec=3, rounding=ROUND_CEILING).create_decimal_from_float(number)), 3)


def byte_size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{brief(count, 3)} TB"


def table(rows: Sequence[Sequence[str]], flush_left: Container[int] = ()) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            (cell.ljust if at in flush_left else cell.rjust)(widths[at]) for at, cell in enumerate(cells)
        ).rstrip()
        for cells in rows
    ]


def duration(seconds: float) -> str:
    for unit, size in (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{brief(round(seconds / size))} {unit}"
    return f"{max(seconds, 1):.0f} s"
