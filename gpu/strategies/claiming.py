"""The common part of compaction's strategies, by which the surviving threads claim slots."""

from abc import ABC
from typing import ClassVar

import numpy as np

from ulpscope.gpu.formats import Array
from ulpscope.gpu.strategies.base import Strategy
from ulpscope.gpu.terms import WARP

_WARPS_IN_FLIGHT = 8  # in the model of a racy counter, this many warps read it before any writes


def interleave(threads: Array, group: int, rng: np.random.Generator) -> Array:
    """Keep each `group` of neighbouring threads in order, and put the groups in a random one."""
    turn = rng.permutation(int(threads.max(initial=0)) // group + 1)
    return np.asarray(threads[np.argsort(turn[threads // group], kind="stable")])


def take_turns(threads: Array, racy: bool) -> tuple[Array, int]:
    """The slot that each thread gets from a counter in this order of arrival, and the counter's end value."""
    if not racy:
        return np.arange(len(threads)), len(threads)
    warps_before = np.cumsum(np.diff(threads // WARP, prepend=threads[:1] // WARP) != 0)
    slots = warps_before // _WARPS_IN_FLIGHT
    return slots, int(slots.max(initial=-1)) + 1


class ClaimingStrategy(Strategy, ABC):
    faults: ClassVar[tuple[str, ...]] = ("no-init", "racy-counter")  # the bugs that can be planted in it

    @staticmethod
    def model(survivors: Array, block: int, fault: str, rng: np.random.Generator) -> tuple[Array, Array, int]:
        """The threads that write, the slot that each writes to, and the final count."""
        threads = interleave(survivors, WARP, rng)
        return threads, *take_turns(threads, fault == "racy-counter")
