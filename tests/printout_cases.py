"""Seeded kernel print-outs and tables, each with its right reading.

`python tests/printout_cases.py COUNT` prints how the first COUNT seeds are read. `START STOP` gives other seeds.
"""

import math
import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import numpy as np

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.readers import ReadOptions, read_pasted

OUTCOMES = ("right", "refused", "noted", "silent")
NAMES = ("out", "C", "y", "h_out", "d_result", "acc", "sum", "val", "grad", "logits", "partial", "out2", "dW", "x")
FORMATS = ("%f", "%f", "%g", "%.9g", "%e", "%.3E", "%10.4f", "%+.5f", "% .6f", "%-12.6f", "%08.3f", "%a", "%d")
SPECIALS = ("nan", "-nan", "NaN", "NAN", "inf", "-inf", "INF", "Infinity", "-Infinity", "-nan(ind)", "1.#INF00")
MARKS = (" = ", " = ", "=", ": ", ":", " : ", " -> ", " is ", " ", "\t", " => ", " := ")
GAPS = (" ", " ", ", ", "; ", " | ", "\t", "  ", ",")
PREFIXES = ("[INFO] ", "DEBUG: ", "12:00:{s:02} ", "[rank0]: ", "kernel<float, 4>: ", "gemm.cu:42: ", "[GPU 0] ", "> ")
PREFIXES += ("[{s}.250s] ", "2025-03-01 12:00:{s:02},125 - INFO - ", "(pid=4242) ", "softmax_v2: ", "[cuda:1] ")
PREFIXES += ("rank 0: ", "[1,0]<stdout>:", "I0301 12:00:{s:02}.123456 7788 main.cc:12] ", "layer3.conv ", "** ", "0: ")
PREFIXES += ("[kernel 2] ", "DBG(88) ", "sm_90 ", "GPU0 ", "[{s}:05] ", "stream=0x55d0c8a0 ", "step 100 | ")
# By the number of axes. `i` counts all elements, `n` is their number, and `b` and `t` are the block and thread.
SUBSCRIPTS = {
    1: (
        "[{i}]",
        "[{i}]",
        "[{i:3}]",
        "[{i:03}]",
        "({i})",
        " [{i}]",
        "[i={i}]",
        "[ {i} ]",
        "_{i}",
        "{{{i}}}",
        "[0x{i:02x}]",
        "[0][{i}]",
    ),
    2: (
        "[{r}][{c}]",
        "[{r}][{c}]",
        "[{r},{c}]",
        "[{r}, {c}]",
        "({r},{c})",
        "({r}, {c})",
        "[{r:2}][{c:2}]",
        "[{r} {c}]",
        "({r})({c})",
        "[{r}] [{c}]",
        "[{r};{c}]",
        "[row={r}, col={c}]",
        "_{r}_{c}",
    ),
    3: ("[{p}][{r}][{c}]", "[{p}, {r}, {c}]", "({p},{r},{c})"),
}
PLACES = {
    1: (
        *("{i}:", "{i:4}:", "[{i}]", "({i})", "#{i}", "i={i}", "i = {i},", "idx {i}:", "tid={i}", "Thread {i}:"),
        *("[{j}/{n}]", "[{i}/{n}]", "{j}/{n}:", "({j}/{n})", "element {j} of {n}:", "[{j} of {n}]", "{j})", "T{i:02}"),
        *("index: {i}", "lane {i:2} |", "threadIdx.x={i}", "gid:{i}", "[tid {i}]", "sample {j}/{n}", "@{i}"),
        *(
            "[{j:2}/{n}]",
            "{j}/{n}",
            "{j} of {n}:",
            "No. {j}",
            "elem#{i}",
            "<{i}>",
            "{{{i}}}",
            "pixel {i}",
            "{i} ->",
            "{i}.",
        ),
        *("thread_id={i}", "Thread-{i}", "thread[{i}]", "[T{i}]", "id({i})", "k={i:03}", "offset 0x{i:04x}:", "n={i}"),
    ),
    2: (
        *("({r}, {c}):", "({r},{c})", "[{r}][{c}]", "[{r},{c}]:", "row {r} col {c}:", "row={r}, col={c},", "{r},{c}:"),
        *("i={r} j={c}", "block {r} thread {c}:", "[b{r} t{c}]", "r={r} c={c}", "m={r} n={c}", "warp {r} lane {c}:"),
        *("blockIdx.x={r} threadIdx.x={c}", "Block({r},0,0) Thread({c},0,0):", "thread {c} of block {r}:"),
        *("(row {r}, col {c})", "col {c} row {r}:", "at ({r}, {c})", "(i,j)=({r},{c})"),
        *("y={r} x={c}", "[{r}|{c}]", "{r}:{c}", "B{r}T{c}", "block {r}/4 thread {c}/8:", "({r} {c})", "{{{r},{c}}}"),
        *(
            "j={c} i={r}",
            "tid={c} bid={r}",
            "ty={r} tx={c}",
            "seq {r} dim {c}:",
            "thread ({r},{c})",
            "{r} {c}",
            "R{r}C{c}",
        ),
    ),
    3: ("({p}, {r}, {c}):", "batch {p} row {r} col {c}:", "b={p} i={r} j={c}", "block {p} warp {r} lane {c}:"),
}
WRITERS = ("block {b} thread {t}:", "[{b},{t}]", "tid={i}", "(blk {b}, thr {t})", "thread {t} wrote", "b={b} t={t}")
CONSTANTS = ("N={n}", "n = {n}", "K=64", "size={n}", "blockDim=128", "stride 4", "(N={n})", "M=4 K=16", "lda: 32")
CONSTANTS += (
    "alpha=0.5",
    "eps=1e-05",
    "dtype=float32",
    "TILE=16",
    "of {n}",
    "[N={n}]",
    "n_elements: {n}",
    "warpSize=32",
)
BITS = (
    "(0x{h:08x})",
    "(0x{h:08X})",
    "[0x{h:08x}]",
    "bits=0x{h:08x}",
    "0x{h:08x}",
    "hex: {h:08x}",
    "({h:08x})",
    "= {h:#x}",
    "raw {h:08X}",
    "/ 0x{h:08x}",
    "<0x{h:08x}>",
)
ENDS = (
    " OK",
    ";",
    ",",
    " (ok)",
    " [{s} us]",
    " took 0.{s}5 ms",
    " PASS",
    "  // checked",
    ".",
    " <--",
    " ✓",
    " ({s} cycles)",
    " t={s}ms",
    " |",
    " *",
)
EXPECTED = (
    "expected {}",
    "(expected {})",
    "ref={}",
    "want: {}",
    "vs ref {}",
    "should be {}",
    "exp={}",
    "golden: {}",
    "[ref {}]",
    "Expected = {}",
    "but expected {}",
)
TITLES = (
    *("Device 0: NVIDIA H100 80GB HBM3", "Launching kernel with 4 blocks of 256 threads", "=== Results ===", "N = {n}"),
    *("CUDA 12.4, driver 550.54", "grid=(4,1,1) block=(256,1,1)", "$ ./a.out {n}", "M=4, N=6, K=128", "Results:"),
    *("Matrix size: 4 x 6", "seed: 1234", "--------", "[Vector addition of {n} elements]", "# float32, sm_90"),
    *("Using 49152 bytes of shared memory", "Printing {n} values", "tolerance = 1e-5", "Output after 10 iterations:"),
)
FOOTERS = (
    *("Kernel time: 0.42 ms", "Elapsed: 12.5us", "Test PASSED", "Done.", "max error = 1.2e-07", "0 errors", "========"),
    *("Throughput: 812.4 GB/s", "checksum: 1234.5", "real\t0m0.412s", "{n}/{n} correct", "Mismatches: 0 / {n}"),
    *("time = 0.0031", "exit code 0", "Total: {n} elements", "==1234== ERROR SUMMARY: 0 errors", "took 3 ms"),
)
BETWEEN = ("Kernel time: 0.42 ms", "warning: 3 retries", "--------", "[INFO] flushed 4096 bytes", "sync", "# part 2")
RUNS = (
    "Run {}:",
    "--- run {} ---",
    "=== Trial {} ===",
    "Run {}",
    "launch #{}",
    "[run {}]",
    "Run {} of 2",
    "Run {}/2:",
    "# run {}",
    "run={}",
    "*** Launch {} ***",
)
_KEPT = "not the reference|Read as values|read as one array"  # notes on columns that were left as they stand


