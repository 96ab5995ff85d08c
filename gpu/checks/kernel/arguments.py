"""Checks the launch's arguments against the kernel's signature, and makes their values on the host."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ulpscope.gpu.checks.kernel.cuda_source.compile import KernelParameter
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import FORMATS, Array, format_of, quiet
from ulpscope.gpu.io.readers import DTYPE_NAMES, ReadOptions, read_outputs
from ulpscope.gpu.io.readers.opening import TYPED_SUFFIXES
from ulpscope.gpu.memory import require_memory
from ulpscope.gpu.request import Argument, KernelLaunch


@dataclass(frozen=True, eq=False)
class BoundArgument:
    """A buffer's first contents, or a scalar's bytes."""

    name: str
    role: str | None
    values: Array
    slot: KernelParameter

    def by_value(self, address: int) -> Array:
        """The bytes of a PyTorch accessor of this buffer."""
        assert self.slot.accessor
        strides = [stride // self.values.itemsize for stride in self.values.strides]
        layout = np.array([*self.values.shape, *strides], f"i{self.slot.accessor[1]}")
        return np.frombuffer(np.int64(address).tobytes() + layout.tobytes(), np.uint8)


def _dtype(argument: Argument, slot: KernelParameter) -> np.dtype[Any]:
    if argument.dtype and argument.dtype not in DTYPE_NAMES:
        raise InputError(f"{argument.name} has the unknown dtype {argument.dtype!r}.", DTYPE_NAMES)
    if not (name := argument.dtype or slot.dtype):
        raise InputError(
            f"`{slot.declared}` is not of a plain number type. Give {argument.name} the dtype of its parts."
        )
    if slot.dtype and name != slot.dtype:
        raise InputError(f"{argument.name} is given as {name}, but `{slot.declared}` takes {slot.dtype}.")
    return np.dtype(bool) if name == "bool" else FORMATS[name].dtype


@quiet
def _scalar(argument: Argument, slot: KernelParameter) -> Array:
    assert argument.value is not None
    dtype, given = _dtype(argument, slot), argument.value if isinstance(argument.value, tuple) else (argument.value,)
    parts = [float(str(part)) if isinstance(part, str) or abs(part) > 2**64 else part for part in given]
    fmt = format_of(dtype)
    if len(parts) * dtype.itemsize != slot.size:
        raise InputError(f"`{slot.declared}` takes {slot.size} bytes, not {len(parts)} of {dtype.name}.")
    if not fmt.is_float and not all(fmt.lowest <= part <= fmt.largest and part == int(part) for part in parts):
        allowed = f"whole numbers from {fmt.lowest:,} to {fmt.largest:,}"
        raise InputError(f"{argument.name} cannot be {argument.value}: `{slot.declared}` takes {allowed}.")
    return fmt.round(np.array(parts, np.float64)) if fmt.is_float else np.array([int(part) for part in parts], dtype)


def _from_file(argument: Argument, path: str, slot: KernelParameter, dtype: np.dtype[Any]) -> Array:
    try:
        arrays = read_outputs(path)[0] if path.lower().endswith(TYPED_SUFFIXES) else None
    except InputError:
        if dtype.name != "bfloat16":  # which NumPy saves untyped
            raise
        arrays = None
    arrays = arrays or read_outputs(path, ReadOptions(dtype.name, argument.shape))[0]
    if len(arrays) > 1 and argument.name not in arrays:
        raise InputError(f"{path} holds {', '.join(arrays)}, and none of them is named {argument.name}.")
    stored = arrays.get(argument.name) or next(iter(arrays.values()))
    if stored.dtype != dtype:
        raise InputError(
            f"{path} holds {stored.dtype}, but `{slot.declared}` takes {dtype}. A kernel does not convert."
        )
    if not stored.is_packed():
        raise InputError(f"{path} is not contiguous in C order, and a kernel ignores strides. Save a contiguous copy.")
    if not stored.size or math.prod(argument.shape or stored.shape) != stored.size:
        raise InputError(f"{path} has shape {stored.shape}, but {argument.name} is to have shape {argument.shape}.")
    return stored.read().reshape(argument.shape or stored.shape)


@quiet
def _generated(argument: Argument, dtype: np.dtype[Any], rng: np.random.Generator) -> Array:
    shape, fmt, (kind, *limits) = argument.shape or (), format_of(dtype), argument.contents.split()
    require_memory(32 * math.prod(shape), f"The buffer {argument.name}")
    try:
        low, high = map(float, limits) if limits else (0, 1 if fmt.is_float else min(256, fmt.largest + 1))
    except ValueError:
        low = high = math.nan
    if (limits and kind != "uniform") or not -1e300 < low < high < 1e300:
        raise InputError(
            f"{argument.name} cannot hold {argument.contents!r}. A range is written as `uniform LOW HIGH`."
        )
    makers: dict[str, Callable[[], Array]] = {
        "zeros": lambda: np.zeros(shape),
        "ones": lambda: np.ones(shape),
        "ramp": lambda: np.arange(math.prod(shape), dtype=np.float64).reshape(shape),
        "uniform": lambda: rng.uniform(low, high, shape),
        "normal": lambda: rng.standard_normal(shape),
    }
    values = makers[kind]()
    return fmt.round(values) if fmt.is_float else np.floor(values).astype(np.int64).astype(dtype)


def bind(launch: KernelLaunch, slots: tuple[KernelParameter, ...]) -> list[BoundArgument]:
    """In the kernel's order, and then the variables that the launch fills."""
    given = {argument.name: argument for argument in launch.arguments}
    if set(given) != {slot.name for slot in slots}:
        taken = ", ".join(slot.name for slot in slots if not slot.symbol)
        raise InputError(f"{launch.kernel} takes ({taken}), but the launch gives ({', '.join(given)}).")
    bound = []
    for number, slot in enumerate(slots):
        argument = given[slot.name]
        if slot.pointer != bool(argument.role):
            needs = "a buffer, with a role" if slot.pointer else "a scalar, with a value"
            raise InputError(f"`{slot.declared}` takes {needs}.")
        if slot.const and slot.pointer and argument.role != "input":
            raise InputError(f"`{slot.declared}` is const, so {slot.name} can only be an input.")
        if slot.symbol and slot.pointer and argument.role != "input":
            raise InputError(f"`{slot.declared}` is no parameter, so {slot.name} can only be an input.")
        if not slot.pointer:
            values = _scalar(argument, slot)
        elif argument.file:
            values = _from_file(argument, argument.file, slot, _dtype(argument, slot))
        else:
            values = _generated(argument, _dtype(argument, slot), np.random.default_rng([launch.seed, number]))
        if slot.symbol and values.nbytes > slot.nbytes:
            raise InputError(f"`{slot.declared}` holds {slot.nbytes // values.itemsize:,} values, not {values.size:,}.")
        if slot.accessor and values.ndim != slot.accessor[0]:
            raise InputError(f"`{slot.declared}` needs a shape of {slot.accessor[0]} sides, not {values.shape}.")
        bound.append(BoundArgument(slot.name, argument.role, values, slot))
    return bound
