"""The thresholds that may be advised for a binary task, and the best by cost and by F-beta.

A *cut* lies between two bins of the positive class's probability. Everything here is in falling
order of probability, so the first cut flags nothing and the last flags all.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from monitor.engine.columns import Floats, Integers, Mask
from monitor.engine.counts import probabilities
from monitor.engine.probabilities import layout
from monitor.engine.probabilities.coding import BAND_SHIFT, BANDS, BINS, logistic, logit_at
from monitor.scores.costs import Costs, cost_of
from monitor.scores.measures import Ranking
from monitor.scores.summary import Summary

NoAdvice = Literal["too few", "labels unseen", "excluded"]

# A cut is in an excluded range if that share of the nearest so many cases is excluded.
_EXCLUDED_SHARE, _NEAREST = 0.1, 100
_BEYOND_CHANCE = 1.63  # Kolmogorov and Smirnov's limit, at 1 %
_NOTHING_MUCH = 0.01  # of the predictions


class Threshold(NamedTuple):
    beta: float
    threshold: float
    fbeta: float  # of the positive class, if it is predicted from the threshold up


class CostCurve(NamedTuple):
    """The first three have an entry for each cut."""

    thresholds: Floats  # the positive class is predicted from there up
    costs: Floats  # per case
    is_excluded: Mask
    best: int  # the cheapest cut that may be advised

    @property
    def threshold(self) -> float:
        return float(self.thresholds[self.best])

    @property
    def cost(self) -> float:
        return float(self.costs[self.best])


class _Cuts(NamedTuple):
    thresholds: Floats
    above: Floats  # [true class, cut]: the weight that it flags
    answers: Floats  # see `_answers_by_band`
    is_excluded: Mask
    is_allowed: Mask


def best_thresholds(
    summary: Summary, ranking: Ranking, positive: str, betas: Sequence[float]
) -> Iterator[Threshold]:
    """For each beta, the one with the highest F-beta among those that may be advised."""
    is_ranked = betas and ranking.positives and ranking.negatives
    if not is_ranked or not (cuts := _cuts(summary, ranking, positive)):
        return
    found, flagged = cuts.above[1], cuts.above.sum(axis=0)
    for beta in betas:
        scores = (1 + beta**2) * found / (beta**2 * ranking.positives + flagged) * cuts.is_allowed
        if scores[best := scores.argmax()]:
            yield Threshold(beta, float(cuts.thresholds[best]), float(scores[best]))


def cost_curve(
    summary: Summary, ranking: Ranking, classes: tuple[str, str], costs: Costs
) -> CostCurve | NoAdvice:
    """`classes` are the negative and the positive one, which `ranking` is of."""
    matrix, plain = summary.confusion, summary.plain
    if not ranking.positives or not ranking.negatives:
        return "too few"
    cells = [[(truth, predicted) for predicted in classes] for truth in classes]
    seen, due = (
        np.array([[own.weights.get(cell, 0) for cell in row] for row in cells], float)
        for own in (plain, matrix)
    )
    if matrix.unseen or ((due > 0) & (seen == 0)).any():
        return "labels unseen"
    if not (cuts := _cuts(summary, ranking, classes[1])):
        return "excluded"
    factors = np.divide(due, seen, np.ones((2, 2)), where=seen > 0)
    flagged = _scaled(cuts.above, cuts.answers, factors)
    prices = np.array([[cost_of(costs, cell) for cell in row] for row in cells])
    totals = prices[:, 1] @ flagged + prices[:, 0] @ (flagged[:, -1:] - flagged)
    best = int(np.where(cuts.is_allowed, totals, np.inf).argmin())
    return CostCurve(cuts.thresholds, totals / flagged[:, -1].sum(), cuts.is_excluded, best)


def _cuts(summary: Summary, ranking: Ranking, positive: str) -> _Cuts | None:
    """None if excluded cases leave none to advise."""
    plain, excluded = summary.plain, probabilities.read_excluded(summary.counts)
    unscored = summary.excluded - excluded.sum()
    if unscored > max(excluded.sum(), _NOTHING_MUCH * summary.predictions):
        return None  # in what range they lie is not known
    weights = np.zeros((2, BINS))
    weights[:, ranking.bins] = ranking.misses, ranking.hits
    bins = np.flatnonzero(weights.any(axis=0) | (excluded > 0))[::-1]
    above = np.pad(weights[:, bins].cumsum(axis=1), ((0, 0), (1, 0)))
    answers = _answers_by_band(ranking, weights)
    # Weights and missing labels are undone, to set the predictions against the excluded ones.
    made, seen = summary.predicted[positive], plain.predicted.get(positive, 0)
    factors = [summary.predictions - made, made] / np.maximum([plain.total - seen, seen], 1e-12)
    counted = _scaled(above, answers, np.array([factors, factors])).sum(axis=0)
    is_excluded = _in_excluded_range(counted, np.r_[0, excluded[bins].cumsum()], plain.pairs)
    # A cut with no pair on either side scores the same as one that has a pair beside it.
    has_pair = np.pad(weights[:, bins].any(axis=0), 1)
    is_allowed = (has_pair[:-1] | has_pair[1:]) & ~is_excluded
    thresholds = _thresholds(bins, np.pad(excluded[bins] > 0, 1))
    return _Cuts(thresholds, above, answers, is_excluded, is_allowed) if is_allowed.any() else None


def _answers_by_band(ranking: Ranking, weights: Floats) -> Floats:
    """[true class, band, answer]. In each band, the weight that was flagged comes first."""
    bands, flagged = ranking.pairs.entries(layout.BAND, ranking.number), np.zeros((2, BANDS))
    is_own = bands.second == ranking.number
    flagged[bands.hit[is_own], bands.bin[is_own]] = bands.values[is_own]
    whole = weights.reshape(2, BANDS, 1 << BAND_SHIFT).sum(axis=2)
    return np.dstack([flagged, (whole - flagged).clip(0)])[:, ::-1]


def _scaled(above: Floats, answers: Floats, factors: Floats) -> Floats:
    """Each true class's weight above each cut, if each cell of the matrix counts by its factor.

    Answers are counted only by band. Within a band, the flagged are taken to be the highest.
    """
    return np.array(
        [
            np.interp(own, np.r_[0, parts.cumsum()], np.r_[0, (parts * row[::-1]).cumsum()])
            for own, parts, row in zip(above, answers, factors, strict=True)
        ]
    )


def _in_excluded_range(counted: Floats, excluded: Floats, pairs: int) -> Mask:
    """Both are the cases above each cut. Exclusion that is blind to the score makes no range."""
    if not excluded[-1] or not counted[-1]:
        return np.full(len(counted), bool(excluded[-1]))
    distance = np.abs(excluded / excluded[-1] - counted / counted[-1]).max()
    if distance < _BEYOND_CHANCE * np.sqrt(1 / excluded[-1] + 1 / pairs):
        return np.zeros(len(counted), bool)
    places, reach = counted + excluded, _NEAREST * max(1, counted[-1] / pairs)
    ends = np.array([places - reach, places + reach]).clip(0, places[-1])
    with np.errstate(invalid="ignore"):  # nothing lies beyond the first and the last cut
        shares = (np.interp(ends, places, excluded) - excluded) / (ends - places)
    is_within: Mask = (np.nanmin(shares, axis=0) > 0) & (
        np.nanmax(shares, axis=0) >= _EXCLUDED_SHARE
    )
    return is_within


def _thresholds(bins: Integers, has_excluded: Mask) -> Floats:
    """Midway between two probabilities, or else as far as can be from an excluded one."""
    upper, lower = logistic(logit_at(np.r_[BINS, bins])), logistic(logit_at(np.r_[bins + 1, 0]))
    thresholds = np.select(
        [has_excluded[:-1], has_excluded[1:]], [lower, upper], (upper + lower) / 2
    )
    thresholds[-1] = 0
    if bins[0] == BINS - 1:  # some probabilities are 1
        thresholds[0] = np.nextafter(1, 2)
    return thresholds
