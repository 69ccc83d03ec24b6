"""The loop that reads and decodes, for a lone instance's feeder and for a cluster's forwarder.

The caller shows it each probe, and takes turns. A turn serves one lane, and gives one batch for all
of that lane's tasks together.

A lane is one consumer, and the tasks that get its records. A consumer stands at one offset in each
partition: that of the task which is furthest back. So the tasks that keep up share one lane, and
those with a backlog share others, with tasks that are near.
"""

import time
from collections import deque
from collections.abc import Collection, Sequence

from monitor.clock import wall_time
from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.client import Bounds, Partition, Unavailable
from monitor.sources.kafka.connect import open_consumer
from monitor.sources.kafka.task_input import TaskBatch, TaskInput
from monitor.sources.kafka.watcher import Probe

MAX_BACKLOG_LANES = 3
BACKLOG_ROWS = 100_000  # a task with more unread has a backlog, until a tenth of that is left


class Lane:
    def __init__(self, config: KafkaConfig, tasks: Collection[TaskInput], bounds: Bounds) -> None:
        """Raises Unavailable."""
        self.tasks = deque(tasks)  # the next to be served is first
        self.is_busy = False  # its last turn ended with more to do
        self._bounds = bounds
        self._epochs = [(task, task.reader.epoch) for task in tasks]
        self._positions: dict[Partition, int] = {}
        self._readers_of: dict[str, list[TaskInput]] = {}
        for task in tasks:
            task.drop_fetched()
            for partition, offset in task.reader.positions().items():
                self._positions[partition] = min(offset, self._positions.get(partition, offset))
            for topic in task.reader.topics:
                self._readers_of.setdefault(topic, []).append(task)
        with_headers = any(task.needs_headers for task in tasks)
        self._consumer = open_consumer(
            config, self._positions, self._ends, with_headers, bounds.size
        )

    def _ends(self) -> dict[Partition, int]:
        return {p: end for task in self.tasks for p, end in task.reader.ends().items()}

    def is_for(self, tasks: Collection[TaskInput]) -> bool:
        """Exactly these, and none has had to change a position since the consumer was opened."""
        return set(self._epochs) == {(task, task.reader.epoch) for task in tasks}

    def fetch(self, timeout_s: float) -> bool:
        """Hand out the next records. False if a position is out of range. Raises Unavailable."""
        fetched = self._consumer.poll(self._bounds.rows, timeout_s)
        if fetched.denial or fetched.positions != self._positions:
            for task in self.tasks:
                task.denial = fetched.denial
        for partition, end in fetched.positions.items():
            if end != self._positions[partition]:
                self._positions[partition] = end
                for task in self._readers_of[partition[0]]:
                    task.add_fetched(partition, fetched.by_partition.get(partition, []), end)
        return not fetched.out_of_range

    def close(self) -> None:
        for task in self.tasks:
            task.drop_fetched()
        self._consumer.close()


def group_into_lanes(tasks: Sequence[TaskInput]) -> list[list[TaskInput]]:
    keeping_up: list[TaskInput] = []
    behind: list[list[TaskInput]] = []
    for task in tasks:
        limit = BACKLOG_ROWS // 10 if task.has_backlog else BACKLOG_ROWS
        task.has_backlog = task.unread_rows() > limit
        if not task.has_backlog:
            keeping_up.append(task)
            continue
        distances = [max(map(task.rows_between, group)) for group in behind]
        if distances and (min(distances) <= BACKLOG_ROWS or len(behind) == MAX_BACKLOG_LANES):
            behind[distances.index(min(distances))].append(task)
        else:
            behind.append([task])
    return [group for group in (keeping_up, *behind) if group]


class Ingest:
    """For one thread."""

    def __init__(self, config: KafkaConfig, tasks: Sequence[TaskInput], bounds: Bounds) -> None:
        self._config = config
        self._tasks = tasks
        self._bounds = bounds
        self._lanes: deque[Lane] = deque()  # the next to be served is first
        self._reading: list[TaskInput] = []  # those in the lanes
        self._probe: Probe | None = None
        self._has_news = False  # a probe has come since the last turn

    def observe(self, probe: Probe) -> None:
        if probe is not self._probe:
            self._probe, self._has_news = probe, True
            for task in self._tasks:
                task.observe(probe)

    def turn(self, wait_s: float) -> list[TaskBatch]:
        """The tasks whose place has changed. It waits to fill a batch if no other lane is busy."""
        reading = [task for task in self._tasks if task.can_read]
        if self._has_news or reading != self._reading:
            self._arrange(reading)
        task_batches = []
        if self._has_news:
            self._has_news = False
            # With no room for records, this hands on the watermark and lag that the probe brought.
            checked = (task for task in self._tasks if not task.decoder.is_checking)
            news = (task.take(0, wall_time())[0] for task in checked)
            task_batches = [task_batch for task_batch in news if task_batch]
        if not self._lanes:
            time.sleep(0 if task_batches else wait_s)
            return task_batches
        lane = self._lanes[0]
        self._lanes.rotate(-1)
        must_hurry = task_batches or any(each.is_busy for each in self._lanes if each is not lane)
        return task_batches + self._serve(lane, 0 if must_hurry else wait_s / len(self._lanes))

    def close(self) -> None:
        """It may be used again. The next probe opens new consumers."""
        for task in self._tasks:
            task.reader.stop()
        self._arrange([])

    def _arrange(self, reading: list[TaskInput]) -> None:
        self._reading, groups = reading, group_into_lanes(reading)
        for lane in list(self._lanes):
            if group := next(filter(lane.is_for, groups), None):
                groups.remove(group)
            else:
                self._lanes.remove(lane)
                lane.close()
        try:
            while groups:
                self._lanes.append(Lane(self._config, groups[-1], self._bounds))
                groups.pop()
        except Unavailable:  # the watcher reports the outage, and its next probe brings another try
            for task in (task for group in groups for task in group):
                task.reader.stop()

    def _serve(self, lane: Lane, wait_s: float) -> list[TaskBatch]:
        if not any(task.has_fetched for task in lane.tasks):
            try:
                is_usable = lane.fetch(wait_s)
            except Unavailable:
                is_usable = False
            if not is_usable:
                for task in lane.tasks:
                    task.reader.stop()
                return []
        task_batches, left, now = [], self._bounds.rows, wall_time()
        for _ in range(len(lane.tasks)):
            task = lane.tasks[0]
            lane.tasks.rotate(-1)
            if task.has_fetched:
                task_batch, left = task.take(left, now)
                task_batches += [task_batch] if task_batch else []
                if left <= 0:
                    break
        lane.is_busy = bool(task_batches) and (
            left <= 0 or any(task.has_fetched or task.has_backlog for task in lane.tasks)
        )
        return task_batches
