"""The user's own outputs, judged alone, against a reference, or against their terms."""

import math
import weakref
from dataclasses import dataclass, replace

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.expected import Expected
from ulpscope.gpu.analysis.verdict.causes import Cause
from ulpscope.gpu.analysis.verdict.diagnosis import Causes, SumProblem, grows_with_runs
from ulpscope.gpu.analysis.verdict.findings import Evidence
from ulpscope.gpu.analysis.verdict.outliers import RunComparison, typical_size
from ulpscope.gpu.analysis.verdict.output import HostOutput
from ulpscope.gpu.analysis.verdict.patterns import MOST_WHOLE, PatternSearch
from ulpscope.gpu.analysis.verdict.report import OutputReport
from ulpscope.gpu.analysis.verdict.stats import REFERENCE, HostStats
from ulpscope.gpu.analysis.verdict.sum_output import Replay, SumOutput
from ulpscope.gpu.analysis.verdict.user_sums.arithmetic import Possibilities, Support, fits, widened_from
from ulpscope.gpu.analysis.verdict.user_sums.diagnosis import UserDiagnosis
from ulpscope.gpu.analysis.verdict.user_sums.replayed import ReplayedSums
from ulpscope.gpu.formats import DTYPES, Array, Format, quiet
from ulpscope.gpu.progress import Work

# "Of rounding size", in roundings of the element or of the array's typical value, whichever is larger. In
# float32 that is 2.4e-4, a generous margin over the 1e-6 to 1e-5 of correct sums.
_ROUNDINGS, _HALF_PRECISION_ROUNDINGS = 4096, 64
_DISTINCT = 16  # sums that rounding cannot turn into one another by chance
_WITH_PATTERNS = (Cause.LEFT_ZERO, Cause.LOST_UPDATES, Cause.IMPOSSIBLE, Cause.PATTERNED, Cause.UNEXPLAINED)
KEPT_BYTES = 512 << 20
_TRIED_FIRST = 256  # values


def _row_length(shape: tuple[int, ...]) -> int:
    return shape[-1] if shape else 1


def _finite_sizes(values: Array) -> Array:
    return np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0)


@dataclass(frozen=True)
class RoundingRule:
    """An error is of rounding size up to a share of its element or of the typical one, or up to `least`."""

    details: dict[Cause, str]
    share: float = 0.0
    least: float = 0.0
    printing: float = 0.0  # allowed beyond that


@quiet
def rounding_rule(fmt: Format, values: Array, size: int, basis: str | None, resolution: float = 0.0) -> RoundingRule:
    """For an output of `size` elements, going by the flat values that its runs hold."""
    details = {Cause.DIFFERS: basis or "", Cause.LIKELY_ROUNDING: basis or ""}
    details[Cause.VARIES] = "Cancellation can do that, and so can a race."
    if not fmt.is_float:
        details[Cause.VARIES] = "Integer adds do not round, so look for a race or an order-dependent choice."
        return RoundingRule(details)
    if fmt.bits == 64 and (resolution or fits(values, DTYPES["float32"])):
        fmt = DTYPES["float32"]
    if size > 8:
        fmt = widened_from(values) or fmt
    parts = map(_finite_sizes, (values[:_TRIED_FIRST], values))
    if all((sizes == np.rint(sizes)).all() and sizes.max() < 2.0 ** (fmt.precision - 4) for sizes in parts):
        details[Cause.VARIES] = "They are small whole numbers, so it is a race or the cancelling of large terms."
        return RoundingRule(details)
    half = fmt.bits == 16
    details[Cause.LIKELY_ORDER_ROUNDING] = "In half precision that says little. " * half
    roundings = _HALF_PRECISION_ROUNDINGS if half else _ROUNDINGS
    return RoundingRule(details, roundings * fmt.unit_roundoff, 2.0**fmt.min_quantum, 2 * resolution)


