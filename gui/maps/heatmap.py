"""One map's picture: its cells, and over them the values, the frontier, the crosshair and the pin."""

import math
from functools import lru_cache
from itertools import chain

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QMargins, QPointF, QRect, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QTransform,
    QWheelEvent,
    qGray,
)
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.analysis.maps.heatmap import OUTSIDE, SHADES, Heatmap
from ulpscope.gpu.analysis.maps.layers import Mark
from ulpscope.gpu.text import brief
from ulpscope.gui.maps.annotations import Annotations
from ulpscope.gui.maps.colours import colour_table
from ulpscope.gui.maps.outlines import Outline
from ulpscope.gui.widgets.basic import small_font
from ulpscope.gui.widgets.theme import THEME, px

Cell = tuple[int, int]  # row and column
_LABELLED_WIDTH, _LABELLED_HEIGHT = 34, 20  # pixels from which cells show their values
_VALUE_GAP = 7  # pixels between the values of neighbouring cells
_BRIGHT, _BLACK, _WHITE = 140, QColor("black"), QColor("white")
_ZOOM_PER_NOTCH = 1.3
_STILL = 4  # pixels that a click may move


def _shortest(value: float) -> str:
    """One digit and an exponent, for a cell with no room for 300,000 or 0.0003."""
    mantissa, _, exponent = f"{value:.0e}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


@lru_cache(4096)
def _label(number: str, pixels: int, room: float) -> tuple[str, int]:
    """As many digits as fit, and their width. The number is in hex, since −0 equals 0 and NaN nothing."""
    (font := QFont()).setPixelSize(pixels)
    value, width_of = float.fromhex(number), QFontMetrics(font).horizontalAdvance
    whole = [f"{value:.0f}"] if value.is_integer() and abs(value) < 2**53 else []
    texts = chain(whole, (brief(value, digits) for digits in (6, 4, 3, 2, 1)), [_shortest(value)])
    text = next((text for text in texts if width_of(text) < room), "")
    return text, width_of(text)


