"""Checking from Python, in the caller's own process."""

import math
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, fields, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ulpscope.gpu.analysis.verdict.findings import combine_faults
from ulpscope.gpu.analysis.verdict.report import Report, output_title
from ulpscope.gpu.analysis.verdict.stats import FORMULA
from ulpscope.gpu.backends.array_sums import device_library
from ulpscope.gpu.checks.arrays import ArrayCheck
from ulpscope.gpu.checks.arrays_on_gpu import FEWEST_ON_GPU, DeviceArrayCheck
from ulpscope.gpu.checks.base import Check
from ulpscope.gpu.checks.formula.arguments import Inputs, as_inputs, call, restored
from ulpscope.gpu.checks.formula.local import LocalFormula
from ulpscope.gpu.checks.inputs import Given, NamedArrays, Outputs, RunSource, load_reference, load_terms
from ulpscope.gpu.checks.notebook import report_html
from ulpscope.gpu.checks.recording.write import save_recording, work_out_maps
from ulpscope.gpu.checks.validate import MAX_RUNS, parse_arithmetic, parse_time_limit
from ulpscope.gpu.errors import DeviceError, InputError, UlpscopeError
from ulpscope.gpu.formats import DTYPES
from ulpscope.gpu.io.arrays import CudaArray, HostArray, copy_outputs, dtype_name, flatten, gpu_of, library_of, to_host
from ulpscope.gpu.parameters import parse_whole
from ulpscope.gpu.progress import Work, run_to_end
from ulpscope.gpu.request import DEFAULT_CALL_TIMEOUT, DEFAULT_RUNS, FilesRequest
from ulpscope.gpu.text import counted

if TYPE_CHECKING:
    from ulpscope.gpu.backends.device_arrays import ArrayLibrary

_KEPT_BYTES = 1 << 30  # of a function's runs, for `show`
_MOST_COPIED = 1 << 20  # elements; more are judged against a formula where they are

Run = dict[str, Any]  # NumPy arrays or tensors, by name
Arithmetic = str | Sequence[str]


