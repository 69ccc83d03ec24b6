"""Reads this worker's input partitions, and writes their events to the events topic.

A batch is written whole before the next is read, and after any failure reading starts again from
the group's offsets. So each shard gets each partition without holes, even from two forwarders.
An offset is committed only once every shard's batch has been written, so a new forwarder may
repeat events but never skips any.
"""

import contextlib
import time
from collections.abc import Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from monitor.clock import wall_time
from monitor.engine.events import STREAMS
from monitor.service.cluster.kafka.clients import InternalRecord, Writer
from monitor.service.cluster.kafka.founding import Cluster
from monitor.service.cluster.kafka.group import Membership
from monitor.service.cluster.messages import Origin, Span, route
from monitor.sources.kafka.client import Bounds, Extent, Partition, Unavailable
from monitor.sources.kafka.dead_letters import Outbox, letters_for
from monitor.sources.kafka.ingest import Ingest
from monitor.sources.kafka.reader import InputOffsets, Reader, TopicMark, decode_offsets
from monitor.sources.kafka.task_input import TaskBatch, TaskInput
from monitor.sources.kafka.watcher import Probe, Watcher
from monitor.sources.task_decoder import TaskDecoder

BATCH_WAIT_S = 0.2
COMMIT_INTERVAL_S = 1
Offsets = dict[Partition, tuple[int, str]]


class Forwarder:
    def __init__(self, cluster: Cluster, watcher: Watcher, outbox: Outbox | None) -> None:
        self._cluster = cluster
        self._watcher = watcher
        self._outbox = outbox
        self._rules = cluster.task.rules()
        self._topics = cluster.task.topics
        self._task = cluster.task.reading_slices(cluster.counted_slices)
        self._decoder = TaskDecoder(self._task, cluster.config.schema_registry)
        self._membership: Membership | None = None
        self._writer: Writer | None = None
        self._ingest: Ingest | None = None
        self._input: TaskInput | None = None  # the ingest loop's
        self._opened_at = 0
        self._probe: Probe | None = None  # the last that the reader has seen
        self._sent: tuple[bytes, int | None] | None = None  # the offsets and the watermark
        self._committed: object = None
        self._next_commit = 0.0
        self.partitions: frozenset[Partition] = frozenset()
        self.forwarded = 0

    @property
    def pause(self) -> str | None:
        return task.pause if (task := self._input) else self._decoder.pause

    def turn(self) -> None:
        cluster, probe = self._cluster, self._watcher.probe
        membership = self._membership = self._membership or Membership(
            cluster.config, cluster.names.inputs, set(self._topics.values())
        )
        membership.poll()
        if membership.partitions != self.partitions:
            self._stop_reading()
            self._decoder.give_up()
            self.partitions = membership.partitions
        if probe and probe.missing.keys() & self._topics.values():
            self._stop_reading()  # Kafka deletes a group's offsets with their topic
        elif probe and self.partitions and probe.extents.keys() >= set(self._topics.values()):
            self._ingest = self._ingest or self._open(membership, probe)
            self._opened_at = min(self._opened_at, wall_time())  # the clock may have been set back
            # An older probe could end before the offsets that another worker has just committed.
            if probe is not self._probe and probe.time > self._opened_at:
                self._probe = probe
                self._ingest.observe(self._narrowed(probe))
        if not self._ingest:
            _ = self._decoder.is_waiting  # raises if the registry refuses the credentials
            time.sleep(BATCH_WAIT_S)
            return
        if not self._outbox or self._outbox.wait_for_room(BATCH_WAIT_S):
            for task_batch in self._ingest.turn(BATCH_WAIT_S):
                self._forward(task_batch)
        if time.monotonic() >= self._next_commit:
            self._commit()

    def close(self) -> None:
        self._stop_reading()
        membership, self._membership, self.partitions = self._membership, None, frozenset()
        if membership:
            membership.leave()

    def _open(self, membership: Membership, probe: Probe) -> Ingest:
        cluster, offsets = self._cluster, membership.committed(self.partitions)
        mark = _input_offsets_of(
            offsets, cluster.start, cluster.identity, self._narrowed(probe).extents
        )
        self._opened_at = wall_time()
        config = cluster.config
        reader = Reader(config.kafka, cluster.task, msgspec.msgpack.encode(mark))
        own = replace(config, tasks={cluster.name: self._task})
        task = self._input = TaskInput(own, cluster.name, reader, self._decoder)
        # Each task has a forwarder of its own, and they all work at the same time.
        return Ingest(config.kafka, [task], Bounds().shared_by(len(config.tasks)))

    def _narrowed(self, probe: Probe) -> Probe:
        """As if the topics had our partitions alone."""

        def ours(topic: str, offsets: dict[int, int]) -> dict[int, int]:
            return {n: offset for n, offset in offsets.items() if (topic, n) in self.partitions}

        extents = {
            topic: Extent(extent.topic_id, ours(topic, extent.starts), ours(topic, extent.ends))
            for topic, extent in probe.extents.items()
            if topic in self._topics.values()
        }
        return probe._replace(extents=extents)

    def _forward(self, task_batch: TaskBatch) -> None:
        cluster, place, batches = (
            self._cluster,
            task_batch.place,
            (task_batch.predictions, task_batch.labels),
        )
        if self._probe is None or (place.offsets, place.watermark) == self._sent:
            return
        mark = place.mark
        origin = Origin(
            read_time=task_batch.read_time,
            spans=_spans(task_batch.starts, mark),
            watermark=place.watermark,
            partitions={t: len(self._probe.extents[t].ends) for t in self._topics.values()},
            labels_from=mark.labels_from,
            last_gap_time=mark.last_gap_time,
            scores_source=self._rules.scores_source,
            revision=cluster.revision,
            newest_stamp=mark.newest_stamp,
        )
        shard_batches = route(
            origin, task_batch.records, *batches, cluster.shards, self._rules.sample
        )
        self._writer = self._writer or Writer(cluster.kafka)
        self._writer.write(
            InternalRecord(cluster.names.events, n, None, message) for n, message in shard_batches
        )
        self._sent = place.offsets, place.watermark
        for stream, batch in zip(STREAMS, batches, strict=True):
            self.forwarded += batch.rows_read
            if self._outbox:
                topic, records = self._topics[stream], task_batch.records[stream]
                self._outbox.add(
                    letters_for(cluster.name, stream, topic, records, batch.rejections)
                )

    def _commit(self) -> None:
        """One that fails costs only some repeats, which the shards drop."""
        # Not while nothing is sent, or an outage would queue them up.
        if self._membership and self._sent and self._sent is not self._committed:
            self._committed, self._next_commit = self._sent, time.monotonic() + COMMIT_INTERVAL_S
            with contextlib.suppress(Unavailable):
                mark = decode_offsets(self._sent[0])
                self._membership.commit(_offsets_of(mark, self._cluster.identity))

    def _stop_reading(self) -> None:
        self._commit()
        for client in (self._ingest, self._writer):
            if client:
                client.close()
        self._ingest = self._input = self._writer = self._probe = self._sent = None


