"""The one converter from NumPy, CuPy, PyTorch, JAX and pyopencl arrays. It also runs in the user's own interpreter."""

import sys
from array import ArrayType
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import FORMATS, Array, quiet

SOLE_OUTPUT = "result"
_MOST_NAMED = 5
_LIBRARIES = {
    "numpy.ndarray": "numpy",
    "torch.Tensor": "torch",
    "cupy.ndarray": "cupy",
    "pyopencl.array.Array": "pyopencl",
}


class Values(Protocol):
    """One array of one run, in memory or in a file."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def resolution(self) -> float | None:
        """For a rounded print-out, how far its digits may be from the bits."""

    @property
    def elided(self) -> bool: ...
    def read(self, start: int = 0, stop: int | None = None) -> Array: ...


@dataclass(frozen=True, eq=False)
class HostArray:
    """Values in memory."""

    array: Array
    resolution = None
    elided = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        return self.array.reshape(-1)[start:stop]


@dataclass(frozen=True, eq=False)
class CudaArray:
    """A row-major CuPy array or CUDA tensor. Reading it copies to the host."""

    array: Any
    resolution = None
    elided = False

    @classmethod
    def copy_of(cls, array: Any) -> "CudaArray":
        """It waits for the whole device, since the array may still be being written on another stream."""
        if library_of(array) == "torch":
            (torch := sys.modules["torch"]).cuda.synchronize(array.device)
            return cls(array.detach().clone(memory_format=torch.contiguous_format))
        with array.device as device:
            device.synchronize()
            return cls(array.view(f"u{array.itemsize}").copy("C").view(array.dtype))  # CuPy may flush floats

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return FORMATS[dtype_name(self.array)].dtype

    @property
    def address(self) -> int:
        return int(self.array.data_ptr() if library_of(self.array) == "torch" else self.array.data.ptr)

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        return to_host(self.array.reshape(-1)[start:stop])


def gpu_of(array: Any) -> int | None:
    """The number of the CUDA device that holds a CuPy array or a dense tensor."""
    if (library := library_of(array)) == "torch":
        return int(array.get_device()) if array.is_cuda and str(array.layout) == "torch.strided" else None
    return int(array.device.id) if library == "cupy" else None


@dataclass(frozen=True, eq=False)
class Bits:
    """An array as `host_bits` gives it. The functions here take one wherever they take an array."""

    bits: Array
    dtype: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bits.shape


def library_of(value: object) -> str:
    """One of "torch", "cupy", "jax", "pyopencl" and "numpy", or "". None of them is imported to find out."""
    for kind in type(value).__mro__:  # by name, since torch.compile fails on code that reads sys.modules
        if library := _LIBRARIES.get(f"{kind.__module__}.{kind.__name__}"):
            return library
    return "jax" * isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def dtype_name(array: Any) -> str:
    """As in FORMATS, whatever the library."""
    return str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")


def host_bits(value: Any, name: str = SOLE_OUTPUT) -> tuple[Array, str]:
    """The values on the host, and their format's name. A format that NumPy lacks comes as unsigned integers.

    An array that is on the host already is not copied. For any other, the whole device is waited for, since the array
    may still be being written on another stream.
    """
    if isinstance(value, Bits):
        return value.bits, value.dtype
    if value is None:
        raise InputError("It returned nothing (NoneType). If it works in place, return the array that it writes.")
    library, dtype = library_of(value), ""
    try:
        if library == "torch":
            torch = sys.modules["torch"]
            if value.is_cuda:
                torch.cuda.synchronize(value.device)
            value = value.detach().to_dense().cpu().resolve_conj().resolve_neg()
            if (fmt := FORMATS.get(dtype := dtype_name(value))) and not fmt.in_numpy:
                value = value.view(getattr(torch, f"int{fmt.bits}"))
        elif library == "cupy":
            value.device.synchronize()
        array = np.asarray(value.get() if library in ("cupy", "pyopencl") else value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The output {name!r} cannot be read as an array: {error}") from error
    if not (fmt := FORMATS.get(dtype or array.dtype.name)):
        what = f"holds {array.dtype} values" if hasattr(value, "dtype") else f"is of type {type(value).__name__}"
        raise InputError(f"The output {name!r} {what}. Allowed: arrays and scalars of floats, integers or bools.")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array if fmt.in_numpy else array.view(f"u{array.itemsize}"), fmt.name


def from_bits(bits: Array, dtype: str) -> Array:
    """The inverse of `host_bits`. It needs ml_dtypes for a format that NumPy lacks."""
    return bits.view(bool if dtype == "bool" else FORMATS[dtype].dtype)


def to_host(value: Any, name: str = SOLE_OUTPUT) -> Array:
    """A NumPy array of the same dtype, which may share the value's memory."""
    return from_bits(*host_bits(value, name))


