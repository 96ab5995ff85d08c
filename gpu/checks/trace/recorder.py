"""Records the operators of one call on a tape, through a TorchDispatchMode."""

import weakref
from typing import Any, Protocol

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ulpscope.gpu.checks.trace.fingerprint import (
    Fingerprint,
    Fingerprinter,
    Shape,
    Tensor,
    common_shape,
    corner,
)
from ulpscope.gpu.checks.trace.places import Places
from ulpscope.gpu.checks.trace.tape import (
    OUTSIDE,
    Call,
    Key,
    Kind,
    Memory,
    Op,
    Operator,
    Result,
    Source,
    Tape,
    Value,
    describe,
)
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.arrays import walk

MOST_OPERATORS = 50_000
_SCALARS = {int, float, bool, type(None)}
_SEQUENCES = (list, tuple)
_VIEWS_SEEN: set[int] = set()
_ZEROS = {"aten.zeros", "aten.zeros_like", "aten.new_zeros"}
_has_storage = torch._C._has_storage
_PLAIN = (torch.Tensor, torch.nn.Parameter)

# The tapes' states of the storages that they hold, by storage. Before an operator changes one, they get a copy.
Held = dict[int, list[Memory]]


class Watcher(Protocol):
    """Sees a call's tensors as they are made."""

    def wants(self, key: Key) -> bool: ...
    def see(self, key: Key, tensor: Tensor, operands: list[Tensor]) -> None: ...


def unnested(tensor: Tensor) -> Tensor:
    """A nested tensor, as TransformerEncoder makes of a padded batch, goes by its packed values."""
    return tensor.detach().values() if tensor.is_nested and type(tensor) is torch.Tensor else tensor


def _draws(func: Any, args: Any, kwargs: Any) -> bool:
    """Attention and recurrent layers are tagged as random, but are so only with dropout."""
    for at, argument in enumerate(func._schema.arguments):
        if argument.name in ("dropout_p", "dropout", "train"):  # noqa: SIM102
            if (args[at] if at < len(args) else kwargs.get(argument.name, 0)) == 0:
                return False
    return True


