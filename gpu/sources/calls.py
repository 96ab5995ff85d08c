"""The child process that calls the user's function, and the messages that it sends back."""

import contextlib
import ctypes
import faulthandler
import os
import queue
import signal
import sys
import threading
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.sources.values import copy_outputs
from ulpscope.gpu.wire import encode, private_output

_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Loaded:
    """The script has been imported."""


@dataclass(frozen=True, eq=False)
class Returned:
    outputs: dict[str, tuple[str, tuple[int, ...], Array]]  # dtype, shape and bytes


@dataclass(frozen=True)
class Raised:
    message: str


Reply = Loaded | Returned | Raised


def _load(path: Path, name: str) -> Callable[[], object]:
    """Import the script as Python would run it, though not as __main__, and never from stale bytecode."""
    sys.argv, sys.dont_write_bytecode = [str(path)], True
    sys.path.insert(0, str(path.resolve().parent))
    module = types.ModuleType(path.stem if path.stem not in sys.modules else f"{path.stem}_script")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))
    function: object = getattr(module, name, None)
    if not callable(function):
        own = [key for key, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__]
        raise InputError(f"{path} has no function {name!r}. It defines: {', '.join(own) or 'none'}.")
    return function


def _explain(error: BaseException) -> str:
    """The user's traceback, from their own first frame on."""
    if isinstance(error, InputError):
        return str(error)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "It raised an exception.\n" + "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _end() -> NoReturn:
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)  # and whatever the function started
    os._exit(0)


def serve_calls(path: Path, name: str) -> NoReturn:
    """Call the function once for each byte on standard input."""
    if sys.platform == "linux":  # works even while the function hangs with the interpreter's lock held
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
    output, commands = private_output(), os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    wanted: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        with contextlib.suppress(OSError):
            while command := os.read(commands, 1):
                wanted.put(command)
        _end()

    def send(reply: Reply) -> None:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        output.write(encode(reply))
        output.flush()

    threading.Thread(target=listen, daemon=True).start()
    try:
        function = _load(path, name)
        send(Loaded())
        while wanted.get():
            outputs = copy_outputs(function()).items()
            send(Returned({key: (held.dtype.name, held.shape, held.read().view(np.uint8)) for key, held in outputs}))
    except BaseException as error:
        send(Raised(_explain(error)))
    _end()
