"""Takes a step out of its model while the function runs once more: its formula, its inputs and its result."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ulpscope.gpu.checks.formula.judge import Judge
from ulpscope.gpu.checks.formula.verdict import Verdict
from ulpscope.gpu.checks.trace.align import Pair
from ulpscope.gpu.checks.trace.compare import (
    agree,
    describe_operand,
    fitted,
    is_rounded,
    masked_on_both,
    operand_name,
    widened,
)
from ulpscope.gpu.checks.trace.fingerprint import Tensor, corner
from ulpscope.gpu.checks.trace.formula import Formula
from ulpscope.gpu.checks.trace.plan import Plan, Planner
from ulpscope.gpu.checks.trace.report import StepFinding
from ulpscope.gpu.checks.trace.tape import Key, Value
from ulpscope.gpu.io.arrays import dtype_name
from ulpscope.gpu.progress import Work

_IN_PLACE_SUMS = ("index", "scatter", "put", "embedding", "backward")


@dataclass
class Case:
    """A step apart from its model."""

    formula: Formula
    inputs: dict[str, Tensor]
    result: Tensor
    is_itself: bool
    findings: list[StepFinding]


@contextmanager
def _untraced(device: Any) -> Iterator[None]:
    with _disable_current_modes(), torch._C._EnableTorchFunction(), torch.no_grad():  # noqa: SIM117
        with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Python, False):
            with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.PythonTLSSnapshot, False):
                with torch.autocast(device.type, enabled=False):
                    yield


def true_result(formula: Formula, inputs: dict[str, Tensor], device: Any, mark_masked_rows: bool = False) -> Tensor:
    """In float64; or for 16-bit inputs in float32, if an operator has no float64 form."""

    def evaluate(dtype: Any) -> Tensor:
        wide = {name: widened(it, dtype) for name, it in inputs.items()}
        return formula.function(dtype, mark_masked_rows)(**wide).to(device)

    try:
        return evaluate(torch.float64)
    except RuntimeError:
        if not any(it.is_floating_point() and it.itemsize == 2 for it in inputs.values()):
            raise
        return evaluate(torch.float32)


class StepWatcher:
    """Keeps each tensor that a plan needs until its last use, and hands each planned step to `visit`."""

    def __init__(self, planner: Planner, plans: list[Plan]) -> None:
        self._planner = planner
        self._plans = {plan.pair.tested.key: plan for plan in plans}
        self._uses = Counter(key for plan in plans for key in plan.needs)
        self._changed_later = {it.tested.key for it in planner.alignment.pairs if it.tested.value.memory.overwritten}
        self._kept: dict[Key, Tensor] = {}

    def visit(self, plan: Plan, result: Tensor, operands: list[Tensor]) -> None:
        raise NotImplementedError

    def wants(self, key: Key) -> bool:
        return key in self._plans or key in self._uses

    def see(self, key: Key, tensor: Tensor, operands: list[Tensor]) -> None:
        with _untraced(tensor.device):
            if key in self._uses:
                self._kept[key] = tensor.detach().clone() if key in self._changed_later else tensor.detach()
            if plan := self._plans.pop(key, None):
                if tensor.shape == plan.pair.tested.value.shape and plan.needs <= self._kept.keys():
                    self.visit(plan, tensor.detach(), [it.detach() for it in operands])
                for used in plan.needs:
                    self._uses[used] -= 1
                    if not self._uses[used]:
                        self._kept.pop(used, None)

    def inputs(self, formula: Formula, operands: list[Tensor], device: Any, repeat: bool = True) -> dict[str, Tensor]:
        def tensor(given: Any) -> Tensor:
            if isinstance(given, Value):
                return given.tensor().to(device)
            if isinstance(given, Pair):
                return fitted(self._kept[given.tested.key], given.trusted.value.shape, repeat).to(device)
            return operands[given]

        return {name: tensor(given) for name, given in formula.inputs.items()}

    def mismatches(self, plan: Plan, operands: list[Tensor], device: Any) -> list[StepFinding]:
        """The operator's arguments that are not the trusted side's."""
        findings, op = list(plan.constants), plan.pair.tested.op
        resized = self._planner.alignment.resized or plan.resized
        same_sizes = not resized and plan.pair.tested.value.shape == plan.pair.trusted.value.shape
        for at, formula in plan.operands.items():
            assert op
            expected = formula.function()(**self.inputs(formula, operands, device))
            cut = same_sizes and operands[at].numel() != expected.numel()  # as when a slice leaves terms out
            if cut or not (agree(operands[at], expected, self._planner.unit) or is_rounded(operands[at], expected)):
                name = operand_name(op, op.inputs[at])
                findings.append(describe_operand(name, operands[at], expected, self._planner.unit, cut))
        return findings

    def case(self, plan: Plan, result: Tensor, operands: list[Tensor]) -> Case | None:
        findings = self.mismatches(plan, operands, device := result.device)
        if plan.itself and not (findings and (plan.trusted or plan.obstacle)):
            return Case(plan.itself, self.inputs(plan.itself, operands, device), result, True, [])
        if not plan.trusted:
            return None
        inputs = self.inputs(plan.trusted, operands, device)
        if plan.dtype in self._planner.alignment.tested.weight_dtypes:  # the trusted weights, as this side holds them
            for name, given in plan.trusted.inputs.items():
                if isinstance(given, Value) and given.memory.name and given.dtype.is_floating_point:
                    inputs[name] = inputs[name].to(plan.dtype)
        return Case(plan.trusted, inputs, corner(result, plan.pair.shape), False, findings)

    def restrict(self, plan: Plan, case: Case, truth: Tensor) -> Tensor:
        """Leave out the elements that depend on made-up rows of an input, or that are masked throughout."""
        device, compared = truth.device, torch.ones_like(truth, dtype=torch.bool)
        if plan.resized:
            padded = self.inputs(case.formula, [], device, repeat=False)
            padded = {name: it.to(case.inputs[name].dtype) for name, it in padded.items()}
            compared &= torch.isclose(true_result(case.formula, padded, device), truth, 1e-9, 0, equal_nan=True)
        if "softmax" in case.formula.source:
            compared &= ~true_result(case.formula, case.inputs, device, mark_masked_rows=True).isnan()
        if (masked := masked_on_both(case.result, truth)) is not None:
            compared &= ~masked
        if compared.all():
            return truth
        case.formula, case.inputs["compared"] = case.formula.only_where(), compared
        case.result = torch.where(compared, case.result, 0)
        return torch.where(compared, truth, 0)


def declared_arithmetic(plan: Plan, case: Case) -> tuple[str, ...]:
    """TF32 where PyTorch's switch allows it, and the accumulator of an operator that adds in its result's dtype."""
    op, dtype = plan.pair.tested.op, dtype_name(case.result)
    narrow = (
        case.is_itself and op and dtype in ("float16", "bfloat16") and any(part in op.name for part in _IN_PLACE_SUMS)
    )
    return ("tf32",) * any(it.tf32 for it in plan.ops) + (f"{dtype}-accumulator",) * bool(narrow)


def judge_case(plan: Plan, case: Case) -> Work[tuple[Verdict, Judge]]:
    judge = Judge(case.formula.function(), case.inputs, declared_arithmetic(plan, case))
    return (yield from judge.judge({"result": (case.result, dtype_name(case.result))}))["result"], judge
