"""Decides, from the two tapes alone, what each step is judged by and which tensors that needs."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ulpscope.gpu.checks.trace.align import Alignment, Pair
from ulpscope.gpu.checks.trace.compare import differing_constants
from ulpscope.gpu.checks.trace.fingerprint import roundoff
from ulpscope.gpu.checks.trace.formula import Formula, NoFormula
from ulpscope.gpu.checks.trace.replay import operator_formula, trusted_formula
from ulpscope.gpu.checks.trace.report import StepFinding
from ulpscope.gpu.checks.trace.tape import Key, Memory, Op, Value

_AMPLIFIED = 64  # the most that an operator is taken to enlarge a constant's relative error by


@dataclass(eq=False)
class Plan:
    pair: Pair
    ops: list[Op]  # the tested side's that made it
    dtype: Any  # the coarsest that they work in
    inherited: float  # the largest error among their inputs
    itself: Formula | None = None  # serves if its constants and operands are the trusted side's
    trusted: Formula | None = None
    constants: list[StepFinding] = field(default_factory=list)
    operands: dict[int, Formula] = field(default_factory=dict)  # what those that may differ should be
    obstacle: str = ""  # why a formula is missing
    also: tuple[Formula, ...] = ()
    sources: list[Pair] = field(default_factory=list)  # the paired results that the tested side made it from

    @property
    def reads(self) -> list[Pair]:
        formulas = filter(None, (self.trusted, *self.operands.values(), *self.also))
        return [it for formula in formulas for it in formula.inputs.values() if isinstance(it, Pair)]

    @property
    def needs(self) -> set[Key]:
        return {it.tested.key for it in self.reads}

    @property
    def padded(self) -> bool:
        """Its inputs are longer than the trusted side's in an axis other than the first."""
        given = [it for it in self.trusted.inputs.values() if isinstance(it, Pair)] if self.trusted else []
        return any(it.tested.value.shape[1:] != it.shape[1:] for it in given)

    @property
    def quantised(self) -> bool:
        named = any("quantize" in op.name for op in self.ops)
        return named or any(it.dtype.itemsize == 1 and it.dtype.is_signed for it in _values(self.ops))

    @property
    def resized(self) -> bool:
        """Its inputs differ in length from the trusted side's."""
        given = self.trusted.inputs.values() if self.trusted else ()
        return any(isinstance(it, Pair) and it.tested.value.shape != it.trusted.value.shape for it in given)


def coarsest(values: list[Value]) -> Any:
    floats = [it.dtype for it in values if it.dtype.is_floating_point and it.dtype.itemsize > 1]
    return max(floats, key=roundoff, default=None)


def _values(ops: Any) -> list[Value]:
    """Scalars are left out, as they do not set an operator's dtype."""
    return [it for op in ops for it in (*op.inputs, *(result.value for result in op.results)) if it.shape]


