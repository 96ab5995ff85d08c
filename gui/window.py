"""The main window: lays the panels out, sends their wishes to the engine, and hands them its frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from PySide6.QtCore import QSize, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QResizeEvent
from PySide6.QtWidgets import QMainWindow, QPushButton, QStackedWidget, QWidget

from ulpscope.gpu.analysis.reading import Reading
from ulpscope.gpu.analysis.steps import Steps, Traced
from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.experiment import MAX_TOTAL_LOOPS, make_experiment, make_request
from ulpscope.gpu.remote import Remote
from ulpscope.gpu.request import Inquiry, Request
from ulpscope.gui import motion
from ulpscope.gui.client import EngineClient
from ulpscope.gui.command_table import command_table
from ulpscope.gui.files.opening import Opener
from ulpscope.gui.files.saver import Saver
from ulpscope.gui.kit.errand import Errand
from ulpscope.gui.kit.menus import Menus
from ulpscope.gui.kit.pacer import catch_up
from ulpscope.gui.kit.theme import dress, follow_theme, px
from ulpscope.gui.kit.widgets import column, holding, row
from ulpscope.gui.layout_memory import LayoutMemory
from ulpscope.gui.panels.banner import Banner
from ulpscope.gui.panels.status import StatusLine
from ulpscope.gui.preferences import Preferences
from ulpscope.gui.remote_link import RemoteLink
from ulpscope.gui.results import Results
from ulpscope.gui.sidebar.controls import Controls
from ulpscope.gui.sidebar.inquiry_panel import InquiryPanel
from ulpscope.gui.sidebar.output_list import OutputList
from ulpscope.gui.sidebar.recording_note import RecordingNote
from ulpscope.gui.sidebar.run_buttons import RunButtons
from ulpscope.gui.talk.guide import Guide
from ulpscope.gui.talk.presenter import Presenter

_JUDGING_MS = 150  # maps may come before their findings; the old words stay this long, or they would flicker
_NUDGE = 1.1  # the factor by which a key changes the loops
_SLOW_MS = 250  # a quicker answer than this is not worth a flicker of "updating"


def _same_subject(a: Request | Inquiry, b: Request | Inquiry) -> bool:
    if isinstance(a, Request) and isinstance(b, Request):
        return a.experiment.workload == b.experiment.workload
    if not (isinstance(a, Inquiry) and isinstance(b, Inquiry)):
        return False
    return (a.files, a.title) == (b.files, b.title) or bool(a.launch_file and a.launch_file == b.launch_file)


class Window(QMainWindow):
    frame_shown = Signal(object)
    failed = Signal(str)

    def __init__(
        self,
        subject: Request | Inquiry,
        live: bool,
        preferences: Preferences | None = None,
        theme: str | None = None,
        remote: Remote | None = None,
        view: m.View | None = None,
        engine: EngineClient | None = None,
    ) -> None:
        """`engine` is one that has been started on the subject already."""
        super().__init__()
        self.setWindowTitle("ulpscope")
        needs_form = subject if isinstance(subject, Inquiry) and subject.needs_form else None
        if needs_form:  # the laboratory stands behind the form until there is a launch
            subject = Request(make_experiment(), backend=subject.backend)
        self.subject = subject
        self.frame: m.Frame | None = None
        self.request = subject if isinstance(subject, Request) else Request(make_experiment(), backend=subject.backend)
        self.backend, self.problem = subject.backend, ""
        self._hovered = -1
        self._held: list[m.Frame] | None = None  # what has come while a picture is being taken
        self._status: m.Status | None = None
        self._slow = QTimer(self, singleShot=True, interval=_SLOW_MS)
        self._judging = QTimer(self, singleShot=True, interval=_JUDGING_MS)
        self.engine = engine or EngineClient(self, remote)
        self.engine.setParent(self)
        if not self.engine.number:
            self.engine.start(subject)  # first, so that it starts while the panels are built

        self.preferences = preferences or Preferences()
        self.contents = QWidget()
        self.presenter, self.memory = Presenter(self, theme or self.preferences.now.theme), LayoutMemory(self)
        dress(self, self.contents, self.presenter.theme)
        self.controls, self.own = Controls(self.request), InquiryPanel()
        self.outputs, self.buttons = OutputList(), RunButtons()
        self.banner, self.results, self.status = Banner(), Results(), StatusLine()
        self.opener, self.guide = Opener(self, subject.backend), Guide(self)
        self.sweeper, self._copier = Errand(self), Errand(self)
        self.saver, self.link, self.recording = Saver(self), RemoteLink(self), RecordingNote()
        self._first_view = view  # which a recording's own must not replace
        self._lay_out()
        self.link.refresh()
        self.recording.follow(subject)
        self._connect()
        self.menus = Menus(self, command_table(self))
        self.presenter.arrange()
        self._set_ready(False)
        self._show_settings()
        if subject.tolerance_ulps is not None:
            self.results.maps.tolerance.setText(f"{subject.tolerance_ulps:g}")
        if view:
            self.results.restore(view)
        self.buttons.live.setChecked(live and not self.recording.inquiry)
        if needs_form:
            QTimer.singleShot(0, self, lambda: self.opener.take(needs_form))
        (self.controls.loops.slider if isinstance(subject, Request) else self.results.strip).setFocus()

    def _lay_out(self) -> None:
        self.sidebar = QStackedWidget()
        self.sidebar.addWidget(self.controls)
        self.sidebar.addWidget(self.own)
        shown = column(self.banner, self.guide.caption, self.banner.problem, self.results.with_inspector, spacing=8)
        shown.setStretch(3, 1)
        shown.insertWidget(3, self.link.offer)
        self.stage = holding(shown)  # what a picture of the whole view shows
        right = column(self.stage, self.guide.footer, spacing=6)
        right.setStretch(0, 1)
        everything = row(self.sidebar, right, spacing=8)
        everything.setContentsMargins(8, 6, 8, 0)
        self.contents.setLayout(everything)
        self.setCentralWidget(self.contents)
        self.setStatusBar(self.status)
        self.status.addPermanentWidget(self.link.state)
        self.setMinimumSize(900, 560)  # stated, or large type would keep it from fitting a smaller screen
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(True)  # Enter presses it, since Space is taken
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.sidebar.setFixedWidth(px(244))

    def _connect(self) -> None:
        self._connect_talk()
        results = self.results
        self.engine.received.connect(self._receive)
        self.engine.trouble.connect(self.show_problem)
        self._judging.timeout.connect(self._show_words)
        self._slow.timeout.connect(self._show_busy)
        for edited in (self.controls.edited, self.own.edited, self.opener.saved, results.maps.tolerance.edited):
            edited.connect(self._submit)
        self.opener.opened.connect(self._start)
        self.opener.refused.connect(self.show_problem)
        self.recording.run.clicked.connect(self._submit)
        self.own.back.clicked.connect(lambda: self._start(self.request))
        self.own.kernel.edit.clicked.connect(lambda: self.opener.edit_launch(self.own.shown))
        self.own.kernel.sanitize.clicked.connect(self._sanitize)
        self.buttons.live.toggled.connect(self._play)
        self.buttons.step.clicked.connect(self.step)
        self.buttons.count_adds.clicked.connect(results.show_missing_adds)
        self.status.cancel.clicked.connect(self._cancel)
        self.outputs.wished.connect(results.look)
        self.banner.strategy_wished.connect(self.controls.choose_strategy)
        results.view_changed.connect(self.engine.send)
        results.remarked.connect(self.status.say)
        results.maps.hovered.connect(self._hover)
        results.board.strategy_wished.connect(self.controls.choose_strategy)
        results.board.ranking_wished.connect(self.rank)
        results.curve.total_loops_wished.connect(self.set_total_loops)
        results.trace_wished.connect(lambda element: self.engine.send(m.Trace(element)))
        results.history.step_wished.connect(lambda step: self.engine.send(m.Seek(step)))
        results.jump.clicked.connect(self.go_to_first_loss)

    def _connect_talk(self) -> None:
        self.opener.tour_opened.connect(self.guide.begin)
        self.opener.opened.connect(self.guide.end)
        self.opener.paths_opened.connect(self.preferences.add_recent)
        self.presenter.arranged.connect(self._show_news)
        self.guide.changed.connect(self.presenter.arrange)
        self.guide.footer.present.clicked.connect(lambda: self.presenter.present(True))
        self.status.changed.connect(self._show_news)
        for errand in (self.sweeper, self._copier):
            errand.failed.connect(self.status.say)
        self._copier.done.connect(self.status.say)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.presenter.presenting:
            self.presenter.resized.start()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.saver.delays_closing():
            event.ignore()
            return
        if self.isVisible():
            self.memory.keep()
        self.hide()
        for errand in self.findChildren(Errand):
            errand.stop()
        self.opener.watch(None)
        self.engine.close()
        super().closeEvent(event)

    # Wishes

    def _set_ready(self, ready: bool) -> None:
        """Before the first frame there is nothing to show or to step."""
        self.menus.refresh()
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
            panel.shared.addWidget(self.recording)
            panel.shared.addWidget(self.outputs)
            panel.shared.addWidget(self.buttons)
        self.sidebar.setCurrentWidget(panel)

    def _submit(self) -> None:
        tolerance, before = self.results.maps.tolerance.value().strip() or None, self.request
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
            self.show_problem(str(error))

    def _start(self, subject: Request | Inquiry, recording: str | None = None) -> None:
        """With a recording of the subject, that is shown in place of running it."""
        before, self.subject, self._first_view = self.subject, subject, None
        if not _same_subject(before, subject):
            self.results.start_afresh()
            self.subject = subject = replace(subject, tolerance_ulps=None)
        if isinstance(subject, Request):
            self.request = subject
        if (
            recording
            or self.recording.inquiry
            or not (
                isinstance(before, Request)
                and isinstance(subject, Request)
                and before.experiment.differs_only_in_strategy(subject.experiment)
            )
        ):
            self.results.board.show_board(None)
        self._set_problem("")
        self._show_settings()
        started = Inquiry(recording=recording, backend=self.backend) if recording else subject
        self.recording.follow(started)
        self.engine.start(started)
        if not self._slow.isActive():
            self._slow.start()

    def show_request(self, request: Request) -> None:
        """Set the controls to it, and run it."""
        self.controls.show_request(request)
        self._start(request)

    def show_recording(self, path: str, request: Request) -> None:
        """Set the controls to the request, and show a recording of it in the present view."""
        self.controls.show_request(request)
        self._start(request, path)

    def run_again(self, reread_launch: bool = False) -> None:
        subject, recording = self.subject, self.recording.inquiry
        if isinstance(subject, Inquiry) and subject.launch_file and reread_launch:
            subject = replace(subject, kernel=None)
        self._start(subject, recording.recording if recording and isinstance(subject, Request) else None)

    def _leave_recording(self) -> None:
        if self.recording.inquiry and isinstance(self.subject, Request):
            self._submit()

    def _hover(self, element: int) -> None:
        self._hovered = element
        if element < 0:
            self.status.show_reading(None)
        else:
            self.engine.send(m.Probe(element))

    def _play(self, live: bool) -> None:
        self.engine.send(m.Play(live))
        if live:
            self._leave_recording()
            self.results.look({"run": None})

    def step(self) -> None:
        self.buttons.live.setChecked(False)
        self.results.look({"run": None})
        self._leave_recording()
        self.engine.send(m.Step())

    def escape(self) -> None:
        if self.sweeper.running:
            self.sweeper.stop()
        elif self.presenter.presenting and not (self.status.working and self.guide.waits_for_engine):
            self.presenter.present(False)
        else:
            self._cancel()

    def _cancel(self) -> None:
        self.sweeper.stop()
        self.buttons.live.setChecked(False)
        self.engine.send(m.Cancel())
        self._set_problem("")
        if self.status.working:
            self.status.say("Cancelled. Press Space to go on.")

    def rank(self) -> None:
        if self.frame and self.frame.has_terms:
            self.presenter.show_page("strategies")
            self.engine.send(m.Rank())
        else:
            self.status.say("The strategy board needs the terms.")

    def _sanitize(self) -> None:
        if launch := self.own.shown.kernel:
            self.own.kernel.show_findings(("Running…",))
            self.engine.send(m.Sanitize(launch))

    @property
    def has_loops(self) -> bool:
        return isinstance(self.subject, Request) or bool(self.subject.kernel)

    def nudge_loops(self, direction: int) -> None:
        if isinstance(self.subject, Inquiry) and (launch := self.subject.kernel):
            launches, total = launch.launches if launch.loops else 1, launch.loop_count * launch.launches
        else:
            launches, total = self.request.experiment.launches, self.request.experiment.total_loops
        change = max(round(float(f"{total * abs(_NUDGE**direction - 1):.1g}")), launches)
        self.set_total_loops(min(max(total + direction * change, 1), MAX_TOTAL_LOOPS))

    def toggle_sweep(self, span: tuple[int, int] | None = None) -> None:
        if self.sweeper.running:
            self.sweeper.stop()
        elif self.frame:
            low, high = span or self.guide.sweep_span or motion.sweep_span(self.frame)
            self._set_problem("")
            self.sweeper.start(motion.paced(motion.sweep(self, motion.sweep_loops(low, high, motion.SWEEP_PICTURES))))

    def set_total_loops(self, total: int) -> None:
        if isinstance(self.subject, Inquiry) and (launch := self.subject.kernel):
            field, wanted = (
                (self.own.kernel.loops, -(-total // launch.launches))
                if launch.loops
                else (self.own.kernel.launches, total)
            )
            if f"{wanted:,}" != field.value():
                field.set_value(wanted)
                self._submit()
        loops = -(-total // self.request.experiment.launches)
        if isinstance(self.subject, Request) and f"{loops:,}" != self.controls.loops.value():
            self.controls.loops.set_value(loops)
            self._submit()

    def go_to_first_loss(self) -> None:
        if self.frame and self.frame.curve and (loops := self.frame.curve.threshold.first_loss_loops):
            self.set_total_loops(loops)

    # Pictures. What writes them is loaded when it is first wanted, to keep the start quick.

    def export_picture(self) -> None:
        from ulpscope.gui.export.dialog import ExportDialog

        self.sweeper.stop()
        ExportDialog(self)

    def copy_picture(self) -> None:
        from ulpscope.gui.export import pictures

        self._copier.start(pictures.still(self, pictures.Part(), QSize(1920, 1080), None))

    @contextmanager
    def holding_still(self) -> Iterator[m.Frame]:
        """Keep the frame that is on the screen there, for as long as a picture of it takes."""
        assert self.frame
        catch_up(self)
        outermost, self._held = self._held is None, self._held or []
        try:
            yield self.frame
        finally:
            if outermost:
                held, self._held = self._held, None
                for frame in held:
                    self._show_frame(frame)

    # Replies

    def _receive(self, message: m.ToWindow) -> None:
        match message:
            case m.Frame() if self._held is not None:
                self._held = [message]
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
                self.show_problem(message.message + " The engine was restarted." * message.fatal)
            case m.Ranked() if message.number == self.engine.number:
                self.results.board.show_board(message.board)
                self.guide.refresh()
            case Traced() if message.number == self.engine.number:
                self.results.history.show_traced(message)
            case m.Opened() if message.number == self.engine.number:
                self._show_opened(message)
            case m.Edited() if message.number == self.engine.number:
                self.run_again(message.launch_file)
            case m.Sanitized():
                self.own.kernel.show_findings(message.lines)
            case Steps():
                self.results.history.show_steps(message)

    def _show_opened(self, opened: m.Opened) -> None:
        asked = self.subject
        if self.recording.inquiry:
            self.buttons.live.setChecked(False)
            self.recording.show_facts(opened.facts, runnable=bool(opened.request))
            if opened.view and isinstance(asked, Inquiry) and not self._first_view:
                self.results.restore(opened.view)
            if opened.request:
                self.subject = self.request = replace(opened.request, backend=self.backend)
                self.controls.show_request(opened.request)
                tolerance = opened.request.tolerance_ulps
                self.results.maps.tolerance.setText("" if tolerance is None else f"{tolerance:g}")
        elif isinstance(asked, Inquiry) and asked.launch_file:
            self.subject = replace(asked, kernel=opened.kernel, adjustments=())
        self._show_settings()

    def _set_problem(self, text: str) -> None:
        self.problem = text
        self.banner.show_problem(text)

    def show_problem(self, text: str) -> None:
        self._status = None
        self._show_busy()
        self._set_problem(text)
        if not self.frame:
            self.banner.headline.setText("Nothing to show yet.")
            self.guide.caption.show_words("Nothing to show yet.", "")
        self.failed.emit(text)

    def _show_busy(self) -> None:
        self.status.show_status(None if self._slow.isActive() and not self.status.working else self._status)
        if not self.frame or self.frame.number == self.engine.number or self._slow.isActive():
            self.banner.show_age("")
        else:
            self.banner.show_age("updating…" if self._status and self._status.task else "previous result:")

    def _show_news(self) -> None:
        stale = self.frame and self.frame.number != self.engine.number and not self._slow.isActive()
        news = self.status.news(self.guide.waits_for_engine) if self.presenter.presenting else ""
        self.guide.footer.show_news(news, "Previous result: " * bool(stale))

    def redraw(self) -> None:
        """After a change of theme."""
        if self.frame:
            self._show_words()
            self.results.show_frame(self.frame, current=False)

    def _show_words(self) -> None:
        self._judging.stop()
        if self.frame:
            for panel in (self.banner, self.outputs, self.guide):
                panel.show_frame(self.frame)

    def _show_frame(self, frame: m.Frame) -> None:
        before, self.frame = self.frame, frame
        current = frame.number == self.engine.number
        self.buttons.show_frame(frame)
        self.banner.show_origin(frame)
        self.guide.footer.show_frame(frame)
        self.results.show_frame(frame, current)
        self.status.show_resting(frame.report.backend_reason or "")
        self._show_busy()
        if not before:
            self._set_ready(True)
        if frame.report.outputs[frame.output].findings or frame.partial_loops or frame.complete or not before:
            self._show_words()
        elif not self._judging.isActive():
            self._judging.start()
        self.opener.pasted_so_far = frame.inquiry if frame.inquiry and frame.inquiry.pasted else None
        if (
            current
            and frame.report.stopped
            and not (before and before.number == frame.number and before.report.stopped)
        ):
            self.show_problem(f"{frame.report.stopped}\nThe runs before that are kept.")
        self.frame_shown.emit(frame)
