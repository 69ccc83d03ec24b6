"""Sparse vectors of integers, which add and subtract exactly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_KEY = np.dtype("<u4")
_VALUE = np.dtype("<i8")


class Tally:
    """Sorted keys, each with a value that is not 0. It is never changed, so it can be shared."""

    __slots__ = ("keys", "values")

    def __init__(self, keys: NDArray[Any], values: NDArray[Any]) -> None:
        self.keys = keys.astype(_KEY, copy=False)
        self.values = values.astype(_VALUE, copy=False)

    @classmethod
    def counting(cls, keys: NDArray[Any]) -> "Tally":
        """How often each key occurs."""
        return cls(*np.unique(keys.astype(_KEY, copy=False), return_counts=True))

    @classmethod
    def summing(cls, keys: NDArray[Any], values: NDArray[Any]) -> "Tally":
        if not len(keys):
            return cls(keys, values)
        order = keys.argsort(kind="stable")  # which is quick to merge sorted runs
        keys = keys[order]
        starts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
        sums = np.add.reduceat(values[order], starts)
        kept = sums != 0
        return cls(keys[starts[kept]], sums[kept])

    @classmethod
    def load(cls, stored: bytes) -> "Tally":
        size = len(stored) // (_KEY.itemsize + _VALUE.itemsize)
        keys = np.frombuffer(stored, _KEY, size, size * _VALUE.itemsize)
        return cls(keys, np.frombuffer(stored, _VALUE, size))

    def dump(self) -> bytes:
        return self.values.tobytes() + self.keys.tobytes()

    def __len__(self) -> int:
        return len(self.keys)

    def __neg__(self) -> "Tally":
        return Tally(self.keys, -self.values)

    def between(self, start: int, end: int) -> "Tally":
        """The keys from `start` up to, but not including, `end`."""
        first = self.keys.searchsorted(_KEY.type(start))
        last = self.keys.searchsorted(_KEY.type(end - 1), side="right")
        return Tally(self.keys[first:last], self.values[first:last])


EMPTY = Tally(np.empty(0, _KEY), np.empty(0, _VALUE))

# A sum that is not worked out yet. Each tally is under half the size of the one before, so a small
# step neither adds to a large tally nor writes one to the store.
Pile = tuple[Tally, ...]


def total(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) < 2:
        return tallies[0] if tallies else EMPTY
    keys, values = [t.keys for t in tallies], [t.values for t in tallies]
    return Tally.summing(np.concatenate(keys), np.concatenate(values))


def piled(pile: Pile, tally: Tally) -> Pile:
    kept, size = len(pile), len(tally)
    while kept and len(pile[kept - 1]) <= 2 * size:
        kept -= 1
        size += len(pile[kept])
    top = total([*pile[kept:], tally])
    return (*pile[:kept], top) if top else pile[:kept]
