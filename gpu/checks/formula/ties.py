"""A second look at formulas that rank values. A kernel may settle ties its own way, which no allowance can describe."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ulpscope.gpu.checks.formula import arrays, wording
from ulpscope.gpu.checks.formula.allowance import CLEAR, INTEGER_SIGMA, Allowance, flat
from ulpscope.gpu.checks.formula.arrays import Random, Tensor
from ulpscope.gpu.checks.formula.indices import (
    LOOKING,
    away_from_their_indices,
    gives_indices,
    is_strict,
    is_unordered,
    ranking_step,
    ranks_of,
    rows_of,
    source_of,
    wrong_indices,
)
from ulpscope.gpu.checks.formula.ladder import Decision, Ladder
from ulpscope.gpu.checks.formula.program import Kind, Program, Step
from ulpscope.gpu.checks.formula.replay.evaluate import Edit, Exact
from ulpscope.gpu.progress import Work

_TIE_BREAKS = 6
_TIE_BREAK = 2.0**-40  # relative
_RANKS = ("topk", "sort", "kthvalue", "partition", "median", "max", "min", "amax", "amin")
_NAMED_CAUSES = ("terms-missing", "constant", "layout")


def ranks_values(program: Program) -> bool:
    """By their indices, or by comparing them with one of their own."""
    by_threshold = program.of_kind(Kind.JUMP) and any(step.name in _RANKS for step in program.steps)
    return bool(by_threshold or program.of_kind(Kind.ORDER))


def reconsider(ladder: Ladder, decision: Decision, outputs: Mapping[str, Tensor]) -> Work[Decision]:
    """`outputs` are all of this run's, by the formula's names for them."""
    decision = yield from _with_ties(ladder, decision)
    if decision.fault is False:
        usual = yield from ladder.allowance(decision.arithmetic)
        if apart := away_from_their_indices(ladder.model, ladder.name, outputs, usual):
            return Decision(True, (wording.apart_from_indices(apart),), decision.arithmetic, usual)
    return decision


def _with_ties(ladder: Ladder, decision: Decision) -> Work[Decision]:
    program, actual, allowance = ladder.program, ladder.actual, decision.allowance
    unordered = next(filter(is_unordered, program.steps), None)
    if not (unordered or ranks_values(program)) or bool((actual == allowance.truth).all()):
        return decision
    if step := ranking_step(program, ladder.name):
        arithmetic = ladder.loose if decision.arithmetic is ladder.tight else decision.arithmetic
        wrong = yield from wrong_indices(ladder.model, ladder.name, step, actual, arithmetic)
        jump = arrays.module_of(actual).where(wrong, 0.0, abs(actual - allowance.truth))
        allowance = replace(allowance, sigma=allowance.sigma.clip(None, INTEGER_SIGMA), jump=jump)
        if wrong.any() and decision.findings[0].kind in ("rounding", "reduced-precision", "beyond-rounding"):
            return Decision(True, (wording.wrong_indices(int(wrong.sum())),), arithmetic, allowance)
        if decision.fault and not wrong.any():
            decision = yield from ladder.cleared(arithmetic)
        return replace(decision, allowance=allowance)
    if decision.fault and unordered and _is_permuted(ladder, unordered, allowance):
        is_its_own = unordered.name == "topk" and (source_of(program, ladder.name) or [None])[0] is unordered
        fault, finding = False if is_its_own else None, wording.any_order(unordered, ladder.size)
        allowance = replace(allowance, jump=arrays.finite_or_zero(abs(actual - allowance.truth)))
        if allowance.undefined is not None and (actual != actual).sum() == allowance.undefined.sum():
            allowance = replace(allowance, undefined=None)  # every NaN is there, in another place
        return Decision(fault, (finding,), decision.arithmetic, allowance, accepted=fault is False)
    if decision.fault and decision.findings[0].kind not in _NAMED_CAUSES:
        if rows := (yield from _rows_with_ties(ladder, allowance)):
            return Decision(None, (wording.tied_rows(rows, ladder.size),), decision.arithmetic, allowance)
    elif decision.fault is False and (yield from _changes_the_total(ladder, allowance)):
        return Decision(None, (wording.tied_total(ladder.size),), decision.arithmetic, allowance)
    return decision


def _by_row(ladder: Ladder, values: Tensor) -> Tensor:
    return values.reshape(-1, (1, *ladder.model.truths[ladder.name].shape)[-1])


def _is_permuted(ladder: Ladder, step: Step, allowance: Allowance) -> bool:
    """Whether each row has the right values in some order, and is made of those that the step leaves unordered."""
    if step.name == "topk" and ladder.size != math.prod(step.results[0].shape):
        return False  # the output is not the k values
    places = np.arange(ladder.size)
    places = rows_of(step, places) if step.name == "topk" else _by_row(ladder, places)
    mine, theirs = (arrays.on_host(it)[places] for it in (ladder.actual, flat(ladder.model.truths[ladder.name])))
    ordered = np.empty(ladder.size)
    for rank_of_nan in (np.inf, -np.inf):  # a kernel may keep a NaN, or pass over it and take the next value
        ranks = np.argsort(np.argsort(np.where(np.isnan(theirs), rank_of_nan, theirs)))
        ordered[places] = np.take_along_axis(np.sort(mine), ranks, 1)
        if allowance.excess(arrays.beside(ordered, ladder.actual)) <= CLEAR:
            return True
    return False


def _nudged(random: Random, values: Tensor) -> Tensor:
    return values + arrays.finite_or_zero(abs(values) * _TIE_BREAK + 1e-300) * arrays.widen(random.normals(values))


class _BreakingIntegerTies(Exact):
    def __init__(self, random: Random) -> None:
        self._random = random

    def compute(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        plain = super().compute(step, args, kwargs)
        if (
            not gives_indices(step)
            or arrays.is_real(step.args[0].dtype)
            or is_strict(step, keys := arrays.on_host(args[0]))
        ):
            return plain
        broken = arrays.beside(ranks_of(keys) + self._random.host.random(keys.shape), args[0])
        return [*plain[:-1], super().compute(step, [broken, *args[1:]], kwargs)[-1]]


def _with_ties_broken(ladder: Ladder, seed: int) -> Work[Tensor]:
    inputs = [leaf for leaf in ladder.program.leaves if arrays.is_real(leaf.dtype)]
    edit = Edit(changes=dict.fromkeys(inputs, partial(_nudged, Random(seed))))
    return flat((yield from ladder.model.evaluator.run(_BreakingIntegerTies(Random(seed)), LOOKING, edit))[ladder.name])


def _rows_with_ties(ladder: Ladder, usual: Allowance) -> Work[int]:
    """How many rows are wrong, if ties decide every wrong element, or just their rows and at most half of all."""
    wrong = usual.outside(ladder.actual)
    tied = usual.jump > 0 if usual.jump is not None else wrong & False
    # What breaks the ties is itself more than float64's rounding.
    margin = max(1, 16 * _TIE_BREAK / ladder.loose.working.unit_roundoff) if ladder.fmt.is_float else 1
    nudged = replace(usual, sigma=usual.sigma * margin)
    for seed in range(_TIE_BREAKS):
        tied = tied | nudged.outside((yield from _with_ties_broken(ladder, seed)))
    tied_rows, wrong_rows = (_by_row(ladder, it).any(1) for it in (tied, wrong))
    by_rows = not (wrong_rows & ~tied_rows).any() and 2 * int(tied_rows.sum()) <= len(tied_rows)
    is_explained = by_rows or not (wrong & ~tied).any() or _is_renormalised(ladder, usual, tied)
    return int(wrong_rows.sum()) if is_explained else 0


def _is_renormalised(ladder: Ladder, usual: Allowance, tied: Tensor) -> bool:
    """Whether each row keeps other tied elements than the formula does, and is scaled to the same total again."""
    xp, flats = arrays.module_of(tied), (ladder.actual, usual.truth, tied)
    mine, theirs, tied = (_by_row(ladder, it) for it in flats)
    moved = (mine == 0) != (theirs == 0)
    added = xp.where(moved & (theirs == 0), mine, 0.0).sum(1)
    total, dropped = theirs.sum(1), xp.where(moved, theirs, 0.0).sum(1)
    rest = xp.where(moved, mine, theirs * ((total - added) / (total - dropped))[:, None]).reshape(-1)
    if not moved.any() or (moved & ~tied).any() or not xp.isfinite(rest).all():
        return False
    return bool((abs(ladder.actual - rest) <= replace(usual, jump=None).bound()).all())


def _changes_the_total(ladder: Ladder, usual: Allowance) -> Work[bool]:
    """Whichever of the tied values wins, a pooling's gradient has the same sum. It differs if all win, or none does."""
    plain, shape = replace(usual, jump=None), tuple(ladder.model.truths[ladder.name].shape)
    if not ladder.program.of_kind(Kind.ORDER) or not plain.outside(ladder.actual).any():
        return False
    lengths = {math.prod(shape[axis:]) for axis in range(len(shape))} - {1}  # of the slices that are summed

    def is_off(values: Tensor, length: int, share: float) -> bool:
        error, sigma, truth = (it.reshape(-1, length) for it in (plain.error(values), usual.sigma, usual.truth))
        limit = 8 * (sigma * sigma).sum(1) ** 0.5 + 2 * CLEAR * usual.limits.slope * abs(truth).sum(1)
        return not bool((abs(error.sum(1)) <= share * limit).all())

    lengths, moved = {length for length in lengths if is_off(ladder.actual, length, 1)}, False
    for seed in range(_TIE_BREAKS if lengths else 0):
        other = yield from _with_ties_broken(ladder, seed)
        moved |= bool(plain.outside(other).any())
        lengths = {length for length in lengths if not is_off(other, length, 0.01)}
    return moved and bool(lengths)
