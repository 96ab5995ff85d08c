"""Refuses work that cannot fit, before anything is allocated."""

from collections.abc import Callable

import psutil

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.words import byte_size

# Peak host memory, temporaries included, rounded up.
BYTES_PER_TERM = 96
BYTES_PER_ELEMENT = 512
BYTES_PER_OBSERVED = 200  # an element of the user's own output, with no terms
BYTES_PER_INPUT = 24
MOST_TERMS = 2**32  # in a loop, which is the least that a GPU can be given at a time

Side = tuple[str, int] | None  # a parameter that the work grows with the square of, and its value


def require_memory(needed: int, what: str, advice: Callable[[float], str] | None = None) -> None:
    """`advice` is given the fraction of the work that would fit."""
    available = psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"{what} will not fit in memory: about {byte_size(needed)} needed, {byte_size(available)} free. "
            + (advice(available / needed) if advice else "Choose a smaller size.")
        )


def _advice(terms: int, elements: int, side: Side) -> Callable[[float], str]:
    if side:
        return lambda part: f"{side[0]} can be up to about {int(side[1] * part**0.5):,}."
    return lambda part: f"There is room for about {int(terms * part):,} terms into {max(int(elements * part), 1):,}."


def require_room(terms: int, elements: int, side: Side = None) -> None:
    """For terms and their analysis on the host."""
    needed = terms * BYTES_PER_TERM + elements * BYTES_PER_ELEMENT
    require_memory(needed, f"{terms:,} terms into {elements:,} elements", _advice(terms, elements, side))


def require_inputs(terms: int, inputs: int, side: Side = None) -> None:
    """For the numbers that a kernel forms terms from."""
    if terms > MOST_TERMS:
        advice = _advice(terms, 1, side)(MOST_TERMS / terms) if side else "Choose a smaller size."
        raise InputError(f"{terms:,} terms in a loop will not fit: the most is {MOST_TERMS:,}. {advice}")
    require_memory(inputs * BYTES_PER_INPUT, f"Inputs of {inputs:,} numbers")
