"""Finds the terms that an output is the sum of, or why not every add to it is accounted for.

Each atomic add returns the value that it found. So the adds to an element form one chain from its first value to its
result, unless something else changed it in between, whether that was watched or not.
"""

from dataclasses import dataclass

import numpy as np

from ulpscope.gpu.analysis.accumulators import Register
from ulpscope.gpu.analysis.exact import ExactSum
from ulpscope.gpu.analysis.history import added
from ulpscope.gpu.analysis.verdict.bounds import worst_case_error
from ulpscope.gpu.analysis.verdict.outliers import scrambled
from ulpscope.gpu.analysis.writers import where
from ulpscope.gpu.checks.watch.log import FLOAT_KINDS, in_shared
from ulpscope.gpu.checks.watch.writes import Run, Writes, fits
from ulpscope.gpu.formats import Array, format_of, quiet
from ulpscope.gpu.progress import cached_property
from ulpscope.gpu.terms import Terms

NO_ADDS = "no atomic add reaches it"
_ROUNDINGS_OF_A_TERM = 4


class Unaccounted(Exception):
    """Its text completes "It has no exact answer:"."""


def bits_of(values: Array) -> Array:
    return format_of(values.dtype).patterns(values).astype(np.uint64)


def _totals(elements: Array, words: Array, size: int) -> Array:
    totals = np.zeros(size, np.uint64)
    np.add.at(totals, elements, words)
    return totals


def after_adding(run: Run, adds: Writes, shared: bool = False) -> Array:
    """Only the GPU's own float32 add to global memory flushes subnormals."""
    sums = added(adds.before, adds.values, False)
    if sums.dtype == np.float32:
        tiny = [(part != 0) & (np.abs(part) < np.finfo(np.float32).tiny) for part in (adds.before, adds.values, sums)]
        rows = np.flatnonzero(tiny[0] | tiny[1] | tiny[2])
        rows = rows[np.array([not (site.swaps or shared) for site in run.sites])[adds.sites[rows]]]
        sums[rows] = added(adds.before[rows], adds.values[rows], True)
    return sums


@dataclass(frozen=True, eq=False)
class Accounted:
    """The output is `start` plus the adds."""

    shape: tuple[int, ...]
    start: Array
    elements: Array
    values: Array

    @cached_property
    def terms(self) -> Terms:
        """What it started with counts as its first terms."""
        held = np.flatnonzero(self.start != 0)
        return Terms(self.shape, np.concatenate([held, self.elements]), np.concatenate([self.start[held], self.values]))

    def _checksums(self) -> Array:
        return _totals(self.elements, scrambled(bits_of(self.values) + np.uint64(1)), len(self.start))

    def require_same(self, other: "Accounted") -> None:
        if not np.array_equal(self._checksums(), other._checksums()):
            raise Unaccounted("the terms themselves differ from run to run")
        if not np.array_equal(bits_of(self.start), bits_of(other.start)):
            raise Unaccounted("it starts from other values in each run, as when it is not cleared")

    @quiet
    def require_sum(self, result: Array, loops: int = 1) -> None:
        """Atomics lose nothing. So a run that no rounding explains had other terms than the watched one."""
        exact = ExactSum(self.terms)
        answer, fmt = exact.answer(loops), exact.format
        if fmt.is_float:
            apart = np.abs(answer.error(result.ravel())) > worst_case_error(exact, Register(fmt, flushes=True), loops)
            apart &= np.isfinite(result.ravel().astype(np.float64))  # an overflow is for the verdict to judge
        else:
            apart = result.ravel() != answer.rounded
        if apart.any():
            raise Unaccounted(f"in a run that was not watched, {int(apart.sum()):,} of its elements got other terms")


@quiet
def disagreeing(terms: Terms, loops: int, truth: Array, allowance: Array | float = 0.0) -> int:
    """How many elements' terms do not add up to what the user expects, allowing a few roundings of each."""
    exact = ExactSum(terms)
    answer, fmt = exact.answer(loops), exact.format
    slack = _ROUNDINGS_OF_A_TERM * fmt.unit_roundoff * fmt.is_float * loops * np.add(*exact.totals)
    return int((np.abs(answer.nearest - truth.ravel().astype(np.float64)) > slack + allowance).sum())


def _refusal(run: Run, name: str, writes: Writes, is_add: Array) -> str:
    contents, fmt = run.contents, format_of(writes.values.dtype)
    if contents.cut:
        return f"the log is cut, after {contents.capacity:,} of {contents.total:,} writes"
    if not is_add.any():
        return NO_ADDS
    sites = [run.sites[number] for number in np.flatnonzero(np.bincount(writes.sites[is_add])).tolist()]
    if mistyped := next((site for site in sites if not fits(site, fmt)), None):
        return f"{where(*mistyped.place)} adds to it as another type"
    if unlogged := run.unlogged(name):
        return f"{unlogged[0]} may also write to it, and cannot be watched"
    for number in np.flatnonzero(np.bincount(run.launch_of(writes.records[is_add]))).tolist():
        kernel, records = contents.kernels[contents.launches[number].kernel], slice(*run.starts[number : number + 2])
        seen = np.unique(run.site_numbers[records][in_shared(run.records[records])])  # also through generic addresses
        kinds = [*kernel.traits.shared_adds, *(run.sites[at].kind for at in seen if run.sites[at].operation == "add")]
        if any((kind in FLOAT_KINDS) == fmt.is_float for kind in kinds):
            return (
                "some adds go to shared memory first, so its terms are rounded sums themselves"
                if fmt.is_float
                else "some adds go to shared memory first, where they cannot be matched with its elements"
            )
    return ""


def account(run: Run, name: str) -> Accounted:
    """Raises Unaccounted."""
    writes, result = run.writes(name), run.results[name].ravel()
    is_add = run.having("add")[writes.sites]
    if reason := _refusal(run, name, writes, is_add):
        raise Unaccounted(reason)
    adds, others = (writes, writes[:0]) if is_add.all() else (writes[is_add], writes[~is_add])
    before, after, last = bits_of(adds.before), bits_of(after_adding(run, adds)), bits_of(result)
    first = last + _totals(adds.elements, before - after, len(result))  # all other links of the chain cancel
    broken = scrambled(first) != scrambled(last) + _totals(
        adds.elements, scrambled(before) - scrambled(after), len(result)
    )
    # A kernel that adds may also clear. Any other value that it stores was computed in a way that is not known.
    others = others[others.records >= run.starts[run.launch_of(adds.records[0])]]
    broken[others.elements[(bits_of(others.values) != 0) | ~run.having("store")[others.sites]]] = True
    if broken.any():
        by = next(iter(others.sites[broken[others.elements]].tolist()), None)
        cause = (
            "something that is not watched"
            if by is None
            else f"the {run.statement(by).operation} at {where(*run.sites[by].place)}"
        )
        raise Unaccounted(f"{int(broken.sum()):,} of its elements are also changed by {cause}")
    start = first.astype(f"u{result.itemsize}").view(result.dtype)
    return Accounted(run.results[name].shape, start, adds.elements, adds.values)
