"""Outputs that are the indices of an argmax, topk or sort. Each is judged by the value that it points at."""

from __future__ import annotations

from typing import Any

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.allowance import Model, flat
from ulpscope.gpu.checks.formula.arrays import Tensor
from ulpscope.gpu.checks.formula.program import Kind, Program, Step
from ulpscope.gpu.checks.formula.replay.arithmetic import Arithmetic
from ulpscope.gpu.checks.formula.replay.jumps import can_jump, finds_first
from ulpscope.gpu.checks.formula.replay.noise import Noise
from ulpscope.gpu.formats import Array
from ulpscope.gpu.progress import Progress, Work

LOOKING = Progress("Looking for ties", 0.0)
_REPLAYS = 16
_NEAR = 3.0  # times the range that the replays covered
_KEEP_ORDER = ("astype", "_to_copy", "clone", "copy", "reshape", "ravel", "view", "squeeze", "unsqueeze")
_DISTINCT = ("argsort", "sort", "topk")
# The place of the axis among the arguments, and its default. None flattens the operand.
_AXES: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("argmax", "argmin", "nanargmax", "nanargmin", "max", "min", "median"), (1, None)),
    **dict.fromkeys(("argsort", "sort", "cummax", "cummin"), (1, -1)),
    **dict.fromkeys(("topk", "kthvalue"), (2, -1)),
}


def ranking_step(program: Program, name: str) -> Step | None:
    """The one whose indices are the output, if they are, and if no other step can change what it ranks by a jump."""
    value = program.outputs[name]
    if sum(map(can_jump, program.of_kind(Kind.ORDER, Kind.JUMP))) > 1:
        return None
    if any(step.writes and step.writes.storage is value.storage for step in program.steps):
        return None
    for step in reversed(program.steps):
        if value in step.results:
            if step.name not in _KEEP_ORDER:
                is_index = step.rule.kind is Kind.ORDER and value is step.results[-1] and "int" in value.dtype
                return step if is_index and step.name in _AXES and not step.ragged else None
            value = step.args[0]
    return None


def is_unordered(step: Step) -> bool:
    """Whether the library may return its results in any order."""
    is_sorted = step.kwargs.get("sorted", step.args[4] if len(step.args) > 4 else True)
    return step.name in ("partition", "argpartition") or (step.name == "topk" and not is_sorted)


def _rows(step: Step, values: Array) -> Array:
    """An array of the operand's shape, or else flat results, as a row for each ranking."""
    place, default = _AXES[step.name]
    axis = step.kwargs.get("dim", step.kwargs.get("axis", step.args[place] if len(step.args) > place else default))
    if axis is None or not (shape := list(step.args[0].shape)):
        return values.reshape(1, -1)
    shape[axis] = -1
    moved = np.moveaxis(values.reshape(shape), axis, -1)
    return moved.reshape(-1, moved.shape[-1])


def _operand_range(model: Model, step: Step, arithmetic: Arithmetic) -> Work[tuple[Array, Array]]:
    """The least and greatest that each value is in the replays. NaN ranks last, and so counts as infinity."""
    noise = Noise(arithmetic, model.memo, model.evaluator.program)
    for replay in range(_REPLAYS if step.operands[step.args[0]].rounded else 1):
        noise.real_share = replay % 2
        yield from model.evaluator.run(noise, LOOKING)
    low, high = (_rows(step, arrays.on_host(end)) for end in noise.ranges.ranges[step][0])
    return np.where(np.isnan(low), np.inf, low), np.where(np.isnan(high), np.inf, high)


def _repeated(rows: Array) -> Array:
    order, found = np.argsort(rows, kind="stable"), np.zeros(rows.shape, bool)
    equal = np.pad(np.diff(np.take_along_axis(rows, order, 1)) == 0, ((0, 0), (1, 1)))
    np.put_along_axis(found, order, equal[:, 1:] | equal[:, :-1], 1)
    return found


def wrong_indices(model: Model, name: str, step: Step, actual: Tensor, arithmetic: Arithmetic) -> Work[Tensor]:
    """Where an index is repeated, or its value is not near the value at the formula's index."""
    low, high = yield from _operand_range(model, step, arithmetic)
    mine, theirs = (_rows(step, arrays.on_host(it)) for it in (actual, flat(model.truths[name])))
    inside = (mine >= 0) & (mine < low.shape[1]) & (mine % 1 == 0)
    mine, theirs = np.where(inside, mine, 0).astype(np.int64), theirs.astype(np.int64)

    def at(values: Array, indices: Array) -> Any:
        return np.take_along_axis(values, indices, 1)

    if is_unordered(step):
        ranks = np.argsort(np.argsort(at(low, mine)))
        theirs = at(at(theirs, np.argsort(at(low, theirs))), ranks)
    (my_low, my_high), (their_low, their_high) = ((at(low, it), at(high, it)) for it in (mine, theirs))
    reach = _NEAR * np.maximum(my_high - my_low, their_high - their_low)
    right = (my_low == their_low) | (np.maximum(my_low - their_high, their_low - my_high) <= reach)
    if step.kwargs.get("stable") or step.kwargs.get("kind") in ("stable", "mergesort") or finds_first(step, high):
        right &= (mine == theirs) | (low != high).any()
    wrong = ~(inside & right) | (_repeated(mine) & (mine != theirs) & (step.name in _DISTINCT))
    found = np.empty(wrong.size, bool)
    found[_rows(step, np.arange(wrong.size))] = wrong
    return arrays.beside(found, actual)
