"""One worker's part in one task: its stages, and the view and the metrics that they add up to."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from monitor.clock import wall_time
from monitor.config.schema import Config
from monitor.engine.batch import part_of
from monitor.engine.events import SECOND
from monitor.engine.health import Health
from monitor.engine.lookup import HeldCase
from monitor.engine.names import Dictionary
from monitor.engine.snapshot import Snapshot, WindowStatus
from monitor.findings.families import Family, by_label, single
from monitor.findings.view import (
    CAUGHT_UP_WITHIN_US,
    Archive,
    Elsewhere,
    Ids,
    LastSum,
    Reading,
    Serving,
    TaskView,
)
from monitor.outputs.rejections import most_recent
from monitor.service.cluster.forwarder import Forwarder
from monitor.service.cluster.kafka.founding import Cluster
from monitor.service.cluster.reports import Status
from monitor.service.cluster.shards.owner import Owner
from monitor.service.cluster.summing.gathering import SumReader, judge
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.dead_letters import Outbox
from monitor.sources.kafka.watcher import Watcher
from monitor.store.rocks import RocksStore

log = logging.getLogger(__name__)

QUIET_S = 5  # scores that are withheld no longer than this, as while a shard moves, are no news
CHORES_INTERVAL_S = 5
VIEW_LASTS_US = 5 * SECOND


@dataclass(frozen=True)
class WorkerState:
    shards: int  # of the whole cluster
    withheld: str | None  # why there is no current sum, if there is none
    last_sum: LastSum | None = None
    stale: Sequence[int] = ()  # the shards without a recent report
    has_joined: bool = False
    awaits_upgrade: bool = False  # it is ready meanwhile, so that a rolling update goes on
    exports: bool = False  # it is the one whose /metrics has the scores
    running: Sequence[int] = ()
    rebuilding: Sequence[int] = ()
    input_partitions: int = 0
    forwarded: int = 0  # events, since the worker started
    applied: int = 0
    rebuild_s: float | None = None  # of the last shard that it took over

    def serving(self, now: int) -> Serving:
        return Serving(
            withheld=self.withheld,
            last_sum=self.last_sum,
            exports=self.exports,
            families=self._families(),
            note=self._note(),
            why_unready=self._why_unready(),
            # It does not wait for other workers, or a rolling restart could not go on.
            is_ready_while_behind=True,
            # A worker that wakes from a freeze must not serve the sum that it had before.
            valid_until=now + VIEW_LASTS_US,
        )

    def _why_unready(self) -> str | None:
        if not (self.has_joined or self.awaits_upgrade):
            return "Joining the cluster."
        return f"Rebuilding {len(self.rebuilding)} of its shards." if self.rebuilding else None

    def _note(self) -> str:
        rebuilding = f", is rebuilding {len(self.rebuilding)}" if self.rebuilding else ""
        return (
            f"The cluster has {self.shards} shards. This worker runs {len(self.running)} of "
            f"them{rebuilding} and reads {self.input_partitions} of the input partitions. It is "
            f"{'' if self.exports else 'not '}the one that exports the scores."
        )

    def _families(self) -> list[Family]:
        return [
            single("shards", "Shards of the cluster", self.shards if self.exports else None),
            single(
                "stale_shards",
                "Shards without a recent report. With any, the scores are withheld",
                len(self.stale) if self.exports else None,
            ),
            single(
                "worker_exports", "1 on the worker that exports the task's scores", self.exports
            ),
            by_label(
                "worker_shards",
                "Shards that this worker owns",
                "state",
                {"running": len(self.running), "rebuilding": len(self.rebuilding)},
            ),
            single(
                "worker_input_partitions",
                "Partitions of the task's topics that this worker reads",
                self.input_partitions,
            ),
            single(
                "worker_forwarded_events_total",
                "Events that this worker has decoded and sent to their shards",
                self.forwarded,
            ),
            single(
                "worker_applied_events_total",
                "Events that this worker's shards have counted",
                self.applied,
            ),
            single(
                "worker_last_rebuild_seconds",
                "How long this worker took to open the last shard it was given",
                self.rebuild_s,
            ),
        ]


class Stage(Protocol):
    def turn(self) -> None:
        """A short round of work. After Unavailable it is closed, and may then turn again."""

    def close(self) -> None: ...


class Member:
    """It is a stage itself, for the chores that would hold up another."""

    def __init__(
        self,
        cluster: Cluster,
        store: RocksStore,
        watcher: Watcher,
        outbox: Outbox | None,
        is_page_open: Callable[[], bool],
    ) -> None:
        self.cluster = cluster
        self._watcher = watcher
        self._outbox = outbox
        self._forwarder = Forwarder(cluster, watcher, outbox)
        self._owner = Owner(cluster, store)
        self._sum_reader = SumReader(cluster, lambda: self._exports or is_page_open())
        self.stages: list[Stage] = [self._forwarder, self._owner, self._sum_reader, self]
        self._next_chores = time.monotonic() + CHORES_INTERVAL_S
        self._whole_at = time.monotonic()  # when it last had scores, or needed none
        self._logged: str | None = None

    @property
    def problem(self) -> str | None:
        return self._forwarder.pause or self._owner.problem

    @property
    def _exports(self) -> bool:
        return 0 in self._owner.placement.assigned

    def turn(self) -> None:
        time.sleep(0.25)
        with contextlib.suppress(Unavailable):
            if time.monotonic() >= self._next_chores:
                self._next_chores = time.monotonic() + CHORES_INTERVAL_S
                # It raises if a topic has been deleted, which an idle shard would not notice.
                self.cluster.extents(*self.cluster.names.topics)
            if self._exports:
                self._sum_reader.keep_sum()

    def close(self) -> None:
        """It keeps no client."""

    def view(self, broker_up: bool, problem: str | None) -> TaskView:
        cluster, owner, now = self.cluster, self._owner, wall_time()
        gathered, placement = self._sum_reader.gathered, owner.placement
        stale_after_us = cluster.config.cluster.stale_after.us
        fresh, stale, withheld = judge(gathered, cluster.shards, now, stale_after_us)
        last = gathered.sum if gathered.sum and gathered.sum.time < now and not fresh else None
        shown = fresh or last
        state = WorkerState(
            shards=cluster.shards,
            has_joined=placement.has_joined,
            running=sorted(owner.running),
            rebuilding=sorted(placement.assigned - owner.running.keys()),
            input_partitions=len(self._forwarder.partitions),
            forwarded=self._forwarder.forwarded,
            applied=owner.applied,
            rebuild_s=owner.rebuild_s,
            exports=self._exports,
            stale=stale,
            withheld=withheld,
            last_sum=last and LastSum(last.time, placement.rebuilt_at),
        )
        self._log_change(state)
        statuses = list(gathered.statuses.values())
        reading = Reading(
            broker_up=broker_up,
            problem=problem,
            caught_up=bool(fresh and now - fresh.time <= CAUGHT_UP_WITHIN_US and not problem),
            watermark=shown.time if shown else None,
            checkpoint_time=min((status.checkpoint_time for status in statuses), default=None),
            lag=self._lag(statuses),
            lost_offsets={
                stream: max((s.lost_offsets.get(topic, 0) for s in statuses), default=0)
                for stream, topic in self.cluster.task.topics.items()
            },
            last_gap_time=max((s.last_gap_time or 0 for s in statuses), default=0) or None,
            rejections=most_recent(each for status in statuses for each in status.rejections),
            dead_letters=self._outbox.counts(cluster.name) if self._outbox else {},
            changed_at=max((s.changed_at or 0 for s in statuses), default=0) or None,
        )
        snapshot = shown.snapshot if shown else _empty(cluster.task.window_names)
        ids = self._ids() if cluster.config.http.show_ids else None
        first = owner.running.get(0)
        # The days of the shards that still run would be ahead of the others'.
        archive = Archive(owner.days.open, first.note if first else None) if fresh else None
        given = cluster.name, cluster.task, snapshot, now, reading, state.serving(now), ids
        return TaskView(*given, archive=archive)

    def _ids(self) -> Ids:
        running, shards = self._owner.running, self.cluster.shards

        def look_up(id_: bytes) -> HeldCase | Elsewhere | None:
            if (number := part_of(id_, shards)) in running:
                return running[number].look_up(id_)
            status = self._sum_reader.gathered.statuses.get(number)
            return Elsewhere(number, status.worker if status else None)

        note = (
            f"These are of the {len(running)} of {shards} shards that this worker runs. Ids are "
            "spread evenly, and the other workers have the rest."
        )
        return Ids(
            lambda: [part for shard in running.values() for part in shard.mistakes.parts],
            look_up,
            note if len(running) < shards else None,
        )

    def _lag(self, statuses: list[Status]) -> dict[str, int]:
        """That of the shard which is furthest behind."""
        probe, lag = self._watcher.probe, dict[str, int]()
        for stream, topic in self.cluster.task.topics.items():
            if probe and statuses and (extent := probe.extents.get(topic)):
                by_shard = [
                    s.applied.get(topic, {}).get(extent.topic_id or "", {}) for s in statuses
                ]
                lag[stream] = max(
                    sum(
                        max(0, end - own.get(n, extent.starts[n])) for n, end in extent.ends.items()
                    )
                    for own in by_shard
                )
        return lag

    def _log_change(self, state: WorkerState) -> None:
        if not (state.exports and state.withheld):
            self._whole_at = time.monotonic()
        if not state.exports:
            self._logged = None
        elif not state.withheld and self._logged != "exports":
            self._logged = "exports"
            log.info("Task %s: this worker exports the scores.", self.cluster.name)
        elif time.monotonic() - self._whole_at > QUIET_S and self._logged != "withholds":
            self._logged = "withholds"
            log.warning("Task %s: %s", self.cluster.name, state.withheld)


def view_before_joining(
    config: Config, name: str, broker_up: bool, problem: str | None, waiting: str | None
) -> TaskView:
    task, now = config.tasks[name], wall_time()
    reading = Reading(broker_up, problem, caught_up=False, watermark=None, checkpoint_time=None)
    state = WorkerState(
        config.cluster.shards or 1,
        withheld=waiting or "This worker has not joined the cluster yet.",
        awaits_upgrade=bool(waiting),
    )
    return TaskView(name, task, _empty(task.window_names), now, reading, state.serving(now))


def _empty(windows: Iterable[str]) -> Snapshot:
    return Snapshot([WindowStatus(name, False) for name in windows], {}, Dictionary(), Health(), {})
