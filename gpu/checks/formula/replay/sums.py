"""The error of a sum or a matrix product."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import Random, Tensor
from ulpscope.gpu.checks.formula.program import Kind, Step, mapped
from ulpscope.gpu.checks.formula.replay.arithmetic import FP8_REGISTER, TF32, Arithmetic
from ulpscope.gpu.checks.formula.replay.evaluate import Exact
from ulpscope.gpu.formats import Array, Format

_MOST_SERIAL_TERMS = 1 << 23  # that are added one by one on the host
_WARP = 32
_DEEPEST = 1 << 15  # terms of one element, in a format that NumPy cannot add in
_PARALLEL_ROUNDINGS = 16  # of full size, when the threads of a block share a sum


def terms_of(step: Step, args: list[Any]) -> tuple[Array, Array]:
    """Each term's flat element, and the terms, on the host."""
    assert step.rule.scatter
    index, values = step.rule.scatter(*mapped(lambda arg: arrays.on_host(arg) if arrays.is_array(arg) else arg, args))
    return index.ravel(), values.ravel()


def _add_in_turn(index: Array, values: Array, size: int, fmt: Format) -> Array | None:
    if fmt.in_numpy:
        total = np.zeros(size, fmt.dtype)
        np.add.at(total, index, values.astype(fmt.dtype))
        return total
    counts = np.bincount(index, minlength=size)
    if counts.max(initial=0) > _DEEPEST:
        return None
    values, starts, total = (
        fmt.nearest(values[np.argsort(index, kind="stable")]),
        np.cumsum(counts) - counts,
        np.zeros(size),
    )
    for turn in range(counts.max(initial=0)):
        live = counts > turn
        total[live] = fmt.nearest(total[live] + values[starts[live] + turn])
    return total


def is_long(terms: int, fmt: Format) -> bool:
    """Whether each lane of a warp gets so many terms that it loses the small ones, when it adds in this format."""
    return terms / _WARP * fmt.unit_roundoff >= 0.1


def serial_sum(step: Step, args: list[Any], exact: Tensor, fmt: Format, lanes: int = 1) -> Tensor | None:
    """The sum as one thread gives it, or some that share the terms, adding in this format. None if too much work."""
    rule = step.rule
    if rule.kind is not Kind.SUM or step.ragged or not arrays.is_real(step.results[0].dtype):
        return None
    if any(arrays.is_array(arg) and arrays.size_of(arg) > _MOST_SERIAL_TERMS for arg in args):
        return None
    total = None
    if rule.scatter:
        index, values = terms_of(step, args)
        index = index * lanes + Random(0).host.integers(lanes, size=len(index)) if lanes > 1 else index
        total = _add_in_turn(index, values, arrays.size_of(exact) * lanes, fmt)
        total = None if total is None else total.reshape(-1, lanes).sum(1, np.float64)
    elif rule.running and rule.axes and fmt.in_numpy:
        total = np.cumsum(arrays.on_host(args[0]), rule.axes[0][1], fmt.dtype)
    elif rule.running and rule.axes and exact.shape[rule.axes[0][1]] <= _DEEPEST:
        total = fmt.nearest(arrays.on_host(args[0]))
        turns = np.moveaxis(total, rule.axes[0][1], 0)
        for turn in range(1, len(turns)):
            turns[turn] = fmt.nearest(turns[turn - 1] + turns[turn])
    return None if total is None else arrays.beside(total.astype(np.float64).reshape(exact.shape), exact)


def _is_whole(values: Any) -> bool:
    if not (arrays.is_array(values) and arrays.is_real(arrays.dtype_of(values))):
        return False
    return all(bool((part == part.round()).all()) for part in (values[(slice(4),) * values.ndim], values))


def _summed(step: Step, args: list[Any], kwargs: dict[str, Any], change: Callable[[Any], Any]) -> Tensor:
    """The same sum, with each of its operands changed."""
    changed = [change(arg) if position in step.rule.summed else arg for position, arg in enumerate(args)]
    return abs(arrays.finite_or_zero(Exact().compute(step, changed, kwargs)[0]))


def _ones(arg: Any) -> Any:
    return arrays.module_of(arg).ones_like(arg) if arrays.is_array(arg) else 1.0


