"""The settings panel for the user's own work: what to judge it against, and how to read it."""

from functools import partial

from PySide6.QtCore import Signal

from ulpscope.gpu.checks.validate import make_user_request
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import ARITHMETIC
from ulpscope.gpu.io.readers import DTYPE_NAMES
from ulpscope.gpu.request import FilesRequest, RecordingRequest, Request, TraceRequest, UserRequest
from ulpscope.gui.examples import line_of
from ulpscope.gui.sidebar.input_parameters import InputParameters
from ulpscope.gui.sidebar.kernel_controls import KernelControls, WatchButtons
from ulpscope.gui.widgets.basic import Card, ElidedLabel, Fold, column, explained, label, push_button
from ulpscope.gui.widgets.captions import naming_controls
from ulpscope.gui.widgets.fields import Entry, Options, add_row, form
from ulpscope.gui.widgets.paths import beside, remote_host, with_function

_NONE, _AS_SAVED, _AUTO, _USUAL, _ITSELF = "none", "as saved", "auto", "usual", "itself"


class UserPanel(Card):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.shown: Request = FilesRequest()
        self.title, self._hint = ElidedLabel("title", shrinks_to=11), label(role="small", wrap=True)
        self.reference = explained(
            Options((_NONE,), ("",), with_function), "Reference", "The expected result: a file, or a function."
        )
        self.formula = explained(
            Options((_NONE,), (".py",), partial(with_function, wanted="formula")),
            "Formula",
            "Plain NumPy or PyTorch for what the kernel computes. It decides between bug and rounding.",
        )
        self.inputs = explained(
            Options((_NONE,), ("",), partial(with_function, wanted="inputs")),
            "Inputs",
            "The arguments of the formula and of your function: a file of arrays, or a function that makes them.",
        )
        self.against = explained(
            Options((_ITSELF,), (".py",), with_function), "Against", "The trusted function that a trace compares with."
        )
        self.arithmetic = explained(
            Options((_USUAL, *ARITHMETIC)), "Arithmetic", "Declare narrower arithmetic that the kernel uses on purpose."
        )
        self.python = explained(Entry(), "Python", "The interpreter, or the environment's folder, that runs your code.")
        self.python.setPlaceholderText("this one")
        self.terms = explained(
            Options((_NONE,), (".npz", ".safetensors", ".pt", ".py"), with_function),
            "Terms",
            "What is added where, as index and values. They unlock the exact answer, the verdict, the threshold "
            "and the strategy board.",
        )
        self.dtype = explained(Options((_AS_SAVED, *DTYPE_NAMES)), "dtype", "The type of raw, untyped or printed data.")
        self.shape = explained(Entry(), "Shape", "Of raw or flat data, as in 28,28.")
        self.runs_axis = explained(
            Entry(), "Runs axis", "The axis that counts the runs, when one array holds them all."
        )
        self.decimal = explained(
            Options((_AUTO, "point", "comma")), "Decimal", "The decimal mark, where text could mean either."
        )
        self.runs = explained(Entry(), "Runs", "How many calls each saved edit starts with.")
        self.timeout = explained(Entry(), "Time limit", "Seconds for one run.")
        self.shape.setPlaceholderText(_AS_SAVED)
        self.runs_axis.setPlaceholderText(_NONE)
        self.back = push_button("Back to the examples", "Close this, and return to the examples.")
        self._of_files, self._of_functions = (
            (self.dtype, self.shape, self.runs_axis, self.decimal),
            (self.runs, self.timeout),
        )
        self._form, self._rare_form, self.shared, self.kernel = form(), form(), column(), KernelControls()
        self._usual = (self.formula, self.inputs, self.reference, self.terms, self.arithmetic, self.against)
        self._rare: tuple[Entry | Options, ...] = (*self._of_files, *self._of_functions, self.python)
        self._heading = label("JUDGE IT AGAINST", "section")
        self.parameters, self.watching = InputParameters(), WatchButtons()
        self.watching.edited.connect(self.edited)
        self.kernel.edited.connect(self.edited)
        self.parameters.edited.connect(self.edited)
        self.formula.edited.connect(self._take_inputs)
        for place, fields in ((self._form, self._usual), (self._rare_form, self._rare)):
            for field in fields:
                add_row(place, field)
                field.edited.connect(self.edited)
        self.more = Fold("More", "How files are read and code is run.", self._rare_form)
        self.scroll_through(
            column(
                self.title, self._hint, self.shared, self.watching, self.kernel, self.parameters,
                self._heading, self._form, self.more, None, self.back,
                margin=12, spacing=5,
            )
        )  # fmt: skip

    def _take_inputs(self) -> None:
        """A formula brings along its script's `inputs`."""
        if self.inputs.value() == _NONE and not (self.shown.launch or remote_host(self)):
            self.inputs.set_value(beside(self.formula.value()).get("inputs", _NONE))

    def set_parameter(self, name: str, text: str) -> None:
        if field := self.parameters.fields.get(name):
            field.set_value(text)
            self.edited.emit()

    def reveal(self, message: str) -> bool:
        """Unfold the controls that a message names, and say whether it names any."""
        text = naming_controls(message)
        if any(f"“{field.accessibleName()}”" in text for field in self._rare):
            self.more.button.setChecked(True)
        return any(f"“{field.accessibleName()}”" in text for field in (*self._usual, *self._rare))

    def show_request(self, request: Request) -> None:
        self.shown, recording = request, isinstance(request, RecordingRequest)
        self.title.setText(request.title)
        user = request if isinstance(request, UserRequest) else FilesRequest()
        about = line_of(request)
        hints = {
            f"{about} ": about,
            "This is its NumPy stand-in, which needs no GPU.": about and request.title.endswith(":stand_in"),
            "It runs again whenever you save the file.": user.is_code and not about,
            "It is judged again whenever a file changes.": getattr(user, "files", ()),
            "Paste again to add a run.": getattr(user, "pasted", ()),
        }
        self._hint.setText("".join(text for text, applies in hints.items() if applies))
        self._hint.setVisible(bool(self._hint.text()))
        self.reference.set_value(user.reference or _NONE)
        self.terms.set_value(user.terms or _NONE)
        self.formula.set_value(user.formula or _NONE)
        self.inputs.set_value(user.inputs or _NONE)
        self.arithmetic.set_value(", ".join(user.arithmetic) or _USUAL)
        self.arithmetic.shorter = self.arithmetic.value().replace("-accumulator", " acc.")
        self.python.set_value(user.python or "")
        if user.dtype or user.shape is not None or user.runs_axis is not None or user.decimal or user.python:
            self.more.button.setChecked(True)
        self.dtype.set_value(user.dtype or _AS_SAVED)
        self.shape.set_value("" if user.shape is None else str(user.shape))
        self.runs_axis.set_value("" if user.runs_axis is None else user.runs_axis)
        self.decimal.set_value(user.decimal or _AUTO)
        self.runs.set_value(user.runs)
        self.timeout.set_value(f"{user.launch.time_limit if user.launch else user.timeout:g}")
        self.watching.show_request(user)
        self.kernel.setVisible(bool(user.launch))
        if user.launch:
            self.kernel.show_launch(user.launch)
        for field in (*self._of_files, *self._of_functions):
            self._rare_form.setRowVisible(field, (field in self._of_functions) == user.is_code)
        traced = isinstance(request, TraceRequest)
        self.against.set_value(getattr(request, "against", None) or _ITSELF)
        for field in self._usual:
            self._form.setRowVisible(field, not recording and (field is self.against) == traced)
        self.more.setVisible(not recording)
        self._heading.setVisible(not recording)

    def request(self, tolerance_ulps: str | None) -> Request:
        """What the panel says. Raises InputError if that cannot be used."""
        before = self.shown
        if not isinstance(before, UserRequest):
            raise InputError("This is a recording, so it cannot be worked out again. Open the original work for that.")

        def chosen(field: Entry | Options) -> str | None:
            return None if field.value().strip() in ("", _NONE, _AS_SAVED, _AUTO, _USUAL, _ITSELF) else field.value()

        settings = make_user_request(
            reference=chosen(self.reference),
            terms=chosen(self.terms),
            formula=chosen(self.formula),
            inputs=chosen(self.inputs),
            settings=self.parameters.settings(dict(before.settings)) if chosen(self.inputs) == before.inputs else None,
            arithmetic=names.split(", ") if (names := chosen(self.arithmetic)) else (),
            python=chosen(self.python),
            dtype=chosen(self.dtype),
            shape=chosen(self.shape),
            runs_axis=chosen(self.runs_axis),
            decimal=chosen(self.decimal),
            runs=self.runs.value(),
            timeout=self.timeout.value(),
            backend=self.shown.backend,
            tolerance_ulps=tolerance_ulps,
            watch=self.watching.watch.isChecked(),
            shake=self.watching.shake.isChecked(),
        )
        changes = {name: getattr(settings, name) for name in UserRequest.__struct_fields__}
        if isinstance(before, TraceRequest):
            changes["against"] = chosen(self.against)
        if before.launch:
            changes["kernel"] = self.kernel.applied_to(before.launch, self.timeout.value())
        return before.replace(**changes)
