"""What a trace found. It needs no PyTorch, so the window and recordings use it too."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ulpscope.gpu.analysis.verdict.requirements import Requirements
from ulpscope.gpu.formats import Array, quiet
from ulpscope.gpu.text import brief, counted, one_line

SCHEMA = 1
TRACE_RUNS, MOST_TRACE_RUNS = 3, 1000
BINS = 64  # of a step's flat positions, in the map


def step_name(number: int) -> str:
    """Of the output that an opened step is."""
    return f"step {number}"


def step_number(name: str) -> int | None:
    found = re.fullmatch("step ([0-9]{1,9})", name)
    return int(found[1]) if found else None


def module_title(path: str) -> str:
    """A Sequential's layers have only numbers, which would read as steps or figures."""
    return f"module {path}" if path[:1].isdigit() else path


@quiet
def pack_errors(errors: Array) -> str:
    """Two hexadecimal digits each: 0 for none, 255 for not finite, and between them a tenth of a decade a step."""
    levels = np.where(np.isfinite(errors), np.rint(10 * np.log10(errors) + 200).clip(1, 254), 255)
    return np.where(errors == 0, 0, levels).astype(np.uint8).tobytes().hex()


def unpack_errors(text: str) -> Array:
    levels = np.frombuffer(bytes.fromhex(text), np.uint8)
    return np.where(levels == 255, np.inf, (levels > 0) * 10 ** (levels / 10 - 20))


def percent(error: float | None) -> str:
    if error is None:
        return "not finite"
    return f"{brief(100 * error, 2 + (error >= 0.995))}%" if 1e-4 <= error < 9.99 else brief(error, 2)


@dataclass(frozen=True)
class StepFinding:
    kind: str
    strength: str  # "shown" is proved from the evidence; "consistent" fits it
    elements: int
    message: str


@dataclass
class Step:
    module: str
    operator: str | None  # None for a step that is a whole module
    source: str
    shape: list[int]
    dtype: str
    differs: bool
    error: float | None  # relative RMS, with what it inherited; None if not finite
    own_error: float | None  # likewise, from its own inputs; None if that is not finite or not known
    fault: bool | None
    findings: list[StepFinding] = field(default_factory=list)
    backward: bool = False
    by_position: str = ""  # `error` in equal stretches of its elements, as `pack_errors` writes it

    @property
    def title(self) -> str:
        name = " in ".join(filter(None, (self.operator, module_title(self.module))))
        return f"{name or 'top-level code'}{' (backward)' * self.backward}"

    @property
    def place(self) -> str:
        return f"{self.title}, {self.source}" if self.source else self.title

    @property
    def figures(self) -> str:
        if not self.differs:
            return f"{self.dtype}{self.shape}, identical"
        own = "" if self.own_error is None else f", own error {percent(self.own_error)}"
        return f"{self.dtype}{self.shape}, error {'in a few elements' if self.error == 0 else percent(self.error)}{own}"


@dataclass(repr=False)
class TraceReport(Requirements):
    function: str
    against: str | None
    runs: int  # traced calls of the function that were compared
    device: str
    fault: bool | None
    first_difference: int | None  # indices into steps
    first_fault: int | None
    first_non_finite: int | None
    identical: bool  # every step, and every result, traced or not
    tracing_changes_result: bool
    headline: str
    details: list[str]
    notes: list[str]
    steps: list[Step]
    schema: int = SCHEMA

    def __post_init__(self) -> None:
        """It may have come from a file, or from another computer."""
        named = self.first_difference, self.first_fault, self.first_non_finite, 0
        if not all(at is None or 0 <= at < len(self.steps) for at in named):
            raise ValueError("a trace names a step that it lacks")
        if not all(re.fullmatch(f"([0-9a-f]{{{2 * BINS}}})?", step.by_position) for step in self.steps):
            raise ValueError("a step has errors at impossible positions")

    @property
    def main_step(self) -> int:
        """The step most worth opening."""
        undecided = next((at for at, step in enumerate(self.steps) if step.fault is None), None)
        causes = (self.first_non_finite, undecided) if self.fault is None else ()
        return next(at for at in (self.first_fault, *causes, self.first_difference, 0) if at is not None)

    def to_dict(self, positions: bool = False) -> dict[str, Any]:
        """As `--json` prints it."""
        fields: dict[str, Any] = {"schema": self.schema} | asdict(self)
        for step in () if positions else fields["steps"]:
            del step["by_position"]
        return fields

    def _why_unmet(self, requirement: str) -> str | None:
        if requirement == "correct" and not self.against:
            return "There is no trusted side to compare with."
        met = self.fault is False if requirement == "no-fault" else self.identical
        return None if met else one_line(self.headline)

    def lines(self) -> list[str]:
        """At most nine."""
        sides = f"{self.function} against {self.against}" if self.against else f"{self.function}, {self.runs} calls"
        differing = sum(step.differs for step in self.steps)
        heading = f"{sides}, on {self.device}: {counted(len(self.steps), 'step')}, {differing:,} differing"
        return [one_line(line) for line in (heading, self.headline, *self.details[:4], *self.notes)][:9]

    def __repr__(self) -> str:
        return "\n".join(self.lines())
