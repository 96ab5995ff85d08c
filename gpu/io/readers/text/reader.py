"""Reads texts as runs."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate

import numpy as np

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array, quiet
from ulpscope.gpu.io.arrays import SOLE_OUTPUT
from ulpscope.gpu.io.process.signals import holding_the_gil
from ulpscope.gpu.io.readers.column_order import in_another_order
from ulpscope.gpu.io.readers.failures import Unreadable, listed, reading, shortened
from ulpscope.gpu.io.readers.options import ReadOptions, dtype_named, fit_shape
from ulpscope.gpu.io.readers.stored import Outputs, Stored
from ulpscope.gpu.io.readers.text import names
from ulpscope.gpu.io.readers.text.bits import read_bits
from ulpscope.gpu.io.readers.text.blocks import read_blocks
from ulpscope.gpu.io.readers.text.columns import note_counting_columns, table_runs
from ulpscope.gpu.io.readers.text.places import note_passed
from ulpscope.gpu.io.readers.text.printouts import read_printouts
from ulpscope.gpu.io.readers.text.rewriting import respell
from ulpscope.gpu.io.readers.text.spelling import Printed, PrintedRun, value_of
from ulpscope.gpu.io.readers.text.tables import is_numbers, is_under_header, read_table
from ulpscope.gpu.io.readers.text.templates import Templates
from ulpscope.gpu.io.readers.text.values import Known, convert
from ulpscope.gpu.text import brief, counted

_NEAR = 16  # outputs


@holding_the_gil()
def read_texts(
    texts: list[tuple[str, str]], options: ReadOptions, typed: Outputs, notes: list[str]
) -> list[list[Outputs]]:
    """The runs of each (origin, text). `typed` is a binary run beside them, whose dtypes they take."""
    files: list[list[Outputs]] = []
    series: dict[str, list[tuple[str, Printed, Outputs]]] = defaultdict(list)
    for origin, text in texts:
        with reading(origin):
            runs = _find(text, options, origin.lower().endswith((".csv", ".tsv")), notes)
            if len(runs) > 1:
                notes.append(
                    "A text that prints an output several times was read as that many runs. "
                    "If they are parts of one array, print an index with each."
                )
            if len(runs[0]) > 1:
                notes.append(f"The text was read as the outputs {listed(list(runs[0]), 20)}.")
            files.append([{} for _ in runs])
            for run, outputs in zip(runs, files[-1], strict=True):
                for name, printed in run.items():
                    if len(run) == 1 and options.shape is not None:
                        printed = replace(printed, shape=fit_shape(options.shape, len(printed.words)))
                    if options.shape is None:
                        note_counting_columns(printed, notes)
                    series[name].append((origin, printed, outputs))
    results = [name for name in series if len(series) == 1 or names.expected_of(name) is None]
    for name, found in series.items():
        beside = typed.get(name) or (next(iter(typed.values())) if len(typed) == 1 and results == [name] else None)
        arrays = [(origin, printed) for origin, printed, _ in found]
        stored = _store(name, arrays, options.dtype, beside, notes)
        for (_, _, outputs), each in zip(found, stored, strict=True):
            outputs[name] = each
    return files


def take_expected(runs: list[Outputs], notes: list[str]) -> Outputs:
    """Take expected values out of printed runs. They are returned under the name of the result that they are for."""
    reference: Outputs = {}
    order = list(runs[0]) if runs else []
    for at, name in enumerate(order):
        rest, expected = names.expected_of(name), runs[0][name]
        if rest is None or len(runs[0]) == 1:
            continue
        if not all(name in run and _same(run[name], expected) for run in runs[1:]):
            notes.append(f"`{shortened(name)}` differs between runs, so it is an output and not the reference.")
            continue
        # Its namesake, or else the nearest result before it, or else the nearest after it.
        near = (rest, *order[max(at - _NEAR, 0) : at][::-1], *order[at : at + _NEAR])
        nearest = [each for each in near if each in runs[0] and names.expected_of(each) is None]
        fitting = [each for each in nearest if each not in reference and runs[0][each].shape == expected.shape]
        fitting.sort(key=lambda each: (each != rest, not names.is_result(each), bool(names.is_derived(each))))
        if fitting:
            reference[fitting[0]] = expected
            notes.append(f"`{shortened(name)}` was read as the reference for `{shortened(fitting[0])}`.")
            for run in runs:
                del run[name]
        else:
            notes.append(f"`{shortened(name)}` has the shape of no result, so it is an output and not the reference.")
    return reference


def _same(one: Stored, other: Stored) -> bool:
    return one.shape == other.shape and one.read().tobytes() == other.read().tobytes()


def _find(text: str, options: ReadOptions, csv_file: bool, notes: list[str]) -> list[PrintedRun]:
    """Of a table of templates, printed arrays and rows of bare numbers, whichever holds the most."""
    text = read_bits(respell(text, options.dtype), notes)
    if not text.strip():
        raise Unreadable("it is empty.")
    lines = text.split("\n")
    bare = {number: line for number, line in enumerate(lines, 1) if is_numbers(line)}
    worded = [(number, line) for number, line in enumerate(lines, 1) if line.strip() and number not in bare]
    templates = Templates(worded, {number for number, line in bare.items() if not line.strip().isdigit()})
    has_table = templates.indexed > max(len(bare), 1)
    if has_table and is_under_header(lines, min(templates.used)):
        return table_runs(read_table(text, options, notes, csv_file=csv_file), options.size, notes)
    remarks: list[str] = []
    try:
        rest = ("" if has_table and number in templates.used else line for number, line in enumerate(lines, 1))
        printouts = read_printouts("\n".join(rest), remarks) if worded else []
    except Unreadable:
        if not has_table:
            raise
        printouts = []
    printed = sum(len(each.words) for run in printouts for each in run.values())
    if printouts and not (has_table and templates.indexed >= printed):
        notes += remarks
        note_passed([line for number, line in worded if has_table and number in templates.used], notes)
        return printouts
    if has_table or (templates.used and not bare and not templates.outnumbered):
        runs = templates.runs(options, notes)
        note_passed(list(bare.values()), notes)
        return runs
    if worded and (runs := read_blocks(lines, options, notes)):
        return runs
    return table_runs(read_table(text, options, notes, csv_file=csv_file), options.size, notes)


def _store(
    name: str, arrays: list[tuple[str, Printed]], asked: str | None, beside: Stored | None, notes: list[str]
) -> list[Stored]:
    first_origin, first = arrays[0]
    for origin, printed in arrays:
        if (printed.shown, printed.first_index) != (first.shown, first.first_index):
            raise InputError(
                f"{origin} and {first_origin} show different elements of `{shortened(name)}`. "
                "Print the same elements, or all of them, in every run."
            )
        if in_another_order(printed.titles, first.titles) or in_another_order(printed.axes, first.axes):
            raise InputError(f"{origin} has the columns of {first_origin} in another order. Save them in one order.")
    known = Known(
        _stated_dtype(arrays, asked) or (beside.dtype.name if beside else None),
        _shared([printed.usual_float for _, printed in arrays]),
        _shared([printed.writer for _, printed in arrays]) or "",
    )
    ends = list(accumulate(len(printed.words) for _, printed in arrays))
    words = [word for _, printed in arrays for word in printed.words]
    with reading(first_origin):
        values, rounding = convert(words, known, lambda place: arrays[bisect_right(ends, place)][0], notes)
    subject = "The print-out" if name == SOLE_OUTPUT else f"The print-out of `{shortened(name)}`"
    resolution = None if rounding is None else float(f"{rounding.max():.3g}")
    if resolution is not None:
        notes.append(
            f"{subject} is rounded: its digits allow up to {brief(resolution)} either way, so they are not the "
            "bits. Save the array, or print with %.9g for float32 and %.17g for float64."
        )
    if first.shown:
        notes.append(
            f"{subject} is elided: only what it shows is compared ({counted(len(first.words), 'value')}), and elements "
            "are counted among those. Save the array to compare all of it."
        )
    stored = []
    for (origin, printed), end in zip(arrays, ends, strict=True):
        own = slice(end - len(printed.words), end)
        if rounding is not None and beside and beside.size == len(printed.words) and beside.dtype == values.dtype:
            values[own] = _agreeing(values[own], words[own], rounding[own], beside.read())
            notes.append(f"{subject} counts as equal to {beside.origin} wherever that would print the same digits.")
        with reading(origin):
            whole = Stored.in_memory(origin, values[own].reshape(printed.shape))
        stored.append(
            replace(whole, resolution=resolution, elided=bool(first.shown), titles=printed.titles, axes=printed.axes)
        )
    return stored


@quiet
def _agreeing(values: Array, words: list[str], rounding: Array, saved: Array) -> Array:
    """Digits that printing cut off are no difference between runs."""
    printed = np.array(list(map(value_of, words)))
    allowed = np.where(rounding > 0, rounding + np.spacing(np.abs(printed)), -1)
    return np.where(np.abs(saved.astype(np.float64) - printed) <= allowed, saved, values)


def _shared(choices: list[str | None]) -> str | None:
    return choices[0] if len(set(choices)) == 1 else None


def _stated_dtype(arrays: list[tuple[str, Printed]], asked: str | None) -> str | None:
    dtype, source = asked, "--dtype"
    for origin, printed in arrays:
        if stated := printed.stated_dtype:
            with reading(origin):
                dtype_named(shortened(stated))
            if dtype not in (None, stated):
                raise InputError(f"{origin} has dtype {stated}, but {source} has {dtype}. Values are never cast.")
            dtype, source = stated, origin
    return dtype
