"""The large map's menu: tile lines, the wrap width, square cells and the grid."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QInputDialog, QMenu, QPushButton

from ulpscope.gui.maps.annotations import Annotations
from ulpscope.gui.widgets.basic import explained

TILES = (8, 16, 32, 64, 128, 256)
_WRAPS = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)


class MapOptions(QPushButton):
    view_requested = Signal(object)  # a dict of the View's fields
    grid_toggled = Signal()

    def __init__(self) -> None:
        super().__init__("Options")
        explained(self, "Map options", "Tile lines (K), the wrap width, square cells, and the grid of maps (G).")
        self.setStyleSheet("QPushButton { padding: 3px 9px; } QPushButton::menu-indicator { width: 0; }")
        self.notes: Annotations | None = None
        self.grid = self.stretched = False
        self.setMenu(menu := QMenu(self))
        menu.aboutToShow.connect(self.fill)

    def fill(self) -> None:
        menu = self.menu()
        menu.clear()
        if not (notes := self.notes):
            return

        def offer(text: str, checked: bool, act: Callable[[], object]) -> None:
            action = menu.addAction(text)
            action.setCheckable(True)
            action.setChecked(checked)
            action.triggered.connect(lambda: act())

        def request(**changes: object) -> Callable[[], None]:
            return partial(self.view_requested.emit, changes)

        offer("Grid of maps", self.grid, self.grid_toggled.emit)
        square = notes.square and not self.stretched
        offer("Square cells", square, request(square=not square))
        menu.addSeparator()
        offer("No tile lines", not notes.tiles, request(tiles=None))
        for size in tile_sizes(notes):
            offer(f"Tile lines every {size}", notes.tiles == size, request(tiles=size))
        if not (plane := notes.plane).axes and plane.size > 1:
            menu.addSeparator()
            for width in (
                width for width in _WRAPS if plane.columns / 8 <= width <= min(8 * plane.columns, plane.size)
            ):
                offer(f"Wrap at {width:,}", plane.columns == width, request(wrap=width))
            offer("Wrap at another width…", plane.columns not in _WRAPS, self._ask_for_wrap)

    def _ask_for_wrap(self) -> None:
        assert self.notes
        now, most = self.notes.plane.columns, min(self.notes.plane.size, 2**31 - 1)
        width, given = QInputDialog.getInt(self.window(), "Wrap width", "Elements in a row", now, 1, most)
        if given:
            self.view_requested.emit({"wrap": width})


def tile_sizes(notes: Annotations) -> list[int]:
    """Those that would draw a line."""
    return [size for size in TILES if size < max(notes.spans(across)[0][1] for across in (False, True))]
