"""Traces a NumPy formula. The arrays that it makes with np.zeros, np.asarray and so on are traced too."""

from __future__ import annotations

import dis
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from ulpscope.gpu.checks.formula.arrays import is_inexact, precision_of, widen
from ulpscope.gpu.checks.formula.program import Value
from ulpscope.gpu.checks.formula.tracing.numpy_array import MOVE, Traced, apply, as_array, elementwise
from ulpscope.gpu.checks.formula.tracing.numpy_rules import SCIPY
from ulpscope.gpu.checks.formula.tracing.recorder import Recorder, call_formula
from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.arrays import Bits, library_of, to_float64, walk
from ulpscope.gpu.io.process.interpreter import is_library

_MAKERS = ("zeros", "ones", "empty", "full", "arange", "linspace", "eye")
_CONVERTERS = ("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray")
_AS_STRIDED = stride_tricks.as_strided
_VECTORIZED = np.vectorize.__call__
_one_at_a_time = threading.RLock()  # NumPy's names are shared by all threads


@lru_cache(maxsize=256)
def _names_by_line(code: CodeType) -> dict[int | None, set[str]]:
    starts, line = dict(dis.findlinestarts(code)), None
    names: dict[int | None, set[str]] = defaultdict(set)
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset, line)
        if instruction.opname.startswith("LOAD") and isinstance(instruction.argval, str):
            names[line].add(instruction.argval)
    return names


def _strided(array: Array, shape: Any, steps: list[int], layout: list[int]) -> Array:
    """`as_strided`, with strides in elements. The array is first laid out as it was when they were worked out."""
    if [stride // array.itemsize for stride in array.strides] != layout:
        room = np.zeros(
            1 + sum((length - 1) * step for length, step in zip(array.shape, layout, strict=True)), array.dtype
        )
        array, values = _AS_STRIDED(room, array.shape, [step * array.itemsize for step in layout]), array
        array[...] = values
    return _AS_STRIDED(array, shape, [step * array.itemsize for step in steps], writeable=False)


def _vectorized(function: Any, *args: Any, **kwargs: Any) -> Any:
    traced = next((arg for arg in args if isinstance(arg, Traced)), None)
    if traced is None or kwargs or function.signature:
        return _VECTORIZED(function, *args, **kwargs)
    name = getattr(function.pyfunc, "__name__", "vectorize")
    return elementwise(traced.recorder, name, np.vectorize(function.pyfunc, [float]), *args)


def _written_out(name: str, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    is_plain = args and isinstance(args[0], Traced) and len(args) < 3 and kwargs.keys() <= {"axis", "keepdims"}
    return (SCIPY[name] if is_plain else original)(*args, **kwargs)


class NumpyTracer(Recorder):
    def wrap(self, value: Any, name: str) -> Any:
        if isinstance(value, Bits):  # of a format that NumPy may lack here, so the formula sees float32
            traced = Traced.of(self, to_float64(value).astype(np.float32), name)
            traced.value.dtype, traced.value.storage.precision = value.dtype, precision_of(value.dtype)
            return traced
        library = library_of(value)
        if not library:
            return value
        return Traced.of(self, np.asarray(value.get() if library in ("cupy", "pyopencl") else value), name)

    def result(self, returned: Any) -> tuple[Value, Array] | None:
        return (returned.value, returned.native) if isinstance(returned, Traced) else None

    @staticmethod
    def conform(result: Any, value: Value) -> Array:
        return np.asarray(widen(result))

    def run(self, formula: Callable[..., Any], inputs: tuple[Any, ...] | dict[str, Any]) -> Any:
        with _one_at_a_time, self._replacing(formula):
            return call_formula(formula, inputs)

    def _make(self, make: Callable[..., Array], *args: Any, **kwargs: Any) -> Any:
        if make.__name__ == "full" and len(args) > 1 and isinstance(args[1], Traced):
            filled = Traced.of(
                self, np.zeros(args[0], args[2] if len(args) > 2 else kwargs.get("dtype", args[1].dtype))
            )
            filled[...] = args[1]
            return filled
        made = make(*args, **kwargs)
        if not isinstance(made, np.ndarray) or not (made.dtype.kind in "biu" or is_inexact(made.dtype.name)):
            return made
        if make.__name__ == "empty":
            made[...] = 0
        traced = Traced.of(self, made)
        if make.__name__ in ("zeros", "ones", "empty", "eye"):
            traced.value.storage.precision = 1
        return traced

    def _convert(self, convert: Callable[..., Array], source: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(one, Traced) for one in walk(source)):
            return convert(source, dtype, *args, **kwargs)
        source = as_array(source)
        source = source if dtype is None or dtype == source.dtype else source.astype(dtype)
        return apply(self, convert.__name__, MOVE, convert, source, **kwargs)

    def _as_strided(
        self, original: Callable[..., Array], x: Any, shape: Any = None, strides: Any = None, **more: Any
    ) -> Any:
        if not isinstance(x, Traced):
            return original(x, shape, strides, **more)
        steps, layout = ([stride // x.itemsize for stride in one] for one in (strides or x.strides, x.strides))
        if min(layout, default=0) < 0 or not (x.flags.c_contiguous or x.flags.f_contiguous):
            self.escape("gives as_strided an array with gaps", "Use sliding_window_view.")
        return apply(self, "as_strided", MOVE, _strided, x, shape or x.shape, steps, layout)

    @contextmanager
    def _replacing(self, formula: Callable[..., Any]) -> Iterator[None]:
        """The replacements act only for the user's own code on this thread, and only until the formula returns."""
        thread: int | None = threading.get_ident()
        aliases: dict[int, set[str]] = defaultdict(set)

        def replacement(handle: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
            def replaced(*args: Any, **kwargs: Any) -> Any:
                caller = sys._getframe(1)
                mine = threading.get_ident() == thread and not is_library(caller.f_code.co_filename)
                # Compiled code, such as np.random's, has no frame, and would pass for the line that called it.
                mine = mine and not aliases[id(original)].isdisjoint(_names_by_line(caller.f_code)[caller.f_lineno])
                return handle(original, *args, **kwargs) if mine else original(*args, **kwargs)

            return replaced

        places: list[tuple[Any, str, Callable[..., Any]]] = [(np, name, self._make) for name in _MAKERS]
        places += [(np, name, self._convert) for name in _CONVERTERS]
        if special := sys.modules.get("scipy.special"):
            places += [(special, name, partial(_written_out, name)) for name in SCIPY]
        swaps: dict[int, Any] = {id(sys.modules["cupy"]): np} if sys.modules.get("cupy") else {}
        with ExitStack() as stack:
            stack.callback(setattr, np.vectorize, "__call__", _VECTORIZED)
            np.vectorize.__call__ = _vectorized  # type: ignore[method-assign]
            for module, name, handle in (*places, (stride_tricks, "as_strided", self._as_strided)):
                original = getattr(module, name)
                aliases[id(original)].add(name)
                swaps[id(original)] = replacement(handle, original)
                stack.callback(setattr, module, name, original)
                setattr(module, name, swaps[id(original)])
            # Names that the formula's module imported for itself; CuPy's functions give way to NumPy's.
            names = getattr(formula.func if isinstance(formula, partial) else formula, "__globals__", {})
            for name, value in list(names.items()):
                if id(value) in swaps:
                    stack.callback(names.__setitem__, name, value)
                    names[name] = swaps[id(value)]
                    aliases[id(value)].add(name)
            try:
                yield
            finally:
                thread = None
