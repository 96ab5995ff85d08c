"""The element under the pointer, or else the pinned one, and the progress of long work."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar

from ulpscope.gpu.analysis.maps.element import ElementInfo
from ulpscope.gpu.text import duration
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import ElidedLabel, holding, push_button, row
from ulpscope.gui.widgets.captions import shown_numbers
from ulpscope.gui.widgets.throttle import Throttle

_BETWEEN = "   "
_REST = 0.15  # seconds between changes of the pinned element's numbers


class StatusLine(QStatusBar):
    changed = Signal()  # what `news` gives

    def __init__(self, state: AppState) -> None:
        super().__init__(sizeGripEnabled=False)
        self._state = state
        self.setFixedHeight(27)
        self.setContentsMargins(0, 0, 0, 0)
        self.reading = ElidedLabel("digits", shrinks_to=11, parts_end=_BETWEEN, more="")
        self.task, self.bar = ElidedLabel("muted"), QProgressBar(maximum=1000, textVisible=False)
        self.bar.setFixedWidth(90)
        self.cancel = push_button("Cancel", "Stop, and keep what there is (Esc).", role="flat")
        self.busy = holding(row(self.task, self.bar, self.cancel, spacing=10))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.addWidget(self.reading, 1)
        self.addPermanentWidget(self.busy)
        self.busy.hide()
        self._hovering = self._pointing = False  # the pointer is on an element; and its numbers are shown
        self.messageChanged.connect(self.changed)
        state.remarked.connect(lambda text: self.showMessage(f"  {text}", 4000))
        self._rest = Throttle(self, self._show_pinned, _REST)
        self._progress = Throttle(self, self._move_bar, _REST)  # a progress bar repaints at once, and the window too
        state.frame_changed.connect(self._rest.ask)
        state.digits_changed.connect(self._rest.ask)
        state.status_changed.connect(self._show_status)
        state.replied.connect(self._receive)

    def _receive(self, message: object) -> None:
        if isinstance(message, ElementInfo) and self._hovering:
            self._pointing = True
            self._show_reading(message)

    def news(self, with_work: bool) -> str:
        """For where this line is hidden."""
        pointed = self.reading.text() if self._pointing else ""
        return self.currentMessage().strip() or (self.task.text() if self._state.status and with_work else pointed)

    def follow_pointer(self, element: int) -> None:
        self._hovering = element >= 0
        if not self._hovering:
            self._pointing = False
            self._show_pinned()

    def _show_pinned(self) -> None:
        if not self._pointing:
            self._show_reading(self._state.frame.pinned if self._state.frame and self._state.has_results else None)

    def _show_reading(self, reading: ElementInfo | None) -> None:
        numbers = shown_numbers(reading, reading.numbers, self._state.all_digits) if reading else {}
        numbers = numbers if self._pointing else dict(list(numbers.items())[:4])
        parts = [reading.place, *(f"{name} {text}" for name, text in numbers.items())] if reading else []
        self.reading.setText(_BETWEEN.join(parts))
        self.task.setVisible(not self._pointing)  # a narrow window has no room for both
        self.changed.emit()

    def _show_status(self) -> None:
        if not self._state.has_results:
            self._show_pinned()
        self.busy.setVisible(bool(status := self._state.status))
        if status:
            left = f", about {duration(status.seconds_left)} left" if status.seconds_left else ""
            self.task.setText(status.task + left)
            self._progress.ask()
        self.changed.emit()

    def _move_bar(self) -> None:
        if status := self._state.status:
            self.bar.setValue(round(1000 * status.fraction))
