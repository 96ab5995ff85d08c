"""Arrays in brackets, as NumPy, PyTorch, JAX and Python print them."""

import math
import re
from dataclasses import replace

from ulpscope.gpu.io.readers.failures import Unreadable, shortened
from ulpscope.gpu.io.readers.options import Shape, parse_shape
from ulpscope.gpu.io.readers.text.names import is_size
from ulpscope.gpu.io.readers.text.places import Labelled, as_runs, note_passed
from ulpscope.gpu.io.readers.text.spelling import NUMBER, Printed, PrintedRun, plain_words
from ulpscope.gpu.io.readers.text.tables import is_numbers
from ulpscope.gpu.io.readers.text.templates import HEADING

_START = re.compile(
    r"\b(?P<call>tensor|Tensor|array|Array|DeviceArray|matrix|memmap)\(\s*"
    r"|\bnp\.(?P<scalar>b?float\d+|u?int\d+)\("
    r"|(?<![\w\]])(?<!Size\()(?=\[[\[\s]{0,80}+(?:[-+]?\.?\d|[-+]?(?i:nan|inf|infinity|true|false)\b|\]))"
)
_TOKEN = re.compile(r"[\[\],]|[^\s\[\],]+")
_SCALAR = re.compile(r"[^\s,()]*")
_SUFFIX = re.compile(r"(?:[^()]|\([^()]*\)){0,400}\)")
_DTYPE = re.compile(r"dtype=['\"]?(?:\w+\.)*([<>|]?\w+)")
_SHAPE = re.compile(r"(?:shape|size)=(\([\d, ]*\))")
_LABEL = re.compile(
    r"((?:[\w$]|[(\[][\d, ]+[)\]])(?:[\w.$ ]|[(\[][\d, ]+[)\]]|(?<=\d)[:,]|=(?=\d))*?)['\"]?\s*[=:|]\s*$"
)
_WORDS = re.compile(r"^([A-Za-z][\w. ]{0,60}?) +$")  # as print("step", 3, x) leaves them, with no colon
_ENDS_LINE = re.compile(r"[ \t,;})]*(?:$|\[|['\"]?\w+['\"]?\s*[=:])", re.MULTILINE)
_LAST_WORD = re.compile(r"([A-Za-z]*)[ =:]*$")
_ONE_LINE = re.compile(r"\[([^\[\]\n]{0,200})\]")
_CODES = {"f": "float", "i": "int", "u": "uint"}
_MAX_DEPTH = 32


def read_printouts(text: str, notes: list[str]) -> list[PrintedRun]:
    """Nothing, if brackets are not what holds this text's numbers."""
    found: list[tuple[bool, Labelled]] = []
    around, at, passed, line, heading = [], 0, 0, 1, ""
    while start := _START.search(text, at):
        before = text[max(passed, start.start() - 120) : start.start()]
        label = _LABEL.search(before.rstrip().rpartition("\n")[2])
        called = bool(start["call"] or start["scalar"])
        if not called and not _is_bare_array(text, start.end(), bool(label)):
            at = start.end() + 1
            continue
        if label and label.string[: label.start()].rstrip().endswith(("+", "*")):  # an operand, as in [1] + [2] = [3]
            label = None
        label = label or _WORDS.search(before.rpartition("\n")[2])
        printed, at = _call(text, start) if called else _brackets(text, start.end())
        if called or _ENDS_LINE.match(text, at) or (label and label.re is _LABEL and len(printed.words) > 1):
            line += text.count("\n", passed, start.start())
            between = text[passed : start.start()].split("\n")[bool(passed) : -1]
            heading = next(filter(HEADING.fullmatch, reversed(between)), heading)
            found.append((called, Labelled(label[1].strip() + ":" if label else "", printed, line, heading)))
            line += text.count("\n", start.start(), at)
            around += "".join(text[passed : start.start()].rsplit(label[1] if label else "\0", 1)).split("\n")
            passed = at
    around += text[passed:].split("\n")
    if any(called for called, _ in found):
        if not all(called for called, _ in found):
            notes.append("Numbers in plain brackets were passed over, since the text has printed arrays too.")
        found = [each for each in found if each[0]]
    elif not found or any(map(is_numbers, around)):
        return []
    note_passed(around, notes)
    arrays = [labelled for _, labelled in found]
    kinds = {(each.shape, each.stated_dtype, "".join(each.words).replace("-", "").isdigit()) for _, each, *_ in arrays}
    if len(kinds) > 1 and text.lstrip().startswith(("(tensor", "(array")) and text.count("\n(") == 0:
        return [{str(place): each.printed for place, each in enumerate(arrays)}]  # a function's several results
    return as_runs(arrays, notes)


