"""Respells other ways to write an index as `out[3,4]`."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ulpscope.gpu.io.readers.failures import listed
from ulpscope.gpu.io.readers.text.fields import SHORT_PAIR, split_line
from ulpscope.gpu.io.readers.text.keys import counts_up
from ulpscope.gpu.io.readers.text.names import is_index, is_run
from ulpscope.gpu.io.readers.text.tables import is_numbers

_INDEX = r" *+(?:[A-Za-z]++ ?= ?)?(?:0[xX][\da-fA-F]{1,15}+|\d{1,18}+)(?![\w.])"
_GROUP = rf"\[{_INDEX}(?: *+[,;|]?{_INDEX}){{0,31}}+(?:, ?:)? *+\]"
# After a name, and before a value.
_SUBSCRIPTS = re.compile(
    rf"(?<=\w)(?:{_GROUP}(?:{_GROUP}| \[\d{{1,18}}\]|\[:\]){{0,31}}+|(?:\(\d{{1,18}}\)){{2,32}}+|\{{\d{{1,18}}\}})"
    r"(?=[ \t]*+[-+=:\w])"
)
_PLAIN = re.compile(r"(?:\[\d+\])+")
_DIGITS = re.compile(r"0x[\da-f]+|\d+", re.IGNORECASE)
_ROW_NUMBER = re.compile(
    r"^[\[(] *+(\d++)[\])] ++(?:[\[{]([^\[\]\n]+)[\]}]|\(([^(),\n]++,[^()\n]++)\)) *+$", re.MULTILINE
)
_NUMBERED = re.compile(
    r"(?<![\w.#])([A-Za-z_]\w{0,60}?)(?:_|(?!\w{0,60}_\d))(\d{1,9}(?:[A-Za-z_]\d{1,9}){0,3})(?![\w.(\[])"
)
_SUBSCRIPTED = re.compile(r"\w\[ *\d")
_LABEL_CELL = re.compile(r"([A-Za-z_]++)(\d{1,9}+)[,;\t](.*)")
_SETTING = re.compile(r"\w+[:=]\s+[-+.\d]")
_FEWEST = 3  # names that differ only in their numbers


def plain_subscripts(text: str) -> str:
    """`C[i=3, j=4]`, `C[3;4]`, `C(3)(4)`, `C[3] [4]`, `C[0x3][:]`, and `[3]` before a row in brackets."""

    def plain(found: re.Match[str]) -> str:
        if _PLAIN.fullmatch(found[0]):
            return found[0]
        return f"[{','.join(str(int(it, 16 if 'x' in it.lower() else 10)) for it in _DIGITS.findall(found[0]))}]"

    return _ROW_NUMBER.sub(r"\1: [\2\3]", _SUBSCRIPTS.sub(plain, text))


def part_numbered_names(lines: Sequence[tuple[int, str]], notes: list[str]) -> list[tuple[int, str]]:
    """`out_0`, `out_1`, `out_2` or `R0C0`, `R0C1`, `R1C0` are one name and indices, if those count with no gap."""
    plain = {number for number, text in lines if not (_SUBSCRIPTED.search(text) or SHORT_PAIR.search(text))}
    places, widths = defaultdict(set), defaultdict(set)
    if _has_label_column(lines):
        return list(lines)
    for number, text in lines:
        stems = {_stem(found): found for found in _NUMBERED.finditer(text)} if number in plain else {}
        width = sum(len(field.numbers) for field in split_line(number, text).fields) if stems else 0
        for stem, found in stems.items():
            places[stem].add(tuple(map(int, re.findall(r"\d+", found[2]))))
            widths[stem].add(width)
    alike = (stem for stem in places if len(widths[stem]) == 1 and not (is_index(stem[0]) or is_run(stem[0])))
    if not (arrays := dict.fromkeys(stem for stem in alike if _count_up(places[stem]))):
        return list(lines)
    notes.append(f"The numbers in names that begin with {listed([name for name, _ in arrays])} were read as indices.")

    def parted(found: re.Match[str]) -> str:
        return f"{found[1]}[{re.sub(r'[^0-9]', ',', found[2])}]" if _stem(found) in arrays else found[0]

    return [(number, _NUMBERED.sub(parted, text) if number in plain else text) for number, text in lines]


def _has_label_column(lines: Sequence[tuple[int, str]]) -> bool:
    """As a CSV file has, whose rows are `a0`, `a1` and `a2` in that order."""
    rows = [row for _, text in lines if (row := _LABEL_CELL.match(text)) and is_numbers(row[3])]
    if any(_SETTING.match(text) for _, text in lines):  # which a table would take for one more row
        return False
    places = [int(row[2]) for row in rows]
    return len(rows) >= _FEWEST and len({row[1] for row in rows}) == 1 and places == sorted(places)


def _stem(found: re.Match[str]) -> tuple[str, str]:
    return found[1], re.sub(r"\d+", "", found[2])


def _count_up(places: set[tuple[int, ...]]) -> bool:
    """Three names from 1 are more often those of three arrays."""
    axes = [set(axis) for axis in zip(*places, strict=True)]
    gapless = all(len(axis) == 1 or counts_up(axis) for axis in axes)
    return gapless and len(places) >= _FEWEST + min(axes[-1])
