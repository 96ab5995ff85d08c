"""The CPU model of a strategy whose bits at any loop count can be worked out without visiting each loop."""

from collections.abc import Callable

import numpy as np

from ulpscope.gpu.analysis.accumulators import MAX_ADDS
from ulpscope.gpu.formats import Array


class Formula:
    stride = MAX_ADDS

    def __init__(self, result_at: Callable[[Array], Array], start: Array) -> None:
        """`result_at` maps total loops, with the elements on the last axis, to results."""
        self._result_at, self._loops = result_at, start

    def advance(self, loops: int) -> None:
        self._loops = self._loops + loops

    def read(self) -> Array:
        return self._result_at(self._loops)

    def snapshot(self) -> Array:
        return self.read()[None]

    def trace(self, loops: int) -> Array:
        results = self._result_at(self._loops + np.arange(1, loops + 1)[:, None])
        self.advance(loops)
        return results[:, None]

    def drop(self, elements: Array) -> None:
        """Every element costs the same here, so nothing is gained by leaving some out."""
