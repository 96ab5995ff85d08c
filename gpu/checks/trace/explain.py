"""From aligned tapes and judged steps to the report: what differs first, why, and what is to blame."""

import math
from typing import Any

import torch

from ulpscope.gpu.checks.trace.align import GROSS, Alignment, Pair
from ulpscope.gpu.checks.trace.blame import Evidence, maker, settle
from ulpscope.gpu.checks.trace.causes import cause_of_variation, first_non_finite, is_finite
from ulpscope.gpu.checks.trace.own_error import Judgement
from ulpscope.gpu.checks.trace.report import Step, StepFinding, TraceReport, module_title, pack_errors, percent
from ulpscope.gpu.checks.trace.tape import Call, Op, Tape, source_text
from ulpscope.gpu.io.arrays import dtype_name
from ulpscope.gpu.text import counted, if_finite


def _names(tape: Tape, calls: list[Call]) -> str:
    names = list(dict.fromkeys(module_title(tape.module_name(call)) or call.class_name for call in calls))
    return ", ".join(names[:3]) + ", ..." * (len(names) > 3)


def _step(evidence: Evidence, pair: Pair, found: Judgement) -> Step:
    result, tape = pair.tested, evidence.alignment.tested
    writer = result.value.origin.writer
    call = maker(pair, evidence.plans.get(pair))
    inside = writer and not result.op and writer.call is call and writer.backward == result.backward
    source = writer.source if inside and writer else result.source
    step = Step(
        tape.module_name(call),
        result.op.name if result.op else None,
        source_text(source),
        list(result.value.shape),
        dtype_name(result.value),
        pair.differs,
        if_finite(pair.error),
        if_finite(found.own_error),
        found.fault,
        found.findings,
        result.backward,
    )
    if step.differs:
        step.by_position = pack_errors(pair.errors[1])
    if found.fault is None and found.reason:
        step.findings.append(StepFinding("undecided", "shown", math.prod(pair.shape), f"Cannot tell: {found.reason}."))
    return step


def _notes(evidence: Evidence, unjudged: int) -> list[str]:
    alignment, notes = evidence.alignment, [evidence.untraced] * bool(evidence.untraced)
    tested, trusted = alignment.tested, alignment.trusted
    sides = (
        (tested, alignment.calls.keys(), "the tested side" if evidence.against else "a later call"),
        (trusted, set(alignment.calls.values()), "the trusted side" if evidence.against else "the first call"),
    )
    for tape, paired, side in sides:
        known = {call.key[:2] for call in paired}
        opaque_calls = {op.call.path for side in (tested, trusted) for op in side.ops if op.kind == "opaque"}
        alone = [call for call in tape.calls if call.key[:2] not in known and call.parent in paired]
        if alone := [call for call in alone if call.parent and call.parent.path not in opaque_calls]:
            notes.append(f"The sides part at {_names(tape, alone)}: only {side} makes those calls.")
    setup = tested.setup()

    def place(op: Op) -> str:
        return ", ".join(filter(None, (op.name, tested.module_name(op.call), source_text(op.source))))

    if random := next((op for op in tested.ops if op.kind == "random" and op not in setup), None):
        notes.append(
            f"Randomness: it draws random numbers ({place(random)}). These calls were seeded alike; others differ."
        )
    if opaque := [op for op in tested.ops if op.kind == "opaque"]:
        notes.append(
            f"{counted(len(opaque), 'opaque step')}, whose inner work is not seen. The first: {place(opaque[0])}."
        )
    if unjudged:
        notes.append(f"{counted(unjudged, 'step')} could not be judged, but added little to the error that came in.")
    return notes


def _results(alignment: Alignment) -> list[Pair]:
    return [it for it in alignment.pairs if it.tested.key[0] == alignment.tested.calls[0].key and not it.tested.op]


def _result_error(alignment: Alignment) -> str:
    results = _results(alignment)
    found = [(it.tested.fingerprint, it.trusted.fingerprint) for it in results]
    found = found or list(zip(alignment.tested.returned, alignment.trusted.returned, strict=False))  # as numbers
    compared = [(a, b) for a, b in found if a and b and a.count == b.count]
    if all(a.equals(b) for a, b in compared):
        return "some steps differ, though not the returned values" if compared else "some steps differ"
    worst = max(a.error(b)[0] for a, b in compared)
    return f"the results differ by {percent(if_finite(worst))}" if worst else "a few elements of the results differ"


def _step_line(label: str, at: int, step: Step) -> str:
    return f"{label}: step {at}, {step.place}: {step.figures}"


