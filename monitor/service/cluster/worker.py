"""A cluster's worker: finds each task's cluster, and then runs its stages in them."""

import gc
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from pathlib import Path

from monitor.config.schema import Config
from monitor.engine.state import State
from monitor.errors import MonitorError, UsageError
from monitor.findings.view import TaskView
from monitor.logs import OnceAMinute
from monitor.outputs.view_cache import ViewCache
from monitor.service.cluster.kafka.checkpoint import Checkpoint, Upgrade
from monitor.service.cluster.kafka.clients import internal
from monitor.service.cluster.kafka.flags import Reset, create_flag_log, used_flags
from monitor.service.cluster.kafka.founding import (
    FORMAT_VERSION,
    Cluster,
    found_cluster,
    founded_tasks,
)
from monitor.service.cluster.member import Member, Stage, view_before_joining
from monitor.service.cluster.revisions import SettingsReview, judge_settings
from monitor.service.cluster.shards.storage import drop_other_clusters, has_copies
from monitor.service.config_source import ConfigSource
from monitor.service.losses import before_reset
from monitor.service.read_problems import BrokerNews, ReadStatus
from monitor.service.supervisor import Phase, Problems, Supervisor, in_background
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.connect import outage_as_error
from monitor.sources.kafka.dead_letters import Outbox
from monitor.sources.kafka.watcher import Watcher
from monitor.store.differences import RECOUNT_A_CLUSTER
from monitor.store.files import make_private
from monitor.store.flags import RESET_TASK, Flag, Flags, log_spent, tasks_of, unspent
from monitor.store.rocks import DamagedState, RocksStore

log = logging.getLogger(__name__)

TURN_S = 0.25
FOUNDING_S = 60
BUSY_S = 45  # a stage that takes longer over one turn is stuck, which makes the worker unhealthy
RETRY_S = 1
EXIT_WAIT_S = 8
COLLECT_INTERVAL_S = 60
STUCK_IN_REJOINING = "Kafka stopped answering while rejoining. Start again: nothing is lost."


def serve(
    config: Config,
    view_cache: ViewCache,
    should_stop: Callable[[], bool],
    flags: Flags,
    source: ConfigSource,
) -> None:
    if flags.recount or flags.accept_loss:
        raise UsageError(
            f"--recount and --accept-loss are for a lone instance. {RECOUNT_A_CLUSTER}"
        )
    directory = Path(config.state.dir).expanduser()
    with _open_disk(directory / "cluster") as store:  # beside a lone instance's state
        make_private(directory)
        worker = _Worker(config, Supervisor(view_cache, should_stop, source), store, flags)
        while not should_stop():
            worker.run()


def _open_disk(directory: Path) -> RocksStore:
    """It holds only copies, so one that is damaged is made again."""
    try:
        return RocksStore(directory)
    except DamagedState as error:
        log.warning(
            "The copies in %s are damaged (%s), and are read again from Kafka. Nothing is lost.",
            *(directory, error.__cause__),
        )
        shutil.rmtree(directory, ignore_errors=True)
        return RocksStore(directory)


def _found(
    config: Config, tasks: Collection[str], flags: Collection[Flag] = ()
) -> list[Checkpoint]:
    """Shard 0's checkpoint for each task.

    A config must be refused here, before an upgrade, and before any flag is spent.
    """

    def review(name: str) -> SettingsReview:
        return judge_settings(Checkpoint(found_cluster(config, name), 0).read(), flags)

    flagged = {flag.task for flag in flags}
    used = [flag for name in flagged for flag in used_flags(config, name)]
    unspent(flags, used, config.tasks)
    for name in flagged & config.tasks.keys():
        create_flag_log(config, name)
    resets = {}
    for name in sorted({*tasks, *tasks_of(RESET_TASK, flags)} & config.tasks.keys()):
        reset = Reset(config, name, flags)
        reset.finish_earlier()
        if reset.due:
            reset.check_idle()
            before_reset(config, name, State())
            resets[name] = reset
    reviews = {name: review(name) for name in tasks if name not in resets}
    for name, reset in resets.items():
        reset.carry_out()
        log.info("Task %s was reset.", name)
    reviews = {name: reviews.get(name) or review(name) for name in tasks}
    for each in reviews.values():
        each.record()
    acted = [flag for each in reviews.values() for flag in each.flags]
    acted += [flag for reset in resets.values() for flag in reset.due]
    log_spent([flag for flag in flags if flag not in acted], used)
    return [each.first for each in reviews.values()]


