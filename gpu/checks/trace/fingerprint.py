"""What is kept of a tensor: a checksum that depends on position, its extremes, and a fixed sample of its elements.

Launches cost more than the work, so tensors of one size are copied aside and reduced together.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ulpscope.gpu.checks.trace.report import BINS
from ulpscope.gpu.formats import Array, quiet

Tensor = Any
Shape = tuple[int, ...]

SAMPLE = 4096
MASKED = -9000.0  # models mask scores with -1e4, -1e9, the dtype's lowest number or minus infinity
_ROW = 1021  # a prime, so that no axis of a tensor lines up with the rows that are summed
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_LARGEST_ASIDE, _LARGEST_ASIDE_ON_CPU, _MOST_ASIDE = 16 << 20, 1 << 18, 320 << 20  # bytes
_DOWNLOAD_EVERY = 2048
_JITTER = np.random.default_rng(0).random(SAMPLE)


def corner(tensor: Tensor, shape: Shape) -> Tensor:
    """The leading part of each axis."""
    return tensor if tensor.shape == shape else tensor[tuple(slice(size) for size in shape)]


def common_shape(a: Shape, b: Shape) -> Shape:
    return a if a == b else tuple(map(min, a, b))


def mask_limit(*dtypes: Any) -> float:
    """Masks use their dtype's lowest number, so anything below this stands for minus infinity."""
    return -0.9 * min((float(torch.finfo(dtype).max) for dtype in dtypes if dtype.is_floating_point), default=math.inf)


def roundoff(dtype: Any) -> float:
    return float(torch.finfo(dtype).eps) / 2 if dtype.is_floating_point or dtype.is_complex else 0.0


@lru_cache(256)
def _sample_positions(count: int, device: Any) -> Tensor:
    """One in each of SAMPLE equal stretches."""
    spread = ((np.arange(SAMPLE) + _JITTER) * (count / SAMPLE)).astype(np.int64).clip(max=count - 1)
    return torch.from_numpy(spread).to(device)


@lru_cache(256)
def _odd_weights(count: int, device: Any) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).integers(2**62, size=count) | 1).to(device)


class Fingerprint:
    __slots__ = ("count", "dtype", "parts")

    def __init__(self, count: int, dtype: Any) -> None:
        self.count, self.dtype = count, dtype
        self.parts: list[Array] = []  # the sample; for a large tensor also the least, the greatest and the checksum

    @property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value. Both are NaN if any is."""
        if self.count > SAMPLE:
            return float(self.parts[1][0]), float(self.parts[2][0])
        return (float(self.parts[0].min()), float(self.parts[0].max())) if self.count else (0.0, 0.0)

    def equals(self, other: "Fingerprint") -> bool:
        """Two dtypes have no bits in common, so they are compared by sample and extremes alone."""
        if self.count != other.count:
            return False
        parts = list(zip(self.parts, other.parts, strict=True))[: None if self.dtype == other.dtype else 3]
        if all(a.tobytes() == b.tobytes() for a, b in parts):
            return True
        if not self.dtype.is_floating_point or self.dtype == other.dtype:
            return self.dtype != other.dtype and all(np.array_equal(a, b) for a, b in parts)
        return all(np.array_equal(a, b, equal_nan=True) for a, b in parts)

    @quiet
    def error(self, trusted: "Fingerprint") -> tuple[float, Array]:
        """The RMS difference over the trusted side's RMS, from the samples: overall, and in each of BINS stretches."""
        a, b = (side.parts[0].astype(np.float64) for side in (self, trusted))
        limit = mask_limit(self.dtype, trusted.dtype)
        skipped = ((a <= limit) & (b <= limit)) | (np.isnan(a) & np.isnan(b)) | (np.isinf(a) & (a == b))
        if not (masked := (a < MASKED) & (b < MASKED)).all():
            skipped |= masked
        gap, size = np.where(skipped, 0, a - b), np.where(skipped | ~np.isfinite(b), 0, b)
        gap[np.isnan(gap)] = np.inf
        scale = np.abs(size).max(initial=0) or np.abs(gap[np.isfinite(gap)]).max(initial=0) or 1
        squares, mean_square = (gap / scale) ** 2, np.mean((size / scale) ** 2) or 1
        starts = np.arange(BINS) * len(a) // BINS
        by_bin = np.add.reduceat(squares, starts) / np.maximum(np.diff(starts, append=len(a)), 1)
        return float(np.sqrt(squares.mean() / mean_square)), np.sqrt(by_bin / mean_square)


