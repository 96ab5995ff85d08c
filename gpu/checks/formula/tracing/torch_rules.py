"""How PyTorch's operators round, and the fused ones written out in simpler ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ulpscope.gpu.checks.formula.program import Kind, Rule
from ulpscope.gpu.checks.formula.tracing.recorder import added_into, axis_sum
from ulpscope.gpu.formats import Array

_NAMES = {
    Kind.MOVE: """neg clone copy fill zero where masked_fill masked_scatter masked_select cat stack index index_select
        _unsafe_index gather scatter index_put _unsafe_index_put index_copy index_fill embedding take flip roll repeat
        repeat_interleave tril triu diag_embed constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d
        replication_pad1d replication_pad2d replication_pad3d im2col pixel_shuffle pixel_unshuffle amax amin aminmax
        _unsafe_view slice_scatter select_scatter diagonal_scatter as_strided_scatter
        slice_backward select_backward lift_fresh_copy
        zeros ones full eye scalar_tensor zeros_like ones_like full_like new_zeros new_ones new_full empty empty_like
        empty_strided empty_permuted new_empty new_empty_strided nan_to_num copysign complex isnan isinf conj_physical
        upsample_nearest1d upsample_nearest2d upsample_nearest3d nonzero _unique2 unique_dim unique_consecutive""",
    Kind.KINK: "abs relu maximum minimum fmax fmin clamp clamp_min clamp_max hardtanh",
    Kind.ADD: "add sub rsub",
    Kind.MULTIPLY: "mul square arange",
    Kind.FUNCTION: """div reciprocal sqrt rsqrt pow exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2
        sinh cosh tanh asinh acosh atanh sigmoid erf erfc erfinv lgamma digamma hypot polar sinc i0""",
    Kind.JUMP: "floor ceil round trunc frac sign sgn remainder fmod floor_divide heaviside frexp eq ne lt le gt ge",
    Kind.ORDER: """argmax argmin max min sort topk kthvalue median cummax cummin max_pool2d_with_indices
        max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d""",
    Kind.FOURIER: "_fft_r2c _fft_c2r _fft_c2c linspace",
}
KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
SIZED_BY_VALUES = ("nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive")
# Sums with fixed, positive weights, of their first argument.
_WEIGHTED = """avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d avg_pool2d_backward avg_pool3d_backward
    _adaptive_avg_pool2d_backward max_pool2d_with_indices_backward col2im embedding_dense_backward unfold_backward
    upsample_nearest2d_backward upsample_bilinear2d_backward trace""".split()  # noqa: SIM905


def _dims(x: Any, dim: Any) -> tuple[int, ...]:
    dims = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return tuple(one % x.ndim for one in dims) if x.ndim else ()


def _numbered(start: Array) -> Array:
    return np.arange(start.size).reshape(start.shape)


def _index_add_terms(start: Array, dim: int, index: Array, source: Array) -> tuple[Array, Array]:
    return added_into(start, _numbered(start).take(index.reshape(-1), dim), source)


def _scatter_add_terms(start: Array, dim: int, index: Array, source: Array) -> tuple[Array, Array]:
    places: list[Any] = list(np.indices(index.shape, sparse=True))
    values = source[tuple(places)]
    places[dim] = index
    return added_into(start, _numbered(start)[tuple(places)], values)


def _index_put_terms(start: Array, indices: list[Any], values: Array, *_: Any) -> tuple[Array, Array]:
    return added_into(start, _numbered(start)[tuple(slice(None) if one is None else one for one in indices)], values)


def _sum_rule(name: str, args: tuple[Any, ...]) -> Rule | None:
    if name == "sum":
        return axis_sum(tuple(args[0].shape), _dims(args[0], args[1] if len(args) > 1 else None))
    if name == "cumsum":
        return Rule(Kind.SUM, (0,), 0, tuple((0, dim) for dim in _dims(args[0], args[1])), running=True)
    if name in ("index_add", "scatter_add"):
        scatter = _index_add_terms if name == "index_add" else _scatter_add_terms
        return Rule(Kind.SUM, (0, 3), 0, tuple((3, dim) for dim in _dims(args[3], args[1])), scatter=scatter)
    if name in ("index_put", "_unsafe_index_put", "_index_put_impl") and len(args) > 3 and args[3]:
        return Rule(Kind.SUM, (0, 2), axes=((2, 0),) if args[2].ndim else (), scatter=_index_put_terms)
    if name == "bincount" and len(args) > 1 and args[1] is not None:
        return Rule(Kind.SUM, (1,), axes=((1, 0),), scatter=lambda index, weights, *_: (index, weights))
    return None


def rule_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rule | None:
    """None for an operator that has to be decomposed."""
    if rule := _sum_rule(name, args):
        return rule
    if name in ("mm", "bmm", "mv", "dot", "vdot", "_int_mm"):
        return Rule(Kind.PRODUCT, (0, 1), max(args[0].shape[-1], 1), ((0, args[0].ndim - 1),))
    if name == "convolution":
        weight, transposed = args[1], args[6]
        axes = ((1, 0 if transposed else 1), *((1, axis) for axis in range(2, weight.ndim)))
        return Rule(Kind.PRODUCT, (0, 1), math.prod(weight.shape[axis] for _, axis in axes), axes)
    if name == "convolution_backward":  # of one of the two operands at a time
        return Rule(Kind.PRODUCT, (0, 2) if args[-1][0] else (0, 1))
    if name in _WEIGHTED:
        window = args[1] if name.startswith("avg_pool") and "backward" not in name else None
        terms = math.prod(window if len(window) > 1 else window * int(name[-2])) if window else 0
        if name.startswith("_adaptive") and "backward" not in name:
            terms = math.ceil(math.prod(args[0].shape[-len(args[1]) :]) / math.prod(args[1]))
        return Rule(Kind.SUM, (0,), terms)
    if name in ("prod", "cumprod", "logcumsumexp"):
        return Rule(Kind.CHAIN, terms=args[0].shape[args[1]] if len(args) > 1 and args[0].ndim else args[0].numel())
    if name == "scatter_reduce":
        return Rule(Kind.MOVE) if args[4] in ("amax", "amin") else Rule(Kind.UNKNOWN)
    if name == "scatter" and "reduce" in kwargs:
        return Rule(Kind.UNKNOWN)
    if name == "div" and kwargs.get("rounding_mode"):
        return Rule(Kind.JUMP)
    return Rule(KINDS[name]) if name in KINDS else None


def _wide(x: Any) -> Any:
    """Fused operators work in float32."""
    return x.float() if x.element_size() < 4 else x


def divide_by_count(total: Any, count: float) -> Any:
    """PyTorch's dispatcher would turn a Count into a plain number, so this has an overload to itself."""
    return torch.ops.aten.div.Scalar(total, count)


