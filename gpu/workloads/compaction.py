"""Threads that pass a predicate claim slots, and the values that they carry are summed by slot."""

from typing import ClassVar

import numpy as np

from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.verdict.compaction import EMPTY, RegroupedOutput, SlotsOutput
from ulpscope.gpu.analysis.verdict.sum_output import SumOutput
from ulpscope.gpu.backends.adders import median_milliseconds
from ulpscope.gpu.backends.base import Backend
from ulpscope.gpu.backends.exact_sum import compact, compaction_scratch
from ulpscope.gpu.backends.source import assemble, scan_source
from ulpscope.gpu.backends.summation import Summation
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import DTYPES, Array
from ulpscope.gpu.memory import require_room
from ulpscope.gpu.parameters import Parameter, Settings
from ulpscope.gpu.progress import Work, cached_property
from ulpscope.gpu.request import Experiment, WorkloadRequest
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.strategies.claiming import ClaimingStrategy
from ulpscope.gpu.strategies.scan import Scan
from ulpscope.gpu.strategies.serial import Serial
from ulpscope.gpu.terms import WARP, Terms
from ulpscope.gpu.workloads.base import BLOCK, FEW_ELEMENTS, Workload
from ulpscope.gpu.workloads.runner import Runner, SumRunner, check_adds

_GROUP = 32  # slots per sum
_FAULTS = {
    "none": "",
    "no-init": "the counter is not cleared between runs",
    "no-barrier": "a barrier is missing, and each block's last warp is delayed on purpose to make that show",
    "racy-counter": "the counter is incremented by a plain +=",
}


def _claiming() -> dict[str, type[ClaimingStrategy]]:
    return {name: kind for name, kind in strategies().items() if issubclass(kind, ClaimingStrategy)}


class Compaction(Workload):
    name = "compaction"
    rank = 20
    summary = "Threads that pass a predicate claim slots, and their values are summed 32 slots at a time."
    loops_help = "Each loop adds the slots' values again."
    family = ClaimingStrategy
    usual_strategy = "global-atomic"
    remedy = "scan"
    parameters = (
        Parameter("size", "How many threads there are.", 4096, limits=(1, 2**30)),
        BLOCK,
        Parameter(
            "predicate",
            "Which threads survive. half and rare (one in 16) are drawn from the seed.",
            "odd",
            choices=("odd", "third", "half", "rare", "all"),
        ),
        Parameter("fault", "A bug planted on purpose.", "none", choices=tuple(_FAULTS)),
    )
    presets: ClassVar = {"compaction, one block of 64": ("shared-atomic", {"size": 64, "block": "64"})}

    @classmethod
    def default_strategy(cls, settings: Settings) -> str:
        return "shared-atomic" if settings.get("fault") == "no-barrier" else cls.usual_strategy

    @classmethod
    def check(cls, experiment: Experiment) -> None:
        fault = experiment.settings["fault"]
        if fault != "none" and fault not in _claiming()[experiment.strategy].faults:
            allowed = ", ".join(name for name, kind in _claiming().items() if fault in kind.faults)
            part = "barrier to leave out" if fault == "no-barrier" else "counter"
            raise InputError(f"{experiment.strategy} has no {part}. The fault {fault} goes with: {allowed}.")
        if fault == "no-barrier" and experiment.whole("block") == WARP:
            raise InputError("The fault no-barrier needs two warps in a block: a block of 64 or more.")

    def __init__(self, experiment: Experiment) -> None:
        size, rng = experiment.whole("size"), np.random.default_rng(experiment.seed)
        require_room(size, size)
        self.values = experiment.format.sample(rng.random(size), 1000)
        thread, luck = np.arange(size), rng.random(size)
        predicates = {"odd": thread % 2 == 1, "third": thread % 3 == 0, "half": luck < 1 / 2, "rare": luck < 1 / 16}
        self.passes: Array = predicates.get(str(experiment.settings["predicate"]), np.ones(size, bool))
        survivors = int(self.passes.sum())
        self.ones = ExactSum(Terms((1,), np.zeros(survivors, np.int64), np.ones(survivors, np.int32)))

    @property
    def is_small(self) -> bool:
        return len(self.values) <= FEW_ELEMENTS

    def runner(self, request: WorkloadRequest, backend: Backend) -> Runner:
        return _CompactionRunner(self, request.experiment, backend)


