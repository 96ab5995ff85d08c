"""Puts the window's layout into the preferences, and takes it out again."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt

if TYPE_CHECKING:
    from ulpscope.gui.window import Window

SIZE = QSize(1600, 960)


class LayoutMemory:
    def __init__(self, window: "Window") -> None:
        self._window = window

    def restore(self) -> None:
        window, now = self._window, self._window.preferences.now
        if not window.restoreGeometry(now.geometry):
            self._resize()
        window.results.restore_layout(now.page, now.split)

    def keep(self) -> None:
        """A talk's layout is not the one to come back to."""
        window = self._window
        if window.presenter.presenting or not window.frame:
            return
        window.preferences.change(geometry=bytes(window.saveGeometry().data()))
        if not window.results.focus and all(split := window.results.sizes()):
            window.preferences.change(page=window.results.page, split=tuple(split))

    def reset(self) -> None:
        window = self._window
        window.preferences.reset()
        window.guide.end()
        window.presenter.present(False)
        window.presenter.controls_shown = True
        window.presenter.show_part(None)
        window.presenter.set_theme(window.preferences.now.theme)
        window.setWindowState(Qt.WindowState.WindowNoState)
        self._resize()
        window.results.restore_layout("", None)
        window.status.say("The layout, the theme and the recent files were reset.")

    def _resize(self) -> None:
        self._window.resize(SIZE.boundedTo(self._window.screen().availableSize() - QSize(0, 40)))
