"""The maps, the plots and the inspector, and the commands that change the view."""

import math
from typing import Any

import numpy as np
from msgspec.structs import asdict
from PySide6.QtCore import QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtWidgets import QSizePolicy, QStackedWidget

from ulpscope.gpu.analysis.maps.history import Steps, Traced
from ulpscope.gpu.analysis.maps.layers import ABSOLUTE, MISSING_ADDS, OVER_ALLOWANCE
from ulpscope.gpu.analysis.maps.plane import axes_across
from ulpscope.gpu.analysis.maps.writes import WritePage
from ulpscope.gpu.analysis.verdict.findings import Finding
from ulpscope.gpu.app.engine.messages import Frame, ReadElement, ReadWrites, RecordHistory, Seek, ToWindow, View
from ulpscope.gpu.app.tour.script import Focus
from ulpscope.gui.maps.axes import AxisBar
from ulpscope.gui.maps.map_grid import MapGrid
from ulpscope.gui.maps.run_strip import RunStrip
from ulpscope.gui.panels.arrangement import Arrangement
from ulpscope.gui.panels.board import BoardView
from ulpscope.gui.panels.curve import CurvePlot
from ulpscope.gui.panels.distribution import DistributionView
from ulpscope.gui.panels.drawer import BuiltWhenShown, Drawer, Page
from ulpscope.gui.panels.histogram import HistogramView
from ulpscope.gui.panels.history import HistoryView
from ulpscope.gui.panels.index_plot import IndexPlot
from ulpscope.gui.panels.inspector import Inspector
from ulpscope.gui.panels.parameter_sweep import SweepView
from ulpscope.gui.panels.source import SourceView
from ulpscope.gui.panels.trace import TraceView
from ulpscope.gui.panels.writes import WritesView
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import column, holding, short


