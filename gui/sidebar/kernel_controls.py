"""The side panel's parts for the user's kernels: watching and shaking, loops, a fix, switches and compute-sanitizer."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy, QWidget

from ulpscope.gpu.checks.validate import adjust_launch
from ulpscope.gpu.io.launch_file import FIXES
from ulpscope.gpu.request import KernelLaunch, TraceRequest, UserRequest
from ulpscope.gui.widgets.basic import column, explained, label, push_button, row
from ulpscope.gui.widgets.fields import Entry, Options, add_row, form

_SWITCHES = {
    "fma": ("FMA", "Fuse a multiply and an add into one rounding. nvcc does by default."),
    "fast_math": ("Fast math", "Approximate division, roots and other functions, and flush subnormals."),
    "flush_to_zero": ("Flush to 0", "Treat float32 subnormals as zero."),
}


class WatchButtons(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.watch = push_button(
            "Watch", "Log who writes each element, and look for threads that overwrite each other.", checkable=True
        )
        self.shake = push_button("Shake", "Rerun each kernel with random delays, to provoke races.", checkable=True)
        for button in (self.watch, self.shake):
            button.clicked.connect(self.edited)
        self.setLayout(row(self.watch, self.shake))

    def show_request(self, request: UserRequest) -> None:
        self.setVisible(request.is_code and not isinstance(request, TraceRequest))
        self.watch.setChecked(request.watch)
        self.shake.setChecked(request.shake)


class KernelControls(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.edit = push_button("Launch form…", "The grid, the block, the defines and the arguments.")
        self.sanitize = push_button(
            "Run compute-sanitizer", "Look for bad addresses, races in shared memory and bad barriers."
        )
        self.loops = explained(Entry(), "Loops", "The value of the define or scalar that means loops.")
        self.launches = explained(Entry(), "Launches", "Per run.")
        self.fix = explained(
            Options(FIXES), "Fix", "Send the watched atomics to another strategy, with no edit to the source."
        )
        self.switches = {name: explained(Options(("on", "off")), *words) for name, words in _SWITCHES.items()}
        self.findings = label(role="small", wrap=True)
        self.findings.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)  # a path cannot wrap
        self._form = form()
        fields: list[Entry | Options] = [self.loops, self.launches, self.fix, *self.switches.values()]
        for field in fields:
            add_row(self._form, field)
            field.edited.connect(self.edited)
        self.setLayout(
            column(label("KERNEL", "section"), self.edit, self._form, self.sanitize, self.findings, spacing=5)
        )

    def show_launch(self, launch: KernelLaunch) -> None:
        self._form.setRowVisible(self.loops, bool(launch.loops))
        self.loops.set_value(launch.loop_count)
        self.launches.set_value(launch.launches)
        self.fix.set_value(launch.fix)
        for name, field in self.switches.items():
            field.set_value("on" if getattr(launch, name) else "off")
        self.show_findings(())

    def show_findings(self, lines: tuple[str, ...]) -> None:
        self.findings.setText("\n".join(lines))
        self.findings.setVisible(bool(lines))

    def applied_to(self, launch: KernelLaunch, timeout: str) -> KernelLaunch:
        settings = {name: field.value() for name, field in self.switches.items()}
        loops = self.loops.value() if launch.loops else None
        return adjust_launch(
            launch,
            strategy=self.fix.value(),
            loops=loops,
            launches=self.launches.value(),
            timeout=timeout,
            settings=settings,
        )
