"""Starts ulpscope as a terminal would, and sees that all it started has ended."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

import lab

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# It hangs with the interpreter's lock held, after starting a child, a child in a session of its own, and an orphan.
HANGING = """
import os, pathlib, subprocess, sys

def hang():
    sleep = [sys.executable, "-S", "-c", "import time; time.sleep(100)"]
    pids = [subprocess.Popen(sleep, start_new_session=apart).pid for apart in (False, True)]
    adopt = f"import subprocess as s; print(s.Popen({sleep}, stdout=s.DEVNULL).pid)"
    pids.append(int(subprocess.check_output([sys.executable, "-S", "-c", adopt])))
    pathlib.Path("draft").write_text(" ".join(map(str, pids)))
    os.rename("draft", "pids")
    sum(range(10**11))
"""
ENDINGS = {
    "ctrl-c": lambda pid: os.killpg(pid, signal.SIGINT),
    "terminate": lambda pid: os.kill(pid, signal.SIGTERM),
    "kill": lambda pid: os.kill(pid, signal.SIGKILL),
}


def _alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def family(pid, folder):
    """With those that `HANGING` started in the folder."""
    started = (folder / "pids").read_text().split() if (folder / "pids").exists() else []
    return [head := psutil.Process(pid), *head.children(recursive=True), *map(psutil.Process, map(int, started))]


def survivors(processes):
    """Their jobs would all take far longer than this waits. Any that are left are killed."""
    deadline = time.monotonic() + 5
    while (left := list(filter(_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.01)
    names = [process.cmdline() for process in left]
    for process in left:
        process.kill()
    return names


@contextmanager
def started(folder, *words, until):
    """Gives the process once `until` holds of it. Its standard error goes to `folder/errors`."""
    command = [sys.executable, lab.MAIN, *map(str, words)]
    with (
        (folder / "errors").open("w") as errors,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors, process_group=0) as process,
    ):
        try:
            while not until(psutil.Process(process.pid)):
                assert process.poll() is None, (folder / "errors").read_text()
                time.sleep(0.005)
            yield process
        finally:
            process.kill()


def end(process, folder, ending):
    everyone = family(process.pid, folder)
    ENDINGS[ending](process.pid)
    assert survivors(everyone) == []
    assert (folder / "errors").read_text() == ""
    return process.wait()
