"""Puts printed pieces where their indices say, and lines the outputs up as runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ulpscope.gpu.io.arrays import SOLE_OUTPUT
from ulpscope.gpu.io.readers.failures import Unreadable, listed, shortened
from ulpscope.gpu.io.readers.options import Shape
from ulpscope.gpu.io.readers.text.fields import Kind, key_of, split_line
from ulpscope.gpu.io.readers.text.names import expected_of, is_column, is_index, is_perhaps_run, is_run, is_thread
from ulpscope.gpu.io.readers.text.spelling import Printed, PrintedRun, value_of
from ulpscope.gpu.text import counted

OWN, ADDRESS = "subscript", "address"
_RUNS_APART = 1e-3


class Piece(NamedTuple):
    """One number, row or array of an output."""

    keys: dict[str, Shape]  # by label; OWN is the array's own subscript
    printed: Printed
    line: int
    run: Shape = ()


def assemble(name: str, pieces: Sequence[Piece], notes: list[str]) -> list[Printed]:
    """One array for each run. Threads print in any order, and an index that comes again belongs to the next run."""
    pieces = sorted(pieces, key=lambda piece: piece.run)
    labels, places = _places(name, pieces, notes)
    cells = defaultdict(list)
    for place, piece in zip(places, pieces, strict=True):
        cells[place].append(piece)
    fewest, most = (pick(cells, key=lambda place: len(cells[place])) for pick in (min, max))
    if len(cells[fewest]) != len(cells[most]):
        raise Unreadable(
            f"line {cells[most][-1].line:,} makes {len(cells[most]):,} values of `{_element(name, most)}`, but "
            f"`{_element(name, fewest)}` has {len(cells[fewest]):,}. Print each element once in each run."
        )
    indices = sorted(cells)
    runs = zip(*(cells[index] for index in indices), strict=True)
    return [_join(name, labels, indices, run, notes) for run in runs]


def _places(name: str, pieces: Sequence[Piece], notes: list[str]) -> tuple[list[str], list[Shape]]:
    """The labels of the fewest keys that tell the pieces apart, and each piece's index by those."""
    first = pieces[0]
    own = len(first.keys.get(OWN, ()))
    for piece in pieces:
        if (count := len(piece.keys.get(OWN, ()))) != own:
            raise Unreadable(
                f"line {piece.line:,} gives `{shortened(name)}` {counted(count, 'index', 'indices')}, "
                f"but line {first.line:,} gives it {own}."
            )
    axes = [
        (label, [piece.keys[label][at] for piece in pieces])
        for label in sorted(first.keys, key=lambda label: (label == OWN, bool(is_thread(label) or is_column(label))))
        if all(len(piece.keys.get(label, ())) == len(first.keys[label]) for piece in pieces)
        for at in range(len(first.keys[label]))
    ]

    def distinct(chosen: list[tuple[str, list[int]]]) -> int:
        return len(set(zip(*(column for _, column in chosen), strict=True))) or 1

    fixed = [label for label, column in axes if label != OWN and column[0] and len(set(column)) == 1 < len(column)]
    axes = [axis for axis in axes if axis[0] == OWN or distinct([axis]) > 1]
    for axis in [axis for axis in axes if is_perhaps_run(axis[0])]:
        rest = [each for each in axes if each is not axis]
        if _repeats(pieces, [column for _, column in rest]):
            axes = rest
    kept, every = list(axes), distinct(axes)
    if not own and (enough := [axis for axis in axes if distinct([axis]) == every]):
        kept = [min(enough, key=lambda axis: max(axis[1]))]
    for axis in kept[: len(kept) - own]:
        if distinct(rest := [each for each in kept if each is not axis]) == every:
            kept = rest
    if own and every != distinct(kept[:-own]) * distinct(kept[-own:]):  # another thread wrote it in another run
        kept = kept[-own:]
    labels = [label for label, _ in kept]
    used = [label for label in dict.fromkeys(labels) if label.strip() and label != OWN]
    if used:
        notes.append(f"Elements are ordered by {listed(used)}.")
    unused = (label for label in (*fixed, *(label for label, _ in axes)) if label not in labels)
    if spare := list(dict.fromkeys(label.strip() or "other indices" for label in unused)):
        notes.append(f"Passed over beside `{shortened(name)}`, as it is placed without them: {listed(spare)}.")
    return labels, list(zip(*(column for _, column in kept), strict=True)) or [()] * len(pieces)


def _repeats(pieces: Sequence[Piece], columns: list[list[int]]) -> bool:
    """Whether pieces with the same index by these columns are as near as runs of one computation usually are."""
    firsts: dict[Shape, list[str]] = {}
    for piece, *place in zip(pieces, *columns, strict=True):
        words = piece.printed.words
        for one, other in zip(firsts.setdefault(tuple(place), words), words, strict=False):
            if one != other and not math.isclose(value_of(one), value_of(other), rel_tol=_RUNS_APART):
                return False
    return len(firsts) < len(pieces)


