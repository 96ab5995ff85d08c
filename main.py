"""The command line. It parses and dispatches, and only `view` and `tour` load Qt."""

import argparse
import os
import sys
import types
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if __name__ == "__main__":  # run from a checkout, whose folder may have any name
    sys.modules["ulpscope"] = types.ModuleType("ulpscope")
    sys.modules["ulpscope"].__path__ = [str(Path(__file__).resolve().parent)]

from ulpscope.gpu.analysis.report import REQUIREMENTS
from ulpscope.gpu.errors import InputError, UlpscopeError
from ulpscope.gpu.experiment import (
    MAX_TOTAL_LOOPS,
    make_experiment,
    make_inquiry,
    make_request,
    parse_settings,
    strategies_for,
)
from ulpscope.gpu.formats import DTYPES
from ulpscope.gpu.kernel_launch import SWITCHES, read_launch
from ulpscope.gpu.parameters import Parameter, parse_whole
from ulpscope.gpu.remote import DEFAULT_COMMAND, Remote
from ulpscope.gpu.request import BACKENDS, DEFAULT_CALL_TIMEOUT, DEFAULT_RUNS, DEFAULT_TIMEOUT, Inquiry, Request
from ulpscope.gpu.sources.function import serve_calls
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.tour import BUILT_IN, is_tour, read_tour
from ulpscope.gpu.view import KEYS, View, parse_view
from ulpscope.gpu.workloads import workloads

if TYPE_CHECKING:
    from ulpscope.gpu.commands import Wishes

