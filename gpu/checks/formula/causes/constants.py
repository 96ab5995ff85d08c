"""Edits that give one of the formula's constants another value."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import dot
from ulpscope.gpu.checks.formula.causes.fit import Cause, Fit
from ulpscope.gpu.checks.formula.program import Constant, Program, Value
from ulpscope.gpu.checks.formula.replay.evaluate import Edit
from ulpscope.gpu.checks.formula.tracing.recorder import at
from ulpscope.gpu.checks.formula.verdict import Diagnosis
from ulpscope.gpu.progress import Work

_MOST = 32  # constants that are tried
_COUNT_ADVICE = "Check what the kernel divides by: n or n − 1, and the true length or the padded one."
_ADVICE = "Compare the kernel's constants and arguments with the formula's."


@dataclass(frozen=True)
class _Number:
    label: str
    value: float
    is_count: bool
    edit: Callable[[float], Edit]


def _text(number: float, is_count: bool = False) -> str:
    if number == round(number) and abs(number) < 1e9:
        return f"{int(number):,}" if is_count else str(int(number))
    return f"{number:.7g}"


def _of_constants(constants: list[Constant], where: str) -> _Number:
    first = constants[0]
    label = f"{'the count ' * first.is_count}{_text(first.value, first.is_count)}{at(where)}"
    return _Number(label, first.value, first.is_count, lambda value: Edit(dict.fromkeys(constants, value)))


def _of_input(leaf: Value, value: float) -> _Number:
    def edit(number: float) -> Edit:
        return Edit(changes={leaf: lambda old: old * 0 + number})

    return _Number(f"{leaf.name or 'the constant'} ({_text(value)})", value, False, edit)


def _numbers(program: Program) -> Iterator[_Number]:
    """Each constant alone, and then together with the others of its value."""
    places: dict[tuple[float, bool], dict[tuple[str, int], list[Constant]]] = {}
    for number, step in enumerate(program.steps):
        for arg in step.args:
            if isinstance(arg, Constant) and arg.value and math.isfinite(arg.value):
                # In a long formula, the constants of one line come from a loop and change together.
                place = step.where, number if len(program.steps) < 100 else 0
                places.setdefault((arg.value, arg.is_count), {}).setdefault(place, []).append(arg)
    for leaf, data in program.leaves.items():
        if arrays.size_of(data) == 1 and arrays.is_real(leaf.dtype) and math.isfinite(value := data.item()) and value:
            yield _of_input(leaf, value)
    for same in places.values():
        for (where, _), constants in same.items():
            yield _of_constants(constants, where)
        if len(same) > 1:
            lines = " and ".join(list(dict.fromkeys(where for where, _ in same if where))[:3])
            yield _of_constants([one for constants in same.values() for one in constants], lines)


def _likely(number: _Number) -> list[float]:
    """The values that mistakes commonly give."""
    value = number.value
    if number.is_count:
        padded = [-(-value // 2**bits) * 2**bits for bits in range(3, int(value).bit_length() + 1)]
        return list(dict.fromkeys([value - 1, value + 1, *padded, 1]))
    return [0, 1, -value, value * value, math.sqrt(abs(value)), *(value * k for k in (0.1, 10, 0.01, 100, 0.5, 2, 50))]


def _refine(fit: Fit, number: _Number, value: float) -> Work[tuple[float, float]]:
    """Gauss-Newton steps from this value: the best value found, and its cost."""
    residual = yield from fit.residual(number.edit(value))
    cost = dot(residual, residual)
    for _ in range(10):
        nudge = 1e-5 * (abs(value) or abs(number.value))
        slope = (residual - (yield from fit.residual(number.edit(value + nudge)))) / nudge
        power = dot(slope, slope)
        step = dot(residual, slope) / power if 0 < power < math.inf else 0.0
        if step * step * power <= cost / max(fit.count, 100):
            break
        for share in (1, 0.5, 0.2):
            tried = yield from fit.residual(number.edit(value + share * step))
            if dot(tried, tried) < cost:
                value, residual, cost = value + share * step, tried, dot(tried, tried)
                break
        else:
            break
    return value, cost


def _roundings(number: _Number, value: float, costs: dict[float, float]) -> Iterator[tuple[float, str, int]]:
    """Simple values near this one, the simplest first: each with its text, and 1 if it is only a fit."""
    for likely in sorted(_likely(number), key=lambda likely: round(math.log(costs[likely] + 16, 1.2))):
        yield likely, _text(likely, number.is_count), 0
    if number.is_count:
        yield round(value), _text(round(value), True), 1
    yield float(f"{value:.1g}"), _text(float(f"{value:.1g}")), 0
    root = number.value**-2 if 1e-3 < number.value < 1 else 0.5
    if abs(root - round(root)) < 1e-4 and 1e-3 < value < 1:  # a scale of attention
        size = round(value**-2)
        yield size**-0.5, f"{size**-0.5:.4g} (1/√{size}, not 1/√{round(root)})", 0
    for digits in range(2, 10):
        yield float(f"{value:.{digits}g}"), f"{value:.{digits}g}", 1


def _try(fit: Fit, number: _Number) -> Work[Cause | None]:
    costs = {number.value: fit.start}
    for likely in _likely(number):
        costs[likely] = yield from fit.cost(number.edit(likely))
    value, best = yield from _refine(fit, number, min(costs, key=costs.__getitem__))
    if not fit.is_significant(best, 0):
        return None
    # A simple value may fit worse by what rounding leaves open, but must still explain nearly all of the error.
    worst = 1.03 * best + 16 * max(best / fit.count, 0.1) + min(fit.rounding / 10, (fit.start - best) / 50)
    for simple, text, numbers in _roundings(number, value, costs):
        cost = costs[simple] if simple in costs else (yield from fit.cost(number.edit(simple)))
        if simple != number.value and cost <= worst:
            seen = f"it behaves as if {number.label} were {text}"
            diagnosis = Diagnosis("constant", "shown", fit.count, seen, _COUNT_ADVICE if number.is_count else _ADVICE)
            return Cause(diagnosis, numbers, number.edit(simple), cost)
    return None


def other_constants(fit: Fit) -> Work[list[Cause]]:
    causes = []
    for _, number in zip(range(_MOST), _numbers(fit.program), strict=False):
        if cause := (yield from _try(fit, number)):
            causes.append(cause)
    return causes
