"""Opens the window. Qt is imported only here and below, once it is known that it can start."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ulpscope.gpu.errors import InputError, UlpscopeError
from ulpscope.gpu.request import Request

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from ulpscope.gui.window import Window

SIZE = (1600, 960)
_WITHOUT = "`ulpscope run convolution` works without it."
_LIBRARIES = "libgl1 libegl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 fonts-dejavu-core"


def _application(screenshot: bool) -> "QApplication":
    headless = sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    )
    if headless and not screenshot:
        raise UlpscopeError(
            f"There is no display for the window. {_WITHOUT} So does `ulpscope view --screenshot FILE.png`."
        )
    if screenshot:
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen" if sys.platform == "linux" else "")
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
        return bool(window.frame and window.frame.complete and window.frame.view == window.view)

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


def view(request: Request, screenshot: Path | None = None) -> int:
    application = _application(bool(screenshot))
    from ulpscope.gui.window import Window

    # Qt's event loop does not return to Python for signals. The engine ends when its input closes.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    window = Window(request, live=not screenshot)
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
    return 0
