"""Runs the user's kernel over a range of one parameter of its inputs, to find where it stops being right."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ulpscope.gpu.checks.formula.client import UserCode
from ulpscope.gpu.checks.formula.output import worse
from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.progress import Work, relabel
from ulpscope.gpu.request import FunctionRequest, Request
from ulpscope.gpu.text import brief, if_finite

_GEOMETRIC_FROM = 20  # the ratio of the ends


@dataclass(frozen=True)
class SweepPoint:
    """Of the worst output. The numbers are None where they are not finite, or the run failed."""

    value: float
    headline: str  # or why the run failed
    fault: bool | None = None
    fails: bool = False  # the verdict is a fault, or the error is beyond the request's tolerance in ULPs
    excess: float | None = None
    max_abs_error: float | None = None
    max_ulps: float | None = None


def sweep_values(low: float, high: float, count: int, whole: bool) -> list[float]:
    if not (low < high and np.isfinite([low, high]).all()):
        raise InputError("A sweep goes from a smaller number to a larger one.")
    values = (np.geomspace if low > 0 and high >= _GEOMETRIC_FROM * low else np.linspace)(low, high, count)
    return sorted({round(value) if whole else float(f"{value:.3g}") for value in values.tolist()})


def _point(code: UserCode, request: FunctionRequest, name: str, value: float) -> Work[SweepPoint]:
    yield from code.open({**dict(request.settings), name: repr(value)})
    outputs = yield from code.call()
    verdicts = (yield from code.judge({key: held.array for key, held in outputs.items()})).values()
    worst, ulps = reduce(worse, verdicts), max(verdict.max_ulps for verdict in verdicts)
    fails = bool(worst.fault) or (request.tolerance_ulps is not None and ulps > request.tolerance_ulps)
    sizes = map(if_finite, (worst.excess, worst.max_abs_error, ulps))
    return SweepPoint(value, worst.headline, worst.fault, fails, *sizes)


def sweep(request: Request, name: str, values: list[float], found: Callable[[SweepPoint], None]) -> Work[None]:
    if not (isinstance(request, FunctionRequest) and request.formula):
        raise InputError("A sweep runs your function again on other inputs, so it needs a function and a formula.")
    left = list(values)
    while left:  # a value at which the user's code fails ends its worker
        with closing(UserCode(request, request.target)) as code:
            try:
                while left:
                    work = _point(code, request, name, value := left.pop(0))
                    found((yield from relabel(work, f"{name} = {brief(value)}", values.index(value), len(values))))
            except RunError as error:
                found(SweepPoint(value, str(error).splitlines()[-1]))
