"""Traces a PyTorch formula at the level of ATen operators, which takes in modules and autograd."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ulpscope.gpu.checks.formula.arrays import is_inexact, is_real, widen
from ulpscope.gpu.checks.formula.program import ELEMENTWISE, Kind, Rule, Value, mapped
from ulpscope.gpu.checks.formula.tracing import torch_rules
from ulpscope.gpu.checks.formula.tracing.recorder import Count, Recorder, at, call_formula, cast_rule, users_line
from ulpscope.gpu.io.arrays import dtype_name, walk

aten = torch.ops.aten
_MOVE = Rule(Kind.MOVE)
_ESCAPES = ("numpy", "__array__", "tolist", "data_ptr", "__dlpack__")
_CONSTRUCTORS = ("tensor", "as_tensor", "asarray", "new_tensor", "new")  # which read a list's tensors as numbers
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_PLAIN_WRITES = ("copy_", "fill_", "zero_")


def _tensors(nested: Any) -> list[Any]:
    return list(walk(nested, torch.Tensor))


def _memory(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _key(tensor: Any) -> tuple[Any, ...]:
    """Autograd and `.data` make new tensor objects for the same elements, so identity will not do."""
    return (
        _memory(tensor),
        tensor.storage_offset(),
        tuple(tensor.shape),
        tensor.stride(),
        tensor.dtype,
        tensor.is_conj(),
    )


def _in_float32(arg: Any) -> Any:
    narrow = isinstance(arg, torch.Tensor) and arg.is_floating_point() and arg.element_size() < 4
    return arg.float() if narrow else arg


def _wide_dtype(arg: Any) -> Any:
    """The formula's own casts are neutralised."""
    if isinstance(arg, torch.dtype):
        return torch.float64 if arg.is_floating_point else torch.complex128 if arg.is_complex else arg
    return arg


