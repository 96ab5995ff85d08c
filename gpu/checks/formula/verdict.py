"""What judging one output against a formula gives."""

from __future__ import annotations

from dataclasses import dataclass

from ulpscope.gpu.analysis.error_pattern.diagnosis import Diagnosis

__all__ = ["Diagnosis", "Verdict"]


@dataclass(frozen=True)
class Verdict:
    fault: bool | None
    headline: str
    findings: tuple[Diagnosis, ...]
    excess: float | None  # the error, as a multiple of the most that correct replays show; None if not finite
    blind_spot: float | None  # the smallest relative error in all elements that would have been called a bug
    arithmetic: str  # that explains the output, or that it was judged by
    declared_or_usual: bool
    suggested: tuple[float, float] | None  # atol and rtol
    notes: tuple[str, ...]
    wrong: int  # elements outside their allowance
    first_wrong: int | None  # flat indices
    worst_wrong: int | None
    non_finite: int
    max_abs_error: float  # these three are over the elements that are finite in both
    max_relative: float
    max_ulps: float
    plain_terms: bool = False  # if it is a sum, its terms are at most one operation away from the inputs
    provisional: bool = False  # it is undecided, unless another run is cleared
