"""Whether one arithmetic accounts for all the errors of a sum, and whether that proves anything."""

from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.limbs import decompose
from ulpscope.gpu.analysis.verdict.stats import HostStats
from ulpscope.gpu.analysis.verdict.user_sums.arithmetic import Arithmetic, Support
from ulpscope.gpu.analysis.verdict.user_sums.replayed import ReplayedSums
from ulpscope.gpu.analysis.verdict.user_sums.replays import ATOMICS, NEARLY_IN_ORDER
from ulpscope.gpu.formats import Array, quiet
from ulpscope.gpu.progress import Work

_RUNS = 8  # of the first and of the latest, that are judged as wholes; the others count through their extremes
_GROSS, _GROSS_IF_DECLARED = 0.25, 0.5  # an allowance of this share of a sum clears nothing
_SLIGHT = 0.01
_MARGIN = 10  # an arithmetic that is only a guess explains errors up to this many times its typical one
_FEWEST = 4  # elements that make a pattern
_FEW = 8  # elements, up to which one alone may carry a fault past the allowance
_MOST_TIMES = 2.4  # the replays' RMS error. It is below 3 even if their own is estimated high


class Observed:
    """The errors of an output's runs, in the units of `Allowance`."""

    def __init__(self, exact: ExactSum, sums: ReplayedSums, stats: HostStats) -> None:
        self.exact, self.sums, self.stats = exact, sums, stats
        self.counted = exact.finite & ~stats.non_finite & (exact.nonzero > 0) & np.isfinite(sums.scales.truth)
        numbers = sorted(stats.kept)
        chosen = dict.fromkeys(numbers[:_RUNS] + numbers[-_RUNS:]) if stats.varies else numbers[:1]
        self.errors = sums.errors(np.stack([stats.kept[number].values for number in chosen]))
        self.extremes = sums.errors(np.stack([stats.low, stats.high]))
        self.worst = np.abs(self.extremes).max(axis=0)

    @property
    def cancels(self) -> bool:
        """Whether the sums are so near zero that an output of zeros would be no gross fault."""
        scales = self.sums.scales
        return bool((np.abs(scales.truth) <= _SLIGHT * scales.norm)[self.counted].all())

    def leave_out(self, elements: Array) -> None:
        self.counted = self.counted & ~elements

    @quiet
    def is_near(self, replays: Array, elements: Array, either_sign: bool) -> bool:
        """Whether the RMS error of a few elements, from the exact sums, is within reach of the replays' own.

        Unless `either_sign`, replays that lean one way excuse an error the other way only by their spread.
        """
        if elements.sum() > _FEW:
            return True
        sums = self.sums
        weights = sums.unit[elements] / sums.unit[elements].max()
        mine, theirs = ((it - sums.errors_of_exact)[:, elements] * weights for it in (self.errors, replays))
        least, lean, spread = sums.scales.ulp[elements] * weights / 2, theirs.mean(axis=0), theirs.std(axis=0)
        against = (mine * lean < 0) & (np.abs(lean) > spread) & (np.abs(mine) > _MOST_TIMES * np.maximum(spread, least))
        usual = max(np.mean(theirs**2), np.mean(least**2))
        return bool(np.mean(mine**2) <= _MOST_TIMES**2 * usual and (either_sign or not against.any()))

    @quiet
    def too_accurate_for(self, register: Register, typical: Array, faulty: Array) -> bool:
        """Whether most elements with as many terms as the faulty ones are far better than the register allows."""
        exact, fmt = self.exact, register.inputs or register.format
        least = np.minimum(0.3 * fmt.unit_roundoff * self.sums.scales.norm, typical)  # from rounding each term once
        # Short terms, such as counts, can be added exactly by one element's partial sums and not by another's.
        long_terms = np.ldexp(self.sums.unit, -exact.quantum) >= 2.0 ** (fmt.precision - 1)
        alike = self.counted & long_terms & (exact.nonzero >= max(np.median(exact.nonzero[faulty]) / 2, 4))
        return bool(alike.sum() >= 2 * _FEWEST and np.mean(self.worst[alike] < least[alike] / 16) > 0.6)

    @quiet
    def too_far_for(self, register: Register, typical: Array) -> Array:
        """The elements that a register which is only a guess does not excuse."""
        scales = self.sums.scales
        # Like terms make like errors, which add up as fast as the worst case.
        share = register.inputs.unit_roundoff * (1 + 3 * register.truncates) if register.inputs else 0
        share += min(register.format.unit_roundoff * (1 + register.truncates) * scales.adds.max(), 0.25)
        far = self.worst > _MARGIN * typical + share * np.abs(scales.truth) + scales.ulp
        return np.asarray(far & ~register.may_flush(self.exact))

    def ends_in_zero_bits(self, elements: Array) -> bool:
        """Whether the results clearly have fewer bits than the exact sums, as when partial sums were rounded."""
        results, truth = self.stats.latest.values[elements], self.exact.rounded(1)[elements]
        both = (results != 0) & (truth != 0)
        extra = (decompose(results[both])[2] - decompose(truth[both])[2]).astype(np.float64)
        return bool(len(extra) and extra.mean() >= 1 + 4 / np.sqrt(len(extra)))

    @quiet
    def is_multiple(self) -> bool:
        """Whether sums of both signs are all off by one clear factor. A stall shrinks only large sums."""
        scales = self.sums.scales
        truth, errors = ((values / scales.norm)[..., self.counted] for values in (scales.truth, self.errors))
        if len(np.unique(truth)) < 4 * _FEWEST or np.abs(truth).max() > 6 or not 0.2 < np.mean(truth > 0) < 0.8:
            return False
        slope = (errors * truth).mean() / (truth * truth).mean()
        return bool(abs(slope) > 0.05 and 25 * ((errors - slope * truth) ** 2).sum() < (errors**2).sum())

    def could_be_counts(self, elements: Array) -> bool:
        """With whole terms and few distinct results, a stall in each of several lanes equals a loop that ends early."""
        whole = (self.exact.quantum[elements] >= 0).all()
        return bool(whole and len(np.unique(self.stats.latest.values[elements])) < _FEWEST)


