"""The commands and their options."""

import argparse
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

from ulpscope.gpu.analysis.maps.view import KEYS
from ulpscope.gpu.analysis.verdict.requirements import REQUIREMENTS
from ulpscope.gpu.app.engine.ssh import DEFAULT_COMMAND
from ulpscope.gpu.checks.input_files import several_inputs
from ulpscope.gpu.checks.trace.report import TRACE_RUNS
from ulpscope.gpu.checks.validate import strategies_for
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import ARITHMETIC, DTYPES
from ulpscope.gpu.io.launch_file import SWITCHES
from ulpscope.gpu.parameters import Parameter
from ulpscope.gpu.request import BACKENDS, DEFAULT_CALL_TIMEOUT, DEFAULT_RUNS, DEFAULT_TIMEOUT
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.text import one_line
from ulpscope.gpu.version import VERSION
from ulpscope.gpu.workloads import workloads

_OPTIONS: dict[str, dict[str, Any]] = {
    "dtype": {
        "help": f"{', '.join(DTYPES)}; for matmul also float8_e4m3fn and float8_e5m2; "
        "for files, the type of raw or untyped data"
    },
    "strategy": {"help": "how terms are added or slots claimed; with run, `all` compares them"},
    "loops": {"metavar": "N", "help": "how often a launch adds every term"},
    "launches": {"metavar": "N", "help": "launches per run (default 1)"},
    "seed": {"metavar": "N", "help": "of the inputs, the CPU's order and the delays (default 0)"},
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
    "formula": {"metavar": "FILE.py:FUNCTION", "help": "what the result should be, in NumPy or PyTorch"},
    "inputs": {"metavar": "FILE", "help": "of the formula and your function: a file, or FILE.py:FUNCTION"},
    "arithmetic": {"metavar": "KIND", "action": "append", "help": f"what your kernel does: {', '.join(ARITHMETIC)}"},
    "python": {"metavar": "PATH", "help": "the interpreter, or environment folder, that runs your code"},
    "watch": {"action": "store_true", "default": None, "help": "log who writes each element, and look for races"},
    "shake": {
        "action": "store_true",
        "default": None,
        "help": "rerun each kernel with random delays, to provoke races",
    },
    "against": {"metavar": "FILE.py:FUNCTION", "help": "the trusted function that a trace compares with"},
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
OF_EXPERIMENTS = ("strategy", "loops", "launches", "seed", "set")
OF_FILES = ("shape", "runs-axis", "decimal")
OF_USERS = ("reference", "formula", "inputs", "arithmetic", "python")
OF_CODE = ("watch", "shake")
_OF_REPORTS = ("json", "markdown", "require")
_OF_SAVING = ("save", "view")
SHARED = ("dtype", "terms", "backend", "timeout")
_OF_PATHS = ("reference", "formula", "terms", "against")
_INTERNAL = ("engine", "outline", "kernel")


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


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    """And the names of its commands."""
    parser = _Parser(prog="ulpscope", description="Is it my bug or floating point, and what fixes it?")
    parser.add_argument("--version", action="version", version=f"ulpscope {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *options: str) -> argparse.ArgumentParser:
        epilog, formatter = _catalogue() if "set" in options else None, argparse.RawDescriptionHelpFormatter
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=formatter, allow_abbrev=False
        )
        for option in (*options, *SHARED):
            sub.add_argument(f"--{option}", **_OPTIONS[option])
        return sub

    of_windows = ("runs", "tolerance-ulps", *OF_USERS, *OF_CODE, *OF_FILES, "view", "remote", "remote-command")
    view = command("view", "open the window (the default)", *OF_EXPERIMENTS, *of_windows, "against")
    view.add_argument("--trace", action="store_true", help="show a PyTorch function operator by operator")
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
        *OF_EXPERIMENTS,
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
        *OF_EXPERIMENTS,
        "runs",
        "tolerance-ulps",
        "json",
        *_OF_SAVING,
    )
    threshold.add_argument("workload")
    threshold.add_argument("--scan-loops", metavar="N", help="scan every element at least this far")

    summary = "print one element's writes in the order they happened"
    history = command("history", summary, *OF_EXPERIMENTS, "inputs", "python", "watch", "json")
    history.add_argument("subjects", nargs=1, metavar="WORKLOAD | FILE.py:FUNCTION | LAUNCH.toml | FILE.ulp")
    history.add_argument("--output", metavar="NAME", default="", help="where there are several")
    history.add_argument("--element", metavar="FLAT_INDEX", required=True)
    history.add_argument("--runs", metavar="N", default=1, help="2 traces a second run, and says where they part")
    history.add_argument("--all", action="store_true", help="print every add of a long history")

    judging = (*OF_USERS, *_OF_REPORTS, *_OF_SAVING, "tolerance-ulps")
    compare = command("compare", "judge saved arrays", *judging, *OF_FILES)
    compare.add_argument("subjects", nargs="+", metavar="FILE", help="one per run, or a folder of them")
    compare.add_argument(
        "--strategy", choices=["all"], help="where the terms are known, also try every strategy on them"
    )
    compare.add_argument("--set", metavar="KEY=VALUE", action="append", help="a parameter of the --inputs function")
    check = command(
        "check",
        "run your function or kernel several times, and judge it",
        *judging,
        *OF_CODE,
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
        "--set",
        metavar="KEY=VALUE",
        action="append",
        help=f"a parameter of --inputs, a kernel's define, or {', '.join(SWITCHES)}: on or off",
    )
    check.add_argument("--sanitize", action="store_true", help="run the kernel under compute-sanitizer instead")
    for each in (compare, check):
        each.add_argument(
            "--threshold", action="store_true", help="where the terms are known, also find their threshold"
        )

    summary = "find the first operator of a PyTorch function that differs, and whether it is at fault"
    trace = commands.add_parser("trace", help=summary, description=summary, allow_abbrev=False)
    trace.add_argument("subjects", nargs=1, metavar="FILE.py:FUNCTION")
    for option in ("against", "python", "timeout", "json", "require", *_OF_SAVING, "remote", "remote-command"):
        trace.add_argument(f"--{option}", **_OPTIONS[option])
    trace.add_argument("--runs", metavar="N", help=f"calls to compare, without --against (default {TRACE_RUNS})")
    trace.add_argument("--script", metavar="FILE.py", type=Path, help="write a script that reproduces one step")
    trace.add_argument("--link", action="store_true", help=argparse.SUPPRESS)  # on the host that --remote names
    trace.add_argument("--step", metavar="N", help="for --script or --save, in place of the step that is reported")

    report = commands.add_parser("report", help="print a recording's report", allow_abbrev=False)
    report.add_argument("subjects", nargs=1, metavar="FILE.ulp")
    for option in _OF_REPORTS:
        report.add_argument(f"--{option}", **_OPTIONS[option])

    bench = commands.add_parser("bench", help="time the kernels and the window, beside their peers", allow_abbrev=False)
    bench.add_argument("groups", nargs="*", metavar="GROUP", help="only these groups")
    bench.add_argument("--json", **_OPTIONS["json"])

    # The processes that ulpscope starts itself.
    engine = commands.add_parser("engine")
    engine.add_argument("--link", action="store_true")
    engine.add_argument("--gpu", action="store_true")  # main.py acts on it before this module is imported
    commands.add_parser("outline")
    commands.add_parser("kernel").add_argument("--once")
    return parser, list(commands.choices)


