"""Gathers files or pasted texts into runs that can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.arrays import SOLE_OUTPUT
from ulpscope.gpu.io.readers.failures import listed, shortened
from ulpscope.gpu.io.readers.listing import list_runs, short_labels
from ulpscope.gpu.io.readers.opening import open_file
from ulpscope.gpu.io.readers.options import ReadOptions
from ulpscope.gpu.io.readers.stored import Outputs, Stored
from ulpscope.gpu.text import one_line

_Contents = Sequence[tuple[str, Outputs | str]]
_DEFAULTS = ReadOptions()
_MAX_RUNS_ON_AXIS = 100_000


@dataclass(frozen=True)
class Saved:
    """Every run has the same names, shapes and dtypes."""

    labels: tuple[str, ...]
    runs: tuple[Outputs, ...]
    notes: tuple[str, ...]
    reference: Outputs = field(default_factory=dict)  # expected values that a print-out has beside its results


def read_runs(paths: Sequence[str], options: ReadOptions = _DEFAULTS) -> Saved:
    """From files, folders of them, or arrays with a runs axis."""
    notes: list[str] = []
    files = list_runs(paths, notes)
    contents = [(path, open_file(path, options, notes)) for path in files]
    return _gather(list(map(one_line, short_labels(files))), contents, options, notes)


def read_pasted(texts: Sequence[str], options: ReadOptions = _DEFAULTS) -> Saved:
    """One text for each run. A text with several printed arrays is several runs."""
    if not texts:
        raise InputError("Nothing was pasted.")
    notes: list[str] = []
    labels = [f"paste {number}" for number in range(1, len(texts) + 1)]
    return _gather(labels, list(zip(labels, texts, strict=True)), options, notes)


def read_outputs(path: str, options: ReadOptions = _DEFAULTS) -> tuple[Outputs, tuple[str, ...]]:
    """One file that holds one run, such as a reference, and its notes. It has no runs axis."""
    shape, axis = options.shape, options.runs_axis
    if shape and axis is not None:
        shape = tuple(side for place, side in enumerate(shape) if place != axis % len(shape))
    options = replace(options, shape=shape, runs_axis=None)
    notes: list[str] = []
    (runs,) = _parse([(path, open_file(path, options, notes))], options, notes)
    if len(runs) > 1:
        raise InputError(f"{path} holds {len(runs):,} runs, and one is needed here.")
    return runs[0], tuple(dict.fromkeys(notes))


def read_inputs(path: str, dtype: str | None, notes: list[str]) -> Outputs:
    """Arrays that state their own dtypes. `dtype` is for those saved untyped, as NumPy saves bfloat16 and float8."""
    try:
        arrays, remarks = read_outputs(path)
    except InputError as error:
        try:
            arrays, remarks = read_outputs(path, ReadOptions(dtype))
        except InputError:
            raise error from None
    notes += remarks
    return arrays


def _parse(contents: _Contents, options: ReadOptions, notes: list[str]) -> list[list[Outputs]]:
    """The runs of each file. Texts are read together, since they must agree on a dtype."""
    from ulpscope.gpu.io.readers.text.reader import read_texts  # slow to import, and the window's start needs none

    texts = [(origin, each) for origin, each in contents if isinstance(each, str)]
    typed = next((each for _, each in contents if not isinstance(each, str)), {})
    parsed = iter(read_texts(texts, options, typed, notes))
    return [next(parsed) if isinstance(each, str) else [each] for _, each in contents]


def _gather(labels: list[str], contents: _Contents, options: ReadOptions, notes: list[str]) -> Saved:
    from ulpscope.gpu.io.readers.text.reader import take_expected

    files = _parse(contents, options, notes)
    printed = [run for (_, each), held in zip(contents, files, strict=True) if isinstance(each, str) for run in held]
    reference = take_expected(printed, notes) if options.runs_axis is None else {}
    runs: list[tuple[str, Outputs]] = []
    for label, held in zip(labels, files, strict=True):
        if options.runs_axis is not None:
            held = [run for outputs in held for run in _split(label, outputs, options.runs_axis)]
        runs += [(f"{label}[{place}]" if len(held) > 1 else label, run) for place, run in enumerate(held)]
    names = list(dict.fromkeys(name for _, run in runs for name in run))
    if len(names) == 2 and SOLE_OUTPUT in names and all(len(run) == 1 for _, run in runs):
        # A .npy cannot name its array, so it takes the name that the other runs use.
        names.remove(SOLE_OUTPUT)
        runs = [(label, dict(zip(names, run.values(), strict=True))) for label, run in runs]
    for label, run in runs[1:]:
        _require_alike(*runs[0], label, run)
    return Saved(
        tuple(label for label, _ in runs),
        tuple({name: run[name] for name in names} for _, run in runs),
        tuple(dict.fromkeys(notes)),
        dict(zip(names, reference.values(), strict=True)) if len(names) == len(reference) == 1 else reference,
    )


def _split(label: str, outputs: Outputs, axis: int) -> list[Outputs]:
    for name, stored in outputs.items():
        if not -len(stored.shape) <= axis < len(stored.shape):
            raise InputError(f"{label}: `{shortened(name)}` has shape {stored.shape}, with no axis {axis}.")
    counts = sorted({stored.shape[axis] for stored in outputs.values()})
    if len(counts) > 1:
        raise InputError(f"{label}: its arrays have {counts[0]:,} to {counts[-1]:,} runs on axis {axis}.")
    if not 0 < counts[0] <= _MAX_RUNS_ON_AXIS:
        raise InputError(
            f"{label}: axis {axis} would give {counts[0]:,} runs, and 1 to {_MAX_RUNS_ON_AXIS:,} are allowed."
        )
    return [
        {name: stored.at(axis % len(stored.shape), run) for name, stored in outputs.items()} for run in range(counts[0])
    ]


def _require_alike(first_label: str, first: Outputs, label: str, run: Outputs) -> None:
    if run.keys() != first.keys():
        name = shortened(min(run.keys() ^ first.keys()))
        raise InputError(
            f"{label} holds {listed(list(run))}, but {first_label} holds {listed(list(first))}. "
            f"Every run must have the same outputs, and only one of these has `{name}`."
        )
    for name, stored in run.items():
        if difference := _difference(stored, first[name]):
            which = f" for `{shortened(name)}`" * (len(run) > 1)
            raise InputError(
                f"{label} has {difference[0]}{which}, but {first_label} has {difference[1]}. "
                "Runs of one computation must match."
            )


def _difference(one: Stored, other: Stored) -> tuple[str, str] | None:
    if one.elided != other.elided:
        return ("only some values", "all") if one.elided else ("all values", "only some")
    if one.shape != other.shape:
        return f"shape {one.shape}", str(other.shape)
    return None if one.dtype == other.dtype else (f"dtype {one.dtype.name}", other.dtype.name)
