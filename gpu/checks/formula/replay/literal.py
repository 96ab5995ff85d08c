"""Replays that round as one particular kernel would. An output that shares their errors is explained by them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ulpscope.gpu.analysis.tensor_core import tensor_core_product
from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import Tensor
from ulpscope.gpu.checks.formula.program import EXACT, Kind, Step
from ulpscope.gpu.checks.formula.replay.arithmetic import BFLOAT16, FLOAT16, FP8_REGISTER, Arithmetic
from ulpscope.gpu.checks.formula.replay.evaluate import Exact
from ulpscope.gpu.checks.formula.replay.noise import cast_format, operand_format
from ulpscope.gpu.checks.formula.replay.sums import serial_sum
from ulpscope.gpu.formats import Array, Format

Multiply = Callable[[Array, Array], Array]
MATRIX_PRODUCTS = ("matmul", "dot", "mm", "bmm")


class Literal(Exact):
    """Rounds operands and results as the arithmetic says; with `only`, just that step's result."""

    def __init__(
        self, arithmetic: Arithmetic, output: Format, only: Step | None = None, serial: Format | None = None
    ) -> None:
        self.arithmetic, self.output, self.only, self.serial = arithmetic, output, only, serial

    def compute(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        if step.rule.kind in EXACT or not step.is_float or self.only not in (None, step):
            return super().compute(step, args, kwargs)
        arithmetic = self.arithmetic
        for position, arg in enumerate(args):
            if fmt := operand_format(step, position, arg, arithmetic):
                args[position] = arrays.round_to(arg, fmt, arithmetic.cut and step.rule.kind is Kind.PRODUCT)
        results = self._results(step, args, kwargs)
        fmt = None if step.last else arithmetic.storage_for(step)
        fmt = cast_format(step, self.output) if step.rule.kind is Kind.CAST else fmt or arithmetic.working
        return [
            arrays.round_to(arrays.widen(one), fmt) if fmt and arrays.is_real(arrays.dtype_of(one)) else one
            for one in results
        ]

    def _results(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        results = super().compute(step, args, kwargs)
        total = serial_sum(step, args, results[0], self.serial) if self.serial else None
        return results if total is None else [total]


class SplitProducts(Exact):
    """bf16x3: each operand is two bfloat16 numbers, and the product of the small ones is left out."""

    def compute(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        if step.rule.kind is not Kind.PRODUCT or not arrays.is_real(step.results[0].dtype):
            return super().compute(step, args, kwargs)
        both, small = list(args), list(args)
        for position in (one for one in step.rule.summed if arrays.is_array(args[one])):
            large = arrays.round_to(value := arrays.cast(args[position], "float64"), BFLOAT16)
            small[position] = arrays.round_to(value - large, BFLOAT16)
            both[position] = large + small[position]
        return [super().compute(step, both, kwargs)[0] - super().compute(step, small, kwargs)[0]]


class NarrowProduct(Literal):
    """Does about `budget` terms of each matrix product by `multiply`. The elements left out are NaN."""

    def __init__(self, arithmetic: Arithmetic, output: Format, multiply: Multiply, budget: int) -> None:
        super().__init__(arithmetic, output)
        self.multiply, self.budget = multiply, budget

    def _results(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        if step.name not in MATRIX_PRODUCTS or step.rule.kind is not Kind.PRODUCT:
            return super()._results(step, args, kwargs)
        a, b = (arrays.on_host(arg) for arg in args[:2])
        a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        batch, (m, k), n = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2:], b.shape[-1]
        if math.prod(batch) * m * n != math.prod(step.results[0].shape) or not arrays.is_real(step.results[0].dtype):
            return super()._results(step, args, kwargs)
        a, b = np.broadcast_to(a, (*batch, m, k)), np.broadcast_to(b, (*batch, k, n))
        elements = max(self.budget // max(k, 1), 64)
        columns = np.linspace(0, n - 1, min(n, max(elements // m, math.isqrt(elements)))).astype(int)
        rows = np.linspace(0, m - 1, min(m, max(elements // len(columns), 1))).astype(int)
        result = np.full((*batch, m, n), np.nan)
        for _, matrix in zip(range(max(elements // max(m * n, 256), 1)), np.ndindex(batch), strict=False):
            result[matrix][np.ix_(rows, columns)] = self.multiply(a[matrix][rows], b[matrix][:, columns])
        return [arrays.beside(result.reshape(step.results[0].shape), args[0])]


def _in_blocks(a: Array, b: Array, fmt: Format, block: int, rounds_blocks: bool) -> Array:
    """A negative `block` is a number of equal parts."""
    total, length = np.zeros((len(a), b.shape[1])), block if block > 0 else -(len(b) // block)
    for start in range(0, len(b), length):
        part = a[:, start : start + length] @ b[start : start + length]
        total = fmt.nearest(total + (fmt.nearest(part) if rounds_blocks else part))
    return total


def serial_products(fmt: Format) -> Iterator[Multiply]:
    """The textbook loop over k, with FMA and without."""
    return (partial(_in_blocks, fmt=fmt, block=1, rounds_blocks=rounds) for rounds in (False, True))


def narrow_products(accumulator: Format, inputs: Format) -> Iterator[Multiply]:
    """The known ways to multiply matrices of this input format with this accumulator, the commonest first."""
    if accumulator is FP8_REGISTER:
        for promote_every in (0, 128, 64, 32, 256):
            for architecture in ("hopper", "ada"):
                yield partial(tensor_core_product, fmt=inputs, architecture=architecture, promote_every=promote_every)
        return
    if accumulator is FLOAT16 and (inputs is FLOAT16 or inputs.bits == 8):
        for architecture in ("hopper", "ada"):
            yield partial(tensor_core_product, fmt=inputs, architecture=architecture, accumulator="float16")
    for block in (32, 64, 16, 128, 256, 8, -2, -4, -8, -16, 1):
        for rounds_blocks in (True, False):
            yield partial(_in_blocks, fmt=accumulator, block=block, rounds_blocks=rounds_blocks)
