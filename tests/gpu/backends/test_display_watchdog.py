"""On a GPU that drives a display, launches are kept short, and the watchdog is named if it ends one."""

import numpy as np
import pytest

import lab
from ulpscope.gpu.backends.probe import probe
from ulpscope.gpu.checks.kernel.worker import _explain
from ulpscope.gpu.errors import DeviceError


def test_the_watchdog_is_named_in_place_of_a_trap():
    cupy = pytest.importorskip("cupy")
    from ulpscope.gpu.backends.device import _in_words

    said = []
    for status in (702, 719):  # cudaErrorLaunchTimeout and cudaErrorLaunchFailure
        with pytest.raises(DeviceError) as caught, _in_words():
            raise cupy.cuda.runtime.CUDARuntimeError(status)
        said.append(_explain(caught.value))
    assert [("display watchdog" in text, "a trap" in text) for text in said] == [(True, False), (False, True)]


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{"workload": "stamp", "dtype": "int32"}, {"image_size": 71, "loops": 3}])
def test_a_long_loop_is_cut_into_launches_that_give_the_same_sums(options, monkeypatch):
    gpu, names = probe().gpu, []
    whole = lab.completed(backend="cuda", runs=1, **options).outputs[0]
    monkeypatch.setattr(gpu, "has_watchdog", True)
    monkeypatch.setattr("ulpscope.gpu.backends.adders._TERMS_IN_A_SLICE", 160_000)
    monkeypatch.setattr("ulpscope.gpu.backends.on_device.exact._TERMS_VISITED", 10_000)
    launch = gpu.launch
    monkeypatch.setitem(
        vars(gpu), "launch", lambda source, name, *rest: (names.append(name), launch(source, name, *rest))
    )
    cut = lab.completed(backend="cuda", runs=1, **options).outputs[0]
    assert names.count("add_terms") > 10 and names.count("survey_terms") != 1
    assert np.array_equal(cut.latest_values(), whole.latest_values()) and cut.counts() == whole.counts()
