"""CuPy has no public hook, so the modules that its compiler loads are made of a subclass that sees each launch."""

import math
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from ulpscope.gpu.checks.watch import driver, sources
from ulpscope.gpu.checks.watch.hooks import state
from ulpscope.gpu.checks.watch.program import Call, Program, Unwatchable
from ulpscope.gpu.checks.watch.ptx.parse import Place
from ulpscope.gpu.checks.watch.recorder import Observer
from ulpscope.gpu.io.process.interpreter import is_library

_FILE = "ulpscope_watched.cu"
_LIBRARIES = {"cublas": "cuBLAS", "cusolver": "cuSOLVER", "cusparse": "cuSPARSE", "curand": "cuRAND", "cufft": "cuFFT"}


def _candidate_files() -> list[str]:
    """Where a kernel's source may have been written: the user's modules, and the CUDA files beside those calling."""
    calling = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)]
    calling = [path for path in dict.fromkeys(calling) if not (is_library(path) or path.startswith("<"))]
    loaded = [vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is types.ModuleType]
    own = [path for path in loaded if isinstance(path, str) and path.endswith(".py") and not is_library(path)]
    beside = [str(file) for path in calling for file in sorted(Path(path).parent.glob("*.cu"))]
    return list(dict.fromkeys([*calling, *own, *beside]))[:200]


def _ptx(compiler: Any, source: str, options: tuple[str, ...], settings: dict[str, Any]) -> str:
    """Compiled again as CuPy did, with line numbers."""
    options, source = (*options, "-ftz=true", "-lineinfo"), f'#line 1 "{_FILE}"\n{source}'
    try:
        architecture = settings.get("arch") or compiler._get_arch()
        if settings.get("backend") == "nvcc":
            ptx = compiler.compile_using_nvcc(source, options, architecture, code_type="ptx")
        else:
            program = compiler._NVRTCProgram(source, _FILE, name_expressions=settings.get("name_expressions"))
            ptx = program.compile((*options, "-default-device", f"-arch=compute_{architecture}"))[0]
    except Exception as error:
        raise Unwatchable(f"CuPy cannot compile it to PTX ({str(error).strip().splitlines()[0]})") from error
    return str(ptx.decode(errors="replace")).rstrip("\0")


def _program(module: Any, symbol: str) -> Program:
    names = {mangled: name for name, mangled in (module.mapping or {}).items()}
    name, from_library = names.get(symbol, symbol), symbol.startswith(("cupy_", "cupyx_"))
    string = sources.SourceString(name, module.source, [] if from_library else _candidate_files())

    def is_users(path: str) -> bool:
        return path.endswith(_FILE) or (Path(path).is_file() and not is_library(path) and "/cuda" not in path)

    def locate(place: Place) -> Place:
        return string.locate(place[1]) if place[0].endswith(_FILE) else place

    return Program(name, symbol, module.ptx, is_users, locate, lambda: module.ptr, from_library=from_library)


def install(compiler: Any) -> None:
    """`compiler` is the module cupy.cuda.compiler."""
    originals, compile_module = compiler.function, compiler._compile_module_with_cache

    def launch(kernel: Any, start: Callable[[Any], None], threads: int, args: Any, shared: int, stream: Any) -> None:
        if not state.observer:
            return start(kernel)
        programs, symbol = kernel.module.programs, kernel.symbol
        programs[symbol] = programs.get(symbol) or _program(kernel.module, symbol)

        def start_as(function: int) -> None:
            other = originals.Function(kernel.module, symbol)
            other.ptr = function or kernel.ptr
            start(other)

        stream = stream or sys.modules["cupy"].cuda.get_current_stream()
        return state.observer.launch(
            Call(programs[symbol], kernel.ptr, threads, shared, state.placements(args), start_as, stream.ptr)
        )

    class Function(originals.Function):  # type: ignore[misc,name-defined]
        def __call__(
            self, grid: Any, block: Any, args: Any, shared_mem: int = 0, stream: Any = None, *more: Any, **named: Any
        ) -> None:
            def start(kernel: Any) -> None:
                originals.Function.__call__(kernel, grid, block, args, shared_mem, stream, *more, **named)

            launch(self, start, math.prod(block), args, shared_mem, stream)

        def linear_launch(
            self,
            size: int,
            args: Any,
            shared_mem: int = 0,
            block_max_size: int = 128,
            stream: Any = None,
            *more: Any,
            **named: Any,
        ) -> None:
            def start(kernel: Any) -> None:
                originals.Function.linear_launch(kernel, size, args, shared_mem, block_max_size, stream, *more, **named)

            launch(self, start, min(size, block_max_size), args, shared_mem, stream)

    class Module(originals.Module):  # type: ignore[misc,name-defined]
        source = ""

        def get_function(self, name: str) -> Any:
            kernel = (Function if self.source else originals.Function)(self, name)
            if self.source:
                kernel.symbol = name
            return kernel

    def compile_watchable(source: str, options: Any = (), **settings: Any) -> Any:
        module = compile_module(source, options, **settings)
        if isinstance(module, Module):
            module.source, module.programs = source, {}
            module.ptx = cache(partial(_ptx, compiler, source, tuple(options), settings))
        return module

    compiler.function = types.SimpleNamespace(**{**vars(originals), "Module": Module})
    compiler._compile_module_with_cache = compile_watchable


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Tells the observer of allocations from CuPy's pool, and of the closed libraries that CuPy has loaded."""
    cuda = sys.modules["cupy"].cuda

    class Allocations(cuda.MemoryHook):  # type: ignore[misc,name-defined]
        name = "ulpscope"

        def malloc_postprocess(self, mem_ptr: int, mem_size: int, **_: Any) -> None:
            if mem_ptr:
                observer.allocated(mem_ptr, mem_size)
                if observer.clears_memory and not driver.is_capturing(stream := cuda.get_current_stream().ptr):
                    cuda.runtime.memsetAsync(mem_ptr, 0, mem_size, stream)

    with Allocations():
        yield
    for module, name in _LIBRARIES.items():
        if any(f"{package}.{module}" in sys.modules for package in ("cupy_backends.cuda.libs", "cupy.cuda")):
            observer.unwatched[name] = "loaded by CuPy, with kernels that come without PTX"
