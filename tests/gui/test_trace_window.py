"""A traced model in the window: its tree and plots, opening a step, its script, and its recording."""

import runpy
import zipfile
from pathlib import Path

import pytest
from PySide6.QtCore import QPointF, Qt

import lab
from driver import LEFT
from ulpscope.gpu.checks.trace.report import percent
from ulpscope.gpu.request import RecordingRequest, TraceRequest
from ulpscope.gui.panels.trace_tree import OWN

pytest.importorskip("torch")
MODEL = Path(lab.__file__).with_name("tiny_model.py")


def click_plot(driver, plot, number):
    place = plot.getViewBox().mapViewToScene(QPointF(number, sum(plot.viewRange()[1]) / 2))
    driver.qtbot.mouseClick(plot.viewport(), LEFT, pos=plot.mapFromScene(place))


def test_steps_are_sorted_opened_and_saved(open_window, tmp_path, monkeypatch):
    driver = open_window(subject=TraceRequest(f"{MODEL}:wrong_epsilon", against=f"{MODEL}:trusted", runs=3))
    window, frame = driver.window, driver.settle()
    page, steps, fault = window.results.steps, frame.steps.steps, frame.steps.first_fault
    tree = page.tree
    driver.until(page.isVisible)
    assert frame.output == f"step {fault}" and driver.headline.startswith("Bug: step") and tree.isVisible()
    assert "blocks.1.norm" in driver.headline and tree.currentItem().text(0) == "norm: native_layer_norm"
    assert page.errors.faults.getData()[0].tolist() == [fault] and page.positions.image.image.shape == (len(steps), 64)

    heading = QPointF(tree.header().sectionViewportPosition(OWN) + 20, 8).toPoint()
    driver.qtbot.mouseClick(tree.header().viewport(), LEFT, pos=heading)
    assert tree.topLevelItem(0).child(0).child(0) is tree.rows[fault]

    for plot, number in ((page.errors, 2), (page.positions, fault + 9)):
        click_plot(driver, plot, number)
        frame = driver.settle()
        assert (frame.output, list(frame.shape)) == (f"step {number}", steps[number].shape)
        assert tree.currentItem() is tree.rows[number] and "blocks.1.norm" in driver.headline
        assert "eps is 0.1" in window.banner.advice.text() and "eps is 0.1" not in window.banner.notes.text()
    driver.press(Qt.Key.Key_E)
    evidence = window.banner.evidence
    facts = {name.text(): text.text() for name, text in zip(evidence.names, evidence.texts, strict=True)}
    assert facts["Figures of"].startswith(f"step {fault + 9}") and "Right" not in facts
    driver.press(Qt.Key.Key_E)
    assert tree.rows[fault].text(2) == percent(steps[fault].error)
    page.errors.zoom_by((4, 1))
    assert page.positions.zoom[0] == page.errors.zoom[0]
    tree.scrollToItem(tree.rows[fault])
    driver.qtbot.mouseClick(tree.viewport(), LEFT, pos=tree.visualItemRect(tree.rows[fault]).center())
    assert driver.settle().report.outputs[f"step {fault}"].wrong > 0 and "eps is 0.1" in page.caption.text()

    monkeypatch.setattr("ulpscope.gui.files.saver.ask_where_to_save", lambda *asked: tmp_path / asked[2].name)
    driver.click(page.save)
    driver.until(lambda: list(tmp_path.glob("*.zip")) and not window.saver.busy)
    with zipfile.ZipFile(next(tmp_path.glob("*.zip"))) as archive:
        archive.extractall(tmp_path)
    script = runpy.run_path(str(tmp_path / "step.py"))
    assert script["rerun"]().equal(script["result"]())
    assert not script["formula"](**script["inputs"]()).allclose(script["result"](), rtol=0.02)

    driver.press(Qt.Key.Key_S, Qt.KeyboardModifier.ControlModifier)
    driver.until(lambda: list(tmp_path.glob("*.ulp")) and not window.saver.busy)
    window.controller.start(RecordingRequest(str(next(tmp_path.glob("*.ulp")))))
    assert driver.settle().steps.steps == steps and not page.save.isEnabled()
    page.errors.show_whole()
    click_plot(driver, page.errors, 2)
    assert driver.settle().output == f"step {fault}" and "which alone was saved. Step 2:" in page.caption.text()

    window.controller.show_example(lab.request())
    driver.settle()
    assert not (tree.isVisible() or page.isVisible() or tree.rows)


def test_the_trusted_side_is_chosen_in_the_window(open_window):
    driver = open_window(subject=TraceRequest(f"{MODEL}:wrong_epsilon", runs=2))
    panel = driver.window.sidebar.user
    assert driver.settle().steps.first_fault is None
    panel.against.set_value(f"{MODEL}:trusted")
    panel.against.edited.emit()
    assert driver.settle().steps.first_fault is not None and "blocks.1.norm" in driver.headline
    assert panel.against.isVisibleTo(panel) and not panel.formula.isVisibleTo(panel)
