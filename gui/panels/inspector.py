"""The pinned element: its numbers, its bits, and its values over the runs."""

import textwrap
from itertools import chain, repeat

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QLabel, QTabBar, QWidget

from ulpscope.gpu.analysis.maps.element import ElementInfo
from ulpscope.gui.panels.bits import Bits
from ulpscope.gui.panels.histogram import HistogramView
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import Card, ElidedLabel, column, explained, label, offer_tabs, push_button, row
from ulpscope.gui.widgets.captions import shown_numbers
from ulpscope.gui.widgets.theme import THEME, follow_theme, px
from ulpscope.gui.widgets.throttle import Throttle

_WIDTH, _NAME, _LINE, _HEADER, _TABS, _HISTOGRAM = 304, 96, 15, 66, 36, 130  # pixels
_BITS = 2  # its place among the parts
_REST = 0.15  # seconds between changes; digits that change any faster cannot be read


class _Table(QWidget):
    """Names and digits that can be selected. It places its own labels, so new digits need no new layout."""

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[tuple[QLabel, QLabel]] = []
        self.needed = 0  # pixels of height

    @property
    def written(self) -> list[tuple[str, str]]:
        return [(name.text(), digits.text().replace("\n", "")) for name, digits in self._rows if name.text()]

    def write(self, entries: dict[str, str]) -> None:
        while len(self._rows) < len(entries):
            self._rows.append((label(role="muted"), label(role="digits")))
            self._rows[-1][1].setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            for each in self._rows[-1]:
                each.setParent(self)
                each.show()
        top, width = 0, px(_WIDTH - _NAME - 24)
        for (name, digits), (words, text) in zip(self._rows, chain(entries.items(), repeat(("", ""))), strict=False):
            digits.ensurePolished()
            fitting = width // max(digits.fontMetrics().horizontalAdvance("0" * 10) / 10, 1)  # fonts differ
            lines = textwrap.wrap(text, max(int(fitting), 1), break_on_hyphens=False)
            height = px(_LINE) * len(lines) + px(3) if words else 0
            name.setText(words)
            digits.setText("\n".join(lines))
            name.setGeometry(0, top, px(_NAME), min(height, px(_LINE + 3)))
            digits.setGeometry(px(_NAME), top, width, height)
            top += height
        self.needed = top


class Inspector(Card):
    """Where the four parts do not all fit, tabs choose among those that do not."""

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state, self.place = state, ElidedLabel("title")
        self.all_digits = push_button(
            "All digits", "Every digit of each number, in place of about six (P).", role="flat", checkable=True
        )
        self.all_digits.toggled.connect(state.set_all_digits)
        state.digits_changed.connect(self._draw)
        self._hint = label(
            "Click a cell to pin it here.\n\nF jumps to the first wrong element, and W to the worst.\n\n"
            "Scroll to zoom, drag to pan, and double-click to see everything.",
            "muted",
            wrap=True,
        )
        self._tables = [_Table(), _Table()]  # the numbers, and the facts
        self._reading: ElementInfo | None = None
        self._with_histogram, self._throttle = True, Throttle(self, self._draw, _REST)
        self.bits, self.histogram = Bits(), HistogramView(large=False)
        self._parts = [*self._tables, self.bits, self.histogram]
        self.tabs = explained(QTabBar(drawBase=False), "Part of the inspector", "What does not all fit at once.")
        for title in ("Value", "Facts", "Bits", "Runs"):
            self.tabs.addTab(title)
        self._chosen: int | None = None  # by the user
        self.tabs.currentChanged.connect(self._choose)
        self._body = column(*self._parts, spacing=6)
        self.scroll_through(
            column(row(self.place, None, self.all_digits), self._hint, self._body, None, margin=12, spacing=6)
        )
        self._body.insertWidget(0, self.tabs)
        self._fitted: object = None
        self._about: object = None
        self._tallest: list[int] = []  # each part, for as long as the element and the room have stayed the same
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.setFixedWidth(px(_WIDTH))
        self.tabs.setFixedHeight(px(_TABS - 6))
        self._draw()

    def text(self, name: str) -> str:
        return next(digits for table in self._tables for each, digits in table.written if each == name)

    def show_reading(self, reading: ElementInfo | None, with_histogram: bool) -> None:
        moved = (reading and reading.element) != (self._reading and self._reading.element)
        self._reading, self._with_histogram = reading, with_histogram
        if self.isVisible():
            self._throttle.now() if moved else self._throttle.ask()

    def showEvent(self, event: QShowEvent) -> None:
        self._draw()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _draw(self) -> None:
        reading = self._reading
        self.place.setText(reading.place if reading else "Inspector")
        self.all_digits.setVisible(bool(reading))
        if reading:
            for table, entries in zip(self._tables, (reading.numbers, reading.facts), strict=True):
                table.write(shown_numbers(reading, entries, self._state.all_digits))
            self.bits.show_reading(reading)
            self.histogram.show_histogram(reading.histogram)
        self._fit()

    def _choose(self, part: int) -> None:
        self._chosen = part
        self._fit()

    def _fit(self) -> None:
        tables = [table.needed + 6 if table.written else 0 for table in self._tables]
        heights = [*tables, self.bits.minimumHeight() + 8, px(_HISTOGRAM + 8) * self._with_histogram]
        room = self.height() - px(_HEADER)
        # Digits wrap and unwrap as the loops change. The parts must not come and go with them.
        about = (
            self._reading and (self._reading.element, self._reading.width),
            room,
            THEME.scale,
            self._state.all_digits,
            [*map(bool, heights)],
        )
        if about == self._about:
            heights = list(map(max, heights, self._tallest))
        self._about, self._tallest = about, heights
        state = (bool(self._reading), heights, room, self._chosen)
        if state == self._fitted:
            return
        self._fitted = state
        for table, height in zip(self._tables, heights, strict=False):
            table.setFixedHeight(max(height - 6, 0))
        tabbed = [count for count in (2, 1) if sum(heights[:count]) + max(heights[count:]) + px(_TABS) <= room]
        fixed = len(heights) if sum(heights) <= room else max(tabbed, default=0)  # how many are always in view
        offered = [number for number, height in enumerate(heights) if number >= fixed and height]
        chosen = next((part for part in (self._chosen, 0, _BITS) if part in offered and part is not None), -1)
        self.tabs.blockSignals(True)
        self._body.removeWidget(self.tabs)
        self._body.insertWidget(fixed, self.tabs)
        offer_tabs(self.tabs, (number in offered for number in range(len(self._parts))))
        for number, part in enumerate(self._parts):
            part.setVisible(bool(self._reading and heights[number] and (number < fixed or number == chosen)))
        self.tabs.setCurrentIndex(chosen)
        self.tabs.blockSignals(False)
        self.tabs.setVisible(bool(self._reading and offered))
        self._hint.setVisible(not self._reading)
        spare = room - sum(heights[: min(fixed, 3)]) - px(_TABS) * bool(offered)
        self.histogram.setFixedHeight(min(max(spare - 8, px(_HISTOGRAM)), px(200)))
