"""Three arrays added element by element, with two bugs that have nothing to do with rounding."""

from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.backends.adders import median_milliseconds
from ulpscope.gpu.backends.base import Backend
from ulpscope.gpu.backends.source import assemble
from ulpscope.gpu.backends.summation import Summation
from ulpscope.gpu.errors import TimeLimitError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.memory import require_room
from ulpscope.gpu.parameters import Parameter
from ulpscope.gpu.progress import Progress, Work, cached_property, wait_until
from ulpscope.gpu.request import Experiment, WorkloadRequest
from ulpscope.gpu.strategies.direct import Direct
from ulpscope.gpu.strategies.serial import Serial
from ulpscope.gpu.terms import Terms
from ulpscope.gpu.workloads.base import BLOCK, FEW_ELEMENTS, Runner, Workload, check_adds
from ulpscope.gpu.workloads.runner import SumRunner

if TYPE_CHECKING:
    from ulpscope.gpu.backends.device import Buffer

_PREFILLS = (0, 77)
_GIVE_UP_SECONDS = 4  # the endless loop ends by itself after this long
_ADDS_PER_LAUNCH, _MOST_LOOPS_PER_LAUNCH = 10**9, 10**6
_FAULTS = {
    "none": "",
    "unwritten": "the length never reaches the kernel",
    "endless": "the kernel's loop does not advance",
}


class VectorAdd(Workload):
    name = "vector-add"
    rank = 60
    summary = "Three arrays are added element by element. No two threads share an address."
    loops_help = "Each loop adds a + b + c to the output again."
    opening = MappingProxyType({"dtype": "float16", "loops": 40})
    family = Direct
    usual_strategy = "direct"
    parameters = (
        Parameter("size", "The length of the arrays.", 4096, limits=(1, 2**30)),
        BLOCK,
        Parameter("fault", "A bug planted on purpose.", "none", choices=tuple(_FAULTS)),
    )

    def __init__(self, experiment: Experiment) -> None:
        size, rng = experiment.whole("size"), np.random.default_rng(experiment.seed)
        require_room(3 * size, size)
        # Whole numbers whose sums fit even bfloat16, so that one loop is exact and only a bug can show.
        self.arrays = experiment.format.sample(rng.integers(1, 64, (3, size)).astype(np.float64), 1)
        self.exact = ExactSum(Terms.from_rows(self.arrays, (size,)))

    @property
    def is_small(self) -> bool:
        return self.exact.terms.size <= FEW_ELEMENTS

    def prepare(self, experiment: Experiment) -> None:
        self.exact.prepare()

    def runner(self, request: WorkloadRequest, backend: Backend) -> Runner:
        return _VectorAddRunner(self, request, backend)


class _VectorAddRunner(SumRunner):
    def __init__(self, workload: VectorAdd, request: WorkloadRequest, backend: Backend) -> None:
        self._arrays, self._gpu, self._timeout = workload.arrays, backend.gpu, request.timeout
        self._experiment = experiment = request.experiment
        self._inputs: tuple[Buffer, ...] = ()
        check_adds(workload.exact.terms, experiment)
        self._fault, self._size = str(experiment.settings["fault"]), experiment.whole("size")
        self._length = 0 if self._fault == "unwritten" else self._size
        self._block = experiment.whole("block")
        self._blocks = 1 if self._fault == "endless" else -(-self._size // self._block)
        self._stride = 0 if self._fault == "endless" else self._blocks * self._block
        self._most_loops = int(np.clip(_ADDS_PER_LAUNCH // self._size, 1, _MOST_LOOPS_PER_LAUNCH))
        # A thread's adds are a serial sum, which therefore serves as the model and for the threshold.
        super().__init__(Summation(backend, Serial(workload.exact, experiment.total_loops, {})))

    @cached_property
    def source(self) -> str:
        return assemble(
            {"value_t": self._experiment.format}, ["workloads/vector_add.cuh", f"strategies/{Direct.kernel}"]
        )

    def run(self, rng: np.random.Generator) -> Work[None]:
        """An element that holds its prefill may do so by chance, so it is tried again with another."""
        first, second = (np.full(self._size, value, self._experiment.format.dtype) for value in _PREFILLS)
        output, values = self.outputs[0].on_host(), (yield from self._write_over(first, rng))
        if (kept := values == first).any():
            output.unwritten |= kept & ((yield from self._write_over(second, rng)) == second)
        output.add(values)

    def _write_over(self, prefill: Array, rng: np.random.Generator) -> Work[Array]:
        return self._on_gpu(prefill) if self._gpu else self._on_cpu(prefill, rng)

    def _on_cpu(self, prefill: Array, rng: np.random.Generator) -> Work[Array]:
        sums = yield from self.summation.run(rng)
        out, at = prefill.copy(), 0

        def one_more_round() -> bool:
            nonlocal at
            end = min(at + self._blocks * self._block, self._length)
            out[at:end] = sums[at:end]
            at += self._stride
            return at >= self._length

        yield from wait_until(one_more_round, self._timeout, "the kernel")
        return out

    def _on_gpu(self, prefill: Array) -> Work[Array]:
        gpu, total, per_launch = self._gpu, self._experiment.total_loops, self._experiment.loops
        assert gpu
        out, gave_up = gpu.upload(prefill), gpu.upload(np.zeros(1, np.int32))
        self._inputs = self._inputs or tuple(map(gpu.upload, self._arrays))
        a, b, c = self._inputs
        job = (a, b, c, out, gave_up, self._length, self._stride, _GIVE_UP_SECONDS * 10**9)
        self._launch = partial(gpu.launch, self.source, "vector_add", self._blocks, self._block, job)
        done = 0
        while done < total:
            loops = min(per_launch - done % per_launch, self._most_loops)
            self.summation.split |= loops < per_launch
            self._launch(done, loops)
            yield from wait_until(gpu.idle, self._timeout, "the kernel")
            if gave_up.download()[0]:
                raise TimeLimitError(f"Time-out: the kernel was still in its loop after {_GIVE_UP_SECONDS} s.")
            done += loops
            yield Progress("Adding", done / total, done, out.download)
        return out.download()

    def notes(self) -> list[str]:
        return [f"Planted bug: {_FAULTS[self._fault]}. The threshold is that of the kernel without it."] * (
            self._fault != "none"
        ) + super().notes()

    def kernel_milliseconds(self) -> float | None:
        loops, launches = self._experiment.loops, self._experiment.launches
        if not self._gpu or loops * launches > self._most_loops:
            return None
        return median_milliseconds(self._gpu, lambda: [self._launch(done, loops) for done in range(launches)])

    def extra_bytes(self) -> int:
        return 0
