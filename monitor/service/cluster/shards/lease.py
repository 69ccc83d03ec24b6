"""One worker's time as the owner of one shard: fence, rebuild, and then commit.

Everything that a shard writes goes through its transactional id. Taking that id fences the former
owner and ends its open transaction, so what is read afterwards is the whole of the shard's state.
"""

import logging
import socket
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

from confluent_kafka import TopicPartition

from monitor.clock import wall_time
from monitor.engine.storage import Changes
from monitor.outputs.rejections import RejectionLog
from monitor.service.cluster.journal import Chain, ChainReader
from monitor.service.cluster.kafka.checkpoint import Checkpoint
from monitor.service.cluster.kafka.clients import InternalRecord, Writer, read_ranges
from monitor.service.cluster.kafka.founding import Cluster
from monitor.service.cluster.shards.days import DayCopies
from monitor.service.cluster.shards.shard import Commit, Shard, ShardSpec, ShardState
from monitor.service.cluster.shards.storage import Copy, shard_prefix
from monitor.sources.kafka.client import Extent, Unavailable
from monitor.store.rocks import RocksStore

log = logging.getLogger(__name__)


class Replay(NamedTuple):
    """How far a shard's copy has been brought up to date, in offsets of the cases topic."""

    size: int
    done: int
    elapsed_s: float


def seconds_left(replays: Sequence[Replay | None]) -> float | None:
    """For all of a worker's replays. None stands for one that has yet to show its size."""
    if not (begun := [own for own in replays if own]):
        return None
    size = sum(own.size for own in begun) * len(replays) / len(begun)  # ids are spread evenly
    return (size - sum(own.done for own in begun)) / sum(own.done / own.elapsed_s for own in begun)


class Lease:
    def __init__(self, cluster: Cluster, number: int, store: RocksStore, days: DayCopies) -> None:
        self._cluster = cluster
        self._number = number
        self._store = store
        self._days = days
        self._prefix = shard_prefix(cluster.identity, number)
        self._copy = Copy(store, self._prefix)
        self.is_cancelled = False  # any thread may set it, to cut `open` short
        self.replay: Replay | None = None  # replaced whole, so other threads need no lock

    def open(self, rejections: RejectionLog) -> Self:
        """Takes as long as the rebuild. Raises Unavailable, also when cancelled."""
        cluster, began = self._cluster, time.monotonic()
        self._check_cancelled()
        self._writer = Writer(cluster.kafka, cluster.names.transactional_id(self._number))
        try:
            self.shard = self._rebuild(rejections)
        except Exception:
            self.close()
            raise
        self.committed_position: int = self.shard.state.position
        self.committed_at = time.monotonic()
        self.rebuild_s = self.committed_at - began
        return self

    def send(self, commit: Commit) -> None:
        """Blocks until Kafka has committed. If it raises, this lease is over."""
        names, number = self._cluster.names, self._number
        cases = Chain().add(commit.cases) if commit.cases else []
        last_offsets = self._writer.write(
            [
                *(InternalRecord(names.cases, number, None, frame) for _, frame in cases),
                *(InternalRecord(names.checkpoints, number, *own) for own in commit.checkpoint),
                *self._days.records(number, commit.days),
                *(InternalRecord(names.counts, number, *own) for own in commit.counts),
                *(InternalRecord(names.events, 0, None, message) for message in commit.ticks),
            ]
        )
        if cases:
            self.cases_end: int = last_offsets[names.cases] + 2  # past the transaction's marker
            self._copy.write(commit.cases, self.cases_end)
        self._days.write(number, commit.days, last_offsets[names.checkpoints] + 2)
        self.committed_position = self.shard.state.position
        self.committed_at = time.monotonic()

    def needed_from(self) -> list[TopicPartition]:
        """No owner of the shard will read the records before these offsets again."""
        names, number, cases = self._cluster.names, self._number, self.shard.state.replay_from
        return [
            TopicPartition(names.events, number, self.committed_position),
            TopicPartition(names.cases, number, self.cases_end if cases is None else cases),
        ]

    def close(self) -> None:
        self._writer.close()

    def _rebuild(self, rejections: RejectionLog) -> Shard:
        cluster, names, number = self._cluster, self._cluster.names, self._number
        self._writer.fence()
        extents = cluster.extents(names.checkpoints, names.cases)
        checkpoint, held = Checkpoint(cluster, number), extents[names.checkpoints]
        checkpoint.read_range(range(held.starts[number], held.ends[number]), self._check_cancelled)
        # If this commits, nobody has fenced us meanwhile, so the checkpoint and the end of the
        # cases belong together. Otherwise the disk would get a copy that only looks whole.
        self._writer.write([InternalRecord(names.checkpoints, number, b"owner", b"")])
        self._days.read_on({number: held.ends[number]}, self._check_cancelled)
        self.cases_end = extents[names.cases].ends[number]
        is_whole = self._replay(ShardState.load(checkpoint.map, self._prefix), extents[names.cases])
        stale_after_us = cluster.config.cluster.stale_after.us
        worker = f"{socket.gethostname()}:{cluster.config.http.listen.port}"
        spec = ShardSpec(
            number,
            cluster.shards,
            self._prefix,
            cluster.task,
            stale_after_us,
            worker,
            cluster.config.http.show_ids,
        )
        shard = Shard(spec, self._store, checkpoint.map, rejections)
        if not is_whole:
            self._note_lost_cases(shard, extents[names.cases].starts[number])
        return shard

    def _replay(self, state: ShardState, extent: Extent) -> bool:
        """Bring the copy on disk up to date. False if a needed part was deleted from the topic."""
        needed = self.cases_end if state.replay_from is None else state.replay_from
        start, position = extent.starts[self._number], self._copy.position
        is_whole = True
        if position is None or not max(needed, start) <= position <= self.cases_end:
            self._copy.drop()
            is_whole, position = start <= needed, max(needed, start)
        entries, offsets, began = ChainReader(), range(position, self.cases_end), time.monotonic()
        kafka, topic = self._cluster.kafka, self._cluster.names.cases
        ranges = {self._number: offsets}
        for _, offset, frame in read_ranges(kafka, topic, ranges, self._check_cancelled):
            if entry := entries.add(frame):
                self._copy.write(entry[0], offset + 1)
                self.replay = Replay(len(offsets), offset + 1 - position, time.monotonic() - began)
        self._copy.write(Changes(), self.cases_end)
        return is_whole

    def _note_lost_cases(self, shard: Shard, start: int) -> None:
        what, effect = "the ids of ended cases", "replays of those may count again"
        if any(period.offset < start for period in shard.state.periods):
            what, effect = "open cases", "those cases' labels will match nothing"
            shard.intake.note_loss(wall_time())
        log.warning(
            "Task %s, shard %d: records of %s that may have held %s were deleted. The counts are "
            "kept, but %s.",
            *(self._cluster.name, self._number, self._cluster.names.cases, what, effect),
        )
        shard.state.note_deleted_cases(start)

    def _check_cancelled(self) -> None:
        if self.is_cancelled:
            raise Unavailable("the shard has moved")
