"""Compares a step's tensors, and its arguments, with what they should be."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from ulpscope.gpu.checks.trace.fingerprint import MASKED, Shape, Tensor, common_shape, corner, mask_limit, roundoff
from ulpscope.gpu.checks.trace.report import StepFinding
from ulpscope.gpu.checks.trace.tape import Op, Value
from ulpscope.gpu.text import brief

_CHUNK = 1 << 20  # elements, so that the float64 temporaries stay small
_GPU_CHUNK = 1 << 25
_FORMATS = [torch.finfo(it) for it in (torch.float16, torch.bfloat16, torch.float32, torch.float64)]
# The same code takes another of these constants in each dtype.
_BY_DTYPE = {math.inf, *(it.max for it in _FORMATS)}, {it.eps for it in _FORMATS}, {it.tiny for it in _FORMATS}


@dataclass(frozen=True)
class Error:
    rms: float  # over the truth's RMS
    worst: float  # the largest error of an element, over its true size plus that RMS
    slope: float  # of the error against the truth, less what chance gives
    broken: int  # elements that are NaN or infinite where the truth, rounded, is not


def widened(tensor: Tensor, dtype: Any) -> Tensor:
    if tensor.is_complex():
        return tensor.to(dtype.to_complex())
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def masked_on_both(actual: Tensor, truth: Tensor) -> Tensor | None:
    """None if no element is. Where all are that low, they are values and no mask."""
    if actual.ndim < 2 or not actual.is_floating_point() or not actual.numel() or float(truth.min()) >= MASKED:
        return None
    masked = (truth < MASKED) & (actual.float() < MASKED)
    return None if masked.all() else masked


def left_unmasked(actual: Tensor, truth: Tensor) -> int:
    """How many elements only the truth masks. A row that it masks throughout may be anything."""
    if not (actual.is_floating_point() and actual.ndim and actual.numel()) or float(truth.min()) >= MASKED:
        return 0
    masked = truth <= mask_limit(actual.dtype)
    return int((masked & (actual.float() >= MASKED) & ~masked.all(-1, keepdim=True)).sum())


def measure(actual: Tensor, truth: Tensor) -> Error:
    """Elements that are masked on both sides, or whose truth is beyond the dtype, are left out."""
    if actual.is_complex():
        actual, truth = torch.view_as_real(actual.resolve_conj()), torch.view_as_real(truth.resolve_conj())
    if (masked := masked_on_both(actual, truth)) is not None:
        actual, truth = actual[~masked], truth[~masked]
    limit = -mask_limit(actual.dtype)
    size = _GPU_CHUNK if actual.is_cuda else _CHUNK
    chunks = list(zip(actual.reshape(-1).split(size), truth.reshape(-1).split(size), strict=True))

    def usable(true: Tensor) -> Any:
        low, high = true.aminmax()
        return None if -limit < float(low) and float(high) < limit else true.abs() < limit

    masks = [usable(true) for _, true in chunks]
    kept = [(a, b) if mask is None else (a[mask], b[mask]) for (a, b), mask in zip(chunks, masks, strict=True)]
    count = sum(len(true) for _, true in kept)
    norm = math.hypot(*(float(torch.linalg.vector_norm(true.double())) for _, true in kept))
    rms, gaps, worst, along, broken = norm / math.sqrt(count or 1) or 1.0, [], 0.0, 0.0, 0
    for got, true in kept:
        if len(true):
            true = true.double()
            gap = got.double() - true
            if not math.isfinite(total := float(torch.linalg.vector_norm(gap))):
                broken += int((~gap.isfinite()).sum())
                total = float(torch.linalg.vector_norm(gap.nan_to_num_(0, 0, 0)))
            gaps.append(total)
            along += float(gap.dot(true))
            worst = max(worst, float(gap.div_(true.abs().add_(rms)).abs_().max()))
    error = math.hypot(*gaps) / (rms * math.sqrt(count or 1))
    slope = abs(along) / (rms * rms * (count or 1) or 1) - 4 * error / math.sqrt(count or 1)
    return Error(error, worst, max(slope, 0.0), broken)


def agree(actual: Tensor, expected: Tensor, unit: float) -> bool:
    """In the corner that they share, to within a rounding."""
    if actual.ndim != expected.ndim:
        return False
    shape = common_shape(actual.shape, expected.shape)
    actual, expected = corner(actual, shape), corner(expected, shape).to(actual.device)
    if torch.equal(actual, rounded := expected.to(actual.dtype)):
        return True
    if not (actual.is_floating_point() and expected.is_floating_point()):
        return False
    a, b = actual.double(), expected.double()
    limit = mask_limit(actual.dtype, expected.dtype) if masked_on_both(a, b) is None else MASKED
    near = torch.isclose(a, b, rtol=2 * unit, atol=2.0**-24 * (unit > 1e-4), equal_nan=True)
    return bool((near | (a == rounded.double()) | ((a <= limit) & (b <= limit))).all())


def is_rounded(a: Tensor, b: Tensor) -> bool:
    """Whether one is the other rounded to 16 bits and widened again, as a checkpoint may leave a weight."""
    if a.shape != b.shape or not (a.is_floating_point() and b.is_floating_point()):
        return False
    a, b = a.float(), b.to(a.device, torch.float32)
    return any(x.equal(y.to(dtype).float()) for dtype in (torch.bfloat16, torch.float16) for x, y in ((a, b), (b, a)))


def fitted(tensor: Tensor, shape: Shape, repeat: bool = True) -> Tensor:
    """Cropped or lengthened to the trusted side's shape: by repeating it, or with zeros."""
    part = corner(tensor, common_shape(tensor.shape, shape))
    if part.shape == shape:
        return part
    if repeat and part.numel():
        return corner(part.repeat([-(-n // have) for n, have in zip(shape, part.shape, strict=True)]), shape)
    corner(padded := part.new_zeros(shape), part.shape).copy_(part)
    return padded


def arguments(op: Op) -> dict[str, Any]:
    """By name, with the defaults."""
    declared = op.func._schema.arguments
    defaults = {it.name: it.default_value for it in declared if it.has_default_value()}
    return defaults | dict(zip((it.name for it in declared), op.args, strict=False)) | dict(op.kwargs)


def operand_name(op: Op, value: Value) -> str:
    name = next((name for name, item in arguments(op).items() if item is value and name != "self"), "input")
    return value.origin.name or f"its {name}"


def differing_constants(mine: Op, theirs: Op, ratios: set[float]) -> list[StepFinding]:
    """Sizes and counts may differ by one of `ratios`, or as the operators' own shapes do."""
    values = zip(
        (*mine.inputs, *(it.value for it in mine.results)),
        (*theirs.inputs, *(it.value for it in theirs.results)),
        strict=False,
    )
    sizes = {
        it for a, b in values for it in (*zip(a.shape, b.shape, strict=False), (math.prod(a.shape), math.prod(b.shape)))
    }
    allowed = {1.0, *ratios, *(a / b for a, b in sizes if a and b)}

    def same(a: Any, b: Any) -> bool:
        if isinstance(a, list) and isinstance(b, list):
            return len(a) == len(b) and all(map(same, a, b))
        if isinstance(a, int | float) and isinstance(b, int | float):
            if a == b or (a != a and b != b) or (a * b > 0 and any({abs(a), abs(b)} <= it for it in _BY_DTYPE)):
                return True
            return bool(a and b) and any(
                math.isclose(ratio, it, rel_tol=2**-22) for it in allowed for ratio in (a / b, b / a)
            )
        if isinstance(a, int | float | str | Value) or isinstance(b, int | float | str | Value):
            return (isinstance(a, Value) and isinstance(b, Value)) or a == b
        return True  # dtypes, devices and layouts

    def text(item: Any) -> str:
        return brief(item, 6) if isinstance(item, float) else "a tensor" if isinstance(item, Value) else str(item)

    given, trusted = arguments(mine), arguments(theirs)
    count = math.prod(mine.results[0].value.shape)
    return [
        StepFinding(
            "constant",
            "shown",
            count,
            f"Its {'constant' if name == 'other' else name} is {text(item)}, where the trusted side has {text(other)}.",
        )
        for name, item in given.items()
        if name not in ("half_to_float", "non_blocking", "pin_memory") and not same(item, other := trusted.get(name))
    ]


def describe_operand(name: str, actual: Tensor, expected: Tensor, unit: float, cut: bool) -> StepFinding:
    """How an operand differs from the trusted side's."""
    name, count = name[0].upper() + name[1:] if name.startswith("its ") else name, actual.numel()
    if cut:
        shapes = f"the shape {list(actual.shape)}, where the trusted side has {list(expected.shape)}"
        return StepFinding("operand", "shown", count, f"{name} has {shapes}.")
    if actual.shape == expected.shape:
        expected, unit = expected.to(actual.device), max(unit, roundoff(actual.dtype))
        for first in range(actual.ndim):
            for second in range(first):
                if actual.shape[first] == actual.shape[second] > 1 and agree(
                    actual, expected.transpose(first, second), unit
                ):
                    return StepFinding("layout", "shown", count, f"{name} is the trusted side's, transposed.")
        if actual.is_floating_point() and (norm := float((b := expected.double()).square().sum())):
            factor = float((actual.double() * b).sum()) / norm
            if agree(actual, b * factor, 2 * unit):
                return StepFinding("scaled", "shown", count, f"{name} is the trusted side's times {brief(factor)}.")
    return StepFinding("operand", "shown", count, f"{name} is not the same as on the trusted side.")
