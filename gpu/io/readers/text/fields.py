"""Splits a line of a log into its numbers and the words that label them."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from ulpscope.gpu.io.readers.text.names import is_index, is_run, is_unit
from ulpscope.gpu.io.readers.text.spelling import NUMBER

_WHOLE = r" *+\d{1,18}+(?: *+, *+\d{1,18}+){0,31}+ *+,?"
# `other` is a time of day, a source line, a symbol that gdb names, or the prefix of a log line.
_TOKEN = re.compile(
    rf"(?P<subscript>(?:\[{_WHOLE}\]){{1,32}}|\({_WHOLE}\))"
    r"|(?P<out_of>[\[(] *+\d{1,18}+ *+(?i:/|of) *+\d++ *+[\])]"
    r"|(?<![\w./])\d{1,18}+(?:/\d++(?![\w./])| (?i:of) \d++(?=:)))"
    r"|(?P<other>^[IWEF]\d{4}(?= \d\d:)|(?:\d{4}-\d\d-\d\dT)?\d++:\d\d:\d\d[\d.,]*+(?:Z|[-+]\d\d:?\d\d)?"
    r"|\w++\.(?:cuh?|cc?|[ch]pp|h|py)(?::\d++|\(\d++\))|"
    r"<[\w:.]++(?:\+\d++)?>|^\[ *\d[\w.: -]{1,40}\](?= *[A-Za-z]))"
    r"|(?P<dots>\.\.\.+|…)"
    r"|(?P<chunk>[-+]?(?:(?i:nan)\(\w*\)|(?i:cuda):|[\w#∞$%]|\.(?!\.)|(?<=[\w.,])[-+/](?=[\w.])|(?<=[\d.]),(?=[-+]?\d))++)"
    r"|(?P<mark>:?=++>?|:|->)"
    r"|(?P<sign>[^\s,;])"
)
_BEFORE_COLON = re.compile(r" *:")
_BEFORE_MARK = re.compile(r" *(?:<[\w:.+]+>:|:|=(?!=)|->)")
_LINE_END = re.compile(r"\s*+$")
_KEY = re.compile(r"\d{1,18}|0x[\da-fA-F]{1,16}")
_NUMBERED = re.compile(r"([A-Za-z_]+?)[-_#]?(\d{1,18})")
_OUT_OF = re.compile(r"#?(\d{1,18})(?:[-/]\d+)?")
_SETTING = re.compile(r"[-+]?[\d.]+(?:[a-zµ%/]{2,8}|[s%x])|\d+(?:[-/.x]\d+){2,}|\d+[/x]\d+", re.IGNORECASE)
# A sign, a power or an unknown character, which may change the number beside it.
_DETACHED = re.compile(r"- +\.?\d|\^ *-?\d|\ufffd+\d")
_EXPONENT = re.compile(r"[eE][-+]\d+")
SHORT_PAIR = re.compile(r"\b(?:[bw]\d+[ ,:/]+[tw]|r\d+[ ,:/]+c)\d", re.IGNORECASE)
_INDEXED = re.compile(r"[ ,]+(?:thread|warp|lane|col)\w*\[", re.IGNORECASE)
_NUMBERING = re.compile(r"\d{1,18}(?:\.[,;]?\s+[A-Za-z'|]|\)\W*+\w)")  # of a list
_OF = (["of"], ["out", "of"])
_SAYS = ("is", "was", "are", "equals")


class Kind(Enum):
    VALUES = auto()
    KEY = auto()  # whole numbers that say which element or run follows
    SUBSCRIPT = auto()  # a key in brackets, right after the name of an array
    OTHER = auto()  # part of a printed array, or of a logger's prefix


@dataclass(slots=True)
class Field:
    label: tuple[str, ...]  # the words since the field before
    numbers: list[str]
    kind: Kind
    start: int
    marked: bool = False  # by `=`, `:` or `is` before it
    has_unit: bool = False
    elided: bool = False
    grouped: bool = False  # whole numbers in brackets

    @property
    def word(self) -> str:
        return self.label[-1] if self.label else ""


@dataclass(slots=True)
class Line:
    number: int
    text: str
    fields: list[Field]
    tail: tuple[str, ...]  # the words after the last field
    damaged: str  # something after a field that begins like a number, but is none
    others: list[str]  # digits that are in no field and no name, such as a time or `3ms`


def split_line(number: int, text: str) -> Line:
    fields: list[Field] = []
    words: list[str] = []
    others: list[str] = []
    marked = bracketed = False
    damaged, word_end = "", -2
    growing: Field | None = None  # the list that a further number would join

    def add(numbers: list[str], kind: Kind) -> Field:
        nonlocal marked
        fields.append(Field(tuple(words), numbers, kind, token.start(), marked))
        words.clear()
        marked = False
        return fields[-1]

    for token in _TOKEN.finditer(text):
        group, piece, last = token.lastgroup, token[0], growing
        keyed = bool(words) and bool(is_index(words[-1]) or is_run(words[-1]))
        growing = None
        if group == "subscript":
            square, gap = piece[0] == "[", token.start() - word_end
            own = bool(words) and (gap == 0 if keyed else gap <= 1) and (square or not keyed)
            # `Block[0] Thread[3]` are keys, and `row[3] = 1.5` is an array.
            if keyed and (
                _INDEXED.match(text, token.end()) or (fields and fields[-1].grouped and is_index(fields[-1].word))
            ):
                own = False
            assigned = square and not keyed and _BEFORE_MARK.match(text, token.end())
            kind = Kind.SUBSCRIPT if own or assigned else Kind.KEY
            if marked and (words or (fields and _LINE_END.match(text, token.end()))) and not (keyed or assigned):
                kind = Kind.OTHER if square else Kind.VALUES
            add(re.findall(r"\d+", piece), kind).grouped = True
        elif group == "out_of":
            place, total = re.findall(r"\d+", piece)
            set_off = piece[0] in "[(" or _BEFORE_COLON.match(text, token.end())
            if set_off or keyed or not (last or (words and not marked)):  # and so not `correct 95/100`
                add([place], Kind.KEY)
                piece = total
            others.append(piece)
        elif group == "mark":
            marked = True
        elif group == "dots" and last:
            last.elided, growing = True, last
        elif group == "other":
            others += [piece] * (piece[0] != "<")
        elif group == "sign":
            if _DETACHED.match(text, token.start()) and (marked or piece != "-"):
                damaged = piece
            bracketed = piece == "[" and not (words and token.start() == word_end)
            continue
        elif group == "chunk":
            if not fields and _NUMBERING.match(text, token.start()) and "(" not in text[: token.start()]:
                add([piece.rstrip(".")], Kind.KEY)
                continue
            piece = piece if NUMBER.fullmatch(piece) else piece.rstrip(".")
            keyed = keyed or piece[:1] == "#" or text.endswith("@", 0, token.start())
            if keyed and (found := _OUT_OF.fullmatch(piece)):
                piece, marked = found[1], marked and piece[0] != "#"
            indices = (keyed and not marked) or _BEFORE_COLON.match(text, token.end())
            numbers = [piece] if NUMBER.fullmatch(piece) and not indices else piece.split(",")
            if all(map(NUMBER.fullmatch, numbers)):
                whole = all(map(_KEY.fullmatch, numbers))
                before = _BEFORE_COLON if any(each.kind is Kind.VALUES for each in fields[-2:]) else _BEFORE_MARK
                if whole and ((keyed and not marked) or before.match(text, token.end())) and (keyed or not bracketed):
                    add(numbers, Kind.KEY)
                elif (
                    whole
                    and not marked
                    and [word.lower() for word in words] in _OF
                    and fields
                    and fields[-1].kind is Kind.KEY
                ):
                    others.append(piece)  # `element 3 of 24 is 1.5`
                    words.clear()
                elif last:
                    last.numbers += numbers
                    growing = last
                else:
                    growing = add(numbers, Kind.OTHER if bracketed else Kind.VALUES)
            elif last and is_unit(piece) and not _BEFORE_MARK.match(text, token.end()):
                last.has_unit = True
            elif piece.lstrip("+-.")[:1].isdigit() or (last and _EXPONENT.fullmatch(piece)):
                others.append(piece)
                damaged = damaged or (piece if (fields or marked) and not _SETTING.fullmatch(piece) else "")
            elif (
                found := _numbered(piece, text[max(token.start() - 12, 0) : token.end() + 4])
            ) and not text.startswith(("=", " =", "["), token.end()):
                words.append(found[1])
                add([found[2]], Kind.KEY)
            elif piece.strip("#%$"):
                words.append(piece.lstrip("."))
                marked, word_end = piece.lower() in _SAYS, token.end()
        bracketed = False
    for one, other in pairwise(fields):  # `thread 0: sum = thread 1: sum = 1.5`, from threads that print in pieces
        if (
            one.kind is other.kind is Kind.KEY
            and one.word == other.word
            and is_index(one.word)
            and len(other.label) > 1
        ):
            damaged = damaged or other.word * ("=" in text[one.start : other.start])
    return Line(number, text, fields, tuple(words), damaged, others)


def _numbered(word: str, around: str) -> re.Match[str] | None:
    """`thread3`, `T3`, `run_3` and the `b0` of `b0 t3`, but not `H100` or `float32`."""
    found = _NUMBERED.fullmatch(word) if word[-1:].isdigit() else None
    short = (*"btwrc",) if found and SHORT_PAIR.search(around) else ("t",)
    return found if found and (is_index(found[1]) or is_run(found[1]) or found[1].lower() in short) else None


def key_of(field: Field) -> tuple[int, ...]:
    return tuple(int(number, 16 if "x" in number else 10) for number in field.numbers)
