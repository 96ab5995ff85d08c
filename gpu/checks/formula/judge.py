"""Judges a kernel's outputs against a formula and its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.allowance import Allowance, Model, flat
from ulpscope.gpu.checks.formula.arrays import Tensor
from ulpscope.gpu.checks.formula.few_elements import confirm
from ulpscope.gpu.checks.formula.ladder import Ladder
from ulpscope.gpu.checks.formula.program import Program
from ulpscope.gpu.checks.formula.replay.arithmetic import BFLOAT16, FLOAT16, FLOAT32, input_formats
from ulpscope.gpu.checks.formula.replay.evaluate import Evaluator, Exact
from ulpscope.gpu.checks.formula.summary import summarise
from ulpscope.gpu.checks.formula.terms import MOST_TERMS, formula_terms
from ulpscope.gpu.checks.formula.ties import reconsider
from ulpscope.gpu.checks.formula.time_limit import time_limit
from ulpscope.gpu.checks.formula.tracing.trace import Inputs, trace
from ulpscope.gpu.checks.formula.verdict import Verdict
from ulpscope.gpu.errors import NO_MEMORY, InputError
from ulpscope.gpu.formats import ARITHMETIC, FORMATS, Array, Format
from ulpscope.gpu.io.arrays import dtype_name, library_of, to_float64, to_host
from ulpscope.gpu.progress import Progress, Work, run_to_end

T = TypeVar("T")

_EMPTY = Verdict(
    False, "Exact: there are no elements.", (), 0.0, None, "", True, None, (), 0, None, None, 0, 0.0, 0.0, 0.0
)


def _quietly(work: Work[T]) -> Work[T]:
    """Without NumPy's warnings, which stay on for the caller between the steps."""
    while True:
        try:
            with np.errstate(all="ignore"):
                progress = next(work)
        except StopIteration as stop:
            result: T = stop.value
            return result
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, MemoryError) or "out of memory" in str(error):
                raise InputError(f"The formula's float64 replays need more memory. {NO_MEMORY}") from error
            raise
        yield progress


def _pair(outputs: Sequence[str], results: Sequence[str]) -> dict[str, str]:
    """Each output's result of the formula."""
    if set(outputs) <= set(results):
        return {name: name for name in outputs}
    if len(outputs) == len(results) and not any(name in results and not name.isdigit() for name in outputs):
        return dict(zip(outputs, results, strict=True))
    if set(results) <= set(outputs):
        return {name: name for name in results}
    raise InputError(
        f"The outputs ({', '.join(outputs)}) cannot be paired with the formula's results ({', '.join(results)}). "
        "Return as many, in the same order, or a dict with the outputs' names."
    )


def _as_float64(name: str, output: Any, truth: Tensor) -> Tensor:
    """Flat, beside the truth."""
    library = library_of(output)
    if library == "torch":
        output = output.detach()
    else:
        output = to_host(output, name) if library and "int64" in dtype_name(output) else to_float64(output)
    shape, wanted = tuple(output.shape), tuple(truth.shape)
    is_flat = len(shape) <= 1 and math.prod(shape) == math.prod(wanted)
    if not is_flat and [n for n in shape if n != 1] != [n for n in wanted if n != 1]:
        raise InputError(f"The formula returns the shape {wanted}, but the output {name!r} has the shape {shape}.")
    if "complex" in dtype_name(truth) + dtype_name(output):
        raise InputError("Complex results cannot be judged. Return their real and imaginary parts instead.")
    values = arrays.beside(flat(output), truth)
    if dtype_name(truth) == dtype_name(output) in ("int64", "uint64"):  # float64 may hide a difference
        hidden = (arrays.beside(output, truth).reshape(-1) != truth.reshape(-1)) & (values == flat(truth))
        values = arrays.module_of(values).where(hidden, values * (1 + 2.0**-51), values)
    return values


def _holds(fmt: Format, values: Tensor) -> bool:
    return float(abs(values).max()) <= fmt.largest and bool((arrays.round_to(values, fmt) == values).all())


