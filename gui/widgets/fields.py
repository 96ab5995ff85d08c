"""Editors for one setting each. They hold text as typed, and leave checking it to `make_experiment`."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QEvent, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QFormLayout, QLabel, QLineEdit, QSizePolicy, QSlider, QToolTip, QWidget

from ulpscope.gpu.checks.validate import MAX_TOTAL_LOOPS
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.parameters import Value, parse_whole
from ulpscope.gpu.request import split_target
from ulpscope.gui.widgets.basic import Chooser, column, explained, label, row, short, tooltip
from ulpscope.gui.widgets.paths import ask_file

_STEPS_PER_DECADE = 100
_FEWEST_DECADES = 6
_FLAGS_ROLE = Qt.ItemDataRole.UserRole - 1  # where QStandardItem keeps its flags
_OWN_FILE = "a file…"
_GROWTH = QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow
_FORM: dict[str, Any] = {"verticalSpacing": 4, "horizontalSpacing": 8, "fieldGrowthPolicy": _GROWTH}


class Entry(QLineEdit):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.editingFinished.connect(self._finish)
        self.returnPressed.connect(self.clearFocus)  # or the next shortcut would be typed into it

    def _finish(self) -> None:
        if self.isModified():
            self.setModified(False)
            self.edited.emit()

    def value(self) -> str:
        return self.text()

    def set_value(self, value: Value) -> None:
        self.setText(f"{value:,}" if isinstance(value, int) else value)


class Options(Chooser):
    """Named choices, and the user's own file where suffixes are given."""

    edited = Signal()

    def __init__(
        self,
        choices: tuple[str, ...] = (),
        suffixes: tuple[str, ...] = (),
        complete: Callable[[QWidget, str], str] = lambda parent, path: path,  # may ask more about a chosen file
    ) -> None:
        super().__init__()
        self._complete = complete
        self.choices, self.suffixes, self._value = choices, suffixes, ""
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.activated.connect(self._choose)

    def value(self) -> str:
        return self._value

    def set_value(self, value: Value) -> None:
        self._value = str(value)
        own = [] if self._value in self.choices else [short(Path(self._value).name)]
        function = split_target(self._value) if own else None
        self.shorter = f"{short(function[1])}()" if function else ""
        self.offer([*self.choices, *own, *[_OWN_FILE] * bool(self.suffixes)], own[0] if own else self._value)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip and self._value not in self.choices:
            QToolTip.showText(event.globalPos(), tooltip(self._value) + self.toolTip(), self)
            return True
        return super().event(event)

    def annotate(self, choice: str, text: str, enabled: bool) -> None:
        # Not through `model().item()`: before 6.10, PySide keeps that wrapper after Qt has freed the item.
        row, usable = self.choices.index(choice), Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        self.setItemData(row, usable.value if enabled else 0, _FLAGS_ROLE)
        self.setItemData(row, tooltip(text), Qt.ItemDataRole.ToolTipRole)

    def _choose(self, number: int) -> None:
        chosen = self.choices[number] if number < len(self.choices) else self._value
        if self.itemText(number) == _OWN_FILE:
            patterns = " ".join(f"*{suffix}" for suffix in self.suffixes)
            path = ask_file(self, self.accessibleName(), patterns)
            chosen = self._complete(self, path) or chosen
        self.set_value(chosen)
        self.edited.emit()


def form() -> QFormLayout:
    return QFormLayout(**_FORM)


def add_row(form: QFormLayout, field: Entry | Options, name: QLabel | None = None) -> None:
    name = name or label(role="field")
    name.setText(field.accessibleName())
    name.setToolTip(field.toolTip())
    form.addRow(name, field)


def show_row(form: QFormLayout, field: QWidget, visible: bool) -> None:
    """Qt styles a new row at once, even for a call that changes nothing."""
    if form.isRowVisible(field) != visible:
        form.setRowVisible(field, visible)


class Row(NamedTuple):
    title: str
    help: str
    choices: tuple[str, ...] | None  # None for an entry
    suffixes: tuple[str, ...] = ()


class ChangingForm(QFormLayout):
    """Its widgets are used again for other rows, since Qt takes milliseconds to make and style each."""

    edited = Signal()

    def __init__(self) -> None:
        super().__init__(**_FORM)
        self._titles: dict[Entry | Options, QLabel] = {}

    def show_rows(self, rows: Mapping[str, Row]) -> dict[str, Entry | Options]:
        fields: dict[str, Entry | Options] = {}
        while self.rowCount():
            self.takeRow(0)
        for old in self._titles:  # what the user is in the middle of must not go to another row
            old.setModified(False) if isinstance(old, Entry) else old.hidePopup()
            old.clearFocus()
        for name, (title, help_text, choices, suffixes) in rows.items():
            kind = Entry if choices is None else Options
            if not (field := next((it for it in self._titles if type(it) is kind and it not in fields.values()), None)):
                self._titles[field := kind()] = label(role="field")
                field.edited.connect(self.edited)
            if isinstance(field, Options):
                field.choices, field.suffixes = choices or (), suffixes
            fields[name] = explained(field, title, help_text)
            add_row(self, field, self._titles[field])
        for field, its_label in self._titles.items():
            for widget in (its_label, field):
                widget.setVisible(field in fields.values())
        for before, after in pairwise(fields.values()):
            QWidget.setTabOrder(before, after)
        return fields


class LoopsField(QWidget):
    """A logarithmic slider and an exact entry for the same number."""

    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        text = "How often a launch adds every term. Type any number, such as 702, 1e9 or 2^24."
        self.entry = explained(Entry(), "Loops", text)
        self.entry.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.slider = explained(QSlider(Qt.Orientation.Horizontal), "Loops slider", text)
        self.slider.setPageStep(_STEPS_PER_DECADE // 2)
        self.slider.valueChanged.connect(self._slide)
        self.entry.edited.connect(self._type)
        layout = column(row(label("Loops", "title"), self.entry, spacing=28), self.slider)
        layout.setContentsMargins(0, 6, 0, 0)
        self.setLayout(layout)

    def value(self) -> str:
        return self.entry.value()

    def set_value(self, loops: int) -> None:
        self.entry.set_value(loops)
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(max(math.ceil(math.log10(loops)), _FEWEST_DECADES) * _STEPS_PER_DECADE)
            self.slider.setValue(round(math.log10(loops) * _STEPS_PER_DECADE))

    def _slide(self, step: int) -> None:
        self.entry.set_value(round(float(f"{10 ** (step / _STEPS_PER_DECADE):.3g}")))
        self.edited.emit()

    def _type(self) -> None:
        try:
            self.set_value(parse_whole("loops", self.value(), 1, MAX_TOTAL_LOOPS))
        except InputError:
            self.entry.selectAll()  # the window says what is wrong with it
        self.edited.emit()
