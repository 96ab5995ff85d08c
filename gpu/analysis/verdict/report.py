"""The report that the window, the command line and the API share. Its fields are the JSON keys."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ulpscope.gpu.analysis.verdict.findings import Evidence, Finding, describe, repeats
from ulpscope.gpu.analysis.verdict.requirements import Requirements
from ulpscope.gpu.analysis.verdict.stats import FORMULA, REFERENCE, Counts
from ulpscope.gpu.formats import FORMATS
from ulpscope.gpu.parameters import Count, Positive, Small
from ulpscope.gpu.text import brief, brief_above, counted, if_finite, one_line

MODEL_STANDS_IN = "so the model runs in its place."  # ends the reason why a GPU that is present was not used
SCHEMA = 1
VERDICTS = {True: "yes, no correct execution explains this", False: "no", None: "cannot tell"}
BUG, CANNOT_TELL, ROUNDING, EXACT = WORST_FIRST = "Bug", "Cannot tell", "Rounding", "Exact"
_EQUAL_KINDS = {"exact", "signed-zero", "non-finite"}  # all that is found in an output that equals its reference


def output_title(name: str) -> str:
    """The members of a tuple have only numbers, which would read as figures."""
    return f"output {name}" if name[:1].isdigit() else name


@dataclass(frozen=True)
class Suggested:
    """A pair for the user's own test, which correct kernels pass with a margin."""

    atol: float
    rtol: float

    def __str__(self) -> str:
        return f"atol={brief_above(self.atol).replace(',', '')}, rtol={brief_above(self.rtol).replace(',', '')}"


@dataclass(frozen=True)
class Tolerances:
    """The smallest that would pass, each used alone. None where no finite one would."""

    against: str
    atol: float | None
    rtol: float | None
    ulps: float | None
    suggested: Suggested | None = None  # with a formula

    def __str__(self) -> str:
        named = {"atol": self.atol, "rtol": self.rtol, "ULPs": self.ulps}
        passing = " or ".join(f"{name} {brief_above(size)}" for name, size in named.items() if size is not None)
        return f"{passing or 'no finite one passes'}, against {self.against}"


@dataclass(frozen=True)
class OutputReport:
    shape: Annotated[tuple[Small, ...], Meta(max_length=64)]
    dtype: str
    runs: Positive
    varying: int
    wrong: int | None  # None with nothing to judge against
    first_wrong: int | None
    worst_wrong: int | None
    max_abs_error: float | None  # None also when it is infinite or NaN
    max_ulps: float | None
    non_finite: int
    basis: str | None
    printed: bool
    first_varying: int | None  # this and the next are given in place of the wrong ones, where there is no basis
    worst_varying: int | None
    tolerances: Tolerances
    outlier_runs: tuple[Positive, ...]
    fault: bool | None
    headline: str
    findings: tuple[Finding, ...]
    guaranteed_loops: Count | None = None
    missing_adds: int | None = None  # None until the adds have been counted
    # The rest is known with a formula.
    excess: float | None = None  # the error as a multiple of the most that correct arithmetic gives
    blind_spot: float | None = None  # the smallest relative error in all elements that would have been caught
    arithmetic: str | None = None  # that it was judged by
    usual_or_declared: bool | None = None  # whether that arithmetic is

    @property
    def repeatable(self) -> bool:
        return self.runs > 1 and not self.varying and not self.printed

    @property
    def correct(self) -> bool:
        overflowed = any(finding.kind == "overflow" for finding in self.findings)
        cleared = self.fault is False if self.basis == FORMULA else self.fault is not True
        return self.wrong == 0 and cleared and not overflowed and not self.printed

    @property
    def verdict(self) -> str:
        """Bug, Rounding (any limit of the number format, overflow included), Exact or Cannot tell."""
        if self.fault:
            return BUG
        if self.fault is None:
            kinds = {finding.kind for finding in self.findings}
            equal = self.basis == REFERENCE and self.correct and kinds and kinds <= _EQUAL_KINDS
            return EXACT if equal else CANNOT_TELL
        exact = self.headline.startswith(f"{EXACT}: ") if self.basis == FORMULA else self.correct
        return EXACT if exact else ROUNDING

    @property
    def sentence(self) -> str:
        """The headline without the verdict that leads it."""
        word, _, rest = self.headline.partition(": ")
        return rest[:1].upper() + rest[1:] if word in (self.verdict, "No bug") else self.headline

    @property
    def differs(self) -> bool:
        """From what it was judged against, or between runs."""
        return bool(self.wrong or self.varying)

    @property
    def wants_tolerance(self) -> bool:
        """Whether a tolerance is a sensible answer to what was found. It is not to a bug, or to another order."""
        reordered = any(finding.kind == "permutation" for finding in self.findings)
        return self.differs and self.tolerances.atol != 0 and not (self.fault or reordered)

    @property
    def layout(self) -> str:
        return f"{' x '.join(map(str, self.shape)) or 'scalar'}, {self.dtype}"

    def lines(self, findings: bool = True) -> list[str]:
        right = "yes" if self.correct else "unknown" if self.wrong is None or self.printed else "no"
        if self.wrong:
            right = f"no, {self.wrong:,} wrong, from element {self.first_wrong}"
            if self.max_abs_error and self.max_ulps:
                right += f"; worst error {brief(self.max_abs_error)}"
                # More ULPs than the format has values come from a true value at or near 0, and say nothing.
                if self.max_ulps < 2.0 ** FORMATS.get(self.dtype, FORMATS["float64"]).bits:
                    right += f", worst {brief(self.max_ulps)} ULP"
        right += " (going by the reference)" * (self.basis == REFERENCE)
        if self.basis == FORMULA and not self.wrong:
            right = {
                True: "no, though each element alone is within its allowance",
                False: "yes, within the formula's rounding",
                None: "unknown",
            }[self.fault]
        steady = "no, " if self.varying else "" if self.repeatable else "unknown, "
        lines = [
            self.headline,
            f"Repeats: {steady}{repeats(self.runs, self.varying, self.printed)}",
            f"Right:   {right}",
        ]
        if self.tolerances.suggested:
            lines.append(f"For assert_close: {self.tolerances.suggested}")
        elif self.wants_tolerance:
            lines.append(f"Smallest tolerance: {self.tolerances}")
        if self.missing_adds is not None:
            lines.append(f"Counted: {counted(self.missing_adds, 'add')} missing")
        return lines + [f"[{item.kind}, {item.strength}] {item.message}" for item in self.findings if findings]