def to_torch(value: Any) -> Any:
    """A CPU tensor of the same dtype, with memory of its own."""
    torch, (bits, dtype) = import_module("torch"), host_bits(value)
    return torch.from_numpy(bits.copy().view(f"i{bits.itemsize}")).view(getattr(torch, dtype))


@quiet
def to_float64(value: Any) -> Array:
    """A new NumPy array. It needs no ml_dtypes."""
    bits, dtype = host_bits(value)
    if FORMATS[dtype].in_numpy:
        return from_bits(bits, dtype).astype(np.float64)
    if dtype == "float8_e4m3fn":  # as float16, whose exponent is a bit longer and has a bias larger by 8
        half = ((bits & 0x80).astype(np.uint16) * np.uint16(256)) | ((bits & 0x7F).astype(np.uint16) * np.uint16(128))
        return np.where(bits & 0x7F == 0x7F, np.nan, np.asarray(half, np.uint16).view(np.float16).astype(float) * 256)
    wide = np.array(bits, f"u{2 * bits.itemsize}")  # the others are the upper half of a float32 or a float16
    wide <<= wide.dtype.type(8 * bits.itemsize)
    return wide.view(f"f{wide.itemsize}").astype(np.float64)


def walk(nested: Any, kind: Any = object) -> Iterator[Any]:
    """The instances of `kind` in nested tuples, lists and dicts."""
    if isinstance(nested, tuple | list | dict):
        for member in nested.values() if isinstance(nested, dict) else nested:
            yield from walk(member, kind)
    elif isinstance(nested, kind):
        yield nested


def _is_numbers(value: Any) -> bool:
    """A list of plain numbers, at any depth, is one array and not many outputs."""
    return isinstance(value, int | float | np.generic) or (isinstance(value, list) and all(map(_is_numbers, value)))


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        members = list(value.items())
    elif not name and is_dataclass(value) and not _is_array(value):
        members = [(field.name, getattr(value, field.name)) for field in fields(value)]
    elif isinstance(value, tuple | list) and not _is_numbers(value):
        members = list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    else:
        yield name or SOLE_OUTPUT, value
        return
    for key, member in members:
        if member is not None:  # such as a gradient that was not asked for
            yield from _leaves(member, f"{name}.{key}" if name else str(key))


def _is_array(value: Any) -> bool:
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return dtype_name(value) in FORMATS
    return _is_numbers(value) or hasattr(value, "__array__") or isinstance(value, ArrayType | memoryview | range)


def flatten(value: Any, notes: list[str] | None = None) -> dict[str, Any]:
    """Name the arrays and numbers in a nested result, without copying or moving them. The rest is named in a note."""
    arrays, others = {}, []
    for name, leaf in _leaves(value, ""):
        if name in arrays:
            raise InputError(f"Two outputs are both named {name!r}.")
        if _is_array(leaf):
            arrays[name] = leaf
        else:
            others.append(f"{name} ({dtype_name(leaf) if library_of(leaf) else type(leaf).__name__})")
    more = f" and {len(others) - _MOST_NAMED:,} more" * (len(others) > _MOST_NAMED)
    note = f"Passed over, as they are not arrays of real numbers: {', '.join(others[:_MOST_NAMED])}{more}."
    if others and notes is not None and note not in notes:
        notes.append(note)
    return arrays


def output_bits(value: Any, notes: list[str] | None = None) -> dict[str, Bits]:
    """What a function returned, as named arrays on the host."""
    if not (arrays := flatten(value, notes) or dict(_leaves(value, ""))):  # for which `host_bits` says what is wrong
        raise InputError("There is no array in what was returned.")
    return {name: Bits(*host_bits(array, name)) for name, array in arrays.items()}


def copy_outputs(value: Any, notes: list[str] | None = None) -> dict[str, HostArray]:
    """Likewise, as copies that later calls cannot change."""
    return {name: HostArray(to_host(bits).copy()) for name, bits in output_bits(value, notes).items()}
