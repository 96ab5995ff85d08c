"""The main window: lays the panels out, sends their wishes to the engine, and hands them its frames."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QCloseEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QStackedWidget

from ulpscope.gpu.analysis.reading import Reading
from ulpscope.gpu.analysis.steps import Steps, Traced
from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.experiment import make_experiment, make_request
from ulpscope.gpu.request import Inquiry, Request
from ulpscope.gui.banner import Banner
from ulpscope.gui.client import EngineClient
from ulpscope.gui.controls import Controls
from ulpscope.gui.inquiry_panel import InquiryPanel
from ulpscope.gui.opening import Opener
from ulpscope.gui.output_list import OutputList
from ulpscope.gui.results import Results
from ulpscope.gui.run_buttons import RunButtons
from ulpscope.gui.status import StatusLine
from ulpscope.gui.widgets import column, holding, row

_SLOW_MS = 250  # a quicker answer than this is not worth a flicker of "updating"


def _same_subject(a: Request | Inquiry, b: Request | Inquiry) -> bool:
    if isinstance(a, Request) and isinstance(b, Request):
        return a.experiment.workload == b.experiment.workload
    return isinstance(a, Inquiry) and isinstance(b, Inquiry) and (a.files, a.title) == (b.files, b.title)


class Window(QMainWindow):
    frame_shown = Signal(object)
    failed = Signal(str)

    def __init__(self, subject: Request | Inquiry, live: bool) -> None:
        super().__init__()
        self.setWindowTitle("ulpscope")
        needs_form = subject if isinstance(subject, Inquiry) and subject.launch_file and not subject.kernel else None
        if needs_form:  # the laboratory stands behind the form until there is a launch
            subject = Request(make_experiment(), backend=subject.backend)
        self.subject = subject
        self.frame: m.Frame | None = None
        self._request = subject if isinstance(subject, Request) else Request(make_experiment(), backend=subject.backend)
        self._hovered = -1
        self._status: m.Status | None = None
        self._slow = QTimer(self, singleShot=True, interval=_SLOW_MS)
        self.engine = EngineClient(self)
        self.engine.start(subject)  # first, so that it starts while the panels are built

        self.controls, self.own = Controls(self._request), InquiryPanel()
        self.outputs, self.buttons = OutputList(), RunButtons()
        self.banner, self.results, self.status = Banner(), Results(), StatusLine()
        self.opener = Opener(self, subject.backend)
        self._sidebar = QStackedWidget()
        self._sidebar.setFixedWidth(244)
        self._sidebar.addWidget(self.controls)
        self._sidebar.addWidget(self.own)
        right = column(self.banner, self.results, spacing=8)
        right.setStretch(1, 1)
        everything = row(self._sidebar, right, spacing=8)
        everything.setContentsMargins(8, 4, 8, 0)
        self.setCentralWidget(holding(everything))
        self.setStatusBar(self.status)
        self._connect()
        self._add_menus()
        self._set_ready(False)
        self._show_settings()
        if subject.tolerance_ulps is not None:
            self.results.maps.tolerance.setText(f"{subject.tolerance_ulps:g}")
        self.buttons.live.setChecked(live)
        if needs_form:
            QTimer.singleShot(0, self, lambda: self.opener.take(needs_form))
        (self.controls.loops.slider if isinstance(subject, Request) else self.results.strip).setFocus()

    def _connect(self) -> None:
        results = self.results
        self.engine.received.connect(self._receive)
        self.engine.trouble.connect(self._show_problem)
        self._slow.timeout.connect(self._show_busy)
        for edited in (self.controls.edited, self.own.edited, self.opener.saved, results.maps.tolerance.edited):
            edited.connect(self._submit)
        self.opener.opened.connect(self._start)
        self.opener.refused.connect(self._show_problem)
        self.own.back.clicked.connect(lambda: self._start(self._request))
        self.own.kernel.edit.clicked.connect(lambda: self.opener.edit_launch(self.own.shown))
        self.own.kernel.sanitize.clicked.connect(self._sanitize)
        self.buttons.live.toggled.connect(self._play)
        self.buttons.step.clicked.connect(self._step)
        self.buttons.count_adds.clicked.connect(results.show_missing_adds)
        self.status.cancel.clicked.connect(self._cancel)
        self.outputs.wished.connect(results.look)
        self.banner.strategy_wished.connect(self.controls.choose_strategy)
        results.view_changed.connect(self.engine.send)
        results.remarked.connect(self.status.say)
        results.maps.hovered.connect(self._hover)
        results.board.strategy_wished.connect(self.controls.choose_strategy)
        results.board.ranking_wished.connect(self._rank)
        results.curve.total_loops_wished.connect(self._set_total_loops)
        results.trace_wished.connect(lambda element: self.engine.send(m.Trace(element)))
        results.history.step_wished.connect(lambda step: self.engine.send(m.Seek(step)))
        results.jump.clicked.connect(self._go_to_first_loss)

    def _add_menus(self) -> None:
        menus: dict[str, list[tuple[str, str, Callable[[], object]]]] = {
            "&File": [
                ("Open…", "Ctrl+O", self.opener.ask_for_files),
                ("Open a folder…", "Ctrl+Shift+O", self.opener.ask_for_folder),
                ("Paste a run", "Ctrl+V", self.opener.paste),
                ("Quit", "Ctrl+Q", self.close),
            ],
            "&Run": [
                ("Live or pause", "Space", self.buttons.live.toggle),
                ("Step", ".", self._step),
                ("Cancel", "Esc", self._cancel),
                ("Count the adds", "C", self.buttons.count_adds.click),
                ("Try every strategy", "B", self._rank),
                ("Add history", "H", lambda: self.results.tabs.setCurrentWidget(self.results.history)),
            ],
            "&Go": [
                ("First wrong element", "F", lambda: self.results.pin_wrong(first=True)),
                ("Worst wrong element", "W", lambda: self.results.pin_wrong(first=False)),
                ("Flip between two runs", "X", self.results.flip),
                ("Latest run", "L", lambda: self.results.look({"run": None})),
                ("Loops of the first loss", "T", self._go_to_first_loss),
                ("Whole map", "0", self.results.maps.fit),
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
        self.opener.watch(None)
        self.engine.close()
        super().closeEvent(event)

    # Wishes

    def _set_ready(self, ready: bool) -> None:
        """Before the first frame there is nothing to show or to step."""
        self.results.setEnabled(ready)
        self.results.tabs.setVisible(ready)
        self.buttons.setVisible(ready)

    def _show_settings(self) -> None:
        inquiry = self.subject if isinstance(self.subject, Inquiry) else None
        panel = self.own if inquiry else self.controls
        if inquiry:
            self.own.show_inquiry(inquiry)
        self.opener.watch(inquiry)
        if panel.shared.isEmpty():
            panel.shared.addWidget(self.outputs)
            panel.shared.addWidget(self.buttons)
        self._sidebar.setCurrentWidget(panel)

    def _submit(self) -> None:
        tolerance, before = self.results.maps.tolerance.value().strip() or None, self._request
        try:
            if isinstance(self.subject, Inquiry):
                self._start(self.own.inquiry(tolerance))
            else:
                experiment, runs = self.controls.experiment(), self.controls.runs.value()
                self._start(
                    make_request(
                        experiment, runs=runs, backend=before.backend, tolerance_ulps=tolerance, timeout=before.timeout
                    )
                )
        except InputError as error:
            self._show_problem(str(error))

    def _start(self, subject: Request | Inquiry) -> None:
        before, self.subject = self.subject, subject
        if not _same_subject(before, subject):
            self.results.start_afresh()
            self.subject = subject = replace(subject, tolerance_ulps=None)
        if isinstance(subject, Request):
            self._request = subject
        if not (
            isinstance(before, Request)
            and isinstance(subject, Request)
            and before.experiment.differs_only_in_strategy(subject.experiment)
        ):
            self.results.board.show_board(None)
        self.banner.show_problem("")
        self._show_settings()
        self.engine.start(subject)
        if not self._slow.isActive():
            self._slow.start()

    def _hover(self, element: int) -> None:
        self._hovered = element
        if element < 0:
            self.status.show_reading(None)
        else:
            self.engine.send(m.Probe(element))

    def _play(self, live: bool) -> None:
        self.engine.send(m.Play(live))
        if live:
            self.results.look({"run": None})

    def _step(self) -> None:
        self.buttons.live.setChecked(False)
        self.results.look({"run": None})
        self.engine.send(m.Step())

    def _cancel(self) -> None:
        self.buttons.live.setChecked(False)
        self.engine.send(m.Cancel())
        self.banner.show_problem("")
        if self.status.busy.isVisible():
            self.status.say("Cancelled. Press Space to go on.")

    def _rank(self) -> None:
        if self.frame and self.frame.has_terms:
            self.results.tabs.setCurrentWidget(self.results.board)
            self.engine.send(m.Rank())
        else:
            self.status.say("The strategy board needs the terms.")

    def _sanitize(self) -> None:
        if launch := self.own.shown.kernel:
            self.own.kernel.show_findings(("Running…",))
            self.engine.send(m.Sanitize(launch))

    def _set_total_loops(self, total: int) -> None:
        if isinstance(self.subject, Inquiry) and (launch := self.subject.kernel):
            field, wanted = (
                (self.own.kernel.loops, -(-total // launch.launches))
                if launch.loops
                else (self.own.kernel.launches, total)
            )
            if f"{wanted:,}" != field.value():
                field.set_value(wanted)
                self._submit()
        loops = -(-total // self._request.experiment.launches)
        if isinstance(self.subject, Request) and f"{loops:,}" != self.controls.loops.value():
            self.controls.loops.set_value(loops)
            self._submit()

    def _go_to_first_loss(self) -> None:
        if self.frame and self.frame.curve and (loops := self.frame.curve.threshold.first_loss_loops):
            self._set_total_loops(loops)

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
                self.results.board.show_board(message.board)
            case Traced() if message.number == self.engine.number:
                self.results.history.show_traced(message)
            case m.Sanitized():
                self.own.kernel.show_findings(message.lines)
            case Steps():
                self.results.history.show_steps(message)

    def _show_problem(self, text: str) -> None:
        self._status = None
        self._show_busy()
        self.banner.show_problem(text)
        if not self.frame:
            self.banner.headline.setText("Nothing to show yet.")
        self.failed.emit(text)

    def _show_busy(self) -> None:
        self.status.show_status(None if self._slow.isActive() and not self.status.busy.isVisible() else self._status)
        if not self.frame or self.frame.number == self.engine.number or self._slow.isActive():
            self.banner.show_age("")
        else:
            self.banner.show_age("updating…" if self._status and self._status.task else "previous result:")

    def _show_frame(self, frame: m.Frame) -> None:
        before, self.frame = self.frame, frame
        current = frame.number == self.engine.number
        for panel in (self.banner, self.outputs, self.buttons):
            panel.show_frame(frame)
        self.results.show_frame(frame, current)
        self.status.show_resting(frame.report.backend_reason or "")
        self._show_busy()
        self._set_ready(True)
        self.opener.pasted_so_far = frame.inquiry if frame.inquiry and frame.inquiry.pasted else None
        if (
            current
            and frame.report.stopped
            and not (before and before.number == frame.number and before.report.stopped)
        ):
            self._show_problem(f"{frame.report.stopped}\nThe runs before that are kept.")
        self.frame_shown.emit(frame)
