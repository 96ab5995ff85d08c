"""Real adds in NumPy, one after another, in the order that the CPU back end models.

Within a loop, the lanes of a warp add in lane order and the warps are interleaved at random.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ulpscope.gpu.analysis.limbs import decompose
from ulpscope.gpu.formats import Array, format_of
from ulpscope.gpu.terms import Terms

Stepper = Callable[[Array, int], None]  # adds some loops into a state, in place

_BATCH = 1 << 17  # adds laid out at a time, so that they stay in the cache
# NumPy sums a single column pairwise, and a narrow matrix slowly.
_FEWEST_COLUMNS = 16
_SCALAR_ELEMENTS = 8  # for this few, NumPy's scalars are quicker than its arrays


def _batches(loops: int, adds_per_loop: int) -> Iterator[int]:
    most = max(_BATCH // max(adds_per_loop, 1), 1)
    for done in range(0, loops, most):
        yield min(most, loops - done)


def sequences(terms: Terms, loops: int, rng: np.random.Generator | None) -> Iterator[tuple[Array, Array]]:
    """Index and values in the order of adding; term order if there is no `rng`. See `Terms.warps`."""
    for batch in _batches(loops, len(terms)):
        if rng is None:
            yield np.tile(terms.index, batch), np.tile(terms.values, batch)
        else:
            index, values = terms.warps
            order = rng.permuted(np.broadcast_to(np.arange(len(index)), (batch, len(index))), axis=1).ravel()
            yield index.take(order, axis=0).ravel(), values.take(order, axis=0).ravel()


def fold(terms: Terms, step: Callable[..., tuple[Any, ...]]) -> Stepper:
    """Pass each element's terms in order through `step(*state, term)`, which returns the next state."""
    offsets, values = terms.grouped
    busiest = np.argsort(-terms.counts, kind="stable")
    counts, starts = terms.counts[busiest], offsets[busiest]
    shared = int(counts[_SCALAR_ELEMENTS]) if terms.size > _SCALAR_ELEMENTS else 0
    widths = np.searchsorted(-counts, -np.arange(shared))
    ranks = [values[starts[:width] + rank] for rank, width in enumerate(widths)]
    tails = [
        values[start + shared : start + count] for start, count in zip(starts[:_SCALAR_ELEMENTS], counts, strict=False)
    ]

    def add(state: Array, loops: int) -> None:
        ordered = state[:, busiest]
        for _ in range(loops):
            for rank in ranks:
                ordered[:, : len(rank)] = step(*ordered[:, : len(rank)], rank)
            for column, tail in enumerate(tails):
                if len(tail):
                    scalars = tuple(ordered[:, column])
                    for term in tail:
                        scalars = step(*scalars, term)
                    ordered[:, column] = scalars
        state[:, busiest] = ordered

    return add


def can_flush(values: Array) -> bool:
    """Whether a term, or any sum of them, can be subnormal."""
    fmt = format_of(values.dtype)
    small = values[np.abs(values) < fmt.smallest_normal * 2.0**fmt.precision]
    return bool((decompose(small)[2] < fmt.min_exponent).any())


def add_sequence(state: Array, index: Array, values: Array, flush: bool) -> None:
    """Add one value after another. With `flush`, subnormal terms and sums become zeros of their sign."""
    size = state.shape[1]
    if flush:
        tiny = values.dtype.type(format_of(values.dtype).smallest_normal)

        def flushing(total: Any, term: Any) -> tuple[Any]:
            total = total + term * (abs(term) >= tiny)
            return (total * (abs(total) >= tiny),)

        real = index < size
        fold(Terms((size,), index[real], values[real]), flushing)(state, 1)
    else:
        padded = np.zeros(size + 1, state.dtype)
        padded[:size] = state[0]
        np.add.at(padded, index, values)
        state[0] = padded[:size]


def running_sum(terms: Terms, rng: np.random.Generator | None, flushes: bool = False) -> Stepper:
    """One accumulator per element."""
    if flush := flushes and can_flush(terms.values):
        terms = terms.with_values(terms.values * (np.abs(terms.values) >= terms.format.smallest_normal))
        flush = can_flush(terms.values)  # whether sums can still be subnormal, which is the slow case

    def add_scattered(state: Array, loops: int) -> None:
        for index, values in sequences(terms, loops, rng):
            add_sequence(state, index, values, flush)

    if not terms.rows or terms.size < _FEWEST_COLUMNS or flush:
        return add_scattered

    matrix = terms.values.reshape(terms.rows, -1)
    warp = np.arange(terms.rows) // terms.rows_per_warp

    def add_rows(state: Array, loops: int) -> None:
        for batch in _batches(loops, len(terms)):
            if rng is None:
                order = np.tile(np.arange(terms.rows), batch)
            else:
                order = rng.random((batch, warp[-1] + 1))[:, warp].argsort(axis=1, kind="stable").ravel()
            rows = matrix.take(order, axis=0)
            rows[0] += state[0]
            np.add.reduce(rows, axis=0, dtype=state.dtype, out=state[0])

    return add_rows
