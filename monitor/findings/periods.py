"""Periods of whole days from the history, and one of them beside those before it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from monitor.drift.past import usual_range
from monitor.engine.days import Counted
from monitor.engine.events import split_model
from monitor.errors import TooLarge
from monitor.findings.view import StillReading, TaskView
from monitor.scores import periods
from monitor.scores.periods import Groups, Part
from monitor.scores.summary import Summary, Timing

PAST_PERIODS = 26  # that a period is judged by
LEAST_USUAL_PERIODS = 8
MOST_PERIODS = 60  # in a chart
MOST_VERSIONS = 20  # the busiest
_SOME_LABELS, _MANY_LABELS = 0.05, 0.25  # of those that are due
CLASSES = ""  # in place of a slice's name


@dataclass(frozen=True)
class DaySpan:
    """Some days in a row, with their counts."""

    task: TaskView
    days: range
    start: int
    end: int
    covered: tuple[int, int]  # the times between which the history has all of it
    counted: Counted

    @property
    def is_whole(self) -> bool:
        return self.covered == (self.start, self.end)

    @property
    def title(self) -> str:
        first, last = (date(1970, 1, 1) + timedelta(self.days[n]) for n in (0, -1))
        return f"{first:%a} {first}" + ("" if first == last else f" to {last:%a} {last}")

    def summary(self, model: str) -> Summary:
        return self.summaries.get(model) or Summary((), self.counted.dictionary, self.task.rules)

    def scored(self, model: str) -> Summary:
        """Corrected for the labels' delay, as a window is."""
        timing = Timing(self.task.late, model, (self.start, self.end))
        return Summary(self.summary(model).counts, self.counted.dictionary, self.task.rules, timing)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """Busiest first."""
        counts, dictionary = self.counted
        found = {model: Summary(own, dictionary, self.task.rules) for model, own in counts.items()}
        return dict(sorted(found.items(), key=lambda item: (-item[1].plain.pairs, item[0])))


class Timeline:
    """A task's history, as it stood at `at`. Raises StillReading."""

    def __init__(self, task: TaskView, at: int | None = None) -> None:
        if not task.archive or (task.reading and not task.reading.watermark):
            raise StillReading("The service has yet to read its topics to their ends. Try again.")
        self.task, self.reader = task, task.archive.open()
        read_until = (task.reading.watermark or 0) if task.reading else task.time
        ends = task.snapshot.windows[-1].end or 0, read_until - task.rules.settle_us
        self.end = max(0, min(ends))
        self.start = min(self.reader.whole_from, self.end)
        self._at = self.end if at is None else max(0, min(self.end, at - task.rules.settle_us))

    def current(self, length: int) -> range:
        """The period after the last that has ended. Whole weeks begin on a Monday."""
        today = self.reader.day_of(self._at)
        first = today - (today + 3) % 7 if length % 7 == 0 else today
        return range(first, first + length)

    def reaches(self, days: range) -> bool:
        return self.start < self.reader.edge(days.stop)

    def span(self, days: range, with_slices: bool = True) -> DaySpan:
        start, end = self.reader.edge(days.start), self.reader.edge(days.stop)
        covered = max(start, self.start), min(end, self.end)
        return DaySpan(self.task, days, start, end, covered, self.read(days, with_slices))

    def read(self, days: range, with_slices: bool) -> Counted:
        """A service's raises TooLarge, once it has read what one answer may take."""
        return self.reader.read(days, with_slices)


def earlier(days: range, periods: int = 1) -> range:
    return range(days.start - periods * len(days), days.stop - periods * len(days))


def usual(values: Iterable[float | None]) -> tuple[float, float] | None:
    """The range of a score, given its values in earlier periods."""
    known = np.array([own for own in values if own is not None])
    return usual_range(known, len(known)) if len(known) >= LEAST_USUAL_PERIODS else None


class ReviewedPeriod:
    """The last whole period, or the current one if the history does not reach back to any."""

    def __init__(self, timeline: Timeline, length: int) -> None:
        self.task, self.timeline, current = timeline.task, timeline, timeline.current(length)
        self.noun = {1: "day", 7: "week"}.get(length, "period")
        days = earlier(current) if timeline.reaches(earlier(current)) else current
        self.now, self.before = timeline.span(days), timeline.span(earlier(days))
        self.past = [self.before]  # newest first
        self.is_cut_short = False  # the history reaches further, but no more could be read
        try:
            while len(self.past) < MOST_PERIODS and timeline.reaches(earlier(self.past[-1].days)):
                days = earlier(self.past[-1].days)
                self.past.append(timeline.span(days, len(self.past) < PAST_PERIODS))
        except TooLarge:
            self.is_cut_short = True
        self.models = [model for model, own in self.now.summaries.items() if own.plain.total]

    @cached_property
    def versions(self) -> list["ReviewedVersion"]:
        return [ReviewedVersion(self, model) for model in self.models[:MOST_VERSIONS]]


class ReviewedVersion:
    """Where it had too few pairs, its model's busiest version stands in for it."""

    def __init__(self, period: ReviewedPeriod, model: str) -> None:
        self.period, self.model, self.config = period, model, period.task.config
        self.summary = period.now.scored(model)
        self.predecessor = self._in(period.before)
        self.past = [(span, span.scored(self._in(span))) for span in period.past]
        self.before = self.past[0][1]
        self.whole_past = [own for span, own in self.past[:PAST_PERIODS] if span.is_whole]

    def _in(self, span: DaySpan) -> str:
        if span.summary(self.model).plain.pairs >= self.config.alerts.min_pairs:
            return self.model
        name = split_model(self.model)[0]
        return next((own for own in span.summaries if split_model(own)[0] == name), self.model)

    @cached_property
    def unseen(self) -> float:
        """The share of its labels that have not come, if that could bias its scores."""
        task, unseen = self.period.task, self.summary.confusion.unseen
        if task.rules.implied_label is not None or not self.before.coverage:
            return unseen
        due, least = self.before.coverage, _MANY_LABELS
        if task.rules.corrects_for_delay:
            due *= task.late.completeness(self.model, self.period.now.start) or 1
        elif task.late.profile.depends_on_outcome:  # and `join.settle` may be too short for them
            least = _SOME_LABELS
        lacking = 1 - (self.summary.coverage or 0) / due if self.summary.predictions else 0
        return max(unseen, lacking if lacking > least else 0)

    @cached_property
    def groups(self) -> list[dict[str, Groups]]:
        """This period's and then the earlier ones', by CLASSES or a slice's name.

        A slice is left out of a period for which it was not counted throughout.
        """
        found = []
        for span, own in (self.period.now, self.summary), *self.past[:PAST_PERIODS]:
            matrix, dictionary = own.confusion, span.counted.dictionary
            by_path = periods.by_slice(own.counts, dictionary, self.config.is_weighted, matrix)
            found.append({CLASSES: periods.by_class(matrix)})
            for name, each in self.config.slices.items():
                if sum(own.slice_pairs(each.text).values()) == own.plain.pairs:
                    found[-1][name] = by_path.get(each.text, {})
        return found

    def series(self, division: str) -> list[Groups]:
        """This period's groups, and those of each earlier period that has any."""
        return [self.groups[0][division], *filter(None, (g.get(division) for g in self.groups[1:]))]

    @cached_property
    def parts(self) -> dict[str, list[Part]]:
        now, before = self.groups[:2]
        return {name: periods.parts(own, before.get(name, {})) for name, own in now.items()}

    def explains_accuracy(self, division: str) -> bool:
        is_of_tags = division == CLASSES and self.config.is_multilabel
        return bool(self.groups[1].get(division)) and not is_of_tags
