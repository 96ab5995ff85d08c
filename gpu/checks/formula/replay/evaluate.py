"""The loop that runs a Program, with an optional edit."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import Tensor
from ulpscope.gpu.checks.formula.program import Constant, Kind, Program, Step, Value, mapped
from ulpscope.gpu.checks.formula.replay.widths import mark_wide_steps
from ulpscope.gpu.checks.formula.tracing.recorder import at
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.arrays import walk
from ulpscope.gpu.progress import Progress, Work, raise_if_cancelled

_PAUSE = 0.03  # seconds between reports of progress within one evaluation


class EvaluationError(InputError):
    """An operation failed in float64."""


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to the formula."""

    constants: Mapping[Constant, float] = field(default_factory=dict)
    # For a sum: which argument holds its terms, and how often each is counted, to broadcast against it.
    counts: Mapping[Step, tuple[int, Array]] = field(default_factory=dict)
    calls: Mapping[Step, Callable[..., Tensor]] = field(default_factory=dict)
    changes: Mapping[Value, Callable[[Tensor], Tensor]] = field(default_factory=dict)


UNEDITED = Edit()


class Exact:
    """Computes each step in float64. Subclasses add the errors of other arithmetic."""

    def constant(self, step: Step, value: float) -> float:
        return value

    def compute(self, step: Step, args: list[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        return [result for result in walk(step.call(*args, **kwargs)) if arrays.is_array(result)]


class Evaluator:
    def __init__(self, program: Program) -> None:
        self.program = program
        mark_wide_steps(program)
        self._written = {step.writes.storage for step in program.steps if step.writes}
        self._index_ranges: dict[Value, tuple[int, int]] = {}
        self._outputs = {value.storage for value in program.outputs.values()}

    def run(self, method: Exact, progress: Progress, edit: Edit = UNEDITED) -> Work[dict[str, Tensor]]:
        """The first run must be the truth, unedited."""
        values = {
            leaf: arrays.copy(data) if leaf.storage in self._written else data
            for leaf, data in self.program.leaves.items()
        }
        for leaf in edit.changes.keys() & values.keys():
            values[leaf] = self.program.conform(edit.changes[leaf](values[leaf]), leaf)
        reported = time.monotonic()
        for step in self.program.steps:
            try:
                self._step(step, values, method, edit)
            except (RuntimeError, TypeError, ValueError, IndexError, ArithmeticError) as error:
                if "out of memory" in str(error) or "can't allocate" in str(error):
                    raise MemoryError from error
                said = str(error).strip().partition("\n")[0]
                raise EvaluationError(f"The formula's {step.name}{at(step.where)} fails in float64: {said}") from error
            if time.monotonic() > reported + _PAUSE:
                raise_if_cancelled()
                yield progress
                reported = time.monotonic()
        raise_if_cancelled()
        yield progress
        return {name: values[value] for name, value in self.program.outputs.items()}

    def _step(self, step: Step, values: dict[Value, Tensor], method: Exact, edit: Edit) -> None:
        def given(arg: Any) -> Any:
            if isinstance(arg, Constant):
                number = edit.constants.get(arg, arg.value)
                return number if arg.is_count else method.constant(step, number)
            return values[arg] if isinstance(arg, Value) else arg

        args = list(mapped(given, step.args))
        if step in edit.counts:
            position, counts = edit.counts[step]
            counts = arrays.beside(counts, terms := args[position])
            args[position] = arrays.module_of(terms).where(counts > 0, terms * counts, 0)
        performed = replace(step, call=edit.calls[step]) if step in edit.calls else step
        results = method.compute(performed, args, mapped(given, step.kwargs))
        for value, result in zip(step.results, results, strict=False):
            jumps = step.rule.kind is Kind.JUMP or (step.name == "where" and value.storage.rounded)
            if jumps and value.dtype in ("int32", "int64") and value.storage not in self._outputs:
                result = self._within_range(value, result)
            values[value] = self.program.conform(
                edit.changes[value](result) if value in edit.changes else result, value
            )
        for value in step.frees:
            del values[value]

    def _within_range(self, value: Value, indices: Tensor) -> Tensor:
        """Noise must not push a computed index out of bounds, which on a GPU would end the process's context."""
        if not arrays.size_of(indices):
            return indices
        if value not in self._index_ranges:
            self._index_ranges[value] = int(indices.min()), int(indices.max())
        return indices.clip(*self._index_ranges[value])
