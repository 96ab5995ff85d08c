"""Where the maps go in the room that they have. Square cells are given the arrangement that draws the most."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise, repeat
from typing import Literal, NamedTuple

from PySide6.QtCore import QPointF, QRectF, QSizeF

_SIDE_SHARE = {1: 0.28, 2: 0.25, 3: 0.22}  # of the width, by the number of small maps
_TITLE_ROOM = 1.75  # times the least width of a small map, at which its title is whole
_LEGIBLE_WORTH = 1.7  # times the area: what it is worth that the small maps have that room
_LARGEST_SMALL = 0.72  # of the large map's side


@dataclass(frozen=True)
class Sizing:
    """How a panel's size follows from that of its cells. All is in pixels."""

    extra_width: float  # for its title, key and rulers
    extra_height: float
    aspect: float | None  # width over height of the cells; None if they stretch

    def stretched(self, wanted: bool) -> "Sizing":
        return replace(self, aspect=None) if wanted else self

    def cells(self, room: QSizeF) -> QSizeF:
        width, height = max(room.width() - self.extra_width, 1), max(room.height() - self.extra_height, 1)
        if self.aspect:
            width, height = min(width, height * self.aspect), min(height, width / self.aspect)
        return QSizeF(max(width, 1), max(height, 1))

    def fitted(self, width: float, height: float) -> QSizeF:
        """The panel within this room."""
        return self.cells(QSizeF(width, height)) + QSizeF(self.extra_width, self.extra_height)

    def area(self, rect: QRectF) -> float:
        cells = self.cells(rect.size())
        return cells.width() * cells.height()


def grid(room: QRectF, count: int, sizing: Sizing, gap: float, columns: int | None = None) -> list[QRectF]:
    """Panels of one size, in as many columns as suits them."""

    def slots(across: int) -> list[QRectF]:
        width, height = (room.width() + gap) / across, (room.height() + gap) / math.ceil(count / across)
        places = (divmod(number, across) for number in range(count))
        return [QRectF(room.x() + x * width, room.y() + y * height, width - gap, height - gap) for y, x in places]

    like = Sizing(sizing.extra_width, sizing.extra_height, sizing.aspect or 1.5)
    choices = [columns] if columns else [n for n in range(1, count + 1) if count % n == 0 or (count, n) == (3, 2)]
    return max(map(slots, choices), key=lambda rects: like.area(rects[0]))


class _Plan(NamedTuple):
    """For square cells: the width of each map's cells, the large one first, and where the small ones go."""

    widths: list[float]
    place: Literal["beside", "below", "one over two"]


def _plans(room: QRectF, others: int, large: Sizing, small: Sizing, gap: float) -> Iterator[_Plan]:
    assert large.aspect
    width, height, aspect, most = room.width(), room.height(), large.aspect, large.cells(room.size()).width()
    across = (width + gap) / others - gap - small.extra_width  # the widest that fit in a row, and in a column
    down = ((height + gap) / others - gap - small.extra_height) * aspect
    for percent in range(100, 49, -2):
        first = most * percent / 100
        widest, tall = first * _LARGEST_SMALL, first / aspect + large.extra_height
        beside = min(width - first - large.extra_width - gap - small.extra_width, widest)
        below = min((height - tall - gap - small.extra_height) * aspect, widest)
        yield _Plan([first, *[min(beside, down)] * others], "beside")
        yield _Plan([first, *[min(below, across)] * others], "below")
        if others == 3:
            both = (tall - 2 * small.extra_height - gap) * aspect  # the widths of the upper and a lower one
            upper = min(beside, (2 * both + gap + small.extra_width) / 3)
            yield _Plan([first, upper, *[(upper - small.extra_width - gap) / 2] * 2], "one over two")


def _carry_out(plan: _Plan, room: QRectF, large: Sizing, small: Sizing, gap: float) -> list[QRectF]:
    """In the middle of the room."""
    first, *rest = (
        QRectF(QPointF(), sizing.fitted(width + sizing.extra_width, math.inf))
        for width, sizing in zip(plan.widths, chain([large], repeat(small)), strict=False)
    )
    for number, (before, rect) in enumerate(pairwise(rest)):
        if plan.place == "beside" or (plan.place, number) == ("one over two", 0):
            rect.moveTopLeft(before.bottomLeft() + QPointF(0, gap))
        else:
            rect.moveTopLeft(before.topRight() + QPointF(gap, 0))
    block = rest[0] | rest[-1]
    if plan.place == "below":
        shift = QPointF((first.width() - block.width()) / 2, first.height() + gap)
    else:
        shift = QPointF(first.width() + gap, min(first.height() - block.height(), 0) / 2)
    centring = room.center() - (first | block.translated(shift)).center()
    return [first.translated(centring), *(rect.translated(shift + centring) for rect in rest)]


def large_and_small(room: QRectF, others: int, large: Sizing, small: Sizing, gap: float, least: float) -> list[QRectF]:
    """The large panel, then the others. Those are left out if their cells would be narrower than `least`."""
    if not others:
        return [room]
    if not large.aspect:
        side = room.width() * _SIDE_SHARE[others]
        rest = grid(QRectF(room.right() - side, room.y(), side, room.height()), others, small, gap, 1)
        cells = small.cells(rest[0].size())
        fits = cells.width() >= least and cells.height() >= least / 2
        return [room.adjusted(0, 0, -side - gap, 0), *rest] if fits else [room]

    def merit(plan: _Plan) -> float:
        first, *rest = plan.widths
        legible = rest[-1] >= max(_TITLE_ROOM * least, first / 5)
        return (1.2 * first**2 + sum(width**2 for width in rest)) * (_LEGIBLE_WORTH if legible else 1)

    narrowest = max(least, least / 2 * large.aspect)
    plans = [plan for plan in _plans(room, others, large, small, gap) if plan.widths[-1] >= narrowest]
    return _carry_out(max(plans, key=merit), room, large, small, gap) if plans else [room]
