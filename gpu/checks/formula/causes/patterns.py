"""Causes that need no replay: the output is the truth in another order, or scaled, or right outside a region."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ulpscope.gpu.analysis.error_pattern import layout
from ulpscope.gpu.analysis.error_pattern.region import contents, find_region
from ulpscope.gpu.analysis.error_pattern.scaling import scalings
from ulpscope.gpu.checks.formula.allowance import CLEAR, Allowance, rounding_sigma
from ulpscope.gpu.checks.formula.causes.fit import Cause
from ulpscope.gpu.checks.formula.verdict import Diagnosis
from ulpscope.gpu.formats import Array
from ulpscope.gpu.progress import Progress, Work

_FEWEST = 8  # elements; fewer fit any pattern
_SAMPLE = 1024
_LOOKING = Progress("Looking for a pattern in the error", 0.0)


def region(actual: Array, allowance: Allowance) -> Cause | None:
    """`actual` has the output's shape, and it and the allowance are on the host."""
    values = actual.reshape(-1)
    if len(values) < _FEWEST:
        return None
    wrong = allowance.outside(values)
    found = find_region(wrong.reshape(actual.shape), actual)
    # One label or index can be right in most places, and any edit that gives it everywhere would fit.
    if (held := contents(values)) and (wrong.mean() > 0.5 or not (found or allowance.fmt.is_float)):
        advice = "Check that the kernel is launched and writes this buffer, and that no intermediate result overflows."
        return Cause(Diagnosis("region", "shown", len(values), f"it holds {held} in every element", advice), 1)
    if not found:
        return None
    # An error that is everywhere, and only shows in places, leaves the rest near their limits.
    ratios = allowance.ratios(values, ~found[1].reshape(-1))
    return Cause(found[0], 1) if ratios.worst <= CLEAR and ratios.rms <= 1.15 else None


def output_layout(actual: Array, allowance: Allowance) -> Work[Cause | None]:
    values, bound = actual.reshape(-1), allowance.bound()
    sample = slice(None, None, len(values) // _SAMPLE | 1)
    if len(values) < _FEWEST:
        return None
    for words, index in layout.rearrangements(actual.shape):
        yield _LOOKING
        tried = index.flat[sample]
        if not (np.abs(values[sample] - layout.rearranged(allowance.truth, tried)) <= bound[tried]).mean() > 0.9:
            continue
        index = index.reshape(-1)
        moved = {
            name: held[index] for name in ("sigma", "jump", "ignored") if (held := getattr(allowance, name)) is not None
        }
        if replace(allowance, truth=layout.rearranged(allowance.truth, index), **moved).excess(values) <= CLEAR:
            seen = f"it is the formula's result, read {words}"
            return Cause(Diagnosis("layout", "shown", len(values), seen, layout.ADVICE), 0)
    return None


def scaled(actual: Array, allowance: Allowance, loose: Allowance) -> Work[Cause | None]:
    values, shape, fmt = actual.reshape(-1), actual.shape, allowance.fmt
    usable = np.isfinite(values) & (np.abs(allowance.truth) < fmt.largest)
    usable &= True if allowance.ignored is None else ~allowance.ignored
    known, truth = np.where(usable, values, 0), np.where(usable, allowance.truth, 0)
    weights = np.where(usable, (loose.sigma + rounding_sigma(known, fmt)) ** -2.0, 0)
    for fit in scalings(known.reshape(shape), truth.reshape(shape), weights.reshape(shape)):
        yield _LOOKING
        fitted = np.where(usable, (truth.reshape(shape) * fit.factor + fit.offset).reshape(-1), allowance.truth)
        sigma = (allowance.sigma.reshape(shape) * np.abs(fit.factor)).reshape(-1)
        # The fit has an error of its own, which shows where the fitted value is near zero.
        sigma = np.maximum(sigma, rounding_sigma(np.abs(fitted) + np.abs(fit.offset * np.ones(shape)).reshape(-1), fmt))
        enough = np.count_nonzero(truth if fit.offset.ndim == 0 and not fit.offset else usable) >= 4 * fit.numbers
        if enough and replace(allowance, truth=fitted, sigma=sigma).excess(values) <= CLEAR:
            return Cause(fit.diagnosis, fit.numbers, fitted=fitted)
    return None
