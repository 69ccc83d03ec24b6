"""What the scores of labelled probabilities are made from, given one tally of pairs."""

from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from monitor.core.probabilities import layout
from monitor.core.probabilities.coding import (
    BINS,
    MULTICLASS_MASK,
    PLACE_UNITS,
    SUM_UNITS,
    logistic,
    logit_at,
)
from monitor.core.probabilities.layout import TENTHS, entries
from monitor.core.tally import Tally


class Threshold(NamedTuple):
    beta: float
    threshold: float
    fbeta: float  # of the positive class, if it is predicted from the threshold up


class Reliability(NamedTuple):
    """The pairs whose claim lies in one tenth of the range."""

    tenth: int
    pairs: int
    claimed: float  # their mean probability
    observed: float  # the share that came true


class Ranking:
    """One class against the rest. But for ROC AUC, probabilities that share a bin are ties."""

    def __init__(self, pairs: Tally, number: int, is_binary: bool) -> None:
        cells, ranks = entries(pairs, layout.CELL), entries(pairs, layout.RANK, number)
        self.positives = int(cells.values[cells.second == number].sum())
        self.negatives = int(cells.values.sum()) - self.positives
        counts = np.zeros((2, BINS))
        # A multiclass model that leaves out its zeros may score just two classes now and then.
        bins = ranks.bin if is_binary else ranks.bin & MULTICLASS_MASK
        np.add.at(counts, (ranks.hit, bins), ranks.values.astype(np.float64))
        counts[:, 0] += [self.negatives, self.positives] - counts.sum(axis=1)  # unscored is 0
        self._bins = np.flatnonzero(counts.any(axis=0))[::-1]
        self._misses, self._hits = counts[:, self._bins]
        places = np.zeros((2, BINS))
        if is_binary:
            sums = entries(pairs, layout.PLACE, number)
            places[sums.hit, sums.bin] = sums.values / PLACE_UNITS
        self._places = places[:, self._bins]
        self._found = self._hits.cumsum()
        self._flagged = self._found + self._misses.cumsum()

    def roc_auc(self) -> float | None:
        if not self.positives or not self.negatives:
            return None
        # Within a bin a positive beats a negative half the time, plus the gap between their mean
        # places. That is exact for true ties, and for negatives that are spread evenly.
        halves = self._misses * self._hits / 2
        gaps = self._places[1] * self._misses - self._places[0] * self._hits
        above = (self._misses * self._found - halves + gaps.clip(-halves, halves)).sum()
        return float(above / self.positives / self.negatives)

    def average_precision(self) -> float | None:
        if not self.positives:
            return None
        return float((self._hits * self._found / self._flagged).sum() / self.positives)

    def best_threshold(self, beta: float) -> Threshold | None:
        """It lies midway, in bins, between the lowest probability it flags and the next."""
        if not self.positives or not self.negatives:
            return None
        scores = (1 + beta**2) * self._found / (beta**2 * self.positives + self._flagged)
        best = int(scores.argmax())
        threshold = 0.0
        if best + 1 < len(self._bins):
            middle = (self._bins[best] + self._bins[best + 1] + 1) / 2
            threshold = float(logistic(logit_at(middle)))
        return Threshold(beta, threshold, float(scores[best]))


class ScoredPairs:
    """A window's pairs that have probabilities. `numbers` are the classes to rank."""

    def __init__(self, pairs: Tally, numbers: Iterable[int], is_binary: bool) -> None:
        self._pairs = pairs
        self.is_binary = is_binary
        self.count = count(pairs)
        self.rankings = [Ranking(pairs, number, is_binary) for number in numbers]
        self.curve = _reliability(pairs)

    def total(self, kind: int) -> float:
        """Of LOSS or BRIER."""
        return int(entries(self._pairs, kind).values.sum()) / SUM_UNITS

    def mean_over_classes(self, measure: Callable[[Ranking], float | None]) -> float | None:
        defined = [value for value in map(measure, self.rankings) if value is not None]
        return fmean(defined) if defined else None


def count(tally: Tally) -> int:
    return int(entries(tally, layout.CELL).values.sum())


def _reliability(pairs: Tally) -> list[Reliability]:
    claims, claimed = entries(pairs, layout.CLAIM), entries(pairs, layout.CLAIMED)
    counts, sums = np.zeros((TENTHS, 2), np.int64), np.zeros(TENTHS)
    counts[claims.bin, claims.hit] = claims.values
    sums[claimed.bin] = claimed.values / SUM_UNITS
    return [
        Reliability(tenth, size, float(sums[tenth]) / size, hits / size)
        for tenth, (misses, hits) in enumerate(counts.tolist())
        if (size := misses + hits)
    ]
