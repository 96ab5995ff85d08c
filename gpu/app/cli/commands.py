"""What the commands other than `view` do once their arguments are parsed."""

import argparse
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
from ulpscope.gpu.analysis.maps.view import View
from ulpscope.gpu.analysis.verdict.ranking import Ranking
from ulpscope.gpu.analysis.verdict.report import SCHEMA, Origin, Report, Threshold
from ulpscope.gpu.app.cli.reproduce import shell_line, view_words
from ulpscope.gpu.app.cli.requests import given_options, request_of, user_request_of, view_of, workload_request_of
from ulpscope.gpu.checks.base import Check
from ulpscope.gpu.checks.kernel import sanitizer
from ulpscope.gpu.checks.open import open_check
from ulpscope.gpu.checks.recording.npz import for_numpy
from ulpscope.gpu.checks.recording.write import (
    require_few_outputs,
    save_recording,
    trace_pinned,
    work_out_maps,
    write_markdown,
)
from ulpscope.gpu.checks.trace.report import TraceReport
from ulpscope.gpu.checks.validate import MAX_TOTAL_LOOPS
from ulpscope.gpu.checks.workload import WorkloadCheck
from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.safe_files import write_npz
from ulpscope.gpu.memory import require_memory
from ulpscope.gpu.parameters import one_of, parse_whole
from ulpscope.gpu.progress import Progress, Work, relabel, run_to_end
from ulpscope.gpu.request import (
    OwnRequest,
    RecordingRequest,
    Request,
    WorkloadRequest,
)
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.text import counted, one_line, printable

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class OutputOptions:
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


