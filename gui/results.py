"""Everything that shows a frame, and the view that the user has chosen of it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QSplitter, QStackedWidget, QTabWidget

from ulpscope.gpu.analysis.maps import MISSING_ADDS
from ulpscope.gpu.engine.messages import Frame, View
from ulpscope.gui.axes import AxisBar
from ulpscope.gui.board import BoardView
from ulpscope.gui.curve import CurvePlot
from ulpscope.gui.histogram import HistogramView
from ulpscope.gui.history import HistoryView
from ulpscope.gui.index_plot import IndexPlot
from ulpscope.gui.inspector import Inspector
from ulpscope.gui.map_grid import MapGrid
from ulpscope.gui.run_strip import RunStrip
from ulpscope.gui.widgets import Card, column, explained, holding, row

_PLOT_HEIGHT, _TALL_HEIGHT = 195, 325


class Results(QSplitter):
    view_changed = Signal(object)
    remarked = Signal(str)
    trace_wished = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.view = View()
        self._frame: Frame | None = None
        self._other_run = 1
        self._revealing, self._fresh = False, True
        self.axes, self.strip, self.maps = AxisBar(), RunStrip(), MapGrid()
        self.histogram, self.inspector = HistogramView(large=True), Inspector()
        self.curve, self.index_plot, self.board = CurvePlot(), IndexPlot(), BoardView()
        self.history = HistoryView()
        self._traced: tuple[int, str, int] | None = None  # the request, the output and the element
        self.jump = explained(
            QPushButton("Go to first loss"), "Go to first loss", "Set the loops to the threshold (T)."
        )
        self._stage = QStackedWidget()
        self._stage.addWidget(self.maps)
        self._stage.addWidget(self.histogram)
        self.tabs = QTabWidget()
        for page, title in (
            (self.curve, "Error against loops"),
            (self.index_plot, "Against index"),
            (self.board, "Strategies"),
            (self.history, "Add history"),
        ):
            self.tabs.addTab(page, title)
        self.tabs.setTabVisible(1, False)
        self.tabs.setCornerWidget(self.jump)
        self._lower = Card()
        self._lower.setLayout(column(self.tabs, margin=5))
        self.strip.hide()
        self.setOrientation(Qt.Orientation.Vertical)
        self.setHandleWidth(8)
        self.setChildrenCollapsible(False)
        self.addWidget(holding(row(column(self.axes, self._stage, self.strip), self.inspector, spacing=8)))
        self.addWidget(self._lower)
        self.setStretchFactor(0, 1)
        self.setSizes([600, _PLOT_HEIGHT])

        for panel in (self.axes, self.maps, self.index_plot):
            panel.wished.connect(self.look)
        self.strip.chosen.connect(self.show_run)
        self.tabs.currentChanged.connect(self._fit_tab)
        self.tabs.currentChanged.connect(lambda: self._follow_pin())
        self.history.trace_wished.connect(lambda: self._follow_pin(again=True))

    def look(self, changes: dict[str, Any]) -> None:
        if "output" in changes:
            changes = {"pinned": None, "position": (), "axes": None, "run": None, **changes}
            self._fresh = True
        if (view := replace(self.view, **changes)) != self.view:
            self.view = view
            self.view_changed.emit(view)

    def start_afresh(self) -> None:
        """Forget what made sense only for the previous subject."""
        self.maps.reset_controls()
        self.look({"output": "", "modes": View().modes})

    def show_missing_adds(self, wanted: bool) -> None:
        result, _, *rest = self.view.modes
        self.look({"modes": (result, MISSING_ADDS if wanted else "", *rest)})

    def show_run(self, number: int) -> None:
        if self._frame and number != (shown := self.view.run or self._frame.run):
            self._other_run = shown
        self.look({"run": number})

    def flip(self) -> None:
        """Between the run in view and the one before it in view; at first, run 1."""
        if frame := self._frame:
            shown, other = self.view.run or frame.run, min(self._other_run, frame.runs)
            self.show_run(other if other != shown else shown % max(frame.runs, 1) + 1)

    def pin_wrong(self, first: bool) -> None:
        """With nothing to judge against, varying elements stand in for wrong ones."""
        if not (frame := self._frame):
            return
        output = frame.report.outputs[frame.output]
        wrong, varying = (
            (output.first_wrong, output.first_varying) if first else (output.worst_wrong, output.worst_varying)
        )
        if (element := wrong if output.basis else varying) is None:
            self.remarked.emit("No element is wrong." if output.basis else "No element varies.")
            return
        self._revealing = True
        self.look({"pinned": element, "position": tuple(map(int, np.unravel_index(element, frame.shape)))})

    def show_frame(self, frame: Frame, current: bool) -> None:
        self._frame, output = frame, frame.report.outputs[frame.output]
        single = frame.pinned if math.prod(frame.shape) == 1 and frame.maps[1].mode != MISSING_ADDS else None
        self.maps.stand_in = self.histogram if single else None
        for panel in (self.axes, self.strip, self.maps, self.curve, self.index_plot):
            panel.show_frame(frame)
        self._stage.setCurrentWidget(self.histogram if single else self.maps)
        if single:
            self.histogram.show_histogram(single.histogram)
        self.inspector.show_reading(frame.pinned)
        self.inspector.histogram.setVisible(not single)
        self.strip.setVisible(bool(frame.inquiry) or frame.view.run is not None)
        self._offer_tabs(frame)
        if current:
            self._follow_pin()
        if self._revealing and frame.view.pinned == self.view.pinned and frame.pinned_cell:
            self._revealing = False
            self.maps.reveal(frame.pinned_cell)
        if self._fresh and current and frame.view.output == self.view.output and output.findings:
            # Once, so that the inspector starts with something to see
            self._fresh = False
            if self.view.pinned is None and (output.wrong or (output.varying and not output.basis)):
                self.pin_wrong(first=False)
            if output.outlier_runs and self.view.run is None:
                self.show_run(output.outlier_runs[0])

    def _offer_tabs(self, frame: Frame) -> None:
        has_terms = frame.has_terms
        offered = (has_terms, bool(frame.series), has_terms, has_terms or bool(frame.inquiry and frame.inquiry.kernel))
        if offered != tuple(map(self.tabs.isTabVisible, range(len(offered)))):
            keep = self.tabs.currentIndex()
            for number, shown in enumerate(offered):
                self.tabs.setTabVisible(number, shown)
            if any(offered):
                self.tabs.setCurrentIndex(keep if offered[keep] else offered.index(True))
        self._lower.setVisible(any(offered))
        of = f"of {frame.curve.output} " if frame.curve and len(frame.report.outputs) > 1 else ""
        self.tabs.setTabText(0, f"Error {of}against loops".replace("&", "&&"))
        self.jump.setVisible(bool(frame.request or (frame.inquiry and frame.inquiry.kernel)))
        self.jump.setEnabled(bool(frame.curve and frame.curve.threshold.first_loss_loops))
        self.board.use.setVisible(bool(frame.request))

    def _follow_pin(self, again: bool = False) -> None:
        """Tracing costs two runs, so it is done only while the history is in view."""
        frame = self._frame
        if not frame or self.tabs.currentWidget() is not self.history:
            return
        wanted = (frame.number, frame.output, frame.pinned.element) if frame.pinned else None
        if not wanted:
            self.history.show_message("Click a cell to see every add that made it.")
        elif again or wanted != self._traced:
            self.history.caption.setText("Tracing…")
            self.trace_wished.emit(wanted[2])
        self._traced = wanted

    def _fit_tab(self) -> None:
        height = _TALL_HEIGHT if self.tabs.currentWidget() in (self.board, self.history) else _PLOT_HEIGHT
        self.setSizes([sum(self.sizes()) - height, height])
