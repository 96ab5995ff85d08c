"""The colour of each byte of a map."""

from functools import cache

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QColor

from ulpscope.gpu.analysis.layers import Mark
from ulpscope.gpu.analysis.picture import SHADES, Map
from ulpscope.gpu.formats import Array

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


@cache
def ramp(scale: str) -> Array:
    name, start, stop = _RAMPS[scale]
    table: Array = pg.colormap.get(name).map(np.linspace(start, stop, SHADES), mode="byte")
    return table


@cache
def _palette(scale: str) -> Array:
    """RGBA as one word for each byte. What is not listed is transparent."""
    table = np.zeros((256, 4), np.uint8)
    table[:SHADES] = ramp(scale)
    for mark, (colour, _) in MARKS.items():
        table[SHADES + mark] = np.array(QColor(colour).getRgb())
    return table.view(np.uint32).ravel()


def paint(shown: Map) -> Array:
    """RGBA bytes, a pixel per cell."""
    return _palette(shown.scale.kind).take(shown.shades)[..., None].view(np.uint8)
