"""Comparisons, floor, argmax and relu, where a tiny error can put an operand on the other side.

Few replays cross such an edge by chance, so probes push every operand across it on purpose.
"""

from __future__ import annotations

from typing import Any

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import Random, Tensor
from ulpscope.gpu.checks.formula.program import Constant, Kind, Step
from ulpscope.gpu.checks.formula.replay.evaluate import Exact

_PUSH = 1.5  # times the range that the replays covered
_TIE_BREAK = 2.0**-28  # relative


def _only_whole_numbers(step: Step) -> bool:
    """They move only when the floor that made them does, and that is pushed itself."""
    return all(storage.whole or not arrays.is_real(value.dtype) for value, storage in step.operands.items()) and any(
        storage.whole for storage in step.operands.values()
    )


def can_jump(step: Step) -> bool:
    if step.ragged or (step.rule.kind is not Kind.ORDER and _only_whole_numbers(step)):
        return False
    if step.rule.kind is Kind.JUMP and any(isinstance(arg, Constant) and arg.value % 0.5 for arg in step.args):
        return True  # a threshold such as 0.1 is itself rounded
    return step.rule.kind is Kind.ORDER or (step.rule.kind in (Kind.JUMP, Kind.KINK) and not step.exact_operands)


def is_stable(step: Step) -> bool:
    """Whether a sort was asked to keep equal values in their order."""
    kinds = [it for it in (*step.args[2:], step.kwargs.get("kind")) if isinstance(it, str)]
    return bool(step.kwargs.get("stable")) or not {"stable", "mergesort"}.isdisjoint(kinds)


class OperandRanges:
    """The least and greatest that each operand of such a step has been."""

    def __init__(self) -> None:
        self.ranges: dict[Step, dict[int, tuple[Any, Any]]] = {}
        self.copies: dict[Step, Tensor] = {}  # where two operands have been equal every time, as x and its maximum are

    def watch(self, step: Step, args: list[Any]) -> None:
        if not can_jump(step):
            return
        known = self.ranges.setdefault(step, {})
        if step.rule.kind is Kind.JUMP and len(args) == 2 and all(map(arrays.is_array, args)):
            self.copies[step] = (args[0] == args[1]) & self.copies.get(step, True)
        for position, arg in enumerate(args):
            if isinstance(arg, float):
                low, high = known.get(position, (arg, arg))
                known[position] = min(low, arg), max(high, arg)
            elif arrays.is_array(arg) and arrays.is_real(arrays.dtype_of(arg)):
                xp = arrays.module_of(arg)
                low, high = known.get(position, (arg, arg))
                known[position] = xp.minimum(low, arg), xp.maximum(high, arg)

    def probes(self) -> list[Probe]:
        """Each with its opposite. Two near-equal elements of an argmax are pushed apart by all but 1 in 4,096."""
        if not self.ranges:
            return []
        count = 12 if any(step.rule.kind is Kind.ORDER for step in self.ranges) else 3
        return [Probe(self, seed, sign) for seed in range(count) for sign in (1, -1)]


class Probe(Exact):
    """Seed 0 pushes all elements one way; the others push each a way of its own."""

    def __init__(self, ranges: OperandRanges, seed: int, sign: int) -> None:
        self.ranges, self.seed, self.sign, self.random = ranges.ranges, seed, sign, Random(seed)
        self._copies = ranges.copies

    def _push(self, step: Step, position: int, arg: Any) -> Any:
        if position not in self.ranges[step]:
            return 0
        low, high = self.ranges[step][position]
        sign = self.sign if position == 0 else -self.sign
        if not arrays.is_array(arg):
            return sign * _PUSH * (high - low) if high > low else 0
        xp = arrays.module_of(arg)
        ways = self.random.normals(arg) if self.seed else xp.ones_like(arg)
        push = _PUSH * (high - low) * xp.sign(ways)
        if step.rule.kind is Kind.ORDER and not is_stable(step):  # any of a tie may win; with seed 0, the first or last
            ways = ways if self.seed else xp.cumsum(ways.reshape(-1), 0).reshape(arg.shape) / arrays.size_of(arg)
            push = push + (abs(arg) * _TIE_BREAK + 1e-300) * ways
        return arrays.finite_or_zero(push) * sign

    def _settled(self, step: Step, args: list[Any], pushes: list[Any]) -> Tensor:
        """Where a number meets a copy of itself, and no other number is near enough to take its place."""
        (a, b), xp = args, arrays.module_of(args[0])
        copies = self._copies[step] & (a == b)
        if not (copies.any() and all(arrays.is_real(arrays.dtype_of(it)) for it in args)):
            return copies
        rivals = ~copies & (abs(a - b) <= abs(pushes[0]) + abs(pushes[1]))
        a, b = (xp.broadcast_to(it, copies.shape) for it in args)
        return copies & ~xp.isin(a, xp.concatenate([a[rivals], b[rivals]]))

    def compute(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        plain = super().compute(step, args, kwargs)
        if step not in self.ranges:
            return plain
        pushes = [self._push(step, position, arg) for position, arg in enumerate(args)]

        def pushed(way: int) -> list[Tensor]:
            moved = [
                arg + way * push if at in self.ranges[step] else arg
                for at, (arg, push) in enumerate(zip(args, pushes, strict=True))
            ]
            return Exact().compute(step, moved, kwargs)

        if step.rule.kind is Kind.ORDER:
            return [a if arrays.is_real(arrays.dtype_of(a)) else b for a, b in zip(plain, pushed(1), strict=True)]
        if step.rule.kind is Kind.JUMP:
            if step not in self._copies or len(plain) > 1:
                return pushed(1)
            return [arrays.module_of(plain[0]).where(self._settled(step, args, pushes), plain[0], pushed(1)[0])]
        middle, up, down = plain[0], pushed(1)[0], pushed(-1)[0]
        bends = abs(up + down - 2 * middle) > 1e-3 * abs(up - down)
        return [arrays.module_of(middle).where(bends, up, middle)]