def _unknown_command(word: str, commands: Sequence[str]) -> InputError:
    public = [name for name in commands if name not in _INTERNAL]
    meant = [f"view {word}"] if word in workloads() or "." in word else get_close_matches(word, public, 1)
    return InputError(f"Unknown command {word!r}." + "".join(f" Did you mean `ulpscope {it}`?" for it in meant), public)


def _values_of(option: str, words: Sequence[str], stray: Sequence[str] = ()) -> list[str]:
    """All that were given for it, of which argparse keeps the last, and the stray words that follow any of them."""
    values = []
    for at, word in enumerate(words):
        name, joined, value = word.partition("=")
        if name == f"--{option}":
            first, *rest = [value] * bool(joined) + list(words[at + 1 :]) or [""]
            values += [first, *takewhile(lambda each: each in stray and not each.startswith("-"), rest)]
    return list(dict.fromkeys(values))


def parse(words: Sequence[str]) -> argparse.Namespace:
    for word in words:
        try:
            word.encode()
        except UnicodeError as error:
            raise InputError(f"{word} is not UTF-8, so no report could name it. Rename it.") from error
    parser, commands = _parser()
    if words and not words[0].startswith("-") and words[0] not in commands:
        raise _unknown_command(words[0], commands)
    args, stray = parser.parse_known_args(words)
    if getattr(args, "inputs", None) and len(inputs := _values_of("inputs", words, stray)) > 1:
        raise several_inputs(inputs, getattr(args, "formula", None), args.dtype)
    if stray:
        raise InputError(f"unrecognized arguments: {' '.join(stray)}. See ulpscope {args.command} --help.")
    for option in _OF_PATHS:
        if len(_values_of(option, words)) > 1 and (last := getattr(args, option, None)):
            print(one_line(f"ulpscope: --{option} is given more than once. Only {last} is used."), file=sys.stderr)
    return args
