"""Constants such as Adam's 1 − beta, which Python works out in float64, and a kernel from a float argument.

Tracing measures those that come from scalar inputs. The others are known by their digits: 1 − 0.999 is
0.0010000000000000009.
"""

from __future__ import annotations

import math

from ulpscope.gpu.checks.formula.program import Program

_NEAREST = 1e-6  # to 1. In float32, less than that has hardly a digit left, and no correct kernel computes it


def _is_typed(number: float) -> bool:
    return float(f"{number:.10g}") == number


def _is_complement(size: float, sizes: set[float]) -> bool:
    """Whether it is 1 less a typed number near 1. If it was typed itself, that number must be in the formula too."""
    other = round(1 - size, 8)
    is_computed = not _is_typed(size) and abs(1 - size - other) < 1e-15
    return _NEAREST <= size < 0.25 and (is_computed or (other in sizes and _is_typed(size)))


def cancelled_constants(program: Program) -> dict[float, float]:
    """Each with its relative error in a kernel, in units of roundoff.

    Any constant that was computed may be made from such a difference, as 1 / (1 − p) and 1 − beta ** t are.
    """
    values = {float(it.value) for it in program.constants if it.value and math.isfinite(it.value)}
    sizes = set(map(abs, values))
    inverses = {1 / size for size in sizes if not _is_typed(size)}
    lost = {size: 0.5 / size for size in sizes if _is_complement(size, sizes)}
    most = max([*lost.values(), *(0.5 / size for size in inverses if _is_complement(size, set()))], default=0)
    errors = {value: lost.get(abs(value), 0 if _is_typed(value) else most) for value in values}
    for constant in program.constants:
        if 2 < constant.sensitivity <= 1 / _NEAREST:
            errors[constant.value] = max(errors[constant.value], constant.sensitivity)
    return {value: error for value, error in errors.items() if error}
