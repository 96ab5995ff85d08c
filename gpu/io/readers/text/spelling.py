"""How numbers are spelled, and which of comma and point is the decimal mark."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ulpscope.gpu.io.readers.failures import Unreadable, shortened
from ulpscope.gpu.io.readers.options import Shape

_EXPONENT = r"(?:[ed][-+]?\d{1,4})?f?"
_POINT = rf"(?:\d++(?:\.\d*+)?|\.\d+|[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d*)?){_EXPONENT}"
_COMMA = rf"(?:\d+(?:,\d+)?|[1-9]\d{{0,2}}(?:\.\d{{3}})+(?:,\d+)?){_EXPONENT}"
_HEX = r"0x[\da-f]+(?:\.[\da-f]*)?p[-+]?\d{1,4}f?|0x[\da-f]+"
# The forms with # and brackets are those of Microsoft's C library.
_NAMED = r"1\.#(?:inf|ind|[qs]nan)0*|nan(?:\(\w*\))?|inf(?:inity)?|∞|true|false"
_FLAGS = re.IGNORECASE | re.ASCII

NUMBER = re.compile(rf"[-+]?(?:{_POINT}|{_COMMA}|{_HEX}|{_NAMED})", _FLAGS)
_FITS = {
    "point": re.compile(rf"[-+]?(?:{_POINT}|{_HEX}|{_NAMED})", _FLAGS),
    "comma": re.compile(rf"[-+]?(?:{_COMMA}|{_HEX}|{_NAMED})", _FLAGS),
}
TRUTH = {"true": "1", "false": "0"}
_SPECIAL = re.compile(r"[x#n∞]|true|false")
_TO_PLAIN = {"point": str.maketrans("d", "e", ",f"), "comma": str.maketrans(",d", ".e", ".f")}


@dataclass(frozen=True, slots=True)
class Printed:
    """One array, found in a text."""

    words: list[str]  # as `plain_words` spells them
    shape: Shape
    writer: str = ""  # "numpy", "torch" or "scaled", whose habits say how many digits were cut
    stated_dtype: str | None = None
    usual_float: str | None = None  # the dtype that the writer leaves unsaid
    shown: object = None  # for an elided array, what tells which values these are
    first_index: int = 0
    titles: tuple[str, ...] = ()  # of a table's columns
    axes: tuple[str, ...] = ()  # the labels of the indices that placed its values


PrintedRun = dict[str, Printed]


def plain_words(words: Sequence[str], decimal: str | None, line_of: Callable[[int], int]) -> list[str]:
    """Respell words that match NUMBER in lower case, with a decimal point and no grouping."""
    mark = _decimal_mark(words, decimal, line_of)
    table = _TO_PLAIN[mark]
    joined = " ".join(words).lower()
    if not _SPECIAL.search(joined):
        return joined.translate(table).split()
    return [_special(word) if _SPECIAL.search(word) else word.translate(table) for word in joined.split()]


def value_of(word: str) -> float:
    """Of a word as `plain_words` spells it."""
    try:
        return float.fromhex(word) if "x" in word else float(TRUTH.get(word, word))
    except OverflowError:
        return math.inf


def _special(word: str) -> str:
    if "nan" in word or "#ind" in word:
        return "nan"
    if "x" in word:
        return word.removesuffix("f") if "p" in word else word
    if word.endswith("e"):
        return word.lstrip("+-")
    return "-inf" if word[0] == "-" else "inf"


def _decimal_mark(words: Sequence[str], decimal: str | None, line_of: Callable[[int], int]) -> str:
    def where(place: int) -> str:
        return f"line {line_of(place):,} has `{shortened(words[place])}`"

    misfits = {}
    first_comma = next((place for place, word in enumerate(words) if "," in word), None)
    for mark in [decimal] if decimal else ["point"] if first_comma is None else _FITS:
        fits = _FITS[mark].fullmatch
        if (misfit := next((place for place, word in enumerate(words) if not fits(word)), None)) is not None:
            misfits[mark] = misfit
    if decimal and misfits:
        raise Unreadable(f"{where(misfits[decimal])}, which is not a number with --decimal {decimal}.")
    if decimal or first_comma is None:
        return decimal or ("comma" if misfits else "point")
    if len(misfits) == 2:
        raise Unreadable(
            f"{where(misfits['point'])} with a decimal comma, but {where(misfits['comma'])} with a "
            "decimal point. Write every number in the same way."
        )
    if not misfits:
        raise Unreadable(
            f"{where(first_comma)}, where the comma may be a decimal mark or may group thousands. "
            "Give --decimal comma for the first, or --decimal point for the second."
        )
    return "comma" if "point" in misfits else "point"
