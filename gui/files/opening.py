"""The ways in for the user's own work: dialogs, dropped files and the clipboard."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QMimeData, QObject, Signal
from PySide6.QtGui import QDropEvent, QGuiApplication
from PySide6.QtWidgets import QFileDialog, QWidget

from ulpscope.gpu.app.tour.script import is_tour, read_tour
from ulpscope.gpu.checks.input_files import several_inputs
from ulpscope.gpu.checks.kernel.cuda_source.signatures import list_kernels
from ulpscope.gpu.checks.validate import make_user_request
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.request import FilesRequest, KernelRequest, Request, UserRequest
from ulpscope.gui.files.drop_targets import RUN, DropTargets
from ulpscope.gui.files.launch_form import LaunchForm
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.paths import ask_remote_paths, beside, remote_host, with_function
from ulpscope.gui.widgets.task import Steps, Task

_MOST_PASTED = 20_000_000  # characters


class Opener(QObject):
    opened = Signal(object)  # a Request
    tour_opened = Signal(object)
    paths_opened = Signal(tuple)

    def __init__(self, parent: QWidget, state: AppState) -> None:
        super().__init__(parent)
        self._parent, self._state = parent, state
        self.targets = DropTargets(parent)
        self._waiting: dict[str, Any] = {}  # a reference, inputs or formula that was dropped before any run
        self.reader = Task(self)  # of a .cu file, for its form
        self.reader.failed.connect(state.set_problem)
        self.reader.done.connect(state.remarked)
        state.request_changed.connect(self._follow_request)
        self.tour_opened.connect(self.reader.stop)
        parent.setAcceptDrops(True)
        parent.installEventFilter(self)

    def _follow_request(self) -> None:
        """A .cu file goes through the form first."""
        self.reader.stop()
        if self._state.request.needs_form:
            self.edit_launch(self._state.request)

    def ask_for_files(self) -> None:
        if remote_host(self._parent):
            self.open_remote(ask_remote_paths(self._parent, "Open", several=True))
            return
        self.open(
            QFileDialog.getOpenFileNames(
                self._parent, "Open one file per run, a script, a kernel, a launch file, saved results or a tour"
            )[0]
        )

    def ask_for_folder(self) -> None:
        if remote_host(self._parent):
            self.open_remote(ask_remote_paths(self._parent, "Open a folder of runs"))
            return
        self.open([QFileDialog.getExistingDirectory(self._parent, "Open a folder of runs")])

    def ask_for_tour(self) -> None:
        self.open([QFileDialog.getOpenFileName(self._parent, "Open a tour", filter="Tours (*.toml)")[0]])

    def paste(self) -> None:
        if contents := QGuiApplication.clipboard().mimeData():
            self._take(contents)

    def open(self, paths: Sequence[str], judged_as_before: bool = False) -> None:
        """Files on this computer."""
        if (host := remote_host(self._parent)) and any(paths) and not (len(paths) == 1 and is_tour(paths[0])):
            self._state.set_problem(
                f"That is on this computer, and the engine is on {host}. "
                "Open a path there with Ctrl+O, or choose Use this computer in the File menu."
            )
            return
        subjects = [with_function(self._parent, path) for path in paths]
        if subjects and all(subjects):
            try:
                if len(subjects) == 1 and is_tour(subjects[0]):
                    self.tour_opened.emit(read_tour(Path(subjects[0])))
                else:
                    given, self._waiting = beside(subjects[0]) | self._waiting, {}
                    request = make_user_request(subjects, backend=self._state.backend, **given)
                    self.opened.emit(self._as_before(request) if judged_as_before and not given else request)
                self.paths_opened.emit(tuple(subjects))
            except InputError as error:
                self._state.set_problem(str(error))

    def _as_before(self, request: Request) -> Request:
        """Saved runs that replace others are the next attempt, so what judged those judges these."""
        before = self._state.request
        if not (isinstance(request, FilesRequest) and isinstance(before, FilesRequest) and before.files):
            return request
        if not (judges := [Path(name).name for name in (before.formula, before.reference, before.terms) if name]):
            return request
        self._state.remarked.emit(f"Judged as before, against {' and '.join(judges)}.")
        if Path(request.files[0]).suffix != Path(before.files[0]).suffix:
            before = before.replace(dtype=None, shape=None, runs_axis=None, decimal=None)
        return before.replace(files=request.files)

    def open_as(self, role: str, paths: Sequence[str]) -> None:
        """As the reference, the inputs or the formula of the user's work."""
        request = self._state.request
        if role == RUN or remote_host(self._parent):
            self.open(paths, judged_as_before=True)
        elif len(paths) > 1 and role == "inputs":
            self._state.set_problem(str(several_inputs(paths, getattr(request, "formula", None))))
        elif len(paths) > 1:
            self._state.set_problem(f"Drop one file on {role.capitalize()}, not {len(paths):,}.")
        elif role == "formula" and not paths[0].lower().endswith(".py"):
            self._state.set_problem(f"A formula is a function in a Python script, and {Path(paths[0]).name} is none.")
        elif path := with_function(self._parent, paths[0], "" if role == "reference" else role):
            given: dict[str, Any] = {role: path}
            if role == "formula" and not (
                getattr(request, "inputs", None) or request.launch or "inputs" in self._waiting
            ):
                given = beside(path) | given
            if isinstance(request, UserRequest):
                self.opened.emit(request.replace(**given, settings=() if "inputs" in given else request.settings))
            else:
                self._waiting |= given
                self._state.remarked.emit(f"{role.capitalize()}: {Path(path).name}. Now drop a run.")

    def open_remote(self, paths: Sequence[str]) -> None:
        subjects = [with_function(self._parent, path) for path in paths]
        if subjects and all(subjects):
            try:
                self.opened.emit(make_user_request(subjects, backend=self._state.backend, remote=True))
            except InputError as error:
                self._state.set_problem(str(error))

    def edit_launch(self, request: Request) -> None:
        if host := remote_host(self._parent):
            self._state.set_problem(f"The form needs the source, which is on {host}. Edit the launch file there.")
            return
        assert isinstance(request, KernelRequest)
        self.reader.start(self._open_form(request))

    def _open_form(self, request: KernelRequest) -> Steps[str]:
        path = request.kernel.source if request.kernel else request.launch_file or ""
        with closing(list_kernels(path, request.kernel.include if request.kernel else ())) as work:
            try:
                while True:
                    next(work)
                    self._state.remarked.emit(f"Reading {Path(path).name}…")
                    yield None
            except StopIteration as done:
                form = LaunchForm(self._parent, done.value, request.kernel)
        form.submitted.connect(lambda launch, path: self.opened.emit(request.replace(kernel=launch, launch_file=path)))
        form.open()
        return ""

    def _take(self, contents: QMimeData, role: str = RUN) -> None:
        text = contents.text()
        if paths := [url.toLocalFile() for url in contents.urls() if url.isLocalFile()]:
            self.open_as(role, paths)
        elif not text.strip():
            self._state.set_problem("There is no text to read. Paste a printed array, or files.")
        elif len(text) > _MOST_PASTED:
            self._state.set_problem(f"That is over {_MOST_PASTED:,} characters. Save it as a file, and open that.")
        else:
            shown = self._state.frame and self._state.frame.request
            before = (
                shown if isinstance(shown, FilesRequest) and shown.pasted else FilesRequest(backend=self._state.backend)
            )
            self.opened.emit(before.replace(pasted=(*before.pasted, text)))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.DragLeave:
            self.targets.hide()
        if not isinstance(event, QDropEvent) or not (event.mimeData().hasUrls() or event.mimeData().hasText()):
            return False
        event.acceptProposedAction()
        if event.mimeData().hasUrls():
            self.targets.point_at(event.position())
        if event.type() == QEvent.Type.Drop:
            self.targets.hide()
            self._take(event.mimeData(), self.targets.target)
        return True