def _is_bare_array(text: str, at: int, labelled: bool) -> bool:
    """Not `[12:00:01] done`, `time [1 ms]` or `shape: [2, 3]`, as logs and titles have them."""
    before = text[max(at - 80, 0) : at].rpartition("\n")[2]
    if is_size(_LAST_WORD.findall(before)[0]):
        return False
    group = _ONE_LINE.match(text, at)
    if not group or not group[1].strip() or is_numbers(group[1].replace("...", " ").replace("…", " ")):
        return True
    # Alone on its line, it is an array with a fault that must be named.
    return (labelled or not before.strip()) and bool(_ENDS_LINE.match(text, group.end()))


def _line(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1


def _number(word: str, text: str, at: int) -> str:
    if not NUMBER.fullmatch(word):
        raise Unreadable(f"line {_line(text, at):,} has `{shortened(word)}` in an array, which is not a real number.")
    return word


def _call(text: str, start: re.Match[str]) -> tuple[Printed, int]:
    at = start.end()
    if text.startswith("[", at):
        printed, at = _brackets(text, at)
    else:
        word = _SCALAR.findall(text[at : at + 400])[0]
        printed = Printed(plain_words([_number(word, text, at)], None, lambda _: _line(text, at)), ())
        at += len(word)
    if not (suffix := _SUFFIX.match(text, at)):
        raise Unreadable(f"the array that starts on line {_line(text, start.start()):,} is cut off before its `)`.")
    dtype = found[1] if (found := _DTYPE.search(suffix[0])) else start["scalar"]
    if dtype and (code := re.fullmatch(r"[<>|]?([fiu])(\d)", dtype)):
        dtype = f"{_CODES[code[1]]}{8 * int(code[2])}"
    if found := _SHAPE.search(suffix[0]):
        printed = _with_shape(printed, parse_shape(found[1]), _line(text, at))
    torch = start["call"] == "tensor"
    writer = "torch" if torch else "numpy" if start["call"] else ""
    usual = "float32" if torch else "float64"
    return replace(printed, writer=writer, stated_dtype=dtype, usual_float=usual), suffix.end()


def _with_shape(printed: Printed, shape: Shape, line: int) -> Printed:
    if printed.shown:
        return replace(printed, shown=shape)
    if math.prod(shape) != len(printed.words):
        raise Unreadable(f"line {line:,} states the shape {shape}, but the values printed have {printed.shape}.")
    return replace(printed, shape=shape)


def _brackets(text: str, start: int) -> tuple[Printed, int]:
    words: list[str] = []
    counts: list[int] = []  # items so far in each open bracket
    sides: dict[int, int] = {}
    value_depths: set[int] = set()
    elided = spaced = False
    tight_comma = None
    previous = ""
    for token in _TOKEN.finditer(text, start):
        word, at = token[0], token.start()
        if word == ",":
            if text[at - 1].isdigit() and text[at + 1 : at + 2].isdigit():
                tight_comma = at
            elif text[at + 1 : at + 2] == " " and previous != "]":
                spaced = spaced or tight_comma is not None
        elif word in ("...", "…"):
            elided = True
        elif word == "]":
            count = counts.pop()
            if sides.setdefault(len(counts), count) != count:
                raise Unreadable(
                    f"line {_line(text, at):,} ends a row of {count:,}, where earlier rows have "
                    f"{sides[len(counts)]:,}. Copy the whole print-out."
                )
            if not counts:
                break
        else:
            if counts:
                counts[-1] += 1
            if word != "[":
                spaced = spaced or previous not in ("[", ",")
                words.append(_number(word, text, at))
                value_depths.add(len(counts))
            elif len(counts) < _MAX_DEPTH:
                counts.append(0)
            else:
                raise Unreadable(f"line {_line(text, at):,} nests brackets more than {_MAX_DEPTH} deep.")
        previous = word
    else:
        raise Unreadable(f"the array that starts on line {_line(text, start):,} is cut off before its `]`.")
    if value_depths - {len(sides)}:
        raise Unreadable(f"the array that starts on line {_line(text, start):,} mixes numbers and rows.")
    if tight_comma is not None and spaced:
        raise Unreadable(
            f"line {_line(text, tight_comma):,} has `{shortened(text[tight_comma - 1 : tight_comma + 2])}` in "
            "brackets, where the comma may be a decimal mark. Write decimal points, and one kind of separator."
        )
    shape = tuple(sides[depth] for depth in range(len(sides)))
    # Only NumPy prints arrays without commas.
    writer = "numpy" if len(words) > 1 and text.find(",", start, at) < 0 else ""
    words = plain_words(words, None, lambda _: _line(text, start))
    return Printed(words, shape, writer, shown=elided or None), at + 1
