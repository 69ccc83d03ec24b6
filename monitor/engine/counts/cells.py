"""Cells: how a kind of count lays out their keys, makes them, and reads them again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from monitor.engine.classes import CLASS_BITS, WEIGHTED_CLASS_BITS
from monitor.engine.columns import Floats, Integers, Mask, Records, mapped, runs
from monitor.engine.confusion import WeightSums
from monitor.engine.names import VALUE_BITS
from monitor.engine.sparse_counts import LazySum, SparseCounts, total
from monitor.engine.weights import PLACE_BITS, digits, summed

KEY_BITS = 63  # a negative key stands for no cell
DIGIT_BITS = 4  # of a layout's prefix

Codes = Literal["classes", "slice values", "scored classes"]
NewCodes = Mapping[Codes, Callable[[int], int]]


class Field(NamedTuple):
    bits: int
    codes: Codes | None = None  # what its numbers stand for, if not for themselves


CLASS = Field(CLASS_BITS, "classes")
FEW_CLASSES = Field(WEIGHTED_CLASS_BITS, "classes")
SLICE_VALUE = Field(VALUE_BITS, "slice values")
PLACE = Field(PLACE_BITS)  # of a digit: see `weights`
WEIGHT, SQUARE, VALUE = range(3)  # in a field `measure`: what is summed

LAYOUTS: list["Layout"] = []  # every one that has been declared


class Cells(NamedTuple):
    """What some rows add. The amounts are as for sign +1."""

    keys: Integers
    rows: Integers | None = None  # each cell's row; None if there is one for each row
    amounts: Integers | None = None  # None if each is 1


class Layout:
    """Packs the fields of a cell into one key. It is part of the state format.

    A key begins with the layout's prefix of hex digits, and no prefix may begin with another.
    Every single digit is taken, but 4 and 7 only in part. So a new layout is `Layout(4, 1, ...)`
    with 55 bits for its fields or, if 51 will do, `Layout(7, 1, 1, ...)`, which leaves more room.
    """

    def __init__(self, *prefix: int, **fields: Field) -> None:
        self._fields = list(fields.values())
        bits, room = [field.bits for field in self._fields], KEY_BITS - DIGIT_BITS * len(prefix)
        if sum(bits) > room or not all(0 <= digit < 1 << DIGIT_BITS for digit in prefix):
            raise ValueError(f"The layout {prefix} does not fit in a key.")
        for other in (layout._prefix for layout in LAYOUTS):
            if other[: len(prefix)] == prefix[: len(other)]:
                raise ValueError(f"The layout {prefix} overlaps the layout {other}.")
        LAYOUTS.append(self)
        self._prefix: tuple[int, ...] = prefix
        self.base = sum(digit << DIGIT_BITS * n for n, digit in enumerate(prefix[::-1])) << room
        self.end = self.base + (1 << room)
        self._room = room
        self._shifts = [sum(bits[position + 1 :]) for position in range(len(bits))]

    def key(self, first: Integers, *others: Integers | int) -> Integers:
        keys = first << self._shifts[0] | self.base
        for column, shift in zip(others, self._shifts[1:], strict=True):
            keys |= column << shift
        return keys

    def in_digits(
        self, rows: Integers, numbers: Floats, first: Integers, *others: Integers | int
    ) -> Cells:
        """Cells that add these numbers, given every field but the last, which is PLACE."""
        owners, places, amounts = digits(numbers)
        return Cells(self.key(first, *others, 0)[owners] | places, rows[owners], amounts)

    def weighed(self, rows: Integers, weights: Floats, *fields: Integers) -> Iterator[Cells]:
        """Cells that add the weights and their squares, given the fields before `measure`."""
        for measure, numbers in (WEIGHT, weights), (SQUARE, weights * weights):
            yield self.in_digits(rows, numbers, fields[0], *fields[1:], measure)

    def of(self, counts: SparseCounts) -> SparseCounts:
        """The cells of this kind."""
        return counts.between(self.base, self.end)

    def holds(self, keys: Integers) -> Mask:
        is_own: Mask = keys >> self._room == self.base >> self._room
        return is_own

    def read(self, counts: LazySum) -> list[Integers]:
        """A column for each field, and then the amounts."""
        vector = total([self.of(each) for each in counts])
        return [*self._split(vector.keys), vector.values]

    def count(self, counts: LazySum) -> int:
        return sum(int(self.of(each).values.sum()) for each in counts)

    def read_sums(self, counts: LazySum) -> tuple[list[Integers], Floats]:
        """A column for each field but the last, which is PLACE, and the sums of their digits."""
        vector, mask = total([self.of(each) for each in counts]), (1 << PLACE_BITS) - 1
        keys, sums = summed(vector.keys & ~mask, vector.keys & mask, vector.values)
        return self._split(keys)[:-1], sums

    def recoded(self, counts: SparseCounts, new_codes: NewCodes) -> SparseCounts:
        """This kind's cells under other codes, without those whose new code is negative.

        A code that is too large for its field becomes the largest that fits.
        """
        if not (own := self.of(counts)):
            return own
        columns = [
            mapped(new_codes[field.codes], column).clip(max=(1 << field.bits) - 1)
            if field.codes
            else column
            for field, column in zip(self._fields, self._split(own.keys), strict=True)
        ]
        keys = self.key(*columns)
        return SparseCounts.summing(keys[keys >= 0], own.values[keys >= 0])

    def _split(self, keys: Integers) -> list[Integers]:
        places = zip(self._fields, self._shifts, strict=True)
        return [keys >> shift & (1 << field.bits) - 1 for field, shift in places]


def only(*layouts: Layout) -> Callable[[SparseCounts], SparseCounts]:
    """A function that picks out the cells of these kinds."""
    firsts = np.sort([layout.base for layout in layouts])
    lasts = np.sort([layout.end - 1 for layout in layouts])

    def of(counts: SparseCounts) -> SparseCounts:
        starts = counts.keys.searchsorted(firsts)
        return counts.take(runs(starts, counts.keys.searchsorted(lasts, side="right") - starts))

    return of


def by_name(
    columns: Sequence[Records], rows: Mask | slice, classes: Sequence[str]
) -> dict[Any, Any]:
    """Of columns of classes and a last one of amounts: those rows' amounts, by their names."""
    *codes, amounts = (column[rows].tolist() for column in columns)
    names = zip(*(map(classes.__getitem__, own) for own in codes), strict=True)
    return dict(zip(names, amounts, strict=True))


def in_name_order(
    columns: Sequence[Records], rows: slice, classes: Sequence[str]
) -> dict[Any, Any]:
    """As `by_name`, of true and predicted classes, sorted."""
    ranks, own = _ranks(tuple(classes)), [column[rows] for column in columns]
    order = (ranks[own[0]] * len(ranks) + ranks[own[1]]).argsort()
    return by_name([column[order] for column in own], slice(None), classes)


@lru_cache(8)
def _ranks(classes: tuple[str, ...]) -> Integers:
    return np.argsort(sorted(range(len(classes)), key=classes.__getitem__))


def weight_sums(
    columns: Sequence[Records], rows: Mask | slice, classes: Sequence[str]
) -> dict[Any, WeightSums]:
    """The same for what `Layout.weighed` has added. The measures stand before the amounts."""
    *codes, measures, sums = (column[rows] for column in columns)
    weights, squares = (by_name([*codes, sums], measures == m, classes) for m in (WEIGHT, SQUARE))
    return {cell: WeightSums(weight, squares.get(cell, 0)) for cell, weight in weights.items()}