def watched(work: Work[T]) -> T:
    """Finish the work, with a line of progress if it is long and someone is looking."""
    due = time.monotonic() + 1

    def show(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + 0.2
            print(f"\r{one_line(progress.task)}: {progress.fraction:.0%}".ljust(60), end="\r", file=sys.stderr)

    try:
        return run_to_end(work, show if sys.stderr.isatty() else None)
    finally:
        if sys.stderr.isatty():
            print(" " * 60, end="\r", file=sys.stderr)


def say(*parts: object, sep: str = "\n") -> None:
    print(printable(sep.join(map(str, parts))))


def _print(result: Origin, as_json: bool) -> None:
    say(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def status(result: Report | Ranking | TraceReport, requirements: Sequence[str]) -> int:
    unmet = {name: reason for name in requirements if (reason := result.unmet(name))}
    for name, reason in unmet.items():
        print(f"ulpscope: the requirement {name} is not met. {reason}", file=sys.stderr)
    return 1 if unmet else 0


def save(check: Check, options: OutputOptions) -> None:
    if options.save:
        check.saved.view = options.view
        watched(work_out_maps(check, options.view.modes if options.view else ()))
        watched(trace_pinned(check))
        watched(save_recording(options.save, check))


def _show(check: Check, options: OutputOptions, threshold: Threshold | None = None) -> None:
    parts = (("threshold", threshold), ("board", check.saved.board))
    more: dict[str, Threshold | Ranking] = {key: part for key, part in parts if part}
    if options.markdown:
        command = ""
        with suppress(InputError):
            command = shell_line(view_words(check.request, View()))
        print(watched(write_markdown(check, command)), end="")
    elif options.json:
        print(json.dumps(check.report().to_dict() | {key: it.to_dict() for key, it in more.items()}, allow_nan=False))
    else:
        say(check.report(), *more.values(), sep="\n\n")


def _keeping_runs(check: Check, path: Path) -> Work[None]:
    require_memory(16 * check.wanted_runs * sum(output.size for output in check.outputs), "Keeping every run")
    runs: dict[str, list[Array]] = {}
    for number in range(1, check.wanted_runs + 1):
        yield from relabel(check.add_run(), f"Run {number}", number - 1, check.wanted_runs)
        for output in check.outputs:
            runs.setdefault(output.name, []).append(for_numpy(output.latest_values()).reshape(output.shape))
    write_npz(path, ((name, np.stack(kept)) for name, kept in runs.items()))


def run(request: WorkloadRequest, options: OutputOptions, arrays: Path | None, count_adds: bool) -> int:
    check = WorkloadCheck(request)
    countable = [output for output in check.outputs if output.can_count]
    if count_adds and not countable:
        raise InputError(f"{request.experiment.workload} has no shared adds to count.")
    if arrays:
        watched(_keeping_runs(check, arrays))
    watched(check.complete())
    if count_adds:
        watched(countable[0].count_adds())
        watched(check.diagnose())
    save(check, options)
    _show(check, options)
    return status(check.report(), options.requirements)


def report(request: RecordingRequest, options: OutputOptions) -> int:
    check = open_check(request)
    if (steps := check.saved.steps) and not options.markdown:
        say(json.dumps(steps.to_dict(), allow_nan=False) if options.json else steps)
        return status(steps, options.requirements)
    _show(check, options, check.threshold())
    if not (options.json or options.markdown):
        say("", *(one_line(f"{name}: {text}") for name, text in check.saved.environment.items()))
    return status(check.report(), options.requirements)


def judge(request: OwnRequest, options: OutputOptions, threshold: bool, board: bool) -> int:
    """`compare` and `check`."""
    if (threshold or board) and not (request.terms or request.formula or request.launch or request.watch):
        raise InputError("--threshold and --strategy all need --terms, --watch, or a --formula that is a sum.")
    with closing(open_check(request)) as check:
        if options.save:
            watched(check.add_run())
            require_few_outputs(check)
        watched(check.complete() if options.save or threshold or board else check.conclude())
        if threshold:
            watched(check.scan())
        check.saved.board = watched(check.rank()) if board else None
        save(check, options)
        _show(check, options, check.threshold() if threshold else None)
    if stopped := check.report().stopped:
        raise RunError(f"{stopped}\nThe report covers the {counted(check.runs, 'run')} before that.")
    return status(check.report(), options.requirements)


def run_all(request: WorkloadRequest, options: OutputOptions) -> int:
    """The recording and the Markdown also have the runs of the request's own strategy."""
    check = WorkloadCheck(request)
    check.saved.board = board = watched(check.rank())
    if options.save or options.markdown:
        watched(check.complete())
        save(check, options)
    if options.markdown:
        _show(check, options)
    else:
        _print(board, options.json)
    return status(board, options.requirements)


def history(request: Request, output: str, element: int, runs: int, as_json: bool, everything: bool) -> int:
    with closing(open_check(request)) as check:
        if not check.outputs:  # the user's are known only once their code has run
            watched(check.add_run())
        histories = watched(
            check.histories(output and one_of("output", output, [it.name for it in check.outputs]), element, runs)
        )
        origin = Origin(**{field.name: getattr(check.report(), field.name) for field in dataclasses.fields(Origin)})
    if as_json:
        fields = origin.to_dict() | {"element": element} | histories[0].to_dict()
        if runs > 1:
            order, sums = partings(*histories)
            fields |= {"other_run": histories[1].to_dict(), "orders_part": order, "sums_part": sums}
        print(json.dumps(fields, allow_nan=False))
        return 0
    say(*map(one_line, origin.heading()))
    for found in histories:
        say("", f"Element {element}, in a traced run of its own:", *found.lines(everything))
    if runs > 1:
        say("", describe_partings(*histories))
    return 0


def sanitize(request: Request, as_json: bool) -> int:
    if not request.launch:
        raise InputError("--sanitize goes with a kernel's launch file.")
    found = watched(sanitizer.sanitize(request.launch))
    say(json.dumps({"schema": SCHEMA, "sanitizer": found}) if as_json else "\n".join(sanitizer.lines(found)))
    return 0


def threshold(request: WorkloadRequest, options: OutputOptions, reach: int | None) -> int:
    check = WorkloadCheck(request)
    watched(check.complete() if options.save else check.add_run())
    watched(check.scan(reach))
    save(check, options)
    _print(check.threshold_report(), options.json)
    return 0


def output_options(args: argparse.Namespace) -> OutputOptions:
    requirements = getattr(args, "require", None) or ()
    return OutputOptions(
        **given_options(args, "json", "markdown", "save"), requirements=requirements, view=view_of(args)
    )


def _run(args: argparse.Namespace) -> int:
    if args.strategy == "all":
        if args.arrays or args.count_adds or args.source:
            raise InputError("--arrays, --count-adds and --source need one strategy, not all.")
        keys = {pair.partition("=")[0] for pair in args.set or ()}
        owners = [name for name, kind in strategies().items() if keys & {item.name for item in kind.parameters}]
        return run_all(workload_request_of(args, args.workload, owners[0] if owners else None), output_options(args))
    request = workload_request_of(args, args.workload, args.strategy)
    if args.source:
        print(WorkloadCheck(request).runner.source)
        return 0
    return run(request, output_options(args), args.arrays, args.count_adds)


def dispatch(args: argparse.Namespace) -> int:
    if args.command == "run":
        return _run(args)
    if args.command == "threshold":
        reach = None if args.scan_loops is None else parse_whole("--scan-loops", args.scan_loops, 1, MAX_TOTAL_LOOPS)
        return threshold(workload_request_of(args, args.workload, args.strategy), output_options(args), reach)
    if args.command == "history":
        element, runs = parse_whole("--element", args.element, 0, 2**62), parse_whole("--runs", args.runs, 1, 2)
        return history(request_of(args), args.output, element, runs, args.json, args.all)
    request = user_request_of(args)
    if isinstance(request, RecordingRequest):
        if args.command == "report":
            return report(request, output_options(args))
        raise InputError(f"{request.path} is a recording. `ulpscope report` prints it, and `ulpscope view` opens it.")
    if args.command == "report":
        raise InputError("report takes a .ulp file. For saved arrays, use compare.")
    if request.is_code != (args.command == "check"):
        takes = "check takes FILE.py:FUNCTION or a launch file, and compare takes saved arrays"
        raise InputError(f"{takes}, so {args.subjects[0]!r} does not fit.")
    if getattr(args, "sanitize", False):
        return sanitize(request, args.json)
    return judge(request, output_options(args), args.threshold, args.strategy == "all")
