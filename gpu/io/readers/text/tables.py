"""Rows of numbers: CSV, TSV, or columns with spaces between them."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from ulpscope.gpu.io.readers.failures import Unreadable, shortened
from ulpscope.gpu.io.readers.options import ReadOptions
from ulpscope.gpu.io.readers.text.names import is_index, is_measurement, is_result, is_run, is_unit
from ulpscope.gpu.io.readers.text.places import note_passed
from ulpscope.gpu.io.readers.text.spelling import NUMBER, Printed, plain_words
from ulpscope.gpu.text import counted

_SEPARATORS = "\t;|, "  # the first wins a tie
_ANY_SEPARATOR = re.compile(r'[\s;|,"]+')
_SAMPLE_LINES = 50
_COMMENT = re.compile(r"(?:^|\s)(?:#(?![A-Z/0]+[!?]|N/A|##+$)|//|% ).*")
_RULE = re.compile(r"(?=.*---)[-+|: ]+")
# What a logger or a tool writes into the same stream.
_LOGGED = re.compile(
    r"\s*+(?:=+\w+=+ |={5,} [A-Z]|\d+%\||\d+ (?:error|mismatch|failure)(?:e?s)?\b"
    r"|\[?(?:\w*warn(?:ing)?|info|debug|note)[\]:])",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_ALMOST_NUMBER = re.compile(r"(?![-./\d]{8,10}\b(?<=[-./]\d\d)|\d\d?[-./]\d\d?[-./]\d|\d+:\d)[-+($\ufffd]?\.?\d")
_NO_VALUE = re.compile(r"n/?a|null|none|#.*|\.\.\.|\?|-", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]
    numeric: tuple[bool, ...]

    @property
    def has_words(self) -> bool:
        return any(cell and not number for cell, number in zip(self.cells, self.numeric, strict=True))


def is_numbers(line: str) -> bool:
    """Whether a line holds numbers and nothing else, whatever separates them."""
    words = [word for word in _ANY_SEPARATOR.split(line) if word]
    return bool(words) and all(map(NUMBER.fullmatch, words))


class Table(NamedTuple):
    printed: Printed  # of rows and columns, unless it is a flat list
    titles: list[str]  # of the columns, if it has a header
    spaced: bool  # with spaces or tabs between its columns


def read_table(
    text: str, options: ReadOptions, notes: list[str], first_line: int = 1, plain: bool = False, csv_file: bool = False
) -> Table:
    """`plain` says that no row or column only counts the others."""
    lines = ["" if _RULE.fullmatch(line) else _COMMENT.sub("", line) for line in text.split("\n")]
    logged = (
        {line for line in lines if _LOGGED.match(line)} if any(map(NUMBER.match, map(str.lstrip, lines))) else set()
    )
    note_passed([line for line in lines if line in logged], notes)
    if comments := [found[0] for found in _COMMENT.finditer(text)]:
        notes.append(f"Passed over {counted(len(comments), 'comment')}, from `{shortened(comments[0].strip())}`.")
    lines = ["" if line in logged else line for line in lines]
    separator = _separator(lines)
    rows = _rows(lines, separator, first_line)
    if separator == "," and _commas_are_decimal(rows, [""] * (first_line - 1) + lines, options.decimal):
        separator = ";"
        rows = _rows(lines, separator, first_line)
    numbered = not plain and _has_numbered_header(rows, options.size, csv_file)
    header, data = _find_data(rows, separator, numbered, notes)
    columns = _value_columns(header, data, notes)
    if not header and len(data) > 1 and _counts(data[0]) and (len(columns) > 1 or csv_file or "." in data[1].cells[0]):
        notes.append("The first row counts from 0, as a header may, and was read as values. If it is one, delete it.")
    # Lines of a flat list may be of any length, once --shape says how to fold it.
    flat = options.shape is not None and separator in " ," and len(columns) == len(data[0].cells)
    words, line_numbers = [], []
    for row in data:
        if len(row.cells) != len(data[0].cells) and not flat:
            if row.has_words and not data[0].has_words:
                raise _not_a_number(row, row.numeric.index(False))
            raise Unreadable(
                f"line {row.line:,} has {counted(len(row.cells), 'value')}, but line {data[0].line:,} has "
                f"{len(data[0].cells):,}. Fill in the row, or if this is one long list, give --shape."
            )
        for column in range(len(row.cells)) if flat else columns:
            if not row.numeric[column]:
                raise _not_a_number(row, column)
            words.append(row.cells[column])
            line_numbers.append(row.line)
    dotted = [word for word in words if "." in word or "," in word]
    if separator == ";" and not options.decimal and dotted and all(map(_THOUSANDS.fullmatch, dotted)):
        notes.append(f"The point in `{dotted[0]}` may group thousands. Give --decimal comma if it does.")
    words = plain_words(words, options.decimal, line_numbers.__getitem__)
    titles = [header.cells[column] for column in columns] if header else []
    printed = Printed(words, (len(words),) if flat else (len(data), len(columns)), titles=tuple(titles))
    if (
        header
        and separator == " "
        and not _names_columns(titles)
        and "  " not in lines[header.line - first_line].strip()
    ):
        if len(titles) > 1 and not plain:  # it may be a title, such as `Expected values`
            notes.append(
                f"The columns under `{shortened(' '.join(header.cells))}` were read as one array. "
                "If those words name them, put commas between the cells."
            )
        titles = []
    return Table(printed, [] if flat else titles, separator in " \t")


def _names_columns(titles: list[str]) -> bool:
    return not any(map(NUMBER.fullmatch, titles)) and any(is_result(it) or is_index(it) or is_run(it) for it in titles)


def is_under_header(lines: list[str], number: int) -> bool:
    """Whether that line is a row of plain cells, and the line above has a title for each."""
    filled = (line for line in reversed(lines[: number - 1]) if line.strip())
    above = next((line for line in filled if not (_RULE.fullmatch(line) or _LOGGED.match(line))), "")
    titles, cells = (_ANY_SEPARATOR.split(line.strip()) for line in (above, lines[number - 1]))
    plain = all(NUMBER.fullmatch(cell) or cell.isidentifier() for cell in cells)
    tabular = NUMBER.fullmatch(cells[0]) or any(each in above for each in _SEPARATORS.strip(" "))
    return plain and bool(tabular) and len(titles) == len(cells) and all(map(str.isidentifier, titles))


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    quoted = '"' in line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if quoted else line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(lines: list[str], separator: str, first_line: int) -> list[_Row]:
    # pandas writes a missing value in a single column as "", which is no blank line.
    split = ([""] if line == '""' else _cells(line, separator) for line in lines)
    return [
        _Row(line, cells, tuple(NUMBER.fullmatch(cell) is not None for cell in cells))
        for line, cells in enumerate(split, first_line)
        if cells
    ]


def _separator(lines: list[str]) -> str:
    """The one that leaves the most digits in cells that are numbers."""
    filled = [line for line in lines if line.strip()]
    sample = filled[:_SAMPLE_LINES] + filled[-_SAMPLE_LINES:]
    sample = list(filter(is_numbers, sample)) or [line for line in sample if NUMBER.match(line.lstrip())] or sample

    def digits(separator: str) -> int:
        cells = (cell for line in sample for cell in _cells(line, separator))
        return sum(len(cell.replace(",", "")) for cell in cells if NUMBER.fullmatch(cell))

    present = [each for each in _SEPARATORS if each == " " or any(each in line.strip() for line in sample)]
    return max(present, key=digits)


def _commas_are_decimal(rows: list[_Row], lines: list[str], decimal: str | None) -> bool:
    """`1,5` alone on each line may be one number or two."""
    data = [row for row in rows if any(row.numeric) and not row.has_words]
    pairs = [row for row in data if len(row.cells) == 2]
    if not pairs or not all(len(row.cells) == 1 or NUMBER.fullmatch(lines[row.line - 1].strip()) for row in data):
        return False
    if decimal or max(len(row.cells) for row in data) > 2:
        return decimal == "comma"
    if any(re.match(r"0\d+(e|$)", row.cells[1].lower()) and "." not in row.cells[0] for row in pairs):
        return True  # no writer pads a number of its own with zeros
    above = [row for row in rows if row.line < data[0].line]
    if above and len(above[-1].cells) == 2 and not any(" " in cell for cell in above[-1].cells):
        return False  # a header with two names
    raise Unreadable(
        f"line {pairs[0].line:,} has `{shortened(lines[pairs[0].line - 1].strip())}`, which may be one number "
        "or two. Give --decimal comma for a decimal comma, or --decimal point for two columns."
    )


def _find_data(rows: list[_Row], separator: str, numbered: bool, notes: list[str]) -> tuple[_Row | None, list[_Row]]:
    """The header, and every row from the first of numbers to the last."""
    places = [place for place, row in enumerate(rows) if any(row.numeric) and not row.has_words]
    places = places[numbered:]
    if not places:
        layouts = Counter(row.numeric for row in rows if any(row.numeric) and row.has_words)
        if not layouts:
            raise Unreadable("no numbers were found in it." + _first_line(rows))
        layout = max(layouts, key=lambda each: layouts[each] * sum(each))
        places = [place for place, row in enumerate(rows) if row.numeric == layout and row.has_words]
        if len(places) > 2 and [rows[at].cells[0].endswith(":") for at in places[-2:]] == [False, True]:
            places.pop()  # `checksum: 1.5`, under rows such as `a 1.5`
        if len(places) == 1:
            row = rows[places[0]]
            raise _not_a_number(row, row.numeric.index(False))
    above, data, below = rows[: places[0]], rows[places[0] : places[-1] + 1], rows[places[-1] + 1 :]
    if above and separator == " " and len(above[-1].cells) == len(data[0].cells) - 1 and _numbers_rows(data):
        above[-1] = _Row(above[-1].line, ["", *above[-1].cells], (False, *above[-1].numeric))  # as pandas prints
    # A row of units or a stray line may stand between the header and the numbers.
    fitting = [row for row in reversed(above) if len(row.cells) == len(data[0].cells)]
    named = (row for row in fitting if _names_columns(row.cells))
    likely = (
        row for row in fitting if row is above[-1] or (separator != " " and all(map(str.isidentifier, row.cells)))
    )
    header = next(named, None) or next(likely, None)
    # Between a title and the numbers, "" is how a spreadsheet saves an empty row.
    if above and above[0].has_words and " " in separator.join(above[0].cells):
        above = [row for row in above if row.cells != [""]]
    if above and separator != " " and len(above[-1].cells) > len(data[0].cells) > 0:
        notes.append(f"Line {above[-1].line:,} has more cells than the rows under it have values.")
    for row in above + below:
        nearest = data[0] if row.line < data[0].line else data[-1]
        if not (row is header and _counts(row)) and _is_damaged_data(row, nearest, separator):
            raise _not_a_number(row, row.numeric.index(False) if False in row.numeric else 0)
    if passed := above + below:
        first = shortened(separator.join(passed[0].cells))
        notes.append(f"Passed over {counted(len(passed), 'line')} of title, header or footer, from `{first}`.")
    return header, data


def _first_line(rows: list[_Row]) -> str:
    return f" Line {rows[0].line:,} has `{shortened(' '.join(rows[0].cells))}`." if rows else ""


def _counts(row: _Row) -> bool:
    """Whether it is 0, 1, 2 and so on, which is how pandas names columns, perhaps after a corner cell."""
    cells = row.cells if row.numeric[0] else row.cells[1:]
    return bool(cells) and cells == [str(place) for place in range(len(cells))]


def _has_numbered_header(rows: list[_Row], size: int | None, csv_file: bool) -> bool:
    """Whether the first row of numbers is pandas' names for the columns. `size` is how many values there must be."""
    first = next((row for row in rows if any(row.numeric) and not row.has_words), None)
    rest = [row for row in rows if first and row.line > first.line and any(row.numeric)]
    if not (first and rest and _counts(first)):
        return False
    if not first.cells[0]:
        return all(row.cells[0] for row in rest)
    if len(rest[0].cells) == len(first.cells) + 1 and _numbers_rows(rest):
        return True
    cells = [cell for row in rest for cell in row.cells]
    if size in (len(cells), len(cells) + len(first.cells)):
        return size == len(cells)
    # pandas writes no float as a whole number. %g writes zero as 0, but never ends a number in .0.
    floats = all(not cell.lstrip("+-").isdigit() for cell in cells)
    return floats and (len(first.cells) > 1 or csv_file or any(cell.endswith(".0") for cell in cells))


