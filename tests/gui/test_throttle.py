"""Costly panels wait for the maps of a new request, but not for ever."""

from PySide6.QtCore import QObject

from ulpscope.gui.widgets import throttle
from ulpscope.gui.widgets.throttle import Throttle


def test_a_panel_waits_for_one_answer_and_then_draws_even_during_a_drag(qapp, monkeypatch):
    monkeypatch.setattr(throttle, "_ANSWER_SECONDS", 1000)
    monkeypatch.setattr(Throttle, "_answer_due", 0.0)
    parent, drawn, counts = QObject(), [], []
    timer = Throttle(parent, lambda: drawn.append(None), 0)
    for _ in range(4):
        Throttle.expect_answer()
        timer.ask()
        timer.timeout.emit()
        counts.append(len(drawn))
    assert counts == [0, 1, 1, 2]
