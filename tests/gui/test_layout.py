"""In a small window nothing is lost, and nothing jumps about."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QApplication, QLabel

from ulpscope.gpu.analysis.maps.layers import Mark
from ulpscope.gui.help import KeysDialog
from ulpscope.gui.maps.colours import MARKS
from ulpscope.gui.widgets.plot import Plot

SMALL = (1280, 685)  # what a title bar leaves of 720


def test_every_part_of_the_inspector_can_be_reached_at_any_height(open_window):
    user = open_window(runs=2)
    user.settle()
    user.press(Qt.Key.Key_I)
    inspector, seen = user.window.results.inspector, set()
    for height in (900, 660, 600, 560, 620):
        for _ in range(2):
            user.window.resize(1500, height)
            user.press(Qt.Key.Key_E)  # the evidence takes some of the height
            user.settle()
            offered = tuple(filter(inspector.tabs.isTabVisible, range(4)))
            assert all(inspector.tabs.tabRect(number).width() > 20 for number in offered)
            seen.add(offered)
    assert {(2, 3), (1, 2, 3), (0, 1, 2, 3)} <= seen


def test_the_inspector_holds_still_as_the_loops_change(open_window):
    user = open_window(screen=SMALL, runs=2)
    user.window.results.look({"pinned": 783})
    user.press(Qt.Key.Key_I)
    inspector, places = user.window.results.inspector, set()
    for loops in (702, 703, 704, 705):  # float32 holds the exact answer at every second one
        user.window.sweeper.set_total(loops)
        user.settle()
        user.qtbot.wait(10)  # for the layout
        places.add((inspector.bits.y(), inspector.histogram.isVisible()))
    assert len(places) == 1


def test_a_message_leaves_four_maps_and_a_low_key_keeps_its_swatches(open_window):
    user = open_window(screen=SMALL, dtype="float16", runs=2)
    user.settle()
    panels = user.window.results.maps.panels
    key = panels[3].key.grab().toImage()
    assert QColor(MARKS[Mark.INFINITE][0]).rgb() in np.frombuffer(key.constBits(), np.uint32)
    user.type(user.controls.loops.entry, "abc")
    user.qtbot.wait(50)
    assert user.problem and all(panel.isVisible() for panel in panels)


def test_enter_after_a_paste_does_not_close_it(open_window):
    user = open_window(runs=1)
    for _ in range(2):
        QApplication.clipboard().setText("[1.5, 2.5]")
        user.press(Qt.Key.Key_Escape)
        user.controls.loops.slider.setFocus()
        user.window.opener.paste()
        user.settle()
        user.qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)
        assert not user.settle().experiment
        user.window.sidebar.user.back.setFocus()
        user.click(user.window.sidebar.user.back)
        assert user.settle().request


def test_a_plot_with_no_room_can_still_be_mapped_back_to_its_numbers(qtbot, themed):
    """pyqtgraph inverts the mapping to place each label, and has to guess when that cannot be done."""
    plot = Plot("Plot", "", 50)
    qtbot.addWidget(plot)
    plot.set_range((0, 100), (0, 1))
    plot.resize(300, 20)
    plot.show()
    plot.grab()
    assert plot.getViewBox().childTransform().determinant() != 0


def test_the_keys_fit_across_a_narrow_screen(open_window):
    user = open_window(runs=1, loops=1)
    user.press(Qt.Key.Key_F1)
    dialog = user.window.findChild(KeysDialog)
    assert all(text.mapTo(dialog, text.rect().topRight()).x() < dialog.width() for text in dialog.findChildren(QLabel))
    dialog.close()
