"""Where an array's elements lie on the plane that the maps draw, and which cells cover the part in view."""

import math
from itertools import islice, product

import numpy as np

from ulpscope.gpu.analysis.maps.heatmap import MOST_CELLS, MOST_SLICES, Cells, Mosaic
from ulpscope.gpu.analysis.maps.view import View

Box = tuple[int, int, int, int]  # left, top, right and bottom, in columns and rows
Region = tuple[tuple[int, int, int], ...]  # start, stop and step on each axis

_MOST_PRINTED = 8192  # cells in view; more would be too small for their values
_ONE_ROW = 8  # so few elements are not wrapped
_MOST_CHANNELS, _SMALLEST_PICTURE = 4, 16
_MOSAIC_ASPECT = 1.4
_MOST_BOXES = 256  # of a region; past that, each slice gets one box around its part


def has_channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and 1 < shape[-1] <= _MOST_CHANNELS and min(shape[-3:-1]) >= _SMALLEST_PICTURE


def _usual_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """The last two, passing over a picture's channels, and over axes of length 1 where there are others."""
    axes = range(len(shape) - has_channels_last(shape))
    first, second = sorted(sorted(axes, key=lambda axis: (shape[axis] > 1, axis))[-2:])
    return first, second


def axes_across(region: Region, shape: tuple[int, ...], shown: tuple[int, int]) -> tuple[int, int] | None:
    """Other axes, on which the region's edge can be seen, if it covers the whole of a slice along those shown."""
    cut = [
        axis
        for axis, (side, along) in enumerate(zip(shape, region, strict=False))
        if len(range(side)[slice(*along)]) < side
    ]
    if not cut or set(cut) & set(shown):
        return None
    first, second = sorted(sorted(range(len(shape)), key=lambda axis: (axis in cut, shape[axis]))[-2:])
    return first, second


