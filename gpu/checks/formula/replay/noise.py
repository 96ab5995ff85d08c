"""Replays that add the noise of an arithmetic's rounding to each operation."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import Random, Tensor
from ulpscope.gpu.checks.formula.program import EXACT, Constant, Kind, Program, Step, Storage, Value
from ulpscope.gpu.checks.formula.replay.arithmetic import FLOAT32, Arithmetic
from ulpscope.gpu.checks.formula.replay.attention import row_sums
from ulpscope.gpu.checks.formula.replay.evaluate import Exact
from ulpscope.gpu.checks.formula.replay.jumps import OperandRanges
from ulpscope.gpu.checks.formula.replay.scalars import cancelled_constants
from ulpscope.gpu.checks.formula.replay.sums import Memo, Sizes, SumNoise, accumulated, sum_noise
from ulpscope.gpu.checks.formula.replay.widths import dequantising_steps, takes_many_turns
from ulpscope.gpu.formats import FORMATS, Format

# Functions that kernels often build from others, such as tanh from exp, which leaves an error of the size of 1.
_NEAR_ONE = ("tanh", "erf", "expm1", "log1p", "log", "log2", "log10", "logaddexp")
_LARGEST_CODE = 16  # less its zero, of four bits
_MASKED = 8192  # below a row's maximum; a score so low has had a mask added


@cache
def _fewer_bits(fmt: Format, bits: int) -> Format:
    return replace(fmt, precision=fmt.precision - bits)


@lru_cache(maxsize=1024)
def _rounding_error(number: float, fmt: Format) -> float:
    """Relative, and zero for a number beyond the format's range, such as a mask's −1e9."""
    error = float(fmt.nearest(np.float64(number))) / number - 1  # type: ignore[arg-type]
    return error if math.isfinite(error) else 0.0


def _is_exact(step: Step) -> bool:
    """A sum of one term, or a scaling by a power of two."""
    if step.rule.kind is Kind.SUM:
        return step.rule.terms == 1 and bool(step.rule.scatter)
    numbers = step.args[1:] if step.name in ("div", "divide") else step.args * (step.name in ("mul", "multiply"))
    return any(isinstance(arg, Constant) and abs(math.frexp(arg.value)[0]) == 0.5 for arg in numbers)


def _subtracts_from_itself(step: Step) -> bool:
    """Two views of one input, as in the distances between all pairs."""
    storages = {getattr(arg, "storage", None) for arg in step.args}
    return step.name in ("sub", "subtract") and len(storages) == 1 and step.exact_operands


def _is_square(step: Step) -> bool:
    if step.name in ("mul", "multiply"):
        return step.args[0] is step.args[1]
    return step.name == "square" or (step.name in ("pow", "power") and getattr(step.args[1], "value", 0) == 2)


def cast_format(step: Step, output: Format) -> Format | None:
    """What one of the formula's own casts rounds to, unless it is the output's own rounding."""
    fmt = FORMATS.get(step.results[0].dtype)
    return None if not fmt or (step.last and fmt.precision >= output.precision) else fmt


def operand_format(step: Step, position: int, arg: Any, arithmetic: Arithmetic) -> Format | None:
    """What an operand is rounded to on its way into this step, if to anything."""
    value = step.args[position]
    if not isinstance(value, Value) or not arrays.is_real(value.dtype) or step.rule.kind in (*EXACT, Kind.CAST):
        return None
    storage = step.operands[value]
    computed = storage.rounded and storage.from_inputs
    fmt = None if storage.rounded else arithmetic.working
    if step.rule.kind is Kind.PRODUCT and arithmetic.operands and (computed or arithmetic.loose):
        fmt = None if computed and arithmetic.operands is arithmetic.storage else arithmetic.operands
    elif arithmetic.storage_for(step) and not (computed or takes_many_turns(step, arg)):
        fmt = arithmetic.storage
    return fmt if fmt and fmt.precision < storage.precision and fmt.bits < 64 else None


class Noise(Exact):
    """Any number of replays under one arithmetic."""

    def __init__(self, arithmetic: Arithmetic, memo: Memo, program: Program) -> None:
        self.arithmetic, self.memo = arithmetic, memo
        self._cancelled, self._row_sums = cancelled_constants(program), row_sums(program)
        self._dequantising = dequantising_steps(program) if arithmetic.storage else {}
        self._regrouped: dict[Step, Tensor] = {}  # the error of each of those sums
        self.random = Random(0)
        self.ranges = OperandRanges()
        self.real_share = 0.0  # of the narrow roundings that are the real ones, whose errors can be one-sided
        self._sums: dict[Step, SumNoise] = {}
        self._smallest_squares: dict[Storage, Tensor] = {}  # by sum: its smallest sum of squared terms
        self._subtracted: dict[Storage, Tensor] = {}  # the maximum in x − max, or the mean in x − mean
        self._squares: dict[Storage, Tensor] = {}  # and in the square of that
        self._exponentials: dict[Storage, Tensor] = {}  # or in its exp

    def constant(self, step: Step, value: float) -> float:
        if not value or not math.isfinite(value) or step.rule.kind is Kind.KINK:
            return value
        working, storage = self.arithmetic.working, self.arithmetic.storage_for(step)
        divides = step.name in ("div", "divide")  # perhaps by multiplying with the reciprocal
        error = 0.0
        if _rounding_error(value, FLOAT32) or (divides and _rounding_error(1 / value, FLOAT32)):
            error = working.unit_roundoff * self._cancelled.get(value, 1) * self.random.uniform(-1, 1)
        if storage and "pow" not in step.name and self.random.uniform(0, 1) < 0.5:
            reciprocal = divides and self.random.uniform(0, 1) < 0.5
            error += -_rounding_error(1 / value, storage) if reciprocal else _rounding_error(value, storage)
        return value * (1 + error) if error else value

    def compute(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        self.ranges.watch(step, args)
        if step.rule.kind in EXACT or not step.is_float or (_is_exact(step) and not self.arithmetic.storage):
            return super().compute(step, args, kwargs)
        results = self._rounded(step, args, kwargs)
        if step.whole:  # an index such as floor(x) + 1 must not fall just short of its value
            exact = arrays.widen(super().compute(step, args, kwargs)[0])
            fits = arrays.round_to(exact, self.arithmetic.working) == exact
            results[0] = arrays.module_of(exact).where(fits, exact, results[0])
        return results

    def _rounded(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        kind = step.rule.kind
        given = [self._operand(step, position, args) for position in range(len(args))]
        if kind in (Kind.SUM, Kind.PRODUCT):
            results = [self._sum(step, given, kwargs, all(a is b for a, b in zip(given, args, strict=True)))]
        else:
            results = [self._result(step, given, arrays.widen(one)) for one in super().compute(step, given, kwargs)]
        if _subtracts_from_itself(step):  # however an element is rounded or scaled, it is equal to itself
            results[0] = results[0] * (super().compute(step, args, kwargs)[0] != 0)
        results[0] = self._as_flash_attention(step, args, results[0])
        if arrays.is_real(step.results[0].dtype):
            results[0] = self._in_one_pass(step, args, results[0])
        storage = self.arithmetic.storage_for(step)
        if storage and (place := self._dequantising.get(step)) is not None and arrays.size_of(results[0]):
            scale, zero = args[place], float(abs(args[1 - place]).max())
            error = arrays.round_scaled(scale, storage, self.random.uniform(1, 2)) - scale
            results[0] = results[0] + zero * error if zero <= _LARGEST_CODE else results[0]
        if storage and kind is not Kind.CAST and not step.last:
            return [self._round(result, storage) for result in results]
        return results

    def _as_flash_attention(self, step: Step, args: list[Any], result: Tensor) -> Tensor:
        """Its D errs by the rounding of terms that are as large as those of dP."""
        if (found := self._row_sums.get(step)) and found.step not in self._regrouped:
            sizes, stored = self.memo.sizes[found.product], self.arithmetic.operands
            terms = abs(args[found.position]) * sizes.squares.reshape(result.shape) ** 0.5
            u = self.arithmetic.working.unit_roundoff * max(found.product.rule.terms, 4) ** 0.5
            rows = terms.reshape(found.step.args[0].shape).sum(found.step.rule.axes[0][1])
            self._regrouped[found.step] = 0.5 * max(u, stored.unit_roundoff if stored else 0) * rows
        if step not in self._regrouped:
            return result
        return result + self._scaled_normals(result, self._regrouped[step].reshape(result.shape))

    def _in_one_pass(self, step: Step, args: list[Any], result: Tensor) -> Tensor:
        """Two sums round at the size of what was subtracted from their terms.

        A softmax's denominator may be kept as max + log(sum), and Welford's variance rounds its mean at every step.
        """
        made, first = step.results[0].storage, next((value.storage for value in step.operands), None)
        if step.name in ("sub", "subtract") and args[1:] and arrays.is_array(args[1]) and args[1].shape != result.shape:
            self._subtracted[made] = args[1]
            if self.arithmetic.shifted and result.ndim:
                size = arrays.module_of(result).where(abs(result) < _MASKED, abs(result), 0.0).mean(-1)[..., None]
                return result + self._scaled_normals(result, size * self.arithmetic.working.unit_roundoff)
        elif step.name == "exp" and first in self._subtracted and self.arithmetic.loose:
            self._exponentials[made] = self._subtracted[first]
        elif first in self._subtracted and _is_square(step):
            self._squares[made] = self._subtracted[first]
        elif step.rule.kind is Kind.SUM and first in self._squares:
            mean, terms = self._squares[first], step.rule.terms
            if arrays.size_of(mean) == arrays.size_of(result):
                walk = terms**1.5 / 2 if self.arithmetic.correlated else terms**0.5
                size = abs(mean.reshape(result.shape)) * abs(result) ** 0.5 * self.arithmetic.working.unit_roundoff
                return result + self._scaled_normals(result, 0.5 * walk * size)
        elif step.rule.kind is Kind.SUM and first in self._exponentials:
            top, xp = self._exponentials[first], arrays.module_of(result)
            if arrays.size_of(top) == arrays.size_of(result):
                size = abs(top.reshape(result.shape) + xp.log(result)) * self.arithmetic.working.unit_roundoff
                return result + self._scaled_normals(result, 0.5 * size.clip(None, 0.01) * result)
        return result

    def _round(self, values: Tensor, fmt: Format, cut: bool = False) -> Tensor:
        dtype = arrays.dtype_of(values)
        if not arrays.is_inexact(dtype):
            return values
        if not arrays.is_real(dtype):
            return values + abs(values) * self._complex_noise(values, fmt.unit_roundoff / 2)
        if fmt.bits <= 16 and self.random.uniform(0, 1) < self.real_share:
            return arrays.round_to(values, fmt, cut)
        return arrays.round_scaled(values, fmt, 2 ** self.random.uniform(-0.5, 0.5), cut)

    def _complex_noise(self, like: Tensor, size: float) -> Tensor:
        return size * (self.random.normals(like) + 1j * self.random.normals(like))

    def _operand(self, step: Step, position: int, args: list[Any]) -> Any:
        arg = args[position]
        other = step.args[1 - position] if step.rule.kind is Kind.ADD and position < 2 <= len(args) else None
        if (
            isinstance(other, Value)
            and step.operands[other].terms > 1
            and other.shape == step.results[0].shape
            and arrays.is_array(arg)
        ):
            squares = self._smallest_squares.get(other.storage, 0.0)
            arg = accumulated(
                arg, args[1 - position], step.operands[other].terms, squares, self.arithmetic, self.random
            )
        if fmt := operand_format(step, position, arg, self.arithmetic):
            if fmt.bits == 16 and arrays.size_of(arg) == 1:  # as with a constant, its rounding is known
                return arrays.round_to(arg, fmt) if self.random.uniform(0, 1) < 0.5 else arg
            return self._round(arg, fmt, self.arithmetic.cut and step.rule.kind is Kind.PRODUCT)
        if step.rule.kind is Kind.ADD and self.arithmetic.loose and arrays.is_array(arg):
            return self._round(arg, self.arithmetic.working)  # a kernel may scale or regroup before it subtracts
        return arg

    def _sum(self, step: Step, args: list[Any], kwargs: dict[str, Any], unchanged: bool) -> Tensor:
        memo = self.memo
        constant = unchanged and step.exact_operands and not step.ragged
        total = memo.totals.get(step) if constant else None
        if total is None:
            total = arrays.widen(super().compute(step, args, kwargs)[0])
            if constant:
                memo.totals[step] = total
        if step not in self._sums or step.ragged:
            if step not in memo.sizes or step.ragged:
                memo.sizes[step] = Sizes.of(step, args, kwargs, total)
            self._sums[step] = sum_noise(step, args, kwargs, total, self.arithmetic, memo)
            if arrays.size_of(total):
                self._smallest_squares[step.results[0].storage] = memo.sizes[step].squares.min()
        noise = self._sums[step]
        if not arrays.is_real(arrays.dtype_of(total)):
            return total + noise.spread * self._complex_noise(total, 1)
        return noise.added_to(total, self.random)

    def _result(self, step: Step, args: list[Any], result: Tensor) -> Tensor:
        kind, arithmetic, dtype = step.rule.kind, self.arithmetic, arrays.dtype_of(result)
        u = arithmetic.working.unit_roundoff
        if not arrays.is_inexact(dtype):
            return result
        if kind is Kind.CAST:
            fmt = cast_format(step, self.memo.output) if arithmetic.loose else None
            return self._round(result, fmt) if fmt else result
        if kind in (Kind.ADD, Kind.MULTIPLY):
            result = self._round(result, arithmetic.working)
            return (
                result * (1 + u * self.random.uniform(-1, 1)) if arithmetic.loose and kind is Kind.MULTIPLY else result
            )
        if kind is Kind.CHAIN:
            coarsest = arithmetic.storage.unit_roundoff if arithmetic.storage else u
            result = result + self._scaled_normals(result, abs(result) * coarsest * step.rule.terms**0.5 * 0.8)
        elif kind in (Kind.FOURIER, Kind.UNKNOWN) and arrays.size_of(result):  # any element may feel all the others
            typical = (abs(arrays.finite_or_zero(result)) ** 2).mean() ** 0.5
            stages = math.log2(arrays.size_of(result) + 1)
            result = result + self._scaled_normals(result, typical * u * stages**0.5 * (2 if arithmetic.loose else 1))
        elif arrays.is_real(dtype) and (error := self._function_error(step.name, args, result)) is not None:
            result = (
                result + self._scaled_normals(result, error) + arrays.finite_or_zero(error) * self.random.normal() / 2
            )
        if not arithmetic.margins:
            return self._round(result, arithmetic.working)
        bits = 2 if arithmetic.loose else 1  # library functions are good to two steps, and their errors lean one way
        result = self._round(result, _fewer_bits(arithmetic.working, bits))
        return result * (1 + bits * (3 if kind is Kind.FOURIER else 1) * u * self.random.uniform(-1, 1))

    def _scaled_normals(self, like: Tensor, size: Tensor) -> Tensor:
        is_real = arrays.is_real(arrays.dtype_of(like))
        return arrays.finite_or_zero(size) * (self.random.normals(like) if is_real else self._complex_noise(like, 1))

    def _function_error(self, name: str, args: list[Any], result: Tensor) -> Tensor | None:
        """The standard deviation of what a function errs by, beyond its last bits."""
        xp, arithmetic = arrays.module_of(result), self.arithmetic
        u = arithmetic.working.unit_roundoff
        if arithmetic.fast_math:  # the bounds of CUDA's programming guide, at about two standard deviations
            if name in ("sin", "cos", "tan"):
                return (2.0**-22.4 + abs(args[0]) * 2.0**-23.5) * (1 + result * result if name == "tan" else 1)
            if name == "tanh":
                return result * 2.0**-12  # signed, so that its shared part is a factor
            if name.startswith("log"):
                return xp.ones_like(result) * 2.0**-22.4
        if name == "exp" or (
            arithmetic.loose and name in ("pow", "power", "sigmoid", "expit", "sinh", "cosh", "expm1")
        ):
            # Through exp2, whose argument is rounded.
            return abs(result * xp.log(abs(result))) * u * 0.6 + (u if name == "expm1" else 0)
        if arithmetic.loose and name in _NEAR_ONE:
            return xp.ones_like(result) * u
        return None
