"""Steps that need rules of their own when a kernel may store intermediate results in 16 bits."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ulpscope.gpu.checks.formula.arrays import is_real, precision_of
from ulpscope.gpu.checks.formula.program import Kind, Program, Step, Storage, Value

_HALF = 11  # bits of precision


def _is_wide(value: Value) -> bool:
    return is_real(value.dtype) and precision_of(value.dtype) > _HALF


def _written(step: Step) -> set[Storage]:
    return {value.storage for value in (*step.results, *filter(None, [step.writes]))}


def _downstream(program: Program, values: Iterable[Value], passes: Callable[[Step], bool] = bool) -> set[Storage]:
    found = {value.storage for value in values}
    for step in filter(passes, program.steps):
        if any(value.storage in found for value in step.operands):
            found |= _written(step)
    return found


def _upstream(program: Program, values: Iterable[Value]) -> set[Storage]:
    found = {value.storage for value in values}
    for step in reversed(program.steps):
        if found & _written(step):
            found |= {value.storage for value in step.operands}
    return found


def mark_wide_steps(program: Program) -> None:
    """Those whose results a usual kernel keeps in float32."""
    inputs = [leaf for leaf in program.leaves if leaf.storage.from_inputs]
    outputs = list(filter(_is_wide, program.outputs.values()))
    state = [leaf for leaf in inputs if _is_wide(leaf) and any(leaf.shape == it.shape for it in outputs)]
    sums = [value for step in program.of_kind(Kind.SUM, Kind.PRODUCT) for value in step.results]
    updates = (_downstream(program, state) & _upstream(program, outputs)) - _downstream(program, sums)
    turns = [step for step in program.steps if step.name in ("sin", "cos", "polar")]
    angles = _upstream(program, (value for step in turns for value in step.operands))
    angles -= _downstream(program, (leaf for leaf in inputs if is_real(leaf.dtype) and not _is_wide(leaf)))
    for step in program.steps:
        if step.results and _is_wide(step.results[0]):
            step.updates_state, step.makes_angle = _written(step) <= updates, _written(step) <= angles


def dequantising_steps(program: Program) -> dict[Step, int]:
    """Each (codes − zero) × scale, with the place of its scale. Kernels compute it as codes × scale − zero × scale."""

    def moves(step: Step) -> bool:
        return step.rule.kind in (Kind.MOVE, Kind.CAST, Kind.ADD)

    codes = _downstream(program, (leaf for leaf in program.leaves if "int" in leaf.dtype and leaf.shape), _keeps_codes)
    subtractions = (step for step in program.steps if step.name in ("sub", "subtract"))
    centred = [step.results[0] for step in subtractions if getattr(step.args[0], "storage", None) in codes]
    offsets = _downstream(program, centred, moves)
    return {
        step: 1 - place
        for step in program.of_kind(Kind.MULTIPLY)
        for place in (0, 1)
        if len(step.args) == len(step.operands) == 2 and step.args[place].storage in offsets
    }


def _keeps_codes(step: Step) -> bool:
    """A gather of floats is given integers too, but does not return them."""
    return step.rule.kind in (Kind.MOVE, Kind.CAST) and not (
        step.is_float and any(is_real(it.dtype) and it.storage.precision > 1 for it in step.operands)
    )
