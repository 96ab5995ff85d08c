"""The one table of number formats: their limits, their names in other libraries, and rounding to them.

Only `Format.dtype` needs ml_dtypes, so the rest also works in the user's own interpreter.
"""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

# Overflow, NaN and underflow are this program's subject matter, so NumPy's warnings about them are noise.
quiet = np.errstate(all="ignore")

# What a user can declare that their kernel does.
ARITHMETIC = (
    "tf32",
    "fast-math",
    "float32-accumulator",
    "float16-accumulator",
    "bfloat16-accumulator",
    "fp8-accumulator",
)


@cache
def _numpy_dtype(storage: str | np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(getattr(import_module("ml_dtypes"), str(storage)) if str(storage) in _NOT_IN_NUMPY else storage)


@dataclass(frozen=True)
class Format:
    """A floating-point or integer dtype."""

    name: str
    storage: str | np.dtype[Any]  # the dtype that holds its values
    is_float: bool
    precision: int  # significant bits, the hidden one included
    min_exponent: int  # the smallest normal number is 2**min_exponent
    lowest: float
    largest: float  # a Python int for integer formats, so that no bit is lost
    c_type: str = ""
    header: str = ""  # that declares the C type
    safetensors: str = ""  # its name in that format
    torch_storage: str = ""  # the storage class that names it in a .pt file; PyTorch's dtype has the same `name`
    has_infinity: bool = True  # without one, a float that overflows becomes NaN

    @property
    def dtype(self) -> np.dtype[Any]:
        return _numpy_dtype(self.storage)

    @property
    def in_numpy(self) -> bool:
        """Whether NumPy knows it without ml_dtypes. The others are saved to .npy as untyped bytes."""
        return self.name not in _NOT_IN_NUMPY

    @property
    def bits(self) -> int:
        return _NOT_IN_NUMPY.get(self.name) or self.dtype.itemsize * 8

    @property
    def min_quantum(self) -> int:
        """The exponent of the smallest positive number."""
        return self.min_exponent - self.precision + 1 if self.is_float else 0

    @property
    def smallest_normal(self) -> float:
        return float(2.0**self.min_exponent)

    @property
    def unit_roundoff(self) -> float:
        return float(2.0**-self.precision)

    @quiet
    def nearest(self, values: Array) -> Array:
        """Round float64 values once to this floating-point format, and keep them as float64."""
        quantum = np.maximum(np.frexp(values)[1] - self.precision, self.min_quantum)
        rounded = np.ldexp(np.rint(np.ldexp(values, -quantum)), quantum)
        return np.where(np.abs(rounded) > self.largest, rounded * np.inf if self.has_infinity else np.nan, rounded)

    @quiet
    def round(self, values: Array) -> Array:
        """Round once, to nearest with ties to even. Integers that do not fit wrap."""
        # ml_dtypes converts through float32, which would round twice.
        if self.name == "tf32" or (not self.in_numpy and values.dtype == np.float64):
            values = self.nearest(values.astype(np.float64, copy=False))
        return values.astype(self.dtype, copy=False)

    @quiet
    def round_scaled(self, negative: Array, magnitude: Array, exponent: Array | int) -> Array:
        """Round the exact number ±magnitude × 2**exponent, whose magnitude is a uint64, once."""
        one = np.uint64(1)
        drop = np.maximum(np.maximum(bit_length(magnitude) - self.precision, self.min_quantum - exponent), 0)
        # NumPy shifts by 64 or more to zero, which is right for numbers far below the smallest.
        below = np.maximum(drop - 1, 0).astype(np.uint64)
        halves = magnitude >> below
        sticky = magnitude != halves << below
        kept = halves >> one
        kept = kept + ((halves & one) & (sticky | (kept & one)))
        value = np.ldexp(np.where(drop > 0, kept, magnitude).astype(np.float64), exponent + drop)
        return np.asarray(np.where(negative, -value, value), self.dtype)

    def sample(self, values: Array, integer_scale: float) -> Array:
        """Turn generated real numbers into data. Integer formats scale them first, to keep some detail."""
        return self.round(values if self.is_float else np.rint(values * integer_scale).astype(np.int64))

    @quiet
    def ulp(self, values: Array) -> Array:
        """The spacing above each value. Zero takes the smallest step, NaN and infinity the largest."""
        if not self.is_float:
            return np.ones(values.shape)
        size = np.maximum(np.fmin(np.abs(values.astype(np.float64)), self.largest), self.smallest_normal)
        return np.asarray(np.ldexp(1.0, np.frexp(size)[1] - self.precision))

    @quiet
    def patterns(self, values: Array) -> Array:
        """The bits as unsigned integers, with every NaN made the same one."""
        if self.is_float and (nan := np.isnan(values)).any():
            values = np.where(nan, self.dtype.type(np.nan), values)
        return values.view(f"u{self.dtype.itemsize}")


def bit_length(magnitude: Array) -> Array:
    """`int.bit_length` of each uint64."""
    high = magnitude >> np.uint64(32)
    length = np.frexp(np.where(high > 0, high, magnitude).astype(np.float64))[1]
    return np.asarray(length + 32 * (high > 0), dtype=np.int64)


@quiet
def difference(a: Array, b: Array) -> Array:
    """a − b as float64, subtracting before any conversion that could lose low bits."""
    if a.dtype.kind not in "iu" or a.dtype.itemsize < 8:
        return np.asarray(np.subtract(a, b, dtype=np.float64, casting="unsafe"))
    gap = (np.maximum(a, b) - np.minimum(a, b)).astype(np.uint64).astype(np.float64)
    return np.where(a < b, -gap, gap)


def _float(name: str, precision: int, min_exponent: int, *names: str, storage: str = "", largest: float = 0) -> Format:
    """`largest` is given for a format that uses its top exponent for numbers, and so has no infinity."""
    limit = largest or (2 - 2.0 ** (1 - precision)) * 2.0 ** (1 - min_exponent)
    c_type, header, safetensors, torch = names
    limits = (precision, min_exponent, -limit, limit)
    return Format(name, storage or name, True, *limits, c_type, header, safetensors, torch, not largest)


def _integer(name: str, c_type: str, safetensors: str, torch: str) -> Format:
    limits = np.iinfo(name)
    precision = limits.bits - (limits.min < 0)
    return Format(name, name, False, precision, 0, limits.min, limits.max, c_type, "", safetensors, torch)


_NOT_IN_NUMPY = {"bfloat16": 16, "float8_e4m3fn": 8, "float8_e5m2": 8}  # and their bits
FORMATS = {
    fmt.name: fmt
    for fmt in (
        _float("float16", 11, -14, "__half", "cuda_fp16.h", "F16", "HalfStorage"),
        _float("bfloat16", 8, -126, "__nv_bfloat16", "cuda_bf16.h", "BF16", "BFloat16Storage"),
        _float("float32", 24, -126, "float", "", "F32", "FloatStorage"),
        _float("float64", 53, -1022, "double", "", "F64", "DoubleStorage"),
        _float("float8_e4m3fn", 4, -6, "__nv_fp8_e4m3", "cuda_fp8.h", "F8_E4M3", "", largest=448.0),
        _float("float8_e5m2", 3, -14, "__nv_fp8_e5m2", "cuda_fp8.h", "F8_E5M2", ""),
        _float("tf32", 11, -126, "float", "", "", "", storage="float32"),
        _integer("int8", "signed char", "I8", "CharStorage"),
        _integer("int16", "short", "I16", "ShortStorage"),
        _integer("int32", "int", "I32", "IntStorage"),
        _integer("int64", "long long", "I64", "LongStorage"),
        _integer("uint8", "unsigned char", "U8", "ByteStorage"),
        _integer("uint16", "unsigned short", "U16", ""),
        _integer("uint32", "unsigned", "U32", ""),
        _integer("uint64", "unsigned long long", "U64", ""),
        Format("bool", "uint8", False, 1, 0, 0, 1, "bool", "", "BOOL", "BoolStorage"),
    )
}
# Those that the built-in sums can be done in.
DTYPES = {name: FORMATS[name] for name in ("float16", "bfloat16", "float32", "float64", "int32", "int64")}


@cache
def _named(dtype: np.dtype[Any]) -> Format:
    return FORMATS[dtype.name]  # NumPy works a name out anew each time


def format_of(dtype: DTypeLike) -> Format:
    return FORMATS[dtype] if isinstance(dtype, str) and dtype in FORMATS else _named(np.dtype(dtype))
