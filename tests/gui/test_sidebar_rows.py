"""The side panel's rows, which are used again when the parameters change."""

from PySide6.QtWidgets import QLabel

from ulpscope.gpu.checks.validate import parameters_for
from ulpscope.gui import examples
from ulpscope.gui.sidebar.input_parameters import InputParameters


def test_a_parameters_row_keeps_nothing_of_the_one_before(open_window):
    user = open_window(runs=1, loops=1)
    controls, listed = user.controls, examples.built_in("cpu")
    for example in [*listed, *reversed(listed)]:
        experiment = example.request.experiment
        controls.show_experiment(experiment, example.title)
        known = parameters_for(experiment.workload, experiment.strategy, None)
        named = {
            name.text()
            for name in controls.findChildren(QLabel)
            if name.property("role") == "field" and not name.isHidden()
        }
        wanted = {it.label for it in known.values() if it.applies(experiment.settings)}
        assert named - {"dtype", "Strategy", "Terms", "Launches", "Seed", "Runs"} == wanted
        assert controls.experiment() == experiment


def test_typing_does_not_go_on_in_a_row_that_another_parameter_has_taken(qtbot, themed):
    qtbot.addWidget(panel := InputParameters())
    panel.show_values({"n": 64})
    panel.activateWindow()
    (entry := panel.fields["n"]).setFocus()
    qtbot.waitUntil(entry.hasFocus)
    qtbot.keyClicks(entry, "9")
    panel.show_values({"causal": True, "seed": 7, "n": 64})
    assert not any(field.hasFocus() for field in panel.fields.values())
    assert panel.settings({}) == {}
