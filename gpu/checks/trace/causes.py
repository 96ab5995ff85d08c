"""Why a step does not repeat, and where the first NaN or infinity came from."""

import math
from dataclasses import dataclass

import torch

from ulpscope.gpu.checks.trace.compare import agree, arguments, operand_name
from ulpscope.gpu.checks.trace.fingerprint import Fingerprint, mask_limit
from ulpscope.gpu.checks.trace.own_error import Judgement
from ulpscope.gpu.checks.trace.plan import Plan
from ulpscope.gpu.checks.trace.report import StepFinding
from ulpscope.gpu.checks.trace.tape import OUTSIDE, Memory, Op, Result, Tape, Value, source_text
from ulpscope.gpu.io.arrays import dtype_name
from ulpscope.gpu.text import brief

_SWITCH = "torch.use_deterministic_algorithms(True)"
_SCATTERS = f"{_SWITCH} makes it repeat. ulpscope.gpu.scatter_add is exact as well."
_NONE = f"PyTorch may have no deterministic form of it: {_SWITCH} either gives one or raises."
# Operators that add in no fixed order, by a part of their name, and what PyTorch offers against that.
_REMEDIES = {
    **dict.fromkeys(("index_add", "scatter_add", "index_put", "put"), _SCATTERS),
    **dict.fromkeys(("scatter", "embedding", "cumsum", "repeat_interleave"), f"{_SWITCH} makes it repeat."),
    "convolution": "torch.backends.cudnn.deterministic = True makes it repeat.",
    "attention": f"{_SWITCH}, or sdpa_kernel(SDPBackend.MATH), makes it repeat.",
    **dict.fromkeys(("pool", "upsample", "grid_sampler", "_pad", "_loss", "bincount", "histc", "index_reduce"), _NONE),
}


def _overwrites(op: Op) -> bool:
    """With repeated indices, the last of several threads to store wins."""
    given = arguments(op)
    stores = op.name.rstrip("_") in ("aten.index_put", "aten.put", "aten.scatter", "aten.index_copy")
    return stores and not given.get("accumulate") and not given.get("reduce")


def _changed_input(plan: Plan) -> tuple[Value, Value] | None:
    """An operand that no operator of the call has made, as each of the two calls had it."""
    mine, theirs = plan.pair.tested.op, plan.pair.trusted.op
    pairs = zip(mine.inputs, theirs.inputs, strict=True) if mine and theirs else ()
    held = ((a, b) for a, b in pairs if a.memory.held is not None and b.memory.held is not None)
    return next(((a, b) for a, b in held if not agree(a.tensor(), b.tensor(), 0)), None)


def cause_of_variation(plan: Plan, found: Judgement, generators: str) -> None:
    """Complete the judgement of the first step that differs between two calls of one function."""
    mine, theirs, count = plan.pair.tested.op, plan.pair.trusted.op, math.prod(plan.pair.shape)

    def undecided(kind: str, reason: str, advice: str, strength: str = "shown") -> None:
        found.fault, found.reason, found.harmless = None, reason, False
        found.findings.insert(0, StepFinding(kind, strength, count, advice))

    given = plan.pair.role == "input" or not mine or mine.name == OUTSIDE or plan.constants or _changed_input(plan)
    if generators and given and plan.pair.error > 64 * plan.pair.roundoff:
        advice = f"The function draws {generators} random numbers, which a trace does not seed. Seed them in it."
        return undecided("randomness", "it is given other random numbers in each call", advice)
    if plan.pair.role == "input" or (mine and mine.kind == "random"):
        return None
    if plan.inherited:
        advice = "The function adds to it, so the calls do not start alike. Zero the gradients in the function."
        return undecided("state", "it reads a gradient or a count of earlier calls", advice)
    if not mine or not theirs:
        return undecided("state", "the calls ran different operators", "Look for a branch, a cache or a counter.")
    python = "Look for Python's or NumPy's random numbers, a counter or a cache."
    if changed := _changed_input(plan):
        name = operand_name(mine, changed[0]) if mine.func else "an input"
        kept = "The function changes it, so the calls do not start alike."
        return undecided("state", f"{name} differs between calls", kept if changed[1].memory.overwritten else python)
    if plan.constants:
        return undecided("state", "a number that it is given differs between calls", python)
    if mine.name == OUTSIDE and not plan.pair.roundoff:
        return undecided("state", "these integers come from outside PyTorch, and differ between calls", python)
    if mine.kind == "opaque":
        small = plan.pair.error <= 64 * plan.pair.roundoff
        seen = "Adding order may explain a difference so small." if small else "Adding order seldom gives so much."
        unwritten = mine.name == OUTSIDE and not mine.inputs and not small
        advice = "To judge it, write a plain PyTorch form and give --against."
        advice += " Or it is random, or memory from torch.empty that nothing writes." * unwritten
        kind = "order-rounding" if small else "opaque"
        return undecided(kind, "it does not repeat, and its work is not seen", f"{seen} {advice}", "consistent")
    if _overwrites(mine):
        return undecided("race", "repeated indices are stored in no fixed order", f"{_SWITCH} fixes which store wins.")
    if found.fault is False or found.harmless:
        remedy = next((text for part, text in _REMEDIES.items() if part in mine.name), "")
        seen = "Adding order explains it: its inputs are identical, and it errs no more than rounding."
        message = f"{seen} {remedy or f'Try {_SWITCH}.'}"
        found.findings.insert(
            0,
            StepFinding("order-rounding", "shown" if remedy and found.fault is False else "consistent", count, message),
        )
    return None


