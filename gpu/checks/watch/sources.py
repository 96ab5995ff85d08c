"""Finds the line that the user wrote, for CUDA source that was handed to the compiler as a string."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ulpscope.gpu.checks.watch.ptx.parse import Place

_MOST_BYTES = 1 << 20
_SHORTEST_EVIDENCE = 8  # characters of a line; shorter ones, such as a brace, are everywhere
_generated: dict[str, str] = {}  # source that is in no file, by a name made for it


def _read(path: str) -> str:
    with suppress(OSError, ValueError):
        if Path(path).stat().st_size <= _MOST_BYTES:
            return Path(path).read_text(encoding="utf-8", errors="replace")
    return ""


def texts(places: Iterable[Place]) -> dict[str, str]:
    found = {path: _generated.get(path) or _read(path) for path in dict.fromkeys(path for path, _ in places) if path}
    return {path: text for path, text in found.items() if text}


class SourceString:
    """`files` may hold the string, whole or with parts filled in. Each line that is found votes for an offset."""

    def __init__(self, title: str, source: str, files: Sequence[str]) -> None:
        self._title, self._source = title, source
        # CuPy adds a semicolon to the text of an ElementwiseKernel.
        self._lines = [line.strip().rstrip(";") for line in source.split("\n")]
        self._written = {
            file: [line.replace("{{", "{").replace("}}", "}") for line in _read(file).split("\n")] for file in files
        }
        self._votes = Counter(
            (file, at - number)
            for number, line in enumerate(self._lines, 1)
            if len(line) >= _SHORTEST_EVIDENCE
            for file, at in self._matches(line)
        )

    def _matches(self, text: str) -> list[Place]:
        return [(file, at) for file, lines in self._written.items() for at, line in enumerate(lines, 1) if text in line]

    def locate(self, number: int) -> Place:
        text = "".join(self._lines[number - 1 : number])
        if len(text) >= _SHORTEST_EVIDENCE and (matches := self._matches(text)):
            return max(matches, key=lambda place: self._votes[place[0], place[1] - number])
        for (file, offset), votes in self._votes.most_common(1):
            if votes >= max(2, sum(len(line) >= _SHORTEST_EVIDENCE for line in self._lines) / 2):
                return file, number + offset
        name, copy = f"{self._title}.cu", 1
        while _generated.setdefault(name, self._source) != self._source:
            copy += 1
            name = f"{self._title}-{copy}.cu"
        return name, number
