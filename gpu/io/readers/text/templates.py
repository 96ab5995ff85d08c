"""Lines that repeat a template are a table: `thread 3: sum = 1.5`, `C[0] = 1.5, expected 1.25`, `Row 0: 1.5 2.5`.

Each place for a number is a column. A column either says which element or run a line is for, or is an output, named
by the word before it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ulpscope.gpu.io.arrays import SOLE_OUTPUT
from ulpscope.gpu.io.readers.failures import Unreadable, listed, shortened
from ulpscope.gpu.io.readers.options import ReadOptions, Shape
from ulpscope.gpu.io.readers.text import names
from ulpscope.gpu.io.readers.text.fields import Field, Kind, Line, key_of, split_line
from ulpscope.gpu.io.readers.text.keys import MOST_KEYS, find_keys, is_whole
from ulpscope.gpu.io.readers.text.places import ADDRESS, OWN, Piece, assemble, note_passed, zip_runs
from ulpscope.gpu.io.readers.text.spelling import NUMBER, Printed, PrintedRun, plain_words
from ulpscope.gpu.io.readers.text.subscripts import part_numbered_names

HEADING = re.compile(r".*[:=]\s*|\s*+[-=*]{2}\W*+\w.*")
_NOT_A_TEMPLATE = re.compile(r"^\s*(?:#(?!\d)|//)|\d%\||\b(?:[tT]ensor|[aA]rray|np\.\w+)\(")
_LAST_MARK = re.compile(r"(.*[=:])(.*)")
_WORDS_OR_NUMBER = re.compile(rf"\s*+(?:[a-z\[]|(?:{NUMBER.pattern})(?!\S))", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_RUN = "run"


@dataclass(slots=True)
class _Cell:
    """The numbers that one line gives one output."""

    name: str
    context: tuple[str, ...]  # the other words that lead up to it, its heading's included
    keys: dict[str, Shape]
    field: Field
    line: Line
    in_table: bool


class Templates:
    """Making one never fails, so that the caller can first see whether this is what holds the text's numbers."""

    def __init__(self, lines: Sequence[tuple[int, str]], bare: Container[int]) -> None:
        """`bare` has the numbers of the lines that hold only values, and are not among `lines`."""
        self._skipped = {number: text for number, text in lines if _NOT_A_TEMPLATE.search(text)}
        self._remarks: list[str] = []
        lines = part_numbered_names([line for line in lines if line[0] not in self._skipped], self._remarks)
        self._lines = [split_line(number, text) for number, text in lines]
        tables = defaultdict(list)
        for line in self._lines:
            tables[tuple((field.word, field.kind) for field in line.fields)].append(line)
        for table in tables.values():
            find_keys(table)
        repeated = {line.number for table in tables.values() if len(table) > 1 for line in table}
        cells, heading = [], split_line(0, "")
        self._headings = set()  # the lines of those that something stands under
        for line in self._lines:
            if any(field.kind is Kind.VALUES for field in line.fields):
                cells += _cells(line, heading, line.number in repeated)
                if ":" in heading.text[-2:] and line.number == heading.number + 1:
                    self._headings.add(heading.number)
            elif HEADING.fullmatch(line.text):  # one above bare numbers is theirs alone
                heading = split_line(0, "") if line.number + 1 in bare else line
        results = {(cell.name, *cell.keys) for cell in cells if not _is_measured(cell)}
        self._series = _choose([cell for cell in cells if (cell.name, *cell.keys) in results or not results])
        chosen = [cell for each in self._series.values() for cell in each]
        self.indexed = sum(len(cell.field.numbers) for cell in chosen if cell.in_table) if results else 0
        self.used = {cell.line.number for cell in chosen}
        self._tables, self._count = list(tables.values()), sum(len(cell.field.numbers) for cell in chosen)

    @property
    def outnumbered(self) -> bool:
        """Whether what was chosen is only the lines around the results."""
        unread = [table for table in self._tables if self.used.isdisjoint(line.number for line in table)]
        floats = sum(not number.isdigit() for table in unread for number in _possible_results(table))
        largest = max(self._tables, key=lambda table: len(_possible_results(table)))
        repeats = len(largest) > 1 and bool(_possible_results(largest)) and any(largest is table for table in unread)
        return repeats or floats > max(self._count, 2)

    def runs(self, options: ReadOptions, notes: list[str]) -> list[PrintedRun]:
        self._refuse_damage()
        notes += self._remarks
        series = {name: each for short, cells in self._series.items() for name, each in _by_context(short, cells)}
        cells = [cell for each in series.values() for cell in each]
        lines = [cell.line.number for cell in cells for _ in cell.field.numbers]
        spelt = [number for cell in cells for number in cell.field.numbers]
        words = iter(plain_words(spelt, options.decimal, lines.__getitem__))
        if not options.decimal and (comma := next((word for word in spelt if "," in word), None)):
            notes.append(f"`{shortened(comma)}` was read as one number. If it is two, put a space after each comma.")
        listing = _is_listing(series, options)
        if listing:
            notes.append("Lines with no index were read as the elements of one run. If not, give --runs-axis 0.")
        arrays = {}
        for name, each in series.items():
            pieces = []
            for row, cell in enumerate(each):
                count, run = len(cell.field.numbers), cell.keys.pop(_RUN, ())
                printed = Printed(list(islice(words, count)), (count,) * (count > 1), shown=cell.field.elided or None)
                keys: dict[str, Shape] = {" ": (row,)} if listing and len(each) > 1 else cell.keys
                pieces.append(Piece(keys, printed, cell.line.number, run))
            arrays[name] = assemble(name, pieces, notes)
        self._note_the_rest(cells, notes)
        return zip_runs(arrays)

    def _note_the_rest(self, cells: list[_Cell], notes: list[str]) -> None:
        read = {id(cell.field) for cell in cells}
        others, beside = list(self._skipped.values()), dict[str, None]()
        for line in self._lines:
            if line.number not in self.used:
                others.append(line.text)
                continue
            for field in line.fields:
                if id(field) not in read and field.kind in (Kind.VALUES, Kind.OTHER):
                    beside[field.word or field.numbers[0]] = None
            beside |= dict.fromkeys(line.others)
        if beside:
            notes.append(f"Passed over beside the values: {listed(list(beside))}.")
        note_passed(others, notes)

    def _refuse_damage(self) -> None:
        """A line that begins like one that was read must have a number where that has one."""
        cells = [cell for each in self._series.values() for cell in each]
        starts = {_skeleton(cell.line.text[: cell.field.start]) for cell in cells if cell.field.start < 200}
        subscripted = {cell.name for cell in cells if OWN in cell.keys}
        for line in self._lines:
            damaged = bool(line.damaged)
            if line.number not in self.used:
                last, parts = line.fields[-1] if line.fields else None, _LAST_MARK.fullmatch(line.text)
                own = last and last.kind is Kind.SUBSCRIPT and last.word in subscripted
                like = parts and _skeleton(parts[1]) in starts and not _WORDS_OR_NUMBER.match(parts[2])
                damaged = bool(parts and (own or like) and line.number not in self._headings)
            if damaged:
                raise Unreadable(
                    f"line {line.number:,} has `{shortened(line.text.strip(), 60)}`, where a number is damaged or "
                    "missing. Correct or delete the line."
                )


