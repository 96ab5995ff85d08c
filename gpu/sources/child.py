"""A disposable process for the user's code, so that it can hang, crash or print with no harm done."""

import contextlib
import faulthandler
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ulpscope.gpu.errors import RunError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.tether import Tether, end_family
from ulpscope.gpu.wire import Decoder, WireError, encode, own_command, private_output
from ulpscope.gpu.work import Progress, Work

_POLL_SECONDS = 0.02
_MOST_BYTES = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Packed:
    """An array of any dtype, in a message."""

    dtype: str
    shape: tuple[int, ...]
    data: Array

    @classmethod
    def of(cls, array: Array) -> "Packed":
        return cls(array.dtype.name, array.shape, array.ravel().view(np.uint8))

    @property
    def array(self) -> Array:
        return self.data.view(np.dtype(self.dtype)).reshape(self.shape)


@dataclass(frozen=True)
class Raised:
    """The child's last word."""

    message: str


def _ending(status: int) -> str:
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


class Child:
    """The parent's end. Every request gets one reply, in order."""

    def __init__(self, command: str, title: str, replies: Any) -> None:
        self._title = title
        self._asked = 0
        self._replies: dict[int, Any] = {}
        self._arrived = threading.Event()
        self._last_word: Raised | None = None
        self._process = subprocess.Popen(
            own_command(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        self._tether = Tether(self._process.pid)
        self._listener = threading.Thread(
            target=self._listen, args=(Decoder(replies | Raised, _MOST_BYTES),), daemon=True
        )
        self._listener.start()

    def _listen(self, decoder: Decoder) -> None:
        assert self._process.stdout
        number = 0
        with self._process.stdout as pipe, contextlib.suppress(WireError):
            try:
                while data := pipe.read(1 << 20):
                    for reply in decoder.feed(data):
                        if isinstance(reply, Raised):
                            self._last_word = reply
                        else:
                            self._replies[number], number = reply, number + 1
                        self._arrived.set()
            except MemoryError:
                self._last_word = Raised("What it returned does not fit in memory.")

    def ask(self, request: object, during: str, limit: float) -> Work[Any]:
        assert self._process.stdin
        number, self._asked = self._asked, self._asked + 1
        with contextlib.suppress(OSError, ValueError):  # if it has died, what follows says how
            data = memoryview(encode(request))
            while data:
                data = data[self._process.stdin.write(data) :]
        deadline = time.monotonic() + limit
        while number not in self._replies:
            if self._process.poll() is not None or self._last_word:
                self._listener.join(1)  # not for ever, as a process that it forked may hold the pipe open
                if number in self._replies:
                    break
                if self._last_word:
                    raise RunError(f"{self._title} failed {during}. {self._last_word.message}")
                raise RunError(f"{self._title} crashed {during}: its process {_ending(self._process.returncode)}.")
            if time.monotonic() > deadline:
                raise RunError(f"Time-out: {self._title} took more than {limit:g} s {during}.")
            if not self._arrived.wait(_POLL_SECONDS):
                yield Progress(f"Waiting for {self._title}", 0.0)
            self._arrived.clear()
        return self._replies.pop(number)

    def close(self) -> None:
        assert self._process.stdin
        if self._process.stdin.closed:
            return
        self._tether.end()
        self._process.stdin.close()
        self._process.wait()
        self._listener.join(1)


def _end() -> NoReturn:
    end_family(os.getpid())
    os._exit(0)


def serve_parent(requests: Any, answer: Callable[[Any], object], explain: Callable[[BaseException], str]) -> NoReturn:
    """The child's end. It ends at the first failure, or when its parent does."""
    faulthandler.enable()
    output, source = private_output(), os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: queue.SimpleQueue[object] = queue.SimpleQueue()

    def listen() -> None:
        decoder = Decoder(requests)
        with contextlib.suppress(OSError, WireError):
            while data := os.read(source, 1 << 16):
                for request in decoder.feed(data):
                    inbox.put(request)
        _end()

    def send(reply: object) -> None:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        output.write(encode(reply))
        output.flush()

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            send(answer(inbox.get()))
    except BaseException as error:
        send(Raised(explain(error)))
    _end()
