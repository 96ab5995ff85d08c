"""An output that is judged against a formula, and its report."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from ulpscope.gpu.analysis.expected import expected_from
from ulpscope.gpu.analysis.verdict.findings import Finding
from ulpscope.gpu.analysis.verdict.output import HostOutput
from ulpscope.gpu.analysis.verdict.report import OutputReport, Suggested, summarise
from ulpscope.gpu.analysis.verdict.stats import FORMULA, Counts, HostStats
from ulpscope.gpu.analysis.verdict.sum_output import SumOutput
from ulpscope.gpu.checks.formula.verdict import Verdict
from ulpscope.gpu.formats import Array
from ulpscope.gpu.progress import Work
from ulpscope.gpu.text import if_finite

_EDITS = {"terms-missing", "constant", "layout"}  # kinds of finding that a change to the formula has shown
_SIGNS_OF_ADDING = {"order-rounding", "stalled", "flushed", "overflow"}


class Formula(Protocol):
    """A formula and its inputs, in this process or in a worker."""

    parameters: dict[str, bool | int | float | str]

    def judge(self, outputs: Mapping[str, Array]) -> Work[dict[str, Verdict]]: ...
    def expected(self, name: str) -> Work[tuple[Array, Array]]:
        """The truth and the allowance, flat."""

    def terms(self, most: int) -> Work[tuple[str, Array, Array] | None]:
        """If it is a sum of at most so many: the output's name, and the index and values."""


def worse(a: Verdict, b: Verdict) -> Verdict:
    def rank(verdict: Verdict) -> tuple[bool, int, bool, float]:
        excess = math.inf if verdict.excess is None else verdict.excess
        order = (False, None, True).index(verdict.fault)
        return not verdict.provisional, order, not verdict.declared_or_usual, excess

    return max(a, b, key=rank)


def formula_report(shape: tuple[int, ...], dtype: str, runs: int, varying: int, verdict: Verdict) -> OutputReport:
    """`verdict` is that of the worst run."""
    counts = Counts(
        size=math.prod(shape),
        runs=runs,
        basis=FORMULA,
        varying=varying,
        wrong=verdict.wrong,
        non_finite=verdict.non_finite,
        first=verdict.first_wrong,
        worst=verdict.worst_wrong,
        worst_size=verdict.max_abs_error,
        absolute=verdict.max_abs_error,
        relative=verdict.max_relative,
        ulps=verdict.max_ulps,
    )
    said = [(it.kind, it.strength, it.elements, it.seen, it.advice, it.region) for it in verdict.findings]
    headline = verdict.headline
    if varying and verdict.fault and verdict.findings[0].kind == "region":  # a race hits other elements in each run
        headline = headline.replace(": ", f": in the worst of {runs:,} runs, ", 1)
    if varying and verdict.fault is False:
        seen = f"{counts.share(varying)} changed between runs, and every run is within rounding of the formula"
        said.append(("order-rounding", "consistent", varying, seen, "Atomic adds in varying order do that.", None))
    findings = tuple(
        Finding(kind, strength, elements, f"{seen[:1].upper()}{seen[1:]}. {advice}".strip(), advice, region)
        for kind, strength, elements, seen, advice, region in said
    )
    report = summarise(shape, dtype, counts, None)
    usable = verdict.suggested and all(map(math.isfinite, verdict.suggested))
    return replace(
        report,
        fault=verdict.fault,
        headline=headline,
        findings=findings,
        tolerances=replace(
            report.tolerances, suggested=Suggested(*verdict.suggested) if verdict.suggested and usable else None
        ),
        excess=if_finite(verdict.excess),
        blind_spot=if_finite(verdict.blind_spot),
        arithmetic=verdict.arithmetic,
        usual_or_declared=verdict.declared_or_usual,
    )


class FormulaOutput(HostOutput):
    def __init__(self, plain: HostOutput, verdict: Verdict, truth: Array, allowance: Array) -> None:
        """`plain` is the output as it would be judged with no formula. It has no runs yet."""
        self.verdict, self.summed = verdict, plain if isinstance(plain, SumOutput) else None
        exact = self.summed.problem.expected if self.summed else None
        expected = replace(exact, bound=allowance) if exact else expected_from(truth, plain.format, bound=allowance)
        super().__init__(plain.name, plain.shape, HostStats(plain.size, plain.format), expected, plain.sums)
        self.basis, self.guaranteed_loops = FORMULA, plain.guaranteed_loops
        self.judged, self.unwritten, self.proved = plain.judged, plain.unwritten, plain.proved

    def add(self, values: Array) -> None:
        super().add(values)
        if self.summed:
            self.summed.add(values)

    def judge(self) -> Work[OutputReport]:
        """What a launch has proved comes first, and real replays of known terms settle what the formula leaves open."""
        report = formula_report(self.shape, self.format.name, self.stats.count, self.counts().varying, self.verdict)
        other = yield from super().judge()
        if not other.fault:
            unexplained = report.fault is not False and sum(item.kind in _EDITS for item in report.findings) != 1
            if self.summed and unexplained:
                other = yield from self.summed.judge()
            # Replays of narrow adds err as much as a bug, so their size alone clears nothing.
            cleared = other.fault is False and any(item.kind in _SIGNS_OF_ADDING for item in other.findings)
            # A kernel's own terms differ from computed ones by their rounding, which only the formula allows for.
            blamed = other.fault and (report.fault or self.verdict.plain_terms)
            if not (self.summed and unexplained and (blamed or cleared)):
                return replace(report, guaranteed_loops=self.guaranteed_loops)
        said = {item.kind for item in other.findings}
        kept = tuple(it for it in report.findings if other.fault and report.fault and it.kind not in said)
        return replace(
            report,
            fault=other.fault,
            headline=other.headline,
            findings=other.findings + kept,
            guaranteed_loops=self.guaranteed_loops,
        )
