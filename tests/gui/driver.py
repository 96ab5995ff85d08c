"""Drives a real window, with a real engine behind it, as a user would."""

import warnings

import numpy as np
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QColor, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from ulpscope.gui.widgets.basic import Fold
from ulpscope.gui.widgets.throttle import catch_up

LEFT = Qt.MouseButton.LeftButton


def drop(window, target, path):
    contents, targets = QMimeData(), window.opener.targets
    contents.setUrls([QUrl.fromLocalFile(str(path))])
    rest = (Qt.DropAction.CopyAction, contents, LEFT, Qt.KeyboardModifier.NoModifier)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # older PySide takes only a QPoint
        entering = QDragEnterEvent(QPoint(9, 9), *rest)
    QApplication.sendEvent(window, entering)
    assert targets.isVisible()
    QApplication.sendEvent(window, QDropEvent(targets.area(target).center(), *rest))
    assert not targets.isVisible()


class Driver:
    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.controls = qtbot, window, window.sidebar.controls

    def until(self, condition, seconds=40):
        try:
            self.qtbot.waitUntil(lambda: bool(condition()), timeout=seconds * 1000)
        except self.qtbot.TimeoutError as error:
            state = self.window.state
            error.add_note(f"{state.status}, problem {state.problem!r}\nasked {state.number}: {state.view}")
            error.add_note(f"shown {state.frame.number}: {state.frame.view}" if state.frame else "no frame")
            raise

    def settle(self, complete=True):
        """Wait for the frame that answers everything done so far."""
        window = self.window

        def answered():
            frame = window.state.frame
            current = frame and frame.number == window.engine.number and frame.view == window.state.view
            return current and (frame.complete or not complete)

        self.until(answered)
        self.qtbot.wait(20)  # a new layout may ask for another size
        self.until(answered)
        catch_up(window)
        return window.state.frame

    def type(self, entry, text):
        self.unfold(entry)
        entry.setFocus()
        entry.selectAll()
        self.qtbot.keyClicks(entry, text)
        self.qtbot.keyClick(entry, Qt.Key.Key_Return)

    def unfold(self, widget):
        for fold in self.window.findChildren(Fold):
            if fold.isVisible() and fold.body.isAncestorOf(widget) and not fold.button.isChecked():
                self.click(fold.button)

    def choose(self, chooser, text):
        self.unfold(chooser)
        assert chooser.findText(text) >= 0
        chooser.showPopup()
        chooser.view().setCurrentIndex(chooser.model().index(chooser.findText(text), 0))
        self.qtbot.keyClick(chooser.view(), Qt.Key.Key_Return)

    def click(self, button):
        assert button.isVisible() and button.isEnabled()
        self.qtbot.mouseClick(button, LEFT)

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.window.activateWindow()
        self.until(self.window.isActiveWindow)
        self.heatmap(0).setFocus()
        self.qtbot.keyClick(self.window, key, modifier)

    def heatmap(self, panel):
        return self.window.results.maps.panels[panel].heatmap

    def point(self, panel, row, column):
        return self.heatmap(panel).to_pixels().map(QPointF(column + 0.5, row + 0.5)).toPoint()

    def drawn(self, panel, row, column):
        """The colour on the screen at a cell."""
        return self.heatmap(panel).grab().toImage().pixelColor(self.point(panel, row, column))

    def cells_not(self, panel, colour):
        """The flat numbers of the cells that are painted in any other colour."""
        image = self.heatmap(panel).image()
        return np.flatnonzero(np.frombuffer(image.constBits(), np.uint32) != QColor(colour).rgb()).tolist()

    @property
    def headline(self):
        """The verdict and its sentences, as the banner shows them."""
        banner = self.window.banner
        if banner.isHidden():
            return ""
        said, shown = banner.accessibleName(), f"{banner.headline.text()} {banner.advice.text()}"
        word = banner.badge.verdict
        sentences = said.removeprefix(f"{word}: ")
        assert shown.startswith(sentences)
        lowered = (
            sentences
            if sentences[1:2].isupper() or sentences.startswith("NaN")
            else sentences[:1].lower() + sentences[1:]
        )
        return f"{word}: {lowered}" if word else sentences

    def output_row(self, number):
        model = self.window.sidebar.outputs.model()
        return [model.index(number, column).data() for column in range(2)]

    @property
    def problem(self):
        return self.window.banner.problem.text()


def drawn_area(grid):
    """The pixels of the maps in sight that elements are drawn on."""
    drawn = (panel.heatmap.inner for panel in grid.panels if panel.isVisible())
    return grid.options.notes.filled * sum(rect.width() * rect.height() for rect in drawn)
