"""Tells the recorder what the dispatcher does not: module calls, their gradients, compiled regions, Triton launches."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ulpscope.gpu.checks.trace.fingerprint import Fingerprint, Fingerprinter, Tensor, fingerprints
from ulpscope.gpu.checks.trace.recorder import Recorder, unnested
from ulpscope.gpu.checks.trace.tape import Call, Key, Op, Root, Source, Tape
from ulpscope.gpu.io.arrays import flatten, library_of, walk

_Lazy = torch.nn.parameter.UninitializedTensorMixin
COMPILED = "torch.compile"
_DYNAMO_ENTRY = "_is_skip_guard_eval_unsafe_stance"  # called before a compiled function saves the dispatcher's state


def _returned(returned: Any) -> list[Any]:
    return [*flatten(returned).values(), *(it for it in walk(returned, torch.Tensor) if it.is_complex())]


def returned_tensors(returned: Any) -> list[Tensor]:
    """The arrays and numbers among what a function returned."""
    found = _returned(returned)
    return [
        it if library_of(it) == "torch" else torch.tensor(it)
        for it in found
        if library_of(it) == "torch" or isinstance(it, int | float) or getattr(it, "dtype", None) in ("f4", "f8", "i8")
    ]


def returned_fingerprints(returned: Any, taker: Fingerprinter) -> list[Fingerprint]:
    return [taker.take(unnested(tensor).detach().to_dense()) for tensor in returned_tensors(returned)]


def _owner(module: Any) -> Any:
    """The largest model that holds it, among those that the calling code names. `model.forward(x)` is no call."""
    frame: Any = sys._getframe(1)
    nearby = [module]
    while frame and frame.f_code is not Hooks.run.__code__:
        named = [*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
        nearby += [it for it in named if issubclass(type(it), torch.nn.Module) and it is not module]
        frame = frame.f_back
    members = {it: set(it.modules()) for it in nearby} if len(nearby) > 1 else {module: {module}}
    return max((it for it in members if module in members[it]), key=lambda it: len(members[it]))


def _tensors(item: Any) -> Iterable[Tensor]:
    return (item,) if type(item) is torch.Tensor else walk(item, torch.Tensor)


class Hooks:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._tape = recorder, recorder.tape
        self._paths: dict[Any, tuple[int, str]] = {}
        self._counts: Counter[tuple[int, str]] = Counter()
        self._undo = ExitStack()
        self._module_hooks = ExitStack()
        self._compiled: Any = None  # the frame of the compiled function that is running

    def run(self, function: Callable[[], Any]) -> Tape:
        with self._undo, self._module_hooks:
            self._hook_modules()
            if dynamo := sys.modules.get("torch._dynamo.eval_frame"):
                self._replace(dynamo, _DYNAMO_ENTRY, partial(self._compile, getattr(dynamo, _DYNAMO_ENTRY)))
            if triton := sys.modules.get("triton.runtime.jit"):
                launch = triton.JITFunction.run
                self._replace(triton.JITFunction, "run", lambda *args, **kwargs: self._triton(launch, args, kwargs))
            with self._recorder:
                returned = function()
        for at, tensor in enumerate(it for it in _returned(returned) if isinstance(it, torch.Tensor)):
            self._boundary(self._tape.calls[0], "out", at, tensor, self._tape.calls[0])
        self._tape.returned = returned_fingerprints(returned, self._recorder.taker)
        return self._tape

    def _replace(self, owner: Any, name: str, replacement: Any) -> None:
        self._undo.enter_context(patch.object(owner, name, replacement))

    def _hook_modules(self) -> None:
        """PyTorch's global hooks see no keyword arguments on the way in, so the call itself is wrapped."""
        call = torch.nn.Module._call_impl

        def hooked(module: Any, *args: Any, **kwargs: Any) -> Any:
            return self._call_module(call, module, args, kwargs)

        self._module_hooks.enter_context(patch.object(torch.nn.Module, "_call_impl", hooked))

    def _add_root(self, model: Any) -> None:
        root, found = len(self._tape.roots), Root(type(getattr(model, "_orig_mod", model)).__name__)
        self._tape.roots.append(found)
        for path, module in model.named_modules():
            if "_orig_mod" in path:
                path = ".".join(part for part in path.split(".") if part != "_orig_mod")
            self._paths.setdefault(module, (root, path))
            found.modules[path] = module
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is None or isinstance(tensor, _Lazy) or not (memory := self._recorder.memory(tensor)):
                    continue
                if memory.held is None:
                    self._recorder.hold(memory, tensor.untyped_storage())
                memory.name = memory.name or f"{path}.{name}".lstrip(".")
                self._tape.weights.append(memory)
                if name in module._parameters:
                    found.size += tensor.numel()
                    self._tape.weight_dtypes.add(tensor.dtype)
                    if tensor.requires_grad:
                        key = (root, path, 0), "grad", name
                        self._hook_gradient(tensor, key, self._recorder.places.call, ("", 0))

    def _call_module(self, forward: Any, module: Any, args: Any, kwargs: Any) -> Any:
        recorder, places = self._recorder, self._recorder.places
        parent, parents_frame = places.call, places.frame
        if module not in self._paths and parent.root < 0:
            self._add_root(_owner(module))
        if module not in self._paths:  # made on the fly, so it is part of its caller
            return forward(module, *args, **kwargs)
        place, source = self._paths[module], places.users_line()
        call = Call(*place, self._counts[place], parent, type(module).__name__, source, module.training)
        self._counts[place] += 1
        self._tape.calls.append(call)
        for name, item in (*enumerate(args), *kwargs.items()):
            for at, tensor in enumerate(_tensors(item)):
                self._boundary(call, "in", (name, at), tensor, parent)
        places.mark_nodes(source)
        places.call, places.frame, ops = call, sys._getframe(), self._tape.ops
        first = len(ops)
        try:
            output = forward(module, *args, **kwargs)
            if not type(module).__module__.startswith("torch.") and all(op.kind == "copy" for op in ops[first:]):
                with torch._C._DisableTorchDispatch():
                    for tensor in walk(output, torch.Tensor):
                        recorder.notice_change(tensor, source)
            for at, tensor in enumerate(_tensors(output)):
                self._boundary(call, "out", at, tensor, call)
            places.mark_nodes(source)
        finally:
            places.call, places.frame = parent, parents_frame
        return output

    def _boundary(self, call: Call, side: str, slot: Any, tensor: Tensor, maker: Call) -> None:
        self._recorder.boundary((call.key, side, slot), tensor, maker, call.source, False)
        if call.parent and tensor.requires_grad:
            consumer = call if side == "in" else call.parent
            self._hook_gradient(tensor, (call.key, f"grad {side}", slot), consumer, call.source)

    def _hook_gradient(self, tensor: Tensor, key: Key, maker: Call, source: Source) -> None:
        if not torch.is_grad_enabled():
            return
        passes: list[None] = []

        def hook(gradient: Tensor) -> None:
            if gradient is not None and not passes:
                passes.append(None)
                self._recorder.boundary(key, gradient, maker, source, True)

        self._undo.callback(tensor.register_hook(hook).remove)

    def _opaque(self, name: str, inputs: list[Tensor]) -> Op:
        call, backward, source = self._recorder.places.now()
        values = [value for tensor in inputs if (value := self._recorder.value(tensor))]
        return Op(name, "opaque", call, backward, source, inputs=values)

    def _compile(self, original: Callable[[], bool]) -> Any:
        """Dynamo calls this as it enters a compiled function, which must run as it would untraced.

        PyTorch has no hook for the function's return, so a profile function waits for that.
        """
        frame = sys._getframe(1)
        if frame.f_code.co_name != "compile_wrapper" or self._compiled or not torch._C._len_torch_dispatch_stack():
            return original()
        given = frame.f_locals["args"], frame.f_locals["kwargs"]
        op, profiler = self._opaque(COMPILED, list(walk(given, torch.Tensor))), sys.getprofile()
        self._module_hooks.close()
        self._recorder.__exit__(None, None, None)
        self._compiled = frame

        def returned(ended: Any, event: str, output: Any) -> None:
            if event == "return" and ended is frame:
                sys.setprofile(profiler)
                self._compiled = None
                self._recorder.places.mark_nodes(op.source)
                self._recorder.add(op, list(walk(output, torch.Tensor)))
                self._recorder.__enter__()
                self._hook_modules()

        sys.setprofile(returned)
        return original()

    def _triton(self, launch: Any, args: Any, kwargs: Any) -> Any:
        """Its results are the tensors that were unwritten, or that it changed."""
        if self._compiled or kwargs.get("warmup") or not torch._C._len_torch_dispatch_stack():
            return launch(*args, **kwargs)
        tensors = [it for it in walk((args, kwargs), torch.Tensor) if self._recorder.value(it)]
        op = self._opaque(f"triton.{args[0].fn.__name__}", tensors)
        with _disable_current_modes():
            filled = [tensor for tensor, it in zip(tensors, op.inputs, strict=True) if not it.memory.allocated]
            before = fingerprints(filled)
            kernel = launch(*args, **kwargs)
            same = {id(it) for it, a, b in zip(filled, before, fingerprints(filled), strict=True) if a.equals(b)}
            self._recorder.add(op, [tensor for tensor in tensors if id(tensor) not in same])
        return kernel
