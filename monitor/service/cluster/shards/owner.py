"""Runs the shards that are placed with this worker."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec
from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient

from monitor.clock import steady_time, wall_time
from monitor.engine.events import SECOND
from monitor.outputs.rejections import RejectionLog
from monitor.service.cluster.kafka.clients import TIMEOUT_S, OutOfRange, Tail, code_of
from monitor.service.cluster.kafka.founding import Cluster
from monitor.service.cluster.shards.days import DayCopies
from monitor.service.cluster.shards.lease import Lease, seconds_left
from monitor.service.cluster.shards.placement import Placement
from monitor.service.cluster.shards.shard import Shard
from monitor.service.cluster.shards.storage import Copy, shard_prefix
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.confluent import client_settings
from monitor.store.rocks import RocksStore

log = logging.getLogger(__name__)

POLL_S = 0.05
COMMIT_EVENTS = 10_000  # of one shard
MAX_WAITING_EVENTS = 100_000  # of all
COMMIT_INTERVAL_S = 2  # while a shard's watermark stands still. Otherwise it is every second
REBUILDS_AT_ONCE = 4
RETRY_S = 2  # also the time in which a fenced worker learns that the shard is no longer its own
KEEP_COPY_S = 3600
TRIM_INTERVAL_S = 60


class Owner:
    def __init__(self, cluster: Cluster, store: RocksStore) -> None:
        self._cluster = cluster
        self._store = store
        self.days = DayCopies(cluster, store)
        self._rejections = RejectionLog(cluster.name, cluster.task)
        self._trimming: tuple[Any, list[Future[Any]]] = None, []  # a request ends with its client
        self._next_trim = time.monotonic() + TRIM_INTERVAL_S
        self._rebuilders = ThreadPoolExecutor(REBUILDS_AT_ONCE)
        self._senders = ThreadPoolExecutor(cluster.shards)  # so that no commit waits for another
        self.placement = Placement(cluster, store)
        self._tail: Tail | None = None
        self._leases: dict[int, Lease] = {}
        self._rebuilds: dict[int, tuple[Lease, Future[Lease]]] = {}
        self._retry_at: dict[int, float] = {}
        self._last_owned = dict.fromkeys(range(cluster.shards), time.monotonic())
        # Each is replaced whole, so other threads need no lock.
        self.running: Mapping[int, Shard] = {}
        self.applied = 0
        self.rebuild_s: float | None = None
        self.problem: str | None = None

    def turn(self) -> None:
        left_s = seconds_left([lease.replay for lease, _ in self._rebuilds.values()])
        rebuilt_at = None if left_s is None else wall_time() + round(left_s * SECOND)
        self.placement.poll(self._leases, rebuilt_at)
        self._follow_assignment()
        if not self._leases:
            time.sleep(POLL_S)
            return
        self._take_events()
        self._work()
        if time.monotonic() >= self._next_trim:
            self._trim()

    def close(self) -> None:
        for lease, _ in self._rebuilds.values():
            lease.is_cancelled = True
        for number in list(self._leases):
            self._end(number)
        self.placement.close()
        while self._rebuilds:
            _, (lease, opened) = self._rebuilds.popitem()
            if not opened.exception():
                lease.close()

    def _follow_assignment(self) -> None:
        cluster, now = self._cluster, time.monotonic()
        assigned, claimed = self.placement.assigned, self.placement.claim.shards
        for number in self._leases.keys() - assigned:
            log.info("Task %s: gave up shard %d.", cluster.name, number)
            self._end(number)
        for number, (lease, opened) in list(self._rebuilds.items()):
            lease.is_cancelled |= number not in assigned
            if opened.done():
                self._collect(number)
        if self._leases or not assigned:
            self.problem = None
        wanted = assigned - self._leases.keys() - self._rebuilds.keys()
        for number in sorted(wanted, key=lambda n: (n not in claimed, n)):  # the quick ones first
            if now >= self._retry_at.get(number, now):
                lease = Lease(cluster, number, self._store, self.days)
                opened = self._rebuilders.submit(lease.open, self._rejections)
                self._rebuilds[number] = lease, opened
        self._last_owned |= dict.fromkeys([*assigned, *claimed, *self._rebuilds], now)
        for number in [n for n, last in self._last_owned.items() if now - last > KEEP_COPY_S]:
            Copy(self._store, shard_prefix(cluster.identity, number)).drop()
            del self._last_owned[number]

    def _collect(self, number: int) -> None:
        lease, opened = self._rebuilds.pop(number)
        try:
            opened.result()
        except Unavailable as error:
            self._retry_at[number] = time.monotonic() + RETRY_S
            if not lease.is_cancelled:
                self._note_failed_rebuild(number, error)
            return
        if lease.is_cancelled:
            lease.close()
            return
        self._leases[number], self.rebuild_s = lease, lease.rebuild_s
        self._note_change()
        verb = "reopened" if number in self.placement.claim.shards else "took over"
        log.info(
            "Task %s: %s shard %d in %.1f s.", self._cluster.name, verb, number, lease.rebuild_s
        )

    def _note_failed_rebuild(self, number: int, error: Unavailable) -> None:
        if self.rebuild_s is None:  # it has never worked
            self.problem = (
                f"This worker cannot open its shards ({error}). If there are fewer than three "
                "brokers, lower their transaction.state.log.replication.factor and "
                "transaction.state.log.min.isr."
            )
        else:
            log.warning("Task %s: shard %d did not open (%s).", self._cluster.name, number, error)

    def _take_events(self) -> None:
        cluster, topic = self._cluster, self._cluster.names.events
        states = {number: lease.shard.state for number, lease in self._leases.items()}
        offsets = {number: state.position for number, state in states.items()}
        tail = self._tail = self._tail or Tail(cluster.kafka, topic, offsets)
        is_busy = any(lease.shard.has_due_work for lease in self._leases.values())
        try:
            # A batch of the inputs is split among all the shards.
            records = tail.poll(4 * cluster.shards, 0 if is_busy else POLL_S)
        except OutOfRange:
            self._return_to_range(wall_time())
            return
        now = wall_time()
        for number, offset, value in records:
            try:
                self._leases[number].shard.take(value, now)
            except msgspec.DecodeError:
                log.warning(
                    "Skipped %s/%d offset %d, which no worker wrote.", topic, number, offset
                )
        for number, position in tail.offsets.items():
            states[number].position = position

    def _return_to_range(self, now: int) -> None:
        topic = self._cluster.names.events
        self._note_change()
        extent = self._cluster.extents(topic)[topic]
        for number, lease in self._leases.items():
            state = lease.shard.state
            if not extent.starts[number] <= state.position <= extent.ends[number]:
                state.position = min(
                    max(state.position, extent.starts[number]), extent.ends[number]
                )
                lease.shard.intake.note_missed_batches(now)

    def _work(self) -> None:
        is_full = sum(t.shard.intake.size for t in self._leases.values()) >= MAX_WAITING_EVENTS
        sending: dict[int, Future[None]] = {}
        try:
            for number, lease in self._leases.items():
                if _is_due(lease, is_full):
                    self.applied += lease.shard.work(wall_time(), steady_time())
                    commit = lease.shard.seal(wall_time(), lease.cases_end)
                    sending[number] = self._senders.submit(lease.send, commit)
        finally:
            failures = {number: sent.exception() for number, sent in sending.items()}
        for number, failure in failures.items():
            if isinstance(failure, Unavailable):
                log.warning(
                    "Task %s: shard %d could not commit (%s). Whoever owns it now goes on from "
                    "its last commit, so nothing is lost.",
                    *(self._cluster.name, number, failure),
                )
                self._retry_at[number] = time.monotonic() + RETRY_S
                self._end(number)
            elif failure:
                raise failure

    def _trim(self) -> None:
        """Deletes the records that no owner will need again, long before retention would.

        Call it when all that the shards have done is committed. It waits for nothing.
        """
        names, codes = self._cluster.names, {code_of(a) for a in self._trimming[1] if a.done()}
        self._next_trim = time.monotonic() + TRIM_INTERVAL_S
        if KafkaError.TOPIC_AUTHORIZATION_FAILED in codes:
            self._next_trim = float("inf")
            log.warning(
                "Kafka does not let this worker delete records of %s and %s, so they take disk "
                "until their retention ends. Grant it Delete on them.",
                *(names.events, names.cases),
            )
        elif before := [place for lease in self._leases.values() for place in lease.needed_from()]:
            admin = AdminClient(client_settings(self._cluster.kafka))
            answers = admin.delete_records(before, request_timeout=TIMEOUT_S)
            self._trimming = admin, list(answers.values())

    def _end(self, number: int) -> None:
        self._leases.pop(number).close()
        self._note_change()

    def _note_change(self) -> None:
        self.running = {number: lease.shard for number, lease in self._leases.items()}
        tail, self._tail = self._tail, None
        if tail:
            tail.close()


def _is_due(lease: Lease, is_full: bool) -> bool:
    shard = lease.shard
    if shard.has_due_work or shard.intake.size >= COMMIT_EVENTS:
        return True
    is_old = time.monotonic() - lease.committed_at >= COMMIT_INTERVAL_S
    return shard.state.position != lease.committed_position and (is_full or is_old)
