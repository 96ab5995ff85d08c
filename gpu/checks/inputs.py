"""Loads the user's runs, reference and terms, and pairs the reference and terms with their outputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ulpscope.gpu.checks.formula.client import UserCode
from ulpscope.gpu.checks.formula.output import Formula
from ulpscope.gpu.checks.function import Function
from ulpscope.gpu.checks.input_files import parameter_names
from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.io.arrays import SOLE_OUTPUT, Values
from ulpscope.gpu.io.readers import ReadOptions, read_outputs, read_pasted, read_runs
from ulpscope.gpu.io.terms_file import make_terms, open_terms
from ulpscope.gpu.progress import Work
from ulpscope.gpu.request import FilesRequest, FunctionRequest, UserRequest, split_target
from ulpscope.gpu.terms import Terms

Outputs = Mapping[str, Values]


@dataclass(frozen=True)
class RunSource:
    """Runs that already exist, or a way to make more."""

    title: str
    stored: Sequence[Outputs] = ()
    call: Callable[[], Work[Outputs]] | None = None
    close: Callable[[], None] = lambda: None
    labels: tuple[str, ...] = ()
    notes: Sequence[str] = ()  # a function's may grow with its calls
    formula: Formula | None = None  # that the runs should follow
    observed_call: Callable[..., Work[dict[str, Any]]] | None = None  # of a function, watched or shaken
    given: "Given | None" = None  # the expected values that a print-out has beside its results


@dataclass(frozen=True)
class NamedArrays:
    """A reference, or terms."""

    title: str
    arrays: Outputs
    notes: tuple[str, ...] = ()
    output: str = SOLE_OUTPUT  # that terms belong to, if there is one of this name


@dataclass(frozen=True)
class Given:
    """What the runs are judged against."""

    reference: NamedArrays | None = None
    terms: NamedArrays | None = None


def function_runs(request: FunctionRequest) -> RunSource:
    given = UserCode(request, request.target) if request.formula or request.inputs else None
    code = given or Function(request.target, request.timeout, request.python, request.watch or request.shake)
    formula = given if request.formula else None
    return RunSource(
        request.title,
        call=code.call,
        close=code.close,
        notes=code.notes,
        formula=formula,
        observed_call=code.observed_call,
    )


def saved_runs(request: FilesRequest) -> RunSource:
    options = ReadOptions(request.dtype, request.shape, request.runs_axis, request.decimal)
    try:
        saved = read_pasted(request.pasted, options) if request.pasted else read_runs(request.files, options)
    except InputError as error:
        if len(request.files) == 2 and not request.reference and str(error).endswith("must match."):
            raise InputError(f"{error} If one is the expected result, name it with --reference.") from None
        raise
    source = RunSource(request.title, saved.runs, labels=saved.labels, notes=saved.notes)
    if saved.reference and (request.reference or request.terms or request.formula):
        source = replace(source, notes=(*saved.notes, "What you gave takes the place of that printed reference."))
    elif saved.reference:
        source = replace(source, given=Given(NamedArrays("The printed reference", saved.reference)))
    if not request.formula:
        unused = ["The inputs are not used, as there is no formula."] * bool(request.inputs)
        return replace(source, notes=(*source.notes, *unused))
    code = UserCode(request)
    return replace(_without_inputs(source, request), close=code.close, formula=code)


def _without_inputs(source: RunSource, request: FilesRequest) -> RunSource:
    """One file may hold both the inputs and the results. The results are what the formula does not take."""
    if Path(request.inputs or "").resolve() not in {Path(name).resolve() for name in request.files}:
        return source
    taken = parameter_names(request.formula)
    runs = [{name: values for name, values in run.items() if name not in taken} for run in source.stored]
    return replace(source, stored=runs) if runs[0] else source


def _call_once(target: str, request: UserRequest, advice: str) -> Work[NamedArrays]:
    with closing(Function(target, request.timeout, request.python)) as function:
        return NamedArrays(Path(target).name, (yield from function.call(advice)), tuple(function.notes))


def load_reference(name: str, request: UserRequest) -> Work[NamedArrays]:
    if split_target(name):
        advice = "A reference takes none. For a function of the inputs, use --formula with --inputs."
        return (yield from _call_once(name, request, advice))
    # The options are there for the runs. A reference that has a dtype and a shape of its own keeps them.
    options = ReadOptions(request.dtype, request.shape, None, request.decimal)
    try:
        return NamedArrays(Path(name).name, *read_outputs(name, options))
    except InputError as error:
        try:
            return NamedArrays(Path(name).name, *read_outputs(name, ReadOptions(decimal=request.decimal)))
        except InputError:
            raise error from None


def load_terms(name: str, request: UserRequest) -> Work[NamedArrays]:
    if split_target(name):
        return (yield from _call_once(name, request, "The function that gives the terms must take none."))
    return NamedArrays(Path(name).name, open_terms(name, request.dtype))


def load_given(request: UserRequest) -> Work[Given]:
    reference = (yield from load_reference(request.reference, request)) if request.reference else None
    return Given(reference, (yield from load_terms(request.terms, request)) if request.terms else None)


def check_alike(first: Outputs, run: Outputs, number: int) -> None:
    if first.keys() != run.keys():
        raise RunError(f"Run {number} has the outputs {', '.join(run)}, but run 1 has {', '.join(first)}.")
    for name, values in run.items():
        if (values.shape, values.dtype) != (first[name].shape, first[name].dtype):
            raise RunError(
                f"In run {number}, {name} is {values.dtype} of shape {values.shape}, "
                f"but in run 1 it is {first[name].dtype} of shape {first[name].shape}."
            )


def _same_layout(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Equal but for axes of length 1, or one of them flattened. A transposed shape is neither."""
    long_a, long_b = ([side for side in shape if side != 1] for shape in (a, b))
    return long_a == long_b or (math.prod(a) == math.prod(b) and min(len(long_a), len(long_b)) == 1)