def _reduce(rows: Tensor) -> list[Tensor]:
    """Each row's parts. Its bits are laid out as a table, whose row and column sums give the checksum."""
    if rows.itemsize == 1 or not (rows.is_floating_point() or rows.is_signed()):  # these have few operators
        rows = rows.float() if rows.is_floating_point() else rows.short() if rows.itemsize == 1 else rows.long()
    number, count = rows.shape
    if count <= SAMPLE:
        return [rows]
    bits, whole = rows.view(integer := _INTEGERS[rows.itemsize]), count // _ROW
    table = bits.as_strided((number, whole, _ROW), (count, _ROW, 1))
    sums = torch.cat([table.sum(2, dtype=integer), table.sum(1, dtype=integer), bits[:, whole * _ROW :]], 1)
    sample = rows.index_select(1, _sample_positions(count, rows.device))
    extremes = rows.aminmax(dim=1) if number > 1 else rows.aminmax()
    return [sample, *extremes, (sums * _odd_weights(sums.shape[1], rows.device)).sum(1)]


def _joined_on_host(parts: list[Tensor]) -> Array:
    if parts[0].is_cuda:
        torch.cuda.synchronize(parts[0].device)  # other streams may have made them
    joined = torch._utils._flatten_dense_tensors(parts)
    joined = joined.float() if joined.dtype == torch.bfloat16 else joined
    host: Array = torch.empty_like(joined, device="cpu", pin_memory=joined.is_cuda).copy_(joined).numpy()
    return host


class Fingerprinter:
    """Its fingerprints are empty until `download`, which alone waits for the GPU."""

    def __init__(self) -> None:
        self._aside: dict[Any, list[tuple[Fingerprint, Tensor]]] = defaultdict(list)
        self._bytes_aside = self._count = 0
        self._reduced: list[tuple[Sequence[Fingerprint], list[Tensor]]] = []

    def take(self, tensor: Tensor) -> Fingerprint:
        if tensor.requires_grad:
            tensor = tensor.detach()
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor.resolve_conj())
        made, size, gpu = Fingerprint(tensor.numel(), tensor.dtype), tensor.nbytes, tensor.get_device()
        on_side_stream = tensor.is_cuda and torch._C._cuda_getCurrentRawStream(gpu)
        if on_side_stream or size > (_LARGEST_ASIDE if tensor.is_cuda else _LARGEST_ASIDE_ON_CPU):
            flat = tensor.reshape(1, -1).contiguous()
            self._reduced.append(([made], _reduce(flat.clone() if made.count <= SAMPLE else flat)))
        else:
            copy = tensor.clone(memory_format=torch.contiguous_format)
            self._aside[made.count, made.dtype, gpu].append((made, copy))
            self._bytes_aside += size
        self._count += 1
        if self._count >= _DOWNLOAD_EVERY and not on_side_stream:
            self.download()
        elif self._bytes_aside > _MOST_ASIDE:
            self._reduce_aside()
        return made

    def _reduce_aside(self) -> None:
        while self._aside:
            made, tensors = zip(*self._aside.popitem()[1], strict=True)
            rows = torch._utils._flatten_dense_tensors(tensors).view(len(made), made[0].count)
            self._reduced.append((made, _reduce(rows)))
        self._bytes_aside = 0

    def download(self) -> None:
        """With one copy for each device and dtype."""
        self._reduce_aside()
        groups, hosted = defaultdict(list), {}
        for part in (part for _, parts in self._reduced for part in parts):
            groups[part.device, part.dtype].append(part)
        for parts in groups.values():
            host, start = _joined_on_host(parts), 0
            for part in parts:
                hosted[id(part)] = host[start : (start := start + part.numel())]
        for made, parts in self._reduced:
            arrays = [hosted[id(part)].reshape(len(made), part.numel() // len(made)) for part in parts]
            for fingerprint, *own in zip(made, *arrays, strict=True):
                fingerprint.parts = own
        self._reduced, self._count = [], 0


def fingerprints(tensors: Sequence[Tensor]) -> list[Fingerprint]:
    taken = list(map((taker := Fingerprinter()).take, tensors))
    taker.download()
    return taken
