"""95 % intervals for the headline scores, from a sparse confusion matrix.

Standard errors come from the delta method on a smoothed matrix, so that a class with no errors yet
still adds uncertainty. Estimates are never smoothed. The work is linear in cells and classes.
"""

import math
from collections.abc import Mapping, Sequence

import msgspec

_Z = 1.959963984540054

# Each class gains this many right pairs, and as many wrong ones spread over the other classes.
_SMOOTHING = 0.5


class StandardErrors(msgspec.Struct, frozen=True):
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    macro_fbeta: dict[float, float]


def standard_errors(cells: Mapping[tuple[str, str], int], betas: Sequence[float]) -> StandardErrors:
    """`cells` holds positive counts by (true class, predicted class), and is not empty."""
    matrix = _Matrix(cells)
    recall_variances = [
        _proportion_variance(right, true)
        for right, true in zip(matrix.right, matrix.true, strict=True)
        if true
    ]
    fbeta = {beta: math.sqrt(matrix.macro_fbeta_variance(beta)) for beta in {1.0, *betas}}
    return StandardErrors(
        accuracy=math.sqrt(_proportion_variance(sum(matrix.right), sum(matrix.true))),
        balanced_accuracy=math.sqrt(sum(recall_variances)) / len(recall_variances),
        macro_f1=fbeta[1.0],
        macro_fbeta={beta: fbeta[beta] for beta in betas},
    )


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


def _proportion_variance(right: int, total: int) -> float:
    size = total + 2 * _SMOOTHING
    share = (right + _SMOOTHING) / size
    return share * (1 - share) / size


class _Matrix:
    """Totals by class index, and the cells off the diagonal."""

    def __init__(self, cells: Mapping[tuple[str, str], int]) -> None:
        names = dict.fromkeys(name for cell in cells for name in cell)
        index = {name: position for position, name in enumerate(names)}
        self.right = [0] * len(index)
        self.true = [0] * len(index)
        self.predicted = [0] * len(index)
        self.wrong: list[tuple[int, int, int]] = []
        for (true, predicted), count in cells.items():
            row, column = index[true], index[predicted]
            self.true[row] += count
            self.predicted[column] += count
            if row == column:
                self.right[row] += count
            else:
                self.wrong.append((row, column, count))

    def macro_fbeta_variance(self, beta: float) -> float:
        """The sum over smoothed cells of count times squared gradient.

        Scaling every count leaves the score as it is, so the gradient's mean is zero. A wrong
        cell's gradient is a term for its row plus a term for its column.
        """
        classes, weight = len(self.right), beta * beta
        if classes == 1:
            # There is no second class to smooth towards, and the score equals accuracy.
            return _proportion_variance(self.right[0], self.true[0])
        total = 0.0
        slopes = []
        for right, true, predicted in zip(self.right, self.true, self.predicted, strict=True):
            denominator = weight * (true + 2 * _SMOOTHING) + predicted + 2 * _SMOOTHING
            score = (1 + weight) * (right + _SMOOTHING) / denominator
            total += (right + _SMOOTHING) * ((1 + weight) * (1 - score) / denominator) ** 2
            slopes.append(score / denominator)
        for row, column, count in self.wrong:
            total += count * (weight * slopes[row] + slopes[column]) ** 2
        # The sum of (weight * slopes[i] + slopes[j])² over all i != j, expanded.
        squares = sum(slope * slope for slope in slopes)
        crossed = sum(slopes) ** 2 - squares
        total += _SMOOTHING * ((weight**2 + 1) * squares + 2 * weight * crossed / (classes - 1))
        return total / classes**2