def summarise(shape: tuple[int, ...], dtype: str, counts: Counts, evidence: Evidence | None) -> OutputReport:
    """With no evidence yet, the counts alone."""
    so_far = f"{counts.wrong:,} wrong" if counts.basis else f"{counts.varying:,} varying"
    sentence, fault, findings = describe(evidence, counts) if evidence else (f"{so_far} so far…", None, ())
    absolute, relative, ulps = map(if_finite, (counts.absolute, counts.relative, counts.ulps))
    judged = bool(counts.basis)
    report = OutputReport(
        shape=shape,
        dtype=dtype,
        runs=counts.runs,
        varying=counts.varying,
        wrong=counts.wrong if judged else None,
        first_wrong=counts.first if judged else None,
        worst_wrong=counts.worst if judged else None,
        max_abs_error=absolute if judged else None,
        max_ulps=ulps if judged else None,
        non_finite=counts.non_finite,
        basis=counts.basis,
        printed=counts.printed,
        first_varying=None if judged else counts.first,
        worst_varying=None if judged else counts.worst,
        tolerances=Tolerances(f"the {counts.basis}" if judged else "each other", absolute, relative, ulps),
        outlier_runs=evidence.outlier_runs if evidence else (),
        fault=fault,
        headline=sentence,
        findings=findings,
    )
    return replace(report, headline=f"{report.verdict}: {sentence}") if evidence else report


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where results came from."""

    schema: int = SCHEMA
    backend: str
    device: str
    simulated: bool  # the order of the adds was modelled on the CPU, and the results may depend on it
    backend_reason: str | None = None
    experiment: dict[str, Any] = field(default_factory=dict)
    subject: str | None = None  # in place of an experiment, the user's files or function
    recorded: bool = False  # they were read from a .ulp file

    @property
    def label(self) -> str:
        return ", ".join([self.device, *["simulated order"] * self.simulated, *["recorded"] * self.recorded])

    @property
    def has_gpu(self) -> bool:
        """Whether the computer has one to run on, which it may although a model made these results."""
        return self.backend != "cpu" or (self.backend_reason or "").endswith(MODEL_STANDS_IN)

    def to_dict(self) -> dict[str, Any]:
        result: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return result

    def heading(self) -> list[str]:
        if self.subject:
            return [self.subject + f", on {self.device}" * (self.backend == "cuda") + ", recorded" * self.recorded]
        settings = {**self.experiment, **self.experiment.get("settings", {})}
        named = ", ".join(
            f"{key} {value:,}" if isinstance(value, int) else f"{key} {value}"
            for key, value in settings.items()
            if key not in ("workload", "settings") and value is not None
        )
        lines = [f"{settings.get('workload')}: {named}"] if named else []
        return [*lines, f"On {self.label}. {self.backend_reason or ''}".rstrip()]


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Origin, Requirements):
    """Does it repeat, is it right, and why. `to_dict` gives what --json prints."""

    fault: bool | None
    outputs: Annotated[dict[str, OutputReport], Meta(max_length=1 << 16)]
    notes: tuple[str, ...] = ()
    details: dict[str, int | float | None] = field(default_factory=dict)
    run_labels: tuple[str, ...] = ()
    stopped: str | None = None  # why a function gave fewer runs than were asked for

    @property
    def verdict(self) -> str:
        """The worst of the outputs' verdicts."""
        return min((output.verdict for output in self.outputs.values()), key=WORST_FIRST.index, default=CANNOT_TELL)

    @property
    def leading_output(self) -> str | None:
        """The output to show first: the first at fault, else the first that differs, an undecided one if any."""

        def rank(name: str) -> tuple[bool, bool, int]:
            output = self.outputs[name]
            return not output.fault, not (output.fault or output.differs), WORST_FIRST.index(output.verdict)

        return min(self.outputs, key=rank, default=None)

    @property
    def headline(self) -> str:
        """One line that speaks for all the outputs."""
        outputs, first = list(self.outputs.values()), self.leading_output
        if first is None or len(outputs) == 1:
            return outputs[0].headline if outputs else f"{CANNOT_TELL}: there are no results yet."
        chosen = [output for output in outputs if output.verdict == self.verdict]
        differing = [output for output in chosen if output.differs]
        if self.verdict == BUG:
            one, many = "is at fault", "are at fault"
        elif self.verdict == ROUNDING:
            one, many = "has rounding error and nothing worse", "have rounding error and nothing worse"
        elif self.verdict == EXACT:
            one = many = "equal the reference" if chosen[0].basis == REFERENCE else "are exact"
        elif differing:
            how = "from what is expected" if self.outputs[first].wrong else "between runs"
            chosen, one, many = differing, f"differs {how}", f"differ {how}"
        else:
            one, many = "is not shown to be right", "are not shown to be right"
        if len(chosen) == len(outputs):
            return f"{self.verdict}: {'both' if len(outputs) == 2 else f'all {len(outputs):,}'} outputs {many}."
        name = output_title(next(name for name, output in self.outputs.items() if output is chosen[0]))
        said = f"{one}: {name}" if len(chosen) == 1 else f"{many}, first {name}"
        return f"{self.verdict}: {len(chosen):,} of {len(outputs):,} outputs {said}."

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        for finding in (finding for output in fields["outputs"].values() for finding in output["findings"]):
            del finding["advice"], finding["region"]  # which its message says too
        return fields

    def _why_unmet(self, requirement: str) -> str | None:
        for name, output in self.outputs.items():
            if requirement == "repeatable" and not output.repeatable:
                return one_line(f"{output_title(name)}: {repeats(output.runs, output.varying, output.printed)}")
            met = {"correct": output.correct, "no-fault": output.fault is False}
            if not met.get(requirement, True):
                return one_line(f"{output_title(name)}: {output.headline}")
        return None

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        lines = [*[self.headline] * (len(self.outputs) > 1), *self.heading(), *self.notes]
        for name, output in self.outputs.items():
            lines += ["", f"{output_title(name)} ({output.layout})", *(f"  {line}" for line in output.lines())]
        return "\n".join(map(one_line, [*lines, "", f"Fault: {VERDICTS[self.fault]}"]))