def match_reference(reference: NamedArrays, outputs: Outputs) -> tuple[dict[str, Values], list[str]]:
    """The reference for each output that has one, and notes."""
    if len(reference.arrays) == len(outputs) == 1:
        matched = dict(zip(outputs, reference.arrays.values(), strict=True))
    else:
        matched = {name: values for name, values in reference.arrays.items() if name in outputs}
    if not matched:
        raise InputError(
            f"{reference.title} holds {', '.join(reference.arrays)}, but the outputs are {', '.join(outputs)}."
        )
    for name, values in matched.items():
        if values.elided != outputs[name].elided:
            raise InputError(f"A print-out shortened with '...' cannot be lined up with a whole array ({name}).")
        if not _same_layout(values.shape, outputs[name].shape):
            raise InputError(f"{reference.title} has shape {values.shape}, but {name} has shape {outputs[name].shape}.")
    others = ", ".join(name for name in outputs if name not in matched)
    return matched, [*reference.notes, *[f"The reference has nothing for: {others}."] * bool(others)]


def match_terms(given: NamedArrays, outputs: Outputs) -> tuple[str, Terms]:
    """The output that the terms add up to, and the terms in its shape."""
    terms = make_terms(given.arrays, given.title)
    if any(given.arrays[name].resolution or given.arrays[name].elided for name in ("index", "values")):
        raise InputError(f"{given.title} is a rounded print-out. An exact answer needs the terms' bits.")
    name = output_for_terms(given, terms.size, terms.values.dtype, outputs)
    return name, replace(terms, shape=outputs[name].shape)


def output_for_terms(given: NamedArrays, size: int, dtype: object, outputs: Outputs) -> str:
    """Of terms that reach `size` elements."""
    roomy = [name for name, values in outputs.items() if math.prod(values.shape) >= size and values.dtype != bool]
    if not roomy:
        raise InputError(f"{given.title} reaches element {size - 1:,}, but no output of numbers is that large.")
    for fitting in (
        [name for name in roomy if name == given.output],
        roomy,
        [name for name in roomy if outputs[name].dtype == dtype],
    ):
        if len(fitting) == 1:
            if outputs[fitting[0]].elided:
                raise InputError("A print-out shortened with '...' cannot be lined up with the terms.")
            return fitting[0]
    raise InputError(
        f"{given.title} could belong to any of {', '.join(roomy)}. Name the output that it is for {SOLE_OUTPUT!r}."
    )