class HeatmapWidget(QWidget):
    hovered = Signal(object, int)  # the cell or None, and its element or −1
    clicked = Signal(int)
    chosen = Signal()  # to be the large map
    moved = Signal(QRectF)  # the region that the user has dragged to
    zoomed = Signal(float, QPointF)  # by this factor, about this column and row
    reset_wanted = Signal()
    reframed = Signal()  # the indices along its edges have changed
    redrawn = Signal()  # its cells have

    def __init__(self) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)  # so that a click takes the keys away from an entry
        self.shown: Heatmap | None = None
        self.notes: Annotations | None = None
        self.region = QRectF(0, 0, 1, 1)  # in columns and rows
        self.inner = QRectF(0, 0, 1, 1)  # the pixels that the region is drawn on
        self.small = False
        self.swaps = False  # a click chooses it, instead of pinning
        self._drawn: object = None
        self._outline = Outline()
        self._crosshair: Cell | None = None
        self._pin: Cell | None = None
        self._grabbed: tuple[QPointF, QRectF] | None = None  # where the button went down, and what was seen
        self._dragged = False

    def show_map(self, shown: Heatmap, notes: Annotations, pin: Cell | None) -> None:
        reframed, self.notes = notes != self.notes, notes
        if reframed:
            self.reframed.emit()
        self.shown, self._pin = shown, pin
        marks = (notes, notes.worst, shown.note, pin)
        values = (shown.values_at, shown.values.tobytes()) if self._prints_values() else None
        drawn = (shown.cells, shown.scale.kind, marks, values, shown.passed.tobytes(), shown.shades.tobytes())
        if drawn != self._drawn:
            self._drawn = drawn
            self.update()
            self.redrawn.emit()

    def show_region(self, region: QRectF) -> None:
        if region != self.region:
            self.region = region
            self.update()
            self.reframed.emit()

    def show_crosshair(self, cell: Cell | None) -> None:
        if cell != self._crosshair:
            self._crosshair = cell
            self.update()

    def place(self, rect: QRect, inset: QMargins, small: bool) -> None:
        """The inset around the cells lets a pin or an outline at the edge be seen whole."""
        self.setGeometry(rect)
        inner = QRectF(self.rect().marginsRemoved(inset))
        self.inner, self.small = QRectF(inner.topLeft(), inner.size().expandedTo(QSizeF(1, 1))), small
        self.update()

    @property
    def cell_pixels(self) -> tuple[float, float]:
        """An element's width and height."""
        inner = self.inner
        return inner.width() / self.region.width(), inner.height() / self.region.height()

    def to_pixels(self) -> QTransform:
        """From (column, row) to the widget."""
        (width, height), corner, region = self.cell_pixels, self.inner.topLeft(), self.region
        return QTransform(width, 0, 0, height, corner.x() - width * region.x(), corner.y() - height * region.y())

    def _to_plane(self, point: QPointF) -> QPointF:
        (width, height), offset = self.cell_pixels, point - self.inner.topLeft()
        return self.region.topLeft() + QPointF(offset.x() / width, offset.y() / height)

    def seen(self) -> QRectF:
        return QRectF(self._to_plane(QPointF(0, 0)), self._to_plane(QPointF(self.width(), self.height())))

    def cells_in_view(self) -> tuple[tuple[slice, slice], QRectF]:
        """Which of the map's cells they are, and the columns and rows that they cover."""
        assert self.shown
        cells, (down, across) = self.shown.cells, self.shown.cells.stride
        seen = self.region.translated(-cells.left, -cells.top)
        left, right = (
            min(max(x, 0), cells.width) for x in (int(seen.left() / across), math.ceil(seen.right() / across))
        )
        top, bottom = (min(max(y, 0), cells.height) for y in (int(seen.top() / down), math.ceil(seen.bottom() / down)))
        covered = QRectF(
            cells.left + left * across, cells.top + top * down, (right - left) * across, (bottom - top) * down
        )
        return (slice(top, bottom), slice(left, right)), covered

    def image(self, window: tuple[slice, slice] = (slice(None), slice(None))) -> QImage:
        """A pixel per cell."""
        assert self.shown
        shades = np.ascontiguousarray(self.shown.shades[window])
        image = QImage(shades.data, shades.shape[1], shades.shape[0], shades.shape[1], QImage.Format.Format_Indexed8)
        image.setColorTable(colour_table(self.shown.scale.kind, THEME.name))
        return image.convertToFormat(QImage.Format.Format_RGB32)

    def element_at(self, cell: Cell) -> int:
        return self.shown.element_at(*cell) if self.shown else -1

    def _cell_under(self, event: QMouseEvent) -> Cell:
        point = self._to_plane(event.position())
        return math.floor(point.y()), math.floor(point.x())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grabbed, self._dragged = (event.position(), self.region), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._grabbed:
            shift, (width, height) = self._grabbed[0] - event.position(), self.cell_pixels
            self._dragged |= shift.manhattanLength() >= _STILL
            if self._dragged:
                self.moved.emit(self._grabbed[1].translated(shift.x() / width, shift.y() / height))
        element = self.element_at(cell := self._cell_under(event))
        self.hovered.emit(cell if element >= 0 else None, element)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        still, self._grabbed = self._grabbed and not self._dragged, None
        if not still or event.button() != Qt.MouseButton.LeftButton:
            return
        if self.swaps:
            self.chosen.emit()
        elif (element := self.element_at(self._cell_under(event))) >= 0:
            self.clicked.emit(element)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.reset_wanted.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoomed.emit(_ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120), self._to_plane(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self.hovered.emit(None, -1)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(THEME.card))
            if not (shown := self.shown) or not (notes := self.notes):
                return
            transform, (window, covered), large = self.to_pixels(), self.cells_in_view(), not self.small
            painter.setClipRect(self.inner)
            if not covered.isEmpty():
                painter.drawImage(transform.mapRect(covered), self.image(window))
            if self._prints_values():
                self._paint_values(painter, shown, transform)
            if large:
                notes.paint_tiles(painter, transform, self.region)
            self._outline.paint(painter, shown, transform, notes.shapeless and large)
            self._paint_crosshair(painter, transform)
            painter.setClipping(False)
            if shown.note:
                self._paint_note(painter, shown.note)
            else:
                notes.paint_slices(painter, transform, large)
                notes.paint_region(painter, transform, large)
                self._paint_pin(painter, transform)

    def _prints_values(self) -> bool:
        shown, (width, height) = self.shown, self.cell_pixels
        roomy = width >= px(_LABELLED_WIDTH) and height >= px(_LABELLED_HEIGHT)
        return bool(shown and shown.values.size and not shown.note and roomy)

    def _paint_values(self, painter: QPainter, shown: Heatmap, transform: QTransform) -> None:
        down, across = shown.values_at
        left, top = shown.cells.left + across, shown.cells.top + down
        (size, line), visible, inner = self.cell_pixels, self.region.translated(-left, -top), self.inner
        painter.setFont(small_font(int(np.clip(min(size / 6, line / 2) / THEME.scale, 9, 20))))
        pixels, metrics = painter.font().pixelSize(), painter.fontMetrics()
        room, (height, width), corner = size - px(_VALUE_GAP), shown.values.shape, transform.map(QPointF(left, top))
        first_x, first_y = corner.x() + size / 2, corner.y() + (line - metrics.height()) / 2 + metrics.ascent()
        middle, half = inner.center().x(), inner.width() / 2
        colours, values = colour_table(shown.scale.kind, THEME.name), shown.values.tolist()
        shades = shown.shades[down : down + height, across : across + width].tolist()
        for y in range(max(int(visible.top()), 0), min(int(visible.bottom()) + 1, height)):
            for x in range(max(int(visible.left()), 0), min(int(visible.right()) + 1, width)):
                if (shade := shades[y][x]) == OUTSIDE or SHADES <= shade < SHADES + Mark.ZERO:
                    continue
                (text, wide), at = _label(values[y][x].hex(), pixels, room), first_x + x * size
                if abs(at - middle) <= half - wide / 2:  # or it is cut
                    painter.setPen(_BLACK if qGray(colours[shade]) > _BRIGHT else _WHITE)
                    painter.drawText(QPointF(at - wide / 2, first_y + y * line), text)

    def _paint_crosshair(self, painter: QPainter, transform: QTransform) -> None:
        if self._crosshair:
            at = transform.map(QPointF(self._crosshair[1] + 0.5, self._crosshair[0] + 0.5))
            painter.setPen(QPen(QColor(150, 155, 165, 200), 0))
            painter.drawLines([QLineF(0, at.y(), self.width(), at.y()), QLineF(at.x(), 0, at.x(), self.height())])

    def _paint_pin(self, painter: QPainter, transform: QTransform) -> None:
        if self._pin:
            x, y = (max(px(8) - side, 1) / 2 for side in self.cell_pixels)
            rect = transform.mapRect(QRectF(self._pin[1], self._pin[0], 1, 1)).adjusted(-x, -y, x, y)
            for colour, width in ((THEME.card, 4), (THEME.accent, 2)):
                painter.setPen(QPen(QColor(colour), px(width), j=Qt.PenJoinStyle.MiterJoin))
                painter.drawRect(rect)

    def _paint_note(self, painter: QPainter, note: str) -> None:
        painter.setFont(small_font(int(np.clip(min(self.width(), self.height()) / THEME.scale / 14, 11, 22))))
        painter.setPen(QColor(THEME.text))
        painter.drawText(
            self.inner.adjusted(4, 0, -4, 0), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, note
        )