_OPTIONS: dict[str, dict[str, Any]] = {
    "dtype": {"help": f"{', '.join(DTYPES)}; for files, the type of raw or untyped data"},
    "strategy": {"help": "how terms are added or slots claimed; with run, `all` compares them"},
    "loops": {"metavar": "N", "help": "how often a launch adds every term"},
    "launches": {"metavar": "N", "help": "launches per run (default 1)"},
    "seed": {"metavar": "N", "help": "of the inputs and of the CPU's order (default 0)"},
    "set": {"metavar": "KEY=VALUE", "action": "append", "help": "a parameter; see below"},
    "runs": {"metavar": "N", "help": f"runs to compare (default {DEFAULT_RUNS})"},
    "backend": {"help": f"{', '.join(BACKENDS)}: where ulpscope's own kernels run"},
    "terms": {"metavar": "FILE.npz", "help": "your own `index` and `values`: what is added where"},
    "timeout": {
        "metavar": "SECONDS",
        "help": f"for a call (default {DEFAULT_CALL_TIMEOUT:g}) or a built-in endless loop ({DEFAULT_TIMEOUT:g})",
    },
    "tolerance-ulps": {"metavar": "N", "help": "a loss is an error beyond this (default 0 or 16, by the data)"},
    "reference": {"metavar": "FILE", "help": "the expected result: a file, or FILE.py:FUNCTION"},
    "shape": {"help": "of raw or flat data, as in 28,28"},
    "runs-axis": {"metavar": "N", "help": "the axis that counts the runs, when one array holds them all"},
    "decimal": {"help": "point or comma, where text could mean either"},
    "json": {"action": "store_true", "help": "print one JSON object"},
    "require": {"action": "append", "choices": REQUIREMENTS, "help": "exit with status 1 unless this is shown"},
    "markdown": {"action": "store_true", "help": "print the report as Markdown, for a bug report"},
    "save": {"metavar": "FILE.ulp", "type": Path, "help": "keep the whole result, for view"},
    "view": {"metavar": "KEY=VALUE", "action": "append", "help": f"how the window opens: {', '.join(KEYS)}"},
    "remote": {"metavar": "HOST", "help": "compute on that host, through your ssh; paths name its files"},
    "remote-command": {"metavar": "COMMAND", "help": f"what runs ulpscope there (default {DEFAULT_COMMAND})"},
}
_OF_EXPERIMENTS = ("strategy", "loops", "launches", "seed", "set")
_OF_FILES = ("shape", "runs-axis", "decimal")
_OF_REPORTS = ("json", "markdown", "require")
_OF_SAVING = ("save", "view")
_UNLISTED = ("engine", "call", "kernel")
_SHARED = ("dtype", "terms", "backend", "timeout")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _catalogue() -> str:
    def listed(parameters: Sequence[Parameter]) -> list[str]:
        return [f"    {item.name}={item.default}  ({item.allowed})" for item in parameters]

    lines = ["workloads, and their parameters for --set:"]
    for name, workload in workloads().items():
        lines += ["", f"  {name}: {workload.summary}", f"    strategies: {', '.join(strategies_for(name))}"]
        lines += listed(workload.parameters)
    for name, strategy in strategies().items():
        if strategy.parameters:
            lines += ["", f"  with --strategy {name}:", *listed(strategy.parameters)]
    return "\n".join(lines)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ulpscope", description="Is it my bug or floating point, and what fixes it?")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *options: str) -> argparse.ArgumentParser:
        epilog, formatter = _catalogue() if "set" in options else None, argparse.RawDescriptionHelpFormatter
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=formatter, allow_abbrev=False
        )
        for option in (*options, *_SHARED):
            sub.add_argument(f"--{option}", **_OPTIONS[option])
        return sub

    of_windows = ("runs", "tolerance-ulps", "reference", *_OF_FILES, "view", "remote", "remote-command")
    view = command("view", "open the window (the default)", *_OF_EXPERIMENTS, *of_windows)
    view.add_argument(
        "subjects", nargs="*", metavar="WORKLOAD | FILE... | FILE.py:FUNCTION | FILE.cu | LAUNCH.toml | FILE.ulp"
    )

    summary = "take the built-in tour, or your own"
    tour = commands.add_parser("tour", help=summary, description=summary, allow_abbrev=False)
    tour.add_argument("file", nargs="?", metavar="TOUR.toml", type=Path)
    tour.add_argument("--step", metavar="N", default=1, help="the step to begin with")
    tour.add_argument("--record", action="store_true", help="write its recordings on this GPU, with no window")
    for option in ("backend", "remote", "remote-command"):
        tour.add_argument(f"--{option}", **_OPTIONS[option])
    for each in (view, tour):
        each.add_argument(
            "--screenshot", metavar="FILE.png", type=Path, help="save the window after the runs, and exit"
        )
        each.add_argument("--present", action="store_true", help="begin in presenter mode")
        each.add_argument("--theme", choices=("dark", "light"), help="in place of the remembered one")
        each.add_argument("--size", metavar="WIDTHxHEIGHT", help="of the window, or of the screenshot")

    run = command(
        "run",
        "run a workload: does it repeat, is it right, and why",
        *_OF_EXPERIMENTS,
        "runs",
        *_OF_REPORTS,
        *_OF_SAVING,
    )
    run.add_argument("workload")
    run.add_argument("--arrays", metavar="FILE.npz", type=Path, help="save each output, with the runs on axis 0")
    run.add_argument("--count-adds", action="store_true", help="rerun with integer ones, to find missing adds")
    run.add_argument("--source", action="store_true", help="print the strategy's CUDA source instead")

    threshold = command(
        "threshold",
        "find where a workload loses precision",
        *_OF_EXPERIMENTS,
        "runs",
        "tolerance-ulps",
        "json",
        *_OF_SAVING,
    )
    threshold.add_argument("workload")
    threshold.add_argument("--scan-loops", metavar="N", help="scan every element at least this far")

    history = command("history", "print one element's adds in the order they happened", *_OF_EXPERIMENTS, "json")
    history.add_argument("subjects", nargs=1, metavar="WORKLOAD | LAUNCH.toml | FILE.ulp")
    history.add_argument("--element", metavar="FLAT_INDEX", required=True)
    history.add_argument("--runs", metavar="N", default=1, help="2 traces a second run, and says where they part")
    history.add_argument("--all", action="store_true", help="print every add of a long history")

    judging = ("reference", *_OF_REPORTS, *_OF_SAVING, "tolerance-ulps")
    compare = command("compare", "judge saved arrays", *judging, *_OF_FILES)
    compare.add_argument("subjects", nargs="+", metavar="FILE", help="one per run, or a folder of them")
    compare.add_argument("--strategy", choices=["all"], help="with --terms, also try every strategy on them")
    check = command(
        "check",
        "run your function or kernel several times, and judge it",
        *judging,
        "runs",
        "loops",
        "launches",
        "seed",
    )
    check.add_argument("subjects", nargs=1, metavar="FILE.py:FUNCTION | LAUNCH.toml")
    check.add_argument(
        "--strategy", help="a kernel's fix: wide, fixed or exact; `all` tries every strategy on the terms"
    )
    check.add_argument(
        "--set", metavar="KEY=VALUE", action="append", help=f"a kernel's define, or {', '.join(SWITCHES)}: on or off"
    )
    check.add_argument("--sanitize", action="store_true", help="run the kernel under compute-sanitizer instead")
    for each in (compare, check):
        each.add_argument(
            "--threshold", action="store_true", help="where the terms are known, also find their threshold"
        )

    report = commands.add_parser("report", help="print a recording's report", allow_abbrev=False)
    report.add_argument("subjects", nargs=1, metavar="FILE.ulp")
    for option in _OF_REPORTS:
        report.add_argument(f"--{option}", **_OPTIONS[option])

    bench = commands.add_parser("bench", help="time the kernels and the window, beside their peers", allow_abbrev=False)
    bench.add_argument("groups", nargs="*", metavar="GROUP", help="only these groups")
    bench.add_argument("--json", **_OPTIONS["json"])

    for name in _UNLISTED:
        unlisted = commands.add_parser(name)
        unlisted.add_argument("--once")
        unlisted.add_argument("--link", action="store_true")
    return parser