def _judged_format(program: Program, values: Tensor, fmt: Format) -> Format:
    """An output is often widened before it is saved. Its values then all fit the format that it was computed in."""
    inputs, finite = input_formats(program), arrays.finite_or_zero(values)
    if not fmt.is_float or not inputs or not finite.any():
        return fmt
    candidates = list(inputs)
    # A format that no input has needs many values as evidence, and whole numbers fit any format.
    if len(values) >= 16 and bool((finite != finite.round()).any()) and finite.min() < finite.max():
        candidates += [one for one in (BFLOAT16, FLOAT16, FLOAT32) if any(one.bits > given.bits for given in inputs)]
    for narrow in sorted(dict.fromkeys(candidates), key=lambda one: one.precision):
        is_candidate = narrow.bits < fmt.bits and (narrow.bits > 8 or len(values) >= 16)
        if is_candidate and _holds(narrow, finite[:64]) and _holds(narrow, finite):
            return narrow
    return fmt


class Judge:
    """The truth and the replays are kept, so further runs of the same kernel cost little."""

    def __init__(
        self, formula: Callable[..., Any], inputs: Inputs, arithmetic: Sequence[str] = (), timeout: float | None = None
    ) -> None:
        self.formula, self.inputs, self._timeout = formula, inputs, timeout
        self.arithmetic = (arithmetic,) if isinstance(arithmetic, str) else tuple(arithmetic)
        if unknown := [name for name in self.arithmetic if name not in ARITHMETIC]:
            raise InputError(f"There is no arithmetic {unknown[0]!r}. Allowed: {', '.join(ARITHMETIC)}.")
        self._evaluator: Evaluator | None = None
        self._truths: dict[str, Tensor] = {}
        self._model: Model | None = None
        self._latest: dict[str, tuple[str, Allowance | None]] = {}  # by output: the formula's name for it

    def judge(self, outputs: Mapping[str, tuple[Any, str]]) -> Work[dict[str, Verdict]]:
        """One run: each output's array, and the name of the format that the kernel wrote it in.

        Outputs that a formula with named results leaves out get no verdict.
        """
        return _quietly(self._judge(outputs))

    def expected(self, name: str) -> tuple[Array, Array]:
        """The truth and each element's allowance, flat and on the host, as of the latest `judge`."""
        result, allowance = self._latest[name]
        truth = arrays.on_host(flat(self._truths[result]))
        return truth, arrays.on_host(allowance.bound()) if allowance else np.zeros(0)

    def terms(self, most: int = MOST_TERMS) -> tuple[str, Array, Array] | None:
        """For a formula that is one sum: the output's name, each term's flat element, and the terms.

        Float terms are float64, and exact unless the formula computes them. None for any other formula, or for
        more than `most` terms.
        """
        with np.errstate(all="ignore"):
            found = formula_terms(run_to_end(self._prepare(False)), most)
        if not found:
            return None
        return next((name for name, (result, _) in self._latest.items() if result == found[0]), found[0]), *found[1:]

    def _prepare(self, outputs_are_tensors: bool) -> Work[Evaluator]:
        if not self._evaluator:
            yield Progress("Tracing the formula", 0.0)
            with time_limit(self._timeout):
                evaluator = Evaluator(trace(self.formula, self.inputs, outputs_are_tensors))
            self._truths = yield from evaluator.run(Exact(), Progress("Evaluating the formula in float64", 0.0))
            self._evaluator = evaluator
        return self._evaluator

    def _judge(self, outputs: Mapping[str, tuple[Any, str]]) -> Work[dict[str, Verdict]]:
        evaluator = yield from self._prepare(any(library_of(array) == "torch" for array, _ in outputs.values()))
        pairs = _pair(list(outputs), list(self._truths))
        values = {name: _as_float64(name, outputs[name][0], self._truths[result]) for name, result in pairs.items()}
        formats = {
            result: _judged_format(evaluator.program, values[name], FORMATS[outputs[name][1]])
            for name, result in pairs.items()
            if len(values[name])
        }
        if formats and (not self._model or self._model.formats != formats):
            self._model = Model(evaluator, self._truths, formats)
        verdicts, by_result = {}, {result: values[name] for name, result in pairs.items()}
        for name, result in pairs.items():
            verdicts[name], self._latest[name] = _EMPTY, (result, None)
            if self._model and result in formats:
                ladder = Ladder(self._model, result, values[name], self.arithmetic)
                decision = yield from reconsider(ladder, (yield from ladder.decide()), by_result)
                decision = yield from confirm(ladder, decision)
                tight, loose = (yield from ladder.allowance(ladder.tight)), (yield from ladder.allowance(ladder.loose))
                verdicts[name] = summarise(ladder, decision, tight, loose, FORMATS[outputs[name][1]])
                self._latest[name] = result, decision.allowance
        return verdicts
