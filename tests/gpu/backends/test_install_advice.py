"""What a user is told to install, on stand-ins for drivers, cards and environments."""

import sys
import tomllib
import types

import pytest

import lab
from ulpscope.gpu.backends import install_advice, probe
from ulpscope.gpu.errors import DeviceError, InputError

TORCH_12 = 'nvidia-cuda-runtime-cu12==12.8.90; platform_system == "Linux"\ncuda-bindings==12.9.4'
TORCH_13 = "cuda-toolkit[cublas,cudart,nvrtc]==13.0.2\ncuda-bindings<14,>=13.0.3"
TOO_OLD = DeviceError("CUDA failed: CUDA driver version is insufficient for CUDA runtime version.")
NO_TARGET = DeviceError("NVRTC could not compile: invalid value for --gpu-architecture (-arch)")


@pytest.fixture
def reason(monkeypatch):
    def on(driver, card, cupy=(), torch=None, error=None):
        def device():
            raise error

        installed = {"torch": torch} | {f"cupy-cuda{major}x": "" for major in cupy}
        monkeypatch.setattr(install_advice, "_requirements", installed.get)
        monkeypatch.setattr(probe, "driver_version", lambda: driver)
        monkeypatch.setattr(probe, "compute_capability", lambda: card)
        monkeypatch.setattr(probe, "_create_context", lambda: None)
        monkeypatch.setattr(probe.importlib.util, "find_spec", lambda name: cupy or None)
        monkeypatch.setitem(sys.modules, "ulpscope.gpu.backends.device", types.SimpleNamespace(Device=device))
        monkeypatch.setattr(probe, "probe", probe._probe.__wrapped__)
        with pytest.raises(InputError, match="cuda back end is not available"):
            probe.choose_backend("cuda")
        assert probe.choose_backend("auto").name == "cpu"
        return probe.choose_backend("auto").reason

    return on


@pytest.mark.parametrize(
    ("driver", "card", "torch", "major"),
    [
        (13000, 90, None, 13),
        (14000, 75, None, 13),
        (13000, None, None, 13),
        (12080, 86, None, 12),
        (13000, 70, None, 12),
        (13000, 61, "sympy", 12),
        (13000, 89, TORCH_12, 12),
        (13000, 89, TORCH_13, 13),
    ],
)
def test_the_extra_fits_the_driver_the_card_and_pytorch(reason, driver, card, torch, major):
    said = reason(driver, card, torch=torch)
    assert f'-m pip install "cupy-cuda{major}x>=14"' in said and "uninstall" not in said


@pytest.mark.parametrize(
    ("machine", "phrases"),
    [
        ((None, None), ["No NVIDIA driver"]),
        ((11040, 80), ["only CUDA 11; update it"]),
        ((12040, 52), ["sm_52", "needs sm_60"]),
        ((12040, 86, [13], None, TOO_OLD), ["only CUDA 12.4", "uninstall -y cupy-cuda13x", '"cupy-cuda12x']),
        ((13000, 70, [13], None, NO_TARGET), ["no target for this card, which is sm_70", '"cupy-cuda12x']),
        ((12040, 86, [13], TORCH_13, TOO_OLD), ["PyTorch's build for CUDA 12"]),
        ((13000, 90, [12, 13], None, ImportError("x")), ["both", "uninstall -y cupy-cuda12x cupy-cuda13x"]),
        ((12080, 120, [12], None, NO_TARGET), ["NVRTC is too old", ">=12.8"]),
        ((13000, 90, [12], None, OSError("no libnvrtc")), ["(no libnvrtc)", 'install "cupy-cuda12x']),
    ],
)
def test_an_unfit_install_is_named(reason, machine, phrases):
    said = reason(*machine)
    assert [phrase for phrase in phrases if phrase not in said] == []


def test_no_install_is_advised_for_another_fault(reason):
    assert reason(13000, 90, [13], None, DeviceError("It is busy.")) == "The GPU cannot be used. It is busy."


def test_the_advised_packages_are_the_extras():
    project = tomllib.loads((lab.MAIN.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for major, packages in install_advice.PACKAGES.items():
        assert tuple(each.partition(";")[0] for each in project["optional-dependencies"][f"cuda{major}"]) == packages


@pytest.mark.gpu
def test_the_driver_names_the_same_card_as_cupy():
    assert f"sm_{probe.compute_capability()}" == probe.probe().gpu.architecture
