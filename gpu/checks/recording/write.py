"""Saves a check as a recording, with the versions, driver and compiler options that it was made with."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from ulpscope.gpu.analysis.history import History
from ulpscope.gpu.analysis.maps.layers import MISSING_ADDS
from ulpscope.gpu.analysis.matmul.blocks import BlockHistory
from ulpscope.gpu.analysis.verdict.output import HostOutput
from ulpscope.gpu.analysis.verdict.ranking import Ranking
from ulpscope.gpu.analysis.verdict.report import Report
from ulpscope.gpu.backends.probe import driver_version
from ulpscope.gpu.checks.base import Check
from ulpscope.gpu.checks.recording import schema
from ulpscope.gpu.checks.recording.archive import Writer
from ulpscope.gpu.checks.recording.markdown import markdown
from ulpscope.gpu.checks.recording.outputs import store_output
from ulpscope.gpu.checks.recording.writers import store_origins
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.safe_files import atomic_write
from ulpscope.gpu.memory import require_memory
from ulpscope.gpu.progress import Progress, Work
from ulpscope.gpu.request import FilesRequest, FunctionRequest, KernelLaunch, KernelRequest, Request
from ulpscope.gpu.version import VERSION

_BYTES_PER_ELEMENT = 160  # of the copies that wait to be packed, apart from the runs


def _origin(result: Report | Ranking) -> schema.Origin:
    return msgspec.convert(result, schema.Origin, from_attributes=True)


def _blocks(writer: Writer, history: BlockHistory) -> schema.Blocks:
    arrays = (history.kinds, history.addends, history.last_kept, history.precisions, history.input_loss)
    kinds, addends, last_kept, precisions, input_loss = map(writer.put, arrays)
    return schema.Blocks(kinds, addends, last_kept, precisions, input_loss, history.remarks)


def _history(writer: Writer, history: History) -> schema.History:
    return schema.History(
        threads=writer.put(history.threads),
        terms=writer.put(history.terms),
        before=writer.put(history.before),
        after=writer.put(history.after),
        ambiguous=writer.put(history.ambiguous),
        lost=writer.put(history.lost),
        result=writer.put(history.result),
        total_adds=int(history.total_adds),
        replayed=bool(history.replayed),
        conflict=history.conflict,
        blocks=_blocks(writer, history) if isinstance(history, BlockHistory) else None,
        origins=store_origins(writer, history.origins) if history.origins else None,
    )


def _board(board: Ranking) -> schema.Board:
    rows = msgspec.convert(board.strategies, tuple[schema.Row, ...], from_attributes=True)
    experiment = msgspec.convert(board.experiment, schema.Experiment)
    return schema.Board(_origin(board), experiment, rows, board.refused, board.recommended)


def saved_outputs(check: Check) -> Sequence[HostOutput]:
    """Every file is made from these, whose arrays are on the host."""
    return [output.on_host() for output in check.outputs]


def _current_report(check: Check) -> Work[Report]:
    """One that covers every run so far."""
    if check.diagnosed_runs != check.runs:
        yield from check.diagnose()
    return check.report()


def _made_with(check: Check) -> dict[str, str]:
    return check.saved.environment if check.recorded else environment(check.report(), check.request.launch)


def _opened_with(request: Request) -> dict[str, str]:
    """How the user's own work was opened, as text for people."""
    match request:
        case FilesRequest():
            subject = {"files": "\n".join(request.files)}
        case FunctionRequest():
            subject = {"function": request.target}
        case KernelRequest():
            subject = {"launch file": request.launch_file or "", "launch": msgspec.toml.encode(request.kernel).decode()}
        case _:
            return {}
    return {
        name: str(value)
        for name, value in (*subject.items(), *request.paths.items(), *request.options())
        if value != ""
    }


def require_few_outputs(check: Check) -> None:
    if len(check.outputs) > schema.MOST_OUTPUTS:
        raise InputError(f"A recording holds at most {schema.MOST_OUTPUTS:,} outputs. Save a part of them.")


