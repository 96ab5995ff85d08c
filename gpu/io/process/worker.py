"""The process that runs the user's Python code: any Python from 3.10 that has NumPy, with ulpscope not installed.

It is started as `python worker.py HANDLER`, and answers each request with `HANDLER.handle(request, worker)`. A handler
may import only the standard library, NumPy, and those modules of ulpscope that do likewise.
"""

import contextlib
import faulthandler
import inspect
import json
import os
import queue
import signal
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import spec_from_file_location
from io import BufferedReader
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, BinaryIO, NoReturn

_HERE = Path(__file__).resolve().parent
if __name__ == "__main__":  # only the name `ulpscope` is added, so no module of the user's is hidden
    sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != _HERE]
    sys.modules["ulpscope"] = types.ModuleType("ulpscope")
    sys.modules["ulpscope"].__path__ = [str(_HERE.parents[2])]
    import_module("ulpscope.gpu.io.process.worker").main(sys.argv[1])

import numpy as np  # noqa: E402

from ulpscope.gpu.errors import InputError, UlpscopeError  # noqa: E402
from ulpscope.gpu.formats import FORMATS  # noqa: E402
from ulpscope.gpu.io.arrays import Bits, host_bits, output_bits, to_host  # noqa: E402
from ulpscope.gpu.progress import Progress  # noqa: E402

Message = dict[str, Any]  # of JSON's types, NaN, infinity, NumPy scalars, and arrays of any library and format

_START = b"\0ulpscope "  # whatever a start-up script printed before this is skipped
_ARRAY = "\0array"
_EXCEPTION = "It raised an exception.\n"
_PROGRESS_SECONDS = 0.02
_WATCHDOG_SECONDS = 2


@dataclass(frozen=True)
class Raised:
    """Why the child failed. It sends nothing after this."""

    message: str

    @property
    def is_exception(self) -> bool:
        """Of the user's code, as opposed to a sentence of ulpscope's about it."""
        return self.message.startswith(_EXCEPTION)


def write_message(stream: IO[bytes], message: Message | Progress | Raised | str) -> None:
    """A line of JSON, then the bytes of its arrays in order. A string asks the worker to load that function."""
    arrays = []

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        bits, dtype = host_bits(value)
        arrays.append(bits.ravel().view(np.uint8))
        return {_ARRAY: [dtype, bits.shape]}

    fields: object = message
    if isinstance(message, Progress | Raised):
        fields = [message.message] if isinstance(message, Raised) else [message.task, message.fraction]
    stream.write(_START + json.dumps(fields, default=set_aside).encode() + b"\n")
    for array in arrays:
        stream.write(array.data)
    stream.flush()


def read_messages(stream: BufferedReader, ml_dtypes: bool = True) -> Iterator[Message | Progress | Raised | str]:
    """Arrays come as NumPy's. Without `ml_dtypes`, those of a format that NumPy lacks come as `Bits`."""

    def fetch(fields: Message) -> object:
        if _ARRAY not in fields:
            return fields
        dtype, shape = fields[_ARRAY]
        bits = Bits(np.empty(shape, f"u{FORMATS[dtype].bits // 8}"), dtype)
        if stream.readinto(bits.bits.reshape(-1).view(np.uint8).data) != bits.bits.nbytes:
            raise EOFError
        return to_host(bits) if ml_dtypes or FORMATS[dtype].in_numpy else bits

    with contextlib.suppress(EOFError):
        for line in stream:
            if _START in line and line.endswith(b"\n"):
                fields = json.loads(line.partition(_START)[2], object_hook=fetch)
                yield (Raised if len(fields) == 1 else Progress)(*fields) if isinstance(fields, list) else fields


def private_output() -> BinaryIO:
    """Take standard output for messages. Whatever is printed from now on goes to standard error."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return output


def _end() -> NoReturn:
    """The parent or its watchdog kills this process with its descendants, which it can find only while this lives."""
    time.sleep(_WATCHDOG_SECONDS)
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


class Parent:
    """The child's end of the pipes. Only one may be made, as it takes over standard input and output."""

    def __init__(self, read: Callable[[BufferedReader], Iterator[Any]], write: Callable[[IO[bytes], Any], None]):
        faulthandler.enable()
        self._write, self._output, self._lock = write, private_output(), threading.Lock()
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        requests = read(os.fdopen(os.dup(0), "rb"))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()

    def _listen(self, requests: Iterator[object]) -> None:
        try:
            for request in requests:
                self._inbox.put(request)
        finally:
            _end()

    def send(self, message: object) -> None:
        """From any thread."""
        with self._lock:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            self._write(self._output, message)

    def serve(self, answer: Callable[[Any], object], explain: Callable[[BaseException], object]) -> NoReturn:
        """Until the first failure, whose message `explain` makes, or until the parent ends."""
        try:
            while True:
                self.send(answer(self._inbox.get()))
        except BaseException as error:
            with contextlib.suppress(OSError):
                self.send(explain(error))
        _end()


