"""Turns a check, as it stands, into a frame."""

import math
from dataclasses import replace

import numpy as np

from ulpscope.gpu.analysis.maps.colour_scale import Extent, Scale
from ulpscope.gpu.analysis.maps.distribution import distribution
from ulpscope.gpu.analysis.maps.downsample import Downsampled, downsample, survey
from ulpscope.gpu.analysis.maps.element import ElementInfo, read_element
from ulpscope.gpu.analysis.maps.heatmap import Cells, Heatmap
from ulpscope.gpu.analysis.maps.layers import (
    TRUTH,
    VALUE,
    Choice,
    Layer,
    Mark,
    Quantity,
    has_truth,
    has_writers,
    panels,
)
from ulpscope.gpu.analysis.maps.plane import Plane
from ulpscope.gpu.analysis.maps.view import Span
from ulpscope.gpu.analysis.verdict.compaction import SlotsOutput
from ulpscope.gpu.analysis.verdict.output import HostOutput, Output
from ulpscope.gpu.analysis.verdict.report import OutputReport, Report
from ulpscope.gpu.app.engine.messages import Curve, Frame, Series, Start, View
from ulpscope.gpu.backends.on_device.host_maps import draw_on_gpu
from ulpscope.gpu.checks.base import Check
from ulpscope.gpu.checks.recording.schema import MOST_OUTPUTS
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.progress import Progress
from ulpscope.gpu.request import WorkloadRequest, same_subject


def unfinished_output(check: Check, progress: Progress) -> Output | None:
    """The first run so far, judged at the loops that it has reached."""
    if not (progress.peek and (sums := check.scanned_output) and (output := sums.at_loops(progress.loops))):
        return None
    output.add(progress.peek())
    output.scan = sums.scan
    return output


def shown_output(check: Check, view: View, otherwise: str = "") -> Output:
    """The one that the view names, or else the one named here, or else the first."""
    by_name = {output.name: output for output in check.outputs}
    return by_name.get(view.output) or by_name.get(otherwise) or check.outputs[0]


def _leading_output(report: Report, start: Start, before: Frame | None) -> str:
    """A workload opens on its first. Of the user's, the one in view gives way only to one that is worse off."""
    if isinstance(start.request, WorkloadRequest) or not (leading := report.leading_output):
        return ""
    if before and same_subject(before.request, start.request) and (kept := report.outputs.get(before.output)):
        worst = report.outputs[leading]
        if (bool(kept.fault), kept.differs) >= (bool(worst.fault), worst.differs):
            return before.output
    return leading


def _choice(output: Output, view: View) -> Choice:
    number = view.run if view.run in output.stats.kept else output.stats.count
    return Choice(number, view.pair)


def reading(output: Output, view: View, element: int | None) -> ElementInfo | None:
    if element is None or not 0 <= element < output.size:
        return None
    return read_element(output, _choice(output, view), element)


def make_map(
    layer: Layer,
    found: Downsampled,
    cells: Cells,
    plane: Plane,
    mode: str,
    modes: tuple[str, ...],
    before: Heatmap | None,
    other: Extent | None = None,  # of values that are to share its scale
    span: Span | None = None,
) -> Heatmap:
    extent = found.extent.including(other) if other else found.extent
    scale = Scale.fitting(layer.scale, Extent(extent.low, max(extent.high, span[1]), span[0]) if span else extent)
    if span:
        scale = replace(scale, knee=min(max(scale.high / span[0], 1.0), 1e30))
    elif before and (other or (before.mode, before.unit) == (mode, layer.unit)):
        scale = before.scale.following(scale)
    rows, columns = plane.printed(cells)
    whole = plane.size == math.prod(plane.shape)  # or else what is unused has been left out
    return Heatmap(
        layer.title,
        mode,
        modes,
        cells,
        *found.picture(scale),
        values=found.values()[rows, columns] if rows.stop else np.zeros((0, 0)),
        values_at=(rows.start, columns.start),
        scale=scale,
        unit=layer.unit,
        note=layer.notes.get(found.present[-1], "") if found.present else "empty",
        legend={int(mark): layer.legend.get(mark, "") for mark in found.present if mark != Mark.UNUSED or whole},
        frontier=layer.frontier,
        shares_scale=bool(other),
    )