def write_recording(file: BinaryIO, check: Check) -> Work[None]:
    """The check must not advance until this is done."""
    require_few_outputs(check)
    report = yield from _current_report(check)
    outputs, main = saved_outputs(check), check.scanned_output
    needed = sum((16 * len(output.stats.kept) + _BYTES_PER_ELEMENT) * output.size for output in outputs)
    require_memory(needed, "Saving")
    writer, saved = Writer(), []
    for output in outputs:
        yield Progress("Saving", 0.0)
        saved.append(store_output(writer, output, report.outputs[output.name], bool(main and main.name == output.name)))
    manifest = schema.Manifest(
        format=schema.FORMAT,
        version=schema.VERSION,
        origin=_origin(report),
        environment=_made_with(check),
        fault=report.fault,
        outputs=tuple(saved),
        experiment=msgspec.convert(report.experiment, schema.Experiment) if report.experiment else None,
        wanted_runs=check.request.runs,
        tolerance_ulps=check.request.tolerance_ulps,
        subject=report.subject,
        settings=check.saved.settings if check.recorded else _opened_with(check.request),
        notes=report.notes,
        details=report.details,
        run_labels=report.run_labels,
        stopped=report.stopped,
        board=_board(check.saved.board) if check.saved.board else None,
        traces=tuple(
            schema.Trace(name, element, tuple(_history(writer, history) for history in histories))
            for (name, element), histories in check.saved.traces.items()
        ),
        view=msgspec.convert(check.saved.view, schema.View, from_attributes=True) if check.saved.view else None,
        steps=msgspec.convert(check.saved.steps, schema.Steps | None, from_attributes=True),
    )
    yield from writer.finish(file, manifest)


def write_markdown(check: Check, command: str) -> Work[str]:
    report = yield from _current_report(check)
    return markdown(report, _made_with(check), check.threshold(), check.saved.board, command)


def work_out_maps(check: Check, modes: Sequence[str]) -> Work[None]:
    """What the window would go on to work out for maps in these modes, and a recording cannot."""
    if sums := check.scanned_output:
        if not sums.scan:
            yield from check.scan()
        if MISSING_ADDS in modes and sums.can_count:
            yield from sums.count_adds()
            yield from check.diagnose()


def trace_pinned(check: Check) -> Work[None]:
    """Add the pinned element's history, if it can have one."""
    if not check.saved.view or not check.runs:
        return
    output = next((item for item in check.outputs if item.name == check.saved.view.output), check.outputs[0])
    element = 0 if output.size == 1 else check.saved.view.pinned
    if element is not None and (output.name, element) not in check.saved.traces:
        with suppress(InputError):
            check.saved.traces[output.name, element] = yield from check.histories(output.name, element)


def save_recording(path: Path, check: Check) -> Work[None]:
    with atomic_write(path) as file:
        yield from write_recording(file, check)


def _driver() -> str:
    cuda = driver_version() or 0
    supported = f"CUDA {cuda // 1000}.{cuda % 1000 // 10}"
    with suppress(Exception):  # older releases of cuda-bindings have no NVML, and not every driver has its library
        from cuda.bindings import nvml

        nvml.init_v2()
        supported = f"{nvml.system_get_driver_version()}, {supported}"
        nvml.shutdown()
    return supported


def _options(launch: KernelLaunch) -> tuple[str, ...]:
    """Those that bear on the arithmetic, with the defaults spelled out."""
    switches = {"fmad": launch.fma, "ftz": launch.flush_to_zero or launch.fast_math}
    stated = (f"--{name}={str(on).lower()}" for name, on in switches.items())
    return ("--std=c++17", *stated, *["--use_fast_math"] * launch.fast_math)


def environment(report: Report, launch: KernelLaunch | None) -> dict[str, str]:
    facts = {"date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}
    if report.backend == "cuda" or not report.subject:  # where the user's own results were made is not known
        facts["device"] = report.device
    if report.backend == "cuda":
        from ulpscope.gpu.backends.nvrtc import OPTIONS, nvrtc_version

        options = _options(launch) if launch else OPTIONS
        facts |= {"driver": _driver(), "compiler": f"NVRTC {nvrtc_version()}", "options": " ".join(options)}
    return facts | {"ulpscope": VERSION, "NumPy": np.__version__}
