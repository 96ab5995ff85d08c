import pytest

import lab
from driver import Driver
from ulpscope.gui.theme import apply_theme
from ulpscope.gui.window import Window


@pytest.fixture(scope="session")
def themed(qapp):
    apply_theme(qapp)


@pytest.fixture
def open_window(qtbot, qtlog, themed):
    def opened(*args, live=False, subject=None, **options):
        window = Window(subject or lab.request(*args, **options), live=live)
        qtbot.addWidget(window)
        window.resize(1500, 900)
        window.show()
        driver = Driver(qtbot, window)
        driver.settle(complete=False)
        return driver

    yield opened
    offscreen = "This plugin does not support"
    assert [record.message for record in qtlog.records if offscreen not in record.message] == []