def _numbers_rows(data: list[_Row]) -> bool:
    return len(data) > 1 and all(row.cells[0] == str(place) for place, row in enumerate(data))


def _is_row_numbers(title: str, cells: list[str]) -> bool:
    """pandas leaves its index untitled, and the rows that a filter or a sort kept have any numbers there."""
    return title.lower() in ("", "unnamed: 0") and all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)


def _is_damaged_data(row: _Row, model: _Row, separator: str) -> bool:
    """A first or last row with a bad cell must not pass for a title or a footer."""
    almost = [
        number or bool(_NO_VALUE.fullmatch(cell) or (_ALMOST_NUMBER.match(cell) and " " not in cell))
        for cell, number in zip(row.cells, row.numeric, strict=True)
    ]
    if row.cells == [""] or all(almost):
        return True
    if len(model.cells) == 1 and len(row.cells) == 2 and abs(row.line - model.line) == 1:
        return row.numeric[0] or (row.numeric[1] and "." in row.cells[1])
    if separator != " " and len(row.cells) == len(model.cells) and any(row.numeric):
        return True
    return 2 * sum(row.numeric) > len(row.cells) or (row.numeric[0] and len(row.cells) == len(model.cells))


def _value_columns(header: _Row | None, data: list[_Row], notes: list[str]) -> list[int]:
    columns: list[int] = []
    for column in range(len(data[0].cells)):
        rows = [row for row in data if column < len(row.cells)]
        cells = [row.cells[column] for row in rows]
        if not columns and not any(cells):
            continue
        if all(cell[:1].isalpha() and not _NO_VALUE.fullmatch(cell) for cell in cells) and not any(
            row.numeric[column] for row in rows
        ):
            notes.append(f"Column {column + 1} holds labels, such as `{shortened(cells[0])}`, and was passed over.")
            before = rows[0].cells[max(column - 2, 0)].rstrip(":=")
            is_timing = all(map(is_unit, cells)) and (before == "took" or is_measurement(before))
            if is_timing and len(columns) > 1 and columns[-1] == column - 1:
                notes.append(f"Column {columns.pop() + 1} is measured in `{shortened(cells[0])}`, and was passed over.")
        elif header and column == 0 < len(header.cells) - 1 and _is_row_numbers(header.cells[0], cells):
            notes.append("Column 1 only numbers the rows, and was passed over.")
        else:
            columns.append(column)
    return columns


def _not_a_number(row: _Row, column: int) -> Unreadable:
    cell = row.cells[column]
    where = f"line {row.line:,}, column {column + 1:,}"
    if not cell:
        return Unreadable(f"{where} is empty. Write nan for a missing value.")
    if "\ufffd" in cell:
        return Unreadable(f"{where} has `{shortened(cell)}`, with a character that is not UTF-8. Save it as UTF-8.")
    return Unreadable(
        f"{where} has `{shortened(cell)}`, which is not a number. "
        "Correct it, or put # and a space in front of the line to leave it out."
    )