def _spans(before: dict[Partition, int], after: InputOffsets) -> list[Span]:
    return [
        Span(name, topic.topic_id or "", number, before[name, number], end)
        for name, topic in after.topics.items()
        for number, end in topic.positions.items()
    ]


class _Note(Struct):
    """Committed with each offset, to hold the other fields of `InputOffsets`."""

    cluster: str  # offsets from before a reset are not ours
    topic_id: str | None
    labels_from: int


def _offsets_of(mark: InputOffsets, identity: str) -> Offsets:
    """A gap that is not dated yet is left for the next reader to find again."""
    offsets: Offsets = {}
    for name, topic in mark.topics.items():
        note = msgspec.json.encode(_Note(identity, topic.topic_id, mark.labels_from)).decode()
        offsets |= {
            (name, number): (offset, note)
            for number, offset in topic.positions.items()
            if number not in topic.after_gap
        }
    return offsets


def _input_offsets_of(
    offsets: Offsets, start: InputOffsets, identity: str, extents: Mapping[str, Extent]
) -> InputOffsets:
    """For the partitions in `extents`. One with neither an offset nor a `start` is read whole."""
    mark = InputOffsets({name: TopicMark(extent.topic_id) for name, extent in extents.items()})
    for (name, number), (offset, text) in [*_offsets_of(start, identity).items(), *offsets.items()]:
        with contextlib.suppress(msgspec.DecodeError):
            note, extent = msgspec.json.decode(text, type=_Note), extents[name]
            if (note.cluster, note.topic_id) == (identity, extent.topic_id):
                mark.labels_from = max(mark.labels_from, note.labels_from)
                if number in extent.ends:
                    mark.topics[name].positions[number] = offset
    return mark
