"""The array that a NumPy formula is given: it computes as an ndarray does, and records each operation.

It is no subclass of ndarray, since `np.asarray` strips a subclass silently. This one is asked, and can refuse.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ulpscope.gpu.checks.formula.arrays import is_inexact, is_real
from ulpscope.gpu.checks.formula.program import ELEMENTWISE, Kind, Rule, Value, mapped
from ulpscope.gpu.checks.formula.tracing import numpy_rules
from ulpscope.gpu.checks.formula.tracing.recorder import Count, Recorder, added_into, cast_rule
from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.arrays import library_of, walk

MOVE = Rule(Kind.MOVE)
_METHODS = """all any argmax argmin argsort choose clip conj conjugate copy cumprod cumsum diagonal dot max mean min
    nonzero prod put ravel repeat round squeeze std sum swapaxes take trace var""".split()  # noqa: SIM905
_FROM_PYTHON = " (vectorized)"  # ends the name of a ufunc from np.frompyfunc
_ATTRIBUTES = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags", "device")


def _native(arg: Any) -> Any:
    if isinstance(arg, Traced):
        return arg.native
    return int(arg) if isinstance(arg, Count) else arg.get() if library_of(arg) == "cupy" else arg


def as_array(arg: Any) -> Any:
    """A list, tuple or range as the array that NumPy would make of it."""
    if not isinstance(arg, list | tuple | range):
        return arg
    if any(isinstance(one, Traced) for one in walk(arg)):
        return np.stack([as_array(one) for one in arg])
    return np.asarray(arg)


def _in_float32(arg: Any) -> Any:
    narrow = isinstance(arg, np.ndarray) and is_real(arg.dtype.name) and arg.itemsize < 4
    return arg.astype(np.float32) if narrow else arg


def _wide_dtype(arg: Any) -> Any:
    """The formula's own casts are neutralised."""
    if isinstance(arg, np.dtype) or (isinstance(arg, type) and issubclass(arg, np.generic | float)):
        name = np.dtype(arg).name
        return np.float64 if is_real(name) else np.complex128 if is_inexact(name) else arg
    return arg


def _with_wide_integers(call: Callable[..., Any], dtype: type, *args: Any, **kwargs: Any) -> Any:
    return call(*(a.astype(dtype) if isinstance(a, np.ndarray) and a.dtype.kind in "iu" else a for a in args), **kwargs)


def _scatter_add(target: Array, index: Any, values: Any, ufunc: np.ufunc = np.add) -> Array:
    result = target.copy()
    ufunc.at(result, index, values)
    return result


def _scattered(start: Array, index: Any, values: Array) -> tuple[Array, Array]:
    return added_into(start, np.arange(start.size).reshape(start.shape)[index], values)


