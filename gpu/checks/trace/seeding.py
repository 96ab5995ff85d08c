"""Makes each call start from the same random numbers, and notices the generators that are left as they are."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pickle import dumps
from typing import Any

import numpy as np
import torch


def _states() -> dict[str, Any]:
    return {"Python's": random.getstate(), "NumPy's": np.random.get_state(legacy=False)}


class Seeding:
    """PyTorch's generators are seeded. Python's and NumPy's are rewound only between two sides."""

    def __init__(self, two_sides: bool) -> None:
        self._two_sides, self._start = two_sides, _states()
        self._pickled = {name: dumps(state) for name, state in self._start.items()}
        self.drawn: set[str] = set()  # whose global generators the calls have used

    @contextmanager
    def call(self) -> Iterator[None]:
        with torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
            torch.default_generator.manual_seed(0)  # torch.manual_seed imports Dynamo, which takes seconds
            torch.cuda.manual_seed_all(0)
            yield
        self.drawn |= {name for name, state in _states().items() if dumps(state) != self._pickled[name]}
        if self.drawn and self._two_sides:
            random.setstate(self._start["Python's"])
            np.random.set_state(self._start["NumPy's"])
