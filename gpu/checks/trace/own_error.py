"""Judges each step on its own inputs, while the function runs once more.

A float64 evaluation of the step's formula gives its own error. Only a step that errs clearly more than PyTorch does
on that formula goes to the formula verdict, which costs some thirty evaluations.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ulpscope.gpu.checks.formula.verdict import Diagnosis, Verdict
from ulpscope.gpu.checks.trace.align import Pair
from ulpscope.gpu.checks.trace.case import Case, StepWatcher, judge_case, true_result
from ulpscope.gpu.checks.trace.compare import Error, arguments, left_unmasked, measure
from ulpscope.gpu.checks.trace.fingerprint import Tensor, corner, roundoff
from ulpscope.gpu.checks.trace.plan import Plan, Planner
from ulpscope.gpu.checks.trace.report import StepFinding
from ulpscope.gpu.checks.trace.tape import Value
from ulpscope.gpu.progress import Progress, run_to_end
from ulpscope.gpu.text import brief, counted

_TF32 = 2.0**-11
_ACCUMULATED = 64  # roundings of a float32 or float64 accumulator, which covers a sum of some ten thousand terms
_STOCK = 8  # times the usual error, for PyTorch's own operator on the trusted side's arguments
_NOISE = 0.1  # a relative error of PyTorch's own that leaves nothing to judge
# Parts of the names of the operators whose result is unique and has no jumps, so that float64 shows their error.
_SMOOTH = re.compile("mm|mv|dot|conv|attention|norm|softmax|sum|mean|add|index|scatter|embedding")
_FUSED = re.compile("multi_head_attention|encoder_layer|_rnn")  # whose rounding only a measurement gives
_FAILURES = RuntimeError, IndexError, ValueError  # such as no float64 form, or no memory
_MARGIN = 1.5  # over PyTorch's own error, before a step is suspect
_EVIDENT = 8  # times that again, where a fault is already known and the verdict's cost can be saved


@dataclass
class Judgement:
    own_error: float | None = None
    fault: bool | None = None
    findings: list[StepFinding] = field(default_factory=list)
    reason: str = ""  # why it is undecided
    harmless: bool = False  # undecided, but with no sign of anything wrong


class StepJudge(StepWatcher):
    def __init__(self, planner: Planner, plans: list[Plan], watch: Callable[[Progress], None]) -> None:
        super().__init__(planner, plans)
        self._watch, self._count = watch, len(plans)
        self.judgements: dict[Pair, Judgement] = {}
        self._faults = 0

    def visit(self, plan: Plan, result: Tensor, operands: list[Tensor]) -> None:
        self._show_progress()
        try:
            case = self.case(plan, result, operands)
            found = self._judge(plan, case, operands) if case else self._without_formula(plan, operands, result.device)
        except _FAILURES as failure:
            found = Judgement(reason=_failed(failure))
        self._faults += bool(found.fault)
        self.judgements[plan.pair] = found

    def _show_progress(self, _within_step: Progress | None = None) -> None:
        self._watch(Progress("Judging each step", len(self.judgements) / self._count))

    def _without_formula(self, plan: Plan, operands: list[Tensor], device: Any) -> Judgement:
        """The same operator with other arguments is to blame if the error jumps there."""
        findings, pair = self.mismatches(plan, operands, device), plan.pair
        if findings and _EVIDENT * (plan.inherited + self._planner.unit) < pair.error and pair.roundoff:
            return Judgement(None, True, findings)
        return Judgement(None, None, findings, f"{plan.obstacle or plan.ops[0].name} cannot be replayed")

    def _judge(self, plan: Plan, case: Case, operands: list[Tensor]) -> Judgement:
        result = case.result
        if case.is_itself and not (result.is_floating_point() or result.is_complex()):
            return Judgement(0.0, False)  # indices and comparisons: ties may fall either way
        truth = true_result(case.formula, case.inputs, result.device)
        error, unit = measure(result, truth), _unit(plan)
        if not case.is_itself and (count := left_unmasked(result, truth)):
            message = f"It leaves {counted(count, 'element')} unmasked that the trusted side masks."
            return Judgement(None, True, [*case.findings, StepFinding("mask", "shown", count, message)])
        if not case.is_itself and self._epsilon_shows(plan, case, truth, operands):
            return Judgement(error.rms, True, case.findings)
        if case.is_itself:
            allowed = max(_STOCK * unit, _STOCK * _ACCUMULATED * min(unit, 2.0**-24))
            excess = max(error.rms, error.worst / 16) / allowed
        elif (excess := _excess(case, truth, error, unit)) > 1 or error.broken:
            truth = self.restrict(plan, case, truth)
            excess = _excess(case, truth, error := measure(case.result, truth), unit)
        if (error.broken or excess > 1) and not all(map(_is_sound, case.inputs.values())):
            return Judgement(reason="its inputs hold NaN or infinity", harmless=True)
        if error.broken and (case.is_itself or not _is_sound(case.formula.function()(**case.inputs))):
            return Judgement(None, False)  # correct arithmetic in this dtype overflows too
        if excess <= 1 and not error.broken:
            return self._cleared(plan, case, error, operands)
        if not case.is_itself and (reason := _excuse(plan, case, truth, error) or self._scaled_loss(plan, case, truth)):
            same_shape = plan.pair.tested.value.shape == plan.pair.trusted.value.shape
            return Judgement(error.rms, reason=reason, harmless=plan.resized and same_shape)
        own, evident = None if error.broken else error.rms, not case.is_itself and excess > _EVIDENT
        # The verdict takes no complex numbers, and whole numbers need none.
        if evident and (self._faults or not result.is_floating_point()):
            return Judgement(own, True, case.findings)
        try:
            found = _from_verdict(run_to_end(judge_case(plan, case), self._show_progress)[0], case, own)
        except _FAILURES as failure:
            found = Judgement(own, None, case.findings, _failed(failure))
        if found.fault is not False and case.is_itself and not _SMOOTH.search(plan.ops[0].name):
            reason = "PyTorch's own operator gives another result in float64, but that may jump or not be unique"
            return Judgement(error.rms, reason=reason)
        if found.fault is None and evident and case.findings:  # the same operator, with other arguments
            return Judgement(own, True, case.findings)
        seen = not case.is_itself and all(op.kind != "opaque" for op in plan.ops)
        if found.fault is None and seen and excess > _EVIDENT / 2 and _FUSED.search(case.formula.source):
            message = f"It errs over {brief(excess, 2)} times as much as the trusted side's fused operator does."
            return Judgement(own, True, [StepFinding("unexplained", "shown", result.numel(), message)])
        # A sum whose terms cancel, such as the gradient of a key's bias, is all noise however it is computed.
        found.harmless = found.fault is None and (case.is_itself or (not evident and error.rms > excess * _NOISE))
        return found

    def _epsilon_shows(self, plan: Plan, case: Case, truth: Tensor, operands: list[Tensor]) -> bool:
        """Where both sides run one norm with different epsilons, that effect and the rounding are each known."""
        ops = plan.pair.tested.op, plan.pair.trusted.op
        if not (plan.itself and plan.constants) or len({op and arguments(op).get("eps") for op in ops}) == 1:
            return False
        intended = true_result(plan.itself, self.inputs(plan.itself, operands, truth.device), truth.device)
        intended = corner(intended, plan.pair.shape)
        return measure(intended, truth).rms > max(measure(case.result, intended).rms, _unit(plan) / 2)

    def _scaled_loss(self, plan: Plan, case: Case, truth: Tensor) -> str:
        if plan.pair.call.parent or not any(op.backward for op in self._planner.alignment.tested.ops):
            return ""
        ratio = float(case.result.double().norm() / truth.double().norm()) if truth.is_floating_point() else 0
        power = round(math.log2(ratio)) if 0 < ratio < math.inf else 0
        if abs(power) < 3 or measure(case.result, truth * 2.0**power).rms > 4 * self._planner.unit:
            return ""
        return f"it is the trusted side's times {brief(2.0**power, 6)}, as loss scaling would make it"

    def _cleared(self, plan: Plan, case: Case, error: Error, operands: list[Tensor]) -> Judgement:
        found, pair = Judgement(error.rms, False, _constants(case)), plan.pair
        count = case.result.numel()
        if "compared" in case.inputs and "softmax" in case.formula.source and not plan.resized:
            message = "Rows of attention that are masked throughout differ. Their values are not specified."
            found.findings.append(StepFinding("masked-rows", "shown", int((~case.inputs["compared"]).sum()), message))
        if any(op.tf32 for op in plan.ops) and error.rms > _ACCUMULATED * 2.0**-24:
            switch = "cudnn.conv" if any("convolution" in op.name for op in plan.ops) else "cuda.matmul"
            advice = f"It computes in TF32. torch.backends.{switch}.fp32_precision = 'ieee' switches that off."
            found.findings.append(StepFinding("reduced-precision", "shown", count, advice))
        if (
            case.is_itself
            and plan.trusted
            and plan.resized
            and pair.error > 4 * (plan.inherited + error.rms + _unit(plan))
        ):
            alone = true_result(
                plan.trusted, self.inputs(plan.trusted, operands, case.result.device), case.result.device
            )
            if (mixed := measure(corner(case.result, pair.shape), alone).rms) > 4 * (error.rms + self._planner.unit):
                message = "Its values depend on the rows or positions that only one side has."
                found.findings.append(StepFinding("mixes-rows", "shown", count, message))
                if plan.padded and pair.shape and not pair.tested.backward:
                    message = "Its values depend on the padding that the trusted side lacks. Look for a missing mask."
                    return Judgement(mixed, True, [StepFinding("padding", "shown", count, message)])
                if pair.tested.value.shape != pair.trusted.value.shape and not pair.tested.backward:
                    found.fault, found.reason = None, "it mixes the rows of a batch, which may be intended"
        return found


def _failed(failure: Exception) -> str:
    return "its replay failed: " + str(failure).partition("\n")[0][:120].rstrip(".")


def _is_sound(tensor: Tensor) -> bool:
    """Minus infinity is a mask."""
    return not tensor.is_floating_point() or not tensor.numel() or float(tensor.float().max()) < math.inf


def _unit(plan: Plan) -> float:
    dtypes = filter(
        None,
        (
            plan.dtype,
            plan.pair.tested.value.dtype,
            *(it.dtype for op in plan.ops for it in op.inputs if it.dtype.is_complex),
        ),
    )
    return max(*map(roundoff, dtypes), _TF32 * any(op.tf32 for op in plan.ops))


def _excess(case: Case, truth: Tensor, error: Error, unit: float) -> float:
    """The step's error as a multiple of what passes for PyTorch's own on the formula."""
    if not unit:
        return math.inf if error.rms else 0.0
    if (alone := max(error.rms, error.worst / 4, 4 * error.slope) / unit) <= 1:
        return alone
    usual = measure(case.formula.function()(**case.inputs).to(truth.device), truth)
    return max(
        error.rms / (_MARGIN * usual.rms + unit),
        error.worst / (2 * _MARGIN * usual.worst + 4 * unit),
        error.slope / (_MARGIN * usual.slope + (unit / 4 if unit >= _TF32 else 4 * unit)),
    )


def _excuse(plan: Plan, case: Case, truth: Tensor, error: Error) -> str:
    """Why a mismatch with the trusted side proves nothing."""
    if any(
        isinstance(it, Value) and it.memory.overwritten and "running_" not in it.memory.name
        for it in case.formula.inputs.values()
    ):
        return "it reads a tensor that the trusted function changes"
    if error.rms > 0.3 and plan.pair.error < error.rms / 10 and not error.broken:
        return "the trusted side's operators do not give its own result, so it also runs code that is not seen"
    if plan.quantised and error.rms < 0.2:
        return "it quantises to 8 bits, which errs as much as a small bug"
    if plan.resized and not (plan.padded and plan.pair.shape):
        if plan.pair.tested.value.shape == plan.pair.trusted.value.shape:
            return "it sums over a batch of another length"
        if any("batch_norm" in op.name and True in op.args[5:6] for op in case.formula.ops):
            return "it mixes the rows of a batch, which may be intended"
    if not case.result.is_floating_point() and any(it.is_floating_point() for it in case.inputs.values()):
        return "its indices differ, as a near tie can make them" * bool((case.result != truth).float().mean() < 0.1)
    return ""


def _from_verdict(verdict: Verdict, case: Case, own_error: float | None) -> Judgement:
    findings = [
        _finding(it, case)
        for it in verdict.findings
        if not any(re.search(rf"\b{name}\b", it.seen) for name in case.inputs)
    ]
    if verdict.fault is False:
        return Judgement(own_error, False, _constants(case) + findings)
    reason = "" if verdict.fault else _plain(verdict.headline.removeprefix("Cannot tell: ").rstrip("."), case)
    return Judgement(own_error, verdict.fault, case.findings or findings, reason)


def _constants(case: Case) -> list[StepFinding]:
    """Worth a word even where their effect is lost in rounding."""
    return [it for it in case.findings if it.kind == "constant"]


def _plain(text: str, case: Case) -> str:
    """With the operators in place of the formula's lines, which the user has not seen."""

    def operators(place: re.Match[str]) -> str:
        lines = (case.formula.source.splitlines()[int(number) - 1] for number in re.findall(r"\d+", place[0]))
        found = (name for line in lines for name in re.findall(r"aten\.(\w+)", line)[:1])
        names = dict.fromkeys(f"aten.{name}" for name in found if name not in text)
        return f" in {' and '.join(names)}" * bool(names)

    return re.sub(r" at <formula>:\d+( and <formula>:\d+)*", operators, text)


def _finding(it: Diagnosis, case: Case) -> StepFinding:
    """Without advice that is meant for a kernel's author."""
    seen = _plain(it.seen, case)
    advice = f" {it.advice}" * (it.kind == "reduced-precision")
    return StepFinding(it.kind, it.strength, it.elements, f"{seen[:1].upper()}{seen[1:]}.{advice}")
