"""95 % intervals for the headline scores, from a sparse confusion matrix.

Standard errors come from the delta method on a smoothed matrix, so that a class with no errors yet
still adds uncertainty. Estimates are never smoothed. The work is linear in cells and classes.
"""

import math
from collections.abc import Sequence

from monitor.core.confusion import Confusion

_Z = 1.959963984540054

# Each class gains this many right pairs, and as many wrong ones spread over the other classes.
_SMOOTHING = 0.5


def interval(estimate: float, standard_error: float) -> tuple[float, float]:
    """Wilson's interval for a proportion that has this estimate and standard error.

    It leans away from the nearer of 0 and 1, as a score's sampling error does. It lies within
    [0, 1] and holds the estimate.
    """
    if standard_error <= 0:
        return estimate, estimate
    # At 0 or 1 the usual size, p(1 - p)/se², is zero. The floor gives about the rule of three.
    size = max(estimate * (1 - estimate), standard_error) / standard_error**2
    pull = _Z**2 / size
    centre = (estimate + pull / 2) / (1 + pull)
    reach = math.sqrt((_Z * standard_error) ** 2 + pull**2 / 4) / (1 + pull)
    return max(0.0, min(estimate, centre - reach)), min(1.0, max(estimate, centre + reach))


def share_error(right: int, total: int) -> float:
    return math.sqrt(_share_variance(right, total))


def mean_share_error(shares: Sequence[tuple[int, int]]) -> float:
    """Of the mean of independent shares, each given as (right, total)."""
    return math.sqrt(sum(_share_variance(*share) for share in shares)) / len(shares)


def macro_fbeta_error(matrix: Confusion, beta: float) -> float:
    """The variance is the sum over smoothed cells of count times squared gradient.

    Scaling every count leaves the score as it is, so the gradient's mean is zero. A wrong
    cell's gradient is a term for its row plus a term for its column.
    """
    classes, weight = len(matrix.classes), beta * beta
    if classes == 1:
        # There is no second class to smooth towards, and the score equals accuracy.
        return share_error(matrix.pairs, matrix.pairs)
    total = 0.0
    slopes = {}
    for name, (right, true, predicted) in matrix.totals.items():
        denominator = weight * (true + 2 * _SMOOTHING) + predicted + 2 * _SMOOTHING
        score = (1 + weight) * (right + _SMOOTHING) / denominator
        total += (right + _SMOOTHING) * ((1 + weight) * (1 - score) / denominator) ** 2
        slopes[name] = score / denominator
    for (row, column), count in matrix.cells.items():
        if row != column:
            total += count * (weight * slopes[row] + slopes[column]) ** 2
    # The sum of (weight * slopes[i] + slopes[j])² over all i != j, expanded.
    squares = sum(slope * slope for slope in slopes.values())
    crossed = sum(slopes.values()) ** 2 - squares
    total += _SMOOTHING * ((weight**2 + 1) * squares + 2 * weight * crossed / (classes - 1))
    return math.sqrt(total / classes**2)


def _share_variance(right: int, total: int) -> float:
    size = total + 2 * _SMOOTHING
    share = (right + _SMOOTHING) / size
    return share * (1 - share) / size
