"""The settings panel. Its rows are derived from what the workload and the strategy describe."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

from PySide6.QtCore import Signal

from ulpscope.gpu.checks.validate import make_experiment, parameters_for, strategies_for
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.parameters import Parameter
from ulpscope.gpu.request import Experiment, WorkloadRequest
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.workloads import workloads
from ulpscope.gui.examples import workload_examples
from ulpscope.gui.widgets.basic import Card, Fold, Footnote, column, explained, label
from ulpscope.gui.widgets.fields import ChangingForm, Entry, LoopsField, Options, Row, add_row, form, show_row
from ulpscope.gui.widgets.paths import remote_host
from ulpscope.gui.widgets.throttle import Throttle

_GENERATED = "generated"
_RARE = ("block", "picture_size")  # parameters that are folded away with the launches, the seed and the runs


def _about(name: str) -> str:
    return f"{strategies()[name].summary}\nGuarantee: {strategies()[name].guarantee}"


def _row(it: Parameter) -> Row:
    return Row(it.label, f"{it.help} Allowed: {it.allowed}.", None if it.limits else it.choices, it.suffixes)


class Controls(Card):
    edited = Signal()

    def __init__(self, request: WorkloadRequest) -> None:
        super().__init__()
        self._examples, self._workload = workload_examples(), request.experiment.workload
        self.example = explained(
            Options(tuple(self._examples)), "Example", "What to run. Choosing one resets the settings."
        )
        self.loops = LoopsField()
        self.launches = explained(
            Entry(), "Launches", "Kernel launches per run. Times the loops, it gives the total loops."
        )
        self.dtype = explained(Options(), "dtype", "The format of the terms and of the output.")
        self.strategy = explained(Options(), "Strategy", "How the terms are added, or the slots claimed.")
        self.terms = explained(
            Options((_GENERATED,), (".npz",)), "Terms", "Your own terms: an .npz with index and values."
        )
        self.seed = explained(Entry(), "Seed", "Of the generated inputs, and of the order that the CPU models.")
        self.runs = explained(Entry(), "Runs", "How many runs each change starts with.")
        self.fields: dict[str, Entry | Options] = {}
        self._parameters: dict[str, Parameter] = {}
        self._followed: Experiment | None = None
        self._annotating = Throttle(self, self._annotate, 0)
        self.shared = column()  # for the widgets that both side panels show
        self._summary, self._guarantee = label(role="muted", wrap=True), label(wrap=True)

        self.description, self.loops_help = label(role="small", wrap=True), label(role="small", wrap=True)
        main, self._parameter_form, self._rare_form, self._last_form = form(), ChangingForm(), ChangingForm(), form()
        add_row(main, self.dtype)
        add_row(main, self.strategy)
        self._last: tuple[Entry | Options, ...] = (self.terms, self.launches, self.seed, self.runs)
        for field in self._last:
            add_row(self._last_form, field)
        self.more = Fold(
            "More", "Settings that are seldom changed.", column(self._rare_form, self._last_form, spacing=4)
        )
        self.about = Footnote(column(label("THIS STRATEGY", "section"), self._summary, self._guarantee, spacing=5))
        layout = column(
            self.example, self.description, self.loops, self.loops_help, main, self.shared,
            label("PARAMETERS", "section"), self._parameter_form, self.more,
            margin=12, spacing=4,
        )  # fmt: skip
        layout.addWidget(self.about, 1)
        self.scroll_through(layout)

        self.show_request(request)
        self.example.edited.connect(self._choose_example)
        self.terms.edited.connect(self._choose_terms)
        forms = self._parameter_form, self._rare_form
        for editor in (self.loops, self.launches, self.dtype, self.strategy, self.seed, self.runs, *forms):
            editor.edited.connect(self.edited)

    def show_experiment(self, experiment: Experiment, title: str) -> None:
        self._workload = experiment.workload
        self.example.set_value(title)
        kind = workloads()[experiment.workload]
        self.description.setText(kind.summary)
        self.loops_help.setText(kind.loops_help)
        if experiment.launches != 1 or experiment.terms:  # they change what the other controls mean
            self.more.button.setChecked(True)
        self.loops.set_value(experiment.loops)
        self.launches.set_value(experiment.launches)
        self.dtype.choices = workloads()[experiment.workload].dtypes
        self.dtype.set_value(experiment.dtype)
        self.strategy.choices = tuple(strategies_for(experiment.workload))
        self.strategy.set_value(experiment.strategy)
        self.terms.set_value(experiment.terms or _GENERATED)
        self.seed.set_value(experiment.seed)
        known = parameters_for(experiment.workload, experiment.strategy, experiment.terms)
        for name, field in self.fields.items() if known == self._parameters else ():
            field.set_value(experiment.settings[name])
        self._followed = None
        self._follow(experiment)

    def show_request(self, request: WorkloadRequest, keep_title: bool = False) -> None:
        workload = request.experiment.workload
        title = self.example.value() if keep_title and workload == self._workload else workload
        self.runs.set_value(request.runs)
        self.show_experiment(request.experiment, title)

    def experiment(self) -> Experiment:
        """What the controls say. Raises InputError if that cannot be run."""
        experiment = self._with()
        self._follow(experiment)
        return experiment

    def choose_strategy(self, name: str) -> None:
        self.strategy.set_value(name)
        self.edited.emit()

    def _with(self, **changes: Any) -> Experiment:
        named = {name: getattr(self, name).value() for name in ("dtype", "strategy", "loops", "launches", "seed")}
        named["terms"] = None if self.terms.value() == _GENERATED else self.terms.value()
        named |= {name: changes.pop(name) for name in list(changes) if name in named}
        known = parameters_for(self._workload, named["strategy"], named["terms"])
        settings = {name: field.value() for name, field in self.fields.items() if name in known}
        return make_experiment(self._workload, **named, settings=settings | changes)

    def _follow(self, experiment: Experiment) -> None:
        """Show the rows that apply, and grey out each choice that would be refused, with the reason."""
        if (shape := replace(experiment, loops=1, launches=1, seed=0)) == self._followed:
            return  # as when the loops are dragged
        self._followed = shape
        parameters = parameters_for(experiment.workload, experiment.strategy, experiment.terms)
        if parameters != self._parameters:
            self._parameters = parameters
            self._rebuild(experiment)
        for name, parameter in parameters.items():
            show_row(self._form_of(name), self.fields[name], parameter.applies(experiment.settings))
        show_row(self._last_form, self.terms, workloads()[experiment.workload].takes_terms)
        strategy = strategies()[experiment.strategy]
        self._summary.setText(strategy.summary)
        self._guarantee.setText(f"Guarantee: {strategy.guarantee}")
        self.about.fit()
        self._annotating.ask()  # once the request is on its way, and the controls are painted

    def _annotate(self) -> None:
        for name, field in {"dtype": self.dtype, "strategy": self.strategy, **self.fields}.items():
            for choice in field.choices if isinstance(field, Options) else ():
                assert isinstance(field, Options)
                try:
                    self._with(**{name: choice})
                    field.annotate(choice, _about(choice) if name == "strategy" else "", True)
                except InputError as error:
                    field.annotate(choice, str(error), False)

    def _form_of(self, name: str) -> ChangingForm:
        return self._rare_form if name in _RARE else self._parameter_form

    def _rebuild(self, experiment: Experiment) -> None:
        usual, rare = (
            place.show_rows({name: _row(it) for name, it in self._parameters.items() if self._form_of(name) is place})
            for place in (self._parameter_form, self._rare_form)
        )
        self.fields = usual | rare
        for name, field in self.fields.items():
            field.set_value(experiment.settings[name])
        for before, after in pairwise([*usual.values(), self.more.button, *rare.values(), *self._last]):
            self.setTabOrder(before, after)

    def _choose_example(self) -> None:
        self.show_experiment(self._examples[self.example.value()], self.example.value())
        self.edited.emit()

    def _choose_terms(self) -> None:
        with suppress(InputError):  # the engine reads the file too, and reports what is wrong with it
            if not remote_host(self):
                self.dtype.set_value(self._with(dtype=None).dtype)
        self.edited.emit()
