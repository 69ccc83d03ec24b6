"""A cluster's history. Each shard commits its days to the checkpoints topic, under their own keys.

A worker's disk has a copy for every shard, with the offset that it reaches. An owner keeps its
shards' copies current. The others are read on only when somebody asks for the history.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from monitor.engine.days import Calendar, DayReader
from monitor.engine.storage import Changes
from monitor.findings.view import StillReading
from monitor.service.cluster.journal import FRAME_BYTES, Chain, ChainReader
from monitor.service.cluster.kafka.clients import InternalRecord, decided_ends, read_ranges
from monitor.service.cluster.kafka.founding import Cluster
from monitor.service.cluster.shards import keys
from monitor.service.cluster.shards.storage import Copy, shard_prefix
from monitor.sources.kafka.client import Unavailable
from monitor.store.rocks import RocksStore

READING_S = 10  # for one request. The next goes on from there
WRITE_BYTES = 16 << 20  # less than this is written at once, so that no reader sees half a commit
_MARK = b"(daily counts)"  # a journal's reader takes such a frame for no part of its chain


class DayCopies:
    def __init__(self, cluster: Cluster, store: RocksStore) -> None:
        self._cluster = cluster
        self._store = store
        shards = range(cluster.shards)
        self._prefixes = [shard_prefix(cluster.identity, n) + keys.DAYS for n in shards]
        self._copies = [Copy(store, prefix) for prefix in self._prefixes]
        self._writing = threading.Lock()

    def records(self, shard: int, changes: Changes) -> Iterator[InternalRecord]:
        """Call it before `write`. A large value has several frames, and one that shrinks fewer."""
        topic, before = self._cluster.names.checkpoints, self._store.get_many(list(changes))
        for (key, value), old in zip(changes.items(), before, strict=True):
            frames = [] if value is None else Chain().add({key: value})
            for place, frame in frames:
                yield InternalRecord(topic, shard, key + b"/" + place, _MARK + frame)
            for number in range(len(frames), (len(old or b"") + 2 * len(key)) // FRAME_BYTES + 1):
                yield InternalRecord(topic, shard, key + b"/%d" % number, None)

    def write(self, shard: int, changes: Changes, position: int) -> None:
        """All that has changed before that offset, unless the copy has got further."""
        with self._writing:
            if (self._copies[shard].position or 0) < position:
                self._copies[shard].write(changes, position)

    def read_on(self, ends: Mapping[int, int], check: Callable[[], None]) -> None:
        """Brings these shards' copies up to these offsets. `check` may raise to give up."""
        kafka, topic = self._cluster.kafka, self._cluster.names.checkpoints
        starts = self._cluster.extents(topic)[topic].starts
        ranges = {n: range(max(self._copies[n].position or 0, starts[n]), ends[n]) for n in ends}
        entries, size = defaultdict[int, ChainReader](ChainReader), 0
        changes, reached = defaultdict[int, Changes](Changes), dict[int, int]()

        def write() -> None:
            for shard, position in reached.items():
                self.write(shard, changes.pop(shard, {}), position)

        try:
            for shard, offset, frame in read_ranges(kafka, topic, ranges, check):
                if frame.startswith(_MARK):
                    size += len(frame)
                    if not (entry := entries[shard].add(frame.removeprefix(_MARK))):
                        continue
                    changes[shard] |= entry[0]
                reached[shard] = offset + 1
                if size > WRITE_BYTES:
                    write()
                    size = 0
            reached = dict(ends)
        finally:
            write()

    def open(self) -> DayReader:
        cluster, store, deadline = self._cluster, self._store, time.monotonic() + READING_S

        def check() -> None:
            if time.monotonic() > deadline:
                raise Unavailable("there is more of it")

        try:
            shards = range(cluster.shards)
            self.read_on(decided_ends(cluster.kafka, cluster.names.checkpoints, shards), check)
        except Unavailable as error:
            why = f"This worker has yet to read the history from Kafka ({error}). Try again."
            raise StillReading(why) from None
        for prefix in self._prefixes:  # deletions are not read
            if calendar := Calendar.load(store, prefix):
                store.write(calendar.expired(store, prefix))
        return DayReader(cluster.task.rules(), store, self._prefixes)
