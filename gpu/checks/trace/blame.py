"""Weighs each step's judgement against the rest of the trace, since the sides may divide their work differently."""

import math
from dataclasses import dataclass

from ulpscope.gpu.checks.trace.align import GROSS, Alignment, Pair
from ulpscope.gpu.checks.trace.own_error import Judgement
from ulpscope.gpu.checks.trace.plan import Plan
from ulpscope.gpu.checks.trace.report import StepFinding
from ulpscope.gpu.checks.trace.tape import Call
from ulpscope.gpu.progress import cached_property

_CANCELLED = 1000  # times smaller at an enclosing module's result
_CORRECTS = 1.25  # times its whole error. A larger own error has cancelled what the step inherited


@dataclass
class Evidence:
    function: str
    against: str | None
    runs: int
    alignment: Alignment
    plans: dict[Pair, Plan]
    judgements: dict[Pair, Judgement]
    untraced: str = ""  # how the untraced calls disagree with the traced ones
    tracing_changes_result: bool = False
    generators: str = ""  # whose random numbers it draws, other than PyTorch's

    @cached_property
    def of_models(self) -> list[Pair]:
        """What the outermost modules are given, and return."""
        outermost = self.alignment.outermost
        return [it for it in self.alignment.pairs if it.tested.key[0] in outermost]

    @cached_property
    def other_lengths(self) -> list[Pair]:
        """The model's inputs that differ in an axis other than the first."""
        given = (it for it in self.of_models if it.tested.key[1] == "in")
        return [it for it in given if it.tested.value.shape[1:] != it.trusted.value.shape[1:]]

    @cached_property
    def parted(self) -> float:
        """The time from which those do not even begin alike."""
        return next((it.tested.time for it in self.other_lengths if it.error > GROSS), math.inf)

    def merges_rows(self, pair: Pair) -> bool:
        """Whether its first axis is the batch times a length that differs, so that each side has other tokens there."""
        rows = pair.tested.value.shape[:1], pair.trusted.value.shape[:1]
        given = ((it.tested.value.shape, it.trusted.value.shape) for it in self.other_lengths)
        return any(min(a[0], b[0]) > 1 and rows == ((math.prod(a[:2]),), (math.prod(b[:2]),)) for a, b in given)

    @cached_property
    def read_by_rows(self) -> set[Pair]:
        """The steps with no batch axis that go back into one that has, unlike a loss."""

        def has_rows(pair: Pair) -> bool:
            return pair.tested.value.shape != pair.trusted.value.shape

        readers = (plan for pair, plan in self.plans.items() if has_rows(pair) and not pair.tested.backward)
        return {pair for plan in readers for pair in plan.sources if not has_rows(pair)}


def undone_later(plans: dict[Pair, Plan], judgements: dict[Pair, Judgement]) -> set[Pair]:
    """The steps whose mismatch a later step's makes up for, as when one side fuses two modules into the first."""
    suspects = {pair: found for pair, found in judgements.items() if found.fault is not False and not found.harmless}
    waiting = [pair for pair, found in suspects.items() if (found.own_error or 0) > _CORRECTS * pair.error]
    undone: set[Pair] = set()
    while waiting:
        plan = plans[waiting.pop()]
        read = [it for it in plan.trusted.inputs.values() if isinstance(it, Pair)] if plan.trusted else []
        waiting += (earlier := {*read, *plan.sources} & suspects.keys() - undone)
        undone |= earlier
    return undone


def maker(pair: Pair, plan: Plan | None) -> Call:
    """The call to blame. A container or an Identity only hands on what a fused layer before it has made."""
    calls = {op.call for op in plan.ops} if plan else set()
    if pair.tested.op or len(calls) != 1:
        return pair.tested.call if pair.tested.op else pair.call
    (call,) = calls
    inside = call.path.startswith(f"{pair.call.path}.".lstrip(".")) and call.root == pair.call.root
    return pair.call if pair.call.root < 0 or (inside and not call.path.rpartition(".")[2].isdigit()) else call


