"""Calls the user's function in a process of its own, so that it can hang, crash or print with no harm done."""

import contextlib
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.sources.calls import Raised, Reply, Returned
from ulpscope.gpu.sources.values import Held
from ulpscope.gpu.wire import Decoder, WireError, own_command
from ulpscope.gpu.work import Progress, Work

_POLL_SECONDS = 0.02
_LEAST_IMPORT_SECONDS = 30  # importing a GPU library can take longer than a short limit meant for the calls
_MOST_BYTES = 2**32 - 1


def split_target(text: str) -> tuple[str, str] | None:
    """The file and the function of FILE.py:FUNCTION, or None for anything else."""
    match = re.fullmatch(r"(.+\.py):(\w+)", text)
    return (match[1], match[2]) if match else None


def _ending(status: int) -> str:
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


class Function:
    def __init__(self, target: str, timeout: float) -> None:
        if not (parts := split_target(target)):
            raise InputError(f"A function is named as FILE.py:FUNCTION, not {target!r}.")
        if not Path(parts[0]).is_file():
            raise InputError(f"{parts[0]} does not exist, or is not a file.")
        self._target, self._timeout, self._calls = target, timeout, 0
        self._loaded = self._asked = False
        self._replies: queue.SimpleQueue[Reply | None] = queue.SimpleQueue()
        self._process = subprocess.Popen(
            own_command("call", "--", *parts),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert self._process.stdout
        decoder = Decoder(Reply, _MOST_BYTES)
        with self._process.stdout as pipe, contextlib.suppress(WireError):
            while data := pipe.read(1 << 20):
                for reply in decoder.feed(data):
                    self._replies.put(reply)
        self._replies.put(None)

    def _reply(self, during: str, limit: float) -> Work[Reply]:
        deadline, looks_left = time.monotonic() + limit, 10
        while True:
            try:
                reply = self._replies.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if time.monotonic() > deadline:
                    raise RunError(f"Time-out: {self._target} took more than {limit:g} s {during}.") from None
                looks_left -= self._process.poll() is not None  # a process that it forked may hold the pipe open
                if looks_left:
                    yield Progress(f"Waiting for {self._target}", 0.0)
                    continue
                reply = None
            if isinstance(reply, Raised):
                raise RunError(f"{self._target} failed {during}. {reply.message}")
            if reply is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(1)
                raise RunError(
                    f"{self._target} crashed {during}: its process {_ending(self._process.returncode or 0)}."
                )
            return reply

    def call(self) -> Work[dict[str, Held]]:
        """If the work is dropped, the next call picks up the answer that was under way."""
        assert self._process.stdin
        if not self._loaded:
            yield from self._reply("while being imported", max(self._timeout, _LEAST_IMPORT_SECONDS))
            self._loaded = True
        if not self._asked:
            with contextlib.suppress(OSError):  # if it has died, the reply says how
                self._process.stdin.write(b".")
            self._asked = True
        reply = yield from self._reply(f"in run {self._calls + 1}", self._timeout)
        assert isinstance(reply, Returned)
        self._calls, self._asked = self._calls + 1, False
        return {
            name: Held(data.view(np.dtype(dtype)).reshape(shape))
            for name, (dtype, shape, data) in reply.outputs.items()
        }

    def close(self) -> None:
        assert self._process.stdin
        if self._process.stdin.closed:
            return
        with contextlib.suppress(OSError):
            if sys.platform != "win32":
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.stdin.close()
        self._process.wait()
        self._listener.join(1)
