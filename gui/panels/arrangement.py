"""Where the maps, the open page and the inspector go."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QWidget

from ulpscope.gpu.app.tour.script import Focus
from ulpscope.gui.maps.map_grid import EVERY_MAP, MapGrid
from ulpscope.gui.maps.placement import MAPS_SHARE
from ulpscope.gui.panels.drawer import Drawer, Page
from ulpscope.gui.widgets.basic import FoldButton, column, holding, row
from ulpscope.gui.widgets.theme import px

PLOT_HEIGHT = 176
_GAP, _SMALL_MAPS, _LARGE_PAGE, _WIDEST = 6, 236, 680, 1 << 20  # pixels


class Arrangement(QWidget):
    def __init__(self, maps: MapGrid, maps_side: QWidget, drawer: Drawer, inspector: QWidget) -> None:
        super().__init__()
        self._maps, self._maps_side, self._drawer, self._inspector = maps, maps_side, drawer, inspector
        self.focus: Focus | None = None  # None shows everything
        self.bare = False  # without controls, as on a slide
        self.plot_height = PLOT_HEIGHT
        self._placed: object = None
        self.controls_button = FoldButton("Controls", "Show or fold the side panel (F9).", "▸", "◂")
        self.inspector_button = FoldButton("Inspector", "The pinned element's numbers, bits and runs (I).", "◂", "▸")
        self._strip = holding(row(self.controls_button, drawer.tabs, None, self.inspector_button, spacing=4))
        self._upper = row(drawer.large, maps_side, spacing=_GAP)
        self.splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=_GAP, childrenCollapsible=False)
        self.splitter.addWidget(holding(self._upper))
        self.splitter.addWidget(drawer.low)
        self.splitter.setStretchFactor(0, 1)
        body = row(self.splitter, inspector, spacing=_GAP)
        body.setStretch(0, 1)
        layout = column(body, self._strip, spacing=2)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.splitter.splitterMoved.connect(self._keep_height)
        self.arrange()

    def _keep_height(self) -> None:
        self.plot_height = self._drawer.low.height()
        if page := self._drawer.current:
            self._drawer.chosen, self._drawer.wanted = page.name, True

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.arrange()

    def _has_room_for_plot(self) -> bool:
        """A plot opens unasked only if it leaves the maps their share."""
        if self._maps.stand_in:
            return True
        taken = (self._drawer.low.height() + _GAP) * self._drawer.low.isVisible()
        left = self._maps.size() + QSize(0, taken - self.plot_height - _GAP)
        return self._maps.area_in(left) >= MAPS_SHARE * self.window().width() * self.window().height()

    def _open_page(self) -> Page | None:
        drawer = self._drawer
        if self.focus:
            return drawer.page(self.focus.page)
        if not (page := drawer.current) or drawer.wanted is False:
            return None
        asked_for = drawer.wanted and page.name == drawer.chosen
        return page if asked_for or (not page.large and self._has_room_for_plot()) else None

    def arrange(self) -> None:
        focus, page = self.focus, self._open_page()
        inspecting = focus.inspector if focus else self.inspector_button.isChecked()
        roomy = self.width() - self._inspector.maximumWidth() * inspecting >= px(_LARGE_PAGE + _SMALL_MAPS)
        if (wanted := (focus, self.bare, page, inspecting, roomy, self.plot_height, px(100))) == self._placed:
            return
        self._placed, beside = wanted, bool(page and page.large and not focus)
        maps = focus.maps if focus else EVERY_MAP[: 2 * roomy] if beside else EVERY_MAP
        self._maps.show_only(maps, self.bare, pinned=not self.bare or not focus or focus.inspector)
        self._maps.set_all_small(beside)
        self._drawer.place(page, alone=bool(focus))
        self._inspector.setVisible(inspecting)
        self._strip.setVisible(not focus)
        self._maps_side.setVisible(bool(maps))
        self._maps_side.setMaximumWidth(px(_SMALL_MAPS) if beside else _WIDEST)
        self._upper.setStretch(0, 11)
        self._upper.setStretch(1, 10 * len(maps))
        if self._drawer.low.isVisibleTo(self):
            self.splitter.setSizes([max(self.splitter.height() - _GAP - self.plot_height, 1), self.plot_height])
