"""What a chart shows: scores over time. `static/charts.js` draws them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise
from statistics import median
from typing import NamedTuple, TypedDict

from monitor.engine.confusion import Confusion
from monitor.engine.counts import confusion
from monitor.engine.events import SECOND
from monitor.engine.sparse_counts import LazySum
from monitor.engine.ticks.status import Change
from monitor.engine.windows import ALL, PARTS, first_bucket
from monitor.findings import matrices
from monitor.findings.segments import NamedSegment
from monitor.findings.view import WHOLE_PERIOD
from monitor.findings.wording import score_title
from monitor.outputs.bounds import paced
from monitor.outputs.page.version import ShownVersion, each_once
from monitor.outputs.review import FigureJson, ReviewedJson
from monitor.scores import scores
from monitor.scores.scores import Score
from monitor.syntax.times import parse_time_us

MAX_STEPS = 30
MIN_STEPS = 6
PAIRS_FOR_A_STEP = 50
PAIRS_FOR_A_GAP = 10  # that the usual pace would have brought, before a pause is drawn as one
MAX_CLASS_STEPS = 6000  # classes times steps, which is what the time to score them goes by

Spell = tuple[int, int | None]  # when a fall began, and when it ended if it has


class ChartStep(NamedTuple):
    start: int
    end: int
    matrix: Confusion


class Series(TypedDict):
    title: str
    objective: float | None
    usual: tuple[float, float] | None
    points: list[tuple[float, float, float] | None]  # for each step the score, and its interval


class Chart(TypedDict):
    window: str | None  # None for the whole period of some files
    usual_window: str | None  # whose usual ranges the series have
    edges: list[float]  # of the steps, in seconds
    pairs: list[int]
    series: list[Series]
    is_corrected: bool  # for label delay, in any step
    alarms: list[tuple[float, float | None]]  # in seconds, oldest first. None overlaps another


def of_version(version: ShownVersion, segment: tuple[str, str] | None = None) -> Chart | None:
    """Of all its pairs, or of one segment's."""
    task, config = version.task, version.task.config

    def read(counts: LazySum) -> Confusion:
        if segment:
            return matrices.of_slice_value(task, counts, *segment)
        return matrices.of_all(task, counts)

    def is_shown(change: Change) -> bool:
        if change.segment and segment:
            return segment in NamedSegment.of(change.segment, config).values.items()
        return change.kind in ("quality", "slice")

    return _chart(
        version,
        read,
        lambda matrix: scores.bounded_headline_scores(matrix, config.betas),
        config.alerts.slice_objectives if segment else config.alerts.objectives,
        _spells(version, is_shown),
        has_usual=not segment,
    )


def of_class(version: ShownVersion, name: str) -> Chart | None:
    task, objectives = version.task, version.task.config.alerts.class_objectives.get(name, {})
    # With weights, an interval also goes by what the other classes' pairs weigh.
    read = matrices.of_all if task.config.is_weighted else partial(matrices.of_class, name=name)
    return _chart(
        version,
        partial(read, task),
        class_scores(version, name),
        {str(score): least for score, least in objectives.items()},
        _spells(version, lambda change: (change.kind, change.class_name) == ("quality", name)),
        only=name,
    )


def of_review(version: ReviewedJson) -> tuple[list[Score], Chart | None]:
    """The period's headline scores, and theirs in each whole period."""

    def row(figures: Sequence[FigureJson]) -> list[Score]:
        named = [
            (own, scores.headlines().get(own.name), own.subject.get("beta")) for own in figures
        ]
        return each_once(
            [
                Score(d, float(b) if b else None, f.value, f.bounds, f.usual)
                for f, d, b in named
                if d
            ]
        )

    now, steps = row(version.figures), [own for own in version.trend if own.complete]
    if not steps[1:]:
        return now, None
    columns = zip(now, *(row(own.scores) for own in steps), strict=True)
    return now, Chart(
        window=None,
        usual_window="the period" if now[0].usual else None,
        edges=[parse_time_us(t) / SECOND for t in (steps[0].start, *(own.end for own in steps))],
        pairs=[own.pairs for own in steps],
        series=[
            Series(
                title=score_title(own), objective=None, usual=own.usual, points=[*map(_point, past)]
            )
            for own, *past in columns
        ],
        is_corrected=False,
        alarms=[],
    )


def class_scores(version: ShownVersion, name: str) -> Callable[[Confusion], list[Score]]:
    """Recall comes first, since that is what a class's alarm goes by."""

    def of(matrix: Confusion) -> list[Score]:
        own = scores.bounded_class_scores(matrix, name, version.task.config.betas)
        return sorted(own, key=lambda score: score.name != "recall")

    return of


