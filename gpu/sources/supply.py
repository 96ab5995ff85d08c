"""Where the user's runs, reference and terms come from, behind one interface."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.request import Inquiry
from ulpscope.gpu.sources.files import ReadOptions, read_outputs, read_pasted, read_runs
from ulpscope.gpu.sources.function import Function, split_target
from ulpscope.gpu.sources.terms_file import open_terms
from ulpscope.gpu.sources.values import Values
from ulpscope.gpu.work import Work

Outputs = Mapping[str, Values]


@dataclass(frozen=True)
class Supply:
    """Runs that already exist, or a way to make more."""

    title: str
    stored: Sequence[Outputs] = ()
    call: Callable[[], Work[Outputs]] | None = None
    close: Callable[[], None] = lambda: None
    labels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Aid:
    """A reference, or terms."""

    title: str
    arrays: Outputs
    notes: tuple[str, ...] = ()


Aids = tuple[Aid | None, Aid | None]  # the reference and the terms


def _options(inquiry: Inquiry) -> ReadOptions:
    return ReadOptions(inquiry.dtype, inquiry.shape, inquiry.runs_axis, inquiry.decimal)


def open_supply(inquiry: Inquiry) -> Supply:
    if inquiry.target:
        function = Function(inquiry.target, inquiry.timeout)
        return Supply(inquiry.title, call=function.call, close=function.close)
    saved = (
        read_pasted(inquiry.pasted, _options(inquiry))
        if inquiry.pasted
        else read_runs(inquiry.files, _options(inquiry))
    )
    return Supply(inquiry.title, saved.runs, labels=saved.labels, notes=saved.notes)


def _call_once(target: str, timeout: float) -> Work[Aid]:
    function = Function(target, timeout)
    try:
        return Aid(Path(target).name, (yield from function.call()))
    finally:
        function.close()


def load_reference(inquiry: Inquiry) -> Work[Aid | None]:
    if not (name := inquiry.reference):
        return None
    if split_target(name):
        return (yield from _call_once(name, inquiry.timeout))
    # The options are there for the runs. A reference that has a dtype and a shape of its own keeps them.
    options = ReadOptions(inquiry.dtype, inquiry.shape, None, inquiry.decimal)
    try:
        return Aid(Path(name).name, *read_outputs(name, options))
    except InputError as error:
        try:
            return Aid(Path(name).name, *read_outputs(name, ReadOptions(decimal=inquiry.decimal)))
        except InputError:
            raise error from None


def load_terms(inquiry: Inquiry) -> Work[Aid | None]:
    if not (name := inquiry.terms):
        return None
    if split_target(name):
        return (yield from _call_once(name, inquiry.timeout))
    return Aid(Path(name).name, open_terms(name, inquiry.dtype))


def load_aids(inquiry: Inquiry) -> Work[Aids]:
    return (yield from load_reference(inquiry)), (yield from load_terms(inquiry))
