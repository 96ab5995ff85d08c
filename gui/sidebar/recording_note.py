"""In the side panel, while a recording is open: what it was made with, and the way to a live run."""

from collections.abc import Mapping

from PySide6.QtWidgets import QSizePolicy, QWidget

from ulpscope.gui.widgets.basic import ElidedLabel, column, holding, label, push_button, tooltip

_MOST_LINES, _LONGEST = 12, 90


class RecordingNote(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.name, self.facts = ElidedLabel(), label(role="small", wrap=True)
        self.facts.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.run = push_button("Run it live", "Leave the recording and run its settings, as any change does.")
        self.about = holding(column(label("RECORDING", "section"), self.name, self.facts, spacing=5))
        self.setLayout(column(self.about, self.run, spacing=5))
        self.hide()

    def show_facts(self, title: str, facts: Mapping[str, str], runnable: bool) -> None:
        lines = [f"{name}: {text}" for name, text in facts.items()]
        brief = [line if len(line) < _LONGEST else f"{line[:_LONGEST]}…" for line in lines if "\n" not in line]
        self.name.setVisible(runnable)  # the panel for the user's own work has it as its title
        self.name.setText(title)
        self.facts.setText("\n".join(brief[:_MOST_LINES]))
        self.facts.setToolTip(tooltip("\n".join(lines)))
        self.run.setVisible(runnable)
        self.show()
