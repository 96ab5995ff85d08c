"""The examples, each with a thumbnail of its error map and one line."""

from PySide6.QtCore import QPoint, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent, QPen, QPixmap
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from ulpscope.gui.examples import Example, built_in, with_formulas
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import Card, Dialog, column, explained, label, small_font
from ulpscope.gui.widgets.theme import THEME

THUMBNAIL, _TILE, _PAD = QSize(216, 96), QSize(232, 184), 8  # pixels
_MOST_ACROSS = 5


class Tile(QPushButton):
    def __init__(self, example: Example) -> None:
        super().__init__()
        self.example, self._picture = example, QPixmap(str(example.thumbnail))
        explained(self, example.title, example.line)
        self.setFixedSize(_TILE)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            edge = THEME.accent if self.hasFocus() else THEME.muted if self.underMouse() else THEME.control
            painter.setPen(QPen(QColor(edge), 1.5))
            painter.setBrush(QColor(THEME.control))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(1, 1, -1, -1), 8, 8)
            words = self.rect().adjusted(_PAD, THUMBNAIL.height() + _PAD + 6, -_PAD // 2, -_PAD // 2)
            painter.setFont(small_font(14, bold=True))
            painter.setPen(QColor(THEME.text))
            painter.drawText(words, self.example.title)
            painter.setFont(small_font(12))
            painter.setPen(QColor(THEME.muted))
            painter.drawText(words.adjusted(0, 20, 0, 0), Qt.TextFlag.TextWordWrap, self.example.line)
            room, outline = QRect(QPoint(_PAD, _PAD), THUMBNAIL), QPainterPath()
            outline.addRoundedRect(room, 5, 5)
            painter.setClipPath(outline)
            painter.fillRect(room, QColor(THEME.line))  # a workload from another package has no thumbnail
            painter.drawPixmap(room, self._picture)


class Gallery(Dialog):
    chosen = Signal(object)  # an Example

    def __init__(self, parent: QWidget, state: AppState) -> None:
        super().__init__(parent, "Examples")
        scripts = [] if state.remote else with_formulas(state.backend, bool(state.has_gpu))  # they are files here
        groups = {
            "BUG OR ROUNDING? A KERNEL AGAINST ITS FORMULA": scripts,
            "WHERE PRECISION GOES: BUILT-IN KERNELS WITH EXACT ANSWERS": built_in(state.backend),
        }
        across = min(max((parent.width() - 72) // (_TILE.width() + 8), 1), _MOST_ACROSS)
        contents, self.tiles = column(margin=14, spacing=8), []
        for title, examples in groups.items():
            if examples:
                contents.addWidget(label(title, "section"))
                contents.addLayout(grid := QGridLayout())
                grid.setColumnStretch(across, 1)
            for number, example in enumerate(examples):
                self.tiles.append(tile := Tile(example))
                tile.clicked.connect(lambda _=False, example=example: self._choose(example))
                grid.addWidget(tile, *divmod(number, across))
        contents.addStretch(1)
        card = Card()
        card.scroll_through(contents)
        self.setLayout(column(card))
        self.resize((contents.sizeHint() + QSize(12, 12)).boundedTo(parent.size() - QSize(40, 40)))
        self.tiles[0].setFocus()
        self.open()

    def _choose(self, example: Example) -> None:
        self.accept()
        self.chosen.emit(example)
