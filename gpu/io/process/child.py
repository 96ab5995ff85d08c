"""A disposable process for the user's code, so that it can hang, crash or print with no harm done."""

import contextlib
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, NoReturn

from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.formats import FORMATS
from ulpscope.gpu.io.process import worker
from ulpscope.gpu.io.process.interpreter import activated, find_python
from ulpscope.gpu.io.process.messages import Decoder, WireError, encode, own_command
from ulpscope.gpu.io.process.watchdog import Watchdog
from ulpscope.gpu.io.process.worker import Message, Parent, Raised, read_messages, write_message
from ulpscope.gpu.progress import Progress, Work
from ulpscope.gpu.request import Tagged, split_target

_POLL_SECONDS = 0.02
_MOST_BYTES = 2**32 - 1
_LEAST_IMPORT_SECONDS = 30  # importing a GPU library can take longer than a short limit meant for the calls


class _Failed(Tagged, frozen=True):
    message: str


def _read_typed(union: Any, stream: BufferedReader) -> Iterator[Any]:
    decoder = Decoder(union | _Failed, _MOST_BYTES, FORMATS)
    while data := stream.read1(1 << 20):
        yield from (Raised(each.message) if isinstance(each, _Failed) else each for each in decoder.feed(data))


def _write_typed(stream: IO[bytes], message: object) -> None:
    stream.write(encode(message))
    stream.flush()


def _ending(status: int) -> str:
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


class _Listener(threading.Thread):
    """Gathers the replies by their numbers."""

    def __init__(self, pipe: BufferedReader, read: Callable[[BufferedReader], Iterator[Any]]) -> None:
        super().__init__(daemon=True)
        self._pipe, self._read = pipe, read
        self.replies: dict[int, Any] = {}
        self.arrived = threading.Event()
        self.progress: Progress | None = None
        self.failure: Raised | None = None

    def run(self) -> None:
        number = 0
        with self._pipe, contextlib.suppress(WireError):
            try:
                for message in self._read(self._pipe):
                    if isinstance(message, Raised):
                        self.failure = message
                    elif isinstance(message, Progress):
                        self.progress = message
                    else:
                        self.replies[number], number = message, number + 1
                    self.arrived.set()
            except MemoryError:
                self.failure = Raised("What it returned does not fit in memory.")


def _close(process: "subprocess.Popen[bytes]", watchdog: Watchdog) -> None:
    assert process.stdin
    watchdog.end()
    with contextlib.suppress(OSError):  # a request may be left unsent
        process.stdin.close()
    process.wait()


class _Process:
    """The parent's end. Every request gets one reply, in order. A failure, closing it or dropping it ends the child."""

    def __init__(
        self,
        command: list[str],
        title: str,
        read: Callable[[BufferedReader], Iterator[Any]],
        write: Callable[[IO[bytes], Any], None],
        variables: dict[str, str] | None = None,
    ) -> None:
        self._title, self._write, self._asked = title, write, 0
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, start_new_session=True
        )
        self._ending = weakref.finalize(self, _close, self._process, Watchdog(self._process.pid))
        assert isinstance(self._process.stdout, BufferedReader)
        self._listener = _Listener(self._process.stdout, read)
        self._listener.start()

    def _ask(self, request: object, during: str, limit: float, part: str = "") -> Work[Any]:
        """`limit` is in seconds without a reply or any progress. `during` completes "It failed ...".

        `part` names the code that does this work, if that is not what the title names. It is blamed only for its own
        exceptions.
        """
        title = part or self._title
        assert self._process.stdin
        number, self._asked = self._asked, self._asked + 1
        heard, seen = self._listener, self._listener.progress
        if self._ending.alive:
            with contextlib.suppress(OSError):  # if it has died, what follows says how
                self._write(self._process.stdin, request)
        shown, deadline = Progress(f"Waiting for {title}", 0.0), time.monotonic() + limit
        while number not in heard.replies:
            if self._process.poll() is not None or heard.failure:
                self.close()
                if number in heard.replies:
                    break
                if heard.failure and part and not heard.failure.is_exception:
                    raise RunError(heard.failure.message)
                if heard.failure:
                    raise RunError(f"{title} failed {during}. {heard.failure.message}")
                raise RunError(f"{title} crashed {during}: its process {_ending(self._process.returncode)}.")
            if (latest := heard.progress) and latest is not seen:
                shown, seen, deadline = latest, latest, time.monotonic() + limit
                yield shown
            elif time.monotonic() > deadline:
                raise RunError(f"Time-out: {title} took more than {limit:g} s {during}.")
            elif not heard.arrived.wait(_POLL_SECONDS):
                yield shown
            heard.arrived.clear()
        return heard.replies.pop(number)

    def close(self) -> None:
        self._ending()
        self._listener.join(1)  # not for ever, as a process that it forked may hold the pipe open


class Child(_Process):
    """A command of ulpscope's own that calls `serve_parent`. Its messages are typed."""

    def __init__(self, command: str, title: str, replies: Any) -> None:
        super().__init__(own_command(command), title, partial(_read_typed, replies), _write_typed)

    ask = _Process._ask


def serve_parent(requests: Any, answer: Callable[[Any], object], explain: Callable[[BaseException], str]) -> NoReturn:
    Parent(partial(_read_typed, requests), _write_typed).serve(answer, lambda error: _Failed(explain(error)))


def require_target(target: str) -> None:
    if not (parts := split_target(target)):
        raise InputError(f"A function is named as FILE.py:FUNCTION, not {target!r}.")
    if not Path(parts[0]).is_file():
        raise InputError(f"{parts[0]} does not exist, or is not a file.")


class WorkerProcess(_Process):
    """The worker for the user's Python code, in the interpreter or environment `python`, or else in this one's."""

    def __init__(self, title: str, python: str | None = None, handler: str = worker.__name__) -> None:
        program = find_python(python) if python else sys.executable
        variables = activated(program) if python else None
        super().__init__([program, worker.__file__, handler], title, read_messages, write_message, variables)

    def load(self, target: str, limit: float) -> Work[None]:
        """Have FILE.py:NAME ready, so that importing it does not count against the limit of a request."""
        require_target(target)
        script = Path(target.rpartition(":")[0]).name
        yield from self._ask(target, "while being imported", max(limit, _LEAST_IMPORT_SECONDS), script)

    def ask(self, request: Message, during: str, limit: float, part: str = "") -> Work[Message]:
        return self._ask(request, during, limit if self._asked else max(limit, _LEAST_IMPORT_SECONDS), part)