class Results(QObject):
    message_requested = Signal(object)  # for the engine

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self._state = state
        self._other_run = 1
        self._restoring: View | None = None  # its zoom waits for a frame of its plane
        self._revealing, self._fresh = False, True
        self._first_pin: int | None = None
        self._worst_run: int | None = None  # while that is in view without being chosen
        self.axes, self.strip, self.maps = AxisBar(), RunStrip(), MapGrid()
        self.histogram, self.inspector = HistogramView(large=True), Inspector(state)
        self.curve, self.index_plot, self.board = CurvePlot(), BuiltWhenShown(IndexPlot), BoardView()
        self.history, self.writes, self.source = HistoryView(), WritesView(), SourceView(state)
        self._traced: tuple[int, str, int] | None = None  # the request, the output and the element
        self.sweep, self.distribution = SweepView(state), BuiltWhenShown(DistributionView)
        self.steps = TraceView(state)
        self._stage = QStackedWidget()
        self._stage.addWidget(self.maps)
        self._stage.addWidget(self.histogram)
        self._stage.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.drawer = Drawer(
            self,
            [
                Page("curve", "Error against loops", self.curve),
                Page("steps", "Error against depth", self.steps),
                Page("distribution", "Actual against expected", self.distribution),
                Page("index", "Against index", self.index_plot),
                Page("strategies", "Strategies", self.board, large=True),
                Page("history", "Add history", self.history, large=True),
                Page("writes", "Writes", self.writes, large=True),
                Page("sweep", "Sweep a parameter", self.sweep, large=True),
                Page("source", "Source", self.source, large=True),
            ],
        )
        self._maps_column = column(self.axes, self._stage, self.strip, spacing=4)
        self.widget = Arrangement(self.maps, holding(self._maps_column), self.drawer, self.inspector)
        self.strip.hide()

        pages: list[Any] = [page.widget for page in self.drawer.pages]
        self._frame_panels: list[Any] = [
            self.axes,
            self.strip,
            self.maps,
            *(page for page in pages if hasattr(page, "show_frame")),
        ]
        for panel in (self.axes, self.maps, *pages):
            if hasattr(panel, "view_requested"):
                panel.view_requested.connect(self.look)
        self.strip.chosen.connect(self.show_run)
        self.drawer.changed.connect(self._arrange)
        self.steps.arrived.connect(lambda: self.drawer.open("steps"), Qt.ConnectionType.QueuedConnection)
        self.widget.inspector_button.toggled.connect(self.widget.arrange)
        self.history.trace_requested.connect(lambda: self._follow_pin(again=True))
        self.history.step_requested.connect(lambda step: self.message_requested.emit(Seek(step)))
        self.writes.page_requested.connect(lambda page: self.message_requested.emit(ReadWrites(page)))
        self.maps.hovered.connect(lambda at: self.message_requested.emit(ReadElement(at)) if at >= 0 else None)
        state.frame_changed.connect(lambda frame: self.show_frame(frame, frame.number == state.number))
        self.sweep.message_requested.connect(self.message_requested)
        state.subject_changed.connect(self.start_afresh)
        state.board_changed.connect(self.board.show_board)
        state.replied.connect(self._receive)

    def _receive(self, message: ToWindow) -> None:
        if isinstance(message, Traced):
            self.history.show_traced(message)
            self.writes.show_traced(message)
        elif isinstance(message, WritePage):
            self.writes.show_page(message)
        elif isinstance(message, Steps):
            self.history.show_steps(message)

    def look(self, changes: dict[str, Any]) -> None:
        if "output" in changes:
            changes = {"pinned": None, "position": (), "axes": None, "run": None, **changes}
            self._fresh = True
        if "run" in changes:
            self._worst_run = None
        if "pinned" in changes:
            self._first_pin = None
        self._state.set_view(self._state.view.replace(**changes))

    @property
    def focus(self) -> Focus | None:
        return self.widget.focus

    def set_focus(self, focus: Focus | None, bare: bool) -> None:
        """Show only a part, side by side, or else everything. `bare` leaves the controls out."""
        if (focus, bare) != (self.focus, self.widget.bare):
            self.widget.focus, self.widget.bare = focus, bare
            self.board.set_bare(bare)
            self._arrange()

    def _arrange(self) -> None:
        self.widget.arrange()
        if frame := self._state.frame:
            self.show_frame(frame, current=False)
            self._follow_pin()

    def go_to(self, finding: Finding) -> None:
        """Its region, or else its worst element."""
        if finding.region:
            self.maps.go_to_region(finding.region)
        else:
            self.pin_wrong(first=False)

    def move_pin(self, down: int, across: int) -> None:
        if not (frame := self._state.frame):
            return
        size, pinned = math.prod(frame.shape), self._state.view.pinned
        if frame.axes:
            at = frame.position if pinned is None else np.unravel_index(min(pinned, size - 1), frame.shape)
            place = [int(index) for index in at]
            for axis, step in zip(frame.axes, (down, across), strict=True):
                place[axis] += step
            element = int(np.ravel_multi_index(place, frame.shape, mode="clip"))
        else:
            element = 0 if pinned is None else min(max(pinned + down * frame.plane[1] + across, 0), size - 1)
        self._pin_in_view({"pinned": element})

    def zoom(self, factor: float) -> None:
        """About the pinned cell, if there is one."""
        cell = self._state.frame and self._state.frame.pinned_cell
        self.maps.zoom_by(factor, QPointF(cell[1] + 0.5, cell[0] + 0.5) if cell else None)

    def start_afresh(self) -> None:
        """Forget what made sense only for the previous subject."""
        self._restoring = None
        self.drawer.give_way()
        self.maps.reset_controls()
        self.look({"output": "", "modes": View().modes})

    def restore(self, view: View) -> None:
        """Look at the results as they were saved, or as the command line says."""
        self.axes.project.setChecked(view.project)
        for box, number in zip(self.maps.pair, view.pair, strict=True):
            box.setValue(number)
        self.maps.fit()
        self.look({**asdict(view), "region": None, "pixels": self._state.view.pixels})
        self._restoring, self._fresh = view, False

    def show_missing_adds(self, wanted: bool) -> None:
        result, _, *rest = self._state.view.modes
        self.look({"modes": (result, MISSING_ADDS if wanted else "", *rest)})

    def show_run(self, number: int) -> None:
        if self._state.frame and number != (shown := self._state.view.run or self._state.frame.run):
            self._other_run = shown
        self.look({"run": number})

    def flip(self) -> None:
        """Between the run in view and the one before it in view; at first, run 1."""
        if frame := self._state.frame:
            shown, other = self._state.view.run or frame.run, min(self._other_run, max(frame.runs, 1))
            self.show_run(other if other != shown else shown % max(frame.runs, 1) + 1)

    def pin_wrong(self, first: bool) -> None:
        """With nothing to judge against, varying elements stand in for wrong ones."""
        if not (frame := self._state.frame):
            return
        output = frame.report.outputs[frame.output]
        wrong, varying = (
            (output.first_wrong, output.first_varying) if first else (output.worst_wrong, output.worst_varying)
        )
        if (element := wrong if output.basis else varying) is None:
            self._state.remarked.emit("No element is wrong." if output.basis else "No element varies.")
            return
        self._pin_in_view(self.maps.pinning(element))

    def _pin_in_view(self, changes: dict[str, Any]) -> None:
        self._revealing = True
        self.look(changes)
        if frame := self._state.frame:  # if the pin was there already, no new frame will come
            self._reveal_pin(frame)

    def _reveal_pin(self, frame: Frame) -> None:
        if self._revealing and frame.view.pinned == self._state.view.pinned and frame.pinned_cell:
            self._revealing = False
            self.maps.reveal(frame.pinned_cell)

    def show_frame(self, frame: Frame, current: bool) -> None:
        output = frame.report.outputs[frame.output]
        single = frame.pinned if math.prod(frame.shape) == 1 and frame.maps[1].mode != MISSING_ADDS else None
        self.maps.stand_in = self.histogram.adopt if single else None
        for panel in self._frame_panels:
            panel.show_frame(frame)
        self._show_bars(frame)  # first, since what they leave decides whether a plot opens
        self._stage.setCurrentWidget(self.histogram if single else self.maps)
        if single:
            self.histogram.show_histogram(single.histogram)
        self.inspector.show_reading(frame.pinned, not single)
        self.drawer.offer(frame)
        of = f"of {short(frame.curve.output, 20)} " if frame.curve and len(frame.report.outputs) > 1 else ""
        self.drawer.set_title("curve", f"Error {of}against loops")
        self.widget.arrange()
        self._show_bars(frame)
        self.board.use.setVisible(bool(frame.experiment))
        if current:
            self._follow_pin()
        if (
            current
            and (wanted := self._restoring)
            and (frame.view.output, frame.view.axes) == (wanted.output, wanted.axes)
        ):
            self._restoring, (left, top, right, bottom) = None, wanted.region or (0, 0, 0, 0)
            if left < min(right, frame.plane[1]) and top < min(bottom, frame.plane[0]):
                self.maps.zoom_to(
                    QRectF(left, top, min(right, frame.plane[1]) - left, min(bottom, frame.plane[0]) - top)
                )
        self._reveal_pin(frame)
        if self._fresh and current and frame.view.output == self._state.view.output and output.findings:
            self._show_the_worst(frame)
        elif current and frame.worst_run and self._worst_run and frame.worst_run != self._worst_run:
            self._show_worst_run(frame)

    def _show_bars(self, frame: Frame) -> None:
        """Those above and below the maps."""
        narrow, output = self.drawer.large.isVisible() and not self.focus, frame.report.outputs[frame.output]
        self.axes.setVisible(
            bool(frame.axes) and sum(side > 1 for side in frame.shape) > 2 and not (self.widget.bare or narrow)
        )
        chooses_runs = frame.view.run is not None or (not frame.experiment and output.varying > 0)
        self.strip.setVisible(chooses_runs and not narrow)
        self._maps_column.activate()

    def _show_the_worst(self, frame: Frame) -> None:
        """Of new results: at their first findings, and again once all are in, unless the user has chosen by then."""
        output, view = frame.report.outputs[frame.output], self._state.view
        self._fresh = not frame.complete
        unchosen = view.pinned is None or (frame.complete and view.pinned == self._first_pin)
        if unchosen and (output.wrong or (output.varying and not output.basis)):
            self.pin_wrong(first=False)
            self._first_pin = self._state.view.pinned
        if frame.complete and output.fault and not output.wrong and frame.maps[1].mode == OVER_ALLOWANCE:
            # A small bias is within every element's allowance, so that map would be blank
            self.look({"modes": (view.modes[0], view.modes[1] or ABSOLUTE, *view.modes[2:])})
        if frame.complete and output.outlier_runs and view.run is None:
            self.show_run(output.outlier_runs[0])
        elif frame.complete and frame.worst_run and view.run is None:
            self._show_worst_run(frame)
        if frame.complete and view.axes is None and not (view.project or frame.maps[0].cells.mosaic):
            region = next((finding.region for finding in output.findings[:1] if finding.region), ())
            if frame.axes and (axes := axes_across(region, frame.shape, frame.axes)):
                self.look({"axes": axes})

    def _show_worst_run(self, frame: Frame) -> None:
        """The verdict speaks of that run. The maps follow as worse ones come, until the user chooses another."""
        pinned_by_us = self._state.view.pinned == self._first_pin
        self.look({"run": frame.worst_run})
        self._worst_run = frame.worst_run
        if pinned_by_us:
            self.pin_wrong(first=False)
            self._first_pin = self._state.view.pinned

    def _follow_pin(self, again: bool = False) -> None:
        """Tracing costs two runs, so it is done only while the history is in view."""
        frame = self._state.frame
        if not frame or not (self.history.isVisible() or self.writes.isVisible()):
            return
        wanted = (frame.number, frame.output, frame.pinned.element) if frame.pinned else None
        if not wanted:
            self.history.show_message("Click a cell to see every add that made it.")
            self.writes.show_message("Click a cell to see every write to it.")
        elif again or wanted != self._traced:
            self.history.caption.setText("Tracing…")
            self.writes.caption.setText("Tracing…")
            self.message_requested.emit(RecordHistory(wanted[2]))
        self._traced = wanted
