"""Factors and offsets that take the true values to the output."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.analysis.error_pattern.diagnosis import Diagnosis
from ulpscope.gpu.formats import Array

_SHORTEST = 4  # elements that one fitted number must explain
_ADVICE = {
    "factor": "Check the scale factors, and any count that is divided by.",
    "factors": "Check the sum or scale that they share: padding lanes that count in a denominator do this.",
    "offset": "Check the bias, and that the accumulator starts from zero.",
}


@dataclass(frozen=True)
class Scaling:
    diagnosis: Diagnosis
    factor: Array  # both broadcast against the output
    offset: Array
    numbers: int  # how many were fitted


def factor_text(factor: float) -> str:
    """With three digits of its distance from 1."""
    gap = abs(factor - 1)
    return f"{factor:.{min(3 - math.floor(math.log10(gap)), 17) if 0 < gap < 0.1 else 4}g}"


def _groups(shape: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Sets of elements that may share a number: what each is called, and the axes that it runs along."""
    every = tuple(range(len(shape)))
    yield "", every
    if len(shape) > 2:
        yield "index of axis 0", every[1:]
    if len(shape) > 3:
        yield "index of axis 1", (0, *every[2:])
        yield "matrix", every[-2:]
    if len(shape) > 1:
        yield "column", every[:-1]
        yield "row", every[-1:]


def scalings(actual: Array, truth: Array, weights: Array, noun: str = "formula") -> Iterator[Scaling]:
    """Weighted least-squares fits, those with the fewest numbers first. The caller says whether one is good."""
    one, zero = np.ones(()), np.zeros(())
    error = actual - truth
    for group, axes in _groups(actual.shape):
        length = math.prod(actual.shape[axis] for axis in axes)
        if length < _SHORTEST or (group and length == actual.size):
            continue
        numbers = actual.size // length
        power = (weights * truth * truth).sum(axes, keepdims=True)
        factor = 1 + (weights * error * truth).sum(axes, keepdims=True) / np.where(power > 0, power, 1)
        total = weights.sum(axes, keepdims=True)
        offset = (weights * error).sum(axes, keepdims=True) / np.where(total > 0, total, 1)
        if group:
            span = f"{factor_text(factor.min())} to {factor_text(factor.max())}"
            times = f"each {group} is the {noun} times a factor of its own, from {span}"
            plus = (
                f"each {group} is the {noun} plus an offset of its own, from {offset.min():.3g} to {offset.max():.3g}"
            )
        else:
            times = f"it is the {noun} times {factor_text(factor.item())}"
            plus = f"it is the {noun} {'plus' if offset.item() > 0 else 'minus'} {abs(offset.item()):.3g}"
        advice = _ADVICE["factors" if group else "factor"]
        if factor.any():
            yield Scaling(Diagnosis("scaled", "shown", actual.size, times, advice), factor, zero, numbers)
        if offset.any():
            yield Scaling(Diagnosis("scaled", "shown", actual.size, plus, _ADVICE["offset"]), one, offset, numbers)
