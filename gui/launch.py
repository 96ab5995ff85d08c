"""Opens the window. Qt is imported only here and below, once it is known that it can start."""

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ulpscope.gpu.errors import InputError, UlpscopeError
from ulpscope.gpu.request import Inquiry, Request

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from ulpscope.gui.window import Window

HANDED_OVER = "ULPSCOPE_HANDED_OVER"  # names a temporary folder that the window removes when it closes
SIZE = (1600, 960)
_WITHOUT = "`ulpscope run convolution` works without it."
_LIBRARIES = "libgl1 libegl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 fonts-dejavu-core"


def require_display() -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise UlpscopeError(f"There is no display for the window. {_WITHOUT} So does view with --screenshot FILE.png.")


def _application(screenshot: bool) -> "QApplication":
    if not screenshot:
        require_display()
    elif sys.platform == "linux":
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    try:
        from PySide6.QtCore import qInstallMessageHandler
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        raise UlpscopeError(
            f"Qt cannot be loaded ({error}). On Debian or Ubuntu, install: {_LIBRARIES}. {_WITHOUT}"
        ) from error
    from ulpscope.gui.theme import apply_theme

    def forward(kind: object, context: object, message: str) -> None:
        if "propagateSizeHints" not in message:  # the offscreen platform says this of every window
            print(message, file=sys.stderr)

    qInstallMessageHandler(forward)
    application = QApplication(["ulpscope"])
    apply_theme(application)
    return application


def _save_when_complete(application: "QApplication", window: "Window", path: Path) -> None:
    from PySide6.QtCore import QTimer

    problems: list[str] = []

    def complete() -> bool:
        return bool(window.frame and window.frame.complete and window.frame.view == window.results.view)

    def check() -> None:
        if complete():
            application.exit()

    def fail(message: str) -> None:
        problems.append(message)
        application.exit()

    window.frame_shown.connect(lambda: QTimer.singleShot(50, window, check))  # once the layout has settled
    window.failed.connect(fail)
    application.exec()
    if problems:
        raise UlpscopeError(problems[0])
    if not window.grab().save(str(path), "PNG"):
        raise InputError(f"{path} cannot be written.")


def view(subject: Request | Inquiry, screenshot: Path | None = None) -> int:
    try:
        _show(subject, screenshot)
    finally:
        folder = Path(os.environ.get(HANDED_OVER, ""))
        if folder.name.startswith("ulpscope-"):
            shutil.rmtree(folder, ignore_errors=True)
    return 0


def _show(subject: Request | Inquiry, screenshot: Path | None) -> None:
    application = _application(bool(screenshot))
    from ulpscope.gui.window import Window

    # Qt's event loop does not return to Python for signals. The engine ends when its input closes.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    window = Window(subject, live=not screenshot)
    room = application.primaryScreen().availableSize()
    window.resize(*SIZE if screenshot else (min(SIZE[0], room.width()), min(SIZE[1], room.height() - 40)))
    window.show()
    try:
        if screenshot:
            _save_when_complete(application, window, screenshot)
        else:
            application.exec()
    finally:
        window.close()
