"""The whole exact scatter-add and sum of another library's device arrays: clearing, adding and rounding."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ulpscope.gpu.backends.tuned import MOST_CELLS_IN_A_PASS, NOTES_BYTES, ExactKernels
from ulpscope.gpu.formats import DTYPES, Format
from ulpscope.gpu.strategies.exact import Layout, exact_layout, full_layout

if TYPE_CHECKING:
    from ulpscope.gpu.backends.libraries import Library

_MOST_SCRATCH = 1 << 30  # bytes of limbs
_WAIT_BYTES = 64 << 20  # what a GPU moves while the host waits for an answer from it


def _layout(library: "Library", kernels: ExactKernels, fmt: Format, values: Any, size: int) -> Layout:
    """Rows for any value, unless clearing and reading those costs more than a look at the values."""
    full = full_layout(fmt, size)
    if 2 * full.nbytes <= values.nbytes + _WAIT_BYTES:
        return full
    library.clear(found := library.scratch(8))
    kernels.exponent_range(library.address(values), math.prod(values.shape), library.address(found))
    highest, depth = map(int, library.read(found, "int32"))
    lowest = 3 - 2 * fmt.min_exponent - depth if highest else 0  # exponent fields, of which 1 is min_exponent
    return exact_layout(fmt, size, lowest - 1 + fmt.min_exponent, highest + fmt.min_exponent)


def scatter_add(library: "Library", fmt: Format, index: Any, values: Any, size: int) -> tuple[Any, int | None]:
    """The sums, and the flat position of an index that is out of range, if there is one."""
    with library.working() as gpu:
        output, notes = library.result((size,)), library.scratch(NOTES_BYTES)
        if not size:
            return output, None
        if str(index.dtype).rpartition(".")[2] not in ("int32", "int64"):
            index = library.as_int64(index)
        kernels = ExactKernels(gpu, fmt, DTYPES[f"int{8 * index.itemsize}"])
        index, values, count = library.dense(index), library.dense(values), math.prod(values.shape)
        layout = _layout(library, kernels, fmt, values, size)
        most_cells = _MOST_SCRATCH // (8 * kernels.with_staging(layout)[0])
        passes = kernels.passes(count, size, min(most_cells, MOST_CELLS_IN_A_PASS))
        layout = replace(layout, size=max(map(len, passes)))
        limbs = library.scratch(8 * math.prod(kernels.with_staging(layout)))
        terms, sums = (library.address(index), library.address(values), count), (library.address(limbs), *layout.fields)
        library.clear(notes)
        for cells in passes:
            library.clear(limbs)
            kernels.scatter(*terms, size, cells, sums, library.address(notes))
            kernels.round(sums, len(cells), library.address(output) + cells.start * fmt.dtype.itemsize)
        position = int(library.read(notes, "int64")[0])
    return output, position - 1 if position else None


def exact_sum(library: "Library", fmt: Format, values: Any) -> Any:
    with library.working() as gpu:
        kernels, layout, values = ExactKernels(gpu, fmt), full_layout(fmt, 1), library.dense(values)
        output, limbs = library.result(()), library.scratch(layout.nbytes)
        sums = (library.address(limbs), *layout.fields)
        library.clear(limbs)
        kernels.sum(library.address(values), math.prod(values.shape), sums)
        kernels.round(sums, 1, library.address(output))
    return output
