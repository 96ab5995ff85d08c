"""Reads a terms file: an .npz with `index` (flat), `values` and, optionally, the output's `shape`."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ulpscope.gpu.analysis.answer import same
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import DTYPES, Array, Format, quiet
from ulpscope.gpu.memory import require_room
from ulpscope.gpu.terms import Terms

_MAX_ELEMENTS = 2**31 - 1


@contextmanager
def _archive(path: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if not {"index", "values"} <= set(names):
                raise InputError(f"{path} must hold `index` and `values`; it holds: {', '.join(names) or 'nothing'}.")
            yield archive
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser each have their own errors
        raise InputError(
            f"{path} cannot be read as an .npz of terms: {getattr(error, 'strerror', None) or error}."
        ) from error


def _header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    with archive.open(f"{name}.npy") as member:
        old = np.lib.format.read_magic(member) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(member)
    return shape, dtype


def _read(archive: zipfile.ZipFile, name: str) -> Array:
    require_room(math.prod(_header(archive, name)[0]), 0)
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False).reshape(-1)


def terms_dtype(path: str) -> str:
    """The file's own dtype, or for other integers the narrowest one that holds them."""
    with _archive(path) as archive:
        dtype = _header(archive, "values")[1]
    if dtype.kind in "iub":
        return "int32" if np.can_cast(dtype, np.int32) else "int64"
    if dtype.name not in DTYPES:
        raise _not_numbers(path, dtype)
    return dtype.name


def _not_numbers(path: str, dtype: np.dtype[Any]) -> InputError:
    if dtype.kind == "V" and dtype.itemsize == 2:
        return InputError(f"{path} holds untyped two-byte values, as NumPy saves bfloat16. Give --dtype bfloat16.")
    return InputError(f"{path} holds values of type {dtype}. Allowed: integers, {', '.join(list(DTYPES)[:4])}.")


def read_terms(path: str, two_byte_format: Format | None = None) -> Terms:
    with _archive(path) as archive:
        index, values = _read(archive, "index"), _read(archive, "values")
        sides = _read(archive, "shape") if "shape.npy" in archive.namelist() else None
    if values.dtype == "V2" and two_byte_format and two_byte_format.bits == 16:
        values = values.view(two_byte_format.dtype)
    elif values.dtype.kind not in "iub" and values.dtype.name not in DTYPES:
        raise _not_numbers(path, values.dtype)
    if len(index) != len(values) or not len(index):
        raise InputError(
            f"{path} has {len(index):,} indices and {len(values):,} values; it needs one of each per term."
        )
    if index.dtype.kind not in "iu" or (sides is not None and (sides.dtype.kind not in "iu" or (sides < 1).any())):
        raise InputError(f"{path}: `index` must hold integers, and `shape`, if present, positive integers.")
    shape = (min(max(int(index.max()), 0) + 1, _MAX_ELEMENTS),) if sides is None else tuple(map(int, sides))
    size = min(math.prod(shape), _MAX_ELEMENTS)
    if (outside := (index < 0) | (index >= np.int64(size))).any():
        term = int(outside.argmax())
        raise InputError(f"{path}: term {term} has index {index[term]}, outside 0 to {size - 1:,}.")
    require_room(len(index), math.prod(shape))
    return Terms(shape, index.astype(np.int64), values.astype(np.uint8) if values.dtype == bool else values)


@quiet
def convert(values: Array, fmt: Format, what: str) -> tuple[Array, list[str]]:
    """The user's numbers in the experiment's dtype, with a remark if that changed any."""
    if not fmt.is_float:
        whole = np.rint(values) if values.dtype.kind not in "iub" else values
        if not (np.isfinite(whole).all() and fmt.lowest <= int(whole.min()) and int(whole.max()) <= fmt.largest):
            raise InputError(f"{what} has values outside the range of {fmt.name}. Choose a wider dtype.")
        result = whole.astype(fmt.dtype)
    else:
        result = fmt.round(values.astype(np.float64) if fmt.bits == 16 else values)
    changed = int((~same(result.astype(values.dtype), values)).sum())
    return result, [f"{changed:,} of {values.size:,} values of {what} were rounded to {fmt.name}."] * bool(changed)
