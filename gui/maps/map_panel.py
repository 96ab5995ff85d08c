"""One map with its title and key. A large one also has its controls, rulers and profiles."""

from PySide6.QtCore import QMargins, QRect, QRectF, QSizeF
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from ulpscope.gpu.analysis.maps.heatmap import Heatmap
from ulpscope.gpu.analysis.maps.layers import FIRST_LOSS
from ulpscope.gui.maps.annotations import LABEL_HEIGHT, Annotations
from ulpscope.gui.maps.arrangement import Sizing
from ulpscope.gui.maps.colour_bar import KEY_HEIGHT, KEY_WIDTH, ColourBar
from ulpscope.gui.maps.heatmap import Cell, HeatmapWidget
from ulpscope.gui.maps.rulers import PROFILE_DEPTH, PROFILED, RULER_HEIGHT, Profile, Ruler, ruler_width
from ulpscope.gui.widgets.basic import Chooser, ElidedLabel, explained, holding, row, set_role
from ulpscope.gui.widgets.theme import THEME, px

_HEADER, _SMALL_HEADER, _KEY_GAP, _INSET = 26, 18, 8, 4  # pixels
_NEEDS_SAYING = (FIRST_LOSS, "guaranteed", "stall or overflow")  # modes that neither title nor key names


class MapPanel(QWidget):
    def __init__(self, number: int, parent: QWidget) -> None:
        super().__init__(parent)
        self.title = ElidedLabel("title", shrinks_to=9)
        self.mode = explained(Chooser(), f"Mode of map {number}", f"What this map shows (Ctrl+{number}).")
        self.mode.setSizeAdjustPolicy(Chooser.SizeAdjustPolicy.AdjustToContents)
        self.heatmap, self.key = HeatmapWidget(), ColourBar()
        self.heatmap.setAccessibleName(f"Map {number}")
        self.heatmap.setAccessibleDescription("Shift and an arrow key move the pin, which the inspector describes.")
        self.rulers = [Ruler(self.heatmap, across) for across in (False, True)]
        self.profiles = [Profile(self.heatmap, across) for across in (False, True)]
        self.bare = False  # without controls
        self.small = False
        self.stretched = False  # although its cells would be square, given the room
        self.aligned = False  # it leaves room for profiles that it has not, to be the size of its neighbours
        self._controls = row(self.title, self.mode, None, spacing=8)
        self._header = holding(self._controls)
        for part in (self._header, self.heatmap, self.key, *self.rulers, *self.profiles):
            part.setParent(self)
        self.mode.hide()
        self._placed: object = None

    def adopt(self, widget: QWidget, last: bool = False) -> None:
        """Put a control in the header, after the mode or else at the far end."""
        if widget.parent() is not self._header:
            self._controls.insertWidget(-1 if last else 2, widget)
        widget.show()
        self._placed = None

    def show_map(self, shown: Heatmap, notes: Annotations, pin: Cell | None) -> None:
        self.mode.offer(shown.modes, shown.mode)
        self.heatmap.show_map(shown, notes, pin)
        self.key.show_key(shown)
        self.lay_out()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.heatmap.swaps:
            self.heatmap.chosen.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.lay_out()

    @property
    def profiled(self) -> bool:
        return bool(self.heatmap.shown and self.heatmap.shown.scale.kind in PROFILED)

    def _margins(self, small: bool) -> tuple[QMargins, QMargins]:
        """Around the heatmap's widget, and within it around the cells."""
        if small or not (notes := self.heatmap.notes):
            return QMargins(0, px(_SMALL_HEADER), 0, px(KEY_HEIGHT)), QMargins(1, 1, 1, 1)
        profile, inset = px(PROFILE_DEPTH) * (self.profiled or self.aligned), px(_INSET)
        outer = QMargins(
            ruler_width(notes), px(_HEADER) + profile, profile + px(_KEY_GAP + KEY_WIDTH), px(RULER_HEIGHT)
        )
        return outer, QMargins(inset, px(LABEL_HEIGHT) if notes.plane.mosaic else inset, inset, inset)

    def sizing(self, small: bool) -> Sizing:
        outer, inner = self._margins(small)
        both, notes = outer + inner, self.heatmap.notes
        aspect = notes.plane.columns / notes.plane.rows if notes and notes.square else None
        return Sizing(both.left() + both.right(), both.top() + both.bottom(), aspect)

    def lay_out(self) -> None:
        if not (shown := self.heatmap.shown):
            return
        self.title.setText(shown.title + f": {shown.mode}" * (self.bare and shown.mode in _NEEDS_SAYING))
        about = (self.heatmap.notes, shown.mode, shown.modes, shown.scale.kind, len(shown.title))
        if (
            placed := (self.size(), self.small, self.bare, self.aligned, self.stretched, THEME.scale, about)
        ) == self._placed:
            return
        self._placed, controls = placed, not (self.bare or self.small)
        set_role(self.title, "small-title" if self.small else "title")
        self.mode.setVisible(controls and len(shown.modes) > 1)
        sizing, wanted = self.sizing(self.small).stretched(self.stretched), self._header.sizeHint().width() * controls
        outer, inner = self._margins(self.small)
        content = QRectF(0, 0, 1, 1)
        content.setSize(sizing.cells(QSizeF(self.size())) + QSizeF(sizing.extra_width, sizing.extra_height))
        content.moveCenter(QRectF(self.rect()).center())
        whole = content.toRect()
        cells = whole.marginsRemoved(outer)
        self.heatmap.place(cells, inner, self.small)
        for part in self.rulers:
            part.setVisible(not self.small)
        for strip in self.profiles:
            strip.setVisible(not self.small and self.profiled)
        left = max(min(cells.left() + inner.left(), self.width() - wanted), 0)
        right = self.width() if whole.right() - left < wanted or not controls else whole.right()
        self._header.setGeometry(left, whole.top(), right - left, px(_SMALL_HEADER if self.small else _HEADER))
        if self.small:
            self.key.setGeometry(cells.left() + 1, cells.bottom() + 1, cells.width() - 2, px(KEY_HEIGHT))
        else:
            self._place_edges(whole, cells)

    def _place_edges(self, whole: QRect, cells: QRect) -> None:
        (x, y), width, height, depth = (cells.x(), cells.y()), cells.width(), cells.height(), px(PROFILE_DEPTH)
        self.rulers[0].setGeometry(whole.x(), y, x - whole.x(), height)
        self.rulers[1].setGeometry(x, y + height, whole.right() - x, px(RULER_HEIGHT))
        self.profiles[0].setGeometry(x + width, y, depth, height)
        self.profiles[1].setGeometry(x, y - depth, width, depth)
        self.key.setGeometry(whole.right() - px(KEY_WIDTH), y, px(KEY_WIDTH), max(height, px(2 * KEY_HEIGHT + 1)))
