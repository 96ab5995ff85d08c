"""A control for each keyword parameter of the user's inputs function."""

from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.checks.formula.arguments import parameter_name
from ulpscope.gui.widgets.basic import column, label, short
from ulpscope.gui.widgets.fields import ChangingForm, Entry, Options, Row

Values = Mapping[str, bool | int | float | str | None]


def _text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _row(name: str, is_switch: bool) -> Row:
    return Row(short(name), f"The parameter {name} of your inputs function.", ("on", "off") if is_switch else None)


class InputParameters(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[str, Entry | Options] = {}
        self._shown: dict[str, str] = {}  # as the engine last reported them
        self._kinds: list[tuple[str, bool]] = []
        self._form = ChangingForm()
        self._form.edited.connect(self.edited)
        self.setLayout(column(label("PARAMETERS", "section"), self._form, spacing=5))
        self.hide()

    def show_values(self, values: Values) -> None:
        if (kinds := [(name, isinstance(value, bool)) for name, value in values.items()]) != self._kinds:
            self._kinds, self.fields = kinds, self._form.show_rows({name: _row(name, switch) for name, switch in kinds})
        self._shown = {name: _text(value) for name, value in values.items()}
        for name, field in self.fields.items():
            if not (isinstance(field, Entry) and field.isModified()):  # it is being typed in
                field.set_value(self._shown[name])
        self.setVisible(bool(values))

    def settings(self, before: Mapping[str, str]) -> dict[str, str]:
        """Only what the user has set, so that the others follow the defaults in the script. Empty is the default."""
        before = {parameter_name(key): text for key, text in before.items()}
        typed = {name: field.value().strip() for name, field in self.fields.items()}
        changed = {name: text for name, text in typed.items() if name in before or text != self._shown[name]}
        return {name: text for name, text in (changed if self.fields else before).items() if text}
