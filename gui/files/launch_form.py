"""The form that says how to launch the user's kernel, prefilled from its signature."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QGridLayout, QLineEdit, QPlainTextEdit, QWidget

from ulpscope.gpu.checks.kernel.cuda_source.signatures import KernelList
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.c_expressions import Lookup, evaluate, split_list
from ulpscope.gpu.io.launch_file import ROLES, changed, checked, kernel_name, save_launch
from ulpscope.gpu.io.readers import DTYPE_NAMES, parse_shape
from ulpscope.gpu.parameters import parse_whole
from ulpscope.gpu.request import GENERATED, Argument, KernelLaunch
from ulpscope.gui.widgets.basic import Card, Dialog, column, explained, holding, label, push_button, row
from ulpscope.gui.widgets.fields import Entry, Options, add_row, form
from ulpscope.gui.widgets.paths import ask_where_to_save

_SCALAR, _DECLARED, _NONE, _SOURCE = "scalar", "as declared", "none: count launches", "the source"


def _sides(extent: tuple[int, ...] | None) -> str:
    return ", ".join(map(str, extent or ()))


def _shape(text: str, lookup: Lookup) -> tuple[int, ...]:
    """Each side is a number, or arithmetic on the names of scalars and defines."""
    with suppress(InputError):
        return parse_shape(text)
    inner = text.strip()[1:] if re.fullmatch(r"\[.*\]|\([^()]*,[^()]*\)", text.strip()) else text
    sides = []
    for part in split_list(inner, ends=")]"):
        for item in re.split(r"\s+[xX]\s+|×", part):
            if not isinstance(side := evaluate(item, lookup), int):
                raise InputError(f"`{item}` is no size. Use whole numbers, scalars and defines, as in rows, 2 * cols.")
            sides.append(side)
    return tuple(sides)


def _numbers(name: str, text: str) -> Any:
    try:
        parts = [
            int(part) if re.fullmatch(r"[-+]?\d+", part) else float(part) for part in text.replace(",", " ").split()
        ]
    except ValueError:
        parts = []
    if not parts:
        raise InputError(f"{name} must be a number, or several for a struct, not {text!r}.")
    return parts if len(parts) > 1 else parts[0]


def _same(a: KernelLaunch, b: KernelLaunch) -> bool:
    """The form holds a define's value as text."""
    a, b = (changed(it, defines={name: str(value) for name, value in it.defines.items()}) for it in (a, b))
    return a == b


class _ArgumentRow:
    def __init__(self, argument: Argument, declared: str) -> None:
        self.name = argument.name
        self.role = explained(
            Options((_SCALAR, *ROLES)),
            f"Role of {self.name}",
            "Accumulators are watched. Outputs and scratch are prefilled differently in each run.",
        )
        self.size = explained(
            Entry(),
            f"Value or shape of {self.name}",
            "A scalar's value, or a buffer's shape, as in 28, 28 or rows, cols.",
        )
        self.contents = explained(
            QLineEdit(argument.contents),
            f"Contents of {self.name}",
            f"{', '.join(GENERATED)}, `uniform LOW HIGH`, or a file.",
        )
        self.browse = push_button(
            "File…", "Fill the buffer from a file.", name=f"File for {self.name}", autoDefault=False
        )
        self.dtype = explained(
            Options((_DECLARED, *DTYPE_NAMES)),
            f"dtype of {self.name}",
            "Needed only for structs, vector types and void.",
        )
        self.written = explained(
            QLineEdit("" if argument.written is None else str(argument.written)),
            f"Elements of {self.name} that must be written",
            "How many of an output's first elements must be written. If empty, an unwritten tail is no fault.",
        )
        name = label(declared, "digits")
        self.widgets = (name, self.role, self.size, self.contents, self.browse, self.written, self.dtype)
        self.role.set_value(argument.role or _SCALAR)
        value = argument.value if isinstance(argument.value, tuple) else (argument.value,)
        parts = [str(int(part) if isinstance(part, bool) else part) for part in value if part is not None]
        self.size.set_value(_sides(argument.shape) if argument.role else ", ".join(parts))
        self.dtype.set_value(argument.dtype or _DECLARED)
        self.role.edited.connect(self._follow_role)
        self.browse.clicked.connect(self._browse)
        self._follow_role()

    def _follow_role(self) -> None:
        for widget in (self.contents, self.browse):
            widget.setEnabled(self.role.value() in ("input", "accumulator"))
        self.written.setEnabled(self.role.value() == "output")

    def _browse(self) -> None:
        if path := QFileDialog.getOpenFileName(self.browse, f"Contents of {self.name}")[0]:
            self.contents.setText(path)
            self.size.clear()  # the file has a shape of its own

    def fields(self, lookup: Lookup) -> dict[str, Any]:
        found: dict[str, Any] = {
            "name": self.name,
            "dtype": None if self.dtype.value() == _DECLARED else self.dtype.value(),
        }
        if self.role.value() == _SCALAR:
            return found | {"value": _numbers(self.name, self.size.value())}
        contents = self.contents.text().strip() if self.contents.isEnabled() else ""
        shape = _shape(self.size.value(), lookup) if self.size.value().strip() else None
        if self.written.isEnabled() and (written := self.written.text().strip()):
            found["written"] = parse_whole(f"Written of {self.name}", written, 0, 2**62)
        return found | {"role": self.role.value(), "shape": shape, "contents": contents or "zeros"}


