"""What a workload describes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.backends.base import Backend, Launch
from ulpscope.gpu.backends.on_device.exact import DeviceSums
from ulpscope.gpu.backends.on_device.summation import DeviceSummation
from ulpscope.gpu.backends.summation import Summation
from ulpscope.gpu.formats import DTYPES
from ulpscope.gpu.parameters import Parameter, Settings, Value
from ulpscope.gpu.progress import cached_property
from ulpscope.gpu.request import Experiment, WorkloadRequest
from ulpscope.gpu.strategies import adding_strategy, strategies
from ulpscope.gpu.strategies.base import AddingStrategy, Strategy
from ulpscope.gpu.terms import Deferred, Terms
from ulpscope.gpu.workloads.runner import Runner as Runner
from ulpscope.gpu.workloads.runner import SumRunner, judge_on_device
from ulpscope.gpu.workloads.runner import check_adds as check_adds

_FEW_TERMS, FEW_ELEMENTS = 1_000_000, 125_000
BLOCK = Parameter("block", "Threads per block.", "256", choices=("32", "64", "128", "256", "512", "1024"))


class Workload(ABC):
    """An instance holds the generated inputs, which depend on nothing but `data_key`."""

    name: ClassVar[str]
    rank: ClassVar[int] = 100  # its place in lists
    summary: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    family: ClassVar[type[Strategy] | tuple[type[Strategy], ...]]  # its strategies are the subclasses of this
    dtypes: ClassVar[tuple[str, ...]] = tuple(DTYPES)
    usual_strategy: ClassVar[str]
    remedy: ClassVar[str] = ""  # the strategy to offer when results are wrong or vary
    default_loops: ClassVar[int] = 1
    loops_help: ClassVar[str] = "Each loop adds every term again."
    opening: ClassVar[Mapping[str, Any]] = {}  # options of make_experiment with which the window's example opens
    takes_terms: ClassVar[bool] = False
    # Named starting points for the window, as a strategy and settings.
    presets: ClassVar[Mapping[str, tuple[str, Mapping[str, Value]]]] = {}

    @abstractmethod
    def __init__(self, experiment: Experiment) -> None: ...

    @abstractmethod
    def runner(self, request: WorkloadRequest, backend: Backend) -> Runner: ...

    @property
    def is_small(self) -> bool:
        """Worth keeping in case the user comes back to it."""
        return False

    def prepare(self, experiment: Experiment) -> None:  # noqa: B027 (most have nothing to do)
        """Work out on the host, ahead of time, what a runner on the GPU would have to."""

    @classmethod
    def source_files(cls, strategy: str) -> tuple[str, ...]:
        """The files in kernels that are worth reading: its own, then the strategy's."""
        return f"workloads/{cls.name.replace('-', '_')}.cuh", f"strategies/{strategies()[strategy].kernel}"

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


class AddingWorkload(Workload):
    """A workload that only has to say what its terms are, and how its kernel produces them."""

    family = AddingStrategy
    usual_strategy = "atomic"
    remedy = "exact"

    def __init__(self, experiment: Experiment) -> None:
        self.remarks: list[str] = []
        terms, self.launch = self.build(experiment, np.random.default_rng(experiment.seed))
        self._terms = terms if isinstance(terms, Deferred) else Deferred(terms.shape, len(terms), lambda: terms)
        self._on_gpu: DeviceSums | None = None

    @abstractmethod
    def build(self, experiment: Experiment, rng: np.random.Generator) -> tuple[Terms | Deferred, Launch]: ...

    @property
    def is_small(self) -> bool:
        return self._terms.most <= _FEW_TERMS and math.prod(self._terms.shape) <= FEW_ELEMENTS

    @cached_property
    def exact(self) -> ExactSum:
        return ExactSum(self._terms.make())

    def prepare(self, experiment: Experiment) -> None:
        if not judge_on_device(experiment, self._terms):
            self.exact.prepare()

    def runner(self, request: WorkloadRequest, backend: Backend) -> Runner:
        experiment = request.experiment
        name, loops, launches = experiment.strategy, experiment.total_loops, experiment.launches
        if backend.gpu and judge_on_device(experiment, self._terms):
            self._on_gpu = self._on_gpu or DeviceSums(backend.gpu, self.launch, self._terms.shape, self._terms.most)
            check_adds(self._on_gpu, experiment)
            return SumRunner(DeviceSummation(self._on_gpu, name, loops, launches), self.remarks)
        check_adds(self.exact.terms, experiment)
        strategy = adding_strategy(name, self.exact, loops, experiment.settings)
        return SumRunner(Summation(backend, strategy, self.launch, launches), self.remarks)
