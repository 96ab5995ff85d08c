"""Opens a recording. That runs nothing, and reads nothing but the file itself."""

import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ulpscope import resources
from ulpscope.gpu.analysis.history import MOST_ADDS, History
from ulpscope.gpu.analysis.maps.view import View
from ulpscope.gpu.analysis.matmul.blocks import BlockHistory
from ulpscope.gpu.analysis.verdict.output import Output
from ulpscope.gpu.analysis.verdict.ranking import Ranking, Row
from ulpscope.gpu.analysis.verdict.report import Report
from ulpscope.gpu.checks.base import Check, Saved
from ulpscope.gpu.checks.recording import schema
from ulpscope.gpu.checks.recording.archive import DamageError, Reader, require
from ulpscope.gpu.checks.recording.outputs import restore_output
from ulpscope.gpu.checks.recording.writers import restore_origins
from ulpscope.gpu.checks.trace.report import TraceReport
from ulpscope.gpu.checks.validate import make_experiment, make_workload_request
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.progress import Work
from ulpscope.gpu.request import SHIPPED, RecordingRequest

# What zipfile, msgspec and NumPy raise over bytes that make no sense.
_NONSENSE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RecursionError, OverflowError, ValueError)


def _origin(origin: schema.Origin, experiment: schema.Experiment | None) -> dict[str, Any]:
    return {**msgspec.to_builtins(origin), "experiment": msgspec.to_builtins(experiment) or {}, "recorded": True}


def _with_blocks(reader: Reader, history: History, saved: schema.Blocks) -> BlockHistory:
    length = len(history)
    blocks = BlockHistory(
        **vars(history),
        kinds=reader.get(saved.kinds, np.uint8, length),
        addends=reader.get(saved.addends, np.float64, length, None),
        last_kept=reader.get(saved.last_kept, np.int16, length),
        precisions=reader.get(saved.precisions, np.uint8, length),
        input_loss=reader.get(saved.input_loss, np.float64, length),
        remarks=saved.remarks,
    )
    require(blocks.is_possible(), "a history has impossible blocks")
    return blocks


def _history(reader: Reader, saved: schema.History) -> History:
    threads = reader.get(saved.threads, None, None)
    length = len(threads)
    require(length <= MOST_ADDS and max(saved.conflict or (-1,)) < length, "a history names no step")
    terms, before, after = (
        reader.get(part, saved.before.dtype, length) for part in (saved.terms, saved.before, saved.after)
    )
    ambiguous, lost = reader.mask(saved.ambiguous, length), reader.mask(saved.lost, length)
    result = reader.get(saved.result, None, 1)
    origins = restore_origins(reader, saved.origins, length) if saved.origins else None
    history = History(
        threads, terms, before, after, ambiguous, lost, result, saved.total_adds, saved.replayed, saved.conflict,
        origins=origins,
    )  # fmt: skip
    return _with_blocks(reader, history, saved.blocks) if saved.blocks else history


def _board(saved: schema.Board) -> Ranking:
    rows = msgspec.convert(saved.strategies, tuple[Row, ...], from_attributes=True)
    origin = _origin(saved.origin, saved.experiment)
    board = Ranking(**origin, strategies=rows, refused=saved.refused, recommended=saved.recommended)
    require(board.is_possible(), "the board recommends no strategy, or has an impossible time")
    return board


class RecordedCheck(Check):
    """Results as they were saved. Where they are of a built-in workload, `request` is what would run it again."""

    recorded = True
    exhausted = True

    def __init__(self, reader: Reader, request: RecordingRequest) -> None:
        saved = reader.manifest()
        runs = saved.outputs[0].summary.runs
        require(all(output.summary.runs == runs for output in saved.outputs), "the outputs differ in their runs")
        require(len(saved.run_labels) in (0, runs), "the runs do not match their labels")
        require(len({output.name for output in saved.outputs}) == len(saved.outputs), "two outputs share a name")
        require(saved.experiment or saved.subject, "it does not say what it is of")
        super().__init__(request, runs)
        self.runs = self.diagnosed_runs = runs
        restored = [restore_output(reader, output) for output in saved.outputs]
        self._outputs = [output for output, _ in restored]
        self._main = next((output.name for output in saved.outputs if output.sums and output.sums.main), None)
        self._reports = {output.name: report for output, report in restored}
        self._report = Report(
            **_origin(saved.origin, saved.experiment),
            subject=saved.subject,
            fault=saved.fault,
            outputs=self._reports,
            notes=saved.notes,
            details=saved.details,
            run_labels=saved.run_labels,
            stopped=saved.stopped,
        )
        self.saved = Saved(
            msgspec.convert(msgspec.to_builtins(saved.view), View) if saved.view else None,
            _board(saved.board) if saved.board else None,
            {(item.output, item.element): tuple(_history(reader, run) for run in item.runs) for item in saved.traces},
            msgspec.convert(msgspec.to_builtins(saved.steps), TraceReport | None),
            saved.environment,
            saved.settings,
        )
        if saved.experiment and saved.experiment.dtype:  # with a dtype given, no file is read to find one
            with suppress(InputError):  # settings that this release cannot run can still be looked at
                experiment = make_experiment(**msgspec.to_builtins(saved.experiment))
                self.request = make_workload_request(
                    experiment, runs=saved.wanted_runs, backend=request.backend, tolerance_ulps=saved.tolerance_ulps
                )

    @property
    def outputs(self) -> Sequence[Output]:
        return self._outputs

    @property
    def scanned_output(self) -> Output | None:
        return next((item for item in self._outputs if item.name == self._main), None)

    def add_run(self) -> Work[None]:
        raise InputError("A recording cannot be run again.")

    def scan(self, reach: int | None = None) -> Work[None]:
        yield from ()

    def diagnose(self) -> Work[None]:
        yield from ()

    def rank(self) -> Work[Ranking]:
        yield from ()
        if not self.saved.board:
            raise InputError("The strategy board is not in this recording.")
        return self.saved.board

    def report(self) -> Report:
        return self._report

    def histories(self, output: str, element: int, count: int = 2) -> Work[tuple[History, ...]]:
        yield from ()
        output = output or self._main or next((name for name, _ in self.saved.traces), "")
        if found := self.saved.traces.get((output, element)):
            return found[:count]
        others = ", ".join(str(at) for name, at in self.saved.traces if name == output)
        raise InputError(
            "This element's add history was not recorded."
            + f" The recording has that of element {others}." * bool(others)
        )


def open_recording(path: str, backend: str = "auto") -> RecordedCheck:
    """`backend` is for the request that would run it again."""
    place = Path(resources.path(path.removeprefix(SHIPPED)) if path.startswith(SHIPPED) else path)
    if not place.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
    try:
        with place.open("rb") as file:
            return RecordedCheck(Reader(file, path), RecordingRequest(path, backend=backend))
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (DamageError, msgspec.DecodeError, OSError, *_NONSENSE) as error:
        cause = str(error).replace("$.", "").rstrip(".")[:200] or "it is cut short"
        raise InputError(f"{path} is damaged, or is not a recording: {cause}.") from error
