"""The scores that predictions are expected to get, from their probabilities alone.

For each predicted class and each class, the pairs tell how often that class is true in each band
of its probability. A logistic curve through the bands stands in where they hold few pairs. Adding
up those chances over a window's predictions gives an expected confusion matrix.

The calibration learns from the pairs since the probabilities last changed their meaning.
Each edge of a bucket is tried as the time of a change. Band by band, the predictions after it are
set against those before it, by how many were right (the Mantel-Haenszel test). What precedes the
clearest change is dropped, and the rest is searched again. So a steady stream keeps all its pairs.

Pairs go by the time of their prediction, and the newest are left out until their labels are due.
Otherwise mistakes that are reported early, or late, would pass for a change.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monitor.engine.columns import Floats, Integers
from monitor.engine.confusion import Confusion
from monitor.engine.probabilities import layout
from monitor.engine.probabilities.coding import BAND_SHIFT, BANDS, logistic, logit_at
from monitor.engine.probabilities.layout import UNNAMED, Counted, ModelHistograms, Sums
from monitor.engine.sparse_counts import LazySum, SparseCounts, total
from monitor.engine.windows import PARTS

CURVE_PAIRS = 50  # the curve counts as this many pairs in every band
PRIOR_WEIGHT = 1.0  # how firmly, without pairs, the curve takes the probabilities at their word
MAX_LOGIT = 12  # or a probability of 0 or 1 would decide the whole curve
MAX_NEWTON_STEPS = 30
# For a change: minus the log of a bound on its chance, at one edge of a steady stream.
LEAST_SURPRISE = 8

_LOGITS = logit_at((np.arange(BANDS) + 0.5) * (1 << BAND_SHIFT)).clip(-MAX_LOGIT, MAX_LOGIT)


def confusion_matrix(counts: Sums, classes: int) -> Floats:
    """[predicted, true]. In counts of predictions only the sums of the rows have a meaning."""
    cells, matrix = counts.entries(layout.CELL), np.zeros((classes, classes))
    matrix[cells.first, cells.second] = cells.values
    return matrix


class Calibration:
    def __init__(self, pairs: Counted, classes: int, positive: int | None) -> None:
        """`positive` is the number of the positive class, if the task is binary."""
        self._classes = classes
        self._positive = positive
        self._matrix = confusion_matrix(pairs.weighted, classes)
        sizes, hits = _bands(pairs.weighted, self._matrix)
        hits[..., 0] += self._matrix - hits.sum(axis=-1)
        # Weights say what the pairs stand for, and not how much they show.
        counts = confusion_matrix(pairs.plain, classes).sum(axis=1)
        weights = self._matrix.sum(axis=1)
        scales = np.divide(counts, weights, np.zeros(classes), where=weights > 0)[:, None, None]
        sizes, hits = sizes * scales, hits * scales
        self._chances = (hits + CURVE_PAIRS * _curves(sizes, hits)) / (sizes + CURVE_PAIRS)

    def expected_matrix(self, predictions: Sums) -> Floats:
        """[predicted, true]. Given pairs, it does not look at their labels."""
        matrix = confusion_matrix(predictions, self._classes)
        sizes, _ = _bands(predictions, matrix)
        expected = (sizes * self._chances).sum(axis=-1)
        predicted = matrix.sum(axis=1)
        if self._positive is None:
            return _shared(predicted, expected)
        # The other class may have no probability of its own, nor even a single name.
        positives = expected[:, self._positive]
        weights = self._matrix + self._matrix.sum(axis=0) / self._matrix.sum()
        weights[:, self._positive] = 0
        result = _shared(predicted - positives, weights)
        result[:, self._positive] = positives
        return result


class ExpectedConfusion:
    """The totals by class of an expected matrix that is not empty.

    A mean over classes leaves out those that are absent, so here each class weighs as much as it
    is likely to be present.
    """

    def __init__(self, matrix: Floats, count: int, invalid: int, is_full: bool) -> None:
        """It stands for `count` predictions. `invalid` is the number of INVALID."""
        matrix = matrix * (count / matrix.sum())
        self.is_full = is_full  # otherwise it says only how many are right
        self._is_class = np.arange(len(matrix)) != invalid
        self.correct: Floats = matrix.diagonal()
        self.predicted: Floats = matrix.sum(axis=1)
        self.support: Floats = matrix.sum(axis=0)
        self.pairs = float(matrix.sum())
        self._is_true = -np.expm1(-self.support)

    def mean_over_true(self, numerators: Floats, denominators: Floats) -> float:
        return _mean_ratio(numerators, denominators, self._is_true)

    def mean_over_present(self, numerators: Floats, denominators: Floats) -> float:
        """Over the classes that are true or predicted."""
        is_present = np.where(self.predicted > 0, self._is_class, self._is_true)
        return _mean_ratio(numerators, denominators, is_present)


def _mean_ratio(numerators: Floats, denominators: Floats, weights: Floats) -> float:
    return float(np.average(numerators / denominators.clip(1e-300), weights=weights))


def _shared(totals: Floats, weights: Floats) -> Floats:
    """Each row's total, divided in proportion to its weights."""
    shared: Floats = weights / weights.sum(axis=1, keepdims=True).clip(1e-300) * totals[:, None]
    return shared