class LaunchForm(Dialog):
    submitted = Signal(object, object)  # the launch, and the file that it was saved to or None

    def __init__(self, parent: QWidget, outline: KernelList, launch: KernelLaunch | None) -> None:
        first = next(iter(outline.kernels.values())).guess
        super().__init__(parent, f"Launch {Path(first.source).name}")
        self._kernels, self._source = outline.kernels, Path(first.source)
        self._files = {Path(path).name: (path, found) for path, found in outline.launch_files.items()}
        self.origin = explained(
            Options((*self._files, _SOURCE)),
            "Fill from",
            "A launch file that lies beside the source, or what the source itself states.",
        )
        self.include = explained(
            Entry(), "Include", f"Folders of headers, relative to the source, with {os.pathsep} between them."
        )
        if outline.missing:
            self.include.setPlaceholderText(f"Not found: {', '.join(outline.missing)}")
        self.kernel = explained(
            Options(tuple(self._kernels)), "Kernel", "Choosing one fills the form from its signature."
        )
        self.template = explained(Entry(), "Template", "The kernel's template arguments, as in float, 256.")
        self.grid = explained(Entry(), "Grid", "Blocks, as x or x, y or x, y, z. A side may be (n + 255) / 256.")
        self.block = explained(Entry(), "Block", "Threads per block, likewise.")
        self.shared = explained(Entry(), "Shared, B", "Dynamic shared memory in bytes.")
        self.launches = explained(Entry(), "Launches", "Per run. Accumulators are not cleared between them.")
        self.loops = explained(
            Options(), "Loops", "The define or scalar that repeats the same adds. Thresholds are counted in it."
        )
        self.defines = explained(
            QPlainTextEdit(tabChangesFocus=True),
            "Defines",
            "NAME=VALUE, one to a line. They override the source's own, in a copy in memory.",
        )
        self.defines.setProperty("role", "digits")
        self.defines.setFixedHeight(112)
        self.problem = label(role="problem", wrap=True)
        self.problem.hide()
        self.save = push_button("Save launch file…", "Keep this form, for `check`.", autoDefault=False)
        self.run = push_button("Run", "Compile the kernel, and run it as described.", role="primary", default=True)
        self.rows: list[_ArgumentRow] = []
        self._table = QGridLayout()
        table = Card()
        table.scroll_through(column(self._table, None, margin=10))
        self._left, middle, below = form(), form(), form()
        for target, fields in (
            (self._left, (self.origin, self.kernel, self.template, self.loops)),
            (below, (self.include,)),
            (middle, (self.grid, self.block, self.shared, self.launches)),
        ):
            for field in fields:
                add_row(target, field)
        top = row(
            holding(self._left), holding(middle), column(label("Defines", "muted"), self.defines, spacing=2), spacing=18
        )
        for at, share in enumerate((4, 3, 3)):
            top.setStretch(at, share)
        layout = column(top, holding(below), table, self.problem, row(self.save, None, self.run), margin=14, spacing=10)
        layout.setStretch(2, 1)
        self.setLayout(layout)
        self.resize(940, 520)
        given = launch and kernel_name(launch.kernel) in self._kernels
        self._left.setRowVisible(self.origin, bool(self._files) and not given)
        self._fill(launch if launch and given else next((found for _, found in self._files.values()), first))
        self.origin.edited.connect(self._follow_origin)
        self.kernel.edited.connect(lambda: self._fill(self._kernels[self.kernel.value()].guess))
        self.defines.textChanged.connect(lambda: self._offer_loops(self.loops.value()))
        self.run.clicked.connect(lambda: self._submit(save=False))
        self.save.clicked.connect(lambda: self._submit(save=True))

    def _follow_origin(self) -> None:
        chosen = self._files.get(self.origin.value())
        self._fill(chosen[1] if chosen else self._kernels[self.kernel.value()].guess)

    def _fill(self, launch: KernelLaunch) -> None:
        self.origin.set_value(next((name for name, (_, found) in self._files.items() if found == launch), _SOURCE))
        self.include.set_value(os.pathsep.join(self._shortened(folder) for folder in launch.include))
        self._launch, kernel = launch, self._kernels[kernel_name(launch.kernel)]
        self.kernel.set_value(kernel_name(launch.kernel))
        self.template.set_value(launch.kernel.partition("<")[2].rpartition(">")[0])
        self._left.setRowVisible(self.template, kernel.is_template)
        self.grid.set_value(_sides(launch.grid))
        self.block.set_value(_sides(launch.block))
        self.shared.set_value(launch.shared_memory)
        self.launches.set_value(launch.launches)
        while item := self._table.takeAt(0):
            if widget := item.widget():
                widget.deleteLater()
        # The source may have changed since the launch was written, so its signature decides the rows.
        given = {argument.name: argument for argument in (*kernel.guess.arguments, *launch.arguments)}
        self.rows = [
            _ArgumentRow(item, kernel.declared[name]) for name, item in given.items() if name in kernel.declared
        ]
        for at, heading in enumerate(("Argument", "Role", "Value or shape", "Contents", "", "Written", "dtype")):
            self._table.addWidget(label(heading, "muted"), 0, at)
            self._table.setColumnMinimumWidth(at, 118 if heading in ("Role", "dtype") else 0)
            for line, argument in enumerate(self.rows):
                self._table.addWidget(argument.widgets[at], line + 1, at)
        self.defines.setPlainText("\n".join(f"{name}={value}" for name, value in launch.defines.items()))
        self._offer_loops(launch.loops or _NONE)

    def _defines(self) -> dict[str, str]:
        pairs = [line.partition("=") for line in self.defines.toPlainText().splitlines() if line.strip()]
        return {name.strip(): value.strip() for name, _, value in pairs}

    def _shortened(self, folder: str) -> str:
        return os.path.relpath(folder, self._source.parent) if Path(folder).drive == self._source.drive else folder

    def _named(self) -> dict[str, str]:
        """The source's defines, the form's and the scalars, as typed."""
        own = {name: str(value) for name, value in self._kernels[self.kernel.value()].guess.defines.items()}
        return own | self._defines() | {it.name: it.size.value() for it in self.rows if it.role.value() == _SCALAR}

    def _number(self, name: str) -> int | float | None:
        return evaluate(self._named().get(name, ""), self._number)

    def _offer_loops(self, wanted: str) -> None:
        self.loops.choices = (_NONE, *self._named())
        self.loops.set_value(wanted if wanted in self.loops.choices else _NONE)

    def launch(self) -> KernelLaunch:
        """What the form says. Raises InputError if that is no launch."""
        name = self.kernel.value()
        fields = {
            "kernel": f"{name}<{self.template.value()}>" if self._kernels[name].is_template else name,
            "grid": _shape(self.grid.value(), self._number),
            "block": _shape(self.block.value(), self._number),
            "shared_memory": parse_whole("The shared memory", self.shared.value(), 0, 1 << 20),
            "launches": parse_whole("launches", self.launches.value(), 1, 10**6),
            "loops": None if self.loops.value() == _NONE else self.loops.value(),
            "defines": self._defines(),
            "include": [folder.strip() for folder in self.include.value().split(os.pathsep) if folder.strip()],
            "arguments": [item.fields(self._number) for item in self.rows],
        }
        return checked(msgspec.to_builtins(self._launch) | fields, "The form", self._source.parent)

    def _submit(self, save: bool) -> None:
        try:
            launch = self.launch()
            path = next((path for path, found in self._files.values() if _same(found, launch)), None)
            if save:
                chosen = ask_where_to_save(self, "Save the launch file", self._source.with_suffix(".toml"))
                if not chosen:
                    return
                save_launch(launch, path := str(chosen))
        except InputError as error:
            self.problem.setText(str(error))
            self.problem.show()
            return
        self.submitted.emit(launch, path)
        self.accept()