def _written(operator: Operator, args: Any, kwargs: Any) -> list[Tensor]:
    changed = [args[at] if at < len(args) else kwargs.get(name) for at, name in operator.written]
    return list(walk(changed, torch.Tensor))


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """With a watcher it takes no fingerprints. `guide` has the other side's shapes, to which results are cropped."""

    def __init__(
        self, held: Held, taker: Fingerprinter, guide: dict[Key, Shape], watcher: Watcher | None = None
    ) -> None:
        super().__init__()
        self.tape = Tape()
        self.places = Places(self.tape.calls[0])
        self._held, self._guide, self._watcher = held, guide, watcher
        self._states: dict[int, tuple[Any, Memory]] = {}
        self._counts: dict[Key, int] = {}
        self._fingerprints: dict[Key, Fingerprint] = {}
        self.taker = taker
        self._time = 0
        self._latest: Result | None = None  # that got a fingerprint of the whole tensor

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # compiled code runs with this mode off, and importing Dynamo takes seconds

    def memory(self, tensor: Tensor, written: Memory | None = None) -> Memory | None:
        """Its storage's present state, which becomes `written` if that is given. None if it has no plain storage."""
        if type(tensor) not in _PLAIN and type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return None
        if not _has_storage(tensor) or tensor.is_nested:
            return None
        storage = tensor.untyped_storage()
        known = self._states.get(address := storage._cdata)
        if known and known[0]() is storage:
            if not written:
                return known[1]
            if written.writer and any(value.memory is known[1] for value in written.writer.inputs):
                written.before, known[1].overwritten = known[1], True
        elif tensor.is_meta or tensor.is_quantized:
            return None
        memory = written or self.hold(Memory(), storage)
        self._states[address] = weakref.ref(storage), memory
        return memory

    def value(self, tensor: Tensor, written: Memory | None = None) -> Value | None:
        if not (memory := self.memory(tensor, written)):
            return None
        return Value(memory, tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype)

    def hold(self, memory: Memory, storage: Any) -> Memory:
        memory.held, memory.allocated, memory.zeroed = storage, None, False
        if not self._watcher:  # whose tape is thrown away
            self._held.setdefault(storage._cdata, []).append(memory)
        return memory

    def read(self, tensor: Tensor) -> Value | None:
        """If no operator has written it, or its zeros have gone, a kernel that PyTorch does not know of has."""
        value = self.value(tensor)
        if not value or not ((memory := value.memory).allocated or memory.zeroed) or not tensor.numel():
            return value
        memory.zeroed = False
        if memory.writer and not tensor.any():
            return value
        place = (memory.writer.call, memory.writer.source) if memory.writer else memory.allocated
        assert place
        call, source = place
        self.add(Op(OUTSIDE, "opaque", call, self.places.now()[1], source), [tensor])
        return self.value(tensor)

    def notice_change(self, tensor: Tensor, source: Source) -> None:
        """For the result of a module that ran no operator, but may have run a kernel in place."""
        value = self.value(tensor)
        if value and (known := self._fingerprints.get((value.origin, value.offset, value.dtype, tensor.numel()))):
            now = self.taker.take(tensor)
            self.taker.download()
            if tensor.is_contiguous() and value.memory.held is None and not now.equals(known):
                self.add(Op(OUTSIDE, "opaque", self.places.call, False, source, inputs=[value]), [tensor])

    def note(self, result: Result, tensor: Tensor, operands: list[Tensor], fingerprint: bool = True) -> None:
        result.time = self._time = self._time + 1
        if self._watcher:
            if self._watcher.wants(result.key):
                self._watcher.see(result.key, tensor, operands)
            return
        value, other = result.value, self._guide.get(result.key) if self._guide else None
        cropped = other is not None and other != value.shape and len(other) == len(value.shape)
        result.compared = common_shape(value.shape, other) if other and cropped else value.shape
        if not fingerprint or 0 in value.shape:
            return
        part = corner(tensor, result.compared) if cropped else tensor
        layout = part.numel() if part.is_contiguous() else (result.compared, value.strides)
        key = value.memory, value.offset, value.dtype, layout
        if not (taken := self._fingerprints.get(key)):
            taken = self._fingerprints[key] = self.taker.take(part)
        result.fingerprint, self._latest = taken, None if self._guide else result

    def boundary(self, key: Key, tensor: Tensor, maker: Call, source: Source, backward: bool) -> None:
        """Note a tensor that passes into or out of a module. Mostly it is the one that was noted last."""
        if (same := self._latest) and self.value(tensor) == same.value and not same.value.memory.zeroed:
            self._time += 1
            passed = Result(key, same.value, self._time, maker, source, backward, None, same.fingerprint, same.compared)
            self.tape.boundaries.append(passed)
            return
        with torch._C._DisableTorchDispatch():
            tensor = unnested(tensor)
            value = self.value(tensor) if key[1] == "in" else self.read(tensor)
            if value and not value.memory.allocated:
                self.tape.boundaries.append(result := Result(key, value, 0, maker, source, backward))
                self.note(result, tensor, [])

    def add(self, op: Op, outputs: list[Tensor], operands: list[Tensor] | None = None, wanted: int = -1) -> None:
        """Only the first `wanted` outputs get a fingerprint, or all."""
        if len(self.tape.ops) >= MOST_OPERATORS:
            raise InputError(f"A trace takes at most {MOST_OPERATORS:,} operators. Trace a shorter part of the work.")
        self.tape.ops.append(op)
        key = self._key(op)
        self._counts[key[:-1]] = key[-1] + 1
        for position, tensor in enumerate(outputs):
            if value := self.value(tensor, Memory(op, zeroed=op.name in _ZEROS)):
                op.on_gpu = tensor.is_cuda
                op.results.append(Result((*key, position), value, 0, op.call, op.source, op.backward, op))
                self.note(op.results[-1], tensor, operands or [], wanted < 0 or position < wanted)

    def _key(self, op: Op) -> Key:
        stem = op.call.key, op.backward, op.name
        return *stem, self._counts.get(stem, 0)

    def _keep_before_writing(self, tensor: Tensor) -> None:
        if _has_storage(tensor) and (memories := self._held.pop(tensor.untyped_storage()._cdata, None)):
            copy = tensor.untyped_storage().clone()
            for memory in memories:
                memory.held = copy

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if id(func) in _VIEWS_SEEN:  # most calls, so they take the shortest way
            return func._op(*args, **kwargs) if kwargs else func._op(*args)
        operator, kwargs = describe(func), kwargs or {}
        if operator.kind == "view":
            output = func(*args, **kwargs)
            if func is not torch.ops.aten.lift_fresh.default:
                _VIEWS_SEEN.add(id(func))
            elif self.tape.ops and not output.untyped_storage().resizable():
                self.add(Op(OUTSIDE, "opaque", *self.places.now()), [output])  # from NumPy
            return output
        if operator.kind == "composite":
            with self:
                return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        if operator.kind == "empty":
            self.value(output := func(*args, **kwargs), Memory(allocated=self.places.now()[::2]))
            return output
        return self._run(func, operator, args, kwargs)

    def _arguments(self, op: Op, items: Any, unread: Any, operands: list[Tensor]) -> list[Any]:
        """With a Value for each tensor, which is also added to the operator's inputs and to `operands`."""
        recorded = []
        for item in items:
            if type(item) in _SCALARS:
                pass
            elif isinstance(item, _SEQUENCES):
                item = self._arguments(op, item, unread, operands)
            elif isinstance(item, torch.Tensor):
                if item.is_nested:
                    op.kind, item = "opaque", unnested(item)
                value = self.value(item) if unread and any(item is it for it in unread) else self.read(item)
                if value:
                    op.inputs.append(value)
                    operands.append(item)
                else:
                    op.kind = "opaque"
                item = value
            recorded.append(item)
        return recorded

    def _run(self, func: Any, operator: Operator, args: Any, kwargs: Any) -> Any:
        op = Op(operator.name, operator.kind, *self.places.now(), operator.plain_form or func)
        written = _written(operator, args, kwargs) if operator.written else []
        operands: list[Tensor] = []
        unread = written if operator.reads_values else args[:1]
        op.args = self._arguments(op, args, unread, operands)
        op.kwargs = kwargs and dict(zip(kwargs, self._arguments(op, kwargs.values(), unread, operands), strict=True))
        for tensor in written:
            self._keep_before_writing(tensor)
        if written and self._watcher and self._watcher.wants((*self._key(op), 0)):
            operands = [it.clone() if any(it is tensor for tensor in written) else it for it in operands]
        output = func._op(*args, **kwargs)
        if isinstance(output, float):
            self.tape.reads_scalars.add(op.call)
        outputs = [output] if isinstance(output, torch.Tensor) else list(walk(output, torch.Tensor)) or written
        if operator.plain_form:
            del outputs[len(op.func._schema.returns) :]
        if outputs:
            if outputs[0].is_nested:
                op.kind, outputs = "opaque", list(map(unnested, outputs))
            op.kind, wanted = _refine(op, operator, outputs[0], args, kwargs)
            self.add(op, outputs, operands, wanted)
        return output


def _refine(op: Op, operator: Operator, output: Tensor, args: Any, kwargs: Any) -> tuple[Kind, int]:
    """Its kind, now that the dtypes are known, and how many of its outputs need a fingerprint."""
    if operator.tf32_switch and output.is_cuda and output.dtype == torch.float32:
        op.tf32 = operator.tf32_switch.fp32_precision == "tf32"
    if op.kind == "copy":
        old, new = op.inputs[0].dtype, output.dtype
        if old == new or (old.is_floating_point and new.is_floating_point):
            return "copy", int(old != new and torch.finfo(new).max < 1e5)  # a cast that may overflow
        return "compute", -1
    kind = "compute" if op.kind == "random" and not _draws(op.func, args, kwargs) else op.kind
    return kind, 1 if operator.one_result else -1
