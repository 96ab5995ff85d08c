"""What is asked for, frozen. `experiment.py` checks it and fills in the defaults."""

from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from ulpscope.gpu.formats import DTYPES, Format
from ulpscope.gpu.kernel_launch import KernelLaunch
from ulpscope.gpu.parameters import Value

BACKENDS = ("auto", "cuda", "cpu")
DEFAULT_RUNS = 8
DEFAULT_TIMEOUT = 2.0  # seconds
DEFAULT_CALL_TIMEOUT = 60.0


@dataclass(frozen=True)
class Experiment:
    workload: str
    dtype: str
    strategy: str
    loops: int
    launches: int
    seed: int
    settings: dict[str, Value]  # the workload's and the strategy's parameters
    terms: str | None = None  # the path of the user's terms

    @property
    def total_loops(self) -> int:
        return self.loops * self.launches

    @property
    def format(self) -> Format:
        return DTYPES[self.dtype]

    def whole(self, name: str) -> int:
        return int(self.settings[name])

    def differs_only_in_strategy(self, other: "Experiment") -> bool:
        shared = {key: self.settings.get(key, value) for key, value in other.settings.items()}
        return replace(self, strategy=other.strategy, settings=shared) == other

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Request:
    experiment: Experiment
    runs: int = DEFAULT_RUNS
    backend: str = "auto"
    tolerance_ulps: float | None = None  # None chooses by the data
    timeout: float = DEFAULT_TIMEOUT  # seconds, for a kernel that may not end


@dataclass(frozen=True)
class Inquiry:
    """A question about the user's own work: files, pasted text, a function, a kernel or a recording."""

    files: tuple[str, ...] = ()
    pasted: tuple[str, ...] = ()
    target: str | None = None  # FILE.py:FUNCTION
    kernel: KernelLaunch | None = None
    launch_file: str | None = None  # that the kernel's launch came from; a .cu file, while it has none yet
    reference: str | None = None  # this and the next are a file or a function
    terms: str | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    runs_axis: int | None = None
    decimal: str | None = None
    runs: int = DEFAULT_RUNS  # of a function
    timeout: float = DEFAULT_CALL_TIMEOUT
    backend: str = "auto"  # for the threshold and the strategy board
    tolerance_ulps: float | None = None
    recording: str | None = None  # a .ulp file
    adjustments: tuple[tuple[str, str], ...] = ()  # options and their values, for a launch file that is not read yet

    @property
    def needs_form(self) -> bool:
        """It is a .cu file that has no launch yet."""
        return not self.kernel and (self.launch_file or "").lower().endswith(".cu")

    @property
    def is_code(self) -> bool:
        """It can be run again and again."""
        return bool(self.target or self.kernel or self.launch_file)

    @property
    def title(self) -> str:
        if self.kernel:
            return f"{self.kernel.kernel} in {PurePath(self.kernel.source).name}"
        single = self.target or self.recording or self.launch_file
        names = [PurePath(name).name or name for name in ([single] if single else self.files)]
        return ", ".join(names if len(names) < 4 else [names[0], "...", names[-1]]) or "pasted text"


def same_subject(a: Request | Inquiry | None, b: Request | Inquiry | None) -> bool:
    """Whether they differ in their settings at most."""
    if isinstance(a, Request) and isinstance(b, Request):
        return a.experiment.workload == b.experiment.workload
    if not (isinstance(a, Inquiry) and isinstance(b, Inquiry)):
        return False
    return (a.files, a.title) == (b.files, b.title) or bool(a.launch_file and a.launch_file == b.launch_file)
