"""Limits that hold for every order of correct floating-point adding, trees included."""

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.verdict.stats import HostStats
from ulpscope.gpu.formats import Array, quiet

_SAFETY = 1 + 2.0**-30  # the bounds are themselves worked out in float64


def _growth(exact: ExactSum, register: Register, loops: int) -> Array:
    """n·u: the error of a sum of n terms is at most this times the sum of their sizes."""
    adds = exact.nonzero * float(loops) + 2 * register.compensated + register.terms_rounded
    inputs = 2.01 * register.inputs.unit_roundoff if register.inputs else 0  # both factors, and their errors' product
    return np.asarray((adds * register.format.unit_roundoff + inputs) * (1 + register.truncates))


def _flush_slack(exact: ExactSum, register: Register, loops: int) -> Array:
    return np.asarray(register.may_flush(exact) * 2.0 * exact.nonzero * loops * register.format.smallest_normal)


@quiet
def one_rounding(exact: ExactSum, register: Register, loops: int) -> Array:
    """The most that rounding the largest possible partial sum can cost."""
    return np.asarray(np.maximum(*exact.totals) * (loops * register.format.unit_roundoff))


@quiet
def worst_case_error(exact: ExactSum, register: Register, loops: int) -> Array:
    """Of the accumulator, before it is rounded to the output's format."""
    bound = _growth(exact, register, loops) * loops * np.add(*exact.totals) + _flush_slack(exact, register, loops)
    underflow = 2.0 ** (register.inputs or register.format).min_quantum
    return np.asarray(bound + register.terms_rounded * exact.nonzero * float(loops) * underflow)


@quiet
def beyond_bound(exact: ExactSum, register: Register, loops: int, stats: HostStats, error: Array) -> Array:
    bound = worst_case_error(exact, register, loops)
    last_rounding = np.maximum(exact.format.ulp(stats.low), exact.format.ulp(stats.high)) / 2
    return np.asarray(error > (bound + last_rounding) * _SAFETY)


@quiet
def below_plateau(exact: ExactSum, register: Register, loops: int, stats: HostStats) -> Array:
    """Where terms of one sign gave less than they must reach before adding can stall.

    Cut every term down to a multiple of a power of two m. Sums of those are exact up to 2**p·m, and rounding
    is monotonic, so the true result is at least the lesser of 2**p·m and the cut terms' total.
    """
    positive, negative = exact.totals
    if not (one_sign := (positive == 0) != (negative == 0)).any():
        return np.asarray(one_sign)
    total, adds = (positive + negative) * loops, exact.nonzero * float(loops)
    floor = np.zeros(len(total))
    for size in (exact.smallest, total / adds / 2):
        step = np.ldexp(0.5, np.frexp(size)[1])
        cut = np.maximum(total - adds * step, np.where(step <= exact.smallest, adds * step, 0))
        floor = np.fmax(floor, np.minimum(cut, step * 2.0**register.format.precision))
    floor = np.minimum(floor, min(exact.format.largest, register.format.largest))
    floor *= (1 - 2 * max(exact.format.unit_roundoff, register.format.unit_roundoff)) / _SAFETY
    reached = np.where(negative == 0, stats.low.astype(np.float64), -stats.high.astype(np.float64))
    can_vanish = (exact.smallest < register.format.smallest_normal) & (register.flushes or register.terms_rounded)
    one_sign &= np.isfinite(total) & exact.finite & ~can_vanish
    return np.asarray(one_sign & (reached < floor))


@quiet
def may_overflow(exact: ExactSum, register: Register, loops: int, stats: HostStats) -> Array:
    """Where correct adding can give the infinities and NaN that were seen."""
    reach = loops * (1 + _growth(exact, register, loops)) * _SAFETY
    up, down = (total * reach > min(exact.format.largest, register.format.largest) for total in exact.totals)
    either = up | down
    up, down = up | (exact.non_finite > 0), down | (exact.non_finite < 0)
    if register.compensated:  # its correction term turns one infinity into NaN
        return np.asarray(up | down)
    possible = (up | (stats.high != np.inf)) & (down | (stats.low != -np.inf)) & (up & down | ~stats.saw_nan)
    return np.asarray(possible & either)
