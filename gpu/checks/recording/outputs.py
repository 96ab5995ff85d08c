"""An output into a recording, and out again as one that the maps and readings treat like any other."""

import math
from typing import cast

import msgspec
import numpy as np

from ulpscope.gpu.analysis.verdict.compaction import SlotsOutput
from ulpscope.gpu.analysis.verdict.output import HostOutput, Sums
from ulpscope.gpu.analysis.verdict.report import OutputReport, Threshold
from ulpscope.gpu.analysis.verdict.stats import FORMULA, REFERENCE, HostStats, Run
from ulpscope.gpu.analysis.verdict.threshold import ScanResult
from ulpscope.gpu.checks.recording import schema
from ulpscope.gpu.checks.recording.archive import Reader, Writer, require
from ulpscope.gpu.checks.recording.expected import restore_expected, store_expected
from ulpscope.gpu.checks.recording.writers import restore_writers, store_writers
from ulpscope.gpu.formats import Array, format_of
from ulpscope.gpu.memory import BYTES_PER_OBSERVED, require_memory

_MOST_REPLAYED = 10  # up to this many runs are all kept, and their statistics are worked out again on opening


def _restore_scan(reader: Reader, saved: schema.Scan, size: int) -> ScanResult[Array]:
    arrays = (saved.guaranteed, saved.first_loss, saved.stall, saved.overflow, saved.reached)
    guaranteed, first_loss, stall, overflow, reached = (reader.counts(stored, size) for stored in arrays)
    loops = reader.counts(saved.curve_loops, None)
    ulps = reader.get(saved.curve_ulps, np.float64, len(loops))
    require((loops > 0).all() and not (ulps < 0).any(), "the curve has impossible points")
    return ScanResult(
        unproved=saved.unproved,
        tolerance=saved.threshold.tolerance_ulps,
        least_guaranteed=int(guaranteed.min()),
        guaranteed=guaranteed,
        first_loss=first_loss,
        stall=stall,
        overflow=overflow,
        start=reached,
        scanned_loops=saved.scanned_loops,
        curve=(loops, ulps),
        saved=msgspec.convert(saved.threshold, Threshold, from_attributes=True),
    )


def _restore_sums(reader: Reader, saved: schema.Sums, output: HostOutput) -> None:
    counts = reader.counts(saved.terms, output.size)
    require(counts.sum(dtype=np.float64) < 2**62, "there are too many terms")
    output.sums = Sums(saved.total_loops, int(counts.sum()), bool(counts.any()), counts, bool(saved.missing_adds))
    output.missing = reader.get(saved.missing_adds, np.int64, output.size) if saved.missing_adds else None
    output.scan = _restore_scan(reader, saved.scan, output.size) if saved.scan else None


def _store_sums(writer: Writer, output: HostOutput, main: bool) -> schema.Sums:
    assert output.sums and output.sums.counts is not None
    sums = schema.Sums(output.sums.loops, writer.put(output.sums.counts), main)
    if output.missing is not None:
        sums.missing_adds = writer.put(output.missing.astype(np.int64))
    if (scan := output.scan) and scan.start is not None:
        reached, (loops, ulps) = scan.start + scan.steps, scan.curve
        counts = (scan.guaranteed, output.first_loss(), scan.stall, scan.overflow, reached, loops)
        arrays = (*(array.astype(np.int64, copy=False) for array in counts), ulps)
        sums.scan = schema.Scan(
            msgspec.convert(output.threshold(), schema.Threshold, from_attributes=True),
            scan.unproved,
            scan.scanned_loops,
            *map(writer.put, arrays),
        )
    return sums


def _summary(report: OutputReport) -> schema.Summary:
    formula = {"basis": REFERENCE, "formula": True} if report.basis == FORMULA else {}
    return msgspec.convert(msgspec.to_builtins(report) | formula, schema.Summary)


