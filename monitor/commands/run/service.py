"""The service process: counts what the feeder delivers, and posts views for the HTTP port."""

import gc
import logging
import time
from collections.abc import Callable, Collection
from pathlib import Path

from monitor.commands.run.link import FeederLink
from monitor.commands.run.messages import BrokerNews, Delivery
from monitor.commands.run.worker import Worker
from monitor.config.schema import Config
from monitor.core.engine import Engine
from monitor.core.events import STREAMS
from monitor.errors import MonitorError, UsageError
from monitor.publish.board import Board
from monitor.store.catalog import open_tasks
from monitor.store.rocks import RocksStore

log = logging.getLogger(__name__)

IDLE_S = 0.1
POST_INTERVAL_S = 0.5


def serve(
    config: Config, board: Board, should_stop: Callable[[], bool], reset: Collection[str] = ()
) -> None:
    with FeederLink() as feeder, RocksStore(Path(config.state.dir).expanduser()) as store:
        prefixes = open_tasks(store, {n: task.meaning() for n, task in config.tasks.items()}, reset)
        for name in reset:
            log.info("Task %s was reset. Leave out --reset-task from now on.", name)
        engines = {n: Engine(task.rules(), store, prefixes[n]) for n, task in config.tasks.items()}
        feeder.start_reading(config, {name: engine.bookmark for name, engine in engines.items()})
        workers = {name: Worker(name, config.tasks[name], engines[name]) for name in engines}
        # Batches make many short-lived objects and no cycles; the default setting scans them all.
        gc.freeze()
        gc.set_threshold(100_000)
        _Service(config, workers, board).run(feeder, should_stop)


class _Service:
    def __init__(self, config: Config, workers: dict[str, Worker], board: Board) -> None:
        self._servers = config.kafka.bootstrap_servers
        self._workers = workers
        self._board = board
        self._news = BrokerNews()
        self._troubles: set[str] = set()

    def run(self, feeder: FeederLink, should_stop: Callable[[], bool]) -> None:
        workers, next_post = self._workers.values(), 0.0
        while not should_stop():
            if time.monotonic() >= next_post:
                self._post()
                next_post = time.monotonic() + POST_INTERVAL_S
            message = feeder.receive(0 if any(w.has_due_work for w in workers) else IDLE_S)
            if isinstance(message, Delivery):
                self._workers[message.task].count(message)
                feeder.confirm(message)
            elif message:
                self._news = message
                for name, counts in message.dead_letters.items():
                    self._workers[name].dead_letters = counts
            for worker in workers:
                worker.do_due_work()

    def _post(self) -> None:
        troubles = {worker: self._trouble(worker) for worker in self._workers.values()}
        current = {trouble for trouble in troubles.values() if trouble}
        for trouble in sorted(current - self._troubles):
            log.warning("%s Nothing expires meanwhile. Trying again.", trouble)
        self._troubles = current
        broker_up = self._news.has_answered and not self._news.is_out
        self._board.post([worker.view(broker_up, trouble) for worker, trouble in troubles.items()])

    def _trouble(self, worker: Worker) -> str | None:
        """Why the task cannot read. For one that never has, the config is wrong: that is fatal."""
        news = self._news
        if news.is_out:
            trouble = news.denial or f"Kafka does not answer at {self._servers}."
            if not news.has_answered and not any(w.has_begun for w in self._workers.values()):
                if news.denial:
                    raise MonitorError(news.denial)
                raise MonitorError(
                    f"{trouble} Start the broker, or correct kafka.bootstrap_servers. To try the "
                    "monitor without Kafka, run `monitor demo`."
                )
            return trouble
        for stream in STREAMS:
            topic = worker.config.stream(stream).topic
            if topic in news.missing:
                trouble = f"There is no topic {topic!r} at {self._servers}."
                if not worker.has_begun:
                    nearest = news.missing[topic]
                    raise UsageError(
                        trouble
                        + (f" Did you mean {nearest!r}?" if nearest else "")
                        + f" Correct tasks.{worker.name}.{stream}.topic, or create the topic."
                    )
                return trouble
        return news.pauses.get(worker.name)
