"""Refuses work that cannot fit, before anything is allocated."""

import psutil

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.words import byte_size

# Peak host memory, temporaries included, rounded up.
BYTES_PER_TERM = 96
BYTES_PER_ELEMENT = 512
BYTES_PER_OBSERVED = 200  # an element of the user's own output, with no terms


def require_memory(needed: int, what: str) -> None:
    available = psutil.virtual_memory().available
    if needed > available:
        raise InputError(
            f"{what} will not fit in memory: about {byte_size(needed)} needed, {byte_size(available)} free. "
            f"Choose a size at most 1/{-(-needed // available):,} as large."
        )


def require_room(terms: int, elements: int) -> None:
    needed = terms * BYTES_PER_TERM + elements * BYTES_PER_ELEMENT
    require_memory(needed, f"{terms:,} terms into {elements:,} elements")
