"""Tries the causes in turn. One is named only if it brings the output within the allowance."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.allowance import CLEAR, FAULT, Allowance, Model
from ulpscope.gpu.checks.formula.arrays import Tensor, dot
from ulpscope.gpu.checks.formula.causes import constants, functions, inputs, missing, padding, patterns
from ulpscope.gpu.checks.formula.causes.fit import Cause, Fit, OutOfTime
from ulpscope.gpu.checks.formula.replay.arithmetic import TF32, Arithmetic
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.progress import Work

Family = Callable[[Fit], Work[list[Cause]]]
Bases = Mapping[Arithmetic, Allowance]  # the arithmetics that the rest of the kernel may have, the tightest first

_COMMON: Sequence[Family] = (
    missing.partial_tiles,
    padding.padded_sums,
    functions.other_functions,
    constants.other_constants,
    functions.moved_epsilons,
)
_FAMILIES: Sequence[Family] = (
    *_COMMON,
    functions.skipped_steps,
    inputs.unread,
    inputs.miscounted,
    inputs.misread,
    missing.other_ranges,
    missing.lanes,
    missing.repeats,
    missing.splits,
)
_VERIFIED = 3  # of each family's edits, the best
_NEAR = 1.3  # times the cost of the best edit, up to which another is worth naming too
_LARGE = 1 << 17  # elements; from here on the patterns, which are sought on the host, wait for the quickest edits


def _secondary(cause: Cause, first: Cause) -> Cause:
    if cause.edit:
        return replace(cause, diagnosis=replace(cause.diagnosis, strength="consistent", advice="This would fit too."))
    advice = "This is how the same fault shows in the output."
    elements = min(cause.diagnosis.elements, first.diagnosis.elements)
    return replace(cause, diagnosis=replace(cause.diagnosis, advice=advice, elements=elements))


class Search:
    def __init__(self, model: Model, name: str, actual: Tensor, tight: Allowance, loose: Allowance) -> None:
        self.actual, self.loose, self.shape = actual, loose, tuple(model.truths[name].shape)
        self.fit = Fit(model, name, actual, tight, loose)
        self.out_of_time = False
        self._tried: dict[Family, list[Cause]] = {}

    def causes(self, bases: Bases, is_wide: bool) -> Work[list[Cause]]:
        """The simplest first. Within a wide allowance many edits match any factor, so those come after it."""
        if len(self.actual) >= _LARGE and (edits := (yield from self._edits(_FAMILIES[:1], bases, None))):
            return edits[:1]
        values, loose = arrays.on_host(self.actual).reshape(self.shape), self.loose.on_host()
        moved = region = scaled = None
        for arithmetic, allowance in ((key, one.on_host()) for key, one in bases.items()):
            if not region and allowance.excess(values.reshape(-1)) >= FAULT:
                region = patterns.region(values, allowance)
            if region and "holds" in region.diagnosis.seen:
                return [region]
            moved = moved or (yield from patterns.output_layout(values, allowance))
            scaled = scaled or (yield from patterns.scaled(values, allowance, loose))
            # TF32 that cuts its inputs looks scaled beside TF32 that rounds them.
            if moved or region or (scaled and arithmetic.operands is not TF32):
                break
        edits = [] if moved else (yield from self._edits(_FAMILIES, bases, scaled))
        weak = [cause for cause in edits if is_wide and cause.cost > self.fit.after_a_factor / 4]
        edits = [cause for cause in edits if cause not in weak]
        precise = [cause for cause in edits if not cause.numbers]
        causes = sorted(filter(None, (moved, scaled, *(precise or edits), region)), key=lambda cause: cause.numbers)
        causes += weak if scaled else []
        return [*causes[:1], *(_secondary(cause, causes[0]) for cause in causes[1:])]

    def _edits(self, families: Sequence[Family], bases: Bases, scaled: Cause | None) -> Work[list[Cause]]:
        """Many edits change a result by nearly a factor. One that fits worse than the factor is not the cause."""
        fit, found, worst = self.fit, list[Cause](), math.inf
        slack = min(fit.rounding / 8, fit.start / 40)  # what a simple value may cost beyond the best one
        if scaled:
            left = fit.residual_of(arrays.beside(scaled.fitted, self.actual))
            worst = dot(left, left) * (1.05 + (16 + 3 * scaled.numbers) / max(fit.count, 1)) + slack
        for family in families if fit.count else ():
            promising = [cause for cause in (yield from self._try(family)) if cause.cost <= worst]
            best = min((cause.cost for cause in promising), default=0.0)
            near = [cause for cause in promising if cause.cost <= 1.1 * best + 16 + slack]
            for cause in sorted(near, key=lambda cause: (cause.numbers, round(cause.cost / (best or 1), 2)))[
                :_VERIFIED
            ]:
                is_new = all(cause.diagnosis.seen != other.diagnosis.seen for other in found)
                has_room = sum(it.numbers <= cause.numbers and it.cost <= _NEAR * cause.cost + 16 for it in found) < 2
                if is_new and has_room and (yield from self._verify(cause, bases)):
                    found.append(replace(cause, like_a_factor=cause.cost > 0.8 * fit.after_a_factor))
            # A wide allowance admits an edit that only resembles the true one, so the common ones are all tried.
            least = min((cause.cost for cause in found if not cause.numbers), default=math.inf)
            if least < (fit.start / 100 if family in _COMMON[:-1] else math.inf):
                break
        least = min((cause.cost for cause in found if not cause.numbers), default=math.inf)
        return [cause for cause in found if cause.cost <= _NEAR * least + 16]

    def _try(self, family: Family) -> Work[list[Cause]]:
        if family not in self._tried:
            try:
                causes = yield from family(self.fit)
            except OutOfTime:
                self.out_of_time, causes = True, []
            self._tried[family] = [cause for cause in causes if self.fit.is_significant(cause.cost, cause.numbers)]
        return self._tried[family]

    def _verify(self, cause: Cause, bases: Bases) -> Work[bool]:
        """The edited formula gets replays of its own."""
        assert cause.edit
        fit, model = self.fit, None
        for arithmetic, unedited in bases.items():
            if cause.cost <= max(4 * fit.expected(unedited), fit.start / 1e8):
                try:
                    model = model or (yield from fit.model.edited(fit.name, cause.edit))
                    allowance = yield from model.allowance(fit.name, arithmetic)
                except InputError:
                    return False
                if allowance.ignored is not None and int(allowance.ignored.sum()) > len(self.actual) - fit.count:
                    return False  # it only turns the result into NaN
                if allowance.excess(self.actual) <= CLEAR:
                    return True
        return False