def _chart(
    version: ShownVersion,
    read: Callable[[LazySum], Confusion],
    score: Callable[[Confusion], Sequence[Score]],
    objectives: Mapping[str, float],
    spells: list[Spell],
    only: str | None = None,
    has_usual: bool = False,
) -> Chart | None:
    """Each step is scored on its own pairs. `only` is the class whose pairs to count."""
    window = _charted_window(version)
    steps = list(paced(_steps(version, window, read, spells))) if window else []
    if not any(step.matrix.cells for step in steps):
        return None
    rows = [each_once(score(step.matrix)) for step in paced(steps)]
    usual_window = _window_like(version, steps) if has_usual else None
    usual = version.task.usual(version.model, usual_window or ALL)
    return Chart(
        window=None if window == WHOLE_PERIOD else window,
        usual_window=usual_window,
        edges=[steps[0].start / SECOND, *(step.end / SECOND for step in steps)],
        pairs=[step.matrix.support[only] if only else step.matrix.pairs for step in steps],
        series=[
            Series(
                title=score_title(own[0]),
                objective=objectives.get(own[0].name),
                usual=usual.get((own[0].name, own[0].beta)),
                points=list(map(_point, own)),
            )
            for own in zip(*rows, strict=True)
        ],
        is_corrected=any(step.matrix.uncorrected for step in steps),
        alarms=[(began / SECOND, ended and ended / SECOND) for began, ended in spells],
    )


def _window_like(version: ShownVersion, steps: list[ChartStep]) -> str | None:
    """Of those with a usual range, the nearest to a step in length. A longer one varies less."""
    task = version.task
    step_us = median(step.end - step.start for step in steps)
    spans = {n: span for n, span in task.rules.windows_us.items() if task.usual(version.model, n)}
    return min(spans, key=lambda name: abs(math.log(spans[name] / step_us)), default=None)


def _point(score: Score) -> tuple[float, float, float] | None:
    if score.value is None or score.bounds is None:
        return None
    return round(score.value, 4), round(score.bounds[0], 4), round(score.bounds[1], 4)


def _spells(version: ShownVersion, is_shown: Callable[[Change], bool]) -> list[Spell]:
    """Of the alarms that are up, and of those that have cleared. Overlapping ones are joined."""
    status, raised = version.drift.status, dict[object, int]()
    up = [status.quality.change, *status.class_alarms.values()]
    up += status.segments.alarms if status.segments else ()
    found: list[Spell] = [(own.began_us, None) for own in up if own and is_shown(own)]
    for change in filter(is_shown, version.drift.history):
        subject = change.segment or change.class_name
        if change.raised:
            raised.setdefault(subject, change.began_us)
        elif subject in raised:
            found.append((raised.pop(subject), change.began_us))
    joined: list[Spell] = []
    for began, ended in sorted(found, key=lambda spell: spell[0]):
        if not joined or began > (joined[-1][1] or math.inf):
            joined.append((began, ended))
        elif last := joined[-1][1]:
            joined[-1] = joined[-1][0], ended and max(last, ended)
    return joined


def _charted_window(version: ShownVersion) -> str | None:
    """A service has no times for `all`. The shortest window with the most pairs stands in."""
    task = version.task
    if version.window.name != ALL:
        return version.window.name
    if task.period:
        return WHOLE_PERIOD
    names = (window.name for window in task.timed_windows)
    return max(
        names, key=lambda own: task.windows[own][version.model].confusion.pairs, default=None
    )


def _steps(
    version: ShownVersion, window: str, read: Callable[[LazySum], Confusion], spells: list[Spell]
) -> Iterator[ChartStep]:
    """From the first bucket on. No step straddles the edge of a gap or of an alarm."""
    task, own, now = version.task, version.task.snapshot.counts[version.model], version.window.end
    spans_us = {WHOLE_PERIOD: PARTS * task.period.bucket_us} if task.period else {}
    span_us = (task.rules.windows_us | spans_us)[window]
    whole = read(own.totals[window])
    if now is None or not whole.cells:
        return
    end = first_bucket(now, span_us) + PARTS + 1
    buckets = {n: counts for n, counts in own.buckets[window].items() if 0 < end - n <= PARTS + 1}
    first, pairs = min(buckets), whole.pairs or whole.support.total()
    affordable = min(pairs // PAIRS_FOR_A_STEP, MAX_CLASS_STEPS // len(whole.classes or [0]))
    size = math.ceil((end - 1 - first) / max(MIN_STEPS, min(MAX_STEPS, affordable))) or 1
    # Edges are multiples of the size, so that steps stay put while the window slides.
    cuts = {n for n in range(first + size // 2 + 1, end) if n % size == 0}
    cuts |= {round(time * PARTS / span_us) for spell in spells for time in spell if time}
    filled = sorted(n for n, counts in buckets.items() if any(map(confusion.LAYOUT.of, counts)))
    for before, after in pairwise([first - 1, *filled, end]):
        if (after - before - 1) * pairs / len(filled) >= PAIRS_FOR_A_GAP:
            cuts = {n for n in cuts if not before < n < after} | {before + 1, after}
    # The bucket that is still filling makes a step alone only after a gap.
    last = end - 1 if end - 2 in filled or end - 1 not in filled else end
    for start, stop in pairwise([first, *sorted(n for n in cuts if first < n < last), end]):
        counts = tuple(chain.from_iterable(buckets.get(n, ()) for n in range(start, stop)))
        start_us, stop_us = start * span_us // PARTS, stop * span_us // PARTS
        matrix = read(counts)
        if task.late.may_correct:
            own_step = version.summary.of(counts, (start_us, stop_us))
            is_whole = matrix.cells == own_step.cells
            matrix = own_step.confusion if is_whole else own_step.corrected(matrix)
        yield ChartStep(start_us, min(stop_us, max(now, start_us + SECOND)), matrix)
