"""Compiles kernels that are likely to be wanted soon, on a thread of its own, into the disk cache."""

import contextlib
import threading
from collections.abc import Iterator

from ulpscope.gpu.errors import DeviceError


class Warmer:
    def __init__(self) -> None:
        self._wished = threading.Condition()
        self._sources: Iterator[str] | None = None
        self._done: set[str] = set()
        self._thread: threading.Thread | None = None

    def wish(self, sources: Iterator[str], architecture: str) -> None:
        """Replaces the earlier wish. The sources are drawn on the other thread, the likeliest first."""
        with self._wished:
            self._sources = sources
            self._wished.notify()
        if not self._thread:
            self._thread = threading.Thread(target=self._compile, args=(architecture,), daemon=True)
            self._thread.start()

    def _compile(self, architecture: str) -> None:
        from ulpscope.gpu.backends.compiler import cached_cubin

        while True:
            with self._wished:
                self._wished.wait_for(lambda: self._sources)
                sources = self._sources
            assert sources
            if (source := next(sources, None)) is None:
                with self._wished:
                    self._sources = None if self._sources is sources else self._sources
            elif source not in self._done:
                self._done.add(source)
                with contextlib.suppress(DeviceError):  # it is reported if that kernel is ever asked for
                    cached_cubin(source, architecture)