@dataclass(frozen=True)
class NonFinite:
    time: int
    summary: str
    finding: StepFinding
    gradients: list[Fingerprint]  # of the whole call's parameters


def is_finite(fingerprint: Fingerprint) -> bool:
    return all(map(math.isfinite, fingerprint.extremes))


def _peak(result: Result) -> float:
    """Its largest magnitude, masks aside."""
    low, high = result.fingerprint.extremes if result.fingerprint else (0.0, 0.0)
    return max(abs(high), abs(low) if low > mask_limit(result.value.dtype) else 0.0)


def _made_non_finite(result: Result, masks: set[Memory]) -> str:
    """Minus infinity counts only where no mask explains it."""
    assert result.op and result.fingerprint
    (low, high), op = result.fingerprint.extremes, result.op
    constants = [it for it in arguments(op).values() if isinstance(it, float)] if op.func else []
    if not all(map(math.isfinite, constants)) or low <= mask_limit(result.value.dtype):
        given = (it.tensor() for it in op.inputs if it.memory.held is not None and it.dtype.is_floating_point)
        explained = any(it.origin in masks for it in op.inputs) or not all(map(math.isfinite, constants))
        if math.isfinite(low) or explained or any(bool((it <= mask_limit(it.dtype)).any()) for it in given):
            masks.add(result.value.memory)
            return "NaN" if math.isnan(high) else ""
    return "NaN" if math.isnan(high) else "infinity" if math.inf in (high, -low) else ""


def first_non_finite(tape: Tape) -> NonFinite | None:
    results = [it for op in tape.ops for it in op.results if it.fingerprint and it.value.dtype.is_floating_point]
    if all(is_finite(it.fingerprint) for it in results if it.fingerprint):
        return None
    masks: set[Memory] = set()
    made = ((at, what) for at, it in enumerate(results) if (what := _made_non_finite(it, masks)))
    at, what = next(made, (0, ""))
    if not what or not (op := (result := results[at]).op):
        return None
    module, dtype = tape.module_name(op.call), dtype_name(result.value)
    place = ", ".join(filter(None, (op.name + f" in {module}" * bool(module), source_text(op.source))))
    summary = f"{what} first appears at {place}{' (backward)' * op.backward}"
    held = [it for it in op.inputs if it.memory.held is not None and it.dtype.is_floating_point]
    largest = torch.finfo(result.value.dtype).max
    earlier = max((it for it in results[:at] if math.isfinite(_peak(it))), key=_peak, default=None)
    if spoilt := next((it for it in held if not (it.tensor().double() < math.inf).all()), None):
        why = f"That comes in with {operand_name(op, spoilt) if op.func else 'an input'}."
    else:
        peaks = {it.value.memory: _peak(it) for it in results[:at]}
        sizes = [peaks.get(it.origin, 0.0) for it in op.inputs] + [
            float(it.tensor().double().abs().max()) for it in held if 0 not in it.shape
        ]
        why = f"Its inputs reach {brief(max(sizes, default=0))}, and {dtype} ends at {brief(largest)}."
    if earlier and earlier.op:
        where = tape.module_name(earlier.call) or source_text(earlier.source)
        share = brief(100 * _peak(earlier) / largest, 2 + (_peak(earlier) > 0.99 * largest))
        why += f" Earlier steps reach {share}% of that range ({earlier.op.name}, {where})."
    divides = any(part in op.name for part in ("div", "log", "sqrt", "reciprocal"))
    kind = "overflow" if what == "infinity" and not spoilt and not divides else "non-finite"
    finding = StepFinding(kind, "shown", math.prod(result.value.shape), f"{op.name} gives {what}. {why}")
    gradients = [it.fingerprint for it in tape.boundaries if it.key[1] == "grad" and it.fingerprint]
    return NonFinite(result.time, summary, finding, gradients)
