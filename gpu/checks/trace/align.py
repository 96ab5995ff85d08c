"""Pairs the results of two tapes.

Module calls are paired by path. Where a call runs the same operators on both sides, wired alike, each is a step.
Where it does not, the steps are the tensors that it hands on: to its caller, or to the modules that it calls.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ulpscope.gpu.checks.trace.fingerprint import Shape, common_shape, roundoff
from ulpscope.gpu.checks.trace.modules import pair_calls
from ulpscope.gpu.checks.trace.report import BINS
from ulpscope.gpu.checks.trace.tape import Call, Key, Memory, Op, Result, Tape, describe
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array

Group = tuple[Call, bool]  # a paired call's own operators, in the forward or the backward pass

GROSS = 0.05  # a relative error that a different layout gives, and rounding does not


@dataclass(eq=False)
class Pair:
    tested: Result
    trusted: Result
    call: Call  # of the tested side
    ops: list[Op]  # all of the tested side's that are in its group
    role: str  # "operator", "module", "input" to a model, "scratch" for the backward pass, or "passed" on unchanged
    source: "Pair | None" = None  # of one that is passed on
    _error: tuple[float, Array] | None = None

    @property
    def shape(self) -> Shape:
        return common_shape(self.tested.value.shape, self.trusted.value.shape)

    @property
    def differs(self) -> bool:
        a, b = self.tested.fingerprint, self.trusted.fingerprint
        return bool(a and b and not a.equals(b))

    @property
    def errors(self) -> tuple[float, Array]:
        if self._error is None:
            a, b = self.tested.fingerprint, self.trusted.fingerprint
            self._error = a.error(b) if a and b and a.count == b.count and self.differs else (0.0, np.zeros(BINS))
        return self._error

    @property
    def error(self) -> float:
        return self.errors[0]

    @property
    def roundoff(self) -> float:
        return max(roundoff(self.tested.value.dtype), roundoff(self.trusted.value.dtype))


@dataclass
class Alignment:
    tested: Tape
    trusted: Tape
    calls: dict[Call, Call]
    resized: bool  # the batches differ in length
    pairs: list[Pair] = field(default_factory=list)  # in the tested side's order
    whole: set[Group] = field(default_factory=set)  # their operators are not paired
    skipped: set[Key] = field(default_factory=set)  # boundaries that are not paired, nor are their gradients
    by_memory: dict[Memory, Pair] = field(default_factory=dict)  # the first, by the tested side's memory

    @property
    def steps(self) -> list[Pair]:
        def shown(pair: Pair) -> bool:
            return pair.role in ("operator", "module") or (pair.role == "input" and pair.error > pair.roundoff)

        return [pair for pair in self.pairs if pair.tested.fingerprint and shown(pair)]

    @property
    def outermost(self) -> set[Key]:
        """The keys of the tested side's calls that no paired module makes."""
        function, *calls = self.tested.calls
        return {call.key for call in calls if _paired(call.parent, self.calls) is function}

    def crops(self) -> tuple[dict[Key, Shape], dict[Key, Shape]]:
        """For each side that has fingerprints of the wrong corner, the shapes to take them again with."""
        sides = [(pair.tested, pair.shape) for pair in self.pairs], [(pair.trusted, pair.shape) for pair in self.pairs]
        tested, trusted = (
            {it.key: shape for it, shape in side} if any(it.compared != shape for it, shape in side) else {}
            for side in sides
        )
        return tested, trusted


def _paired(call: Any, calls: Any) -> Any:
    while call not in calls:
        call = call.parent
    return call


def _groups(tape: Tape, calls: dict[Call, Call]) -> dict[Group, list[Op]]:
    """`calls` takes the tape's paired calls to the tested side's."""
    groups, setup = defaultdict(list), tape.setup()
    for op in tape.ops:
        if op not in setup:
            groups[calls[_paired(op.call, calls)], op.backward].append(op)
    return groups


