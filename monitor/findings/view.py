"""What every kind of output is made from: one task at one instant."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

from monitor.config.task import TaskConfig
from monitor.engine.counts import probabilities
from monitor.engine.days import DayReader
from monitor.engine.events import INVALID, LONG_AGO, SECOND
from monitor.engine.lookup import HeldCase
from monitor.engine.mistakes import Mistakes
from monitor.engine.rules import Rules
from monitor.engine.snapshot import Snapshot, WindowStatus
from monitor.engine.sparse_counts import LazySum
from monitor.engine.ticks.status import Change, UsualRanges
from monitor.engine.windows import ALL, PARTS
from monitor.findings.families import Family
from monitor.findings.finding import Finding
from monitor.findings.wording import duration, moment
from monitor.scores.assessment import Assessment, assess
from monitor.scores.comparison import Comparison, VersionCounts, baseline_of, compare
from monitor.scores.costs import cost_per_case
from monitor.scores.estimates import History, due_share
from monitor.scores.fairness import Gap, gaps
from monitor.scores.late_labels import LateLabels
from monitor.scores.once import once
from monitor.scores.projection import Projection
from monitor.scores.scores import Score, bounded_headline_scores
from monitor.scores.summary import Summary, Timing
from monitor.scores.thresholds import CostCurve, NoAdvice, cost_curve

CAUGHT_UP_WITHIN_US = 15 * SECOND
WHOLE_PERIOD = "period"  # buckets over all that files hold. It is no window
_Shared = TypeVar("_Shared")


class RecentRejection(NamedTuple):
    """Where to find the event. Nothing of its content is kept, since the page is open to all."""

    time: int
    reason: str
    topic: str
    partition: int
    offset: int


class Elsewhere(NamedTuple):
    """Another worker of the cluster holds the id."""

    shard: int
    worker: str | None  # its host and port, if that is known

    @property
    def why(self) -> str:
        ask = f"Ask the worker {self.worker}." if self.worker else "It is not yet known which does."
        return f"This id belongs to shard {self.shard}, which this worker is not running. {ask}"


class Ids(NamedTuple):
    """How a view reaches single cases. Any thread may ask, and none waits for the consumer."""

    mistakes: Callable[[], Sequence[Mistakes]]  # the parts of the sample
    look_up: Callable[[bytes], HeldCase | Elsewhere | None]
    note: str | None = None  # if the sample is of only some of the ids


class Archive(NamedTuple):
    """How a view reaches the history. Any thread may ask, and none waits for the consumer."""

    open: Callable[[], DayReader]  # raises StillReading
    note: Callable[[int, bytes, bytes], None] | None = None  # as `TaskRunner.note`


class StillReading(Exception):
    """The service has yet to read from Kafka what the history needs."""


class Bucket(NamedTuple):
    """One model version's counts in a sixtieth of a window."""

    number: int  # counted from 1970
    start: int
    end: int
    counts: LazySum


class FilePeriod(NamedTuple):
    """From the first event in the files to the last that was counted."""

    start: int
    end: int
    bucket_us: int  # of the counts that are kept under `WHOLE_PERIOD`


@dataclass(frozen=True)
class Reading:
    """How reading from Kafka is going. Times are microseconds since the epoch."""

    broker_up: bool
    problem: str | None  # why nothing can be read, in a sentence
    caught_up: bool
    watermark: int | None
    checkpoint_time: int | None
    lag: dict[str, int] = field(default_factory=dict)  # by stream; empty until the broker answers
    lost_offsets: dict[str, int] = field(default_factory=dict)
    last_gap_time: int | None = None
    rejections: Sequence[RecentRejection] = ()  # newest first
    dead_letters: dict[str, int] = field(default_factory=dict)  # by outcome; empty if they are off
    changed_at: int | None = None  # events read before this were counted under other settings


class LastSum(NamedTuple):
    """A cluster has no current sum, and the view's snapshot is the last whole one."""

    time: int
    rebuilt_at: int | None  # when the shards that are being rebuilt should be open, if known


