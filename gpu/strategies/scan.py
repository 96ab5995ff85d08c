"""Stable compaction by prefix sums."""

import numpy as np

from ulpscope.gpu.formats import Array
from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.strategies.claiming import ClaimingStrategy


class Scan(ClaimingStrategy):
    name = "scan"
    rank = 140
    summary = "A survivor's slot is the number of survivors before it, so the order is always the stable one."
    guarantee = Guarantee.ACROSS_DEVICES
    kernel = "scan.cuh"
    faults = ()

    @staticmethod
    def model(survivors: Array, block: int, fault: str, rng: np.random.Generator) -> tuple[Array, Array, int]:
        return survivors, np.arange(len(survivors)), len(survivors)
