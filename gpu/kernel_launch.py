"""How to launch the user's kernel, and the TOML launch file that holds that."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.saving import write_whole
from ulpscope.gpu.toml_text import MOST_BYTES, parse_toml

VERSION = 1
ROLES = ("input", "accumulator", "output", "scratch")
FIXES = ("none", "wide", "fixed", "exact")
GENERATED = ("zeros", "ones", "ramp", "uniform", "normal")
SWITCHES = ("fma", "fast_math", "flush_to_zero")
MOST_ARGUMENTS, MOST_SOURCE_BYTES = 128, 8 << 20

Side = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Extent = Annotated[tuple[Side, ...], Meta(min_length=1, max_length=3)]
# What is not finite is held as a word, since the JSON between processes has no such numbers.
Number = bool | int | float | Literal["inf", "-inf", "nan"]
Text = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00-\x1f]*\Z")]


class Argument(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A scalar has a `value`; a buffer has a `role`."""

    name: str
    value: Number | tuple[Number, ...] | None = None
    role: Literal["input", "accumulator", "output", "scratch"] | None = None
    shape: Annotated[tuple[Side, ...], Meta(max_length=32)] | None = None  # a file's own, if left out
    contents: Text = "zeros"  # a word of GENERATED, `uniform LOW HIGH`, or a file
    dtype: str | None = None  # as the signature declares, if left out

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
            return replace(self, defines={**self.defines, self.loops: count})
        return replace(
            self,
            arguments=tuple(replace(item, value=count) if item.name == self.loops else item for item in self.arguments),
        )

    def with_numbers(self, convert: Callable[[Number], Any]) -> "KernelLaunch":
        def converted(value: Number | tuple[Number, ...] | None) -> Any:
            return tuple(map(convert, value)) if isinstance(value, tuple) else None if value is None else convert(value)

        return replace(self, arguments=tuple(replace(item, value=converted(item.value)) for item in self.arguments))

    def with_paths(self, convert: Callable[[str], str]) -> "KernelLaunch":
        arguments = tuple(replace(item, contents=convert(item.file)) if item.file else item for item in self.arguments)
        return replace(self, source=convert(self.source), arguments=arguments)


def kernel_name(instance: str) -> str:
    """Without its template arguments."""
    return instance.partition("<")[0].strip()


def checked(fields: object, what: str) -> KernelLaunch:
    """From plain values, as a file or the form gives them."""
    if isinstance(fields, dict) and isinstance(version := fields.get("version"), int) and version > VERSION:
        raise InputError(f"{what} is of version {version}, from a newer ulpscope. This one reads version {VERSION}.")
    try:
        launch = msgspec.convert(fields, KernelLaunch)
    except msgspec.ValidationError as error:
        cause = re.sub(r"matching regex '.*\\Z'", "on one line", str(error).replace("$.", ""))
        raise InputError(f"{what}: {cause}.") from error
    if math.prod(launch.block) > 1024 or max(launch.grid[1:], default=1) > 65_535:
        raise InputError(f"{what}: a block has at most 1,024 threads, and a grid's y and z are at most 65,535.")
    if len(launch.arguments) > MOST_ARGUMENTS:
        raise InputError(f"{what}: a kernel can have at most {MOST_ARGUMENTS} arguments.")
    names = [item.name for item in launch.arguments]
    for item in launch.arguments:
        if (item.value is None) == (item.role is None) or names.count(item.name) > 1:
            raise InputError(f"{what}: {item.name} needs a name of its own, and either a value or a role.")
        if item.role and item.shape is None and not item.file:
            raise InputError(f"{what}: the buffer {item.name} needs a shape.")
    if not any(item.role in ("accumulator", "output") for item in launch.arguments):
        raise InputError(f"{what}: no buffer is an accumulator or an output, so there is nothing to judge.")
    if any(re.search("[\n\r\0]", str(value)) for value in launch.defines.values()):
        raise InputError(f"{what}: a define's value must be one line.")
    launch = launch.with_numbers(lambda it: str(it) if isinstance(it, float) and not math.isfinite(it) else it)
    return launch.with_loops(launch.loop_count) if launch.loops else launch


def changed(launch: KernelLaunch, **changes: object) -> KernelLaunch:
    return checked(msgspec.to_builtins(launch) | changes, "The launch")


def read_launch(path: str) -> KernelLaunch:
    """Paths in the file are relative to it."""
    try:
        if not Path(path).is_file():
            raise FileNotFoundError("it does not exist, or is not a file")
        if Path(path).stat().st_size > MOST_BYTES:
            raise ValueError(f"the most is {MOST_BYTES:,} bytes")
        fields = parse_toml(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a launch file: {error}.") from error
    return checked(fields, path).with_paths(lambda name: os.path.normpath(Path(path).absolute().parent / name))


def save_launch(launch: KernelLaunch, path: str) -> None:
    """A failure leaves any earlier file whole."""
    folder = Path(path).absolute().parent

    def relative(name: str) -> str:
        same_drive = Path(name).absolute().drive == folder.drive
        found = Path(os.path.relpath(name, folder) if same_drive else name).as_posix()
        return f"./{found}" if found.partition(" ")[0] in GENERATED else found

    written = launch.with_paths(relative).with_numbers(lambda it: float(it) if isinstance(it, str) else it)
    write_whole(Path(path), lambda file: file.write(msgspec.toml.encode(written)))
