"""Live, Step, Count the adds and First loss."""

from PySide6.QtWidgets import QWidget

from ulpscope.gpu.analysis.maps.layers import MISSING_ADDS
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.text import counted
from ulpscope.gui.widgets.basic import ElidedLabel, column, push_button, row


class RunButtons(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.live = push_button("Live", "Keep adding runs (Space).", checkable=True)
        self.step = push_button("Step", "Pause, and add one run (.).")
        self.count_adds = push_button(
            "Count the adds",
            "Rerun with every term 1 in an integer, where rounding cannot hide one, and map the missing adds (C).",
            checkable=True,
        )
        self.jump = push_button("First loss", "Set the loops to the threshold (T).", name="Go to first loss")
        self.run_count = ElidedLabel("muted")
        layout = column(row(self.live, self.step, None, self.run_count), row(self.count_adds, self.jump), spacing=5)
        layout.setContentsMargins(0, 6, 0, 0)
        self.setLayout(layout)

    def show_frame(self, frame: Frame) -> None:
        self.run_count.setText(counted(frame.runs, "run"))
        for widget in (self.live, self.step, self.run_count):
            widget.setVisible(frame.request.is_code)
        for button in (self.live, self.step):
            button.setEnabled(not frame.exhausted)
        self.count_adds.setVisible(MISSING_ADDS in frame.maps[1].modes or bool(frame.partial_loops))
        self.count_adds.setChecked(MISSING_ADDS in frame.view.modes)
        self.jump.setVisible(frame.has_terms and bool(frame.experiment or frame.request.launch))
        self.jump.setEnabled(bool(frame.curve and frame.curve.threshold.first_loss_loops))
