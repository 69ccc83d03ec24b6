"""What explains a change of accuracy between two periods, and how unusual a period is.

The pairs are divided into groups: the true classes, or the values of one slice. Each group's part
of the change is the sum of two terms, and all the parts add up to the change:

    performance   its mean share of the pairs, times the change of its accuracy
    mix           the change of its share, times how far its mean accuracy is from the whole's
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.engine.columns import combinations
from monitor.engine.confusion import CASE, Confusion
from monitor.engine.counts import slices
from monitor.engine.counts.cells import SQUARE, WEIGHT
from monitor.engine.names import Dictionary
from monitor.engine.sparse_counts import LazySum

# Until the past says otherwise, log odds are taken to vary this much from one period to the next.
# That counts for as much as this many periods.
PRIOR_SPREAD, PRIOR_PERIODS = 0.2, 2


class LogOdds(NamedTuple):
    value: float
    variance: float  # from sampling

    @classmethod
    def of(cls, share: float, pairs: float) -> "LogOdds":
        right, wrong = share * pairs + 0.5, (1 - share) * pairs + 0.5
        return cls(math.log(right / wrong), 1 / right + 1 / wrong)

    def less(self, other: "LogOdds") -> "LogOdds":
        return LogOdds(self.value - other.value, self.variance + other.variance)


class Group(NamedTuple):
    """The pairs of one class or slice value in one period. They weigh more than 0."""

    pairs: int
    weight: float
    right: float  # by weight
    squares: float  # of the weights
    # For a slice value: the accuracy that the other values have on its mix of classes.
    elsewhere: LogOdds = LogOdds(0, 0)

    @property
    def accuracy(self) -> float:
        return self.right / self.weight

    @property
    def effective_pairs(self) -> float:
        return self.weight**2 / self.squares if self.squares else self.pairs

    @property
    def odds(self) -> LogOdds:
        return LogOdds.of(self.accuracy, self.effective_pairs)

    def forgiven(self, mistakes: float) -> "Group":
        """With up to that weight of its mistakes counted as right."""
        return self._replace(right=min(self.weight, self.right + mistakes))


Groups = Mapping[str, Group]


def whole(matrix: Confusion) -> Group:
    squares = sum(own.squares for own in matrix.case_weight_sums)
    return Group(matrix.pairs, matrix.total, matrix.right, squares)


def by_class(matrix: Confusion) -> Groups:
    """A case may have several tags, so theirs add up to the recall of all tags together."""
    sums = {name: matrix.weight_sums[name] for name in matrix.classes if matrix.true[name] > 0}
    return {
        name: Group(
            matrix.support[name], matrix.true[name], right.weight, right.plus(missed).squares
        )
        for name, (right, missed, _) in sums.items()
    }


def by_slice(
    counts: LazySum, dictionary: Dictionary, is_weighted: bool, matrix: Confusion
) -> dict[str, Groups]:
    """By path. It makes no matrices, since every past period needs it for every value.

    Each cell is corrected for the labels' delay as it is in `matrix`, which is of all the pairs.
    """
    names, size = dictionary.slice_values, len(dictionary.slice_values)
    codes, truths, predicted, amounts = slices.LAYOUT.read(counts)
    case = dictionary.classes.index(CASE) if CASE in dictionary.classes else None
    pairs = np.bincount(codes, amounts * (case is None or truths == case), size)
    weight = squared = amounts.astype(float)
    if is_weighted:
        (codes, truths, predicted, measures), sums = slices.WEIGHTS_LAYOUT.read_sums(counts)
        weight, squared = sums * (measures == WEIGHT), sums * (measures == SQUARE)
    if plain := matrix.uncorrected:
        scales = {cell: matrix.weights.get(cell, 0) / w for cell, w in plain.weights.items() if w}
        cells = zip(truths.tolist(), predicted.tolist(), strict=True)
        classes = dictionary.classes
        factors = np.array([scales.get((classes[t], classes[p]), 1) for t, p in cells])
        weight, squared = weight * factors, squared * factors**2
    if case is not None:
        weight, squared = weight * (truths == case), squared * (truths == case)
    right = weight * (truths == predicted)
    _, slice_of = np.unique([names[code][0] for code in range(size)], return_inverse=True)
    (_, own), (_, all_) = combinations([codes, truths]), combinations([slice_of[codes], truths])
    # For each cell, its class in the other values. A class that has no others stands for itself.
    others_right, others_weight = (
        np.bincount(all_, column)[all_] * (1 + 1e-9) - np.bincount(own, column)[own]
        for column in (right, weight)
    )
    expected = weight * others_right / others_weight.clip(min=1e-300)
    totals = [np.bincount(codes, column, size) for column in (weight, right, squared, expected)]
    others = np.bincount(slice_of, pairs)[slice_of] - pairs
    found = defaultdict[str, dict[str, Group]](dict)
    for code, (count, rest, *own_sums) in enumerate(np.array([pairs, others, *totals]).T.tolist()):
        if own_sums[0] > 0:
            elsewhere = LogOdds.of(min(own_sums[3] / own_sums[0], 1), rest)
            path, value = names[code]
            found[path][value] = Group(round(count), *own_sums[:3])._replace(elsewhere=elsewhere)
    return dict(found)


class Part(NamedTuple):
    """One group's part of a change."""

    name: str
    now: Group | None
    before: Group | None
    share: float
    share_before: float
    performance: float
    mix: float

    @property
    def change(self) -> float:
        return self.performance + self.mix


