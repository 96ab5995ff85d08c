"""The worst error against the total loops. Clicking or dragging on it sets the loops."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QHideEvent, QMouseEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.app.engine.messages import Curve, Frame
from ulpscope.gpu.checks.validate import MAX_TOTAL_LOOPS
from ulpscope.gpu.formats import Array
from ulpscope.gpu.parameters import AUTO
from ulpscope.gpu.text import brief
from ulpscope.gui.widgets.basic import column, small_font
from ulpscope.gui.widgets.numbering import decade_label
from ulpscope.gui.widgets.plot import Marker, Numbering, Plot, pen, wash
from ulpscope.gui.widgets.theme import THEME, follow_theme
from ulpscope.gui.widgets.throttle import Throttle

_FEWEST_DECADES = 6
_REST = 0.06  # seconds between changes
_SNAP_PIXELS, _TICK_PIXELS, _LETTER_PIXELS = 5, 52, 8


def _height(ulps: Array | float) -> Array:
    """Logarithmic, yet with a place for 0."""
    return np.asarray(np.log10(1 + 9 * np.minimum(ulps, 1e300)))


def _only_observed(curve: Curve) -> bool:
    """Whether the first loss is one of the runs themselves, where the scan that the line shows had none."""
    found, so_far = curve.threshold, curve.ulps[curve.loops <= curve.total_loops]
    return (
        found.first_loss_loops == curve.total_loops and so_far.size > 0 and bool(so_far.max() <= found.tolerance_ulps)
    )


class CurvePlot(QWidget):
    total_loops_requested = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.plot = plot = Plot(
            "Error against loops", "Click or drag to set the loops. Near a marker, it snaps. The right button pans.", 66
        )
        plot.setCursor(Qt.CursorShape.PointingHandCursor)
        plot.drag_buttons = Qt.MouseButton.RightButton
        plot.number_axis("bottom", Numbering.logarithmic(whole=True))
        plot.number_axis("left", Numbering.ulps())
        plot.viewport().installEventFilter(self)
        plot.name_axis("left", "worst error, ULP")
        plot.name_axis("bottom", "total loops")
        self._proved, self._unscanned = (pg.LinearRegionItem((0, 0), pen=pg.mkPen(None), movable=False) for _ in "ab")
        self.line = pg.PlotCurveItem(fillLevel=0, antialias=True)
        heights = {"first loss": 0.9, "stalls": 0.72, "overflows": 0.54, "now": 0.45}
        self.markers = {name: Marker(height) for name, height in heights.items()}
        self.markers["now"].setSpan(0, 0.8)  # below the top row of words
        self._captions = [pg.TextItem(anchor=(x, 0)) for x in (0, 1)]
        for item in (self._proved, self._unscanned, self.line, *self._captions, *self.markers.values()):
            plot.addItem(item)
        for name, marker in self.markers.items():
            marker.setZValue(heights[name])
            marker.hide()
        self._landmarks: list[int] = []
        self._decades, self._dragging = _FEWEST_DECADES, False
        self._frame: Frame | None = None
        self._throttle = Throttle(self, self._draw, _REST)
        self._drawn: object = None  # all that the line, the bands and the axes depend on
        self.setLayout(column(plot, margin=4))
        plot.hide()
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self._proved.setBrush(wash(THEME.good, 26))
        self._unscanned.setBrush(wash(THEME.window, 130))
        self.line.setPen(pen(THEME.warning, 2))
        self.line.setBrush(wash(THEME.warning, 36))
        for name, marker in self.markers.items():
            marker.restyle({"first loss": THEME.warning, "now": THEME.text}.get(name, THEME.bad), dashed=name != "now")
        for caption, colour in zip(self._captions, (THEME.good, THEME.muted), strict=True):
            caption.setColor(colour)
            caption.setFont(small_font(12))

    def showEvent(self, event: QShowEvent) -> None:
        self._throttle.ask()

    def hideEvent(self, event: QHideEvent) -> None:
        self.plot.hide()  # until it is drawn again, or it would come back with an old curve and hold up the maps

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._throttle.ask()

    @staticmethod
    def applies(frame: Frame) -> bool:
        return frame.has_terms

    def show_frame(self, frame: Frame) -> None:
        self._frame = frame
        if self.isVisible():
            self._throttle.now() if self._dragging else self._throttle.ask()

    def _draw(self) -> None:
        self.plot.show()
        if not (frame := self._frame) or not (curve := frame.curve):
            return
        found, total = curve.threshold, curve.total_loops
        loops = dict(
            zip(self.markers, (found.first_loss_loops, found.stall_loops, found.overflow_loops, total), strict=True)
        )
        self._landmarks = [count for name, count in loops.items() if count and name != "now"]
        if not self._dragging:  # the axis must not move under the pointer
            furthest = max(total, found.scanned_loops or 1, *self._landmarks)
            self._decades = max(math.ceil(math.log10(furthest) + 0.3), _FEWEST_DECADES)
        room = self.width() / THEME.scale
        if (drawn := (found, self._decades, room, curve.loops.tobytes(), curve.ulps.tobytes())) != self._drawn:
            self._drawn = drawn
            self._draw_line(curve, room)
        for name, count in loops.items():
            beyond = f" (> {brief(found.tolerance_ulps)} ULP)" if name == "first loss" and found.tolerance_ulps else ""
            beyond += ", in your runs" * (name == "first loss" and not frame.experiment and _only_observed(curve))
            rescales = name == "overflows" and frame.report.experiment.get("settings", {}).get("scale") == AUTO
            words = f"{name}{' at this scale' * rescales}: {count or 0:,}{beyond}"
            x = math.log10(count or 1)
            crowded = (room - 80) * (1 - x / (self._decades * 1.05)) < _LETTER_PIXELS * len(words)
            self.markers[name].place(x if count else None, words, to_the_left=crowded)

    def _draw_line(self, curve: Curve, room: float) -> None:
        """`room` is the width in pixels of ordinary type."""
        found, right = curve.threshold, self._decades * 1.05
        shown = curve.loops <= 10.0**right
        x, ulps = np.log10(curve.loops[shown]), curve.ulps[shown]
        if found.scanned_loops is None:
            x, ulps = np.array([0, right]), np.zeros(2)
        finite = np.isfinite(ulps)
        decades = math.ceil(math.log10(max(ulps[finite].max(initial=0), 10)))
        top = float(_height(10.0 ** min(decades, 300))) * 1.25
        self.line.setData(x, np.where(finite, _height(ulps), top))
        self.plot.set_range((0, right), (-0.03 * top, top))
        heights = [
            (float(_height(10.0**d)), decade_label(d)) for d in range(0, min(decades, 300) + 1, decades // 5 + 1)
        ]
        heights = [tick for tick in heights if 0.1 * top < tick[0] < (top if finite.all() else 0.8 * top)]
        self.plot.set_ticks("left", [(0, "0"), *heights, *([] if finite.all() else [(top * 0.97, "inf")])])
        every = math.ceil(self._decades * _TICK_PIXELS / max(room - 80, _TICK_PIXELS))
        self.plot.set_ticks("bottom", [(d, decade_label(d)) for d in range(0, self._decades + 1, every)])

        proved = right if found.scanned_loops is None else math.log10(found.guaranteed_loops or 1)
        known = max(x.max(initial=0), math.log10(found.scanned_loops or 1))
        self._proved.setRegion((0, proved))
        self._unscanned.setRegion((known, right))
        promise = (
            "no add rounds,\nat any loop count"
            if found.scanned_loops is None
            else f"exact in any order\nup to {found.guaranteed_loops or 0:,}"
        )
        band = (room - 80) * proved / right
        self._captions[0].setText(promise.replace("\n", " ") if band > 520 else promise if band > 125 else "")
        self._captions[0].setPos(0, top if band > 520 else 0.75 * top)
        self._captions[1].setText("not scanned" if (room - 80) * (1 - known / right) > 90 else "")
        self._captions[1].setPos(right, 0.2 * top)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent):
            self._dragging = bool(event.buttons() & Qt.MouseButton.LeftButton)
            if self._dragging and event.type() != QEvent.Type.MouseButtonDblClick:
                box = self.plot.getViewBox()
                x = box.mapSceneToView(self.plot.mapToScene(event.position().toPoint())).x()
                near = [
                    count
                    for count in self._landmarks
                    if abs(math.log10(count) - x) < _SNAP_PIXELS * box.viewPixelSize()[0]
                ]
                wanted = round(float(f"{10 ** min(max(x, 0), self._decades):.{6 if self.plot.zoom else 3}g}"))
                self.total_loops_requested.emit(near[0] if near else min(wanted, MAX_TOTAL_LOOPS))
        return False
