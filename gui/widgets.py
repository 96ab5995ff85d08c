"""Small widgets that several panels use. Text in them is always plain, as it may come from the user."""

import html
from collections.abc import Iterable
from typing import TypeVar

import pyqtgraph as pg
from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QScrollArea,
    QStyledItemDelegate,
    QVBoxLayout,
    QWidget,
)

from ulpscope.gui.theme import THEME

W = TypeVar("W", bound=QWidget)
Item = QWidget | QLayout | None  # None is a stretch


def tooltip(text: str) -> str:
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""


def explained(widget: W, name: str, help_text: str) -> W:
    widget.setAccessibleName(name)
    widget.setToolTip(tooltip(help_text))
    return widget


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    return widget


def small_font(pixels: int = 11) -> QFont:
    font = QFont()
    font.setPixelSize(pixels)
    return font


class ElidedLabel(QLabel):
    """One line that never widens the window. Its tooltip has the whole text."""

    def __init__(self, role: str = "", shrinks_to: int = 99) -> None:
        """Before any text is cut, the font shrinks to as few pixels as given."""
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self._shrinks_to = shrinks_to
        self.setProperty("role", role)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tooltip(text))
        self.update()

    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.sizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        font = self.font()
        while font.pixelSize() > self._shrinks_to and QFontMetrics(font).horizontalAdvance(self.text()) > self.width():
            font.setPixelSize(font.pixelSize() - 1)
        text = QFontMetrics(font).elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width() + 1)
        with QPainter(self) as painter:
            painter.setFont(font)
            painter.drawText(self.contentsRect(), Qt.AlignmentFlag.AlignVCenter, text)


class Chooser(QComboBox):
    """Connect to `activated`, which only the user's choices send."""

    def __init__(self) -> None:
        super().__init__(maxVisibleItems=20)
        self.setItemDelegate(QStyledItemDelegate(self))

    def offer(self, choices: Iterable[str], current: str) -> None:
        if self.view().isVisible():  # frames keep coming while the user is choosing
            return
        choices = list(choices)
        with QSignalBlocker(self):
            if choices != [self.itemText(row) for row in range(self.count())]:
                self.clear()
                self.addItems(choices)
                self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 16)
            if current != self.currentText():
                self.setCurrentText(current)


def _filled(layout: QBoxLayout, items: Iterable[Item], margin: int, spacing: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def row(*items: Item, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _filled(QHBoxLayout(), items, margin, spacing)


def column(*items: Item, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _filled(QVBoxLayout(), items, margin, spacing)


def holding(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


class Card(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")

    def scroll_through(self, layout: QLayout) -> None:
        area = QScrollArea(widgetResizable=True)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setWidget(holding(layout))
        self.setLayout(column(area))


def still_plot() -> pg.PlotWidget:
    """A plot in the theme's colours whose range the program sets."""
    plot = pg.PlotWidget(background=THEME.card, enableMenu=False)
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    plot.setAcceptDrops(False)  # they are the window's
    plot.setAntialiasing(True)
    for side in ("left", "bottom"):
        axis = plot.getAxis(side)
        axis.setPen(THEME.line)
        axis.setTextPen(THEME.muted)
        axis.setStyle(tickFont=small_font(), tickLength=3)
        axis.enableAutoSIPrefix(False)
    return plot


def name_axis(plot: pg.PlotWidget, side: str, text: str) -> None:
    plot.getAxis(side).setLabel(html.escape(text), **{"color": THEME.muted, "font-size": "11px"})
