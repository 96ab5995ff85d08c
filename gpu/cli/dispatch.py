"""Hands parsed options to the command that they are for."""

import argparse

from ulpscope.gpu.cli import commands
from ulpscope.gpu.cli.subjects import given_options, inquiry_of, request_of, subject_of, view_of
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.experiment import (
    MAX_TOTAL_LOOPS,
)
from ulpscope.gpu.parameters import parse_whole
from ulpscope.gpu.strategies import strategies


def _wishes(args: argparse.Namespace) -> commands.Wishes:
    requirements = getattr(args, "require", None) or ()
    return commands.Wishes(
        **given_options(args, "json", "markdown", "save"), requirements=requirements, view=view_of(args)
    )


def _run(args: argparse.Namespace) -> int:
    if args.strategy == "all":
        if args.arrays or args.count_adds or args.source:
            raise InputError("--arrays, --count-adds and --source need one strategy, not all.")
        keys = {pair.partition("=")[0] for pair in args.set or ()}
        owners = [name for name, kind in strategies().items() if keys & {item.name for item in kind.parameters}]
        return commands.run_all(request_of(args, args.workload, owners[0] if owners else None), _wishes(args))
    request = request_of(args, args.workload, args.strategy)
    if args.source:
        return commands.source(request)
    return commands.run(request, _wishes(args), args.arrays, args.count_adds)


def dispatch(args: argparse.Namespace) -> int:
    if args.command == "run":
        return _run(args)
    if args.command == "threshold":
        reach = None if args.scan_loops is None else parse_whole("--scan-loops", args.scan_loops, 1, MAX_TOTAL_LOOPS)
        return commands.threshold(request_of(args, args.workload, args.strategy), _wishes(args), reach)
    if args.command == "history":
        element, runs = parse_whole("--element", args.element, 0, 2**62), parse_whole("--runs", args.runs, 1, 2)
        return commands.history(subject_of(args), element, runs, args.json, args.all)
    inquiry = inquiry_of(args)
    if args.command == "report":
        return commands.report(inquiry, _wishes(args))
    if inquiry.recording:
        raise InputError(
            f"{inquiry.recording} is a recording. `ulpscope report` prints it, and `ulpscope view` opens it."
        )
    if inquiry.is_code != (args.command == "check"):
        takes = "check takes FILE.py:FUNCTION or a launch file, and compare takes saved arrays"
        raise InputError(f"{takes}, so {args.subjects[0]!r} does not fit.")
    if getattr(args, "sanitize", False):
        return commands.sanitize(inquiry, args.json)
    return commands.judge(inquiry, _wishes(args), args.threshold, args.strategy == "all")
