"""The record of one call: its operators, its module calls, and which memory each read and wrote.

Views are not recorded. A tensor is a shape, strides and an offset into one state of a storage.
"""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from ulpscope.gpu.checks.trace.fingerprint import Fingerprint, Shape

Key = tuple[Any, ...]  # names a call or a result, alike in every run of a function
Source = tuple[str, int]
Kind = Literal["view", "empty", "composite", "copy", "compute", "random", "opaque"]

OUTSIDE = "code outside PyTorch"
_VIEWS = {"_unsafe_view", "_reshape_alias", "unsafe_split", "unsafe_split_with_sizes"}
_VIEWS |= {"record_stream", "is_pinned", "is_same_size"}  # these write nothing either
_EMPTY = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
# Their further results are statistics or scratch for the backward pass, and may be unwritten.
_ONE_RESULT = ("_norm", "attention", "nll_loss", "max_pool", "_rnn", "log_sigmoid", "embedding_bag", "ctc_loss")
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "addbmm", "_addmm_activation"}


@dataclass(frozen=True)
class Operator:
    """What the tracer needs to know of an overload."""

    name: str  # as in "aten.addmm"
    kind: Kind
    written: tuple[tuple[int, str], ...]  # the positions and names of the arguments that it changes
    one_result: bool
    reads_values: bool
    tf32_switch: Any  # the torch.backends namespace that can let it use TF32
    plain_form: Any  # an overload with the same arguments and meaning, which every dtype and device has


def _is_composite(name: str) -> bool:
    def has(key: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, key))

    own = "CPU", "CUDA", "CompositeExplicitAutograd"
    return torch._C._dispatch_has_kernel(name) and has("CompositeImplicitAutograd") and not any(map(has, own))


@cache
def describe(func: Any) -> Operator:
    space, short = func.namespace, func.overloadpacket.__name__
    kind: Kind = "compute"
    if _is_composite(func.name()):
        kind = "composite"  # under inference_mode these arrive whole
    elif func.is_view or short in _VIEWS or torch.Tag.inplace_view in func.tags or space in ("prim", "profiler"):
        kind = "view"
    elif space != "aten":
        kind = "opaque"
    elif short in _EMPTY:
        kind = "empty"
    elif short in ("_to_copy", "clone"):
        kind = "copy"
    elif torch.Tag.nondeterministic_seeded in func.tags:
        kind = "random"
    arguments = enumerate(func._schema.arguments)
    written = tuple((at, it.name) for at, it in arguments if it.alias_info and it.alias_info.is_write)
    one_result = "backward" not in short and any(part in short for part in _ONE_RESULT)
    reads_values = not (short.endswith("_like") or short.startswith("new_"))
    switch = torch.backends.cudnn.conv if "convolution" in short else None
    switch = torch.backends.cuda.matmul if short in _PRODUCTS else switch
    plain_form = torch.ops.aten.native_batch_norm.default if func is torch.ops.aten.cudnn_batch_norm.default else None
    return Operator(f"{space}.{short}", kind, written, one_result, reads_values, switch, plain_form)


@dataclass(eq=False, slots=True)
class Call:
    """One call of a module, or of the traced function itself."""

    root: int  # counts the outermost modules; -1 for the function
    path: str
    nth: int
    parent: "Call | None"
    class_name: str = ""
    source: Source = ("", 0)
    training: bool = False

    key: Key = field(init=False)

    def __post_init__(self) -> None:
        self.key = self.root, self.path, self.nth


@dataclass(eq=False, slots=True)
class Memory:
    """One state of a storage. Writing in place makes a new one."""

    writer: "Op | None" = None
    before: "Memory | None" = None  # the state that was written over
    held: Any = None  # the storage itself, for weights and for whatever the call did not compute
    name: str = ""  # of a parameter or buffer
    allocated: tuple[Call, Source] | None = None  # by torch.empty, and not yet written
    zeroed: bool = False  # and not yet read
    overwritten: bool = False


class Value(NamedTuple):
    memory: Memory
    shape: Shape
    strides: Shape
    offset: int
    dtype: Any

    @property
    def geometry(self) -> tuple[Shape, Shape, int]:
        """An axis of one element may have any stride."""
        return self.shape, tuple(s * (n > 1) for n, s in zip(self.shape, self.strides, strict=True)), self.offset

    @property
    def origin(self) -> Memory:
        """Its memory before any casts and copies."""
        memory = self.memory
        while memory.held is None and memory.writer and memory.writer.kind == "copy":
            memory = memory.writer.inputs[0].memory
        return memory

    def tensor(self) -> Any:
        """Of held memory."""
        storage = self.memory.held
        return torch.empty(0, dtype=self.dtype, device=storage.device).set_(
            storage, self.offset, self.shape, self.strides
        )


@dataclass(eq=False, slots=True)
class Op:
    name: str
    kind: Kind
    call: Call
    backward: bool
    source: Source
    func: Any = None
    args: Any = ()  # with a Value for each tensor
    kwargs: Any = None
    inputs: list[Value] = field(default_factory=list)
    results: "list[Result]" = field(default_factory=list)
    tf32: bool = False
    on_gpu: bool = False


@dataclass(eq=False, slots=True)
class Result:
    """A tensor that an operator made, or that passed into or out of a module."""

    key: Key
    value: Value
    time: int
    call: Call  # whose code made it
    source: Source
    backward: bool
    op: Op | None = None
    fingerprint: Fingerprint | None = None
    compared: Shape = ()  # the corner of it that the fingerprint covers


@dataclass(eq=False)
class Root:
    """An outermost module."""

    class_name: str
    size: int = 0  # of its parameters, in elements
    modules: dict[str, Any] = field(default_factory=dict)  # by path


@dataclass(eq=False)
class Tape:
    calls: list[Call] = field(default_factory=lambda: [Call(-1, "", 0, None)])
    roots: list[Root] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    boundaries: list[Result] = field(default_factory=list)  # keyed by (call's key, "in", "out" or "grad ...", slot)
    weights: list[Memory] = field(default_factory=list)
    weight_dtypes: set[Any] = field(default_factory=set)
    reads_scalars: set[Call] = field(default_factory=set)  # these took a float from a tensor, as .item() does
    returned: list[Fingerprint] = field(default_factory=list)

    def module_name(self, call: Call) -> str:
        """Its path in the largest model. Any other model goes by its class."""
        if call.root < 0 or call.root == max(range(len(self.roots)), key=lambda root: self.roots[root].size):
            return call.path
        name = self.roots[call.root].class_name
        alike = [root for root, other in enumerate(self.roots) if other.class_name == name]
        return f"{name}{f'[{alike.index(call.root)}]' * (len(alike) > 1)}.{call.path}".rstrip(".")

    def setup(self) -> set[Op]:
        """The operators that only make or load weights, when the function builds its own model."""
        makers = _ancestors([memory.writer for memory in self.weights if memory.writer], through_held=True)
        if not makers:
            return makers
        used = [it.value.memory for it in self.boundaries] + [
            value.memory for op in self.ops if op.call.root >= 0 for value in op.inputs
        ]
        return makers - _ancestors([memory.writer for memory in used if memory.writer and memory.held is None])


def _ancestors(ops: list[Op], through_held: bool = False) -> set[Op]:
    found: set[Op] = set()
    while ops:
        if (op := ops.pop()) not in found:
            found.add(op)
            memories = (value.memory for value in op.inputs)
            ops += [memory.writer for memory in memories if memory.writer and (through_held or memory.held is None)]
    return found


def source_text(source: Source) -> str:
    return f"{Path(source[0]).name}:{source[1]}" if source[0] else ""
