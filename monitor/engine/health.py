"""Running totals of what became of a task's events. They are stored with the counts."""

from collections.abc import Callable
from functools import partial, reduce
from operator import or_

import numpy as np
from msgspec import Struct, field

from monitor.engine.activity import Activity
from monitor.engine.batch import Batch
from monitor.engine.events import BAD_VALUE, LONG_AGO, SECOND, STREAMS, Stream
from monitor.engine.rows import Delta

UNMATCHED_REASONS = ("no_prediction", "outside_horizon")
# How a cluster combines those fields of the shards' `Health` and `Activity` that are no counts.
NOT_SUMMED: dict[str, Callable[..., int]] = {"arrival_masks": partial(reduce, or_)}
NOT_SUMMED |= dict.fromkeys(["oldest_prediction", "oldest_event", "started", "first_arrival"], min)
NOT_SUMMED |= dict.fromkeys(["newest_event", "last_arrival"], max)
# Upper bounds of the label delay histogram. Counts are stored by position.
DELAY_BUCKETS_S = (1, 10, 60, 300, 1800, 3600, 21600, 86400, 259200, 604800, 2592000)
_DELAY_BOUNDS_US = np.array(DELAY_BUCKETS_S) * SECOND


def _per_stream() -> dict[str, int]:
    return dict.fromkeys(STREAMS, 0)


def _per_reason() -> dict[str, int]:
    return dict.fromkeys(UNMATCHED_REASONS, 0)


class Health(Struct):
    events: dict[str, int] = field(default_factory=_per_stream)
    passed_over: dict[str, int] = field(default_factory=_per_stream)
    duplicates: dict[str, int] = field(default_factory=_per_stream)
    corrections: dict[str, int] = field(default_factory=_per_stream)
    rejected: dict[str, dict[str, int]] = field(default_factory=lambda: {s: {} for s in STREAMS})
    newest_event: dict[str, int] = {}  # stream: event time
    oldest_prediction: int | None = None  # how far back the history reaches
    pending: int = 0  # predictions that wait for a label
    waiting: dict[str, int] = field(default_factory=_per_reason)  # labels that wait, by reason
    unmatched: dict[str, int] = field(default_factory=_per_reason)  # labels dropped so, by reason
    expired: int = 0
    implied: int = 0
    folded_slice_values: int = 0
    delay_counts: list[int] = field(default_factory=lambda: [0] * (len(DELAY_BUCKETS_S) + 1))
    delay_sum_s: float = 0.0
    invalid_scores: dict[str, int] = {}  # by reason
    invalid_values: int = 0
    excluded: dict[str, int] = field(default_factory=_per_stream)
    replaced: int = 0  # predictions for an id that had one of another time or class
    # Events of the batches in which some class was read from its position in a vector.
    by_position: dict[str, int] = field(default_factory=_per_stream)
    activity: Activity = field(default_factory=Activity)
    oldest_event: int | None = None  # unlike `oldest_prediction`, however stray its time is
    # Good events that are not excluded, but whose id is not in `join.sample`.
    unsampled: dict[str, int] = field(default_factory=_per_stream)

    def joined_share(self, stream: Stream) -> float:
        """Of the good events that are not excluded. It is what `join.sample` has come to."""
        usable = self.events[stream] - self.excluded[stream] - sum(self.rejected[stream].values())
        return 1 - self.unsampled[stream] / max(1, usable)

    def in_sample(self, stream: Stream, events: int) -> int:
        """Of so many that were read, to set them against what became of events in the join."""
        return round(events * self.joined_share(stream))

    def matching_nothing(self) -> dict[str, int]:
        """Labels that count for no prediction, whether still held or dropped, by reason."""
        return {reason: held + self.unmatched[reason] for reason, held in self.waiting.items()}

    def add_batch(self, stream: Stream, admitted: Batch) -> None:
        self.excluded[stream] += int(admitted.numbers.get("excluded", np.zeros(0)).sum())
        self.events[stream] += admitted.rows_read
        self.by_position[stream] += len(admitted) * admitted.by_position
        self.passed_over[stream] += admitted.passed_over
        for counts, faults in (
            (self.rejected[stream], admitted.rejections),
            (self.invalid_scores, admitted.invalid_scores),
        ):
            for fault in faults:
                counts[fault.reason] = counts.get(fault.reason, 0) + 1
        self.invalid_values += self.invalid_scores.pop(BAD_VALUE, 0)
        if admitted.ids:
            newest = int(admitted.times.max())
            self.newest_event[stream] = max(newest, self.newest_event.get(stream, newest))
            if newest > LONG_AGO:
                so_far = newest if self.oldest_event is None else self.oldest_event
                is_dated = admitted.times > LONG_AGO
                self.oldest_event = int(admitted.times.min(initial=so_far, where=is_dated))

    def add_delta(self, delta: Delta) -> None:
        self.pending += int(delta.pending.signs.sum())
        self.replaced += delta.notes.replaced
        self.expired += delta.notes.expired
        self.implied += delta.notes.implied
        for totals, counts in (
            (self.duplicates, delta.notes.duplicates),
            (self.corrections, delta.notes.corrections),
            (self.waiting, delta.notes.waiting),
            (self.unmatched, delta.notes.unmatched),
        ):
            for label, count in counts.items():
                totals[label] += count
        buckets = _DELAY_BOUNDS_US.searchsorted(delta.first_delays_us)
        for number, count in enumerate(np.bincount(buckets).tolist()):
            self.delay_counts[number] += count
        self.delay_sum_s += float(delta.first_delays_us.sum(dtype=np.float64)) / SECOND
