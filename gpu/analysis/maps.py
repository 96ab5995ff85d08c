"""What each map shows for every element, at full size and before any colour is chosen."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial

import numpy as np

from ulpscope.gpu.analysis.accumulators import NEVER
from ulpscope.gpu.analysis.findings import repeats
from ulpscope.gpu.analysis.outputs import Output, SumOutput
from ulpscope.gpu.analysis.reference import reference_answer
from ulpscope.gpu.analysis.runs import Run
from ulpscope.gpu.analysis.slots import EMPTY, SlotsOutput
from ulpscope.gpu.analysis.tally import EXACT_ANSWER, REFERENCE
from ulpscope.gpu.formats import Array, difference, quiet
from ulpscope.gpu.terms import WARP
from ulpscope.gpu.words import counted

TWO_RUNS, MISSING_ADDS, FIRST_LOSS = "two runs", "missing adds", "first loss"
_HEAVY_TAIL = 30  # results whose largest is this many times their median get a logarithmic scale


class Mark(IntEnum):
    """Cells with a colour of their own. Where cells share a pixel, the highest wins."""

    UNUSED = 0
    UNLIMITED = 1
    UNSEEN = 2
    ZERO = 3
    ORDINARY = 4
    MISPLACED = 5
    UNWRITTEN = 6
    INFINITE = 7
    NAN = 8


@dataclass(frozen=True, eq=False)
class Layer:
    title: str
    values: Array  # float64
    marks: Array
    scale: str  # result, log-result, signed, size, count, bits, loops or category
    unit: str = ""
    note: str = ""  # why there is nothing to see
    legend: dict[Mark, str] = field(default_factory=dict)  # where a mark needs words of its own
    frontier: int | None = None  # the current total loops, on a map of loop counts


@dataclass(frozen=True)
class Choice:
    """Which runs the maps show."""

    number: int
    run: Run
    pair: tuple[int, int]


Panel = dict[str, Callable[[], Layer]]  # by mode; the first is the default


@quiet
def _layer(output: Output, title: str, values: Array, scale: str, unit: str = "", if_zero: str = "") -> Layer:
    values = values.astype(np.float64, copy=False)
    marks = np.full(output.size, Mark.ORDINARY, np.uint8)
    marks[values == 0] = Mark.ZERO
    marks[np.isinf(values)] = Mark.INFINITE
    marks[np.isnan(values)] = Mark.NAN
    marks[~output.judged] = Mark.UNUSED
    return Layer(title, values, marks, scale, unit, if_zero if marks.max(initial=0) <= Mark.ZERO else "")


def _empty(output: Output, title: str, note: str) -> Layer:
    return Layer(title, np.zeros(output.size), np.full(output.size, Mark.UNUSED, np.uint8), "size", note=note)


def _identical(output: Output) -> str:
    if output.stats.varying.any():
        return "only the sign of zero differs"
    return repeats(output.stats.count, 0, output.printed) if output.stats.count > 1 else "needs a second run"


def _two_runs(output: Output, pair: tuple[int, int]) -> Layer:
    stats, title = output.stats, f"Run {pair[1]:,} − run {pair[0]:,}"
    for number in pair:
        if number > stats.count:
            return _empty(output, title, f"run {number:,} has not happened yet")
        if number not in stats.kept:
            return _empty(output, title, f"run {number:,} is no longer kept")
    a, b = (stats.kept[number].values for number in pair)
    differs = output.format.patterns(a) != output.format.patterns(b)
    with np.errstate(all="ignore"):
        change = np.where(differs, difference(b, a), 0.0)
    return _layer(output, title, change, "signed", if_zero="these two runs are equal")


def _with_unwritten(output: Output, layer: Layer) -> Layer:
    layer.marks[output.unwritten] = Mark.UNWRITTEN
    return layer


@quiet
def _result(output: Output, choice: Choice) -> Layer:
    values = choice.run.values.astype(np.float64)
    sample = values[:: output.size // 4096 | 1]
    sample = sample[np.isfinite(sample) & (sample != 0)]
    heavy = len(sample) > 0 and sample.min() > 0 and sample.max() > _HEAVY_TAIL * np.median(sample)
    scale = "log-result" if heavy and not (values < 0).any() else "result"
    return _with_unwritten(output, _layer(output, f"Result, run {choice.number:,}", values, scale))


@quiet
def _error(output: Output, choice: Choice, unit: str) -> Layer:
    """With nothing to judge against, from run 1."""
    answer = choice.run.answer or reference_answer(output.stats.kept[1].values, output.format)
    title, if_zero = {
        EXACT_ANSWER: ("Error", "every element is exact"),
        REFERENCE: ("Error against the reference", "equal to the reference"),
        None: ("Difference from run 1", "this is run 1" if choice.number == 1 else "equal to run 1"),
    }[output.basis]
    error = answer.error(choice.run.values)
    if unit != "bits":
        values = answer.relative(error) if unit == "relative" else answer.ulps(error) if unit else error
        return _with_unwritten(output, _layer(output, title, values, "signed", unit, if_zero))
    layer = _with_unwritten(output, _layer(output, title, error, "bits", "correct bits", if_zero))
    correct = np.clip(-np.log2(np.abs(answer.relative(error))), 0, output.format.precision)
    return replace(layer, values=np.where(np.isfinite(error), correct, error), legend={Mark.ZERO: "all of them"})


def _changes(output: Output, noun: str) -> Layer:
    return _layer(output, f"How often each {noun} changed", output.stats.changes, "count", "times", _identical(output))


def _missing(output: SumOutput) -> Layer:
    if output.missing is None:
        return _empty(output, "Missing adds", "counting…")
    adds = counted(len(output.problem.exact.terms) * output.problem.loops, "add")
    return _layer(output, "Missing adds", output.missing, "size", "adds", f"none missing of {adds}")


def _loops(output: SumOutput, mode: str) -> Layer:
    scan = output.scan
    title = "Precision-loss threshold"
    if scan is None:
        return _empty(output, title, "no loops here to scan")
    if mode == "guaranteed":
        if scan.unproved:
            return _empty(output, title, "nothing can be guaranteed")
        loops = scan.guaranteed
    else:
        loops = output.first_loss() if mode == FIRST_LOSS else np.minimum(scan.stall, scan.overflow)
    marks = np.where(loops == NEVER, np.where(scan.unlimited, Mark.UNLIMITED, Mark.UNSEEN), Mark.ORDINARY)
    marks[loops == 0] = Mark.ZERO
    if mode == FIRST_LOSS:
        marks[(loops == NEVER) & (scan.overflow <= (scan.scanned_loops or output.problem.loops))] = Mark.INFINITE
    unseen, note = f"none up to {scan.scanned_loops:,}", ""
    if marks.max() < Mark.ZERO:
        note = "no limit: no add rounds" if scan.unlimited.all() else f"{unseen} loops"
    elif marks.max() == Mark.ZERO:
        note = "not even one loop is guaranteed"
    legend = {Mark.UNSEEN: unseen, Mark.ZERO: "no loops", Mark.INFINITE: "overflows first"}
    return Layer(
        title, loops.astype(np.float64), marks.astype(np.uint8), "loops", "loops", note, legend, output.problem.loops
    )


def _number_panels(output: Output, choice: Choice) -> list[Panel]:
    units = {"absolute": "", "relative": "relative", "ULPs": "ULP", "correct bits": "bits"}
    errors: Panel = {mode: partial(_error, output, choice, unit) for mode, unit in units.items()}
    last: Panel = {"changes": partial(_changes, output, "element")}
    if isinstance(output, SumOutput) and output.can_count:
        errors[MISSING_ADDS] = partial(_missing, output)
    if isinstance(output, SumOutput):
        last = {mode: partial(_loops, output, mode) for mode in (FIRST_LOSS, "guaranteed", "stall or overflow")}
    return [
        {"value": partial(_result, output, choice)},
        errors,
        {
            "spread": lambda: _layer(
                output, "Run-to-run difference", output.stats.spread, "size", "", _identical(output)
            ),
            TWO_RUNS: partial(_two_runs, output, choice.pair),
        },
        last,
    ]


def _slot_panels(output: SlotsOutput, choice: Choice) -> list[Panel]:
    entries = choice.run.values
    misplaced = output.misplaced(entries)

    def entry_layer(title: str, values: Array, scale: str, unit: str, if_zero: str = "") -> Layer:
        layer = _layer(output, title, values, scale, unit, "" if misplaced.any() else if_zero)
        if not if_zero:  # thread 0 is a thread like any other
            layer.marks[layer.marks == Mark.ZERO] = Mark.ORDINARY
        layer.marks[misplaced] = np.where(entries[misplaced] == EMPTY, Mark.UNWRITTEN, Mark.MISPLACED)
        return layer

    distance = np.arange(output.size) - output.stable_slot(entries)
    return [
        {"thread": lambda: entry_layer(f"Who landed here, run {choice.number:,}", entries, "result", "thread")},
        {"warp": lambda: entry_layer("Coloured by warp", entries // WARP, "category", "warp")},
        {
            "distance": lambda: entry_layer(
                "Distance from the stable order", distance, "signed", "slots", "the stable order"
            )
        },
        {
            "changes": partial(_changes, output, "slot"),
            TWO_RUNS: lambda: _two_runs(output, choice.pair),
        },
    ]


def panels(output: Output, choice: Choice) -> list[Panel]:
    if isinstance(output, SlotsOutput):
        return _slot_panels(output, choice)
    return _number_panels(output, choice)
