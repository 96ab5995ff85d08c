"""Reads a tour: a TOML file of steps, each an experiment or saved results with a caption. Reading one runs nothing."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ulpscope import resources
from ulpscope.gpu.analysis.maps.view import Span
from ulpscope.gpu.analysis.verdict.causes import Cause
from ulpscope.gpu.app.tour.fields import check_fields
from ulpscope.gpu.checks.validate import (
    MAX_TOTAL_LOOPS,
    make_experiment,
    make_workload_request,
    parameters_for,
)
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.safe_files import MOST_BYTES, parse_toml
from ulpscope.gpu.parameters import Value, parse_whole
from ulpscope.gpu.request import DEFAULT_RUNS, Experiment, RecordingRequest, WorkloadRequest

VERSION = 1
BUILT_IN = Path(resources.path("tour/tour.toml"))
_MOST_STEPS = 100

# What `show` can name. A map's name gives its place among the four, and its mode.
MAPS = {
    "result": (0, "value"),
    "error": (1, "absolute"),
    "relative error": (1, "relative"),
    "ULPs": (1, "ULPs"),
    "correct bits": (1, "correct bits"),
    "over allowance": (1, "over allowance"),
    "missing adds": (1, "missing adds"),
    "spread": (2, "spread"),
    "two runs": (2, "two runs"),
    "first loss": (3, "first loss"),
    "guaranteed": (3, "guaranteed"),
    "stall or overflow": (3, "stall or overflow"),
}
SLOT_MAPS = {"thread": (0, "thread"), "warp": (1, "warp"), "distance": (2, "distance"), "changes": (3, "changes")}
PAGES = ("curve", "index", "strategies", "history")

_Line = Annotated[str, msgspec.Meta(max_length=120)]
_Paragraph = Annotated[str, msgspec.Meta(max_length=400)]
_EXPERIMENT = ("dtype", "strategy", "loops", "launches", "seed", "runs")
_Number = int | float | str  # so that 1e9 and "2^24" can be written


class _WrittenScene(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    headline: _Line = ""
    text: _Paragraph = ""
    title: _Line = ""
    finding: str | None = None
    recording: str | None = None
    saved: str | None = None
    dtype: str | None = None
    strategy: str | None = None
    loops: _Number | None = None
    launches: _Number | None = None
    seed: _Number | None = None
    runs: _Number | None = None
    set: dict[str, _Number] = {}
    show: list[str] | None = None
    output: str | None = None


class _WrittenPair(_WrittenScene, kw_only=True):
    beside: _WrittenScene | None = None
    scale: Span | None = None
    verdicts: bool = True


class _WrittenStep(_WrittenPair, kw_only=True):
    workload: str = "convolution"
    invitation: _Line = msgspec.field(name="try", default="")
    sweep: tuple[_Number, _Number] | None = None
    then: _WrittenPair | None = None


class _WrittenTour(msgspec.Struct, forbid_unknown_fields=True):
    tour: int
    step: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1, max_length=_MOST_STEPS)]
    title: _Line = ""


@dataclass(frozen=True)
class Focus:
    """The part of the results that is in view."""

    maps: tuple[int, ...] = ()
    page: str | None = None
    inspector: bool = False


@dataclass(frozen=True)
class Scene:
    request: WorkloadRequest | RecordingRequest
    headline: str
    text: str
    finding: str | None  # the caption is shown only where the results have a finding of this kind
    focus: Focus
    modes: tuple[str, ...]
    output: str
    recording: Path | None
    title: str = ""  # over its map, where there are two sides
    beside: "Scene | None" = None  # its one map stands to the left
    span: Span | None = None  # of the colours, the same on both sides
    verdicts: bool = True  # each side's heading gives its own


@dataclass(frozen=True)
class TourStep:
    scene: Scene
    invitation: str
    then: Scene | None  # what the invitation leads to; this or the next
    sweep: tuple[int, int] | None  # of the total loops, over which the caption holds


@dataclass(frozen=True)
class Tour:
    path: Path
    title: str
    steps: tuple[TourStep, ...]

    @property
    def scenes(self) -> list[Scene]:
        shown = [scene for step in self.steps for scene in (step.scene, step.then) if scene]
        return shown + [scene.beside for scene in shown if scene.beside]


def is_tour(name: str) -> bool:
    """As against a kernel's launch file, which is TOML too."""
    with suppress(OSError, ValueError):
        if name.lower().endswith(".toml") and Path(name).is_file():
            with Path(name).open("rb") as file:
                start = file.read(MOST_BYTES).removeprefix(b"\xef\xbb\xbf")
            return bool(re.search(rb"^[ \t]*(tour[ \t]*=|\[\[step\]\])", start, re.MULTILINE))
    return False


