"""Constants such as Adam's 1 − beta, which Python works out in float64, and a kernel from a float argument.

Tracing measures those that come from scalar inputs. The others are known by their digits: 1 − 0.999 is
0.0010000000000000009.
"""

from __future__ import annotations

import math

from ulpscope.gpu.checks.formula.program import Program

_MOST_STEPS = 300
_NEAREST = 1e-6  # to 1. In float32, less than that has hardly a digit left, and no correct kernel computes it


def _is_typed(number: float) -> bool:
    return float(f"{number:.10g}") == number


def _loss(size: float, sizes: set[float]) -> float:
    """The error of 1 − beta ** t for a typed beta, or else 0. If it was typed itself, beta must be among `sizes`."""
    if not _NEAREST <= size < 0.25:
        return 0
    if _is_typed(size):
        return 0.5 / size * (round(1 - size, 8) in sizes)
    betas = ((round((1 - size) ** (1 / t), 6), t) for t in range(1, _MOST_STEPS))
    return next((0.5 / (1 - beta) for beta, t in betas if abs(1 - size - beta**t) < 1e-15), 0)


def cancelled_constants(program: Program) -> dict[float, float]:
    """Each with its relative error in a kernel, in units of roundoff.

    Any constant that was computed may be made from such a difference, as 1 / (1 − p) is.
    """
    values = {float(it.value) for it in program.constants if it.value and math.isfinite(it.value)}
    sizes = set(map(abs, values))
    inverses = {1 / size for size in sizes if not _is_typed(size)}
    most = max([*(_loss(size, sizes) for size in sizes), *(_loss(size, set()) for size in inverses)], default=0)
    errors = {value: _loss(abs(value), sizes) if _is_typed(value) else most for value in values}
    for constant in program.constants:
        if 2 < constant.sensitivity <= 1 / _NEAREST:
            errors[constant.value] = max(errors[constant.value], constant.sensitivity)
    return {value: error for value, error in errors.items() if error}
