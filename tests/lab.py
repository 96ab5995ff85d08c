"""Short ways to run experiments from tests."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from oracle import IEEE
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.backends.base import Launch
from ulpscope.gpu.backends.choose import choose_backend
from ulpscope.gpu.backends.summation import Summation
from ulpscope.gpu.experiment import make_experiment, make_request
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.study import Study
from ulpscope.gpu.terms import Terms
from ulpscope.gpu.work import finish

DATA = Path(__file__).parent / "data"
MAIN = Path(__file__).parent.parent / "main.py"
_EXPERIMENT = ("dtype", "strategy", "loops", "launches", "seed", "terms")


def request(workload="convolution", backend="cpu", runs=8, tolerance=None, timeout=2, **options):
    named = {key: options.pop(key) for key in _EXPERIMENT if key in options}
    experiment = make_experiment(workload, **named, settings=options)
    return make_request(experiment, runs=runs, backend=backend, tolerance_ulps=tolerance, timeout=timeout)


def study(*args, **options):
    done = Study(request(*args, **options))
    finish(done.complete())
    return done


def result(*args, **options):
    return study(*args, **options).report().outputs["result"]


def values(*args, **options):
    return study(*args, runs=1, **options).trial.sums.stats.latest.values


def threshold(*args, reach=None, **options):
    done = Study(request(*args, **options))
    finish(done.add_run())
    finish(done.scan(reach))
    return done.trial.sums.threshold()


def kinds(output):
    return {finding.kind for finding in output.findings}


def summation(backend, strategy, index, terms, size, loops=1, launches=1, block=256, **settings):
    """A scatter-add of the given terms."""
    exact = ExactSum(Terms((size,), np.asarray(index, np.int64), terms, block_span=block))
    fields = (terms, np.asarray(index, np.int32), len(terms))
    launch = Launch("scatter.cuh", exact.format, fields, -(-len(terms) // block), block)
    method = strategies()[strategy](exact, loops * launches, {"bits": "64", "scale": "auto", **settings})
    return Summation(choose_backend(backend), method, launch, launches)


def add_up(*args, **options):
    return finish(summation(*args, **options).run(np.random.default_rng(0)))


@st.composite
def float_terms(draw, dtypes=tuple(IEEE), finite=True):
    """Index, values and size, with values from anywhere in the range, close together, or cancelling."""
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    precision, low, high = IEEE[dtype.name]
    count, size = draw(st.integers(1, 60)), draw(st.integers(1, 5))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    centre = draw(st.sampled_from([low - precision + 1, low, 0, high - 1]) | st.integers(low, high))
    exponents = np.clip(
        centre + rng.integers(0, draw(st.sampled_from([1, 4, 30, 3000])), count) * rng.choice([-1, 1], count),
        low - precision + 1,
        high - 1,
    )
    bits = draw(st.sampled_from([1, 3, precision]))
    signs = rng.choice(draw(st.sampled_from([[1], [-1], [1, -1]])), count)
    terms = np.ldexp(signs * rng.integers(2 ** (bits - 1), 2**bits, count) / 2.0 ** (bits - 1), exponents).astype(dtype)
    index = rng.integers(0, size, count)
    if draw(st.booleans()):
        terms, index = np.concatenate([terms, -terms[1:]]), np.concatenate([index, index[1:]])
    if not finite:
        for special in draw(st.lists(st.sampled_from([np.inf, -np.inf, np.nan, 0.0, -0.0]), max_size=3)):
            terms[rng.integers(len(terms))] = special
    return index, terms, size


def command(*words, **options):
    return subprocess.run([sys.executable, MAIN, *map(str, words)], capture_output=True, text=True, **options)


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)
