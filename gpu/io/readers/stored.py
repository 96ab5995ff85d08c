"""One array of one run: where its elements lie, and reading a range of them."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.readers.failures import Unreadable, reading, shortened
from ulpscope.gpu.io.readers.options import DType, Shape
from ulpscope.gpu.io.readers.spans import MemorySpan, Span, require_bytes
from ulpscope.gpu.memory import require_memory

_MAX_AXES = 32
_MAX_ELEMENTS = 2**48
_WINDOW_BYTES = 32 << 20  # mapped pages count as resident memory
_LARGE_READ = 256 << 20


@dataclass(frozen=True, eq=False)
class Stored:
    """Any thread may read. A file that changed after it was opened is refused."""

    origin: str  # for messages
    span: Span = field(repr=False)
    offset: int  # in bytes
    shape: Shape
    strides: Shape  # in elements
    dtype: DType  # in native byte order
    swapped: bool = False
    resolution: float | None = None  # the largest rounding that printed digits allow; None for the bits
    elided: bool = False  # the shape covers only the values that were printed
    titles: tuple[str, ...] = ()  # of a table's columns of values
    axes: tuple[str, ...] = ()  # the labels of the indices that placed a text's values

    def __post_init__(self) -> None:
        require_shape(self.shape)
        require_bytes(self.span, self.offset, self._reach())

    @staticmethod
    def in_memory(origin: str, values: Array) -> "Stored":
        span = MemorySpan(values.ravel().view(np.uint8))
        return Stored(origin, span, 0, values.shape, packed_strides(values.shape), values.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        """A fresh, flat array of the elements that `[start:stop]` selects in C order."""
        start, stop, _ = slice(start, stop).indices(self.size)
        count, width = max(stop - start, 0), self.dtype.itemsize
        if count * width > _LARGE_READ:
            require_memory(count * width, self.origin)
        with reading(self.origin):
            if count and self.is_packed():
                bits = self.span.fetch(self.offset + start * width, count * width).view(f"u{width}")
            else:
                bits = np.empty(count, f"u{width}")
                self._gather(start, bits)
        if self.swapped:
            bits.byteswap(inplace=True)
        # C takes any non-zero byte for true, but NumPy compares bool arrays byte by byte.
        return np.asarray(bits != 0) if self.dtype == bool else bits.view(self.dtype)

    def at(self, axis: int, index: int) -> "Stored":
        """One slice, without that axis."""
        return replace(
            self._between(axis, index, index + 1),
            shape=self.shape[:axis] + self.shape[axis + 1 :],
            strides=self.strides[:axis] + self.strides[axis + 1 :],
        )

    def _between(self, axis: int, start: int, stop: int) -> "Stored":
        skipped = start * self.strides[axis] * self.dtype.itemsize if self.size else 0
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return replace(self, offset=self.offset + skipped, shape=shape)

    def _extents(self) -> list[int]:
        return [(side - 1) * stride for side, stride in zip(self.shape, self.strides, strict=True)]

    def _reach(self) -> int:
        """Bytes from the first element to the end of the last."""
        return (sum(self._extents()) + 1) * self.dtype.itemsize if self.size else 0

    def is_packed(self) -> bool:
        axes = zip(self.shape, self.strides, packed_strides(self.shape), strict=True)
        return all(side <= 1 or stride == packed for side, stride, packed in axes)

    def _gather(self, start: int, out: Array) -> None:
        """Fill `out` from a flat position: the rest of a slice, whole slices, then the start of one."""
        slice_size = math.prod(self.shape[1:])
        while out.size:
            index, within = divmod(start, slice_size)
            if within or out.size < slice_size:
                count = min(slice_size - within, out.size)
                self.at(0, index)._gather(within, out[:count])
            else:
                whole = self._between(0, index, index + out.size // slice_size)
                count = whole.size
                whole._copy_to(out[:count].reshape(whole.shape))
            start, out = start + count, out[count:]

    def _copy_to(self, out: Array) -> None:
        if self._reach() <= _WINDOW_BYTES:
            strides = [stride * self.dtype.itemsize for stride in self.strides]
            out[...] = np.ndarray(self.shape, out.dtype, self.span.window(self.offset, self._reach()), 0, strides)
            return
        axis = int(np.argmax(self._extents()))
        middle = self.shape[axis] // 2
        first, second = np.split(out, [middle], axis)
        self._between(axis, 0, middle)._copy_to(first)
        self._between(axis, middle, self.shape[axis])._copy_to(second)


Outputs = dict[str, Stored]


def require_shape(shape: Shape) -> None:
    if (
        len(shape) > _MAX_AXES
        or not all(type(side) is int and side >= 0 for side in shape)
        or math.prod(side or 1 for side in shape) > _MAX_ELEMENTS
    ):
        sides = ", ".join(str(side) if isinstance(side, int) else "?" for side in shape[: _MAX_AXES + 1])
        most = f"An array has at most {_MAX_AXES} dimensions and {_MAX_ELEMENTS:,} elements."
        raise Unreadable(f"it claims the impossible shape ({shortened(sides, 80)}). {most}")


def packed_strides(shape: Shape, fortran: bool = False) -> Shape:
    require_shape(shape)
    return tuple(math.prod(shape[:axis] if fortran else shape[axis + 1 :]) for axis in range(len(shape)))
