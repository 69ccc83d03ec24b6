"""The whole config, and its sections that all tasks share. A task's own keys are in `task`."""

import re
from typing import Annotated, Literal

from msgspec import Struct, field

from monitor.config import values
from monitor.config.changes import AT_ONCE, NEEDS_RESTART
from monitor.config.security import BasicAuth, HttpTls, KafkaTls, RegistryConfig, Sasl
from monitor.config.task import TaskConfig
from monitor.config.values import Address, Conflict, Duration, Name, Topic
from monitor.engine.events import SECOND
from monitor.errors import UsageError

MAX_SHARDS = 256

ApiVersion = Annotated[
    str, values.matching(r"[0-9]+(\.[0-9]+){1,2}", 'is not a Kafka version. Write it like "2.3"')
]
_EVENT_HUBS = re.compile(
    r"\.servicebus\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)\b", re.I
)


class KafkaConfig(Struct, frozen=True):
    bootstrap_servers: Annotated[str, values.parse_servers, "or a list"] = "localhost:9092"
    group_id: Name = "classifier-monitor"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    api_version: ApiVersion | None = None
    start_from: Literal["earliest", "latest"] = "earliest"
    tls: KafkaTls | None = None
    sasl: Sasl | None = None

    def __post_init__(self) -> None:
        if self.api_version and self.client != "kafka-python":
            raise Conflict("api_version", "applies only to `client: kafka-python`. Remove it")

    @property
    def is_event_hubs(self) -> bool:
        return _EVENT_HUBS.search(self.bootstrap_servers) is not None


class DeadLettersConfig(Struct, frozen=True):
    topic: Topic = "classifier-monitor-dead-letters"


class ClusterConfig(Struct, frozen=True):
    shards: Annotated[int, values.between(1, MAX_SHARDS)] | None = None  # None is a lone instance
    replication_factor: values.Positive | None = None  # None is 3, given the brokers
    session_timeout: Duration = Duration.parse("2m")
    stale_after: Duration = Duration.parse("30s")

    def __post_init__(self) -> None:
        for key, least_s, most_s in (("session_timeout", 1, 300), ("stale_after", 3, 600)):
            if not least_s * SECOND <= getattr(self, key).us <= most_s * SECOND:
                raise Conflict(key, f"must be from {least_s}s to {most_s // 60}m")


class StateConfig(Struct, frozen=True):
    dir: str = "./state"


class HttpConfig(Struct, frozen=True):
    listen: Address = Address("127.0.0.1", 8464)
    tls: HttpTls | None = None
    basic_auth: BasicAuth | None = None
    show_ids: bool = False

    @property
    def local_url(self) -> str:
        """As reached from the service's own machine."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.listen.host, self.listen.host)
        return f"{'https' if self.tls else 'http'}://{Address(host, self.listen.port)}"


UNCONFIGURED = TaskConfig()  # the task of a config that has none


class Config(Struct, frozen=True):
    kafka: Annotated[KafkaConfig, NEEDS_RESTART] = KafkaConfig()
    schema_registry: Annotated[RegistryConfig | None, NEEDS_RESTART] = None
    dead_letters: Annotated[DeadLettersConfig | None, NEEDS_RESTART] = None
    state: Annotated[StateConfig, NEEDS_RESTART] = StateConfig()
    http: Annotated[HttpConfig, NEEDS_RESTART] = HttpConfig()
    cluster: Annotated[ClusterConfig, NEEDS_RESTART] = ClusterConfig()
    # Where the alerts' runbook_url points: a page whose anchors are those of docs/runbook.md.
    runbook_url: Annotated[str, AT_ONCE] = "docs/runbook.md"
    # Where people open the status page, for the links in alerts.
    page_url: Annotated[str | None, AT_ONCE] = None
    tasks: dict[Name, TaskConfig] = field(default_factory=lambda: {"default": UNCONFIGURED})

    def __post_init__(self) -> None:
        if not self.tasks:
            raise Conflict("tasks", "is empty. Name one, like `tasks: {fraud: {}}`")
        if self.dead_letters and self.dead_letters.topic in self.input_topics:
            raise Conflict(
                "dead_letters.topic",
                "is read by a task, which would reject each letter again. Name another topic",
            )
        if self.cluster.shards and self.kafka.is_event_hubs:
            raise Conflict(
                "cluster.shards",
                "does not work on Azure Event Hubs: no tier takes a cluster's lz4 batches and "
                "topic settings, and Standard has no transactions. Run one instance, or a pair",
            )

    @property
    def input_topics(self) -> set[str]:
        return {topic for task in self.tasks.values() for topic in task.topics.values()}


def choose_task(config: Config, name: str | None) -> str:
    return choose_among(list(config.tasks), name, "The config")


def choose_among(tasks: list[str], name: str | None, owner: str) -> str:
    """Which task `--task` means."""
    if name is None and len(tasks) == 1:
        return tasks[0]
    if name is None or name not in tasks:
        problem = f"{owner} has several tasks" if name is None else f"There is no task {name!r}"
        raise UsageError(f"{problem}. Choose one with --task: {', '.join(tasks)}.")
    return name
