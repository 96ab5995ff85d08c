"""The large words above the results in a talk, and the line below them that says where they came from."""

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gui.widgets import captions
from ulpscope.gui.widgets.basic import Card, ElidedLabel, column, holding, label, push_button, row
from ulpscope.gui.widgets.theme import THEME, follow_theme, px
from ulpscope.gui.widgets.verdict import Badge

_WRAPPED = Qt.TextFlag.TextWordWrap | Qt.AlignmentFlag.AlignVCenter


class FittedText(QWidget):
    """Plain text in a fixed number of lines, so that the maps below never jump. Long text gets smaller type."""

    def __init__(self, pixels: int, lines: int, colour: str, bold: bool = False) -> None:
        """`colour` names one of the theme's."""
        super().__init__()
        self._pixels, self._lines, self._colour, self._bold, self._text = pixels, lines, colour, bold, ""
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.setFixedHeight(QFontMetrics(self._font(px(self._pixels))).lineSpacing() * self._lines + px(3))

    def _font(self, pixels: int) -> QFont:
        font = QFont()
        font.setPixelSize(pixels)
        font.setBold(self._bold)
        return font

    def text(self) -> str:
        return self._text

    def set_text(self, text: str) -> None:
        if text != self._text:
            self._text = text
            self.setAccessibleName(text)
            self.update()

    def fitted_font(self) -> QFont:
        room = QRect(0, 0, self.width(), 10_000)
        for pixels in range(px(self._pixels), 5, -1):
            needed = QFontMetrics(font := self._font(pixels)).boundingRect(room, _WRAPPED, self._text)
            if needed.height() <= self.height() and needed.width() <= self.width():
                break
        return font

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setFont(self.fitted_font())
            painter.setPen(QColor(getattr(THEME, self._colour)))
            painter.drawText(self.rect(), _WRAPPED, self._text)


class Caption(Card):
    def __init__(self) -> None:
        super().__init__()
        self.badge = Badge()
        self.headline, self.text = FittedText(27, 1, "text", bold=True), FittedText(18, 2, "text")
        self.invitation = FittedText(16, 1, "accent")
        self.setLayout(
            column(row(self.badge, self.headline, spacing=14), self.text, self.invitation, margin=12, spacing=4)
        )

    def show_words(self, headline: str, text: str) -> None:
        self.headline.set_text(headline)
        self.text.set_text(text)


class Footer(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.place, self.evidence = label(role="title"), ElidedLabel("muted", shrinks_to=11)
        self.device = label(role="chip")
        self.back = push_button("Back", "Undo the try, or go a step back (Left or Page Up).", name="Go back")
        self.next = push_button("Next", "Try it, then the next step (Right or Page Down).", name="Go on")
        self.present = push_button("Present", "Full screen, with large type (F5).")
        self.leave = push_button("End the tour", "Keep this experiment, and see it all (Q).")
        self.buttons = holding(row(self.back, self.next, self.present, self.leave))
        self._evidence = self._news = self._age = ""
        layout = row(self.place, self.buttons, self.evidence, self.device, spacing=14)
        layout.setStretch(2, 1)
        layout.setContentsMargins(12, 0, 0, 6)
        self.setLayout(layout)

    def show_frame(self, frame: Frame, beside: Frame | None) -> None:
        self._evidence = " · ".join([captions.evidence(frame), *frame.report.notes])
        self.device.setText("  |  ".join(dict.fromkeys(side.report.label for side in (beside, frame) if side)))
        self.show_news(self._news, self._age)

    def show_news(self, text: str, age: str) -> None:
        """News takes the place of the settings, unless those must be marked as earlier ones."""
        self._news, self._age = text, age
        self.evidence.setText(f"{age}{self._evidence}   {text}" if age or not text else text)