def _agreeing_module(alignment: Alignment, pair: Pair, own_error: float) -> Call | None:
    """An enclosing call whose results are as good as equal, though this step's is not."""
    call = pair.call if pair.tested.op or pair.tested.key[1] == "in" else pair.call.parent
    while call and not pair.tested.backward:
        results = [it for it in alignment.pairs if it.tested.key[:2] == (call.key, "out") and it.roundoff]
        later = any(it.tested.time > pair.tested.time and it.tested.value != pair.tested.value for it in results)
        if later and all(it.error <= min(own_error / _CANCELLED, 64 * it.roundoff) for it in results):
            return call
        call = call.parent
    return None


def _unexplained_jump(evidence: Evidence, pair: Pair, plan: Plan) -> str:
    """Where the sides' sizes differ, a step passes on its own inputs though it may have left out or mixed up a part."""
    alignment = evidence.alignment
    if not alignment.resized and plan.resized and pair.error > 8 * (plan.inherited + pair.roundoff):
        return "the error jumps here, and it reads a tensor of another size than the trusted side's"
    later_call = any(op.call.nth and op.call not in alignment.calls for op in plan.ops)
    if not (later_call or (plan.resized and not pair.call.parent and not pair.tested.backward)):
        return ""
    of_models = [it for it in evidence.of_models if it.tested.time < pair.tested.time]
    earlier = max([plan.inherited, *(it.error for it in of_models if it.error < GROSS)])
    if pair.error <= 3 * (earlier + pair.roundoff):
        return ""
    if later_call:
        return "the error jumps in a later call of the model, which the trusted side does not make"
    whole_batch = any(it.tested.value.shape[:1] < it.trusted.value.shape[:1] == pair.shape[:1] for it in of_models)
    return "the error jumps here, in rows that the model's call did not have" * whole_batch


def settle(evidence: Evidence, pair: Pair) -> Judgement:
    """The judgement of a differing step, in the light of the rest of the trace."""
    plan, tape = evidence.plans[pair], evidence.alignment.tested
    found = evidence.judgements.get(pair) or Judgement(reason="the next call did not run it")
    count, op = math.prod(pair.shape), pair.tested.op
    if pair.role == "input":
        message = "The two calls are given different inputs, so the later steps inherit that."
        return Judgement(None, None, [StepFinding("inputs", "shown", count, message)], "its inputs differ")
    if op and op.kind == "random":
        message = "It draws other random numbers, though PyTorch's generator was seeded alike."
        harmless = pair.error <= pair.roundoff
        findings = [] if harmless else [StepFinding("randomness", "shown", count, message)]
        return Judgement(None, False if harmless else None, findings, "it draws other random numbers")
    if found.fault and pair.tested.time >= evidence.parted:
        return Judgement(reason="the inputs have other lengths and begin differently, as with left padding or a cache")
    by_arguments = op and any(it.kind in ("constant", "layout") for it in found.findings)
    if found.fault and not by_arguments and any(map(evidence.merges_rows, (pair, *plan.reads))):
        return Judgement(reason="its rows are the tokens of a batch whose length differs, so they cannot be lined up")
    if not found.fault and (reason := _unexplained_jump(evidence, pair, plan)):
        return Judgement(reason=reason)
    mixes = any(it.kind == "mixes-rows" for it in found.findings) or (found.harmless and plan.resized)
    if mixes and not found.fault and pair in evidence.read_by_rows:
        return Judgement(found.own_error, None, found.findings, "it mixes the rows of a batch, which may be intended")
    gross = found.fault and evidence.against and (found.own_error or 1) > GROSS
    if gross and (call := _agreeing_module(evidence.alignment, pair, found.own_error or 1)):
        found.fault = None
        name = tape.module_name(call) or call.class_name or "the function"
        found.reason = f"it differs from the trusted side, but the result of {name} does not"
    if found.fault is None and (found.own_error or 0) > 10 * pair.error:  # so the formula does not describe it
        found.own_error, found.harmless = None, found.harmless or pair.error <= 16 * pair.roundoff
    if found.fault is None and found.own_error is None and plan.inherited < math.inf and not found.findings:
        stock = bool(op and op.name.startswith("aten."))
        if stock or plan.inherited:
            found.harmless |= pair.error <= (4 if stock else 2) * plan.inherited + 4 * pair.roundoff
    return found
