"""A sum within each block, then one atomic per block and element."""

import numpy as np

from ulpscope.gpu.formats import Array, quiet
from ulpscope.gpu.strategies.atomic import Atomic
from ulpscope.gpu.strategies.orders import Stepper, add_sequence, can_flush, running_sum
from ulpscope.gpu.terms import Terms


class Block(Atomic):
    name = "block"
    rank = 40
    summary = "Each block sums its terms in shared memory, then does one atomicAdd for each element it met."
    kernel = "block.cuh"
    no_history = "its terms meet in partial sums first, so they form no single chain"
    model_cost = 8

    def stepper(self, terms: Terms, rng: np.random.Generator) -> Stepper:
        threads = terms.thread_numbers
        pairs, pair = np.unique(threads // terms.block_span * terms.size + terms.index, return_inverse=True)
        within_blocks = running_sum(Terms((len(pairs),), pair, terms.values, threads), rng)
        element = pairs % terms.size
        flush = self.accumulator.flushes and can_flush(terms.values)

        def add(state: Array, loops: int) -> None:
            for _ in range(loops):
                partial = np.zeros((1, len(pairs)), state.dtype)
                within_blocks(partial, 1)
                order = rng.permutation(len(pairs))
                add_sequence(state, element[order], partial[0, order], flush)

        return add

    @quiet
    def settled(self, snapshot: Array) -> Array:
        # A block's sum can move a total that absorbs each single term, and can itself be infinite.
        sums, exact = snapshot[0], self.exact
        one_sign = exact.finite & ((exact.highest == 0) | (exact.lowest == 0))
        return np.asarray(np.isnan(sums) | (np.isinf(sums) & one_sign))
