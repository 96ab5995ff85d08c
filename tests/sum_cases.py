"""Seeded correct and faulty sums, made with plain NumPy and none of ulpscope's replays.

`python tests/sum_cases.py COUNT` prints how the first COUNT seeds are judged, and `COUNT --few` does so for outputs of
one to three elements with the smallest faults that count. `START STOP` takes the place of COUNT for other seeds.
"""

import math
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

import ml_dtypes  # noqa: F401 (gives NumPy its bfloat16)
import numpy as np

from ulpscope.gpu import compare

DTYPES = ("float16", "bfloat16", "float32", "float64", "int32")
DATA = ("normal", "uniform", "ones", "equal", "lognormal", "squares", "counts", "biased", "sorted")
STYLES = ("serial", "atomics", "tree", "lanes", "blocks", "wide")  # all of them usual for their dtype
MIXED = ("narrow-partials", "tf32")  # less precise than the result's dtype
FAULTS = ("tail", "head", "race", "doubled", "scaled", "offset", "zeros", "border", "shifted", "one-element", "noise")
VERDICTS = {False: "cleared", None: "cannot tell", True: "bug"}
_SIZES = ((1, 2, 3, 8, 40, 256), (2, 5, 30, 200, 1000, 4096))  # elements, and terms in each


def _data(name, rng, shape):
    normal = rng.standard_normal(shape)
    return {
        "normal": lambda: normal,
        "uniform": lambda: rng.random(shape),
        "ones": lambda: np.ones(shape),
        "equal": lambda: np.full(shape, rng.uniform(0.01, 1)),
        "lognormal": lambda: np.exp(1.5 * normal - 2),
        "squares": lambda: normal**2,
        "counts": lambda: rng.integers(-3, 4, shape).astype(float),
        "biased": lambda: normal * rng.standard_normal(shape) + 0.2,
        "sorted": lambda: np.sort(normal, axis=0),
    }[name]()


def _serial(rows):
    return np.cumsum(rows, axis=0, dtype=rows.dtype)[-1]