def store_output(writer: Writer, output: HostOutput, report: OutputReport, main: bool) -> schema.Output:
    stats, kept = output.stats, sorted(output.stats.kept)
    answers = [answer for number in kept if (answer := stats.kept[number].expected)]
    shared = all(answer is answers[0] for answer in answers)
    saved = schema.Output(
        output.name,
        tuple(map(int, output.shape)),
        cast(schema.Dtype, output.format.name),
        _summary(report),
        tuple(kept),
        writer.put(np.stack([stats.kept[number].values for number in kept]), xor=True),
        tuple(store_expected(writer, answer) for answer in (answers[:1] if shared else answers)),
        judged=None if output.judged.all() else writer.put(output.judged),
        unwritten=writer.put(output.unwritten) if output.unwritten.any() else None,
        writers=store_writers(writer, output.writers) if output.writers else None,
    )
    if stats.count > min(len(kept), _MOST_REPLAYED):
        arrays = (stats.unstable_bits, stats.changes, stats.low, stats.high, stats.saw_nan, stats.wrong_runs)
        saved.statistics = schema.Statistics(*map(writer.put, (*arrays, stats.worst.error, stats.worst.ulps)))
    if output.sums:
        saved.sums = _store_sums(writer, output, main)
    if isinstance(output, SlotsOutput):
        saved.survivors = writer.put(np.isin(np.arange(output.size), output.stable))
    return saved


def _restore_statistics(reader: Reader, saved: schema.Statistics, stats: HostStats, size: int) -> None:
    stats.unstable_bits = reader.get(saved.unstable_bits, stats.unstable_bits.dtype, size)
    stats.changes, stats.wrong_runs = reader.counts(saved.changes, size), reader.counts(saved.wrong_runs, size)
    stats.low, stats.high = (reader.get(side, stats.format.dtype, size) for side in (saved.low, saved.high))
    stats.saw_nan = reader.mask(saved.saw_nan, size)
    stats.worst.error = reader.get(saved.worst_error, np.float64, size)
    stats.worst.ulps = reader.get(saved.worst_ulps, np.float64, size)


def _check(saved: schema.Output, size: int) -> None:
    summary, kept = saved.summary, list(saved.kept)
    require(kept == sorted(set(kept)) and (kept[0], kept[-1]) == (1, summary.runs), "the kept runs are out of order")
    require(saved.statistics or len(kept) == summary.runs <= _MOST_REPLAYED, "an output has no statistics")
    require(math.prod(side or 1 for side in saved.shape) < 2**40, "an output has an impossible shape")
    named = (summary.first_wrong, summary.worst_wrong, summary.first_varying, summary.worst_varying)
    require(all(element is None or element < size for element in named), "a finding names no element")
    require(max(summary.outlier_runs, default=1) <= summary.runs, "a finding names no run")
    wanted = (1, len(kept)) if summary.basis and not saved.survivors else (0,)
    require(len(saved.answers) in wanted, "the answers do not match the runs")
    require(not saved.sums or (saved.answers and size), "sums have no answer")
    require(not saved.survivors or (saved.dtype == "int32" and len(saved.shape) == 1 and size), "slots are no list")


def restore_output(reader: Reader, saved: schema.Output) -> tuple[HostOutput, OutputReport]:
    size, fmt = math.prod(saved.shape), format_of(saved.dtype)
    _check(saved, size)
    values = reader.get(saved.runs, fmt.dtype, len(saved.kept), size)
    require_memory(BYTES_PER_OBSERVED * size, f"Maps of {size:,} elements", lambda _: "It was not opened.")
    answers = [restore_expected(reader, answer, size, fmt) for answer in saved.answers]
    runs = [Run(row, answers[at % len(answers)] if answers else None) for at, row in enumerate(values)]
    output: HostOutput
    if saved.survivors:
        output = SlotsOutput(reader.mask(saved.survivors, size))
        output.name = saved.name
    else:
        output = HostOutput(saved.name, saved.shape, HostStats(size, fmt), runs[0].expected)
    if saved.sums:
        _restore_sums(reader, saved.sums, output)
    output.basis, output.printed = FORMULA if saved.summary.formula else saved.summary.basis, saved.summary.printed
    if saved.judged and not saved.survivors:
        output.judged = reader.mask(saved.judged, size)
    if saved.unwritten:
        output.unwritten = reader.mask(saved.unwritten, size)
    output.writers = restore_writers(reader, saved.writers, size) if saved.writers else None
    if saved.statistics:
        _restore_statistics(reader, saved.statistics, output.stats, size)
        output.stats.count, output.stats.kept = saved.summary.runs, dict(zip(saved.kept, runs, strict=True))
    else:
        for run in runs:
            output.add(run.values) if isinstance(output, SlotsOutput) else output.stats.add(run)
    fields = {**msgspec.to_builtins(saved.summary), "shape": saved.shape, "dtype": saved.dtype, "basis": output.basis}
    for finding in fields["findings"]:
        finding["advice"] = finding["message"].partition(". ")[2] if finding["advice"] is None else finding["advice"]
    return output, msgspec.convert(fields, OutputReport)
