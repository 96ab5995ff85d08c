"""Lays an array of any shape out flat, and shrinks it to the screen without hiding any bad element."""

import math

import numpy as np

from ulpscope.gpu.analysis.maps import Layer, Mark
from ulpscope.gpu.engine.messages import View
from ulpscope.gpu.engine.picture import Map
from ulpscope.gpu.formats import Array, quiet

_MOST_PIXELS = 2048
_LESS_IS_WORSE = ("loops", "bits")
_NARROW = 8
_SAMPLE = 4096  # values from which the typical one is taken


def _usual_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """The last two, passing over axes of length 1 where there are others."""
    first, second = sorted(sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, axis))[-2:])
    return first, second


class Plane:
    """Two of the axes. An array with one long axis is wrapped at a power of two, so that warps line up."""

    def __init__(self, shape: tuple[int, ...], view: View) -> None:
        self._shape, self._size = shape, math.prod(shape)
        self.axes: tuple[int, int] | None = None
        self.position: tuple[int, ...] = ()
        self._sheets = np.zeros(1, np.int64)  # the flat element at the top left of each slice in view
        sides = sorted(side for side in shape if side > 1)
        thin = len(sides) == 2 and sides[0] <= _NARROW and sides[1] > 32 * sides[0]  # it would be a hairline
        if self._size and len(sides) > 1 and not thin:
            usable = view.axes and view.axes[0] != view.axes[1] and all(0 <= axis < len(shape) for axis in view.axes)
            self.axes = view.axes if view.axes and usable else _usual_axes(shape)
            wanted = view.position if len(view.position) == len(shape) else [side // 2 for side in shape]
            self.position = tuple(min(max(at, 0), side - 1) for at, side in zip(wanted, shape, strict=True))
            strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            for axis in sorted(set(range(len(shape))) - set(self.axes)):
                along = np.arange(shape[axis]) if view.project else np.array([self.position[axis]])
                self._sheets = np.add.outer(self._sheets, along * strides[axis]).ravel()
            self.rows, self.columns = (shape[axis] for axis in self.axes)
            self._steps = strides[self.axes[0]], strides[self.axes[1]]
        else:
            self.columns = 1 << -(-(max(self._size, 1) - 1).bit_length() // 2)
            if thin and shape[-1] <= _NARROW:  # keep its rows whole
                self.columns = -(-self.columns // shape[-1]) * shape[-1]
            self.columns = max(self._size, 1) if self._size <= _NARROW else self.columns
            self.rows = max(-(-self._size // self.columns), 1)
            self._steps = self.columns, 1

        width, height = (min(max(pixels, 16), _MOST_PIXELS) for pixels in view.pixels)
        left, top, right, bottom = 0, 0, self.columns, self.rows
        if view.region and (self.columns > width or self.rows > height):  # a small plane is sent whole
            left, top = min(max(view.region[0], 0), right - 1), min(max(view.region[1], 0), bottom - 1)
            right, bottom = min(max(view.region[2], left + 1), right), min(max(view.region[3], top + 1), bottom)
        self._stride = stride = max(-(-(right - left) // width), -(-(bottom - top) // height))
        self._left, self._top = left - left % stride, top - top % stride  # so that panning does not shimmer
        self._candidates = self._under_cells(right, bottom)

    def _under_cells(self, right: int, bottom: int) -> Array:
        """The elements under each cell, along the last axis; −1 past the edge."""
        stride = self._stride
        row = np.arange(self._top, bottom, stride)[:, None] + np.arange(min(stride, self.rows))
        column = np.arange(self._left, right, stride)[:, None] + np.arange(min(stride, self.columns))
        row, column = row[:, None, None, :, None], column[None, :, None, None, :]
        elements = self._sheets[:, None, None] + row * self._steps[0] + column * self._steps[1]
        inside = (row < self.rows) & (column < self.columns) & (elements < self._size)
        return np.where(inside, elements, -1).reshape(*elements.shape[:2], -1)

    def cell_of(self, element: int) -> tuple[int, int] | None:
        if not self.axes:
            return divmod(element, self.columns)
        row, column = (int(np.unravel_index(element, self._shape)[axis]) for axis in self.axes)
        return (row, column) if element - row * self._steps[0] - column * self._steps[1] in self._sheets else None

    @quiet
    def _worst(self, layer: Layer) -> Array:
        candidates = self._candidates
        if candidates.shape[-1] == 1:
            return candidates[..., 0]
        marks = np.where(candidates >= 0, layer.marks[candidates], Mark.UNUSED)
        if layer.scale == "loops":  # no loops at all is the worst count, not the mildest
            marks[marks == Mark.ZERO] = Mark.ORDINARY
        values = layer.values[candidates]
        badness = np.where(marks == Mark.ORDINARY, -values if layer.scale in _LESS_IS_WORSE else np.abs(values), 0)
        badness[marks < marks.max(axis=-1, keepdims=True)] = -np.inf
        return np.take_along_axis(candidates, badness.argmax(axis=-1)[..., None], axis=-1)[..., 0]

    def shrink(self, layer: Layer, mode: str, modes: tuple[str, ...]) -> Map:
        elements = self._worst(layer)
        real = elements >= 0
        values, marks = np.zeros(elements.shape), np.full(elements.shape, Mark.UNUSED, np.uint8)
        values[real], marks[real] = layer.values[elements[real]], layer.marks[elements[real]]
        ordinary = layer.values[layer.marks == Mark.ORDINARY]
        ordinary = ordinary if len(ordinary) else np.zeros(1)
        sample = np.sort(np.abs(ordinary[:: len(ordinary) // _SAMPLE | 1]))
        present = np.flatnonzero(np.bincount(layer.marks)).tolist()
        return Map(
            title=layer.title,
            mode=mode,
            modes=modes,
            values=values,
            marks=marks,
            elements=elements,
            left=self._left,
            top=self._top,
            stride=self._stride,
            scale=layer.scale,
            low=float(ordinary.min()),
            high=float(ordinary.max()),
            typical=float(sample[len(sample) // 2]),
            unit=layer.unit,
            note=layer.note if self._size else "empty",
            legend={mark: layer.legend.get(Mark(mark), "") for mark in present},
            frontier=layer.frontier,
        )
