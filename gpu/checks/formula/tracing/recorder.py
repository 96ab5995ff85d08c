"""What the NumPy and PyTorch tracers share."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import Tensor, is_inexact, precision_of
from ulpscope.gpu.checks.formula.program import ELEMENTWISE, EXACT, Constant, Kind, Rule, Step, Storage, Value
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.arrays import dtype_name, walk
from ulpscope.gpu.io.process.interpreter import is_library
from ulpscope.gpu.progress import raise_if_cancelled

MOST_STEPS = 20_000
_MOST_NUMBERS = 16  # input values that may be read as Python numbers, such as scales; more is a loop in Python
_TO_WHOLE = ("floor", "ceil", "trunc", "fix", "rint", "round", "around", "floor_divide")


class Count(int):
    """What a mean or variance divides by."""


def users_line() -> str:
    """The innermost line of the user's code on the way from `trace` to here."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code is not call_formula.__code__:
        if not is_library(frame.f_code.co_filename):
            return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


def call_formula(formula: Callable[..., Any], inputs: tuple[Any, ...] | dict[str, Any]) -> Any:
    return formula(**inputs) if isinstance(inputs, dict) else formula(*inputs)


def at(where: str) -> str:
    return f" at {where}" if where else ""


def axis_sum(shape: tuple[int, ...], axes: tuple[int, ...]) -> Rule:
    def scatter(values: Array, *_: Any) -> tuple[Array, Array]:
        kept = [1 if axis in axes else length for axis, length in enumerate(shape)]
        return np.broadcast_to(np.arange(math.prod(kept)).reshape(kept), shape), values

    terms = math.prod(shape[axis] for axis in axes)
    return Rule(Kind.SUM, (0,), max(terms, 1), tuple((0, axis) for axis in axes), scatter=scatter)


def added_into(start: Array, index: Array, values: Array) -> tuple[Array, Array]:
    """The terms of a scatter, after those of the array that it adds into."""
    index, values = np.broadcast_arrays(index, values)
    held = np.flatnonzero(start)
    return np.concatenate([held, index.ravel()]), np.concatenate([start.ravel()[held], values.ravel()])


def cast_rule(source: Value, dtype: str) -> Rule:
    if not is_inexact(source.dtype) or dtype == source.dtype:
        return Rule(Kind.MOVE)
    if not is_inexact(dtype):
        return Rule(Kind.JUMP)
    return Rule(Kind.CAST if precision_of(dtype) < source.storage.precision else Kind.MOVE)


class Recorder:
    def __init__(self) -> None:
        self.leaves: dict[Value, Tensor] = {}
        self.steps: list[Step] = []
        self.refusal = ""  # kept, since the formula or a library may swallow the exception
        self.numbers_read = 0

    def refuse(self, message: str) -> NoReturn:
        self.refusal = self.refusal or message
        raise InputError(message)

    def escape(self, how: str, remedy: str) -> NoReturn:
        self.refuse(
            f"The formula escapes the tracing{at(users_line())}: it {how}, so its rounding cannot be followed. {remedy}"
        )

    def read_number(self, value: Value) -> None:
        """The formula takes a Python number out of an array."""
        if is_inexact(value.dtype) and value.storage.from_inputs:
            self.numbers_read += 1
            if value.storage.rounded or self.numbers_read > _MOST_NUMBERS:
                self.escape("turns an array's value into a Python number", "Keep it as an array.")

    def leaf(self, data: Tensor, name: str, from_inputs: bool) -> Value:
        dtype = dtype_name(data)
        # A captured array may itself be a rounded result.
        value = Value(tuple(data.shape), dtype, Storage(from_inputs, False, precision_of(dtype) if from_inputs else 53))
        value.name = name
        wide = arrays.widen(data)
        if arrays.is_real(dtype):  # a NaN with every bit set would overflow when it is rounded
            xp = arrays.module_of(wide)
            wide = arrays.copy(wide) if wide is data else wide
            wide[xp.isnan(wide)] = math.nan
        self.leaves[value] = arrays.copy(wide) if wide is data else wide
        return value

    def step(
        self,
        name: str,
        rule: Rule,
        call: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        results: list[tuple[Tensor, Value | None]],
        writes: Value | None = None,
        sized_by_values: bool = False,
    ) -> list[Value]:
        """`results` pairs each native result with the operand that it is a view of, if any."""
        raise_if_cancelled()
        if len(self.steps) >= MOST_STEPS:
            self.refuse(
                f"The formula takes more than {MOST_STEPS:,} operations. Replace its loops by array operations."
            )
        operands = {value: replace(value.storage) for value in walk((args, kwargs), Value)}
        floats = [storage for value, storage in operands.items() if is_inexact(value.dtype)]
        makes_floats = any(is_inexact(dtype_name(result)) for result, _ in results)
        if not makes_floats and not writes and rule.kind is not Kind.ORDER:
            if floats and rule.kind is not Kind.MOVE:
                rule = Rule(Kind.JUMP)
            elif rule.kind not in (Kind.SUM, Kind.PRODUCT):
                rule = Rule(Kind.MOVE)
        if rule.kind in (*ELEMENTWISE, Kind.KINK, Kind.JUMP):
            args = tuple(_constant(arg) for arg in args)
        rounds = makes_floats and rule.kind not in EXACT
        made = Storage(
            any(storage.from_inputs for storage in operands.values()),
            rounds or any(storage.rounded for storage in operands.values()),
            53 if rounds else max((storage.precision for storage in floats), default=1),
            any(storage.ragged for storage in operands.values()),
        )
        made.ragged |= sized_by_values and any(s.rounded for v, s in operands.items() if not is_inexact(v.dtype))
        if rule.kind in (Kind.SUM, Kind.PRODUCT):
            made.terms = rule.terms
        elif name in ("astype", "_to_copy", "_unsafe_view", "clone", "reshape"):
            made.terms = max(storage.terms for storage in operands.values())
        made.whole = _gives_whole_numbers(name, rule, args, operands)
        if rule.kind is Kind.CAST:
            made.precision = precision_of(dtype_name(results[0][0]))
        step = Step(name, rule, call, args, kwargs, users_line(), operands, writes=writes, whole=made.whole)
        for result, viewed in results:
            storage = viewed.storage if viewed else replace(made)
            step.results.append(Value(tuple(result.shape), dtype_name(result), storage))
        if writes:
            target = writes.storage
            target.from_inputs, target.rounded, target.precision = made.from_inputs, made.rounded, made.precision
            target.whole &= made.whole
        self.steps.append(step)
        return step.results


def _gives_whole_numbers(name: str, rule: Rule, args: tuple[Any, ...], operands: dict[Value, Storage]) -> bool:
    """From floor and the like, and from what only adds, multiplies or selects such numbers."""
    if name in _TO_WHOLE:
        return True
    numbers = [arg.value if isinstance(arg, Constant) else arg for arg in walk(args)]
    return (
        rule.kind in (Kind.MOVE, Kind.KINK, Kind.CAST, Kind.ADD, Kind.MULTIPLY)
        and any(storage.whole for storage in operands.values())
        and all(storage.whole or not is_inexact(value.dtype) for value, storage in operands.items())
        and all(number.is_integer() for number in numbers if isinstance(number, float))
    )


def _constant(arg: Any) -> Any:
    if isinstance(arg, Count):
        return Constant(int(arg), is_count=True)
    return Constant(arg) if isinstance(arg, int | float) and not isinstance(arg, bool) else arg
