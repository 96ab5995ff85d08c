"""How results are looked at, and the KEY=VALUE words that say it on the command line."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.parameters import parse_whole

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
}
_NUMBERS = {"run": 1, "pair": 2, "axes": 2, "zoom": 4, "pin": 1}  # how many each takes


def _value(key: str, text: str) -> object:
    parts = text.split(",")
    if key == "output":
        return text
    if key == "modes":
        if len(parts) > PANELS:
            raise InputError(f"--view modes takes at most {PANELS} names, one for each map.")
        return (*parts, *[""] * (PANELS - len(parts)))
    if key == "project":
        if text not in ("on", "off"):
            raise InputError(f"--view project is on or off, not {text!r}.")
        return text == "on"
    count = _NUMBERS.get(key, len(parts))
    if count > 1 and len(parts) != count:
        raise InputError(f"--view {key} takes {count} numbers with commas between them, not {text!r}.")
    limits = (1, 10**9) if key in ("run", "pair") else (0, 2**62 if key == "pin" else 2**31 - 1)
    numbers = tuple(parse_whole(f"--view {key}", part, *limits) for part in (parts if count > 1 else [text]))
    if key == "zoom" and (numbers[0] >= numbers[2] or numbers[1] >= numbers[3]):
        raise InputError(f"--view zoom is left,top,right,bottom, so {text!r} holds no cell.")
    return numbers[0] if key in ("run", "pin") else numbers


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
        return ",".join(map(str, value)).rstrip(",") if isinstance(value, tuple) else str(value)

    return [
        f"{key}={'on' if value is True else text(value)}"
        for key, name in KEYS.items()
        if (value := getattr(view, name)) != getattr(View, name)
    ]
