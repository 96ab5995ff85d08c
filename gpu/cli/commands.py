"""What the commands other than `view` do once their arguments are parsed."""

import dataclasses
import json
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from ulpscope.gpu.analysis.history import describe_partings, partings
from ulpscope.gpu.analysis.ranking import Board
from ulpscope.gpu.analysis.report import SCHEMA, Origin, Report, Threshold
from ulpscope.gpu.board import compare_strategies
from ulpscope.gpu.command import shell_line, view_words
from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.investigation import Investigation
from ulpscope.gpu.kernel_case import open_case
from ulpscope.gpu.memory import require_memory
from ulpscope.gpu.recording.extras import Extras
from ulpscope.gpu.recording.reading import open_recording
from ulpscope.gpu.recording.writing import (
    require_few_outputs,
    save_recording,
    trace_pinned,
    work_out_maps,
    write_markdown,
)
from ulpscope.gpu.request import Inquiry, Request
from ulpscope.gpu.saving import write_npz
from ulpscope.gpu.sources.kernel import sanitizer
from ulpscope.gpu.study import Study
from ulpscope.gpu.view import View
from ulpscope.gpu.words import counted, one_line, printable
from ulpscope.gpu.work import Progress, Work, finish

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Wishes:
    """What to do with the results."""

    json: bool = False
    markdown: bool = False
    requirements: Sequence[str] = ()
    save: Path | None = None
    view: View | None = None  # that the recording opens with

    def __post_init__(self) -> None:
        """Before the work, which may be long."""
        if self.json and self.markdown:
            raise InputError("Choose --json or --markdown, not both.")
        if self.view and not self.save:
            raise InputError("--view goes with --save, or with the view command.")
        if self.save and self.save.suffix.lower() != ".ulp":
            raise InputError(f"--save takes a name that ends in .ulp, not {str(self.save)!r}.")
        if self.save and not self.save.parent.is_dir():
            raise InputError(f"{self.save} cannot be written: its folder does not exist.")


