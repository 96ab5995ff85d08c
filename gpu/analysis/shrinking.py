"""Shrinks a layer to the screen without hiding any bad element."""

from abc import ABC, abstractmethod

import numpy as np

from ulpscope.gpu.analysis.layers import Layer, Mark, Quantity
from ulpscope.gpu.analysis.picture import OUTSIDE, SHADES, Cells
from ulpscope.gpu.analysis.scale import Extent, Scale
from ulpscope.gpu.formats import Array, quiet

_MOST_STRETCHES = 1024
SAMPLE = 4096  # values from which the typical one is taken


def stretch_starts(size: int) -> Array:
    return np.arange(0, size, -(-size // _MOST_STRETCHES))


def extent_of(low: float, high: float, sample: Array) -> Extent:
    """`sample` holds ordinary values, and may be empty."""
    middle = len(sample) // 2
    return Extent(low, high, float(np.partition(np.abs(sample), middle)[middle]) if len(sample) else max(high, -low))


class Shrunk(ABC):
    """The worst element under each cell."""

    extent: Extent
    present: list[Mark]  # in view or not, in rising order

    @abstractmethod
    def picture(self, scale: Scale) -> tuple[Array, Array, Array]:
        """A Map's shades, picks and passed cells."""

    @abstractmethod
    def values(self) -> Array: ...

    @abstractmethod
    def stretches(self) -> tuple[Array, Array, Array]:
        """The start of each stretch of elements, and its least and greatest value, so that no spike is lost."""


class ShrunkOnHost(Shrunk):
    def __init__(self, layer: Layer, cells: Cells, values: Array, marks: Array) -> None:
        self._layer, self._cells, self._everything = layer, cells, (values, marks)
        y, x = np.arange(cells.height)[:, None, None], np.arange(cells.width)[:, None]
        candidates = cells.elements(y, x, np.arange(cells.depth))
        self._picks = self._worst(candidates, values, marks)
        elements = np.take_along_axis(candidates, self._picks, axis=-1)[..., 0]
        self._real = real = elements >= 0
        self._values, self._marks = np.zeros(real.shape), np.full(real.shape, Mark.UNUSED, np.uint8)
        self._values[real], self._marks[real] = values[elements[real]], marks[elements[real]]
        ordinary = values[marks == Mark.ORDINARY]
        ends = (float(ordinary.min()), float(ordinary.max())) if len(ordinary) else (0.0, 0.0)
        self.extent = extent_of(*ends, ordinary[:: len(ordinary) // SAMPLE | 1])
        self.present = [Mark(mark) for mark in np.flatnonzero(np.bincount(marks)).tolist()]

    @quiet
    def _worst(self, candidates: Array, values: Array, marks: Array) -> Array:
        if candidates.shape[-1] == 1:
            return np.zeros(candidates.shape, np.int64)
        marks, values = np.where(candidates >= 0, marks[candidates], Mark.UNUSED), values[candidates]
        if self._layer.scale == "loops":  # no loops at all is the worst count, not the mildest
            marks[marks == Mark.ZERO] = Mark.ORDINARY
        badness = np.where(marks == Mark.ORDINARY, -values if self._layer.less_is_worse else np.abs(values), 0)
        badness[marks < marks.max(axis=-1, keepdims=True)] = -np.inf
        return np.asarray(badness.argmax(axis=-1, keepdims=True))

    def picture(self, scale: Scale) -> tuple[Array, Array, Array]:
        values, marks, frontier = self._values, self._marks, self._layer.frontier
        shades = np.where(marks == Mark.ORDINARY, scale.position(values) * (SHADES - 1), SHADES + marks)
        picks = self._picks.astype("<i8").view(np.uint8)[..., : self._cells.pick_bytes]
        passed = np.zeros(0, bool)
        if frontier is not None:
            reached = values < frontier if self._layer.quantity is Quantity.GUARANTEED else values <= frontier
            passed = reached & ((marks == Mark.ORDINARY) | (marks == Mark.ZERO))
        return np.where(self._real, shades, OUTSIDE).astype(np.uint8), picks, np.packbits(passed)

    def values(self) -> Array:
        return self._values

    def stretches(self) -> tuple[Array, Array, Array]:
        values, marks = self._everything
        starts = stretch_starts(len(values))
        values = np.where((marks == Mark.ORDINARY) | (marks == Mark.ZERO), values, np.nan)
        return starts, np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
