"""The states that a lone instance counts: one for each task, and a second during its recount."""

import logging
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from monitor.clock import wall_time
from monitor.config.load import write_task
from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.engine.ticks.ticks import TICK_US
from monitor.errors import UsageError
from monitor.findings.families import single
from monitor.findings.view import Serving
from monitor.service.losses import before_recount, before_reset, check_topics
from monitor.service.single.task import SingleTask
from monitor.sources.kafka.reader import InputOffsets, TopicMark, decode_offsets
from monitor.store.catalog import Catalog, Entry, Plan
from monitor.store.flags import (
    ACCEPT_LOSS,
    RECOUNT,
    RESET_TASK,
    Flag,
    Flags,
    log_spent,
    next_flag,
    tasks_of,
    unspent,
)
from monitor.store.rocks import RocksStore

log = logging.getLogger(__name__)


class Recount:
    """A task's new state, until it is fit to take the old one's place."""

    def __init__(self, task: SingleTask, entry: Entry, confirmation: Flag) -> None:
        self.task = task
        self._entry = entry
        self._confirmation = confirmation  # what would accept a loss
        self._ripe_at: int | None = None  # a watermark
        self._obstacle: str | None = None  # why it does not, though it has caught up

    @property
    def offsets(self) -> bytes:
        """It starts where the topics do, whatever `kafka.start_from` says."""
        if self.task.has_begun:
            return self.task.place.offsets
        start = InputOffsets({topic: TopicMark(None) for topic in self.task.config.topics.values()})
        return self._entry.start or msgspec.msgpack.encode(start)

    def can_replace(self, old: SingleTask) -> bool:
        new, join = self.task, self.task.config.join
        new.confirmed_time = old.confirmed_time  # idle topics confirm none
        if new.watermark is None or not new.is_recent(wall_time()):
            return False
        if self._ripe_at is None:
            # A backlog's labels are implied after one grace period, and watched for drift in two.
            wait_us = 0 if join.implied_label is None else 2 * join.grace.us + TICK_US
            self._ripe_at = new.watermark + wait_us
        if new.watermark < max(self._ripe_at, old.watermark or 0):
            return False
        obstacle = self._find_obstacle(old)
        if obstacle and obstacle != self._obstacle:
            log.warning("Task %s: %s", old.name, obstacle)
        self._obstacle = obstacle
        return not obstacle

    def _find_obstacle(self, old: SingleTask) -> str | None:
        counted, mark = old.counted_streams(), self.task.place.mark
        if counted and mark.last_gap_time not in (None, self._entry.accepted_gap):
            lost = sum(mark.lost_offsets.values())
            return (
                f"{f'{lost:,} offsets' if lost else 'Records'} were deleted before the recount "
                "could read them, so the old counts stay. To take the new counts, and lose for "
                f"good what was counted from those records, restart with {self._confirmation}."
            )
        if lacking := counted - self.task.counted_streams():
            return (
                f"The recount has found no good {' or '.join(sorted(lacking))}, so the old counts "
                "stay until it does. Try the config with `monitor check`."
            )
        return None

    def serving(self) -> Serving:
        lag = self.task.place.lag
        unread = sum(lag.values()) if lag else None
        left = f", with {unread:,} offsets to go" if unread else ""
        note = f"A recount is under way{left}. The old counts are shown until it has caught up."
        return Serving(
            recount=self._obstacle or note,
            families=[single("recount_lag", "Offsets that a recount has yet to read", unread)],
        )


