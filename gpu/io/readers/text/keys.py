"""Which columns of a template say where a line belongs, and so hold no results."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from ulpscope.gpu.io.readers.text import names
from ulpscope.gpu.io.readers.text.fields import Field, Kind, Line

MOST_KEYS = 16


def is_whole(field: Field) -> bool:
    return len(field.numbers) == 1 and field.numbers[0].isdigit() and len(field.numbers[0]) <= 18


def is_constant(name: str, column: list[str]) -> bool:
    """Whether it is a setting that every line repeats, such as `N=24`. A result can be constant too, so both count."""
    same = len(column) > 1 and len(set(column)) == 1 and " " not in column[0]
    return same and bool(names.is_setting(name)) and (len(name) > 1 or column[0].isdigit())


def find_keys(table: list[Line]) -> None:
    """Settle which columns of whole numbers are keys, in lines that share a template."""
    _part_leading_indices(table)
    columns = list(zip(*(line.fields for line in table), strict=True))
    _drop_tag(columns)
    values = [column for column in columns if column[0].kind is Kind.VALUES]
    keys = [column for column in columns if column[0].kind in (Kind.KEY, Kind.SUBSCRIPT)]

    def distinct(chosen: list[tuple[Field, ...]]) -> int:
        return len({tuple(tuple(field.numbers) for field in row) for row in zip(*chosen, strict=True)}) or 1

    def make_key(column: tuple[Field, ...]) -> None:
        values[:] = [each for each in values if each is not column]
        keys.append(column)
        for field in column:
            field.kind, field.label = Kind.KEY, field.label or ("the first column",)

    if len(columns) > 4 * MOST_KEYS:
        return
    for column in list(values):
        if len(values) > 1 and is_constant(column[0].word, [" ".join(field.numbers) for field in column]):
            values[:] = [each for each in values if each is not column]
            for field in column:
                field.kind = Kind.OTHER
    for column in list(values):
        word = column[0].word
        # After a key and a value, an index is a result, as that of a maximum is.
        found = column is not values[0] and bool(keys) and word.lower() in ("index", "idx", "at")
        if (
            len(values) > 1
            and (names.is_index(word) or names.is_run(word))
            and all(map(is_whole, column))
            and not found
        ):
            make_key(column)
    _drop_prefix(columns, values)
    before_values = [column for column in columns if values and column[0].start < values[-1][0].start]
    if subscripts := [column[0].start for column in keys if column[0].kind is Kind.SUBSCRIPT]:
        for column in before_values:  # whole numbers before `out[3]` say who wrote it
            if column[0].start < subscripts[0] and column[0].kind is Kind.VALUES and _is_place(column):
                make_key(column)
        return
    for column in before_values:  # `out: (1, 2) v = 1.5`
        listed = all(len(it.numbers) > 1 and "".join(it.numbers).isdigit() and not it.marked for it in column)
        grouped = column[0].grouped or (listed and len(table) > 2 and _fill_a_grid(column))
        unsettled = grouped and column[0].kind is not Kind.KEY and not names.is_size(column[0].word)
        if unsettled and distinct(keys) < distinct([*keys, column]):
            make_key(column)
    unkeyed = not keys
    for column in values[:-1]:
        if not all(map(is_whole, column)) or distinct(keys) == len(table):
            break
        counts = Counter(int(field.numbers[0]) for field in column)
        counting = counts_up(counts)
        fills_grid = distinct([*keys, column]) == distinct(keys) * len(counts) and len(set(counts.values())) == 1
        others = [each[0].word for each in values if each is not column]
        compared = any(names.expected_of(word) is not None for word in (*others, column[0].word)) and len(others) < 2
        if len(counts) > 1 and fills_grid and (counting or unkeyed) and not compared and not _is_side_by_side(others):
            make_key(column)
    _drop_prefix(columns, values)


def _fill_a_grid(column: tuple[Field, ...]) -> bool:
    """Whether the lists are the indices of a whole grid, as in `0 1 x = 1.5`."""
    rows = {tuple(field.numbers) for field in column}
    if len({len(row) for row in rows}) > 1 or max(len(number) for row in rows for number in row) > 18:
        return False
    return math.prod(len(set(axis)) for axis in zip(*rows, strict=True)) == len(rows)


def _is_place(column: tuple[Field, ...]) -> bool:
    word = column[0].word
    return all(field.grouped or is_whole(field) for field in column) and not (
        names.is_result(word) or names.expected_of(word) is not None
    )


def _part_leading_indices(table: list[Line]) -> None:
    """`tid=3 1.5` is an index and a value, and `N=24 1.5` a setting and a value. Neither is a list of two."""
    for at in reversed(range(len(table[0].fields) * (len(table) > 1))):
        column = [line.fields[at] for line in table]
        rests = [field.numbers[1:] for field in column if not field.grouped]
        whole_lists = all(len(rest) > 1 and all(word.lstrip("-").isdigit() for word in rest) for rest in rests)
        if column[0].kind is not Kind.VALUES or not all(rests) or whole_lists:
            continue
        if kind := _leading_kind(column, table[0].fields[:at]):
            for line, field in zip(table, column, strict=True):
                line.fields[at : at + 1] = (
                    Field(field.label, field.numbers[:1], kind, field.start),
                    replace(field, label=(), numbers=field.numbers[1:], start=field.start + 1),
                )


def _leading_kind(column: list[Field], before: list[Field]) -> Kind | None:
    """What the first number of each list is, if it is no value."""
    word, firsts = column[0].word, [field.numbers[0] for field in column]
    follows = any(field.kind is not Kind.VALUES or is_whole(field) for field in before)
    whole, places = all(first.isdigit() and len(first) <= 18 for first in firsts), set(firsts)
    if len(places) == 1:
        return Kind.OTHER if follows and (is_constant(word, firsts) or (whole and names.is_index(word))) else None
    if not (whole and word):
        return None
    if names.is_index(word) or names.is_thread(word) or names.is_run(word):
        return Kind.KEY
    # Under any other name it must count up, before one value: `pixel 3 1.5`, `r=0 c=1 1.5`.
    counts = len(column) > 2 and counts_up(list(map(int, places))) and {len(it.numbers) for it in column} == {2}
    return Kind.KEY if counts and (not column[0].marked or (follows and len(word) == 1)) else None


def counts_up(places: Collection[int]) -> bool:
    return min(places) <= 1 and max(places) - min(places) == len(places) - 1


def _drop_tag(columns: list[tuple[Field, ...]]) -> None:
    """A subscript that is the same in every line, right before an index that is not: `[1,0]<stdout>: thread 3`."""
    if len(columns) > 2 and columns[0][0].kind is Kind.SUBSCRIPT and columns[1][0].kind is not Kind.OTHER:
        tag, index = (len({tuple(field.numbers) for field in column}) for column in columns[:2])
        if tag == 1 < index and (columns[1][0].kind is Kind.KEY or names.is_index(columns[1][0].word)):
            for field in columns[0]:
                field.kind = Kind.OTHER


def _drop_prefix(columns: list[tuple[Field, ...]], values: list[tuple[Field, ...]]) -> None:
    """A logger's clock or process number stands before the keys, with no name or with the same value in each line."""
    first_key = next((column[0].start for column in columns if column[0].kind in (Kind.KEY, Kind.SUBSCRIPT)), 0)
    after = [column[0].word for column in values if column[0].start > first_key]
    if all(names.expected_of(word) is not None for word in after):  # so the result stands before the keys
        return
    for column in list(values):
        field, constant = column[0], len(column) > 1 and len({tuple(each.numbers) for each in column}) == 1
        before = field.start < first_key and not field.marked and names.expected_of(field.word) is None
        if before and (not field.word or (constant and is_whole(field))):
            values[:] = [each for each in values if each is not column]
            for each in column:
                each.kind, each.label = Kind.OTHER, ()


def _is_side_by_side(others: list[str]) -> bool:
    """Whether all that a column would index is the host's copy of it, or a timing."""
    return (len(others) == 1 and bool(names.is_host(others[0]) or names.is_device(others[0]))) or all(
        map(names.is_measurement, others)
    )
