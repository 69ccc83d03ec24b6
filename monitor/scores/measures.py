"""What the scores of labelled probabilities are made from, given the counts of some pairs."""

from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from monitor.engine.probabilities import layout
from monitor.engine.probabilities.coding import (
    BINS,
    MULTICLASS_MASK,
    PLACE_UNITS,
    SUM_UNITS,
)
from monitor.engine.probabilities.layout import TENTHS, Counted, Sums


class Reliability(NamedTuple):
    """The pairs whose claim lies in one tenth of the range."""

    tenth: int
    pairs: int
    weight: float
    claimed: float  # their mean probability
    observed: float  # the share that came true


class Ranking:
    """One class against the rest. But for ROC AUC, probabilities that share a bin are ties."""

    def __init__(self, pairs: Sums, number: int, is_binary: bool, chosen: int) -> None:
        self.pairs, self.number = pairs, number
        cells, ranks = pairs.entries(layout.CELL), pairs.entries(layout.RANK, number)
        is_full, is_positive = cells.first != chosen, cells.second == number
        self.positives = float(cells.values[is_full & is_positive].sum())
        self.negatives = float(cells.values[is_full & ~is_positive].sum())
        counts = np.zeros((2, BINS))
        # A multiclass model that leaves out its zeros may score just two classes now and then.
        bins = ranks.bin if is_binary else ranks.bin & MULTICLASS_MASK
        np.add.at(counts, (ranks.hit, bins), ranks.values)
        totals = np.array([self.negatives, self.positives])
        unscored = totals - counts.sum(axis=1)  # their probability is 0
        counts[:, 0] += unscored * (unscored > 1e-12 * totals)
        self.bins = np.flatnonzero(counts.any(axis=0))[::-1]
        self.misses, self.hits = counts[:, self.bins]
        places = np.zeros((2, BINS))
        if is_binary:
            sums = pairs.entries(layout.PLACE, number)
            places[sums.hit, sums.bin] = sums.values / PLACE_UNITS
        self._places = places[:, self.bins]
        self._found = self.hits.cumsum()
        self._flagged = self._found + self.misses.cumsum()

    def roc_auc(self) -> float | None:
        if not self.positives or not self.negatives:
            return None
        # Within a bin a positive beats a negative half the time, plus the gap between their mean
        # places. That is exact for true ties, and for negatives that are spread evenly.
        halves = self.misses * self.hits / 2
        gaps = self._places[1] * self.misses - self._places[0] * self.hits
        above = (self.misses * self._found - halves + gaps.clip(-halves, halves)).sum()
        return float(above / self.positives / self.negatives)

    def average_precision(self) -> float | None:
        if not self.positives:
            return None
        return float((self.hits * self._found / self._flagged).sum() / self.positives)


class ScoredPairs:
    """A window's pairs that have probabilities. `numbers` are the classes to rank."""

    def __init__(
        self, pairs: Counted, numbers: Iterable[int], is_binary: bool, chosen: int
    ) -> None:
        self._pairs = pairs.weighted
        self.is_binary = is_binary
        self.is_full = pairs.is_full(chosen)
        cells = self._pairs.entries(layout.CELL)
        self.weight = float(cells.values[cells.first != chosen].sum())  # of those that are full
        self.rankings = [
            Ranking(self._pairs, n, is_binary, chosen) for n in numbers if self.is_full
        ]
        self.curve = _reliability(pairs)

    def total(self, kind: int) -> float:
        """Of LOSS or BRIER."""
        return float(self._pairs.entries(kind).values.sum()) / SUM_UNITS

    def mean_over_classes(self, measure: Callable[[Ranking], float | None]) -> float | None:
        defined = [value for value in map(measure, self.rankings) if value is not None]
        return fmean(defined) if defined else None


def _reliability(pairs: Counted) -> list[Reliability]:
    def by_tenth(sums: Sums, kind: int, only_hits: bool = False) -> list[float]:
        own = sums.entries(kind)
        totals: list[float] = np.bincount(
            own.bin, own.values * (own.hit if only_hits else 1), TENTHS
        ).tolist()
        return totals

    columns = (
        by_tenth(pairs.plain, layout.CLAIM),
        by_tenth(pairs.weighted, layout.CLAIM),
        by_tenth(pairs.weighted, layout.CLAIMED),
        by_tenth(pairs.weighted, layout.CLAIM, only_hits=True),
    )
    return [
        Reliability(tenth, int(count), weight, claimed / SUM_UNITS / weight, hits / weight)
        for tenth, (count, weight, claimed, hits) in enumerate(zip(*columns, strict=True))
        if weight
    ]
