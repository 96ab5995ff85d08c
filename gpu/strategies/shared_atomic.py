"""A counter per block in shared memory, and one global atomic to place each block."""

import numpy as np

from ulpscope.gpu.formats import Array
from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.claiming import ClaimingStrategy, interleave, take_turns
from ulpscope.gpu.terms import WARP


class SharedAtomic(ClaimingStrategy):
    name = "shared-atomic"
    rank = 110
    summary = "Survivors count off on their block's shared counter, then the block reserves that many slots."
    guarantee = Guarantee.NONE
    kernel = "shared_atomic.cuh"
    faults = (*ClaimingStrategy.faults, "no-barrier")

    @staticmethod
    def model(survivors: Array, block: int, fault: str, rng: np.random.Generator) -> tuple[Array, Array, int]:
        threads = interleave(interleave(survivors, WARP, rng), block, rng)
        slots, count = [], 0
        for members in np.split(threads, np.flatnonzero(np.diff(threads // block)) + 1):
            late = (members % block >= block - WARP) & (fault == "no-barrier")
            local = np.zeros(len(members), np.int64)
            local[~late], reserved = take_turns(members[~late], fault == "racy-counter")
            local[late] = reserved + np.arange(late.sum())  # past the room that the block has reserved
            slots.append(count + local)
            count += reserved
        return threads, np.concatenate(slots), count
