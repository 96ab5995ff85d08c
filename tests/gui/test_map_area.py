"""The map area: what takes room, swapping, rulers, regions, the truth, and the colours."""

import colorsys
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from PySide6.QtCore import QPoint, QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QColor

import lab
from driver import LEFT, drawn_area
from ulpscope.gpu.analysis.maps.colour_scale import KINDS, Extent, Scale
from ulpscope.gpu.analysis.maps.heatmap import SHADES
from ulpscope.gpu.analysis.maps.layers import Mark
from ulpscope.gpu.app.engine.messages import View
from ulpscope.gpu.checks.validate import make_user_request
from ulpscope.gui.maps import zoom
from ulpscope.gui.maps.colours import colour_table, mark_colour
from ulpscope.gui.maps.map_grid import MapGrid
from ulpscope.gui.maps.rulers import profile
from ulpscope.gui.widgets.theme import THEME

RESULT, ERROR, SPREAD, LAST = range(4)


class Maps:
    """The widget alone, answered by an engine in this process."""

    def __init__(self, qtbot, request, size=(1000, 580), **view):
        self.grid, self.engine, self.view = MapGrid(), lab.Engine(request), View(**view)
        qtbot.addWidget(self.grid)
        self.grid.view_requested.connect(lambda changes: setattr(self, "view", self.view.replace(**changes)))
        self.grid.resize(*size)
        self.grid.show()
        self.settle()

    def settle(self):
        for _ in range(4):
            self.engine.ask(self.view)
            self.grid.show_frame(frame := self.engine.frame)
            if frame.view == self.view:
                return frame
        raise AssertionError("the maps keep asking for another view")

    @property
    def visible(self):
        """The largest first."""
        shown = [n for n in range(4) if self.grid.panels[n].isVisible()]
        return sorted(shown, key=lambda n: -self.heatmap(n).width())

    def heatmap(self, number):
        return self.grid.panels[number].heatmap

    def colour(self, number, row, column):
        heatmap = self.heatmap(number)
        return heatmap.grab().toImage().pixelColor(heatmap.to_pixels().map(QPointF(column, row)).toPoint())


@pytest.fixture
def maps_of(qtbot, themed, tmp_path):
    def opened(*runs, reference=None, **view):
        paths = [str(tmp_path / f"{number}.npy") for number in range(len(runs) + 1)]
        for path, array in zip(paths, (reference, *runs), strict=True):
            if array is not None:
                np.save(path, array)
        return Maps(qtbot, make_user_request(paths[1:], reference=None if reference is None else paths[0]), **view)

    return opened


def faulty(shape, region):
    truth = np.random.default_rng(0).uniform(1, 2, shape)
    result = truth.astype(np.float32)
    result[region] = 0
    return result, truth


def test_a_click_swaps_and_the_grid_makes_them_equal(qtbot, themed):
    maps = Maps(qtbot, lab.request(runs=2))
    assert maps.visible[0] == ERROR and len(maps.visible) == 4
    assert all(abs(np.subtract(*maps.heatmap(n).cell_pixels)) < 0.1 for n in range(4))
    places = [panel.geometry() for panel in maps.grid.panels]
    assert not any(a.intersects(b) for n, a in enumerate(places) for b in places[:n])
    qtbot.mouseClick(maps.heatmap(SPREAD), LEFT)
    assert maps.settle().view.large == 3 and maps.visible[0] == SPREAD and maps.view.pinned is None
    assert [panel.geometry() for panel in maps.grid.panels] == [places[n] for n in (RESULT, SPREAD, ERROR, LAST)]
    maps.grid.toggle_grid()
    assert maps.settle().view.grid and len({panel.size().toTuple() for panel in maps.grid.panels}) == 1
    assert Maps(qtbot, lab.request(runs=2), large=4).visible[0] == LAST


