"""Works on one field of a whole batch at once, which costs far less than an event at a time.

A column holds values of any type, as the producer sent them. An odd value must cost only itself:
it may not send its neighbours down a slower way.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count, repeat
from typing import Any, TypeVar

import numpy as np
from msgspec import UNSET

from monitor.decode.records import BadEvent
from monitor.engine.batch import Coded
from monitor.engine.columns import Integers, Mask, rows_by_value
from monitor.syntax.paths import PathStep, follow

Column = list[Any]
Result = TypeVar("Result")


class Faults(dict[int, BadEvent]):
    """By row. Each row keeps its first fault."""

    def add(self, row: int, fault: BadEvent) -> None:
        self.setdefault(row, fault.bare())

    def add_all(self, rows: Integers, fault: BadEvent) -> None:
        for row in rows.tolist():
            self.add(row, fault)

    def spread(self, of_values: "Faults", codes: Integers, rows: Integers | None = None) -> None:
        """Each row gets that of its value. `codes` and `rows` are as in `coded`."""
        at = np.flatnonzero(np.isin(codes, list(of_values))) if of_values else codes[:0]
        for row, code in zip(
            (at if rows is None else rows[at]).tolist(), codes[at].tolist(), strict=True
        ):
            self.add(row, of_values[code])

    def free(self, rows: int) -> Mask:
        """Which of so many rows have none."""
        mask = np.ones(rows, bool)
        mask[list(self)] = False
        return mask


def integers(values: Sequence[int]) -> Integers:
    return np.fromiter(values, np.int64, len(values))


def small_integers(values: Sequence[int]) -> Integers:
    """The same, and quicker if all are from 0 to 255."""
    try:
        return np.frombuffer(bytearray(values), np.uint8).astype(np.int64)
    except ValueError:
        return integers(values)


def lengths(values: Iterable[Any]) -> Integers:
    return small_integers(list(map(len, values)))


def map_or(
    convert: Callable[..., Result],
    column: Column,
    otherwise: Callable[[int], Result],
    *more: Iterable[object],
) -> list[Result]:
    """Maps a built-in function at its own speed. Where it refuses, `otherwise` gets the row."""
    done: list[Result] = []
    rest = map(convert, column, *more)
    while True:
        try:
            done.extend(rest)  # keeps what came before an error, and `rest` goes on after it
            return done
        except (TypeError, ValueError, OverflowError):
            pass
        done.append(otherwise(len(done)))


def pick(column: Column, rows: Integers) -> Column:
    """`rows` must ascend."""
    if len(rows) == len(column):
        return column
    if len(rows) < len(column) // 4:
        return [column[row] for row in rows.tolist()]
    mask = np.zeros(len(column), bool)
    mask[rows] = True
    return list(compress(column, mask.tobytes()))


def put(column: Column, rows: Iterable[int], values: Iterable[object]) -> None:
    for row, value in zip(rows, values, strict=False):
        column[row] = value


def distinct_values(column: Column) -> tuple[Integers, Column]:
    """Each row's position among the different values, and those in the order in which they come.

    Every list and mapping counts as different.
    """
    if not column or _is_constant(column):
        return np.zeros(len(column), np.int64), column[:1]
    codes, values = _distinct(column)
    # As keys, true and 1 are the same. As names they are not.
    if 0 in values or 1 in values:
        kinds = set(map(type, column))
        if bool in kinds and kinds & {int, float}:
            return _distinct([_FLAGS[v] if type(v) is bool else v for v in column])
    return codes, values


def _is_constant(column: Column) -> bool:
    first = column[0]
    if not isinstance(first, str) and first is not UNSET:
        return False
    return first == column[-1] == column[len(column) // 2] and column.count(first) == len(column)


class _Boxed:
    """Stands for a value that cannot be a key itself."""

    def __init__(self, value: object) -> None:
        self.value = value


_FLAGS = {True: _Boxed(True), False: _Boxed(False)}


def _distinct(column: Column) -> tuple[Integers, Column]:
    code_of: defaultdict[object, int] = defaultdict(count().__next__)
    codes = map_or(code_of.__getitem__, column, lambda row: code_of[_Boxed(column[row])])
    return small_integers(codes), [key.value if type(key) is _Boxed else key for key in code_of]


def by_type(column: Column) -> dict[type, Integers]:
    """The rows of each type."""
    types = list(map(type, column))
    if types and types.count(types[0]) == len(types):
        return {types[0]: np.arange(len(types))}
    codes, kinds = _distinct(types)
    return {kinds[code]: rows for code, rows in rows_by_value(codes)}


def attempts(
    read: Callable[[Any], Result],
    column: Sequence[Any],
    rows: Iterable[int],
    faults: Faults,
    blank: Result,
) -> list[Result]:
    """Reads those rows. One that raises BadEvent gives `blank`, and is a fault."""
    found = []
    for row in rows:
        try:
            found.append(read(column[row]))
        except BadEvent as fault:
            found.append(blank)
            faults.add(row, fault)
    return found


def coded(
    name: Callable[[Any], str | None], column: Column, faults: Faults, rows: Integers | None = None
) -> Coded:
    """Names each different value once. One that raises BadEvent has no name, and is a fault.

    `rows` says where the values lie in the batch, if they are only a part of it.
    """
    codes, values = distinct_values(column)
    named = Coded.of(attempts(name, values, range(len(values)), failed := Faults(), None))
    faults.spread(failed, codes, rows)
    return Coded(named.codes.take(codes), named.names)


def follow_all(column: Column, steps: Sequence[PathStep]) -> Column:
    """What lies at the end of the steps in each value."""
    for step in steps:
        column = _step(column, step)
    return column


def _step(column: Column, step: PathStep) -> Column:
    if isinstance(step, str) and all(type(v) is dict for v in column[:: len(column) // 4 + 1]):
        return map_or(
            dict.get, column, lambda row: follow(column[row], (step,)), repeat(step), repeat(UNSET)
        )
    return [UNSET if value is UNSET else follow(value, (step,)) for value in column]
