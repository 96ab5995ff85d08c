"""Reads the user's picture or .npy as a matrix of numbers."""

import warnings
from pathlib import Path

import numpy as np

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")


def is_picture(name: object) -> bool:
    return Path(str(name)).suffix.lower() in PICTURE_SUFFIXES


def read_matrix(path: str, longest_side: int) -> tuple[Array, list[str]]:
    """A picture becomes grey levels, shrunk to the longest side if need be. An array is never resampled."""
    try:
        matrix, remarks = _read_picture(path, longest_side) if is_picture(path) else (np.load(path, mmap_mode="r"), [])
        shape, kind = matrix.shape, matrix.dtype.kind
    except MemoryError:
        raise
    except Exception as error:  # each decoder has errors of its own
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from error
    if len(shape) != 2 or kind not in "fiub" or not matrix.size:
        raise InputError(f"{path} must hold a 2-D array of real numbers, not shape {shape} of {matrix.dtype}.")
    return matrix, remarks


def _read_picture(path: str, longest_side: int) -> tuple[Array, list[str]]:
    from PIL import Image, ImageOps  # only now, or it would slow every start

    with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning), Image.open(path) as file:
        picture = ImageOps.exif_transpose(file)
    deep = picture.mode[0] in "IF"  # more than eight bits, which "L" would clip
    picture = picture.convert("F" if deep else "L")
    before = picture.size
    picture.thumbnail((longest_side, longest_side))
    sizes = [f"{width} x {height}" for width, height in (before, picture.size)]
    return np.asarray(picture), [f"{path} was shrunk from {sizes[0]} to {sizes[1]}."] * (before != picture.size)
