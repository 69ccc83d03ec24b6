"""Operations on numpy columns that numpy has no single call for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any

import numpy as np

Integers = np.ndarray[Any, np.dtype[np.int64]]
Floats = np.ndarray[Any, np.dtype[np.float64]]
Mask = np.ndarray[Any, np.dtype[np.bool]]
Records = np.ndarray[Any, Any]  # of a structured type, so that `records["time"]` is a column
# Of bytes. Picking from it is three times as quick as from a list, whose items lie all over memory.
Keys = np.ndarray[Any, Any]
Buffer = np.ndarray[Any, np.dtype[np.uint8]]


def no_integers() -> Integers:
    return np.empty(0, np.int64)


def starts_of(sizes: Integers) -> Integers:
    """Where each of these things begins, if they lie end to end."""
    starts: Integers = sizes.cumsum() - sizes
    return starts


def runs(starts: Integers, sizes: Integers, step: int = 1) -> Integers:
    """For each start, `sizes` numbers from it on, `step` apart: all in one column."""
    bases = (starts - starts_of(sizes) * step).repeat(sizes)
    return bases + np.arange(0, len(bases) * step, step)


def owners(sizes: Integers) -> Integers:
    """0 as often as `sizes[0]` says, then 1 as often as `sizes[1]` says, and so on."""
    return np.arange(len(sizes)).repeat(sizes)


def is_first(column: Integers) -> Mask:
    """Of each run of equal values."""
    mask = np.ones(len(column), np.bool)
    np.not_equal(column[1:], column[:-1], out=mask[1:])
    return mask


def is_last(column: Integers) -> Mask:
    """Of each run of equal values."""
    return is_first(column[::-1])[::-1]


def spans(column: Integers) -> Iterator[tuple[int, slice]]:
    """Each run of equal values: the value, and where it stands."""
    starts = is_first(column).nonzero()[0]
    edges = pairwise([*starts.tolist(), len(column)])
    return zip(column[starts].tolist(), (slice(*edge) for edge in edges), strict=True)


def distinct(column: Integers) -> tuple[Integers, Integers]:
    """The different values in order, and each row's position among them."""
    if len(column) and (width := int(column.max()) - (least := int(column.min()))) < 32 * len(
        column
    ):
        shifted = column - least  # so near each other that a table is quicker than sorting
        is_present, positions = np.zeros(width + 1, np.bool), np.empty(width + 1, np.int64)
        is_present[shifted] = True
        values = is_present.nonzero()[0]
        positions[values] = np.arange(len(values))
        return values + least, positions.take(shifted)
    return np.unique(column, return_inverse=True)


def combinations(columns: Sequence[Integers]) -> tuple[Integers, Integers]:
    """One row that has each different combination of values, in order, and each row's number."""
    numbers, most = np.zeros(len(columns[0]), np.int64), 1
    for column in columns if len(numbers) else ():
        least = int(column.min())
        if (width := int(column.max()) - least + 1) * most >= 2**62:
            (_, numbers), (_, column) = distinct(numbers), distinct(column)
            least, width, most = 0, len(column), len(numbers)
        if width > 1:
            numbers, most = numbers * width + (column - least), most * width
    values, numbers = distinct(numbers)
    examples = np.empty(len(values), np.int64)
    examples[numbers] = np.arange(len(numbers))
    return examples, numbers


def grouped(column: Integers) -> tuple[Integers, Iterable[tuple[int, slice]]]:
    """The rows in the order of their values, and where among them each different value stands."""
    if len(column) and column.min() == column.max():
        return np.arange(len(column)), [(int(column[0]), slice(None))]
    values, positions = distinct(column)
    # The narrower the type, the quicker the sort.
    order = positions.astype(np.min_scalar_type(len(values))).argsort(kind="stable")
    edges = pairwise([0, *np.bincount(positions).cumsum().tolist()])
    return order, zip(values.tolist(), starmap(slice, edges), strict=True)


def rows_by_value(column: Integers) -> Iterator[tuple[int, Integers]]:
    """Each different value in order, with its rows in order."""
    order, groups = grouped(column)
    return ((value, order[span]) for value, span in groups)


def mapped(function: Callable[..., int], *columns: Integers) -> Integers:
    """The function of each row, called once for each different one."""
    examples, numbers = combinations(columns)
    results = map(function, *(column[examples].tolist() for column in columns))
    return np.fromiter(results, np.int64, len(examples))[numbers]


def sums(groups: Integers, amounts: Integers, count: int) -> Integers:
    totals = np.zeros(count, np.int64)
    np.add.at(totals, groups, np.ascontiguousarray(amounts, np.int64))
    return totals


def greatest(groups: Integers, values: Integers, count: int) -> Integers:
    """Of each group. One without a value gets the least integer."""
    found = np.full(count, np.iinfo(np.int64).min)
    np.maximum.at(found, groups, values)
    return found


def joined(parts: Sequence[Records]) -> Records:
    """`np.concatenate` copies a field at a time, which is several times slower."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def read_at(buffer: Buffer, offsets: Integers, dtype: np.dtype[Any]) -> Records:
    """The records that begin at those bytes."""
    if not len(offsets):
        return np.empty(0, dtype)
    return _at_every_byte(buffer, dtype.itemsize)[offsets].view(dtype)


def write_at(buffer: Buffer, offsets: Integers, records: Records) -> None:
    if len(offsets):
        _at_every_byte(buffer, records.itemsize)[offsets] = records.view(f"V{records.itemsize}")


def _at_every_byte(buffer: Buffer, width: int) -> Records:
    return np.ndarray((len(buffer) - width + 1,), f"V{width}", buffer, strides=(1,))
