"""Which numbers lie where along a plot's axis, so that any part of it can be given round ticks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ulpscope.gpu.text import brief

_LARGEST_DECADE = 300


def decade_label(decade: int) -> str:
    return brief(10.0**decade) if -3 < decade < 5 else f"1e{decade}"


def round_numbers(low: float, high: float, most: int) -> list[tuple[float, str]]:
    """Multiples of 1, 2 or 5 times a power of ten, about `most` of them, with enough digits to tell them apart."""
    if not 1e-305 < (least := (high - low) / most / 1.4) < 1e305:
        return []
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least * (1 - 1e-9))
    digits = min(math.floor(math.log10(max(abs(low), abs(high)) / decade)) + 2, 17)
    first = math.ceil(low / step)
    numbers = [number for k in range(2 * most) if (number := (first + k) * step + 0.0) <= high]
    return [
        (number, f"{number:.{digits}g}" if abs(number) >= 1000 > 1000 * step else brief(number, digits))
        for number in numbers
    ]


@dataclass(frozen=True)
class Numbering:
    value: Callable[[float], float]  # at a position
    position: Callable[[float], float]  # of a value
    by_decades: bool = False
    whole: bool = False  # only whole numbers mean anything

    @classmethod
    def linear(cls, origin: float = 0, unit: float = 1, whole: bool = False) -> "Numbering":
        return cls(lambda at: origin + at * unit, lambda value: (value - origin) / unit, whole=whole)

    @classmethod
    def logarithmic(cls, decade_at_zero: float = 0, whole: bool = False) -> "Numbering":
        def value(at: float) -> float:
            return float(10.0 ** min(at + decade_at_zero, _LARGEST_DECADE))

        return cls(value, lambda number: math.log10(number) - decade_at_zero, True, whole)

    @classmethod
    def ulps(cls) -> "Numbering":
        """Logarithmic, yet with a place for 0."""

        def value(at: float) -> float:
            return float(10.0 ** min(max(at, 0), _LARGEST_DECADE) - 1) / 9

        return cls(value, lambda number: math.log10(1 + 9 * number), True)

    def ticks(self, start: float, stop: float, most: int) -> list[tuple[float, str]]:
        """Each one's position and text."""
        low, high = self.value(start), self.value(stop)
        if self.by_decades and high > 30 * (low or 1):
            first, last = math.ceil(math.log10(low or 1)), math.floor(math.log10(high))
            every = math.ceil((last - first + 1) / most)
            decades = [decade for decade in range(first, last + 1) if decade % every == 0]
            numbers = [(10.0**decade, decade_label(decade)) for decade in decades]
        else:
            numbers = round_numbers(low, high, most)
            numbers = numbers if len(numbers) > 1 else round_numbers(low, high, 2 * most)  # one gives no scale
        return [(self.position(number), text) for number, text in numbers if not self.whole or number % 1 == 0]
