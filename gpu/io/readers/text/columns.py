"""What a table's columns are: one array, the indices of its rows, or results beside what they should be."""

import math
import re
from dataclasses import replace
from itertools import takewhile

from ulpscope.gpu.io.arrays import SOLE_OUTPUT
from ulpscope.gpu.io.readers.failures import Unreadable, listed
from ulpscope.gpu.io.readers.options import Shape
from ulpscope.gpu.io.readers.text import names
from ulpscope.gpu.io.readers.text.keys import MOST_KEYS, is_constant
from ulpscope.gpu.io.readers.text.places import Piece, assemble
from ulpscope.gpu.io.readers.text.spelling import Printed, PrintedRun
from ulpscope.gpu.io.readers.text.tables import Table

_WHOLE = re.compile(r"\d{1,18}(?:\.0*)?")
_AS_VALUES = "Read as values: {}. For indices, add a header such as `i,value`."


def table_runs(table: Table, size: int | None, notes: list[str]) -> list[PrintedRun]:
    """`size` is how many values --shape asks for."""
    printed, titles = table.printed, table.titles
    if size != len(printed.words):
        printed, titles = _without_asides(printed, titles, notes)
    keys = _key_columns(printed, titles) if size != len(printed.words) else {}
    if keys and (runs := _placed(printed, keys)):
        labels = listed(list(keys.values()))
        if titles or table.spaced:
            notes.append(f"Rows were put in order by {labels}. If those are values, give --shape.")
            return [_outputs(run, [title for at, title in enumerate(titles) if at not in keys]) for run in runs]
        notes.append(_AS_VALUES.format(labels))
    return [_outputs(printed, titles)]


def note_counting_columns(printed: Printed, notes: list[str]) -> None:
    """Whole numbers that count the rows, or never change beside floats, may be an index or a setting."""
    if len(printed.shape) < 2 or math.prod(printed.shape[:-1]) < 3 or printed.writer or printed.shown:
        return
    width = printed.shape[-1]
    columns = {at: printed.words[at::width] for at in range(min(width, MOST_KEYS))}
    whole = {
        at: [int(float(word)) for word in each] for at, each in columns.items() if all(map(_WHOLE.fullmatch, each))
    }
    for group in (*([at] for at in whole), [0, 1], [0, 1, 2]):
        if len(group) < width and whole.keys() >= set(group):
            first = columns[group[0]][0]
            constant = len(group) == 1 and set(columns[group[0]]) == {first} and first.isdigit() and int(first) > 1
            if (constant and len(whole) < len(columns)) or _name_each_row([whole[at] for at in group]):
                notes.append(_AS_VALUES.format(listed([f"column {at + 1}" for at in group])))
                return


def _name_each_row(columns: list[list[int]]) -> bool:
    places = math.prod(max(column) - min(column) + 1 for column in columns)
    return max(map(min, columns)) <= 1 and len(set(zip(*columns, strict=True))) == len(columns[0]) == places


def _without_asides(printed: Printed, titles: list[str], notes: list[str]) -> tuple[Printed, list[str]]:
    """Timings and repeated settings are no results, unless the table has nothing else. `time` may be simulated."""
    width = len(titles)
    asides = [
        title
        for at, title in enumerate(titles)
        if (names.is_measurement(title) and title.lower() != "time") or is_constant(title, printed.words[at::width])
    ]
    kept = [title for title in titles if title not in asides]
    if not asides or all(names.is_index(title) or names.is_run(title) for title in kept):
        return printed, titles
    notes.append(f"Passed over as timings or settings: {listed(asides)}. If those columns are values, give --shape.")
    words = [word for at, word in enumerate(printed.words) if titles[at % width] not in asides]
    return Printed(words, (printed.shape[0], len(kept))), kept


def _key_columns(printed: Printed, titles: list[str]) -> dict[int, str]:
    """Whole numbers under a title such as `thread`, or with no header, before columns of floats."""
    if len(printed.shape) < 2 or printed.shape[0] < (2 if titles else 3):
        return {}
    width = printed.shape[1]
    if titles:
        keys = {
            at: title
            for at, title in enumerate(titles)
            if (names.is_index(title) or names.is_run(title))
            and (at == 0 or title.lower() not in ("index", "idx"))  # after a value, an index is a result
            and all(map(_WHOLE.fullmatch, printed.words[at::width]))
        }
    else:
        whole = takewhile(
            lambda at: all(word.isdigit() and len(word) < 19 for word in printed.words[at::width]), range(width)
        )
        keys = {at: f"column {at + 1}" for at in whole}
        if keys and any(
            word.lstrip("+-").isdigit() for at in range(len(keys), width) for word in printed.words[at::width]
        ):
            return {}
    return keys if len(set(keys.values())) == len(keys) < min(width, MOST_KEYS) else {}


def _placed(printed: Printed, labels: dict[int, str]) -> list[Printed]:
    """The rows of each run in order. Nothing, unless these columns name every element once in each run."""
    width, pieces = printed.shape[1], []
    for line, start in enumerate(range(0, len(printed.words), width)):
        row = printed.words[start : start + width]
        keys: dict[str, Shape] = {label: (int(row[at].partition(".")[0]),) for at, label in labels.items()}
        run = tuple(keys.pop(label)[0] for label in list(keys) if names.is_run(label))
        values = [word for at, word in enumerate(row) if at not in labels]
        pieces.append(Piece(keys, Printed(values, (len(values),)), line, run))
    try:
        runs = assemble(SOLE_OUTPUT, pieces, [])
    except Unreadable:
        return []
    return runs if len(runs) == len({piece.run for piece in pieces}) and not runs[0].shown else []


def _outputs(printed: Printed, titles: list[str]) -> PrintedRun:
    """One array, unless the header sets results beside what they should be."""
    width = len(titles)
    sides = any(map(names.is_host, titles)) and any(map(names.is_device, titles))
    if len(set(titles)) == width > 1 and (sides or any(names.expected_of(title) is not None for title in titles)):
        return {
            title: Printed(printed.words[at::width], printed.shape[:-1], axes=printed.axes)
            for at, title in enumerate(titles)
        }
    shape = tuple(side for side in printed.shape if side > 1)
    return {SOLE_OUTPUT: replace(printed, shape=shape, titles=tuple(titles) or printed.titles)}
