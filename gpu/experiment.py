"""Turns what the user typed or chose of a built-in experiment into a checked request."""

import math
from collections.abc import Collection, Mapping

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import DTYPES
from ulpscope.gpu.parameters import Parameter, Value, parse_whole
from ulpscope.gpu.request import (
    BACKENDS,
    DEFAULT_RUNS,
    DEFAULT_TIMEOUT,
    Experiment,
    Request,
)
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.workloads import workloads

MAX_TOTAL_LOOPS = 10**18
MAX_RUNS = 10**6


def one_of(what: str, name: str, allowed: Collection[str]) -> str:
    if name not in allowed:
        raise InputError(f"Unknown {what} {name!r}. Allowed: {', '.join(allowed)}.")
    return name


def strategies_for(workload: str) -> list[str]:
    return [name for name, kind in strategies().items() if issubclass(kind, workloads()[workload].family)]


def parameters_for(workload: str, strategy: str, terms: str | None = None) -> dict[str, Parameter]:
    parameters = workloads()[workload].parameters + strategies()[strategy].parameters
    return {item.name: item for item in parameters if not (terms and item.generated)}


def make_experiment(
    workload: str = "convolution",
    *,
    dtype: str | None = None,
    strategy: str | None = None,
    loops: Value | None = None,
    launches: Value = 1,
    seed: Value = 0,
    settings: Mapping[str, Value] | None = None,
    terms: str | None = None,
) -> Experiment:
    kind = workloads()[one_of("workload", workload, workloads())]
    given = {key.strip().lower().replace("-", "_"): value for key, value in (settings or {}).items()}
    if terms is not None and not kind.takes_terms:
        raise InputError(f"A terms file goes with the scatter workload, not with {workload}.")
    dtype = one_of("dtype", dtype or kind.default_dtype(terms), DTYPES)
    strategy = one_of(f"{workload} strategy", strategy or kind.default_strategy(given), strategies_for(workload))
    if reason := strategies()[strategy].refusal(DTYPES[dtype]):
        allowed = [name for name in strategies_for(workload) if not strategies()[name].refusal(DTYPES[dtype])]
        raise InputError(f"{strategy} has no meaning for {dtype}: {reason}. Allowed: {', '.join(allowed)}.")

    parameters = parameters_for(workload, strategy, terms)
    for key in given:
        one_of(f"parameter of {workload} with {strategy}:", key, parameters)
    experiment = Experiment(
        workload,
        dtype,
        strategy,
        parse_whole("loops", kind.default_loops if loops is None else loops, 1, MAX_TOTAL_LOOPS),
        parse_whole("launches", launches, 1, MAX_TOTAL_LOOPS),
        parse_whole("seed", seed, 0, 2**63 - 1),
        {name: item.parse(given.get(name, item.default)) for name, item in parameters.items()},
        terms,
    )
    if experiment.total_loops > MAX_TOTAL_LOOPS:
        raise InputError(f"loops times launches is {experiment.total_loops:,}; the most is {MAX_TOTAL_LOOPS:,}.")
    kind.check(experiment)
    return experiment


def _parse_real(name: str, text: str | float, low: float, high: float) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {str(text)!r}.")
    return number


def optional_tolerance(text: str | float | None) -> float | None:
    return None if text is None else _parse_real("The tolerance in ULPs", text, 0, 1e18)


def parse_time_limit(text: str | float) -> float:
    return _parse_real("The time limit in seconds", text, 0.01, 86_400)


def make_request(
    experiment: Experiment,
    *,
    runs: Value = DEFAULT_RUNS,
    backend: str = "auto",
    tolerance_ulps: str | float | None = None,
    timeout: str | float = DEFAULT_TIMEOUT,
) -> Request:
    return Request(
        experiment,
        parse_whole("runs", runs, 1, MAX_RUNS),
        one_of("back end", backend, BACKENDS),
        optional_tolerance(tolerance_ulps),
        parse_time_limit(timeout),
    )