def _run_natively(rule: Rule, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """In the formula's own dtypes where NumPy can, and else in float32."""
    floats = {arg.dtype for arg in walk(args, np.ndarray)}
    if rule.kind is Kind.PRODUCT and floats == {np.dtype(np.float16)} and not kwargs:
        return call(*mapped(_in_float32, args)).astype(np.float16)  # the same sums, a hundred times sooner
    try:
        return call(*args, **kwargs)
    except (TypeError, ValueError):
        if all(dtype.isbuiltin == 1 for dtype in floats):
            raise
        return call(*mapped(_in_float32, args), **kwargs)


def apply(
    recorder: Recorder, name: str, rule: Rule, call: Callable[..., Any], *args: Any, writes: bool = False, **kwargs: Any
) -> Any:
    """Run one operation and record it. With `writes`, it changes its first argument."""

    def recorded(arg: Any) -> Any:
        if isinstance(arg, Traced):
            return arg.value
        plain = arg if isinstance(arg, Count) else _native(arg)
        if isinstance(plain, np.ndarray) and plain.ndim:
            return recorder.leaf(plain, "", from_inputs=False)
        return plain.item() if isinstance(plain, np.ndarray | np.generic) else _wide_dtype(plain)

    if writes and not isinstance(args[0], Traced):
        recorder.escape("writes into an array that it did not make", "Make that array in the formula, with np.zeros.")
    result = _run_natively(rule, call, mapped(_native, args), mapped(_native, kwargs))
    found = [np.asarray(one) for one in walk(result, np.ndarray | np.generic)]
    if not found and not writes:
        return result  # such as a shape
    operands = list(walk(args, Traced))
    results = [(one, next((a.value for a in operands if np.may_share_memory(one, a.native)), None)) for one in found]
    if any(arg.dtype.kind in "iu" for arg in operands) and found:
        if rule.kind in ELEMENTWISE and is_real(found[0].dtype.name) and name != "ldexp":
            call = partial(_with_wide_integers, call, np.float64)
        elif rule.kind is Kind.PRODUCT:  # NumPy would sum int8 products in int8
            call = partial(_with_wide_integers, call, np.int64)
    if isinstance(kwargs.get("dtype"), str):
        kwargs["dtype"] = np.dtype(kwargs["dtype"])
    masks = name == "getitem" and any(arg.dtype == bool for arg in operands[1:])
    sized = masks or name in numpy_rules.SIZED_BY_VALUES or (name == "where" and len(args) == 1)
    target = args[0].value if writes else None
    values = recorder.step(name, rule, call, mapped(recorded, args), mapped(recorded, kwargs), results, target, sized)
    made = iter([Traced(recorder, one, value) for one, value in zip(found, values, strict=True)])
    return mapped(lambda one: next(made) if isinstance(one, np.ndarray | np.generic) else one, result)


def elementwise(recorder: Recorder, name: str, call: Callable[..., Any], *args: Any) -> Any:
    """A Python function of single numbers. Only the rounding of those in `math` is known."""
    rule = Rule(numpy_rules.KINDS.get(name, Kind.FUNCTION) if hasattr(math, name) else Kind.UNKNOWN)
    return apply(recorder, name, rule, lambda *values: np.asarray(call(*values), np.float64), *args)


class Traced(NDArrayOperatorsMixin):
    __array_priority__ = 1000

    def __init__(self, recorder: Recorder, native: Array, value: Value) -> None:
        self.recorder, self.native, self.value = recorder, native, value

    @classmethod
    def of(cls, recorder: Recorder, array: Array, name: str = "") -> Traced:
        return cls(recorder, array.copy(order="K"), recorder.leaf(array, name, from_inputs=bool(name)))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray  # for the formula's own isinstance tests

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        name, call = ufunc.__name__, getattr(ufunc, method)
        args = tuple(arg if (method, position) == ("at", 1) else as_array(arg) for position, arg in enumerate(args))
        if name.endswith(_FROM_PYTHON) and method == "__call__" and ufunc.nout == 1:
            return elementwise(self.recorder, name.removesuffix(_FROM_PYTHON), ufunc, *args)
        if method == "at":
            rule = Rule(Kind.SUM, (0, 2), axes=((2, 0),), scatter=_scattered)
            if name != "add":
                rule = Rule(Kind.MOVE if numpy_rules.KINDS.get(name) is Kind.KINK else Kind.UNKNOWN)
            added = apply(self.recorder, f"{name}.at", rule, partial(_scatter_add, ufunc=ufunc), *args)
            self._store(args[0], added)
            return None
        if method in ("reduce", "accumulate", "reduceat"):
            rule = numpy_rules.reduction_rule(name, method, np.shape(args[0]), kwargs.get("axis", 0))
            if name == "add" and kwargs.get("where", True) is not True:
                args = (np.where(kwargs.pop("where"), args[0], 0),)
            if name == "add" and (initial := kwargs.pop("initial", None)) is not None:
                return self._store(out and out[0], call(*args, **kwargs) + initial)
        elif ufunc.signature:
            rule = numpy_rules.function_rule(name, args, kwargs)
        else:
            squares = name == "power" and isinstance(args[1], int | float) and args[1] == 2
            if squares:
                name, call, args = "square", np.square, args[:1]
            rule = Rule(numpy_rules.KINDS.get(name, Kind.FUNCTION))
        where = kwargs.pop("where", True) if method == "__call__" else True
        result = apply(self.recorder, name, rule, call, *args, **kwargs)
        if not out or (out[0] is args[0] and not out[0].ndim):
            return result  # `total += x` gives a scalar a new value, and changes no other
        return self._store(out[0], result if where is True else np.where(where, result, out[0]))

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = function.__name__
        args, kwargs = numpy_rules.canonical_arguments(function, args, kwargs)
        out = kwargs.pop("out", None)
        if name in numpy_rules.WRITERS:
            return apply(self.recorder, name, MOVE, function, *args, writes=True, **kwargs)
        operands = numpy_rules.operand_positions(name, args)
        args = tuple(as_array(arg) if position in operands else arg for position, arg in enumerate(args))
        result = numpy_rules.COMPOUND[name](*args, **kwargs) if name in numpy_rules.COMPOUND else NotImplemented
        if result is NotImplemented:
            result = apply(
                self.recorder, name, numpy_rules.function_rule(name, args, kwargs), function, *args, **kwargs
            )
        return self._store(out, result)

    def _store(self, target: Any, result: Any) -> Any:
        if target is None:
            return result
        apply(self.recorder, "setitem", MOVE, operator.setitem, target, ..., _fitted(result, target), writes=True)
        return target

    def _move(self, name: str, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return apply(self.recorder, name, MOVE, call, self, *args, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        return self._move("getitem", operator.getitem, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        self._move("setitem", operator.setitem, index, _fitted(values, self), writes=True)

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        dtype = np.dtype(dtype)
        return apply(self.recorder, "astype", cast_rule(self.value, dtype.name), np.ndarray.astype, self, dtype)

    def view(self, dtype: Any = None) -> Any:
        if dtype is None or dtype is np.ndarray or np.dtype(dtype) == self.dtype:
            return self[...]
        if {self.dtype.name, np.dtype(dtype).name} in ({"complex64", "float32"}, {"complex128", "float64"}):
            return self._move("view", lambda parts, other: np.array(parts, order="C").view(other), np.dtype(dtype))
        if is_inexact(self.value.dtype):
            self.recorder.escape("reads the bits of a float", "Use arithmetic, or astype, instead of view.")
        return self._move("view", lambda bits: bits.view(dtype).copy())

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.sort(self, *args, **kwargs)

    def get(self) -> Any:
        """As CuPy's arrays have."""
        return self.copy()

    def __getattr__(self, name: str) -> Any:
        if name in _ATTRIBUTES:
            return getattr(self.native, name)
        if name in _METHODS:
            return partial(getattr(np, name), self)
        if name in ("reshape", "transpose", "flatten"):
            return partial(self._move, name, getattr(np.ndarray, name))
        if name in ("T", "mT", "real", "imag"):
            return self._move(name, operator.attrgetter(name))
        if name in ("tolist", "tobytes", "ctypes", "data", "flat", "__dlpack__"):
            return getattr(self._plain(f"takes an array's .{name}"), name)
        raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r} that can be traced")

    def _plain(self, how: str) -> Array:
        if is_inexact(self.value.dtype) and self.value.storage.from_inputs:
            remedy = "Use NumPy's own functions and operators, np.stack for a list of arrays, and astype for casts."
            self.recorder.escape(how, remedy)
        return self.native.copy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self._plain("hands an array to code that converts it"), dtype)

    def item(self, *index: Any) -> Any:
        self.recorder.read_number(self.value)
        return self.native.item(*index)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.native.item())

    def __index__(self) -> int:
        return operator.index(self.native)

    def __bool__(self) -> bool:
        return bool(self.native)

    def __len__(self) -> int:
        return len(self.native)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return repr(self.native)

    def __format__(self, spec: str) -> str:
        return format(self.native, spec)

    def __copy__(self, _: Any = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__


def _fitted(values: Any, target: Any) -> Any:
    """With the cast that storing them implies."""
    return values.astype(target.dtype) if isinstance(values, Traced) and values.dtype != target.dtype else values
