"""Why a task cannot read. While no task ever has, the config is wrong, and that is fatal."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

from monitor.config.schema import Config
from monitor.engine.events import STREAMS
from monitor.errors import MonitorError, UsageError
from monitor.sources.kafka.watcher import Watcher


class BrokerNews(Struct, tag=True):
    has_answered: bool = False  # ever, since the start
    is_out: bool = False  # the last request failed
    missing: dict[str, str | None] = {}  # topics that do not exist, each with the nearest that does
    refused: frozenset[str] = frozenset()  # topics that this client may not describe
    denial: str | None = None  # why it is out, if TLS or the login is what fails
    without_offsets: dict[str, list[int]] = {}  # topics, each with the partitions that gave none
    pauses: dict[str, str] = {}  # tasks that wait for the registry, the clock or a login, and why
    dead_letters: dict[str, dict[str, int]] = {}  # by task, then outcome

    @classmethod
    def of(cls, watcher: Watcher) -> "BrokerNews":
        probe = watcher.probe
        return cls(
            has_answered=bool(probe),
            is_out=watcher.is_out,
            missing=probe.missing if probe else {},
            refused=probe.refused if probe else frozenset(),
            denial=watcher.denial,
            without_offsets=dict(probe.without_offsets) if probe else {},
        )


class ReadStatus(NamedTuple):
    config: Config  # that is read by
    news: BrokerNews
    begun: Collection[str]  # the tasks that have ever read
    is_first_start: bool = False  # none had when this service started to read
    is_working: bool = True  # nothing is stuck that a restart could cure
    problem_of_all: str | None = None

    @property
    def is_up(self) -> bool:
        return self.news.has_answered and not (self.news.is_out or self.problem_of_all)

    def problems(self) -> dict[str, str | None]:
        return {name: self.problem_of_all or self._of_task(name) for name in self.config.tasks}

    def _of_task(self, name: str) -> str | None:
        news, begun, servers = self.news, self.begun, self.config.kafka.bootstrap_servers
        if news.is_out:
            problem = news.denial or f"Kafka does not answer at {servers}."
            if not news.has_answered and not begun:
                if news.denial:
                    raise MonitorError(news.denial)
                raise MonitorError(
                    f"{problem} Start the broker, or correct kafka.bootstrap_servers. To try the "
                    "monitor without Kafka, run `monitor demo`."
                )
            return problem
        for stream in STREAMS:
            topic = self.config.tasks[name].stream(stream).topic
            correct = f"tasks.{name}.{stream}.topic"
            if topic in news.refused:
                kind = MonitorError
                problem = (
                    f"Kafka refuses to let this client read the topic {topic!r}. Grant it "
                    f"Describe and Read, or correct {correct}."
                )
            elif topic in news.missing:
                kind, problem = UsageError, f"There is no topic {topic!r} at {servers}."
                problem += f" Did you mean {near!r}?" if (near := news.missing[topic]) else ""
                problem += f" Correct {correct}, or create the topic."
            else:
                continue
            if self.is_first_start and name not in begun:
                raise kind(problem)
            return problem
        for topic in self.config.tasks[name].topics.values():
            if (numbers := news.without_offsets.get(topic)) is not None:
                which = "partitions" if len(numbers) > 1 else "partition"
                part = f"{which} {', '.join(map(str, numbers))} of " if numbers else ""
                return (
                    f"Kafka gives no offsets for {part}topic {topic!r}, perhaps for lack of a "
                    "leader. Check the brokers that hold its replicas."
                )
        return news.pauses.get(name)
