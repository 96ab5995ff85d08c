"""The arithmetics that a correct kernel may use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ulpscope.gpu.checks.formula.program import EXACT, Kind, Program, Step
from ulpscope.gpu.formats import FORMATS, Format

FLOAT16, BFLOAT16, FLOAT32, TF32 = (FORMATS[name] for name in ("float16", "bfloat16", "float32", "tf32"))
# The truth is float64 too and errs as much as the kernel, so float64 is given four times its own noise.
FLOAT64 = replace(FORMATS["float64"], precision=51)
FP8_REGISTER = replace(FLOAT32, name="FP8's short register", precision=14)
TWO_BFLOAT16 = replace(FLOAT32, name="bf16x3", precision=16)  # a float32 as the sum of two
ACCUMULATORS = {"float16-accumulator": FLOAT16, "bfloat16-accumulator": BFLOAT16, "fp8-accumulator": FP8_REGISTER}
FAST_FUNCTIONS = ("sin", "cos", "tan", "polar", "tanh", "log", "log2", "log10")


@dataclass(frozen=True)
class Arithmetic:
    working: Format  # of every operation
    operands: Format | None = None  # that a matrix product rounds its operands to
    cut: bool = False  # and does so toward zero
    tensor_cores: bool = False  # products are summed with truncation
    loose: bool = False  # any order of adding, common rearrangements, and the formula's own casts
    storage: Format | None = None  # that any intermediate result may be rounded to
    accumulator: Format | None = None  # where it is narrower than `working`
    serial: bool = False  # that accumulator may take all the terms, one by one
    correlated: bool = False  # the terms repeat, and so do their roundings
    fast_math: bool = False
    shifted: bool = False  # a softmax's scores have an offset, as large as their range, that it cancels
    transforms: bool = False  # a convolution goes through Winograd's transform or an FFT
    large_tiles: bool = False  # of 4 x 4 outputs or more, for which Winograd's transform cancels far more
    margins: bool = True  # without them, functions round correctly and only the adds that can round are counted

    def storage_for(self, step: Step) -> Format | None:
        return self.storage if step.from_inputs and not step.wide else None


def narrowest(formats: Iterable[Format], bits: int) -> Format | None:
    found = [fmt for fmt in formats if fmt.is_float and fmt.bits == bits]
    return min(found, key=lambda fmt: fmt.precision, default=None)


def input_formats(program: Program) -> list[Format]:
    """Single numbers, such as scales, say nothing about the arithmetic."""
    floats = [value for value in program.leaves if value.dtype in FORMATS and FORMATS[value.dtype].is_float]
    inputs = [value for value in floats if value.storage.from_inputs] or floats
    return [FORMATS[value.dtype] for value in [value for value in inputs if value.shape] or inputs]


def _has_narrow_steps(program: Program) -> bool:
    """Whether the formula itself computes something in less than float64, as after `.float()`."""
    steps = (step for step in program.steps if step.is_float and step.rule.kind not in (*EXACT, Kind.CAST))
    return any(step.results[0].dtype not in ("float64", "complex128") for step in steps)


def usual(program: Program, outputs: Sequence[Format]) -> tuple[Arithmetic, Arithmetic]:
    """The tight one is a fused kernel's. The loose one takes in all else that needs no declaration."""
    inputs = input_formats(program)
    floats = [fmt for fmt in (*inputs, *outputs) if fmt.is_float]
    working = FLOAT64 if floats and all(fmt.bits == 64 for fmt in floats) else FLOAT32
    tensor_cores = any(fmt.bits < 32 for fmt in inputs)
    tight = Arithmetic(working, narrowest(inputs, 16), tensor_cores=tensor_cores)
    half = narrowest(floats, 16)
    coarsest = FLOAT32 if _has_narrow_steps(program) else working
    return tight, Arithmetic(coarsest, half, tensor_cores=tensor_cores or bool(half), loose=True, storage=half)


def declared(loose: Arithmetic, names: Sequence[str]) -> list[Arithmetic]:
    """Nothing if the names add nothing to the usual. TF32 gives two, since inputs may be rounded or cut."""
    narrow = [ACCUMULATORS[name] for name in names if name in ACCUMULATORS]
    accumulator = min(narrow, key=lambda fmt: fmt.precision, default=None)
    base = replace(loose, accumulator=accumulator, serial=bool(narrow), fast_math="fast-math" in names)
    if "tf32" in names:
        return [replace(base, operands=base.operands or TF32, cut=cut, tensor_cores=True) for cut in (False, True)]
    return [] if base == loose else [base]


def may_use_tf32(program: Program, loose: Arithmetic) -> bool:
    return loose.working is FLOAT32 and not loose.operands and any(s.is_float for s in program.of_kind(Kind.PRODUCT))


def possible_accumulators(program: Program, loose: Arithmetic) -> list[Format]:
    found = [loose.storage] if loose.storage and program.of_kind(Kind.SUM, Kind.PRODUCT) else []
    if narrowest(input_formats(program), 8) and program.of_kind(Kind.PRODUCT):
        return [FP8_REGISTER, *(found or [FLOAT16])]
    return found
