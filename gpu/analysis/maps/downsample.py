"""Downsamples a layer to the screen without hiding any bad element."""

from abc import ABC, abstractmethod
from functools import lru_cache, singledispatch

import numpy as np

from ulpscope.gpu.analysis.maps.colour_scale import Extent, Scale
from ulpscope.gpu.analysis.maps.heatmap import OUTSIDE, SHADES, Cells
from ulpscope.gpu.analysis.maps.layers import Choice, Layer, Mark, Quantity
from ulpscope.gpu.analysis.maps.values import measure
from ulpscope.gpu.analysis.verdict.output import Output
from ulpscope.gpu.formats import Array, quiet

_MOST_STRETCHES = 1024
_MOST_KEPT = 1 << 18  # elements under the cells of a map
_SAMPLE, _FEWEST_SAMPLED = 4096, 64  # values from which the typical one is taken


def stretch_starts(size: int) -> Array:
    return np.arange(0, size, max(-(-size // _MOST_STRETCHES), 1))


def sample_spacing(size: int) -> int:
    return size // _SAMPLE | 1


def extent_of(lows: Array, highs: Array, sample: Array) -> Extent:
    """From each stretch's extreme ordinary values, and a sample of all values, with NaN for what is not ordinary."""
    lows, highs, sample = (part[part == part] for part in (lows, highs, sample))
    if not len(lows):
        return Extent(0.0, 0.0, 0.0)
    sizes = np.abs(sample if len(sample) >= min(len(lows), _FEWEST_SAMPLED) else np.concatenate([lows, highs]))
    return Extent(float(lows.min()), float(highs.max()), float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]))


class Downsampled(ABC):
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


def _candidates(cells: Cells) -> Array:
    """The elements under each cell, along a third axis."""
    y, x = np.arange(cells.height)[:, None, None], np.arange(cells.width)[:, None]
    return cells.elements(y, x, np.arange(cells.depth))


_kept_candidates = lru_cache(4)(_candidates)  # the maps' layouts seldom change from frame to frame


class HostDownsampled(Downsampled):
    def __init__(self, layer: Layer, cells: Cells, values: Array, marks: Array) -> None:
        self._layer, self._cells, self._everything = layer, cells, (values, marks)
        is_small = cells.height * cells.width * cells.depth <= _MOST_KEPT
        candidates = (_kept_candidates if is_small else _candidates)(cells)
        self._picks = self._worst(candidates, values, marks)
        elements = np.take_along_axis(candidates, self._picks, axis=-1)[..., 0]
        self._real = real = elements >= 0
        self._values, self._marks = np.zeros(real.shape), np.full(real.shape, Mark.UNUSED, np.uint8)
        self._values[real], self._marks[real] = values[elements[real]], marks[elements[real]]
        ordinary, starts = np.where(marks == Mark.ORDINARY, values, np.nan), stretch_starts(len(values))
        ends = (side.reduceat(ordinary, starts) for side in (np.fmin, np.fmax))
        self.extent = extent_of(next(ends), next(ends), ordinary[:: sample_spacing(len(values))])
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
        along = scale.position(values) * (SHADES - 1) + 0.49  # so that no round number lies between two shades
        shades = np.where(marks == Mark.ORDINARY, along, SHADES + marks)
        picks = self._picks.astype("<i8").view(np.uint8)[..., : self._cells.pick_bytes]
        passed = np.zeros(0, bool)
        if frontier is not None:
            reached = values < frontier if self._layer.quantity is Quantity.GUARANTEED else values <= frontier
            passed = reached & np.isin(marks, (Mark.ORDINARY, Mark.ZERO, Mark.INFINITE))
        return np.where(self._real, shades, OUTSIDE).astype(np.uint8), picks, np.packbits(passed)

    def values(self) -> Array:
        return self._values

    def stretches(self) -> tuple[Array, Array, Array]:
        values, marks = self._everything
        starts = stretch_starts(len(values))
        values = np.where((marks == Mark.ORDINARY) | (marks == Mark.ZERO), values, np.nan)
        return starts, np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)


@singledispatch
def downsample(output: Output, layer: Layer, cells: Cells, choice: Choice) -> Downsampled:
    """An output on the GPU registers its own way, so that only the cells are copied."""
    return HostDownsampled(layer, cells, *measure(output.on_host(), choice, layer.quantity))


def survey(output: Output, choice: Choice, quantity: Quantity) -> Downsampled:
    """For the extent and the marks alone, so it has a single cell."""
    cell = Cells(output.size, 1, 1, 1, 1, 0, (), None, 0, 0, (1, 1), 1, 1)
    return downsample(output, Layer("", quantity, "result"), cell, choice)
