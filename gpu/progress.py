"""Long work as generators that pause every few milliseconds, so that it can show progress and be cancelled."""

import functools
import sys
import time
from collections.abc import Callable, Generator
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from ulpscope.gpu.errors import TimeLimitError
from ulpscope.gpu.formats import Array

T = TypeVar("T")
_SPIN_SECONDS = 0.0005  # a small kernel ends sooner than a sleep would


@dataclass(frozen=True)
class Progress:
    task: str
    fraction: float
    loops: int = 0  # the total loops that `peek` would show
    peek: Callable[[], Array] | None = None  # the unfinished result; valid until the work resumes


Work = Generator[Progress, None, T]


class Cancelled(BaseException):
    """Raised inside work that is no longer wanted."""


unwanted: ContextVar[Callable[[], bool]] = ContextVar("unwanted", default=lambda: False)  # the engine sets it


def raise_if_cancelled() -> None:
    """Between the steps of a long stretch that cannot pause. It ends a thread that the engine has left behind."""
    if unwanted.get()():
        raise Cancelled


def run_to_end(work: Work[T], watch: Callable[[Progress], None] | None = None) -> T:
    """Do the work to its end and return its result."""
    while True:
        try:
            progress = next(work)
        except StopIteration as stop:
            result: T = stop.value
            return result
        if watch:
            watch(progress)


def relabel(work: Work[T], task: str, part: int = 0, parts: int = 1) -> Work[T]:
    """Report work under another name, as one of several parts, and without its unfinished results."""
    while True:
        try:
            progress = next(work)
        except StopIteration as stop:
            result: T = stop.value
            return result
        yield Progress(task, (part + progress.fraction) / parts)


def wait_until(done: Callable[[], bool], seconds: float, what: str) -> Work[None]:
    """Pause until `done`, or give up after the time limit."""
    began = time.monotonic()
    while not done():
        if (waited := time.monotonic() - began) > seconds:
            raise TimeLimitError(
                f"Time-out: {what} did not finish within the time limit of {seconds:g} s. "
                "Look for a loop that does not advance."
            )
        if waited > _SPIN_SECONDS:
            time.sleep(0.001)
            yield Progress(f"Waiting for {what}", 0.0)


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property  # noqa: TID251
else:

    def cached_property(function):
        made = functools.cached_property(function)  # noqa: TID251
        made.lock = nullcontext()
        return made
