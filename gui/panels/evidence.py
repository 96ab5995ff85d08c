"""What the verdict rests on: each finding, the measurements, and the notes on how the results were read."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QWidget

from ulpscope.gpu.analysis.verdict.findings import Finding
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.checks.formula.wording import percent
from ulpscope.gpu.text import brief
from ulpscope.gui.widgets.basic import Card, label, push_button
from ulpscope.gui.widgets.captions import naming_controls
from ulpscope.gui.widgets.theme import px

_TALLEST, _MOST_ROWS = 210, 60
_STRENGTHS = {"shown": "The evidence proves it.", "consistent": "It fits the evidence, but is not proved."}


def _facts(frame: Frame) -> list[tuple[str, str]]:
    report, output = frame.report, frame.report.outputs[frame.output]
    facts = [(name, text.strip()) for name, _, text in (line.partition(":") for line in output.lines(False)[1:])]
    if frame.steps:  # the verdict is the whole trace's, and the figures are the opened step's
        facts = [("Figures of", f"{frame.output}, on its own inputs"), *(it for it in facts if it[0] != "Right")]
    if output.excess is not None:
        arithmetic = output.arithmetic or "correct"
        facts.append(("Excess", f"{brief(output.excess, 3)} × the most error of a correct kernel ({arithmetic})"))
    if output.blind_spot:
        facts.append(("Blind spot", f"an error under {percent(output.blind_spot)} in all elements would pass"))
    facts += [("Note", note) for note in report.notes]
    return [*facts, ("Device", report.backend_reason)] if report.backend_reason else facts


class Evidence(Card):
    finding_chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._grid = QGridLayout()
        self._grid.setContentsMargins(6, 2, 6, 4)
        self._grid.setVerticalSpacing(3)
        self._grid.setHorizontalSpacing(14)
        self._grid.setColumnStretch(1, 1)
        self.scroll_through(self._grid)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._drawn: object = None

    def sizeHint(self) -> QSize:
        return QSize(0, min(self._grid.totalHeightForWidth(self.width() - px(10)), px(_TALLEST)))

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.updateGeometry()

    def show_frame(self, frame: Frame) -> None:
        findings, facts = frame.report.outputs[frame.output].findings[:_MOST_ROWS], _facts(frame)[:_MOST_ROWS]
        texts = [naming_controls(text) for text in (*(item.message for item in findings), *(text for _, text in facts))]
        # New runs change only the numbers. The rows then stay, so that a click or a selection is not lost.
        if (rows := ([(item.kind, item.strength) for item in findings], [name for name, _ in facts])) != self._drawn:
            self._drawn = rows
            self._build(
                [*map(self._button, range(len(findings)), findings), *(label(name, "muted") for name, _ in facts)]
            )
        self._findings = findings
        for shown, text in zip(self.texts, texts, strict=True):
            if shown.text() != text:
                shown.setText(text)
                self.updateGeometry()

    def _button(self, number: int, finding: Finding) -> QWidget:
        button = push_button(
            finding.kind, f"{_STRENGTHS.get(finding.strength, '')} Click to go there on the maps.", role="link"
        )
        button.clicked.connect(lambda: self.finding_chosen.emit(self._findings[number]))
        return button

    def _build(self, names: list[QWidget]) -> None:
        while item := self._grid.takeAt(0):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()
        self.names, self.texts = names, [label(wrap=True) for _ in names]
        for line, (name, text) in enumerate(zip(names, self.texts, strict=True)):
            text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            text.setAlignment(Qt.AlignmentFlag.AlignTop)
            self._grid.addWidget(name, line, 0, Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft)
            self._grid.addWidget(text, line, 1)
            name.show()
            text.show()
