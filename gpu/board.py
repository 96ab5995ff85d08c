"""Every strategy on one experiment, side by side, and which to take home."""

import time
from dataclasses import dataclass, replace
from typing import Any

from ulpscope.gpu.analysis.report import Origin
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.experiment import make_experiment, parameters_for, strategies_for
from ulpscope.gpu.request import Request
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.strategies.base import Guarantee
from ulpscope.gpu.study import Cache, Study
from ulpscope.gpu.words import brief, byte_size
from ulpscope.gpu.work import Progress, Work

NEEDS = {"repeatable": "repeatable", "correct": "correctly rounded"}


@dataclass(frozen=True)
class Row:
    strategy: str
    guarantee: str
    wrong: int | None
    varying: int
    max_abs_error: float | None
    max_ulps: float | None
    kernel_ms: float | None  # on the GPU, every add performed
    cpu_model_ms: float | None  # of the NumPy model, which skips adds and says nothing about a GPU
    extra_bytes: int
    fault: bool | None
    meets: tuple[str, ...]  # of NEEDS
    headline: str
    source: str

    @property
    def milliseconds(self) -> float | None:
        return self.cpu_model_ms if self.kernel_ms is None else self.kernel_ms

    def cells(self) -> list[str]:
        error, ulps = (
            "not finite" if size is None else brief(size) for size in (self.max_abs_error, self.max_ulps)
        )
        taken = "too long to time" if self.milliseconds is None else f"{brief(self.milliseconds, 3)} ms"
        counts = (f"{self.wrong or 0:,}", f"{self.varying:,}")
        return [self.strategy, self.guarantee, error, ulps, *counts, taken, byte_size(self.extra_bytes)]


@dataclass(frozen=True, kw_only=True)
class Board(Origin):
    strategies: tuple[Row, ...]
    refused: dict[str, str]  # strategy and reason
    recommended: dict[str, str | None]  # by need

    @property
    def time_label(self) -> str:
        return "Kernel time" if self.backend == "cuda" else "CPU model time"

    def columns(self) -> list[str]:
        return [
            "Strategy",
            "Guarantee",
            "Worst error",
            "Worst ULPs",
            "Wrong",
            "Varying",
            self.time_label,
            "Extra memory",
        ]

    def advice(self, need: str) -> str:
        if not (name := self.recommended[need]):
            return f"No strategy is {NEEDS[need]} here."
        caveat = "" if self.backend == "cuda" else " (in the CPU model; a GPU will rank them differently)"
        return f"Fastest that is {NEEDS[need]}: {name}{caveat}."

    def unmet(self, requirement: str) -> str | None:
        met = any(
            row.fault is False if requirement == "no-fault" else requirement in row.meets
            for row in self.strategies
        )
        return None if met else "no strategy meets it"

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        for row in fields["strategies"]:
            if row["strategy"] not in self.recommended.values():
                del row["source"]
        return fields

    def __str__(self) -> str:
        table = [self.columns(), *(row.cells() for row in self.strategies)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        rows = [
            "  ".join(
                cell.ljust(widths[n]) if n < 2 else cell.rjust(widths[n]) for n, cell in enumerate(cells)
            )
            for cells in table
        ]
        return "\n".join([*self.heading(), "", *rows, "", *self.refused.values(), *map(self.advice, NEEDS)])


def _row(study: Study, model_seconds: float) -> Row:
    name, trial, report = study.request.experiment.strategy, study.trial, study.report()
    main, sums = next(iter(report.outputs.values())), report.outputs[trial.sums.name]
    guarantee = strategies()[name].guarantee
    # Runs that agreed are not enough: the next one must have a reason to agree as well.
    proved = (main.guaranteed_loops or 0) >= study.request.experiment.total_loops
    whole = main is sums and not trial.sums.format.is_float and main.guaranteed_loops is not None
    repeatable = (
        (guarantee is not Guarantee.NONE or proved or whole) and not main.varying and report.fault is False
    )
    on_gpu = bool(study.backend.gpu)
    return Row(
        strategy=name,
        guarantee=str(guarantee),
        wrong=main.wrong,
        varying=main.varying,
        max_abs_error=sums.max_abs_error,
        max_ulps=sums.max_ulps,
        kernel_ms=trial.kernel_milliseconds(),
        cpu_model_ms=None if on_gpu else 1000 * model_seconds,
        extra_bytes=trial.extra_bytes(),
        fault=report.fault,
        meets=(("repeatable", "correct") if main.correct else ("repeatable",)) if repeatable else (),
        headline=main.headline,
        source=trial.source,
    )


def _study(request: Request, cache: Cache, name: str) -> Study:
    experiment = request.experiment
    known = parameters_for(experiment.workload, name, experiment.terms)
    settings = {key: value for key, value in experiment.settings.items() if key in known}
    return Study(
        replace(
            request,
            experiment=make_experiment(**{**experiment.to_dict(), "strategy": name, "settings": settings}),
        ),
        cache,
    )


def compare_strategies(request: Request, cache: Cache | None = None) -> Work[Board]:
    cache = cache or Cache()
    origin = Study(request, cache).origin()
    names = strategies_for(request.experiment.workload)
    rows, refused = [], {}
    for number, name in enumerate(names):
        try:
            study = _study(request, cache, name)
        except InputError as error:
            refused[name] = str(error).partition(" Allowed:")[0]
            continue
        times = []
        for run in range(request.runs):
            spent, resumed = 0.0, time.perf_counter()
            for progress in study.add_run():
                spent += time.perf_counter() - resumed
                yield Progress(
                    f"Trying {name}", (number + (run + progress.fraction) / request.runs) / len(names)
                )
                resumed = time.perf_counter()
            times.append(spent + time.perf_counter() - resumed)
            yield Progress(f"Trying {name}", (number + (run + 1) / request.runs) / len(names))
        for _ in study.diagnose():
            yield Progress(f"Judging {name}", (number + 1) / len(names))
        rows.append(_row(study, sorted(times)[len(times) // 2]))

    def fastest(need: str) -> str | None:
        fitting = [row for row in rows if need in row.meets]
        return min(fitting, key=lambda row: row.milliseconds or float("inf")).strategy if fitting else None

    origin["experiment"]["strategy"], origin["simulated"] = "all", origin["backend"] == "cpu"
    return Board(
        **origin, strategies=tuple(rows), refused=refused, recommended={need: fastest(need) for need in NEEDS}
    )
