"""A trace's steps under their modules. A module's row shows the worst of its steps, so sorting brings those up."""

import math
from collections import Counter

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from ulpscope.gpu.analysis.verdict.report import BUG, CANNOT_TELL, EXACT, ROUNDING
from ulpscope.gpu.checks.trace.report import Step, percent
from ulpscope.gpu.text import one_line
from ulpscope.gui.widgets.basic import explained, tooltip
from ulpscope.gui.widgets.theme import follow_theme, px
from ulpscope.gui.widgets.verdict import verdict_icon

# Each heading, its width and its help.
_COLUMNS = (
    ("Module", 0, "Modules, and the operators that they run."),
    ("Step", 46, "The order in which they ran."),
    ("Error", 58, "The relative difference from the other side, with what was inherited."),
    ("Own", 58, "The relative error on the step's own inputs."),
    ("?", 26, "Bug (cross), Cannot tell (question mark), Rounding (waves) or identical (tick)."),
)
NAME, NUMBER, ERROR, OWN, VERDICT = range(len(_COLUMNS))
_VERDICTS = (EXACT, ROUNDING, CANNOT_TELL, BUG)


def _size(error: float) -> str:
    return percent(error) if error >= 0 else ""


class _Row(QTreeWidgetItem):
    def __init__(self, name: str, number: int, is_step: bool) -> None:
        super().__init__([one_line(name), str(number)])
        self.number, self.is_step = number, is_step
        self.keys: list[float] = [number, number, -1.0, -1.0, 0]

    def include(self, step: Step) -> None:
        verdict = 3 if step.fault else 2 if step.fault is None else int(step.differs)
        own = (math.inf if step.fault else -1.0) if step.own_error is None else step.own_error
        found = math.inf if step.error is None else step.error, own, verdict
        self.keys[ERROR:] = map(max, self.keys[ERROR:], found)

    @property
    def verdict(self) -> str:
        return _VERDICTS[int(self.keys[VERDICT])]

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        assert isinstance(other, _Row)
        column = self.treeWidget().sortColumn()
        return self.text(NAME) < other.text(NAME) if column == NAME else self.keys[column] < other.keys[column]


def _path(step: Step) -> tuple[str, ...]:
    return ("backward",) * step.backward + tuple(filter(None, step.module.split(".")))


class StepTree(QTreeWidget):
    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        explained(self, "Steps", "Click a step to open it in the maps, or a heading to sort.")
        self.rows: list[_Row] = []
        self._modules: dict[tuple[str, ...], _Row] = {}
        self.setHeaderLabels([heading for heading, _, _ in _COLUMNS])
        for column, (_, _, help_text) in enumerate(_COLUMNS):
            self.headerItem().setToolTip(column, help_text)
            if column >= ERROR:  # the worst first
                self.headerItem().setData(
                    column, Qt.ItemDataRole.InitialSortOrderRole, Qt.SortOrder.DescendingOrder.value
                )
        self.setUniformRowHeights(True)
        self.setExpandsOnDoubleClick(False)
        self.header().setStretchLastSection(False)
        self.header().setMinimumSectionSize(1)
        self.header().setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        self.sortByColumn(NUMBER, Qt.SortOrder.AscendingOrder)
        self.itemClicked.connect(self._choose)
        self.itemActivated.connect(self._choose)
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.setIndentation(px(10))
        self.setIconSize(QSize(px(13), px(13)))
        for column, (_, width, _) in enumerate(_COLUMNS):
            self.setColumnWidth(column, px(width))
        self.setSortingEnabled(False)  # or each cell that is written sorts them all
        icons = {verdict: verdict_icon(verdict) for verdict in _VERDICTS} if self.rows else {}
        for row in (*self.rows, *self._modules.values()):
            for column in (ERROR, OWN):
                row.setText(column, _size(row.keys[column]))
            row.setIcon(VERDICT, icons[row.verdict])
            row.setData(VERDICT, Qt.ItemDataRole.AccessibleTextRole, row.verdict)
        self.setSortingEnabled(True)

    def _choose(self, row: _Row) -> None:
        if row.is_step:
            self.chosen.emit(row.number)
        else:
            row.setExpanded(not row.isExpanded())

    def show_steps(self, steps: list[Step]) -> None:
        """A module with a single step is one row."""
        self.setSortingEnabled(False)
        self.clear()
        self.rows, self._modules = [], {}
        paths = list(map(_path, steps))
        counts = Counter(path[: depth + 1] for path in paths for depth in range(len(path)))
        for number, (step, path) in enumerate(zip(steps, paths, strict=True)):
            parent, shared = self.invisibleRootItem(), sum(counts[path[: depth + 1]] > 1 for depth in range(len(path)))
            for depth in range(1, shared + 1):
                if not (module := self._modules.get(path[:depth])):
                    parent.addChild(module := _Row(path[depth - 1], number, False))
                    self._modules[path[:depth]] = module
                module.include(step)
                parent = module
            name = ": ".join(filter(None, (".".join(path[shared:]), (step.operator or "").removeprefix("aten."))))
            parent.addChild(row := _Row(name or "(its own code)", number, True))
            row.include(step)
            row.setToolTip(NAME, tooltip(one_line(f"{step.place}: {step.figures}")))
            self.rows.append(row)
        self._restyle()

    def mark(self, number: int) -> None:
        self.setCurrentItem(self.rows[number])
        self.scrollToItem(self.rows[number], QTreeWidget.ScrollHint.EnsureVisible)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if current := self.currentItem():
            self.scrollToItem(current, QTreeWidget.ScrollHint.PositionAtCenter)
