"""The command line. It parses and dispatches, and only `view`, `tour` and `bench` load Qt.

Each command imports what it needs, and only once Ctrl-C has an answer.
"""

import argparse
import io
import os
import sys
import types
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

if __name__ == "__main__":  # run from a checkout, whose folder may have any name
    sys.modules["ulpscope"] = types.ModuleType("ulpscope")
    sys.modules["ulpscope"].__path__ = [str(Path(__file__).resolve().parent)]

from ulpscope.gpu.errors import NO_MEMORY, InputError, UlpscopeError
from ulpscope.gpu.io.process.signals import ending_on_interrupt
from ulpscope.gpu.text import printable


def _view(args: argparse.Namespace) -> int:
    from ulpscope.gpu.app.cli.requests import remote_of, request_of, size_of, tour_of, view_of
    from ulpscope.gpu.app.tour.script import is_tour
    from ulpscope.gpu.request import WorkloadRequest
    from ulpscope.gui.launch import WindowOptions, view

    def options(*paths: str) -> WindowOptions:
        return WindowOptions(args.screenshot, args.theme, args.present, size_of(args), paths, view_of(args), remote)

    remote = remote_of(args)
    if args.command == "view" and (remote or not (len(args.subjects) == 1 and is_tour(args.subjects[0]))):
        subject = request_of(args)
        return view(subject, options() if remote or isinstance(subject, WorkloadRequest) else options(*args.subjects))
    path = Path(args.subjects[0]) if args.command == "view" else args.file
    request, tour, step = tour_of(args, path)
    if getattr(args, "record", False):
        from ulpscope.gpu.app.tour.record import record_tour

        if options() != WindowOptions():
            raise InputError("--record opens no window, and runs on this computer. It takes only --backend.")
        return record_tour(tour, request.backend)
    return view(request, options(str(path)) if path else options(), tour, step)


def _dispatch(words: list[str]) -> int:
    from ulpscope.gpu.app.cli.options import parse

    args = parse(words)
    match args.command:
        case "view" | "tour":
            return _view(args)
        case "bench":
            from ulpscope.gpu.app.bench.command import bench
            from ulpscope.gui.bench import window

            return bench(args.groups, args.json, {"window": window})
        case "trace":
            from ulpscope.gpu.app.cli.trace import trace

            return trace(args)
        case "engine":
            from ulpscope.gpu.app.engine.server import serve

            serve(args.link)
        case "outline":
            from ulpscope.gpu.checks.kernel.cuda_source.signatures import serve_outline

            serve_outline()
        case "kernel":
            from ulpscope.gpu.checks.kernel.worker import run_once, serve_kernel

            if not args.once:
                serve_kernel()
            run_once(args.once)
            return 0
    from ulpscope.gpu.app.cli.commands import dispatch

    return dispatch(args)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "view")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has a code page that lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    if words[0] == "engine":  # before the thread that listens for Ctrl-C
        from ulpscope.gpu.app.engine.heap import share_one_heap

        share_one_heap()
        if "--gpu" in words:  # while the rest is imported
            from ulpscope.gpu.backends.probe import create_context_ahead

            create_context_ahead()
    try:
        with nullcontext() if words[0] == "kernel" else ending_on_interrupt():  # which runs the user's code
            status = _dispatch(words)
            sys.stdout.flush()  # here, where a failure can still be reported
            return status
    except UlpscopeError as error:
        print(f"ulpscope: {printable(str(error))}", file=sys.stderr)
    except MemoryError:
        print(f"ulpscope: {NO_MEMORY}", file=sys.stderr)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # which only says that the reader has seen enough
            print(
                f"ulpscope: {printable(str(error.filename or 'The output'))}: {error.strerror or error}.",
                file=sys.stderr,
            )
        with suppress(OSError):  # or Python would fail again as it flushes
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 2


if __name__ == "__main__":
    sys.exit(main())