class TaskSet:
    """Call `open` for each feeder: the first, and that after a reload or a finished recount."""

    def __init__(self, config: Config, store: RocksStore, flags: Flags) -> None:
        self.config = config
        self.serving: dict[str, SingleTask] = {}
        self.recounts: dict[str, Recount] = {}
        self._finished: list[str] = []  # recounts
        self._store = store
        self._catalog = Catalog(store)
        self._open: dict[bytes, tuple[str | None, SingleTask]] = {}  # by prefix, with its config
        entries, spent = self._catalog.entries, self._catalog.spent
        given = list(flags.parsed({*config.tasks, *entries, *(flag.task for flag in spent)}))
        log_spent(given, spent)
        self._flags = unspent(given, spent, config.tasks, removed=entries)  # until `open`
        plans = self._catalog.plan(config.tasks, self._flags)
        if self._flags and all(p.starts_afresh or not p.stored.offsets for p in plans.values()):
            check_topics(config)  # as a first start will, when the flags are spent already
        self._plans = {name: self._weigh_losses(name, plan) for name, plan in plans.items()}

    def _weigh_losses(self, name: str, plan: Plan) -> Plan:
        """Raises UsageError if the user has yet to accept one."""
        entry = self._catalog.entries.get(name)
        accepts = name in tasks_of(ACCEPT_LOSS, self._flags)
        if plan.begins_recount:
            confirmation = None if accepts else self._next_flag(ACCEPT_LOSS, name)
            return plan._replace(start=before_recount(self.config, name, plan.stored, confirmation))
        if entry and plan.resumes_recount and accepts:
            offsets = decode_offsets(self._catalog.state_of(entry.recount).offsets)
            return plan._replace(accepted_gap=offsets.last_gap_time)
        if entry and name in tasks_of(RESET_TASK, self._flags):
            before_reset(self.config, name, plan.stored)
        return plan

    def _next_flag(self, option: str, name: str) -> Flag:
        return next_flag(option, name, self._catalog.spent)

    def reload(self, config: Config) -> None:
        """Raises UsageError, and then nothing has changed."""
        for name, recount in self.recounts.items():
            old, new = recount.task.config, config.tasks.get(name)
            if new and write_task(new) != write_task(old):
                raise UsageError(
                    f"Task {name} is being recounted. Reload when that is done, or restart with "
                    f"{self._next_flag(RECOUNT, name)} to begin again."
                )
        self._plans, self.config = self._catalog.plan(config.tasks), config

    def has_finished_recount(self) -> bool:
        self._finished = [n for n, own in self.recounts.items() if own.can_replace(self.serving[n])]
        return bool(self._finished)

    def open(self) -> None:
        while self._finished:
            self._catalog.finish_recount(name := self._finished.pop())
            self._plans = self._catalog.plan(self.config.tasks)
            log.info("Task %s was recounted.", name)
        before, self._open = self._open, {}
        self._catalog.carry_out(self._plans, wall_time(), self._flags)
        for name in sorted(tasks_of(RESET_TASK, self._flags)):
            log.info("Task %s was reset.", name)
        self._flags = []
        self.serving, recounts = {}, {}
        for name, plan in self._plans.items():
            for note in plan.notes:
                log.info("Task %s: %s", name, note)
            entry, kept = self._catalog.entries[name], {} if plan.starts_afresh else before
            self.serving[name] = self._open_state(name, plan.config, entry, kept)
            if plan.recount and entry.recount:
                task = self._open_state(f"{name} (recount)", plan.recount, entry.recount, kept)
                recount = Recount(task, entry.recount, self._next_flag(ACCEPT_LOSS, name))
                recounts[name] = self.recounts.get(name) or recount
        self.recounts = recounts

    @property
    def tasks(self) -> dict[str, SingleTask]:
        """All the states, by the names that the feeder knows them by."""
        return self.serving | {own.task.name: own.task for own in self.recounts.values()}

    def for_feeder(self) -> tuple[Config, dict[str, bytes]]:
        """The config to read by, and each task's offsets."""
        config = replace(self.config, tasks={n: t.reading_config for n, t in self.tasks.items()})
        offsets_by_task = {name: task.place.offsets for name, task in self.serving.items()}
        return config, offsets_by_task | {
            own.task.name: own.offsets for own in self.recounts.values()
        }

    def _open_state(
        self,
        name: str,
        config: TaskConfig,
        entry: Entry,
        before: Mapping[bytes, tuple[str | None, SingleTask]],
    ) -> SingleTask:
        text, task = before.get(entry.prefix, (None, None))
        if not task or (task.name, text) != (name, entry.config):
            earlier = task
            task = SingleTask(name, config, self._store, entry, self.config.http.show_ids)
            if earlier:
                task.take_over(earlier)
        self._open[entry.prefix] = entry.config, task
        return task
