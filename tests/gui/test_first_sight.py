"""What a window shows as it opens: the maps fill it, the verdict leads, and nothing is cut."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTabBar, QToolButton

from driver import drawn_area
from ulpscope.gpu.backends.source import kernel_file
from ulpscope.gpu.checks.validate import make_user_request
from ulpscope.gpu.workloads import workloads
from ulpscope.gui import examples
from ulpscope.gui.panels.gallery import Tile
from ulpscope.gui.panels.source import core_lines
from ulpscope.gui.widgets.basic import ElidedLabel
from ulpscope.gui.widgets.captions import naming_controls

SIZES = ((1280, 720), (1600, 960))


def check_at_both_sizes(user, name, with_gaps=False):
    window, results = user.window, user.window.results
    user.until(
        lambda: (
            (frame := window.state.answer)
            and (frame.report.outputs[frame.output].findings or frame.complete)
            and window.banner.badge.verdict
        )
    )
    for size in SIZES:
        window.resize(*size)
        user.settle(complete=False)
        assert window.size().toTuple() == size
        if results.maps.stand_in:  # a single number has a histogram
            area = results.histogram.plot.width() * results.histogram.plot.height()
        else:
            area = drawn_area(results.maps) / (results.maps.options.notes.filled if with_gaps else 1)
        assert area >= size[0] * size[1] / 3, (name, size)
        whole = (window.banner.headline, window.status.reading, *(panel.title for panel in results.maps.panels))
        assert not [text.text() for text in whole if text.isVisible() and text.fitted()[0] not in text.text()], (
            name,
            size,
        )
        arrows = (arrow for tabs in window.findChildren(QTabBar) for arrow in tabs.findChildren(QToolButton))
        assert not any(arrow.isVisible() for arrow in arrows), (name, size)


def test_the_maps_take_a_third_for_every_workload(open_window):
    user = open_window()
    for example in examples.built_in("cpu"):
        user.window.controller.open_example(examples.Example("", "", example.request.replace(runs=2)))
        check_at_both_sizes(user, example.title)
        assert user.controls.description.text() == example.line and "loop" in user.controls.loops_help.text()


def test_the_maps_take_a_third_for_the_users_arrays(open_window, tmp_path):
    user, rng = open_window(runs=1, loops=1), np.random.default_rng(0)
    cases = [((64, 1000), 1, False), ((64, 1000), 3, True), ((5000,), 2, False), ((3, 4000), 1, True)]
    pictures = [(32, 32, 3), (2, 32, 32, 4), (64, 16, 3), (16, 400, 3), (5, 32, 32, 2)]  # the second is 4 x 2 slices
    cases += [(shape, 1, True) for shape in pictures]
    cases += [((32, 32, 3), 1, False), ((32, 32, 4), 3, True), ((12, 12, 32, 32), 3, True), ((7, 64, 64), 3, True)]
    for number, (shape, runs, judged) in enumerate([*cases, ((2, 8, 24, 16), 1, True), ((7,), 1, True)]):
        truth, paths = rng.normal(size=shape), [str(tmp_path / f"{number}-{run}.npy") for run in range(runs + 1)]
        for path in paths:
            np.save(path, np.float32(truth + rng.normal(0, 1e-6, shape)))
        user.window.controller.start(make_user_request(paths[1:], reference=paths[0] if judged else None))
        check_at_both_sizes(user, shape)
    np.savez(tmp_path / "many.npz", **{f"layer{n}": rng.normal(size=(9, 30)) for n in range(40)})
    user.window.controller.start(make_user_request([str(tmp_path / "many.npz")]))
    check_at_both_sizes(user, "many outputs")


def test_four_maps_of_many_small_slices_take_a_third_with_their_gaps(open_window, tmp_path):
    user, rng = open_window(runs=1, loops=1), np.random.default_rng(0)
    for number, shape in enumerate([(100, 8, 8), (13, 8, 64), (17, 32, 32)]):
        np.save(path := str(tmp_path / f"{number}.npy"), rng.normal(1, 1e-6, (3, *shape)).astype(np.float32))
        np.save(truth := str(tmp_path / f"{number}-truth.npy"), np.ones(shape, np.float32))
        user.window.controller.start(make_user_request([path], reference=truth, runs_axis=0))
        check_at_both_sizes(user, shape, with_gaps=True)


def test_the_convolution_opens_on_four_maps_and_the_terminals_words(open_window, cli):
    user = open_window(screen=SIZES[0])
    user.settle()
    titles = [panel.title.text() for panel in user.window.results.maps.panels if panel.isVisible()]
    assert titles == ["Result, run 8", "Error", "Run-to-run difference", "Precision-loss threshold"]
    assert user.headline.startswith("Rounding: 252 of 784")
    assert user.headline.partition(". ")[0] in cli("run convolution --backend cpu")[1]


def test_the_gallery_has_a_picture_of_each_example_and_opens_it(open_window):
    user = open_window("vector-add", runs=1)
    user.window.results.look({"modes": ("", "ULPs", "", "")})
    user.click(user.window.top_bar.examples)
    tiles = {tile.example.title: tile for tile in user.window.findChildren(Tile)}
    assert {"convolution", "matmul tail"} <= tiles.keys()
    assert all(tile.example.thumbnail.exists() and tile.example.line for tile in tiles.values())
    user.qtbot.keyClick(tiles["vector-add"], Qt.Key.Key_Return)
    frame = user.settle(complete=False)
    assert (frame.experiment.dtype, frame.maps[1].mode) == ("float16", "absolute")
    user.until(lambda: user.window.banner.badge.verdict == "Rounding")


@pytest.mark.parametrize("example", examples.built_in("cpu"), ids=lambda example: example.title)
def test_each_examples_kernel_has_core_lines(example):
    experiment = example.request.experiment
    files = workloads()[experiment.workload].source_files(experiment.strategy)
    assert 2 <= sum(len(core_lines(kernel_file(path))) for path in files) <= 6


def test_a_line_with_no_room_loses_whole_parts(qtbot, themed):
    qtbot.addWidget(line := ElidedLabel(parts_end="   ", more=""))
    line.setText("[1, 2]   value 1.5   error 0.25")
    line.resize(line.fontMetrics().horizontalAdvance("[1, 2]   value 1.5   error 0."), 20)
    assert line.fitted()[0] == "[1, 2]   value 1.5"


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("For raw binary, give --dtype and --shape.", "For raw binary, set “dtype” and “Shape”."),
        ("Give --decimal comma if it does.", "Set “Decimal” to comma if it does."),
        ("Leave --shape out.", "Clear “Shape”."),
        ("Declare it (--arithmetic tf32).", "Declare it (“Arithmetic” tf32)."),
        ("Press Watch, or give --watch, to see.", "Press Watch to see."),
        ("Give --python PATH.", "Set “Python”."),
        ("Write a plain PyTorch form and give --against.", "Write a plain PyTorch form and set “Against”."),
        ("Compile a--runs.cu without --use_fast_math.", "Compile a--runs.cu without --use_fast_math."),
    ],
)
def test_messages_name_controls(said, shown):
    assert naming_controls(said) == shown


def test_a_picture_keeps_square_cells_where_there_is_room_or_it_is_asked_to(open_window, tmp_path):
    for name in ("run", "truth"):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(len(name)).random((2, 32, 32, 4)))
    user = open_window(subject=make_user_request([str(tmp_path / "run.npy")], reference=str(tmp_path / "truth.npy")))
    for size, asked, square in ((SIZES[1], None, True), (SIZES[0], None, False), (SIZES[0], True, True)):
        user.window.resize(*size)
        user.window.results.look({"square": asked})
        user.settle()
        width, height = user.window.results.maps.first_heatmap.cell_pixels
        assert (width == pytest.approx(height, rel=0.02)) == square


def test_a_plot_that_has_no_room_does_not_open_for_one_frame(open_window):
    user, opened = open_window(runs=1, loops=1, screen=(1600, 900)), []
    user.settle()
    window = user.window
    window.state.frame_changed.connect(lambda frame: opened.append(window.results.drawer.is_open))
    stamp = next(example for example in examples.built_in("cpu") if example.title == "stamp")
    window.controller.open_example(examples.Example("", "", stamp.request.replace(runs=2)))
    user.settle(complete=False)
    assert window.results.axes.isVisible() and set(opened) == {False}
