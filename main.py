"""The command line. It parses and dispatches, and only `view` loads Qt."""

import argparse
import os
import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

if __name__ == "__main__":  # run from a checkout, whose folder may have any name
    sys.modules["ulpscope"] = types.ModuleType("ulpscope")
    sys.modules["ulpscope"].__path__ = [str(Path(__file__).resolve().parent)]

from ulpscope.gpu.analysis.report import REQUIREMENTS
from ulpscope.gpu.errors import InputError, UlpscopeError
from ulpscope.gpu.experiment import MAX_TOTAL_LOOPS, make_experiment, make_request, strategies_for
from ulpscope.gpu.formats import DTYPES
from ulpscope.gpu.parameters import Parameter, parse_whole
from ulpscope.gpu.request import BACKENDS, DEFAULT_RUNS, DEFAULT_TIMEOUT, Request
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.workloads import workloads


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _catalogue() -> str:
    lines = ["workloads, and their parameters for --set:"]

    def listed(parameters: Sequence[Parameter]) -> list[str]:
        return [f"    {item.name}={item.default}  ({item.allowed})" for item in parameters]

    for name, workload in workloads().items():
        lines += ["", f"  {name}: {workload.summary}", f"    strategies: {', '.join(strategies_for(name))}"]
        lines += listed(workload.parameters)
    for name, strategy in strategies().items():
        if strategy.parameters:
            lines += ["", f"  with --strategy {name}:", *listed(strategy.parameters)]
    return "\n".join(lines)


def _add_experiment_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("experiment")
    group.add_argument("--dtype", help=f"{', '.join(DTYPES)} (default float32)")
    group.add_argument("--strategy", help="how terms are added or slots claimed; see below")
    group.add_argument("--loops", metavar="N", help="how often a launch adds every term")
    group.add_argument("--launches", metavar="N", default=1, help="launches per run (default 1)")
    group.add_argument("--runs", metavar="N", default=DEFAULT_RUNS, help="runs to compare (default %(default)s)")
    group.add_argument("--seed", metavar="N", default=0, help="of the inputs and the CPU's order (default 0)")
    group.add_argument("--backend", default="auto", help=", ".join(BACKENDS))
    group.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="a parameter; see below")
    group.add_argument("--terms", metavar="FILE.npz", help="your own `index` and `values`, for scatter")
    group.add_argument("--timeout", metavar="SECONDS", default=DEFAULT_TIMEOUT, help="for a kernel that may not end")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ulpscope", description="Is it my bug or floating point, and what fixes it?")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        formatter = argparse.RawDescriptionHelpFormatter
        return commands.add_parser(
            name, help=summary, description=summary, epilog=_catalogue(), formatter_class=formatter
        )

    view = command("view", "open the window (the default)")
    view.add_argument("workload", nargs="?", default="convolution")
    view.add_argument("--screenshot", metavar="FILE.png", type=Path, help="save the window after the runs, and exit")

    run = command("run", "run a workload and say whether it repeats, whether it is right, and why")
    run.add_argument("--arrays", metavar="FILE.npz", type=Path, help="save each output, with the runs on axis 0")
    run.add_argument("--require", action="append", default=[], choices=REQUIREMENTS, help="exit 1 unless shown")
    run.add_argument("--count-adds", action="store_true", help="rerun with integer ones, to find missing adds")
    run.add_argument("--source", action="store_true", help="print the strategy's CUDA source instead")

    threshold = command("threshold", "find the loop counts at which precision is lost")
    threshold.add_argument("--scan-loops", metavar="N", help="scan every element at least this far")

    for each in (run, threshold):
        each.add_argument("workload")
        each.add_argument("--json", action="store_true", help="print one JSON object")
    for each in (view, threshold):
        each.add_argument("--tolerance-ulps", metavar="N", help="a loss is an error beyond this (default 0 or 16)")
    for each in (view, run, threshold):
        _add_experiment_options(each)
    commands.add_parser("engine")  # started by the window, so not listed
    return parser


def _request(args: argparse.Namespace, strategy: str | None) -> Request:
    if malformed := [pair for pair in args.set if "=" not in pair]:
        raise InputError(f"--set takes KEY=VALUE, not {malformed[0]!r}.")
    experiment = make_experiment(
        args.workload,
        dtype=args.dtype,
        strategy=strategy,
        loops=args.loops,
        launches=args.launches,
        seed=args.seed,
        settings=dict(pair.split("=", 1) for pair in args.set),
        terms=args.terms,
    )
    tolerance = getattr(args, "tolerance_ulps", None)
    return make_request(
        experiment, runs=args.runs, backend=args.backend, tolerance_ulps=tolerance, timeout=args.timeout
    )


def _dispatch(args: argparse.Namespace) -> int:
    if args.command == "engine":
        from ulpscope.gpu.engine.server import serve

        return serve()
    if args.command == "view":
        from ulpscope.gui.launch import view

        return view(_request(args, args.strategy), args.screenshot)

    from ulpscope.gpu import commands

    if args.command == "threshold":
        reach = None if args.scan_loops is None else parse_whole("--scan-loops", args.scan_loops, 1, MAX_TOTAL_LOOPS)
        return commands.threshold(_request(args, args.strategy), args.json, reach)
    if args.strategy == "all":
        if args.arrays or args.count_adds or args.source:
            raise InputError("--arrays, --count-adds and --source need one strategy, not all.")
        keys = {pair.partition("=")[0] for pair in args.set}
        owners = [name for name, kind in strategies().items() if keys & {item.name for item in kind.parameters}]
        return commands.run_all(_request(args, owners[0] if owners else None), args.json, args.require)
    if args.source:
        return commands.source(_request(args, args.strategy))
    return commands.run(_request(args, args.strategy), args.json, args.require, args.arrays, args.count_adds)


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
