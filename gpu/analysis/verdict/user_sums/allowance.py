"""Whether an output's errors, taken together, look like those of replays: in size, and in slope against the truth.

An error here is a result minus the rounded exact sum, in units of the element's largest term, so that its square
neither overflows nor underflows.
"""

import math
from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.formats import Array, quiet

_STEP = 0.4  # of a ULP: the least noise that an element is allowed
_MARGIN = 1.3  # over the replays' RMS and slope, for very many elements
_WIDEST = 2.5  # the same for one element
# How far partial sums wander differs from order to order, so among thousands of errors the worst grows as the logarithm
# of their number, not as its root.
_TAIL = 0.9
_BIAS_MARGIN = 1.25
_MOST_OVERALL = 2.3  # the RMS over the replays', bias included. It is below 3 even if their own is estimated high
_STALLING = 0.1  # replays that all lose this share of a sum excuse only results close to their own


@dataclass(frozen=True, eq=False)
class Scales:
    """Of each element, in the units of an error."""

    truth: Array
    norm: Array  # √Σt², the usual size of a sum whose terms cancel
    adds: Array
    ulp: Array  # of the result

    @quiet
    def noise(self, roundoff: float, total: Array) -> Array:
        """The standard deviation of a serial sum in a random order, if its roundings are independent."""
        return np.asarray(roundoff / 2 * np.sqrt(self.adds * (self.norm**2 / 2 + total**2 / 3)))


def _rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i", values, values) / values.shape[-1]))


def rms_limit(elements: int, runs: int = 1) -> float:
    """How far the RMS of so many standard normal errors may reach in the worst of the runs."""
    return _MARGIN + (_WIDEST - _MARGIN + math.sqrt(2 * math.log(runs))) / math.sqrt(elements)


class Allowance:
    """What one order of adding in one arithmetic does to some of the elements."""

    @quiet
    def __init__(self, scales: Scales, roundoff: float, replays: Array, elements: Array) -> None:
        """`replays` has a row of errors for each replay. `elements` is a mask, and not empty."""
        self.elements = elements
        scales, replays = Scales(*map(self._among, vars(scales).values())), self._among(replays)
        mean = replays.mean(axis=0)
        spread = _rms((replays - mean).T) * math.sqrt(len(replays) / (len(replays) - 1))
        bias = np.maximum(np.abs(mean) - 2 * spread / math.sqrt(len(replays)), 0)
        self.stalling = bias > _STALLING * np.maximum(np.abs(scales.truth), scales.norm) + 2 * scales.ulp
        self._centre = np.where(self.stalling, mean, 0)
        self._bias = np.where(self.stalling, 0, _BIAS_MARGIN * bias)
        replays = self._centred(replays)

        # An element's few replays can all be lucky, so it gets at least what is usual among the others.
        total = scales.truth + self._centre
        predicted = scales.noise(roundoff, total)
        ratio = np.where(predicted > 0, np.minimum(_rms(replays.T) / predicted, 2), 0)
        self._noise = np.maximum(spread, min(float(_rms(ratio)), 1) * predicted)
        self._sigma = np.maximum(self._noise, np.where(self.stalling, roundoff * np.abs(total), _STEP * scales.ulp))
        self._sigma = np.maximum(self._sigma, 1e-100)
        self._size = np.maximum(np.abs(total), scales.norm)

        self._independent = len(np.unique(scales.truth))  # elements with the same terms make the same errors
        self._weights = scales.truth / (self._sigma + self._bias)
        self._weights /= max(float(np.abs(self._weights).max()), 1e-300)
        self._weights /= max(float(_rms(self._weights)) * math.sqrt(len(mean)), 1e-300)
        self._weights /= self._sigma + self._bias
        slopes, scores = self._slope(replays), self._scores(replays)
        unevenly = math.sqrt(len(mean) / self._independent)
        self._usual_slope = _MARGIN * abs(float(slopes.mean())) + 0.15 * math.sqrt(len(mean))
        self._slope_noise = max(float(slopes.std()), unevenly)
        self._usual_rms, self._usual_worst = float(_rms(scores).max()), float(scores.max())

    def _among(self, values: Array) -> Array:
        return values if self.elements.all() else values.compress(self.elements, axis=-1)

    def _centred(self, errors: Array) -> Array:
        return errors - self._centre if self.stalling.any() else errors

    def _scores(self, errors: Array) -> Array:
        scores = np.abs(errors)
        scores -= self._bias
        scores /= self._sigma
        return np.asarray(np.maximum(scores, 0.0, out=scores))

    def _slope(self, errors: Array) -> Array:
        """Against the truth, in standard deviations."""
        return np.asarray(np.einsum("...i,i", errors, self._weights))

    def _rms_limit(self, runs: int) -> float:
        return max(rms_limit(self._independent, runs), min(1.1 * self._usual_rms, _WIDEST))

    def _worst_limit(self, runs: int) -> float:
        chances = math.log(len(self._sigma) * runs)
        return max(math.sqrt(2 * chances) + _WIDEST, _TAIL * chances, 1.25 * self._usual_worst)

    @quiet
    def outliers(self, errors: Array, runs: int) -> Array:
        """A mask of the elements that are too far off by themselves, in any row of `errors`."""
        found, scores = np.zeros(len(self.elements), bool), self._scores(self._centred(self._among(errors)))
        found[self.elements] = ~(scores <= self._worst_limit(runs)).all(axis=0)
        return found

    @quiet
    def accepts(self, errors: Array) -> bool:
        """`errors` has a row for each run."""
        runs = len(errors)
        centred = self._centred(self._among(errors))
        sizes = _rms(scores := self._scores(centred))
        slope_limit = self._usual_slope + (3.5 + math.sqrt(math.log(runs))) * self._slope_noise
        return bool(
            sizes.max() <= self._rms_limit(runs)
            and _rms(sizes) <= self._rms_limit(1)
            and _rms(_rms(centred / np.hypot(self._sigma, self._bias / _BIAS_MARGIN))) <= _MOST_OVERALL
            and np.abs(self._slope(centred)).max() <= slope_limit
            and scores.max() <= self._worst_limit(runs)
        )

    @property
    @quiet
    def blind_spot(self) -> float:
        """The error that would pass, beside the last rounding, as a share of the size of a sum."""
        return float(np.quantile((self._bias + self._rms_limit(1) * self._noise) / self._size, 0.9))
