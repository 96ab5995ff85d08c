"""Runs a matrix product with its kernel on the GPU, or with the model on the CPU."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ulpscope.gpu.analysis.expected import same
from ulpscope.gpu.analysis.history import History
from ulpscope.gpu.analysis.matmul.blocks import trace_blocks
from ulpscope.gpu.analysis.matmul.output import ProductOutput, ProductProblem, ProductScan
from ulpscope.gpu.analysis.matmul.run import Checkpoints, ProductRun
from ulpscope.gpu.analysis.verdict.threshold import ThresholdScan, default_tolerance
from ulpscope.gpu.backends.adders import median_milliseconds
from ulpscope.gpu.backends.base import Backend
from ulpscope.gpu.backends.matmul import DeviceProduct, matmul_source, state_bytes, upload_operands
from ulpscope.gpu.backends.summation import LONGEST_TIMED_SECONDS
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.progress import Progress, Work, cached_property
from ulpscope.gpu.text import brief
from ulpscope.gpu.workloads.runner import Runner

if TYPE_CHECKING:
    from ulpscope.gpu.backends.device import Buffer, Device

# The cost of a scan's loop, in terms of the model. Fewer elements than the idle ones are no quicker.
_IDLE_ELEMENTS, _GPU_IDLE_ELEMENTS, _GPU_SPEED, _JUDGING_COST = 2000, 100_000, 10_000, 50


class Products:
    """What the runs of one strategy share, whatever their loops."""

    def __init__(self, problem: ProductProblem, a: Array, b: Array, gpu: "Device | None") -> None:
        self.problem, self.a, self.b, self.gpu = problem, a, b, gpu

    @cached_property
    def _operands(self) -> tuple["Buffer", "Buffer"]:
        assert self.gpu
        return upload_operands(self.gpu, self.problem.arithmetics[0], self.a, self.b)

    @cached_property
    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self.problem.arithmetics, self.a, self.b)

    def on_device(self) -> DeviceProduct:
        assert self.gpu
        return DeviceProduct(self.gpu, self.problem.arithmetics[0], *self._operands)

    def start(self, loops: int, rng: np.random.Generator) -> ProductRun:
        """A run on its way to `loops`. A GPU's starts from the first term."""
        return ProductRun([self.on_device()], len(self.b)) if self.gpu else self._checkpoints.resume(loops, rng)

    def remember(self, run: ProductRun) -> None:
        if not self.gpu:
            self._checkpoints.save(run)


