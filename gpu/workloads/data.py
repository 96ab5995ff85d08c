"""Seeded values of the kinds that make sums go wrong in different ways."""

import numpy as np

from ulpscope.gpu.formats import Array, Format
from ulpscope.gpu.parameters import Parameter


def data_parameter(default: str) -> Parameter:
    return Parameter(
        "data",
        "ones are exact until they stall. wide spans many orders of magnitude, cancelling adds up to exactly "
        "zero, and subnormal lies below the smallest normal number.",
        default,
        choices=("ones", "uniform", "normal", "wide", "cancelling", "subnormal"),
        generated=True,
    )


def generate(kind: str, count: int, fmt: Format, rng: np.random.Generator) -> Array:
    """With `cancelling`, value k + count // 2 is the negative of value k."""
    if kind == "ones":
        return np.ones(count, fmt.dtype)
    if kind == "uniform":
        return fmt.sample(rng.random(count), 1000)
    if kind == "subnormal":  # for integers, the smallest steps they have
        return fmt.round(np.ldexp(rng.integers(1, 16, count), fmt.min_quantum))
    values = rng.standard_normal(count)
    if kind == "wide":
        reach = min(np.log2(float(fmt.largest)) / 2, 60)
        values *= np.exp2(rng.uniform(-reach, reach, count))
        return fmt.sample(values, 1)
    if kind == "cancelling":
        half = count // 2
        values = np.concatenate([values[:half], -values[:half], np.zeros(count % 2)])
    return fmt.sample(values, 1000)
