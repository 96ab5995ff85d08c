"""Recovers the order of an element's adds from the old value that each of them saw.

Each add leads from the sum that it saw to the sum that it left. If no update was lost, the adds form one path
from the first value to the result that uses every one of them once.
"""

import numpy as np

from ulpscope.gpu.formats import Array
from ulpscope.gpu.work import Progress, Work

_STEPS_PER_SLICE = 50_000


class Chain:
    """Sums are given as bit patterns, in the order in which the adds were logged, which breaks ties."""

    def __init__(self, before: Array, after: Array, start: int, result: int) -> None:
        ends = np.array([start, result], before.dtype)
        sums, number = np.unique(np.concatenate([before, after, ends]), return_inverse=True)
        self._sums, self._count = len(sums), len(before)
        self._from, self._to = number[: len(before)], number[len(before) : -2]
        self._start, self._end = map(int, number[-2:])
        self._moves = self._from != self._to
        self._leaving = np.bincount(self._from[self._moves], minlength=self._sums)
        self._arriving = np.bincount(self._to[self._moves], minlength=self._sums)
        self._arriving[self._start] += 1

    def conflict(self) -> tuple[int, int] | None:
        """The first two adds that both changed a sum which was there only once."""
        rivals = np.flatnonzero(self._moves & ((self._leaving > self._arriving) & (self._leaving > 1))[self._from])
        if not len(rivals):
            return None
        first, second = rivals[self._from[rivals] == self._from[rivals[0]]][:2].tolist()
        return first, second

    def ambiguous(self) -> Array:
        """The adds that equal sums would let come in another order."""
        staying = np.bincount(self._from[~self._moves], minlength=self._sums)
        return np.asarray(
            (self._leaving > 1)[self._from] | (~self._moves & ((staying > 1) | (self._arriving > 1))[self._from])
        )

    def _queues(self, side: Array, order: Array) -> tuple[list[int], list[int], list[int]]:
        """The adds grouped by sum, and where each sum's group begins and ends."""
        ends = np.cumsum(np.bincount(side, minlength=self._sums))
        return order.tolist(), [0, *ends[:-1].tolist()], ends.tolist()

    def path(self, whole: bool) -> Work[Array | None]:
        """The adds in order, or None if they form no such path. Unless `whole`, as far as the log leads."""
        # At each sum, the adds that change nothing must come before the one that moves on.
        adds, next_add, ends = self._queues(self._from, np.lexsort((self._moves, self._from)))
        leads_to, here = self._to.tolist(), self._start
        walked: list[int] = []
        finished: list[int] = []  # Hierholzer's algorithm: back up from a dead end, and splice in the detours
        for step in range(2 * self._count + 1):
            if next_add[here] < ends[here]:
                walked.append(adds[next_add[here]])
                next_add[here] += 1
            elif walked and whole and len(walked) + len(finished) < self._count:
                finished.append(walked.pop())
            else:
                break
            here = leads_to[walked[-1]] if walked else self._start
            if not step % _STEPS_PER_SLICE:
                yield Progress("Recovering the order", step / (self._count + 1))
        path = np.array(walked + finished[::-1], np.int64)
        sums = np.concatenate([[self._start], self._to[path]])
        linked = np.array_equal(self._from[path], sums[:-1])
        return path if linked and (not whole or (len(path) == self._count and sums[-1] == self._end)) else None

    def survivors(self) -> Array:
        """In a broken chain, the adds that the result descends from. All the others were overwritten."""
        adds, firsts, last = self._queues(self._to, np.lexsort((~self._moves, self._to)))
        came_from, here = self._from.tolist(), self._end
        kept = np.zeros(self._count, bool)
        while last[here] > firsts[here]:
            last[here] -= 1
            kept[adds[last[here]]] = True
            here = came_from[adds[last[here]]]
        return kept