@dataclass(frozen=True)
class Threshold:
    """The earliest of each kind over all elements."""

    guaranteed_loops: Count | None
    guaranteed_reason: str | None  # why that is None
    first_loss_loops: Count | None
    element: int | None
    scanned_loops: Count | None  # None where nothing can be lost, so nothing was scanned
    tolerance_ulps: float
    stall_loops: Count | None
    stall_element: int | None
    overflow_loops: Count | None
    overflow_element: int | None

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        def seen(loops: int | None, element: int | None) -> str:
            if loops is None:
                return "never" if self.scanned_loops is None else f"none up to {counted(self.scanned_loops, 'loop')}"
            return f"at {counted(loops, 'loop')}, element {element}"

        proved = self.guaranteed_reason or f"{counted(self.guaranteed_loops or 0, 'loop')}, in any order (proved)"
        lines = [
            f"Guaranteed: {proved}",
            f"First loss: {seen(self.first_loss_loops, self.element)} (beyond {brief(self.tolerance_ulps)} ULP)",
            f"Stall:      {seen(self.stall_loops, self.stall_element)}",
        ]
        if self.overflow_loops or self.scanned_loops:
            lines.append(f"Overflow:   {seen(self.overflow_loops, self.overflow_element)}")
        if self.guaranteed_loops:
            lines.append("The scan skipped the exact part: each element started from its own guaranteed loops.")
        return lines


@dataclass(frozen=True, kw_only=True)
class ThresholdReport(Origin):
    output: str
    threshold: Threshold
    terms_per_loop: int | None = None  # of a matrix product

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        if not self.terms_per_loop:
            del fields["terms_per_loop"]
        return {**fields.pop("threshold"), **fields}

    def __str__(self) -> str:
        lines, loops = [*self.heading(), "", *self.threshold.lines()], self.threshold.first_loss_loops
        if self.terms_per_loop and loops:
            length = counted(loops * self.terms_per_loop, "term")
            lines.append(f"The product loses accuracy at {length}, in steps of {self.terms_per_loop:,}.")
        return "\n".join(lines)
