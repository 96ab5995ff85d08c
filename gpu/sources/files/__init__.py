"""Reads the arrays that users saved or printed. Every failure is an InputError that names the file."""

from ulpscope.gpu.sources.files.options import DTYPE_NAMES, ReadOptions, parse_shape
from ulpscope.gpu.sources.files.runs import Saved, read_outputs, read_pasted, read_runs
from ulpscope.gpu.sources.files.stored import Stored

__all__ = [
    "DTYPE_NAMES",
    "ReadOptions",
    "Saved",
    "Stored",
    "parse_shape",
    "read_outputs",
    "read_pasted",
    "read_runs",
]