@dataclass(frozen=True, eq=False)
class Sizes:
    """Of the terms of each element."""

    count: Tensor | int
    squares: Tensor  # their sum of squares
    partial: Tensor  # the mean square of the partial sums on the way to the total
    whole: bool  # the terms are given whole numbers, and the formula has no factor that a kernel could move into them

    @classmethod
    def of(cls, step: Step, args: list[Any], kwargs: dict[str, Any], total: Tensor) -> Sizes:
        squares = _summed(step, args, kwargs, lambda arg: arg * arg.conj() if arrays.is_array(arg) else arg * arg)
        xp, size = arrays.module_of(total), abs(arrays.finite_or_zero(total))
        count = step.rule.terms or _summed(step, args, kwargs, _ones).clip(1, None)
        partial = squares / 2 + size * size / 3  # for terms in random order
        if step.rule.running and step.rule.axes:
            partial = xp.maximum(partial, xp.cumsum(size * size, step.rule.axes[0][1]) / count)
        # The terms need not be in random order: the first half, or every other one, may cancel the rest.
        for position, axis in step.rule.axes[:1] if not step.rule.running else ():
            terms = args[position]
            index = (
                np.arange(terms.shape[axis]).reshape(-1, *[1] * (terms.ndim - axis - 1))
                if getattr(terms, "ndim", 0)
                else None
            )
            for kept in () if index is None else (2 * index < len(index), index % 2 == 0):
                some = [*args[:position], xp.where(arrays.beside(kept, terms), terms, 0), *args[position + 1 :]]
                part = abs(arrays.finite_or_zero(Exact().compute(step, some, kwargs)[0]))
                partial = xp.maximum(partial, part * part / 3)
        given = [arg for position, arg in enumerate(args) if position in step.rule.summed]
        is_plain = step.last and step.exact_operands and bool(step.rule.axes) and arrays.size_of(total) > 0
        return cls(count, squares, partial, is_plain and all(map(_is_whole, given)))


@dataclass(eq=False)
class Memo:
    """What the replays of one formula share. Its size does not depend on their number."""

    output: Format  # the widest
    output_size: int
    convolves: bool  # then a kernel may go through a transform, which rounds even whole numbers
    sizes: dict[Step, Sizes] = field(default_factory=dict)
    totals: dict[Step, Tensor] = field(default_factory=dict)  # of sums whose operands no replay changes


@dataclass(frozen=True, eq=False)
class SumNoise:
    spread: Tensor  # the standard deviation of each element's own error
    drift: Tensor | None  # an error that all elements have, or lack, together
    loss: Tensor | float  # the largest share of the total that truncation takes
    running_axis: int | None  # along which a cumulative sum carries its errors on

    def added_to(self, total: Tensor, random: Random) -> Tensor:
        normals, axis = random.normals(total), self.running_axis
        if axis is not None:
            xp = arrays.module_of(total)
            normals = 0.9 * xp.cumsum(normals, axis) / xp.cumsum(xp.ones_like(normals), axis) ** 0.5 + 0.45 * normals
        noise = self.spread * normals
        if self.drift is not None:
            noise += self.drift * random.normal()
        return (
            total * (1 - self.loss * random.uniform(0, 1)) if arrays.is_array(self.loss) or self.loss else total
        ) + noise


def _drift(step: Step, args: list[Any], total: Tensor, sizes: Sizes, fmt: Format) -> Tensor:
    """Terms that are nearly equal, or tiny beside the total, round the same way time after time."""
    xp, u, k = arrays.module_of(total), fmt.unit_roundoff, sizes.count
    finite = arrays.finite_or_zero(total)
    variance = (sizes.squares / k - (finite / k) ** 2 * (1 + k * 2.0**-51)).clip(0, None)  # less float64's own error
    alike = arrays.finite_or_zero(xp.exp(-4 * variance / (u * finite) ** 2))
    drift = finite * (alike * k * u / 6).clip(None, 0.5)
    if (serial := serial_sum(step, args, total, fmt)) is not None:
        error = arrays.finite_or_zero(serial - total)
        # Only beyond what independent roundings give, which is counted already.
        beyond = abs(error) > u * (k * sizes.partial) ** 0.5
        drift = xp.where(beyond & (abs(error) > abs(drift)), error, drift)
        # A smaller bias still shows when all the elements have it.
        weights = arrays.finite_or_zero(finite / (u * u * k * sizes.partial / 4))
        along, power = float((error * weights).sum()), float((finite * weights).sum())
        if along * along > 9 * power > 0:
            drift = xp.where(abs(finite * (along / power)) > abs(drift), finite * (along / power), drift)
    return drift


def _truncation(terms: Tensor | int, arithmetic: Arithmetic) -> tuple[Tensor | float, Tensor | float]:
    """How often a tensor core cuts its accumulator toward zero, and the largest share of it that is lost so."""
    blocks = terms / 16 if arithmetic.operands else 3 * terms / 8  # float32 takes three passes, in shorter blocks
    return blocks, (3 if arithmetic.operands else 2) * blocks * arithmetic.working.unit_roundoff


def accumulated(
    start: Tensor, total: Tensor, terms: int, squares: Tensor, arithmetic: Arithmetic, random: Random
) -> Tensor:
    """What becomes of a value that a sum is added to, if the kernel adds that sum's terms straight on to it.

    `squares` is the least sum of the squared terms that any element has.
    """
    narrow = arithmetic.accumulator
    u = (narrow or arithmetic.working).unit_roundoff
    loss = _truncation(terms, arithmetic)[1] if arithmetic.tensor_cores else 0.0
    # Each element rounds a bias in its own way, unless rows repeat. The loose arithmetic allows for that.
    noise = arrays.cast(random.normals(start if arithmetic.loose else total), "float64") * (0.45 * u * terms**0.5)
    moved = start * (noise + (1 - loss * random.uniform(0, 1)))
    if not (arithmetic.loose and arrays.is_real(arrays.dtype_of(total))):
        return moved
    # Terms that are about as small as the last bit of `start` are lost, or all round the same way.
    reach = terms * arithmetic.working.unit_roundoff * start
    return moved + arrays.finite_or_zero(total / (1 + (total * total + terms * squares) / reach**2)) * random.normal()


