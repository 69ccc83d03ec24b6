"""95 % intervals for the scores, from a sparse confusion matrix.

Standard errors come from the delta method on a smoothed matrix, so that a class with no errors yet
still adds uncertainty. Estimates are never smoothed. The work is linear in cells and classes.

With weights, a cell's variance is the sum of its squared weights. With tags, a case's mistakes
often come together, so the averages' variances are multiplied by `clustering`.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from monitor.engine.confusion import Cell, Confusion, WeightSums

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


def surprise(hits: float, tries: float, chance: float) -> float:
    """At least so many hits have a probability under exp(-surprise). This is Chernoff's bound."""
    if hits <= tries * chance:
        return 0
    sides = (hits, chance), (tries - hits, 1 - chance)
    return sum(n * math.log(n / (tries * max(p, 1e-300))) for n, p in sides if n > 0)


def accuracy_error(matrix: Confusion, _: float) -> float:
    return math.sqrt(_share_variance(*matrix.case_weight_sums, matrix.usual_weight))


def balanced_accuracy_error(matrix: Confusion, _: float) -> float:
    """Each class's recall is a share of other pairs, so they are independent."""
    usual, variances = matrix.usual_weight, []
    for name in matrix.classes:
        right, missed, false = matrix.weight_sums[name]
        shares = [(right, missed)]
        if matrix.is_multilabel:
            absent = WeightSums.plus(*matrix.case_weight_sums).less(right.plus(missed))
            shares.append((absent.less(false), false))
        own = [_share_variance(a, b, usual) for a, b in shares if a.weight + b.weight]
        variances += [sum(own) / len(own) ** 2] if own else []
    return math.sqrt(sum(variances) * clustering(matrix)) / len(variances)


def macro_fbeta_error(matrix: Confusion, beta: float) -> float:
    """The variance is the sum over smoothed cells of squared weights times squared gradient.

    Scaling every weight leaves the score as it is, so the gradient's mean is zero. A wrong
    cell's gradient is a term for its row plus a term for its column.
    """
    classes, weight, usual = len(matrix.classes), beta * beta, matrix.usual_weight
    if classes == 1:  # there is no second class to smooth towards
        is_flawless = matrix.right == matrix.total and not matrix.is_multilabel
        name = matrix.classes[0]
        return accuracy_error(matrix, beta) if is_flawless else fbeta_error(matrix, name, beta)
    weight_sums = {name: matrix.weight_sums[name] for name in matrix.classes}
    added = {name: _added(own.right, own.missed, usual) for name, own in weight_sums.items()}
    all_missed = sum(missed for _, missed in added.values())
    total = 0.0
    slopes = defaultdict[str, float](float)
    for name, (right, missed) in added.items():
        true = matrix.true[name] + _SMOOTHING * (right + missed)
        false = (all_missed - missed) / (classes - 1)
        denominator = weight * true + matrix.predicted[name] + _SMOOTHING * (right + false)
        score = (1 + weight) * (matrix.correct[name] + _SMOOTHING * right) / denominator
        squares = weight_sums[name].right.squares + _SMOOTHING * right**2
        total += squares * ((1 + weight) * (1 - score) / denominator) ** 2
        slopes[name] = score / denominator
    plain, squared = sum(slopes.values()), sum(slope * slope for slope in slopes.values())
    for name, (_, missed) in added.items():
        # The mean of (weight * slope + another's slope)² over the other classes, expanded.
        slope = slopes[name]
        others = (2 * weight * slope * (plain - slope) + squared - slope**2) / (classes - 1)
        total += _SMOOTHING * missed**2 * ((weight * slope) ** 2 + others)
    for (truth, predicted), squares in matrix.squares.items():
        if truth != predicted:
            total += squares * (weight * slopes[truth] + slopes[predicted]) ** 2
    return math.sqrt(total * clustering(matrix)) / classes


class Slopes(NamedTuple):
    """How a score moves with each unit of weight, for the error of a difference on shared pairs."""

    of: Callable[[Cell], float]
    stakes: list[float]  # what one right pair's turning wrong costs, in each part of a mean