def parts(now: Groups, before: Groups) -> list[Part]:
    """A group that is in only one of the periods has changed the mix, and nothing else."""
    periods = [(own, sum(group.weight for group in own.values())) for own in (now, before)]
    middle = sum(g.right / weight for own, weight in periods for g in own.values()) / 2
    found = []
    for name in sorted({*now, *before}):
        share, was = (own[name].weight / weight if name in own else 0 for own, weight in periods)
        scores = [own[name].accuracy for own in (now, before) if name in own]
        performance = (share + was) / 2 * (scores[0] - scores[-1]) if before else 0
        mix = (share - was) * ((scores[0] + scores[-1]) / 2 - middle) if before else 0
        found.append(Part(name, now.get(name), before.get(name), share, was, performance, mix))
    return found


def with_mix(periods: Sequence[Groups]) -> list[tuple[LogOdds, LogOdds]]:
    """Each period's accuracy, and what the past gives for its mix. The first is the present."""
    right, weight = defaultdict[str, float](float), defaultdict[str, float](float)
    for name, group in (item for own in periods[1:] for item in own.items()):
        right[name], weight[name] = right[name] + group.right, weight[name] + group.weight
    usual, found = sum(right.values()) / sum(weight.values()), []
    for own in periods:
        pairs, *sums = np.sum([group[:4] for group in own.values()], axis=0).tolist()
        every = Group(round(pairs), *sums)
        due = sum(g.weight * (right[n] / weight[n] if weight[n] else usual) for n, g in own.items())
        expected = LogOdds.of(min(due / every.weight, 1), every.effective_pairs)
        found.append((every.odds, expected._replace(variance=0)))
    return found


def hardening(periods: Sequence[Groups]) -> float:
    """In log odds: how much harder the present's mix is than is usual, if at all."""
    now, *past = (expected.value for _, expected in with_mix(periods))
    return max(0, float(np.median(past)) - now)


def fall(now: LogOdds, past: Sequence[LogOdds], prior: float = PRIOR_SPREAD) -> float:
    """How far under the past's median it is, in spreads: those of sampling and of the past."""
    values, count = np.array([own.value for own in past]), len(past)
    middle, sampling = np.median(values), np.median([own.variance for own in past])
    # By the mean distance, with each one capped, so that a fault does not hide its second period.
    distances = np.abs(values - middle)
    cap = 3 * math.sqrt(2 * np.median(distances) ** 2 + sampling + prior**2)
    seen = math.pi / 2 * distances.clip(max=cap).mean() ** 2 * count - sampling * (count - 1)
    between = (PRIOR_PERIODS * prior**2 + max(0, seen)) / (PRIOR_PERIODS + count - 1)
    spread = math.sqrt(between + now.variance + (between + sampling) / count)
    return float(middle - now.value) / spread
