"""One element's values over the runs, against the exact answer."""

from decimal import Decimal

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.analysis.reading import Histogram
from ulpscope.gpu.words import brief
from ulpscope.gui.theme import THEME
from ulpscope.gui.widgets import Card, ElidedLabel, column, name_axis, row, small_font, still_plot


class HistogramView(Card):
    def __init__(self, large: bool) -> None:
        super().__init__()
        self._large = large
        self.title = ElidedLabel("title" if large else "section")
        self.plot = plot = still_plot()
        plot.setMinimumHeight(140)
        plot.getAxis("left").setStyle(maxTickLevel=0)
        plot.getAxis("left").setWidth(48 if large else 28)
        if large:
            name_axis(plot, "left", "runs")
        self.bars = pg.BarGraphItem(x=[0], height=[0], width=1, brush=THEME.accent, pen=pg.mkPen(None))
        options = {"position": 0.93, "color": THEME.good, "anchors": [(0, 0.5), (1, 0.5)]}
        pen = pg.mkPen(THEME.good, width=2, style=Qt.PenStyle.DashLine)
        self.exact = pg.InfiniteLine(0, pen=pen, label="exact", labelOpts=options)
        self.exact.label.setFont(small_font(14 if large else 11))
        plot.addItem(self.bars)
        plot.addItem(self.exact)
        self._header = row(self.title, None)
        self.setLayout(column(self._header, plot, margin=12 if large else 0))

    def adopt(self, widget: QWidget) -> None:
        if widget.parent() is not self:
            self._header.addWidget(widget)
        widget.show()

    def show_histogram(self, histogram: Histogram) -> None:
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
        self.exact.setVisible(bool(histogram.basis))
        self.exact.setPos(-low / unit if histogram.basis else 0)
        room = 40 if self._large else 16
        origin = histogram.origin if len(histogram.origin) <= room else f"{Decimal(histogram.origin):.{room - 6}g}…"
        self.exact.label.setFormat(f"{histogram.basis}: {origin}" if self._large else histogram.basis.partition(" ")[0])
        tallest = int(histogram.counts.max(initial=1))
        self.plot.setRange(xRange=(-0.1, 1.1), yRange=(0, tallest * 1.22), padding=0)
        self.plot.getAxis("left").setTicks([[(count, str(count)) for count in {0, tallest // 2, tallest}]])
        step = _round_step(unit / (8 if self._large else 2.5))
        ticks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0
        self.plot.getAxis("bottom").setTicks([[((tick - low) / unit, brief(tick, 3)) for tick in ticks]])
        name_axis(self.plot, "bottom", f"result − {histogram.basis or origin}".replace("− -", "+ "))


def _round_step(size: float) -> float:
    decade = 10.0 ** np.floor(np.log10(max(size, 1e-320)))
    return float(decade * min((1, 2, 5, 10), key=lambda step: abs(np.log(step * decade / max(size, 1e-320)))))