def _join(name: str, labels: list[str], indices: list[Shape], run: Sequence[Piece], notes: list[str]) -> Printed:
    model = run[0].printed
    if indices == [()]:
        return model
    words = [word for piece in run for word in piece.printed.words]
    if _are_offsets(labels, indices, run):
        return replace(model, words=words, shape=(len(words),))
    for piece in run:
        if (piece.printed.shape, piece.printed.stated_dtype) != (model.shape, model.stated_dtype):
            raise Unreadable(
                f"line {piece.line:,} has {counted(len(piece.printed.words), 'value')} of `{shortened(name)}`, but "
                f"line {run[0].line:,} has {len(model.words):,}. Every row needs the same shape and dtype."
            )
    axes = [sorted(set(axis)) for axis in zip(*indices, strict=True)]
    shape = tuple(map(len, axes))
    gapless = all(axis[-1] - axis[0] == len(axis) - 1 for axis in axes)
    starts, whole = {axis[0] for axis in axes}, math.prod(shape) == len(indices)
    shown, first = model.shown, 0
    if whole and gapless and starts == {1}:
        first = 1
        notes.append(f"The indices of `{shortened(name)}` start at 1. Elements are counted from 0 here.")
    elif not (whole and gapless and starts == {0}):
        last = sum(place * math.prod(shape[axis + 1 :]) for axis, place in enumerate(indices[-1]))
        short_block = OWN not in labels and gapless and starts == {0} and last == len(indices) - 1
        shape, shown = shape if whole else (len(indices),), shown if short_block else tuple(indices)
    return replace(model, words=words, shape=shape + model.shape, shown=shown, first_index=first, axes=tuple(labels))


def _are_offsets(labels: list[str], indices: list[Shape], run: Sequence[Piece]) -> bool:
    """Whether the rows are one long list, each after the position or the address of its first value."""
    width = len(run[0].printed.words)
    if len(labels) != 1 or len(run) < 2 or len(run[0].printed.shape) > 1 or len(run[-1].printed.words) > width:
        return False
    steps = {after[0] - before[0] for before, after in pairwise(indices)}
    if len(steps) > 1 or any(len(piece.printed.words) != width for piece in run[:-1]):
        return False
    if labels == [ADDRESS]:
        return steps.pop() / width in (1, 2, 4, 8)
    return steps == {width} and width > 1 and indices[0][0] <= 1


def _element(name: str, index: Shape) -> str:
    return shortened(name) + "".join(f"[{place}]" for place in index)


class Labelled(NamedTuple):
    label: str
    printed: Printed
    line: int
    heading: str = ""  # that it stands under


def as_runs(found: Sequence[Labelled], notes: list[str]) -> list[PrintedRun]:
    """Names are outputs, `row 1` and `x[1]` are parts of one, and `run 1`, `try 1` or no name at all are runs."""
    series = defaultdict(list)
    for label, printed, line, heading in found:
        name, keys = _name_and_keys(label)
        if name == SOLE_OUTPUT and keys:  # `Row 0` is a part of what its heading names
            above, outer = _name_and_keys(heading)
            name, keys = above or name, outer | keys
        series[name].append(Piece(keys, printed, line))
    for name, pieces in series.items():  # `out (5)` above five values is their number
        if all(piece.keys == {OWN: piece.printed.shape} for piece in pieces):
            series[name] = [piece._replace(keys={}) for piece in pieces]
    names = {"".join(letter for letter in name if not letter.isdigit()) for name in series}
    # A debugger's `$1` and a model's `layer1.weight` are different arrays.
    if len(series) > 1 and ("" in series or (len(names) == 1 and not set("$.") & set(*names))):
        pieces = sorted((piece for each in series.values() for piece in each), key=lambda piece: piece.line)
        return [{SOLE_OUTPUT: piece.printed} for piece in pieces]
    named = {SOLE_OUTPUT if len(series) == 1 else name: pieces for name, pieces in series.items()}
    return zip_runs({name: assemble(name, pieces, notes) for name, pieces in named.items()})


def _name_and_keys(label: str) -> tuple[str, dict[str, Shape]]:
    line = split_line(0, label)
    words: list[str] = []
    keys = {}
    for at, field in enumerate(line.fields):
        indexed = is_index(field.word) and len(field.numbers) == 1 and field.numbers[0].isdigit()
        if is_run(field.word):
            words += field.label[:-1]
        elif field.kind is Kind.SUBSCRIPT:
            words += field.label
            keys[OWN] = key_of(field)
        elif (indexed and len(field.numbers[0]) < 19) or (
            field.kind is Kind.KEY and (is_index(field.word) or not field.word or len(field.numbers) > 1)
        ):
            words += field.label[:-1]
            keys[field.word or " " * (at + 1)] = key_of(field)
        else:
            words += [*field.label, *field.numbers]
    if any(map(is_run, line.tail)):  # `second run`
        return "", keys
    return " ".join([*words, *line.tail]) or (SOLE_OUTPUT if keys else ""), keys


def zip_runs(series: dict[str, list[Printed]]) -> list[PrintedRun]:
    most = max(series, key=lambda name: len(series[name]))
    for name, each in series.items():
        if len(each) == 1 and expected_of(name) is not None:  # printed once, for all runs
            each *= len(series[most])
        if len(each) != len(series[most]):
            raise Unreadable(
                f"`{shortened(most)}` is printed for {len(series[most]):,} runs, but `{shortened(name)}` "
                f"for {len(each):,}. Print every output in every run."
            )
    return [dict(zip(series, run, strict=True)) for run in zip(*series.values(), strict=True)]


def note_passed(lines: Sequence[str], notes: list[str]) -> None:
    """Of the lines that were not read, those with digits are quoted."""
    if numbered := [f"`{shortened(line.strip(), 60)}`" for line in lines if any(map(str.isdigit, line))]:
        notes.append(f"Passed over the numbers in {counted(len(numbered), 'other line')}: {listed(numbered, 3)}.")
