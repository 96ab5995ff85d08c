"""What the window and the engine say to each other."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, field

from ulpscope.gpu.analysis.maps.distribution import Distribution
from ulpscope.gpu.analysis.maps.element import ElementInfo
from ulpscope.gpu.analysis.maps.heatmap import Heatmap
from ulpscope.gpu.analysis.maps.history import Steps, Traced
from ulpscope.gpu.analysis.maps.view import PANELS as PANELS
from ulpscope.gpu.analysis.maps.view import View as View
from ulpscope.gpu.analysis.maps.writes import WritePage
from ulpscope.gpu.analysis.verdict.ranking import Ranking
from ulpscope.gpu.analysis.verdict.report import Report, Threshold
from ulpscope.gpu.checks.formula.sweep import SweepPoint
from ulpscope.gpu.checks.trace.report import TraceReport
from ulpscope.gpu.formats import Array
from ulpscope.gpu.parameters import Count, Positive, Small
from ulpscope.gpu.request import Experiment, KernelLaunch, Request, Tagged, WorkloadRequest


class Start(Tagged, frozen=True):
    """Replaces all earlier work. Replies to it carry its number."""

    number: int
    request: Request

    def keeps_board_of(self, before: "Start") -> bool:
        match before.request, self.request:
            case WorkloadRequest(earlier), WorkloadRequest(later):
                return earlier.differs_only_in_strategy(later)
        return False


class Play(Tagged, frozen=True):
    live: bool


class Step(Tagged, frozen=True):
    """One more run."""


class Cancel(Tagged, frozen=True):
    """Stop all work and keep what there is."""


class Rank(Tagged, frozen=True):
    """Fill in the strategy board."""


class Sanitize(Tagged, frozen=True):
    launch: KernelLaunch


class ReadElement(Tagged, frozen=True):
    element: int


class RecordHistory(Tagged, frozen=True):
    """Trace two runs of an element of the output in view."""

    element: int


class Sweep(Tagged, frozen=True):
    """Run the user's function over a range of one parameter of its inputs."""

    name: str
    low: float
    high: float
    count: Annotated[int, Meta(ge=2, le=200)] = 13


class Seek(Tagged, frozen=True):
    """Show a step of the latest trace."""

    step: int


class ReadWrites(Tagged, frozen=True):
    """Send a page of the writes of the latest trace."""

    page: Small


class Drawn(Tagged, frozen=True):
    """The latest frame has been taken, so another may follow."""


class Export(Tagged, frozen=True):
    """Send what is on the screen as a file, in pieces that carry this ticket."""

    ticket: int
    kind: Literal["ulp", "npz", "md", "zip"]
    command: str = ""  # that reproduces it, for the Markdown


class Taken(Tagged, frozen=True):
    """A piece has arrived, so another may follow."""

    ticket: int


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
    total_loops: Annotated[int, Meta(gt=0)]
    loops: Array
    ulps: Array
    threshold: Threshold


class Frame(Tagged, frozen=True, eq=False):
    number: int
    request: Request
    view: View
    report: Report
    runs: Small
    run: Positive  # the one shown
    partial_loops: Count | None  # the loops reached, while the first run is unfinished
    complete: bool  # the requested runs, the findings and the scan are all in
    has_terms: bool  # so there is, or soon will be, a curve
    exhausted: bool  # there can be no more runs
    output: str
    shape: tuple[int, ...]
    axes: tuple[int, int] | None  # None if it is wrapped
    position: tuple[int, ...]
    plane: tuple[Positive, Positive]  # rows and columns
    maps: Annotated[tuple[Heatmap, ...], Meta(min_length=PANELS, max_length=PANELS)]
    series: tuple[Series, ...]  # the same layers against the index, if it is wrapped
    curve: Curve | None
    pinned: ElementInfo | None
    pinned_cell: tuple[Small, Small] | None  # row and column
    distribution: Distribution | None = None  # while the view asks for it
    steps: TraceReport | None = None  # of a traced PyTorch function
    same_steps: bool = False  # they are left out, since only a request's first frame carries them
    has_writers: bool = False  # the output in view was watched
    worst_run: Positive | None = None  # of the user's output, if that is faulty and varies

    @property
    def experiment(self) -> Experiment | None:
        """If it is of a built-in workload."""
        return self.request.experiment if isinstance(self.request, WorkloadRequest) else None


class Status(Tagged, frozen=True):
    number: int
    task: str  # empty when there is nothing to wait for
    fraction: Annotated[float, Meta(ge=-1e6, le=1e6)] = 0.0
    seconds_left: Annotated[float, Meta(ge=-1e30, le=1e30)] | None = None


class Failure(Tagged, frozen=True):
    number: int
    message: str
    fatal: bool  # the engine is ending, since the GPU's context is lost or still busy


class Ranked(Tagged, frozen=True):
    number: int
    board: Ranking


class InputParameters(Tagged, frozen=True):
    """The parameters of the user's inputs function, as they are set. It precedes the first frame, or their failure."""

    number: int
    values: Annotated[dict[str, bool | int | float | str | None], Meta(max_length=256)]


class Swept(Tagged, frozen=True):
    """The points of a sweep so far, in rising order."""

    number: int
    name: str
    points: Annotated[tuple[SweepPoint, ...], Meta(max_length=200)]
    complete: bool
    problem: str = ""  # why there can be no sweep


class Sanitized(Tagged, frozen=True):
    lines: tuple[str, ...]


class Opened(Tagged, frozen=True):
    """What a recording, or a launch file that only the engine can read, turned out to hold. It precedes the frames."""

    number: int
    request: Request  # with its launch read, or as it would run a recorded experiment again
    view: View | None = None
    facts: dict[str, str] = field(default_factory=dict)  # of a recording: what it was made with, and of what


class Edited(Tagged, frozen=True):
    """The user's code has been saved on the engine's computer."""

    number: int
    launch_file: bool  # is among the files that changed


class Piece(Tagged, frozen=True, eq=False):
    ticket: int
    total: int  # bytes in the whole file
    data: Array


class Undelivered(Tagged, frozen=True):
    ticket: int
    message: str


ToEngine = (
    Start
    | View
    | Play
    | Step
    | Cancel
    | Rank
    | Sanitize
    | ReadElement
    | RecordHistory
    | Sweep
    | Seek
    | ReadWrites
    | Drawn
    | Export
    | Taken
)
ToWindow = (
    Frame
    | ElementInfo
    | Status
    | Failure
    | Ranked
    | InputParameters
    | Swept
    | Sanitized
    | Traced
    | Steps
    | WritePage
    | Opened
    | Edited
    | Piece
    | Undelivered
)
