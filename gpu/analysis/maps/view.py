"""Which part of an array the maps show: the View, and its command-line form."""

from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.parameters import Count, Positive, parse_whole
from ulpscope.gpu.request import Tagged

PANELS = 4
_LONGEST_NAME, _MOST_AXES = 24, 64
MapNumber = Annotated[int, Meta(ge=1, le=PANELS)]
AxisNames = Annotated[tuple[Annotated[str, Meta(max_length=_LONGEST_NAME)], ...], Meta(max_length=_MOST_AXES)]
_Limit = Annotated[float, Meta(ge=-1e300, le=1e300)]
Limits = tuple[_Limit, _Limit, _Limit, _Limit]  # the least and the greatest expected value, then actual value
_Size = Annotated[float, Meta(ge=1e-300, le=1e300)]
Span = tuple[_Size, _Size]  # the smallest size that has a colour of its own, and the largest


class View(Tagged, frozen=True):
    """How to look at the results. Changing it launches nothing, except to count the adds."""

    output: str = ""  # the first, if there is none of this name
    modes: Annotated[tuple[str, ...], Meta(min_length=PANELS, max_length=PANELS)] = ("",) * PANELS  # likewise
    run: Positive | None = None  # the latest, if this one is not kept
    pair: tuple[Positive, Positive] = (1, 2)
    axes: tuple[int, int] | None = None  # along the rows and the columns
    position: tuple[Count, ...] = ()  # along every axis; if left out, all slices where they are few, else the middle
    project: bool = False  # the worst along the other axes, instead of a slice
    region: tuple[Count, Count, Count, Count] | None = None  # left, top, right and bottom, in cells
    pinned: Count | None = None
    wrap: Positive | None = None  # elements in a row, for an array with one long axis
    large: MapNumber | None = None  # the map with most to show, if left out
    grid: bool = False  # all maps at one size
    tiles: Positive | None = None  # rows and columns between tile lines
    square: bool | None = None  # cells; only those of pictures, if left out
    names: AxisNames = ()  # of the axes
    # The rest follows from the window, and is never saved.
    pixels: tuple[int, int] = (512, 512)  # a map's width and height
    sizes: Annotated[tuple[tuple[int, int], ...], Meta(max_length=PANELS)] = ()  # the same for each, where they differ
    distribution: bool = False  # its plots are in sight
    limits: Limits | None = None  # that actual against expected is zoomed to
    span: Span | None = None  # of the colour scales, so that other results can be drawn on the same


KEYS = {  # and the field that each sets
    "output": "output",
    "modes": "modes",
    "run": "run",
    "pair": "pair",
    "axes": "axes",
    "slice": "position",
    "project": "project",
    "zoom": "region",
    "pin": "pinned",
    "wrap": "wrap",
    "large": "large",
    "grid": "grid",
    "tiles": "tiles",
    "square": "square",
    "names": "names",
}
_SWITCHES = ("project", "grid", "square")
_NUMBERS = {"run": 1, "pair": 2, "axes": 2, "zoom": 4, "pin": 1, "wrap": 1, "large": 1, "tiles": 1}  # how many it takes
_RANGES = {
    "run": (1, 10**9),
    "pair": (1, 10**9),
    "pin": (0, 2**62),
    "wrap": (1, 2**31 - 1),
    "large": (1, PANELS),
    "tiles": (1, 2**31 - 1),
}


def _value(key: str, text: str) -> object:
    parts = text.split(",")
    if key == "output":
        return text
    if key == "modes":
        if len(parts) > PANELS:
            raise InputError(f"--view modes takes at most {PANELS} names, one for each map.")
        return (*parts, *[""] * (PANELS - len(parts)))
    if key == "names":
        if len(parts) > _MOST_AXES or max(map(len, parts)) > _LONGEST_NAME:
            raise InputError(f"--view names takes a name of at most {_LONGEST_NAME} characters for each axis.")
        return tuple(text.rstrip(",").split(",")) if any(parts) else ()
    if key in _SWITCHES:
        if text not in ("on", "off"):
            raise InputError(f"--view {key} is on or off, not {text!r}.")
        return text == "on"
    count = _NUMBERS.get(key, len(parts))
    if count > 1 and len(parts) != count:
        raise InputError(f"--view {key} takes {count} numbers with commas between them, not {text!r}.")
    limits = _RANGES.get(key, (0, 2**31 - 1))
    numbers = tuple(parse_whole(f"--view {key}", part, *limits) for part in (parts if count > 1 else [text]))
    if key == "zoom" and (numbers[0] >= numbers[2] or numbers[1] >= numbers[3]):
        raise InputError(f"--view zoom is left,top,right,bottom, so {text!r} holds no cell.")
    return numbers[0] if _NUMBERS.get(key) == 1 else numbers


def parse_view(pairs: Iterable[str]) -> dict[str, Any]:
    """The fields of a View that the words set."""
    changes = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if key not in KEYS or not equals:
            raise InputError(f"--view takes KEY=VALUE, not {pair!r}. The keys are: {', '.join(KEYS)}.")
        changes[KEYS[key]] = _value(key, text)
    return changes


def view_pairs(view: View) -> list[str]:
    """The words for all that differs from the first view."""

    def text(value: object) -> str:
        if isinstance(value, bool):
            return "on" if value else "off"
        return ",".join(map(str, value)).rstrip(",") if isinstance(value, tuple) else str(value)

    return [
        f"{key}={text(value)}" for key, name in KEYS.items() if (value := getattr(view, name)) != getattr(View(), name)
    ]