class _CompactionRunner(SumRunner):
    sums: RegroupedOutput | None

    def __init__(self, workload: Compaction, experiment: Experiment, backend: Backend) -> None:
        self._workload, self._experiment, self._backend = workload, experiment, backend
        self._strategy = _claiming()[experiment.strategy]
        self._fault, self._block = str(experiment.settings["fault"]), experiment.whole("block")
        self._blocks = -(-len(workload.passes) // self._block)
        self._counter = np.zeros(1, np.int32)  # as the previous run left it
        super().__init__(counting := Summation(backend, Serial(workload.ones, 1, {})))
        self.sums = None  # the summation of the first run's slots takes the place of the count's
        self._count = SumOutput("count", counting.problem, counting.replay)
        self._slots = SlotsOutput(workload.passes, self._count)
        self.outputs = [self._slots, self._count]

    @cached_property
    def source(self) -> str:
        if self._strategy is Scan:
            return scan_source()
        return assemble(
            {"value_t": DTYPES["int32"]}, ["workloads/compaction.cuh", f"strategies/{self._strategy.kernel}"]
        )

    def run(self, rng: np.random.Generator) -> Work[None]:
        if self._fault != "no-init":
            self._counter = np.zeros(1, np.int32)
        slots, self._counter = self._claim_on_gpu()[:2] if self._backend.gpu else self._claim_on_cpu(rng)
        summation = self._sum_of(slots)
        values = yield from summation.run(rng)
        if not self.sums:
            self.summation = summation
            self.sums = RegroupedOutput("sum", summation.problem, summation.replay, self._slots)
            self.outputs = [self._slots, self._count, self.sums]
        yield from self.sums.add_own(values, summation.problem)
        self._slots.add(slots)
        self._count.add(self._counter)

    def _claim_on_cpu(self, rng: np.random.Generator) -> tuple[Array, Array]:
        threads, claimed, count = self._strategy.model(self._slots.stable, self._block, self._fault, rng)
        slots = np.full(self._slots.size, EMPTY, np.int32)
        claimed = claimed + int(self._counter[0])
        inside = (claimed >= 0) & (claimed < len(slots))
        slots[claimed[inside]] = threads[inside]
        return slots, self._counter + np.int32(count)

    def _claim_on_gpu(self, timed: bool = False) -> tuple[Array, Array, float | None]:
        gpu, word = self._backend.gpu, np.dtype(np.int32)
        assert gpu
        slots, counter = gpu.upload(np.full(self._slots.size, EMPTY, word)), gpu.upload(self._counter)
        passes, scratch = gpu.upload(self._workload.passes), gpu.empty((self.extra_bytes(),), np.dtype(np.uint8))
        planted = (int(self._fault == "racy-counter"), int(self._fault == "no-barrier"))

        def claim() -> None:
            if self._strategy is Scan:
                compact(gpu, passes, None, scratch, slots, counter)
                return
            if timed:
                counter.fill_bytes(0)
            job = (passes, slots, counter, self._slots.size, *planted)
            gpu.launch(self.source, "claim", self._blocks, self._block, job)

        claim()
        return slots.download(), counter.download(), median_milliseconds(gpu, claim) if timed else None

    def _sum_of(self, slots: Array) -> Summation:
        used = slots[: len(self._slots.stable)]
        filled = np.flatnonzero(used != EMPTY)
        terms = Terms((max(-(-len(used) // _GROUP), 1),), filled // _GROUP, self._workload.values[used[filled]])
        check_adds(terms, self._experiment)
        serial = Serial(ExactSum(terms), self._experiment.total_loops, {})
        return Summation(self._backend, serial, launches=self._experiment.launches)

    def notes(self) -> list[str]:
        return [f"Planted bug: {_FAULTS[self._fault]}."] * (self._fault != "none") + super().notes()

    def kernel_milliseconds(self) -> float | None:
        """Of claiming the slots, which is all that the strategies differ in."""
        return self._claim_on_gpu(timed=True)[2] if self._backend.gpu else None

    def extra_bytes(self) -> int:
        return compaction_scratch(self._slots.size) if self._strategy is Scan else 0
