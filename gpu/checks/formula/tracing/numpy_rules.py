"""How NumPy's functions round, and the compound ones written out in simpler ones."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ulpscope.gpu.checks.formula.program import Kind, Rule
from ulpscope.gpu.checks.formula.tracing.recorder import Count, axis_sum

_NAMES = {
    Kind.MOVE: """negative positive conjugate copysign isnan isinf isfinite amax amin max min nanmax nanmin append
        array_split atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_to choose column_stack compress
        concatenate copy delete diag diagflat diagonal dsplit dstack expand_dims extract flip fliplr flipud full_like
        hsplit hstack imag insert matrix_transpose meshgrid moveaxis nan_to_num ones_like pad ravel real repeat reshape
        resize roll rollaxis rot90 select sliding_window_view sort partition split squeeze stack swapaxes take
        take_along_axis tile transpose tril triu unstack vsplit vstack where zeros_like isneginf isposinf unique""",
    Kind.KINK: "absolute fabs maximum minimum fmax fmin clip",
    Kind.ADD: "add subtract",
    Kind.MULTIPLY: "multiply square ldexp outer kron diff",
    Kind.FUNCTION: "sinc i0 angle",
    Kind.JUMP: "floor ceil rint trunc fix round around sign heaviside remainder fmod floor_divide divmod modf frexp",
    Kind.ORDER: "argmax argmin argsort argpartition nanargmax nanargmin",
    Kind.FOURIER: "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn",
}
KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()} | dict.fromkeys(
    ("fftshift", "ifftshift"), Kind.MOVE
)
WRITERS = ("copyto", "put", "put_along_axis", "putmask", "place", "fill_diagonal")  # into their first argument
SIZED_BY_VALUES = ("nonzero", "flatnonzero", "argwhere", "compress", "extract", "unique")
_OPERAND_NAMES = {
    **dict.fromkeys(("dot", "inner", "vdot", "vecdot", "matmul", "tensordot", "outer", "kron"), ("a", "b")),
    **dict.fromkeys(("convolve", "correlate"), ("a", "v")),
    "bincount": ("x", "weights"),
}
_REDUCTIONS = ("sum", "prod", "cumsum", "cumprod", "mean", "var", "std", "nansum", "nanmean", "average")


def canonical_arguments(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A product's operands by position, and a reduction's options by name."""
    name, kwargs = function.__name__, dict(kwargs)
    if name in _REDUCTIONS and len(args) > 2:
        return args[:1], kwargs | dict(list(zip(inspect.signature(function).parameters, args, strict=False))[1:])
    return args + tuple(kwargs.pop(key) for key in _OPERAND_NAMES.get(name, ())[len(args) :] if key in kwargs), kwargs


def operand_positions(name: str, args: tuple[Any, ...]) -> range:
    """The arguments that a function multiplies or sums, where a list means an array."""
    if name == "einsum":
        return range(1, len(args)) if isinstance(args[0], str) else range(0, len(args) - 1, 2)
    return range(len(_OPERAND_NAMES.get(name, ())))


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    return tuple(int(one) % ndim for one in np.atleast_1d(axis)) if ndim else ()


def reduction_rule(ufunc: str, method: str, shape: tuple[int, ...], axis: Any) -> Rule:
    axes = axes_of(axis, len(shape))
    if ufunc == "add" and method == "reduce":
        return axis_sum(shape, axes)
    if ufunc == "add":
        running = method == "accumulate"
        return Rule(Kind.SUM, (0,), 0, ((0, axes[0]),) if running else (), running)
    if ufunc in ("multiply", "logaddexp"):
        return Rule(Kind.CHAIN, terms=math.prod(shape[one] for one in axes))
    return Rule(Kind.MOVE if KINDS.get(ufunc) is Kind.KINK else Kind.UNKNOWN)


def _einsum_rule(args: tuple[Any, ...]) -> Rule:
    operands = tuple(operand_positions("einsum", args))
    if not isinstance(args[0], str):
        return Rule(Kind.PRODUCT, operands)
    inputs, arrow, output = args[0].replace(" ", "").partition("->")
    axes: dict[str, tuple[int, int]] = {}
    lengths: dict[str, int] = {}
    for position, letters in enumerate(inputs.split(","), 1):
        before, _, after = letters.partition("...")
        shape = np.shape(args[position])
        for axis, letter in (*enumerate(before), *enumerate(after, len(shape) - len(after))):
            if (letter not in output if arrow else inputs.count(letter) > 1) and shape[axis] > lengths.get(letter, 0):
                axes[letter], lengths[letter] = (position, axis), shape[axis]
    return Rule(Kind.PRODUCT, operands, math.prod(lengths.values()), tuple(axes.values()))


