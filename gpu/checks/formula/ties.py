"""Formulas that rank values, as argmax and topk do. Of values that tie, a kernel may take any, but no other."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.allowance import Allowance, Model, flat
from ulpscope.gpu.checks.formula.arrays import Random, Tensor
from ulpscope.gpu.checks.formula.program import Kind, Program, Step
from ulpscope.gpu.checks.formula.replay.arithmetic import Arithmetic
from ulpscope.gpu.checks.formula.replay.evaluate import Edit, Exact
from ulpscope.gpu.checks.formula.replay.noise import Noise
from ulpscope.gpu.formats import Array
from ulpscope.gpu.progress import Progress, Work

_LOOKING = Progress("Looking for ties", 0.0)
_REPLAYS, _TIE_BREAKS = 16, 6
_NEAR = 3.0  # times the range that the replays covered
_TIE_BREAK = 2.0**-40  # relative
_KEEP_ORDER = (
    "astype",
    "_to_copy",
    "clone",
    "copy",
    "reshape",
    "ravel",
    "view",
    "_unsafe_view",
    "squeeze",
    "unsqueeze",
)
_RANKS = ("topk", "sort", "kthvalue", "partition", "median", "max", "min", "amax", "amin")
# The place of the axis among the arguments, and its default. None flattens the operand.
_AXES: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("argmax", "argmin", "nanargmax", "nanargmin", "max", "min", "median"), (1, None)),
    **dict.fromkeys(("argsort", "sort", "cummax", "cummin"), (1, -1)),
    **dict.fromkeys(("topk", "kthvalue", "argpartition"), (2, -1)),
}


def ranks_values(program: Program) -> bool:
    """By their indices, or by comparing them with one of their own."""
    by_threshold = program.of_kind(Kind.JUMP) and any(step.name in _RANKS for step in program.steps)
    return bool(by_threshold or program.of_kind(Kind.ORDER))


def _ranking_step(program: Program, name: str) -> Step | None:
    """The one whose indices are the output, if they are."""
    value = program.outputs[name]
    if any(step.writes and step.writes.storage is value.storage for step in program.steps):
        return None
    for step in reversed(program.steps):
        if value in step.results:
            if step.name not in _KEEP_ORDER:
                is_index = step.rule.kind is Kind.ORDER and value is step.results[-1] and "int" in value.dtype
                return step if is_index and step.name in _AXES else None
            value = step.args[0]
    return None


def _picked(step: Step, operand: Array, indices: Array) -> Array:
    """The operand's values at flat indices that stand where the step's own do."""
    place, default = _AXES[step.name]
    axis = step.kwargs.get("dim", step.kwargs.get("axis", step.args[place] if len(step.args) > place else default))
    if axis is None or not operand.ndim:
        operand, axis = operand.reshape(-1), 0
    shape = list(operand.shape)
    shape[axis] = -1
    inside = (indices >= 0) & (indices < operand.shape[axis])
    found = np.take_along_axis(operand, np.where(inside, indices, 0).astype(np.int64).reshape(shape), axis)
    return np.where(inside, found.reshape(-1), np.nan)


def wrong_indices(model: Model, name: str, actual: Tensor, arithmetic: Arithmetic) -> Work[Tensor | None]:
    """Where the value at the output's index is not near the one at the formula's. None unless it holds indices."""
    program, truth = model.evaluator.program, flat(model.truths[name])
    if not (step := _ranking_step(program, name)) or step.ragged or bool((actual == truth).all()):
        return None
    noise = Noise(arithmetic, model.memo, program)
    for replay in range(_REPLAYS):
        noise.real_share = replay % 2
        yield from model.evaluator.run(noise, _LOOKING)
    if not (ends := noise.ranges.ranges[step].get(0)):  # it ranks integers
        return None
    (low, high), (mine, theirs) = map(arrays.on_host, ends), map(arrays.on_host, (actual, truth))
    (my_low, their_low), (my_high, their_high) = (
        [_picked(step, it, at) for at in (mine, theirs)] for it in (low, high)
    )
    gap = np.maximum(my_low - their_high, their_low - my_high)
    near = (my_low == their_low) | (gap <= _NEAR * np.maximum(my_high - my_low, their_high - their_low))
    both_nan = np.isnan(their_low) & (_picked(step, np.isnan(low), mine) == 1)
    return arrays.beside(~(near | both_nan | (mine == theirs)), actual)


def _with_ties_broken(random: Random, values: Tensor) -> Tensor:
    return values + arrays.finite_or_zero(abs(values) * _TIE_BREAK + 1e-300) * arrays.widen(random.normals(values))


def rows_with_ties(model: Model, name: str, actual: Tensor, usual: Allowance) -> Work[int]:
    """How many rows are wrong, if a tie decides something in each of them and most rows have none. Otherwise 0."""
    program, shape = model.evaluator.program, tuple(model.truths[name].shape)
    if len(shape) < 2 or not ranks_values(program) or _ranking_step(program, name):
        return 0
    tied = usual.jump > 0 if usual.jump is not None else actual != actual
    inputs = [leaf for leaf in program.leaves if arrays.is_real(leaf.dtype)]
    for seed in range(_TIE_BREAKS):
        edit = Edit(changes=dict.fromkeys(inputs, partial(_with_ties_broken, Random(seed))))
        tied = tied | usual.outside(flat((yield from model.evaluator.run(Exact(), _LOOKING, edit))[name]))
    tied, wrong = (it.reshape(-1, shape[-1]).any(1) for it in (tied, usual.outside(actual)))
    return 0 if bool((wrong & ~tied).any()) or 2 * int(tied.sum()) > math.prod(shape[:-1]) else int(wrong.sum())
