"""Notices when the user saves their code, for a window on another computer, which cannot watch those files."""

from pathlib import Path

from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.sources.scripts import scripts_of


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = Path(path).stat()
    except (OSError, ValueError):
        return None
    return found.st_mtime_ns, found.st_size


class Edits:
    def __init__(self, start: m.Start) -> None:
        self._start = start
        self.stamps = {path: _stamp(path) for path in scripts_of(start.inquiry)} if start.inquiry else {}

    def poll(self) -> m.Edited | None:
        """A file that is gone is being replaced, so that is no edit yet."""
        changed = {path: now for path, stamp in self.stamps.items() if (now := _stamp(path)) not in (None, stamp)}
        self.stamps |= changed
        inquiry = self._start.inquiry
        return m.Edited(self._start.number, inquiry.launch_file in changed) if changed and inquiry else None
