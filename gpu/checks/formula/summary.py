"""From a decision to a Verdict: the last doubts, the figures, and tolerances for the user's own test."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context

from ulpscope.gpu.checks.formula import arrays, wording
from ulpscope.gpu.checks.formula.allowance import CLEAR, FAULT, Allowance, flat
from ulpscope.gpu.checks.formula.arrays import Tensor
from ulpscope.gpu.checks.formula.evidence import norm
from ulpscope.gpu.checks.formula.ladder import Decision, Ladder
from ulpscope.gpu.checks.formula.program import Kind
from ulpscope.gpu.checks.formula.ties import ranks_values
from ulpscope.gpu.checks.formula.tracing.recorder import at
from ulpscope.gpu.checks.formula.verdict import Verdict
from ulpscope.gpu.formats import Format

_BLIND = 0.5  # a relative error in all elements; an allowance that passes so much clears nothing
_MANY_TIPPED, _FEWEST_TIPPED = 0.25, 8  # a share of the elements, and a count


def _rounded_up(number: float) -> float:
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal_from_float(number))


def _tolerances(
    ladder: Ladder, decision: Decision, tight: Allowance, loose: Allowance
) -> tuple[tuple[float, float] | None, tuple[str, ...]]:
    """They allow for the errors of both a correct kernel and a reference that runs in the formula's own dtypes.

    Of the output, only its arithmetic counts, and only where that is declared or proved.
    """
    xp, size, notes = arrays.module_of(loose.truth), abs(loose.truth), tuple[str, ...]()
    own = xp.maximum(tight.bound(), loose.bound())
    if decision.fault is False or (decision.fault and ladder.declared):
        own = xp.maximum(own, decision.allowance.bound())
    needed = own = arrays.finite_or_zero(own)
    if len(native := ladder.evidence.native()) == len(size):
        error = abs(loose.error(native))
        if norm(error) <= max(8 * norm(own), 0.05 * norm(size)):
            needed = own + 1.25 * error
        else:
            notes = ("In its own dtypes the formula is far from its float64 result, so test against that result.",)
    judged = size < float(loose.fmt.largest)
    size, needed = xp.where(judged, size, 0.0), xp.where(judged, needed, 0.0)
    if not loose.fmt.is_float:
        return (float(math.floor(needed.max())), 0.0), notes
    rtol = min(float(needed.sum()) / float(size.sum()), 0.25) if size.any() else 0.0
    rtol = _rounded_up(min(rtol, float((needed / size.clip(1e-300, None))[size.argmax()])))
    # assert_close scales rtol by the reference, which may itself be too small by its error.
    atol = float((needed - rtol * (size - needed).clip(0, None)).max())
    return (_rounded_up(max(atol, 2.0**loose.fmt.min_quantum)), rtol), notes


def _tipped(ladder: Ladder, decision: Decision) -> int:
    """Elements where a floor or comparison fell otherwise than the formula's, in float64 and in its own dtypes."""
    jump, native = decision.allowance.jump, ladder.evidence.native()
    is_plain = decision.findings[0].kind == "rounding" and not decision.arithmetic.storage
    if jump is None or not is_plain or ranks_values(ladder.program) or len(native) != len(jump):
        return 0
    first, second = (abs(ladder.actual - it) > jump / 2 for it in (decision.allowance.truth, native))
    return int((first & second & (jump > 0)).sum())


def _last_doubts(ladder: Ladder, decision: Decision, truth: Tensor, loose: Allowance) -> Decision:
    """An output that passes may have had little to pass."""
    if decision.fault is not False:
        return decision
    actual, allowance, xp = ladder.actual, decision.allowance, arrays.module_of(truth)
    if bool(((actual == truth) | (xp.isnan(actual) & xp.isnan(truth))).all()):
        return replace(decision, findings=(wording.exact(len(actual)),))
    doubt = None
    undefined = None if allowance.undefined is None else loose.undefined  # an unsorted topk may have moved its NaNs
    if undefined is not None and (count := int((undefined & xp.isfinite(actual)).sum())):
        doubt = wording.undefined(count)
    if (count := _tipped(ladder, decision)) > max(_MANY_TIPPED * len(actual), _FEWEST_TIPPED):
        doubt = wording.on_edges(count)
    unstable = 0 if allowance.ignored is None else int((allowance.ignored & ~xp.isnan(truth)).sum())
    error = norm(arrays.finite_or_zero(allowance.error(actual)))
    far = error > max(_BLIND / 2 * norm(allowance.truth), 2 * norm(arrays.spacing(allowance.truth, allowance.fmt)))
    blind = _BLIND < CLEAR * allowance.limits.slope < math.inf and allowance.fmt.is_float
    if unstable > len(actual) / 2 or far or (blind and bool((arrays.round_to(truth, allowance.fmt) != actual).any())):
        doubt = wording.ill_conditioned(len(actual))
    return replace(decision, fault=None, findings=(doubt,), accepted=False) if doubt else decision


