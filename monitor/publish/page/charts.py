"""The geometry of the page's pictures."""

from collections.abc import Sequence
from typing import NamedTuple

from monitor.core.confusion import Confusion
from monitor.core.events import INVALID
from monitor.core.scores import Score, bounded_headline_scores
from monitor.core.snapshot import WindowStatus
from monitor.publish.view import TaskView

TREND_POINTS = 12
WIDTH, HEIGHT = 200, 44
MIN_RANGE = 0.1  # or noise in the third decimal would look like a collapse
MAX_HEAT_CLASSES = 10


class Trend(NamedTuple):
    """SVG paths, and the scores at the bottom and the top."""

    line: str
    band: str
    low: float
    high: float


class HeatCell(NamedTuple):
    weight: float
    share: float  # of its row
    is_right: bool


def trends(task: TaskView, window: WindowStatus, model: str) -> list[Trend | None]:
    """One for each headline score. Each point is scored from the counts of its own stretch."""
    stretches = task.history(window, model, TREND_POINTS) or [Confusion({})]
    points = [bounded_headline_scores(own, task.config.betas) for own in stretches]
    return [_trend(scores) for scores in zip(*points, strict=True)]


def _trend(scores: Sequence[Score]) -> Trend | None:
    known = {
        n: (s.value, *s.bounds) for n, s in enumerate(scores) if s.bounds and s.value is not None
    }
    if not known:
        return None
    high = max(MIN_RANGE, *(upper for _, _, upper in known.values()))
    low = min(high - MIN_RANGE, *(lower for _, lower, _ in known.values()))
    line, band = [], []
    for number, point in known.items():
        left, right = (WIDTH * n / TREND_POINTS for n in (number, number + 1))
        value, bottom, top = (2 + (HEIGHT - 4) * (high - y) / (high - low) for y in point)
        # Steps, with gaps where there were no pairs: a slope would claim more than is known.
        line.append(f"{'L' if number - 1 in known else 'M'}{left:.1f} {value:.1f}H{right:.1f}")
        band.append(f"M{left:.1f} {top:.1f}H{right:.1f}V{bottom:.1f}H{left:.1f}Z")
    return Trend("".join(line), "".join(band), low, high)


def heat_map(confusion: Confusion, classes: Sequence[str]) -> dict[str, dict[str, HeatCell]]:
    """Rows by true class, for the first of `classes` that occur."""
    present = set(confusion.classes)
    shown = [name for name in classes if name in present][:MAX_HEAT_CLASSES]

    def cell(truth: str, predicted: str) -> HeatCell:
        weight = confusion.weights.get((truth, predicted), 0)
        return HeatCell(weight, weight / (confusion.true[truth] or 1), truth == predicted)

    columns = [*shown, *[INVALID] * bool(confusion.invalid)]
    return {truth: {name: cell(truth, name) for name in columns} for truth in shown}
