"""A formula as the list of operations that it performed, which can be run again without its code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from ulpscope.gpu.checks.formula.arrays import Tensor, is_inexact
from ulpscope.gpu.formats import Array


class Kind(Enum):
    """How an operation rounds."""

    MOVE = auto()  # copies or selects values
    KINK = auto()  # selects by size, as relu does
    CAST = auto()  # to fewer bits
    ADD = auto()
    MULTIPLY = auto()
    FUNCTION = auto()  # division, and elementwise library functions
    SUM = auto()  # of one array's elements
    PRODUCT = auto()  # a sum of products: matmul, einsum or convolution
    CHAIN = auto()  # a product of one array's elements
    FOURIER = auto()  # and others that spread their error over all elements
    JUMP = auto()  # comparisons, floor and the like, which a tiny error can change by a whole step
    ORDER = auto()  # argmax, sort and the like
    UNKNOWN = auto()


EXACT = (Kind.MOVE, Kind.KINK, Kind.JUMP, Kind.ORDER)
ELEMENTWISE = (Kind.ADD, Kind.MULTIPLY, Kind.FUNCTION)
_WINDOWS = (
    "convolution", "convolution_backward", "convolve", "correlate", "pad", "constant_pad_nd", "sliding_window_view",
    "as_strided", "im2col", "unfold",
)  # fmt: skip


@dataclass(frozen=True)
class Rule:
    kind: Kind
    summed: tuple[int, ...] = ()  # the arguments that a sum is linear in
    terms: int = 0  # in each element of the result; 0 if they differ
    axes: tuple[tuple[int, int], ...] = ()  # argument and axis, for each axis that is summed over
    running: bool = False  # a cumulative sum
    # From the arguments on the host: each term's flat element of the result, and the terms.
    scatter: Callable[..., tuple[Array, Array]] | None = None


@dataclass(eq=False)
class Storage:
    """What is known, so far in the formula, about the memory of an array and its views."""

    from_inputs: bool
    rounded: bool  # it holds results of arithmetic
    precision: int  # bits that hold its values exactly
    ragged: bool = False  # its size depends on rounded values
    terms: int = 0  # where it holds a sum's totals
    whole: bool = False  # it holds whole numbers, as floor gives


@dataclass(eq=False)
class Value:
    shape: tuple[int, ...]
    dtype: str  # as the formula saw it
    storage: Storage
    strides: tuple[int, ...] = ()
    name: str = ""  # of an input


@dataclass(eq=False)
class Constant:
    value: float
    is_count: bool = False  # what a mean divides by
    sensitivity: float = 0.0  # its relative change, over that of the scalar inputs that it was worked out from


@dataclass(eq=False)
class Step:
    name: str
    rule: Rule
    call: Callable[..., Any]
    args: tuple[Any, ...]  # with a Value for each array, and a Constant for each number that is computed with
    kwargs: dict[str, Any]
    where: str  # file and line
    operands: dict[Value, Storage]  # with their storage as it was at this step
    results: list[Value] = field(default_factory=list)
    writes: Value | None = None
    whole: bool = False  # its results are whole numbers
    last: bool = False  # its result is only moved or cast on its way out
    wide: bool = False  # a kernel keeps its result in float32, although other steps' may be in 16 bits
    frees: list[Value] = field(default_factory=list)

    @property
    def exact_operands(self) -> bool:
        return not any(storage.rounded for storage in self.operands.values())

    @property
    def from_inputs(self) -> bool:
        return any(storage.from_inputs for storage in self.operands.values())

    @property
    def written(self) -> set[Storage]:
        return {value.storage for value in (*self.results, *filter(None, [self.writes]))}

    @property
    def ragged(self) -> bool:
        return any(value.storage.ragged for value in (*self.operands, *self.results))

    @property
    def is_float(self) -> bool:
        return any(is_inexact(value.dtype) for value in self.results)


def mapped(change: Callable[[Any], Any], nested: Any) -> Any:
    """Plain tuples, lists and dicts with `change` applied to everything else in them."""
    if isinstance(nested, dict):
        return {key: mapped(change, member) for key, member in nested.items()}
    if isinstance(nested, tuple | list):
        members = [mapped(change, member) for member in nested]
        return members if isinstance(nested, list) else tuple(members)
    return change(nested)


@dataclass(eq=False)
class Program:
    leaves: dict[Value, Tensor]  # inputs and captured arrays, with floats as float64
    steps: list[Step]
    outputs: dict[str, Value]
    native: dict[str, Tensor]  # the results in the formula's own dtypes
    conform: Callable[[Tensor, Value], Tensor]  # lays a result out as the later steps expect

    def __post_init__(self) -> None:
        """Drop the steps that no output needs, and work out when each value is used for the last time."""
        needed = set(self.outputs.values())
        live, computed_with, kept = {value.storage for value in needed}, set[Storage](), []
        for step in reversed(self.steps):
            if not (needed.intersection(step.results) or (step.writes and step.writes.storage in live)):
                continue
            step.last = not step.written & computed_with
            if step.rule.kind is Kind.ORDER and all(is_inexact(v.dtype) for v in step.results if v in needed):
                step.rule = Rule(Kind.MOVE)  # nobody reads the indices
            step.frees = [value for value in (*step.operands, *step.results) if value not in needed]
            needed.update(step.operands)
            live.update(value.storage for value in step.operands)
            if not (step.last and step.rule.kind in (Kind.MOVE, Kind.CAST, Kind.KINK)):
                computed_with.update(value.storage for value in step.operands)
            kept.append(step)
        self.steps = kept[::-1]
        self.leaves = {value: data for value, data in self.leaves.items() if value in needed}

    @property
    def convolves(self) -> bool:
        """A matrix product of padded or overlapping windows counts too."""
        return any(step.name in _WINDOWS for step in self.steps)

    @property
    def longest_recurrence(self) -> int:
        """The steps of a loop such as h = a[t] * h + b[t], or 0 if it has none of 16 or more."""
        lines = Counter(step.where for step in self.of_kind(Kind.MULTIPLY) if not step.exact_operands)
        return max((count for count in lines.values() if count >= 16), default=0)

    @property
    def constants(self) -> list[Constant]:
        return [arg for step in self.steps for arg in step.args if isinstance(arg, Constant)]

    def of_kind(self, *kinds: Kind) -> list[Step]:
        return [step for step in self.steps if step.rule.kind in kinds]
