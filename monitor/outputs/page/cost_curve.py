"""The cost of each threshold as a picture."""

from typing import NamedTuple

import numpy as np

from monitor.engine.columns import Floats
from monitor.findings.view import TaskView
from monitor.findings.wording import cost_text, threshold_text
from monitor.scores.thresholds import CostCurve

WIDTH, HEIGHT = 300, 100
_MOST_LOGIT = 30


class CostPicture(NamedTuple):
    points: str
    best: tuple[float, float]
    present: float  # the height of what the pairs did cost
    excluded: str  # a path
    thresholds: list[tuple[int, str]]  # the ticks of each axis
    costs: list[tuple[int, str]]


def picture(task: TaskView, model: str, window: str) -> CostPicture | None:
    """Thresholds go by their logit, so that those near 0 or 1 have room."""
    curve, present = task.cost_curve(model, window), task.cost(model, window).value
    if not isinstance(curve, CostCurve) or present is None:
        return None
    with np.errstate(divide="ignore"):
        own = curve.thresholds[::-1].clip(0, 1)
        logits = (np.log(own) - np.log1p(-own)).clip(-_MOST_LOGIT, _MOST_LOGIT)
    costs, best = curve.costs[::-1], logits[-1 - curve.best]
    # The first and the last cut lie far out, and the highest costs would flatten the rest.
    first, last = min(best, logits[1]) - 0.1, max(best, logits[-2]) + 0.1
    first, last = sorted([first, last])
    least = min(0, present, costs.min())
    most = max(present, min(costs.max(), least + 4 * (curve.cost - least)) or costs.max())
    places = np.linspace(first, last, WIDTH + 1)
    cuts = np.interp(places, logits, np.arange(len(logits))).round().astype(int)

    def heights(values: Floats | float) -> Floats:
        return np.round(HEIGHT * (most - values) / ((most - least) or 1), 1)

    return CostPicture(
        " ".join(f"{x},{y}" for x, y in enumerate(heights(costs[cuts]).clip(min=-HEIGHT))),
        (round(WIDTH * (best - first) / (last - first), 1), float(heights(curve.cost))),
        float(heights(present)),
        "".join(f"M{x} 0h1v{HEIGHT}h-1z" for x in np.flatnonzero(curve.is_excluded[::-1][cuts])),
        [(x, threshold_text(1 / (1 + np.exp(-places[x])), 2)) for x in range(30, WIDTH, 80)],
        [(0, cost_text(most)), (HEIGHT, cost_text(least))],
    )
