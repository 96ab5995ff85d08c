"""Every survivor increments one global counter."""

from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.claiming import ClaimingStrategy


class GlobalAtomic(ClaimingStrategy):
    name = "global-atomic"
    rank = 120
    summary = "Every survivor takes the next slot from one global counter, in whatever order it arrives."
    guarantee = Guarantee.NONE
    kernel = "global_atomic.cuh"
