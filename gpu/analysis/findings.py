"""The words for each cause, written once for the window, the command line and the API."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from ulpscope.gpu.formats import Array
from ulpscope.gpu.words import counted


@dataclass(frozen=True)
class Finding:
    kind: str
    strength: str  # "shown" is proved from the evidence; "consistent" fits it
    elements: int
    message: str


@dataclass(frozen=True)
class _Words:
    kind: str
    fault: bool | None
    title: str
    seen: str  # follows "12 of 784 elements"; (a|b) is singular or plural
    advice: str
    strength: str = "shown"


class Cause(Enum):
    """In order of importance: the first one found gives the headline."""

    UNWRITTEN = _Words(
        "unwritten", True, "A bug, never written", "kept whatever the buffer was filled with",
        "Check the length, the grid size and the bounds test that the kernel gets.",
    )  # fmt: skip
    NOT_RESET = _Words(
        "not-reset", True, "A bug, not reset", "(follows|follow) what the previous run left behind",
        "Run k is about k times run 1. Clear the accumulator or counter before every run.",
    )  # fmt: skip
    MISPLACED = _Words(
        "lost-updates", True, "A bug, entries missing or doubled", "(holds|hold) no survivor, or one already placed",
        "Look for a counter that is not atomic, or that is read before a barrier.",
    )  # fmt: skip
    LOST_UPDATES = _Words(
        "lost-updates", True, "A bug, lost updates", "(has|have) a value that no order of correct adding gives",
        "Look for a += that is not atomic, a missing barrier or a wrong index.",
    )  # fmt: skip
    MISSING_ADDS = _Words(
        "lost-updates", True, "A bug, lost updates", "came up short when the adds were counted as integers",
        "Look for a += that is not atomic, or a missing barrier.",
    )  # fmt: skip
    IMPOSSIBLE = _Words(
        "unexplained", True, "A bug", "(holds|hold) a value that cannot come from adding the terms",
        "Neither rounding nor overflow can do this. Check what else writes there, and the buffer's first value.",
    )  # fmt: skip
    UNEXPLAINED = _Words(
        "unexplained", None, "Cannot tell", "(is|are) off by far more than replays are, yet within the worst case",
        "A run with every term set to 1 would decide whether adds are lost.", "consistent",
    )  # fmt: skip
    OVERFLOW = _Words(
        "overflow", False, "Overflow", "left the accumulator's range",
        "The adds themselves are not at fault. Scale the terms down, or use a wider dtype or accumulator.",
    )  # fmt: skip
    STALLED = _Words(
        "stalled", False, "Stalled", "stopped growing, since every term now rounds away",
        "A correct replay stops at the same value. Use wide, tree, fixed or exact.",
    )  # fmt: skip
    LIKELY_STALLED = _Words(
        "stalled", False, "Stalled", "stopped at a power of two where every term rounds away",
        "Use wide, tree, fixed or exact.", "consistent",
    )  # fmt: skip
    FLUSHED = _Words(
        "flushed", False, "Flushed to zero", "lost terms or sums below the smallest normal number",
        "float32 atomicAdd on global memory flushes them. Scale the terms up, or use cas, wide or exact.",
    )  # fmt: skip
    BELOW_STEP = _Words(
        "flushed", False, "Lost below the step", "had terms too small for the fixed-point step",
        "Use more bits or a larger scale, or use exact.",
    )  # fmt: skip
    ORDER_ROUNDING = _Words(
        "order-rounding", False, "Rounding, order-dependent", "(is|are) wrong and (varies|vary) between runs",
        "Correct adding in another order errs as much. tree or fixed would repeat; exact is also right.",
    )  # fmt: skip
    REGROUPED_ROUNDING = _Words(
        "order-rounding", False, "Rounding, order-dependent", "(is|are) wrong and (varies|vary) between runs",
        "A correct replay of each run's own slots errs as much. With scan the rounding would repeat.",
    )  # fmt: skip
    ROUNDING = _Words(
        "rounding", False, "Rounding", "(is|are) wrong, by the same amount in every run",
        "Correct adding errs as much. exact gives the nearest result.",
    )  # fmt: skip
    REORDERED = _Words(
        "permutation", False, "Same set, another order", "(is|are) not where the stable order puts (it|them)",
        "Nothing is missing or doubled. If later code depends on the order, use scan.",
    )  # fmt: skip
    REGROUPED = _Words(
        "permutation", False, "Another order, other sums", "(varies|vary), as each run groups other survivors",
        "Each run is judged against its own slots. With scan the groups, and so the sums, repeat.",
    )  # fmt: skip
    SIGNED_ZERO = _Words(
        "signed-zero", False, "Only the sign of zero", "(is|are) +0 in some runs and -0 in others",
        "They compare equal, and differ only to code that divides by them or reads their bits.",
    )  # fmt: skip
    NON_FINITE = _Words(
        "non-finite", False, "Not finite", "(is|are) NaN or infinite in some run",
        "The maps show where, in colours of their own.",
    )  # fmt: skip


def _agree(text: str, number: int) -> str:
    head, *rest = text.split("(")
    for part in rest:
        forms, _, tail = part.partition(")")
        head += forms.split("|")[number != 1] + tail
    return head


def repeats(runs: int, varying: int) -> str:
    if varying:
        return f"{varying:,} {_agree('(varies|vary)', varying)} in {runs:,} runs"
    return f"identical in {runs:,} runs" if runs > 1 else "run once"


def combine_faults(faults: list[bool | None]) -> bool | None:
    return True if True in faults else None if None in faults else False


@dataclass(frozen=True)
class Tally:
    """The counts that a headline quotes."""

    size: int
    runs: int
    wrong: int
    varying: int
    noun: str = "element"

    def share(self, number: int) -> str:
        return "the result" if self.size == 1 else f"{number:,} of {counted(self.size, self.noun)}"


def describe(causes: Mapping[Cause, Array], tally: Tally) -> tuple[str, bool | None, tuple[Finding, ...]]:
    """The headline, the fault and the findings."""
    counts = {cause: int(causes[cause].sum()) for cause in Cause if cause in causes}
    findings = []
    for cause, number in counts.items():
        words = cause.value
        seen = f"{tally.share(number)} {_agree(words.seen, number)}"
        findings.append(Finding(words.kind, words.strength, number, f"{seen[0].upper()}{seen[1:]}. {words.advice}"))
    top = next((cause for cause in counts if cause is not Cause.NON_FINITE), None)
    steadiness = repeats(tally.runs, tally.varying)
    if top is None:
        everything = "the result is" if tally.size == 1 else f"all {tally.size:,} {tally.noun}s are"
        headline = f"Exact: {everything} right to the last bit, {steadiness}."
        findings.insert(0, Finding("exact", "shown", tally.size, headline.removeprefix("Exact: ").capitalize()))
    elif top.value.kind in ("order-rounding", "rounding"):
        wrong = f"{tally.share(tally.wrong)} {_agree('(is|are)', tally.wrong)} wrong"
        headline = f"{top.value.title}: {wrong}{'' if tally.varying else ', ' + steadiness}."
    else:
        number = counts[top]
        if top.value.kind == "lost-updates":
            number = sum(count for cause, count in counts.items() if cause.value.kind == "lost-updates")
        headline = f"{top.value.title}: {tally.share(number)} {_agree(top.value.seen, number)}."
    return headline, combine_faults([cause.value.fault for cause in counts]), tuple(findings)
