"""Inputs that were drawn ahead of time are the ones that would have been drawn when asked for."""

import threading

import numpy as np

from ulpscope.gpu.checks.validate import make_experiment
from ulpscope.gpu.checks.workload import Cache
from ulpscope.gpu.workloads.scatter import Scatter


def test_only_the_next_seed_comes_from_the_other_thread(monkeypatch):
    cache, threads, build = Cache(), {}, Scatter.build
    experiments = {seed: make_experiment("scatter", seed=seed, settings={"size": 500}) for seed in (1, 2, 7)}
    plain = {seed: Scatter(experiment).launch.fields for seed, experiment in experiments.items()}

    def noted(self, experiment, rng):
        assert threads.setdefault(experiment.seed, threading.current_thread()) is threading.current_thread()
        return build(self, experiment, rng)

    monkeypatch.setattr(Scatter, "build", noted)
    cache.draw_next_seed(experiments[1])
    for seed in (7, 2):
        assert all(map(np.array_equal, cache.inputs(experiments[seed]).launch.fields, plain[seed]))
    assert [seed for seed, thread in threads.items() if thread is not threading.current_thread()] == [2]


def test_going_back_and_forth_between_dtypes_draws_each_next_seed_once(monkeypatch):
    cache, drawn, build = Cache(), [], Scatter.build

    def noted(self, experiment, rng):
        drawn.append((experiment.dtype, experiment.seed))
        return build(self, experiment, rng)

    monkeypatch.setattr(Scatter, "build", noted)
    for dtype in ("float32", "float64") * 3:
        cache.draw_next_seed(make_experiment("scatter", dtype=dtype, seed=1, settings={"size": 500}))
    cache.inputs(make_experiment("scatter", dtype="float64", seed=2, settings={"size": 500}))  # which waits for it
    assert sorted(drawn) == [("float32", 1), ("float32", 2), ("float64", 1), ("float64", 2)]
