"""Leads the window through a tour, and keeps the caption true to what is on the screen."""

from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QAbstractSpinBox, QLineEdit, QWidget

from ulpscope.gpu.app.engine.messages import Failure, Frame, ToWindow
from ulpscope.gpu.app.tour.script import BUILT_IN, Scene, Tour, TourStep, read_tour
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.request import SHIPPED, RecordingRequest
from ulpscope.gui.controller import Controller
from ulpscope.gui.export.sweep import Sweeper
from ulpscope.gui.tour import placeholders
from ulpscope.gui.tour.caption import Caption, Footer
from ulpscope.gui.tour.presenter import Presenter
from ulpscope.gui.tour.sides import Sides
from ulpscope.gui.widgets import captions
from ulpscope.gui.widgets.basic import set_title, short

_RETURN = "Backspace returns to this step."


class TourPlayer(QObject):
    changed = Signal()  # a tour has begun or ended

    def __init__(self, parent: QWidget, controller: Controller, presenter: Presenter, sweeper: Sweeper) -> None:
        super().__init__(parent)
        self._parent, self._controller, self._presenter, self._sweeper = parent, controller, presenter, sweeper
        self._state, self._results = controller.state, controller.results
        self.caption, self.footer, self.sides = Caption(), Footer(), Sides()
        self.tour: Tour | None = None
        self.number = 0  # of the step, from 0
        self._tried = False  # since the step was entered
        self._scene: Scene | None = None
        self._running: Scene | None = None  # the scene, or first the one that stands beside it
        self._started = 0  # the number of its request
        self._awaited: int | None = None  # the request whose first frame brings the scene in
        self._ranked = 0  # the latest request for which the strategies were tried
        self._recording: Path | None = None  # that was last asked for
        self._unfit: set[Path] = set()  # recordings that turned out damaged, or of another experiment
        self.footer.back.clicked.connect(self.go_back)
        self.footer.next.clicked.connect(self.go_on)
        self.footer.leave.clicked.connect(self.end)
        self.footer.present.clicked.connect(lambda: presenter.present(True))
        self._state.frame_changed.connect(self._show_source)
        self._state.verdict_changed.connect(self._show_frame)
        self._state.board_changed.connect(lambda board: self.refresh() if board else None)
        self._state.replied.connect(self._receive)
        sweeper.tour_span = lambda: self.sweep_span

    def _receive(self, message: ToWindow) -> None:
        if not (isinstance(message, Failure) and self._scene and self._started == self._state.number):
            return
        if self._recording and self._awaited is not None:
            self._give_up_recording(message.message)
        elif self._gets_beside:
            self._run(self._scene)
            self._state.remarked.emit(message.message)
        elif isinstance(self._scene.request, RecordingRequest):
            self._awaited = None
            self.refresh()

    @property
    def _gets_beside(self) -> bool:
        return self._running is not self._scene

    @property
    def step(self) -> TourStep | None:
        return self.tour.steps[self.number] if self.tour else None

    @property
    def _untried(self) -> bool:
        return bool(self.step and (self.step.then or self.step.sweep) and not self._tried)

    @property
    def sweep_span(self) -> tuple[int, int] | None:
        frame, step = self._state.frame, self.step
        return step.sweep if step and frame and placeholders.shows(step.scene, frame, step.sweep) else None

    @property
    def settled(self) -> bool:
        """The step has all that it is waiting for."""
        focus = self._results.focus
        no_board = focus and focus.page == "strategies" and not self._state.board
        return not self.tour or (self._awaited is None and not no_board and not self._gets_beside)

    def open(self, path: Path) -> None:
        try:
            self.begin(read_tour(path))
        except InputError as error:
            self._state.set_problem(str(error))

    def begin(self, tour: Tour, number: int = 0) -> None:
        self.tour = tour
        self._parent.installEventFilter(self)
        set_title(self._parent, f"{short(tour.title, 120)} - ulpscope")
        self._controller.pause()
        self.changed.emit()
        self.go_to(number)

    def end(self) -> None:
        if self.tour:
            self.tour = self._scene = self._running = self._awaited = None
            self._show_one_side()
            self._parent.removeEventFilter(self)
            self._parent.setWindowTitle("ulpscope")
            self._presenter.show_part(None)
            self.changed.emit()

    def move(self, steps: int) -> None:
        if self.tour and 0 <= self.number + steps < len(self.tour.steps):
            self.go_to(self.number + steps)

    def go_on(self) -> None:
        """A clicker has only this and `go_back`, so a step's try comes before the next step."""
        if self._untried:
            self.try_it()
        else:
            self.move(1)

    def go_back(self) -> None:
        self.move(0 if self._tried else -1)

    def go_to(self, number: int) -> None:
        assert self.tour
        self.number, self._tried = number, False
        self.footer.place.setText(f"{number + 1} / {len(self.tour.steps)}")
        self._enter(self.tour.steps[number].scene)

    def try_it(self) -> None:
        if not (step := self.step):
            return
        if step.then:
            self._tried = not self._tried
            self._enter(step.then if self._tried else step.scene)
        elif step.sweep:
            self._tried = True
            if not self.sweep_span:
                self._enter(step.scene)
            self._offer_moves()
            self._sweeper.toggle(step.sweep)

    def _offer_moves(self) -> None:
        assert self.tour
        self.footer.back.setEnabled(self._tried or self.number > 0)
        self.footer.next.setEnabled(self._untried or self.number + 1 < len(self.tour.steps))

    def _enter(self, scene: Scene) -> None:
        self._scene, self.sides.left_frame = scene, None
        self._sweeper.task.stop()
        self._offer_moves()
        self._run(scene.beside or scene)

    def _run(self, scene: Scene) -> None:
        self._running = scene
        self._results.start_afresh()
        self._results.maps.fit()
        wanted = {"output": scene.output, "modes": scene.modes, "project": False, "span": scene.span}
        self._results.look(wanted)
        request = scene.request.replace(backend=self._state.backend)
        self._recording = self._recording_for(scene)
        if isinstance(request, RecordingRequest):
            self._controller.start(self._for_engine(request))
            self._controller.keep_view = True
        else:
            self._controller.show_example(request, str(self._recording) if self._recording else None)
        self._results.look(wanted)  # again, since another subject starts the view afresh
        self._awaited = self._started = self._state.number

    def _for_engine(self, request: RecordingRequest) -> RecordingRequest:
        """A remote engine has its own copy of the built-in tour's results."""
        path = Path(request.path)
        shipped = self._controller.engine.remote and path.parent == BUILT_IN.parent
        return request.replace(path=f"{SHIPPED}{path.parent.name}/{path.name}") if shipped else request

    def _recording_for(self, scene: Scene) -> Path | None:
        """A remote engine could not read it, and --backend asks for that back end."""
        path = scene.recording
        wanted = self._state.has_gpu is False and self._state.backend == "auto" and not self._controller.engine.remote
        return path if wanted and path and path not in self._unfit and path.is_file() else None

    def _give_up_recording(self, reason: str) -> None:
        if self._running and self._recording:
            self._unfit.add(self._recording)
            self._run(self._running)
            self._state.remarked.emit(f"{reason} The CPU model is shown instead.")

    def _arrive(self, scene: Scene, frame: Frame) -> None:
        if self._awaited == self._state.number:  # and no control has changed since
            if self._recording and not placeholders.same_experiment(scene, frame):
                self._give_up_recording(f"{self._recording.name} is a recording of another experiment.")
                return
            if not self._recording and self._recording_for(scene):
                self._run(scene)
                return
        self._awaited = None
        self.sides.hide()
        self._presenter.show_part(scene.focus)

    def _show_source(self, frame: Frame) -> None:
        self.footer.show_frame(frame, None if self.sides.left.isHidden() else self.sides.left_frame)

    def _show_frame(self, frame: Frame) -> None:
        """A scene's layout and words arrive with its first frame, so that they never stand over another's maps."""
        scene, has_modes = self._running, frame.view.modes == self._state.view.modes
        if scene and self._awaited is not None and frame.number >= self._awaited and has_modes:
            self._arrive(scene, frame)
        if self._awaited is not None:
            return
        if scene and self._gets_beside:
            self._keep_beside(scene, frame)
            return
        wants_board = scene and self._results.focus and self._results.focus.page == "strategies"
        if wants_board and frame.number == self._state.number != self._ranked and not self._state.board:
            self._ranked = frame.number
            self._controller.rank()
        self.refresh()

    def _keep_beside(self, scene: Scene, frame: Frame) -> None:
        """Once its runs are judged and drawn at full size, go on to the scene itself."""
        assert self._scene
        output = frame.report.outputs[frame.output]
        judged = frame.complete or (output.findings and output.runs >= scene.request.runs)
        if self._started != self._state.number:  # a control has changed
            self._running = self._scene
            self.refresh()
            return
        title = placeholders.fill(scene.title, frame, None, scene.finding) or ""
        self.caption.show_words(title, "")  # it stands alone for now
        self.caption.invitation.set_text("")
        self.caption.badge.set_verdict("")
        if judged and frame.view == self._state.view:
            self.sides.keep_left(frame, scene.focus, title, captions.verdict(frame)[0] if self._scene.verdicts else "")
            self._run(self._scene)

    def _shows(self, scene: Scene, frame: Frame, sweep: tuple[int, int] | None = None) -> bool:
        if isinstance(scene.request, RecordingRequest):
            return self._scene is scene and frame.number == self._started
        return placeholders.shows(scene, frame, sweep)

    def _pairs(self, scene: Scene, frame: Frame, beside: Frame) -> bool:
        """Whether the results in view can still be compared with those kept to stand beside them."""
        (place,) = scene.focus.maps
        alike = beside.maps[place].mode == frame.maps[place].mode
        return alike and self._shows(scene, frame) and self._results.focus == scene.focus

    def _show_one_side(self) -> None:
        self.sides.hide()
        self._state.set_view(self._state.view.replace(span=None))

    @property
    def waits_for_engine(self) -> bool:
        """Whether its work bears on what is in view. A scan for a threshold that is not shown does not."""
        frame, focus = self._state.frame, self._results.focus
        if self._sweeper.task.running:  # it is plain to see
            return False
        if not (frame and focus) or frame.number != self._state.number or frame.runs < self._state.request.runs:
            return True
        return bool(3 in focus.maps or (focus.page and not (focus.page == "strategies" and self._state.board)))

    def refresh(self) -> None:
        frame, step, board = self._state.frame, self.step, self._state.board
        if not frame or self._awaited is not None or self._gets_beside or self.caption.isHidden():
            return
        scene, beside = self._scene, self.sides.left_frame
        (verdict, *own_words), words, invitation = captions.verdict(frame), None, _RETURN
        if scene and beside and self._pairs(scene, frame, beside):
            self._state.set_view(self._state.view.replace(span=scene.span))
            title = placeholders.fill(scene.title, frame, board, scene.finding, beside) or ""
            self.sides.show(title, verdict if scene.verdicts else "")
            verdict = ""  # each side has its own
        else:
            self._show_one_side()
        self._show_source(frame)
        if step and step.then and self._scene is step.then and self._shows(step.then, frame):
            words = placeholders.caption(step.then, frame, board, beside)
        elif step and self._shows(step.scene, frame, step.sweep):
            words = placeholders.caption(step.scene, frame, board, beside if self._scene is step.scene else None)
            asked = placeholders.fill(step.invitation, frame, board, beside=beside)
            invitation = f"Try: {asked}" if asked else ""
        self.caption.show_words(*words or own_words)
        self.caption.invitation.set_text(invitation)
        self.caption.badge.set_verdict(verdict)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Enter is the tour's key, except where it ends some typing."""
        if (
            event.type() == QEvent.Type.ShortcutOverride
            and isinstance(event, QKeyEvent)
            and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
            and isinstance(self._parent.focusWidget(), QLineEdit | QAbstractSpinBox)
        ):
            event.accept()
            return True
        return False
