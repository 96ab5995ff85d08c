"""The findings that concern arithmetic, and the headline."""

from __future__ import annotations

import math

from ulpscope.gpu.checks.formula.program import Step
from ulpscope.gpu.checks.formula.replay.arithmetic import FP8_REGISTER, TF32, TWO_BFLOAT16, Arithmetic
from ulpscope.gpu.checks.formula.tracing.recorder import at
from ulpscope.gpu.checks.formula.verdict import Diagnosis
from ulpscope.gpu.formats import Format
from ulpscope.gpu.text import brief, counted

_TF32_ADVICE = (
    "For full float32, set torch.backends.cuda.matmul.allow_tf32 and cudnn.allow_tf32 to False, or give tl.dot "
    'input_precision="ieee". If it is meant, declare the arithmetic tf32.'
)
_WIDER = "Run the kernel in float32, where a bug stands far above rounding."


def percent(share: float) -> str:
    """Rounded up to one digit, or two from 10%."""
    unit = 10.0 ** min(math.floor(math.log10(share)), -2)
    share = math.ceil(share / unit) * unit
    return f"{brief(100 * share, 3)}%" if share >= 1e-5 else brief(share, 1)


def _times(excess: float) -> str:
    return brief(excess, 2 if excess < 100 else 3)


def name_of(arithmetic: Arithmetic) -> str:
    parts = [arithmetic.working.name]
    if arithmetic.storage:
        parts = [f"{arithmetic.storage.name} between steps"]
    if arithmetic.operands in (TF32, TWO_BFLOAT16):
        parts = ["tf32"]
    if arithmetic.accumulator:
        parts = [
            "fp8-accumulator"
            if arithmetic.accumulator is FP8_REGISTER
            else f"{arithmetic.accumulator.name}-accumulator"
        ]
    return ", ".join(parts + ["fast-math"] * arithmetic.fast_math)


def _habit(arithmetic: Arithmetic) -> str:
    """What a kernel does that goes beyond the usual, to follow "it"."""
    if arithmetic.accumulator:
        return f"accumulates in {arithmetic.accumulator.name}"
    if arithmetic.operands is TF32:
        return "computes in TF32"
    if arithmetic.operands is TWO_BFLOAT16:
        return "multiplies float32 as three bfloat16 products (bf16x3)"
    return "uses fast-math intrinsics" if arithmetic.fast_math else ""


def _remedy(arithmetic: Arithmetic) -> str:
    declare = f"If it is meant, declare the arithmetic {name_of(arithmetic)}."
    if arithmetic.accumulator is FP8_REGISTER:
        return f"Add into float32 more often: use_fast_accum=False, or Triton's max_num_imprecise_acc. {declare}"
    if arithmetic.accumulator:
        return f"Keep the accumulator, and any split-K partial sums, in float32. {declare}"
    if arithmetic.operands in (TF32, TWO_BFLOAT16):
        return _TF32_ADVICE
    return (
        "Compile without --use_fast_math, and call sinf for __sinf. If it is meant, declare the arithmetic fast-math."
    )


def rounding(fmt: Format, arithmetic: Arithmetic, size: int) -> Diagnosis:
    habit = _habit(arithmetic)
    if not habit and fmt.is_float and arithmetic.storage and arithmetic.storage is not fmt:
        habit = f"keeps intermediate results in {arithmetic.storage.name}"
    seen = f"as accurate as a correct {fmt.name} kernel{' that ' + habit if habit else ''}"
    return Diagnosis("rounding", "consistent", size, seen, "Nothing needs fixing.")


def reduced(arithmetic: Arithmetic, size: int, strength: str) -> Diagnosis:
    return Diagnosis("reduced-precision", strength, size, f"it {_habit(arithmetic)}", _remedy(arithmetic))


def three_passes(size: int) -> Diagnosis:
    seen = "it is slightly small, as float32 on tensor cores (3xTF32) is, but a wrong factor would look the same"
    return Diagnosis("unexplained", "consistent", size, seen, "Try inputs of both signs, or turn tensor cores off.")


