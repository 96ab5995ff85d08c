"""The four maps, which share zoom, pan and crosshair, each with its title, mode and key."""

import math
from functools import partial

from PySide6.QtCore import QRectF, Signal
from PySide6.QtWidgets import QGridLayout, QSpinBox, QWidget

from ulpscope.gpu.analysis.maps import FIRST_LOSS, TWO_RUNS
from ulpscope.gpu.analysis.picture import Map
from ulpscope.gpu.engine.messages import PANELS, Frame
from ulpscope.gpu.words import brief
from ulpscope.gui.colour_bar import KEY_WIDTH, ColourBar
from ulpscope.gui.colours import paint
from ulpscope.gui.fields import Entry
from ulpscope.gui.heatmap import Cell, Heatmap
from ulpscope.gui.histogram import HistogramView
from ulpscope.gui.widgets import Card, Chooser, ElidedLabel, column, explained, holding, label, row

_MARGIN = 0.012  # of the plane, so that a pin at the edge is seen whole


class MapPanel(Card):
    def __init__(self) -> None:
        super().__init__()
        self.title = ElidedLabel("title", shrinks_to=11)
        self.mode = explained(Chooser(), "Map mode", "What this map shows.")
        self.mode.setSizeAdjustPolicy(Chooser.SizeAdjustPolicy.AdjustToContents)
        self.mode.hide()
        self.heatmap, self.key = Heatmap(), ColourBar()
        self._side = column(self.key)
        header = holding(row(self.title, None, self.mode))
        header.setFixedHeight(26)
        self.setLayout(column(header, row(self.heatmap, self._side), margin=9, spacing=4))

    def adopt(self, widget: QWidget) -> None:
        """Put a control beside the map, above its key."""
        if widget.parent() is not self:
            self._side.insertWidget(0, widget)
        widget.show()

    def show_map(self, shown: Map, pin: Cell | None) -> None:
        self.title.setText(shown.title)
        self.mode.offer(shown.modes, shown.mode)
        self.mode.setVisible(len(shown.modes) > 1)
        self.heatmap.show_map(shown, paint(shown), pin)
        self.key.show_key(shown)


class MapGrid(QWidget):
    wished = Signal(object)  # a dict of the View's fields
    hovered = Signal(int)  # an element, or −1

    def __init__(self) -> None:
        super().__init__()
        self.panels = [MapPanel() for _ in range(PANELS)]
        self.stand_in: HistogramView | None = None  # what is shown in place of the maps, and takes the tolerance
        self._plane = (0, 0)
        self._zoom: QRectF | None = None
        self._pointer: tuple[Heatmap, Cell] | None = None
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(8)
        for number, panel in enumerate(self.panels):
            grid.addWidget(panel, *divmod(number, 2))
            grid.setRowStretch(number // 2, 1)
            grid.setColumnStretch(number % 2, 1)
            panel.mode.activated.connect(self._wish_modes)
            panel.heatmap.moved.connect(self.zoom_to)
            panel.heatmap.resized.connect(self._apply_zoom)
            panel.heatmap.reset_wanted.connect(self.fit)
            panel.heatmap.hovered.connect(partial(self._hover, panel.heatmap))
            panel.heatmap.clicked.connect(lambda element: self.wished.emit({"pinned": element}))

        self.pair = [
            explained(
                QSpinBox(minimum=1, maximum=10**9, value=n),
                f"Run {name}",
                "The map shows B − A.",
            )
            for n, name in ((1, "A"), (2, "B"))
        ]
        for box in self.pair:
            box.setKeyboardTracking(False)
            box.setFixedWidth(58)
            box.valueChanged.connect(lambda: self.wished.emit({"pair": tuple(box.value() for box in self.pair)}))
        self.tolerance = explained(
            Entry(),
            "Tolerance in ULPs",
            "A loss is a result more than this many ULPs from the rounded exact answer. Leave it empty for 0, "
            "or 16 where the data has no exact range.",
        )
        self._extras = {
            TWO_RUNS: holding(
                column(*(row(label(box.accessibleName(), "muted"), box, spacing=2) for box in self.pair), spacing=3)
            ),
            FIRST_LOSS: holding(row(label("±", "muted"), self.tolerance, label("ULP", "muted"), spacing=4)),
        }
        for extra in self._extras.values():
            extra.setParent(self)
            extra.setFixedSize(KEY_WIDTH, extra.sizeHint().height())
            extra.hide()

    def show_frame(self, frame: Frame) -> None:
        for panel, shown in zip(self.panels, frame.maps, strict=True):
            panel.show_map(shown, frame.pinned_cell)
        showing = {shown.mode: panel for panel, shown in zip(self.panels, frame.maps, strict=True)}
        for mode, extra in self._extras.items():
            if mode in showing:
                (self.stand_in if self.stand_in and mode == FIRST_LOSS else showing[mode]).adopt(extra)
            else:
                extra.hide()
        if frame.curve:
            self.tolerance.setPlaceholderText(brief(frame.curve.threshold.tolerance_ulps))
        if frame.plane != self._plane:
            self._plane = frame.plane
            self.fit()
        if self._pointer:  # the numbers under a resting pointer follow the runs
            self.hovered.emit(self._pointer[0].element_at(self._pointer[1]))

    def reset_controls(self) -> None:
        self.tolerance.clear()
        for number, box in enumerate(self.pair, 1):
            box.setValue(number)

    def fit(self) -> None:
        self._zoom = None
        self._apply_zoom()

    def zoom_to(self, region: QRectF) -> None:
        self._zoom = region
        self._apply_zoom()

    def reveal(self, cell: Cell) -> None:
        if self._zoom and not self._zoom.contains(cell[1] + 0.5, cell[0] + 0.5):
            centre = self._zoom.center()
            self.zoom_to(self._zoom.translated(cell[1] + 0.5 - centre.x(), cell[0] + 0.5 - centre.y()))

    def _apply_zoom(self) -> None:
        rows, columns = self._plane
        margin = _MARGIN * max(rows, columns)
        whole = QRectF(0, 0, columns, rows).adjusted(-margin, -margin, margin, margin)
        for panel in self.panels:
            panel.heatmap.box.setRange(self._zoom or whole, padding=0)
        first = self.panels[0].heatmap
        seen = first.box.viewRect()
        edges = (math.floor(seen.left()), math.floor(seen.top()), math.ceil(seen.right()), math.ceil(seen.bottom()))
        region = tuple(min(max(edge, 0), 2**31) for edge in edges)
        self.wished.emit({"region": region if self._zoom else None, "pixels": (first.width(), first.height())})

    def _wish_modes(self) -> None:
        self.wished.emit({"modes": tuple(panel.mode.currentText() for panel in self.panels)})

    def _hover(self, source: Heatmap, cell: Cell | None, element: int) -> None:
        self._pointer = (source, cell) if cell else None
        for panel in self.panels:
            panel.heatmap.show_crosshair(cell)
        self.hovered.emit(element)
