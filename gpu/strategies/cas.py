"""An atomic add built from compare-and-swap."""

import numpy as np

from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.orders import Stepper, running_sum
from ulpscope.gpu.strategies.running import RunningSum
from ulpscope.gpu.terms import Terms


class CompareAndSwap(RunningSum):
    name = "cas"
    rank = 30
    summary = "A compare-and-swap loop. It keeps subnormals, and depends on the order just as atomicAdd does."
    guarantee = Guarantee.NONE
    kernel = "cas.cuh"
    retries = True

    def stepper(self, terms: Terms, rng: np.random.Generator) -> Stepper:
        return running_sum(terms, rng)
