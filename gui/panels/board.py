"""The strategy board: a sortable table, error against time, a recommendation and its CUDA source."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QColor, QGuiApplication, QResizeEvent, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import (
    QBoxLayout,
    QHeaderView,
    QPlainTextEdit,
    QSizePolicy,
    QTableView,
    QWidget,
)

from ulpscope.gpu.analysis.verdict.ranking import NEEDS, Ranking, Row
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.text import brief
from ulpscope.gui.widgets.basic import (
    Chooser,
    Dialog,
    ElidedLabel,
    cell_alignment,
    column,
    explained,
    holding,
    label,
    push_button,
    row,
    set_role,
    small_font,
    tooltip,
)
from ulpscope.gui.widgets.plot import Numbering, Plot, pen
from ulpscope.gui.widgets.theme import THEME, follow_theme, px
from ulpscope.gui.widgets.throttle import Throttle

_SORT_KEY = Qt.ItemDataRole.UserRole
_FINE_PRINT = (1, 2)  # the columns that a slide does without


def _sort_keys(entry: Row) -> list[str | float]:
    sizes = (entry.max_abs_error, entry.max_ulps, entry.wrong, entry.varying, entry.milliseconds, entry.extra_bytes)
    return [entry.strategy, entry.guarantee, *(math.inf if size is None else float(size) for size in sizes)]


def _key() -> dict[str, str]:
    """What a strategy's colour says."""
    return {
        "repeatable and correctly rounded": THEME.good,
        "repeatable": THEME.accent,
        "may vary between runs": THEME.warning,
        "at fault": THEME.bad,
    }


