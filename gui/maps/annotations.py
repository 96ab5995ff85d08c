"""What is drawn over and around every map of a frame: axis names, tile lines, slices and a finding's region."""

import math
from dataclasses import dataclass, field

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QTransform

from ulpscope.gpu.analysis.maps.plane import Box, Plane, has_channels_last
from ulpscope.gpu.analysis.tensor_core import ARCHITECTURES
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.text import one_line
from ulpscope.gui.widgets.basic import small_font
from ulpscope.gui.widgets.plot import wash
from ulpscope.gui.widgets.theme import THEME, px

LABEL_HEIGHT = 14  # pixels above a slice
_PICTURES = ("convolution", "stamp")  # the workloads whose output is one
_ARCHITECTURE = "architecture"
# Of the last axes
_AXIS_NAMES = {"convolution": ("y", "x"), "stamp": ("plane", "y", "x"), "matmul": (_ARCHITECTURE, "m", "n")}
_CLOSEST_LINES = 4  # pixels
_MOST_JOINED = 8  # boxes that are outlined as one shape


def axis_names(frame: Frame) -> tuple[str, ...]:
    count = len(frame.shape)
    names = {1: ["index"], 2: ["row", "column"]}.get(count, [f"axis {axis}" for axis in range(count)])
    if frame.experiment and (own := _AXIS_NAMES.get(frame.experiment.workload, ())[-count:]) and len(own) == count:
        names = list(own)
    given = (*frame.view.names, *[""] * count)
    return tuple(one_line(mine) or usual for mine, usual in zip(given, names, strict=False))


def has_square_cells(frame: Frame) -> bool:
    if frame.view.square is not None:
        return frame.view.square
    picture = frame.experiment.workload in _PICTURES if frame.experiment else has_channels_last(frame.shape)
    return picture and bool(frame.axes)


def _rect(box: Box) -> QRectF:
    return QRectF(QPointF(box[0], box[1]), QPointF(box[2], box[3]))


def bounds_of(boxes: list[Box]) -> QRectF:
    left, top, right, bottom = zip(*boxes, strict=True)
    return _rect((min(left), min(top), max(right), max(bottom)))


@dataclass(frozen=True)
class Annotations:
    plane: Plane
    names: tuple[str, ...]
    square: bool
    tiles: int | None
    boxes: list[Box]  # of a finding's region
    shapeless: bool  # a finding's region is no box, as a border is not, so the wrong elements are outlined
    worst: int | None = field(compare=False)  # the slice with the worst element; it moves often, and lays nothing out

    def spans(self, across: bool) -> list[tuple[int, int]]:
        """Where each slice begins along the plane's columns, or its rows, and its length."""
        plane, mosaic = self.plane, self.plane.mosaic
        whole = plane.columns if across else plane.rows
        if not mosaic:
            return [(0, whole)]
        pitch, length = (mosaic.column_pitch, mosaic.columns) if across else (mosaic.row_pitch, mosaic.rows)
        return [(start, length) for start in range(0, whole, pitch)]

    @property
    def filled(self) -> float:
        """The share of the plane that has elements."""
        plane = self.plane
        return (
            (plane.size if plane.mosaic or not plane.axes else plane.size / plane.slices) / plane.rows / plane.columns
        )

    def paint_tiles(self, painter: QPainter, transform: QTransform, seen: QRectF) -> None:
        if not (step := self.tiles):
            return
        lines = []
        for across, low, high, pixels in (
            (True, seen.left(), seen.right(), transform.m11()),
            (False, seen.top(), seen.bottom(), transform.m22()),
        ):
            for start, length in self.spans(across) if step * pixels >= _CLOSEST_LINES else ():
                first = max(math.ceil((low - start) / step), 1) * step
                for at in range(start + first, min(start + length, math.ceil(high)), step):
                    ends = (at, seen.top(), at, seen.bottom()) if across else (seen.left(), at, seen.right(), at)
                    lines.append(transform.map(QLineF(*ends)))
        painter.setPen(QPen(wash(THEME.text, 110), 1))
        painter.drawLines(lines)

    def paint_region(self, painter: QPainter, transform: QTransform, bold: bool) -> None:
        """The line runs just outside the elements, so that it hides none of them."""
        if not self.boxes:
            return
        path, grow = QPainterPath(), px(2.5 if bold else 1)
        path.setFillRule(Qt.FillRule.WindingFill)
        reach = QRectF(painter.window()).adjusted(-99, -99, 99, 99)  # Qt is slow to stroke what lies far outside
        for box in self.boxes:
            if not (rect := transform.mapRect(_rect(box)).adjusted(-grow, -grow, grow, grow) & reach).isEmpty():
                path.addRect(QRectF(rect.toRect()))
        few = len(self.boxes) <= _MOST_JOINED
        pen = QPen(QColor(THEME.text), px(2) if bold and few else 1)
        pen.setJoinStyle(Qt.PenJoinStyle.MiterJoin)
        painter.strokePath(path.simplified() if few else path, pen)

    def slice_name(self, number: int) -> str:
        plane = self.plane
        index = np.unravel_index(number, [plane.shape[axis] for axis in plane.further])
        if self.names == _AXIS_NAMES["matmul"] and plane.further == [0] and plane.shape[0] <= len(ARCHITECTURES):
            return ARCHITECTURES[number - plane.shape[0]].title()  # for float8 the first is left out
        if self.names[plane.further[0]].startswith("axis "):
            places = dict(zip(plane.further, map(str, index), strict=True))
            return f"[{', '.join(places.get(axis, ':' if side > 1 else '0') for axis, side in enumerate(plane.shape))}]"
        return ", ".join(f"{self.names[axis]} {at}" for axis, at in zip(plane.further, index, strict=True))

    def paint_slices(self, painter: QPainter, transform: QTransform, labelled: bool) -> None:
        """The worst is framed. Names go in the gaps. Where those have no room, the worst's alone goes above the map."""
        if not (mosaic := self.plane.mosaic):
            return
        painter.setFont(small_font(10))
        gap = math.inf if self.plane.rows == mosaic.rows else (mosaic.row_pitch - mosaic.rows) * transform.m22()
        roomy = gap >= px(LABEL_HEIGHT - 2)
        rise = min(px(LABEL_HEIGHT - 1), gap - px(2)) if roomy else px(LABEL_HEIGHT - 1)  # clear of a frame above
        named = [number for number in range(self.plane.slices) if number != self.worst] if labelled and roomy else []
        for number in named if self.worst is None else [*named, self.worst]:
            top, left = mosaic.corner(number)
            rect, worst = transform.mapRect(QRectF(left, top, mosaic.columns, mosaic.rows)), number == self.worst
            if worst:
                painter.setPen(QPen(QColor(THEME.warning), px(2) if labelled else 1))
                painter.drawRect(rect.adjusted(-1, -1, 1, 1))
            name, width_of = self.slice_name(number), painter.fontMetrics().horizontalAdvance
            words = f"{name} · worst" if worst and (width_of(f"{name} · worst") < rect.width() or not named) else name
            width = width_of(words)
            if labelled and (worst or width < rect.width()):
                x = (
                    min(rect.left(), painter.window().width() - width)
                    if worst and rect.width() < width
                    else rect.left()
                )
                top_edge = rect.top() if roomy else px(LABEL_HEIGHT)  # or it would cover the slice above
                room = QRectF(x, top_edge - rise, width + 2, rise - px(2))
                painter.fillRect(room, QColor(THEME.card))
                painter.setPen(QColor(THEME.warning if worst else THEME.muted))
                painter.drawText(room, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip, words)