def _bands(vector: Sums, matrix: Floats) -> tuple[Floats, Floats]:
    """How many there are in each [predicted, class, band], and for how many that class is true."""
    bands, counts = vector.entries(layout.BAND), np.zeros((2, *matrix.shape, BANDS))
    counts[bands.hit, bands.first, bands.second, bands.bin] = bands.values
    sizes = counts.sum(axis=0)
    sizes[..., 0] += matrix.sum(axis=1, keepdims=True) - sizes.sum(axis=-1)  # unscored is 0
    return sizes, counts[1]


def _curves(sizes: Floats, hits: Floats) -> Floats:
    """Platt scaling of every [predicted, class] at once, by Newton's method."""
    shape, count = sizes.shape, sizes.size // BANDS
    curve, band = np.nonzero(sizes.reshape(count, BANDS))
    sizes, hits = (a.reshape(count, BANDS)[curve, band] for a in (sizes, hits))
    logits, offsets, slopes = _LOGITS[band], np.zeros(count), np.zeros(count)

    def sums(values: Floats) -> Floats:
        return np.bincount(curve, values, count).astype(np.float64)

    for _ in range(MAX_NEWTON_STEPS):
        chances = logistic(offsets[curve] + slopes[curve] * logits)
        errors, weights = hits - sizes * chances, sizes * chances * (1 - chances)
        by_offset = sums(errors) - PRIOR_WEIGHT * offsets
        by_slope = sums(errors * logits) - PRIOR_WEIGHT * (slopes - 1)
        a, b = sums(weights) + PRIOR_WEIGHT, sums(weights * logits)
        c = sums(weights * logits**2) + PRIOR_WEIGHT
        steps = np.array([c * by_offset - b * by_slope, a * by_slope - b * by_offset])
        steps /= a * c - b * b
        steps /= np.abs(steps).max(axis=0).clip(1)  # a long step could overshoot
        offsets, slopes = offsets + steps[0], slopes + steps[1]
        if np.abs(steps).max() < 1e-9:
            break
    return logistic(offsets[:, None] + slopes[:, None] * _LOGITS).reshape(shape)


class History(NamedTuple):
    """One model version's recent pairs."""

    buckets: Mapping[int, Mapping[int, LazySum]]  # by span, then number
    now: int  # where the task's windows end
    wait_us: int  # from a prediction until its label is due
    confusion: Confusion  # of all its pairs, for the sizes of their weights


def due_share(confusion: Confusion) -> float:
    """The share of the labels to wait for. The rest could be a tenth of the rarer outcome."""
    if not confusion.pairs:
        return 1
    right = sum(n for (truth, predicted), n in confusion.cells.items() if truth == predicted)
    commonest = max(right, *confusion.support.values())
    return 1 - (1 - commonest / confusion.pairs) / 10


class _Edge(NamedTuple):
    time: int
    span_us: int
    number: int  # of the bucket that starts there


