"""What the keys of a tally mean, and what a run of predictions or pairs adds to them.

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
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.probabilities.coding import (
    BAND_SHIFT,
    CODE,
    MAX_LOSS,
    PROBABILITY_UNITS,
    SUM_UNITS,
    Integers,
)
from monitor.core.probabilities.tally import Tally

RANK, PLACE, BAND, CELL, CLAIM, CLAIMED, LOSS, BRIER = range(8)
UNNAMED = 0  # the number of REST, and of any true class past the limit
NO_CLASS = 63
TENTHS = 10


def key(kind: int, first: Any = 0, second: Any = 0, hit: Any = 0, bin_: Any = 0) -> Any:
    return kind << 29 | first << 23 | second << 17 | hit << 16 | bin_


class Entries(NamedTuple):
    first: NDArray[Any]
    second: NDArray[Any]
    hit: NDArray[Any]
    bin: NDArray[Any]
    values: Integers


def entries(tally: Tally, kind: int, first: int | None = None) -> Entries:
    if first is None:
        part = tally.between(key(kind), key(kind + 1))
    else:
        part = tally.between(key(kind, first), key(kind, first + 1))
    keys = part.keys
    return Entries(keys >> 23 & 63, keys >> 17 & 63, keys >> 16 & 1, keys & 65535, part.values)


def renumbered(tally: Tally, numbers: Sequence[int]) -> Tally:
    """The same counts, with class n now class `numbers[n]`. UNNAMED must keep its number."""
    new, keys = np.array(numbers, np.uint32), tally.keys
    others = keys & ~np.uint32(key(0, 63, 63))
    moved = key(0, new[keys >> 23 & 63], new[keys >> 17 & 63])
    return Tally.summing(others | moved, tally.values)


class PredictionKeys:
    """The keys of some predictions, worked out once for any runs of them."""

    def __init__(self, classes: Sequence[bytes], codes: Sequence[bytes], predicted: bytes) -> None:
        """Each byte of `classes` and `predicted` is the number of a class."""
        self._sizes = np.fromiter(map(len, classes), np.int64, len(classes))
        self._edges = np.concatenate(([0], self._sizes.cumsum()))
        self._codes = np.frombuffer(b"".join(codes), CODE)
        self._bins = self._codes["bin"].astype(np.uint32)
        self._classes = _numbers(b"".join(classes))
        self._predicted = _numbers(predicted)
        self._by_score = [
            key(BAND, self._spread(self._predicted), self._classes, 0, self._bins >> BAND_SHIFT)
        ]
        self._by_row = [key(CELL, self._predicted)]

    def tally(self, start: int, end: int) -> Tally:
        scores = slice(self._edges[start], self._edges[end])
        keys = [*(k[scores] for k in self._by_score), *(k[start:end] for k in self._by_row)]
        return Tally.counting(np.concatenate(keys))

    def _spread(self, by_row: NDArray[Any]) -> NDArray[Any]:
        return by_row.repeat(self._sizes)

    def _gather(self, by_score: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(by_score, self._edges[:-1], dtype=np.int64)


class PairKeys(PredictionKeys):
    def __init__(
        self,
        classes: Sequence[bytes],
        codes: Sequence[bytes],
        predicted: bytes,
        truths: bytes,
        positive: int,
    ) -> None:
        """`positive` is the number of the positive class, or NO_CLASS."""
        super().__init__(classes, codes, predicted)
        truth = _numbers(truths)
        is_true = self._classes == self._spread(truth)
        if not self._classes.all():
            is_true |= (self._classes == UNNAMED) & self._spread(self._gather(is_true) == 0)
        hits = is_true.astype(np.uint32)
        unscored = 1 - self._gather(hits)  # the true class has probability 0
        self._losses = self._gather(self._codes["loss"] * is_true) + unscored * MAX_LOSS
        probabilities = self._codes["probability"].astype(np.int64)
        misses = probabilities - hits * PROBABILITY_UNITS
        squares = self._gather(_rescaled(misses * misses, PROBABILITY_UNITS**2, PROBABILITY_UNITS))
        self._briers = _rescaled(squares + unscored * PROBABILITY_UNITS, PROBABILITY_UNITS)

        is_binary = (self._sizes == 2) & (self._gather(self._classes == positive) > 0)
        subject = np.where(is_binary, positive, self._predicted)
        claims = self._gather(probabilities * (self._classes == self._spread(subject)))
        # Half a unit makes up for the rounding of a probability such as 0.3, which is on an edge.
        tenths = np.minimum((2 * claims + 1) * TENTHS // (2 * PROBABILITY_UNITS), TENTHS - 1)
        self._tenths, self._claims = tenths, _rescaled(claims, PROBABILITY_UNITS)

        is_placed = self._spread(self._sizes == 2)
        is_placed &= ~self._spread(is_binary) | (self._classes == positive)
        self._places = self._codes["place"].astype(np.int64) * is_placed
        self._place_keys = key(PLACE, self._classes, 0, hits, self._bins)

        self._by_score = [
            self._by_score[0] | key(0, hit=hits),
            key(RANK, self._classes, 0, hits, self._bins),
        ]
        self._by_row = [
            key(CELL, self._predicted, truth),
            key(CLAIM, 0, 0, (truth == subject).astype(np.uint32), tenths.astype(np.uint32)),
        ]

    def tally(self, start: int, end: int) -> Tally:
        rows = slice(start, end)
        sums = np.zeros(TENTHS + 2, np.int64)
        np.add.at(sums, self._tenths[rows], self._claims[rows])
        sums[TENTHS:] = self._losses[rows].sum(), self._briers[rows].sum()
        first = self._edges[start]
        placed = first + np.flatnonzero(self._places[first : self._edges[end]])
        counts = super().tally(start, end)
        return Tally.summing(
            np.concatenate([counts.keys, self._place_keys[placed], _SUM_KEYS]),
            np.concatenate([counts.values, self._places[placed], sums]),
        )


_SUM_KEYS = np.array([*key(CLAIMED, bin_=np.arange(TENTHS)), key(LOSS), key(BRIER)], np.uint32)


def _numbers(text: bytes) -> NDArray[np.uint32]:
    return np.frombuffer(text, np.uint8).astype(np.uint32)


def _rescaled(values: Integers, units: int, new_units: int = SUM_UNITS) -> Integers:
    ratio = units // new_units
    return (values + ratio // 2) // ratio
