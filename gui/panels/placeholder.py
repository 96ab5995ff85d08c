"""Stands in for the results while there are none: what is being waited for, or what to do next."""

from PySide6.QtCore import Qt

from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import Card, ElidedLabel, column, label, push_button, row, short


class Placeholder(Card):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self.title, self.hint = ElidedLabel("headline"), label(role="muted", wrap=True)
        self.form = push_button("Launch form…", "The grid, the block and the arguments.", role="primary")
        for text in (self.title, self.hint):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(column(None, self.title, self.hint, row(None, self.form, None), None, margin=24, spacing=10))
        for changed in (state.status_changed, state.request_changed):
            changed.connect(self._refresh)

    def _refresh(self) -> None:
        state, name = self._state, short(self._state.request.title)
        if state.has_results:
            return
        if state.problem:
            title, hint = f"No results for {name}", "Change the file or a setting on the left, and it is tried again."
        elif state.request.needs_form:
            title, hint = (
                f"{name} has not been launched",
                "Say how to launch it. The form is filled from its signature.",
            )
        else:
            waiting = state.status or not state.age
            title, hint = (f"Working on {name}…", "") if waiting else (f"No results for {name}", "Ctrl+R tries again.")
        self.title.setText(title)
        self.hint.setText(hint)
        self.form.setVisible(bool(state.request.needs_form or state.request.launch))
