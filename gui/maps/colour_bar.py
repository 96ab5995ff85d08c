"""A map's key: the labelled ramp, and a swatch for each colour of its own."""

from functools import lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen, QTransform
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.analysis.maps.colour_scale import Scale
from ulpscope.gpu.analysis.maps.heatmap import SHADES, Heatmap
from ulpscope.gpu.analysis.maps.layers import Mark
from ulpscope.gpu.text import brief
from ulpscope.gui.maps.colours import MARKS, colour_table, mark_colour
from ulpscope.gui.widgets.basic import magnified
from ulpscope.gui.widgets.theme import THEME
from ulpscope.gui.widgets.throttle import Throttle

KEY_WIDTH, KEY_HEIGHT = 88, 16  # pixels, beside a map and below one
_BAR, _LINE, _SHORTEST_RAMP, _LONGEST_FLAT_RAMP = 11, 16, 34, 150
_REST = 0.04  # seconds between changes
_TEXT_LEFT = _BAR + 6
_UPSIDE_DOWN = QTransform.fromScale(1, -1)
Swatch = tuple[QColor | None, str]  # with no colour, the frontier's line


@lru_cache(16)
def _ramp(scale: Scale, theme: str) -> tuple[bytes, list[tuple[float, str]]]:
    """Its pixels from the low end, and where each number goes."""
    pixels = np.array(colour_table(scale.kind, theme)[:SHADES], np.uint32).tobytes()
    ticks = scale.ticks() if scale.kind != "category" else []
    places = scale.position(np.array(ticks, float)).tolist()
    return pixels, [(place, brief(tick, 3)) for place, tick in zip(places, ticks, strict=True)]


def _swatches(shown: Heatmap) -> list[Swatch]:
    """The gravest first."""
    marks = [] if shown.legend.keys() == {Mark.UNUSED} else [mark for mark in reversed(shown.legend) if mark in MARKS]
    found: list[Swatch] = [
        (mark_colour(Mark(mark), THEME.name), shown.legend[mark] or MARKS[Mark(mark)][1]) for mark in marks
    ]
    if shown.frontier and Mark.ORDINARY in shown.legend:
        found.append((None, f"now: {brief(shown.frontier)}"))
    return found


def _paint_swatch(painter: QPainter, colour: QColor | None, left: float, top: float) -> None:
    if colour:
        painter.setPen(QColor(THEME.faint))
        painter.setBrush(colour)
        painter.drawRect(QRectF(left, top + 1, _BAR - 1, _BAR - 1))
    else:
        for ink, width in (("#303640", 4), ("white", 2)):
            painter.setPen(QPen(QColor(ink), width))
            painter.drawLine(QPointF(left + 2, top + 7), QPointF(left + _BAR - 1, top + 7))
    painter.setPen(QColor(THEME.muted))


class ColourBar(QWidget):
    """It is upright where it is taller than one line, and otherwise flat."""

    def __init__(self) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._shown: Heatmap | None = None
        self._drawn: object = None
        self._throttle = Throttle(self, self.update, _REST)

    def show_key(self, shown: Heatmap) -> None:
        self._shown = shown
        if (drawn := (shown.scale, shown.unit, shown.legend, shown.frontier)) != self._drawn:
            self._drawn = drawn
            self._throttle.ask()

    def paintEvent(self, event: QPaintEvent) -> None:
        with magnified(self) as painter:
            painter.fillRect(self.rect(), QColor(THEME.card))
            painter.setPen(QColor(THEME.muted))
            if self._shown and self.height() / THEME.scale < 2 * KEY_HEIGHT:
                self._paint_flat(painter, self._shown)
            elif self._shown:
                self._paint_upright(painter, self._shown)

    def _paint_flat(self, painter: QPainter, shown: Heatmap) -> None:
        """Swatches get their room first, since a colour with no name says nothing."""
        width_of, right = painter.fontMetrics().horizontalAdvance, self.width() / THEME.scale
        has_ramp, (pixels, ticks) = Mark.ORDINARY in shown.legend, _ramp(shown.scale, THEME.name)
        high, low = (ticks[0][1], ticks[1][1]) if ticks else (f"a hue per {shown.unit}", "")
        numbers = width_of(low) + width_of(high) + 8
        for colour, words in _swatches(shown):
            needed = _BAR + 4 + width_of(words)
            grave = colour and words != MARKS[Mark.ZERO][1]
            if right - needed - 8 >= (numbers + (16 if grave else 70)) * has_ramp:
                _paint_swatch(painter, colour, right - needed, 3)
                painter.drawText(QPointF(right - width_of(words), 13), words)
                right -= needed + 8
        if has_ramp:
            left = width_of(low) + 4 * bool(low)
            bar = QRectF(left, 6, min(right - numbers, _LONGEST_FLAT_RAMP), 7)
            painter.drawImage(bar, QImage(pixels, SHADES, 1, QImage.Format.Format_RGB32))
            painter.drawText(QPointF(0, 13), low)
            painter.drawText(QPointF(bar.right() + 4, 13), high)

    def _paint_upright(self, painter: QPainter, shown: Heatmap) -> None:
        has_ramp, top = Mark.ORDINARY in shown.legend, 24 if shown.unit else 7
        bottom = self.height() / THEME.scale
        for colour, words in _swatches(shown):
            room, flags = QRectF(_TEXT_LEFT, 0, KEY_WIDTH - _TEXT_LEFT - 6, 99), Qt.TextFlag.TextWordWrap
            height = painter.boundingRect(room, flags, words).height() + 3
            if bottom - height < (top + _SHORTEST_RAMP + 12) * has_ramp:
                break
            bottom -= height
            _paint_swatch(painter, colour, 0, bottom)
            painter.drawText(room.translated(0, bottom), flags, words)
        if has_ramp:
            painter.drawText(0, 11, "by " + shown.unit if shown.scale.kind == "category" else shown.unit)
            self._paint_ramp(painter, shown.scale, QRectF(0, top, _BAR, bottom - top - 10))

    def _paint_ramp(self, painter: QPainter, scale: Scale, bar: QRectF) -> None:
        pixels, ticks = _ramp(scale, THEME.name)
        painter.drawImage(bar, QImage(pixels, 1, SHADES, QImage.Format.Format_RGB32).transformed(_UPSIDE_DOWN))
        taken: list[float] = []
        for position, words in ticks:
            y = bar.bottom() - position * bar.height()
            if all(abs(y - other) >= _LINE for other in taken):
                taken.append(y)
                painter.drawLine(QPointF(_BAR, y), QPointF(_BAR + 3, y))
                painter.drawText(QPointF(_TEXT_LEFT, y + 4), words)
