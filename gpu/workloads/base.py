"""What a workload describes, and how one is run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from ulpscope.gpu.analysis.accumulators import MAX_ADDS
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.outputs import Output, SumOutput
from ulpscope.gpu.backends.base import Backend, Launch
from ulpscope.gpu.backends.summation import Summation
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.parameters import Parameter, Settings, Value
from ulpscope.gpu.request import Experiment, Request
from ulpscope.gpu.strategies import adding_strategy
from ulpscope.gpu.strategies.base import AddingStrategy, Strategy
from ulpscope.gpu.terms import Terms
from ulpscope.gpu.work import Work

BLOCK = Parameter("block", "Threads per block.", "256", choices=("32", "64", "128", "256", "512", "1024"))


class Trial(ABC):
    """A workload set up for one request on one back end."""

    outputs: list[Output]
    # The output that has a threshold, and what adds it up. Both are known by the end of the first run.
    sums: SumOutput
    summation: Summation

    @abstractmethod
    def run(self, rng: np.random.Generator) -> Work[None]:
        """Add one run to every output."""

    @property
    def has_sums(self) -> bool:
        return hasattr(self, "sums")

    @property
    def source(self) -> str:
        """The CUDA source of the chosen strategy."""
        return self.summation.source

    def notes(self) -> list[str]:
        return self.summation.notes()

    def kernel_milliseconds(self) -> float | None:
        return self.summation.kernel_milliseconds()

    def extra_bytes(self) -> int:
        return self.summation.extra_bytes()


class Workload(ABC):
    """An instance holds the generated inputs, which depend on nothing but `data_key`."""

    name: ClassVar[str]
    rank: ClassVar[int] = 100  # its place in lists
    summary: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    family: ClassVar[type[Strategy]]  # its strategies are the subclasses of this
    usual_strategy: ClassVar[str]
    remedy: ClassVar[str] = ""  # the strategy to offer when results are wrong or vary
    default_loops: ClassVar[int] = 1
    takes_terms: ClassVar[bool] = False
    # Named starting points for the window, as a strategy and settings.
    presets: ClassVar[Mapping[str, tuple[str, Mapping[str, Value]]]] = {}

    @abstractmethod
    def __init__(self, experiment: Experiment) -> None: ...

    @abstractmethod
    def trial(self, request: Request, backend: Backend) -> Trial: ...

    @classmethod
    def default_dtype(cls, terms: str | None) -> str:
        return "float32"

    @classmethod
    def default_strategy(cls, settings: Settings) -> str:
        return cls.usual_strategy

    @classmethod  # noqa: B027 (most workloads have nothing to add)
    def check(cls, experiment: Experiment) -> None:
        """Refuse settings that do not go together. It must be quick: the window calls it for every choice."""

    @classmethod
    def data_key(cls, experiment: Experiment) -> tuple[object, ...]:
        values = [experiment.settings.get(item.name) for item in cls.parameters]
        named = [value for item, value in zip(cls.parameters, values, strict=True) if item.suffixes]
        paths = [Path(str(name)) for name in (*named, experiment.terms) if name]
        stamps = [path.stat().st_mtime_ns for path in paths if path.is_file()]
        return cls.name, experiment.dtype, experiment.seed, experiment.terms, *values, *stamps


def check_adds(terms: Terms, experiment: Experiment) -> None:
    most = MAX_ADDS // 2 // terms.depth
    if experiment.total_loops > most:
        raise InputError(f"With {terms.depth:,} terms in one element, the total loops can be 1 to {most:,}.")


class AddingWorkload(Workload):
    """A workload that only has to say what its terms are, and how its kernel produces them."""

    family = AddingStrategy
    usual_strategy = "atomic"
    remedy = "exact"

    def __init__(self, experiment: Experiment) -> None:
        self.remarks: list[str] = []
        terms, self.launch = self.build(experiment, np.random.default_rng(experiment.seed))
        self.exact = ExactSum(terms)

    @abstractmethod
    def build(self, experiment: Experiment, rng: np.random.Generator) -> tuple[Terms, Launch]: ...

    def trial(self, request: Request, backend: Backend) -> Trial:
        return _AddingTrial(self, request.experiment, backend)


class _AddingTrial(Trial):
    def __init__(self, workload: AddingWorkload, experiment: Experiment, backend: Backend) -> None:
        check_adds(workload.exact.terms, experiment)
        strategy = adding_strategy(experiment.strategy, workload.exact, experiment.total_loops, experiment.settings)
        self._remarks = workload.remarks
        self.summation = summation = Summation(backend, strategy, workload.launch, experiment.launches)
        self.sums = SumOutput("result", summation.problem, summation.replay, summation.count_adds)
        if not strategy.unproved:
            self.sums.promise(strategy.guaranteed)
        self.outputs = [self.sums]

    def run(self, rng: np.random.Generator) -> Work[None]:
        self.sums.add((yield from self.summation.run(rng)))

    def notes(self) -> list[str]:
        return self._remarks + super().notes()
