"""A second look before an output of a few elements is cleared.

The allowance has margins, so that no correct kernel is called a bug. Many elements show a small bug in spite of them.
In a few it can hide there, so these must also fit replays that have no margins.
"""

from __future__ import annotations

from dataclasses import replace

from ulpscope.gpu.checks.formula import wording
from ulpscope.gpu.checks.formula.evidence import FEW_ROUNDINGS, norm
from ulpscope.gpu.checks.formula.ladder import Decision, Ladder
from ulpscope.gpu.checks.formula.program import Kind
from ulpscope.gpu.checks.formula.replay.arithmetic import declared
from ulpscope.gpu.checks.formula.replay.literal import serial_products
from ulpscope.gpu.progress import Work

_FEW = 8


def confirm(ladder: Ladder, decision: Decision) -> Work[Decision]:
    """It may turn "Rounding" into "Cannot tell", and changes nothing else."""
    tight, loose, evidence, allowance = ladder.tight, ladder.loose, ladder.evidence, decision.allowance
    is_usual = decision.arithmetic in (tight, loose) and not declared(loose, ladder.declared)
    is_known = ladder.fmt.is_float and not ladder.program.of_kind(Kind.UNKNOWN, Kind.FOURIER)
    if decision.fault is not False or ladder.size > _FEW or not (is_usual and is_known):
        return decision
    if norm(allowance.error(ladder.actual)) <= FEW_ROUNDINGS * ladder.fmt.unit_roundoff * norm(allowance.truth):
        return decision
    if (
        (yield from ladder.allowance(replace(tight, margins=False))).excess(ladder.actual) <= 1
        or evidence.correlation(evidence.native(), allowance)
        or (yield from evidence.shares_rounding(loose, allowance))
        or (yield from evidence.shares_product(serial_products(ladder.fmt), tight, allowance))
    ):
        return decision
    return Decision(None, (wording.few_elements(ladder.size),), decision.arithmetic, allowance, provisional=True)
