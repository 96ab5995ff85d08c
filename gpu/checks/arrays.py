"""The user's own runs, judged with whatever else they have given: a formula, a reference, the terms, or nothing."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.expected import expected_from
from ulpscope.gpu.analysis.history import History
from ulpscope.gpu.analysis.verdict.findings import combine_faults
from ulpscope.gpu.analysis.verdict.output import HostOutput, Output
from ulpscope.gpu.analysis.verdict.ranking import Ranking
from ulpscope.gpu.analysis.verdict.report import OutputReport, Report
from ulpscope.gpu.analysis.verdict.stats import EXACT_ANSWER
from ulpscope.gpu.analysis.verdict.sum_output import SumOutput
from ulpscope.gpu.analysis.verdict.user_output import ReferenceOutput, UserSumOutput
from ulpscope.gpu.analysis.verdict.user_sums.arithmetic import fits, possibilities
from ulpscope.gpu.analysis.verdict.user_sums.replayed import ReplayedSums
from ulpscope.gpu.backends.base import Backend
from ulpscope.gpu.backends.summation import replay
from ulpscope.gpu.checks.base import Check
from ulpscope.gpu.checks.formula.output import Formula, FormulaOutput, worse
from ulpscope.gpu.checks.formula.verdict import Verdict
from ulpscope.gpu.checks.inputs import (
    Given,
    NamedArrays,
    Outputs,
    RunSource,
    check_alike,
    load_given,
    match_reference,
    match_terms,
)
from ulpscope.gpu.checks.pieces import numbers, report_in_pieces, report_on_one_run
from ulpscope.gpu.checks.validate import make_experiment
from ulpscope.gpu.checks.workload import Cache, WorkloadCheck
from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.formats import DTYPES, Format, format_of
from ulpscope.gpu.io.arrays import HostArray, Values
from ulpscope.gpu.io.readers import match_columns
from ulpscope.gpu.io.terms_file import convert
from ulpscope.gpu.memory import BYTES_PER_OBSERVED, require_memory
from ulpscope.gpu.progress import Work
from ulpscope.gpu.request import OwnRequest, WorkloadRequest
from ulpscope.gpu.terms import Terms
from ulpscope.gpu.text import counted
from ulpscope.gpu.workloads.scatter import Scatter

_FEW_TERMS, _MOST_TERMS = 1 << 18, 1 << 24  # taken from a formula: where it has settled the report, and otherwise
_HUNG_SECONDS = 0.2  # a call that is cancelled after this long is ended, not left to finish


class ArrayCheck(Check):
    def __init__(self, request: OwnRequest, source: RunSource, given: Given | None = None) -> None:
        """`given` takes the place of the reference and terms that the request names."""
        super().__init__(request, request.runs if source.call else len(source.stored))
        self._settings, self._source, self._given = request, source, given
        self._first: Outputs = {}
        self._outputs: list[HostOutput] = []
        self._summed: SumOutput | None = None  # the output of known terms, as it is judged by them
        self._references: dict[str, Values] = {}
        self._notes: list[str] = []
        self._details: dict[str, int | float | None] = {}
        self._stopped: str | None = None
        self._cache = Cache()
        self._scatter: Scatter | None = None  # of the terms
        self._scan_note, self._report_only = "", False
        self._strategy = "atomic"  # whose threshold is shown
        self._waiting_since: float | None = None

    @property
    def outputs(self) -> list[HostOutput]:
        return self._outputs

    @property
    def scanned_output(self) -> HostOutput | None:
        return next((output for output in self._outputs if self._summed and output.name == self._summed.name), None)

    @property
    def parameters(self) -> Mapping[str, bool | int | float | str]:
        return self._source.formula.parameters if self._source.formula else {}

    @property
    def exhausted(self) -> bool:
        return bool(self._stopped) or (not self._source.call and self.runs >= len(self._source.stored))

    def close(self) -> None:
        self._source.close()

    def interrupt(self) -> None:
        if self._waiting_since and time.monotonic() - self._waiting_since > _HUNG_SECONDS:
            self.close()
            self._stopped = "It was cancelled in the middle of a run. Save the file to start it again."

    def add_run(self) -> Work[None]:
        """A function that fails after its first run leaves the runs so far, and the reason in the report."""
        self._given = self._given or (yield from load_given(self._settings))
        try:
            self._waiting_since = time.monotonic()
            run = (yield from self._source.call()) if self._source.call else self._source.stored[self.runs]
            check_alike(self._first or run, run, self.runs + 1)
            verdicts = (yield from self._verdicts(self._source.formula, run)) if self._source.formula else {}
            self._waiting_since = None
        except RunError as error:
            self.close()
            if not self.runs:
                raise
            self._stopped = str(error)
            return
        if not self.runs:
            self._require_room(run)
            yield from self._first_run(run, verdicts)
        for output in self._outputs:
            if isinstance(output, FormulaOutput) and output.name in verdicts:
                output.verdict = worse(output.verdict, verdicts[output.name])
            self._record(output, run[output.name])
        self.runs += 1

    def _require_room(self, run: Outputs) -> None:
        size = sum(math.prod(values.shape) for values in run.values())
        require_memory(BYTES_PER_OBSERVED * size, f"Maps of {size:,} elements")

    def _record(self, output: Output, values: Values) -> None:
        output.add(numbers(values))

    def _verdicts(self, formula: Formula, run: Outputs) -> Work[dict[str, Verdict]]:
        """Nothing for a run that repeats the one before."""
        if any(values.resolution or values.elided for values in run.values()):
            raise InputError("A print-out is rounded, so a formula cannot judge it. Save the arrays themselves.")
        arrays = {name: values.read().reshape(values.shape) for name, values in run.items()}
        if self.runs and all(arrays[it.name].tobytes() == it.latest_values().tobytes() for it in self._outputs):
            return {}
        verdicts = yield from formula.judge(arrays)
        self._notes += [note for verdict in verdicts.values() for note in verdict.notes if note not in self._notes]
        return verdicts

    def _first_run(self, run: Outputs, verdicts: Mapping[str, Verdict]) -> Work[None]:
        assert self._given
        formula, cleared = self._source.formula, all(verdict.fault is False for verdict in verdicts.values())
        most = _FEW_TERMS if cleared and self._report_only else _MOST_TERMS
        if formula and not self._given.terms and (found := (yield from formula.terms(most))):
            terms = {"index": HostArray(found[1]), "values": HostArray(found[2])}
            self._given = replace(self._given, terms=NamedArrays("The formula", terms, output=found[0]))
        outputs = self._make_outputs(run)
        self._summed = next((it for it in outputs if isinstance(it, SumOutput) and it.format.name in DTYPES), None)
        for at, plain in enumerate(outputs):
            if formula and plain.name in verdicts:
                outputs[at] = FormulaOutput(plain, verdicts[plain.name], *(yield from formula.expected(plain.name)))
            elif formula:
                self._notes.append(f"The formula has nothing for {plain.name}.")
        self._outputs = outputs

    def _make_outputs(self, first: Outputs) -> list[HostOutput]:
        judged = self._begin(first)
        return [judged if judged and judged.name == name else self._observed(name) for name in first]

    def _begin(self, first: Outputs) -> HostOutput | None:
        """Pair the reference and terms with their outputs. Returns the output that the terms belong to."""
        assert self._given
        reference, terms = self._given.reference, self._given.terms
        self._first = first
        if reference:
            matched, notes = match_reference(reference, first)
            self._references = {name: match_columns(values, first[name], notes) for name, values in matched.items()}
            self._notes += notes
        return self._summed_by(terms) if terms else None

    def _summed_by(self, terms: NamedArrays) -> HostOutput:
        return self._with_terms(*match_terms(terms, self._first), terms.title)

    def _printed(self, name: str) -> tuple[bool, float]:
        """Whether any of an output's values are a print-out, and how far from the bits they may be."""
        runs = [run[name] for run in self._source.stored or [self._first]]
        resolution = max(values.resolution or 0.0 for values in runs)
        return bool(resolution) or any(values.elided for values in runs), resolution

    def _observed(self, name: str, piece: range | None = None) -> ReferenceOutput:
        first, reference = self._first[name], self._references.get(name)
        fmt, (printed, resolution) = format_of(first.dtype), self._printed(name)
        slack = resolution + ((reference and reference.resolution) or 0.0)
        answer = expected_from(numbers(reference, piece), fmt, slack) if reference else None
        output = ReferenceOutput(name, first.shape, fmt, answer, piece=piece)
        output.printed, output.resolution = printed or bool(slack), resolution
        return output

    def _with_terms(self, name: str, given: Terms, title: str) -> HostOutput:
        fmt = format_of(self._first[name].dtype)
        if format_of(given.values.dtype).is_float and not fmt.is_float:
            raise InputError(
                f"{name} holds integers, but the terms are {given.values.dtype}. If it is a print-out of floats, "
                f"give --dtype {given.values.dtype}; if the adds are integer adds, give the terms as integers."
            )
        if fmt.is_float and not fits(given.values, fmt):
            wide = given.with_values(given.values.astype(np.float64))
        else:
            wide = given.with_values(convert(given.values, fmt, title)[0])
        return self._with_sums(name, ExactSum(wide, fmt), given.format)

    def _with_sums(
        self, name: str, exact: ExactSum, given: Format, replayed: type[ReplayedSums] = ReplayedSums
    ) -> HostOutput:
        """`given` is the dtype that the terms came in."""
        first, fmt, (printed, resolution) = self._first[name], exact.format, self._printed(name)
        if exact.terms.format != fmt:
            self._notes.append(f"The terms do not fit {fmt.name}, so rounding them to it is allowed for.")
        output: HostOutput
        if printed:
            output = ReferenceOutput(name, first.shape, fmt, replace(exact.answer(1), slack=resolution), EXACT_ANSWER)
            output.printed, output.resolution = printed, resolution
            self._notes.append("A print-out cannot settle what is rounding. Save the arrays to get a verdict.")
        else:
            possible = possibilities(exact, given, numbers(first), self._settings.arithmetic)
            if possible.stored != fmt:
                self._notes.append(f"The results all fit {possible.stored.name}, so rounding to it is allowed for.")
            output = UserSumOutput(
                name, exact, possible, lambda terms, flush: replay(Backend(), terms, 1, flush), replayed
            )
        if reference := self._references.get(name):
            self._judge_reference(reference, exact)
        return output

    def _judge_reference(self, reference: Values, exact: ExactSum) -> None:
        stated = expected_from(numbers(reference), exact.format).rounded
        wrong = int(replace(exact.answer(1), slack=reference.resolution or 0.0).wrong(stated).sum())
        self._details["reference_wrong"] = wrong
        if wrong:
            found = f"By the terms, the reference is itself wrong in {counted(wrong, 'element')}"
            self._notes.append(f"{found}, so the runs are judged against the exact answer instead.")
        else:
            self._notes.append("The terms confirm the reference.")

    def conclude(self) -> Work[Report]:
        """The report alone. Stored runs are read a piece at a time, so their size is no limit."""
        stored, self._report_only = self._source.stored, True
        self._given = self._given or (yield from load_given(self._settings))
        if not stored or self._given.terms or self._source.formula:
            return (yield from self.complete())
        for number, run in enumerate(stored):
            check_alike(stored[0], run, number + 1)
        self._begin(stored[0])
        for name in self._first:
            self._reports[name] = yield from self._report_on(name, [run[name] for run in stored])
        self.runs = self.diagnosed_runs = len(stored)
        return self.report()

    def _plain_floats(self, name: str) -> bool:
        """Whether an output, and its reference if it has one, are floats with all their bits."""
        arrays = [self._first[name], *filter(None, [self._references.get(name)])]
        return not self._printed(name)[0] and all(format_of(it.dtype).is_float and not it.resolution for it in arrays)

    def _report_on(self, name: str, runs: list[Values]) -> Work[OutputReport]:
        reference, report = self._references.get(name), None
        if reference and len(runs) == 1 and math.prod(runs[0].shape) and self._plain_floats(name):
            report = yield from report_on_one_run(runs[0], reference)
        return report or (yield from report_in_pieces(runs, partial(self._observed, name)))

    def _scatter_check(self) -> WorkloadCheck:
        """The built-in scatter-add of the user's terms, which shows how each strategy does on them."""
        if not (sums := self._summed):
            raise InputError(
                f"That needs the terms, or a sum as formula, and unrounded results in {', '.join(DTYPES)}."
            )
        plain = isinstance(sums.problem.accumulator, Register) and self._strategy != "wide"
        strategy, loops = "atomic" if plain else self._strategy, sums.problem.loops
        experiment = make_experiment(
            "scatter", dtype=sums.format.name, strategy=strategy, loops=loops, terms="your terms"
        )
        self._scatter = self._scatter or Scatter(experiment, sums.problem.exact.terms)
        request = WorkloadRequest(experiment, backend=self.request.backend, tolerance_ulps=self.request.tolerance_ulps)
        return WorkloadCheck(request, self._cache, self._scatter)

    def scan(self, reach: int | None = None) -> Work[None]:
        check = self._scatter_check()
        self._scan_note = (
            f"The threshold is for {check.request.experiment.strategy} on these terms ({check.report().label})."
        )
        return check.scan(reach, into=self.scanned_output)

    def histories(self, output: str, element: int, count: int = 2) -> Work[tuple[History, ...]]:
        raise InputError("Results alone do not record the order of their adds. Watch the code that makes them.")

    def rank(self) -> Work[Ranking]:
        return self._scatter_check().rank()

    def report(self) -> Report:
        outputs, labels = self.output_reports(), self._source.labels
        odd = sorted({run for output in outputs.values() for run in output.outlier_runs})
        named = [f"Run {run} is {labels[run - 1]}." for run in odd[:6] if labels]
        return Report(
            backend="cpu",
            device="your function" if self._source.call else "your arrays",
            simulated=False,
            subject=self._source.title,
            fault=combine_faults(output.fault for output in outputs.values()),
            outputs=outputs,
            notes=(*filter(None, [self._scan_note]), *named, *self._source.notes, *dict.fromkeys(self._notes)),
            details=self._details,
            run_labels=self._source.labels,
            stopped=self._stopped,
        )
