"""From a formula and its inputs to a Program, or to an error that says why not."""

from __future__ import annotations

import inspect
import itertools
import math
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ulpscope.gpu.checks.formula.program import Constant, Program
from ulpscope.gpu.checks.formula.tracing.numpy_tracer import NumpyTracer
from ulpscope.gpu.checks.formula.tracing.recorder import at
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.arrays import flatten, library_of, walk
from ulpscope.gpu.io.process.interpreter import is_library

Inputs = Mapping[str, Any] | tuple[Any, ...]
_NUDGE = 2.0**-30


def _wrapped(wrap: Callable[[Any, str], Any], value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _wrapped(wrap, member, f"{name}[{key!r}]") for key, member in value.items()}
    if isinstance(value, tuple | list):
        members = [_wrapped(wrap, member, f"{name}[{index}]") for index, member in enumerate(value)]
        return getattr(type(value), "_make", type(value))(members)
    return wrap(value, name)


def _parameter_names(formula: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(formula, "forward", formula)).parameters.values()
    except (TypeError, ValueError):  # a built-in function
        return [f"input {index}" for index in range(count)]
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return [names[index] if index < len(names) else f"input {index}" for index in range(count)]


def _uses_torch(formula: Callable[..., Any], inputs: Inputs, outputs_are_tensors: bool) -> bool:
    libraries = {library_of(one) for one in walk(dict(inputs) if isinstance(inputs, Mapping) else inputs)} - {""}
    torch = sys.modules.get("torch")
    if "torch" in libraries or (torch and isinstance(formula, torch.nn.Module)):
        return True
    return outputs_are_tensors and not libraries


def _failure(error: BaseException) -> str:
    lines = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    where = f"{Path(lines[-1].filename).name}:{lines[-1].lineno}" if lines else ""
    said = str(error).strip().partition("\n")[0]
    if "Traced" in said:
        return (
            f"The formula escapes the tracing{at(where)}: it hands an array to another library. "
            "Give it inputs of the library that it computes with."
        )
    return f"The formula raised {type(error).__name__}{at(where)}{': ' + said if said else '.'}"


def _record(formula: Callable[..., Any], inputs: Inputs, with_torch: bool) -> Program:
    tracer: Any = NumpyTracer()
    if with_torch:
        from ulpscope.gpu.checks.formula.tracing.torch_tracer import TorchTracer

        tracer = TorchTracer()
    given: tuple[Any, ...] | dict[str, Any]
    if isinstance(inputs, Mapping):
        given = {name: _wrapped(tracer.wrap, value, name) for name, value in inputs.items()}
    else:
        names = _parameter_names(formula, len(inputs))
        given = tuple(_wrapped(tracer.wrap, value, name) for value, name in zip(inputs, names, strict=True))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about overflow in dtypes that the truth does not use
            returned = tracer.run(formula, given)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(tracer.refusal or _failure(error)) from error
    if tracer.refusal:
        raise InputError(tracer.refusal)
    results = {name: tracer.result(one) for name, one in flatten(returned).items()} if returned is not None else {}
    if not results:
        raise InputError("The formula returns no array.")
    has_arrays = any(value.storage.from_inputs for value in tracer.leaves)
    for name, result in results.items():
        if not result or (has_arrays and len(results) == 1 and not result[0].storage.from_inputs):
            which = "its result" if len(results) == 1 else f"its result {name}"
            raise InputError(
                f"The formula escapes the tracing: {which} is not computed from its inputs by "
                f"{'PyTorch' if with_torch else 'NumPy'}'s operators, so its rounding cannot be followed."
            )
    outputs = {name: value for name, (value, _) in results.items()}
    native = {name: array for name, (_, array) in results.items()}
    return Program(tracer.leaves, tracer.steps, outputs, native, tracer.conform)


def _numbers(program: Program) -> list[Any]:
    found = (one for step in program.steps for one in (step.name, *walk((step.args, step.kwargs))))
    plain = (one.value if isinstance(one, Constant) else one for one in found)
    return [repr(one) for one in plain if isinstance(one, int | float | str | slice)]


def _same(first: Program, second: Program) -> bool:
    if _numbers(first) != _numbers(second) or len(first.leaves) != len(second.leaves):
        return False
    pairs = zip(first.leaves.values(), second.leaves.values(), strict=True)
    return all(a.shape == b.shape and bool(((a == b) | (a != a)).all()) for a, b in pairs)


def _is_rounded_in_kernels(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value) and math.frexp(value)[0] * 2**24 % 1 != 0


def _measure_sensitivity(program: Program, formula: Callable[..., Any], inputs: Inputs, with_torch: bool) -> None:
    """A kernel takes a Python float as a float32, whose rounding 1 − beta or log(decay) magnifies."""
    count = sum(map(_is_rounded_in_kernels, walk(dict(inputs) if isinstance(inputs, Mapping) else inputs)))
    for signs in [[-1], [-1, 1]][: min(count, 2)]:  # the second is for the difference of two
        ways = itertools.cycle(signs)

        def nudged(value: Any, _name: str, ways: Iterator[int] = ways) -> Any:
            return value * (1 + _NUDGE * next(ways)) if _is_rounded_in_kernels(value) else value

        with suppress(InputError):  # the formula may insist on its values
            own, other = program.constants, _record(formula, _wrapped(nudged, inputs, ""), with_torch).constants
            for mine, moved in zip(own, other, strict=False):
                if len(own) == len(other) and mine.value and math.isfinite(mine.value):
                    mine.sensitivity = max(mine.sensitivity, abs(moved.value / mine.value - 1) / _NUDGE)


def trace(formula: Callable[..., Any], inputs: Inputs, outputs_are_tensors: bool = False) -> Program:
    """The formula runs on copies of the inputs: twice to see that it repeats, then with its float scalars nudged."""
    with_torch = _uses_torch(formula, inputs, outputs_are_tensors)
    program = _record(formula, inputs, with_torch)
    if not _same(program, _record(formula, inputs, with_torch)):
        raise InputError(
            "The formula is random, or keeps state: two calls on the same inputs computed with different numbers. "
            "Pass random data in as an input."
        )
    _measure_sensitivity(program, formula, inputs, with_torch)
    return program
