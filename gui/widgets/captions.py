"""A frame in a few words, for the banner, a tour's captions and the foot of a picture."""

import re

from ulpscope.gpu.analysis.maps.element import ElementInfo
from ulpscope.gpu.analysis.verdict.report import OutputReport, output_title
from ulpscope.gpu.analysis.verdict.stats import EXACT_ANSWER
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.checks.trace.report import TraceReport
from ulpscope.gpu.text import counted

# The control that does the work of each command-line option.
CONTROLS = {
    "reference": "Reference", "formula": "Formula", "inputs": "Inputs", "terms": "Terms", "arithmetic": "Arithmetic",
    "python": "Python", "dtype": "dtype", "shape": "Shape", "runs-axis": "Runs axis", "decimal": "Decimal",
    "timeout": "Time limit", "runs": "Runs", "set": "Parameters", "count": "Count", "against": "Against",
}  # fmt: skip
_OPTION = rf"(?<![\w./-])--({'|'.join(CONTROLS)})(?![\w-])"
_VALUE = r"(?: (comma|point|tf32|fast-math|[\w-]+-accumulator|b?float\w+|u?int\d+|[\d,]*\d)\b| [A-Z][A-Z.:py]+\b)?"


def naming_controls(text: str) -> str:
    """A message that was worded for the command line, with its options replaced by the window's controls."""

    def control(found: re.Match[str]) -> str:
        verb, name, value = found[1], f"“{CONTROLS[found[2]]}”", found[3]
        if verb:
            return f"{'Set' if verb[0] == 'G' else 'set'} {name}{f' to {value}' if value else ''}"
        return f"{name} {value}" if value else name

    text = re.sub(r" \(--(?!arithmetic )[^)]*\)|, or give --watch,", "", text)
    text = re.sub(rf"Leave {_OPTION} out", lambda found: f"Clear “{CONTROLS[found[1]]}”", text)
    return re.sub(rf"([Gg]ive )?{_OPTION}{_VALUE}", control, text)


def shown_numbers(reading: ElementInfo, entries: dict[str, str], all_digits: bool) -> dict[str, str]:
    return entries if all_digits else {name: reading.short.get(name, text) for name, text in entries.items()}


def advice(output: OutputReport) -> str:
    """What follows the headline."""
    first = [finding.advice or finding.message.partition(". ")[2] for finding in output.findings[:1]]
    if output.correct and output.max_abs_error and output.basis == EXACT_ANSWER:
        first = ["What the error map shows is the one rounding to the dtype, half a ULP at most."]
    if not (output.basis or output.varying or any(first)):
        first = [f"Drop {'a formula or ' * (not output.printed)}a reference on the window, or several runs at once."]
    elsewhere = (finding for finding in output.findings[1:] if finding.elements != output.findings[0].elements)
    others = [f"{finding.kind} in {counted(finding.elements, 'element')}" for finding in elsewhere]
    return naming_controls(" ".join([*first, *[f"Also: {', '.join(others)}."] * bool(others)]))


def step_findings(trace: TraceReport, number: int) -> str:
    return naming_controls(" ".join(finding.message for finding in trace.steps[number].findings))


def notes(frame: Frame) -> list[str]:
    """Those for the banner. Of a trace, it leaves out what its other lines and the plot's caption say."""
    said = list(map(naming_controls, frame.report.notes))
    if not (trace := frame.steps):
        return said
    found = step_findings(trace, trace.main_step)
    return [note for note in said if note not in found and not note.startswith("First fault:")]


def verdict(frame: Frame) -> tuple[str, str, str]:
    """The verdict, its sentence, and what follows. The verdict is empty until the findings are in.

    With several outputs it speaks for them all. An example leads with the output in view, unless another is at fault.
    """
    report, output = frame.report, frame.report.outputs[frame.output]
    word = output.verdict if output.findings or frame.complete else ""
    if frame.steps:
        return word, naming_controls(output.sentence), step_findings(frame.steps, frame.steps.main_step)
    if len(report.outputs) == 1:
        return word, naming_controls(output.sentence), advice(output)
    if frame.experiment and (output.fault or not report.fault):
        return word, output.sentence, advice(output)
    summary = report.headline.partition(": ")[2]
    named = summary.endswith(f" {frame.output}.")
    shown = output.sentence if named else f"{output_title(frame.output)} · {output.headline}"
    return word and report.verdict, summary[:1].upper() + summary[1:], naming_controls(shown)


def settings(frame: Frame) -> str:
    if frame.experiment:
        experiment = frame.experiment
        loops = counted(frame.partial_loops or experiment.total_loops, "loop")
        return f"{experiment.workload} · {experiment.dtype} · {experiment.strategy} · {loops}"
    output = frame.report.outputs[frame.output]
    return f"{(frame.report.subject or '')[:32]} · {output.dtype} · {' × '.join(map(str, output.shape)) or 'scalar'}"


def evidence(frame: Frame) -> str:
    """The settings, and what else a picture needs to be understood."""
    parts = [settings(frame), counted(frame.runs, "run"), *[frame.output] * (len(frame.report.outputs) > 1)]
    sliced = bool(frame.axes) and len(frame.shape) > 2 and not frame.maps[0].cells.mosaic
    return " · ".join([*parts, *[f"slice {slice_of(frame)}"] * sliced])


def slice_of(frame: Frame) -> str:
    places = [
        ":" if axis in (frame.axes or ()) else "worst" if frame.view.project else str(at)
        for axis, at in enumerate(frame.position)
    ]
    return f"[{', '.join(places)}]"