def test_maps_with_nothing_to_show_take_no_room(maps_of):
    result, truth = faulty((64, 1000), np.s_[3])
    alone = maps_of(result)
    assert alone.visible == [RESULT] and drawn_area(alone.grid) > 0.75 * 1000 * 580
    assert maps_of(result, result, reference=truth).visible == [ERROR, RESULT]
    varying = maps_of(result, result + 1)
    assert varying.visible[0] == SPREAD and len(varying.visible) == 4
    assert varying.grid.area_in(QSize(1000, 580)) == pytest.approx(drawn_area(varying.grid), rel=0.02)


def test_one_bad_element_is_drawn_in_the_small_map_too(maps_of):
    result, truth = faulty((700, 900), np.s_[0:0])
    result[333, 777] = np.nan
    maps = maps_of(result, reference=truth)
    for number in (ERROR, RESULT):
        image = maps.heatmap(number).grab().toImage()
        assert mark_colour(Mark.NAN, THEME.name).rgb() in np.frombuffer(image.constBits(), np.uint32)


def test_ticks_name_the_cells_beside_them(maps_of):
    maps = maps_of(np.arange(6000.0), wrap=100)
    heatmap, (down, across) = maps.heatmap(RESULT), maps.grid.panels[RESULT].rulers
    for region in (QRectF(0, 0, 100, 60), QRectF(30, 20, 9, 7)):
        maps.grid.zoom_to(region)
        maps.settle()
        assert len(down.ticks()) > 4 < len(across.ticks())
        for (y, start), (x, offset) in zip(down.ticks(), across.ticks(), strict=False):
            at = heatmap.to_pixels().inverted()[0].map(QPointF(x, y))
            assert heatmap.element_at((int(at.y()), int(at.x()))) == int(start.replace(",", "")) + int(offset)


def test_tile_lines_and_profiles(maps_of):
    result, truth = faulty((64, 96), np.s_[40:44, 70])
    maps = maps_of(result, reference=truth, names=("query", "key"))
    assert [ruler.name for ruler in maps.grid.panels[ERROR].rulers] == ["query", "key"]
    whole, shown = (slice(None),) * 2, maps.heatmap(ERROR).shown
    assert np.flatnonzero(profile(shown, whole, across=False)[0] > 128).tolist() == [40, 41, 42, 43]
    assert np.flatnonzero(profile(shown, whole, across=True)[0] > 128).tolist() == [70]

    def line():
        image, y = maps.heatmap(ERROR).grab().toImage(), int(maps.heatmap(ERROR).to_pixels().map(QPointF(0, 5.5)).y())
        return np.array([image.pixel(x, y) for x in range(image.width())])

    before = line()
    for _ in range(3):
        maps.grid.next_tiles()
        maps.settle()
    columns = (np.flatnonzero(line() != before) - maps.heatmap(ERROR).inner.x()) / maps.heatmap(ERROR).cell_pixels[0]
    assert maps.view.tiles == 32 and np.rint(columns).tolist() == [32, 64]


def test_all_slices_are_shown_with_the_worst_marked_and_a_region_can_be_gone_to(maps_of):
    result, truth = faulty((2, 4, 100, 80), np.s_[1, 2, 96:])
    maps = maps_of(result, reference=truth)
    assert maps.heatmap(ERROR).notes.worst == 6 and maps.grid.pinning(7) == {"pinned": 7}
    maps.view = maps.view.replace(position=(0, 0, 0, 0))
    maps.settle()
    maps.grid.go_to_region(((1, 2, 1), (2, 3, 1), (96, 100, 1), (0, 80, 1)))
    assert maps.settle().position[:2] == (1, 2)
    assert maps.grid.region.contains(QRectF(0, 96, 80, 4)) and maps.grid.region.height() < 40


def test_the_mark_follows_the_worst_slice_with_no_new_layout(maps_of, qtbot):
    result, truth = faulty((2, 4, 100, 80), np.s_[1, 2, 96:])
    maps = maps_of(result, reference=truth)
    frame, heatmap = maps.settle(), maps.heatmap(ERROR)
    moved = {name: replace(output, worst_wrong=0) for name, output in frame.report.outputs.items()}
    with qtbot.waitSignal(heatmap.redrawn), qtbot.assertNotEmitted(heatmap.reframed):
        maps.grid.show_frame(structs.replace(frame, report=replace(frame.report, outputs=moved)))
    assert heatmap.notes.worst == 0