def _given(args: argparse.Namespace, *options: str) -> dict[str, Any]:
    found = {name: getattr(args, name, None) for name in (option.replace("-", "_") for option in options)}
    return {name: value for name, value in found.items() if value is not None}


def _remote(args: argparse.Namespace) -> Remote | None:
    given = _given(args, "remote", "remote-command")
    if given and "remote" not in given:
        raise InputError("--remote-command goes with --remote HOST.")
    return Remote(*given.values()) if given else None


def _first_view(args: argparse.Namespace) -> View | None:
    return View(**parse_view(args.view)) if getattr(args, "view", None) else None


def _wishes(args: argparse.Namespace) -> "Wishes":
    from ulpscope.gpu.commands import Wishes

    requirements = getattr(args, "require", None) or ()
    return Wishes(**_given(args, "json", "markdown", "save"), requirements=requirements, view=_first_view(args))


def _request(args: argparse.Namespace, workload: str, strategy: str | None) -> Request:
    named = _given(args, "dtype", "loops", "launches", "seed", "terms")
    if _remote(args) and "terms" in named and "dtype" not in named:
        raise InputError("With --remote, --terms needs --dtype too, since the file cannot be read from here.")
    experiment = make_experiment(workload, strategy=strategy, settings=parse_settings(args.set or ()), **named)
    return make_request(experiment, **_given(args, "runs", "backend", "tolerance-ulps", "timeout"))


def _inquiry(args: argparse.Namespace) -> Inquiry:
    own = {key: value for key, value in _given(args, *_OF_EXPERIMENTS).items() if value != "all"}
    given = _given(args, *_SHARED, *_OF_FILES, "reference", "runs", "tolerance-ulps")
    adjustments = []
    if args.subjects[0].endswith(".toml"):
        adjustments = [("set", pair) for pair in own.pop("set", ())] + list((own | _given(args, "timeout")).items())
    inquiry = make_inquiry(args.subjects, **given, adjustments=adjustments, remote=bool(_remote(args)))
    if inquiry.needs_form and args.command != "view":
        raise InputError(
            f"A kernel needs a launch file. `ulpscope view {inquiry.launch_file}` opens the form that saves one."
        )
    if own and not adjustments:
        raise InputError(f"--{next(iter(own))} goes with a workload or a launch file.")
    if inquiry.recording and args.command == "view" and (stray := given.keys() - {"backend"}):
        raise InputError(f"--{min(stray).replace('_', '-')} does not go with a recording.")
    return inquiry


def _subject(args: argparse.Namespace) -> Request | Inquiry:
    first, *others = args.subjects or ["convolution"]
    misspelt = not _remote(args) and first.replace("-", "").isalnum() and not Path(first).exists()
    if others or not (first in workloads() or misspelt):
        return _inquiry(args)
    if stray := _given(args, "reference", *_OF_FILES):
        raise InputError(f"--{next(iter(stray)).replace('_', '-')} does not go with a workload.")
    return _request(args, first, args.strategy)


