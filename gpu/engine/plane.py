"""Lays an array of any shape out flat, and shrinks it to the screen without hiding any bad element."""

import math

import numpy as np

from ulpscope.gpu.analysis.maps import Layer, Mark
from ulpscope.gpu.engine.messages import Map, View
from ulpscope.gpu.formats import Array, quiet

_MOST_PIXELS = 2048


class Plane:
    """The last two axes, or one long axis wrapped at a power of two so that warps line up."""

    def __init__(self, shape: tuple[int, ...], view: View) -> None:
        self._size = size = math.prod(shape)
        if len(shape) >= 2:
            self.rows, self.columns = shape[-2:]
        else:
            self.columns = 1 << -(-(max(size, 1) - 1).bit_length() // 2)
            self.rows = -(-size // self.columns)
        outer = shape[:-2]
        wanted = view.position if len(view.position) == len(outer) else [side // 2 for side in outer]
        self.position = tuple(min(max(at, 0), side - 1) for at, side in zip(wanted, outer, strict=True))
        chosen = int(np.ravel_multi_index(self.position, outer)) if outer else 0
        self._sheets = np.arange(math.prod(outer)) if view.project else np.array([chosen])

        width, height = (min(max(pixels, 16), _MOST_PIXELS) for pixels in view.pixels)
        left, top, right, bottom = 0, 0, self.columns, self.rows
        if view.region and (self.columns > width or self.rows > height):  # a small plane is sent whole
            left, top = min(max(view.region[0], 0), right - 1), min(max(view.region[1], 0), bottom - 1)
            right, bottom = (min(max(view.region[2], left + 1), right), min(max(view.region[3], top + 1), bottom))
        self._stride = stride = max(-(-(right - left) // width), -(-(bottom - top) // height))
        self._left, self._top = left - left % stride, top - top % stride  # so that panning does not shimmer
        self._candidates = self._under_cells(right, bottom)

    def _under_cells(self, right: int, bottom: int) -> Array:
        """The elements under each cell, along the last axis; −1 past the edge."""
        stride, within = self._stride, np.arange(self._stride)
        row = (np.arange(self._top, bottom, stride)[:, None] + within)[:, None, None, :, None]
        column = (np.arange(self._left, right, stride)[:, None] + within)[None, :, None, None, :]
        elements = (self._sheets[:, None, None] * self.rows + row) * self.columns + column
        inside = (row < self.rows) & (column < self.columns) & (elements < self._size)
        return np.where(inside, elements, -1).reshape(*elements.shape[:2], -1)

    def cell_of(self, element: int) -> tuple[int, int] | None:
        sheet, place = divmod(element, self.rows * self.columns)
        return divmod(place, self.columns) if sheet in self._sheets else None

    @quiet
    def _worst(self, layer: Layer) -> Array:
        candidates = self._candidates
        if candidates.shape[-1] == 1:
            return candidates[..., 0]
        marks = np.where(candidates >= 0, layer.marks[candidates], Mark.UNUSED)
        if layer.scale == "loops":  # no loops at all is the worst count, not the mildest
            marks[marks == Mark.ZERO] = Mark.ORDINARY
        values = layer.values[candidates]
        badness = np.where(marks == Mark.ORDINARY, -values if layer.scale == "loops" else np.abs(values), 0)
        badness[marks < marks.max(axis=-1, keepdims=True)] = -np.inf
        return np.take_along_axis(candidates, badness.argmax(axis=-1)[..., None], axis=-1)[..., 0]

    def shrink(self, layer: Layer, mode: str, modes: tuple[str, ...]) -> Map:
        elements = self._worst(layer)
        ordinary = layer.values[layer.marks == Mark.ORDINARY]
        present = np.flatnonzero(np.bincount(layer.marks)).tolist()
        return Map(
            title=layer.title,
            mode=mode,
            modes=modes,
            values=layer.values[elements],
            marks=np.where(elements >= 0, layer.marks[elements], Mark.UNUSED).astype(np.uint8),
            elements=elements,
            left=self._left,
            top=self._top,
            stride=self._stride,
            scale=layer.scale,
            low=float(ordinary.min()) if len(ordinary) else 0.0,
            high=float(ordinary.max()) if len(ordinary) else 0.0,
            unit=layer.unit,
            note=layer.note,
            legend={mark: layer.legend.get(Mark(mark), "") for mark in present},
            frontier=layer.frontier,
        )
