"""Notices when the user saves their code, for a window on another computer, which cannot watch those files."""

from contextlib import suppress
from pathlib import Path

from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.kernel_launch import read_launch
from ulpscope.gpu.request import Inquiry
from ulpscope.gpu.sources.function import split_target
from ulpscope.gpu.sources.kernel.parsing import Source


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = Path(path).stat()
    except (OSError, ValueError):
        return None
    return found.st_mtime_ns, found.st_size


def _scripts(inquiry: Inquiry) -> set[str]:
    names = (inquiry.target, inquiry.reference, inquiry.terms)
    scripts = {parts[0] for name in names if name and (parts := split_target(name))}
    if inquiry.launch_file:
        scripts.add(inquiry.launch_file)
    with suppress(InputError):  # running it will say what is wrong
        if launch := inquiry.kernel or (read_launch(inquiry.launch_file) if inquiry.launch_file else None):
            scripts.add(launch.source)
            scripts |= set(map(str, Source(launch.source).files[1:]))
    return scripts


class Edits:
    def __init__(self, start: m.Start) -> None:
        self._start = start
        self.stamps = {path: _stamp(path) for path in _scripts(start.inquiry)} if start.inquiry else {}

    def poll(self) -> m.Edited | None:
        """A file that is gone is being replaced, so that is no edit yet."""
        changed = {path: now for path, stamp in self.stamps.items() if (now := _stamp(path)) not in (None, stamp)}
        self.stamps |= changed
        inquiry = self._start.inquiry
        return m.Edited(self._start.number, inquiry.launch_file in changed) if changed and inquiry else None
