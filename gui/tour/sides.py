"""Two sides of a step: a map of other results to the left of its own, such as the "before" of a cure."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QWidget

from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.app.tour.script import Focus
from ulpscope.gui.maps.map_grid import MapGrid
from ulpscope.gui.tour.caption import FittedText
from ulpscope.gui.widgets.basic import column, holding, row
from ulpscope.gui.widgets.theme import follow_theme
from ulpscope.gui.widgets.verdict import Badge


class Heading(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.badge, self.title = Badge(), FittedText(21, 1, "text", bold=True)
        self.setLayout(row(self.badge, self.title, spacing=12))
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        """The same with no badge, so that both maps have one size."""
        self.setFixedHeight(self.badge.sizeHint().height())

    def show_words(self, title: str, verdict: str) -> None:
        self.title.set_text(title)
        self.badge.set_verdict(verdict)


class Sides:
    def __init__(self) -> None:
        self.left_heading, self.right_heading = Heading(), Heading()
        self._column = column(self.left_heading, spacing=4)
        self.left = holding(self._column)
        self.left.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)  # nothing answers a zoom or a pin here
        self.left_maps: MapGrid | None = None  # made when first needed, which spares every start its widgets
        self.left_frame: Frame | None = None
        self.hide()

    def around(self, results: QWidget) -> QBoxLayout:
        right = column(self.right_heading, results, spacing=4)
        right.setStretch(1, 1)
        both = row(self.left, right)
        both.setStretch(0, 1)
        both.setStretch(1, 1)
        return both

    def keep_left(self, frame: Frame, focus: Focus, title: str, verdict: str) -> None:
        if not self.left_maps:
            self.left_maps = MapGrid()
            self._column.addWidget(self.left_maps, 1)
        self.left_frame = frame
        self.left_heading.show_words(title, verdict)
        self.left_maps.show_only(focus.maps, bare=True, pinned=False)
        self.left_maps.show_frame(frame)

    def show(self, right_title: str, right_verdict: str) -> None:
        self.right_heading.show_words(right_title, right_verdict)
        self.right_heading.show()
        self.left.show()

    def hide(self) -> None:
        self.right_heading.hide()
        self.left.hide()
