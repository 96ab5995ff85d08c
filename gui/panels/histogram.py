"""One element's values over the runs, against the exact answer."""

from decimal import Decimal

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.analysis.maps.element import Histogram, shortened
from ulpscope.gpu.text import brief
from ulpscope.gui.widgets.basic import Card, ElidedLabel, column, row
from ulpscope.gui.widgets.plot import Marker, Numbering, Plot
from ulpscope.gui.widgets.theme import THEME, follow_theme, px


class HistogramView(Card):
    def __init__(self, large: bool) -> None:
        super().__init__()
        self._large = large
        self._histogram: Histogram | None = None
        self._drawn: object = None
        self.title = ElidedLabel("title" if large else "section")
        text = "How often each result came up. Several bars mean that it varies from run to run."
        self.plot = plot = Plot("Results over the runs", text, 48 if large else 32)
        if large:
            plot.name_axis("left", "runs")
        plot.setAntialiasing(False)  # bars and one upright line are sharper and quicker without
        self.bars, self.exact = pg.BarGraphItem(x=[0], height=[0], width=1, pen=pg.mkPen(None)), Marker(0.93)
        plot.addItem(self.bars)
        plot.addItem(self.exact)
        self._header = row(self.title, None)
        self.setLayout(column(self._header, plot, margin=12 if large else 0))
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.plot.setMinimumHeight(px(100))
        self.bars.setOpts(brush=THEME.accent)
        self.exact.restyle(THEME.good, 2, pixels=14 if self._large else 11)

    def adopt(self, widget: QWidget) -> None:
        if widget.parent() is not self:
            self._header.addWidget(widget)
        widget.show()

    def showEvent(self, event: QShowEvent) -> None:
        if self._histogram:
            self.show_histogram(self._histogram)

    def show_histogram(self, histogram: Histogram) -> None:
        self._histogram = histogram
        drawn = [part.tobytes() if isinstance(part, np.ndarray) else part for part in vars(histogram).values()]
        if self.isVisible() and drawn != self._drawn:
            self._drawn = drawn
            self._draw(histogram)

    def _draw(self, histogram: Histogram) -> None:
        self.title.setText(f"Results over {histogram.caption}" if self._large else f"OVER {histogram.caption.upper()}")
        centres, width = histogram.centres, histogram.width
        edges = [*(centres - width), *(centres + width), *([0.0] if histogram.basis or not len(centres) else [])]
        low, high = min(edges), max(edges)
        # Drawn from 0 to 1 or thereabouts, since Qt's transforms cannot span float64's range.
        unit = (high - low) or 1.0
        self.bars.setOpts(
            x=(centres - low) / unit if len(centres) else [0],
            height=np.maximum(histogram.counts, histogram.counts.max(initial=0) / 40) if len(centres) else [0],
            width=max(0.86 * width / unit, 0.012),
        )
        apart = Decimal(histogram.origin.replace(",", "")).adjusted() - Decimal(width).adjusted() + 2  # tells the bars
        origin = shortened(histogram.origin, min(max(apart, 6), 18))
        words = f"{histogram.basis}: {origin}" if self._large else histogram.basis.partition(" ")[0]
        self.exact.place(-low / unit if histogram.basis else None, words)
        tallest = int(histogram.counts.max(initial=1))
        self.plot.set_range((-0.1, 1.1), (0, tallest * 1.22))
        self.plot.set_ticks("left", [(count, str(count)) for count in {0, tallest // 2, tallest}])
        self.plot.number_axis("left", Numbering.linear(whole=True))
        self.plot.number_axis("bottom", Numbering.linear(low, unit))
        step = _round_step(unit / (8 if self._large else 2.5))
        ticks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0
        self.plot.set_ticks("bottom", [((tick - low) / unit, brief(tick, 3)) for tick in ticks])
        self.plot.name_axis("bottom", f"result − {histogram.basis or origin}".replace("− -", "+ "))


def _round_step(size: float) -> float:
    decade = 10.0 ** np.floor(np.log10(max(size, 1e-320)))
    return float(decade * min((1, 2, 5, 10), key=lambda step: abs(np.log(step * decade / max(size, 1e-320)))))
