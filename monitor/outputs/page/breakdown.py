"""Where a version's mistakes are: by class, by pair of classes and by slice, the worst first."""

import heapq
import math
from typing import NamedTuple

from monitor.engine.confusion import CASE, Confusion, WeightSums
from monitor.engine.events import INVALID
from monitor.findings.finding import Finding
from monitor.findings.segments import NamedSegment
from monitor.outputs.bounds import paced
from monitor.outputs.page.version import ShownVersion
from monitor.scores import scores
from monitor.scores.scores import Score

MAX_MISTAKES = 30
MAX_CLASSES = 200
MAX_MATRIX_CLASSES = 10
MAX_SLICE_VALUES = 200  # of each slice, the largest
BEYOND_CHANCE = 3  # standard deviations
SHADES = 6


class ClassRow(NamedTuple):
    name: str
    scores: list[Score]
    support: int
    alarm: Finding | None


class Mistake(NamedTuple):
    truth: str
    predicted: str
    weight: float
    share: float  # of the true class


class Excess(NamedTuple):
    """Some pairs' mistakes, less those that the version makes on the same mix of classes."""

    mistakes: float
    expected: float
    is_beyond_chance: bool

    @property
    def extra(self) -> float:
        return self.mistakes - self.expected


class SliceRow(NamedTuple):
    name: str
    value: str
    matrix: Confusion
    excess: Excess
    alarm: Finding | None  # of this value, alone or with another


class HeatCell(NamedTuple):
    weight: float
    shade: int  # by its share of the row, from 0 to SHADES
    is_right: bool


def classes(version: ShownVersion, matrix: Confusion) -> list[ClassRow]:
    """Those in alarm or with an objective, then by the best F1 that their pairs allow."""
    alarms = {part.class_name: finding for part, finding in version.alarms.items()}
    watched = version.task.config.alerts.class_objectives

    def order(row: ClassRow) -> tuple[bool, bool, float]:
        f1 = next(score for score in row.scores if score.name == "f1")
        return not row.alarm, row.name not in watched, f1.bounds[1] if f1.bounds else 1

    rows = [
        ClassRow(n, scores.bounded_class_scores(matrix, n, ()), matrix.support[n], alarms.get(n))
        for n in matrix.classes
    ]
    return sorted(rows, key=order)[:MAX_CLASSES]


def mistakes(
    matrix: Confusion, truth: str | None = None, predicted: str | None = None
) -> tuple[list[Mistake], int]:
    """The commonest, of all or with this true or predicted class, and how many others there are."""
    cells = [
        (t, p)
        for (t, p), weight in matrix.weights.items()
        if weight and t != p and truth in (None, t) and predicted in (None, p)
    ]
    if matrix.is_multilabel:
        return [], 0
    weights, rows = matrix.weights, heapq.nlargest(MAX_MISTAKES, cells, matrix.weights.__getitem__)
    found = [Mistake(t, p, weights[t, p], weights[t, p] / matrix.true[t]) for t, p in rows]
    return found, len(cells) - len(rows)


def heat_map(matrix: Confusion) -> dict[str, dict[str, HeatCell]]:
    """Rows by true class. It is empty unless every class fits, since a part would mislead."""
    if matrix.is_multilabel or len(matrix.classes) > MAX_MATRIX_CLASSES:
        return {}

    def cell(truth: str, predicted: str) -> HeatCell:
        weight = matrix.weights.get((truth, predicted), 0)
        share = weight / (matrix.true[truth] or 1)
        return HeatCell(weight, round(SHADES * share**0.6), truth == predicted)

    columns = [*matrix.classes, *[INVALID] * bool(matrix.invalid)]
    return {truth: {name: cell(truth, name) for name in columns} for truth in matrix.classes}


def excess(part: Confusion, whole: Confusion, only: str | None = None) -> Excess:
    """Of the pairs of every true class, or of `only`. Cases with tags are all of one kind."""
    names = [only] if only else [CASE] if whole.is_multilabel else list(part.support)
    made = expected = variance = 0.0
    heaviest = max((part.squares[c] / w if w else 0 for c, w in part.weights.items()), default=1)

    def usual(name: str) -> float:
        """The weight that a mistake on this class has, if any pair may become one."""
        return min(heaviest, WeightSums.plus(*whole.weight_sums[name][:2]).usual(1))

    for name in names:
        if part.true[name] and whole.true[name]:
            rate = 1 - whole.correct[name] / whole.true[name]
            made += part.true[name] - part.correct[name]
            expected += rate * part.true[name]
            variance += rate * (1 - rate) * part.true[name] * usual(name)
    # One more mistake's worth, or a single one where few are expected would stand out.
    bar = BEYOND_CHANCE * math.sqrt(max(0, variance)) + min(heaviest, whole.usual_weight)
    return Excess(made, expected, made - expected > bar)


def slices(version: ShownVersion, only: str | None = None) -> list[SliceRow]:
    """By extra mistakes, on all classes or on one. Macro-F1 would blame a slice for its mix."""
    rows = [
        _slice_row(version, name, value, part, only)
        for name, own in version.task.config.slices.items()
        for value, part in paced(version.summary.each_value(own.text, MAX_SLICE_VALUES))
        if only is None or part.support[only]
    ]
    return sorted(rows, key=lambda r: (not r.alarm, not r.excess.is_beyond_chance, -r.excess.extra))


def parents(version: ShownVersion, segment: NamedSegment) -> list[SliceRow]:
    return [_slice_row(version, *own, version.of_segment(own)) for own in segment.values.items()]


def _slice_row(
    version: ShownVersion, name: str, value: str, part: Confusion, only: str | None = None
) -> SliceRow:
    alarm = version.alarm_within(version.address.of_segment(name, value))
    return SliceRow(name, value, part, excess(part, version.confusion, only), alarm)


def slice_values_left_out(version: ShownVersion) -> int:
    paths = version.task.config.slices.values()
    return sum(max(0, version.summary.slice_values(p.text) - MAX_SLICE_VALUES) for p in paths)
