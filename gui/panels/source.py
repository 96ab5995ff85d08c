"""The code behind the results, with its core lines marked: an example's CUDA, or the user's function and formula."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PySide6.QtGui import QColor, QShowEvent, QTextCharFormat, QTextCursor, QTextFormat
from PySide6.QtWidgets import QTextEdit, QWidget

from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.backends.source import kernel_file
from ulpscope.gpu.request import FunctionRequest, split_target
from ulpscope.gpu.workloads import workloads
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import ElidedLabel, column, explained
from ulpscope.gui.widgets.code import NumberedCode
from ulpscope.gui.widgets.plot import wash
from ulpscope.gui.widgets.theme import THEME, follow_theme

_CORE = re.compile(r"\b(add|atomic_?[A-Za-z]+|plus|place|fma\w*|mma\w*)\(|\b(out|slots)\[\w+\] = ")
_ABOVE = 5  # lines in view above the first marked one
_TALLEST = 30  # lines; longer listings share the height equally
_MOST_BYTES = 200_000


class Code(NamedTuple):
    title: str = ""
    text: str = ""
    marked: tuple[int, ...] = ()  # lines, counted from 0
    comment: str = "//"


def core_lines(source: str) -> list[int]:
    """Counted from 0. A line that only opens a function or a loop is not one."""
    code = (line.partition("//")[0].strip() for line in source.splitlines())
    return [number for number, line in enumerate(code) if _CORE.search(line) and not line.endswith("{")]


def _kernel_code(path: str) -> Code:
    with suppress(OSError):  # a workload from another package need not have such a file
        return Code(path, text := kernel_file(path), tuple(core_lines(text)))
    return Code()


def _python_code(target: str, headline: str) -> Code:
    """A line that the verdict names is marked, or else the whole function."""
    path, name = split_target(target) or ("", "")
    with suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        if Path(path).stat().st_size <= _MOST_BYTES:
            text = Path(path).read_text(encoding="utf-8", errors="replace")
            named = [int(line) - 1 for line in re.findall(rf"{re.escape(Path(path).name)}:(\d{{1,6}})", headline)]
            nodes = [node for node in ast.parse(text).body if getattr(node, "name", "") == name]
            whole = [line for node in nodes for line in range(node.lineno - 1, node.end_lineno or 0)]
            return Code(Path(target).name, text, tuple(named or whole), "# ")
    return Code()


def _each_file_once(kernel: Code, formula: Code) -> list[Code]:
    """A single marked line, which the verdict names, is the one to scroll to."""
    if not kernel.text or kernel.text != formula.text:
        return [kernel, formula]
    first, second = (formula, kernel) if len(formula.marked) == 1 else (kernel, formula)
    title = f"{kernel.title} and {formula.title.rpartition(':')[2]}" if kernel.title != formula.title else kernel.title
    return [kernel._replace(title=title, marked=tuple(dict.fromkeys(first.marked + second.marked)))]


class Listing(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.title = ElidedLabel("small")
        self.text = NumberedCode()
        explained(self.text, name, "The marked lines are the core of it.")
        self.setLayout(column(self.title, self.text, spacing=2))

    def show_code(self, code: Code) -> None:
        self.setVisible(bool(code.text))
        self.title.setText(code.title)
        policy = self.sizePolicy()
        policy.setVerticalStretch(min(code.text.count("\n") + 4, _TALLEST))
        self.setSizePolicy(policy)
        self.text.setPlainText(code.text.rstrip())
        marked, comment = QTextCharFormat(), QTextCharFormat()
        marked.setBackground(wash(THEME.accent, 48))
        marked.setProperty(QTextFormat.Property.FullWidthSelection, True)
        comment.setForeground(QColor(THEME.muted))
        lines, document = self.text.toPlainText().split("\n"), self.text.document()
        core = [line for line in code.marked if 0 <= line < len(lines)]
        spans = [(line, 0, marked) for line in core]
        spans += [(line, text.index(code.comment), comment) for line, text in enumerate(lines) if code.comment in text]
        selections = []
        for line, start, style in spans:
            selection, cursor = QTextEdit.ExtraSelection(), QTextCursor(document.findBlockByNumber(line))
            cursor.setPosition(cursor.position() + start)
            cursor.movePosition(QTextCursor.MoveOperation.EndOfBlock, QTextCursor.MoveMode.KeepAnchor)
            selection.cursor, selection.format = cursor, style
            selections.append(selection)
        self.text.setExtraSelections(selections)
        self.text.verticalScrollBar().setValue(max(core[0] - _ABOVE, 0) if core else 0)


class SourceView(QWidget):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self.listings = [Listing("The kernel's source"), Listing("The source of its strategy or formula")]
        self._drawn: object = None
        self.setLayout(column(*self.listings, margin=4, spacing=8))
        follow_theme(self._draw)

    def applies(self, frame: Frame) -> bool:
        own = isinstance(self._state.request, FunctionRequest) and isinstance(frame.request, FunctionRequest)
        return bool(frame.experiment) or (own and not self._state.remote)

    def show_frame(self, frame: Frame) -> None:
        self._draw()

    def showEvent(self, event: QShowEvent) -> None:
        self._draw()

    def _draw(self) -> None:
        if not (self.isVisible() and (frame := self._state.frame)):
            return
        request, headline = self._state.request, frame.report.outputs[frame.output].headline
        experiment = frame.experiment
        about = (experiment.workload, experiment.strategy) if experiment else (frame.number, frame.complete)
        if (about, THEME.name) == self._drawn:
            return
        self._drawn, codes = (about, THEME.name), []
        if experiment:
            files = workloads()[experiment.workload].source_files(experiment.strategy)
            codes = sorted(map(_kernel_code, files), key=lambda code: not code.marked)
        elif isinstance(request, FunctionRequest) and not self._state.remote:
            codes = _each_file_once(
                _python_code(request.target, headline * (request.watch or request.shake)),
                _python_code(request.formula or request.reference or "", headline),
            )
        for listing, code in zip(self.listings, [*codes, Code(), Code()], strict=False):
            listing.show_code(code)
