"""A plain +=, to show what lost updates look like."""

import numpy as np

from ulpscope.gpu.formats import Array
from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.orders import Stepper, sequences
from ulpscope.gpu.strategies.running import RunningSum
from ulpscope.gpu.terms import Terms


class Racy(RunningSum):
    name = "racy"
    rank = 10
    summary = "A plain +=. Threads that read the same old value overwrite each other: a bug, on purpose."
    guarantee = Guarantee.NONE
    kernel = "racy.cuh"
    unproved = "an unprotected += can lose an update in the very first loop"
    model_cost = 4
    threads_in_flight = 1 << 16  # a large GPU holds a few times as many

    def stepper(self, terms: Terms, rng: np.random.Generator) -> Stepper:
        def add(state: Array, loops: int) -> None:
            sums = np.zeros(terms.size + 1, state.dtype)
            sums[:-1] = state[0]
            wave = min(self.threads_in_flight, terms.warps[0].size)
            for index, values in sequences(terms, loops, rng):
                for start in range(0, len(index), wave):
                    at = index[start : start + wave]
                    sums[at] = sums[at] + values[start : start + wave]
            state[0] = sums[:-1]

        return add
