"""Finds the user's files behind a request, and notices when one is saved, replaced or removed."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from ulpscope.gpu.app.engine import messages as m
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.cuda_files import MOST_SOURCE_BYTES, find_header
from ulpscope.gpu.io.launch_file import read_launch
from ulpscope.gpu.request import KernelRequest, Request, UserRequest, WorkloadRequest, split_target

_GONE_SECONDS = 1.5  # a file that is missing for less time is being replaced
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*([<"])([^>"\n]+)')
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*|[^\n#;]*)", re.MULTILINE)
_MOST_MODULES = 200


def _with_headers(source: str, include: tuple[str, ...]) -> set[str]:
    """The window calls this on every change, so nothing is parsed. A header that is commented out counts too."""
    found, pending = {source}, [Path(source)]
    while pending:
        path = pending.pop()
        with suppress(OSError, ValueError):  # running it will say what is wrong
            usable = path.is_file() and path.stat().st_size <= MOST_SOURCE_BYTES
            for opening, name in set(_INCLUDE.findall(path.read_bytes())) if usable else ():
                header = find_header(name.decode(errors="replace"), opening == b'"', path, include)
                if header and (real := str(header.resolve())) not in found:
                    found.add(real)
                    pending.append(header)
    return found


def _imported(script: Path, folders: list[Path]) -> Iterator[Path]:
    """The files that its import statements could mean, whether or not they exist."""
    for dots, module, names in _IMPORT.findall(script.read_text("utf-8", "replace")):
        for name in re.findall(r"(?:^|[(,])\s*([\w.*]+)", re.sub("#.*", "", names)):
            parts = [part for part in f"{module}.{name}".split(".") if part]
            for folder in script.parents[len(dots) - 1 : len(dots)] if dots else folders:
                for part in parts:
                    yield folder / f"{part}.py"
                    if not (folder := folder / part).is_dir():
                        break
                    yield folder / "__init__.py"


def _with_imports(script: str) -> set[str]:
    """Of the modules beside it, in its package or on PYTHONPATH, where the worker finds them too."""
    found, pending = {Path(script): script}, [Path(script)]
    with suppress(OSError, ValueError, RuntimeError):  # running it will say what is wrong
        first = Path(script).resolve()
        packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), first.parents))
        listed = (Path(name).resolve() for name in os.environ.get("PYTHONPATH", "").split(os.pathsep) if name)
        folders = list(dict.fromkeys([first.parent, *(folder.parent for folder in packages[-1:]), *listed]))
        found, pending = {first: script}, [first] * first.is_file()
        while pending and len(found) < _MOST_MODULES:
            if (path := pending.pop(0)).stat().st_size <= MOST_SOURCE_BYTES:
                fresh = [it for it in dict.fromkeys(_imported(path, folders)) if it not in found and it.is_file()]
                found |= {it: str(it) for it in fresh}
                pending += fresh
    return set(found.values())


def _launch_file(request: Request) -> str | None:
    return request.launch_file if isinstance(request, KernelRequest) else None


def files_of(request: Request) -> set[str]:
    """The files and folders whose contents decide its results."""
    if isinstance(request, WorkloadRequest):
        return {request.experiment.terms} if request.experiment.terms else set()
    if not isinstance(request, UserRequest):
        return set()
    named = [path for option, path in request.paths.items() if option != "python"]
    names = (*named, getattr(request, "target", ""), *getattr(request, "files", ()), _launch_file(request))
    scripts = {parts[0] for name in names if name and (parts := split_target(name))}
    files = {name for name in names if name and not split_target(name)}.union(*map(_with_imports, scripts))
    with suppress(InputError):
        launch_file = None if request.needs_form else _launch_file(request)
        if launch := request.launch or (read_launch(launch_file) if launch_file else None):
            files |= _with_headers(launch.source, launch.include) | {
                item.file for item in launch.arguments if item.file
            }
    return files


def _stamp(path: str, top: bool = True) -> object:
    """None if it is missing. The inode tells a replacement that has the same size and time."""
    try:
        if top and Path(path).is_dir():
            with os.scandir(path) as entries:
                runs = (entry for entry in entries if entry.is_file() and not entry.name.startswith("."))
                return {entry.name: _stamp(entry.path, top=False) for entry in runs}
        found = Path(path).stat()
    except (OSError, ValueError):
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino


class Edits:
    """Polls those files. The window does so, or the engine if that is on another computer."""

    def __init__(self, start: m.Start | None = None) -> None:
        self._start, self._changed_at = start, 0.0
        self.stamps = {path: _stamp(path) for path in files_of(start.request)} if start else {}
        self._latest = self.stamps

    def poll(self) -> m.Edited | None:
        """An edit counts once two polls agree on it, since files are written in several steps."""
        before, self._latest = self._latest, {path: _stamp(path) for path in self.stamps}
        if self._latest != before:
            self._changed_at = time.monotonic()
            return None
        changed = {path for path, stamp in self._latest.items() if stamp != self.stamps[path]}
        gone = any(self._latest[path] is None for path in changed)
        if not (changed and self._start) or (gone and time.monotonic() - self._changed_at < _GONE_SECONDS):
            return None
        self.stamps = self._latest
        return m.Edited(self._start.number, _launch_file(self._start.request) in changed)