def _wiring(ops: list[Op]) -> list[Any]:
    """Each operator's name, and which of the earlier ones it reads. Casts and copies make no difference."""
    made = {result.value.memory: (at, result.key[-1]) for at, op in enumerate(ops) for result in op.results}
    return [
        (describe(op.func).name if op.func else op.name, len(op.results), [made.get(it.origin) for it in op.inputs])
        for op in ops
    ]


def _comparable(a: Result, b: Result, any_size: bool) -> bool:
    x, y = a.value, b.value
    same_kind = x.dtype.is_floating_point == y.dtype.is_floating_point and x.dtype.is_complex == y.dtype.is_complex
    return same_kind and (x.shape == y.shape or (any_size and len(x.shape) == len(y.shape)))


def _boundaries(alignment: Alignment) -> list[tuple[Result, Result]]:
    keys = {mine.key: theirs.key for mine, theirs in alignment.calls.items()}
    theirs = {it.key: it for it in alignment.trusted.boundaries}
    found = ((it, theirs.get((keys.get(it.key[0]), *it.key[1:]))) for it in alignment.tested.boundaries)
    return [(mine, other) for mine, other in found if other]


def _require_comparable(alignment: Alignment, boundaries: list[tuple[Result, Result]]) -> None:
    """Sets `resized`. Axes other than the first may differ only if the same model is given inputs that do."""
    tape, outermost = alignment.tested, alignment.outermost
    inputs = [(a.value.shape, b.value.shape) for a, b in boundaries if a.key[1] == "in" and a.key[0] in outermost]
    results = [(a.value.shape, b.value.shape) for a, b in boundaries if a.key[0] == tape.calls[0].key]
    sizes = [sum(root.size for root in side.roots) for side in (tape, alignment.trusted)]
    padded = sizes[0] == sizes[1] and any(a[1:] != b[1:] for a, b in inputs)

    def fits(a: Shape, b: Shape) -> bool:
        return len(a) == len(b) and (padded or a[1:] == b[1:])

    if results and not any(fits(*shapes) for shapes in results):
        a, b = next((a, b) for a, b in boundaries if not fits(a.value.shape, b.value.shape))
        call = next(call for call in tape.calls if call.key == a.key[0])
        name = f"{tape.module_name(call) or call.class_name}" if call.parent else "the function"
        raise InputError(
            f"The two sides cannot be aligned. They part at the {'input' if a.key[1] == 'in' else 'result'} of {name}, "
            f"whose shape is {list(a.value.shape)} on one side and {list(b.value.shape)} on the trusted side."
        )
    alignment.resized = any(a != b for a, b in inputs + results)


def _pair_ops(group: Group, mine: list[Op], theirs: list[Op], refine: bool) -> list[Pair]:
    """Random numbers are paired even where the other operators are not, since no formula gives them."""
    for kinds in (("compute", "random", "opaque"), ("random",))[0 if refine else 1 :]:
        a, b = ([op for op in ops if op.kind in kinds] for ops in (mine, theirs))
        if _wiring(a) == _wiring(b):
            results = [it for x, y in zip(a, b, strict=True) for it in zip(x.results, y.results, strict=True)]
            if all(_is_scratch(x) or _comparable(x, y, True) for x, y in results):
                return [
                    Pair(x, y, group[0], mine, "scratch" if _is_scratch(x) else "operator")
                    for x, y in results
                    if _comparable(x, y, True)
                ]
    return []


def _is_scratch(result: Result) -> bool:
    """A statistic for the backward pass, a module's counter of its calls, or a sum onto earlier calls' gradient."""
    if (before := result.value.memory.before) and result.op:
        counts = before.name and not (result.value.shape or result.value.dtype.is_floating_point)
        if counts or (result.backward and result.op.name == "aten.add_" and before.held is not None):
            return True
    return bool(result.key[-1] and result.op and result.op.func and describe(result.op.func).one_result)


def _forward_key(result: Result) -> Key:
    return result.key[0], result.key[1].removeprefix("grad "), result.key[2]