class _Worker:
    def __init__(
        self, config: Config, supervisor: Supervisor, store: RocksStore, flags: Flags
    ) -> None:
        self._config = config
        self._supervisor = supervisor
        self._store = store
        self._flags = list(flags.parsed(config.tasks))  # of the tasks that have yet to join
        self._outbox: Outbox | None = None
        self._reloaded: list[Cluster] = []  # for the next run to join

    def run(self) -> None:
        """Finds the clusters, and works in them for as long as the tasks stay the same."""
        config, clusters, self._reloaded = self._config, self._reloaded, []
        watcher = Watcher(internal(config.kafka), config.input_topics, dict)
        watcher.start()
        if not clusters:
            finding = _FindingClusters(config, watcher, has_copies(self._store), self._flags)
            self._supervisor.run(finding, config)
            clusters = finding.clusters
            left_out = config.tasks.keys() - {each.name for each in clusters}
            self._flags = [flag for flag in self._flags if flag.task in left_out]
        if not self._supervisor.should_stop():
            self._join(clusters, watcher)

    def _prepare(self, watcher: Watcher, config: Config) -> Callable[[], None]:
        checkpoints = _found(config, _with_inputs(config, watcher) or config.tasks)
        if any(each.format < FORMAT_VERSION for each in checkpoints):
            raise UsageError(
                "A new task has internal topics of an earlier release. Restart instead."
            )

        def take_up() -> None:
            self._config, self._reloaded = config, [each.cluster for each in checkpoints]

        return take_up

    def _join(self, clusters: list[Cluster], watcher: Watcher) -> None:
        config, outbox, view_cache = self._config, self._outbox, self._supervisor.view_cache
        drop_other_clusters(self._store, [cluster.identity for cluster in clusters])
        if config.dead_letters and not outbox:
            outbox = self._outbox = Outbox(config.kafka, config.dead_letters.topic)
            outbox.start()
        members = {}
        for cluster in clusters:
            log.info("Joining the cluster %s, of %d shards.", cluster.names.stem, cluster.shards)
            given = cluster, self._store, watcher, outbox, view_cache.is_page_open
            members[cluster.name] = Member(*given)
        gc.unfreeze()  # what a reload has left
        gc.collect()
        gc.freeze()  # so that later collections have little to look at
        running, failure = _Running(config, watcher, members), None
        try:
            self._supervisor.run(running, config, partial(self._prepare, watcher))
        except MonitorError as error:
            failure = error
            raise
        finally:
            view_cache.post([])  # another worker may be about to export
            deadline = time.monotonic() + EXIT_WAIT_S
            running.stopping.set()
            _, stuck = wait(running.stages, EXIT_WAIT_S)
            if outbox:
                outbox.drain(min(2, deadline - time.monotonic()))
            watcher.stop(deadline - time.monotonic())
            if not all(stage.done() for stage in stuck):
                is_ending = failure or self._supervisor.should_stop()
                _exit_now(failure if is_ending else MonitorError(STUCK_IN_REJOINING))


