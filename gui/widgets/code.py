"""Read-only code, with the line numbers that verdicts cite."""

from PySide6.QtCore import QEvent, QRect, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from ulpscope.gui.widgets.theme import THEME


class _Gutter(QWidget):
    def __init__(self, code: "NumberedCode") -> None:
        super().__init__(code)
        self._code = code

    def paintEvent(self, event: QPaintEvent) -> None:
        code = self._code
        with QPainter(self) as painter:
            painter.setFont(code.font())
            painter.setPen(QColor(THEME.muted))
            for number, top in code.lines_in_view():
                room = QRect(0, top, self.width(), code.fontMetrics().height())
                painter.drawText(room, Qt.AlignmentFlag.AlignRight, f"{number} ")


class NumberedCode(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self._gutter = _Gutter(self)
        self.setProperty("role", "code")
        self.blockCountChanged.connect(self._place_gutter)
        self.verticalScrollBar().valueChanged.connect(self._place_gutter)

    def lines_in_view(self) -> list[tuple[int, int]]:
        """Each one's number, from 1, and its top in pixels."""
        lines, block = [], self.firstVisibleBlock()
        while block.isValid():
            top = round(self.blockBoundingGeometry(block).translated(self.contentOffset()).top())
            if top > self.viewport().height():
                break
            lines.append((block.blockNumber() + 1, top))
            block = block.next()
        return lines

    def _place_gutter(self) -> None:
        width = self.fontMetrics().horizontalAdvance(f"{self.blockCount()}0 ")
        if width != self.viewportMargins().left():
            self.setViewportMargins(width, 0, 0, 0)
        text = self.viewport().geometry()
        self._gutter.setGeometry(text.left() - width, text.top(), width, text.height())
        self._gutter.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._place_gutter()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange and "_gutter" in vars(self):
            self._place_gutter()
