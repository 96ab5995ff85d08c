"""What is asked for, frozen. `checks/validate.py` validates it and fills in the defaults."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import FORMATS, Format
from ulpscope.gpu.parameters import Positive, Value

BACKENDS = ("auto", "cuda", "cpu")
SHIPPED = "ulpscope:"  # before the path of a recording in resources/, which every engine has, wherever it runs
DEFAULT_RUNS = 8
DEFAULT_TIMEOUT = 2.0  # seconds
DEFAULT_CALL_TIMEOUT = 60.0

GENERATED = ("zeros", "ones", "ramp", "uniform", "normal")

Extent = Annotated[tuple[Positive, ...], Meta(min_length=1, max_length=3)]

# What is not finite is held as a word, since the JSON between processes has no such numbers.
Number = bool | int | float | Literal["inf", "-inf", "nan"]

Text = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00-\x1f]*\Z")]


class Argument(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A scalar has a `value`; a buffer has a `role`."""

    name: str
    value: Number | tuple[Number, ...] | None = None
    role: Literal["input", "accumulator", "output", "scratch"] | None = None
    shape: Annotated[tuple[Positive, ...], Meta(max_length=32)] | None = None  # a file's own, if left out
    contents: Text = "zeros"  # a word of GENERATED, `uniform LOW HIGH`, or a file
    dtype: str | None = None  # as the signature declares, if left out
    written: Annotated[int, Meta(ge=0)] | None = None  # how many of an output's first elements must be written

    @property
    def file(self) -> str | None:
        return None if self.contents.partition(" ")[0] in GENERATED else self.contents