def accuracy_slopes(matrix: Confusion, _: float) -> Slopes:
    total, accuracy = matrix.total, matrix.right / matrix.total
    return Slopes(lambda cell: ((cell[0] == cell[1]) - accuracy) / total, [1 / total])


def balanced_accuracy_slopes(matrix: Confusion, _: float) -> Slopes | None:
    """None for tags, which err together, as does the next."""
    sizes = {name: size for name, size in matrix.true.copy().items() if size}  # see `_mcc`

    def of(cell: Cell) -> float:
        size = sizes.get(cell[0], math.inf)
        return ((cell[0] == cell[1]) - matrix.correct[cell[0]] / size) / size / len(sizes)

    stakes = [1 / size / len(sizes) for size in sizes.values()]
    return None if matrix.is_multilabel else Slopes(of, stakes)


def macro_fbeta_slopes(matrix: Confusion, beta: float) -> Slopes | None:
    weight = beta * beta
    gains, losses = defaultdict[str, float](float), defaultdict[str, float](float)
    for name in matrix.classes:
        if size := weight * matrix.true[name] + matrix.predicted[name]:
            gains[name] = (1 + weight) / size / len(matrix.classes)
            losses[name] = gains[name] * matrix.correct[name] / size

    def of(cell: Cell) -> float:
        return gains[cell[0]] * (cell[0] == cell[1]) - weight * losses[cell[0]] - losses[cell[1]]

    return None if matrix.is_multilabel else Slopes(of, [gains[n] - losses[n] for n in gains])


def precision_error(matrix: Confusion, name: str, _: float) -> float:
    right, _missed, false = matrix.weight_sums[name]
    return math.sqrt(_share_variance(right, false, right.plus(false).usual(1)))


def recall_error(matrix: Confusion, name: str, _: float) -> float:
    right, missed, _false = matrix.weight_sums[name]
    return math.sqrt(_share_variance(right, missed, matrix.usual_weight))


def fbeta_error(matrix: Confusion, name: str, beta: float) -> float:
    """F-beta is the share of the right among the right, the missed and the false, each scaled."""
    right, missed, false = matrix.weight_sums[name]
    of_missed = beta * beta / (1 + beta * beta)
    mistaken = WeightSums(
        of_missed * missed.weight + (1 - of_missed) * false.weight,
        of_missed**2 * missed.squares + (1 - of_missed) ** 2 * false.squares,
    )
    return math.sqrt(_share_variance(right, mistaken, of_missed * matrix.usual_weight))


def _added(right: WeightSums, mistaken: WeightSums, usual: float) -> tuple[float, float]:
    """The weights of the smoothing's pairs. Heavy mistakes may be too rare to have been seen."""
    return right.usual(usual), max(mistaken.usual(usual), usual)


def _share_variance(right: WeightSums, mistaken: WeightSums, usual: float) -> float:
    to_right, to_mistaken = _added(right, mistaken, usual)
    hits, misses = right.weight + _SMOOTHING * to_right, mistaken.weight + _SMOOTHING * to_mistaken
    spread = misses**2 * (right.squares + _SMOOTHING * to_right**2)
    spread += hits**2 * (mistaken.squares + _SMOOTHING * to_mistaken**2)
    return spread / (hits + misses) ** 4


def clustering(matrix: Confusion) -> float:
    """How much more the number of a case's wrong tags varies than if each erred by itself."""
    if not matrix.is_multilabel or not matrix.total:  # once restated, tags may be without a case
        return 1
    rates = [matrix.tag_mistakes(name) / matrix.total for name in matrix.classes]
    alone = sum(rate * (1 - rate) for rate in rates)
    mean, square = (
        sum(n**power * weight for n, weight in matrix.wrong_tags.items()) / matrix.total
        for power in (1, 2)
    )
    return max(1, (square - mean**2) / alone) if alone > 0 else 1
