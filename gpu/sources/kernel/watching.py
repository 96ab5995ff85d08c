"""Finds the terms that the user's kernel adds to each accumulator, or why they cannot be known."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ulpscope.gpu.analysis.answer import same
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array, format_of
from ulpscope.gpu.kernel_launch import KernelLaunch, changed
from ulpscope.gpu.memory import require_room
from ulpscope.gpu.sources.kernel.arguments import Bound
from ulpscope.gpu.sources.kernel.building import Built, build
from ulpscope.gpu.sources.kernel.parsing import Source
from ulpscope.gpu.sources.kernel.rewriting import Rewritten
from ulpscope.gpu.sources.kernel.rig import ZERO, Rig

if TYPE_CHECKING:
    from ulpscope.gpu.backends.device import Field

# These two are as in watch.cuh.
COUNT, LOG, TRACE, WITHHOLD = range(4)
_MOST_BUFFERS = 8
_MOST_TERMS = 1 << 25
_PATIENCE = 10  # watching slows a kernel down, so it gets this many time limits


@dataclass(frozen=True, eq=False)
class Sighting:
    """What one watched run saw of one accumulator."""

    result: Array
    counts: Array
    checksums: Array
    used_at: int  # the line of an atomicAdd whose result is used, or 0
    mistyped_at: int
    shared: bool  # adds of its kind of number went to shared memory
    logged: int
    keys: Array
    terms: Array
    before: Array

    def repeats(self, other: "Sighting", times: int = 1) -> bool:
        """Whether these are the other's terms, so many times over."""
        pairs = ((self.counts, other.counts), (self.checksums, other.checksums))
        return all(np.array_equal(mine, theirs * np.uint64(times)) for mine, theirs in pairs)


@dataclass(frozen=True, eq=False)
class Watched:
    """An accumulator's result is `loops` times these terms, unless there is a reason why that is not known."""

    reason: str
    used_at: int
    index: Array
    values: Array
    loops: int = 1


class Watcher:
    def __init__(self, rig: Rig, source: Source, rewritten: Rewritten) -> None:
        self._rig, self._source, self._rewritten = rig, source, rewritten
        self.accumulators = [item for item in rig.results if item.role == "accumulator"]
        if len(self.accumulators) > _MOST_BUFFERS:
            raise InputError(f"At most {_MOST_BUFFERS} buffers can be accumulators.")
        self._builds: dict[str, Built] = {}

    def sight(
        self, item: Bound, mode: int, launch: KernelLaunch | None = None, capacity: int = 0, element: int = 0
    ) -> Sighting:
        rig, gpu, launch = self._rig, self._rig.gpu, launch or self._rig.launch
        if (key := repr(launch.defines)) not in self._builds:
            self._builds[key] = build(self._source, launch, gpu.architecture, watched=True)
        built, dtype = self._builds[key], item.values.dtype
        tally = gpu.upload(np.zeros(3, np.uint64))
        log = [gpu.empty((capacity,), kind) for kind in (np.dtype(np.int64), dtype, dtype)]
        fields: list[Field] = [mode, self.accumulators.index(item), element, tally, capacity, *log]
        for other in self.accumulators:
            buffer, size = rig.buffers[other.name], other.values.size
            tables = [gpu.upload(np.zeros(length, np.uint64)) for length in (size, size, 2)]
            fields += [
                buffer,
                buffer.address + buffer.nbytes,
                buffer.dtype.itemsize,
                int(format_of(buffer.dtype).is_float),
                *tables,
            ]
            if other is item:
                counts, checksums, flags = tables
        fields += [0] * 7 * (_MOST_BUFFERS - len(self.accumulators))
        gpu.launch_compiled(built.cubin, "ulpscope_arm", (1,), (1,), 0, [tuple(fields)])
        result = rig.run(ZERO, built, launch, _PATIENCE)[item.name]
        logged, *shared = tally.download().tolist()
        used_at, mistyped_at = flags.download().tolist()
        keys, terms, before = (column.download()[:logged] for column in log)
        return Sighting(
            result,
            counts.download(),
            checksums.download(),
            used_at,
            mistyped_at,
            bool(shared[format_of(dtype).is_float]),
            logged,
            keys,
            terms,
            before,
        )

    def _doubt(self, item: Bound, whole: Sighting) -> str:
        if whole.mistyped_at:
            return f"line {whole.mistyped_at} adds to it as another type"
        if whole.shared:
            return "some adds go to shared memory, where they cannot be watched"
        if not whole.counts.any():
            return "no atomicAdd reaches it, and a += or a hand-written loop cannot be watched"
        if whole.used_at and self._rewritten.other_atomics:
            return "other atomics may change it too, and those cannot be watched"
        if not whole.used_at and (others := int((~same(self.sight(item, WITHHOLD).result, item.values.ravel())).sum())):
            return f"{others:,} of its elements are also changed by an unwatched store or hand-written loop"
        return "" if self.sight(item, COUNT).repeats(whole) else "the terms themselves differ from run to run"

    def watch(self, item: Bound) -> Watched:
        launch, first = self._rig.launch, item.values.ravel()
        whole = self.sight(item, COUNT)
        if reason := self._doubt(item, whole):
            return Watched(reason, whole.used_at, whole.keys, whole.terms)
        loops = launch.loop_count * launch.launches
        once = changed(launch.with_loops(1) if launch.loops else launch, launches=1)
        if loops > 1 and (first.any() or not whole.repeats(self.sight(item, COUNT, once), loops)):
            once, loops = launch, 1  # the loops differ from each other, so the whole run is one loop
        if (count := int(whole.counts.sum()) // loops) > _MOST_TERMS:
            reason = f"it gets {count:,} adds, and at most {_MOST_TERMS:,} can be kept; say what counts its loops"
            return Watched(reason, whole.used_at, whole.keys, whole.terms)
        require_room(count, first.size)
        seen = self.sight(item, LOG, once, count)
        if not whole.repeats(seen, loops):
            return Watched("the terms themselves differ from run to run", whole.used_at, whole.keys, whole.terms)
        held = np.flatnonzero(first != 0)  # what the buffer starts with counts as its first terms
        return Watched(
            "", whole.used_at, np.concatenate([held, seen.keys]), np.concatenate([first[held], seen.terms]), loops
        )
