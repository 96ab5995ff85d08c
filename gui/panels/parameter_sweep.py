"""The error of the user's kernel against one parameter of its inputs, with the first value that fails."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy, QWidget

from ulpscope.gpu.app.engine import messages as m
from ulpscope.gpu.checks.formula.sweep import SweepPoint
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.parameters import parse_real, parse_whole
from ulpscope.gpu.request import FunctionRequest, Request
from ulpscope.gpu.text import counted
from ulpscope.gui.state import AppState
from ulpscope.gui.widgets.basic import Chooser, column, explained, label, push_button, row, short
from ulpscope.gui.widgets.fields import Entry
from ulpscope.gui.widgets.numbering import decade_label
from ulpscope.gui.widgets.plot import Marker, Numbering, Plot, pen
from ulpscope.gui.widgets.theme import THEME, follow_theme, px

_MEASURES = {"excess over rounding": "excess", "largest error": "max_abs_error", "largest error, ULP": "max_ulps"}
_LOG_FROM = 20  # the ratio of the ends from which the parameter's axis is logarithmic


def _without(request: Request, name: str) -> Request:
    kept = tuple(pair for pair in getattr(request, "settings", ()) if pair[0] != name)
    return request.replace(settings=kept) if isinstance(request, FunctionRequest) else request


def _number(value: float) -> str:
    return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e15 else repr(value)


def first_failure(failing: list[bool]) -> int | None:
    """Counted from the end at which it passes, which for a bug that needs small values is the high one."""
    places = [number for number, fails in enumerate(failing) if fails]
    return (places[-1] if failing[0] and not failing[-1] else places[0]) if places else None


def _numbering(low: float, high: float) -> Numbering:
    """From 0 to 1."""
    if low <= 0 or high < _LOG_FROM * low:
        return Numbering.linear(low, (high - low) or 1)
    start, span = math.log10(low), math.log10(high) - math.log10(low)
    return Numbering(
        lambda at: 10 ** min(start + at * span, 300), lambda value: (math.log10(value) - start) / span, True
    )


def decades_for(least: float, most: float) -> range:
    """Evenly spaced, from one place below the least, which stands for 0, to above the most."""
    first, last = math.floor(math.log10(least)), math.floor(math.log10(most)) + 1
    every = (last - first) // 9 + 1
    return range(first - every, last + every, every)


class SweepView(QWidget):
    message_requested = Signal(object)
    setting_requested = Signal(str, str)  # a parameter and its value

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self.swept: m.Swept | None = None
        self._of: Request | None = None  # the request that was swept
        self._places = np.zeros(0)
        self.name = explained(Chooser(), "Parameter", "The parameter of your inputs function to vary.")
        self.name.setSizeAdjustPolicy(Chooser.SizeAdjustPolicy.AdjustToContents)
        self.low, self.high = (
            explained(Entry(), "From", "The first value."),
            explained(Entry(), "To", "The last value."),
        )
        self.count = explained(Entry(), "Values", "How many values to try. Your function runs once for each.")
        self.count.set_value(13)
        self.run = push_button("Sweep", "Run your function at each value, and judge it.", role="primary")
        self.measure = explained(Chooser(), "Measure", "What the plot's height shows.")
        self.measure.offer(_MEASURES, next(iter(_MEASURES)))
        self.tolerance = explained(Entry(), "Tolerance", "In the measure shown. A larger error fails, as a bug does.")
        self.tolerance.setPlaceholderText("none")
        self.caption = label(role="small-title", wrap=True)
        self.caption.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.plot = Plot("Error against a parameter", "Click a point to set the parameter to its value.", 62)
        self.line, self.points = pg.PlotCurveItem(connect="finite", antialias=True), pg.ScatterPlotItem(pen=None)
        self.first_failure, self._limit = Marker(0.95), pg.InfiniteLine(angle=0)
        for item in (self._limit, self.line, self.first_failure, self.points):
            self.plot.addItem(item)
        named = [part for at in (self.low, self.high, self.count) for part in (label(at.accessibleName(), "muted"), at)]
        lower = row(self.measure, label("Tolerance", "muted"), self.tolerance, None)
        self.setLayout(
            column(row(self.name, *named, self.run, None), self.caption, self.plot, lower, margin=6, spacing=8)
        )
        self.plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.name.activated.connect(self._suggest_range)
        self.run.clicked.connect(self._start)
        self.measure.activated.connect(self.tolerance.clear)
        self.measure.activated.connect(self._draw)
        self.tolerance.edited.connect(self._draw)
        self.plot.scene().sigMouseClicked.connect(self._click)
        state.replied.connect(self._receive)
        state.request_changed.connect(self._follow_request)
        state.files_changed.connect(self._forget)
        follow_theme(self._restyle)

    def _restyle(self) -> None:
        for entry in (self.low, self.high, self.count, self.tolerance):
            entry.setFixedWidth(px(50 if entry is self.count else 86))
        self.line.setPen(pen(THEME.faint, 1.5))
        self._limit.setPen(pen(THEME.warning, dashed=True))
        self.first_failure.restyle(THEME.bad, 1.5, pixels=13)
        self._draw()

    def _numeric(self) -> dict[str, float]:
        values = self._state.parameters.items()
        return {name: value for name, value in values if isinstance(value, int | float) and not isinstance(value, bool)}

    def applies(self, frame: m.Frame) -> bool:
        return bool(isinstance(frame.request, FunctionRequest) and frame.request.formula and self._numeric())

    def _suggest_range(self) -> None:
        value = self._numeric().get(self.name.currentText(), 1)
        if value <= 0:
            low, high = value, max(-value, 100)
        else:
            low, high = (max(value // 8, 1), 2 * value) if isinstance(value, int) else (value / 100, value * 100)
        self.low.set_value(f"{low:.12g}")
        self.high.set_value(f"{high:.12g}")

    def _start(self) -> None:
        try:
            low, high = (parse_real(at.accessibleName(), at.value(), -1e300, 1e300) for at in (self.low, self.high))
            count = parse_whole("Values", self.count.value(), 2, 200)
        except InputError as error:
            self.caption.setText(str(error))
            return
        self._forget()
        self._of = self._state.request
        self.caption.setText("Sweeping…")
        self.message_requested.emit(m.Sweep(self.name.currentText(), low, high, count))

    def _receive(self, message: m.ToWindow) -> None:
        if isinstance(message, m.Swept) and self._of:
            self.swept = message
            self._draw()
        elif isinstance(message, m.InputParameters):
            names, before = list(self._numeric()), self.name.currentText()
            self.name.offer(names, before if before in names else "".join(names[-1:]))
            if self.name.currentText() != before:
                self._suggest_range()

    def _follow_request(self) -> None:
        """The points hold for as long as nothing changes but the parameter that was swept."""
        name = self.swept.name if self.swept else ""
        if self._of and not (self.swept and _without(self._of, name) == _without(self._state.request, name)):
            self._forget()

    def _forget(self) -> None:
        self.swept = self._of = None
        self._draw()

    def _click(self, event: object) -> None:
        if self.swept and self.swept.points:
            x = self.plot.getViewBox().mapSceneToView(event.scenePos()).x()  # type: ignore[attr-defined]
            point = self.swept.points[int(np.abs(self._places - x).argmin())]
            self.setting_requested.emit(self.swept.name, _number(point.value))

    def _say(self, swept: m.Swept, first: SweepPoint | None, downward: bool) -> str:
        if swept.problem or not swept.points:
            return swept.problem or "Sweeping…"
        if first:
            why = first.headline if first.fault else "The error is beyond the tolerance."
            return (
                f"{'Going down, it' if downward else 'It'} first fails at {swept.name} = {_number(first.value)}. {why}"
            )
        undecided = [point for point in swept.points if point.fault is None]
        tried = f"None of {counted(len(swept.points), 'value')} fails{'' if swept.complete else ' so far'}."
        if not undecided:
            return tried
        return f"{tried} {len(undecided)} had no verdict, first {_number(undecided[0].value)}: {undecided[0].headline}"

    def _draw(self) -> None:
        swept, measure = self.swept, self.measure.currentText()
        points = swept.points if swept else ()
        try:
            limit = parse_real("Tolerance", self.tolerance.value() or "inf", 0, math.inf)
        except InputError as error:
            self.caption.setText(str(error))
            return
        sizes = np.array([getattr(point, _MEASURES[measure]) for point in points], float)  # None becomes NaN
        failing = [point.fails or size > limit for point, size in zip(points, sizes, strict=True)]
        first = first_failure(failing)
        invitation = "Choose a parameter and a range, then Sweep, to find where the kernel stops being right."
        failure, downward = None if first is None else points[first], any(failing[:1]) and not failing[-1]
        self.caption.setText(short(self._say(swept, failure, downward), 300) if swept else invitation)

        values = np.clip([point.value for point in points], -1e300, 1e300)
        along = _numbering(*map(float, values[[0, -1]])) if points else Numbering.linear()
        self._places = x = np.array([along.position(value) for value in values])
        known = [*sizes[(sizes > 0) & np.isfinite(sizes)], *[limit] * (0 < limit < math.inf)] or [1]
        bottom, *between, top = decades_for(min(known), max(known))
        # Zero lies on the bottom line, and what is not finite, or could not be run, on the top one.
        y = np.where(np.isfinite(sizes), np.log10(np.maximum(np.nan_to_num(sizes), max(10.0**bottom, 5e-324))), top)
        colours = [
            THEME.bad if fails else THEME.unsure if point.fault is None else THEME.good
            for point, fails in zip(points, failing, strict=True)
        ]
        self.line.setData(x, np.where(np.isfinite(sizes), y, np.nan), connect="finite")
        self.points.setData(x, y, size=px(11), brush=[pg.mkBrush(colour) for colour in colours])
        self._limit.setVisible(0 < limit < math.inf)
        self._limit.setPos(math.log10(limit) if 0 < limit < math.inf else 0)
        words = "" if first is None else f"first failure: {_number(points[first].value)}"
        self.first_failure.place(None if first is None else float(x[first]), words)
        self.plot.set_range((-0.05, 1.05), (bottom - 0.05 * (top - bottom), top + 0.1 * (top - bottom)))
        for side in ("left", "bottom"):
            self.plot.showAxis(side, bool(points))
        self.plot.name_axis("left", measure)
        self.plot.name_axis("bottom", swept.name if swept else self.name.currentText())
        self.plot.number_axis("bottom", along)
        decades = [(at, decade_label(at)) for at in between]
        highest = decade_label(top) if np.isfinite(sizes).all() else "none"
        self.plot.set_ticks("left", [(bottom, "0"), *decades, (top, highest)])
