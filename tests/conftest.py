import compileall
import importlib.util
import os
import sys
import types
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parent.parent
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run in parallel, and BLAS threads would spin against each other

# Test this checkout, whether or not it or another copy is installed.
sys.modules["ulpscope"] = types.ModuleType("ulpscope")
sys.modules["ulpscope"].__path__ = [str(ROOT)]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")

try:
    import PySide6.QtWidgets  # noqa: F401
except ImportError as error:
    NO_QT = f"Qt cannot be loaded, so the window's tests are left out: {error}"
    collect_ignore = ["gui"]
else:
    NO_QT = ""
    pytest_plugins = ["pytestqt.plugin"]


def pytest_configure(config):
    """The tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source again."""
    if not hasattr(config, "workerinput"):
        for folder in ("gpu", "gui"):
            compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_terminal_summary(terminalreporter):
    if NO_QT:
        terminalreporter.write_line(NO_QT, yellow=True)


def pytest_runtest_setup(item):
    from ulpscope.gpu.backends.probe import probe

    if item.get_closest_marker("gpu") and not probe().gpu:
        pytest.skip(f"needs a GPU. {probe().reason}")
    if item.get_closest_marker("nvrtc") and not importlib.util.find_spec("cuda"):
        pytest.skip("needs NVRTC; install the cuda12 or cuda13 extra")


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture
def cli(capsys):
    from ulpscope.main import main

    def call(line, *more):
        status = main([*line.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return call
