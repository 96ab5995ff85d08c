"""Which of a frame's maps take room, which is the large one, and where each goes."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, QSize

from ulpscope.gpu.analysis.maps.layers import NEEDS_A_SECOND_RUN
from ulpscope.gpu.app.engine.messages import PANELS, Frame
from ulpscope.gui.maps.annotations import has_square_cells
from ulpscope.gui.maps.arrangement import grid, large_and_small
from ulpscope.gui.maps.map_panel import MapPanel
from ulpscope.gui.maps.rulers import PROFILED
from ulpscope.gui.widgets.theme import px

EVERY_MAP = tuple(range(PANELS))
RESULT, ERROR, SPREAD = range(3)
_MARGIN, _GAP, _SMALLEST_SMALL, _SMALLEST_RULED = 6, 10, 84, 110  # pixels
MAPS_SHARE = 0.34  # of the window
Places = dict[int, tuple[QRectF, bool]]  # by map: its panel, and whether that is a small one


class Placement:
    def __init__(self) -> None:
        self.grid = False
        self.all_small = False
        self.only: tuple[int, ...] = EVERY_MAP  # those that a tour or a key has asked for
        self._large: int | None = None  # as the user has chosen
        self._usual = ERROR
        self._order = list(EVERY_MAP)  # of the places, the large one first
        self._telling = set(EVERY_MAP)
        self._subject: object = None
        self._asked: tuple[int | None, bool] = (None, False)  # by the latest frame's view

    def follow(self, frame: Frame) -> None:
        """A map that has had something to show keeps its place, so that the maps hold still as settings change."""
        experiment, maps = frame.experiment, frame.maps
        subject = (experiment.workload if experiment else frame.report.subject, frame.output, frame.shape)
        telling = {n for n in EVERY_MAP if not maps[n].blank or maps[n].mode != maps[n].modes[0]} | {RESULT}
        if experiment and has_square_cells(frame):  # these examples are about when each of the four begins to show
            one_run = frame.request.runs == 1 and maps[SPREAD].note == NEEDS_A_SECOND_RUN
            telling |= set(EVERY_MAP) - ({SPREAD} if one_run else set())
        if subject != self._subject:
            self._subject, self._telling, self._order = subject, set(), list(EVERY_MAP)
        self._telling |= telling
        preferred = (ERROR, SPREAD) if frame.report.outputs[frame.output].basis else (SPREAD, ERROR)
        errors = [n for n in preferred if n in self._telling and maps[n].scale.kind in PROFILED]
        self._usual = errors[0] if errors else RESULT
        large, in_grid = frame.view.large, frame.view.grid
        if large != self._asked[0]:
            self._large = large and large - 1
        if in_grid != self._asked[1]:
            self.grid = in_grid
        self._asked = large, in_grid

    def choose(self, number: int | None) -> None:
        """It changes places with the large map."""
        if number is not None:
            order = self.shown()
            order += [n for n in EVERY_MAP if n not in order]
            at = order.index(number)
            order[0], order[at] = order[at], order[0]
            self._order = order
        self._large = number

    def shown(self) -> list[int]:
        """The large one first."""
        if self.only != EVERY_MAP:
            return list(self.only)
        large = self._large if self._large is not None and self._large in self._telling else self._usual
        return [large, *(n for n in self._order if n != large and n in self._telling)]

    @property
    def has_large(self) -> bool:
        return self.only == EVERY_MAP and not (self.grid or self.all_small)

    def area(self, size: QSize, panels: Sequence[MapPanel], stretched: bool = False) -> float:
        """In pixels, of the planes."""
        places = self.places(size, panels, stretched).items()
        return sum(panels[number].sizing(small).stretched(stretched).area(rect) for number, (rect, small) in places)

    def should_stretch(self, size: QSize, panels: Sequence[MapPanel], wanted: float) -> bool:
        """Whether square cells fall short of that area, where stretched ones come near it or cover twice as much."""
        square = self.area(size, panels)
        return square < wanted and self.area(size, panels, True) >= max(min(0.9 * wanted, 2 * square), square)

    def places(self, size: QSize, panels: Sequence[MapPanel], stretched: bool = False) -> Places:
        room = QRectF(0, 0, size.width(), size.height()).adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        shown, gap = self.shown(), px(_GAP)
        for panel in panels:
            panel.aligned = not self.has_large and any(panels[number].profiled for number in shown)
        large, small = (panels[shown[0]].sizing(is_small).stretched(stretched) for is_small in (False, True))
        if self.has_large:
            rects = large_and_small(room, len(shown) - 1, large, small, gap, px(_SMALLEST_SMALL))
            return {number: (rect, number != shown[0]) for number, rect in zip(shown, rects, strict=False)}
        rects = grid(room, len(shown), large, gap)
        cramped = self.all_small or large.cells(rects[0].size()).height() < px(_SMALLEST_RULED)
        rects = grid(room, len(shown), small, gap) if cramped else rects
        return {number: (rect, cramped) for number, rect in zip(sorted(shown), rects, strict=True)}
