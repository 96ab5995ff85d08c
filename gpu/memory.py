"""Refuses work that cannot fit, before anything is allocated."""

from collections.abc import Callable

import psutil

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.words import byte_size

# Peak host memory, temporaries included, rounded up.
BYTES_PER_TERM = 96
BYTES_PER_ELEMENT = 512
BYTES_PER_OBSERVED = 200  # an element of the user's own output, with no terms


def require_memory(needed: int, what: str, advice: Callable[[float], str] | None = None) -> None:
    """`advice` is given the fraction of the work that would fit."""
    available = psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"{what} will not fit in memory: about {byte_size(needed)} needed, {byte_size(available)} free. "
            + (advice(available / needed) if advice else "Choose a smaller size.")
        )


def require_room(terms: int, elements: int, side: tuple[str, int] | None = None) -> None:
    """`side` names a parameter that the work grows with the square of, and gives its value."""

    def advice(part: float) -> str:
        if side:
            return f"{side[0]} can be up to about {int(side[1] * part**0.5):,}."
        return f"There is room for about {int(terms * part):,} terms into {max(int(elements * part), 1):,}."

    needed = terms * BYTES_PER_TERM + elements * BYTES_PER_ELEMENT
    require_memory(needed, f"{terms:,} terms into {elements:,} elements", advice)
