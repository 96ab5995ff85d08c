"""Covers the window while files are dragged over it, and offers what they can be opened as."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from ulpscope.gui.widgets.basic import small_font
from ulpscope.gui.widgets.plot import wash
from ulpscope.gui.widgets.theme import THEME

RUN = "run"
_TARGETS = {
    RUN: "Results, one file for each run. Or a script, a kernel, saved results or a tour.",
    "reference": "The result that you trust.",
    "inputs": "The arrays that the kernel was given.",
    "formula": "A script with plain NumPy or PyTorch for what it should compute.",
}
_GAP = 12


class DropTargets(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.target = RUN
        self.hide()

    def area(self, target: str) -> QRectF:
        """Run has the left half, and the others share the right."""
        half, third = self.width() / 2, self.height() / 3
        if target == RUN:
            return QRectF(0, 0, half, self.height())
        return QRectF(half, (list(_TARGETS).index(target) - 1) * third, half, third)

    def point_at(self, place: QPointF) -> None:
        parent = self.parentWidget()
        assert parent
        self.setGeometry(parent.rect())
        self.target = next((name for name in _TARGETS if self.area(name).contains(place)), RUN)
        self.raise_()
        self.show()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), wash(THEME.window, 225))
            for name, words in _TARGETS.items():
                room, chosen = self.area(name).adjusted(_GAP, _GAP, -_GAP, -_GAP), name == self.target
                style = Qt.PenStyle.SolidLine if chosen else Qt.PenStyle.DashLine
                painter.setPen(QPen(QColor(THEME.accent if chosen else THEME.faint), 3 if chosen else 1.5, style))
                painter.setBrush(QColor(THEME.control if chosen else THEME.card))
                painter.drawRoundedRect(room, 14, 14)
                painter.setFont(small_font(26, bold=True))
                painter.setPen(QColor(THEME.accent if chosen else THEME.text))
                painter.drawText(room.translated(0, -18), Qt.AlignmentFlag.AlignCenter, name.capitalize())
                painter.setFont(small_font(14))
                painter.setPen(QColor(THEME.muted))
                below = room.adjusted(30, room.height() / 2 + 8, -30, 0)
                painter.drawText(below, Qt.AlignmentFlag.AlignHCenter | Qt.TextFlag.TextWordWrap, words)