def _blind_spot(ladder: Ladder, allowance: Allowance, loose: Allowance) -> float | None:
    """Comparisons that may fall either way can hide more than the slope's limit says, so then it is tried out."""
    share = (FAULT + 1) * max(allowance.limits.slope, loose.limits.slope, ladder.library_slope / FAULT)
    for one in (allowance, loose):
        while one.jump is not None and 0 < share < 1 and one.excess(one.truth * (1 + share)) < FAULT:
            share *= 2
    return share if share < 1 else None


def summarise(ladder: Ladder, decision: Decision, tight: Allowance, loose: Allowance, fmt: Format) -> Verdict:
    """`fmt` is the output's own format, which may be wider than the one that it was judged in."""
    actual, truth = ladder.actual, flat(ladder.model.truths[ladder.name])
    xp, decision = arrays.module_of(actual), _last_doubts(ladder, decision, truth, loose)
    allowance = decision.allowance
    blind_spot = _blind_spot(ladder, allowance, loose) if fmt.is_float else None
    suggested, notes = _tolerances(ladder, decision, tight, loose)
    for name, where in dict.fromkeys((step.name, step.where) for step in ladder.program.of_kind(Kind.UNKNOWN)):
        notes += (f"The rounding of {name}{at(where)} is not known, so only a gross error counts as a bug.",)
    if decision.fault and ladder.evidence.correlation(ladder.evidence.native(), loose) > 0.99:
        notes += ("In its own dtypes the formula errs the same way, as when an intermediate result overflows.",)
    if allowance.fmt is not fmt:
        notes += (f"Every value is a {allowance.fmt.name} number, so the output is judged as one rounded to that.",)
    if decision.fault is False and not decision.accepted and blind_spot:
        notes += (
            f"Under this arithmetic, an error below {wording.percent(blind_spot)} in all elements would not show.",
        )
    wrong = allowance.outside(actual)
    count = 0 if decision.fault is False else int(wrong.sum())
    error = arrays.finite_or_zero(abs(actual - truth))
    excess = allowance.excess(actual)
    if decision.fault and suggested and bool((abs(actual - truth) <= suggested[0] + suggested[1] * abs(truth)).all()):
        notes += ("The suggested tolerances would pass this bug, which is small in each element. Use assert_matches.",)
    return Verdict(
        fault=decision.fault,
        headline=wording.headline(decision.fault, decision.findings[0], blind_spot),
        findings=decision.findings,
        excess=excess if math.isfinite(excess) else None,
        blind_spot=blind_spot,
        arithmetic=wording.name_of(decision.arithmetic),
        declared_or_usual=decision.accepted,
        suggested=suggested,
        notes=decision.notes + notes,
        wrong=count,
        first_wrong=int(arrays.cast(wrong, "uint8").argmax()) if count else None,
        worst_wrong=int((abs(allowance.error(actual)) / allowance.sigma).argmax()) if count else None,
        non_finite=int((~xp.isfinite(actual)).sum()),
        max_abs_error=float(error.max()),
        max_relative=float(arrays.finite_or_zero(error / abs(truth)).max()),
        max_ulps=float(arrays.finite_or_zero(error / arrays.spacing(truth, fmt)).max()),
        plain_terms=len(ladder.program.steps) - len(ladder.program.of_kind(Kind.MOVE, Kind.KINK, Kind.CAST)) <= 2,
        provisional=decision.provisional,
    )
