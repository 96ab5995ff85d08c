"""Reads the arrays that users saved or printed. Every failure is an InputError that names the file."""

from ulpscope.gpu.io.readers.column_order import match_columns
from ulpscope.gpu.io.readers.options import DTYPE_NAMES, ReadOptions, parse_shape
from ulpscope.gpu.io.readers.runs import read_inputs, read_outputs, read_pasted, read_runs

__all__ = [
    "DTYPE_NAMES",
    "ReadOptions",
    "match_columns",
    "parse_shape",
    "read_inputs",
    "read_outputs",
    "read_pasted",
    "read_runs",
]
