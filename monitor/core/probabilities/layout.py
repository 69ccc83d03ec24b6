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
"""

from typing import Any, NamedTuple

from monitor.core.columns import Integers
from monitor.core.tally import Pile, Tally

RANK, PLACE, BAND, CELL, CLAIM, CLAIMED, LOSS, BRIER = range(8)
UNNAMED = 0  # the number of REST, and of any true class past the limit
NO_NUMBER = 63
TENTHS = 10


class ModelTallies(NamedTuple):
    """One model version at one instant."""

    classes: tuple[str, ...]  # by number
    scored: frozenset[str]  # those that it has given a probability
    predictions: dict[str, Pile]  # by window name
    pairs: dict[str, Pile]


def key(kind: int, first: Any = 0, second: Any = 0, hit: Any = 0, bin_: Any = 0) -> Any:
    return kind << 29 | first << 23 | second << 17 | hit << 16 | bin_


class Entries(NamedTuple):
    first: Integers
    second: Integers
    hit: Integers
    bin: Integers
    values: Integers


def entries(tally: Tally, kind: int, first: int | None = None) -> Entries:
    if first is None:
        part = tally.between(key(kind), key(kind + 1))
    else:
        part = tally.between(key(kind, first), key(kind, first + 1))
    keys = part.keys
    return Entries(keys >> 23 & 63, keys >> 17 & 63, keys >> 16 & 1, keys & 65535, part.values)
