"""A single instance's service process: counts what the feeder delivers.

A feeder serves one set of tasks. After a reload or a recount it is replaced, and the next one
reads on from the stored offsets, as after a restart.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from monitor.config.schema import Config
from monitor.findings.view import Serving, TaskView
from monitor.outputs.view_cache import ViewCache
from monitor.service.config_source import ConfigSource
from monitor.service.read_problems import BrokerNews, ReadStatus
from monitor.service.single.link import Delivery, FeederLink
from monitor.service.single.task_set import TaskSet
from monitor.service.supervisor import Phase, Problems, Supervisor
from monitor.store.flags import NO_FLAGS, Flags
from monitor.store.rocks import RocksStore

IDLE_S = 0.1


def serve(
    config: Config,
    view_cache: ViewCache,
    should_stop: Callable[[], bool],
    flags: Flags = NO_FLAGS,
    source: ConfigSource | None = None,
) -> None:
    with RocksStore(Path(config.state.dir).expanduser()) as store:
        task_set, news = TaskSet(config, store, flags), BrokerNews()
        supervisor = Supervisor(view_cache, should_stop, source)
        while not should_stop():
            with FeederLink() as feeder:
                task_set.open()
                phase = _Counting(task_set, feeder, news)
                supervisor.run(phase, task_set.config, lambda new: partial(task_set.reload, new))
            news = phase.news


class _Counting(Phase):
    post_interval_s = 0.5

    def __init__(self, task_set: TaskSet, feeder: FeederLink, news: BrokerNews) -> None:
        self.news = news
        self._task_set = task_set
        self._feeder = feeder
        self._tasks = task_set.tasks
        self._is_first_start = not any(task.has_begun for task in self._tasks.values())
        self._config, offsets_by_task = task_set.for_feeder()
        feeder.start_reading(self._config, offsets_by_task)

    def status(self) -> ReadStatus:
        begun, feeder = [name for name, t in self._tasks.items() if t.has_begun], self._feeder
        return ReadStatus(
            self._config, self.news, begun, self._is_first_start, feeder.is_working, feeder.problem
        )

    def views(self, broker_up: bool, problems: Problems) -> list[TaskView]:
        serving = {name: recount.serving() for name, recount in self._task_set.recounts.items()}
        return [
            task.view(broker_up, problems[name], serving.get(name) or Serving())
            for name, task in self._task_set.serving.items()
        ]

    def turn(self) -> bool:
        tasks = self._tasks.values()
        message = self._feeder.receive(0 if any(task.has_due_work for task in tasks) else IDLE_S)
        if isinstance(message, list):
            for delivery in message:
                self._count(delivery)
            self._feeder.confirm(message)
        elif message:
            # A new feeder that has yet to hear from the broker knows less than the last did.
            self.news = message if message.has_answered or message.is_out else self.news
            for name, counts in message.dead_letters.items():
                self._tasks[name].dead_letters = counts
        for task in tasks:
            task.do_due_work()
        return self._task_set.has_finished_recount()

    def _count(self, delivery: Delivery) -> None:
        self._tasks[delivery.task].count(delivery)
        if delivery.task not in self._task_set.serving:  # a recount repeats no dead letters
            delivery.predictions.rejections, delivery.labels.rejections = [], []
