"""The pinned element's adds in two traced runs, side by side, or a matrix product's blocks, to step through."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QGridLayout, QSizePolicy, QSlider, QWidget

from ulpscope.gpu.analysis.maps.history import ROWS_EITHER_SIDE, Add, Steps, Traced
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.text import brief
from ulpscope.gui.panels.matmul_block import BlockView
from ulpscope.gui.panels.significands import Significands
from ulpscope.gui.widgets.basic import Card, ElidedLabel, column, explained, holding, label, push_button, row
from ulpscope.gui.widgets.plot import Marker, Numbering, Plot, pen
from ulpscope.gui.widgets.theme import THEME, follow_theme, px

_COLUMNS = {"step": 8, "thread": 8, "before": 11, "term": 9, "after": 11, "dropped": 9}  # and their shares of the width
_LANDMARKS = {
    "first inexact": "Go to the first add that had to round.",
    "largest loss": "Go to the step that lost the most.",
    "same old value": "Go to where two threads read the same old value, so that one's add was lost.",
    "orders part": "Go to the first step at which the two runs add different terms.",
    "sums part": "Go to where the two runs' sums part.",
}
_PLAY_MS = 160
_STACKED_HEIGHT, _RUN_HEIGHT, _ANY_HEIGHT = 450, 245, 10_000  # pixels


class _RunColumn(Card):
    def __init__(self, letter: str) -> None:
        super().__init__()
        name, self.marks = label(f"Run {letter}", "title"), ElidedLabel()
        name.setObjectName(f"run{letter}")  # by which the style sheet gives it its line's colour
        self.significands, self.summary = Significands(), label(role="small", wrap=True)
        self.summary.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.cells = [
            [ElidedLabel("current" if line == ROWS_EITHER_SIDE else "small", 8) for _ in _COLUMNS]
            for line in range(2 * ROWS_EITHER_SIDE + 1)
        ]
        table = QGridLayout()
        table.setVerticalSpacing(0)
        table.setHorizontalSpacing(4)
        for at, (heading, share) in enumerate(_COLUMNS.items()):
            table.addWidget(label(heading, "small"), 0, at)
            table.setColumnStretch(at, share)
            for line, cells in enumerate(self.cells):
                cells[at].setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
                table.addWidget(cells[at], line + 1, at)
        layout = column(row(name, self.marks, None, spacing=12), self.significands, table, self.summary, spacing=3)
        layout.setStretch(3, 1)
        self.scroll_through(layout)

    def show_add(self, add: Add | None) -> None:
        self.significands.show_add(add)
        self.marks.setText(add.rows[ROWS_EITHER_SIDE][-1] if add else "")
        for line, cells in enumerate(self.cells):
            for at, cell in enumerate(cells):
                cell.setText(add.rows[line][at] if add and add.rows[line] else "")


class HistoryView(QWidget):
    trace_requested = Signal()
    step_requested = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._landmarks: dict[str, int] = {}
        self.caption = ElidedLabel(shrinks_to=11)
        self.again = push_button("Trace again", "Trace two more runs of the pinned element.")
        self.play = push_button("Play", "Go through the adds one by one.", checkable=True)
        self.slider = explained(
            QSlider(Qt.Orientation.Horizontal), "Step", "The add shown. The arrow keys move by one."
        )
        self.jumps = {name: push_button(name.capitalize(), text) for name, text in _LANDMARKS.items()}
        self.runs = [_RunColumn(letter) for letter in "AB"]
        self.block = BlockView()

        self.plot = plot = Plot("Accumulated error", "How far each run's sum has drifted. Click to go to a step.", 78)
        plot.name_axis("left", "accumulated error")
        plot.name_axis("bottom", "step")
        self.lines = [pg.PlotCurveItem(connect="finite") for _ in self.runs]
        self._absorbed = pg.ScatterPlotItem(symbol="s", size=4, pen=None)
        self._inexact, self._cursor = Marker(0.92), pg.InfiniteLine()
        for item in (*self.lines, self._absorbed, self._inexact, self._cursor):
            plot.addItem(item)
        plot.scene().sigMouseClicked.connect(
            lambda event: self.slider.setValue(round(plot.getViewBox().mapSceneToView(event.scenePos()).x()) - 1)
        )

        steps = row(*self.runs, self.block, spacing=16)
        for at in range(steps.count()):
            steps.setStretch(at, 1)
        self._panes = panes = column(plot, steps)
        plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.body = holding(column(row(self.play, self.slider, *self.jumps.values(), self.again), panes))
        self._layout = column(self.caption, margin=8)
        self._layout.addStretch(0)
        self.setLayout(self._layout)

        self._timer = QTimer(self, interval=_PLAY_MS)
        self._timer.timeout.connect(self._advance)
        self.play.toggled.connect(lambda on: self._timer.start() if on else self._timer.stop())
        self.again.clicked.connect(self.trace_requested)
        self.slider.valueChanged.connect(self.step_requested)
        for name, button in self.jumps.items():
            button.clicked.connect(partial(self._jump, name))
        self.show_message("")
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        for line, colour in zip(self.lines, (THEME.warning, THEME.accent), strict=True):
            line.setPen(pen(colour))
        self._absorbed.setBrush(THEME.bad)
        self._inexact.restyle(THEME.warning)
        self._cursor.setPen(pen(THEME.text))

    @staticmethod
    def applies(frame: Frame) -> bool:
        return frame.has_terms or bool(frame.request.launch)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """The plot goes above two runs where there is room. A block needs all the height for its rows."""
        above = self.block.isHidden() and self.height() >= px(_STACKED_HEIGHT)
        self._panes.setDirection(QBoxLayout.Direction.TopToBottom if above else QBoxLayout.Direction.LeftToRight)
        for run in self.runs:
            run.setMaximumHeight(px(_RUN_HEIGHT) if above else _ANY_HEIGHT)
        self._panes.setStretch(0, 2)
        self._panes.setStretch(1, 3 if above else 6 if self.block.isHidden() else 4)

    def show_message(self, text: str) -> None:
        self.play.setChecked(False)
        self.caption.setText(text)
        self.body.hide()

    def show_traced(self, traced: Traced) -> None:
        self.show_message(traced.caption)
        if not (length := max((outline.length for outline in traced.outlines), default=0)):
            self.caption.setText("Nothing is added to this element." if traced.outlines else traced.caption)
            return
        if not self.body.parent():  # until now, starting and restyling have been spared its hundred widgets
            self._layout.insertWidget(1, self.body, 1)
        self.body.show()
        self._landmarks = traced.landmarks or {}
        for name, button in self.jumps.items():
            button.setVisible(name in self._landmarks)
        of_blocks = len(traced.outlines) == 1
        self.block.setVisible(of_blocks)
        for part in (*self.runs, self.again, self.lines[1]):
            part.setVisible(not of_blocks)
        self._arrange()
        errors = np.concatenate([side for outline in traced.outlines for side in (outline.low, outline.high)])
        low, high = (float(side.reduce(errors, initial=0)) for side in (np.fmin, np.fmax))
        unit = max(high, -low) or 1.0  # Qt's transforms cannot span float64's range
        for run, line, outline in zip(self.runs, self.lines, traced.outlines, strict=False):
            run.summary.setText(outline.summary)
            line.setData(
                np.repeat(outline.starts + 1, 2),
                np.stack([outline.low, outline.high], 1).ravel() / unit,
                connect="finite",
            )
        absorbed = traced.outlines[0].starts[traced.outlines[0].absorbed > 0] + 1
        self.plot.name_axis("bottom", "step (red: changed nothing)" if len(absorbed) else "step")
        self._absorbed.setData(absorbed, np.full(len(absorbed), low / unit - 0.1))
        self.plot.number_axis("left", Numbering.linear(unit=unit))
        self.plot.number_axis("bottom", Numbering.linear(whole=True))
        self.plot.set_range((1 - 0.05 * length, 1.1 * max(length, 2)), (low / unit - 0.25, high / unit + 0.35))
        ticks = {0.0, *(side for side in (low, high) if abs(side) > 0.15 * unit)}
        self.plot.set_ticks("left", [(tick / unit, brief(tick, 3)) for tick in ticks])
        self.plot.set_ticks("bottom", [(step, f"{step:,}") for step in {1, (length + 1) // 2, length}])
        inexact = self._landmarks.get("first inexact")
        self._inexact.place(None if inexact is None else inexact + 1, "first inexact")
        self.slider.setMaximum(length - 1)
        self.slider.setPageStep(max(length // 20, 1))
        first = ("same old value", "largest loss", "first inexact")
        self.slider.setValue(next((self._landmarks[name] for name in first if name in self._landmarks), 0))
        self.step_requested.emit(self.slider.value())

    def show_steps(self, steps: Steps) -> None:
        self._cursor.setPos(steps.step + 1)
        if steps.block:
            self.block.show_step(steps.block)
        for run, add in zip(self.runs, steps.adds, strict=False):
            run.show_add(add)

    def _jump(self, name: str) -> None:
        self.slider.setValue(self._landmarks[name])

    def _advance(self) -> None:
        self.slider.setValue(self.slider.value() + 1)
        self.play.setChecked(self.slider.value() < self.slider.maximum() and self.isVisible())