def _device(tape: Tape) -> Any:
    return torch.cuda.get_device_name() if any(op.on_gpu for op in tape.ops) else "the CPU"


def explain(evidence: Evidence) -> TraceReport:
    alignment, pairs = evidence.alignment, evidence.alignment.steps
    found = [settle(evidence, pair) if pair.differs else Judgement(0.0, False) for pair in pairs]
    first = next((at for at, pair in enumerate(pairs) if pair.differs), None)
    if first is not None and not evidence.against:
        cause_of_variation(evidence.plans[pairs[first]], found[first], evidence.generators)
    steps = [_step(evidence, pair, it) for pair, it in zip(pairs, found, strict=True)]
    faults = [at for at, it in enumerate(found) if it.fault]
    undecided = [at for at, it in enumerate(found) if it.fault is None and not it.harmless]
    unjudged = sum(it.fault is None and it.harmless for it in found)
    returned = zip(alignment.tested.returned, alignment.trusted.returned, strict=False)
    outside = first is None and not alignment.resized and not all(a.equals(b) for a, b in returned)
    identical = first is None and not outside and not evidence.untraced

    broken, origin = None, first_non_finite(alignment.tested)
    if origin and pairs:
        broken = next((at for at, pair in enumerate(pairs) if pair.tested.time >= origin.time), len(pairs) - 1)
        steps[broken].findings.append(origin.finding)
    spoilt = origin and not all(map(is_finite, alignment.tested.returned + origin.gradients))
    if broken is not None and steps[broken].error is None:  # an infinity may end as a finite but wrong result
        spoilt = spoilt or any(it.error > GROSS for it in _results(alignment))

    fault: bool | None = None
    details = [] if first is None else [_step_line("First difference", first, steps[first])]
    subject = faults[0] if faults else undecided[0] if undecided else first
    if faults:
        fault, step = True, steps[faults[0]]
        more = f" {counted(len(faults) - 1, 'later step is', 'later steps are')} at fault too." * (len(faults) > 1)
        headline = f"Bug: step {faults[0]} ({step.place}) errs by more than rounding on its own inputs.{more}"
        details = [f"First fault: {step.figures}", *(details if first != faults[0] else ())]
    elif spoilt and origin:
        headline, subject = f"Not finite: {origin.summary}.", broken
    elif undecided:
        headline = f"Cannot tell at {steps[undecided[0]].place}: {found[undecided[0]].reason}."
    elif outside:
        headline = "Cannot tell: every step is identical but the results are not, so they part outside PyTorch."
    elif first is None and evidence.untraced:
        headline = "Cannot tell: the traced calls agree, but untraced calls give another result."
    elif first is None:
        fault, headline = (
            False,
            "Identical: every step gives the same values"
            + (" on both sides." if evidence.against else " in every call."),
        )
    elif evidence.against:
        fault = False
        none = "no step that could be judged" if unjudged else "no step"
        headline = f"No fault: {_result_error(alignment)}, and {none} errs by more than rounding on its own inputs."
    else:
        fault, headline = (
            False,
            f"No fault, but it does not repeat from {steps[first].title} on: {_result_error(alignment)}.",
        )
    if subject is not None:
        details[1:1] = [f"  {it.message}" for it in steps[subject].findings if it.kind != "undecided"][:2]
    call = pairs[subject or 0].call if pairs else None
    if fault is not False and call and call.training != alignment.calls[call].training:
        details.append(
            f"Only the {'tested' if call.training else 'trusted'} side is in training mode. Is .eval() missing?"
        )
    if origin and subject != broken:
        details.append(f"First non-finite value: {origin.summary}.")
    masked = next((it for it in steps if any(found.kind == "masked-rows" for found in it.findings)), None)
    if masked and masked is not steps[subject or 0]:
        details.append(f"Rows of attention that are masked throughout differ, as they may, from {masked.title} on.")
    notes = _notes(evidence, unjudged * (not spoilt))
    cleared = (it for it in steps if it.fault is False)
    if found_constant := next(((it, c) for it in cleared for c in it.findings if c.kind == "constant"), None):
        notes.insert(0, f"Lost in rounding, at {found_constant[0].place}: {found_constant[1].message}")
    return TraceReport(
        evidence.function,
        evidence.against,
        evidence.runs,
        _device(alignment.tested),
        fault,
        first,
        faults[0] if faults else None,
        broken,
        identical,
        evidence.tracing_changes_result,
        headline,
        details,
        notes,
        steps,
    )
