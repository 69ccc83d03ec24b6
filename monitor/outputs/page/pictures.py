"""The pictures that are drawn as SVG: the labels' delay, and the cost of each threshold."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.engine.columns import Floats
from monitor.engine.counts.cohorts import BIN_ENDS_S
from monitor.findings.view import TaskView
from monitor.findings.wording import cost_text, duration, threshold_text
from monitor.scores.comparison import Difference
from monitor.scores.thresholds import CostCurve

WIDTH, HEIGHT = 300, 100
_MOST_LOGIT = 30
_TICKS_S = (60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400, 180 * 86_400)
_TICK_TITLES = ("1 min", "10 min", "1 h", "6 h", "1 d", "7 d", "30 d", "180 d")


class DelayLine(NamedTuple):
    kind: str  # its class in the style sheet
    title: str
    points: str


class DelayPicture(NamedTuple):
    lines: list[DelayLine]
    ticks: list[tuple[float, str]]  # ages are on a log scale


def of_delays(task: TaskView) -> DelayPicture | None:
    """The share of the labels that have come, by age."""
    profile = task.late.profile
    if not task.late.are_late:
        return None
    rows = [("right", "Labels", profile.overall.shares[0])]
    if profile.depends_on_outcome:
        wrong, right = profile.wrong_and_right.shares
        rows = [("wrong", "Mistakes", wrong), ("right", "Successes", right)]
    first = max(0, min(int(shares.searchsorted(0.02)) for *_, shares in rows) - 2)
    last = max(int(shares.searchsorted(0.99)) for *_, shares in rows) + 3
    ages = np.log(BIN_ENDS_S[first:last])
    xs = np.linspace(0, WIDTH, len(ages))
    lines = []
    for kind, title, shares in rows:
        points = zip(xs, HEIGHT * (1 - shares[first:last]), strict=True)
        title += f": half within {duration(float(np.interp(0.5, shares, BIN_ENDS_S)))}"
        lines.append(DelayLine(kind, title, " ".join(f"{x:.1f},{y:.1f}" for x, y in points)))
    places = np.interp(np.log(_TICKS_S), ages, xs, -1, -1).round(1).tolist()
    ticks = [tick for tick in zip(places, _TICK_TITLES, strict=True) if tick[0] >= 0]
    return DelayPicture(lines, ticks or [(WIDTH / 2, duration(float(np.exp(ages.mean()))))])


class CostPicture(NamedTuple):
    points: str
    best: tuple[float, float]
    present: float  # the height of what the pairs did cost
    excluded: str  # a path
    thresholds: list[tuple[int, str]]  # the ticks of each axis
    costs: list[tuple[int, str]]


def of_costs(task: TaskView, model: str, window: str) -> CostPicture | None:
    """Thresholds go by their logit, so that those near 0 or 1 have room."""
    curve, present = task.cost_curve(model, window), task.cost(model, window).value
    if not isinstance(curve, CostCurve) or present is None:
        return None
    with np.errstate(divide="ignore"):
        own = curve.thresholds[::-1].clip(0, 1)
        logits = (np.log(own) - np.log1p(-own)).clip(-_MOST_LOGIT, _MOST_LOGIT)
    costs, best = curve.costs[::-1], logits[-1 - curve.best]
    # The outermost cuts lie far out, as do those beside a probability of 0 or 1, and the highest
    # costs would flatten the rest.
    outer = 2 if len(logits) > 5 else 1
    first, last = min(best, logits[outer]) - 0.1, max(best, logits[-1 - outer]) + 0.1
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


def reach(rows: Iterable[tuple[Difference, object]]) -> float:
    """How far from 0 a drawing of these differences must go."""
    return max([0.001, *(abs(end) for own, _ in rows for end in own.score.bounds or ())])
