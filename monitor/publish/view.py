"""What every kind of output is made from: one task at one instant."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from monitor.config.schema import TaskConfig
from monitor.core.engine import Snapshot
from monitor.core.events import SECOND
from monitor.core.probabilities.assessment import Assessment, assess
from monitor.core.summary import Summary, summarise
from monitor.core.windows import ALL

CAUGHT_UP_WITHIN_US = 15 * SECOND


class RecentRejection(NamedTuple):
    """Where to find the event. Nothing of its content is kept, since the page is open to all."""

    time: int
    reason: str
    topic: str
    partition: int
    offset: int


@dataclass(frozen=True)
class Reading:
    """How reading from Kafka is going. Times are microseconds since the epoch."""

    broker_up: bool
    trouble: str | None  # why nothing can be read, in a sentence
    caught_up: bool
    progress: int | None
    checkpoint_time: int | None
    lag: dict[str, int] = field(default_factory=dict)  # by stream; empty until the broker answers
    lost_offsets: dict[str, int] = field(default_factory=dict)
    last_gap_time: int | None = None
    rejections: Sequence[RecentRejection] = ()  # newest first
    dead_letters: dict[str, int] = field(default_factory=dict)  # by outcome; empty if they are off


@dataclass(frozen=True)
class Share:
    """One worker's part in a cluster."""

    shards: int  # of the whole cluster
    withheld: str | None  # why the snapshot is empty, if it is
    stale: Sequence[int] = ()  # the shards without a recent report
    has_joined: bool = False
    awaits_upgrade: bool = False
    exports: bool = False  # it is the one whose /metrics has the scores
    running: Sequence[int] = ()
    rebuilding: Sequence[int] = ()
    input_partitions: int = 0
    forwarded: int = 0  # events, since the worker started
    applied: int = 0
    rebuild_s: float | None = None  # of the last shard that it took over


@dataclass(frozen=True)
class TaskView:
    """Scores are worked out on first use, by the thread that asks, never by the consumer."""

    name: str
    config: TaskConfig
    snapshot: Snapshot
    time: int
    reading: Reading | None = None  # None when the events came from files
    share: Share | None = None  # None outside a cluster

    @cached_property
    def windows(self) -> dict[str, dict[str, Summary]]:
        """By window name, then model."""
        snapshot = self.snapshot
        return {
            window.name: summarise(window.total, snapshot.models) for window in snapshot.windows
        }

    @cached_property
    def models(self) -> list[str]:
        """Busiest first: in the shortest window, then in the next, so new versions get a place."""
        by_span = sorted(self.config.windows, key=lambda window: window.us)
        windows = [self.windows[name] for name in (*(window.text for window in by_span), ALL)]

        def idleness(model: str) -> list[int]:
            return [-w[model].predictions - w[model].confusion.pairs for w in windows]

        return sorted(self.snapshot.models, key=idleness)

    def assessment(self, model: str) -> Assessment | None:
        """What the model's probabilities say, if it has any."""
        if model not in self._assessments and (tallies := self.snapshot.probabilities.get(model)):
            config = self.config
            self._assessments[model] = assess(
                tallies, config.positive_class, config.betas, config.estimates.min_pairs
            )
        return self._assessments.get(model)

    @cached_property
    def _assessments(self) -> dict[str, Assessment]:
        return {}

    def classes(self, model: str) -> list[str]:
        """The classes that the model has ever met, or that are configured, largest first.

        One order serves all windows, so that a cap does not make series come and go.
        """
        confusion = self.windows[ALL][model].confusion
        sizes = Counter(dict.fromkeys(self.config.classes or (), 0))
        sizes.update(confusion.support)
        sizes.update(confusion.predicted)
        positive = self.config.positive_class
        return sorted(sizes, key=lambda name: (name != positive, -sizes[name], name))