class ProductRunner(Runner):
    has_history = True

    def __init__(
        self, products: Products, backend: Backend, loops: int, architectures: Sequence[str], remarks: Sequence[str]
    ) -> None:
        self._products, self._problem, self._loops, self.backend = products, products.problem, loops, backend
        self.architectures, self._remarks, self._arithmetic = architectures, remarks, products.problem.arithmetics[0]
        self.sums = self._output = ProductOutput(products.problem, loops)
        self.outputs = [self._output]
        self.terms_per_loop = len(products.b)
        if not products.gpu:
            whose = f" of {architectures[0].title()}" if self._arithmetic.core and len(architectures) == 1 else ""
            self.model = f"CPU model{whose}"
        self._seconds, self._skipped = 0.0, 0
        self._traced: dict[int, History] = {}  # the latest, where the order is fixed

    def run(self, rng: np.random.Generator) -> Work[None]:
        self._output.add((yield from self._multiply(rng)))

    def _multiply(self, rng: np.random.Generator) -> Work[Array]:
        products, loops, k = self._products, self._loops, len(self._products.b)
        if self._arithmetic.exact and not products.gpu:
            return self._problem.exact.rounded(loops)
        run = products.start(loops, rng)
        proved = 0 if products.gpu else min(int(self._problem.guaranteed.min()), loops)
        values, shown = None, Progress("Multiplying", 0.0)
        while run.loops < loops:
            if run.loops < proved:
                run.step_over_exact(proved, self._problem.period)
            elif (values := run.step(loops)) is not None and run.loops < loops:
                shown = replace(shown, loops=run.loops, peek=values.copy)
            if run.loops < loops:
                yield replace(shown, fraction=(run.skipped_loops + run.terms / k) / loops)
        products.remember(run)
        self._seconds, self._skipped = run.seconds, run.skipped_loops
        return run.values() if values is None else values

    @property
    def source(self) -> str:
        return matmul_source(self._problem.arithmetics[-1])

    def notes(self) -> list[str]:
        notes, names = list(self._remarks), [name.title() for name in self.architectures]
        if len(names) > 1:
            notes += [f"The first axis is the architecture: {', '.join(names)}.", *self._side_by_side(names)]
        if self._arithmetic.core:
            whose = f"{names[0]}'s" if len(names) == 1 else "their"
            notes.append(
                f"Run on {whose} tensor cores." if self._products.gpu else f"A bit-exact model of {whose} tensor cores."
            )
        if self._skipped:
            notes.append(f"Skipped the exact part: {self._skipped:,} loops are proved, not run.")
        return notes

    def _side_by_side(self, names: Sequence[str]) -> list[str]:
        stats = self._output.stats
        values, worst = (part.reshape(len(names), -1) for part in (stats.latest.values, stats.worst.error))
        lines = [
            f"{name}: worst error {brief(float(errors.max()), 3)}" for name, errors in zip(names, worst, strict=True)
        ]
        for at, own in enumerate(values[:-1]):
            lines[at] += (
                f", and {int((~same(own, values[-1])).sum()):,} of {len(own):,} elements differ from {names[-1]}'s"
            )
        return [f"{line}." for line in lines]

    def kernel_milliseconds(self) -> float | None:
        if not (gpu := self._products.gpu) or self._seconds > LONGEST_TIMED_SECONDS:
            return None
        product = self._products.on_device()
        return median_milliseconds(gpu, lambda: product.launch(0, len(self._products.b) * self._loops))

    def model_seconds(self) -> float:
        return self._seconds

    def extra_bytes(self) -> int:
        return state_bytes(self._arithmetic, *self._problem.shape[-2:])

    def usual_tolerance(self) -> float:
        """With a wider output, half a step of the inputs: past that, adding has lost more than rounding them did."""
        operands, output = self._arithmetic.operands, self._arithmetic.output
        usual = default_tolerance(output, int(self._problem.guaranteed.min()))
        return usual and max(usual, 2.0 ** (output.precision - operands.precision - 1))

    @property
    def scan_key(self) -> Hashable:
        return self._products

    def scan(self, tolerance: float, runs: int, rng: np.random.Generator) -> ThresholdScan:
        products, size, k = self._products, self._output.size, len(self._products.b)
        adding = (size + _GPU_IDLE_ELEMENTS) * k / _GPU_SPEED if products.gpu else (size + _IDLE_ELEMENTS) * k
        cost = adding + (size + _IDLE_ELEMENTS) * _JUDGING_COST
        return ProductScan(self._problem, lambda: products.start(0, rng), products.remember, tolerance, runs, cost)

    def history(self, element: int, rng: np.random.Generator) -> Work[History]:
        """The model's. Where the order is fixed, it is held against the GPU's result."""
        if self._arithmetic.exact:
            raise InputError("exact has no history to show: it loses nothing until it rounds the result.")
        if element in self._traced:
            return self._traced[element]
        products, arithmetics = self._products, self._problem.arithmetics
        layer, row, column = map(int, np.unravel_index(element, (len(arithmetics), *self._problem.shape[-2:])))
        operands = products.a[row], products.b[:, column]
        history = yield from trace_blocks(arithmetics[layer], *operands, self._loops, rng)
        remarks = [f"This is {self.architectures[layer].title()}."] * (len(arithmetics) > 1)
        if self._arithmetic.splits:
            remarks.append("The order of the atomic adds is simulated.")
        elif products.gpu and len(history) == history.total_adds:
            stats = self._output.stats
            values = stats.latest.values if stats.count else (yield from self._multiply(rng))
            history = replace(history, replayed=bool(same(values[element], history.result[0])))
            remarks.append(f"The GPU gave {'the same' if history.replayed else 'other'} bits.")
        history = replace(history, remarks=(*history.remarks, *remarks))
        self._traced = {} if self._arithmetic.splits else {element: history}
        return history