def _other_extent(output: Output, choice: Choice, mode: str, before: Heatmap | None) -> Extent | None:
    """Once the truth has been looked at, it and the result are drawn on one scale."""
    if mode == TRUTH or (mode == VALUE and before and before.shares_scale):
        return survey(output, choice, Quantity.RESULT if mode == TRUTH else Quantity.TRUTH).extent
    return None


def _worst_run(output: Output, found: OutputReport) -> int | None:
    """Of a faulty output that varies: the kept run in which its worst element is furthest off."""
    if not (found.fault and found.varying and isinstance(output, HostOutput)) or (at := found.worst_wrong) is None:
        return None
    runs = output.stats.kept.items()
    errors = {
        number: abs(float(run.values[at]) - float(run.expected.rounded[at])) for number, run in runs if run.expected
    }
    return max(errors, key=lambda number: math.inf if math.isnan(errors[number]) else errors[number], default=None)


def _continues(before: Frame, start: Start, output: Output) -> bool:
    earlier = before.report.outputs[before.output]
    alike = (before.output, earlier.dtype, earlier.basis) == (output.name, output.format.name, output.basis)
    return alike and same_subject(before.request, start.request)


def make_frame(
    start: Start,
    check: Check,
    view: View,
    complete: bool,
    unfinished: Output | None,
    before: Frame | None = None,  # whose colour limits are kept, for like results that still fit them
) -> Frame:
    if len(check.outputs) > MOST_OUTPUTS:  # every frame carries a report on each
        raise InputError(f"The window shows at most {MOST_OUTPUTS:,} outputs. `compare` and `check` take any number.")
    report, sums = check.report(), check.scanned_output
    output = unfinished or shown_output(check, view, _leading_output(report, start, before))
    loops, partial_loops = (item.sums.loops if item and item.sums else None for item in (sums, unfinished))
    if unfinished:
        counts = unfinished.unjudged_report()
        reached = f"After {partial_loops:,} of {loops:,} loops"
        headline = f"{reached}, {counts.wrong:,} of {output.size:,} elements are wrong."
        report = replace(report, outputs={output.name: replace(counts, headline=headline)})
    if start.request.backend != "cpu":
        draw_on_gpu(output)
    used = len(output.stable) if isinstance(output, SlotsOutput) else None
    plane, choice = Plane(output.shape, view, used), _choice(output, view)
    same_steps = bool(check.saved.steps and before and before.number == start.number)
    before = before if before and _continues(before, start, output) else None
    judged = report.outputs[output.name]
    earlier_worst = (
        before.report.outputs[before.output].worst_wrong if before and before.number == start.number else None
    )
    if before and before.worst_run and earlier_worst == judged.worst_wrong:
        worst_run: int | None = before.worst_run
    else:
        worst_run = _worst_run(output, judged) if complete and not isinstance(start.request, WorkloadRequest) else None
    maps, series = [], []
    for number, (panel, wanted) in enumerate(zip(panels(output, choice), view.modes, strict=True)):
        mode = wanted if wanted in panel else next(iter(panel))
        layer, earlier = panel[mode](), before.maps[number] if before else None
        cells = plane.cells(view.sizes[number] if number < len(view.sizes) else None)
        found, other = downsample(output, layer, cells, choice), _other_extent(output, choice, mode, earlier)
        maps.append(make_map(layer, found, cells, plane, mode, tuple(panel), earlier, other, view.span))
        if not plane.axes and output.size > 1:
            series.append(Series(layer.title, *found.stretches()))
    pinned = reading(output, view, 0 if output.size == 1 else view.pinned)
    binned = view.distribution and has_truth(output) and output.size > 1
    return Frame(
        number=start.number,
        request=start.request,
        view=view,
        report=report,
        steps=None if same_steps else check.saved.steps,
        same_steps=same_steps,
        runs=check.runs,
        run=choice.number,
        worst_run=worst_run,
        partial_loops=partial_loops,
        complete=complete,
        has_terms=bool(sums),
        has_writers=has_writers(output),
        exhausted=check.exhausted,
        output=output.name,
        shape=output.shape,
        axes=plane.axes,
        position=plane.position,
        plane=(plane.rows, plane.columns),
        maps=tuple(maps),
        series=tuple(series),
        curve=Curve(sums.name, loops or 1, *sums.scan.curve, sums.threshold()) if sums and sums.scan else None,
        pinned=pinned,
        pinned_cell=plane.cell_of(pinned.element) if pinned else None,
        distribution=distribution(output, choice, view.limits) if binned else None,
    )
