"""Above the maps: the finding in a sentence, where it ran, and anything that went wrong."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QPushButton, QSizePolicy

from ulpscope.gpu.analysis.tally import EXACT_ANSWER
from ulpscope.gpu.engine.messages import Frame
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.words import counted
from ulpscope.gpu.workloads import workloads
from ulpscope.gui.theme import verdict_colour
from ulpscope.gui.widgets import Card, ElidedLabel, column, label, row, tooltip

_MOST_LINES = 8


class Banner(Card):
    strategy_wished = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._remedy = self._settings = self._colour = ""
        self.headline, self.advice, self.notes = (
            ElidedLabel("headline", shrinks_to=13),
            ElidedLabel("muted"),
            ElidedLabel(),
        )
        self.headline.setText("Starting…")
        self.device, self.settings = label(role="chip"), label(role="muted")
        self.problem = label(role="problem", wrap=True)
        self.problem.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.problem.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.remedy = QPushButton()
        self.remedy.setProperty("role", "primary")
        self.remedy.clicked.connect(lambda: self.strategy_wished.emit(self._remedy))
        self._stripe = QFrame()
        self._stripe.setFixedWidth(4)
        for widget in (self.problem, self.remedy, self.notes, self.device):
            widget.hide()
        self.headline.setMinimumHeight(28)
        first = row(self.headline, self.remedy, None, self.device, spacing=12)
        second = row(self.advice, None, self.settings, spacing=16)
        self.setLayout(
            row(self._stripe, column(first, second, self.notes, self.problem, spacing=3), margin=10, spacing=12)
        )

    def show_problem(self, text: str) -> None:
        """The end of a long traceback is kept, since that is where the cause is."""
        first, *rest = text.splitlines() or [""]
        lines = [first, *(rest if len(rest) <= _MOST_LINES else ["…", *rest[-_MOST_LINES:]])]
        self.problem.setText("\n".join(line[:600] for line in lines))
        self.problem.setStyleSheet("font-family: monospace; font-size: 12px" if rest else "")
        self.problem.setToolTip(tooltip(text))
        self.problem.setVisible(bool(text))

    def show_age(self, words: str) -> None:
        """With any words, mark the picture as belonging to earlier settings."""
        for widget in (self.headline, self.advice, self.notes, self.remedy):
            widget.setEnabled(not words)
        self.settings.setText(f"{words}  {self._settings}".strip())

    def show_frame(self, frame: Frame) -> None:
        report = frame.report
        output = report.outputs[frame.output]
        self.headline.setText(output.headline)
        advice = [finding.message.partition(". ")[2] for finding in output.findings[:1]]
        if output.correct and output.max_abs_error and output.basis == EXACT_ANSWER:
            advice = ["What the error map shows is the one rounding to the dtype, half a ULP at most."]
        others = [f"{finding.kind} in {finding.elements:,}" for finding in output.findings[1:]]
        self.advice.setText(" ".join([*advice, *[f"Also: {', '.join(others)}."] * bool(others)]))
        self.advice.setToolTip(tooltip("\n".join(finding.message for finding in output.findings)))
        self.device.setText(report.label)
        self.device.setToolTip(tooltip(report.backend_reason or "Where these results were computed."))
        self.device.show()
        notes = list(report.notes)
        if frame.inquiry and output.wants_tolerance:
            notes.insert(0, f"Smallest tolerance: {output.tolerances}.")
        self.notes.setText(" ".join(notes))
        self.notes.setVisible(bool(notes))
        if (colour := verdict_colour(output)) != self._colour:
            self._colour = colour
            self._stripe.setStyleSheet(f"background: {colour}; border-radius: 2px;")

        self._remedy = ""
        if frame.request:
            experiment = frame.request.experiment
            loops = counted(frame.partial_loops or experiment.total_loops, "loop")
            self._settings = f"{experiment.workload} · {experiment.dtype} · {experiment.strategy} · {loops}"
            remedy = workloads()[experiment.workload].remedy
            helps = (output.wrong or output.varying) and experiment.settings.get("fault", "none") == "none"
            if (
                helps
                and remedy not in ("", experiment.strategy)
                and not strategies()[remedy].refusal(experiment.format)
            ):
                self._remedy = remedy
        else:
            name = (report.subject or "")[:32]
            self._settings = f"{name} · {output.dtype} · {' × '.join(map(str, output.shape)) or 'scalar'}"
        self.remedy.setVisible(bool(self._remedy))
        self.remedy.setText(f"Use {self._remedy}")
