"""What a window's pairs cost, by the task's `costs`."""

import math
from collections.abc import Mapping

from monitor.engine.confusion import NO_TAG, Cell, Confusion
from monitor.engine.events import INVALID
from monitor.scores import intervals
from monitor.scores.scores import Definition, Score

Costs = Mapping[str, Mapping[str, float]]  # by true, then predicted class
ABSENT = "__none__"  # in the costs of tags: the other side of a tag that is missed, or not true

COST = Definition(name="cost_per_case", title="cost per case", help="Mean cost of a pair")


def cost_of(costs: Costs, cell: Cell) -> float:
    """0 if it is not listed. But an invalid answer then costs the most that the true class can."""
    truth, predicted = (ABSENT if name == NO_TAG else name for name in cell)
    row = costs.get(truth, {})
    return row.get(predicted, max([0, *row.values()]) if predicted == INVALID else 0)


def cost_per_case(matrix: Confusion, costs: Costs) -> Score:
    """Its interval also spans what the labels that are unseen could do."""
    if not costs or not matrix.total:
        return Score(COST, None, None)
    prices = {cell: cost_of(costs, cell) for cell in matrix.weights}
    mean = math.fsum(matrix.weights[cell] * own for cell, own in prices.items()) / matrix.total
    listed = [0, *(own for row in costs.values() for own in row.values())]
    least, most = min(listed), max(listed)
    if matrix.is_multilabel:  # one case can meet them all
        least, most = sum(min(0, own) for own in listed), sum(max(0, own) for own in listed)
    centre = 0 if matrix.is_multilabel else mean
    variance = sum(matrix.squares[cell] * (own - centre) ** 2 for cell, own in prices.items())
    # Half a pair at each end, since the dearest mistake may be too rare to have been seen.
    at_ends = matrix.usual_weight**2 * ((most - mean) ** 2 + (least - mean) ** 2) / 2
    error = math.sqrt(variance * intervals.clustering(matrix) + at_ends) / matrix.total
    span, seen = (most - least) or 1, 1 - matrix.unseen
    lower, upper = intervals.interval((mean - least) / span, min(0.5, error / span))
    upper = seen * upper + matrix.unseen
    return Score(COST, None, mean, (least + span * seen * lower, least + (most - least) * upper))
