"""Each thread owns its element, so there is nothing to share."""

from ulpscope.gpu.strategies.base import Guarantee, Strategy


class Direct(Strategy):
    name = "direct"
    rank = 150
    summary = "Each thread adds its own element's values in a register and stores the result."
    guarantee = Guarantee.ACROSS_DEVICES
    kernel = "direct.cuh"
