"""What a map can show, apart from the numbers themselves."""

from dataclasses import dataclass, field
from enum import IntEnum, auto


class Mark(IntEnum):
    """Cells with a colour of their own. Where cells share a pixel, the highest wins."""

    UNUSED = 0
    UNLIMITED = 1
    UNSEEN = 2
    ZERO = 3
    ORDINARY = 4
    MISPLACED = 5
    UNWRITTEN = 6
    INFINITE = 7
    NAN = 8


class Quantity(IntEnum):
    """A number for each element. `quantities.py` has the NumPy form of each, and kernels/resident the CUDA form."""

    NOTHING = auto()
    RESULT = auto()
    ERROR = auto()
    RELATIVE_ERROR = auto()
    ULPS = auto()
    CORRECT_BITS = auto()
    MISSING_ADDS = auto()
    SPREAD = auto()
    TWO_RUNS = auto()
    FIRST_LOSS = auto()
    GUARANTEED = auto()
    STALL_OR_OVERFLOW = auto()
    # Those below do not occur in sums.
    CHANGES = auto()
    THREAD = auto()
    WARP = auto()
    DISTANCE = auto()


@dataclass(frozen=True)
class Choice:
    """Which runs the maps show."""

    number: int
    pair: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Layer:
    title: str
    quantity: Quantity
    scale: str  # one of the kinds of Scale. log-result is used only where the results have a heavy tail
    unit: str = ""
    notes: dict[Mark, str] = field(default_factory=dict)  # why there is nothing to see, by the highest mark
    legend: dict[Mark, str] = field(default_factory=dict)  # where a mark needs words of its own
    frontier: int | None = None  # the current total loops, on a map of loop counts

    @property
    def less_is_worse(self) -> bool:
        return self.scale in ("loops", "bits")
