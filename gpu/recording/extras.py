"""What is saved beside an investigation's outputs."""

from dataclasses import dataclass, field

from ulpscope.gpu.analysis.history import History
from ulpscope.gpu.analysis.ranking import Board
from ulpscope.gpu.view import View

Traces = dict[tuple[str, int], tuple[History, ...]]  # two traced runs, by output and element


@dataclass
class Extras:
    view: View | None = None
    board: Board | None = None
    traces: Traces = field(default_factory=dict)
