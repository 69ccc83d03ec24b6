"""What the cells of a model version's probabilities mean.

A key is (kind, first, second, hit, bin). Classes are numbered for each model version.

    kind      first      second  hit             bin     value
    RANK      class              it is true      bin     pairs
    PLACE     class              it is true      bin     the sum of their places, if binary
    BAND      predicted  class   it is true      band    pairs, or predictions
    CELL      predicted  true                            pairs, or predictions
    CLAIM                        the claim held  tenth   pairs
    CLAIMED                                      tenth   the sum of the claims' probabilities
    LOSS, BRIER                                          the sum

A prediction's claim is the probability that it gives to the positive class of a binary task, and
otherwise to the class that it predicts. A class that a prediction does not score has no entry.

In a weighted task each value is a sum of weights too. The place of its digit stands above the key.
"""

from typing import Any, NamedTuple

import numpy as np

from monitor.engine.columns import Floats, Integers, Mask
from monitor.engine.sparse_counts import LazySum, SparseCounts
from monitor.engine.weights import summed

RANK, PLACE, BAND, CELL, CLAIM, CLAIMED, LOSS, BRIER = range(8)
UNNAMED = 0  # the number of REST, and of any true class past the limit
NO_NUMBER = 63
TENTHS = 10
KEY_BITS = 32


class ModelHistograms(NamedTuple):
    """One model version at one instant."""

    classes: tuple[str, ...]  # by number
    scored: frozenset[str]  # those that it has given a probability
    predictions: dict[str, LazySum]  # by window name
    pairs: dict[str, LazySum]
    is_weighted: bool


def key(kind: int, first: Any = 0, second: Any = 0, hit: Any = 0, bin_: Any = 0) -> Any:
    return kind << 29 | first << 23 | second << 17 | hit << 16 | bin_


class Entries(NamedTuple):
    first: Integers
    second: Integers
    hit: Integers
    bin: Integers
    values: Floats


def kind_of(key: int) -> int:
    return key >> 29 & 7


def is_band_or_cell(keys: Integers) -> Mask:
    """All that a calibration needs."""
    kinds = keys >> 29 & 7
    is_needed: Mask = (kinds == BAND) | (kinds == CELL)
    return is_needed


def bands_and_cells(counts: SparseCounts) -> SparseCounts:
    return counts.take(is_band_or_cell(counts.keys))


class Sums(NamedTuple):
    """Sparse counts with their digits added up. The keys are sorted."""

    keys: Integers
    values: Floats

    def entries(self, kind: int, first: int | None = None) -> Entries:
        edges = (
            [key(kind), key(kind + 1)]
            if first is None
            else [key(kind, first), key(kind, first + 1)]
        )
        part = slice(*self.keys.searchsorted(edges))
        keys = self.keys[part]
        return Entries(
            keys >> 23 & 63, keys >> 17 & 63, keys >> 16 & 1, keys & 65535, self.values[part]
        )


class Counted(NamedTuple):
    """Some pairs or predictions."""

    weighted: Sums
    plain: Sums  # it may have only CELL, and CLAIM of pairs or BAND of predictions

    @classmethod
    def of(cls, vector: SparseCounts, is_weighted: bool) -> "Counted":
        counts = vector.between(0, 1 << KEY_BITS)
        plain = Sums(counts.keys, counts.values.astype(np.float64))
        places, keys = np.divmod(vector.keys[len(counts) :], 1 << KEY_BITS)
        weighted = Sums(*summed(keys, places, vector.values[len(counts) :]))
        return cls(weighted if is_weighted else plain, plain)

    @property
    def size(self) -> int:
        return int(self.plain.entries(CELL).values.sum())

    def is_full(self, chosen: int) -> bool:
        """Whether nearly all have every class's probability. `chosen` is the number of CHOSEN."""
        cells = self.weighted.entries(CELL)
        return bool(cells.values[cells.first == chosen].sum() <= 0.01 * cells.values.sum())
