"""Opens the window. Qt is imported only here and below, once it is known that it can start."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from ulpscope.gpu.analysis.maps.view import View
from ulpscope.gpu.app.engine.ssh import Remote
from ulpscope.gpu.app.tour.script import Tour
from ulpscope.gpu.errors import NO_MEMORY, InputError, UlpscopeError
from ulpscope.gpu.io.process.signals import temporary
from ulpscope.gpu.request import Request
from ulpscope.gui.display import start_qt

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from ulpscope.gui.window import Window

HANDED_OVER = "ULPSCOPE_HANDED_OVER"  # names a temporary folder that the window removes when it closes
_TIMED = "ULPSCOPE_QUIT_AT_FIRST_MAPS"  # set by the benchmark of the start
_CUDA_RUNTIME = "cuda.bindings.runtime"


@dataclass(frozen=True)
class WindowOptions:
    """How the window opens."""

    screenshot: Path | None = None
    theme: str | None = None  # the remembered one
    present: bool = False
    size: tuple[int, int] | None = None
    paths: tuple[str, ...] = ()  # for the recent files
    view: View | None = None
    remote: Remote | None = None


def make_application(screenshot: bool) -> "QApplication":
    application = start_qt(screenshot)
    from ulpscope.gui.widgets.theme import apply_theme

    apply_theme(application)
    return application


def _save_when_complete(application: "QApplication", window: "Window", path: Path) -> None:
    from PySide6.QtCore import QTimer

    from ulpscope.gui.widgets.throttle import catch_up

    problems: list[str] = []
    settled = 0

    def complete() -> bool:
        frame = window.state.answer
        finished = (frame and frame.complete) or window.state.request.needs_form
        return bool(finished and not (window.resized.isActive() or window.opener.reader.running))

    def check() -> None:
        nonlocal settled
        settled = settled + 1 if complete() and window.tour.settled else 0
        catch_up(window)
        if settled > 2:  # the layout has had its turn, and asked for nothing more
            application.exit()

    def fail(message: str) -> None:
        if message:
            problems.append(message)
            application.exit()

    timer = QTimer(window, interval=25)
    timer.timeout.connect(check)
    timer.start()
    window.state.problem_changed.connect(fail)
    application.exec()
    if problems:
        raise UlpscopeError(problems[0])
    if not window.grab().save(str(path), "PNG"):
        raise InputError(f"{path} cannot be written.")


def _quit_at_first_maps(application: "QApplication", window: "Window") -> None:
    def painted() -> None:
        window.state.verdict_changed.disconnect(painted)
        window.repaint()
        print("maps", flush=True)
        application.exit()

    window.state.verdict_changed.connect(painted)


@contextmanager
def reporting_lack_of_memory(window: "Window") -> Iterator[None]:
    """Any slot may run out. Qt hands what a slot raises to the hook, and goes on."""
    earlier = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        window.state.set_problem(NO_MEMORY) if isinstance(error, MemoryError) else earlier(kind, error, trace)

    sys.excepthook = hook
    try:
        yield
    finally:
        sys.excepthook = earlier


def view(request: Request, options: WindowOptions, tour: Tour | None = None, step: int = 0) -> int:
    """With a tour, the request is that of its step, which counts from 0."""
    folder = Path(os.environ.get(HANDED_OVER, ""))
    with temporary(folder) if folder.name.startswith("ulpscope-") else nullcontext():
        _show(request, options, tour, step)
    return 0


@contextmanager
def _importing_quickly() -> Iterator[None]:
    """Without collections, and without the CUDA bindings that pyqtgraph would load for a widget that is not used."""
    gc.disable()
    sys.modules.setdefault(_CUDA_RUNTIME, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if not sys.modules[_CUDA_RUNTIME]:
            del sys.modules[_CUDA_RUNTIME]
        gc.freeze()  # or each full collection goes through all that was imported, and the window stalls for 50 ms
        gc.enable()


def _show(request: Request, options: WindowOptions, tour: Tour | None, step: int) -> None:
    screenshot = options.screenshot
    application = make_application(bool(screenshot))
    from ulpscope.gui.engine_client import EngineClient

    engine = EngineClient(application, options.remote)
    if not request.needs_form:  # it gets to work while the rest is imported
        engine.start(request)
        engine.process.waitForBytesWritten(100)
    with _importing_quickly():
        from ulpscope.gui.preferences import Preferences, users_file
        from ulpscope.gui.window import SIZE, Window

    preferences = Preferences(None if screenshot or _TIMED in os.environ else users_file())
    live = not (screenshot or tour or options.view)
    window = Window(request, live, preferences, options.theme, view=options.view, engine=engine)
    if screenshot:
        window.resize(SIZE)
    else:
        window.restore_layout()
    if options.size:
        window.resize(*options.size)
    if options.paths and HANDED_OVER not in os.environ:
        preferences.add_recent(options.paths)
    if tour:
        window.tour.begin(tour, step)
    if _TIMED in os.environ:
        _quit_at_first_maps(application, window)
    window.show()
    window.presenter.present(options.present, full_screen=not screenshot)
    try:
        with reporting_lack_of_memory(window):
            if screenshot:
                _save_when_complete(application, window, screenshot)
            else:
                application.exec()
    finally:
        window.saver.abandon()
        window.close()
