"""The user's own work against a formula: drop targets, parameters, their sweep, many outputs, and the keyboard."""

import re

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QComboBox, QLineEdit, QSlider, QTabBar, QWidget

import lab
from driver import drop
from ulpscope.gpu.checks.validate import make_user_request
from ulpscope.gui.panels.parameter_sweep import decades_for, first_failure
from ulpscope.gui.widgets.plot import Plot

Key = Qt.Key
CASE = lab.DATA / "kernels" / "last-column-unwritten"
# It adds no more than 64 terms.
SCRIPT = """
import numpy as np

def inputs(terms=48, rows=200):
    return {"x": np.random.default_rng(0).uniform(1, 2, (rows, terms)).astype(np.float32)}

def formula(x):
    return x.sum(1)

def kernel(x):
    return x[:, :64].sum(1)
"""


def test_dropped_files_become_a_verdict_whose_finding_leads_to_its_region(open_window):
    user = open_window(runs=1, loops=1)
    drop(user.window, "run", CASE / "run0.safetensors")
    user.settle()
    assert user.headline.startswith("Cannot tell")
    drop(user.window, "formula", CASE / "case.py")
    assert user.settle().request.inputs.endswith("case.py:inputs")
    assert user.headline.startswith("Bug") and "last column" in user.headline
    user.press(Key.Key_E)
    user.settle()
    user.click(user.window.banner.evidence.names[0])
    assert user.window.results.maps.region.left() > 50 and user.window.results.maps.region.right() == 80


def test_parameters_are_controls_and_a_sweep_marks_the_first_failure(open_window, tmp_path):
    (path := tmp_path / "case.py").write_text(SCRIPT)
    given = {name: f"{path}:{name}" for name in ("formula", "inputs")}
    user = open_window(subject=make_user_request([f"{path}:kernel"], runs=1, **given))
    assert user.settle().report.fault is False
    fields, sweep = user.window.sidebar.user.parameters.fields, user.window.results.sweep
    assert {name: field.value() for name, field in fields.items()} == {"terms": "48", "rows": "200"}
    user.window.presenter.show_page("sweep")
    user.choose(sweep.name, "terms")
    for entry, text in ((sweep.low, "56"), (sweep.high, "80"), (sweep.count, "4")):
        user.type(entry, text)
    user.click(sweep.run)
    user.until(lambda: sweep.swept and sweep.swept.complete)
    assert [point.fails for point in sweep.swept.points] == [False, False, True, True]
    assert sweep.caption.text().startswith("It first fails at terms = 72.")
    user.choose(sweep.measure, "largest error")
    user.type(sweep.tolerance, "1e-9")
    assert sweep.caption.text() == "It first fails at terms = 56. The error is beyond the tolerance."
    user.type(fields["terms"], "72")
    user.settle()
    assert "last 8 of 72 terms" in user.headline and sweep.swept


def test_a_bug_that_needs_small_values_has_its_threshold_at_the_largest():
    cases = ([True, True, False], [False, True, True], [True, True, True], [False, True, False], [False], [])
    assert list(map(first_failure, cases)) == [1, 1, 0, 1, None, None]


def test_many_outputs_are_a_table_that_sorts(open_window, tmp_path):
    errors, ones = dict(zip("abcdef", (0, 0.25, 0, 2, 0.5, 0), strict=True)), np.ones((4, 4))
    np.savez(tmp_path / "truth.npz", **dict.fromkeys(errors, ones))
    np.savez(tmp_path / "run.npz", **{name: ones + error for name, error in errors.items()})
    user = open_window(subject=make_user_request([str(tmp_path / "run.npz")], reference=str(tmp_path / "truth.npz")))
    user.settle()
    table = user.window.sidebar.outputs
    assert table.height() > 0.85 * user.window.height()
    for _ in range(3):
        user.press(Key.Key_Y, Qt.KeyboardModifier.ControlModifier)
    assert [user.output_row(number)[0] for number in range(3)] == ["d", "e", "b"]
    table.selectRow(0)
    user.settle()
    user.press(Key.Key_Down, Qt.KeyboardModifier.ControlModifier)
    assert user.settle().output == "e"


def test_tab_reaches_every_control_and_enter_presses_a_button(open_window):
    user = open_window("stamp", grid=16, particles=50, runs=2)
    window, kinds = user.window, QAbstractButton | QComboBox | QLineEdit | QSlider | QTabBar | Plot

    def unreached():
        user.settle(complete=False)
        window.top_bar.examples.setFocus()
        reached = set()
        for _ in range(120):
            user.qtbot.keyClick(window.focusWidget(), Key.Key_Tab)
            reached.add(window.focusWidget())
        shown = [
            it for it in window.findChildren(QWidget) if isinstance(it, kinds) and it.isVisible() and it.isEnabled()
        ]
        assert len(shown) > 12
        return [it.accessibleName() for it in shown if not {it, it.parent()} & reached]

    user.settle()
    user.press(Key.Key_E)
    user.press(Key.Key_I)
    user.controls.more.button.setFocus()
    user.qtbot.keyClick(window.focusWidget(), Key.Key_Return)
    assert user.controls.seed.isVisible() and unreached() == []
    window.opener.open([str(CASE / "run0.safetensors")])
    assert unreached() == []


