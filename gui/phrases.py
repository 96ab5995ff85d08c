"""A frame in a few words, for the banner, a tour's captions and the foot of a picture."""

from ulpscope.gpu.analysis.report import OutputReport
from ulpscope.gpu.analysis.tally import EXACT_ANSWER
from ulpscope.gpu.engine.messages import Frame
from ulpscope.gpu.words import counted


def advice(output: OutputReport) -> str:
    """What follows the headline."""
    first = [finding.message.partition(". ")[2] for finding in output.findings[:1]]
    if output.correct and output.max_abs_error and output.basis == EXACT_ANSWER:
        first = ["What the error map shows is the one rounding to the dtype, half a ULP at most."]
    others = [f"{finding.kind} in {finding.elements:,}" for finding in output.findings[1:]]
    return " ".join([*first, *[f"Also: {', '.join(others)}."] * bool(others)])


def settings(frame: Frame) -> str:
    if frame.request:
        experiment = frame.request.experiment
        loops = counted(frame.partial_loops or experiment.total_loops, "loop")
        return f"{experiment.workload} · {experiment.dtype} · {experiment.strategy} · {loops}"
    output = frame.report.outputs[frame.output]
    return f"{(frame.report.subject or '')[:32]} · {output.dtype} · {' × '.join(map(str, output.shape)) or 'scalar'}"


def evidence(frame: Frame) -> str:
    return f"{settings(frame)} · {counted(frame.runs, 'run')}"