def function_rule(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rule:
    if name == "einsum":
        return _einsum_rule(args)
    if name in ("matmul", "dot", "inner", "vecdot", "matvec") and "axis" not in kwargs:
        shape = np.shape(args[0])
        if shape and np.ndim(args[1]):
            return Rule(Kind.PRODUCT, (0, 1), max(shape[-1], 1), ((0, len(shape) - 1),))
        return Rule(Kind.MULTIPLY)
    if name == "tensordot":
        over, ndim = args[2] if len(args) > 2 else kwargs.get("axes", 2), np.ndim(args[0])
        axes = axes_of(range(ndim - over, ndim) if isinstance(over, int | np.integer) else over[0], ndim)
        return Rule(Kind.PRODUCT, (0, 1), math.prod(args[0].shape[a] for a in axes), tuple((0, a) for a in axes))
    if name in ("convolve", "correlate"):
        return Rule(Kind.PRODUCT, (0, 1), axes=((1, 0),))
    if name in ("vdot", "vecdot", "vecmat"):
        return Rule(Kind.PRODUCT, (0, 1))
    if name == "bincount" and len(args) > 1 and args[1] is not None:
        return Rule(Kind.SUM, (1,), axes=((1, 0),), scatter=lambda index, weights, *_: (index, weights))
    if name == "pad" and (args[2] if len(args) > 2 else kwargs.get("mode")) in ("mean", "median", "linear_ramp"):
        return Rule(Kind.UNKNOWN)
    return Rule(KINDS.get(name, Kind.UNKNOWN))


def _reduce(ufunc: np.ufunc) -> Callable[..., Any]:
    def reduce(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, **more: Any) -> Any:
        return ufunc.reduce(a, axis=axis, dtype=dtype, keepdims=keepdims, **more)

    return reduce


def _accumulate(ufunc: np.ufunc) -> Callable[..., Any]:
    def accumulate(a: Any, axis: Any = None, dtype: Any = None) -> Any:
        return ufunc.accumulate(a.ravel() if axis is None else a, axis=axis or 0, dtype=dtype)

    return accumulate


def _count(a: Any, axis: Any, keepdims: bool, where: Any, less: float = 0) -> Any:
    if where is True and not a.value.storage.ragged:
        count = math.prod(a.shape[one] for one in axes_of(axis, a.ndim)) - less
        return Count(count) if count == int(count) else count
    return (np.ones_like(a, dtype=np.int64) * where).sum(axis, keepdims=keepdims) - less


def _mean(
    a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, where: Any = True, less: float = 0
) -> Any:
    half = dtype is None and a.dtype == np.float16  # NumPy averages it in float32
    total = (a if where is True else np.where(where, a, 0)).sum(axis, np.float32 if half else dtype, keepdims=keepdims)
    mean = total / _count(a, axis, keepdims, where, less)
    return mean.astype(np.float16) if half else mean


def _var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: float = 0,
) -> Any:
    deviation = a - (_mean(a, axis, dtype, True, where) if mean is None else mean)
    deviation = abs(deviation) if a.dtype.kind == "c" else deviation
    return _mean(deviation * deviation, axis, dtype, keepdims, where, ddof or correction)


def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, keepdims: bool = False) -> Any:
    if weights is None:
        return NotImplemented if returned else _mean(a, axis, keepdims=keepdims)
    if np.ndim(weights) != np.ndim(a):
        weights = np.reshape(weights, [-1 if one == axis % a.ndim else 1 for one in range(a.ndim)])
    total = np.sum(weights, axis, keepdims=keepdims)
    average = (a * weights).sum(axis, keepdims=keepdims) / total
    return (average, np.broadcast_to(total, average.shape)) if returned else average


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "fro") and len(axes_of(axis, x.ndim)) > 1:
        return NotImplemented
    if ord in (None, "fro", 2):
        size = abs(x) if x.dtype.kind == "c" else x
        return np.sqrt((size * size).sum(axis, keepdims=keepdims))
    if ord in (np.inf, 1):
        return (abs(x).sum if ord == 1 else abs(x).max)(axis, keepdims=keepdims)
    return (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord) if ord > 0 else NotImplemented


def _along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(arr, axis, -1)
    results = np.stack([func1d(row, *args, **kwargs) for row in rows.reshape(-1, rows.shape[-1])])
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    return np.moveaxis(results, -1, axis) if results.ndim == arr.ndim else results


def _polyval(p: Any, x: Any) -> Any:
    result = np.zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result


def _softmax(x: Any, axis: Any = None) -> Any:
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def _logsumexp(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    top = a.max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    total = np.log(np.exp(a - top).sum(axis, keepdims=True)) + top
    return total if keepdims else np.squeeze(total, axis)


# Those of scipy.special that are no ufuncs, and would convert their argument.
SCIPY: dict[str, Callable[..., Any]] = {
    "softmax": _softmax,
    "logsumexp": _logsumexp,
    "log_softmax": lambda x, axis=None: x - _logsumexp(x, axis, keepdims=True),
}
COMPOUND: dict[str, Callable[..., Any]] = {
    "sum": _reduce(np.add),
    "prod": _reduce(np.multiply),
    "cumsum": _accumulate(np.add),
    "cumprod": _accumulate(np.multiply),
    "mean": _mean,
    "var": _var,
    "std": lambda *args, **kwargs: np.sqrt(_var(*args, **kwargs)),
    "average": _average,
    "norm": _norm,
    "vector_norm": lambda x, axis=None, keepdims=False, ord=2: _norm(x, ord, axis, keepdims),
    "nansum": lambda a, *args, **kwargs: np.where(np.isnan(a), 0, a).sum(*args, **kwargs),
    "nanmean": lambda a, axis=None, dtype=None, keepdims=False: _mean(a, axis, dtype, keepdims, ~np.isnan(a)),
    "trace": lambda a, offset=0, axis1=0, axis2=1, dtype=None: np.diagonal(a, offset, axis1, axis2).sum(-1, dtype),
    "empty_like": lambda *args, **kwargs: np.zeros_like(*args, **kwargs),
    "astype": lambda x, dtype, **kwargs: x.astype(dtype),
    "apply_along_axis": _along_axis,
    "polyval": _polyval,
    "multi_dot": lambda matrices: reduce(np.matmul, matrices),
}