class SourceDialog(Dialog):
    def __init__(self, entry: Row, parent: QWidget) -> None:
        super().__init__(parent, f"CUDA source of {entry.strategy}")
        self.text = QPlainTextEdit(entry.source, readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.text.setProperty("role", "digits")
        self.text.setAccessibleName("CUDA source")
        self.copy = push_button("Copy all", "Put the source on the clipboard.")
        self.copy.clicked.connect(lambda: QGuiApplication.clipboard().setText(entry.source))
        self.setLayout(column(self.text, row(None, self.copy), margin=10))
        self.resize(920, 640)
        # The strategy's own part follows the arithmetic that all of them share.
        lines = entry.source.splitlines()
        own = next(
            (
                n
                for n, line in enumerate(lines)
                if line.startswith("// ") and ":" in line and entry.strategy in line.partition(":")[0]
            ),
            0,
        )
        self.show()
        self.text.verticalScrollBar().setValue(own)


class BoardView(QWidget):
    ranking_requested = Signal()
    strategy_requested = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.board: Ranking | None = None
        self._bare = False
        self._replot = Throttle(self, self._plot, 0.1)  # where the names go depends on its size
        self.run = push_button("Try every strategy", "Run each strategy on the current experiment (B).")
        self.need = explained(Chooser(), "Need", "What the recommended strategy must achieve.")
        self.need.offer(NEEDS.values(), NEEDS["repeatable"])
        self.advice = ElidedLabel(shrinks_to=10)
        self.use = push_button("Use", "Run the experiment with the selected strategy.", name="Use the strategy")
        self.source = push_button("CUDA source", "The selected strategy, to take home.")
        self.model = QStandardItemModel(self)
        self.model.setSortRole(_SORT_KEY)
        self.table = table = QTableView(showGrid=False)
        explained(table, "Strategies", "The errors are the worst of all elements and runs. Click a heading to sort.")
        table.setTabKeyNavigation(False)
        table.setModel(self.model)
        table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        table.setSortingEnabled(True)
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        table.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        table.verticalHeader().hide()
        table.verticalHeader().setMinimumSectionSize(1)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        table.horizontalHeader().setHighlightSections(False)
        table.horizontalHeader().setDefaultAlignment(cell_alignment(left=False))
        table.setSizeAdjustPolicy(QTableView.SizeAdjustPolicy.AdjustToContents)
        self.plot = Plot(
            "Error against time", "Lower is more accurate, and further left is faster.", 56, zooms_both=True
        )
        self.plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.plot.name_axis("left", "worst error, ULP")
        self.plot.number_axis("left", Numbering.ulps())
        self.plot.number_axis("bottom", Numbering.logarithmic())
        body = column(table, self.plot)
        self._body = body
        body.setStretch(1, 1)
        self.controls = holding(column(row(self.run, self.need, None, self.use, self.source, spacing=8), self.advice))
        self._key = [label(f"● {meaning}", "small") for meaning in _key()]
        self.setLayout(column(self.controls, body, row(*self._key, None, spacing=14), margin=8))

        self.run.clicked.connect(self.ranking_requested)
        self.need.activated.connect(self._recommend)
        table.selectionModel().selectionChanged.connect(self._follow_selection)
        self.use.clicked.connect(self._use)
        self.source.clicked.connect(self._open_source)
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        self.table.verticalHeader().setDefaultSectionSize(px(29 if self._bare else 20))
        self.plot.setMinimumWidth(px(220))
        self._fill(self.board)

    @staticmethod
    def applies(frame: Frame) -> bool:
        return frame.has_terms

    def set_bare(self, bare: bool) -> None:
        """For a slide: no controls, fewer columns and larger type."""
        if bare != self._bare:
            self._bare = bare
            self.controls.setVisible(not bare)
            for part in (self.table, self.table.horizontalHeader()):
                set_role(part, "large" if bare else "")
            self._restyle()

    def resizeEvent(self, event: QResizeEvent) -> None:
        wide = self.width() > 2 * self.height() or self._bare
        self._body.setDirection(QBoxLayout.Direction.LeftToRight if wide else QBoxLayout.Direction.TopToBottom)
        self._replot.ask()

    def show_board(self, board: Ranking | None) -> None:
        if board is not self.board:
            self._fill(board)

    def _fill(self, board: Ranking | None) -> None:
        self.board = board
        self.model.clear()
        self.plot.setVisible(bool(board))
        used = {self._colour(entry) for entry in board.strategies} if board else set()
        for meaning, colour in zip(self._key, _key().values(), strict=True):
            meaning.setStyleSheet(f"color: {colour}")
            meaning.setVisible(colour in used)
        self.advice.setText("Compares the error, repeatability, time and memory of them all.")
        if board:
            self.model.setHorizontalHeaderLabels(board.columns())
            for number in (0, 1):
                left = cell_alignment(left=True)
                self.model.setHeaderData(number, Qt.Orientation.Horizontal, left, Qt.ItemDataRole.TextAlignmentRole)
            for entry in board.strategies:
                items = [QStandardItem(text) for text in entry.cells()]
                for number, (item, key) in enumerate(zip(items, _sort_keys(entry), strict=True)):
                    item.setData(key, _SORT_KEY)
                    item.setToolTip(tooltip(entry.headline))
                    item.setTextAlignment(cell_alignment(left=number < 2))
                items[0].setForeground(QColor(self._colour(entry)))
                self.model.appendRow(items)
            for number in _FINE_PRINT:
                self.table.setColumnHidden(number, self._bare)
            self._replot.ask()
            self._recommend()
        self._follow_selection()

    @staticmethod
    def _colour(entry: Row) -> str:
        if entry.fault:
            return THEME.bad
        return THEME.good if "correct" in entry.meets else THEME.accent if entry.meets else THEME.warning

    def _plot(self) -> None:
        self.plot.clear()
        if not (board := self.board):
            return
        on_gpu = board.backend == "cuda"
        self.plot.name_axis("bottom", "kernel time, ms" if on_gpu else "CPU model time, ms (not a GPU's)")
        timed = [entry for entry in board.strategies if entry.milliseconds]
        if not timed:
            return
        x = np.log10([entry.milliseconds or 0 for entry in timed])
        ulps = np.array([math.inf if entry.max_ulps is None else entry.max_ulps for entry in timed])
        y = np.log10(1 + 9 * np.minimum(ulps, 1e300))
        top = max(y[np.isfinite(ulps)].max(initial=0), 2) + 1
        y[np.isinf(ulps)] = top
        brushes = [pg.mkBrush(self._colour(entry)) for entry in timed]
        points = pg.ScatterPlotItem(x, y, size=px(9), brush=brushes, pen=None)
        points.setZValue(1)
        self.plot.addItem(points)
        left, right = x.min() - 0.3, x.max() + 0.3 * (x.max() - x.min()) + 0.4
        room = self.plot.size() / THEME.scale - QSize(70, 40)
        letter, line = 7 * (right - left) / max(room.width(), 1), 14 * 1.2 * top / max(room.height(), 1)
        taken = [(at - letter, at + letter / 2, height) for at, height in zip(x, y, strict=True)]  # from, to, height
        for entry, at, point in sorted(zip(timed, x, y, strict=True), key=lambda point: point[1], reverse=True):
            height, start, end = point, at + letter, at + letter * (len(entry.strategy) + 1)
            while any(a < end and start < b and abs(height - level) < line for a, b, level in taken):
                height += line / 4  # names of neighbouring points stack up
            taken.append((start, end, height))
            self.plot.addItem(pg.PlotCurveItem([at, at, start], [point, height, height], pen=pen(THEME.faint)))
            name = pg.TextItem(entry.strategy, self._colour(entry), anchor=(0, 0.5))
            name.setFont(small_font())
            name.setPos(at + letter / 2, height)
            self.plot.addItem(name)
        self.plot.set_range((left, right), (-0.06 * top, max(top, *(level for *_, level in taken)) * 1.1))
        steps = (1, 3) if right - left < 2.5 else (1,)
        times = [step * 10.0**decade for decade in range(math.floor(left), math.ceil(right)) for step in steps]
        clear = right - 3 * letter  # of the edge, which would cut the number
        self.plot.set_ticks("bottom", [(math.log10(time), brief(time)) for time in times if math.log10(time) < clear])
        heights = [
            (math.log10(1 + 9 * 10.0**d), f"1e{d}" if d else "1") for d in range(0, int(top - 1), int(top) // 5 + 1)
        ]
        self.plot.set_ticks("left", [(0, "0"), *heights, *[(top, "inf")] * bool(np.isinf(ulps).any())])

    def _recommend(self) -> None:
        if self.board:
            need = list(NEEDS)[self.need.currentIndex()]
            self.advice.setText(" ".join([self.board.advice(need), *self.board.refused.values()]))
            self.table.clearSelection()
            for item in () if self._bare else self.model.findItems(self.board.recommended[need] or ""):
                self.table.selectRow(item.row())

    def selected(self) -> Row | None:
        names = [index.data() for index in self.table.selectionModel().selectedRows()]
        return next((entry for entry in self.board.strategies if entry.strategy in names), None) if self.board else None

    def _follow_selection(self) -> None:
        entry = self.selected()
        self.use.setText(f"Use {entry.strategy}" if entry else "Use")
        for button in (self.use, self.source):
            button.setEnabled(bool(entry))

    def _use(self) -> None:
        if entry := self.selected():
            self.strategy_requested.emit(entry.strategy)

    def _open_source(self) -> None:
        if entry := self.selected():
            SourceDialog(entry, self)
