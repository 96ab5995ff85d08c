"""The terms of a formula that is one sum, such as index_add, np.add.at or a sum over an axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import Tensor
from ulpscope.gpu.checks.formula.program import Kind, Step
from ulpscope.gpu.checks.formula.replay.evaluate import Evaluator, Exact
from ulpscope.gpu.checks.formula.replay.sums import terms_of
from ulpscope.gpu.formats import Array
from ulpscope.gpu.progress import Progress, run_to_end

MOST_TERMS = 1 << 26


class _Numbering(Exact):
    """Keeps the sum's terms, and puts each element's number, from 1, in place of its total."""

    def __init__(self, step: Step) -> None:
        self.step = step

    def compute(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        results = super().compute(step, args, kwargs)
        if step is not self.step:
            return results
        self.index, self.values = terms_of(step, args)
        numbers = np.arange(1, 1 + arrays.size_of(results[0])).reshape(results[0].shape)
        return [arrays.beside(numbers.astype(np.float64 if step.is_float else np.int64), results[0])]


def formula_terms(evaluator: Evaluator, most: int) -> tuple[str, Array, Array] | None:
    """The output's name, each term's flat element, and the terms. None for any other formula, or too many terms."""
    program = evaluator.program
    last = [step for step in program.steps if step.last and step.rule.kind not in (Kind.MOVE, Kind.CAST)]
    if len(program.outputs) != 1 or len(last) != 1 or not last[0].rule.scatter or last[0].ragged:
        return None
    is_complex = last[0].is_float and not arrays.is_real(last[0].results[0].dtype)
    if is_complex or max(math.prod(value.shape) for value in last[0].operands) > most:
        return None
    numbering = _Numbering(last[0])
    [(name, result)] = run_to_end(evaluator.run(numbering, Progress("Listing the terms", 0.0))).items()
    numbers = arrays.on_host(result).reshape(-1)
    if not np.array_equal(np.sort(numbers), np.arange(1, 1 + math.prod(last[0].results[0].shape))):
        return None  # the output is not just the totals, in some order
    return (name, np.argsort(numbers)[numbering.index], numbering.values) if 0 < len(numbering.index) <= most else None
