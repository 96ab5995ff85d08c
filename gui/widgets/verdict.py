"""The colour, the icon and the badge of each verdict."""

from PySide6.QtCore import QByteArray, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QIcon, QPainter, QPaintEvent, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QSizePolicy, QWidget

from ulpscope.gpu.analysis.verdict.report import BUG, CANNOT_TELL, EXACT, ROUNDING
from ulpscope.gui.widgets.basic import small_font
from ulpscope.gui.widgets.theme import THEME, follow_theme, px

_COLOURS = {BUG: "bad", ROUNDING: "warning", EXACT: "good", CANNOT_TELL: "unsure"}
# A cross, an "approximately equal", a tick and a question mark. They are paths, since fonts differ.
_SIGNS = {
    BUG: "M6.5 6.5l7 7m0-7l-7 7",
    ROUNDING: "M4.6 8.2q2.7-3 5.4-.6t5.4-.6M4.6 13q2.7-3 5.4-.6t5.4-.6",
    EXACT: "M5.3 10.4l3.2 3.2 6.2-6.8",
    CANNOT_TELL: "M7.2 7.6c0-3.6 5.7-3.6 5.7-.1 0 2.1-2.9 2-2.9 4.2M10 15v.1",
}


def verdict_colour(verdict: str) -> str:
    return str(getattr(THEME, _COLOURS.get(verdict, "faint")))


def _paint_icon(painter: QPainter, room: QRectF, verdict: str, disc: str, sign: str) -> None:
    drawing = (
        f'<svg viewBox="0 0 20 20"><circle cx="10" cy="10" r="10" fill="{disc}"/><path d="{_SIGNS.get(verdict, "")}" '
        f'fill="none" stroke="{sign}" stroke-width="2.1" stroke-linecap="round" stroke-linejoin="round"/></svg>'
    )
    QSvgRenderer(QByteArray(drawing.encode())).render(painter, room)


def verdict_icon(verdict: str) -> QIcon:
    picture = QPixmap(48, 48)
    picture.fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        _paint_icon(painter, QRectF(picture.rect()), verdict, verdict_colour(verdict), THEME.card)
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)
    return icon


class Badge(QWidget):
    """The verdict as a word and an icon, on its colour. It is hidden while there is none."""

    def __init__(self) -> None:
        super().__init__()
        self.verdict = ""
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.hide()
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.updateGeometry()

    def set_verdict(self, verdict: str) -> None:
        if verdict != self.verdict:
            self.verdict = verdict
            self.setAccessibleName(verdict)
            self.setVisible(bool(verdict))
            self.updateGeometry()
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(QFontMetrics(small_font(16, bold=True)).horizontalAdvance(self.verdict) + px(52), px(38))

    def paintEvent(self, event: QPaintEvent) -> None:
        colour = verdict_colour(self.verdict if self.isEnabled() else "")
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colour))
            painter.drawRoundedRect(self.rect(), px(7), px(7))
            icon = QRectF(px(10), (self.height() - px(22)) / 2, px(22), px(22))
            _paint_icon(painter, icon, self.verdict, THEME.card, colour)
            painter.setFont(small_font(16, bold=True))
            painter.setPen(QColor(THEME.card))
            painter.drawText(self.rect().adjusted(px(39), 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, self.verdict)
