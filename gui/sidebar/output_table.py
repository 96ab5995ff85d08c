"""The named outputs with their verdicts, as a table that sorts."""

import math
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QHeaderView, QTableView

from ulpscope.gpu.analysis.verdict.report import WORST_FIRST, OutputReport
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.text import brief
from ulpscope.gui.widgets.basic import cell_alignment, explained, short, tooltip
from ulpscope.gui.widgets.captions import naming_controls
from ulpscope.gui.widgets.theme import follow_theme, px
from ulpscope.gui.widgets.verdict import verdict_icon

FEW = 4  # outputs, which fit among the settings
_ROW_HEIGHT, _ICON_WIDTH = 22, 52
_HEADINGS = {
    "Output": "Sorts by name, and a third click restores the order given.",
    "Verdict": "Bug (cross), Cannot tell (question mark), Rounding (waves) or Exact (tick).",
    "Differ": "The share of the elements that differ from what is expected, or else between runs.",
    "Error": "The largest absolute error, or else the largest difference between runs.",
}
_WIDTHS = (0, 84, 48, 58)
_Role = Qt.ItemDataRole
_Index = QModelIndex | QPersistentModelIndex


class _Row(NamedTuple):
    """Its first four fields are the columns' sort keys."""

    name: str
    severity: int
    share: float
    error: float
    headline: str
    place: int  # in the order given

    @classmethod
    def of(cls, place: int, name: str, output: OutputReport) -> "_Row":
        differing = output.varying if output.wrong is None else output.wrong
        error = math.inf if output.tolerances.atol is None else output.tolerances.atol
        share = differing / max(math.prod(output.shape), 1)
        return cls(name, WORST_FIRST.index(output.verdict), share, error, output.headline, place)

    def cells(self) -> tuple[str, ...]:
        share = f"{self.share:.0%}" if self.share >= 0.01 else "<1%" if self.share else "0"
        return short(self.name), WORST_FIRST[self.severity], share, brief(self.error, 2)


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.rows: list[_Row] = []
        self.icons: list[QIcon] = []
        self._column, self._descending = -1, False

    def rowCount(self, parent: _Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: _Index | None = None) -> int:
        return len(_HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title = list(_HEADINGS)[section]
        found: dict[int, Any] = {_Role.DisplayRole: title, _Role.ToolTipRole: _HEADINGS[title]}
        return cell_alignment(left=section < 2) if role == _Role.TextAlignmentRole else found.get(role)

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        row = self.rows[index.row()]
        match role:
            case _Role.DisplayRole if index.column() != 1 or len(self.rows) <= FEW:  # among many, the icon says it
                return row.cells()[index.column()]
            case _Role.DecorationRole if index.column() == (len(self.rows) > FEW):
                return self.icons[row.severity]
            case _Role.AccessibleTextRole:
                return row.cells()[index.column()]
            case _Role.ToolTipRole:
                return tooltip(f"{row.name}: {naming_controls(row.headline)}")
            case _Role.TextAlignmentRole:
                return cell_alignment(left=index.column() < 2)
        return None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._column, self._descending = column, order == Qt.SortOrder.DescendingOrder and column >= 0
        self.set_rows(sorted(self.rows, key=lambda row: row.place))

    def set_rows(self, rows: list[_Row]) -> None:
        rows = sorted(rows, key=lambda row: row[self._column], reverse=self._descending)
        if len(rows) != len(self.rows):
            self.beginResetModel()
            self.rows = rows
            self.endResetModel()
        elif rows != self.rows:
            self.rows = rows
            self.dataChanged.emit(self.index(0, 0), self.index(len(rows) - 1, len(_HEADINGS) - 1))


class OutputTable(QTableView):
    view_requested = Signal(object)  # a dict of the View's fields

    def __init__(self) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setTabKeyNavigation(False)
        explained(self, "Outputs", "Choose an output to see its maps. Click a heading, or press Ctrl+Y, to sort.")
        self._model, self._shown = _Model(self), ""
        self.setModel(self._model)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        header = self.horizontalHeader()
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorClearable(True)
        header.setHighlightSections(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setSortingEnabled(True)
        header.sortIndicatorChanged.connect(self._select)
        self.selectionModel().currentRowChanged.connect(self._request_output)
        self.hide()
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self._model.icons = [verdict_icon(verdict) for verdict in WORST_FIRST]
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(px(_ROW_HEIGHT))
        for number, width in enumerate(_WIDTHS):
            self.setColumnWidth(number, px(width))

    @property
    def many(self) -> bool:
        return len(self._model.rows) > FEW

    def show_frame(self, frame: Frame) -> None:
        outputs = frame.report.outputs
        self._model.set_rows([_Row.of(place, *item) for place, item in enumerate(outputs.items())])
        self._shown = frame.output
        self._select()
        self.horizontalHeader().setVisible(self.many)
        self.setColumnWidth(1, px(_ICON_WIDTH if self.many else _WIDTHS[1]))
        for number in (2, 3):
            self.setColumnHidden(number, not self.many)
        height = len(outputs) * px(_ROW_HEIGHT) + 2
        self.setMinimumHeight(0 if self.many else height)
        self.setMaximumHeight(1 << 20 if self.many else height)

    def sort_by_next(self) -> None:
        """By verdict, by each number with the largest first, and then in the order given."""
        column = {1: 2, 2: 3, 3: -1}.get(self.horizontalHeader().sortIndicatorSection(), 1)
        self.sortByColumn(column, Qt.SortOrder.DescendingOrder if column > 1 else Qt.SortOrder.AscendingOrder)

    def move_by(self, rows: int) -> None:
        if 0 <= (wanted := self.currentIndex().row() + rows) < len(self._model.rows):
            self.selectRow(wanted)

    def _select(self) -> None:
        number = next((number for number, row in enumerate(self._model.rows) if row.name == self._shown), -1)
        if number != self.currentIndex().row():
            with QSignalBlocker(self):
                self.selectRow(number)

    def _request_output(self, current: QModelIndex) -> None:
        if current.isValid():
            self.view_requested.emit({"output": self._model.rows[current.row()].name})
