"""One number for each class: probabilities, logits or a one-hot label."""

import math
import struct
from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
from msgspec import UnsetType
from numpy.typing import NDArray

from monitor.decode.columns import Column, by_type, distinct_values, lengths, map_or, pick
from monitor.decode.entries import Ranked
from monitor.engine.columns import Floats, Integers, Mask, rows_by_value

ABSENT = (UnsetType, type(None))
SUM_TOLERANCE = 0.02  # producers round
MAX_OVERSHOOT = 0.001  # by which rounding may take one probability past 0 or 1


class Vectors:
    """The lists, or the mappings, of one length in a column. Each mask has a value for each."""

    def __init__(self, rows: Integers, raws: Column) -> None:
        self.rows = rows
        self.raws = raws
        self.is_named = not isinstance(raws[0], list)
        self.is_ranked = type(raws[0]) is Ranked
        self.width = len(raws[0])
        inner = map(type(raws[0]).values, raws) if self.is_named else raws
        values: Column = reduce(iadd, inner, [])
        shape = len(raws), self.width
        try:
            numbers = _packed(values)
            # Only a whole number can have been anything but a float.
            doubted = np.flatnonzero(numbers == np.rint(numbers))
        except (struct.error, OverflowError):
            numbers, doubted = np.empty(len(values)), np.arange(len(values))
        is_number = np.ones(len(values), bool)
        if len(doubted):
            others = Values(pick(values, doubted))
            numbers[doubted], is_number[doubted] = others.floats, others.are(int, float)
        self.numbers = numbers.reshape(shape)  # as `Values.floats` reads them
        self.holds_only_numbers = bool(is_number.all())
        self.is_numeric = every(is_number.reshape(shape) & (np.abs(self.numbers) < 1e300))

    @cached_property
    def keys(self) -> tuple[Integers, Column]:
        """Of mappings: each number's position among the different keys, and those."""
        keys: Column = reduce(iadd, self.raws, [])
        if keys == (first := keys[: self.width]) * len(self.rows):
            return np.tile(np.arange(self.width), (len(self.rows), 1)), first
        codes, keys = distinct_values(keys)
        return codes.reshape(self.numbers.shape), keys

    def largest_keys(self, order: Callable[[Any], Any]) -> Column:
        """A tie goes to the first of a list. An object's keys have no order but the one given."""
        codes, keys = self.keys
        at = np.arange(len(codes)), self.numbers.argmax(axis=1)
        if not self.is_ranked:
            ranks = np.argsort(sorted(range(len(keys)), key=lambda code: order(keys[code])))
            is_largest = self.numbers == self.numbers[at][:, None]
            at = at[0], np.where(is_largest, ranks[codes], len(keys)).argmin(axis=1)
        return list(map(keys.__getitem__, codes[at].tolist()))


class Values:
    """A column that may hold numbers and vectors. Each view of it is worked out once."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.kinds = by_type(column)

    def are(self, *kinds: type) -> Mask:
        mask = np.zeros(len(self.column), bool)
        for kind, rows in self.kinds.items():
            mask[rows] = kind in kinds
        return mask

    @cached_property
    def floats(self) -> Floats:
        """Numbers, and text that spells one. Anything else is NaN."""
        numbers = np.full(len(self.column), np.nan)
        for kind in self.kinds.keys() & {float, int, str}:
            values = pick(self.column, self.kinds[kind])
            if kind is not float:
                values = map_or(float, values, lambda _: math.nan)
            numbers[self.kinds[kind]] = _packed(values)
        return numbers

    @cached_property
    def vectors(self) -> list[Vectors]:
        """Empty lists and mappings are left out."""
        found = []
        for kind, rows in self.kinds.items():
            if issubclass(kind, (list, Mapping)):
                raws = pick(self.column, rows)
                widths = rows_by_value(lengths(raws))
                found += [Vectors(rows[at], pick(raws, at)) for width, at in widths if width]
        return found


def _packed(numbers: Column) -> Floats:
    return np.frombuffer(bytearray(struct.pack(f"{len(numbers)}d", *numbers)))


def excess(given: Floats) -> Floats:
    """For each row: 0 if it adds up to 1, as far as rounding to two decimals lets it, and otherwise
    by how much it is over. It is NaN if some number is no probability.
    """
    in_range = (given >= -MAX_OVERSHOOT) & (given <= 1 + MAX_OVERSHOOT)
    over = totals(given if in_range.all() else np.where(in_range, given, np.nan)) - 1
    slack = min(max(SUM_TOLERANCE, 0.005 * given.shape[1]), 0.5) + 1e-9
    return np.where(np.abs(over) <= slack, 0, over)


def totals(matrix: NDArray[Any]) -> Floats:
    """Of each row, added from left to right. Numpy's own is slow for short rows."""
    if matrix.shape[1] > len(matrix):
        return matrix.cumsum(axis=1, dtype=np.float64)[:, -1]
    sums: Floats = reduce(iadd, matrix.T, np.zeros(len(matrix)))
    return sums


def every(matrix: Mask) -> Mask:
    """Which rows are true throughout."""
    mask = np.ones(len(matrix), bool)
    mask[np.flatnonzero(~matrix) // matrix.shape[1]] = False
    return mask
