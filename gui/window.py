"""The main window: lays the panels out, sends their wishes to the engine, and hands them its frames."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QPushButton, QSplitter, QStackedWidget, QTabWidget

from ulpscope.gpu.analysis.maps import MISSING_ADDS
from ulpscope.gpu.analysis.reading import Reading
from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.experiment import make_request
from ulpscope.gpu.request import Request
from ulpscope.gpu.words import counted
from ulpscope.gui.banner import Banner
from ulpscope.gui.board import BoardView
from ulpscope.gui.client import EngineClient
from ulpscope.gui.controls import Controls
from ulpscope.gui.curve import CurvePlot
from ulpscope.gui.histogram import HistogramView
from ulpscope.gui.inspector import Inspector
from ulpscope.gui.map_grid import MapGrid
from ulpscope.gui.slices import SliceBar
from ulpscope.gui.status import StatusLine
from ulpscope.gui.widgets import Card, column, explained, holding, row

_SLOW_MS = 250  # a quicker answer than this is not worth a flicker of "updating"
_CURVE_HEIGHT, _BOARD_HEIGHT = 205, 300


class Window(QMainWindow):
    frame_shown = Signal(object)
    failed = Signal(str)

    def __init__(self, request: Request, live: bool) -> None:
        super().__init__()
        self.setWindowTitle("ulpscope")
        self.request, self.view = request, m.View()
        self.frame: m.Frame | None = None
        self._hovered = -1
        self._revealing, self._pin_worst = False, True
        self._status: m.Status | None = None
        self._slow = QTimer(self, singleShot=True, interval=_SLOW_MS)
        self.engine = EngineClient(self)
        self.engine.start(request)  # first, so that it starts while the panels are built

        self.controls, self.banner, self.inspector = Controls(request), Banner(), Inspector()
        self.slices, self.maps, self.histogram = SliceBar(), MapGrid(), HistogramView(large=True)
        self.curve, self.board, self.status = CurvePlot(), BoardView(), StatusLine()
        self.jump = explained(
            QPushButton("Go to first loss"), "Go to first loss", "Set the loops to the threshold (T)."
        )
        self._lay_out()
        self._connect()
        self._add_menus()
        if request.tolerance_ulps is not None:
            self.maps.tolerance.setText(f"{request.tolerance_ulps:g}")
        self.controls.live.setChecked(live)
        self.controls.loops.slider.setFocus()

    def _lay_out(self) -> None:
        self._stage = QStackedWidget()
        self._stage.addWidget(self.maps)
        self._stage.addWidget(self.histogram)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.curve, "Error against loops")
        self.tabs.addTab(self.board, "Strategies")
        self.tabs.setCornerWidget(self.jump)
        lower = Card()
        lower.setLayout(column(self.tabs, margin=5))
        self._splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=8, childrenCollapsible=False)
        self._splitter.addWidget(holding(column(self.slices, self._stage)))
        self._splitter.addWidget(lower)
        self._splitter.setStretchFactor(0, 1)
        self._splitter.setSizes([600, _CURVE_HEIGHT])
        right = column(self.banner, row(self._splitter, self.inspector, spacing=8), spacing=8)
        right.setStretch(1, 1)
        everything = row(self.controls, right, spacing=8)
        everything.setContentsMargins(8, 4, 8, 0)
        self.setCentralWidget(holding(everything))
        self.setStatusBar(self.status)

    def _connect(self) -> None:
        self.engine.received.connect(self._receive)
        self.engine.trouble.connect(self._show_problem)
        self._slow.timeout.connect(self._show_busy)
        self.controls.edited.connect(self._submit)
        self.maps.tolerance.editingFinished.connect(self._submit_tolerance)
        self.controls.live.toggled.connect(lambda on: self.engine.send(m.Play(on)))
        self.controls.step.clicked.connect(self._step)
        self.controls.count_adds.clicked.connect(self._count_adds)
        self.status.cancel.clicked.connect(self._cancel)
        self.maps.wished.connect(self._look)
        self.slices.wished.connect(self._look)
        self.maps.hovered.connect(self._hover)
        self.banner.strategy_wished.connect(self.controls.choose_strategy)
        self.board.strategy_wished.connect(self.controls.choose_strategy)
        self.board.ranking_wished.connect(self._rank)
        self.tabs.currentChanged.connect(self._change_tab)
        self.curve.total_loops_wished.connect(self._set_total_loops)
        self.jump.clicked.connect(self._go_to_first_loss)

    def _add_menus(self) -> None:
        menus: dict[str, list[tuple[str, str, Callable[[], object]]]] = {
            "&File": [("Quit", "Ctrl+Q", self.close)],
            "&Run": [
                ("Live or pause", "Space", self.controls.live.toggle),
                ("Step", ".", self._step),
                ("Cancel", "Esc", self._cancel),
                ("Count the adds", "C", self.controls.count_adds.click),
                ("Try every strategy", "B", self._rank),
            ],
            "&Go": [
                ("First wrong element", "F", lambda: self._pin_wrong(first=True)),
                ("Worst wrong element", "W", lambda: self._pin_wrong(first=False)),
                ("Loops of the first loss", "T", self._go_to_first_loss),
                ("Whole map", "0", self.maps.fit),
            ],
        }
        for title, entries in menus.items():
            menu = QMenu(title, self)
            self.menuBar().addMenu(menu)
            for text, keys, act in entries:
                action = menu.addAction(text)
                action.setShortcut(QKeySequence(keys))
                action.triggered.connect(lambda _=False, act=act: act())

    def closeEvent(self, event: QCloseEvent) -> None:
        self.hide()
        self.engine.close()
        super().closeEvent(event)

    # Wishes

    def _submit(self) -> None:
        before = self.request
        try:
            self.request = make_request(
                self.controls.experiment(),
                runs=self.controls.runs.value(),
                backend=before.backend,
                tolerance_ulps=self.maps.tolerance.text().strip() or None,
                timeout=before.timeout,
            )
        except InputError as error:
            self._show_problem(str(error))
            return
        self.banner.show_problem("")
        old, new = before.experiment, self.request.experiment
        if old.workload != new.workload:
            self._look({"pinned": None, "position": ()})
            self._pin_worst = True
        if not old.differs_only_in_strategy(new):
            self.board.show_board(None)
        self.engine.start(self.request)
        if not self._slow.isActive():
            self._slow.start()

    def _submit_tolerance(self) -> None:
        if self.maps.tolerance.isModified():
            self.maps.tolerance.setModified(False)
            self._submit()

    def _look(self, changes: dict[str, Any]) -> None:
        view = replace(self.view, **changes)
        if view != self.view:
            self.view = view
            self.engine.send(view)

    def _hover(self, element: int) -> None:
        self._hovered = element
        if element < 0:
            self.status.show_reading(None)
        else:
            self.engine.send(m.Probe(element))

    def _step(self) -> None:
        self.controls.live.setChecked(False)
        self.engine.send(m.Step())

    def _cancel(self) -> None:
        self.controls.live.setChecked(False)
        self.engine.send(m.Cancel())
        self.banner.show_problem("")

    def _count_adds(self, wanted: bool) -> None:
        modes = list(self.view.modes)
        modes[1] = MISSING_ADDS if wanted else ""
        self._look({"modes": tuple(modes)})

    def _rank(self) -> None:
        self.tabs.setCurrentWidget(self.board)
        self.engine.send(m.Rank())

    def _change_tab(self) -> None:
        on_board = self.tabs.currentWidget() is self.board
        height = _BOARD_HEIGHT if on_board else _CURVE_HEIGHT
        self._splitter.setSizes([sum(self._splitter.sizes()) - height, height])

    def _set_total_loops(self, total: int) -> None:
        loops = -(-total // self.request.experiment.launches)
        if f"{loops:,}" != self.controls.loops.value():
            self.controls.loops.set_value(loops)
            self._submit()

    def _go_to_first_loss(self) -> None:
        if self.frame and self.frame.curve and (loops := self.frame.curve.threshold.first_loss_loops):
            self._set_total_loops(loops)

    def _pin_wrong(self, first: bool) -> None:
        if not (frame := self.frame):
            return
        output = frame.report.outputs[frame.output]
        if (element := output.first_wrong if first else output.worst_wrong) is None:
            self.status.reading.setText("No element is wrong.")
            return
        self._revealing = True
        self._look({"pinned": element, "position": tuple(map(int, np.unravel_index(element, frame.shape)[:-2]))})

    # Replies

    def _receive(self, message: m.ToWindow) -> None:
        match message:
            case m.Frame():
                self._show_frame(message)
            case Reading() if self._hovered >= 0:
                self.status.show_reading(message)
            case m.Status():
                if message.task and not (self._status and self._status.task) and not self._slow.isActive():
                    self._slow.start()
                self._status = message
                if not (message.task and self._slow.isActive()):
                    self._show_busy()
            case m.Failure() if message.number == self.engine.number:
                self._show_problem(message.message + " The engine was restarted." * message.fatal)
            case m.Ranked() if message.number == self.engine.number:
                self.board.show_board(message.board)

    def _show_problem(self, text: str) -> None:
        self._status = None
        self._show_busy()
        self.banner.show_problem(text)
        if not self.frame:
            self.banner.headline.setText("Nothing to show yet.")
        self.failed.emit(text)

    def _show_busy(self) -> None:
        self.status.show_status(self._status)
        behind = bool(self.frame and self.frame.number != self.engine.number)
        self.banner.show_updating(behind and bool(self._status and self._status.task) and not self._slow.isActive())

    def _show_frame(self, frame: m.Frame) -> None:
        self.frame = frame
        for panel in (self.banner, self.slices, self.maps, self.curve):
            panel.show_frame(frame)
        single = frame.pinned if math.prod(frame.shape) == 1 else None
        self._stage.setCurrentWidget(self.histogram if single and MISSING_ADDS not in frame.view.modes else self.maps)
        if single:
            self.histogram.show_histogram(single.histogram)
        self.inspector.show_reading(frame.pinned)
        self.inspector.histogram.setVisible(not single)
        self.controls.run_count.setText(counted(frame.runs, "run"))
        self.controls.count_adds.setEnabled(MISSING_ADDS in frame.maps[1].modes)
        self.controls.count_adds.setChecked(MISSING_ADDS in self.view.modes)
        of = f"of {frame.curve.output} " if frame.curve and len(frame.report.outputs) > 1 else ""
        self.tabs.setTabText(0, f"Error {of}against loops")
        self.jump.setEnabled(bool(frame.curve and frame.curve.threshold.first_loss_loops))
        self.status.show_resting(frame.report.backend_reason or "")
        self.banner.show_updating(frame.number != self.engine.number and not self.banner.headline.isEnabled())
        if self._revealing and frame.view.pinned == self.view.pinned and frame.pinned_cell:
            self._revealing = False
            self.maps.reveal(frame.pinned_cell)
        if self._pin_worst and frame.number == self.engine.number and not frame.partial_loops:
            self._pin_worst = False  # once per example, so that the inspector starts with something to see
            if self.view.pinned is None and frame.report.outputs[frame.output].wrong:
                self._pin_wrong(first=False)
        self.frame_shown.emit(frame)
