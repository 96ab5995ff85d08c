"""Turns a study, as it stands, into a frame."""

from dataclasses import replace

from ulpscope.gpu.analysis.diagnosis import Problem
from ulpscope.gpu.analysis.maps import Choice, panels
from ulpscope.gpu.analysis.outputs import Output, SumOutput
from ulpscope.gpu.analysis.reading import Reading, read_element
from ulpscope.gpu.engine.messages import Curve, Frame, View
from ulpscope.gpu.engine.plane import Plane
from ulpscope.gpu.study import Study
from ulpscope.gpu.work import Progress


def unfinished_output(study: Study, progress: Progress) -> SumOutput | None:
    """The first run so far, judged at the loops that it has reached."""
    if not (progress.peek and study.trial.has_sums):
        return None
    sums = study.trial.sums
    output = SumOutput(sums.name, Problem(sums.problem.exact, sums.problem.accumulator, progress.loops), sums.replay)
    output.add(progress.peek())
    output.scan = sums.scan
    return output


def shown_output(study: Study, view: View) -> Output:
    outputs = study.trial.outputs
    return next((output for output in outputs if output.name == view.output), outputs[0])


def _choice(output: Output, view: View) -> Choice:
    return Choice(output.stats.count, output.stats.latest, view.pair)


def reading(output: Output, view: View, element: int | None) -> Reading | None:
    if element is None or not 0 <= element < output.size:
        return None
    return read_element(output, _choice(output, view), element)


def make_frame(number: int, study: Study, view: View, complete: bool, unfinished: SumOutput | None) -> Frame:
    output, report = unfinished or shown_output(study, view), study.report()
    if unfinished:
        counts = unfinished.report(None)
        reached = f"After {unfinished.problem.loops:,} of {study.request.experiment.total_loops:,} loops"
        headline = f"{reached}, {counts.wrong:,} of {output.size:,} elements are wrong."
        report = replace(report, outputs={output.name: replace(counts, headline=headline)})
    plane = Plane(output.shape, view)
    maps = []
    for panel, wanted in zip(panels(output, _choice(output, view)), view.modes, strict=True):
        mode = wanted if wanted in panel else next(iter(panel))
        maps.append(plane.shrink(panel[mode](), mode, tuple(panel)))
    sums = study.trial.sums
    pinned = reading(output, view, 0 if output.size == 1 else view.pinned)
    return Frame(
        number=number,
        request=study.request,
        view=view,
        report=report,
        runs=study.runs,
        partial_loops=unfinished.problem.loops if unfinished else None,
        complete=complete,
        output=output.name,
        shape=output.shape,
        position=plane.position,
        plane=(plane.rows, plane.columns),
        maps=tuple(maps),
        curve=Curve(sums.name, *sums.scan.curve(), sums.threshold()) if sums.scan else None,
        pinned=pinned,
        pinned_cell=plane.cell_of(pinned.element) if pinned else None,
    )
