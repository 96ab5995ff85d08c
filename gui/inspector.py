"""The pinned element: its numbers in full, its bits, and its values over the runs."""

import textwrap

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QFormLayout, QLabel, QTabBar

from ulpscope.gpu.analysis.reading import Reading
from ulpscope.gui.bits import Bits
from ulpscope.gui.histogram import HistogramView
from ulpscope.gui.theme import follow_theme, px
from ulpscope.gui.widgets import Card, ElidedLabel, column, explained, holding, label, row

_DIGITS_PER_LINE = 24
_WIDTH, _LINE, _HEADER, _TABS, _HISTOGRAM = 304, 15, 62, 36, 150  # pixels
_REST_MS = 100  # between changes; digits that change any faster cannot be read


class Inspector(Card):
    """Where the three parts do not all fit, tabs choose among those that do not."""

    def __init__(self) -> None:
        super().__init__()
        self.place, self._flat = ElidedLabel("title"), ElidedLabel("muted")
        self._hint = label(
            "Click a cell to pin it here.\n\nF jumps to the first wrong element, and W to the worst.\n\n"
            "Scroll to zoom, drag to pan, and double-click to see everything.",
            "muted",
            wrap=True,
        )
        self._form = QFormLayout(verticalSpacing=3, horizontalSpacing=10)
        self._rows: dict[str, QLabel] = {}
        self._reading: Reading | None = None
        self._with_histogram, self._owed = True, False
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._rest.timeout.connect(lambda: self._draw() if self._owed else None)
        self.bits, self.histogram = Bits(), HistogramView(large=False)
        self._parts = [holding(column(self._form)), self.bits, self.histogram]
        self.tabs = explained(QTabBar(drawBase=False), "Part of the inspector", "What does not all fit at once.")
        for title in ("Numbers", "Bits", "Over runs"):
            self.tabs.addTab(title)
        self._chosen = 0  # by the user
        self.tabs.currentChanged.connect(self._choose)
        self._body = column(*self._parts, spacing=8)
        self.scroll_through(
            column(row(self.place, None, self._flat), self._hint, self._body, None, margin=12, spacing=6)
        )
        self._body.insertWidget(0, self.tabs)
        self._fitted: object = None
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.setFixedWidth(px(_WIDTH))
        self._draw()

    def text(self, name: str) -> str:
        return self._rows[name].text().replace("\n", "")

    def show_reading(self, reading: Reading | None, with_histogram: bool, streaming: bool) -> None:
        """While frames stream, it rests between changes and then catches up."""
        moved = (reading and reading.element) != (self._reading and self._reading.element)
        self._reading, self._with_histogram, self._owed = reading, with_histogram, True
        if self.isVisible() and (moved or not (streaming and self._rest.isActive())):
            self._draw()

    def showEvent(self, event: QShowEvent) -> None:
        self._draw()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _draw(self) -> None:
        reading, self._owed = self._reading, False
        self._rest.start()
        self.place.setText(reading.place if reading else "Inspector")
        self._flat.setText(f"element {reading.element}" if reading else "")
        if reading:
            self._write(reading.numbers | reading.facts)
            self.bits.show_reading(reading)
            self.histogram.show_histogram(reading.histogram)
        self._fit()

    def _write(self, entries: dict[str, str]) -> None:
        if list(entries) != list(self._rows):
            while self._form.rowCount():
                self._form.removeRow(0)
            self._rows = {name: label(role="digits") for name in entries}
            for name, field in self._rows.items():
                field.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
                self._form.addRow(label(name, "muted"), field)
        for name, text in entries.items():
            lines = textwrap.wrap(text, _DIGITS_PER_LINE, break_on_hyphens=False) or [""]
            self._rows[name].setFixedSize(px(180), px(_LINE) * len(lines) + 1)  # so new digits need no new layout
            self._rows[name].setText("\n".join(lines))

    def _choose(self, part: int) -> None:
        self._chosen = part
        self._fit()

    def _fit(self) -> None:
        numbers = sum(field.maximumHeight() + 3 for field in self._rows.values())
        heights = [numbers, self.bits.minimumHeight() + 8, px(_HISTOGRAM + 8) * self._with_histogram]
        room = self.height() - px(_HEADER)
        state = (bool(self._reading), heights, room, self._chosen)
        if state == self._fitted:
            return
        self._fitted = state
        fixed = 3 if sum(heights) <= room else 1 if heights[0] + max(heights[1:]) + px(_TABS) <= room else 0
        offered = [number for number, height in enumerate(heights) if number >= fixed and height]
        chosen = self._chosen if self._chosen in offered else min(offered, default=-1)
        self.tabs.blockSignals(True)
        self._body.removeWidget(self.tabs)
        self._body.insertWidget(min(fixed, 1), self.tabs)
        for number, part in enumerate(self._parts):
            self.tabs.setTabVisible(number, number in offered)
            part.setVisible(bool(self._reading and heights[number] and (number < fixed or number == chosen)))
        self.tabs.setCurrentIndex(chosen)
        self.tabs.blockSignals(False)
        self.tabs.setVisible(bool(self._reading and offered))
        self._hint.setVisible(not self._reading)
        spare = room - sum(heights[:2]) if fixed == 3 else room - heights[0] * fixed - px(_TABS)
        self.histogram.setFixedHeight(min(max(spare - 8, px(_HISTOGRAM - 20)), px(200)))
