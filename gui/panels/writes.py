"""Every write to the pinned element in a watched run, with the line that made it marked in the user's source."""

from pathlib import PurePath
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableView, QWidget

from ulpscope.gpu.analysis.history import WRITE_HEADINGS, WRITE_WORDS
from ulpscope.gpu.analysis.maps.history import Traced
from ulpscope.gpu.analysis.maps.writes import PAGE, Write, WritePage
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gui.panels.source import Code, Listing
from ulpscope.gui.widgets.basic import cell_alignment, column, explained, label, short
from ulpscope.gui.widgets.theme import THEME, px

Index = QModelIndex | QPersistentModelIndex
_TOP = QModelIndex()
_ALARMS = ("lost", "same old value")


class _Rows(QAbstractTableModel):
    """There may be a million, so each page is asked for when it comes into view."""

    page_requested = Signal(int)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._length = 0
        self._pages: dict[int, tuple[Write, ...]] = {}

    def start(self, length: int) -> None:
        self.beginResetModel()
        self._length, self._pages = length, {}
        self.endResetModel()

    def take(self, page: WritePage) -> None:
        if page.page in self._pages:  # else it was asked for before the table was emptied
            self._pages[page.page] = page.rows
            self.dataChanged.emit(self.index(0, 0), self.index(self._length - 1, len(WRITE_HEADINGS) - 1))

    def write(self, row: int) -> Write | None:
        page, at = divmod(row, PAGE)
        if page not in self._pages and 0 <= row < self._length:
            self._pages[page] = ()
            self.page_requested.emit(page)
        return next(iter(self._pages.get(page, ())[at : at + 1]), None)

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else self._length

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(WRITE_HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole:
            return WRITE_HEADINGS[section]
        return cell_alignment(left=section in WRITE_WORDS) if role == Qt.ItemDataRole.TextAlignmentRole else None

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return cell_alignment(left=index.column() in WRITE_WORDS)
        if not (write := self.write(index.row())):
            return None
        if role == Qt.ItemDataRole.ForegroundRole and any(word in write.cells[-1] for word in _ALARMS):
            return QColor(THEME.bad)
        return short(write.cells[index.column()], 32) if role == Qt.ItemDataRole.DisplayRole else None


class WritesView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._sources: dict[str, str] = {}
        self._shown: Code | None = None
        self.caption, self.listing, self.rows = label(wrap=True), Listing("The kernel's source"), _Rows(self)
        self.page_requested = self.rows.page_requested
        self.table = table = explained(QTableView(showGrid=False), "Writes", "Choose one to see its line.")
        table.setModel(self.rows)
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        table.setTabKeyNavigation(False)
        table.setWordWrap(False)
        table.verticalHeader().hide()
        table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        table.horizontalHeader().setResizeContentsPrecision(0)  # by the rows in view
        table.horizontalHeader().setStretchLastSection(True)
        table.selectionModel().currentRowChanged.connect(self._show_line)
        self._layout = layout = column(self.caption, table, self.listing, margin=8)
        layout.addStretch(0)
        for stretching in (table, self.listing):
            layout.setStretchFactor(stretching, 1)
        self.setLayout(layout)
        self.show_message("")

    @staticmethod
    def applies(frame: Frame) -> bool:
        return frame.has_writers or bool(frame.request.launch)

    def show_message(self, text: str) -> None:
        self.caption.setText(text)
        self.rows.start(0)
        self.table.hide()
        self.listing.hide()
        self._shown = None

    def show_traced(self, traced: Traced) -> None:
        self.show_message(traced.outlines[0].summary if traced.outlines else traced.caption)
        if traced.sources is not None and traced.outlines and (length := traced.outlines[0].length):
            self._sources = traced.sources
            self.rows.start(length)
            self.table.verticalHeader().setDefaultSectionSize(px(20))
            self.table.hideColumn(WRITE_HEADINGS.index("dropped"))
            self.table.show()
            self.table.selectRow((traced.landmarks or {}).get("same old value", length - 1))
            self._show_line()

    def show_page(self, page: WritePage) -> None:
        self.rows.take(page)
        for number in range(len(WRITE_HEADINGS)):  # only adds drop anything
            if any(write.cells[number] for write in page.rows):
                self.table.showColumn(number)
        self.table.resizeColumnsToContents()
        self._show_line()

    def _show_line(self) -> None:
        if write := self.rows.write(self.table.currentIndex().row()):
            name = PurePath(write.file).name
            comment = "# " if name.endswith(".py") else "//"
            code = Code(f"{name}:{write.line}", self._sources.get(write.file, ""), (write.line - 1,), comment)
            if code != self._shown:
                self._shown = code
                self.listing.show_code(code)
                self._layout.activate()  # the table may have to make room for it
                self.table.scrollTo(self.table.currentIndex())
