"""From a map's numbers to colours, with limits that hold still from frame to frame."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QColor

from ulpscope.gpu.analysis.maps import Mark
from ulpscope.gpu.engine.picture import Map
from ulpscope.gpu.formats import Array, quiet

# None of these occurs in a colour map, and they differ from each other in lightness as well as hue.
MARKS = {
    Mark.UNUSED: ("#1b212c", "unused"),
    Mark.UNLIMITED: ("#0b1d1b", "unlimited"),
    Mark.UNSEEN: ("#4b5565", "not seen"),
    Mark.ZERO: ("#06080c", "exactly 0"),
    Mark.MISPLACED: ("#ff2a2a", "doubled"),
    Mark.UNWRITTEN: ("#9a8a6a", "unwritten"),
    Mark.INFINITE: ("#2cb5c4", "infinite"),
    Mark.NAN: ("#ff3df0", "NaN"),
}
# The colour map and the part of it used. The darkest ends would be mistaken for "exactly 0".
_RAMPS = {
    "result": ("magma", 0.13, 1.0),
    "log-result": ("magma", 0.08, 1.0),
    "signed": ("CET-D1A", 0.1, 0.9),
    "size": ("viridis", 0.2, 1.0),
    "count": ("viridis", 0.2, 1.0),
    "bits": ("plasma", 1.0, 0.1),
    "loops": ("plasma", 1.0, 0.1),
    "category": ("CET-CBC2", 0.2, 0.85),
}
_SOFT = ("signed", "size")  # linear near zero and logarithmic beyond, so that small errors show beside large
_LOGARITHMIC = ("log-result", "loops")
_RESULT_DECADES = 3.3
_GOLDEN = (math.sqrt(5) - 1) / 2  # stepping round the hues by this keeps neighbouring categories apart


@cache
def ramp(scale: str) -> Array:
    name, start, stop = _RAMPS[scale]
    table: Array = pg.colormap.get(name).map(np.linspace(start, stop, 256), mode="byte")
    return table


def _round_up(size: float, steps: tuple[float, ...] = (1, 2, 3, 5, 10)) -> float:
    if not 1e-300 < size < 1e300:
        return size
    decade = 10.0 ** math.floor(math.log10(size))
    return next(step * decade for step in steps if step * decade >= size * (1 - 1e-12))


@dataclass(frozen=True)
class Scale:
    kind: str
    low: float
    high: float
    knee: float = 1.0  # a soft scale bends at its limit over this, which is near the typical value

    @classmethod
    def fitting(cls, shown: Map) -> "Scale":
        size = _round_up(max(shown.high, -shown.low)) or 1.0
        if shown.scale in _LOGARITHMIC:
            low = max(shown.low, size / 10**_RESULT_DECADES) if shown.scale == "log-result" else shown.low
            low = 1 / _round_up(1 / low, (1, 2, 5, 10)) if low > 1e-300 else size / 10
            return cls(shown.scale, low, max(size, 2 * low))
        if shown.scale in ("result", "count", "bits"):
            size = _round_up(max(shown.high, -shown.low), (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)) or 1.0
        signed = shown.scale == "signed" or shown.low < 0
        knee = min(max(size / (shown.typical or size), 1.0), 1e6) * (6 if shown.scale == "signed" else 1)
        return cls(shown.scale, -size if signed else 0.0, size, knee)

    def following(self, shown: Map) -> "Scale":
        """These limits, unless the data has left them or shrunk to a small part of them."""
        fresh = self.fitting(shown)
        if fresh.kind != self.kind or (fresh.low < 0) != (self.low < 0):
            return fresh
        slack = 1.7 if self.kind == "result" else 6
        low_fits = self.low <= fresh.low <= self.low * slack or self.kind not in _LOGARITHMIC
        fits = self.high / slack <= fresh.high <= self.high and low_fits and 0.05 < fresh.knee / self.knee < 20
        return self if fits else fresh

    @quiet
    def position(self, values: Array) -> Array:
        """Along the colour bar, from 0 to 1."""
        if self.kind == "category":
            return np.asarray((values * _GOLDEN + 0.1) % 1)
        if self.kind in _LOGARITHMIC:
            part = (np.log(values) - math.log(self.low)) / (math.log(self.high) - math.log(self.low))
        else:
            part = values / self.high
            if self.kind in _SOFT:
                part = np.arcsinh(part * self.knee) / math.asinh(self.knee)
            part = (part + 1) / 2 if self.low < 0 else part
        return np.asarray(np.nan_to_num(np.clip(part, 0, 1)))

    def ticks(self) -> list[float]:
        """The most important first."""
        if self.kind in _LOGARITHMIC:
            decades = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [self.high, self.low, *(10.0**decade for decade in decades)]
        inner = [self.high / part for part in ((10, 100, 1000) if self.kind in _SOFT else (2,))]
        signs = (1, -1) if self.low < 0 else (1,)
        return [self.high, self.low, 0.0, *(sign * size for size in inner for sign in signs)]

    def paint(self, shown: Map) -> Array:
        """RGBA bytes, a pixel per cell."""
        image = ramp(self.kind)[(self.position(shown.values) * 255).astype(np.uint8)]
        for mark, (colour, _) in MARKS.items():
            if mark in shown.legend:
                image[shown.marks == mark] = QColor(colour).getRgb()
        image[shown.elements < 0] = 0
        return np.asarray(image)