@dataclass(frozen=True, eq=False)
class Fit:
    arithmetic: Arithmetic
    outliers: Array  # the elements that are too far off by themselves
    passes: bool = False  # the errors are within its allowance
    clears: bool = False  # and a fault would not have been
    blind_spot: float = 0.0  # as a share of a sum

    @property
    def gross(self) -> bool:
        return self.blind_spot > _GROSS

    @property
    def could_hide_terms(self) -> bool:
        return self.blind_spot > 1e-4


def fit_errors(arithmetic: Arithmetic, seen: Observed, wrong: Array) -> Work[Fit]:
    """`wrong` marks the elements that still need a cause."""
    register, sums, stats = arithmetic.register, seen.sums, seen.stats
    wrong = wrong & seen.counted
    elements = seen.counted & (wrong | (register.guaranteed(seen.exact) < 1) | (sums.stored != register.format))
    if not wrong.any():
        return Fit(arithmetic, wrong)
    trusted = arithmetic.support is Support.USUAL
    trusted |= arithmetic.support is Support.TERMS and seen.ends_in_zero_bits(wrong)
    # Like terms lean one way in one order and the other way in another, but truncation has one direction.
    near_usual = seen.is_near((yield from sums.finite_replays(register, ATOMICS)), elements, not register.truncates)
    best = None
    for order in sums.orders(register):
        if not (allowance := (yield from sums.allowance(register, order, elements))):
            continue
        outliers = allowance.outliers(seen.extremes, stats.count)
        best = best or Fit(arithmetic, outliers)
        near = near_usual or seen.is_near((yield from sums.finite_replays(register, order)), elements, False)
        if near and not outliers.any() and allowance.accepts(seen.errors):
            blind = allowance.blind_spot
            gross = blind > (_GROSS_IF_DECLARED if arithmetic.declared else _GROSS)
            gross |= blind > _SLIGHT and not seen.cancels and allowance.accepts(sums.errors(np.zeros((1, len(wrong)))))
            gross |= (
                allowance.stalling.any() and order not in (ATOMICS, NEARLY_IN_ORDER) and seen.could_be_counts(wrong)
            )
            best = Fit(arithmetic, outliers, True, trusted and not gross, blind)
            if not gross or arithmetic.support is Support.COMMON:
                break
        elif order is ATOMICS and register.format.precision > sums.stored.precision + 8 and outliers.any():
            break  # no other order would show after the last rounding
    assert best
    if not best.clears and not stats.varying[wrong].any():
        place = yield from sums.order_with_these_bits(register, stats.latest.values, seen.counted, wrong)
        if place is not None:
            large = (seen.worst > _SLIGHT * np.abs(sums.scales.truth))[wrong].any()
            by_chance = place > 1 and large and seen.could_be_counts(wrong)
            if wrong.sum() < _FEWEST:
                whole = not (stats.latest.values[wrong].astype(np.float64) % 1).any()  # and so short in any format
                by_chance |= (place > 1 and not best.passes) or (whole and arithmetic.support is Support.COMMON)
            return Fit(arithmetic, wrong & False, True, not by_chance)
    return best
