"""One thread adds an element's terms in their fixed order."""

import numpy as np

from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.orders import Stepper, running_sum
from ulpscope.gpu.strategies.running import RunningSum
from ulpscope.gpu.terms import Terms


class Serial(RunningSum):
    name = "serial"
    rank = 70
    summary = "One thread adds an element's terms in order. It repeats, and rounds as badly as atomicAdd."
    guarantee = Guarantee.ACROSS_DEVICES
    kernel = "serial.cuh"
    ordered_lanes = 1

    def stepper(self, terms: Terms, rng: np.random.Generator) -> Stepper:
        return running_sum(terms, None)
