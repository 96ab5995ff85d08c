"""Kahan's compensated sum, in the terms' fixed order."""

from typing import Any

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.formats import Array, Format, quiet
from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.orders import Stepper, fold
from ulpscope.gpu.strategies.running import RunningSum
from ulpscope.gpu.terms import Terms


def _compensated_add(total: Any, excess: Any, term: Any) -> tuple[Any, Any]:
    corrected = term - excess
    after = total + corrected
    return after, (after - total) - corrected


class Kahan(RunningSum):
    name = "kahan"
    rank = 90
    summary = "A serial sum that feeds each add's rounding error into the next add."
    guarantee = Guarantee.ACROSS_DEVICES
    kernel = "kahan.cuh"
    no_history = "each add also carries a correction, so it is no plain chain of sums"
    ordered_lanes = 1
    counted_by = "serial"
    state_rows = 2
    model_cost = 16

    @classmethod
    def refusal(cls, fmt: Format) -> str | None:
        return None if fmt.is_float else "integer adds do not round, so there is nothing to compensate"

    @property
    def accumulator(self) -> Register:
        return Register(self.format, compensated=True)

    def stepper(self, terms: Terms, rng: np.random.Generator) -> Stepper:
        return fold(terms, _compensated_add)

    @quiet
    def settled(self, snapshot: Array) -> Array:
        return np.asarray(np.isnan(snapshot[0]))
