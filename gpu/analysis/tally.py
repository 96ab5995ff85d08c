"""The counts and extremes that a report quotes. Those of an array's pieces combine into the whole's."""

from dataclasses import dataclass, replace

from ulpscope.gpu.words import counted

EXACT_ANSWER, REFERENCE = "exact answer", "reference"


@dataclass(frozen=True)
class Tally:
    size: int
    runs: int
    basis: str | None  # what the runs were judged against, if anything
    varying: int
    wrong: int
    non_finite: int
    # Among the wrong elements; with no basis, among the varying ones.
    first: int | None
    worst: int | None
    worst_size: float
    # The largest error, or with no basis the largest spread. Infinite for NaN.
    absolute: float
    relative: float
    ulps: float
    noun: str = "element"
    printed: bool = False  # the values are a rounded or shortened print-out, not the bits

    def share(self, number: int) -> str:
        return "the result" if self.size == 1 else f"{number:,} of {counted(self.size, self.noun)}"

    def followed_by(self, later: "Tally") -> "Tally":
        def moved(element: int | None) -> int | None:
            return None if element is None else element + self.size

        return replace(
            self,
            size=self.size + later.size,
            varying=self.varying + later.varying,
            wrong=self.wrong + later.wrong,
            non_finite=self.non_finite + later.non_finite,
            first=moved(later.first) if self.first is None else self.first,
            worst=moved(later.worst) if later.worst_size > self.worst_size else self.worst,
            worst_size=max(self.worst_size, later.worst_size),
            absolute=max(self.absolute, later.absolute),
            relative=max(self.relative, later.relative),
            ulps=max(self.ulps, later.ulps),
        )
