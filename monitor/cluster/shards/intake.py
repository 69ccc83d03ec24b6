"""What a shard accepts from parcels: each event once, and progress only when all inputs have it."""

from collections.abc import Mapping, Sequence
from itertools import compress

from msgspec import Struct

from monitor.cluster.messages import Origin, Parcel
from monitor.core.events import (
    LONG_AGO,
    SEPARATOR,
    Batch,
    Event,
    Label,
    Prediction,
    Rejection,
    Stream,
)
from monitor.core.rules import Rules
from monitor.decode.decoder import MISSING


class IntakeState(Struct):
    # By topic id too, since a recreated topic starts its offsets again.
    applied: dict[str, dict[str, dict[int, int]]] = {}  # topic, id, partition: the next offset
    markers: dict[str, dict[int, int]] = {}  # topic, partition: its progress
    clocks: dict[str, dict[int, int]] = {}  # topic, partition: what its forwarder last said
    partitions: dict[str, int] = {}  # as the newest marker knew them
    newest_marker: int = LONG_AGO
    progress: int | None = None
    read_time: int = LONG_AGO  # of the newest parcel
    labels_from: int = LONG_AGO
    lost_offsets: dict[str, int] = {}  # by topic
    last_gap_time: int | None = None
    missed_at: int | None = None  # when parcels were found deleted, until the loss is known


class Intake:
    def __init__(self, state: IntakeState, topics: Mapping[Stream, str], rules: Rules) -> None:
        self._state = state
        self._topics = topics
        self._rules = rules
        self._predictions: Batch[Prediction] = Batch()
        self._labels: Batch[Label] = Batch()
        self.recreated: set[str] = set()  # topics, until the caller has told of them

    @property
    def size(self) -> int:
        """Of what `drain` would return."""
        return sum(len(b.events) + len(b.rejections) for b in (self._predictions, self._labels))

    def drain(self) -> tuple[Batch[Prediction], Batch[Label]]:
        batches = self._predictions, self._labels
        self._predictions, self._labels = Batch(), Batch()
        return batches

    def trusted_time(self, now: int) -> int:
        """The least of the clocks, so that one worker's cannot move the shard ahead."""
        clocks = [time for own in self._state.clocks.values() for time in own.values()]
        return min(now, min(clocks, default=LONG_AGO))

    def add(self, parcel: Parcel, now: int, tolerance_us: int) -> None:
        """A marker that is further than `tolerance_us` ahead of the clocks is not believed."""
        state, origin = self._state, parcel.origin
        self._note_clock(origin)
        repeated = self._follow_spans(origin, now)
        self._conform(origin, parcel.predictions)
        self._merge("predictions", parcel, parcel.predictions, repeated, self._predictions)
        self._merge("labels", parcel, parcel.labels, repeated, self._labels)
        state.read_time = max(state.read_time, origin.read_time)
        state.labels_from = max(state.labels_from, origin.labels_from)
        if origin.last_gap_time:
            state.last_gap_time = max(origin.last_gap_time, state.last_gap_time or LONG_AGO)
        if origin.progress is not None and origin.progress <= self.trusted_time(now) + tolerance_us:
            self._mark(origin, origin.progress)

    def note_loss(self, now: int) -> None:
        """Events of unknown date are missing, so silence before now implies nothing."""
        self._state.last_gap_time = now
        self._state.labels_from = max(self._state.labels_from, now)

    def note_missed_parcels(self, now: int) -> None:
        """The spans of those that follow will show whether they held anything."""
        if self._state.applied:
            self._state.missed_at = now
        else:
            self.note_loss(now)

    def _note_clock(self, origin: Origin) -> None:
        clocks = self._state.clocks
        for topic, count in origin.partitions.items():  # a recreated topic can have fewer
            clocks[topic] = {n: time for n, time in clocks.get(topic, {}).items() if n < count}
        for span in origin.spans:
            clocks[span.topic][span.partition] = origin.read_time

    def _follow_spans(self, origin: Origin, now: int) -> dict[str, dict[int, int]]:
        """By topic and partition, the offset before which this parcel repeats others."""
        state, repeated = self._state, dict[str, dict[int, int]]()
        for span in origin.spans:
            by_id = state.applied.setdefault(span.topic, {})
            if by_id and span.topic_id not in by_id:
                # The forwarder may not know: Kafka deletes a group's offsets with their topic.
                self.recreated.add(span.topic)
                state.last_gap_time = now
                if span.topic == self._topics["labels"]:
                    self.note_loss(now)
            applied = by_id.setdefault(span.topic_id, {})
            known = applied.get(span.partition, span.start)
            if span.start < known:
                repeated.setdefault(span.topic, {})[span.partition] = known
            elif lost := span.start - known:
                state.lost_offsets[span.topic] = state.lost_offsets.get(span.topic, 0) + lost
                state.last_gap_time = now
                if state.missed_at:  # otherwise the forwarder has found the gap, and dates it
                    self.note_loss(now)
            applied[span.partition] = max(known, span.end)
        return repeated

    def _mark(self, origin: Origin, progress: int) -> None:
        state = self._state
        for span in origin.spans:
            markers = state.markers.setdefault(span.topic, {})
            markers[span.partition] = max(progress, markers.get(span.partition, progress))
        if progress >= state.newest_marker:
            state.newest_marker, state.partitions = progress, origin.partitions
        least = min(
            state.markers.get(topic, {}).get(number, LONG_AGO)
            for topic, count in state.partitions.items()
            for number in range(count)
        )
        if least > (state.progress or LONG_AGO):
            state.progress = least
            if state.missed_at and least > state.missed_at:
                state.missed_at = None

    def _conform(self, origin: Origin, batch: Batch[Prediction]) -> None:
        """For events that were decoded before a change of the config."""
        paths = self._rules.slice_paths
        if origin.slice_paths != paths:
            for event in batch.events:
                given = dict(zip(origin.slice_paths, event.slices, strict=True))
                event.slices = tuple(given.get(path, path + SEPARATOR + MISSING) for path in paths)
        if origin.scores_source != self._rules.scores_source:
            batch.has_scores = False
            for event in batch.events:
                event.scored_classes, event.scores = "", b""

    def _merge(
        self,
        stream: Stream,
        parcel: Parcel,
        batch: Batch[Event],
        repeated: dict[str, dict[int, int]],
        into: Batch[Event],
    ) -> None:
        known = repeated.get(self._topics[stream], {})

        def are_new(items: Sequence[Event | Rejection]) -> list[bool]:
            return [item.offset >= known.get(item.partition, 0) for item in items]

        keep = are_new(batch.events) if known else [True] * len(batch.events)
        into.ids += compress(batch.ids, keep)
        into.events += compress(batch.events, keep)
        into.rejections += compress(batch.rejections, are_new(batch.rejections))
        into.invalid_scores += compress(batch.invalid_scores, are_new(batch.invalid_scores))
        into.has_scores |= batch.has_scores
        for partition, offsets in parcel.passed_over.get(stream, {}).items():
            into.passed_over += sum(offset >= known.get(partition, 0) for offset in offsets)