@dataclass
class Case:
    text: str
    runs: list[dict]  # arrays by name
    reference: list = field(default_factory=list)


class Maker:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.pick, self.format = random.choice, random.choice(FORMATS)
        self.shape = self.pick([(3,), (5,), (8,), (12,), (24,), (2, 3), (3, 2), (4, 4), (3, 5), (2, 2, 3)])
        self.size, self.special = math.prod(self.shape), self.maybe(0.2, SPECIALS)
        self.kind, self.gap = self.pick(["normal"] * 3 + ["wide", "round", "near"]), self.pick(GAPS)

    def chance(self, share):
        return self.random.random() < share

    def maybe(self, share, choices):
        return self.pick(choices) if self.chance(share) else ""

    def word(self):
        normal = self.random.gauss(0, 1)
        if self.format == "%d":
            return str(round(normal * 500))
        if self.special and self.chance(0.15):
            return self.special
        wide = normal * 10 ** self.random.randint(-4, 5)
        number = {"normal": normal, "wide": wide, "round": round(normal * 8) / 2, "near": 100 + normal}[self.kind]
        number = float(np.float32(number))
        return number.hex() if self.format == "%a" else self.format % number

    def words(self):
        return [self.word() for _ in range(self.size)]

    def array(self, words):
        return np.array([value(word) for word in words]).reshape(self.shape)

    def places(self, first=0):
        for i, index in enumerate(np.ndindex(self.shape)):
            axes = dict(zip("crp", (at + first for at in index[::-1]), strict=False))
            yield axes | {"i": i + first, "j": i + 1, "n": self.size, "b": i // 4, "t": i % 4, "s": 10 + i}

    def shuffled(self, lines):
        return self.random.sample(lines, len(lines)) if self.chance(0.4) else lines

    def finish(self, lines, runs, reference=()):
        """Add titles, footers and empty rows, and change the letter case and the line ends."""
        above, below = (self.random.sample(some, self.pick([0, 0, 1, 2, 3])) for some in (TITLES, FOOTERS))
        if self.chance(0.15):
            lines = [line + "\n" * self.chance(0.2) for line in lines]
        if self.chance(0.1):
            lines.insert(self.random.randrange(1, len(lines) + 1), self.pick(BETWEEN))
        lines = [line.format(n=self.size) for line in above] + lines + [line.format(n=self.size) for line in below]
        text = self.pick(["\n", "\n", "\r\n"]).join(lines) + self.pick(["\n", ""])
        return Case(self.pick([str] * 8 + [str.upper, str.lower])(text), runs, list(reference))

    def repeated(self, one_run):
        """`one_run` gives the lines and arrays of a run."""
        heading, lines, runs = self.maybe(0.15, RUNS), [], []
        for number in (1, 2) if heading else (1,):
            more, arrays = one_run()
            lines += [heading.format(number)] * bool(heading) + more
            runs.append(arrays)
        return lines, runs

    def element_lines(self):
        """A line for each element, as one printf in a kernel or in a host loop gives."""
        pick, maybe, gap, axes = self.pick, self.maybe, self.gap, len(self.shape)
        names, mark = self.random.sample(NAMES, pick([1, 1, 1, 2, 3])), pick(MARKS)
        subscript = maybe(0.5, SUBSCRIPTS[axes])
        place = maybe(0.3, WRITERS) if subscript else pick(PLACES[axes])
        prefix, constant, bits, end = maybe(0.2, PREFIXES), maybe(0.25, CONSTANTS), maybe(0.2, BITS), maybe(0.2, ENDS)
        expected, named = maybe(0.15 * (len(names) == 1), EXPECTED), subscript or len(names) > 1 or self.chance(0.7)
        groups = [names] if self.chance(0.5) else [[name] for name in names]
        first, where, wanted = int(self.chance(0.1)), pick([0, 1, 9]), self.words()

        def line(group, words, at, index):
            parts = [place] * bool(place)
            for name in group:
                word = words[name][at]
                pattern = int(np.float32(value(word)).view(np.uint32))
                beside = " " + bits.format(h=pattern) if bits and self.format != "%d" else ""
                parts.append((name + subscript + mark) * bool(named) + word + beside)
            parts += [expected.format(wanted[at])] * bool(expected)
            parts[where:where] = [constant] * bool(constant)
            joined = "".join(part + (" " if part[-1] in ":,|e" or gap == "," else gap) for part in parts[:-1])
            return (prefix + joined + parts[-1] + end).format(**index)

        def one_run():
            words, places = {name: self.words() for name in names}, list(enumerate(self.places(first)))
            lines = [line(group, words, at, index) for group in groups for at, index in places]
            return self.shuffled(lines), {name: self.array(each) for name, each in words.items()}

        return self.finish(*self.repeated(one_run), [self.array(wanted)] * bool(expected))

    def rows(self):
        """Whole rows on a line, under a heading or after a label."""
        pick, self.shape = self.pick, self.shape[-2:]
        self.size, width, gap = math.prod(self.shape), self.shape[-1], pick([" ", " ", ", ", "\t", "  "])
        names, around = (
            self.random.sample(NAMES, pick([1, 1, 2])),
            pick(["{}", "{}", "{} ", "[{}]", "[ {} ]", "({})", "{{{}}}", "{},", "| {} |"]),
        )
        labels = (
            "Row {r}: ",
            "row {r:2} | ",
            "[{r}] ",
            "{name}[{r}] = ",
            "{name}[{r}][:] = ",
            "{r}: ",
            "",
            "",
            "r{r}: ",
            "{name} row {r}: ",
            "i={r}: ",
            "({r}) ",
        )
        label = pick(labels if len(self.shape) > 1 else ("{name}: ", "{name} = ", "{name}[0..{last}] = ", ""))
        headings = (
            "{name}:",
            "{name} =",
            "Matrix {name}:",
            "--- {name} ---",
            "{name} ({sides}):",
            "{name} [{sides}]",
            "[{name}]",
            "{name}",
            "Printing {name}...",
        )
        heading = pick(headings) if "name" not in label and (len(names) > 1 or self.chance(0.5)) else ""
        around = around if label else "{}"

        def one_run():
            lines, arrays = [], {}
            for name in names:
                words = self.words()
                fields = {"name": name, "last": width - 1, "sides": "x".join(map(str, self.shape))}
                lines += [heading.format(**fields)] * bool(heading)
                for r, start in enumerate(range(0, self.size, width)):
                    lines.append(label.format(r=r, **fields) + around.format(gap.join(words[start : start + width])))
                arrays[name] = self.array(words)
            return lines, arrays

        return self.finish(*self.repeated(one_run))

    def table(self):
        """A header, and a row for each element."""
        pick, axes = self.pick, len(self.shape)
        titles = {1: ("i", "idx", "index", "tid", "thread"), 2: ("row col", "i j", "block thread"), 3: ("i j k",)}
        keys = pick(titles[axes]).split() if axes > 1 or self.chance(0.7) else []
        names = pick(
            [
                ["value"],
                ["out"],
                ["result"],
                ["gpu", "cpu"],
                ["got", "expected"],
                ["out", "ref"],
                ["ref", "out"],
                ["y"],
                ["sum"],
            ]
        )
        words, gap = {name: self.words() for name in names}, pick([",", ",", ", ", ";", "\t", " ", "   ", " | "])
        columns = {key: [str(index[at]) for index in np.ndindex(self.shape)] for at, key in enumerate(keys)} | words
        arrays = {name: self.array(each) for name, each in words.items()}
        if self.chance(0.15):
            columns[pick(["N", "size"])] = [str(self.size)] * self.size
        if self.chance(0.15) and self.format != "%d":
            patterns = np.float32(arrays[names[0]]).view(np.uint32).ravel()
            columns[pick(["bits", "hex"])] = [f"0x{pattern:08x}" for pattern in patterns]
        if self.chance(0.1):
            columns["status"] = [pick(["ok", "ok", "FAIL"]) for _ in range(self.size)]
        if self.chance(0.1):
            columns["time_ms"] = [f"{self.random.random():.3f}" for _ in range(self.size)]
        lines = [gap.join(row) for row in zip(*columns.values(), strict=True)]
        if gap in ",;" and self.chance(0.2):
            lines.insert(self.random.randrange(len(lines) + 1), gap * (len(columns) - 1))
        rule = ["-" * 20] * (gap in (" | ", "   ") and self.chance(0.5))
        reference = [arrays.pop(name) for name in names if name in ("expected", "ref")]
        return self.finish([gap.join(columns), *rule, *(self.shuffled(lines) if keys else lines)], [arrays], reference)


def value(word):
    word = word.strip().lower()
    return (
        math.nan if "nan" in word else math.inf if "#" in word else float.fromhex(word) if "x" in word else float(word)
    )


def make_case(seed):
    maker = Maker(seed)
    return maker.pick([maker.element_lines] * 3 + [maker.rows, maker.table])()


def _same(stored, array):
    """The same values in the same order and shape, but for axes of length 1."""
    if [side for side in stored.shape if side > 1] != list(array.shape) or stored.elided:
        return False
    return np.allclose(stored.read().astype(float), array.ravel(), rtol=1e-7, atol=0, equal_nan=True)


def _faults(case, saved):
    """Each way in which the reading is wrong, as a pattern for the note that would own up to it."""
    if len(saved.runs) != len(case.runs):
        yield "read as that many runs|elements of one run|ordered by .*(run|trial|launch)"
        return
    for found, arrays in zip(
        [*saved.runs, saved.reference], [*case.runs, dict(enumerate(case.reference))], strict=True
    ):
        left = dict(found)
        for name, array in arrays.items():
            named = [it for it in left if len(arrays) == 1 or name.lower() in it.lower().split()]
            if fitting := [it for it in named if _same(left[it], array)]:
                del left[fitting[0]]
            elif len(saved.runs[0]) > len(case.runs[0]):
                yield "read as the outputs"
            elif any(stored.elided for stored in left.values()):
                yield "is elided"
            elif any(stored.size == array.size for stored in left.values()):
                yield "ordered by|put in order by|Lines with no index"
            else:
                yield rf"Passed over.*(?<![\w.]){name}\b|{_KEPT}"
        for name, stored in left.items():
            if len(found) > len(arrays) or stored.size not in [array.size for array in arrays.values()]:
                yield rf"read as the outputs.*({re.escape(name)}|more)|is elided|{_KEPT}"


def judge(seed):
    """One of OUTCOMES, and what the reader said."""
    case = make_case(seed)
    try:
        saved = read_pasted([case.text], ReadOptions())
    except InputError as error:
        names_cause = re.search(r"[lL]ine \d|`.+`", str(error)) and "known format" not in str(error)
        return "refused" if names_cause else "silent", str(error)
    faults, notes = list(_faults(case, saved)), "\n".join(saved.notes)
    if not faults:
        return "right", notes
    return "noted" if all(re.search(fault, notes, re.IGNORECASE) for fault in faults) else "silent", notes


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        tally[outcome := judge(seed)[0]] += 1
        if outcome == "silent":
            print("SILENT: seed", seed)
    print(*(f"{outcome} {tally[outcome]}" for outcome in OUTCOMES), sep="\t")
