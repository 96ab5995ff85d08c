"""Small widgets that several panels use. Text in them is always plain, as it may come from the user."""

import html
from collections.abc import Iterable
from typing import Any, TypeVar

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QTabBar,
    QVBoxLayout,
    QWidget,
)

from ulpscope.gpu.text import one_line
from ulpscope.gui.widgets.theme import THEME, px

W = TypeVar("W", bound=QWidget)
_ONE_DIGIT = str.maketrans("123456789", "0" * 9)  # digits are all of one width
_LONGEST_TIP, _LONGEST_LINE = 4000, 600  # characters
Item = QWidget | QLayout | None  # None is a stretch


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def short(name: str, most: int = 48) -> str:
    """A name of the user's on one line, for what would grow to fit it. Both its ends are kept."""
    return _cut(one_line(name).replace("\t", " "), most)


def set_title(window: QWidget, title: str) -> None:
    """Qt takes a lone [*] for its mark of unsaved changes."""
    window.setWindowTitle(title.replace("[*]", "[*][*]"))


def tooltip(text: str) -> str:
    return f"<p style='white-space: pre-wrap'>{html.escape(_cut(text, _LONGEST_TIP))}</p>" if text else ""


def explained(widget: W, name: str, help_text: str) -> W:
    widget.setAccessibleName(name)
    widget.setToolTip(tooltip(help_text))
    return widget


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    return widget


def small_font(pixels: int = 11, bold: bool = False) -> QFont:
    font = QFont()
    font.setPixelSize(px(pixels))
    if bold:
        font.setBold(True)
    return font


def magnified(widget: QWidget) -> QPainter:
    """A painter, with small type, whose unit grows with the theme's type."""
    painter, font = QPainter(widget), QFont()
    font.setPixelSize(11)
    painter.setFont(font)
    painter.scale(THEME.scale, THEME.scale)
    return painter


class ElidedLabel(QLabel):
    """One line that never widens the window. Its tooltip has the whole text.

    New text that differs only in its digits, such as the next run's number, is repainted with no new layout.
    """

    def __init__(self, role: str = "", shrinks_to: int = 99, parts_end: str = ". ", more: str = " …") -> None:
        """What does not fit shrinks to as few pixels as given, then loses its last parts, and only then is cut.

        The parts are sentences, unless told otherwise. `more` stands for those that were left out.
        """
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self._shrinks_to, self._parts_end, self._more, self._text = shrinks_to, parts_end, more, ""
        self.setProperty("role", role)

    def text(self) -> str:
        return self._text

    def setText(self, text: str) -> None:
        if text != self._text:
            before, self._text = self._text, text
            self.setToolTip(tooltip(text))
            self.setAccessibleName(text)
            if before.translate(_ONE_DIGIT) != text.translate(_ONE_DIGIT):
                self.updateGeometry()
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().horizontalAdvance(self._text) + 2, super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().sizeHint().height())

    def fitted(self) -> tuple[str, QFont]:
        """What is painted, and in which type."""
        font, least = self.font(), px(self._shrinks_to)
        while font.pixelSize() > least and QFontMetrics(font).horizontalAdvance(self._text) > self.width():
            font.setPixelSize(font.pixelSize() - 1)
        text, metrics, ending = self._text.replace("\n", " "), QFontMetrics(font), self._parts_end
        while (
            metrics.horizontalAdvance(text) > self.width()
            and (end := text.rfind(ending, 0, min(len(text) - 3, _LONGEST_LINE))) > 0
        ):
            text = text[:end] + ending.strip() + self._more
        if metrics.horizontalAdvance(text) > self.width():
            text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, self.width() + 1)
        return text, font

    def paintEvent(self, event: QPaintEvent) -> None:
        text, font = self.fitted()
        with QPainter(self) as painter:
            painter.setFont(font)
            painter.drawText(self.contentsRect(), self.alignment(), text)


def set_role(widget: QWidget, role: str) -> None:
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.updateGeometry()


