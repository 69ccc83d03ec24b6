"""What a kind of count is: a way to turn signed rows into cells, and the layout of their keys."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from monitor.engine.classes import CLASS_BITS, WEIGHTED_CLASS_BITS
from monitor.engine.columns import Floats, Integers, Mask, mapped
from monitor.engine.names import VALUE_BITS, Names
from monitor.engine.rows import SignedRows
from monitor.engine.sparse_counts import LazySum, SparseCounts, total
from monitor.engine.weights import PLACE_BITS, digits, summed

KEY_BITS = 63  # a negative key stands for no cell
DIGIT_BITS = 4  # of a layout's prefix

Codes = Literal["classes", "slice values", "scored classes"]
# The signed rows of a `Delta`. "compared" are its pairs, and "shared" those that a baseline has
# too, both from when that baseline was set.
Rows = Literal["pairs", "labelled", "settled", "excluded", "arrivals", "compared", "shared"]
NewCodes = Mapping[Codes, Callable[[int], int]]


class Field(NamedTuple):
    bits: int
    codes: Codes | None = None  # what its numbers stand for, if not for themselves


CLASS = Field(CLASS_BITS, "classes")
FEW_CLASSES = Field(WEIGHTED_CLASS_BITS, "classes")
SLICE_VALUE = Field(VALUE_BITS, "slice values")
PLACE = Field(PLACE_BITS)  # of a digit: see `weights`


_prefixes: list[tuple[int, ...]] = []  # of every layout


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
        for other in _prefixes:
            if other[: len(prefix)] == prefix[: len(other)]:
                raise ValueError(f"The layout {prefix} overlaps the layout {other}.")
        _prefixes.append(prefix)
        self.base = sum(digit << DIGIT_BITS * n for n, digit in enumerate(prefix[::-1])) << room
        self.end = self.base + (1 << room)
        self._room = room
        self._shifts = [sum(bits[position + 1 :]) for position in range(len(bits))]

    def key(self, first: Integers, *others: Integers) -> Integers:
        keys = first << self._shifts[0] | self.base
        for column, shift in zip(others, self._shifts[1:], strict=True):
            keys |= column << shift
        return keys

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


class Cells(NamedTuple):
    """What some rows add. The amounts are as for sign +1."""

    keys: Integers
    rows: Integers | None = None  # each cell's row; None if there is one for each row
    amounts: Integers | None = None  # None if each is 1


def in_digits(keys: Integers, rows: Integers, numbers: Floats) -> Cells:
    """Cells that add these numbers. The keys' last field is PLACE, and is 0."""
    owners, places, amounts = digits(numbers)
    return Cells(keys[owners] | places, rows[owners], amounts)


class Kind(NamedTuple):
    layout: Layout
    rows: Rows
    cells: Callable[[SignedRows, Names], Iterable[Cells]]
    by_bucket: bool = False  # a cluster sums it for each bucket too, so its cells must be few
