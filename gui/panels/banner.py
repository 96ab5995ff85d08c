"""Above the maps: the verdict in a word and a sentence, its evidence on demand, and anything that went wrong."""

import re

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLabel, QSizePolicy

from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.workloads import workloads
from ulpscope.gui.panels.evidence import Evidence
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets import captions
from ulpscope.gui.widgets.basic import Card, ElidedLabel, FoldButton, column, push_button, row, set_role, tooltip
from ulpscope.gui.widgets.verdict import Badge

_MOST_LINES = 8


class ProblemNote(QLabel):
    def __init__(self) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        self.setProperty("role", "problem")
        self._whole = ""
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.hide()

    def show_problem(self, text: str) -> None:
        """The end of a long traceback is kept, since that is where the cause is."""
        if text == self._whole:
            return
        self._whole = text
        text = captions.naming_controls(text)
        first, *rest = text.splitlines() or [""]
        lines = [first, *(rest if len(rest) <= _MOST_LINES else ["…", *rest[-_MOST_LINES:]])]
        self.setText("\n".join(line[:600] for line in lines))
        set_role(self, "traceback" if rest else "problem")
        self.setToolTip(tooltip(text))
        self.setVisible(bool(text))


def _remedy(frame: Frame) -> str:
    """The strategy that cures what an example shows, if there is one."""
    if not (experiment := frame.experiment):
        return ""
    remedy = workloads()[experiment.workload].remedy
    helps = frame.report.outputs[frame.output].differs and experiment.settings.get("fault", "none") == "none"
    usable = remedy not in ("", experiment.strategy) and not strategies()[remedy].refusal(experiment.format)
    return remedy if helps and usable else ""


class Banner(Card):
    strategy_requested = Signal(str)

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state, self._remedy = state, ""
        self.badge, self.headline = Badge(), ElidedLabel("headline", shrinks_to=13)
        self.advice = ElidedLabel("muted", 12, more="")  # the evidence has the rest
        self.notes, self.settings = ElidedLabel("note", 11), ElidedLabel("note")
        self.settings.setSizePolicy(QSizePolicy.Policy.Minimum, QSizePolicy.Policy.Preferred)
        self.problem = ProblemNote()  # the window lays it out, since it must be seen where the banner is not
        self.remedy = push_button("", "Switch to the strategy that cures this (U).", name="Use the remedy", role="link")
        self.unfold = FoldButton("Evidence", "The findings and the measurements behind the verdict (E).")
        self.unfold.setProperty("role", "link")
        self.evidence = Evidence()
        second = row(self.advice, None, self.settings, self.remedy, self.unfold, spacing=12)
        top = row(self.badge, column(self.headline, second, self.notes, spacing=0), spacing=12)
        self.setLayout(column(top, self.evidence, margin=6, spacing=8))
        top.setContentsMargins(0, 0, 6, 0)
        for widget in (self.remedy, self.notes, self.settings, self.evidence):
            widget.hide()
        self.remedy.clicked.connect(self.use_remedy)
        self.unfold.toggled.connect(self._show_evidence)
        state.verdict_changed.connect(self._show_verdict)
        state.status_changed.connect(self._show_age)
        state.problem_changed.connect(self.problem.show_problem)

    def use_remedy(self) -> None:
        if self._remedy:
            self.strategy_requested.emit(self._remedy)

    def _show_age(self) -> None:
        """A verdict on earlier settings is greyed, and says which those were."""
        age, frame = self._state.age, self._state.frame
        for widget in (self.badge, self.headline, self.advice, self.notes, self.remedy, self.evidence):
            widget.setEnabled(not age)
        self.settings.setText(f"{age}  {captions.settings(frame)}" if age and frame else "")
        self.settings.setVisible(bool(age))

    def _show_evidence(self) -> None:
        self.evidence.setVisible(self.unfold.isChecked())
        if self.unfold.isChecked() and self._state.frame:
            self.evidence.show_frame(self._state.frame)

    def _show_verdict(self, frame: Frame) -> None:
        output = frame.report.outputs[frame.output]
        word, sentences, advice = captions.verdict(frame)
        first, *rest = re.split(r"(?<=\.) +(?=[A-Z\d])", sentences, maxsplit=1)
        self.setAccessibleName(f"{word}: {sentences}" if word else sentences)
        self.badge.set_verdict(word)
        self.headline.setText(first)
        self.advice.setText(" ".join([*rest, advice]))
        notes = captions.notes(frame)
        if not frame.experiment and output.wants_tolerance and not output.tolerances.suggested:
            notes.append(f"Smallest tolerance: {output.tolerances}.")
        self.notes.setText(" ".join(notes))
        self.notes.setVisible(bool(notes))
        self._remedy = _remedy(frame)
        self.remedy.setVisible(bool(self._remedy))
        self.remedy.setText(f"Use {self._remedy}")
        self._show_evidence()