class ReferenceOutput(HostOutput):
    """Nothing is known of how it was computed, so its causes are never more than consistent."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        fmt: Format,
        expected: Expected | None = None,
        basis: str = REFERENCE,
        piece: range | None = None,  # of the flat elements, to look at only those
    ) -> None:
        held = shape if piece is None else (len(piece),)
        super().__init__(name, held, HostStats(math.prod(held), fmt, kept_bytes=KEPT_BYTES * (piece is None)), expected)
        self.basis, rounded = (basis, expected.rounded) if expected else (None, None)
        self.comparison = RunComparison(fmt, _row_length(shape), rounded, piece.start if piece else 0)
        self.keeps_outliers = piece is None

    def causes(self) -> Work[dict[Cause, Array]]:
        yield from ()
        stats = self.stats
        spread, varying = stats.spread, stats.varying
        causes = Causes(varying | stats.wrong)
        if self.expected:
            beyond = np.isinf(self.expected.rounded) & np.isfinite(self.expected.nearest) & ~stats.wrong
            causes.open |= beyond
            causes.claim(Cause.OVERFLOW, beyond)
        if causes.open.any():
            allowed = self._rounding_size()
            causes.claim(Cause.SIGNED_ZERO, varying & (spread == 0) & ~stats.wrong)
            causes.claim(Cause.LIKELY_NOT_RESET, varying & grows_with_runs(stats))
            causes.claim(Cause.VARIES, ~(spread <= allowed))
            far = stats.wrong & ~(stats.worst.error <= allowed + (self.expected.slack if self.expected else 0))
            causes.claim(Cause.DIFFERS, far)
            causes.claim(Cause.LIKELY_ORDER_ROUNDING, spread > 0)
            causes.claim(Cause.LIKELY_ROUNDING, True)
        return causes.found

    def _evidence(self, causes: dict[Cause, Array]) -> Evidence:
        evidence = super()._evidence(causes)
        if self.wrong.any():
            self.show_errors(search := PatternSearch(self.shape), causes)
            evidence.patterns = search.found()
        return evidence

    def show_errors(self, search: PatternSearch, causes: dict[Cause, Array], start: int = 0) -> None:
        far = np.logical_or.reduce([causes.get(cause, self.wrong & False) for cause in (Cause.DIFFERS, Cause.VARIES)])
        _show_errors(self, search, self.wrong, far & self.wrong, start)

    @quiet
    def _rounding_size(self) -> Array:
        ends = np.stack([self.stats.low, self.stats.high])
        rule = rounding_rule(self.format, ends.ravel(), self.size, self.basis, self.resolution)
        self.details = rule.details
        sizes = _finite_sizes(ends).min(axis=0)
        return np.asarray(np.maximum(rule.share * np.maximum(sizes, typical_size(sizes)), rule.least) + rule.printing)


class WatchedSumOutput(SumOutput):
    """The terms are the atomic adds that the user's kernel was seen to make, so its arithmetic is known."""

    def __init__(self, name: str, problem: SumProblem, replay: Replay) -> None:
        super().__init__(name, problem, replay, kept_bytes=KEPT_BYTES)
        self.comparison = RunComparison(self.format, _row_length(self.shape), problem.expected.rounded)
        self.promise(int(problem.guaranteed.min()), problem.accumulator)
        self.quotes_guarantee &= problem.loops > 1


class UserSumOutput(WatchedSumOutput):
    """The user has said which terms each element is the sum of, but not how they are added."""

    diagnosis: UserDiagnosis

    def __init__(
        self,
        name: str,
        exact: ExactSum,
        possible: Possibilities,
        replay: Replay,
        replayed: type[ReplayedSums] = ReplayedSums,
    ) -> None:
        plain = [item.register for item in possible.usual if not (item.register.inputs or item.register.truncates)]
        super().__init__(name, SumProblem(exact, plain[-1] if plain else Register(exact.format), 1), replay)
        self.diagnosis = UserDiagnosis(self.problem, weakref.proxy(self), possible, replayed)

    def _evidence(self, causes: dict[Cause, Array]) -> Evidence:
        self.details = self.diagnosis.details
        evidence = replace(super()._evidence(causes), flag=self.diagnosis.flag)
        suspects = [elements for cause, elements in causes.items() if cause in _WITH_PATTERNS]
        if suspects:
            bad, search = np.any(suspects, axis=0), PatternSearch(self.shape)
            _show_errors(self, search, bad, bad)
            # Lost updates shrink every sum, so a factor is no news then. Nor is it if all the sums are equal.
            distinct = len(np.unique(self.problem.expected.nearest))
            kinds = ("region",) if Cause.LOST_UPDATES in causes or distinct == 1 else ("region", "scaled", "layout")
            evidence.patterns = [fact for fact in search.found() if fact.kind in kinds]
            moved = any((fact.kind, fact.strength) == ("layout", "shown") for fact in evidence.patterns)
            if moved and Cause.UNEXPLAINED in causes and distinct >= _DISTINCT:
                evidence.counts[Cause.PATTERNED] = evidence.counts.pop(Cause.UNEXPLAINED, 0)
        return evidence

    def judge(self) -> Work[OutputReport]:
        report = yield from super().judge()
        if report.fault is not False or not (cleared := self.diagnosis.cleared):
            return report
        usual = cleared.arithmetic.support is Support.USUAL
        return replace(report, arithmetic=cleared.arithmetic.name, usual_or_declared=usual)


@quiet
def _show_errors(output: HostOutput, search: PatternSearch, bad: Array, far: Array, start: int = 0) -> None:
    """Each element is shown with its worst value in any run."""
    assert output.expected
    for at in range(0, output.size, MOST_WHOLE):
        part, stats = slice(at, at + MOST_WHOLE), output.stats
        truth, low, high = (
            values[part].astype(np.float64) for values in (output.expected.nearest, stats.low, stats.high)
        )
        worst = np.where(stats.saw_nan[part], np.nan, np.where(truth - low > high - truth, low, high))
        search.add(start + at, worst, truth, bad[part], far[part])
