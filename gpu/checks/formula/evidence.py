"""Whether some arithmetic explains an output. Size alone proves little, since a wide allowance hides bugs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.allowance import CLEAR, Allowance, Model, flat
from ulpscope.gpu.checks.formula.arrays import Tensor, dot
from ulpscope.gpu.checks.formula.program import EXACT, Kind
from ulpscope.gpu.checks.formula.replay.arithmetic import FLOAT32, FP8_REGISTER, Arithmetic, input_formats, narrowest
from ulpscope.gpu.checks.formula.replay.evaluate import UNEDITED, Edit, Exact
from ulpscope.gpu.checks.formula.replay.literal import (
    MATRIX_PRODUCTS,
    Literal,
    Multiply,
    NarrowProduct,
    SplitProducts,
    narrow_products,
)
from ulpscope.gpu.formats import Format
from ulpscope.gpu.progress import Progress, Work

_COMPARING = Progress("Comparing with other arithmetic", 0.0)
_FIRST_TERMS, _MOST_TERMS = 1 << 19, 1 << 27  # of a product that a model of its accumulator does: to try, to confirm
_SINGLE_STEPS, _SAMPLE = 24, 4096
FEW_ROUNDINGS = 8


def norm(values: Tensor) -> float:
    largest = float(abs(values).max())
    return largest * math.sqrt(dot(values / largest, values / largest)) if 0 < largest < math.inf else largest


class Evidence:
    def __init__(self, model: Model, name: str, actual: Tensor) -> None:
        self.model, self.name, self.actual = model, name, actual
        self.program, self.fmt = model.evaluator.program, model.formats[name]
        self._has_matrix_product = any(step.name in MATRIX_PRODUCTS for step in self.program.steps)

    def native(self) -> Tensor:
        """The formula's result in its own dtypes."""
        return arrays.beside(flat(self.program.native[self.name]), self.actual)

    def _run(self, method: Exact, edit: Edit = UNEDITED) -> Work[Tensor]:
        return flat((yield from self.model.evaluator.run(method, _COMPARING, edit))[self.name])

    def correlation(self, other: Tensor, allowance: Allowance) -> float:
        """Of the output's error with that of another result; 0 unless they are of a size and chance is ruled out."""
        if len(other) != len(self.actual):
            return 0.0
        plain = replace(allowance, jump=None)
        mine, theirs = (
            arrays.finite_or_zero(plain.error(one) / plain.sigma)
            for one in (self.actual, arrays.round_to(other, self.fmt))
        )
        a, b = norm(mine), norm(theirs)
        if not 0.6 * a <= b <= 3 * a or not a:
            return 0.0
        found, count = dot(mine / a, theirs / b), int((mine != 0).sum())
        least, equal = max(0.4, 4 / math.sqrt(count)), norm(mine - theirs) <= 0.1 * a
        # Cutting terms of one sign is mostly a factor, as many bugs are. In a plain product the rest must agree too.
        along = plain.truth / plain.sigma
        along = along / (norm(along) or 1)
        mine, theirs = (one - along * dot(one, along) for one in (mine, theirs))
        products = self.program.of_kind(Kind.PRODUCT)
        is_plain = products and all(step.exact_operands for step in products) and not self.program.convolves
        if is_plain and count >= 32 and (left := norm(theirs)) < b / 2:
            if left < 2 * math.sqrt(count):  # which is lost in usual rounding
                return found * (equal and norm(mine) < 4 * math.sqrt(count))
            return found * (dot(mine, theirs) >= least * left * norm(mine) > 0)
        return found if equal or found >= least else 0.0

    def shares_rounding(self, arithmetic: Arithmetic, allowance: Allowance) -> Work[float]:
        """The best correlation with a replay that does this arithmetic's real roundings."""
        output = self.model.memo.output
        for method in self._literals(arithmetic, output):
            if found := self.correlation((yield from self._run(method)), allowance):
                return found
        return 0.0

    def _with_either_tie_rule(self, arithmetic: Arithmetic) -> Work[tuple[Tensor, Tensor]]:
        """Real roundings, where an input that lies halfway goes to even, and away from zero as in cvt.rna."""
        inputs = [leaf for leaf in self.program.leaves if arrays.is_real(leaf.dtype)]
        away = Edit(changes=dict.fromkeys(inputs, lambda values: values * (1 + 2.0**-40)))
        method = Literal(arithmetic, self.model.memo.output)
        return (yield from self._run(method)), (yield from self._run(method, away))

    def errs_about_as(self, arithmetic: Arithmetic, allowance: Allowance) -> Work[bool]:
        """Whether a replay with this arithmetic's real roundings has much of the error, if only as a factor."""
        mine, replays = allowance.error(self.actual), (yield from self._with_either_tie_rule(arithmetic))
        return any(norm(mine - allowance.error(replay)) <= 0.6 * norm(mine) for replay in replays)

    def splits_operands(self, allowance: Allowance) -> Work[bool]:
        return self.correlation((yield from self._run(SplitProducts())), allowance) > 0.8

    def _literals(self, arithmetic: Arithmetic, output: Format) -> Iterator[Literal]:
        yield Literal(arithmetic, output)
        if self.program.of_kind(Kind.SUM):
            yield Literal(replace(arithmetic, storage=None), output, serial=arithmetic.working)
        if arithmetic.storage or self.program.of_kind(Kind.CAST):
            yield Literal(replace(arithmetic, storage=None), output)
        if arithmetic.storage or (arithmetic.operands and len(self.program.of_kind(Kind.PRODUCT)) > 1):
            steps = [step for step in self.program.steps if step.rule.kind not in EXACT]
            yield from (Literal(arithmetic, output, only=step) for step in steps[:_SINGLE_STEPS])

    def _equals(self, other: Tensor, usual: Allowance) -> bool:
        """Whether usual arithmetic takes the other result, where it is not NaN, to the output; and not by chance."""
        among = ~arrays.module_of(other).isnan(other)
        if not (count := int(among.sum())):
            return False
        rounded = arrays.round_to(arrays.finite_or_zero(other), self.fmt)
        error, left = usual.error(self.actual)[among], (self.actual - rounded)[among]
        if not count * math.log(norm(error) / max(norm(left), norm(usual.sigma[among]) / 4) + 1e-300) >= 5:
            return False
        return norm(left) <= 0.3 * norm(error) and usual.excess(usual.truth + self.actual - rounded, among) <= CLEAR

    def same_operands(self, arithmetic: Arithmetic, usual: Allowance) -> Work[bool]:
        """Whether rounding the operands as it does gives the output's very errors, which need not look like noise."""
        replays = yield from self._with_either_tie_rule(arithmetic)
        return any(self._equals(replay, usual) for replay in replays)

    def same_accumulator(self, accumulator: Format, tight: Arithmetic, usual: Allowance) -> Work[bool]:
        """Whether a known way of adding in this format gives the output's very errors."""
        output, inputs = self.model.memo.output, input_formats(self.program)
        if accumulator is not FP8_REGISTER and self.program.of_kind(Kind.SUM):
            for arithmetic in (tight, replace(tight, storage=accumulator)):
                if self._equals((yield from self._run(Literal(arithmetic, output, serial=accumulator))), usual):
                    return True
        ways = narrow_products(accumulator, narrowest(inputs, 8) or accumulator)
        return (yield from self.same_product(ways, tight, usual))

    def same_product(self, ways: Iterable[Multiply], tight: Arithmetic, usual: Allowance) -> Work[bool]:
        """Whether one of these ways to multiply matrices gives the output's very errors."""
        output = self.model.memo.output
        for multiply in ways if self._has_matrix_product else ():
            for budget in (_FIRST_TERMS, _MOST_TERMS):
                if not self._equals((yield from self._run(NarrowProduct(tight, output, multiply, budget))), usual):
                    break
            else:
                return True
        return False

    def shares_product(self, ways: Iterable[Multiply], tight: Arithmetic, allowance: Allowance) -> Work[bool]:
        """Like `same_product`, for elements that are too few to rule out chance."""
        for multiply in ways if self._has_matrix_product else ():
            method = NarrowProduct(tight, self.model.memo.output, multiply, _FIRST_TERMS)
            if self.correlation((yield from self._run(method)), allowance):
                return True
        return False

    def has_regular_inputs(self) -> bool:
        """Whether every array has few distinct values or steps, as a harness's `i % 7` or `rand() % 100` gives."""

        def is_regular(data: Tensor) -> bool:
            some = arrays.on_host(data.reshape(-1)[:_SAMPLE])
            return min(len(np.unique(some)), len(np.unique(np.diff(some).astype(np.float16)))) <= len(some) / 3

        given = [data for leaf, data in self.program.leaves.items() if arrays.is_real(leaf.dtype)]
        return bool(large := [data for data in given if arrays.size_of(data) >= 64]) and all(map(is_regular, large))

    def is_one_number(self, allowance: Allowance) -> bool:
        """Whether the output or the truth is one number many times, up to rounding, as constant inputs give."""
        spread = min(float(values.max() - values.min()) for values in (self.actual, allowance.truth))
        return len(self.actual) > 1 and spread <= float(allowance.sigma.min())

    def has_repeated_rows(self) -> bool:
        """Whether the largest inputs are a few rows or columns over and over. Masks and padding do not count."""

        def repeats(data: Tensor) -> bool:
            matrix = data.reshape(-1, data.shape[-1])
            for lines in (arrays.on_host(it[:_SAMPLE, :: it.shape[1] // 16 | 1]) for it in (matrix, matrix.T)):
                if (lines == 0).mean() < 0.25 and len(np.unique(lines, axis=0)) <= len(lines) / 4 <= lines.size / 8:
                    return True
            return False

        given = [data for leaf, data in self.program.leaves.items() if arrays.is_real(leaf.dtype) and leaf.name]
        most = max(map(arrays.size_of, given), default=0)
        return most > 0 and all(data.ndim > 1 and repeats(data) for data in given if arrays.size_of(data) == most)

    def errs_as_its_large_elements(self, allowance: Allowance) -> bool:
        """Whether the output would pass if no element had to be more accurate than the typical one."""
        sigma = allowance.sigma
        some = np.sort(arrays.on_host(sigma[:: len(sigma) // _SAMPLE | 1]))
        least = 2 * min(norm(sigma) / math.sqrt(len(sigma)), 3 * float(some[len(some) * 9 // 10]))
        most = min(CLEAR * norm(sigma), FEW_ROUNDINGS * self.fmt.unit_roundoff * norm(allowance.truth))
        is_small = self.fmt.is_float and len(sigma) >= 16 and norm(allowance.error(self.actual)) <= most
        return is_small and replace(allowance, sigma=sigma.clip(least, None)).excess(self.actual) <= CLEAR

    def is_truth_rounded(self, allowance: Allowance, fmt: Format, cut: bool) -> bool:
        """Whether that one rounding is all of the error, but for a few elements that fell the other way."""
        rounded = arrays.round_to(allowance.truth, fmt, cut)
        if len(rounded) < 16 or not norm(self.actual - rounded) <= norm(rounded - allowance.truth):
            return False
        nonzero = max(int((rounded != 0).sum()), 16)  # a mask's zeros agree in any format
        return int((rounded != self.actual).sum()) <= (0.02 if cut else 0.1) * nonzero

    def shrinkage(self, allowance: Allowance) -> float:
        """How much of the error is a loss toward zero, as a correlation. 0 if that may be chance."""
        error, truth = allowance.error(self.actual) / allowance.sigma, allowance.truth / allowance.sigma
        found = -dot(error, truth) / (norm(error) * norm(truth) or 1)
        return found if found > 3.5 / math.sqrt(len(error)) else 0.0

    def is_truncation(self, allowance: Allowance) -> bool:
        """Whether truncated sums could shrink the result so. Terms of both signs make them add noise as well."""
        sizes = [self.model.memo.sizes[step] for step in self.program.of_kind(Kind.PRODUCT) if step.is_float]
        cancelling = min(float(one.squares.sum()) / (float(one.partial.sum()) or 1) for one in sizes)
        shrinkage = self.shrinkage(allowance)
        by_operands = allowance.measure(allowance.error(self.actual)).slope <= 8 * FLOAT32.unit_roundoff  # also cut
        return shrinkage > 0 and (by_operands or 1 - shrinkage**2 >= cancelling / 16)

    def repeats_by_tile(self, allowance: Allowance) -> bool:
        """Whether the error's size depends on the place in a small tile, along two axes, as Winograd's does."""
        sizes = abs(arrays.on_host(allowance.error(self.actual) / allowance.sigma))
        sizes = sizes.reshape(tuple(self.model.truths[self.name].shape))

        def varies(axis: int, tile: int) -> bool:
            along = np.moveaxis(sizes, axis, 0)
            medians = [np.median(along[place::tile]) for place in range(tile)]
            return bool(max(medians) > 1.8 * min(medians))

        return any(
            sum(varies(axis, tile) for axis, length in enumerate(sizes.shape) if length > tile) >= 2 for tile in (4, 6)
        )

    def resembles(self, allowance: Allowance, least: float) -> bool:
        """Whether the error looks like this arithmetic's, scaled by something from `least` to about 1."""
        ratios = allowance.ratios(self.actual)
        scale = ratios.rms * allowance.limits.rms
        if ratios.worst > CLEAR or ratios.rms > 1.1 or scale < least:
            return False
        if ratios.largest > 2.5 * ratios.rms or ratios.slope > 2 * ratios.rms:
            return False
        # A relative error in each element vanishes where the truth does. That of a sum does not.
        weights = abs(allowance.truth / allowance.sigma)
        count = int((low := (weights <= weights.mean() / 4) & (weights > 0)).sum())
        least_rms = 0.4 * scale * (1 - 2 / math.sqrt(max(count, 4)))
        return allowance.measure(allowance.error(self.actual), low).rms >= min(least_rms, 0.35 * scale)