def _mean(x: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, less: float = 0) -> Any:
    dims = _dims(x, dim)
    count = math.prod(x.shape[one] for one in dims) - less
    total = _wide(x if dtype is None else x.to(dtype)).sum(dims, keepdim)
    return divide_by_count(total, count).to(dtype or x.dtype)


def _var_mean(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> tuple[Any, Any]:
    mean = _mean(_wide(x), dim, True)
    deviation = _wide(x) - mean
    variance = _mean(deviation * deviation, dim, keepdim, less=1 if correction is None else correction)
    return variance.to(x.dtype), mean.reshape(variance.shape).to(x.dtype)


def _std_mean(x: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    variance, mean = _var_mean(_wide(x), *args, **kwargs)
    return variance.sqrt().to(x.dtype), mean.to(x.dtype)


def _plus(product: Callable[..., Any]) -> Callable[..., Any]:
    def fused(bias: Any, a: Any, b: Any, out_dtype: Any = None, *, beta: float = 1, alpha: float = 1) -> Any:
        result = product(_wide(a), _wide(b))
        result = result if alpha == 1 else result * alpha
        return (result + (bias if beta == 1 else bias * beta) if beta else result).to(out_dtype or bias.dtype)

    return fused


def _scaled_mm(
    a: Any,
    b: Any,
    scale_a: Any,
    scale_b: Any,
    bias: Any = None,
    scale_result: Any = None,
    out_dtype: Any = None,
    *_: Any,
) -> Any:
    result = torch.mm(a.float(), b.float()) * scale_a * scale_b
    return (result if bias is None else result + bias).to(out_dtype or a.dtype)


def _convolution(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    if bias is None:
        return NotImplemented
    return torch.ops.aten.convolution(x, weight, None, *settings) + bias.reshape(-1, *[1] * (x.ndim - 2))


def _convolution_backward(gradient: Any, *args: Any) -> Any:
    *settings, wanted = args
    if sum(wanted) == 1 and not wanted[2]:
        return NotImplemented
    backward = torch.ops.aten.convolution_backward
    return (
        backward(gradient, *settings, [True, False, False])[0] if wanted[0] else None,
        backward(gradient, *settings, [False, True, False])[1] if wanted[1] else None,
        gradient.sum([0, *range(2, gradient.ndim)]) if wanted[2] else None,
    )


def _scatter_reduce(x: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True) -> Any:
    if reduce not in ("sum", "mean"):
        return NotImplemented
    total = (x if include_self else x.scatter(dim, index, 0)).scatter_add(dim, index, source)
    if reduce == "sum":
        return total
    counts = torch.zeros_like(x, dtype=torch.int64).scatter_add(dim, index, torch.ones_like(index))
    return total / (counts + include_self).clamp(min=1)


def _with_out_dtype(product: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b, dtype=None: NotImplemented if dtype is None else product(_wide(a), _wide(b)).to(dtype)


def _index_add(x: Any, dim: int, index: Any, source: Any, *, alpha: float = 1) -> Any:
    return NotImplemented if alpha == 1 else x.index_add(dim, index, source * alpha)


def _with_alpha(operator: Callable[..., Any]) -> Callable[..., Any]:
    """So that alpha is a constant like any other."""

    def scaled(x: Any, other: Any, alpha: float = 1) -> Any:
        if alpha == 1 or not (isinstance(other, torch.Tensor) and x.is_floating_point() and other.is_floating_point()):
            return NotImplemented
        return operator(x, _wide(other) * alpha).to(torch.result_type(x, other))

    return scaled


def _lerp(start: Any, end: Any, weight: Any) -> Any:
    if isinstance(weight, torch.Tensor):
        return NotImplemented
    return (_wide(start) + (_wide(end) - _wide(start)) * weight).to(start.dtype)


COMPOUND: dict[str, Callable[..., Any]] = {
    "add": _with_alpha(torch.add),
    "sub": _with_alpha(torch.sub),
    "lerp": _lerp,
    "mean": _mean,
    "var_mean": _var_mean,
    "std_mean": _std_mean,
    "var": lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    "std": lambda *args, **kwargs: _std_mean(*args, **kwargs)[0],
    "mm": _with_out_dtype(torch.mm),
    "bmm": _with_out_dtype(torch.bmm),
    "addmm": _plus(torch.mm),
    "addmv": _plus(torch.mv),
    "baddbmm": _plus(torch.bmm),
    "addbmm": _plus(lambda a, b: torch.bmm(a, b).sum(0)),
    "_scaled_mm": _scaled_mm,
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "scatter_reduce": _scatter_reduce,
    "index_add": _index_add,
    "pow": lambda x, exponent: x * x if isinstance(exponent, int | float) and exponent == 2 else NotImplemented,
}


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """scaled_dot_product_attention with one constant for its scale; PyTorch's own form takes the root of it twice."""
    if enable_gqa:
        key, value = (one.repeat_interleave(query.shape[-3] // one.shape[-3], -3) for one in (key, value))
    scores = _wide(query) @ _wide(key).transpose(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None:
        scores = scores.where(attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    weights = torch.nn.functional.dropout(torch.ops.aten._safe_softmax(scores, -1), dropout_p)
    return (weights @ _wide(value)).to(query.dtype)
