"""For more than two dimensions: which axes the maps show, and which slices along the others."""

import math

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QSlider, QWidget

from ulpscope.gpu.analysis.maps.heatmap import MOST_SLICES
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gui.maps.annotations import axis_names
from ulpscope.gui.widgets.basic import Chooser, explained, label, push_button, row
from ulpscope.gui.widgets.captions import slice_of


class AxisBar(QWidget):
    view_requested = Signal(object)  # a dict of the View's fields

    def __init__(self) -> None:
        super().__init__()
        self.pickers = [
            explained(Chooser(), name, f"The axis along the maps' {name.lower()}.") for name in ("Rows", "Columns")
        ]
        self.sliders: list[QSlider] = []  # by axis
        self._axes, self._dimensions = (0, 1), 0
        self._drawn: object = None
        self._place, self._sliders = label(role="muted"), row()
        self._slice: tuple[int, ...] = ()  # the one to show alone
        self.all_slices = push_button("All slices", "Show every slice, side by side.", checkable=True)
        self.all_slices.clicked.connect(
            lambda on: self.view_requested.emit({"position": () if on else self._slice, "project": False})
        )
        text = "Show the worst element along the other axes, instead of one slice."
        self.project = push_button("Worst along the axis", text, "Projection", checkable=True)
        self.project.toggled.connect(lambda on: self.view_requested.emit({"project": on}))
        pickers = row()
        for picker in self.pickers:
            picker.setSizeAdjustPolicy(Chooser.SizeAdjustPolicy.AdjustToContents)
            picker.activated.connect(self._request_axes)
            pickers.addWidget(label(picker.accessibleName(), "muted"))
            pickers.addWidget(picker)
        self.setLayout(row(pickers, None, self._place, self._sliders, self.all_slices, self.project, spacing=12))
        self.hide()

    def show_frame(self, frame: Frame) -> None:
        shape, names, every = frame.shape, axis_names(frame), bool(frame.maps[0].cells.mosaic)
        self._slice = tuple(map(int, np.unravel_index(frame.pinned.element, shape))) if frame.pinned else frame.position
        drawn = (shape, frame.axes, frame.position, frame.view.project, names, every)
        if not frame.axes or drawn == self._drawn:
            return
        self._drawn = drawn
        with QSignalBlocker(self.project):
            self.project.setChecked(frame.view.project)
        slices = math.prod(side for axis, side in enumerate(shape) if axis not in frame.axes)
        self.all_slices.setChecked(every)
        self.all_slices.setVisible(1 < slices <= MOST_SLICES)
        self._axes, self._dimensions = frame.axes, len(shape)
        choices = [name if names.count(name) == 1 else f"{name} {axis}" for axis, name in enumerate(names)]
        for picker, axis in zip(self.pickers, frame.axes, strict=True):
            picker.offer(choices, choices[axis])
        while len(self.sliders) < len(shape):
            name = f"Slice along axis {len(self.sliders)}"
            slider = explained(QSlider(Qt.Orientation.Horizontal), name, "Which slice the maps show.")
            slider.setMinimumWidth(30)
            slider.setMaximumWidth(220)
            slider.valueChanged.connect(self._request_position)
            self.sliders.append(slider)
            self._sliders.addWidget(slider)
        for axis, slider in enumerate(self.sliders):
            slider.setVisible(axis < len(shape) and axis not in frame.axes and shape[axis] > 1 and not every)
            slider.setEnabled(not frame.view.project)
            if axis < len(shape) and not slider.isSliderDown():
                with QSignalBlocker(slider):
                    slider.setMaximum(shape[axis] - 1)
                    slider.setValue(frame.position[axis])
        self._place.setText("" if every else slice_of(frame))

    def _request_axes(self) -> None:
        rows, columns = (picker.currentIndex() for picker in self.pickers)
        self.view_requested.emit({"axes": self._axes[::-1] if rows == columns else (rows, columns)})

    def _request_position(self) -> None:
        self.view_requested.emit({"position": tuple(slider.value() for slider in self.sliders[: self._dimensions])})