@dataclass(frozen=True)
class Serving:
    """How a view may be served. The defaults suit a process that does all of a task's counting."""

    withheld: str | None = None  # why there are no current counts, if there are none
    exports: bool = True  # False if another process has the task's counts in its /metrics
    families: Sequence[Family] = ()  # further classifier_monitor_* metrics
    note: str | None = None  # for the page
    recount: str | None = None  # how a recount is going, if one is under way
    why_unready: str | None = None
    is_ready_while_behind: bool = False
    valid_until: int | None = None  # after this time the view is not served
    last_sum: LastSum | None = None  # for the page and the API. It never reaches /metrics

    @property
    def why_empty(self) -> str | None:
        return None if self.last_sum else self.withheld


@dataclass(frozen=True)
class TaskView:
    """Scores are worked out on first use, by the thread that asks, never by the consumer."""

    name: str
    config: TaskConfig
    snapshot: Snapshot
    time: int
    reading: Reading | None = None  # None when the events came from files
    serving: Serving = field(default_factory=Serving)
    ids: Ids | None = None  # None without `http.show_ids`
    # What only the source of the events can tell, such as a file's quirks. They are of the task
    # as a whole, and the judgement takes them in beside those of the checks.
    source_findings: Sequence[Finding] = ()
    period: FilePeriod | None = None  # only of dated files
    archive: Archive | None = None
    is_for_later: bool = False  # its findings are kept, so they say neither "ago" nor "now"

    @once
    def shared(self, kind: Callable[["TaskView"], _Shared]) -> _Shared:
        """For what later layers work out from it once."""
        return kind(self)

    @cached_property
    def rules(self) -> Rules:
        return self.config.rules()

    @cached_property
    def late(self) -> LateLabels:
        read_until = (self.reading and self.reading.watermark) or self.time
        audited = self.config.labels.least_rate
        return LateLabels(self.snapshot, self.rules, self.time, read_until, audited)

    @cached_property
    def windows(self) -> dict[str, dict[str, Summary]]:
        """By window name, then model."""
        counts, dictionary = self.snapshot.counts.items(), self.snapshot.dictionary
        return {
            window.name: {
                model: Summary(
                    own.totals[window.name],
                    dictionary,
                    self.rules,
                    Timing(self.late, model, (self.bucket_start(window), None)),
                )
                for model, own in counts
            }
            for window in self.snapshot.windows
        }

    @property
    def is_caught_up(self) -> bool:
        return self.reading is None or self.reading.caught_up

    @property
    def event_period(self) -> tuple[int, int] | None:
        """From the first event to the last. None if none has a time."""
        if self.period:
            return self.period.start, self.period.end
        health = self.snapshot.health
        starts = (health.oldest_event, health.oldest_prediction)  # older states lack the first
        start = min((time for time in starts if time is not None), default=LONG_AGO)
        end = min(self.time, max(health.newest_event.values(), default=LONG_AGO))
        return (start, end) if LONG_AGO < start <= end else None

    def when(self, time: int) -> str:
        if self.is_for_later:
            return moment(time, 0)
        if self.reading is None:  # a file is read long after it was written
            return moment(time, self.time)
        seconds = max(0, self.time - time) / SECOND
        rounded = round(seconds) if seconds < 90 else round(seconds / 60) * 60
        return f"{moment(time, self.time)} ({duration(rounded)} ago)"

    def found_at(self, change: Change) -> int:
        return min(change.found_us(self.rules), self.time)

    def shares(self, summary: Summary) -> Iterator[tuple[str, float | None]]:
        """Those of a summary that the config allows to be above 0, each with its title."""
        if self.config.join.implied_label is not None or self.snapshot.health.implied:
            yield "Implied labels", summary.implied_share
        if self.config.predictions.exclude:
            yield "Excluded predictions", summary.excluded_share
        if self.config.counts_invalid or summary.invalid_share:
            yield "Invalid answers", summary.invalid_share

    @cached_property
    def timed_windows(self) -> list[WindowStatus]:
        """All but `all`, shortest first."""
        windows = [window for window in self.snapshot.windows if window.first_bucket is not None]
        return sorted(windows, key=lambda window: self.rules.windows_us[window.name])

    def usual(self, model: str, window: str) -> UsualRanges:
        """The ranges that the window's headline scores keep to. `all` has none."""
        return self.snapshot.drift[model].usual.get(self.rules.windows_us.get(window, 0), {})

    def headline(self, model: str, window: str) -> list[Score]:
        """Each with its interval and its usual range."""
        scores = bounded_headline_scores(self.windows[window][model].confusion, self.config.betas)
        usual = self.usual(model, window)
        return [own._replace(usual=usual.get((own.name, own.beta))) for own in scores]

    def bucket_start(self, window: WindowStatus, position: int = 0) -> int | None:
        """Of the window's oldest bucket, or of a later one. `all` has none."""
        if window.first_bucket is None:
            return None
        return self.edge(window, window.first_bucket + position)

    def start_of(self, window: str) -> int | None:
        return next(self.bucket_start(own) for own in self.snapshot.windows if own.name == window)

    def edge(self, window: WindowStatus, number: int) -> int:
        """The time at which the bucket with this number starts."""
        return -(-number * self.rules.windows_us[window.name] // PARTS)

    def buckets(self, window: WindowStatus, model: str) -> list[Bucket]:
        """Those that hold anything, oldest first. `all` has none."""
        if (first := window.first_bucket) is None:
            return []
        return [
            Bucket(number, self.edge(window, number), self.edge(window, number + 1), counts)
            for number, counts in sorted(self.snapshot.counts[model].buckets[window.name].items())
            if first <= number <= first + PARTS
        ]

    def history(self, window: WindowStatus, model: str, periods: int) -> list[Summary]:
        """The window cut into equal runs of buckets, oldest first. `all` has none."""
        if (first := window.first_bucket) is None:
            return []
        lazy_sums: list[LazySum] = [()] * periods
        for bucket in self.buckets(window, model):
            # The bucket that is still filling shares the last run, which so is never thin.
            lazy_sums[min(periods - 1, (bucket.number - first) * periods // PARTS)] += bucket.counts
        edges = [
            *(self.bucket_start(window, -(-n * PARTS // periods)) for n in range(periods)),
            None,
        ]
        steps = zip(lazy_sums, pairwise(edges), strict=True)
        return [self.windows[window.name][model].of(*step) for step in steps]

    @cached_property
    def models(self) -> list[str]:
        """Busiest first: in the shortest window, then in the next, so new versions get a place."""
        by_span = sorted(self.config.windows, key=lambda window: window.us)
        windows = [self.windows[name] for name in (*(window.text for window in by_span), ALL)]

        def idleness(model: str) -> list[int]:
            return [-w[model].predictions - w[model].plain.pairs for w in windows]

        return sorted(self.snapshot.models, key=idleness)

    @once
    def assessment(self, model: str, only: str | None = None) -> Assessment | None:
        """What the model's probabilities say, if it has any, in every window or in `only` one."""
        own = self.snapshot.counts.get(model)
        if not own or not own.numbering.scored:
            return None
        config, windows = self.config, self.snapshot.windows
        histograms = probabilities.read(own.totals, own.numbering, config.is_weighted)
        starts = {w.name: self.bucket_start(w) for w in windows if only in (None, w.name)}
        settings = config.positive_class, config.betas, config.estimates.min_pairs
        summaries = {name: self.windows[name][model] for name in starts}
        return assess(histograms, self._history(model), starts, summaries, *settings)

    def _history(self, model: str) -> History:
        ever, rules = self.windows[ALL][model], self.rules
        if rules.time_basis == "prediction":
            wait_us = 0  # only what has settled is counted
        elif rules.implied_label is not None:
            wait_us = rules.horizon_us + rules.grace_us
        else:
            summaries = [ever, *(self.windows[w.name][model] for w in self.timed_windows[-1:])]
            share = due_share(ever.plain)
            wait_us = round(max(own.delay_s(share) or 0 for own in summaries) * SECOND)
        return History(
            {
                span: {n: probabilities.of_pairs(counts) for n, counts in buckets.items()}
                for span, buckets in self.snapshot.counts[model].history.items()
            },
            self.snapshot.windows[-1].end or self.time,
            wait_us,
            ever.plain,
        )

    def cost(self, model: str, window: str) -> Score:
        return cost_per_case(self.windows[window][model].confusion, self.config.costs)

    def cost_curve(self, model: str, window: str) -> CostCurve | NoAdvice | None:
        """None unless the task has costs, probabilities, `positive_class` and one other class."""
        costs, summary = self.config.costs, self.windows[window][model]
        assessment = self.assessment(model) if costs else None
        if not assessment or not (ranking := assessment.windows[window].ranking):
            return None
        named = {*summary.plain.classes, *costs, *(name for row in costs.values() for name in row)}
        positive = assessment.positive_class or ""
        if len(others := named - {positive, INVALID}) != 1 or not summary.plain.total:
            return None
        alerts, pairs = self.config.alerts, assessment.windows[window].pairs
        rarest = min(summary.plain.support.get(name, 0) for name in (*others, positive))
        scored_share = min(1, pairs / summary.plain.pairs)
        if pairs < alerts.min_pairs or rarest * scored_share < alerts.min_class_support:
            return "too few"
        return cost_curve(summary, ranking, (others.pop(), positive), costs)

    def gaps(self, model: str, window: str) -> dict[str, list[Gap]]:
        """By slice, of those in `fairness`."""
        config, summary = self.config, self.windows[window][model]
        return {
            name: gaps(summary.slices(config.slices[name].text), config.positive_class or "")
            for name in config.fairness
        }

    def completeness(self, model: str, window: str) -> float | None:
        """Of the labels for the predictions of a window that ends now, the share that is due."""
        span_us = self.rules.windows_us.get(window)
        return self.late.completeness(model, span_us and self.time - span_us)

    @once
    def projection(self, model: str, window: str) -> Projection | None:
        """What the predictions of a window of that length, ending now, will score."""
        return self.late.projection(
            model, window, self.windows[ALL][model].plain, self.config.betas
        )

    def baseline_of(self, model: str) -> str | None:
        version = self.config.compare.baseline
        return version and baseline_of(model, version, self.snapshot.counts)

    @once
    def comparison(self, model: str, window: str) -> Comparison | None:
        """None for the baseline itself, or if there is none."""
        if not (baseline := self.baseline_of(model)):
            return None
        own, other = (self._version_counts(each, window) for each in (model, baseline))
        slices = {name: each.text for name, each in self.config.slices.items()}
        return compare(own, other, self.config.betas, slices)

    def _version_counts(self, model: str, window: str) -> VersionCounts:
        spans = self.rules.windows_us
        buckets = [
            (self.bucket_start(own) or 0, {b.start: b.counts for b in self.buckets(own, model)})
            for own in self.timed_windows
            if window == ALL or spans[own.name] <= spans[window]
        ]
        return VersionCounts(model, self.windows[window][model], self.windows[ALL][model], buckets)

    def classes(self, model: str) -> list[str]:
        """The classes that the model has ever met, or that are configured, largest first.

        One order serves all windows, so that a cap does not make series come and go.
        """
        confusion = self.windows[ALL][model].plain
        positive, watched = self.config.positive_class, self.config.alerts.class_objectives

        def order(name: str) -> tuple[bool, bool, float, str]:
            size = confusion.true[name] + confusion.predicted[name]
            return name != positive, name not in watched, -size, name

        return sorted({*(self.config.classes or ()), *watched, *confusion.classes}, key=order)
