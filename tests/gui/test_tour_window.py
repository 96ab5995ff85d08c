"""Tours in the window."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import Qt

import lab
from ulpscope.gpu.analysis.maps.heatmap import SHADES
from ulpscope.gpu.app.tour.script import BUILT_IN, read_tour
from ulpscope.gpu.backends.probe import probe
from ulpscope.gpu.request import RecordingRequest

Key, CONTROL, SHIFT = Qt.Key, Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
RELEASED = lab.DATA / "tour-1" / "tour.toml"  # as the first release shipped it. It is never written again
without_gpu = pytest.mark.skipif(bool(probe().gpu), reason="recordings are shown only where there is no GPU")


def words(user):
    """The caption, once the step has arrived and has its findings."""
    window = user.window
    user.until(lambda: window.tour.settled and window.state.frame.number == window.engine.number)
    user.until(lambda: (frame := window.state.frame).report.recorded or frame.report.outputs[frame.output].runs >= 8)
    user.until(lambda: window.state.frame.report.outputs[window.state.frame.output].findings)
    user.until(lambda: "…" not in window.tour.caption.headline.text() + window.tour.caption.text.text())
    return window.tour.caption.headline.text(), window.tour.caption.text.text()


def own_tour(user, path, steps):
    path.write_text(f"tour = 1\n{steps}")
    user.window.opener.open([str(path)])


def give(user, path):
    """Each scene of a tour in turn with its caption, as a clicker would bring them."""
    window = user.window
    window.tour.open(path)
    for step in read_tour(path).steps:
        for scene in filter(None, (step.scene, step.then)):
            if scene is step.then:
                user.press(Key.Key_PageDown)
            said, fixed = " ".join(words(user)), max(scene.text.replace("}", "{").split("{")[::2], key=len)
            assert fixed in said and window.tour.caption.text.fitted_font().pixelSize() >= 18
            user.until(
                lambda scene=scene: all(window.state.frame.maps[n].mode == scene.modes[n] for n in scene.focus.maps)
            )
            yield scene, said
        user.press(Key.Key_PageDown, SHIFT)


@pytest.mark.parametrize(
    "source", ["cpu", pytest.param("auto", marks=without_gpu), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_every_step_of_the_tour_holds_and_has_something_to_see(open_window, source):
    user = open_window(backend=source, screen=(1280, 720), loops=1)
    window, sides, said = user.window, user.window.tour.sides, []
    for scene, caption in give(user, BUILT_IN):
        said.append(caption)
        frames = [window.state.frame, *[sides.left_frame] * bool(scene.beside)]
        assert not window.sidebar.isVisible() and sides.left.isVisible() == bool(scene.beside)
        for frame, wanted in zip(frames, (scene, scene.beside), strict=False):
            saved = isinstance(wanted.request, RecordingRequest)
            assert frame.report.recorded == (saved or source == "auto")
            assert saved or frame.experiment == wanted.request.experiment
            assert saved or source == "cuda" or frame.report.device.startswith("CPU" if source == "cpu" else "NVIDIA")
            assert frame.report.label in window.tour.footer.device.text()
            for place in scene.focus.maps:
                shown = frame.maps[place]
                assert shown.mode == scene.modes[place] and np.mean(shown.shades < SHADES) > 0.4, caption
        if scene.span:
            assert len({frame.maps[scene.focus.maps[0]].scale for frame in frames}) == 1, caption
    assert said[2].startswith("Exact up to 701 loops") and len(read_tour(BUILT_IN).steps) <= 10
    assert ("CPU model time" in said[-3]) == (source == "cpu")


@without_gpu
def test_the_tour_of_the_first_release_plays_from_its_recordings(open_window):
    user, said = open_window(backend="auto", screen=(1280, 720), loops=1), []
    for scene, caption in give(user, RELEASED):
        said.append(caption)
        assert user.window.state.frame.experiment == scene.request.experiment
        assert user.window.tour.footer.device.text() == "NVIDIA H200, recorded"
    assert len(said) == 17 and "252 of 784" in said[0] and "376,476,457,878" in said[1]


def test_two_sides_part_when_they_no_longer_compare(open_window, tmp_path):
    user = open_window(loops=1)
    tour = user.window.tour
    own_tour(
        user,
        tmp_path / "mine.toml",
        '[[step]]\nheadline = "{wrong beside}, then {wrong}"\nloops = 702\nstrategy = "exact"\nshow = ["ULPs"]\n'
        'scale = [0.1, 50]\nbeside = { title = "<b>{loops}", strategy = "atomic" }\n',
    )
    for leave in (lambda: user.press(Key.Key_2, CONTROL), lambda: user.press(Key.Key_BracketRight)):
        assert words(user)[0] == "1, then 0" and tour.sides.left.isVisible()
        headings = [
            (side.badge.verdict, side.title.text()) for side in (tour.sides.left_heading, tour.sides.right_heading)
        ]
        assert headings == [("Rounding", "<b>702"), ("Exact", "After")]
        assert tour.footer.device.text() == "CPU, simulated order  |  CPU"
        assert tour.sides.left_frame.maps[1].scale.high == user.settle().maps[1].scale.high == 50
        leave()
        user.until(lambda: not tour.sides.left.isVisible() and tour.caption.badge.verdict == "Exact")
        assert user.settle().view.span is None and tour.footer.device.text() == "CPU"
        user.press(Key.Key_Backspace)
    words(user)
    user.press(Key.Key_Q)
    assert not tour.sides.left.isVisible() and user.settle().view.span is None


def test_saved_results_that_are_missing_are_named(open_window, tmp_path):
    shutil.copy(BUILT_IN.with_name("product.ulp"), tmp_path)
    user = open_window(loops=1)
    own_tour(
        user,
        tmp_path / "mine.toml",
        '[[step]]\nheadline = "Both"\nsaved = "product.ulp"\nshow = ["error"]\nbeside = { saved = "gone.ulp" }\n'
        '[[step]]\nheadline = "Gone"\nsaved = "gone.ulp"\n[[step]]\nheadline = "Last"\nloops = 2\n',
    )
    assert words(user)[0] == user.window.state.frame.report.outputs["result"].sentence
    assert not user.window.tour.sides.left.isVisible()
    user.press(Key.Key_Right)
    user.until(lambda: "gone.ulp does not exist" in user.problem)
    assert user.window.tour.caption.headline.text() != "Gone"
    user.press(Key.Key_Right)
    assert words(user)[0] == "Last" and not user.problem


@without_gpu
def test_a_control_moves_from_the_recording_to_the_model_and_the_caption_follows(open_window):
    user = open_window(backend="auto")
    device = user.window.tour.footer.device
    user.window.tour.open(RELEASED)
    assert "252 of 784" in words(user)[1] and device.text().endswith(", recorded")
    user.type(user.controls.loops.entry, "702")
    assert "At 702 loops, that leaves 1 of 784" in words(user)[1] and device.text() == "CPU, simulated order"
    user.choose(user.controls.dtype, "float64")
    assert words(user)[0] == user.window.state.frame.report.outputs["result"].sentence
    assert user.window.tour.caption.badge.verdict == "Exact"
    user.press(Key.Key_Backspace)
    assert "252 of 784" in words(user)[1] and device.text().endswith(", recorded")
    user.press(Key.Key_Q)
    assert user.window.banner.isVisible() and all(user.heatmap(n).isVisible() for n in range(4))


@without_gpu
def test_an_unfit_recording_gives_way_to_the_model(open_window, tmp_path):
    shutil.copy(RELEASED.with_name("front.ulp"), tmp_path / "other.ulp")
    (tmp_path / "damaged.ulp").write_bytes(RELEASED.with_name("front.ulp").read_bytes()[:900])
    user = open_window(backend="auto")
    step = '[[step]]\nheadline = "{{wrong}} wrong"\nloops = 702\nrecording = "{}.ulp"\n'
    own_tour(user, tmp_path / "mine.toml", "".join(map(step.format, ("other", "damaged", "absent"))))
    for _ in range(3):
        assert words(user)[0] == "1 wrong" and not user.window.state.frame.report.recorded and not user.problem
        user.press(Key.Key_Right)


def test_your_own_tour(open_window, tmp_path):
    user = open_window()
    own_tour(user, tmp_path / "bad.toml", '[[step]]\nheadline = "{nope}"')
    assert "step 1: A caption cannot hold {nope}" in user.problem and not user.window.tour.tour
    own_tour(
        user,
        tmp_path / "mine.toml",
        '[[step]]\nheadline = "<b>{{{wrong}}}</b>"\nloops = 700\nsweep = [700, 703]\n'
        '[[step]]\nheadline = "It stalls"\nfinding = "stalled"\n'
        '[[step]]\nheadline = "It stalls at {stall}"\nstrategy = "exact"\n',
    )
    assert words(user)[0] == "<b>{0}</b>"
    swept = []
    user.window.state.frame_changed.connect(lambda frame: swept.append(frame.experiment.loops))
    user.press(Key.Key_Return)
    user.until(lambda: not user.window.sweeper.task.running)
    assert list(dict.fromkeys(swept))[-3:] == [701, 702, 703] and words(user)[0] != "<b>{0}</b>"
    for finding in ("Rounding", "Exact"):  # in place of captions that would be false
        user.press(Key.Key_Right)
        assert words(user)[0] == user.window.state.frame.report.outputs["result"].sentence
        assert user.window.tour.caption.badge.verdict == finding
    user.press(Key.Key_Home)
    assert words(user)[0] == "<b>{0}</b>"


def test_the_opening_step_keeps_its_verdicts_until_enter(open_window):
    user = open_window(loops=1)
    tour = user.window.tour
    tour.open(BUILT_IN)
    badges = tour.sides.left_heading.badge, tour.sides.right_heading.badge, tour.caption.badge
    assert "One is a bug" in words(user)[0] and [badge.verdict for badge in badges] == ["", "", ""]
    user.press(Key.Key_Return)
    assert "last 8" in words(user)[0] and [badge.verdict for badge in badges] == ["Rounding", "Bug", ""]


def test_two_buttons_reach_every_try(open_window, tmp_path):
    user = open_window(loops=10)
    user.window.results.drawer.open("distribution")
    own_tour(
        user,
        tmp_path / "mine.toml",
        '[[step]]\nheadline = "a"\nloops = 1\nshow = ["curve"]\n[step.then]\nheadline = "b"\nloops = 2\n'
        '[[step]]\nheadline = "c {loops}"\nloops = 3\nsweep = [4, 5]\nshow = ["curve"]\n'
        '[[step]]\nheadline = "d"\nloops = 6\nshow = ["curve"]\n',
    )
    on, back = Key.Key_PageDown, Key.Key_PageUp
    for key, headline in ((on, "b"), (back, "a"), (on, "b"), (on, "c 3"), (on, "c 5"), (on, "d"), (back, "c 3")):
        user.press(key)
        user.until(lambda: not user.window.sweeper.task.running)
        assert words(user)[0] == headline
    user.press(Key.Key_Q)
    assert user.window.results.drawer.chosen == "distribution"


@without_gpu
def test_an_engine_that_dies_does_not_spoil_a_recording(open_window):
    user = open_window(backend="auto")
    user.window.tour.open(RELEASED)
    user.window.engine.process.kill()
    assert "252 of 784" in words(user)[1] and user.window.state.frame.report.recorded
