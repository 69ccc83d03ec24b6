"""Reads a shard's partition of the checkpoints topic, and marks it with a new format.

A worker of an earlier format skips the messages that it cannot decode, so it must never run a shard
beside this release. Each shard gets its mark under its transactional id. That fences a worker which
was only frozen, and one that opens the shard later exits on the mark. So the counts are safe by the
marks alone, and waiting for the old workers to stop only spares those that still run.

Shard 0 is marked last, and its mark means that all are. A second mark does no harm, so any number
of workers may do this at once, and any may be killed.
"""

import contextlib
import logging
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import msgspec
from msgspec import Struct

from monitor.config.schema import Config
from monitor.service.cluster.journal import JournalReader, format_mark, marked_format
from monitor.service.cluster.kafka.clients import InternalRecord, Writer, decided_ends, read_ranges
from monitor.service.cluster.kafka.founding import FORMAT_VERSION, Cluster, check_format
from monitor.service.cluster.kafka.group import has_workers
from monitor.sources.kafka.client import Unavailable
from monitor.store.differences import CountedWith

log = logging.getLogger(__name__)

_REVISION = b"(revision)"  # a journal's reader, in any release, takes this for no part of a chain
MARKS_AT_ONCE = 16
PAUSE_S = 1.5  # on average, between two looks at the groups and after a failure
WAITING = (
    "Workers of an earlier release are still running, and cannot share the cluster with this one. "
    "This worker starts when the last of them has stopped."
)


class Revision(Struct):
    """The settings that a cluster last took up."""

    number: int  # of the changes of meaning that have been accepted
    settings: CountedWith

    def frame(self) -> tuple[bytes, bytes]:
        """With its key, by which compaction keeps the last."""
        return _REVISION, _REVISION + msgspec.json.encode(self)


class Checkpoint:
    """A shard's last commit, and the format that the shard is marked with, as far as was read.

    Only a reader that has fenced the shard's owner is sure of the very last commit.
    """

    def __init__(self, cluster: Cluster, shard: int) -> None:
        self.cluster = cluster
        self.format = cluster.founding_format
        self.revision: Revision | None = None  # only shard 0 has any
        self._revision_offset = -1
        self._shard = shard
        self._journal = JournalReader()
        self._position = 0

    @property
    def map(self) -> dict[bytes, bytes]:
        """Empty if the shard has never committed."""
        return self._journal.map

    @property
    def revision_id(self) -> str:
        """New with each revision, and after a reset."""
        return f"{self.cluster.identity}.{self._revision_offset}"

    def read(self) -> Self:
        """Reads on as far as is decided, so it does not wait for a dead owner's transaction."""
        cluster, shard = self.cluster, self._shard
        end = decided_ends(cluster.kafka, cluster.names.checkpoints, [shard])[shard]
        self.read_range(range(self._position, end), lambda: None)
        self._position = max(self._position, end)
        return self

    def read_range(self, offsets: range, check: Callable[[], None]) -> None:
        """Refuses a mark of a later format. `check` may raise to give up."""
        cluster, topic = self.cluster, self.cluster.names.checkpoints
        for _, offset, frame in read_ranges(cluster.kafka, topic, {self._shard: offsets}, check):
            if version := marked_format(frame):
                check_format(cluster.name, version)
                self.format = max(self.format, version)
            if frame.startswith(_REVISION):
                self.revision = msgspec.json.decode(frame[len(_REVISION) :], type=Revision)
                self._revision_offset = offset
            self._journal.add(frame)
            self._position = offset + 1


class Upgrade:
    """Brings all of a worker's tasks to this release's format, in short turns."""

    def __init__(self, config: Config, checkpoints: list[Checkpoint]) -> None:
        """`checkpoints` has shard 0's for each task."""
        self._config = config
        self._outdated = [each for each in checkpoints if each.format < FORMAT_VERSION]
        self._marked: set[tuple[str, int]] = set()  # by this worker: the task and the shard
        self._next = 0.0
        self.clusters = [each.cluster for each in checkpoints]
        self.waiting: str | None = None  # why, once it has had to

    def turn(self) -> bool:
        """True once the worker may join. After Unavailable it may turn again."""
        if self._outdated and time.monotonic() >= self._next:
            try:
                self._advance()
            except Unavailable:
                self._pause()
                raise
        return not self._outdated

    def _advance(self) -> None:
        # The groups first: members that were there before the mark are of the earlier release.
        is_in_use = has_workers(self._config, [each.cluster.names for each in self._outdated])
        self._outdated = [each for each in self._outdated if each.read().format < FORMAT_VERSION]
        if not self._outdated:
            log.info("The internal topics now have format %d.", FORMAT_VERSION)
        elif is_in_use:
            if not self.waiting:
                log.warning(WAITING)
            self.waiting = WAITING
            self._pause()
        else:
            with ThreadPoolExecutor(MARKS_AT_ONCE) as pool:
                marks = [pool.submit(self._mark, *shard) for shard in self._due()[:MARKS_AT_ONCE]]
            for mark in marks:
                mark.result()
            if not marks:  # all are written, and cannot be read yet
                self._pause()

    def _due(self) -> list[tuple[Cluster, int]]:
        unmarked = [
            (each.cluster, shard)
            for each in self._outdated
            for shard in range(each.cluster.shards)
            if (each.cluster.name, shard) not in self._marked
        ]
        return [(cluster, shard) for cluster, shard in unmarked if shard] or unmarked

    def _mark(self, cluster: Cluster, shard: int) -> None:
        mark = InternalRecord(cluster.names.checkpoints, shard, *format_mark(FORMAT_VERSION))
        writer = Writer(cluster.kafka, cluster.names.transactional_id(shard))
        with contextlib.closing(writer):
            writer.fence()
            writer.write([mark])
        self._marked.add((cluster.name, shard))

    def _pause(self) -> None:
        """At random, so that workers which have fenced each other do not do so again."""
        self._next = time.monotonic() + random.uniform(0, 2 * PAUSE_S)
