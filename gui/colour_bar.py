"""A map's key: the labelled ramp, and a swatch for each colour of its own."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.analysis.layers import Mark
from ulpscope.gpu.analysis.picture import SHADES, Map
from ulpscope.gpu.analysis.scale import Scale
from ulpscope.gpu.words import brief
from ulpscope.gui.colours import MARKS, ramp
from ulpscope.gui.theme import THEME
from ulpscope.gui.widgets import small_font

KEY_WIDTH, _BAR, _LINE, _SHORTEST_RAMP = 116, 11, 16, 34  # pixels
_TEXT_LEFT = _BAR + 7


class ColourBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(KEY_WIDTH)
        self._shown: Map | None = None

    def show_key(self, shown: Map) -> None:
        self._shown = shown
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._shown:
            return
        shown, scale = self._shown, self._shown.scale
        with QPainter(self) as painter:
            painter.setFont(small_font())
            has_ramp, top = Mark.ORDINARY in shown.legend, 24 if shown.unit else 7
            bottom = self._paint_swatches(painter, shown, (top + _SHORTEST_RAMP + 12) * has_ramp)
            if has_ramp:
                painter.setPen(QColor(THEME.muted))
                painter.drawText(0, 11, "a hue per " + shown.unit if scale.kind == "category" else shown.unit)
                self._paint_ramp(painter, scale, QRectF(0, top, _BAR, bottom - top - 12))

    def _paint_swatches(self, painter: QPainter, shown: Map, ceiling: int) -> float:
        """From the bottom up, as many as fit, the gravest first. Returns the top of the last."""
        entries = [
            (MARKS[Mark(mark)][0], words or MARKS[Mark(mark)][1])
            for mark, words in reversed(shown.legend.items())
            if mark in MARKS
        ]
        if shown.legend.keys() == {Mark.UNUSED}:
            entries = []
        if shown.frontier and Mark.ORDINARY in shown.legend:
            entries.append(("", f"now: {brief(shown.frontier)}"))
        top = float(self.height())
        for colour, words in entries:
            room, flags = QRectF(_TEXT_LEFT, 0, self.width() - _TEXT_LEFT, 99), Qt.TextFlag.TextWordWrap
            if top - (height := painter.boundingRect(room, flags, words).height() + 3) < ceiling:
                break
            top -= height
            if colour:
                painter.setPen(QColor(THEME.faint))
                painter.setBrush(QColor(colour))
                painter.drawRect(QRectF(0, top + 1, _BAR - 1, _BAR - 1))
            else:
                painter.setPen(QPen(QColor("white"), 2))
                painter.drawLine(QPointF(1, top + 7), QPointF(_BAR, top + 7))
            painter.setPen(QColor(THEME.muted))
            painter.drawText(room.translated(0, top), flags, words)
        return top

    def _paint_ramp(self, painter: QPainter, scale: Scale, bar: QRectF) -> None:
        pixels = ramp(scale.kind)[::-1].tobytes()
        painter.drawImage(bar, QImage(pixels, 1, SHADES, QImage.Format.Format_RGBA8888))
        taken: list[float] = []
        for tick in scale.ticks() if scale.kind != "category" else ():
            y = bar.bottom() - float(scale.position(np.array(tick))) * bar.height()
            if all(abs(y - other) >= _LINE for other in taken):
                taken.append(y)
                painter.drawLine(QPointF(_BAR, y), QPointF(_BAR + 3, y))
                painter.drawText(QPointF(_TEXT_LEFT, y + 4), brief(tick, 3))
