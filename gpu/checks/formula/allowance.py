"""How far each element may be from the truth, and how an output measures against that."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ulpscope.gpu.checks.formula import arrays
from ulpscope.gpu.checks.formula.arrays import Tensor, dot
from ulpscope.gpu.checks.formula.program import Kind
from ulpscope.gpu.checks.formula.replay.arithmetic import Arithmetic
from ulpscope.gpu.checks.formula.replay.evaluate import UNEDITED, Edit, Evaluator, Exact
from ulpscope.gpu.checks.formula.replay.noise import Noise
from ulpscope.gpu.checks.formula.replay.sums import Memo
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Format
from ulpscope.gpu.progress import Progress, Work

REPLAYS = 16  # for each element's sigma, and as many again for the limits
CLEAR = 1.5  # an excess up to this is rounding
FAULT = 3.0  # and one from this on is not

_CAP = 20.0  # in sigma; it keeps a few wild elements from swamping the RMS and the slope
_FLUSHED = 2.0**-120  # float32 arithmetic may flush smaller results to zero
_LEAST_SIGMA = 2.0**-400  # in float64, so that errors can be divided by it and then squared
INTEGER_SIGMA = 0.05  # so that an exact integer that is off by one is far outside


@dataclass(frozen=True)
class Measures:
    """Of error / sigma. The slope is against the truth, so it is the relative error that all elements share."""

    largest: float
    rms: float
    slope: float

    @property
    def worst(self) -> float:
        return max(self.largest, self.rms, self.slope)


def rounding_sigma(values: Tensor, fmt: Format) -> Tensor:
    sigma = arrays.spacing(values, fmt) / math.sqrt(12)
    return sigma.clip(_FLUSHED if fmt.bits < 64 else _LEAST_SIGMA, None)


@dataclass(frozen=True, eq=False)
class Allowance:
    """All arrays are flat."""

    fmt: Format
    truth: Tensor  # clipped to the format's range, and zero for NaN
    sigma: Tensor
    jump: Tensor | None = None  # what an element changes by, if rounding tips a comparison
    ignored: Tensor | None = None  # NaN in the truth, or in some replay
    undefined: Tensor | None = None  # NaN in the truth and in every replay
    limits: Measures = Measures(1, 1, 1)

    def error(self, values: Tensor) -> Tensor:
        """Infinite for a NaN that the truth does not have."""
        xp, largest = arrays.module_of(values), float(self.fmt.largest)
        error = (values.clip(-largest, largest) if self.fmt.is_float else values) - self.truth
        if (nan := xp.isnan(error)).any():
            error = xp.where(nan & (abs(self.truth) < largest), math.inf, xp.where(nan, 0.0, error))
        if self.jump is not None:
            error = xp.sign(error) * (abs(error) - self.jump).clip(0, None)
        return error if self.ignored is None else xp.where(self.ignored, 0.0, error)

    def measure(self, error: Tensor, among: Tensor | None = None) -> Measures:
        z, weights = error / self.sigma, self.truth / self.sigma
        if among is not None:
            z, weights = z[among], weights[among]
        if not len(z):
            return Measures(0, 0, 0)
        capped, power = z.clip(-_CAP, _CAP), dot(weights, weights)
        slope = abs(dot(capped, weights)) / power if power else 0.0
        return Measures(float(abs(z).max()), math.sqrt(dot(capped, capped) / len(z)), slope)

    def ratios(self, values: Tensor, among: Tensor | None = None) -> Measures:
        """Each measure, over the most that correct replays show."""
        found, limits = self.measure(self.error(values), among), self.limits
        fewer = 1.0 if among is None else math.sqrt(len(values) / max(int(among.sum()), 1))
        rms_limit = limits.rms if among is None else max(limits.rms, _rms_floor(int(among.sum())))
        return Measures(found.largest / limits.largest, found.rms / rms_limit, found.slope / (limits.slope * fewer))

    def excess(self, values: Tensor, among: Tensor | None = None) -> float:
        return self.ratios(values, among).worst

    def bound(self, margin: float = CLEAR) -> Tensor:
        bound = self.sigma * (margin * self.limits.largest)
        bound = bound if self.jump is None else bound + self.jump
        return bound if self.ignored is None else arrays.module_of(bound).where(self.ignored, math.inf, bound)

    def outside(self, values: Tensor) -> Tensor:
        return abs(self.error(values)) > self.sigma * (CLEAR * self.limits.largest)

    def on_host(self) -> Allowance:
        names = ("truth", "sigma", "jump", "ignored", "undefined")
        moved: dict[str, Tensor] = {
            name: arrays.on_host(held) for name in names if (held := getattr(self, name)) is not None
        }
        return replace(self, **moved)


def _rms_floor(count: int) -> float:
    return 1 + 1.7 / math.sqrt(max(count, 1))


def _with_floor(sigma: Tensor, truth: Tensor, arithmetic: Arithmetic) -> Tensor:
    """What is tiny beside most of the output need not be accurate."""
    typical = float(arrays.module_of(truth).median(abs(truth[:: len(sigma) // 4096 | 1])))
    return sigma.clip(typical * arithmetic.working.unit_roundoff / 2 if typical < 1e8 else 0, None)


def flat(values: Tensor) -> Tensor:
    return arrays.cast(values, "float64").reshape(-1)


class _Builder:
    """Takes one output's replays, one at a time."""

    def __init__(self, truth: Tensor, fmt: Format, is_integer: bool) -> None:
        xp = self.xp = arrays.module_of(truth)
        self.fmt, self.is_integer = fmt, is_integer and not fmt.is_float
        self.nan = xp.isnan(truth)
        self.undefined = self.nan if self.nan.any() else None
        self.truth = self._clipped(xp.where(self.nan, 0.0, truth))
        self.unit = xp.full_like(truth, INTEGER_SIGMA) if self.is_integer else rounding_sigma(self.truth, fmt)
        self.squares = xp.zeros_like(truth)  # in units of the final rounding, so that they cannot overflow
        self.jump: Tensor | None = None
        self.measures: list[Measures] = []

    def _clipped(self, values: Tensor) -> Tensor:
        return values.clip(-self.fmt.largest, self.fmt.largest) if self.fmt.is_float else values

    def _inspect(self, values: Tensor) -> None:
        if arrays.size_of(values) != len(self.truth):
            raise InputError("The shape of the formula's result depends on rounding, so it cannot be judged.")
        if self.undefined is not None:
            self.undefined = self.undefined & self.xp.isnan(values)

    def _deviation(self, values: Tensor) -> Tensor:
        self._inspect(values)
        return self._clipped(values) - self.truth

    def add(self, values: Tensor) -> None:
        deviation = self._deviation(values)
        deviation /= self.unit
        deviation *= deviation
        self.squares += deviation

    def add_probe(self, values: Tensor) -> None:
        jump = abs(self._deviation(values))
        self.jump = jump if self.jump is None else self.xp.maximum(jump, self.jump)

    def settle(self, arithmetic: Arithmetic, replays: int) -> None:
        xp, jump = self.xp, self.jump
        ignored = self.nan | ~xp.isfinite(self.squares if jump is None else self.squares + jump)
        sigma = self.unit * (1 + xp.where(ignored, 0.0, self.squares) / replays) ** 0.5
        if arithmetic.loose and not self.is_integer:
            sigma = _with_floor(sigma, self.truth, arithmetic)
        if jump is not None:
            jump = xp.where(~ignored & (jump > (0 if self.is_integer else 3 * sigma)), jump, 0.0)
        self.allowance = Allowance(self.fmt, self.truth, sigma, jump, ignored if ignored.any() else None)
        del self.squares, self.unit

    def calibrate(self, values: Tensor) -> None:
        self._inspect(values)
        known = self.allowance
        error = known.error(arrays.round_to(values, self.fmt))
        measures = known.measure(error)
        if measures.largest == math.inf:
            wild = ~self.xp.isfinite(error)
            self.allowance = known = replace(known, ignored=wild if known.ignored is None else wild | known.ignored)
            measures = known.measure(self.xp.where(wild, 0.0, error))
        self.measures.append(measures)

    def finish(self, arithmetic: Arithmetic) -> Allowance:
        """Sixteen replays of a few elements can all be small by chance, so each limit has a floor from theory."""
        known, slopes = self.allowance, [one.slope for one in self.measures]
        weights = known.truth / known.sigma
        power = dot(weights, weights)
        limits = Measures(
            max(3.0, *(one.largest for one in self.measures)),
            max(_rms_floor(len(weights)), *(one.rms for one in self.measures)),
            max(
                2.5 / math.sqrt(power) if power else math.inf,
                2.5 * math.sqrt(math.fsum(s * s for s in slopes) / REPLAYS),
                arithmetic.working.unit_roundoff,
                *slopes,
            ),
        )
        return replace(known, limits=limits, undefined=self.undefined)


