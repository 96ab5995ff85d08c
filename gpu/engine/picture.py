"""A map as it travels to the window."""

from dataclasses import dataclass

from ulpscope.gpu.formats import Array


@dataclass(frozen=True, eq=False)
class Map:
    """A layer at screen size. Each cell shows the worst of the `stride` × `stride` elements under it."""

    title: str
    mode: str
    modes: tuple[str, ...]
    values: Array
    marks: Array
    elements: Array  # which element that is, or −1
    left: int
    top: int
    stride: int
    scale: str
    low: float  # of all the ordinary values, in view or not
    high: float
    typical: float  # their median size
    unit: str
    note: str
    legend: dict[int, str]
    frontier: int | None
