"""Sends the user's requests to the engine, and writes its replies into the state."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace
from PySide6.QtCore import QObject, QTimer, Signal

from ulpscope.gpu.app.engine import messages as m
from ulpscope.gpu.app.engine.ssh import Remote
from ulpscope.gpu.app.engine.watch_files import Edits
from ulpscope.gpu.checks.formula.arguments import parameter_name
from ulpscope.gpu.checks.validate import make_experiment, parameters_for
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.request import (
    Experiment,
    KernelRequest,
    RecordingRequest,
    Request,
    UserRequest,
    WorkloadRequest,
    same_subject,
)
from ulpscope.gui.engine_client import EngineClient
from ulpscope.gui.examples import Example
from ulpscope.gui.panels.results import Results
from ulpscope.gui.sidebar.sidebar import Sidebar
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.throttle import Throttle

_JUDGING_MS = 150  # maps may come before their findings; the old words stay this long, or they would flicker
_POLL_MS = 120  # between looks at the user's files, or 20 times as long as a look takes
_SLOW_MS = 250  # a quicker answer than this is not worth a flicker of "updating"


def _names_files(experiment: Experiment) -> bool:
    parameters = parameters_for(experiment.workload, experiment.strategy, experiment.terms).values()
    own = (item.suffixes and experiment.settings[item.name] not in item.choices for item in parameters)
    return bool(experiment.terms) or any(own)


class Controller(QObject):
    cancelled = Signal()
    ranking_started = Signal()

    def __init__(self, state: AppState, engine: EngineClient, sidebar: Sidebar, results: Results) -> None:
        super().__init__(state)
        self.state, self.engine, self.sidebar, self.results = state, engine, sidebar, results
        state.remote = bool(engine.remote)
        self.keep_view = False  # a recording that the window opens on does not bring its own view
        self._refused = False  # the settings were, here or by the engine, so there is nothing to add runs to
        self._held: list[m.Frame] | None = None  # what has come while a picture is being taken
        self._status: m.Status | None = None
        self._slow = QTimer(self, singleShot=True, interval=_SLOW_MS)
        self._judging = QTimer(self, singleShot=True, interval=_JUDGING_MS)
        self._slow.timeout.connect(self._publish_status)
        self._judging.timeout.connect(self.publish_verdict)
        self._edits, self._poll = Edits(), QTimer(self, singleShot=True)
        self._poll.timeout.connect(self._look_for_edits)
        state.request_changed.connect(self._watch_files)
        engine.received.connect(self._receive)
        engine.trouble.connect(state.set_problem)
        state.problem_changed.connect(self._end_busy)
        state.view_changed.connect(engine.send)
        for edited in (sidebar.edited, results.maps.tolerance.edited):
            edited.connect(self.submit)
        sidebar.user.back.clicked.connect(self._go_back)
        sidebar.user.kernel.sanitize.clicked.connect(self._sanitize)
        sidebar.buttons.live.toggled.connect(self._play)
        sidebar.buttons.step.clicked.connect(self.step)
        results.board.strategy_requested.connect(self.use_strategy)
        results.board.ranking_requested.connect(self.rank)
        results.sweep.setting_requested.connect(sidebar.user.set_parameter)
        results.message_requested.connect(engine.send)

    def submit(self) -> None:
        """Run what the controls say."""
        try:
            self.start(self.sidebar.request(self.results.maps.tolerance.value().strip() or None))
        except InputError as error:
            self._refused = True
            self.state.set_problem(str(error))

    def start(self, request: Request, recording: str | None = None) -> None:
        """With a recording of the request, that is shown in place of running it."""
        state, before, self._refused, self.keep_view = self.state, self.state.request, False, False
        if not same_subject(before, request):
            state.subject_number = state.number + 1
            state.subject_changed.emit()
            request = request.replace(tolerance_ulps=None)
        if getattr(before, "inputs", None) != getattr(request, "inputs", None):
            state.set_parameters({})
        if recording or state.recording or not m.Start(0, request).keeps_board_of(m.Start(0, before)):
            state.set_board(None)
        started = RecordingRequest(recording, backend=state.backend) if recording else request
        state.recording = started if isinstance(started, RecordingRequest) else None
        state.set_problem("")
        self._set_request(request)
        state.number = self.engine.stop() if request.needs_form else self.engine.start(started)
        Throttle.expect_answer()
        if not self._slow.isActive():
            self._slow.start()

    def _set_request(self, request: Request) -> None:
        self.state.request = request
        if isinstance(request, WorkloadRequest):
            self.state.example = request
        self.state.request_changed.emit()

    def _watch_files(self) -> None:
        """An engine on another computer watches its own. A recording's files are not the user's to read."""
        state = self.state
        watched = not (self.engine.remote or state.recording or state.request.needs_form)
        self._edits = Edits(m.Start(0, state.request) if watched else None)
        self._poll.start(_POLL_MS) if self._edits.stamps else self._poll.stop()

    def _look_for_edits(self) -> None:
        began, edited = time.monotonic(), self._edits.poll()
        self._poll.start(max(round(20_000 * (time.monotonic() - began)), _POLL_MS))
        if edited:
            self._follow_edit(edited)

    def _follow_edit(self, edited: m.Edited) -> None:
        self.state.files_changed.emit()
        self.run_again(edited.launch_file)

    def close(self) -> None:
        self._poll.stop()
        self.engine.close()

    def show_example(self, request: WorkloadRequest, recording: str | None = None) -> None:
        """Set the controls to it, and run it, or show a recording of it in the present view."""
        self.sidebar.controls.show_request(request)
        self.start(request, recording)

    def open_example(self, example: Example) -> None:
        self.results.start_afresh()  # even where it is in view already, in another mode
        if isinstance(request := example.request, WorkloadRequest):
            self.show_example(request)
        else:
            self.start(request)

    def _go_back(self) -> None:
        """The controls may have been left on settings that were refused."""
        self.sidebar.controls.show_request(self.state.example, keep_title=True)
        self.start(self.state.example)

    def use_strategy(self, name: str) -> None:
        if isinstance(self.state.request, WorkloadRequest):
            self.sidebar.controls.choose_strategy(name)
        else:  # an example stays in view until the user's own work has something to show
            self.state.remarked.emit("That strategy is for the example. Go back to the examples first.")

    def run_again(self, reread_launch: bool = False) -> None:
        request, recording = self.state.request, self.state.recording
        if isinstance(request, KernelRequest) and request.launch_file and reread_launch:
            request = request.replace(kernel=None)
        self.start(request, recording.path if recording and isinstance(request, WorkloadRequest) else None)

    def move_to(self, remote: Remote | None) -> None:
        """On another computer a path would name another file, so a request with any gives way to an example."""
        before, example = self.engine.remote, self.state.example
        if not (remote or before):
            return
        self.engine.move_to(remote)
        self.state.remote, self.state.has_gpu = bool(remote), None
        if remote and before and (remote.host == before.host or not self.state.frame):
            self.run_again()
        else:
            plain = WorkloadRequest(make_experiment(example.experiment.workload), backend=example.backend)
            self.show_example(plain if _names_files(example.experiment) else example)

    def _follow_new_runs(self) -> None:
        self.results.look({"run": None})
        if self._refused or (self.state.recording and isinstance(self.state.request, WorkloadRequest)):
            self.submit()

    def _play(self, live: bool) -> None:
        self.engine.send(m.Play(live))
        if live:
            self._follow_new_runs()

    def pause(self) -> None:
        self.sidebar.buttons.live.setChecked(False)

    def step(self) -> None:
        self.pause()
        self._follow_new_runs()
        self.engine.send(m.Step())

    def cancel(self) -> None:
        self.cancelled.emit()
        self.pause()
        self.engine.send(m.Cancel())
        self.state.set_problem("")
        if self.state.status:
            self.state.remarked.emit("Cancelled. Press Space to go on.")

    def rank(self) -> None:
        if self.state.frame and self.state.frame.has_terms:
            self.ranking_started.emit()
            self.engine.send(m.Rank())
        else:
            self.state.remarked.emit("The strategy board needs the terms.")

    def _sanitize(self) -> None:
        if launch := self.sidebar.user.shown.launch:
            self.sidebar.user.kernel.show_findings(("Running…",))
            self.engine.send(m.Sanitize(launch))

    @contextmanager
    def holding_still(self) -> Iterator[m.Frame]:
        """Keep the frame that is on the screen there, for as long as a picture of it takes."""
        assert self.state.frame
        outermost, self._held = self._held is None, self._held or []
        try:
            yield self.state.frame
        finally:
            if outermost:
                held, self._held = self._held, None
                for frame in held:
                    self._publish_frame(frame)

    def _receive(self, message: m.ToWindow) -> None:
        state = self.state
        before = self._held[-1] if self._held else state.frame
        if isinstance(message, m.Frame) and message.same_steps and before:
            message = replace(message, steps=before.steps)
        match message:
            case m.Frame() if self._held is not None:
                self._held = [message]
            case m.Frame():
                self._publish_frame(message)
            case m.Status():
                if message.task and not (self._status and self._status.task) and not self._slow.isActive():
                    self._slow.start()
                self._status = message
                if not (message.task and self._slow.isActive()):
                    self._publish_status()
            case _ if getattr(message, "number", state.number) != state.number:
                return
            case m.Failure():
                self._refused = True
                state.set_problem(message.message + " The engine was restarted." * message.fatal)
            case m.Ranked():
                state.set_board(message.board)
            case m.InputParameters():
                self._take_parameters(message)
            case m.Opened():
                self._take_opened(message)
            case m.Edited():
                self._follow_edit(message)
        state.replied.emit(message)

    def _take_parameters(self, listed: m.InputParameters) -> None:
        """A setting goes with its parameter, when an edit of the script renames or removes that."""
        state, request = self.state, self.state.request
        gone = state.parameters.keys() - listed.values.keys()
        state.set_parameters(listed.values)
        if isinstance(request, UserRequest):
            dropped = [key for key, _ in request.settings if parameter_name(key) in gone]
            if dropped:
                self.start(request.replace(settings=tuple(it for it in request.settings if it[0] not in dropped)))
                state.remarked.emit(f"No longer a parameter of the inputs, so no longer set: {', '.join(dropped)}.")

    def _take_opened(self, opened: m.Opened) -> None:
        state, asked = self.state, self.state.request
        if state.recording:
            self.pause()
            state.shown_recording = state.recording
            if opened.view and not isinstance(asked, WorkloadRequest) and not self.keep_view:
                self.results.restore(opened.view)
            if isinstance(opened.request, WorkloadRequest):
                self.sidebar.controls.show_request(opened.request)
                self.results.maps.show_tolerance(opened.request.tolerance_ulps)
                self._set_request(opened.request.replace(backend=state.backend))
        elif isinstance(asked, KernelRequest):
            self._set_request(asked.replace(kernel=opened.request.launch, adjustments=()))

    def _end_busy(self, problem: str) -> None:
        if problem:
            self._status = None
            self._slow.stop()
            self._publish_status()

    def _publish_status(self) -> None:
        state, quick = self.state, self._slow.isActive()
        stale = bool(state.frame and state.frame.number != state.number and not quick)
        age = "updating…" if self._status and self._status.task else "previous result:"
        state.set_status(None if quick and not state.status else self._status, age * stale)

    def publish_verdict(self) -> None:
        self._judging.stop()
        if self.state.frame:
            self.state.verdict_changed.emit(self.state.frame)

    def _publish_frame(self, frame: m.Frame) -> None:
        state = self.state
        before, state.frame = state.frame, frame
        if frame.experiment and not frame.report.recorded:
            state.has_gpu = frame.report.has_gpu
        state.frame_changed.emit(frame)
        self._publish_status()
        if frame.report.outputs[frame.output].findings or frame.partial_loops or frame.complete or not before:
            self.publish_verdict()
        elif not self._judging.isActive():
            self._judging.start()
        said = before and before.number == frame.number and before.report.stopped
        if frame.number == state.number and frame.report.stopped and not said:
            state.set_problem(f"{frame.report.stopped}\nThe runs before that are kept.")
