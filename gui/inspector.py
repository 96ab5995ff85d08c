"""The pinned element: its numbers in full, its bits, and its values over the runs."""

import textwrap

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QLabel

from ulpscope.gpu.analysis.reading import Reading
from ulpscope.gui.bits import Bits
from ulpscope.gui.histogram import HistogramView
from ulpscope.gui.widgets import Card, column, holding, label, row

_DIGITS_PER_LINE = 24


class Inspector(Card):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(304)
        self.place, self._flat = label("Inspector", "title"), label(role="muted")
        self._hint = label(
            "Click a cell to pin it here.\n\nF jumps to the first wrong element, and W to the worst.\n\n"
            "Scroll to zoom, drag to pan, and double-click to see everything.",
            "muted",
            wrap=True,
        )
        self._form = QFormLayout(verticalSpacing=4, horizontalSpacing=10)
        self._rows: dict[str, QLabel] = {}
        self.bits, self.histogram = Bits(), HistogramView(large=False)
        self.histogram.setFixedHeight(168)
        self._details = holding(column(self._form, label("BITS", "section"), self.bits, self.histogram))
        self._details.hide()
        self.scroll_through(
            column(row(self.place, None, self._flat), self._hint, self._details, None, margin=12, spacing=8)
        )

    def text(self, name: str) -> str:
        return self._rows[name].text().replace("\n", "")

    def show_reading(self, reading: Reading | None) -> None:
        self._hint.setVisible(not reading)
        self._details.setVisible(bool(reading))
        self.place.setText(reading.place if reading else "Inspector")
        self._flat.setText(f"element {reading.element}" if reading else "")
        if not reading:
            return
        entries = reading.numbers | reading.facts
        if list(entries) != list(self._rows):
            while self._form.rowCount():
                self._form.removeRow(0)
            self._rows = {name: label(role="digits") for name in entries}
            for name, field in self._rows.items():
                field.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
                self._form.addRow(label(name, "muted"), field)
        for name, text in entries.items():
            self._rows[name].setText(textwrap.fill(text, _DIGITS_PER_LINE, break_on_hyphens=False))
        self.bits.show_reading(reading)
        self.histogram.show_histogram(reading.histogram)
