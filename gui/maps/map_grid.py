"""The maps of a frame, one large and the others beside it, which share zoom, pan and crosshair."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from ulpscope.gpu.analysis.maps.layers import FIRST_LOSS, TRUTH, VALUE
from ulpscope.gpu.analysis.maps.plane import Plane, Region
from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gpu.text import brief
from ulpscope.gui.maps import zoom
from ulpscope.gui.maps.annotations import Annotations, axis_names, bounds_of, has_square_cells
from ulpscope.gui.maps.heatmap import Cell, HeatmapWidget
from ulpscope.gui.maps.map_controls import ModeControls
from ulpscope.gui.maps.map_panel import MapPanel
from ulpscope.gui.maps.options import MapOptions, tile_sizes
from ulpscope.gui.maps.placement import EVERY_MAP as EVERY_MAP
from ulpscope.gui.maps.placement import MAPS_SHARE, RESULT, Placement, Places
from ulpscope.gui.widgets.basic import Card
from ulpscope.gui.widgets.theme import THEME, follow_theme, px

_UNSEEN = (32, 32)  # pixels' worth of cells for a map that is out of sight


class MapGrid(Card):
    view_requested = Signal(object)  # a dict of the View's fields
    hovered = Signal(int)  # an element, or −1

    def __init__(self) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.panels = [MapPanel(number + 1, self) for number in EVERY_MAP]
        self.stand_in: Callable[[QWidget], None] | None = None  # takes the tolerance while a plot replaces the maps
        self._placement, self._controls, self.options = Placement(), ModeControls(self), MapOptions()
        self.pair, self.tolerance = self._controls.pair, self._controls.tolerance
        self._frame: Frame | None = None
        self._notes: Annotations | None = None
        self._noted: object = None  # all that those depend on
        self._places: Places = {}
        self._arranged: object = None
        self._area: tuple[object, float] = None, 0  # the latest question about it, and the answer
        self._detail, self._pinned = 1.0, True
        self._exported: Mapping[int, HeatmapWidget] = {}
        self._zoom: QRectF | None = None
        self._pointer: tuple[HeatmapWidget, Cell] | None = None
        for number, panel in enumerate(self.panels):
            panel.mode.activated.connect(self._request_modes)
            panel.heatmap.moved.connect(self.zoom_to)
            panel.heatmap.zoomed.connect(self.zoom_by)
            panel.heatmap.reset_wanted.connect(self.fit)
            panel.heatmap.chosen.connect(partial(self.swap, number))
            panel.heatmap.hovered.connect(partial(self._hover, panel.heatmap))
            panel.heatmap.clicked.connect(lambda element: self.view_requested.emit({"pinned": element}))
        self.options.setParent(self)
        self.options.hide()
        self.options.grid_toggled.connect(self.toggle_grid)
        for source in (self._controls, self.options):
            source.view_requested.connect(self.view_requested)
        follow_theme(self._arrange)

    def minimumSizeHint(self) -> QSize:
        return QSize(px(200), px(130))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def show_frame(self, frame: Frame) -> None:
        if self._frame and frame.plane != self._frame.plane:
            self._zoom = None
        self._frame, notes = frame, self._annotate(frame)
        self._placement.follow(frame)
        for panel, shown in zip(self.panels, frame.maps, strict=True):
            panel.show_map(shown, notes, frame.pinned_cell if self._pinned else None)
        if frame.curve:
            self.tolerance.setPlaceholderText(brief(frame.curve.threshold.tolerance_ulps))
        self._arrange()
        if self._pointer:  # the numbers under a resting pointer follow the runs
            self.hovered.emit(self._pointer[0].element_at(self._pointer[1]))

    def _annotate(self, frame: Frame) -> Annotations:
        output, view, used = frame.report.outputs[frame.output], frame.view, frame.maps[0].cells.size
        regions = [finding.region for finding in output.findings if finding.region]
        worst = output.worst_wrong if output.basis else output.worst_varying
        names, square = axis_names(frame), has_square_cells(frame)
        layout = (frame.shape, used, view.axes, view.position, view.project, view.wrap)
        same = self._notes and self._noted == layout
        plane, self._noted = self._notes.plane if self._notes and same else Plane(frame.shape, view, used), layout
        boxes = [box for region in regions for box in plane.boxes(region)]
        marked = plane.slice_of(worst) if plane.mosaic and worst is not None else None
        shapeless = any(finding.kind == "region" and not finding.region for finding in output.findings)
        self._notes = self.options.notes = Annotations(plane, names, square, view.tiles, boxes, shapeless, marked)
        return self._notes

    def _arrange(self) -> None:
        if not (frame := self._frame):
            return
        placement, modes = self._placement, [(shown.mode, shown.scale.kind) for shown in frame.maps]
        state = (self.size(), placement.shown(), placement.has_large, placement.all_small, self.panels[0].bare)
        if (arranged := (state, modes, self._notes, self.stand_in, THEME.scale, frame.view.square)) != self._arranged:
            self.options.stretched = stretched = self._should_stretch(frame)
            for panel in self.panels:
                panel.stretched = stretched
            self._arranged, self._places = arranged, placement.places(self.size(), self.panels, stretched)
            self._place_panels(frame)
            self._apply_zoom()
        elif not frame.view.sizes:  # a saved view has taken the place of ours
            self._apply_zoom()

    def _should_stretch(self, frame: Frame) -> bool:
        """An array that only has a picture's shape gives up square cells where they cost the maps their share."""
        if not (self._notes and self._notes.square) or frame.view.square or frame.experiment:
            return False
        wanted = MAPS_SHARE * self.window().width() * self.window().height() / self._notes.filled
        return self._placement.should_stretch(self.size(), self.panels, wanted)

    def _place_panels(self, frame: Frame) -> None:
        for number, panel in enumerate(self.panels):
            rect, panel.small = self._places.get(number, (QRectF(panel.geometry()), True))
            panel.heatmap.swaps = panel.small and self._placement.has_large
            panel.heatmap.setCursor(
                Qt.CursorShape.PointingHandCursor if panel.heatmap.swaps else Qt.CursorShape.CrossCursor
            )
            panel.setGeometry(rect.toRect())
            panel.setVisible(number in self._places)
        showing = {shown.mode: panel for panel, shown in zip(self.panels, frame.maps, strict=True) if not panel.bare}
        for mode, widget in self._controls.by_mode.items():
            if mode in showing and mode == FIRST_LOSS and self.stand_in:
                self.stand_in(widget)
            elif mode in showing and not showing[mode].small:
                showing[mode].adopt(widget)
            else:
                widget.hide()
        first, self.options.grid = self.panels[next(iter(self._places))], self.grid
        self.options.hide() if first.bare or first.small else first.adopt(self.options, last=True)
        for panel in self.panels:
            panel.lay_out()

    def show_only(self, numbers: tuple[int, ...], bare: bool, pinned: bool) -> None:
        self._placement.only, self._pinned = numbers or EVERY_MAP, pinned
        for panel in self.panels:
            panel.bare = bare
        self._arrange()

    def set_all_small(self, small: bool) -> None:
        """While something else has the large place."""
        self._placement.all_small = small
        self._arrange()

    @property
    def grid(self) -> bool:
        return self._placement.grid

    @grid.setter
    def grid(self, on: bool) -> None:
        self._placement.grid = on
        self.view_requested.emit({"grid": on})
        self._arrange()

    def toggle_grid(self) -> None:
        self.grid = not self.grid

    def swap(self, number: int) -> None:
        """Make a map the large one."""
        self._placement.choose(number)
        self.view_requested.emit({"large": number + 1})
        self._arrange()

    def next_large(self) -> None:
        large, *others = self._placement.shown()
        if self.grid:
            self.grid = False
        elif others:
            self.swap(min(others, key=lambda number: (number - large) % len(EVERY_MAP)))

    def next_tiles(self) -> None:
        if notes := self._notes:
            larger = (size for size in tile_sizes(notes) if size > (notes.tiles or 0))
            self.view_requested.emit({"tiles": next(larger, None)})

    def area_in(self, size: QSize) -> int:
        """The pixels that elements would be drawn on, if this had that size."""
        if not self._notes:
            return 0
        if (asked := (size, self._arranged)) != self._area[0]:  # every frame asks
            self._area = asked, self._placement.area(size, self.panels)
        return int(self._notes.filled * self._area[1])

    def hold_truth(self) -> None:
        """Show the truth in the result's place, until the key that asked for it is let go."""
        if (chooser := self.panels[RESULT].mode).findText(TRUTH) >= 0:
            if self._placement.has_large:
                self.swap(RESULT)
            self.window().installEventFilter(self)
            chooser.setCurrentText(TRUTH)
            self._request_modes()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        released = isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyRelease and not event.isAutoRepeat()
        if released or event.type() == QEvent.Type.WindowDeactivate:
            watched.removeEventFilter(self)
            self.panels[RESULT].mode.setCurrentText(VALUE)
            self._request_modes()
        return False

    def pinning(self, element: int) -> dict[str, Any]:
        """The changes of view that pin an element, and bring its slice into sight."""
        plane = self._notes.plane if self._notes else None
        elsewhere = plane and plane.further and not plane.mosaic
        return {"pinned": element} | ({"position": plane.index_of(element)} if plane and elsewhere else {})

    def go_to_region(self, region: Region | None = None) -> None:
        """By default, that of the first finding that has one."""
        if not (frame := self._frame) or not self._notes:
            return
        region = region or next(
            (item.region for item in frame.report.outputs[frame.output].findings if item.region), ()
        )
        plane = self._notes.plane
        if region and not plane.boxes(region) and plane.axes and plane.one_slice:
            position = tuple(start for start, _, _ in region)
            plane = Plane(frame.shape, frame.view.replace(position=position))
            self.view_requested.emit({"position": position})
        if region and (boxes := plane.boxes(region)):
            self.zoom_to(zoom.around(bounds_of(boxes)))

    def show_tolerance(self, ulps: float | None) -> None:
        self.tolerance.setText("" if ulps is None else f"{ulps:.15g}")

    def reset_controls(self) -> None:
        self._controls.reset()
        self._placement.choose(None)
        self.view_requested.emit({"large": None, "wrap": None, "square": None, "names": ()})

    def next_mode(self, number: int) -> None:
        if count := (chooser := self.panels[number].mode).count():
            chooser.setCurrentIndex((chooser.currentIndex() + 1) % count)
            self._request_modes()

    def copy_into(self, panel: MapPanel, number: int) -> None:
        """Have a panel of its own show what one of these does, without the pin."""
        assert self._frame and self._notes
        panel.heatmap.show_region(self.region)
        panel.show_map(self._frame.maps[number], self._notes, None)

    def set_detail(self, factor: float, exported: Mapping[int, HeatmapWidget] | None = None) -> None:
        """Ask for the cells that a picture this many times the size has room for, of these maps or of copies."""
        self._detail, self._exported = factor, exported or {}
        self._apply_zoom()

    def fit(self) -> None:
        self._zoom = None
        self._apply_zoom()

    def zoom_to(self, region: QRectF) -> None:
        self._zoom = region
        self._apply_zoom()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about, pixels = self.region.center() if about is None else about, self.first_heatmap.inner.size()
        self.zoom_to(zoom.zoomed(self.region, factor, about, self._plane_size, pixels))

    def reveal(self, cell: Cell) -> None:
        if self._zoom and not self._zoom.contains(cell[1] + 0.5, cell[0] + 0.5):
            centre = self._zoom.center()
            self.zoom_to(self._zoom.translated(cell[1] + 0.5 - centre.x(), cell[0] + 0.5 - centre.y()))

    @property
    def _plane_size(self) -> QSizeF:
        return QSizeF(*self._frame.plane[::-1]) if self._frame else QSizeF(1, 1)

    @property
    def region(self) -> QRectF:
        return self._zoom or QRectF(QPointF(), self._plane_size)

    @property
    def first_heatmap(self) -> HeatmapWidget:
        """The large one, if there is one."""
        return self.panels[next(iter(self._places), RESULT)].heatmap

    def _pixels(self, number: int) -> tuple[int, int]:
        """Where elements far outnumber the pixels, a cell gets two by two, so that a single bad one can be seen."""
        if number not in self._places and number not in self._exported:
            return _UNSEEN
        room = self._exported.get(number, self.panels[number].heatmap).inner.size() * self._detail
        sides = ((room.width(), self.region.width()), (room.height(), self.region.height()))
        width, height = (max(int(pixels / 2 if elements > 2 * pixels else pixels), 1) for pixels, elements in sides)
        return width, height

    def _apply_zoom(self) -> None:
        if not (notes := self._notes):
            return
        square = notes.square and not self.panels[RESULT].stretched
        self._zoom = self._zoom and zoom.within(self._zoom, self._plane_size, square)
        for panel in self.panels:
            panel.heatmap.show_region(self.region)
        seen, sizes = self.region.adjusted(1e-6, 1e-6, -1e-6, -1e-6), tuple(map(self._pixels, EVERY_MAP))
        edges = (math.floor(seen.left()), math.floor(seen.top()), math.ceil(seen.right()), math.ceil(seen.bottom()))
        self.view_requested.emit({"region": edges if self._zoom else None, "pixels": max(sizes), "sizes": sizes})

    def _request_modes(self) -> None:
        self.view_requested.emit({"modes": tuple(panel.mode.currentText() for panel in self.panels)})

    def _hover(self, source: HeatmapWidget, cell: Cell | None, element: int) -> None:
        self._pointer = (source, cell) if cell else None
        for panel in self.panels:
            panel.heatmap.show_crosshair(cell)
        self.hovered.emit(element)
