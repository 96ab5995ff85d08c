"""The worst error against the total loops. Clicking or dragging on it sets the loops."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.engine.messages import Frame
from ulpscope.gpu.experiment import MAX_TOTAL_LOOPS
from ulpscope.gpu.formats import Array
from ulpscope.gpu.parameters import AUTO
from ulpscope.gpu.words import brief
from ulpscope.gui.theme import THEME
from ulpscope.gui.widgets import column, name_axis, small_font, still_plot

_FEWEST_DECADES = 6
_SNAP_PIXELS = 5


def _height(ulps: Array | float) -> Array:
    """Logarithmic, yet with a place for 0."""
    return np.asarray(np.log10(1 + 9 * np.minimum(ulps, 1e300)))


def _decade_label(decade: int) -> str:
    return f"{10**decade:,}" if decade < 5 else f"1e{decade}"


class CurvePlot(QWidget):
    total_loops_wished = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.plot = plot = still_plot()
        plot.setAccessibleName("Error against loops")
        plot.getAxis("left").setWidth(64)
        plot.setCursor(Qt.CursorShape.PointingHandCursor)
        plot.viewport().installEventFilter(self)
        name_axis(plot, "left", "worst error, ULP")
        name_axis(plot, "bottom", "total loops")
        self._proved, self._unscanned = self._band(THEME.good, 26), self._band(THEME.window, 130)
        wash = QColor(THEME.warning)
        wash.setAlpha(36)
        self.line = pg.PlotCurveItem(pen=pg.mkPen(THEME.warning, width=2), fillLevel=0, brush=wash, antialias=True)
        plot.addItem(self.line)
        self.markers = {
            "first loss": self._marker(THEME.warning, 0.9, Qt.PenStyle.DashLine),
            "stalls": self._marker(THEME.bad, 0.72, Qt.PenStyle.DashLine),
            "overflows": self._marker(THEME.bad, 0.54, Qt.PenStyle.DashLine),
            "now": self._marker(THEME.text, 0.36, Qt.PenStyle.SolidLine),
        }
        self._captions = [pg.TextItem(color=colour, anchor=(x, 0)) for colour, x in ((THEME.good, 0), (THEME.muted, 1))]
        for caption in self._captions:
            caption.setFont(small_font(12))
            plot.addItem(caption)
        self._landmarks: list[int] = []
        self._decades, self._dragging = _FEWEST_DECADES, False
        self.setLayout(column(plot, margin=4))

    def _band(self, colour: str, alpha: int) -> pg.LinearRegionItem:
        brush = QColor(colour)
        brush.setAlpha(alpha)
        band = pg.LinearRegionItem((0, 0), brush=brush, pen=pg.mkPen(None), movable=False)
        self.plot.addItem(band)
        return band

    def _marker(self, colour: str, height: float, style: Qt.PenStyle) -> pg.InfiniteLine:
        veil = QColor(THEME.card)
        veil.setAlpha(150)
        options = {"position": height, "color": colour, "fill": veil, "anchors": [(0, 0.5), (1, 0.5)]}
        marker = pg.InfiniteLine(pen=pg.mkPen(colour, style=style), label="", labelOpts=options)
        marker.label.setFont(small_font(12))
        marker.setZValue(height)
        marker.hide()
        self.plot.addItem(marker)
        return marker

    def show_frame(self, frame: Frame) -> None:
        if not (curve := frame.curve):
            return
        found, total = curve.threshold, curve.total_loops
        loops = dict(
            zip(self.markers, (found.first_loss_loops, found.stall_loops, found.overflow_loops, total), strict=True)
        )
        self._landmarks = [count for name, count in loops.items() if count and name != "now"]
        if not self._dragging:  # the axis must not move under the pointer
            furthest = max(total, found.scanned_loops or 1, *self._landmarks)
            self._decades = max(math.ceil(math.log10(furthest) + 0.3), _FEWEST_DECADES)
        right = self._decades * 1.03

        shown = curve.loops <= 10.0**right
        x, ulps = np.log10(curve.loops[shown]), curve.ulps[shown]
        if found.scanned_loops is None:
            x, ulps = np.array([0, right]), np.zeros(2)
        finite = np.isfinite(ulps)
        decades = math.ceil(math.log10(max(ulps[finite].max(initial=0), 10)))
        top = float(_height(10.0 ** min(decades, 300))) * 1.12
        self.line.setData(x, np.where(finite, _height(ulps), top))
        self.plot.setRange(xRange=(0, right), yRange=(-0.03 * top, top), padding=0)
        heights = [
            (float(_height(10.0**d)), _decade_label(d)) for d in range(0, min(decades, 300) + 1, decades // 5 + 1)
        ]
        heights = [tick for tick in heights if 0.1 * top < tick[0] < (top if finite.all() else 0.8 * top)]
        self.plot.getAxis("left").setTicks([[(0, "0"), *heights, *([] if finite.all() else [(top * 0.97, "inf")])]])
        self.plot.getAxis("bottom").setTicks([[(d, _decade_label(d)) for d in range(self._decades + 1)]])

        for name, count in loops.items():
            marker = self.markers[name]
            marker.setVisible(bool(count))
            if count:
                marker.setPos(math.log10(count))
                beyond = (
                    f" (> {brief(found.tolerance_ulps)} ULP)" if name == "first loss" and found.tolerance_ulps else ""
                )
                rescales = name == "overflows" and frame.report.experiment.get("settings", {}).get("scale") == AUTO
                marker.label.setFormat(f"{name}{' at this scale' * rescales}: {count:,}{beyond}")
        proved = right if found.scanned_loops is None else math.log10(found.guaranteed_loops or 1)
        known = max(x.max(initial=0), math.log10(found.scanned_loops or 1))
        self._proved.setRegion((0, proved))
        self._unscanned.setRegion((known, right))
        promise = (
            "no add rounds, at any loop count"
            if found.scanned_loops is None
            else f"exact in any order up to {found.guaranteed_loops or 0:,}"
        )
        self._captions[0].setText(promise if proved > 0.3 * right else "")
        self._captions[0].setPos(0, top)
        self._captions[1].setText("not scanned" if known < 0.85 * right else "")
        self._captions[1].setPos(right, 0.2 * top)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent):
            self._dragging = bool(event.buttons() & Qt.MouseButton.LeftButton)
            if self._dragging:
                box = self.plot.getViewBox()
                x = box.mapSceneToView(self.plot.mapToScene(event.position().toPoint())).x()
                near = [
                    count
                    for count in self._landmarks
                    if abs(math.log10(count) - x) < _SNAP_PIXELS * box.viewPixelSize()[0]
                ]
                wanted = round(float(f"{10 ** min(max(x, 0), self._decades):.3g}"))
                self.total_loops_wished.emit(near[0] if near else min(wanted, MAX_TOTAL_LOOPS))
        return False
