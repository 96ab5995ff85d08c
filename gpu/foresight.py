"""Which kernels the next change of a control is likely to need."""

from collections.abc import Iterator
from functools import cache

from ulpscope.gpu.backends.base import Backend
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.experiment import make_experiment, strategies_for
from ulpscope.gpu.formats import DTYPES
from ulpscope.gpu.request import Experiment, Request
from ulpscope.gpu.workloads import workloads

_TINY = 8


@cache
def sources_for(workload: str, dtype: str, strategy: str) -> tuple[str, ...]:
    """Found by setting the workload up at a tiny size."""
    kind = workloads()[workload]
    sizes = {item.name: max(min(int(item.default), _TINY), item.limits[0]) for item in kind.parameters if item.limits}
    try:
        experiment = make_experiment(workload, dtype=dtype, strategy=strategy, settings=sizes)
        return tuple(kind(experiment).trial(Request(experiment), Backend()).sources(experiment.format))
    except InputError:  # not every strategy goes with every dtype
        return ()


def likely_sources(experiment: Experiment) -> Iterator[str]:
    """Its own, then those of another dtype, the remedy, another strategy and another example."""
    workload, dtype, strategy = experiment.workload, experiment.dtype, experiment.strategy
    for other in (dtype, *DTYPES):
        yield from sources_for(workload, other, strategy)
    for other in filter(None, (workloads()[workload].remedy, *strategies_for(workload))):
        yield from sources_for(workload, dtype, other)
    for name, kind in workloads().items():
        yield from sources_for(name, kind.default_dtype(None), kind.usual_strategy)
