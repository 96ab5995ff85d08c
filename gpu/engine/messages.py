"""What the window and the engine say to each other."""

from dataclasses import dataclass

from ulpscope.gpu.analysis.picture import Map
from ulpscope.gpu.analysis.ranking import Board
from ulpscope.gpu.analysis.reading import Reading
from ulpscope.gpu.analysis.report import Report, Threshold
from ulpscope.gpu.analysis.steps import Steps, Traced
from ulpscope.gpu.formats import Array
from ulpscope.gpu.kernel_launch import KernelLaunch
from ulpscope.gpu.request import Inquiry, Request

PANELS = 4


@dataclass(frozen=True)
class View:
    """How to look at the results. Changing it launches nothing, except to count the adds."""

    output: str = ""  # the first, if there is none of this name
    modes: tuple[str, ...] = ("",) * PANELS  # likewise
    run: int | None = None  # the latest, if this one is not kept
    pair: tuple[int, int] = (1, 2)
    axes: tuple[int, int] | None = None  # along the rows and the columns
    position: tuple[int, ...] = ()  # along every axis; the middle if left out
    project: bool = False  # the worst along the other axes, instead of a slice
    region: tuple[int, int, int, int] | None = None  # left, top, right and bottom, in cells
    pixels: tuple[int, int] = (512, 512)
    pinned: int | None = None


@dataclass(frozen=True)
class Start:
    """Replaces all earlier work. Replies to it carry its number."""

    number: int
    request: Request | None = None  # one of these two
    inquiry: Inquiry | None = None

    @classmethod
    def of(cls, number: int, subject: Request | Inquiry) -> "Start":
        return cls(number, subject) if isinstance(subject, Request) else cls(number, None, subject)


@dataclass(frozen=True)
class Play:
    live: bool


@dataclass(frozen=True)
class Step:
    """One more run."""


@dataclass(frozen=True)
class Cancel:
    """Stop all work and keep what there is."""


@dataclass(frozen=True)
class Rank:
    """Fill in the strategy board."""


@dataclass(frozen=True)
class Sanitize:
    launch: KernelLaunch


@dataclass(frozen=True)
class Probe:
    element: int


@dataclass(frozen=True)
class Trace:
    """Trace two runs of an element of the output in view."""

    element: int


@dataclass(frozen=True)
class Seek:
    """Show a step of the latest trace."""

    step: int


@dataclass(frozen=True)
class Drawn:
    """The latest frame has been taken, so another may follow."""


@dataclass(frozen=True, eq=False)
class Series:
    title: str
    starts: Array  # of stretches of elements
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class Curve:
    """The worst error in ULPs against the total loops."""

    output: str
    total_loops: int
    loops: Array
    ulps: Array
    threshold: Threshold


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    request: Request | None
    inquiry: Inquiry | None
    view: View
    report: Report
    runs: int
    run: int  # the one shown
    partial_loops: int | None  # the loops reached, while the first run is unfinished
    complete: bool  # the requested runs, the findings and the scan are all in
    has_terms: bool  # so there is, or soon will be, a curve
    exhausted: bool  # there can be no more runs
    output: str
    shape: tuple[int, ...]
    axes: tuple[int, int] | None  # None if it is wrapped
    position: tuple[int, ...]
    plane: tuple[int, int]  # rows and columns
    maps: tuple[Map, ...]
    series: tuple[Series, ...]  # the same layers against the index, if it is wrapped
    curve: Curve | None
    pinned: Reading | None
    pinned_cell: tuple[int, int] | None  # row and column


@dataclass(frozen=True)
class Status:
    number: int
    task: str  # empty when there is nothing to wait for
    fraction: float = 0.0
    seconds_left: float | None = None


@dataclass(frozen=True)
class Failure:
    number: int
    message: str
    fatal: bool  # the engine is ending, since the GPU's context is lost or still busy


@dataclass(frozen=True)
class Ranked:
    number: int
    board: Board


@dataclass(frozen=True)
class Sanitized:
    lines: tuple[str, ...]


ToEngine = Start | View | Play | Step | Cancel | Rank | Sanitize | Probe | Trace | Seek | Drawn
ToWindow = Frame | Reading | Status | Failure | Ranked | Sanitized | Traced | Steps
