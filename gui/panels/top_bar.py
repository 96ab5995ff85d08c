"""The top line: the ways in, the menus, the status, and where the results were computed."""

from PySide6.QtWidgets import QMenuBar, QSizePolicy, QWidget

from ulpscope.gui.panels.status import StatusLine
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import label, push_button, row, tooltip


class TopBar(QWidget):
    def __init__(self, state: AppState, link: QWidget) -> None:
        super().__init__()
        self._state = state
        self.examples = push_button("Examples", "A gallery of kernels to explore (Ctrl+L).", role="primary")
        self.open = push_button("Open…", "Your own arrays, script or kernel (Ctrl+O). You can also drop or paste them.")
        self.tour = push_button("Tour", "Floating point on a GPU, step by step (Ctrl+T).")
        self.menu_bar, self.status, self.device = QMenuBar(), StatusLine(state), label(role="chip")
        self.menu_bar.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.device.hide()
        layout = row(
            row(self.examples, self.open, self.tour), self.menu_bar, self.status, link, self.device, spacing=10
        )
        layout.setStretch(2, 1)
        self.setLayout(layout)
        state.status_changed.connect(self._show_origin)

    def _show_origin(self) -> None:
        frame = self._state.frame if self._state.has_results else None
        self.device.setVisible(bool(frame))
        if frame:
            self.device.setText(frame.report.label)
            self.device.setToolTip(tooltip(frame.report.backend_reason or "Where these results were computed."))
