import tempfile

import numpy as np
import psutil
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog, QInputDialog

import lab
from driver import LEFT, drop
from processes import survivors
from ulpscope.gpu import compare
from ulpscope.gpu.checks.validate import make_user_request
from ulpscope.gui import show

CONTROL = Qt.KeyboardModifier.ControlModifier
ORDER = lab.DATA / "cases" / "order"


def user_request(*paths, **options):
    return make_user_request([str(path) for path in paths], backend="cpu", **options)


def test_open_then_add_the_terms(open_window, monkeypatch):
    user = open_window()
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(path) for path in ORDER.glob("run*")], ""))
    user.press(Qt.Key.Key_O, CONTROL)
    frame = user.settle()
    assert "like rounding" in user.headline and frame.report.fault is None and frame.curve is None
    assert "Smallest tolerance: atol" in user.window.banner.notes.text() and user.window.results.index_plot.isVisible()

    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (str(ORDER / "terms.npz"), ""))
    user.choose(user.window.sidebar.user.terms, "a file…")
    frame = user.settle()
    assert frame.report.fault is False and frame.curve.threshold.first_loss_loops
    user.choose(user.window.results.maps.panels[1].mode, "correct bits")
    assert 10 < user.settle().maps[1].values.min() < 23
    user.press(Qt.Key.Key_B)
    user.until(lambda: user.window.results.board.board)
    user.click(user.window.sidebar.user.back)
    assert user.settle().request.experiment.workload == "convolution"


def test_drop_axes_strip_and_flip(open_window, tmp_path):
    data = np.arange(2 * 3 * 4 * 5, dtype=np.int32).reshape(2, 3, 4, 5)
    for number in range(1, 7):
        np.savez(tmp_path / f"run{number}.npz", **{"<b>cube": data + (number == 4) * (data == 27), "none": np.zeros(0)})
    user = open_window()
    drop(user.window, "run", tmp_path)
    frame, results = user.settle(), user.window.results
    assert (frame.run, frame.pinned.place, results.strip.caption) == (4, "[0, 1, 1, 2]", "run4.npz")
    assert user.output_row(0) == ["<b>cube", "Cannot tell"]
    assert frame.maps[0].values[frame.pinned_cell] == 28
    user.click(results.axes.all_slices)
    assert user.settle().maps[0].values[1, 2] == 28

    user.qtbot.mouseClick(results.strip, LEFT, pos=results.strip.cell(2).center().toPoint())
    assert user.settle().maps[0].values[1, 2] == 27
    for expected in (4, 2):
        user.press(Qt.Key.Key_X)
        assert user.settle().run == expected
    user.choose(results.axes.pickers[0], "axis 0")
    user.settle()
    user.qtbot.keyClick(results.axes.sliders[2], Qt.Key.Key_End)
    assert np.array_equal(user.settle().maps[0].values, data[:, 1, 3, :])
    user.qtbot.keyClick(user.window.sidebar.outputs, Qt.Key.Key_Down)
    assert user.settle().maps[0].note == "empty"


def test_paste_adds_runs_and_a_bad_one_loses_nothing(open_window):
    user = open_window()
    for text, runs in (("[1 2 3 4]", 1), ("[1 2 3]", None), ("array([2, 1, 3, 4])", 2)):
        QGuiApplication.clipboard().setText(text)
        user.press(Qt.Key.Key_V, CONTROL)
        if runs:
            assert user.settle().runs == runs
        else:
            user.until(lambda: "shape" in user.problem)
    assert user.headline.startswith("Cannot tell: every run holds the same values")


def test_a_long_array_keeps_its_spike_in_the_index_plot(open_window, tmp_path):
    values = np.ones((2, 300_000), np.float32)
    values[1, 123_456] = 9
    np.save(tmp_path / "runs.npy", values)
    user = open_window(subject=user_request(tmp_path / "runs.npy", runs_axis=0))
    spread = user.settle().maps[2]
    assert spread.element_at(*divmod(123_456, spread.cells.columns)) == 123_456 and spread.scale.high == 10
    x, y = user.window.results.index_plot.built.line.getData()
    assert 123_456 - 300 < x[y.argmax()] <= 123_456


