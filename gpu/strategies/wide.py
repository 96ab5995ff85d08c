"""Atomics in the next wider type, rounded to the dtype at the end."""

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.formats import DTYPES, Format
from ulpscope.gpu.strategies.atomic import Atomic
from ulpscope.gpu.strategies.running import global_atomic

_WIDER = {"float16": "float32", "bfloat16": "float32", "float32": "float64", "int32": "int64"}


class Wide(Atomic):
    name = "wide"
    rank = 50
    summary = "atomicAdd in the next wider type, rounded once at the end. The order matters much later."
    counted_by = "atomic"

    @classmethod
    def refusal(cls, fmt: Format) -> str | None:
        return None if fmt.name in _WIDER else f"CUDA has no atomic add wider than {fmt.name}"

    @property
    def accumulator(self) -> Register:
        return global_atomic(DTYPES[_WIDER[self.format.name]])