class _FindingClusters(Phase):
    """Until they are there, in this release's format.

    A task that lacks an input is left out, since its manifest would hold a mistyped topic.
    """

    def __init__(self, config: Config, watcher: Watcher, has_run: bool, flags: list[Flag]) -> None:
        self.clusters: list[Cluster] = []
        self._config = config
        self._watcher = watcher
        self._flags = flags
        self._status = ReadStatus(config, BrokerNews(), config.tasks if has_run else ())
        self._deadline = time.monotonic() + FOUNDING_S
        self._upgrade: Upgrade | None = None

    def status(self) -> ReadStatus:
        news, begun = _news(self._watcher), self._status.begun
        news.without_offsets = {}  # joining needs none, and other tasks must not wait for them
        if (news.missing or news.refused) and not begun:  # its disk may be new, the cluster not
            with outage_as_error(self._config.kafka):
                begun = founded_tasks(self._config)
        self._status = ReadStatus(self._config, news, begun, is_first_start=not begun)
        return self._status

    def views(self, broker_up: bool, problems: Problems) -> list[TaskView]:
        news, waiting = self._status.news, self._upgrade.waiting if self._upgrade else None
        if not (news.is_out or news.has_answered):
            return []
        return [
            view_before_joining(self._config, name, broker_up, problem, waiting)
            for name, problem in problems.items()
        ]

    def turn(self) -> bool:
        tasks = [name for name, problem in self._status.problems().items() if not problem]
        try:
            if self._status.news.has_answered and tasks:
                if not self._upgrade:
                    self._upgrade = Upgrade(self._config, _found(self._config, tasks, self._flags))
                if self._upgrade.turn():
                    self.clusters = self._upgrade.clusters
                    return True
            self._deadline = time.monotonic() + FOUNDING_S
        except Unavailable as error:
            if time.monotonic() > self._deadline:
                raise MonitorError(
                    f"The cluster's internal topics cannot be set up ({error}). Check the "
                    "brokers' logs, and start again."
                ) from None
        time.sleep(TURN_S)
        return False


class _Running(Phase):
    """Until a task that was left out has its inputs. The stages' threads do the work."""

    def __init__(self, config: Config, watcher: Watcher, members: dict[str, Member]) -> None:
        self._config = config
        self._watcher = watcher
        self._members = members
        self._next_collection = 0.0
        self._turned_at = {
            own: time.monotonic() for each in members.values() for own in each.stages
        }
        self.stopping = threading.Event()
        self.stages = [in_background(self._keep_turning, stage) for stage in self._turned_at]

    def status(self) -> ReadStatus:
        news = _news(self._watcher)
        news.pauses = {name: why for name, own in self._members.items() if (why := own.problem)}
        is_working = all(time.monotonic() - own < BUSY_S for own in self._turned_at.values())
        return ReadStatus(self._config, news, self._config.tasks, is_working=is_working)

    def views(self, broker_up: bool, problems: Problems) -> list[TaskView]:
        return [
            self._members[name].view(broker_up, problem)
            if name in self._members
            else view_before_joining(self._config, name, broker_up, problem, None)
            for name, problem in problems.items()
        ]

    def turn(self) -> bool:
        if time.monotonic() >= self._next_collection:  # failed clients are held by cycles
            self._next_collection = time.monotonic() + COLLECT_INTERVAL_S
            gc.collect()
        time.sleep(TURN_S)
        for failure in (stage.exception() for stage in self.stages if stage.done()):
            if isinstance(failure, MonitorError):
                raise failure
            log.error("The worker failed.", exc_info=failure)
            raise MonitorError("The worker failed, as logged above. Start it again.")
        return not self._members.keys() >= set(_with_inputs(self._config, self._watcher))

    def _keep_turning(self, stage: Stage) -> None:
        once_a_minute = OnceAMinute()
        with closing(stage):
            while not self.stopping.is_set():
                try:
                    stage.turn()
                except Unavailable as error:
                    self._turned_at[stage] = time.monotonic()
                    if once_a_minute.allows():
                        text = "This worker is connecting to Kafka again (%s). Nothing is lost."
                        log.warning(text, error)
                    stage.close()
                    self.stopping.wait(RETRY_S)
                self._turned_at[stage] = time.monotonic()


def _news(watcher: Watcher) -> BrokerNews:
    if watcher.failure:
        raise watcher.failure
    return BrokerNews.of(watcher)


def _with_inputs(config: Config, watcher: Watcher) -> list[str]:
    """The tasks that are not known to lack one. None before the broker has answered."""
    if not (probe := watcher.probe):
        return []
    absent = probe.missing.keys() | probe.refused
    return [n for n, task in config.tasks.items() if absent.isdisjoint(task.topics.values())]


def _exit_now(failure: MonitorError | None) -> None:
    """A client is blocked on the broker. Nothing is left to save: Kafka holds the state."""
    if failure:
        print(f"Error: {failure}", file=sys.stderr, flush=True)
    else:
        log.info("Stopped.")
    os._exit(failure.exit_status if failure else 0)
