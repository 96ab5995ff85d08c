"""The page of a traced PyTorch function: two plots of its steps, and what was found at the chosen one."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QWidget

from ulpscope.gpu.analysis.maps.heatmap import SHADES
from ulpscope.gpu.analysis.maps.layers import Mark
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.checks.trace.report import Step, TraceReport, step_name, step_number
from ulpscope.gpu.text import one_line
from ulpscope.gui.maps.colours import colour_table
from ulpscope.gui.panels.trace_plots import DepthPlot, PositionMap, decades, power
from ulpscope.gui.panels.trace_tree import StepTree
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import ElidedLabel, column, holding, label, push_button, row
from ulpscope.gui.widgets.captions import step_findings
from ulpscope.gui.widgets.theme import THEME, follow_theme, px

_LEAST_HEIGHT = 216  # pixels


class TraceView(QWidget):
    """It fills `tree`, which stands in the side panel. A click in either, or in a plot, opens a step in the maps."""

    view_requested = Signal(object)
    script_requested = Signal()
    arrived = Signal()  # the first steps of a new subject

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state, self._subject = state, -1
        self._report: TraceReport | None = None
        self._marked: int | None = None
        self.tree, self.errors, self.positions = StepTree(), DepthPlot(), PositionMap()
        self.caption = ElidedLabel()
        self._legend = [
            label(text, "small") for text in ("— error with what was inherited", "● own error", "● at fault")
        ]
        help_text = "Save this step's inputs with a small script that reproduces it, as one archive."
        self.save = push_button("Save as script…", help_text)
        heading = row(self.caption, self.save, spacing=12)
        heading.setStretch(0, 1)
        self._broken = label(" ■ not finite", "small")
        self._ends, self._scale = (label(role="small"), label(role="small")), QFrame()
        self._colours = holding(row(self._ends[0], self._scale, self._ends[1], self._broken, spacing=4))
        key = row(*self._legend, None, label("step", "small"), None, self._colours, spacing=12)
        key.setContentsMargins(6, 0, 12, 0)
        layout = column(heading, self.errors, self.positions, key, spacing=0)
        for at in (1, 2):
            layout.setStretch(at, 1)
        self.setLayout(layout)
        self.save.clicked.connect(self.script_requested)
        for part in (self.tree, self.errors, self.positions):
            part.chosen.connect(self.choose)
        self.errors.zoomed.connect(lambda: self.positions.follow(self.errors))
        self.positions.zoomed.connect(lambda: self.errors.follow(self.positions))
        state.view_changed.connect(self._show_choice)
        state.problem_changed.connect(self._show_choice)
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.setMinimumHeight(px(_LEAST_HEIGHT))
        for entry, colour in zip(self._legend, (THEME.warning, THEME.accent, THEME.bad), strict=True):
            entry.setStyleSheet(f"color: {colour}")
        table = colour_table("size", THEME.name)
        self._broken.setStyleSheet(f"color: {QColor(table[SHADES + Mark.NAN]).name()}")
        stops = ", ".join(f"stop: {at / 8} {QColor(table[at * (SHADES - 1) // 8]).name()}" for at in range(9))
        self._scale.setStyleSheet(f"background: qlineargradient(x1: 0, x2: 1, {stops})")
        self._scale.setFixedSize(px(90), px(8))

    @staticmethod
    def applies(frame: Frame) -> bool:
        return frame.steps is not None

    def show_frame(self, frame: Frame) -> None:
        if frame.steps != self._report:
            self._report, self._marked = frame.steps, None
            self._show_steps(frame.steps.steps if frame.steps else [])
        self._show_choice()
        if frame.steps and self._subject < self._state.subject_number <= frame.number:
            self._subject = self._state.subject_number
            self.arrived.emit()

    def _show_steps(self, steps: list[Step]) -> None:
        for part in (self.tree, self.errors, self.positions):
            part.show_steps(steps)
        for end, decade in zip(self._ends, decades(steps), strict=True):
            end.setText(power(decade))
        self._colours.setVisible(any(step.differs for step in steps))
        self._broken.setVisible(any(step.error is None for step in steps))

    def choose(self, number: int) -> None:
        if number != self._marked:
            self.view_requested.emit({"output": step_name(number)})

    def _show_choice(self) -> None:
        frame, report = self._state.frame, self._report
        if not (frame and report):
            return
        opened, wanted = step_number(frame.output), step_number(self._state.view.output)
        number = next(at for at in (wanted, opened, 0) if at is not None and at < len(report.steps))
        step, remark = report.steps[number], ""
        if number != opened:
            stays = frame.report.recorded or self._state.problem or (self._state.answer and frame.complete)
            remark = (
                f"The maps show {frame.output}{', which alone was saved' * frame.report.recorded}. "
                if stays
                else "Opening… "
            )
        said = step_findings(report, number)
        self.caption.setText(one_line(f"{remark}Step {number}: {step.place}. {step.figures}. {said}"))
        self.save.setEnabled(number == opened and not frame.report.recorded)
        if number != self._marked:
            self._marked = number
            for part in (self.tree, self.errors, self.positions):
                part.mark(number)