class Cohorts:
    """The pairs from each edge on, by predicted class and band."""

    def __init__(
        self, histograms: ModelHistograms, pairs: Counted, history: History, min_pairs: int
    ) -> None:
        """`pairs` are all of the version's."""
        self._history = history
        self._min_pairs = min_pairs
        self._edges = _edges(history) if pairs.size > min_pairs else []
        if not self._edges:
            return
        # The class whose probability says how likely each predicted class is to be right.
        self._subjects = np.array(
            [
                n if name in histograms.scored else UNNAMED
                for n, name in enumerate(histograms.classes)
            ]
        )
        self._strata = np.unique(self._entries(pairs)[0])
        sizes, tables = [pairs.size], [self._table(pairs)]
        for span in sorted(history.buckets, reverse=True):
            if edges := [edge for edge in self._edges if edge.span_us == span]:
                numbers = sorted(n for n in history.buckets[span] if n >= edges[0].number)
                own = [
                    Counted.of(total(history.buckets[span][n]), histograms.is_weighted)
                    for n in numbers
                ]
                at = np.searchsorted(numbers, [edge.number for edge in edges])
                sizes.extend(_from_each_on(np.array([each.size for each in own] + [0]))[at])
                empty = np.zeros_like(tables[0])
                tables.extend(_from_each_on(np.array([*map(self._table, own), empty]))[at])
        # A row for all pairs, and then one for each edge.
        self._sizes = np.array(sizes)
        _, self._class_starts = np.unique(self._strata // BANDS, return_index=True)
        usual = np.array([_usual_weight(history.confusion, name) for name in histograms.classes])
        self._tables = np.array(tables) / usual[self._strata // BANDS]

    def since_last_change(self, until: int) -> SparseCounts | None:
        """The pairs since then whose labels were due by `until`. None if nothing has changed."""
        if not self._edges or not len(self._strata):
            return None
        history, first = self._history, 0
        end = len(self._edges) + 1  # a row past the last, from which on there is nothing
        if (ripe := until - history.wait_us) < history.now:
            end = sum(edge.time <= ripe for edge in self._edges)
        sizes, tables = self._sizes[:end], self._tables[:end]
        if end <= len(self._edges):
            sizes, tables = sizes - self._sizes[end], tables - self._tables[end]
        last = int((sizes >= self._min_pairs).sum())
        while first + 1 < last:
            surprises = self._surprises(tables[first], tables[first + 1 : last])
            if surprises.max() < LEAST_SURPRISE:
                break
            first += 1 + int(surprises.argmax())
        if not first:
            return None
        unripe = self._counts_from(self._edges[end - 1]) if end <= len(self._edges) else []
        return total([*self._counts_from(self._edges[first - 1]), *(-counts for counts in unripe)])

    def _surprises(self, whole: Floats, later: Floats) -> Floats:
        """For each later part: of one predicted class, or of all together, whichever is greater."""
        size, later_size = whole.sum(axis=0).clip(1e-9), later.sum(axis=1)
        rate = whole[1] / size
        excess = later[:, 1] - later_size * rate
        variance = (later_size * (1 - later_size / size) * rate * (1 - rate)).clip(0)
        excess, variance = (np.add.reduceat(a, self._class_starts, 1) for a in (excess, variance))
        of_one = _bernstein(excess, variance).max(axis=1) - math.log(len(self._class_starts))
        greater: Floats = np.maximum(of_one, _bernstein(excess.sum(axis=1), variance.sum(axis=1)))
        return greater

    def _entries(self, pairs: Counted) -> tuple[Integers, Integers, Floats]:
        """The strata, whether the prediction was right, and the weights."""
        bands = pairs.weighted.entries(layout.BAND)
        own = bands.second == self._subjects[bands.first]
        return (bands.first * BANDS + bands.bin)[own], bands.hit[own], bands.values[own]

    def _table(self, pairs: Counted) -> Floats:
        """[right, stratum]"""
        strata, hits, weights = self._entries(pairs)
        table = np.zeros((2, len(self._strata)))
        table[hits, self._strata.searchsorted(strata)] = weights
        return table

    def _counts_from(self, edge: _Edge) -> list[SparseCounts]:
        buckets = self._history.buckets[edge.span_us]
        return [vector for n, counts in buckets.items() if n >= edge.number for vector in counts]


def _edges(history: History) -> list[_Edge]:
    """Oldest first. Each time goes by the finest buckets that reach back to it."""
    edges: list[_Edge] = []
    for span, buckets in sorted(history.buckets.items()):
        if buckets:
            width, finer_from = span // PARTS, edges[0].time if edges else math.inf
            last = history.now // width
            numbers = range(max(last, *buckets) - PARTS, last + 1)
            edges[:0] = [_Edge(n * width, span, n) for n in numbers if n * width < finer_from]
    return edges


def _from_each_on(rows: Floats) -> Floats:
    return rows[::-1].cumsum(axis=0)[::-1]


def _usual_weight(confusion: Confusion, name: str) -> float:
    """Divided by this, the weight that is predicted as the class is as telling as a count."""
    own = confusion.weight_sums.get(name)
    weight_sums = (own.right, own.false) if own else confusion.case_weight_sums
    return max(sums.usual(0) for sums in weight_sums) or 1


def _bernstein(excess: Floats, variance: Floats) -> Floats:
    """Unlike the normal curve, this bound holds for a few rare mistakes too."""
    surprises: Floats = excess**2 / (2 * variance + 2 * np.abs(excess) / 3).clip(1e-9)
    return surprises
