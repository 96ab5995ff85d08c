"""Ends a formula that hangs in the caller's own process, where there is no worker to kill."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ulpscope.gpu.errors import TimeLimitError


class _Interrupt(BaseException):
    """Not an Exception, which the formula might catch."""


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """It takes effect between two Python instructions, so it cannot end a library call that never returns."""
    if seconds is None:
        yield
        return
    thread, error = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(_Interrupt)
    timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, (thread, error))
    try:
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            timer.join()
    except _Interrupt:
        raise TimeLimitError(
            f"Time-out: the formula took more than {seconds:g} s. Look for an endless loop, or raise `timeout`."
        ) from None
