"""How far the values of a slice differ in how they get one class: Fairlearn's differences.

Each value's rate has an exact interval (Clopper and Pearson), and each two values a difference
with bounds made from those (Newcombe). The 5 % are shared among all the differences of a slice.
So a value with few pairs widens the upper bound, and cannot lift the lower one.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from monitor.engine.columns import Floats
from monitor.engine.confusion import Confusion, WeightSums

Measure = Literal["selection_rate", "recall", "false_positive_rate"]
TITLES: dict[Measure, str] = {
    "selection_rate": "Share predicted",
    "recall": "Recall",
    "false_positive_rate": "False-positive rate",
}
_CHANCE = 0.05


class Rate(NamedTuple):
    value: float
    bounds: tuple[float, float]  # its own 95 % interval


class Gap(NamedTuple):
    measure: Measure
    value: float  # the highest rate less the lowest
    bounds: tuple[float, float]
    between: tuple[str, str] | None  # the values most surely apart, if any are: the higher first
    rates: dict[str, Rate]  # of each value for which it is not 0/0


def gaps(values: Mapping[str, Confusion], positive: str) -> list[Gap]:
    """Of one slice. A measure that fewer than two values have gets none."""
    sides = {value: _sides(matrix, positive) for value, matrix in values.items() if matrix.total}
    # One value's labels may be slower than another's, so all that is lacking may be its own.
    unseen = sum(
        m.total * m.unseen / max(1e-6, 1 - m.unseen) + m.restated_weight for m in values.values()
    )
    found = []
    for number, measure in enumerate(TITLES):
        own = {v: each[number] for v, each in sides.items() if any(s.weight for s in each[number])}
        if len(own) > 1:
            found.append(_gap(measure, list(own), np.array([*own.values()]), unseen))
    return found


def _sides(matrix: Confusion, positive: str) -> list[tuple[WeightSums, WeightSums]]:
    """For each measure: those of its pairs that are predicted as the class, and the others."""
    right, missed, false = matrix.weight_sums[positive]
    rest = WeightSums.plus(*matrix.case_weight_sums).less(right.plus(missed).plus(false))
    if rest.weight < 1e-12 * matrix.total:  # only rounding is left
        rest = WeightSums()
    return [(right.plus(false), missed.plus(rest)), (right, missed), (false, rest)]


def _gap(measure: Measure, names: list[str], sums: Floats, unseen: float) -> Gap:
    """`sums` is [value, side, weights or squares], and `unseen` the weight that has no label."""
    rates = sums[:, 0, 0] / sums[:, :, 0].sum(axis=1)

    def bounds(tail: float) -> tuple[Floats, Floats]:
        return _least(sums, unseen, tail), 1 - _least(sums[:, ::-1], unseen, tail)

    lower, upper = bounds(_CHANCE / len(TITLES) / len(names) / (len(names) - 1))
    reach = np.hypot((rates - lower)[:, None], upper - rates)
    at_least = rates[:, None] - rates - reach
    np.fill_diagonal(at_least, np.nan)
    high, low = np.unravel_index(np.nanargmax(at_least), at_least.shape)
    own = zip(rates.tolist(), *(ends.tolist() for ends in bounds(_CHANCE / 2)), strict=True)
    return Gap(
        measure,
        float(np.ptp(rates)),
        (max(0, float(at_least[high, low])), min(1, -float(np.nanmin(at_least)))),
        (names[high], names[low]) if at_least[high, low] > 0 else None,
        {name: Rate(rate, (a, b)) for name, (rate, a, b) in zip(names, own, strict=True)},
    )


def _least(sums: Floats, unseen: float, tail: float) -> Floats:
    """The lower bound of the first side's share, which is wrong with a chance of `tail`.

    With weights, each side is so many pairs of equal weight, after Fay and Feuer. The other side
    gains one pair of the weight that is usual in all values, since a small one may have seen none.
    """
    from scipy.special import betaincinv  # slow to load, and only a task with `fairness` needs it

    (hits, hit_squares), (others, other_squares) = sums.transpose(1, 2, 0)
    pooled = WeightSums(*sums.sum(axis=(0, 1))).usual(1)
    added = np.maximum(
        other_squares / others.clip(1e-300), WeightSums(*sums[:, 1].sum(axis=0)).usual(pooled)
    )
    own_unit = np.divide(hit_squares, hits, np.ones(len(hits)), where=hit_squares > 0)
    other_unit = (other_squares + added**2) / (others + added)
    share = np.nan_to_num(betaincinv(hits / own_unit, (others + added) / other_unit, tail))
    share = share * own_unit / (share * own_unit + (1 - share) * other_unit)
    least: Floats = share * (hits + others) / (hits + others + unseen)
    return least