def test_raw_data_asks_for_its_type(open_window, tmp_path):
    np.arange(12, dtype=np.float32).tofile(tmp_path / "out.bin")
    user = open_window()
    user.window.opener.open([str(tmp_path / "out.bin")])
    user.until(lambda: "dtype" in user.problem)
    user.choose(user.window.sidebar.user.dtype, "float32")
    user.type(user.window.sidebar.user.shape, "3x4")
    assert user.settle().maps[0].values.tolist() == np.arange(12).reshape(3, 4).tolist()


def test_a_function_runs_live_and_again_when_saved(open_window, tmp_path, monkeypatch):
    script = tmp_path / "script.py"
    script.write_text("def needs(x): pass\ndef f(): return [1, 2]")
    user = open_window(live=True)
    monkeypatch.setattr(QInputDialog, "getItem", lambda parent, title, text, names, editable: (names[0], True))
    user.window.opener.open([str(script)])
    user.until(lambda: not user.window.state.frame.experiment and user.window.state.frame.runs > 12)
    for source, shown in (
        ("def f(): return [7, 8]", [[7, 8]]),
        ("def f(): return 1 / 0", None),
        ("def f(): return [5, 6]", [[5, 6]]),
    ):
        (tmp_path / "draft").write_text(source)
        (tmp_path / "draft").replace(script)  # as editors save
        user.until(
            lambda shown=shown: (
                user.window.state.frame.maps[0].values.tolist() == shown
                if shown
                else "ZeroDivisionError" in user.problem
            )
        )
    started = psutil.Process(user.window.engine.process.processId()).children()
    user.window.close()
    assert len(started) == 2 and survivors(started) == []  # the function's process, and its watchdog


@pytest.mark.parametrize("subject", ["report", "function"])
def test_show_opens_a_window_of_its_own_and_cleans_up(tmp_path, monkeypatch, subject):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    ones = np.ones(4, "bfloat16")
    report = compare([ones, ones], reference=np.ones(4), terms=(np.arange(4), ones))
    window = show(report if subject == "report" else lambda: {"file": ones}, screenshot=tmp_path / "shot.png")
    assert window.wait(60) == 0 and not list((tmp_path / "temporary").iterdir())
    with Image.open(tmp_path / "shot.png") as picture:
        assert picture.width >= 1280


def test_cancelling_a_hung_edit_ends_it_and_marks_the_old_result(open_window, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("def f(): return [1, 2]")
    user = open_window(subject=user_request(f"{script}:f"))
    user.settle()
    script.write_text("import time\ndef f(): time.sleep(60)")
    user.until(lambda: user.window.status.busy.isVisible() and "updating" in user.window.banner.settings.text())
    user.qtbot.wait(300)
    user.click(user.window.status.cancel)
    user.until(lambda: user.window.banner.settings.text().startswith("previous result"))
    assert not user.window.banner.headline.isEnabled()
    assert not psutil.Process(user.window.engine.process.processId()).children()


def test_the_controls_say_what_is_shown_after_going_back(open_window):
    user = open_window(runs=2)
    user.choose(user.controls.example, "convolution, one warp per output")
    before = user.settle().request
    user.type(user.controls.loops.entry, "abc")
    user.window.opener.open([str(ORDER)])
    assert not user.settle().experiment
    user.click(user.window.sidebar.user.back)
    assert user.settle().request == before and user.controls.experiment() == before.experiment
    assert user.controls.example.value() == "convolution, one warp per output"


def test_the_remedy_of_an_example_that_is_still_in_view_leaves_own_work_alone(open_window, tmp_path):
    (tmp_path / "broken.py").write_text("def run(): raise ValueError('no')")
    user = open_window(runs=2)
    user.settle()
    user.window.opener.open([f"{tmp_path / 'broken.py'}:run"])
    user.until(lambda: user.problem)
    number = user.window.engine.number
    user.press(Qt.Key.Key_U)
    assert (user.window.engine.number, user.controls.strategy.value()) == (number, "atomic")
