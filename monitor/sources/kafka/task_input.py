"""One task's records, between being fetched and being decoded.

A fetch can hold far more rows than a batch. The reader is moved only past the records that are
decoded, so whatever is dropped here is read again.
"""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from monitor.clock import wall_time
from monitor.config.schema import Config
from monitor.decode.records import Record
from monitor.engine.batch import Batch
from monitor.engine.events import STREAMS, Stream
from monitor.sources.kafka.client import Partition
from monitor.sources.kafka.clock_wait import ClockWait
from monitor.sources.kafka.reader import Place, Reader
from monitor.sources.kafka.watcher import Probe
from monitor.sources.task_decoder import TaskDecoder

_OFFSET = attrgetter("offset")


class TaskBatch(NamedTuple):
    """One task's part of a batch. It may hold nothing but a new place."""

    task: str
    predictions: Batch
    labels: Batch
    place: Place  # true once these events are counted
    read_time: int
    records: dict[Stream, Sequence[Record]]  # that they came from, as they were read
    starts: dict[Partition, int]  # the positions before these records


class _Run(NamedTuple):
    """What has been fetched from one partition."""

    records: list[Record]
    end: int  # the position after them, past any transaction markers


class TaskInput:
    def __init__(self, config: Config, name: str, reader: Reader, decoder: TaskDecoder) -> None:
        task = config.tasks[name]
        self.name = name
        self.reader = reader
        self.decoder = decoder
        self.needs_headers = bool(
            task.reads_headers or config.schema_registry or config.dead_letters
        )
        self.has_backlog = False
        self.denial: str | None = None  # of its consumers. It stands until one gets further
        self._topics = task.topics
        self._clock = ClockWait(task.join.max_future.us)
        self._runs: dict[Partition, _Run] = {}
        self._place = reader.place()  # the last that was handed on

    @property
    def can_read(self) -> bool:
        return not self.decoder.is_waiting and self.reader.is_reading

    @property
    def has_fetched(self) -> bool:
        return bool(self._runs)

    @property
    def pause(self) -> str | None:
        """Why records that are there cannot be taken. Any thread may ask."""
        return self.decoder.pause or self._clock.pause or self.denial

    def observe(self, probe: Probe) -> None:
        if self._clock.is_over(wall_time(), self.reader.newest_stamp):
            self.reader.stop()
        self.reader.observe(probe)

    def add_fetched(self, partition: Partition, records: list[Record], end: int) -> None:
        """The consumer may be reading for a task that is further back."""
        position = self.reader.position(partition)
        if position is not None and position < end:
            records = records[bisect_left(records, position, key=_OFFSET) :]
            self._clock.look_at(partition, records, wall_time())
            if not self._clock.holds(partition):
                self._runs[partition] = _Run(records, end)

    def drop_fetched(self) -> None:
        self._runs = {}
        self._clock.start_over()

    def unread_rows(self) -> float:
        return sum(count * self._rows_per_record(t) for t, count in self.reader.lag().items())

    def rows_between(self, other: "TaskInput") -> float:
        """In the partitions that both read."""
        if set(self.reader.topics).isdisjoint(other.reader.topics):
            return 0
        ours, theirs = self._fetched_up_to(), other._fetched_up_to()
        return sum(
            abs(ours[partition] - theirs[partition]) * self._rows_per_record(partition[0])
            for partition in ours.keys() & theirs.keys()
        )

    def take(self, max_rows: int, now: int) -> tuple[TaskBatch | None, int]:
        """Decode fetched records, up to about `max_rows`. Also returns what is left of that."""
        starts = self.reader.positions()
        batches = {stream: Batch() for stream in STREAMS}
        taken: dict[Stream, Sequence[Record]] = dict.fromkeys(STREAMS, ())
        for topic in dict.fromkeys(topic for topic, _ in self._runs):
            if max_rows <= 0:
                break
            offered = self._first_records(topic, max_rows)
            streams = [stream for stream in STREAMS if self._topics[stream] == topic]
            if (found := self._decode(offered, streams, now, max_rows)) is None:
                break
            decoded, records = found
            if self._hold_back(topic, self._clock.too_early(records, decoded.values(), now), now):
                break  # what is left of them is decoded in the next turn
            batches |= decoded
            taken |= dict.fromkeys(streams, records)
            self.reader.advance(topic, records, self._remove(topic, len(records)))
            max_rows -= max(len(records), sum(batch.rows_read for batch in decoded.values()))
        if (place := self.reader.place()) == self._place:
            return None, max_rows
        self._place = place
        task_batch = TaskBatch(
            self.name, batches["predictions"], batches["labels"], place, now, taken, starts
        )
        return task_batch, max_rows

    def _hold_back(self, topic: str, early: list[Record], now: int) -> bool:
        """Cuts each one's run off before it. False if none has to wait after all."""
        is_cut = False
        for record in early:
            run = self._runs[topic, record.partition].records
            at = bisect_left(run, record.offset, key=_OFFSET)
            if self._clock.hold(topic, run[at:], self.reader.ends(), now):
                self._runs[topic, record.partition], is_cut = _Run(run[:at], record.offset), True
        return is_cut

    def _first_records(self, topic: str, count: int) -> list[Record]:
        records: list[Record] = []
        for (name, _), run in self._runs.items():
            if name == topic:
                records += run.records[: count - len(records)]
        return records

    def _decode(
        self, records: Sequence[Record], streams: list[Stream], now: int, max_rows: int
    ) -> tuple[dict[Stream, Batch], Sequence[Record]] | None:
        """If both streams are on one topic, they must end at the same record."""
        batches: dict[Stream, Batch] = {}
        while records and (left := [stream for stream in streams if stream not in batches]):
            if (found := self.decoder.decode_some(records, left[0], now, max_rows)) is None:
                return None
            batch, used = found
            if used < len(records):
                records, batches = records[:used], {}
            batches[left[0]] = batch
        return batches, records

    def _remove(self, topic: str, count: int) -> dict[int, int]:
        """The topic's first records. Returns the positions after them."""
        positions = {}
        for partition in [partition for partition in self._runs if partition[0] == topic]:
            records, end = self._runs[partition]
            if count >= len(records):
                positions[partition[1]] = end
                del self._runs[partition]
            elif count:
                positions[partition[1]] = records[count - 1].offset + 1
                self._runs[partition] = _Run(records[count:], end)
            count = max(0, count - len(records))
        return positions

    def _fetched_up_to(self) -> dict[Partition, int]:
        return self.reader.positions() | {p: run.end for p, run in self._runs.items()}

    def _rows_per_record(self, topic: str) -> float:
        known = self.decoder.rows_per_record
        return max(known.get(s, 1) for s in STREAMS if self._topics[s] == topic)