def _roundings(step: Step, args: list[Any], total: Tensor, count: Tensor | int, u: float) -> Tensor | int:
    """How many adds round in full. An add errs by no more than its term, and most of a sharp softmax's are tiny."""
    if step.rule.kind is not Kind.SUM or not (step.rule.scatter and step.rule.terms > 1) or step.ragged:
        return count
    axes, size = tuple(axis for _, axis in step.rule.axes), arrays.finite_or_zero(abs(args[0]))
    shares = (size / (size.sum(axes, keepdims=True) * (u / 4) + 1e-300)).clip(None, 1)
    lost = arrays.module_of(size).where(shares < 1, shares, 0.0).sum(axes)  # they may all be lost, so they add up
    return (shares.sum(axes) + lost * lost / 4).reshape(total.shape).clip(None, count)


def _rounded_squares(step: Step, args: list[Any], kwargs: dict[str, Any], total: Tensor, sizes: Sizes) -> Tensor:
    """The sum of the squares of all that is rounded: the total, the partial sums before it, and any products.

    Adding a zero is exact. And partial sums that must end at the total stray less than `sizes.partial` allows.
    """
    terms = _summed(step, args, kwargs, lambda arg: _ones(arg) * (arg != 0))
    partials = (terms - 2).clip(0, None) * (sizes.partial - sizes.squares / 4)
    return abs(arrays.finite_or_zero(total)) ** 2 + partials + sizes.squares * (step.rule.kind is Kind.PRODUCT)


def sum_noise(
    step: Step, args: list[Any], kwargs: dict[str, Any], total: Tensor, arithmetic: Arithmetic, memo: Memo
) -> SumNoise:
    sizes, output = memo.sizes[step], memo.output
    is_shared = arrays.size_of(total) < memo.output_size  # by many elements, as a softmax's denominator is
    k, partial, u = sizes.count, sizes.partial, arithmetic.working.unit_roundoff
    if sizes.whole and not memo.convolves and float((k * sizes.squares).max()) <= (0.5 / u) ** 2:
        arithmetic, u = replace(arithmetic, tensor_cores=False, loose=False), 0.0  # no add rounds, in any order
    is_product, is_real = step.rule.kind is Kind.PRODUCT, arrays.is_real(step.results[0].dtype)
    if arithmetic.margins:
        variance = (_roundings(step, args, total, k, u) + 1) * u * u / 4 * partial
    else:
        variance = _rounded_squares(step, args, kwargs, total, sizes) * u * u / 4
    loss: Tensor | float = 0.0
    if is_product and arithmetic.tensor_cores:
        blocks, loss = _truncation(k, arithmetic)
        variance += (0.4 * blocks * u) ** 2 * sizes.squares
        if not arithmetic.operands:
            variance += (3 * u) ** 2 * sizes.squares
    if arithmetic.transforms and is_product:  # they spread their error over a tile, and their constants are rounded
        variance += (12 * u) ** 2 * sizes.squares.mean() * (16 + k / 16 if arithmetic.large_tiles else 1)
        loss = loss + 8 * u
    if arithmetic.storage and is_product and (output.bits <= 16 or not step.last):
        variance += (0.4 * arithmetic.storage.unit_roundoff) ** 2 * sizes.squares  # split-K's parts, stored once
    drift = _drift(step, args, total, sizes, arithmetic.working) if arithmetic.loose and is_real else None
    if arithmetic.correlated and is_real:
        variance += (k * u / 6) ** 2 * partial
        drift = arrays.finite_or_zero(total) * (k * u / 6)
        if is_product and arithmetic.operands is TF32:
            variance += (TF32.unit_roundoff / 4) ** 2 * k * sizes.squares
            drift = drift + arrays.finite_or_zero(total) * (TF32.unit_roundoff / 4)
    narrow = arithmetic.accumulator
    if narrow is FP8_REGISTER and is_product:  # every product is cut toward zero, at the accumulator's last bit
        variance += k * narrow.unit_roundoff**2 * partial
        loss = loss + arrays.finite_or_zero(2 * narrow.unit_roundoff * (k * partial / sizes.squares) ** 0.5).clip(
            None, 1
        )
    elif narrow and narrow is not FP8_REGISTER:
        in_parallel = is_shared and not is_product and not arithmetic.serial and isinstance(k, int)
        variance += (min(k, _PARALLEL_ROUNDINGS) if in_parallel else k) * narrow.unit_roundoff**2 / 4 * partial
        if arithmetic.serial and is_real:
            drift = _drift(step, args, total, sizes, narrow)
        elif in_parallel and is_long(k, narrow) and (lost := serial_sum(step, args, total, narrow, _WARP)) is not None:
            drift = arrays.finite_or_zero(lost - total)
    running_axis = step.rule.axes[0][1] if step.rule.running and step.rule.axes else None
    return SumNoise(variance**0.5, drift if drift is not None and drift.any() else None, loss, running_axis)
