"""Finds numbers that are printed twice, as digits and as bits: `1.000000 (0x3f800001)`."""

import math
import re
from collections import defaultdict
from decimal import Decimal

import numpy as np

from ulpscope.gpu.formats import FORMATS, Format, quiet
from ulpscope.gpu.io.readers.text.spelling import NUMBER, plain_words, value_of

_ANY = re.compile(r"(?<![\w.])(?:0x[\da-f]++|(?=\d{0,15}[a-f])(?:[\da-f]{8}){1,2})(?![\w:]|\.\w)", re.IGNORECASE)
_PATTERN = re.compile(r"0x[\da-f]{1,16}|(?:[\da-f]{8}){1,2}|0", re.IGNORECASE)
_WORD = re.compile(r"[-+]?(?:nan\(\w*\)|[\w#]|\.(?=[\w#])|(?<=[\da-f.][ep])[-+](?=\d))++", re.IGNORECASE)
_FORMATS = [FORMATS[name] for name in ("float32", "float64", "float16", "bfloat16")]
_TINY = 1e-20
_NEAREST = (-1, 1, -2, 2, -3, 3, -4, 4)  # numbers from the bits


def read_bits(text: str, notes: list[str]) -> str:
    """The first of the two becomes the exact value, and the second a word. It must hold in all lines that are alike."""
    if not _ANY.search(text):
        return text
    lines = text.split("\n")
    tables: dict[tuple[int, str], dict[int, list[re.Match[str]]]] = defaultdict(dict)
    for at, line in enumerate(lines):
        row = list(filter(_is_number, _WORD.finditer(line)))
        words = _WORD.sub(lambda word: "" if _is_number(word) else word[0], line)
        tables[len(row), "".join(filter(str.isalpha, words))][at] = row
    for (width, words), rows in tables.items():
        columns = [[row[at][0] for row in rows.values()] for at in range(width)]
        changes: dict[int, list[str]] = {}
        for at, patterns in enumerate(columns):
            if not (all(map(_PATTERN.fullmatch, patterns)) and any(len(word) > 2 for word in patterns)):
                continue
            for other in (at + step for step in _NEAREST if 0 <= at + step < width):
                if not {at, other} & changes.keys() and (exact := _exact(patterns, columns[other])):
                    notes.append("Numbers that are printed beside their bits were read from the bits.")
                    # The word keeps a table's columns under their titles.
                    changes |= {
                        min(at, other): exact,
                        max(at, other): ["bits" * (len(exact) > 1 or bool(words))] * len(exact),
                    }
        for place, (number, row) in enumerate(rows.items()):
            for at in sorted(changes, reverse=True):
                lines[number] = lines[number][: row[at].start()] + changes[at][place] + lines[number][row[at].end() :]
    return "\n".join(lines)


def _is_number(word: re.Match[str]) -> bool:
    return bool(NUMBER.fullmatch(word[0]) or _PATTERN.fullmatch(word[0]))


def _exact(patterns: list[str], digits: list[str]) -> list[str]:
    """The patterns' values as %a prints them, if in some format they round to these digits."""
    if not all(map(NUMBER.fullmatch, digits)) or all(map(_PATTERN.fullmatch, digits)):
        return []
    words, bits = plain_words(digits, "point", int), [int(word, 16) for word in patterns]
    widest = max(len(word.lower().removeprefix("0x")) for word in patterns)
    for fmt in (fmt for fmt in _FORMATS if fmt.bits == 4 * widest):
        values = _values(bits, fmt)
        # Any small integer is the bits of nearly zero.
        telling = any(map(value_of, words)) or not any(0 < abs(value) < _TINY for value in values)
        if telling and all(map(_prints_as, values, words)):
            return [value.hex() for value in values]
    return []


@quiet
def _values(bits: list[int], fmt: Format) -> list[float]:
    return list(map(float, np.array(bits, f"u{fmt.bits // 8}").view(fmt.dtype).astype(np.float64)))


def _prints_as(value: float, word: str) -> bool:
    printed = value_of(word)
    if not math.isfinite(printed) or "x" in word or word.isalpha():
        return value == printed or (math.isnan(value) and math.isnan(printed))
    half_step = float(Decimal(5).scaleb(int(Decimal(word).as_tuple().exponent) - 1))
    return abs(value - printed) <= half_step + 2**-23 * abs(printed)  # a double may be printed beside a float's bits