def test_a_findings_region_is_outlined(qtbot, themed):
    case = lab.DATA / "kernels" / "last-column-unwritten"
    given = {name: f"{case / 'case.py'}:{name}" for name in ("formula", "inputs")}
    maps = Maps(qtbot, make_user_request([str(next(case.glob("run*")))], **given))
    assert maps.settle().maps[ERROR].mode == "over allowance"
    left_of_it = 79 - 2.5 / maps.heatmap(ERROR).cell_pixels[0]
    assert QColor(THEME.text) in [maps.colour(ERROR, 50, left_of_it + shift) for shift in (-0.1, 0, 0.1)]
    maps.grid.go_to_region()
    assert maps.grid.region.right() == 80 and maps.grid.region.width() < 30


def test_the_truth_is_shown_while_the_key_is_held(open_window):
    user = open_window(layout="per-output", runs=1)
    user.settle()
    user.window.activateWindow()
    user.until(user.window.isActiveWindow)
    user.heatmap(RESULT).setFocus()
    user.qtbot.keyPress(user.heatmap(RESULT), Qt.Key.Key_V)
    truth = user.settle().maps[RESULT]
    user.qtbot.keyRelease(user.heatmap(RESULT), Qt.Key.Key_V)
    result = user.settle().maps[RESULT]
    assert truth.values[27, 27] == 23_925_000 != result.values[27, 27] and truth.scale == result.scale
    assert user.window.results.maps.first_heatmap is user.heatmap(RESULT)


def test_stretched_cells_zoom_towards_square():
    plane, pixels = QSizeF(100_000, 50), QSizeF(1000, 500)
    closer = zoom.zoomed(QRectF(QPoint(), plane), 10, QPointF(0, 0), plane, pixels)
    assert closer == QRectF(0, 0, 10_000, 50)
    assert zoom.zoomed(closer, 200, QPointF(0, 0), plane, pixels) == QRectF(0, 0, 50, 25)


def distance(a, b):
    return np.linalg.norm(np.subtract(QColor(a).getRgb(), QColor(b).getRgb()))


@pytest.mark.parametrize("theme", ["dark", "light"])
@pytest.mark.parametrize(("kind", "noise"), [("signed", 1e-7), ("size", 1e-7), ("allowance", 0.9)])
def test_noise_is_quiet_and_a_fault_shines(theme, kind, noise):
    fault = 1.1 if kind == "allowance" else 1e-2
    scale, zero = Scale.fitting(kind, Extent(0, fault, noise)), mark_colour(Mark.ZERO, theme)
    shades = (scale.position(np.array([noise, fault])) * (SHADES - 1) + 0.49).astype(int)
    quiet, loud = (distance(colour_table(kind, theme)[shade], zero) for shade in shades)
    assert quiet < 95 and loud > 190


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_of_theme_keeps_the_hue_of_each_value(kind):
    for shade in (0, 30, SHADES - 31, SHADES - 1):
        colours = [QColor(colour_table(kind, theme)[shade]).getRgbF()[:3] for theme in ("dark", "light")]
        if min(np.ptp(colours, axis=1)) > 0.1:  # grey has no hue
            dark, light = (colorsys.rgb_to_hsv(*colour)[0] for colour in colours)
            assert abs((dark - light + 0.5) % 1 - 0.5) < 0.08


def test_a_wrong_cell_shows_its_value_where_only_an_exponent_fits(maps_of):
    truth = np.ones((12, 14))
    result = truth.astype(np.float32)
    result[5, 6] -= 345_678
    heatmap = maps_of(result, reference=truth).heatmap(ERROR)
    cell = heatmap.to_pixels().mapRect(QRectF(6, 5, 1, 1)).adjusted(4, 4, -4, -4).toRect()
    assert cell.width() < 40 and len(set(np.frombuffer(heatmap.grab(cell).toImage().constBits(), np.uint32))) > 2