def _tree(rows):
    """Folded from both ends, which is none of the trees that ulpscope replays."""
    while (half := len(rows) // 2) > 0:
        rows = np.concatenate([rows[:half] + rows[: -half - 1 : -1], rows[half:-half]])
    return rows[0]


def _cut(values, rng):
    """To TF32, as Triton does or as cuBLAS does."""
    return ((values.view(np.uint32) + np.uint32(rng.choice([0, 0x1000]))) & np.uint32(0xFFFFE000)).view(np.float32)


def _truncating(rows):
    """As a tensor core adds: eight terms at a time, each cut to the last place of the float32 total."""
    total = np.zeros(rows.shape[1])
    for start in range(0, len(rows), 8):
        block = np.vstack([total, rows[start : start + 8]])
        step = np.spacing(np.abs(block).max(axis=0).astype(np.float32)) / 2
        total = np.trunc(block / step).sum(axis=0) * step
        total -= np.fmod(total, np.spacing(np.abs(total).astype(np.float32)))
    return total


@dataclass
class Case:
    dtype: str
    data: str
    style: str
    rows: np.ndarray  # a column of terms for each element
    length: int  # of a block, or the number of lanes
    runs: int
    rng: np.random.Generator
    cut_rows: np.ndarray | None = None  # the products of TF32 inputs

    def __str__(self):
        return f"{self.dtype} {self.data} {self.style}({self.length}) {self.rows.shape} in {self.runs} runs"

    @property
    def terms(self):
        return np.tile(np.arange(self.rows.shape[1]), len(self.rows)), self.rows.ravel()

    @property
    def declaration(self):
        wide = self.style == "wide" and self.rows.itemsize == 2
        name = "float32" if wide else self.rows.dtype.name
        return ("tf32",) if self.style == "tf32" else () if name in DTYPES[3:] else (f"{name}-accumulator",)

    @property
    def truth(self):
        return np.array([math.fsum(column) for column in self.rows.astype(np.float64).T])

    def add(self, keep=1, style=None):
        """One run, with each term taken `keep` times."""
        rows = self.rows if self.cut_rows is None else self.cut_rows
        rows, length = rows * np.asarray(keep).astype(rows.dtype), min(self.length, len(rows))
        blocks = [rows[start : start + length] for start in range(0, len(rows), length)]
        with np.errstate(all="ignore"):
            return {
                "serial": lambda: _serial(rows),
                "tf32": lambda: _serial(rows),
                "atomics": lambda: _serial(self.rng.permuted(rows, axis=0)),
                "tree": lambda: _tree(rows),
                "lanes": lambda: _tree(np.stack([_serial(rows[lane::length]) for lane in range(length)])),
                "blocks": lambda: _serial(self.rng.permuted(np.stack([_tree(block) for block in blocks]), axis=0)),
                "wide": lambda: _serial(rows.astype(np.float32 if rows.itemsize == 2 else np.float64)),
                "narrow-partials": lambda: _serial(np.stack([_serial(block) for block in blocks]).astype(self.dtype)),
            }[style or self.style]().astype(self.dtype)

    def correct(self):
        return [self.add() for _ in range(self.runs)]

    def faulty(self, fault):
        rng, (depth, size) = self.rng, self.rows.shape
        share, rank = 10 ** rng.uniform(-3.5, -0.1), np.arange(depth)[:, None]
        some, scale = math.ceil(share * (depth - 1)), np.sqrt(np.mean(self.truth**2))
        element, noise = np.arange(size) == rng.integers(size), rng.standard_normal(size)

        def run():
            taken = rng.random(self.rows.shape) < share
            keep = {"tail": rank < depth - some, "head": rank >= some, "race": ~taken, "doubled": 1 + taken}
            result = self.add(keep.get(fault, 1)).astype(np.float64)
            return {
                "scaled": result * (1 + share * np.sign(noise[0])),
                "offset": result + share * scale,
                "zeros": 0 * result,
                "border": result * (np.arange(size) < size - math.ceil(size / 8)),
                "shifted": np.roll(result, 1),
                "one-element": result + element * 10 * share * scale,
                "noise": result + noise * share * scale,
            }.get(fault, result)

        with np.errstate(all="ignore"):
            return [run().astype(self.dtype) for _ in range(self.runs)]

    def error(self, runs):
        return np.sqrt(np.mean((np.array(runs, np.float64) - self.truth) ** 2))

    def correct_error(self, declared, shuffles=48):
        """The RMS error of the least accurate correct sum that a run could be taken for."""
        truth = self.truth
        styles = (
            {self.style} if declared and self.style == "wide" and self.rows.itemsize == 2 else {self.style, *STYLES}
        )
        repeats = {"atomics": max(3, shuffles // len(truth)), "blocks": 3}
        correct = max(self.error([self.add(style=it) for _ in range(repeats.get(it, 1))]) for it in sorted(styles))
        last_place = np.spacing(np.abs(truth).astype(self.dtype)).astype(np.float64)
        return max(correct, np.sqrt(np.mean(last_place**2)) / 2, 1e-100)

    def times_correct(self, runs, declared):
        if self.dtype == "int32":
            return math.inf if (np.array(runs) != self.truth).any() else 0
        return self.error(runs) / self.correct_error(declared)

    def other_correct_error(self):
        """The largest RMS error of correct sums that `correct_error` leaves out, or of which it sees one draw."""
        rng, (depth, _) = self.rng, self.rows.shape

        def nearly_in_order():
            return replace(self, rows=self.rows[np.argsort(np.arange(depth) + rng.random(depth) * depth / 16)])

        def other_factors():
            other = rng.uniform(0.5, 2, self.rows.shape).astype(np.float32)
            return replace(self, cut_rows=np.multiply(*_cut(np.stack([self.rows / other, other]), rng)))

        ways = [
            lambda n=n: replace(self, rows=rng.permutation(self.rows), length=n).add(style="blocks") for n in (2, 8, 32)
        ]
        ways += [lambda: nearly_in_order().add(style="serial")]
        ways += [lambda: other_factors().add()] * (self.style == "tf32")
        errors = [self.error([way() for _ in range(30)]) for way in ways]
        return max(*errors, self.error([_truncating(self.rows)]) if self.rows.dtype == np.float32 else 0)


def make_case(seed, sizes=_SIZES):
    rng = np.random.default_rng(seed)
    dtype, data = DTYPES[seed % 5], rng.choice(DATA)
    style = rng.choice(STYLES + MIXED[: {"float32": 2, "float64": 1}.get(dtype, 0)])
    size, depth = (int(rng.choice(choices)) for choices in sizes)
    depth = min(depth, 1000) if size > 40 else depth
    real, cut = _data(data, rng, (depth, size)), None
    narrow = "float32" if dtype == "float64" else rng.choice(DTYPES[:2])
    real = real * 100 if dtype == "int32" else real
    rows = real.astype(narrow if style == "narrow-partials" else dtype)
    if style == "tf32":
        other = rng.uniform(0.5, 2, (depth, 1)).astype(np.float32)
        rows, cut = rows * other, np.multiply(*_cut(np.stack(np.broadcast_arrays(rows, other)), rng))
    runs = int(rng.choice([1, 1, 4])) if style in ("atomics", "blocks") else 1
    return Case(dtype, str(data), str(style), rows, int(rng.choice([4, 32, 100, 256])), runs, rng, cut)


def judge(seed):
    """For the seed's correct sum, and its faulty one if that has three times the error: the kind, fault and report."""
    case, declared, fault = make_case(seed), seed % 2, FAULTS[seed % len(FAULTS)]
    trials = {"mixed" if case.style in MIXED and not declared else "correct": case.correct()}
    if case.times_correct(faulty := case.faulty(fault), declared) >= 3:
        trials["faulty"] = faulty
    return _judged(seed, case, declared, trials, fault)


def judge_few(seed):
    """As `judge`, for one to three floats and a fault of 3 to 3.8 times the error.

    One that is cleared is "slight" if it has less than three times the error of another correct sum.
    """
    case, declared = make_case(seed, ((1, 2, 3), _SIZES[1])), seed % 2
    if case.dtype == "int32" or (case.style in MIXED and not declared):
        return []
    trials, usual = {"correct": case.correct()}, case.correct_error(declared, 300)
    direction = case.rng.standard_normal(len(case.truth))
    direction /= np.sqrt(np.mean(direction**2))
    faulty = [(case.truth + direction * usual * case.rng.uniform(3, 3.8)).astype(case.dtype)]
    if 3 <= case.error(faulty) / usual <= 3.8:
        trials["faulty"] = faulty
    found = _judged(seed, case, declared, trials, "noise")
    if found[-1][:2] == ("faulty", False) and (times := case.error(faulty) / case.other_correct_error()) < 3:
        found[-1] = ("slight", False, f"{times:.1f} times another correct sum's error: {found[-1][2]}")
    return found


def _judged(seed, case, declared, trials, fault):
    found = []
    for kind, runs in trials.items():
        report = compare(runs, terms=case.terms, arithmetic=case.declaration if declared else ())
        what = fault if kind == "faulty" else kind
        found.append((kind, report.fault, f"seed {seed}, {case}, {what}: {report.headline}"))
    return found


if __name__ == "__main__":
    tally, seeds = Counter(), range(*(int(word) for word in sys.argv[1:] if word != "--few"))
    with ProcessPoolExecutor(4) as pool:
        for found in pool.map(judge_few if "--few" in sys.argv else judge, seeds):
            for kind, fault, words in found:
                tally[kind, next(word for word in words.split() if word in DTYPES), fault] += 1
                if fault is (kind not in ("faulty", "slight")):
                    print("SLIGHT:" if kind == "slight" else "WRONG:", words, flush=True)
    for kind, dtype in sorted({key[:2] for key in tally}):
        print(kind, dtype, *(f"{word} {tally[kind, dtype, it]}" for it, word in VERDICTS.items()), sep="\t")