class KernelLaunch(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    version: int
    source: Text
    kernel: Text  # with any template arguments
    grid: Extent
    block: Extent
    shared_memory: Annotated[int, Meta(ge=0, le=1 << 20)] = 0  # dynamic, in bytes
    launches: Annotated[int, Meta(ge=1, le=10**6)] = 1
    loops: str | None = None  # the define or the scalar that counts them
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    time_limit: Annotated[float, Meta(gt=0, le=86_400)] = 10.0  # seconds, for one run
    fix: Literal["none", "wide", "fixed", "exact"] = "none"
    fma: bool = True  # these three default as in nvcc
    fast_math: bool = False
    flush_to_zero: bool = False
    cooperative: bool = False  # a kernel that syncs its grid is launched so anyway
    include: Annotated[tuple[Text, ...], Meta(max_length=64)] = ()  # folders of headers
    defines: dict[Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")], str | int] = {}
    arguments: tuple[Argument, ...] = ()

    @property
    def loop_count(self) -> int:
        if not self.loops:
            return 1
        values = {item.name: item.value for item in self.arguments if not item.role} | self.defines
        if not re.fullmatch("0*[1-9][0-9]{0,17}", text := str(values.get(self.loops)).strip()[:40]):
            raise InputError(
                f"loops names {self.loops!r}, which must be a define or a scalar with a whole number from 1."
            )
        return int(text)

    def with_loops(self, count: int) -> "KernelLaunch":
        if not self.loops:
            raise InputError("The launch does not say which define or scalar means loops. Change the launches instead.")
        if self.loops in self.defines:
            return msgspec.structs.replace(self, defines={**self.defines, self.loops: count})
        return msgspec.structs.replace(
            self,
            arguments=tuple(
                msgspec.structs.replace(item, value=count) if item.name == self.loops else item
                for item in self.arguments
            ),
        )

    def with_numbers(self, convert: Callable[[Number], Any]) -> "KernelLaunch":
        def converted(value: Number | tuple[Number, ...] | None) -> Any:
            return tuple(map(convert, value)) if isinstance(value, tuple) else None if value is None else convert(value)

        return msgspec.structs.replace(
            self, arguments=tuple(msgspec.structs.replace(item, value=converted(item.value)) for item in self.arguments)
        )

    def with_paths(self, convert: Callable[[str], str]) -> "KernelLaunch":
        arguments = tuple(
            msgspec.structs.replace(item, contents=convert(item.file)) if item.file else item for item in self.arguments
        )
        include = tuple(map(convert, self.include))
        return msgspec.structs.replace(self, source=convert(self.source), include=include, arguments=arguments)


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
        return FORMATS[self.dtype]

    def whole(self, name: str) -> int:
        return int(self.settings[name])

    def differs_only_in_strategy(self, other: "Experiment") -> bool:
        shared = {key: self.settings.get(key, value) for key, value in other.settings.items()}
        return replace(self, strategy=other.strategy, settings=shared) == other

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


class Tagged(msgspec.Struct, frozen=True, tag=True):
    """A request or a message. Its JSON names its class, so that a union of them can be decoded."""

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class BaseRequest(Tagged, frozen=True, kw_only=True):
    runs: int = DEFAULT_RUNS  # of a workload or of code
    backend: str = "auto"  # where ulpscope's own kernels run
    tolerance_ulps: float | None = None  # of the threshold; None chooses by the data
    is_code = True  # it can be run again and again

    @property
    def title(self) -> str:
        raise NotImplementedError

    @property
    def subject(self) -> object:
        """Equal for requests that differ in their settings at most."""
        return self.title

    @property
    def launch(self) -> KernelLaunch | None:
        """Of the user's kernel."""
        return None

    @property
    def needs_form(self) -> bool:
        """It is a .cu file that has no launch yet."""
        return False

    def changed_options(self, *names: str) -> list[tuple[str, object]]:
        """Those of the named settings that are not at their defaults, as the command line spells them."""
        defaults = {item.name: item.default for item in msgspec.structs.fields(self)}
        return [(name.replace("_", "-"), value) for name in names if (value := getattr(self, name)) != defaults[name]]


class WorkloadRequest(BaseRequest, frozen=True):
    experiment: Experiment
    timeout: float = DEFAULT_TIMEOUT  # seconds, for a kernel that may not end

    @property
    def title(self) -> str:
        return self.experiment.workload


class UserRequest(BaseRequest, frozen=True, kw_only=True):
    """What the user's own results are judged against, and how files and code are read."""

    reference: str | None = None  # this and the next are a file or a FILE.py:FUNCTION
    terms: str | None = None
    formula: str | None = None  # a FILE.py:FUNCTION that says what the results should be
    inputs: str | None = None  # of the formula and of a checked function: a file or a FILE.py:FUNCTION
    settings: tuple[tuple[str, str], ...] = ()  # keyword arguments for that function, as typed
    arithmetic: tuple[str, ...] = ()  # what the kernel is declared to do
    python: str | None = None  # the interpreter or environment for their code
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    runs_axis: int | None = None
    decimal: str | None = None
    timeout: float = DEFAULT_CALL_TIMEOUT
    watch: bool = False  # log the writes of the code's kernels
    shake: bool = False  # rerun them with random delays

    @property
    def paths(self) -> dict[str, str]:
        """The files and functions that it names beside its subject, by option."""
        return {
            name: path
            for name in ("reference", "terms", "formula", "inputs", "python")
            if (path := getattr(self, name))
        }

    def options(self) -> list[tuple[str, object]]:
        """Its other settings, as the command line spells them."""
        shape = [("shape", ",".join(map(str, self.shape)) or "()")] if self.shape is not None else []
        names = ("dtype", "runs_axis", "decimal", "runs", "backend", "tolerance_ulps", *["timeout"] * (not self.launch))
        lists = [("set", "=".join(pair)) for pair in self.settings] + [("arithmetic", name) for name in self.arithmetic]
        return [*shape, *lists, *self.changed_options(*names)]


class FilesRequest(UserRequest, frozen=True):
    """Runs that were saved or pasted."""

    files: tuple[str, ...] = ()
    pasted: tuple[str, ...] = ()
    is_code = False

    @property
    def title(self) -> str:
        names = [PurePath(name).name or name for name in self.files]
        return ", ".join(names if len(names) < 4 else [names[0], "...", names[-1]]) or "pasted text"

    @property
    def subject(self) -> object:
        return self.files


class FunctionRequest(UserRequest, frozen=True):
    target: str  # FILE.py:FUNCTION
    seed: int = 0  # of the delays

    def options(self) -> list[tuple[str, object]]:
        return [*super().options(), *self.changed_options("seed")]

    @property
    def title(self) -> str:
        return PurePath(self.target).name


class TraceRequest(FunctionRequest, frozen=True):
    """A PyTorch function, operator by operator."""

    against: str | None = None  # the trusted FILE.py:FUNCTION; without one, the function is compared with itself

    @property
    def paths(self) -> dict[str, str]:
        return super().paths | ({"against": self.against} if self.against else {})

    def options(self) -> list[tuple[str, object]]:
        return [*[("runs", self.runs)] * (not self.against), *self.changed_options("timeout")]


class KernelRequest(UserRequest, frozen=True):
    launch_file: str | None = None  # that the launch came from; a .cu file, while it has none yet
    kernel: KernelLaunch | None = None  # None until that file has been read
    adjustments: tuple[tuple[str, str], ...] = ()  # options and their values, to apply once it has

    @property
    def title(self) -> str:
        if self.kernel:
            return f"{self.kernel.kernel} in {PurePath(self.kernel.source).name}"
        return PurePath(self.launch_file or "").name

    @property
    def subject(self) -> object:
        return self.launch_file or self.title

    @property
    def launch(self) -> KernelLaunch | None:
        return self.kernel

    @property
    def needs_form(self) -> bool:
        return not self.kernel and (self.launch_file or "").lower().endswith(".cu")


class RecordingRequest(BaseRequest, frozen=True):
    path: str  # of a .ulp file
    is_code = False

    @property
    def title(self) -> str:
        return PurePath(self.path).name


OwnRequest = FilesRequest | FunctionRequest | TraceRequest | KernelRequest  # of the user's own work
Request = WorkloadRequest | OwnRequest | RecordingRequest


def same_subject(a: Request | None, b: Request | None) -> bool:
    """Whether they differ in their settings at most."""
    return bool(a and b and type(a) is type(b) and (a.subject == b.subject or (a.launch and a.title == b.title)))


def split_target(text: str) -> tuple[str, str] | None:
    """The file and the function of FILE.py:FUNCTION, or None for anything else."""
    match = re.fullmatch(r"(.+\.(?i:py)):(\w+(?:\.\w+)*)", text)
    return (match[1], match[2]) if match else None
