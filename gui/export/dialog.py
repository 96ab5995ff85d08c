"""Asks what to export, how and at what size, and shows the progress."""

from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QProgressBar, QWidget

from ulpscope.gpu.checks.validate import MAX_TOTAL_LOOPS
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.parameters import parse_whole
from ulpscope.gui.export import pictures
from ulpscope.gui.export.sweep import SWEEP_PICTURES, Sweeper, sweep_loops
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import Dialog, column, explained, label, push_button, row
from ulpscope.gui.widgets.fields import Entry, Options, add_row, form
from ulpscope.gui.widgets.paths import ask_where_to_save
from ulpscope.gui.widgets.task import Steps, Task

PNG, SVG, SWEEP, RUNS = "PNG", "SVG", "GIF of a sweep of the loops", "GIF of runs"
_SIDES = (320, 8192)


class ExportDialog(Dialog):
    def __init__(self, parent: QWidget, state: AppState, camera: pictures.Camera, sweeper: Sweeper) -> None:
        super().__init__(parent, "Export a picture")
        assert state.frame
        self._camera, self._sweeper, self._parts = camera, sweeper, camera.parts()
        self.task = Task(self)
        self.part = explained(
            Options(tuple(part.name for part in self._parts)), "What", "The view, any map, or a plot that is in view."
        )
        self.kind = explained(Options((PNG, SVG, SWEEP, RUNS)), "As", "SVG is for plots. A GIF moves.")
        self.wide = explained(Entry(), "Width", "In pixels. Type and lines are drawn for this size, not stretched.")
        self.high = explained(Entry(), "Height", "In pixels. It includes a line that says where the results came from.")
        self.first = explained(Entry(), "From loops", "The total loops of the first picture.")
        self.last = explained(Entry(), "To loops", "The total loops of the last picture.")
        self.count = explained(Entry(), "Pictures", "Ten are shown in a second.")
        self.problem, self.bar = label(role="problem", wrap=True), QProgressBar(maximum=1000, textVisible=False)
        self.bar.setAccessibleName("Progress of the export")
        self.copy = push_button("Copy", "Put the picture on the clipboard.", autoDefault=False)
        self.cancel = push_button("Cancel", "Stop, and write nothing (Esc).", autoDefault=False)
        self.save = push_button("Save…", "Choose a file, and write the picture to it.", role="primary", default=True)
        self._form, self._moving = form(), True
        self._fields: list[Entry | Options] = [
            self.part, self.kind, self.wide, self.high, self.first, self.last, self.count
        ]  # fmt: skip
        for field in self._fields:
            add_row(self._form, field)
        buttons = row(self.copy, None, self.cancel, self.save)
        self.setLayout(column(self._form, self.problem, None, self.bar, buttons, margin=14, spacing=10))
        self.setMinimumWidth(420)

        low, high = sweeper.span(state.frame)
        values: tuple[int | str, ...] = (self._parts[0].name, PNG, 0, 0, low, high, SWEEP_PICTURES)
        for field, value in zip(self._fields, values, strict=True):
            field.set_value(value)
        self.part.edited.connect(self._follow)
        self.kind.edited.connect(self._follow)
        self.copy.clicked.connect(lambda: self._begin(to_file=False))
        self.save.clicked.connect(lambda: self._begin(to_file=True))
        self.cancel.clicked.connect(self.reject)
        self.finished.connect(self.task.stop)
        self.task.progressed.connect(lambda fraction: self.bar.setValue(round(1000 * fraction)))
        self.task.done.connect(state.remarked)
        self.task.done.connect(self.accept)
        self.task.failed.connect(self._show_state)
        self._show_state()
        self.open()

    def _follow(self) -> None:
        is_plot, model = bool(self._parts[self.part.currentIndex()].plot), self.kind.model()
        self.kind.annotate(SVG, "" if is_plot else "Only a plot can be an SVG.", is_plot)
        has_loops = bool(self._sweeper.loops_field())
        self.kind.annotate(SWEEP, "" if has_loops else "There are no loops here.", has_loops)
        if not model.flags(model.index(self.kind.currentIndex(), 0)) & Qt.ItemFlag.ItemIsEnabled:
            self.kind.set_value(PNG)
        kind = self.kind.value()
        if (moving := kind in (SWEEP, RUNS)) != self._moving:
            self._moving = moving
            self.wide.set_value(960 if moving else 1920)
            self.high.set_value(540 if moving else 1080)
        shown = (True, True, kind != SVG, kind != SVG, kind == SWEEP, kind == SWEEP, moving)
        for field, visible in zip(self._fields, shown, strict=True):
            self._form.setRowVisible(field, visible)
        self.copy.setEnabled(kind == PNG and not self.task.running)

    def _show_state(self, problem: str = "") -> None:
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        self.bar.setValue(0)
        self.bar.setVisible(self.task.running)
        for widget in (*self._fields, self.save):
            widget.setEnabled(not self.task.running)
        self._follow()

    def _begin(self, to_file: bool) -> None:
        try:
            if steps := self._steps(to_file):
                self.task.start(steps)
            self._show_state()
        except InputError as error:
            self._show_state(str(error))

    def _steps(self, to_file: bool) -> Steps[str] | None:
        camera, part, kind = self._camera, self._parts[self.part.currentIndex()], self.kind.value()
        if kind == SVG:
            return camera.svg(part, path) if (path := self._ask(".svg")) else None
        size = QSize(*(parse_whole(field.accessibleName(), field.value(), *_SIDES) for field in (self.wide, self.high)))
        if kind == PNG:
            path = self._ask(".png") if to_file else None
            return camera.still(part, size, path) if path or not to_file else None
        count = parse_whole("The number of pictures", self.count.value(), 2, 300)
        pictures.check_gif_size(size, count)
        moves = self._sweeper.runs(count)
        if kind == SWEEP:
            low = parse_whole("From loops", self.first.value(), 1, MAX_TOTAL_LOOPS - 1)
            high = parse_whole("To loops", self.last.value(), low + 1, MAX_TOTAL_LOOPS)
            moves = self._sweeper.sweep_and_return(sweep_loops(low, high, count))
        return camera.animation(part, size, moves, path) if (path := self._ask(".gif")) else None

    def _ask(self, suffix: str) -> Path | None:
        path = ask_where_to_save(self, "Save the picture", Path(f"ulpscope{suffix}"))
        self.activateWindow()  # some window managers give the keys to nobody, and Esc must cancel
        return path
