from dataclasses import replace

import numpy as np
import pytest

from ulpscope.gpu.analysis.layers import Layer, Mark, Quantity
from ulpscope.gpu.analysis.picture import SHADES
from ulpscope.gpu.analysis.shrinking import ShrunkOnHost
from ulpscope.gpu.engine.frames import make_map
from ulpscope.gpu.engine.messages import View
from ulpscope.gpu.engine.plane import Plane


def shrink(values, scale="signed", marks=None, before=None, **view):
    if marks is None:
        marks = np.where(values == 0, Mark.ZERO, Mark.ORDINARY).astype(np.uint8)
    layer, plane = Layer("", Quantity.ERROR, scale), Plane(values.shape, View(**view))
    return make_map(layer, ShrunkOnHost(layer, plane.cells, values.ravel(), marks.ravel()), plane, "", (), before)


@pytest.mark.parametrize("pixels", [300, 100])
def test_one_bad_element_in_millions_stays_visible(pixels):
    values = np.zeros(2048 * 2048)
    rows, columns = np.divmod(np.arange(200), 15)
    planted = (rows * 131 + 5) * 2048 + columns * 127 + 3
    values[planted] = -1e-9
    marks = np.where(values == 0, Mark.ZERO, Mark.ORDINARY).astype(np.uint8)
    marks[77] = Mark.NAN
    shown = shrink(values.reshape(2048, 2048), marks=marks, pixels=(pixels, pixels))
    assert max(shown.shades.shape) <= pixels
    places = np.argwhere(shown.shades != SHADES + Mark.ZERO) * shown.cells.stride
    assert sorted(shown.element_at(*place) for place in places) == [77, *planted]


def test_the_worst_threshold_is_the_earliest():
    shown = shrink(np.array([9.0, 1.0, 2.0, 3.0, 5.0, 4.0]).reshape(3, 1, 2), "loops", axes=(1, 2), project=True)
    assert shown.values.tolist() == [[2, 1]] and [shown.element_at(0, column) for column in range(3)] == [2, 1, -1]


def test_values_travel_only_for_cells_large_enough_to_print_them():
    values = np.arange(200.0 * 200).reshape(200, 200)
    assert shrink(values).values.size == 0
    zoomed = shrink(values, region=(30, 50, 40, 58))
    assert zoomed.shades.shape == (200, 200) and zoomed.values_at == (50, 30)
    assert np.array_equal(zoomed.values, values[50:58, 30:40])


def test_colour_limits_hold_still_until_the_data_leaves_them():
    values = np.linspace(-9, 9, 16).reshape(4, 4)
    first = shrink(values)
    assert shrink(values / 3, before=first).scale == first.scale != shrink(values / 3).scale
    assert shrink(values * 3, before=first).scale.high == 30


def test_a_map_whose_parts_do_not_fit_is_refused():
    shown = shrink(np.ones((4, 4)))
    for change in ({"shades": shown.shades[1:]}, {"values_at": (1, 0)}, {"frontier": 3}, {"legend": {99: ""}}):
        with pytest.raises(ValueError, match="do not fit"):
            replace(shown, **change)
