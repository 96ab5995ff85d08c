"""Starts Qt, or says what it lacks. Left to itself, Qt aborts the process when it cannot reach a display."""

import ctypes
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ulpscope.gpu.errors import UlpscopeError

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

# Debian's and Ubuntu's packages.
LIBRARIES = "libgl1 libegl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 fonts-dejavu-core"
X11_LIBRARIES = "libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxkbcommon-x11-0"
WAYLAND_LIBRARIES = "libwayland-client0 libwayland-cursor0 libwayland-egl1"
_WITHOUT = "`ulpscope run convolution` works without it."
_WITHOUT_DISPLAY = f"{_WITHOUT} So does `ulpscope view --screenshot FILE.png`."
_ANSWER_SECONDS = 10


def require_display() -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise UlpscopeError(f"There is no display for the window. {_WITHOUT_DISPLAY}")


def _platform() -> str:
    """The plugin that Qt will try first on Linux."""
    usual = "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb"
    return (os.environ.get("QT_QPA_PLATFORM") or usual).split(";")[0]


def _require_answer() -> None:
    """Qt would wait for ever on an X server that accepts a connection and says nothing, as a stale `ssh -X` does."""
    answered = threading.Event()

    def connect() -> None:
        with suppress(OSError):  # Qt then fails to load it too
            # The connection stays open, since a server that loses its only client resets.
            ctypes.CDLL("libxcb.so.1").xcb_connect(None, None)
        answered.set()

    threading.Thread(target=connect, daemon=True).start()
    if not answered.wait(_ANSWER_SECONDS):
        raise UlpscopeError(f"The display {os.environ.get('DISPLAY', '')!r} does not answer. {_WITHOUT_DISPLAY}")


def _cause(printed: list[str]) -> str:
    """Why no platform plugin started. Qt's own words blame libxcb-cursor0 for everything."""
    from PySide6.QtCore import QLibraryInfo

    name, folder = _platform(), Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath)) / "platforms"
    known = {"xcb": (X11_LIBRARIES, "DISPLAY"), "wayland": (WAYLAND_LIBRARIES, "WAYLAND_DISPLAY")}
    if sys.platform != "linux" or name not in known:
        return f"Qt cannot open a window: {printed[0].partition(chr(10))[0].rstrip('.')}."
    packages, variable = known[name]
    try:
        for plugin in folder.glob(f"libq{name}*.so"):
            ctypes.CDLL(str(plugin))
    except OSError as error:
        return f"Qt cannot open a window ({error}). On Debian or Ubuntu, install: {packages}."
    return f"The display {os.environ.get(variable, '')!r} does not answer, or refuses this user. Check {variable}."


def start_qt(screenshot: bool) -> "QApplication":
    if not screenshot:
        require_display()
    elif sys.platform == "linux":
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    try:
        from PySide6.QtCore import QtMsgType, qInstallMessageHandler
        from PySide6.QtGui import QFontDatabase
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        advice = f"On Debian or Ubuntu, install: {LIBRARIES}" if sys.platform == "linux" else "Reinstall PySide6"
        raise UlpscopeError(f"Qt cannot be loaded ({error}). {advice}. {_WITHOUT}") from error
    if sys.platform == "linux" and _platform() == "xcb":
        _require_answer()
    printed: list[str] = []

    def hold(kind: QtMsgType, context: object, message: str) -> None:
        printed.append(message)
        if kind == QtMsgType.QtFatalMsg:  # Qt aborts once this returns, and no exception can pass through it
            print(f"ulpscope: {_cause(printed)} {_WITHOUT_DISPLAY}", file=sys.stderr, flush=True)
            os._exit(2)

    def forward(kind: object, context: object, message: str) -> None:
        if "propagateSizeHints" not in message:  # the offscreen platform says this of every window
            print(message, file=sys.stderr)

    qInstallMessageHandler(hold)
    application = QApplication(["ulpscope"])
    qInstallMessageHandler(forward)
    for message in printed:
        forward(None, None, message)
    if not QFontDatabase.families():
        raise UlpscopeError(f"Qt finds no font. On Debian or Ubuntu, install: fonts-dejavu-core. {_WITHOUT}")
    return application
