"""Keeps a costly panel from redrawing at every frame, so that the maps can."""

import math
import time
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

_AFTER_THE_MAPS_MS = 5
_ANSWER_SECONDS = 0.03  # within which a GPU usually answers a request


class Throttle(QTimer):
    """Calls `draw` soon after being asked, but no sooner than `rest` seconds after the last time."""

    _answer_due = 0.0

    def __init__(self, parent: QObject, draw: Callable[[], None], rest: float) -> None:
        super().__init__(parent, singleShot=True)
        self._draw, self._rest, self._last = draw, rest, 0.0
        self._postponed = False
        self.timeout.connect(self._time_out)

    @classmethod
    def expect_answer(cls) -> None:
        """A request has gone out. Drawing what it will replace would only delay its maps."""
        cls._answer_due = time.monotonic() + _ANSWER_SECONDS

    def _time_out(self) -> None:
        """It is postponed only once, or it would never draw during a drag."""
        if not self._postponed and (wait := self._answer_due - time.monotonic()) > 0:
            self._postponed = True
            self.start(math.ceil(1000 * wait))
        else:
            self.now()

    def ask(self) -> None:
        if not self.isActive():
            self.start(max(round(1000 * (self._last + self._rest - time.monotonic())), _AFTER_THE_MAPS_MS))

    def now(self) -> None:
        self.stop()
        self._last, self._postponed = time.monotonic(), False
        self._draw()


def catch_up(window: QObject) -> None:
    """Before a picture is taken, so that every panel is of the same frame."""
    for throttle in window.findChildren(Throttle):
        if throttle.isActive():
            throttle.now()
