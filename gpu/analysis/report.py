"""The report that the window, the command line and the API share. Its fields are the JSON keys."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from ulpscope.gpu.analysis.findings import Finding, repeats
from ulpscope.gpu.words import brief, counted

SCHEMA = 1
REQUIREMENTS = ("repeatable", "correct", "no-fault")


@dataclass(frozen=True)
class OutputReport:
    shape: tuple[int, ...]
    dtype: str
    runs: int
    varying: int
    wrong: int | None
    first_wrong: int | None
    worst_wrong: int | None
    max_abs_error: float | None  # None also when it is infinite or NaN
    max_ulps: float | None
    non_finite: int
    guaranteed_loops: int | None
    missing_adds: int | None  # None until the adds have been counted
    fault: bool | None
    headline: str
    findings: tuple[Finding, ...]

    @property
    def correct(self) -> bool:
        overflowed = any(finding.kind == "overflow" for finding in self.findings)
        return self.wrong == 0 and self.fault is not True and not overflowed

    def lines(self) -> list[str]:
        right = "unknown"
        if self.wrong:
            right = f"no, {self.wrong:,} wrong, from element {self.first_wrong}"
            if self.max_abs_error and self.max_ulps:
                right += f"; worst error {brief(self.max_abs_error)}, worst {brief(self.max_ulps)} ULP"
        elif self.wrong == 0:
            right = "yes" if self.correct else "no"
        steady = "no, " if self.varying else "" if self.runs > 1 else "unknown, "
        lines = [self.headline, f"Repeats: {steady}{repeats(self.runs, self.varying)}", f"Right:   {right}"]
        if self.missing_adds is not None:
            lines.append(f"Counted: {counted(self.missing_adds, 'add')} missing")
        return lines + [f"[{item.kind}, {item.strength}] {item.message}" for item in self.findings]


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where results came from."""

    schema: int = SCHEMA
    backend: str
    device: str
    simulated: bool  # the order of the adds was modelled on the CPU, and the results may depend on it
    backend_reason: str | None = None
    experiment: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.device}, simulated order" if self.simulated else self.device

    def to_dict(self) -> dict[str, Any]:
        result: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return result

    def heading(self) -> list[str]:
        settings = {**self.experiment, **self.experiment.get("settings", {})}
        named = ", ".join(
            f"{key} {value:,}" if isinstance(value, int) else f"{key} {value}"
            for key, value in settings.items()
            if key not in ("workload", "settings") and value is not None
        )
        lines = [f"{settings['workload']}: {named}"] if named else []
        return [*lines, f"On {self.label}. {self.backend_reason or ''}".rstrip()]


@dataclass(frozen=True, kw_only=True)
class Report(Origin):
    fault: bool | None
    outputs: dict[str, OutputReport]
    notes: tuple[str, ...] = ()
    details: dict[str, int | None] = field(default_factory=dict)

    def unmet(self, requirement: str) -> str | None:
        """Why a requirement is not shown to hold, or None if it is."""
        for name, output in self.outputs.items():
            if requirement == "repeatable" and (output.varying or output.runs < 2):
                return f"{name}: {repeats(output.runs, output.varying)}"
            if (requirement == "correct" and not output.correct) or (
                requirement == "no-fault" and output.fault is not False
            ):
                return f"{name}: {output.headline}"
        return None

    def __str__(self) -> str:
        lines = [*self.heading(), *self.notes]
        for name, output in self.outputs.items():
            shape = " x ".join(map(str, output.shape)) or "scalar"
            lines += ["", f"{name} ({shape}, {output.dtype})", *(f"  {line}" for line in output.lines())]
        verdict = {True: "yes, no correct execution explains this", False: "no", None: "cannot tell"}
        return "\n".join([*lines, "", f"Fault: {verdict[self.fault]}"])


@dataclass(frozen=True)
class Threshold:
    """The earliest of each kind over all elements."""

    guaranteed_loops: int | None
    guaranteed_reason: str | None  # why that is None
    first_loss_loops: int | None
    element: int | None
    scanned_loops: int | None  # None where nothing can be lost, so nothing was scanned
    tolerance_ulps: float
    stall_loops: int | None
    stall_element: int | None
    overflow_loops: int | None
    overflow_element: int | None

    def lines(self) -> list[str]:
        def seen(loops: int | None, element: int | None) -> str:
            if loops is None:
                return "never" if self.scanned_loops is None else f"none up to {counted(self.scanned_loops, 'loop')}"
            return f"at {counted(loops, 'loop')}, element {element}"

        proved = self.guaranteed_reason or f"{counted(self.guaranteed_loops or 0, 'loop')}, in any order (proved)"
        lines = [
            f"Guaranteed: {proved}",
            f"First loss: {seen(self.first_loss_loops, self.element)} (beyond {brief(self.tolerance_ulps)} ULP)",
            f"Stall:      {seen(self.stall_loops, self.stall_element)}",
        ]
        if self.overflow_loops or self.scanned_loops:
            lines.append(f"Overflow:   {seen(self.overflow_loops, self.overflow_element)}")
        if self.guaranteed_loops:
            lines.append("The scan skipped the exact part: each element started from its own guaranteed loops.")
        return lines


@dataclass(frozen=True, kw_only=True)
class ThresholdReport(Origin):
    output: str
    threshold: Threshold

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        return {**fields.pop("threshold"), **fields}

    def __str__(self) -> str:
        return "\n".join([*self.heading(), "", *self.threshold.lines()])