def read_tour(path: Path) -> Tour:
    try:
        if not path.is_file():
            raise InputError("there is no such file.")
        with path.open("rb") as file:
            if len(contents := file.read(MOST_BYTES + 1)) > MOST_BYTES:
                raise InputError(f"a tour has at most {MOST_BYTES:,} bytes.")
        return parse_tour(contents.decode("utf-8-sig"), path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_tour(text: str, path: Path) -> Tour:
    try:
        document = parse_toml(text)
    except ValueError as error:
        raise InputError(f"this is not TOML: {error}.") from error
    if type(version := document.get("tour")) is not int or version < 1:
        raise InputError(f"a tour begins with the line `tour = {VERSION}`.")
    if version > VERSION:
        raise InputError(f"this tour is of version {version}, and this ulpscope reads {VERSION}. Upgrade ulpscope.")
    steps = []
    where = ""
    try:
        written = msgspec.convert(document, _WrittenTour)
        for number, step in enumerate(written.step, 1):
            where = f"step {number}: "
            steps.append(_step(msgspec.convert(step, _WrittenStep), path.parent))
    except msgspec.ValidationError as error:
        raise InputError(f"{where}{str(error).replace('$.', '')}.") from error
    except InputError as error:
        raise InputError(f"{where}{error}") from error
    tour = Tour(path, written.title or path.stem, tuple(steps))
    recorded: dict[Path, object] = {}
    for scene in tour.scenes:
        if scene.recording and recorded.setdefault(scene.recording, scene.request) != scene.request:
            raise InputError(f"{scene.recording.name} is named as the recording of two different experiments.")
    for scene in tour.scenes:
        if isinstance(scene.request, RecordingRequest) and (saved := Path(scene.request.path)) in recorded:
            raise InputError(f"{saved.name} is named both as saved results and as a recording, which would replace it.")
    return tour


def _step(written: _WrittenStep, folder: Path) -> TourStep:
    if not written.headline.strip():
        raise InputError("it needs a headline.")
    if written.then and written.sweep:
        raise InputError("it can have `sweep` or `then`, but not both.")
    if written.sweep and (written.saved or written.beside):
        raise InputError("`sweep` goes with neither `saved` nor `beside`.")
    first, sweep = _scene(written, written.workload, folder), None
    check_fields(written.invitation, written.workload, first.focus.page, bool(written.beside))

    def changed(part: _WrittenScene) -> Scene:
        kept = (*_EXPERIMENT, "show", "output", "saved")
        merged = msgspec.structs.replace(
            part, **{key: getattr(written, key) for key in kept if getattr(part, key) is None}
        )
        return _scene(merged, written.workload, folder, written.set)

    def paired(scene: Scene, pair: _WrittenPair) -> Scene:
        if not pair.beside:
            if pair.title or pair.scale or not pair.verdicts:
                raise InputError("`title`, `scale` and `verdicts` are for two sides, so they need `beside`.")
            return scene
        if len(scene.focus.maps) != 1 or scene.focus != Focus(scene.focus.maps) or pair.beside.show:
            raise InputError("with `beside`, `show` holds one map, which both sides show.")
        if pair.beside.headline or pair.beside.text:
            raise InputError("`beside` has a `title`, and no caption of its own.")
        if pair.scale and pair.scale[0] >= pair.scale[1]:
            raise InputError("a `scale` goes from a small size to a larger one.")
        shown = {"show": pair.show or written.show, "output": pair.beside.output or scene.output or None}
        beside = changed(msgspec.structs.replace(pair.beside, **shown))
        recording = beside.recording or (first.recording if beside.request == first.request else None)
        beside = replace(beside, recording=recording, title=beside.title or "Before", span=pair.scale)
        return replace(scene, title=scene.title or "After", beside=beside, span=pair.scale, verdicts=pair.verdicts)

    scene = paired(first, written)
    then = paired(changed(written.then), written.then) if written.then else None
    if written.sweep:
        low, high = (parse_whole("An end of the sweep", _plain(end), 1, MAX_TOTAL_LOOPS) for end in written.sweep)
        if low >= high:
            raise InputError("a sweep goes from fewer loops to more.")
        sweep = low, high
    return TourStep(scene, written.invitation, then, sweep)


def _plain(number: _Number) -> Value:
    return repr(number) if isinstance(number, float) else number


def _experiment(written: _WrittenScene, workload: str, folder: Path, inherited: dict[str, _Number]) -> Experiment:
    named = {name: getattr(written, name) for name in ("dtype", "strategy", "loops", "launches", "seed")}
    given: dict[str, Any] = {name: _plain(value) for name, value in named.items() if value is not None}
    if written.strategy and inherited:  # the earlier strategy's own parameters stay behind
        known = parameters_for(workload, make_experiment(workload, **given).strategy)
        inherited = {key: value for key, value in inherited.items() if key.replace("-", "_") in known}
    settings = {key: _plain(value) for key, value in (inherited | written.set).items()}
    experiment = make_experiment(workload, settings=settings, **given)
    files = {
        name: str(folder / str(experiment.settings[name]))
        for name, parameter in parameters_for(workload, experiment.strategy).items()
        if parameter.suffixes and experiment.settings[name] not in parameter.choices
    }
    return replace(experiment, settings=experiment.settings | files)


def _file_beside(name: str, folder: Path) -> Path:
    if not re.fullmatch(r"\w[\w .-]{0,99}\.ulp", name):
        raise InputError(f"A recording is a .ulp file beside the tour, such as one.ulp, not {name!r}.")
    return folder / name


def _scene(written: _WrittenScene, workload: str, folder: Path, inherited: dict[str, _Number] | None = None) -> Scene:
    request: WorkloadRequest | RecordingRequest
    if written.saved is None:
        experiment = _experiment(written, workload, folder, inherited or {})
        request = make_workload_request(experiment, runs=DEFAULT_RUNS if written.runs is None else _plain(written.runs))
    elif written.set or any(getattr(written, key) is not None for key in (*_EXPERIMENT, "recording")):
        raise InputError("`saved` results take the place of an experiment and its recording.")
    else:
        request = RecordingRequest(str(_file_beside(written.saved, folder)))
    kinds = sorted({"exact", *(cause.value.kind for cause in Cause)})
    if written.saved is None and written.finding is not None and written.finding not in kinds:
        raise InputError(f"Unknown finding {written.finding!r}.", kinds)
    slots = workload == "compaction" and written.output in (None, "slots")
    focus, modes = _shown(written.show, SLOT_MAPS if slots else MAPS)
    for caption in (written.headline, written.text, written.title):
        check_fields(caption, workload, focus.page, isinstance(written, _WrittenPair) and bool(written.beside))
    recording = None if written.recording is None else _file_beside(written.recording, folder)
    lines = [" ".join(line.split()) for line in written.text.strip().splitlines()]
    headline, text = " ".join(written.headline.split()), ("\n" if len(lines) == 2 else " ").join(lines)
    title = " ".join(written.title.split())
    return Scene(request, headline, text, written.finding, focus, modes, written.output or "", recording, title)


def _shown(names: list[str] | None, maps: dict[str, tuple[int, str]]) -> tuple[Focus, tuple[str, ...]]:
    if names is None:
        return Focus((0, 1, 2, 3)), ("",) * 4
    allowed = (*maps, *PAGES, "inspector")
    for name in names or [""]:
        if name not in allowed:
            raise InputError(f"`show` cannot hold {name!r}.", allowed)
    chosen, pages = dict(maps[name] for name in names if name in maps), [name for name in names if name in PAGES]
    if len(chosen) + len(pages[:1]) + ("inspector" in names) < len(names):
        raise InputError("`show` can hold one mode of each map, and one plot.")
    focus = Focus(tuple(chosen), pages[0] if pages else None, "inspector" in names)
    return focus, tuple(chosen.get(place, "") for place in range(4))
