"""Which of the user's arrays go together, and a clear refusal where they do not."""

import math
from dataclasses import replace

from ulpscope.gpu.errors import InputError, RunError
from ulpscope.gpu.sources.files.stored import SOLE_OUTPUT
from ulpscope.gpu.sources.supply import Aid, Outputs
from ulpscope.gpu.sources.terms_file import make_terms
from ulpscope.gpu.sources.values import Values
from ulpscope.gpu.terms import Terms


def check_alike(first: Outputs, run: Outputs, number: int) -> None:
    if first.keys() != run.keys():
        raise RunError(f"Run {number} has the outputs {', '.join(run)}, but run 1 has {', '.join(first)}.")
    for name, values in run.items():
        if (values.shape, values.dtype) != (first[name].shape, first[name].dtype):
            raise RunError(
                f"In run {number}, {name} is {values.dtype} of shape {values.shape}, "
                f"but in run 1 it is {first[name].dtype} of shape {first[name].shape}."
            )


def _same_layout(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Equal but for axes of length 1, or one of them flattened. A transposed shape is neither."""
    long_a, long_b = ([side for side in shape if side != 1] for shape in (a, b))
    return long_a == long_b or (math.prod(a) == math.prod(b) and min(len(long_a), len(long_b)) == 1)


def match_reference(reference: Aid, outputs: Outputs) -> tuple[dict[str, Values], list[str]]:
    """The reference for each output that has one, and notes."""
    if len(reference.arrays) == len(outputs) == 1:
        matched = dict(zip(outputs, reference.arrays.values(), strict=True))
    else:
        matched = {name: values for name, values in reference.arrays.items() if name in outputs}
    if not matched:
        raise InputError(
            f"{reference.title} holds {', '.join(reference.arrays)}, but the outputs are {', '.join(outputs)}."
        )
    for name, values in matched.items():
        if values.elided != outputs[name].elided:
            raise InputError(f"A print-out shortened with '...' cannot be lined up with a whole array ({name}).")
        if not _same_layout(values.shape, outputs[name].shape):
            raise InputError(f"{reference.title} has shape {values.shape}, but {name} has shape {outputs[name].shape}.")
    others = ", ".join(name for name in outputs if name not in matched)
    return matched, [*reference.notes, *[f"The reference has nothing for: {others}."] * bool(others)]


def match_terms(aid: Aid, outputs: Outputs) -> tuple[str, Terms]:
    """The output that the terms add up to, and the terms in its shape."""
    terms = make_terms(aid.arrays, aid.title)
    if any(aid.arrays[name].resolution or aid.arrays[name].elided for name in ("index", "values")):
        raise InputError(f"{aid.title} is a rounded print-out. An exact answer needs the terms' bits.")
    roomy = [name for name, values in outputs.items() if math.prod(values.shape) >= terms.size and values.dtype != bool]
    if not roomy:
        raise InputError(f"{aid.title} reaches element {terms.size - 1:,}, but no output of numbers is that large.")
    for fitting in (
        [name for name in roomy if name == SOLE_OUTPUT],
        roomy,
        [name for name in roomy if outputs[name].dtype == terms.values.dtype],
    ):
        if len(fitting) == 1:
            if outputs[fitting[0]].elided:
                raise InputError("A print-out shortened with '...' cannot be lined up with the terms.")
            return fitting[0], replace(terms, shape=outputs[fitting[0]].shape)
    raise InputError(
        f"{aid.title} could belong to any of {', '.join(roomy)}. Name the output that it is for {SOLE_OUTPUT!r}."
    )
