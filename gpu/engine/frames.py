"""Turns an investigation, as it stands, into a frame."""

from dataclasses import replace

import numpy as np

from ulpscope.gpu.analysis.diagnosis import Problem
from ulpscope.gpu.analysis.layers import Choice, Layer, Mark
from ulpscope.gpu.analysis.maps import panels
from ulpscope.gpu.analysis.outputs import Output, SumOutput
from ulpscope.gpu.analysis.picture import Map
from ulpscope.gpu.analysis.quantities import measure
from ulpscope.gpu.analysis.reading import Reading, read_element
from ulpscope.gpu.analysis.scale import Scale
from ulpscope.gpu.analysis.shrinking import Shrunk, ShrunkOnHost
from ulpscope.gpu.engine.messages import Curve, Frame, Series, Start, View
from ulpscope.gpu.engine.plane import Plane
from ulpscope.gpu.formats import Array
from ulpscope.gpu.investigation import Investigation
from ulpscope.gpu.work import Progress

_MOST_POINTS = 1024


def unfinished_output(subject: Investigation, progress: Progress) -> SumOutput | None:
    """The first run so far, judged at the loops that it has reached."""
    if not (progress.peek and (sums := subject.sums)):
        return None
    output = SumOutput(sums.name, Problem(sums.problem.exact, sums.problem.accumulator, progress.loops), sums.replay)
    output.add(progress.peek())
    output.scan = sums.scan
    return output


def shown_output(subject: Investigation, view: View) -> Output:
    return next((output for output in subject.outputs if output.name == view.output), subject.outputs[0])


def _choice(output: Output, view: View) -> Choice:
    number = view.run if view.run in output.stats.kept else output.stats.count
    return Choice(number, view.pair)


def reading(output: Output, view: View, element: int | None) -> Reading | None:
    if element is None or not 0 <= element < output.size:
        return None
    return read_element(output, _choice(output, view), element)


def _series(title: str, values: Array, marks: Array) -> Series:
    """The least and the greatest value of each stretch, so that no spike is lost."""
    starts = np.arange(0, len(values), -(-len(values) // _MOST_POINTS))
    values = np.where((marks == Mark.ORDINARY) | (marks == Mark.ZERO), values, np.nan)
    return Series(title, starts, np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts))


def make_map(layer: Layer, shrunk: Shrunk, plane: Plane, mode: str, modes: tuple[str, ...], before: Map | None) -> Map:
    scale = Scale.fitting(layer.scale, shrunk.extent)
    if before and (before.mode, before.unit) == (mode, layer.unit):
        scale = before.scale.following(scale)
    rows, columns = plane.printed
    return Map(
        layer.title,
        mode,
        modes,
        plane.cells,
        *shrunk.picture(scale),
        values=shrunk.values()[rows, columns] if rows.stop else np.zeros((0, 0)),
        values_at=(rows.start, columns.start),
        scale=scale,
        unit=layer.unit,
        note=layer.notes.get(shrunk.present[-1], "") if shrunk.present else "empty",
        legend={int(mark): layer.legend.get(mark, "") for mark in shrunk.present},
        frontier=layer.frontier,
    )


def make_frame(
    start: Start,
    subject: Investigation,
    view: View,
    complete: bool,
    unfinished: SumOutput | None,
    before: Frame | None = None,  # whose colour limits are kept, where they still fit
) -> Frame:
    output, report, sums = unfinished or shown_output(subject, view), subject.report(), subject.sums
    if unfinished and sums:
        counts = unfinished.report(None)
        reached = f"After {unfinished.problem.loops:,} of {sums.problem.loops:,} loops"
        headline = f"{reached}, {counts.wrong:,} of {output.size:,} elements are wrong."
        report = replace(report, outputs={output.name: replace(counts, headline=headline)})
    plane, choice = Plane(output.shape, view), _choice(output, view)
    maps, series = [], []
    for number, (panel, wanted) in enumerate(zip(panels(output, choice), view.modes, strict=True)):
        mode = wanted if wanted in panel else next(iter(panel))
        layer = panel[mode]()
        measured = measure(output, choice, layer.quantity)
        shrunk = ShrunkOnHost(layer, plane.cells, *measured)
        maps.append(make_map(layer, shrunk, plane, mode, tuple(panel), before.maps[number] if before else None))
        if not plane.axes and output.size > 1:
            series.append(_series(layer.title, *measured))
    pinned = reading(output, view, 0 if output.size == 1 else view.pinned)
    return Frame(
        number=start.number,
        request=start.request,
        inquiry=start.inquiry,
        view=view,
        report=report,
        runs=subject.runs,
        run=choice.number,
        partial_loops=unfinished.problem.loops if unfinished else None,
        complete=complete,
        has_terms=bool(sums),
        exhausted=subject.exhausted,
        output=output.name,
        shape=output.shape,
        axes=plane.axes,
        position=plane.position,
        plane=(plane.rows, plane.columns),
        maps=tuple(maps),
        series=tuple(series),
        curve=Curve(sums.name, sums.problem.loops, *sums.scan.curve(), sums.threshold())
        if sums and sums.scan
        else None,
        pinned=pinned,
        pinned_cell=plane.cell_of(pinned.element) if pinned else None,
    )