def _mosaic(rows: int, columns: int, lengths: list[int]) -> Mosaic:
    """Of a screen's shape and with few places empty. Where that allows, the last further axis runs across."""
    count, aspect = math.prod(lengths), min(max(columns / rows, 0.5), 2)

    def cost(across: int) -> float:
        down = -(-count // across)
        shape = abs(math.log(aspect * across / down / _MOSAIC_ASPECT))
        by_axis = len(lengths) > 1 and across == lengths[-1] and shape < 1
        return shape + 14 * (1 - count / (across * down)) - 0.7 * by_axis

    across = min(range(1, count + 1), key=cost)
    down = -(-count // across)
    row_gap = max(round(rows * down / (34 if down <= 5 else 170)), 1)  # the wider holds a line of type
    column_gap = max(round(columns * across / (110 if across <= 5 else 220)), 1)
    return Mosaic(across, rows, columns, rows + row_gap, columns + column_gap)


def _spans(indices: range, apart: bool) -> list[tuple[int, int]]:
    if apart and indices.step > 1:
        return [(at, at + 1) for at in indices]
    return [(indices[0], indices[-1] + 1)]


class Plane:
    """Two of the axes. An array with one long axis is wrapped, by default at a power of two so that warps line up."""

    def __init__(self, shape: tuple[int, ...], view: View, used: int | None = None) -> None:
        """Of a wrapped array, only the first `used` elements are laid out."""
        self.shape, self._view, self.size = shape, view, math.prod(shape)
        self.axes: tuple[int, int] | None = None
        self.position: tuple[int, ...] = ()
        self.further: list[int] = []  # the other axes that are longer than 1
        self.mosaic: Mosaic | None = None
        self._strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        if self.size and sum(side > 1 for side in shape) > 1:
            self._choose_axes()
        else:
            self.size = min(used or self.size, self.size)
            count = max(self.size, 1)
            usual = count if count <= _ONE_ROW else 1 << -(-(count - 1).bit_length() // 2)
            self.columns = min(view.wrap or usual, count)
            self.rows = -(-count // self.columns)
            self._steps = self.columns, 1

    def _choose_axes(self) -> None:
        shape, view = self.shape, self._view
        usable = view.axes and view.axes[0] != view.axes[1] and all(0 <= axis < len(shape) for axis in view.axes)
        self.axes = view.axes if view.axes and usable else _usual_axes(shape)
        chosen = len(view.position) == len(shape)
        wanted = view.position if chosen else [side // 2 for side in shape]
        self.position = tuple(min(max(at, 0), side - 1) for at, side in zip(wanted, shape, strict=True))
        self.further = [axis for axis, side in enumerate(shape) if axis not in self.axes and side > 1]
        self.rows, self.columns = (shape[axis] for axis in self.axes)
        self._steps = self._strides[self.axes[0]], self._strides[self.axes[1]]
        if 1 < self.slices <= MOST_SLICES and not (chosen or view.project):
            self.mosaic = mosaic = _mosaic(self.rows, self.columns, [shape[axis] for axis in self.further])
            self.rows += mosaic.corner(self.slices - 1)[0]
            self.columns += mosaic.corner(mosaic.across - 1)[1]

    @property
    def slices(self) -> int:
        return math.prod(self.shape[axis] for axis in self.further)

    @property
    def one_slice(self) -> bool:
        return not (self.mosaic or self._view.project)

    def _seen(self) -> Box:
        if not (region := self._view.region):
            return 0, 0, self.columns, self.rows
        left, top = min(max(region[0], 0), self.columns - 1), min(max(region[1], 0), self.rows - 1)
        return left, top, min(max(region[2], left + 1), self.columns), min(max(region[3], top + 1), self.rows)

    def cells(self, pixels: tuple[int, int] | None = None) -> Cells:
        """No more of them than a map of this width and height has pixels, so that each is drawn."""
        width, height = (min(max(side, 16), MOST_CELLS - 1) for side in pixels or self._view.pixels)
        left, top, right, bottom = self._seen()
        left, right = (left, right) if self.columns > width else (0, self.columns)
        top, bottom = (top, bottom) if self.rows > height else (0, self.rows)
        stride = -(-(bottom - top) // height), -(-(right - left) // width)
        left, top = left - left % stride[1], top - top % stride[0]  # so that panning does not shimmer
        height, width = -(-(bottom - top) // stride[0]), -(-(right - left) // stride[1])
        first = sum(self.position[axis] * self._strides[axis] for axis in self.further) if self.one_slice else 0
        further = () if self.one_slice else tuple((self.shape[axis], self._strides[axis]) for axis in self.further)
        plane = self.size, self.rows, self.columns, *self._steps, first, further, self.mosaic
        return Cells(*plane, left, top, stride, height, width)

    def printed(self, cells: Cells) -> tuple[slice, slice]:
        """The cells whose values are worth sending."""
        left, top, right, bottom = self._seen()
        if cells.stride != (1, 1) or (right - left) * (bottom - top) > _MOST_PRINTED:
            return slice(0, 0), slice(0, 0)
        if cells.height * cells.width <= _MOST_PRINTED:
            return slice(0, cells.height), slice(0, cells.width)
        return slice(top - cells.top, bottom - cells.top), slice(left - cells.left, right - cells.left)

    def index_of(self, element: int) -> tuple[int, ...]:
        return tuple(int(at) for at in np.unravel_index(element, self.shape))

    def slice_of(self, element: int) -> int:
        """Its number in the mosaic."""
        return sum(
            element // self._strides[axis] % self.shape[axis] * math.prod(self.shape[a] for a in self.further[n + 1 :])
            for n, axis in enumerate(self.further)
        )

    def cell_of(self, element: int) -> tuple[int, int] | None:
        """Its row and column, if it is on the plane."""
        if not self.axes:
            return divmod(element, self.columns) if element < self.size else None
        index = self.index_of(element)
        if self.one_slice and any(index[axis] != self.position[axis] for axis in self.further):
            return None
        top, left = self.mosaic.corner(self.slice_of(element)) if self.mosaic else (0, 0)
        return top + index[self.axes[0]], left + index[self.axes[1]]

    def boxes(self, region: Region) -> list[Box]:
        """What outlines a finding's region. It is empty if none of that is on the plane."""
        if len(region) != len(self.shape) or not region:
            return []
        ranges = [range(side)[slice(*along)] for side, along in zip(self.shape, region, strict=True)]
        if not all(ranges):
            return []
        if not self.axes:
            along = ranges[int(np.argmax(self.shape))]
            return self._wrapped_boxes(range(along.start, min(along.stop, self.size), along.step))
        corners = [(0, 0)]
        if self.mosaic:
            indices = product(*([at * self._strides[axis] for at in ranges[axis]] for axis in self.further))
            corners = [self.mosaic.corner(self.slice_of(sum(offsets))) for offsets in indices]
        elif self.one_slice and any(self.position[axis] not in ranges[axis] for axis in self.further):
            return []
        rows, columns = (ranges[axis] for axis in self.axes)
        apart = len(corners) * math.prod(len(side) for side in (rows, columns) if side.step > 1) <= _MOST_BOXES
        return [
            (x + left, y + top, x + right, y + bottom)
            for (y, x), (top, bottom), (left, right) in product(corners, _spans(rows, apart), _spans(columns, apart))
        ]

    def _wrapped_boxes(self, indices: range) -> list[Box]:
        if not indices:
            return []
        width, apart = self.columns, len(indices) <= _MOST_BOXES
        if not apart and indices.step > 1 and width % indices.step == 0:  # they line up in columns
            each = islice((indices[n :: width // indices.step] for n in range(width // indices.step)), _MOST_BOXES)
            return [(e[0] % width, e[0] // width, e[0] % width + 1, e[-1] // width + 1) for e in each if e]
        boxes = []
        for start, stop in _spans(indices, apart):
            (top, left), (last, right) = divmod(start, width), divmod(stop - 1, width)
            if top == last:
                boxes.append((left, top, right + 1, top + 1))
            else:
                boxes += [(left, top, width, top + 1), (0, top + 1, width, last), (0, last, right + 1, last + 1)]
        return [box for box in boxes if box[1] < box[3]]
