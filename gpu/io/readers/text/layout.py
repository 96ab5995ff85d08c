"""Rewrites frames, headings and prefixes as plain tables and templates. Every line keeps its number."""

import re
from itertools import pairwise

from ulpscope.gpu.io.readers.text.names import is_run
from ulpscope.gpu.io.readers.text.subscripts import plain_subscripts
from ulpscope.gpu.io.readers.text.tables import is_numbers

_PAIRED = re.compile(
    r"^(?!\[\d\d:\d\d)\[\d++(?:[:|]\d++)++\](?!\w)|(?<!\S)<\d++(?:, ?\d++)*+>", re.MULTILINE
)  # block, thread
_RUN_TOGETHER = re.compile(r"^([A-Za-z_]\w*+)(?=[ \[(=:]).{8,}", re.MULTILINE)
_BARS = str.maketrans("│┃║┆", "||||")
_BORDER = re.compile(r"^[ ─-╿]*+$|^ *+\+[-=+]++ *+$", re.MULTILINE)
_BETWEEN_BARS = re.compile(r"^ *+\|(.*)\| *+$", re.MULTILINE)
_PANDAS_FOOTER = re.compile(r"^(?:\[\d+ rows x \d+ columns\]|(?:(?:Name|Length): .*, )?dtype: \w+) *$", re.MULTILINE)
_PANDAS_ROW = re.compile(r"^(\d++)( ++\S.*)")
_RANGE = re.compile(r"(?:(?<=\w)|^)\[(\d++)(?::|\.\.|-)\d++\](?= *[=:])", re.MULTILINE)
_ABOVE_ROWS = re.compile(
    r"^(\[?[A-Za-z][\w .]{0,60}+(?:\[[\dx]++)?\]?)"
    r"(?=\n++(?i:(?:row +|i ?= ?)0\b|[\[(]?0[\]):])[:| ]*+[-+\[({ ]*+(?i:\d|nan|inf))",
    re.MULTILINE,
)
_RUN_COMMENT = re.compile(r"^# *+([A-Za-z]++) ?#?\d++ *+$", re.MULTILINE)
_LEVEL = re.compile(r"^(?:\[(?:INFO|DEBUG)\]|(?:INFO|DEBUG):(?:[\w.]+:)?)(.*)", re.MULTILINE)
_TITLE = re.compile(r"\[?[A-Za-z]\w*+(?: [\w#]++){0,3}\]? *+")


def plain_layout(text: str) -> str:
    text = _drawn_table(_frame(text))
    text = _LEVEL.sub(lambda found: found[1] if is_numbers(found[1]) else found[0], text)
    # Several ranges are placed by their starts.
    text = _RANGE.sub(r"[\1]" if len(set(_RANGE.findall(text))) > 1 else "", text)
    text = _RUN_COMMENT.sub(lambda found: f"{found[0][1:].strip()}:" if is_run(found[1]) else found[0], text)
    text = plain_subscripts(text)
    text = _PAIRED.sub(lambda found: f"({found[0][1:-1].replace(':', ',').replace('|', ',')})", text)
    text = _headings(_RUN_TOGETHER.sub(_parted, text))
    # Rows that have only a number for a label are named by the line above the first.
    return _ABOVE_ROWS.sub(r"\1:", text) if len(set(_ABOVE_ROWS.findall(text))) > 1 else text


def _headings(text: str) -> str:
    """Titles that repeat a template, such as `Run 1` and `Run 2`, are headings even with no colon."""
    lines = text.split("\n")
    filled = [at for at, line in enumerate(lines) if line.strip()]
    titles = {
        at: lines[at].split()
        for at, below in pairwise(filled)
        if _TITLE.fullmatch(lines[at]) and is_numbers(lines[below]) and not is_numbers(lines[at])
    }
    alike = len(titles) > 1 and any(len({words[end] for words in titles.values()}) == 1 for end in (0, -1))
    if not alike or any(map(is_numbers, lines[: min(titles)])):
        return text
    return "\n".join(line.rstrip() + ":" if at in titles else line for at, line in enumerate(lines))


def _parted(found: re.Match[str]) -> str:
    """`sum = 1.5sum = 2.5`, from a printf with no line end."""
    start = found[0][: len(found[1]) + 1]
    parted = rf"\b0[xX][\da-fA-F]++(?![\w.])|(?<=\d)(?={re.escape(start)})"  # hexadecimal digits are no name
    return re.sub(parted, lambda at: at[0] or " ", found[0]) if found[0].count(start) > 1 else found[0]


def _drawn_table(text: str) -> str:
    return _BETWEEN_BARS.sub(r"\1", _BORDER.sub("", text.translate(_BARS)))


def _frame(text: str) -> str:
    """A pandas print-out has a footer, or a header that is aligned to the right and has no title for the index."""
    footed, lines = _PANDAS_FOOTER.search(text), _PANDAS_FOOTER.sub("", text).split("\n")
    filled = [at for at, line in enumerate(lines) if line.strip(" .")]
    if not filled or not all(_PANDAS_ROW.fullmatch(lines[at]) for at in filled[1:]):
        return text
    first, last = lines[filled[0]], lines[filled[-1]]
    headed = first[0] == " " and len(first) == len(last) and len(first.split()) == len(last.split()) - 1
    if headed and "..." not in text:
        return "\n".join("|" * (at == filled[0]) + "|".join(line.split()) for at, line in enumerate(lines))
    if not (headed or footed):
        return text
    kept = set(filled[headed:])
    return "\n".join(_PANDAS_ROW.sub(r"\1:\2", line) if at in kept else "" for at, line in enumerate(lines))
