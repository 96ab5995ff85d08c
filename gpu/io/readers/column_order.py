"""Lines up two tables that have the same named columns in another order."""

from dataclasses import replace

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.arrays import Values
from ulpscope.gpu.io.readers.failures import listed
from ulpscope.gpu.io.readers.stored import Stored


def in_another_order(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    mine, theirs = _folded(one), _folded(other)
    return mine != theirs and sorted(mine) == sorted(theirs)


def match_columns(reference: Values, run: Values, notes: list[str]) -> Values:
    """The reference, with its columns in the order of the run's."""
    if not (isinstance(reference, Stored) and isinstance(run, Stored)):
        return reference
    reordered, titles = in_another_order(reference.titles, run.titles), _folded(reference.titles)
    by_name = reordered and len(set(titles)) == len(titles) and reference.size % len(titles) == 0
    if in_another_order(reference.axes, run.axes) or (reordered and not by_name):
        raise InputError(
            f"{reference.origin} has the columns of {run.origin} in another order. Save them in one order."
        )
    if not reordered:
        return reference
    notes.append(
        f"The reference has its columns in another order, so they were matched by name: {listed(list(run.titles))}."
    )
    rows = reference.read().reshape(-1, len(titles))[:, [titles.index(title) for title in _folded(run.titles)]]
    return replace(reference, span=Stored.in_memory(reference.origin, rows).span, titles=run.titles)


def _folded(titles: tuple[str, ...]) -> list[str]:
    return [title.casefold() for title in titles]