class Planner:
    def __init__(self, alignment: Alignment, has_trusted_side: bool) -> None:
        self.alignment, self._has_trusted_side = alignment, has_trusted_side
        self._cuts: dict[Memory, list[Pair]] = defaultdict(list)
        self._own_cuts: dict[Memory, list[Pair]] = defaultdict(list)
        self._ratios: set[float] = set()
        for pair in alignment.pairs:
            if pair.role != "passed":
                self._cuts[pair.trusted.value.memory].append(pair)
                self._own_cuts[pair.tested.value.memory].append(Pair(pair.tested, pair.tested, pair.call, [], ""))
            a, b = pair.tested.value.shape, pair.trusted.value.shape
            if a != b and 0 not in a + b:
                self._ratios |= {a[0] / b[0], math.prod(a) / math.prod(b)}
        tapes = alignment.tested, alignment.trusted
        self.unit = roundoff(
            coarsest([it for tape in tapes for it in _values(tape.ops)]) or alignment.pairs[0].tested.value.dtype
        )

    def plan(self, pair: Pair) -> Plan:
        ops, sources = self._ancestry(pair)
        dtype = coarsest([pair.tested.value, *_values(ops)])
        plan = Plan(pair, ops, dtype, max((it.error for it in sources), default=0.0), sources=sources)
        mine, theirs = pair.tested.op, pair.trusted.op
        try:
            if mine and theirs and mine.func and theirs.func:
                plan.constants = differing_constants(mine, theirs, self._ratios)
                if plan.constants and self._may_come_by_scalar(pair):
                    plan.constants = []
                if mine.kind == "compute":
                    plan.itself = operator_formula(mine, pair.tested.key[-1])
            if self._has_trusted_side and pair.role != "input":
                if mine and theirs:
                    plan.operands = self._operands(pair, mine, theirs)
                plan.trusted = self._trusted(pair, dtype)
                weights = [it for it in plan.trusted.inputs.values() if isinstance(it, Value) and it.shape]
                if dtype and not plan.itself and roundoff(rounded := coarsest(weights) or dtype) > roundoff(dtype):
                    plan.dtype, plan.trusted = rounded, self._trusted(pair, rounded)  # it knows them no better
        except NoFormula as error:
            plan.obstacle = str(error)
        return plan

    def _may_come_by_scalar(self, pair: Pair) -> bool:
        """Whether its error may be that of an earlier step, handed on in a number that Python took from a tensor."""
        if pair.tested.call not in self.alignment.tested.reads_scalars:
            return False
        earlier = (it for it in self.alignment.pairs if it.tested.time < pair.tested.time and it.differs)
        return any(pair.error <= _AMPLIFIED * max(it.error, it.roundoff) for it in earlier)

    def inherits(self, pair: Pair) -> bool:
        return self._has_trusted_side and any(it.error for it in self._ancestry(pair)[1])

    def tested_formula(self, pair: Pair) -> Formula:
        """What the tested side itself ran."""
        if pair.tested.op:
            return operator_formula(pair.tested.op, pair.tested.key[-1])
        return trusted_formula(pair.tested.value, self._own_cuts, pair.tested.time, None, pair.shape)

    def _ancestry(self, pair: Pair) -> tuple[list[Op], list[Pair]]:
        """The tested side's operators since the last paired results, and those results."""
        ops = [pair.tested.op] if pair.tested.op else []
        memories = [it.memory for it in ops[0].inputs] if ops else [pair.tested.value.memory]
        seen, sources = set(), []
        while memories:
            if (memory := memories.pop()) in seen:
                continue
            seen.add(memory)
            if (source := self.alignment.by_memory.get(memory)) and source.tested.time < pair.tested.time:
                sources.append(source)
            elif memory.writer and memory.held is None:
                ops.append(memory.writer)
                memories += [it.memory for it in memory.writer.inputs]
        return ops, sources

    def _operands(self, pair: Pair, mine: Op, theirs: Op) -> dict[int, Formula]:
        formulas = {}
        for at, (a, b) in enumerate(zip(mine.inputs, theirs.inputs, strict=True)):
            source = self.alignment.by_memory.get(a.memory)
            if "running_" in a.memory.name and "batch_norm" in mine.name and mine.args[5] is True:  # not read
                continue
            if a.geometry == b.geometry:
                if a.memory.held is not None and a.memory.held is b.memory.held and a.dtype == b.dtype:
                    continue
                x, y = (source.tested.value, source.trusted.value) if source else (a, None)
                if y and (x.memory, y.memory, x.geometry) == (a.memory, b.memory, y.geometry):
                    continue
            try:
                formulas[at] = trusted_formula(b, self._cuts, mine.results[0].time)
            except NoFormula:  # such as a view as complex numbers, which both sides then take alike
                continue
        return formulas

    def _trusted(self, pair: Pair, dtype: Any) -> Formula:
        """In its own dtypes if they are as coarse as the tested side's, or else in the tested side's throughout."""
        before = pair.tested.op.results[0].time if pair.tested.op else pair.tested.time
        formula = trusted_formula(pair.trusted.value, self._cuts, before, None, pair.shape)
        if any(op.call in self.alignment.trusted.reads_scalars for op in formula.ops) and not pair.tested.op:
            raise NoFormula("a number that Python took from a tensor")
        if dtype in (None, coarsest([pair.trusted.value, *_values(formula.ops)])):
            return formula
        return trusted_formula(pair.trusted.value, self._cuts, before, dtype, pair.shape)