def _run(args: argparse.Namespace) -> int:
    from ulpscope.gpu import commands

    if args.strategy == "all":
        if args.arrays or args.count_adds or args.source:
            raise InputError("--arrays, --count-adds and --source need one strategy, not all.")
        keys = {pair.partition("=")[0] for pair in args.set or ()}
        owners = [name for name, kind in strategies().items() if keys & {item.name for item in kind.parameters}]
        return commands.run_all(_request(args, args.workload, owners[0] if owners else None), _wishes(args))
    request = _request(args, args.workload, args.strategy)
    if args.source:
        return commands.source(request)
    return commands.run(request, _wishes(args), args.arrays, args.count_adds)


def _view(args: argparse.Namespace) -> int:
    from ulpscope.gui.launch import Manner, view

    width, _, height = (args.size or "").partition("x")
    size = args.size and (parse_whole("The width", width, 900, 8192), parse_whole("The height", height, 560, 8192))
    manner = Manner(
        args.screenshot, args.theme, args.present, size or None, view=_first_view(args), remote=_remote(args)
    )
    if args.command == "view" and (manner.remote or not (len(args.subjects) == 1 and is_tour(args.subjects[0]))):
        subject = _subject(args)
        local = isinstance(subject, Inquiry) and not manner.remote
        return view(subject, replace(manner, paths=tuple(args.subjects) * local))
    if stray := _given(
        args, *_OF_EXPERIMENTS, *_OF_FILES, "dtype", "terms", "runs", "reference", "tolerance-ulps", "timeout", "view"
    ):
        raise InputError(f"--{next(iter(stray)).replace('_', '-')} does not go with a tour.")
    path = Path(args.subjects[0]) if args.command == "view" else args.file
    tour = read_tour(path or BUILT_IN)
    step = parse_whole("--step", getattr(args, "step", 1), 1, len(tour.steps)) - 1
    first = tour.steps[step].scene.request
    request = make_request(first.experiment, runs=first.runs, **_given(args, "backend"))
    if getattr(args, "record", False):
        from ulpscope.gpu.tour_recorder import record_tour

        if manner != Manner():
            raise InputError("--record opens no window, and runs on this computer. It takes only --backend.")
        return record_tour(tour, request.backend)
    return view(request, replace(manner, paths=(str(path),) * bool(path)), tour, step)


def _serve(args: argparse.Namespace) -> int:
    """Be one of the processes that ulpscope starts itself."""
    if args.command == "engine":
        from ulpscope.gpu.engine.server import serve

        serve(args.link)
    if args.command == "call":
        serve_calls()
    from ulpscope.gpu.sources.kernel import runner

    if not args.once:
        runner.serve_kernel()
    runner.run_once(read_launch(args.once))
    return 0


def _dispatch(args: argparse.Namespace) -> int:
    if args.command in _UNLISTED:
        return _serve(args)
    if args.command in ("view", "tour"):
        return _view(args)
    if args.command == "run":
        return _run(args)
    if args.command == "bench":
        from ulpscope.gpu.bench.command import bench
        from ulpscope.gui.bench import window

        return bench(args.groups, args.json, {"window": window})

    from ulpscope.gpu import commands

    if args.command == "threshold":
        reach = None if args.scan_loops is None else parse_whole("--scan-loops", args.scan_loops, 1, MAX_TOTAL_LOOPS)
        return commands.threshold(_request(args, args.workload, args.strategy), _wishes(args), reach)
    if args.command == "history":
        element, runs = parse_whole("--element", args.element, 0, 2**62), parse_whole("--runs", args.runs, 1, 2)
        return commands.history(_subject(args), element, runs, args.json, args.all)
    inquiry = _inquiry(args)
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


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "view")
    try:
        return _dispatch(_parser().parse_args(words))
    except UlpscopeError as error:
        print(f"ulpscope: {error}", file=sys.stderr)
    except MemoryError:
        print("ulpscope: This does not fit in memory. Choose a smaller size.", file=sys.stderr)
    except BrokenPipeError:  # the reader has seen enough; keep Python from complaining as it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 2


if __name__ == "__main__":
    sys.exit(main())