def suspected(arithmetic: Arithmetic, usual: Arithmetic, size: int) -> Diagnosis:
    if arithmetic.transforms:
        seen = (
            "it errs like a convolution by Winograd's transform or an FFT, but a bug of that size would look the same"
        )
        return Diagnosis("unexplained", "consistent", size, seen, "Try another algorithm, or run it in float64.")
    if arithmetic.shifted:
        seen = "it errs like a softmax whose scores have a large offset, but a bug of that size would look the same"
        return Diagnosis("unexplained", "consistent", size, seen, "Write any bias in the formula as the kernel does.")
    if habit := _habit(arithmetic):
        seen = f"it errs like a kernel that {habit}, but a bug of that size would look the same"
        return Diagnosis("reduced-precision", "consistent", size, seen, _remedy(arithmetic))
    narrow = arithmetic.operands if arithmetic.operands is not usual.operands else None
    name = (narrow or arithmetic.working).name
    seen = f"it errs like a kernel that rounds to {name} on the way, which may or may not be meant"
    return Diagnosis(
        "reduced-precision", "consistent", size, seen, f"If it is meant, put that cast to {name} in the formula."
    )


def unproved(arithmetic: Arithmetic, size: int) -> Diagnosis:
    how = f"rounding each step to {arithmetic.storage.name}" if arithmetic.storage else "another order of operations"
    seen = f"it errs more than a fused kernel would; {how} could do that, and so could a small bug"
    advice = _WIDER if arithmetic.storage else "Try inputs that cancel less, such as random normal values."
    return Diagnosis("unexplained", "consistent", size, seen, advice)


def few_elements(size: int) -> Diagnosis:
    seen = "it errs more than most correct kernels do, and so few elements do not show whether that is chance"
    return Diagnosis("unexplained", "consistent", size, seen, "Try other inputs, or a larger output.")


def regular_inputs(size: int) -> Diagnosis:
    seen = "these inputs repeat, so a long sum may round the same way at every add, but a small bug would look the same"
    return Diagnosis("unexplained", "consistent", size, seen, "Try random normal inputs.")


def repeated_rows(size: int) -> Diagnosis:
    seen = "the rows of these inputs repeat, and so do their roundings, but a small bug would look the same"
    return Diagnosis("unexplained", "consistent", size, seen, "Try random normal inputs.")


def long_loop(size: int) -> Diagnosis:
    seen = "it errs as another form of its loop can, such as a scan in log space, but a small bug would look the same"
    return Diagnosis("unexplained", "consistent", size, seen, "Write the formula as the kernel does, or try float64.")


def small_elements(size: int) -> Diagnosis:
    seen = "its small elements err as much as its large ones, which a form such as 1 − exp(x) does, and so can a bug"
    return Diagnosis("unexplained", "consistent", size, seen, "That is harmless unless you need their leading digits.")


def any_order(step: Step, size: int) -> Diagnosis:
    seen = f"each row has the right values in another order, which {step.name}{at(step.where)} leaves open"
    return Diagnosis("layout", "shown", size, seen, "Sort both if the order matters.")


def tied_total(size: int) -> Diagnosis:
    seen = "it differs only where values tie, but there it does not let exactly one win, as the formula does"
    return Diagnosis("unexplained", "consistent", size, seen, "Keep the winner's index, not its value.")


def wrong_indices(count: int) -> Diagnosis:
    seen = f"it gives {counted(count, 'index', 'indices')} that no tie explains"
    advice = "Check that each index travels with its value, is taken once, and keeps any order that was asked for."
    return Diagnosis("beyond-rounding", "shown", count, seen, advice)


def apart_from_indices(count: int) -> Diagnosis:
    seen = f"it gives {counted(count, 'value')} beside the index of another"
    return Diagnosis("layout", "shown", count, seen, "Write each value and its index to the same slot.")


def tied_rows(rows: int, size: int) -> Diagnosis:
    seen = f"it differs only in {counted(rows, 'row')} where values tie, which it settles otherwise than the formula"
    advice = "topk takes exactly k values, and a comparison with the k-th takes all that equal it. Choose one for both."
    return Diagnosis("unexplained", "consistent", size, seen, advice)


