"""`monitor run`: one thread counts what the tasks' feeds deliver, and posts views."""

import contextlib
import gc
import logging
import queue
import time
from collections.abc import Callable, Collection
from pathlib import Path

from monitor.commands.feed import Deliveries
from monitor.commands.worker import Worker
from monitor.config.schema import Config
from monitor.core.engine import Engine
from monitor.core.events import STREAMS
from monitor.errors import MonitorError, UsageError
from monitor.publish.board import Board
from monitor.sources.kafka.client import Partition
from monitor.sources.kafka.watcher import Watcher
from monitor.store.catalog import open_tasks
from monitor.store.rocks import RocksStore

log = logging.getLogger(__name__)

IDLE_S = 0.1
POST_INTERVAL_S = 0.5
STOP_S = 2  # for the feeds, and again for the last commit; a frozen broker would take minutes


def serve(
    config: Config, board: Board, should_stop: Callable[[], bool], reset: Collection[str] = ()
) -> None:
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(RocksStore(Path(config.state.dir).expanduser()))
        prefixes = open_tasks(store, {n: task.meaning() for n, task in config.tasks.items()}, reset)
        for name in reset:
            log.info("Task %s was reset. Leave out --reset-task from now on.", name)
        workers = [
            Worker(name, task, config.kafka, Engine(task.rules(), store, prefixes[name]))
            for name, task in config.tasks.items()
        ]
        topics = {task.stream(s).topic for task in config.tasks.values() for s in STREAMS}
        watcher = Watcher(config.kafka, topics)
        watcher.start()
        stack.callback(watcher.stop, STOP_S)
        deliveries = Deliveries()
        for worker in workers:
            worker.feed.start(watcher, deliveries)
        stack.callback(_stop_feeds, workers)
        # Batches make many short-lived objects and no cycles; the default setting scans them all.
        gc.freeze()
        gc.set_threshold(100_000)
        _Service(config, workers, watcher, board).run(deliveries, should_stop)


def _stop_feeds(workers: list[Worker]) -> None:
    for worker in workers:
        worker.feed.stop()
    deadline = time.monotonic() + STOP_S
    for worker in workers:
        worker.feed.join(deadline)


class _Service:
    def __init__(
        self, config: Config, workers: list[Worker], watcher: Watcher, board: Board
    ) -> None:
        self._servers = config.kafka.bootstrap_servers
        self._workers = workers
        self._watcher = watcher
        self._board = board
        self._troubles: set[str] = set()

    def run(self, deliveries: Deliveries, should_stop: Callable[[], bool]) -> None:
        by_name = {worker.name: worker for worker in self._workers}
        next_post = 0.0
        while not should_stop():
            if time.monotonic() >= next_post:
                self._post()
                next_post = time.monotonic() + POST_INTERVAL_S
            is_idle = not any(worker.has_due_work for worker in self._workers)
            with contextlib.suppress(queue.Empty):
                delivery = deliveries.get(is_idle, IDLE_S)
                if isinstance(delivery, Exception):
                    raise delivery
                by_name[delivery.task].count(delivery)
            for worker in self._workers:
                worker.do_due_work()
        self._watcher.to_commit = self._slowest_positions()

    def _post(self) -> None:
        watcher = self._watcher
        if watcher.failure:
            raise watcher.failure
        troubles = [self._trouble(worker) for worker in self._workers]
        current = {trouble for trouble in troubles if trouble}
        for trouble in sorted(current - self._troubles):
            log.warning("%s Nothing expires meanwhile. Trying again.", trouble)
        self._troubles = current
        broker_up = watcher.probe is not None and watcher.outage is None
        self._board.post(
            [w.view(broker_up, trouble) for w, trouble in zip(self._workers, troubles, strict=True)]
        )
        watcher.to_commit = self._slowest_positions()

    def _trouble(self, worker: Worker) -> str | None:
        """Why the task cannot read. For one that never has, the config is wrong: that is fatal."""
        probe, has_read = self._watcher.probe, bool(worker.place.positions)
        if self._watcher.outage:
            trouble = f"Kafka does not answer at {self._servers}."
            if probe is None and not any(other.place.positions for other in self._workers):
                raise MonitorError(
                    f"{trouble} Start the broker, or correct kafka.bootstrap_servers. To try the "
                    "monitor without Kafka, run `monitor demo`."
                )
            return trouble
        for stream in STREAMS:
            topic = worker.config.stream(stream).topic
            if probe and topic in probe.missing:
                trouble = f"There is no topic {topic!r} at {self._servers}."
                if not has_read:
                    nearest = probe.missing[topic]
                    raise UsageError(
                        trouble
                        + (f" Did you mean {nearest!r}?" if nearest else "")
                        + f" Correct tasks.{worker.name}.{stream}.topic, or create the topic."
                    )
                return trouble
        return None

    def _slowest_positions(self) -> dict[Partition, int]:
        slowest: dict[Partition, int] = {}
        for worker in self._workers:
            for partition, offset in worker.place.positions.items():
                slowest[partition] = min(offset, slowest.get(partition, offset))
        return slowest
