"""The decision for one output: usual arithmetic first, then proved other arithmetic, then bugs, then doubts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ulpscope.gpu.checks.formula import arrays, wording
from ulpscope.gpu.checks.formula.allowance import CLEAR, FAULT, Allowance, Model
from ulpscope.gpu.checks.formula.arrays import Tensor
from ulpscope.gpu.checks.formula.causes.fit import SECONDS, Cause
from ulpscope.gpu.checks.formula.causes.search import Search
from ulpscope.gpu.checks.formula.evidence import Evidence, norm
from ulpscope.gpu.checks.formula.program import Kind
from ulpscope.gpu.checks.formula.replay import arithmetic as arithmetics
from ulpscope.gpu.checks.formula.replay.arithmetic import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FP8_REGISTER,
    TWO_BFLOAT16,
    Arithmetic,
)
from ulpscope.gpu.checks.formula.replay.literal import serial_products
from ulpscope.gpu.checks.formula.replay.sums import is_long
from ulpscope.gpu.checks.formula.verdict import Diagnosis
from ulpscope.gpu.progress import Work

_MODEST = 4.0  # times a fused kernel's error; up to this, size alone may clear an output
_A_GOOD_PART, _ONE_FACTOR = 0.2, 0.95  # of an error, by its correlation with the truth
_MANY = 4096  # terms, for a sum whose count is not known
_MOST_TIPPED = 0.05  # of the elements, that may be put down to comparisons which fell the other way
_LOG_SIZE = 4  # the most that a factor of a recurrence usually adds to the size of its logarithm
_GROSS = 0.02  # relative error of the whole output


@dataclass(frozen=True, eq=False)
class Decision:
    fault: bool | None
    findings: tuple[Diagnosis, ...]  # the first gives the headline
    arithmetic: Arithmetic
    allowance: Allowance  # under that arithmetic
    accepted: bool = False  # it is the usual or the declared one
    notes: tuple[str, ...] = ()
    provisional: bool = False  # it is undecided, unless another run is cleared


def _is_explained(cause: Cause) -> bool:
    """A factor for each row, or a region, can also come from a rearrangement that cancels."""
    return bool(cause.edit) or "holds" in cause.diagnosis.seen


class Ladder:
    def __init__(self, model: Model, name: str, actual: Tensor, declared: Sequence[str]) -> None:
        self.model, self.name, self.actual, self.declared = model, name, actual, declared
        self.program, self.fmt, self.size = model.evaluator.program, model.formats[name], len(actual)
        self.evidence = Evidence(model, name, actual)
        self.tight, self.loose = arithmetics.usual(self.program, list(model.formats.values()))

    def allowance(self, arithmetic: Arithmetic) -> Work[Allowance]:
        return self.model.allowance(self.name, arithmetic)

    def _fits(self, arithmetic: Arithmetic) -> Work[bool]:
        return (yield from self.allowance(arithmetic)).excess(self.actual) <= CLEAR

    def _decided(self, fault: bool | None, arithmetic: Arithmetic, *findings: Diagnosis) -> Work[Decision]:
        return Decision(fault, findings, arithmetic, (yield from self.allowance(arithmetic)))

    def cleared(self, arithmetic: Arithmetic) -> Work[Decision]:
        finding = wording.rounding(self.fmt, arithmetic, self.size)
        return replace((yield from self._decided(False, arithmetic, finding)), accepted=True)

    def decide(self) -> Work[Decision]:
        tight, loose = (yield from self.allowance(self.tight)), (yield from self.allowance(self.loose))
        if tight.excess(self.actual) <= CLEAR:
            return (yield from self.cleared(self.tight))
        declared = arithmetics.declared(self.loose, self.declared)
        fitting = None
        for arithmetic in (self.loose, *declared):
            if (yield from self._fits(arithmetic)):
                fitting = arithmetic
                allowance = yield from self.allowance(arithmetic)
                if self.evidence.correlation(self.evidence.native(), allowance):
                    return (yield from self.cleared(arithmetic))
                if (yield from self.evidence.shares_rounding(arithmetic, allowance)):
                    return (yield from self.cleared(arithmetic))
                break
        modest = norm(loose.error(self.actual)) <= _MODEST * norm(tight.sigma)
        if loose.jump is not None and self.size >= 100:  # those of 16-bit steps can cover every code of a quantiser
            modest &= int((tight.outside(self.actual) & (loose.jump > 0)).sum()) <= _MOST_TIPPED * self.size
        is_usual = fitting is self.loose and modest
        if is_usual and (tight.excess(self.actual) < FAULT or not self.loose.storage):
            return (yield from self.cleared(self.loose))
        serial = not is_usual and self._may_drift(loose)
        if serial and (yield from self.evidence.same_product(serial_products(self.fmt), self.tight, loose)):
            return (yield from self.cleared(replace(self.loose, correlated=True)))
        if not is_usual and (proved := (yield from self._proved(loose))):
            return proved
        # Equal rows round alike, so many elements are no more evidence than one.
        is_near = not fitting and self.fmt.is_float and loose.ratios(self.actual).largest < FAULT
        if is_near and self.evidence.has_repeated_rows():
            return (yield from self._decided(None, self.loose, wording.repeated_rows(self.size)))
        search = Search(self.model, self.name, self.actual, tight, loose)
        found = yield from self._causes(search, declared)
        decision = yield from self._weigh(found, fitting, modest, declared[-1] if declared else self.loose)
        if search.out_of_time and decision.fault is not False:
            note = f"The search for a cause stopped after {SECONDS:.0f} s. Smaller inputs would let it try more."
            return replace(decision, notes=(note,))
        return decision

    @property
    def _is_wide(self) -> bool:
        return self.fmt.is_float and self.fmt.bits >= 32

    def _may_drift(self, loose: Allowance) -> bool:
        """Whether the error is no more than a long sum gathers, if all its adds round the same way."""
        terms = max((step.rule.terms or _MANY for step in self.program.of_kind(Kind.SUM, Kind.PRODUCT)), default=0)
        most = 4 * math.sqrt(terms) * norm(loose.sigma)
        return self._is_wide and terms >= 32 and norm(loose.error(self.actual)) <= most

    def _accumulators(self) -> list[Arithmetic]:
        stated = any(name.endswith("accumulator") for name in self.declared)
        formats = [] if stated else arithmetics.possible_accumulators(self.program, self.loose)
        return [replace(self.loose, accumulator=fmt) for fmt in formats]

    def _proved(self, loose: Allowance) -> Work[Decision | None]:
        """Arithmetic that was not declared, but whose very errors the output has."""
        may_use_tf32 = arithmetics.may_use_tf32(self.program, self.loose)
        if may_use_tf32 and "tf32" in self.declared and (exactly := (yield from self._tf32_by_its_bits())):
            return (yield from self.cleared(exactly))
        if may_use_tf32 and "tf32" not in self.declared:
            best, chosen = 0.0, self.loose
            for tf32 in arithmetics.declared(self.loose, ["tf32"]):
                found = yield from self.evidence.shares_rounding(tf32, loose)
                if found > best and (yield from self._fits(tf32)):
                    best, chosen = found, tf32
            if not best and (exactly := (yield from self._tf32_by_its_bits())):
                best, chosen = 1.0, exactly
            if best and self.evidence.is_one_number(loose):  # which proves little
                return (yield from self._decided(None, chosen, wording.suspected(chosen, self.loose, self.size)))
            if best:
                return (
                    yield from self._decided(
                        False, chosen, wording.reduced(chosen, self.size, "shown" if best > 0.99 else "consistent")
                    )
                )
            split = replace(self.loose, operands=TWO_BFLOAT16, tensor_cores=True)
            if (yield from self.evidence.splits_operands(loose)) and (yield from self._fits(split)):
                return (yield from self._decided(False, split, wording.reduced(split, self.size, "consistent")))
        for narrow in (replace(one, serial=True) for one in self._accumulators()):
            assert narrow.accumulator
            if (yield from self._fits(narrow)) and (
                yield from self.evidence.same_accumulator(narrow.accumulator, self.tight, loose)
            ):
                return (yield from self._decided(False, narrow, wording.reduced(narrow, self.size, "shown")))
        return None

    def _tf32_by_its_bits(self) -> Work[Arithmetic | None]:
        """Inputs such as arange lose the same bits all along a row, which can be more than the replays' noise."""
        for tf32 in arithmetics.declared(self.loose, ["tf32"]) if self.evidence.has_regular_inputs() else ():
            rest = yield from self.allowance(replace(self.loose, tensor_cores=True))
            if (yield from self.evidence.same_operands(tf32, rest)):
                return tf32
        return None

    def _causes(self, search: Search, declared: list[Arithmetic]) -> Work[list[Cause]]:
        """An arithmetic that nearly allows the error as it is would let almost any edit pass, so it is left out."""
        others = declared
        if not declared and arithmetics.may_use_tf32(self.program, self.loose):
            others = arithmetics.declared(self.loose, ["tf32"])
        guessed = [] if declared else self._accumulators()[:1]
        for group in ([self.tight, self.loose], others, guessed):
            bases = {}
            for arithmetic in group:
                allowance = yield from self.allowance(arithmetic)
                if arithmetic is self.tight or allowance.excess(self.actual) >= FAULT:
                    bases[arithmetic] = allowance
            if bases and (causes := (yield from search.causes(bases, group is guessed))):
                return causes
        return []

    def _weigh(
        self, found: list[Cause], fitting: Arithmetic | None, modest: bool, widest: Arithmetic
    ) -> Work[Decision]:
        """No arithmetic is proved. `fitting` is the usual or declared one that allows an error of this size, if any."""
        loose = yield from self.allowance(self.loose)
        causes = [cause.diagnosis for cause in found]
        is_precise = bool(found) and not found[0].numbers
        excess = math.inf
        for arithmetic in (self.loose, *arithmetics.declared(self.loose, self.declared)):
            excess = min(excess, (yield from self.allowance(arithmetic)).excess(self.actual))
        maybe = [replace(cause, strength="consistent") for cause in causes]
        # Rounding each step may err as much as another function does, but not in that function's very manner.
        is_other_function = is_precise and found[0].edit and found[0].edit.calls and not found[0].like_a_factor
        if is_other_function or (is_precise and loose.excess(self.actual) > CLEAR):
            if self._may_be_chance(found[0]) and (doubt := (yield from self._doubt(loose, found[0]))):
                return replace(doubt, findings=(*doubt.findings, *maybe))
            return (yield from self._decided(True, self.loose, *causes))
        if fitting and not is_precise and (modest or fitting is not self.loose):
            return (yield from self.cleared(fitting))
        if not fitting and (algorithm := (yield from self._library_algorithm(loose, bool(causes)))):
            return (yield from self.cleared(algorithm))
        if fitting:
            return (yield from self._decided(None, fitting, wording.unproved(fitting, self.size), *maybe))
        if doubt := (yield from self._doubt(loose, found[0] if found and self.size >= 8 else None)):
            return replace(doubt, findings=(*doubt.findings, *maybe))
        # Twice the most that any usual float32 kernel errs by is enough, if it is thrice a fused kernel's error.
        is_far = not self.loose.storage and (yield from self.allowance(self.tight)).excess(self.actual) >= FAULT
        if excess < (2 if causes or (is_far and widest is self.loose) else FAULT):
            return (yield from self._decided(None, widest, wording.borderline(excess, self.size), *maybe))
        return (
            yield from self._decided(
                True, widest, *causes, *self._symptoms((yield from self.allowance(widest)), excess, found)
            )
        )

    def _may_be_chance(self, cause: Cause) -> bool:
        """A narrow accumulator makes a long sum a little small, and some count of terms matches any such factor."""
        terms, half = max((step.rule.terms for step in self.program.of_kind(Kind.SUM)), default=0), self.loose.storage
        if not (cause.like_a_factor and half and terms):
            return False
        return cause.diagnosis.kind == "terms-missing" or (cause.diagnosis.kind == "constant" and is_long(terms, half))

    @property
    def library_slope(self) -> float:
        """The relative error in all elements that a library's float32 product may have, with no other sign of it."""
        if not arithmetics.may_use_tf32(self.program, self.loose):
            return 0.0
        terms = max(step.rule.terms for step in self.program.of_kind(Kind.PRODUCT))
        return (4 + math.sqrt(max(terms, 16))) * FLOAT32.unit_roundoff

    def _library_algorithm(self, loose: Allowance, has_cause: bool) -> Work[Arithmetic | None]:
        """Usual ways to a float32 product that err more than plain sums do, each in a manner of its own."""
        if not arithmetics.may_use_tf32(self.program, self.loose):
            return None
        evidence, rms = self.evidence, loose.ratios(self.actual).rms
        is_small = loose.measure(loose.error(self.actual)).slope <= self.library_slope
        three_passes, transforms = replace(self.loose, tensor_cores=True), replace(self.loose, transforms=True)
        # Three TF32 products truncate, and so give a result that is a little small: less so if they go by tiles.
        if evidence.is_truncation(loose) and (yield from self._fits(three_passes)):
            shrinkage, allowance = evidence.shrinkage(loose), (yield from self.allowance(three_passes))
            if (is_small and rms <= (2 if _A_GOOD_PART < shrinkage < _ONE_FACTOR else 1)) or (
                not has_cause and shrinkage > 0.6 and evidence.resembles(allowance, 0.1)
            ):
                return three_passes
        if not (self.program.convolves and self.size >= 256 and (is_small or not has_cause)):
            return None
        if rms <= _MODEST and (yield from self._fits(transforms)):
            return transforms
        tiles = replace(transforms, large_tiles=True)
        return tiles if evidence.repeats_by_tile(loose) and (yield from self._fits(tiles)) else None

    def _symptoms(self, allowance: Allowance, excess: float, found: list[Cause]) -> list[Diagnosis]:
        xp, wrong = arrays.module_of(self.actual), allowance.outside(self.actual)
        if count := int((wrong & ~xp.isfinite(self.actual)).sum()):
            return [wording.non_finite(count)]
        explained = any(map(_is_explained, found))
        return [] if explained else [wording.beyond_rounding(excess, int(wrong.sum()) or self.size, self.fmt)]

    def _doubt(self, loose: Allowance, cause: Cause | None) -> Work[Decision | None]:
        """Reasons why an error beyond the allowance may still be no bug."""
        error, evidence = loose.error(self.actual), self.evidence
        relative = norm(error) / (norm(loose.truth) or 1e-300)
        if not math.isfinite(relative):
            return None
        if self.fmt.is_float and self.fmt.bits < 32 and evidence.is_truth_rounded(loose, self.fmt, cut=True):
            return (yield from self._decided(None, self.loose, wording.cut(self.fmt, self.size)))
        for half in (FLOAT16, BFLOAT16, FLOAT32):
            if self.fmt.is_float and half.bits < self.fmt.bits and evidence.is_truth_rounded(loose, half, cut=False):
                return (yield from self._decided(None, self.loose, wording.narrowed(half, self.size)))
        if (unknown := self.program.of_kind(Kind.UNKNOWN)) and relative < max(
            _GROSS, 32 * self.fmt.unit_roundoff * self.fmt.is_float
        ):
            return (yield from self._decided(None, self.loose, wording.no_rule(unknown[0], self.size)))
        is_loss = evidence.shrinkage(loose) > _A_GOOD_PART or loose.ratios(self.actual).rms <= CLEAR
        if arithmetics.may_use_tf32(self.program, self.loose) and is_loss and evidence.is_truncation(loose):
            three_passes = replace(self.loose, tensor_cores=True)
            allowance, slope = (yield from self.allowance(three_passes)), loose.measure(error).slope
            if evidence.resembles(allowance, 0.1) or (
                slope <= self.library_slope and (yield from self._fits(three_passes))
            ):
                return (yield from self._decided(None, three_passes, wording.three_passes(self.size)))
        correlated = replace(self.loose, correlated=True)
        is_small = self._is_wide and relative < _GROSS / 10
        alike = [correlated]
        if arithmetics.may_use_tf32(self.program, self.loose) and not cause:
            alike += arithmetics.declared(correlated, ["tf32"])
        for arithmetic in alike if is_small and evidence.has_regular_inputs() else ():
            may_be = arithmetic is correlated or (yield from evidence.errs_about_as(arithmetic, loose))
            if may_be and (yield from self._fits(arithmetic)):
                return (yield from self._decided(None, arithmetic, wording.regular_inputs(self.size)))
        for suspect, least in self._suspects(cause):
            narrow = suspect.accumulator
            if narrow and relative < 0.1 * narrow.unit_roundoff:
                continue
            if least is None and not (yield from evidence.shares_rounding(suspect, loose)):
                continue
            allowance = yield from self.allowance(suspect)
            if 0.1 <= allowance.excess(self.actual) <= CLEAR if least is None else evidence.resembles(allowance, least):
                return (yield from self._decided(None, suspect, wording.suspected(suspect, self.loose, self.size)))
        if not (cause and _is_explained(cause)) and evidence.errs_as_its_large_elements(loose):
            return (yield from self._decided(None, self.loose, wording.small_elements(self.size)))
        is_noise = not (cause and cause.edit) and self._is_wide
        if is_noise and relative < min(
            _LOG_SIZE * self.program.longest_recurrence * self.loose.working.unit_roundoff, _GROSS / 10
        ):
            return (yield from self._decided(None, self.loose, wording.long_loop(self.size)))
        running_products = self.program.of_kind(Kind.CHAIN)  # in 16 bits they drift by any amount
        if (relative < _GROSS or running_products) and evidence.correlation(evidence.native(), loose) > 0.99:
            return (yield from self._decided(None, self.loose, wording.as_native(self.size)))
        return None

    def _suspects(self, cause: Cause | None) -> Iterator[tuple[Arithmetic, float | None]]:
        """Each with the least share of its noise that the error must have; None if it must share its roundings.

        Most leave noise of their own in every element, and are ruled out by a cause that explains the whole error.
        """
        loose, program = self.loose, self.program
        counts = [math.prod(step.results[0].shape) for step in program.of_kind(Kind.SUM, Kind.PRODUCT)]
        shared = [count for count in counts if count < self.size]  # as a softmax's denominators are
        for narrow in self._accumulators() if shared or not cause else ():
            yield narrow, 0.0
            if not cause or 4 * cause.numbers > min(shared):  # each sum would be far off by an amount of its own
                yield replace(narrow, serial=True), 0.3  # atomic adds can stall
        if self._is_wide and not (cause and cause.edit) and any(step.name == "exp" for step in program.steps):
            yield replace(loose, shifted=True), 0.05
        if cause:
            if not (shared or cause.edit) and FP8_REGISTER in (it.accumulator for it in self._accumulators()):
                yield replace(loose, accumulator=FP8_REGISTER), 0.0  # it cuts, so terms of one sign shrink by a factor
            return
        may_use_tf32 = arithmetics.may_use_tf32(program, loose)
        if may_use_tf32 and program.convolves and self.size >= 256:
            yield replace(loose, transforms=True), 0.0
            if self.size < max(counts):  # as after pooling, which hides the pattern of the tiles
                yield replace(loose, transforms=True, large_tiles=True), 0.0
        if not loose.fast_math and any(step.name in arithmetics.FAST_FUNCTIONS for step in program.steps):
            yield replace(loose, fast_math=True), 0.005
        # Had a plain matrix product rounded its operands, that would have been proved.
        if program.convolves or not all(step.exact_operands for step in program.of_kind(Kind.PRODUCT)):
            if may_use_tf32:
                yield from ((tf32, 0.3) for tf32 in arithmetics.declared(loose, ["tf32"]))
            if fp8 := arithmetics.narrowest(arithmetics.input_formats(program), 8):
                yield replace(loose, operands=fp8), 0.3
        if loose.working is FLOAT64:
            yield replace(loose, working=FLOAT32), None
        elif not loose.storage:
            yield from ((replace(loose, operands=half, storage=half), None) for half in (FLOAT16, BFLOAT16))