def on_edges(count: int) -> Diagnosis:
    seen = (
        f"it is a whole step off in {counted(count, 'element')}, but these inputs put a floor or comparison on its "
        "edge, where rounding can do that too"
    )
    return Diagnosis("unexplained", "consistent", count, seen, "Try random inputs, or round in place of truncating.")


def borderline(excess: float, size: int) -> Diagnosis:
    seen = (
        f"it has {_times(excess)} times the error of correct arithmetic, too much to clear and too little to call a bug"
    )
    return Diagnosis("unexplained", "consistent", size, seen, "Try more elements, other inputs or a wider dtype.")


def cut(fmt: Format, size: int) -> Diagnosis:
    seen = f"it is right, but cut toward zero to {fmt.name} instead of rounded, which may or may not be meant"
    return Diagnosis(
        "reduced-precision", "shown", size, seen, "Convert with round-to-nearest, not by dropping the low bits."
    )


def narrowed(fmt: Format, size: int) -> Diagnosis:
    seen = f"it is right only to {fmt.name}, which holds every one of its values, and that may or may not be meant"
    return Diagnosis("reduced-precision", "shown", size, seen, f"If it is meant, give the output as {fmt.name}.")


def no_rule(step: Step, size: int) -> Diagnosis:
    seen = f"the error is small, and the rounding of {step.name}{at(step.where)} is not known"
    return Diagnosis("unexplained", "consistent", size, seen, "Write that operator out in simpler ones.")


def as_native(size: int) -> Diagnosis:
    seen = "it errs more than correct arithmetic should, but just as the formula does in its own dtypes"
    return Diagnosis(
        "unexplained", "consistent", size, seen, "Look for an intermediate result that underflows or cancels."
    )


def ill_conditioned(size: int) -> Diagnosis:
    seen = "on these inputs rounding alone can change the result beyond recognition"
    return Diagnosis("unexplained", "shown", size, seen, "Try inputs that cancel less, or a wider dtype.")


def undefined(count: int) -> Diagnosis:
    seen = f"the formula is NaN in {counted(count, 'element')} where the output is not, and the rest is rounding"
    return Diagnosis(
        "unexplained", "shown", count, seen, "Make the formula say what belongs there, as for a fully masked row."
    )


def non_finite(count: int) -> Diagnosis:
    seen = f"it has NaN or infinity in {counted(count, 'element')} where the formula has none"
    advice = (
        "Look for an overflow, such as exp before the maximum is subtracted, for 0/0, and for memory that is never set."
    )
    return Diagnosis("non-finite", "shown", count, seen, advice)


def beyond_rounding(excess: float, count: int, fmt: Format) -> Diagnosis:
    if not fmt.is_float:
        seen = f"it differs from the formula in {counted(count, 'element')}, which no rounding explains"
        return Diagnosis("beyond-rounding", "shown", count, seen, "Start from the first wrong element.")
    size = f"{_times(excess)} times" if excess < 1e6 else "over a million times"
    seen = f"it has {size} more error than correct arithmetic on this formula gives"
    advice = (
        "This is a bug, or a rearrangement that cancels, such as a variance from E[x²] − E[x]². Look at the error map."
    )
    return Diagnosis("beyond-rounding", "shown", count, seen, advice)


def exact(size: int) -> Diagnosis:
    seen = "the result equals the formula's" if size == 1 else f"all {size:,} elements equal the formula's"
    return Diagnosis("exact", "shown", size, seen, "Nothing needs fixing.")


def headline(fault: bool | None, finding: Diagnosis, blind_spot: float | None) -> str:
    if fault is not False:
        return f"{'Bug' if fault else 'Cannot tell'}: {finding.seen}."
    if finding.kind == "rounding":
        shown = f"; an error of {percent(blind_spot)} in all elements would have shown" if blind_spot else ""
        return f"Rounding: {finding.seen}{shown}."
    return f"{'Exact' if finding.kind == 'exact' else 'No bug'}: {finding.seen}."