def _watched(work: Work[T]) -> T:
    """Finish the work, with a line of progress if it is long and someone is looking."""
    due = time.monotonic() + 1

    def show(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + 0.2
            print(f"\r{one_line(progress.task)}: {progress.fraction:.0%}".ljust(60), end="\r", file=sys.stderr)

    try:
        return finish(work, show if sys.stderr.isatty() else None)
    finally:
        if sys.stderr.isatty():
            print(" " * 60, end="\r", file=sys.stderr)


def _say(*parts: object, sep: str = "\n") -> None:
    print(printable(sep.join(map(str, parts))))


def _print(result: Origin, as_json: bool) -> None:
    _say(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def _status(result: Report | Board, requirements: Sequence[str]) -> int:
    unmet = {name: reason for name in requirements if (reason := result.unmet(name))}
    for name, reason in unmet.items():
        print(f"ulpscope: the requirement {name} is not met. {reason}", file=sys.stderr)
    return 1 if unmet else 0


def _save(study: Investigation, subject: Request | Inquiry, wishes: Wishes, extras: Extras) -> None:
    if not wishes.save:
        return
    extras.view = wishes.view
    _watched(work_out_maps(study, wishes.view.modes if wishes.view else ()))
    _watched(trace_pinned(study, extras))
    _watched(save_recording(wishes.save, study, subject, extras))


def _show(
    study: Investigation,
    subject: Request | Inquiry,
    wishes: Wishes,
    threshold: Threshold | None = None,
    board: Board | None = None,
) -> None:
    more: dict[str, Threshold | Board] = {key: it for key, it in (("threshold", threshold), ("board", board)) if it}
    if wishes.markdown:
        command = ""
        with suppress(InputError):
            command = shell_line(view_words(subject, View()))
        print(_watched(write_markdown(study, subject, board, command)), end="")
    elif wishes.json:
        print(json.dumps(study.report().to_dict() | {key: it.to_dict() for key, it in more.items()}, allow_nan=False))
    else:
        _say(study.report(), *more.values(), sep="\n\n")


def run(request: Request, wishes: Wishes, arrays: Path | None, count_adds: bool) -> int:
    study = Study(request)
    runs: dict[str, list[Array]] = {}

    def keep() -> None:
        for output in study.trial.outputs if arrays else ():
            values = output.stats.latest.values.reshape(output.shape)
            runs.setdefault(output.name, []).append(
                values.astype(np.float32) if output.format.name == "bfloat16" else values
            )

    if arrays:
        require_memory(16 * request.runs * sum(output.size for output in study.trial.outputs), "Keeping every run")
    if count_adds and not any(getattr(output, "can_count", False) for output in study.trial.outputs):
        raise InputError(f"{request.experiment.workload} has no shared adds to count.")
    _watched(study.complete(keep))
    if arrays:
        write_npz(arrays, ((name, np.stack(kept)) for name, kept in runs.items()))
    if count_adds:
        _watched(study.trial.sums.count_adds())
        _watched(study.diagnose())
    _save(study, request, wishes, Extras())
    _show(study, request, wishes)
    return _status(study.report(), wishes.requirements)


def report(inquiry: Inquiry, wishes: Wishes) -> int:
    if not inquiry.recording:
        raise InputError("report takes a .ulp file. For saved arrays, use compare.")
    found = open_recording(inquiry.recording)
    threshold = found.sums.threshold() if found.sums and found.sums.scan else None
    _show(found, found.request or inquiry, wishes, threshold, found.extras.board)
    if not (wishes.json or wishes.markdown):
        _say("", *(one_line(f"{name}: {text}") for name, text in found.environment.items()))
    return _status(found.report(), wishes.requirements)


def judge(inquiry: Inquiry, wishes: Wishes, threshold: bool, board: bool) -> int:
    """`compare` and `check`."""
    if (threshold or board) and not (inquiry.terms or inquiry.kernel):
        raise InputError("--threshold and --strategy all need --terms.")
    with closing(open_case(inquiry)) as case:
        if wishes.save:
            _watched(case.add_run())
            require_few_outputs(case)
        _watched(case.complete() if wishes.save else case.conclude())
        if threshold:
            _watched(case.scan())
        extras = Extras(board=_watched(case.rank()) if board else None)
        _save(case, inquiry, wishes, extras)
        _show(case, inquiry, wishes, case.sums.threshold() if threshold and case.sums else None, extras.board)
    if stopped := case.report().stopped:
        raise RunError(f"{stopped}\nThe report covers the {counted(case.runs, 'run')} before that.")
    return _status(case.report(), wishes.requirements)


def run_all(request: Request, wishes: Wishes) -> int:
    """The recording and the Markdown also have the runs of the request's own strategy."""
    board = _watched(compare_strategies(request))
    if wishes.save or wishes.markdown:
        _watched((study := Study(request)).complete())
        _save(study, request, wishes, Extras(board=board))
    if wishes.markdown:
        _show(study, request, wishes, board=board)
    else:
        _print(board, wishes.json)
    return _status(board, wishes.requirements)


def history(subject: Request | Inquiry, element: int, runs: int, as_json: bool, everything: bool) -> int:
    study: Investigation
    if isinstance(subject, Request):
        study = Study(subject)
    else:
        study = open_recording(subject.recording) if subject.recording else open_case(subject)
    with closing(study):
        if isinstance(subject, Inquiry) and not study.runs:
            _watched(study.add_run())
        histories = _watched(study.histories("", element, runs))
        origin = Origin(**{field.name: getattr(study.report(), field.name) for field in dataclasses.fields(Origin)})
    if as_json:
        fields = origin.to_dict() | {"element": element} | histories[0].to_dict()
        if runs > 1:
            order, sums = partings(*histories)
            fields |= {"other_run": histories[1].to_dict(), "orders_part": order, "sums_part": sums}
        print(json.dumps(fields, allow_nan=False))
        return 0
    _say(*map(one_line, origin.heading()))
    for found in histories:
        _say("", f"Element {element}, in a traced run of its own:", *found.lines(everything))
    if runs > 1:
        _say("", describe_partings(*histories))
    return 0


def sanitize(inquiry: Inquiry, as_json: bool) -> int:
    if not inquiry.kernel:
        raise InputError("--sanitize goes with a kernel's launch file.")
    found = _watched(sanitizer.sanitize(inquiry.kernel))
    _say(json.dumps({"schema": SCHEMA, "sanitizer": found}) if as_json else "\n".join(sanitizer.lines(found)))
    return 0


def source(request: Request) -> int:
    print(Study(request).trial.source)
    return 0


def threshold(request: Request, wishes: Wishes, reach: int | None) -> int:
    study = Study(request)
    _watched(study.complete() if wishes.save else study.add_run())
    _watched(study.scan(reach))
    _save(study, request, wishes, Extras())
    _print(study.threshold_report(), wishes.json)
    return 0
