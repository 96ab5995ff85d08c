"""Attention's backward pass subtracts D = Σ P·dP from dP. FlashAttention takes D as Σ dO·O, from its stored output.

In the formula as written, D and dP share their roundings, and cancel exactly where P is one-hot. There they do not.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

from ulpscope.gpu.checks.formula.program import Kind, Program, Step, Storage, Value


@dataclass(frozen=True)
class RowSum:
    step: Step  # that makes D
    position: int  # of P among the arguments of P·dP
    product: Step  # that makes dP


def row_sums(program: Program) -> dict[Step, RowSum]:
    """By the step that multiplies P and dP."""
    makers: dict[Storage, Step] = {}
    for step in program.steps:
        for value in step.results:
            makers.setdefault(value.storage, step)

    def source(value: object, wanted: Callable[[Step], bool]) -> Step | None:
        """Back through casts, masks and scales."""
        for _ in range(8):
            if not (isinstance(value, Value) and (step := makers.get(value.storage))):
                return None
            if wanted(step):
                return step
            whole = [it for it in step.operands if it.storage.rounded and math.prod(it.shape) == math.prod(value.shape)]
            passes = len(whole) == 1 and step.rule.kind in (Kind.MOVE, Kind.CAST, Kind.MULTIPLY, Kind.FUNCTION)
            value = whole[0] if passes else None
        return None

    def multiplies_arrays(step: Step) -> bool:
        arrays = [arg for arg in step.args if isinstance(arg, Value) and arg.shape == step.results[0].shape]
        return step.name in ("mul", "multiply") and len(arrays) == 2

    found = {}
    for step in program.of_kind(Kind.SUM):
        if step.rule.terms and len(step.rule.axes) == 1 and (terms := source(step.args[0], multiplies_arrays)):
            for weights, other in permutations(range(2)):
                product = source(terms.args[other], lambda it: it.rule.kind is Kind.PRODUCT)
                fits = product and math.prod(product.results[0].shape) == math.prod(terms.results[0].shape)
                if product and fits and not step.ragged and source(terms.args[weights], lambda it: it.name == "exp"):
                    found[terms] = RowSum(step, weights, product)
    return found
