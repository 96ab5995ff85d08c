"""Which output the maps show and, for more than two dimensions, which slice of it."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QPushButton, QSlider, QTabBar, QWidget

from ulpscope.gpu.engine.messages import Frame
from ulpscope.gui.widgets import explained, label, row, tooltip


class SliceBar(QWidget):
    wished = Signal(object)  # a dict of the View's fields

    def __init__(self) -> None:
        super().__init__()
        self.outputs = QTabBar(drawBase=False, expanding=False)
        self.outputs.currentChanged.connect(self._wish_output)
        self.sliders: list[QSlider] = []
        self._names: list[str] = []
        self._place, self._sliders = label(role="muted"), row()
        self.project = explained(
            QPushButton("Worst along the axis"),
            "Projection",
            "Show the worst element through the whole depth, instead of one slice.",
        )
        self.project.setCheckable(True)
        self.project.toggled.connect(lambda on: self.wished.emit({"project": on}))
        self.setLayout(row(self.outputs, None, self._place, self._sliders, self.project, spacing=12))
        self.hide()

    def show_frame(self, frame: Frame) -> None:
        names, depths = list(frame.report.outputs), frame.shape[:-2]
        with QSignalBlocker(self.outputs):
            if names != self._names:
                self._names = names
                while self.outputs.count():
                    self.outputs.removeTab(0)
                for name in names:
                    self.outputs.addTab(name.replace("&", "&&"))
            self.outputs.setCurrentIndex(names.index(frame.output))
        for number, output in enumerate(frame.report.outputs.values()):
            self.outputs.setTabToolTip(number, tooltip(output.headline))
        while len(self.sliders) < len(depths):
            slider = explained(
                QSlider(Qt.Orientation.Horizontal),
                f"Slice along axis {len(self.sliders)}",
                "The slice that the maps show.",
            )
            slider.setMinimumWidth(200)
            slider.valueChanged.connect(self._wish_position)
            self.sliders.append(slider)
            self._sliders.addWidget(slider)
        for axis, slider in enumerate(self.sliders):
            slider.setVisible(axis < len(depths))
            slider.setEnabled(not frame.view.project)
            if axis < len(depths) and not slider.isSliderDown():
                with QSignalBlocker(slider):
                    slider.setMaximum(depths[axis] - 1)
                    slider.setValue(frame.position[axis])
        at = [*(["worst"] * len(depths) if frame.view.project else map(str, frame.position)), ":", ":"]
        self._place.setText(f"Slice [{', '.join(at)}]" if depths else "")
        self.outputs.setVisible(len(names) > 1)
        self.project.setVisible(bool(depths))
        self.setVisible(len(names) > 1 or bool(depths))

    def _wish_output(self, number: int) -> None:
        self.wished.emit({"output": self._names[number], "pinned": None})

    def _wish_position(self) -> None:
        self.wished.emit({"position": tuple(slider.value() for slider in self.sliders if slider.isVisibleTo(self))})
