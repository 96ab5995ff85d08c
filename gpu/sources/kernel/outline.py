"""What the launch form needs to know of a .cu file.

A child process works it out, since a large source takes seconds to parse, and the parser dies if memory runs out.
"""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import msgspec

from ulpscope.gpu.errors import NO_MEMORY, InputError
from ulpscope.gpu.kernel_launch import MOST_ARGUMENTS, KernelLaunch
from ulpscope.gpu.sources.child import Child, serve_parent
from ulpscope.gpu.work import Work

_SECONDS = 120


@dataclass(frozen=True)
class Signature:
    declared: tuple[str, ...]  # each parameter, as written
    guess: KernelLaunch

    @property
    def is_template(self) -> bool:
        return "<" in self.guess.kernel


@dataclass(frozen=True)
class Outline:
    kernels: dict[str, Signature]  # by name; there is at least one


@dataclass(frozen=True)
class _Read:
    path: str


def outline_of(path: str) -> Work[Outline]:
    with closing(Child("outline", "The parser", Outline)) as child:
        outline: Outline = yield from child.ask(_Read(path), f"on {Path(path).name}", _SECONDS)
    return outline


def _outline(request: _Read) -> Outline:
    from ulpscope.gpu.sources.kernel.parsing import Source
    from ulpscope.gpu.sources.kernel.prefill import prefill

    source = Source(request.path)
    names = [name for name, kernel in source.kernels.items() if len(kernel.parameters) <= MOST_ARGUMENTS]
    if source.kernels and not names:
        raise InputError(f"A kernel can have at most {MOST_ARGUMENTS} parameters.")
    kernels = {}
    for name in names or [""]:  # with none, `prefill` says so
        guess = msgspec.convert(msgspec.to_builtins(prefill(source, name)), KernelLaunch)  # or it could not be sent
        kernels[name] = Signature(tuple(item.declared for item in source.kernels[name].parameters), guess)
    return Outline(kernels)


def serve_outline() -> NoReturn:
    serve_parent(_Read, _outline, lambda error: NO_MEMORY if isinstance(error, MemoryError) else str(error))