class Worker:
    """What a handler can ask of the process that it runs in."""

    def __init__(self, send: Callable[[Progress], None]) -> None:
        self._send, self._sent_at = send, 0.0
        self._scripts: dict[Path, types.ModuleType] = {}

    def script(self, path: str) -> types.ModuleType:
        """Executed once, as Python would run it, though not as __main__, and never from stale bytecode."""
        file = Path(path).resolve()
        if file not in self._scripts:
            self._scripts[file] = self._imported(file) or self._execute(path, file)
        return self._scripts[file]

    @staticmethod
    def _imported(file: Path) -> types.ModuleType | None:
        module = sys.modules.get(file.stem)
        return module if module and Path(getattr(module, "__file__", None) or "").resolve() == file else None

    @staticmethod
    def _execute(path: str, file: Path) -> types.ModuleType:
        sys.argv, sys.dont_write_bytecode = [path], True
        sys.path.insert(0, str(file.parent))
        module = types.ModuleType(file.stem if file.stem not in sys.modules else f"{file.stem}_script")
        module.__file__ = str(file)
        if packages := list(takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents)):
            sys.path.insert(1, str(packages[-1].parent))  # as pytest does
            module.__package__ = ".".join(folder.name for folder in reversed(packages))
            module.__spec__ = spec_from_file_location(f"{module.__package__}.{file.stem}", file)
        sys.modules[module.__name__] = module
        exec(compile(file.read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))
        return module

    def load(self, target: str) -> Callable[..., Any]:
        """The function that FILE.py:NAME names."""
        path, _, name = target.rpartition(":")
        module = self.script(path)
        function: object = module
        for part in name.split("."):
            function = getattr(function, part, None)
        if not callable(function):
            own = [key for key, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__]
            raise InputError(f"{path} has no function {name!r}. It defines: {', '.join(own) or 'none'}.")
        return function

    def progress(self, progress: Progress) -> None:
        """Show progress in the parent, and start its time limit anew. It is cheap enough to call at every step."""
        if (now := time.monotonic()) - self._sent_at >= _PROGRESS_SECONDS:
            self._sent_at = now
            self._send(progress)


def _required(function: Callable[..., Any]) -> list[str]:
    """The parameters that have no default."""
    with contextlib.suppress(TypeError, ValueError):  # a built-in function may have no signature
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
        starred = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        return [item.name for item in parameters if item.default is item.empty and item.kind not in starred]
    return []


def handle(request: Message, worker: Worker) -> Message:
    """The default handler, which calls a function with no arguments. `advice` is for one that needs some."""
    notes: list[str] = []
    function, path = worker.load(request["target"]), request["target"].rpartition(":")[0]
    try:
        result = function()
    except TypeError as error:
        if not ("required" in str(error) and (needed := _required(function))):
            raise
        has_inputs = callable(getattr(worker.script(path), "inputs", None))
        named = f"{path}:inputs" if has_inputs else "FILE.py:FUNCTION, which returns them as a dict"
        advice = request.get("advice") or f"Name them with --inputs {named}."
        raise InputError(f"It takes arguments ({', '.join(needed)}), and was given none. {advice}") from None
    return {"outputs": output_bits(result, notes), "notes": notes}


def _explain(error: BaseException) -> Raised:
    """The user's traceback, from their own first frame on."""
    if isinstance(error, UlpscopeError):
        return Raised(str(error))
    frames = error.__traceback__
    while frames and Path(frames.tb_frame.f_code.co_filename).resolve().is_relative_to(_HERE.parents[1]):
        frames = frames.tb_next
    if not isinstance(error, SyntaxError | TypeError):  # which arise in compiling or calling the user's code
        frames = frames or error.__traceback__
    text = _EXCEPTION + "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    if isinstance(error, ModuleNotFoundError):
        top = (error.name or "?").partition(".")[0]
        if Path(top).is_dir() or Path(f"{top}.py").is_file():
            text += f"\n{top} is in the working folder. Start ulpscope with PYTHONPATH=. for Python to look there."
        else:
            text += (
                f"\nIt ran in {sys.executable}. To run it in an environment that has that module, give --python PATH."
            )
    return Raised(text)


def main(handler: str) -> NoReturn:
    parent = Parent(lambda stream: read_messages(stream, ml_dtypes=False), write_message)
    worker = Worker(parent.send)

    def answer(request: Message | str) -> object:
        module = import_module(handler)  # before any script, whose folder could hide what the handler imports
        if not isinstance(request, str):
            return module.handle(request, worker)
        worker.load(request)
        return {}

    parent.serve(answer, _explain)
