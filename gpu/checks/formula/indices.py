"""Outputs that are the indices of an argmax, topk or sort. Each is judged by the value that it points at."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.allowance import CLEAR, FAULT, Allowance, Model, flat
from ulpscope.gpu.checks.formula.arrays import Tensor
from ulpscope.gpu.checks.formula.program import Kind, Program, Step, Value
from ulpscope.gpu.checks.formula.replay.arithmetic import Arithmetic
from ulpscope.gpu.checks.formula.replay.jumps import can_jump, is_stable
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


def gives_indices(step: Step) -> bool:
    """Its last result, along an axis that is known."""
    is_plain = bool(step.args) and all(value is step.args[0] for value in step.operands) and not step.ragged
    return step.name in _AXES and is_plain and (len(step.results) > 1 or "arg" in step.name)


def source_of(program: Program, name: str) -> tuple[Step, Value] | None:
    """The step that made an output's elements, and that result, with only reshaping and casts in between."""
    value = program.outputs[name]
    if any(step.writes and step.writes.storage is value.storage for step in program.steps):
        return None
    for step in reversed(program.steps):
        if value in step.results:
            if step.name not in _KEEP_ORDER or len(step.operands) != 1:
                return step, value
            [value] = step.operands
    return None


def ranking_step(program: Program, name: str) -> Step | None:
    """The one whose indices are the output, if they are, and if no other step can change what it ranks by a jump."""
    found, jumps = source_of(program, name), sum(map(can_jump, program.of_kind(Kind.ORDER, Kind.JUMP)))
    if not found or jumps > 1 or program.outputs[name].dtype not in ("int32", "uint32", "int64"):
        return None
    return found[0] if gives_indices(found[0]) and found[1] is found[0].results[-1] else None


def is_strict(step: Step, operand: Array) -> bool:
    """Whether ties leave no choice. An argmax of a mask is written to find the first element that is set."""
    is_mask = operand.dtype.kind != "f" and bool(((operand == 0) | (operand == 1)).all())
    return is_stable(step) or (is_mask and step.name.endswith(("max", "min")))


def ranks_of(operand: Array) -> Array:
    """As float64, which cannot hold every int64 itself."""
    return np.asarray(np.unique(operand, return_inverse=True)[1].reshape(operand.shape), np.float64)


def is_unordered(step: Step) -> bool:
    """Whether the library may return its results in any order."""
    is_sorted = step.kwargs.get("sorted", step.args[4] if len(step.args) > 4 else True)
    return step.name in ("partition", "argpartition") or (step.name == "topk" and not is_sorted)


def rows_of(step: Step, values: Array) -> Array:
    """An array of the operand's shape, or else flat results, as a row for each ranking."""
    place, default = _AXES[step.name]
    axis = step.kwargs.get("dim", step.kwargs.get("axis", step.args[place] if len(step.args) > place else default))
    if axis is None or not (shape := list(step.args[0].shape)):
        return values.reshape(1, -1)
    shape[axis] = -1
    moved = np.moveaxis(values.reshape(shape), axis, -1)
    return moved.reshape(-1, moved.shape[-1])


class _Watching(Noise):
    """Keeps the least and the greatest that one step's operand has been."""

    watched: Step
    ends: tuple[Array, Array] | None = None

    def compute(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        if step is self.watched:
            low, high = self.ends or (arrays.on_host(args[0]),) * 2
            self.ends = np.minimum(low, operand := arrays.on_host(args[0])), np.maximum(high, operand)
        return super().compute(step, args, kwargs)


def _operand_range(model: Model, step: Step, arithmetic: Arithmetic) -> Work[tuple[Array, Array]]:
    noise = _Watching(arithmetic, model.memo, model.evaluator.program)
    noise.watched = step
    for replay in range(_REPLAYS if step.operands[step.args[0]].rounded else 1):
        noise.real_share = replay % 2
        yield from model.evaluator.run(noise, LOOKING)
    assert noise.ends
    return rows_of(step, noise.ends[0]), rows_of(step, noise.ends[1])


def _repeated(rows: Array) -> Array:
    order, found = np.argsort(rows, kind="stable"), np.zeros(rows.shape, bool)
    equal = np.pad(np.diff(np.take_along_axis(rows, order, 1)) == 0, ((0, 0), (1, 1)))
    np.put_along_axis(found, order, equal[:, 1:] | equal[:, :-1], 1)
    return found


def wrong_indices(model: Model, name: str, step: Step, actual: Tensor, arithmetic: Arithmetic) -> Work[Tensor]:
    """Where an index is repeated, or its value is not near the value at the formula's index."""
    low, high = yield from _operand_range(model, step, arithmetic)
    is_exact = np.array_equal(low, high, equal_nan=True)
    strict = is_exact and is_strict(step, low)
    low, high = (ranks_of(end) if is_exact else np.where(np.isnan(end), np.inf, end) for end in (low, high))
    mine, theirs = (rows_of(step, arrays.on_host(it)) for it in (actual, flat(model.truths[name])))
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
    right &= (mine == theirs) | (not strict)
    wrong = ~(inside & right) | (_repeated(mine) & (mine != theirs) & (step.name in _DISTINCT))
    found = np.empty(wrong.size, bool)
    found[rows_of(step, np.arange(wrong.size))] = wrong
    return arrays.beside(found, actual)


def away_from_their_indices(model: Model, name: str, actual: Mapping[str, Tensor], usual: Allowance) -> int:
    """How many values of an unsorted topk are not those that their indices point at. 0 for any other output."""
    program = model.evaluator.program
    step, result = source_of(program, name) or (None, None)
    if not (step and step.name == "topk" and is_unordered(step) and result is step.results[0]):
        return 0
    if not (partner := next((it for it in actual if source_of(program, it) == (step, step.results[1])), None)):
        return 0
    flats = actual[partner], flat(model.truths[partner]), actual[name], usual.truth, usual.bound()
    mine, theirs, values, truth, bound = (rows_of(step, arrays.on_host(it)) for it in flats)
    offsets = np.arange(len(mine))[:, None] * math.prod(step.args[0].shape)  # so that all rows are searched at once
    keys, wanted = (theirs + offsets).ravel(), (mine + offsets).ravel()
    order = np.argsort(keys)
    at = order[np.searchsorted(keys, wanted, sorter=order).clip(None, len(keys) - 1)]
    far = abs(values.ravel() - truth.ravel()[at]) > FAULT / CLEAR * bound.ravel()[at]
    return int((far & (keys[at] == wanted) & np.isfinite(values.ravel())).sum())