def open_script(open_window, path, **settings):
    path.write_text(SCRIPT)
    given = {name: f"{path}:{name}" for name in ("formula", "inputs")}
    user = open_window(runs=1, loops=1)
    user.window.controller.start(make_user_request([f"{path}:kernel"], runs=1, settings=settings, **given))
    return user


def shown_parameters(user):
    return {name: field.value() for name, field in user.window.sidebar.user.parameters.fields.items()}


def test_a_setting_goes_with_its_parameter(open_window, tmp_path):
    user = open_script(open_window, path := tmp_path / "case.py", terms="72", rows="10")
    assert user.settle().report.fault
    path.write_text(SCRIPT.replace("terms", "n"))
    user.until(lambda: user.headline.startswith("Rounding"))
    assert shown_parameters(user) == {"n": "48", "rows": "10"} and not user.problem
    path.write_text(SCRIPT.replace("terms=48, rows=200", "").replace("(rows, terms)", "(3, 80)"))
    user.until(lambda: user.headline.startswith("Bug"))
    assert shown_parameters(user) == {} and not user.problem


@pytest.mark.parametrize("settings", [{"typo": "3"}, {"terms": "many"}, {"terms": "-1"}])
def test_a_bad_setting_can_be_mended_in_the_window(open_window, tmp_path, settings):
    user = open_script(open_window, tmp_path / "case.py", **settings)
    user.until(lambda: user.problem)
    user.type(user.window.sidebar.user.parameters.fields["terms"], "20")
    assert user.settle().request.settings == (("terms", "20"),) and not user.problem


def test_the_source_is_numbered_and_shown_once_and_the_evidence_has_the_headlines_figure(open_window, tmp_path):
    user = open_script(open_window, tmp_path / "case.py")
    user.settle()
    user.press(Key.Key_E)
    user.window.presenter.show_page("source")
    user.settle()
    first, second = user.window.results.source.listings
    assert first.title.text() == "case.py:kernel and formula" and not second.isVisible()
    assert [number for number, _ in first.text.lines_in_view()][-1] == len(SCRIPT.splitlines())
    figure = re.search(r"an error of (\S+) in all", user.headline)[1]
    assert f"an error under {figure} in all elements would pass" in [
        it.text() for it in user.window.banner.evidence.texts
    ]


@pytest.mark.parametrize(("least", "most"), [(1, 1), (2e5, 3e42), (5e-324, 1e308)])
def test_a_sweeps_decades_are_evenly_spaced_around_its_errors(least, most):
    zero, *decades = decades_for(least, most)
    assert 2 <= len(decades) <= 10 and len(set(np.diff([zero, *decades]))) == 1
    assert decades[0] <= np.log10(least) <= np.log10(most) < decades[-1]


def test_a_dropped_run_is_judged_as_the_one_before(open_window, tmp_path):
    (tmp_path / "case.py").write_text(SCRIPT)
    x = np.random.default_rng(0).uniform(1, 2, (200, 48)).astype(np.float32)
    for name, array in {"bad": x[:, :40].sum(1), "good": x.sum(1), "x": x}.items():
        np.save(tmp_path / f"{name}.npy", array)
    user = open_window(runs=1, loops=1)
    for target, name in (("run", "bad.npy"), ("formula", "case.py")):
        drop(user.window, target, tmp_path / name)
        user.settle()
    assert user.headline.startswith("Bug")
    drop(user.window, "run", tmp_path / "good.npy")
    assert user.settle().report.fault is False
    user.window.opener.open_as("inputs", [str(tmp_path / "x.npy"), str(tmp_path / "good.npy")])
    assert "def inputs():" in user.problem


def test_a_varying_fault_opens_on_the_run_that_the_verdict_describes(open_window, tmp_path):
    (tmp_path / "f.py").write_text("formula = lambda x: 2 * x")
    np.save(tmp_path / "x.npy", x := np.random.default_rng(0).uniform(1, 2, 300).astype(np.float32))
    for run, error in enumerate((0.1, 0.9, 0.2, 0.1)):
        np.save(tmp_path / f"run{run}.npy", 2 * x + np.float32(error) * (np.arange(300) == 70 * run + 5))
    given = {"formula": f"{tmp_path}/f.py:formula", "inputs": f"{tmp_path}/x.npy"}
    user = open_window(subject=make_user_request([f"{tmp_path}/run*.npy"], **given))
    user.until(lambda: user.settle().run == 2)
    assert "75" in user.headline and user.settle().pinned.element == 75
    user.window.results.show_run(4)
    assert user.settle().run == 4


def test_a_fault_along_an_axis_of_many_slices_opens_across_that_axis(open_window, tmp_path):
    (tmp_path / "f.py").write_text("formula = lambda x: 2 * x")
    np.save(tmp_path / "x.npy", x := np.random.default_rng(0).uniform(1, 2, (4, 64, 5, 5)).astype(np.float32))
    np.save(tmp_path / "run.npy", 2 * x * (np.arange(64) < 48)[:, None, None])
    given = {"formula": f"{tmp_path}/f.py:formula", "inputs": f"{tmp_path}/x.npy"}
    user = open_window(subject=make_user_request([f"{tmp_path}/run.npy"], **given))
    user.until(lambda: 1 in user.settle().axes)
