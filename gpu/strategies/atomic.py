"""The hardware's atomicAdd."""

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.orders import Stepper, running_sum
from ulpscope.gpu.strategies.running import RunningSum, global_atomic
from ulpscope.gpu.terms import Terms


class Atomic(RunningSum):
    name = "atomic"
    rank = 20
    summary = "Native atomicAdd. No add is lost, but their order, and so the rounding, is up to the hardware."
    guarantee = Guarantee.NONE
    kernel = "atomic.cuh"

    @property
    def accumulator(self) -> Register:
        return global_atomic(self.format)

    @property
    def retries(self) -> bool:
        return self.accumulator.format.bits == 16  # under contention, these atomics slow down as a CAS does

    def stepper(self, terms: Terms, rng: np.random.Generator) -> Stepper:
        return running_sum(terms, rng, self.accumulator.flushes)
