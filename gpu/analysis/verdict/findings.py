"""From causes and counts to findings, a headline and a verdict."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ulpscope.gpu.analysis.error_pattern.diagnosis import Diagnosis
from ulpscope.gpu.analysis.verdict.causes import Cause
from ulpscope.gpu.analysis.verdict.stats import EXACT_ANSWER, REFERENCE, Counts
from ulpscope.gpu.parameters import Positive, Small


@dataclass(frozen=True)
class Finding:
    kind: str
    strength: str  # "shown" is proved from the evidence; "consistent" fits it
    elements: int
    message: str  # what was seen, then the advice
    advice: str = ""
    region: tuple[tuple[Small, Small, Positive], ...] | None = None  # start, stop and step on each axis


@dataclass
class Evidence:
    counts: dict[Cause, int]  # elements per cause
    details: dict[Cause, str] = field(default_factory=dict)
    outlier_runs: tuple[int, ...] = ()
    patterns: Sequence[Diagnosis] = ()  # what the errors have in common
    flag: str = ""  # the value of --arithmetic that the advice names


# A pattern says more than these.
_SIZE_ONLY = (Cause.IMPOSSIBLE, Cause.PATTERNED, Cause.UNEXPLAINED, Cause.DIFFERS, Cause.PERMUTED_ANSWER)
_PATTERN_ADVICE = " A formula (--formula) would decide whether it is a bug."


def _agree(text: str, number: int) -> str:
    return re.sub(r"\((\w+)\|(\w+)\)", r"\1" if number == 1 else r"\2", text)


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def repeats(runs: int, varying: int, printed: bool = False) -> str:
    if varying:
        return f"{varying:,} {_agree('(varies|vary)', varying)} in {runs:,} runs"
    return f"{'printed alike' if printed else 'identical'} in {runs:,} runs" if runs > 1 else "run once"


def combine_faults(faults: Iterable[bool | None]) -> bool | None:
    verdicts = set(faults)
    return True if True in verdicts else None if None in verdicts else False


def _filled(text: str, cause: Cause, number: int, evidence: Evidence, counts: Counts) -> str:
    detail = evidence.details.get(cause, "")
    if cause is Cause.OUTLIER:
        runs = evidence.outlier_runs
        named = ", ".join(map(str, runs[:6])) + ", ..." * (len(runs) > 6)
        detail = _agree(f"(run|runs) {named} (stands|stand)", len(runs))
    steady = f", identically in {counts.runs:,} runs" * (counts.runs > 1 and not counts.varying)
    return _agree(text, number).format(n=counts.share(number), detail=detail, steady=steady, flag=evidence.flag)


def _advised(advice: str, counts: Counts) -> str:
    """A formula cannot judge a print-out."""
    return (
        advice.replace("A formula (", "For arrays that are saved, not printed, a formula (")
        if counts.printed
        else advice
    )


def _seen(pattern: Diagnosis, counts: Counts) -> str:
    return pattern.seen.replace(REFERENCE, "exact sum") if counts.basis == EXACT_ANSWER else pattern.seen


def _fact(pattern: Diagnosis, counts: Counts) -> Finding:
    kind, strength = ("unexplained", "consistent") if pattern.kind == "one-sided" else (pattern.kind, pattern.strength)
    advice = _advised(pattern.advice + _PATTERN_ADVICE * (counts.basis != EXACT_ANSWER), counts)
    return Finding(
        kind, strength, pattern.elements, f"{_sentence(_seen(pattern, counts))} {advice}", advice, pattern.region
    )


def _all_clear(counts: Counts) -> tuple[str, list[Finding]]:
    steadiness = repeats(counts.runs, 0, counts.printed)
    if not counts.size:
        return "there are no elements.", []
    if not counts.basis:
        return f"{steadiness}, with no formula or reference to say whether it is right.", []
    everything = "the result is" if counts.size == 1 else f"all {counts.size:,} {counts.noun}s are"
    if counts.printed:
        return f"{everything} as near to the {counts.basis} as the printed digits show, {steadiness}.", []
    proved = counts.basis == EXACT_ANSWER
    seen = f"{everything} {'right to the last bit' if proved else 'equal to the reference'}, {steadiness}"
    return f"{seen}.", [Finding("exact", "shown" if proved else "consistent", counts.size, _sentence(seen))]


def describe(evidence: Evidence, counts: Counts) -> tuple[str, bool | None, tuple[Finding, ...]]:
    """The sentence that follows the verdict in the headline, the fault and the findings."""
    everything = evidence.counts | {Cause.NON_FINITE: counts.non_finite}
    if evidence.patterns:  # rounding has none
        everything.pop(Cause.LIKELY_ROUNDING, None)
    by_cause: dict[Cause, int] = {}
    for cause in filter(everything.get, Cause):
        leader = next((known for known in by_cause if known.value.headline == cause.value.headline), cause)
        by_cause[leader] = by_cause.get(leader, 0) + everything[cause]
    findings = []
    for cause, number in by_cause.items():
        words = cause.value
        seen, advice = (
            _filled(text, cause, number, evidence, counts) for text in (words.seen, _advised(words.advice, counts))
        )
        findings.append(Finding(words.kind, words.strength, number, f"{_sentence(seen)} {advice}", advice))

    top = next((cause for cause in by_cause if cause is not Cause.NON_FINITE or not counts.basis), None)
    facts = [_fact(pattern, counts) for pattern in evidence.patterns]
    if facts and (top is None or top in _SIZE_ONLY or top is Cause.LIKELY_ORDER_ROUNDING):
        sentence, findings = f"{_seen(evidence.patterns[0], counts)}.", facts + findings
    elif top is None:
        sentence, clear = _all_clear(counts)
        findings = clear + findings
    else:
        rounding = top.value.kind in ("order-rounding", "rounding") and top.value.strength == "shown"
        sentence = _filled(top.value.headline, top, counts.wrong if rounding else by_cause[top], evidence, counts) + "."
        findings += facts
    not_finite = f"{counts.non_finite:,} {_agree('(is|are)', counts.non_finite)} NaN or infinite"
    if counts.non_finite and (top is Cause.IMPOSSIBLE or (not counts.basis and top is not Cause.NON_FINITE)):
        sentence = f"{sentence[:-1]}; {not_finite}."
    decidable = counts.basis == EXACT_ANSWER and not counts.printed
    fault = combine_faults(cause.value.fault for cause in by_cause)
    return sentence, fault if decidable or fault else None, tuple(findings)