def _possible_results(lines: list[Line]) -> list[str]:
    fields = (field for line in lines for field in line.fields if field.kind is Kind.VALUES)
    results = (it for it in fields if not (it.has_unit or names.is_measurement(it.word) or names.is_size(it.word)))
    return [number for field in results for number in field.numbers]


def _skeleton(text: str) -> str:
    return _DIGITS.sub("0", "".join(text.split()))


def _labelled_keys(line: Line) -> Iterator[tuple[Field, str]]:
    """Each field, with the label of the key that it is, if it is one."""
    unnamed = 0
    for field in line.fields:
        if field.kind is Kind.SUBSCRIPT and not names.is_run(field.word):
            yield field, OWN
        elif field.kind in (Kind.VALUES, Kind.OTHER):
            unnamed = 0
            yield field, ""
        elif names.is_run(field.word):
            yield field, _RUN
        else:
            unnamed += not field.word
            yield field, ADDRESS if "x" in field.numbers[0] else field.word or " " * unnamed


def _cells(line: Line, heading: Line, repeated: bool) -> list[_Cell]:
    fields, above = list(_labelled_keys(line)), list(_labelled_keys(heading))
    keys = {label: key_of(field) for field, label in above if label}
    labels = [label for _, label in fields if label and label != _RUN]
    for field, label in fields:  # a key that follows the value is the value's too
        if label and label != OWN and len(keys) < MOST_KEYS:
            keys.setdefault(label, key_of(field))
    # Without a sign that the numbers are results, they may be those of any sentence.
    plain = bool(labels or _RUN in keys) or any(names.expected_of(field.word) is not None for field in line.fields)
    plain = plain or (repeated and line.fields[-1].marked)
    indexed = bool(labels) and (repeated or len(set(labels)) < len(labels))
    context = (*(word for field, _ in above for word in field.label[:-1]), *heading.tail)
    cells: list[_Cell] = []
    owner, seen = "", Counter[object]()
    for field, label in fields:
        words = field.label[:-1] if label and label != OWN else field.label
        named = next((word for word in reversed(words) if not names.is_filler(word)), "")
        if label:
            if label in keys or len(keys) < MOST_KEYS:
                keys[label] = key_of(field)
            owner, context = named or owner, context + words * (not cells and len(context) < MOST_KEYS)
        elif field.kind is Kind.VALUES and (field.marked or plain or (cells and named)):
            name = named or owner or SOLE_OUTPUT
            if names.expected_of(name) is None and any(names.expected_of(word) == "" for word in words[-3:]):
                name = f"expected {name}"
            seen[place := (name, *keys.values())] += 1
            name += f" {seen[place]}" * (seen[place] > 1)
            indexed = indexed or (OWN in keys and field.marked)
            cells.append(_Cell(name, context + words, dict(keys), field, line, indexed))
    return cells


