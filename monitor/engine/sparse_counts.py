"""Sparse vectors of integers, which add and subtract exactly. Every count is kept in one."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from monitor.engine.columns import Integers, Mask, is_first, no_integers

_STORED = np.dtype("<i8")
_MANY = 2000  # keys


class SparseCounts:
    """Sorted keys, each with a value that is not 0. It is never changed, so it can be shared."""

    __slots__ = ("keys", "values")

    def __init__(self, keys: Integers, values: Integers) -> None:
        self.keys = keys
        self.values = values

    @classmethod
    def summing(
        cls, keys: Integers, values: Integers, sort: Literal["quicksort", "stable"] = "quicksort"
    ) -> "SparseCounts":
        """The stable sort is the quicker one for keys that are a few sorted runs."""
        if not len(keys):
            return EMPTY
        if sort == "quicksort" and len(keys) >= _MANY and (is_one := values == 1).any():
            ones = np.sort(keys[is_one])  # which is far quicker than finding their order
            starts = is_first(ones).nonzero()[0]
            counted = cls(ones.take(starts), np.diff(starts, append=len(ones)))
            return total([counted, cls.summing(keys[~is_one], values[~is_one])])
        order = keys.argsort(kind=sort)
        keys = keys.take(order)
        starts = is_first(keys).nonzero()[0]
        totals = np.add.reduceat(values.take(order), starts)
        if totals.all():
            return cls(keys.take(starts), totals)
        kept = totals.nonzero()[0]
        return cls(keys.take(starts.take(kept)), totals.take(kept))

    @classmethod
    def load(cls, stored: bytes) -> "SparseCounts":
        return cls(*np.frombuffer(stored, _STORED).reshape(2, -1))

    def dump(self) -> bytes:
        return self.keys.tobytes() + self.values.tobytes()

    def __len__(self) -> int:
        return len(self.keys)

    def __neg__(self) -> "SparseCounts":
        return SparseCounts(self.keys, -self.values)

    def take(self, rows: Integers | Mask) -> "SparseCounts":
        """The rows must be in order."""
        return SparseCounts(self.keys[rows], self.values[rows])

    def between(self, start: int, end: int) -> "SparseCounts":
        """The keys from `start` up to, but not including, `end`."""
        first, last = self.keys.searchsorted(start), self.keys.searchsorted(end - 1, side="right")
        return SparseCounts(self.keys[first:last], self.values[first:last])


EMPTY = SparseCounts(no_integers(), no_integers())

# A sum that is not worked out yet. Each vector is under half the size of the one before, so a small
# step neither adds to a large vector nor writes one to the store.
LazySum = tuple[SparseCounts, ...]


def total(vectors: Sequence[SparseCounts]) -> SparseCounts:
    if len(vectors) < 2:
        return vectors[0] if vectors else EMPTY
    keys, values = [t.keys for t in vectors], [t.values for t in vectors]
    return SparseCounts.summing(np.concatenate(keys), np.concatenate(values), "stable")


def plus(counts: LazySum, vector: SparseCounts) -> LazySum:
    kept, size = len(counts), len(vector)
    while kept and len(counts[kept - 1]) <= 2 * size:
        kept -= 1
        size += len(counts[kept])
    top = total([*counts[kept:], vector])
    return (*counts[:kept], top) if top else counts[:kept]