class Model:
    """A formula, perhaps edited, with its truth and its allowances under each arithmetic that is asked for."""

    def __init__(
        self, evaluator: Evaluator, truths: Mapping[str, Tensor], formats: Mapping[str, Format], edit: Edit = UNEDITED
    ) -> None:
        self.evaluator, self.truths, self.formats, self.edit = evaluator, truths, formats, edit
        widest = max(formats.values(), key=lambda fmt: fmt.precision)
        self.memo = Memo(widest, max(arrays.size_of(truths[name]) for name in formats), evaluator.program.convolves)
        self._known: dict[Arithmetic, dict[str, Allowance]] = {}

    def edited(self, name: str, edit: Edit) -> Work[Model]:
        truths = yield from self.evaluator.run(Exact(), Progress("Testing a cause", 0.0), edit)
        return Model(self.evaluator, truths, {name: self.formats[name]}, edit)

    def allowance(self, name: str, arithmetic: Arithmetic) -> Work[Allowance]:
        if arithmetic not in self._known:
            self._known[arithmetic] = (yield from self._borrow(arithmetic)) or (yield from self._replay(arithmetic))
        return self._known[arithmetic][name]

    def _borrow(self, loose: Arithmetic) -> Work[dict[str, Allowance] | None]:
        """For a plain product the loose replays are the tight ones, as one of each with the same seed shows."""
        tight, program = replace(loose, loose=False), self.evaluator.program
        is_plain = len(program.of_kind(Kind.MOVE, Kind.PRODUCT)) == len(program.steps)
        if loose.storage or tight not in self._known or not (is_plain and self.memo.output.is_float):
            return None
        progress = Progress("Replaying the formula", 0.0)
        a = yield from self.evaluator.run(Noise(tight, self.memo, program), progress, self.edit)
        b = yield from self.evaluator.run(Noise(loose, self.memo, program), progress, self.edit)
        known = self._known[tight]
        if not all(bool((a[name] == b[name]).all()) for name in known):
            return None
        return {name: replace(one, sigma=_with_floor(one.sigma, one.truth, loose)) for name, one in known.items()}

    def _replay(self, arithmetic: Arithmetic) -> Work[dict[str, Allowance]]:
        program = self.evaluator.program
        outputs, noise = program.outputs, Noise(arithmetic, self.memo, program)
        builders = {
            name: _Builder(flat(self.truths[name]), fmt, not arrays.is_inexact(outputs[name].dtype))
            for name, fmt in self.formats.items()
        }

        def run(method: Exact, take: Callable[[_Builder, Tensor], None], done: int) -> Work[None]:
            task = "Replaying the formula" if self.edit is UNEDITED else "Testing a cause"
            results = yield from self.evaluator.run(method, Progress(task, done / (2 * REPLAYS)), self.edit)
            for name, builder in builders.items():
                take(builder, flat(results[name]))

        # With few elements the verdict hangs on single sigmas, so they get more replays where those cost little.
        is_small = self.memo.output_size < 64 and sum(map(arrays.size_of, program.leaves.values())) < 1 << 16
        count = REPLAYS * (4 if is_small and len(program.steps) < 100 else 1)
        for replay in range(count):
            yield from run(noise, _Builder.add, replay * REPLAYS // count)
        for probe in noise.ranges.probes():
            yield from run(probe, _Builder.add_probe, REPLAYS)
        for builder in builders.values():
            builder.settle(arithmetic, count)
        for replay in range(REPLAYS):
            noise.real_share = (0.0, 0.5, 0.0, 1.0)[replay % 4]
            yield from run(noise, _Builder.calibrate, REPLAYS + replay)
        return {name: builder.finish(arithmetic) for name, builder in builders.items()}