def _is_measured(cell: _Cell) -> bool:
    sized = names.is_size(cell.name) and len(cell.field.numbers) > 1 and "".join(cell.field.numbers).isdigit()
    return bool(cell.field.has_unit or names.is_measurement(cell.name) or sized)


def _choose(cells: list[_Cell]) -> dict[str, list[_Cell]]:
    """The outputs. Single numbers are outputs only if no table is, as they are most often a log's.

    Beside a list they are outputs, unless they are settings, or are printed for fewer runs.
    """
    series = defaultdict(list)
    for cell in cells:
        series[cell.name].append(cell)
    chosen = {}
    tables = any(cell.in_table for cell in cells)
    lists = max(Counter(cell.name for cell in cells if len(cell.field.numbers) > 1).values(), default=0)
    for name, each in series.items():
        if layouts := {frozenset(cell.keys) - {_RUN} for cell in each if cell.in_table}:
            chosen[name] = [cell for cell in each if cell.in_table or frozenset(cell.keys) - {_RUN} in layouts]
            continue
        logged = tables or len(each) < lists or (lists and (names.is_setting(name) or names.is_derived(name)))
        if rest := [it for it in each if len(it.field.numbers) > 1 or not (logged or (lists and not it.field.marked))]:
            chosen[name] = rest
    most = max(map(len, chosen.values()), default=0)
    if not tables and most > 1:  # a setting that is printed once, above several runs
        chosen = {name: each for name, each in chosen.items() if len(each) > 1 or not _is_setting(name, each[0])}
    return chosen


def _is_setting(name: str, cell: _Cell) -> bool:
    return is_whole(cell.field) and names.expected_of(name) is None


def _by_context(name: str, cells: list[_Cell]) -> list[tuple[str, list[_Cell]]]:
    """`GPU sum` and `CPU sum` are two outputs, as are the same rows under two headings."""
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.context].append(cell)
    places = [{tuple(cell.keys.values()) for cell in group} for group in groups.values()]
    apart = len(set().union(*places)) == sum(map(len, places))
    common = set.intersection(*map(set, groups))
    titles = [" ".join(dict.fromkeys(word for word in context if word not in common)) for context in groups]
    ordinal = any(names.is_run(word) for word in common)  # `first run`, `second run`
    if apart or ordinal or len(set(titles)) < len(titles):
        return [(name, cells)]
    return [
        (title if name == SOLE_OUTPUT and title else f"{title} {name}".strip(), group)
        for title, group in zip(titles, groups.values(), strict=True)
    ]


def _is_listing(series: dict[str, list[_Cell]], options: ReadOptions) -> bool:
    """Whether lines with no index are the elements of one run, rather than a run each."""
    if any(cell.keys for each in series.values() for cell in each) or max(map(len, series.values())) < 2:
        return False
    if options.shape is not None:
        return all(len(cell.field.numbers) == 1 for each in series.values() for cell in each) and options.shape != ()
    varied = {name: len({tuple(cell.field.numbers) for cell in each}) for name, each in series.items()}
    # What is expected is the same in every run.
    trusted = [name for name in series if names.expected_of(name) is not None or names.is_host(name)]
    if len(series) > 1 and any(varied[name] > 1 for name in trusted):
        return True
    unlike = all((len(series) > 1 or varied[name] == len(each)) and _far_apart(each) for name, each in series.items())
    return unlike and sum(varied.values()) > 2


def _far_apart(cells: list[_Cell]) -> bool:
    """Single numbers that span more than half the largest, as runs of one computation seldom do."""
    try:
        values = [float(" ".join(cell.field.numbers)) for cell in cells]
    except ValueError:
        return False
    return 2 * (max(values) - min(values)) > max(map(abs, values))
