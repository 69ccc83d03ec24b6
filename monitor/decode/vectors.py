"""One number for each class: probabilities, logits or a one-hot label."""

import math
import struct
from collections.abc import Iterator, Mapping
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.columns import Integers, Mask, no_integers
from monitor.core.probabilities.coding import Floats
from monitor.decode.columns import Column, by_type, distinct, groups, lengths, mapped, pick

Vector = list[float]
Shape = tuple[object, ...] | int  # a mapping's keys in their order, or a list's length

SUM_TOLERANCE = 0.02  # producers round


def numbers_of(raw: object) -> Vector | None:
    """The numbers of a list or an object that holds two or more, all finite, and nothing else."""
    if isinstance(raw, list):
        values = raw
    elif isinstance(raw, Mapping):
        values = list(raw.values())
    else:
        return None
    if len(values) > 1 and all(type(v) in (int, float) and -1e300 < v < 1e300 for v in values):
        return values
    return None


def is_probabilities(numbers: Vector) -> bool:
    return min(numbers) >= 0 and max(numbers) <= 1 and abs(sum(numbers) - 1) <= SUM_TOLERANCE


def is_one_hot(numbers: Vector) -> bool:
    return numbers.count(1) == 1 and numbers.count(0) == len(numbers) - 1


class Vectors:
    """The lists, or the mappings, of one length in a column. Each mask has a value for each."""

    def __init__(self, rows: Integers, raws: Column) -> None:
        self.rows = rows
        self.raws = raws
        self.is_named = not isinstance(raws[0], list)
        self.width = len(raws[0])
        inner = map(type(raws[0]).values, raws) if self.is_named else raws
        values: Column = reduce(iadd, inner, [])
        kinds = by_type(values)
        shape = len(raws), self.width
        self.numbers = floats(values, kinds).reshape(shape)
        self._is_float = _mask(kinds, float, len(values)).reshape(shape)
        self._is_int = _mask(kinds, int, len(values)).reshape(shape)

    @cached_property
    def is_numeric(self) -> Mask:
        """As `numbers_of` has it."""
        is_number = (self._is_float | self._is_int) & (np.abs(self.numbers) < 1e300)
        return every(is_number) & (self.width > 1)

    @property
    def is_whole(self) -> Mask:
        """No value was written with a decimal point."""
        return every(self._is_int)

    @property
    def is_one_hot(self) -> Mask:
        is_one, is_zero = self.numbers == 1, self.numbers == 0
        return every(is_one | is_zero) & np.equal(totals(is_one), 1)

    @property
    def is_probabilities(self) -> Mask:
        in_range = (self.numbers >= 0) & (self.numbers <= 1)
        sums = totals(np.where(in_range, self.numbers, np.nan))
        return self.is_numeric & (np.abs(sums - 1) <= SUM_TOLERANCE)

    def by_shape(self) -> Iterator[tuple[Shape, Integers]]:
        """Each shape, and which of the vectors have it."""
        if not self.is_named:
            return iter([(self.width, np.arange(len(self.rows)))])
        keys: Column = reduce(iadd, self.raws, [])
        if keys == keys[: self.width] * len(self.rows):
            return iter([(tuple(self.raws[0]), np.arange(len(self.rows)))])
        codes, shapes = distinct(list(map(tuple, self.raws)))
        return ((shapes[code], at) for code, at in groups(codes))


def vectors_in(column: Column, kinds: dict[type, Integers]) -> Iterator[Vectors]:
    """`kinds` is the column's `by_type`. Empty lists and mappings are left out."""
    for kind, rows in kinds.items():
        if issubclass(kind, list | Mapping):
            raws = pick(column, rows)
            for width, at in groups(lengths(raws)):
                if width:
                    yield Vectors(rows[at], pick(raws, at))


def floats(column: Column, kinds: dict[type, Integers]) -> Floats:
    """Numbers, and text that spells one. Anything else is NaN."""
    numbers = np.full(len(column), np.nan)
    for kind in kinds.keys() & {float, int, str}:
        values = pick(column, kinds[kind])
        if kind is not float:
            values = mapped(float, values, lambda _: math.nan)
        numbers[kinds[kind]] = np.frombuffer(struct.pack(f"{len(values)}d", *values))
    return numbers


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


def _mask(kinds: dict[type, Integers], kind: type, size: int) -> Mask:
    mask = np.zeros(size, bool)
    mask[kinds.get(kind, no_integers())] = True
    return mask
