"""Zoom in the plots, and the plots of every element at once."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QGuiApplication, QWheelEvent

from driver import LEFT
from ulpscope.gpu.checks.validate import make_user_request
from ulpscope.gui.widgets.plot import Numbering, Plot


def scroll(plot, x, y, notches):
    over = QPointF(plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(x, y))))
    none, phase = Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    turn = QWheelEvent(over, over, QPoint(), QPoint(0, 120 * notches), Qt.MouseButton.NoButton, none, phase, False)
    QGuiApplication.sendEvent(plot.viewport(), turn)


def test_a_plot_zooms_pans_and_renumbers_its_axis(qtbot, themed):
    plot = Plot("Plot", "", 50)
    qtbot.addWidget(plot)
    plot.number_axis("bottom", Numbering.linear(1e6, 10))
    plot.set_ticks("bottom", [(0, "start"), (1, "end")])
    plot.set_range((0, 1), (0, 1))
    plot.resize(600, 300)
    plot.show()
    scroll(plot, 0.25, 0.5, 10)
    (low, high), heights = plot.viewRange()
    assert low < 0.25 < high < low + 0.1 and heights == [0, 1]
    (ticks,) = plot.getAxis("bottom")._tickLevels
    assert len(ticks) > 2 and all(float(text) == pytest.approx(1e6 + 10 * at, abs=1e-6) for at, text in ticks)
    plot.set_range((0, 1), (0, 2))  # as the next run might
    qtbot.mousePress(plot.viewport(), LEFT, pos=QPoint(300, 100))
    qtbot.mouseMove(plot.viewport(), QPoint(200, 100))
    qtbot.mouseRelease(plot.viewport(), LEFT, pos=QPoint(200, 100))
    assert low < plot.viewRange()[0][0] < high
    qtbot.keyClick(plot, Qt.Key.Key_0)
    assert plot.viewRange() == [[0, 1], [0, 2]] and plot.getAxis("bottom")._tickLevels == [[(0, "start"), (1, "end")]]


def test_actual_against_expected_is_counted_while_shown_and_afresh_when_zoomed(open_window, tmp_path):
    truth = np.linspace(0, 100, 4000).reshape(40, 100)
    np.save(tmp_path / "truth.npy", truth)
    np.save(tmp_path / "run.npy", np.float32(truth * 2))
    user = open_window(subject=make_user_request([str(tmp_path / "run.npy")], reference=str(tmp_path / "truth.npy")))
    user.settle()
    user.press(Qt.Key.Key_J)
    assert user.settle().distribution is None
    user.window.presenter.show_page("distribution")
    assert user.settle().distribution.density.sum() == 4000
    page = user.window.results.distribution.built
    assert np.rint(10 ** (page.bars.opts["height"] - 0.3)).sum() == 3999  # the first element is exact
    scroll(page.density, 0.5, 0.5, 9)
    left, right, bottom, top = (found := user.settle().distribution).limits
    assert 40 < left < 50 < right < 60 and 80 < bottom < 100 < top < 120
    assert found.density.sum() == np.sum((truth >= max(left, bottom / 2)) & (truth < min(right, top / 2)))
    user.press(Qt.Key.Key_2)
    assert user.settle().distribution is None
