"""Steps that need rules of their own when a kernel may store intermediate results in 16 bits."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ulpscope.gpu.checks.formula.arrays import Tensor, is_real, precision_of
from ulpscope.gpu.checks.formula.program import Constant, Kind, Program, Step, Storage, Value

_HALF = 11  # bits of precision
_SLOW_DECAY = 0.98
_MANY_TURNS = 32  # radians; 16 bits then lose five of the result's


def _is_wide(value: Value) -> bool:
    return is_real(value.dtype) and precision_of(value.dtype) > _HALF


def _downstream(program: Program, values: Iterable[Value], passes: Callable[[Step], bool] = bool) -> set[Storage]:
    found = {value.storage for value in values}
    for step in filter(passes, program.steps):
        if any(value.storage in found for value in step.operands):
            found |= step.written
    return found


def _upstream(program: Program, ends: Iterable[Step]) -> set[Storage]:
    found = {value.storage for step in ends for value in step.operands}
    for step in reversed(program.steps):
        if found & step.written:
            found |= {value.storage for value in step.operands}
    return found


def _moves(step: Step) -> bool:
    return step.rule.kind in (Kind.MOVE, Kind.CAST)


def _moves_integers(step: Step) -> bool:
    """A gather of floats is given integers too, but does not return them."""
    return _moves(step) and not any(is_real(it.dtype) and it.storage.precision > 1 for it in step.operands)


def _integers(program: Program) -> list[Value]:
    return [leaf for leaf in program.leaves if "int" in leaf.dtype and leaf.storage.from_inputs]


def _is_decay(step: Step) -> bool:
    """Of float32 state, by a factor such as 0.999, which 16 bits would round to about 1."""
    factors = [arg.value for arg in step.args if isinstance(arg, Constant)]
    is_state = all(
        _is_wide(value) and not held.rounded and held.precision > _HALF for value, held in step.operands.items()
    )
    return step.rule.kind is Kind.MULTIPLY and is_state and any(_SLOW_DECAY <= factor < 1 for factor in factors)


def takes_many_turns(step: Step, operand: Tensor) -> bool:
    """No correct kernel rounds such an angle to 16 bits."""
    return step.name in ("sin", "cos") and bool((abs(operand) > _MANY_TURNS).any())


def mark_wide_steps(program: Program) -> None:
    """Those that no correct kernel does in 16 bits: a slow decay, and an angle from integer positions."""
    angles = _upstream(program, (step for step in program.steps if step.name in ("sin", "cos", "polar")))
    angles &= _downstream(program, _integers(program), lambda step: _moves_integers(step) or not _moves(step))
    angles -= _downstream(program, (leaf for leaf in program.leaves if is_real(leaf.dtype) and not _is_wide(leaf)))
    for step in program.steps:
        step.wide = any(map(_is_wide, step.results)) and (step.written <= angles or _is_decay(step))


def dequantising_steps(program: Program) -> dict[Step, int]:
    """Each (codes − zero) × scale, with the place of its scale.

    Kernels compute it as codes × scale − zero × scale, so a whole group shares the rounding of the second part.
    """
    codes = _downstream(program, _integers(program), _moves_integers)
    subtractions = (step for step in program.steps if step.name in ("sub", "subtract") and step.args)
    centred = [step.results[0] for step in subtractions if getattr(step.args[0], "storage", None) in codes]
    offsets = _downstream(program, centred, _moves)
    found = {}
    for step in program.steps:
        if step.name in ("mul", "multiply") and step.results and len(step.args) == 2:
            for place, (centre, scale) in enumerate((step.args[::-1], step.args)):
                if getattr(centre, "storage", None) in offsets and isinstance(scale, Value) and is_real(scale.dtype):
                    found[step] = place
    return found