def _with_float64(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """PyTorch would compute with integer tensors in float32."""
    return call(*(a.double() if isinstance(a, torch.Tensor) and not a.is_complex() else a for a in args), **kwargs)


def _overload_like(func: Any, name: str) -> Any:
    """The operator of this name that takes the same arguments, less any `out`, and changes none of them."""
    wanted = [(a.name, str(a.type)) for a in func._schema.arguments if not a.is_out]
    packet = getattr(getattr(torch.ops, func.namespace), name, None)
    for overload in (getattr(packet, one) for one in packet.overloads()) if packet else ():
        found = [(a.name, str(a.type)) for a in overload._schema.arguments]
        if [kind for _, kind in found[: len(wanted)]] == [
            kind for _, kind in wanted
        ] and not overload._schema.is_mutable:
            return overload
    return None


class _Functions(TorchFunctionMode):  # type: ignore[misc]
    """Sees what never reaches the dispatcher."""

    def __init__(self, tracer: TorchTracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _ESCAPES and args[0].is_floating_point() and self.tracer.value_of(args[0]).storage.from_inputs:
            self.tracer.escape(f"takes a tensor's .{name}()", "Use PyTorch's own operators throughout.")
        if name in _CONSTRUCTORS:
            for tensor in _tensors([arg for arg in (*args, *(kwargs or {}).values()) if isinstance(arg, list | tuple)]):
                self.tracer.read_number(self.tracer.value_of(tensor))
        elif name == "__float__" and (value := self.tracer.value_of(args[0])).storage.rounded:
            self.tracer.read_number(value)  # all that shows of torch.Tensor([total])
        if name == "__deepcopy__":  # PyTorch's own copies the storage
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        if func is torch.nn.functional.scaled_dot_product_attention:
            func = torch_rules.attention
        with ExitStack() as stack:
            for library in (torch.backends.cudnn, torch.backends.mkldnn) if name in _RECURRENT else ():
                stack.callback(setattr, library, "enabled", library.enabled)  # its fused form cannot be decomposed
                library.enabled = False
            return func(*args, **kwargs or {})


class _Operators(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, tracer: TorchTracer) -> None:
        super().__init__()
        self.tracer = tracer

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator spends seconds importing the compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self.tracer.dispatch(func, args, kwargs or {})


class TorchTracer(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self._operators = _Operators(weakref.proxy(self))  # a cycle would keep the tensors on their GPU
        self._values: dict[tuple[Any, ...], Value] = {}
        self._alive: dict[int, Any] = {}  # a tensor for each storage, so that no address is used twice
        self._captured: set[int] = set()  # storages of the user's own tensors, such as a module's parameters
        self._undo: list[Callable[[], Any]] = []
        self._names: dict[int, str] = {}

    def wrap(self, value: Any, name: str) -> Any:
        if not isinstance(value, torch.Tensor):
            return value.copy() if isinstance(value, np.ndarray) else value
        if value.layout != torch.strided:
            self.refuse(f"The input {name} is sparse. Give it as a dense tensor.")
        with torch.inference_mode(False):
            tensor = value.detach().clone()
        self._register(tensor, self.leaf(tensor, name, from_inputs=True))
        return tensor.requires_grad_(value.requires_grad)

    def result(self, returned: Any) -> tuple[Value, Any] | None:
        if not isinstance(returned, torch.Tensor):
            return None
        return self.value_of(returned), returned.detach()

    @staticmethod
    def conform(result: Any, value: Value) -> Any:
        """A later `view` may depend on the strides, and float64 kernels can choose others."""
        result = widen(result)
        if value.strides and result.stride() != value.strides and result.shape == value.shape:
            return result.new_empty_strided(value.shape, value.strides).copy_(result)
        return result

    def run(self, formula: Callable[..., Any], inputs: tuple[Any, ...] | dict[str, Any]) -> Any:
        if isinstance(formula, torch.nn.Module):
            self._names = {id(one): name for name, one in (*formula.named_parameters(), *formula.named_buffers())}
        try:
            with (
                torch.inference_mode(False),
                torch.enable_grad(),
                torch.autograd.set_multithreading_enabled(False),
                sdpa_kernel(SDPBackend.MATH),
                _Functions(self),
                self._operators,
            ):
                return call_formula(formula, inputs)
        finally:
            for undo in reversed(self._undo):
                undo()

    def _register(self, tensor: Any, value: Value) -> None:
        self._values[_key(tensor)] = value
        self._alive[_memory(tensor)] = tensor

    def value_of(self, tensor: Any, is_literal: bool = False) -> Value:
        if tensor.layout != torch.strided:
            self.refuse(f"The formula uses a sparse tensor{at(users_line())}. Use a dense one, or index_add.")
        if value := self._values.get(_key(tensor)):
            return value
        if _memory(tensor) in self._alive and _memory(tensor) not in self._captured:
            self.escape("reaches a tensor's memory by other means than operators", "Use PyTorch's own operators.")
        with torch.utils._python_dispatch._disable_current_modes():
            value = self.leaf(tensor.detach(), self._names.get(id(tensor), ""), from_inputs=not is_literal)
        self._register(tensor, value)
        if not is_literal:
            self._captured.add(_memory(tensor))
            if tensor.requires_grad and tensor.is_leaf:  # backward() must not add to the user's gradients
                self._undo.append(partial(setattr, tensor, "grad", tensor.grad))
                tensor.grad = None
        return value

    def dispatch(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        if name == "_local_scalar_dense":
            self.read_number(self.value_of(args[0]))
            return func(*args)
        if name == "lift_fresh":
            self.value_of(args[0], is_literal=True)
            return args[0]
        if name == "set_" and any(map(torch.is_storage, args)):
            self.escape("makes a tensor from a storage, as copy.copy and pickle do", "Use clone().")
        if name == "mean" and self.value_of(args[0]).storage.ragged:
            with self._operators:  # the count may differ between replays
                return args[0].sum(*args[1:], **kwargs) / torch.ones_like(args[0], dtype=torch.int64).sum(*args[1:])
        with self._operators:
            if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        if torch.Tag.nondeterministic_seeded in func.tags:
            remedy = "Call .eval() on a module with dropout, and pass random data in as an input."
            self.refuse(f"The formula is random: it calls {name}{at(users_line())}. {remedy}")
        if func._schema.is_mutable and (result := self._write(name, func, args, kwargs)) is not NotImplemented:
            return result
        if name in torch_rules.COMPOUND and func.namespace == "aten":
            with self._operators:
                if (result := torch_rules.COMPOUND[name](*args, **kwargs)) is not NotImplemented:
                    return result
        if rule := self._rule(name, func, args, kwargs):
            return self._record(name, rule, func, args, kwargs)
        if func in decomposition_table and any(is_inexact(dtype_name(one)) for one in _tensors(args)):
            with self._operators:
                if (result := decomposition_table[func](*args, **kwargs)) is not NotImplemented:
                    return result
        if func._schema.is_mutable:
            self.escape(f"calls {func}, which changes its arguments", "Use an operator that returns its result.")
        return self._record(
            name, Rule(Kind.FUNCTION if torch.Tag.pointwise in func.tags else Kind.UNKNOWN), func, args, kwargs
        )

    def _rule(self, name: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rule | None:
        if func is aten.view.dtype and args[0].is_floating_point():
            self.escape("reads the bits of a float", "Use arithmetic, or .to(), instead of view.")
        if name in ("_to_copy", "convert_element_type"):
            dtype = args[1] if len(args) > 1 else kwargs.get("dtype") or args[0].dtype
            return cast_rule(self.value_of(args[0]), str(dtype).removeprefix("torch."))
        if func.is_view:
            return _MOVE
        return torch_rules.rule_of(name, args, kwargs) if func.namespace in ("aten", "prims") else None

    def _write(self, name: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """An operator that works in place, as one that does not and a copy."""
        outs = [argument.name for argument in func._schema.arguments if argument.is_out]
        targets = [kwargs[out] for out in outs] or [args[0]]
        if name in _PLAIN_WRITES:
            return self._copy(name, func, args, kwargs)
        plain = _overload_like(func, name if outs else name.removesuffix("_"))
        if name == "_index_put_impl_":
            plain, args = aten.index_put.default, args[:4]
        if plain is None:
            return NotImplemented
        with self._operators:
            results = _tensors(plain(*args, **{key: value for key, value in kwargs.items() if key not in outs}))
        if torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)  # it then has the key of the view just recorded
        for target, result in zip(_tensors(targets), results, strict=True):
            if target.shape != result.shape:
                self.escape(f"lets {name} resize a tensor", "Use the operator's result instead of out=.")
            self._copy("copy_", aten.copy_.default, (target, result), {})
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _copy(self, name: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        target = args[0]
        written = self.value_of(target)
        if _memory(target) in self._captured:
            self._undo.append(partial(target.data.copy_, target.clone()))
        if name == "copy_" and isinstance(args[1], torch.Tensor) and args[1].dtype != target.dtype:
            args = (target, self.dispatch(aten._to_copy.default, (args[1],), {"dtype": target.dtype}))
        self.step(name, _MOVE, func, mapped(self._recorded, args), kwargs, [], written)
        return func(*args, **kwargs)

    def _recorded(self, arg: Any) -> Any:
        return self.value_of(arg) if isinstance(arg, torch.Tensor) else _wide_dtype(arg)

    def _record(self, name: str, rule: Rule, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operands = _tensors((args, kwargs))
        recorded, options = mapped(self._recorded, args), mapped(self._recorded, kwargs)
        result = _run_natively(name, rule, func, args, kwargs)
        results, call = _tensors(result), func
        if not results:
            return result
        if func is aten.view.dtype:
            recorded = (recorded[0], args[1])
        elif func is aten.div.Scalar and isinstance(args[1], int):
            recorded = (recorded[0], Count(args[1]))
        if "empty" in name:
            result.zero_()
            call = partial(_zeroed, func)
        if is_real(dtype_name(results[0])):
            if any(argument.name == "dtype" and argument.kwarg_only for argument in func._schema.arguments):
                options["dtype"] = torch.float64
            elif rule.kind in ELEMENTWISE and not all(one.is_floating_point() for one in operands):
                call = partial(_with_float64, func)
        viewed = {_memory(one): self.value_of(one) for one in operands}
        masks = name == "index" and any(one.dtype == torch.bool for one in operands[1:])
        pairs = [(one, viewed.get(_memory(one))) for one in results]
        values = self.step(
            name, rule, call, recorded, options, pairs, None, masks or name in torch_rules.SIZED_BY_VALUES
        )
        for (tensor, base), value in zip(pairs, values, strict=True):
            value.strides = () if base else tensor.stride()
            self._register(tensor, value)
        return result


def _zeroed(make: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return make(*args, **kwargs).zero_()


def _run_natively(name: str, rule: Rule, func: Any, args: Any, kwargs: Any) -> Any:
    """In the formula's own dtypes where PyTorch can, and else in float32."""
    sizes = {one.element_size() for one in _tensors(args) if one.is_floating_point()}
    if 1 in sizes and not func.is_view and name not in ("_to_copy", "clone"):
        result = func(*mapped(_in_float32, args), **kwargs)
        keeps_dtype = rule.kind is Kind.MOVE and sizes == {1} and "dtype" not in kwargs
        dtype = next(one.dtype for one in _tensors(args) if one.is_floating_point())
        return (
            result.to(dtype)
            if keeps_dtype and isinstance(result, torch.Tensor) and result.is_floating_point()
            else result
        )
    if sizes == {2} and name in ("mm", "bmm", "convolution") and args[0].is_cpu:  # many processors take minutes
        return func(*mapped(_in_float32, args)).to(args[0].dtype)
    return func(*args, **kwargs)
