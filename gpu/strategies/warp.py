"""One lane claims slots for its whole warp."""

from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.claiming import ClaimingStrategy


class Warp(ClaimingStrategy):
    name = "warp"
    rank = 130
    summary = "One atomic per warp. Lanes keep their order, and warps land wherever they arrive."
    guarantee = Guarantee.NONE
    kernel = "warp.cuh"