def _pair(alignment: Alignment) -> None:
    calls, boundaries, whole = alignment.calls, _boundaries(alignment), alignment.whole
    _require_comparable(alignment, boundaries)
    mine = _groups(alignment.tested, {call: call for call in calls})
    theirs = _groups(alignment.trusted, {other: call for call, other in calls.items()})
    pairs = [pair for key, ops in mine.items() for pair in _pair_ops(key, ops, theirs[key], key not in whole)]
    known = {(pair.tested.value.memory, pair.trusted.value.memory): pair for pair in pairs}
    given = set()
    for a, b in boundaries:
        if not _comparable(a, b, alignment.resized) or _forward_key(a) in alignment.skipped:
            continue
        origins = a.value.origin, b.value.origin
        source, writer = known.get(origins), origins[0].writer
        call = _paired(writer.call if a.backward and writer and not source else a.call, calls)
        pair = Pair(a, b, call, mine[call, a.backward], "passed", source)
        if origins[0].held is not None and origins[1].held is not None and not source:
            if a.key[1] != "in" or call.parent or (origins, a.value.geometry) in given:
                continue
            given.add((origins, a.value.geometry))
            pair.role = "input"
        elif not source or (source.role == "input" and pair.call.parent and a.key[1] == "out"):
            pair.role = "module"
        known.setdefault(origins, pair)
        pairs.append(pair)
    alignment.pairs = sorted(pairs, key=lambda pair: pair.tested.time)
    alignment.by_memory = {pair.tested.value.origin: pair for pair in reversed(alignment.pairs)}


def align(tested: Tape, trusted: Tape) -> Alignment:
    alignment = Alignment(tested, trusted, pair_calls(tested, trusted), False)
    _pair(alignment)
    return alignment


def merge(alignment: Alignment, steps: set[Pair]) -> None:
    """Make these steps parts of the ones that follow them."""
    for pair in alignment.pairs:
        if pair in steps and pair.tested.op:
            alignment.whole |= {(pair.call, False), (pair.call, True)}
        elif pair in steps or pair.source in steps:
            alignment.skipped.add(_forward_key(pair.tested))
            alignment.whole |= {(pair.call, True)} if pair in steps else set()
    _pair(alignment)
    check_layouts(alignment)


def check_layouts(alignment: Alignment) -> None:
    """Correct the pairs by their fingerprints, which must be of the right corners.

    Operators that differ grossly, though what their module hands on does not, hold their values in another order or
    scale, so the module is one step. A tensor that differs grossly only once it is passed on was viewed wrongly.
    """
    inside: dict[Group, float] = defaultdict(float)
    handed_on: dict[Group, float] = {}
    for pair in alignment.pairs:
        if pair.role == "operator":
            group = pair.call, pair.tested.backward
            inside[group] = max(inside[group], pair.error)
    if suspects := {group for group, error in inside.items() if error > GROSS}:
        noise: dict[Group, float] = {}  # what rounding had done before the group's first gross difference
        so_far = 0.0
        for pair in alignment.pairs:
            if pair.error > GROSS and pair.role == "operator":
                noise.setdefault((pair.call, pair.tested.backward), max(so_far, pair.roundoff))
            so_far = max(so_far, pair.error * (pair.error < GROSS))
            if pair.source and (group := (pair.source.call, pair.source.tested.backward)) in suspects:
                handed_on[group] = max(handed_on.get(group, 0), pair.error)

        def agrees(group: Group) -> bool:
            error, gross = handed_on[group], min(inside[group], 1)
            return error < gross / 1000 or (error < gross / 10 and (alignment.resized or error < 8 * noise[group]))

        if whole := set(filter(agrees, handed_on)):
            alignment.whole |= whole
            _pair(alignment)
    for pair in alignment.pairs:
        if pair.role == "passed" and pair.source and pair.error > max(GROSS, 8 * pair.source.error):
            pair.role = "module"
            pair.source = None
            for later in alignment.pairs:
                if later.role == "passed" and later.tested.value == pair.tested.value:
                    later.source = pair