def offer_tabs(tabs: QTabBar, offered: Iterable[bool]) -> None:
    """A call that changes nothing makes Qt forget the layout that an earlier one needs, so none is made."""
    for number, visible in enumerate(offered):
        if tabs.isTabVisible(number) != visible:
            tabs.setTabVisible(number, visible)
            tabs.updateGeometry()


def cell_alignment(left: bool) -> Qt.AlignmentFlag:
    return (Qt.AlignmentFlag.AlignLeft if left else Qt.AlignmentFlag.AlignRight) | Qt.AlignmentFlag.AlignVCenter


class Chooser(QComboBox):
    """Connect to `activated`, which only the user's choices send."""

    def __init__(self) -> None:
        super().__init__(maxVisibleItems=20)
        self.setItemDelegate(QStyledItemDelegate(self))
        self._offered: list[str] = []
        self.shorter = ""  # is shown in place of the current choice

    def offer(self, choices: Iterable[str], current: str) -> None:
        choices = list(choices)
        if choices == self._offered and current == self.currentText():
            return
        if self.view().isVisible():  # frames keep coming while the user is choosing
            return
        with QSignalBlocker(self):
            if choices != self._offered:
                self._offered = choices
                self.clear()
                self.addItems(choices)
            if current != self.currentText():
                self.setCurrentText(current)

    def showPopup(self) -> None:
        self.view().ensurePolished()  # or it would be measured in another type
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + px(16))
        super().showPopup()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Qt would cut a long choice in the middle of a letter."""
        option, box = QStyleOptionComboBox(), QStyle.ComplexControl.CC_ComboBox
        self.initStyleOption(option)
        room = self.style().subControlRect(box, option, QStyle.SubControl.SC_ComboBoxEditField, self).width()
        option.currentText = text = self.shorter or option.currentText
        if self.fontMetrics().horizontalAdvance(text) > room:
            option.currentText = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, room)
        with (painter := QStylePainter(self)):
            painter.drawComplexControl(box, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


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


class Footnote(QWidget):
    """Takes the spare height of a column, and shows its contents there only if they fit whole."""

    def __init__(self, contents: QLayout) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.contents = holding(contents)
        self.contents.setParent(self)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit()

    def fit(self) -> None:
        """Call it when the contents have changed."""
        height = self.contents.heightForWidth(self.width())
        self.contents.resize(self.width(), height)
        self.contents.setVisible(height <= self.height())


def push_button(text: str, help_text: str, name: str = "", role: str | None = None, **properties: Any) -> QPushButton:
    """Its accessible name is its text, unless one is given."""
    button = explained(QPushButton(text, **properties), name or text.removesuffix("…"), help_text)
    button.setProperty("role", role)
    return button


class FoldButton(QPushButton):
    """Checked while what it folds is open. A triangle after its text points the way."""

    def __init__(self, text: str, help_text: str, closed: str = "▸", opened: str = "▾") -> None:
        super().__init__()
        explained(self, text, help_text)
        self.setProperty("role", "flat")
        self.setCheckable(True)
        self.setText(f"{text} {closed}")
        self.toggled.connect(lambda on: self.setText(f"{text} {opened if on else closed}"))


class Fold(QWidget):
    """Contents that take no room until they are asked for."""

    def __init__(self, title: str, help_text: str, contents: QLayout) -> None:
        super().__init__()
        contents.setContentsMargins(0, 0, 0, 0)
        self.button, self.body = FoldButton(title, help_text), holding(contents)
        self.setLayout(column(row(self.button, None), self.body, spacing=2))
        self.body.hide()
        self.button.toggled.connect(self.body.setVisible)


class Dialog(QDialog):
    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        set_title(self, title)


class Card(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")

    def scroll_through(self, layout: QLayout) -> None:
        area = QScrollArea(widgetResizable=True)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        area.setWidget(holding(layout))
        self.area = area
        self.setLayout(column(area))