@dataclass(frozen=True, kw_only=True, repr=False)
class ReportWithArrays(Report):
    """What `check` and `compare` return: the report, and the arrays behind it."""

    runs: list[Run] = field(compare=False)  # as many of the first as are worth keeping
    given: Given = field(compare=False)
    formula: LocalFormula | None = field(compare=False)
    request: FilesRequest = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        return Report(**{item.name: getattr(self, item.name) for item in fields(Report)}).to_dict()

    def with_maps(self) -> Check:
        source = RunSource(self.subject or "", list(map(_on_host, self.runs)), formula=self.formula)
        run_to_end((check := ArrayCheck(self.request, source, self.given)).complete())
        return check

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .ulp file, which `ulpscope view` opens without the code."""
        run_to_end(work_out_maps(check := self.with_maps(), ()))
        run_to_end(save_recording(Path(path), check))

    def _repr_html_(self) -> str:
        return report_html(self, self.with_maps)


def _stays_on_gpu(array: Any) -> bool:
    return gpu_of(array) is not None and math.prod(array.shape) >= FEWEST_ON_GPU and dtype_name(array) in DTYPES


def _copies(result: Any, notes: list[str] | None = None) -> dict[str, CudaArray | HostArray]:
    """Large arrays stay on their GPU."""
    if not any(map(_stays_on_gpu, flatten(result).values())):
        return {**copy_outputs(result, notes)}
    return {
        name: CudaArray.copy_of(array) if _stays_on_gpu(array) else HostArray(to_host(array, name).copy())
        for name, array in flatten(result, notes).items()
    }


def _copy(result: Any, notes: list[str], for_formula: bool) -> Run:
    """A formula gets tensors on their own device, and NumPy arrays in place of any others."""
    arrays = flatten(result)
    if not for_formula:
        return {name: held.array for name, held in _copies(result, notes).items()}
    if not arrays or any(library_of(it) != "torch" or str(it.layout) != "torch.strided" for it in arrays.values()):
        return {name: held.array for name, held in copy_outputs(result, notes).items()}
    return {name: tensor.detach().clone() for name, tensor in flatten(result, notes).items()}


def _on_host(run: Run) -> Outputs:
    return {name: HostArray(np.asarray(to_host(array, name), order="C")) for name, array in run.items()}


def _in_place(run: Run) -> Outputs:
    """Of a run that was not copied for a formula."""
    return {name: HostArray(array) if gpu_of(array) is None else CudaArray(array) for name, array in run.items()}


def _library(*groups: Outputs) -> "ArrayLibrary | None":
    """Of the first array that is on a GPU, if our kernels can be compiled."""
    array = next((it.array for group in groups for it in group.values() if isinstance(it, CudaArray)), None)
    with suppress(DeviceError):
        if array is not None:
            with (library := device_library(array)):  # shows that CuPy can use its device
                return library
    return None


def _load(given: Any, role: str) -> NamedArrays | None:
    if isinstance(given, str | os.PathLike):
        return run_to_end((load_terms if role == "terms" else load_reference)(os.fspath(given), FilesRequest()))
    given = given() if callable(given) else given
    if role == "terms" and isinstance(given, tuple) and len(given) == 2:
        given = {"index": given[0], "values": given[1]}
    return None if given is None else NamedArrays(f"`{role}`", _copies(given))


def _formula(
    formula: Any, inputs: Inputs | None, arithmetic: tuple[str, ...], timeout: float | None
) -> LocalFormula | None:
    if formula is not None and inputs is None:
        raise InputError("A formula needs `inputs`: a dict of its arguments, or a tuple of them in order.")
    limit = None if timeout is None else parse_time_limit(timeout)
    return None if formula is None or inputs is None else LocalFormula(formula, inputs, arithmetic, limit)


def _inputs(given: Any) -> Inputs | None:
    return None if given is None else as_inputs(given() if callable(given) else given)


@dataclass
class _Judging:
    """One call of `check` or `compare`."""

    title: str
    request: FilesRequest
    given: Given
    formula: LocalFormula | None
    notes: list[str]

    def _where_they_are(self, formula: LocalFormula, runs: Iterable[Run]) -> Report:
        outputs, notes = run_to_end(formula.reports(runs))
        fault = combine_faults(output.fault for output in outputs.values())
        origin: dict[str, Any] = {"backend": "cpu", "device": "your arrays", "simulated": False, "subject": self.title}
        return Report(**origin, fault=fault, outputs=outputs, notes=(*self.notes, *notes))

    def _as_arrays(self, first: Run, others: Iterator[Run], stored: bool) -> Report:
        held, runs, on_gpu = _on_host if self.formula else _in_place, chain([first], others), ExitStack()
        given = [part.arrays for part in (self.given.terms, self.given.reference) if part]
        library = None if self.formula else _library(held(first), *given)

        def next_run() -> Work[Outputs]:
            yield from ()
            on_gpu.close()  # the function gets its own stream and allocator
            run = held(next(runs))
            if library:
                on_gpu.enter_context(library.analysing())
            return run

        source = RunSource(self.title, notes=self.notes, formula=self.formula)
        source = replace(source, stored=list(map(held, runs))) if stored else replace(source, call=next_run)
        with on_gpu:
            check = DeviceArrayCheck(self.request, source, self.given)
            check.device = on_gpu.enter_context(library.analysing()) if library else None
            return run_to_end(check.conclude())

    def conclude(self, first: Run, others: Iterator[Run], kept: list[Run], stored: bool) -> Report:
        large = sum(math.prod(array.shape) for array in first.values()) > _MOST_COPIED
        if self.formula and large and self.given == Given():
            report = self._where_they_are(self.formula, chain([first], others))
        else:
            report = self._as_arrays(first, others, stored)
        if report.stopped:
            raise InputError(report.stopped)
        return ReportWithArrays(**vars(report), runs=kept, given=self.given, formula=self.formula, request=self.request)


def check(
    fn: Callable[..., Any],
    runs: int = DEFAULT_RUNS,
    *,
    reference: Any = None,
    terms: Any = None,
    formula: Callable[..., Any] | None = None,
    inputs: Any = None,
    arithmetic: Arithmetic = (),
    timeout: float | None = DEFAULT_CALL_TIMEOUT,
) -> Report:
    """Call `fn` `runs` times, and judge what it returns.

    It may return NumPy, CuPy, PyTorch or JAX arrays, scalars, or tuples and dicts of them. Each result is copied
    before the next call. An exception in `fn` reaches the caller unchanged.

    `formula` says in NumPy or PyTorch what `fn` should compute. Both are called with `inputs`: a dict, or a tuple in
    order. `arithmetic` declares what `fn` does, such as "tf32" or "float16-accumulator". `timeout` is the seconds
    that the formula may take, or None for no limit.

    `reference` is what `fn` should return, and `terms` is `(index, values)`: what it adds into which flat element.
    Either may also be a function that returns that, or the path of a file.
    """
    if not callable(fn):
        raise InputError("check takes a function. For arrays that you already have, use compare.")
    request = FilesRequest(runs=parse_whole("runs", runs, 1, MAX_RUNS), arithmetic=parse_arithmetic(arithmetic))
    arguments, given = _inputs(inputs), Given(_load(reference, "reference"), _load(terms, "terms"))
    title = getattr(fn, "__name__", "function")
    judging = _Judging(title, request, given, _formula(formula, arguments, request.arithmetic, timeout), [])
    kept: list[Run] = []

    def run_once() -> Run:
        with nullcontext() if arguments is None else restored(arguments):
            run = _copy(fn() if arguments is None else call(fn, arguments), judging.notes, bool(formula))
        if not kept or (len(kept) + 1) * sum(array.nbytes for array in run.values()) <= _KEPT_BYTES:
            kept.append(run)
        return run

    return judging.conclude(run_once(), (run_once() for _ in range(request.runs - 1)), kept, stored=False)


def _along(arrays: Any, axis: int, notes: list[str], for_formula: bool) -> list[Run]:
    stacks = copy_outputs(arrays, notes) if for_formula else _copies(arrays, notes)
    lengths = {held.shape[axis] if -len(held.shape) <= axis < len(held.shape) else 0 for held in stacks.values()}
    if len(lengths) > 1 or 0 in lengths:
        shapes = ", ".join(str(held.shape) for held in stacks.values())
        raise InputError(
            f"Axis {axis} must count the runs in every array, but the shapes are {shapes}. For one run, pass [result]."
        )

    def taken(stack: CudaArray | HostArray, run: int) -> Any:
        where: Any = (*[slice(None)] * (axis % len(stack.shape)), run)
        part = stack.array[where]
        return CudaArray.copy_of(part).array if _stays_on_gpu(part) else np.asarray(to_host(part), order="C")

    return [{name: taken(stack, run) for name, stack in stacks.items()} for run in range(lengths.pop())]


def _is_one_run(arrays: Any, given: Given) -> bool:
    """Whether it is as large as its reference or its terms say that one run is."""
    sizes = {name: math.prod(np.shape(array)) for name, array in flatten(arrays).items()}
    if given.reference:
        wanted = {name: math.prod(values.shape) for name, values in given.reference.arrays.items()}
        pairs = (
            zip(sizes, wanted, strict=True)
            if len(sizes) == len(wanted) == 1
            else ((it, it) for it in sizes.keys() & wanted)
        )
        return all(sizes[ours] == wanted[theirs] for ours, theirs in pairs)
    index = given.terms and given.terms.arrays.get("index")  # a vector is several runs only of a single sum
    return bool(index and index.read().any() and all(np.ndim(array) == 1 for array in flatten(arrays).values()))


def _is_one_result(arrays: Any, given: Given) -> bool:
    """Whether a number, a list or a tuple, such as what `topk` returns, has the very form of its reference."""
    if not (given.reference and isinstance(arrays, int | float | list | tuple)):
        return False
    shapes = {name: tuple(values.shape) for name, values in given.reference.arrays.items()}
    try:
        return list(shapes) != ["0"] and shapes == {name: np.shape(each) for name, each in flatten(arrays).items()}
    except ValueError:  # rows of unequal length, which a later message names
        return False


def compare(
    arrays: Iterable[Any],
    reference: Any = None,
    *,
    terms: Any = None,
    runs_axis: int | None = None,
    formula: Callable[..., Any] | None = None,
    inputs: Any = None,
    arithmetic: Arithmetic = (),
    timeout: float | None = DEFAULT_CALL_TIMEOUT,
) -> Report:
    """Judge results that already exist: a list with one result per run, or one array with the runs along `runs_axis`.

    With no `runs_axis`, an array is one run if there is a formula, or if it is as large as its reference. Otherwise
    its first axis counts the runs, and the report says so. The other arguments are as for `check`.
    """
    request = FilesRequest(arithmetic=parse_arithmetic(arithmetic))
    given = Given(_load(reference, "reference"), _load(terms, "terms"))
    judging = _Judging("arrays", request, given, _formula(formula, _inputs(inputs), request.arithmetic, timeout), [])
    if runs_axis is None and _is_one_result(arrays, given):
        runs = [_copy(arrays, judging.notes, bool(formula))]
    elif not (hasattr(arrays, "dtype") or isinstance(arrays, Mapping)):
        listed = arrays if isinstance(arrays, Iterable) and not isinstance(arrays, str) else ()
        runs = [_copy(run, judging.notes, bool(formula)) for run in listed]
    elif runs_axis is None and (formula is not None or _is_one_run(arrays, given)):
        runs = [_copy(arrays, judging.notes, bool(formula))]
    else:
        runs = _along(arrays, runs_axis or 0, judging.notes, bool(formula))
        if runs_axis is None:
            judging.notes.append(f"Axis 0 was taken to count {counted(len(runs), 'run')}. For one run, pass [result].")
    if not runs:
        raise InputError("compare takes a list of one or more runs, or an array of them.")
    return judging.conclude(runs[0], iter(runs[1:]), runs, stored=True)


def _how_to_open(report: ReportWithArrays) -> str:
    path = Path(tempfile.mkdtemp(prefix="ulpscope-case-")) / "case.ulp"
    try:
        report.save(path)
    except UlpscopeError as error:
        path.parent.rmdir()
        return f"The case could not be saved for the window. {error}"
    return "To see it: ulpscope view " + (f'"{path}"' if sys.platform == "win32" else shlex.quote(str(path)))


def assert_matches(
    actual: Any,
    formula: Callable[..., Any],
    inputs: Any,
    *,
    arithmetic: Arithmetic = (),
    timeout: float | None = DEFAULT_CALL_TIMEOUT,
) -> Report:
    """For a kernel's test, in place of a guessed tolerance. Returns the report.

    Raises AssertionError unless the rounding of usual or declared `arithmetic` explains `actual`, which is one result
    of the kernel for these `inputs`. The message has the diagnosis, and a command that opens the case in the window.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if not callable(formula):
        raise InputError("assert_matches takes the formula as a function of the inputs, not as its result.")
    report = compare([actual], formula=formula, inputs=inputs, arithmetic=arithmetic, timeout=timeout)
    assert isinstance(report, ReportWithArrays)
    for name, output in report.outputs.items():
        if output.basis == FORMULA and (output.fault is not False or not output.usual_or_declared):
            lead = f"{output_title(name)}: " * (len(report.outputs) > 1) + output.headline
            hint = " If that is meant, declare it with `arithmetic`." * (output.fault is False)
            details = "\n".join(line for line in str(report).splitlines()[1:] if line.strip() != lead)
            raise AssertionError(f"{lead}{hint}\n\n{details}\n\n{_how_to_open(report)}")
    return report
