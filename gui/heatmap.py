"""One map's picture: square cells, and over them the values, the frontier, the crosshair and the pin."""

import math

import numpy as np
import pyqtgraph as pg
from pyqtgraph.Qt.internals import PrimitiveArray
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent, QTransform

from ulpscope.gpu.analysis.layers import Mark
from ulpscope.gpu.analysis.picture import OUTSIDE, SHADES, Map
from ulpscope.gpu.formats import Array
from ulpscope.gpu.words import brief
from ulpscope.gui.theme import THEME
from ulpscope.gui.widgets import small_font

Cell = tuple[int, int]  # row and column
_LABELLED_CELL = 34  # pixels from which cells show their values
_BRIGHT = 140
_MOST_FRONTIER_LINES = 20_000


def frontier_lines(shown: Map) -> Array:
    """The edges, as x1, y1, x2, y2 in map cells, between the cells that the loops have passed and the rest."""
    if shown.frontier is None:
        return np.zeros((0, 4))
    passed = np.unpackbits(shown.passed, count=shown.shades.size).reshape(shown.shades.shape)
    y, x = np.nonzero(passed[1:] != passed[:-1])
    across = np.stack([x, y + 1, x + 1, y + 1], axis=1)
    y, x = np.nonzero(passed[:, 1:] != passed[:, :-1])
    return np.concatenate([across, np.stack([x + 1, y, x + 1, y + 1], axis=1)])


class Heatmap(pg.GraphicsView):  # type: ignore[misc]
    hovered = Signal(object, int)  # the cell or None, and its element or −1
    clicked = Signal(int)
    moved = Signal(QRectF)  # by the user
    resized = Signal()
    reset_wanted = Signal()

    def __init__(self) -> None:
        self.shown: Map | None = None
        super().__init__(background=THEME.card)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.setCentralItem(self.box)
        self.image = pg.ImageItem(axisOrder="row-major")
        self.box.addItem(self.image)
        self.box.disableAutoRange()
        self.box.sigRangeChangedManually.connect(lambda: self.moved.emit(self.box.viewRect()))
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.setMinimumSize(90, 90)
        self.setAcceptDrops(False)  # they are the window's
        self._frontier = PrimitiveArray(QLineF, 4)
        self._crosshair: Cell | None = None
        self._pin: Cell | None = None
        self._pressed_at = QPointF()

    def show_map(self, shown: Map, image: Array, pin: Cell | None) -> None:
        self.shown, self._pin = shown, pin
        self.image.setImage(image, autoLevels=False, levels=None)
        cells = shown.cells
        self.image.setRect(cells.left, cells.top, cells.width * cells.stride, cells.height * cells.stride)
        lines = frontier_lines(shown)[:_MOST_FRONTIER_LINES]
        self._frontier.resize(len(lines))
        self._frontier.ndarray()[:] = lines * cells.stride + (cells.left, cells.top) * 2
        self.viewport().update()

    def show_crosshair(self, cell: Cell | None) -> None:
        self._crosshair = cell
        self.viewport().update()

    def to_pixels(self) -> QTransform:
        """From (column, row) to the widget."""
        self.box.updateMatrix()
        transform: QTransform = self.box.childGroup.sceneTransform() * self.viewportTransform()
        return transform

    def element_at(self, cell: Cell) -> int:
        return self.shown.element_at(*cell) if self.shown else -1

    def _cell_under(self, event: QMouseEvent) -> Cell:
        point = self.to_pixels().inverted()[0].map(event.position())
        return math.floor(point.y()), math.floor(point.x())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        element = self.element_at(cell := self._cell_under(event))
        self.hovered.emit(cell if element >= 0 else None, element)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.hovered.emit(None, -1)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._pressed_at = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        still = (event.position() - self._pressed_at).manhattanLength() < 4
        if (
            still
            and event.button() == Qt.MouseButton.LeftButton
            and (element := self.element_at(self._cell_under(event))) >= 0
        ):
            self.clicked.emit(element)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = QPointF(-99, -99)  # the release that follows is no click
        self.reset_wanted.emit()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if self.shown:
            self.resized.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not (shown := self.shown):
            return
        transform = self.to_pixels()
        with QPainter(self.viewport()) as painter:
            if shown.values.size and transform.m11() >= _LABELLED_CELL and not shown.note:
                self._paint_values(painter, shown, transform)
            self._paint_lines(painter, transform)
            if shown.note:
                self._paint_note(painter, shown.note)

    def _paint_values(self, painter: QPainter, shown: Map, transform: QTransform) -> None:
        down, across = shown.values_at
        left, top = shown.cells.left + across, shown.cells.top + down
        size, visible = transform.m11(), self.box.viewRect().translated(-left, -top)
        painter.setFont(small_font(int(np.clip(size / 6, 9, 14))))
        fits, (height, width) = painter.fontMetrics().horizontalAdvance, shown.values.shape
        for y in range(max(int(visible.top()), 0), min(int(visible.bottom()) + 1, height)):
            for x in range(max(int(visible.left()), 0), min(int(visible.right()) + 1, width)):
                if (shade := shown.shades[y + down, x + across]) == OUTSIDE or SHADES <= shade < SHADES + Mark.ZERO:
                    continue
                value = float(shown.values[y, x])
                whole = [f"{value:.0f}"] if value.is_integer() and abs(value) < 2**53 else []
                texts = [*whole, *(brief(value, digits) for digits in (7, 5, 3, 2, 1))]
                bright = self.image.image[y + down, x + across, :3] @ np.array([0.3, 0.6, 0.1]) > _BRIGHT
                painter.setPen(QColor("black" if bright else "white"))
                cell = transform.mapRect(QRectF(x + left, y + top, 1, 1))
                painter.drawText(
                    cell, Qt.AlignmentFlag.AlignCenter, next((text for text in texts if fits(text) < size - 3), "")
                )

    def _paint_lines(self, painter: QPainter, transform: QTransform) -> None:
        def stroke(colour: QColor, width: float) -> None:
            pen = QPen(colour, width)
            pen.setCosmetic(True)
            painter.setPen(pen)

        painter.setTransform(transform)
        bold = transform.m11() >= 5 and len(self._frontier) < 200
        for colour, width in ((QColor(0, 0, 0, 120), 5), (QColor("white"), 3)) if bold else ((QColor("white"), 1),):
            stroke(colour, width)
            painter.drawLines(*self._frontier.drawargs())
        if self._crosshair:
            bounds, (y, x) = (self.image.mapRectToParent(self.image.boundingRect()), np.add(self._crosshair, 0.5))
            stroke(QColor(255, 255, 255, 110), 1)
            painter.drawLines(
                [QLineF(bounds.left(), y, bounds.right(), y), QLineF(x, bounds.top(), x, bounds.bottom())]
            )
        painter.resetTransform()
        if self._pin and not (self.shown and self.shown.note):
            cell = transform.mapRect(QRectF(self._pin[1], self._pin[0], 1, 1))
            grow = max(8 - cell.width(), 1) / 2
            for colour, width in ((QColor("black"), 4), (QColor(THEME.accent), 2)):
                stroke(colour, width)
                painter.drawRect(cell.adjusted(-grow, -grow, grow, grow))

    def _paint_note(self, painter: QPainter, note: str) -> None:
        painter.setFont(small_font(14 if self.height() > 150 else 11))
        painter.setPen(QColor(THEME.text))
        side = max(min(self.width(), self.height()) - 12, 80)
        room = QRectF((self.width() - side) / 2, 0, side, self.height())
        painter.drawText(room, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, note)
