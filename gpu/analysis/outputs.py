"""A named array over its runs, and what is concluded about it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from ulpscope.gpu.analysis.accumulators import NEVER
from ulpscope.gpu.analysis.diagnosis import Diagnosis, Problem
from ulpscope.gpu.analysis.findings import Cause, Finding, Tally, describe
from ulpscope.gpu.analysis.report import OutputReport, Threshold
from ulpscope.gpu.analysis.runs import Run, RunStats
from ulpscope.gpu.analysis.threshold import Scan
from ulpscope.gpu.formats import Array, Format
from ulpscope.gpu.terms import Terms
from ulpscope.gpu.words import counted
from ulpscope.gpu.work import Work

Replay = Callable[[Terms, bool], Work[Array]]


class Output(ABC):
    noun = "element"

    def __init__(self, name: str, shape: tuple[int, ...], fmt: Format, answer_per_run: bool = False) -> None:
        self.name, self.shape, self.format = name, shape, fmt
        self.size = math.prod(shape)
        self.stats = RunStats(self.size, fmt, answer_per_run)
        self.judged = np.ones(self.size, bool)
        self.guaranteed_loops: int | None = None
        self.missing: Array | None = None  # adds per element, once they have been counted

    @abstractmethod
    def causes(self) -> Work[dict[Cause, Array]]: ...

    @property
    def wrong(self) -> Array:
        return np.asarray(self.stats.wrong & self.judged)

    def report(self, causes: dict[Cause, Array] | None) -> OutputReport:
        """With no causes yet, the counts alone."""
        stats, wrong = self.stats, self.wrong
        varying = int((stats.varying & self.judged).sum())
        tally = Tally(int(self.judged.sum()), stats.count, int(wrong.sum()), varying, self.noun)
        non_finite = stats.non_finite
        findings: tuple[Finding, ...]
        if causes is None:
            headline, fault, findings = f"{tally.wrong:,} of {tally.size:,} wrong. Working out why…", None, ()
        else:
            headline, fault, findings = describe(
                causes | ({Cause.NON_FINITE: non_finite} if non_finite.any() else {}), tally
            )
        if self.guaranteed_loops and fault is False and not non_finite.any():
            headline += f" {'Exact' if tally.wrong else 'Guaranteed'} up to {counted(self.guaranteed_loops, 'loop')}."
        worst = [float(errors.max(initial=0)) for errors in (stats.worst_error, stats.worst_ulps)]
        max_abs_error, max_ulps = (size if stats.latest.answer and math.isfinite(size) else None for size in worst)
        return OutputReport(
            shape=self.shape,
            dtype=self.format.name,
            runs=stats.count,
            varying=varying,
            wrong=tally.wrong,
            first_wrong=int(wrong.argmax()) if tally.wrong else None,
            worst_wrong=int(np.where(wrong, stats.worst_error, -1).argmax()) if tally.wrong else None,
            max_abs_error=max_abs_error,
            max_ulps=max_ulps,
            non_finite=int(non_finite.sum()),
            guaranteed_loops=self.guaranteed_loops,
            missing_adds=None if self.missing is None else int(self.missing.sum(dtype=np.float64)),
            fault=fault,
            headline=headline,
            findings=findings,
        )


class SumOutput(Output):
    """Each element is the sum of known terms."""

    def __init__(
        self,
        name: str,
        problem: Problem,
        replay: Replay,
        count_adds: Callable[[], Work[Array]] | None = None,
        answer_per_run: bool = False,
    ) -> None:
        super().__init__(name, problem.exact.terms.shape, problem.exact.format, answer_per_run)
        self.problem, self.replay, self._count_adds = problem, replay, count_adds
        self.unwritten = np.zeros(self.size, bool)
        self.scan: Scan | None = None
        self._diagnosis = Diagnosis(problem, self)

    @property
    def can_count(self) -> bool:
        return self._count_adds is not None

    def promise(self, guaranteed: Array) -> None:
        least = int(guaranteed.min())
        self.guaranteed_loops = None if least == NEVER else least

    def add(self, values: Array) -> None:
        self.stats.add(Run(values, self.problem.answer))

    def missing_adds(self) -> Work[Array | None]:
        if self.missing is None and self._count_adds:
            self.missing = yield from self._count_adds()
        return self.missing

    def causes(self) -> Work[dict[Cause, Array]]:
        return self._diagnosis.causes(self.stats, self.unwritten)

    def first_loss(self) -> Array:
        """The scan's, and any that the runs at the current loop count have shown."""
        assert self.scan
        if not self.stats.count or self.unwritten.any():
            return self.scan.first_loss
        distance = self.problem.answer.ulps_from_rounded
        ends = (
            [self.stats.kept[1].values]
            if self.stats.kept[1].answer is not self.stats.latest.answer
            else [self.stats.low, self.stats.high]
        )
        lost = np.any([distance(values) > self.scan.tolerance for values in ends], axis=0)
        return np.where(lost, np.minimum(self.scan.first_loss, self.problem.loops), self.scan.first_loss)

    def threshold(self) -> Threshold:
        scan = self.scan
        assert scan
        unlimited = bool(scan.unlimited.all())
        reason = None
        if scan.unproved:
            reason = f"none: {scan.unproved}"
        elif unlimited:
            reason = f"unlimited: {'no add rounds' if self.problem.exact.nonzero.any() else 'every term is zero'}"
        return Threshold(
            None if reason else int(scan.guaranteed.min()),
            reason,
            *_earliest(self.first_loss()),
            None if unlimited else scan.scanned_loops,
            scan.tolerance,
            *_earliest(scan.stall),
            *_earliest(scan.overflow),
        )


def _earliest(loops: Array) -> tuple[int | None, int | None]:
    element = int(loops.argmin())
    return (None, None) if loops[element] == NEVER else (int(loops[element]), element)
