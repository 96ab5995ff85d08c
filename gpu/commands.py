"""What the commands other than `view` do once their arguments are parsed."""

import dataclasses
import json
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ulpscope.gpu.analysis.history import describe_partings, partings
from ulpscope.gpu.analysis.ranking import Board
from ulpscope.gpu.analysis.report import SCHEMA, Origin, Report, Threshold
from ulpscope.gpu.board import compare_strategies
from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.kernel_case import open_case
from ulpscope.gpu.memory import require_memory
from ulpscope.gpu.request import Inquiry, Request
from ulpscope.gpu.saving import write_whole
from ulpscope.gpu.sources.kernel import sanitizer
from ulpscope.gpu.study import Study
from ulpscope.gpu.words import counted
from ulpscope.gpu.work import Progress, Work, finish

T = TypeVar("T")


def _watched(work: Work[T]) -> T:
    """Finish the work, with a line of progress if it is long and someone is looking."""
    due = time.monotonic() + 1

    def show(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + 0.2
            print(f"\r{progress.task}: {progress.fraction:.0%}".ljust(60), end="\r", file=sys.stderr)

    try:
        return finish(work, show if sys.stderr.isatty() else None)
    finally:
        if sys.stderr.isatty():
            print(" " * 60, end="\r", file=sys.stderr)


def _print(result: Origin, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def _status(result: Report | Board, requirements: Sequence[str]) -> int:
    unmet = {name: reason for name in requirements if (reason := result.unmet(name))}
    for name, reason in unmet.items():
        print(f"ulpscope: the requirement {name} is not met. {reason}", file=sys.stderr)
    return 1 if unmet else 0


def run(request: Request, as_json: bool, requirements: Sequence[str], arrays: Path | None, count_adds: bool) -> int:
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
    report = _watched(study.complete(keep))
    if arrays:
        stacked: dict[str, Any] = {name: np.stack(kept) for name, kept in runs.items()}
        write_whole(arrays, lambda file: np.savez(file, **stacked))
    if count_adds:
        _watched(study.trial.sums.missing_adds())
        _watched(study.diagnose())
        report = study.report()
    _print(report, as_json)
    return _status(report, requirements)


def judge(inquiry: Inquiry, as_json: bool, requirements: Sequence[str], threshold: bool, board: bool) -> int:
    """`compare` and `check`."""
    if (threshold or board) and not (inquiry.terms or inquiry.kernel):
        raise InputError("--threshold and --strategy all need --terms.")
    extras: dict[str, Threshold | Board] = {}
    with closing(open_case(inquiry)) as case:
        report = _watched(case.conclude())
        if threshold:
            _watched(case.scan())
            assert case.sums
            report, extras["threshold"] = case.report(), case.sums.threshold()
        if board:
            extras["board"] = _watched(case.rank())
    if as_json:
        print(json.dumps(report.to_dict() | {key: extra.to_dict() for key, extra in extras.items()}, allow_nan=False))
    else:
        print(report, *extras.values(), sep="\n\n")
    if report.stopped:
        raise RunError(f"{report.stopped}\nThe report covers the {counted(case.runs, 'run')} before that.")
    return _status(report, requirements)


def run_all(request: Request, as_json: bool, requirements: Sequence[str]) -> int:
    board = _watched(compare_strategies(request))
    _print(board, as_json)
    return _status(board, requirements)


def history(subject: Request | Inquiry, element: int, runs: int, as_json: bool, everything: bool) -> int:
    with closing(Study(subject) if isinstance(subject, Request) else open_case(subject)) as study:
        if isinstance(subject, Inquiry):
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
    print(*origin.heading(), sep="\n")
    for found in histories:
        print("", f"Element {element}, in a traced run of its own:", *found.lines(everything), sep="\n")
    if runs > 1:
        print("", describe_partings(*histories), sep="\n")
    return 0


def sanitize(inquiry: Inquiry, as_json: bool) -> int:
    if not inquiry.kernel:
        raise InputError("--sanitize goes with a kernel's launch file.")
    found = _watched(sanitizer.sanitize(inquiry.kernel))
    print(json.dumps({"schema": SCHEMA, "sanitizer": found}) if as_json else "\n".join(sanitizer.lines(found)))
    return 0


def source(request: Request) -> int:
    print(Study(request).trial.source)
    return 0


def threshold(request: Request, as_json: bool, reach: int | None) -> int:
    study = Study(request)
    _watched(study.add_run())
    _watched(study.scan(reach))
    _print(study.threshold_report(), as_json)
    return 0
