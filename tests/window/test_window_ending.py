"""However the window is ended, and whatever it is doing, nothing of it is left."""

import os

import pytest

import lab
from processes import HANGING, end, family, posix, started, survivors
from ulpscope.gpu.inquiry import make_inquiry
from ulpscope.gpu.remote import Remote
from ulpscope.gui.window import Window

pytestmark = posix


@pytest.fixture(params=["function", "ssh"])
def job(request, tmp_path, monkeypatch):
    """One that hangs. This ssh is like one that is still trying to connect through a jump host."""
    (tmp_path / "own.py").write_text(HANGING)
    (tmp_path / "ssh").write_text("#!/bin/sh\nsleep 100 &\nsleep 0.1\ntouch pids\nwait")
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_signals(tmp_path, job, ending):
    words = ["own.py:hang"] if job == "function" else ["--remote", "stand-in"]
    with started(tmp_path, "view", *words, until=lambda _: (tmp_path / "pids").exists()) as process:
        end(process, tmp_path, ending)


def test_closing(qtbot, themed, tmp_path, job):
    before = family(os.getpid(), tmp_path)
    if job == "function":
        window = Window(make_inquiry(["own.py:hang"]), live=False)
    else:
        window = Window(lab.request(), live=False, remote=Remote("stand-in"))
    qtbot.addWidget(window)
    window.show()
    qtbot.waitUntil((tmp_path / "pids").exists, timeout=60_000)
    added = [process for process in family(os.getpid(), tmp_path) if process not in before]
    window.close()
    assert len(added) > 2 and survivors(added) == []
