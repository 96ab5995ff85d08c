"""A formula in the caller's own process, where large outputs can be judged without leaving their GPU."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ulpscope.gpu.analysis.verdict.report import OutputReport
from ulpscope.gpu.checks.formula.arguments import Inputs, arguments_for
from ulpscope.gpu.checks.formula.judge import Judge
from ulpscope.gpu.checks.formula.output import formula_report, worse
from ulpscope.gpu.checks.formula.verdict import Verdict
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.arrays import dtype_name, library_of
from ulpscope.gpu.progress import Work


def _bits(array: Any) -> Any:
    if library_of(array) == "torch":
        return array.view(getattr(sys.modules["torch"], f"int{8 * array.itemsize}"))
    return array.view(f"i{array.itemsize}")


class LocalFormula:
    def __init__(
        self, formula: Callable[..., Any], inputs: Inputs, arithmetic: Sequence[str], timeout: float | None
    ) -> None:
        if not callable(formula):
            raise InputError("The formula is a function of the inputs. For an array of results, use `reference`.")
        self._judge = Judge(formula, arguments_for(formula, inputs, "formula"), arithmetic, timeout)
        self.parameters: dict[str, bool | int | float | str] = {}

    def judge(self, outputs: Mapping[str, Any]) -> Work[dict[str, Verdict]]:
        return self._judge.judge({name: (array, dtype_name(array)) for name, array in outputs.items()})

    def expected(self, name: str) -> Work[tuple[Array, Array]]:
        yield from ()
        return self._judge.expected(name)

    def terms(self, most: int) -> Work[tuple[str, Array, Array] | None]:
        yield from ()
        return self._judge.terms(most)

    def reports(self, runs: Iterable[Mapping[str, Any]]) -> Work[tuple[dict[str, OutputReport], tuple[str, ...]]]:
        """And their notes, for runs of NumPy arrays or tensors. There are no maps, so nothing is copied to the host."""
        remaining, count = iter(runs), 1
        first = next(remaining)
        verdicts = yield from self.judge(first)
        varying: dict[str, Any] = {}
        for run in remaining:
            count += 1
            if any(
                name not in run or (run[name].shape, run[name].dtype) != (it.shape, it.dtype)
                for name, it in first.items()
            ):
                raise InputError(
                    f"The outputs of run {count} differ from those of run 1 in their names, shapes or dtypes."
                )
            changed = {name: _bits(run[name]) != _bits(first[name]) for name in verdicts}
            if any(mask.any() for mask in changed.values()):
                varying = {name: mask | varying.get(name, False) for name, mask in changed.items()}
                verdicts = {name: worse(verdicts[name], new) for name, new in (yield from self.judge(run)).items()}
        reports = {
            name: formula_report(
                tuple(first[name].shape),
                dtype_name(first[name]),
                count,
                int(varying[name].sum()) if varying else 0,
                verdict,
            )
            for name, verdict in verdicts.items()
        }
        notes = [note for verdict in verdicts.values() for note in verdict.notes]
        others = ", ".join(name for name in first if name not in verdicts)
        return reports, tuple(dict.fromkeys([*notes, *[f"The formula has nothing for: {others}."] * bool(others)]))
