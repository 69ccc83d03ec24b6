"""Every config key, with its default, what changing it does, and the checks between keys."""

import json
import math
import sys
from typing import Annotated, Literal

from msgspec import Struct, field

from monitor.config import values
from monitor.config.alerting import AlertsConfig, DriftConfig
from monitor.config.changes import (
    AT_ONCE,
    REFUSED,
    RESTARTS_PROBABILITIES,
    STARTS_EMPTY,
    stored_values,
)
from monitor.config.registry import RegistryConfig
from monitor.config.security import BasicAuth, HttpTls, KafkaTls, Sasl
from monitor.config.values import Address, ClassName, Conflict, Duration, Name, Topic
from monitor.core.events import SECOND, STREAMS, Stream
from monitor.core.rules import Rules, TimeBasis
from monitor.core.scores import headlines
from monitor.core.windows import ALL
from monitor.syntax.paths import EventPath

MAX_SHARDS = 256
Format = Literal["json", "oip", "kserve", "seldon", "sagemaker", "cloudevents", "debezium"]


def _parse_window(text: str) -> Duration:
    if text == ALL:
        raise ValueError("is always there. Leave it out")
    if (window := Duration.parse(text)).us < SECOND:
        raise ValueError("is too short. The least is 1s")
    return window


def _stored_path(stream: "StreamConfig", path: EventPath | None) -> str | None:
    if path is None:
        return None
    return "the format's own" if path.is_default and stream.format != "json" else path.text


def _stored_where(_: object, where: dict[EventPath, str]) -> dict[str, str] | None:
    return {path.text: value for path, value in where.items()} or None


def _stored_scores(
    _: object, scores: EventPath | dict[str, EventPath] | None
) -> list[tuple[str, str]]:
    paths = scores if isinstance(scores, dict) else {"": scores} if scores else {}
    return sorted((name, path.text) for name, path in paths.items())


_PATH_REFUSED = REFUSED.stored_as(_stored_path)


class KafkaConfig(Struct, frozen=True):
    bootstrap_servers: Annotated[str, values.parse_servers, "or a list"] = "localhost:9092"
    group_id: Name = "classifier-monitor"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    api_version: Annotated[str, values.parse_api_version] | None = None
    start_from: Literal["earliest", "latest"] = "earliest"
    tls: KafkaTls | None = None
    sasl: Sasl | None = None

    def __post_init__(self) -> None:
        if self.api_version and self.client != "kafka-python":
            raise Conflict("api_version", "applies only to `client: kafka-python`. Remove it")


class DeadLettersConfig(Struct, frozen=True):
    topic: Topic = "classifier-monitor-dead-letters"


class ClusterConfig(Struct, frozen=True):
    shards: int | None = None  # None is a lone instance
    replication_factor: int | None = None  # of the internal topics; None is 3, given the brokers
    session_timeout: Duration = Duration.parse("15s")
    stale_after: Duration = Duration.parse("30s")

    def __post_init__(self) -> None:
        if self.shards is not None and not 1 <= self.shards <= MAX_SHARDS:
            raise Conflict("shards", f"must be from 1 to {MAX_SHARDS}, or null for a lone instance")
        if self.replication_factor == 0:
            raise Conflict("replication_factor", "must be at least 1")
        for key, least_s, most_s in (("session_timeout", 1, 300), ("stale_after", 3, 600)):
            if not least_s * SECOND <= getattr(self, key).us <= most_s * SECOND:
                raise Conflict(key, f"must be from {least_s}s to {most_s // 60}m")


class StateConfig(Struct, frozen=True):
    dir: str = "./state"


class HttpConfig(Struct, frozen=True):
    listen: Address = Address("127.0.0.1", 8464)
    tls: HttpTls | None = None
    basic_auth: BasicAuth | None = None


class StreamConfig(Struct, frozen=True):
    """The keys that both streams have, with the defaults for labels."""

    topic: Annotated[Topic, REFUSED] = "labels"
    format: Annotated[
        Format, REFUSED.stored_as(lambda _, name: None if name == "json" else name)
    ] = "json"
    rows: Annotated[EventPath | None, _PATH_REFUSED] = None
    where: Annotated[dict[EventPath, str], REFUSED.stored_as(_stored_where)] = {}
    id: Annotated[EventPath, _PATH_REFUSED] = EventPath.default("id")
    class_: Annotated[EventPath, _PATH_REFUSED] = field(
        default=EventPath.default("label"), name="class"
    )
    time: Annotated[EventPath | None, _PATH_REFUSED] = EventPath.default("timestamp")


class PredictionsConfig(StreamConfig, frozen=True):
    topic: Annotated[Topic, REFUSED] = "predictions"
    class_: Annotated[EventPath, _PATH_REFUSED] = field(
        default=EventPath.default("prediction"), name="class"
    )
    model: Annotated[EventPath | None, _PATH_REFUSED] = EventPath.default("model")
    version: Annotated[EventPath | None, _PATH_REFUSED] = EventPath.default("model_version")
    scores: Annotated[
        EventPath | dict[ClassName, EventPath] | None,
        RESTARTS_PROBABILITIES.stored_as(_stored_scores),
    ] = EventPath.default("scores")


class JoinConfig(Struct, frozen=True):
    horizon: Annotated[Duration, AT_ONCE] = Duration.parse("7d")
    grace: Annotated[Duration, AT_ONCE] = Duration.parse("1m")
    max_future: Annotated[Duration, AT_ONCE] = Duration.parse("5m")
    implied_label: Annotated[ClassName | None, AT_ONCE] = None
    settle: Annotated[Duration | None, AT_ONCE] = None


class EstimatesConfig(Struct, frozen=True):
    min_pairs: int = 1000  # to calibrate on, for each model version

    def __post_init__(self) -> None:
        if self.min_pairs < 1:
            raise Conflict("min_pairs", "must be at least 1")


class Limits(Struct, frozen=True):
    """What protects memory. Past these, events are rejected or folded, and counted."""

    classes: int = 2000
    models: int = 200
    slice_values: int = 1000
    event_bytes: int = 1 << 20

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            if getattr(self, key) < 1:
                raise Conflict(key, "must be at least 1")


class ExportCaps(Struct, frozen=True):
    """What protects Prometheus. The largest are exported; scores use the full counts."""

    classes: int = 100
    confusion_classes: int = 20
    models: int = 20
    slice_values: int = 20
    series: int = 50_000


class TaskConfig(Struct, frozen=True):
    predictions: PredictionsConfig = PredictionsConfig()
    labels: StreamConfig = StreamConfig()
    classes: Annotated[tuple[ClassName, ...] | None, RESTARTS_PROBABILITIES] = None
    class_map: Annotated[
        dict[ClassName, ClassName], REFUSED.stored_as(lambda _, names: names or None)
    ] = {}
    positive_class: Annotated[
        ClassName | None,
        RESTARTS_PROBABILITIES,
        REFUSED.stored_as(lambda task, name: None if task.threshold is None else name),
    ] = None
    threshold: Annotated[float | None, REFUSED] = None
    join: JoinConfig = JoinConfig()
    time_basis: Annotated[TimeBasis | None, REFUSED.stored_as(lambda task, _: task.basis)] = None
    windows: Annotated[tuple[Annotated[Duration, _parse_window], ...], STARTS_EMPTY] = tuple(
        map(Duration.parse, ("5m", "1h", "24h"))
    )
    betas: Annotated[tuple[Annotated[float, values.parse_beta], ...], AT_ONCE] = (0.5, 2.0)
    slices: Annotated[dict[Name, EventPath], STARTS_EMPTY] = {}
    drift: DriftConfig = DriftConfig()
    estimates: Annotated[EstimatesConfig, AT_ONCE] = EstimatesConfig()
    alerts: Annotated[AlertsConfig, AT_ONCE] = AlertsConfig()
    limits: Annotated[Limits, AT_ONCE] = Limits()
    export: Annotated[ExportCaps, AT_ONCE] = ExportCaps()

    def __post_init__(self) -> None:
        if len({window.us for window in self.windows}) < len(self.windows):
            raise Conflict("windows", "has two of the same length. Remove one")
        if self.join.settle is not None and self.basis == "label":
            raise Conflict(
                "join.settle", "applies only with `time_basis: prediction`. Set that, or remove it"
            )
        if self.alert_window not in self.window_names:
            raise Conflict(
                "alerts.window", f"is not a window. Use one of {', '.join(self.window_names)}"
            )
        for score in self.alerts.objectives:
            if headlines()[score].takes_beta and not self.betas:
                raise Conflict(f"alerts.objectives.{score}", "needs `betas`. List one, such as [2]")
        self._check_classes()
        if self.threshold is not None and (len(self.classes or ()) != 2 or not self.positive_class):
            raise Conflict(
                "threshold",
                "needs two `classes` and a `positive_class`, such as "
                "`classes: [ok, fraud]` and `positive_class: fraud`",
            )

    def _check_classes(self) -> None:
        if self.classes is not None and not 2 <= len(self.classes) <= self.limits.classes:
            raise Conflict(
                "classes", f"must list from 2 to {self.limits.classes} classes (limits.classes)"
            )
        named = {
            "positive_class": self.positive_class,
            "join.implied_label": self.join.implied_label,
        }
        named |= {f"class_map.{spelling}": name for spelling, name in self.class_map.items()}
        for key in ("baseline_recall", "baseline_shares"):
            named |= {f"drift.{key}.{name}": name for name in getattr(self.drift, key)}
        if isinstance(scores := self.predictions.scores, dict):
            named |= {f"predictions.scores.{name}": name for name in scores}
        for key, name in named.items():
            if name is None:
                continue
            if self.class_map.get(name, name) != name:
                raise Conflict(
                    key, f"is {name!r}, which class_map renames. Use {self.class_map[name]!r}"
                )
            if self.classes is not None and name not in self.classes:
                raise Conflict(key, f"is {name!r}, which is not in `classes`. Add it there")

    @property
    def basis(self) -> TimeBasis:
        return self.time_basis or ("label" if self.join.implied_label is None else "prediction")

    @property
    def settle(self) -> Duration:
        return self.join.settle or self.join.horizon

    @property
    def window_names(self) -> list[str]:
        return [*(window.text for window in self.windows), ALL]

    @property
    def alert_window(self) -> str:
        """By default the window nearest to an hour."""
        nearest = min(self.windows, key=lambda w: abs(math.log(w.us / 3600e6)), default=None)
        return self.alerts.window or (nearest.text if nearest else ALL)

    @property
    def slice_paths(self) -> list[EventPath]:
        return list(dict.fromkeys(self.slices.values()))

    @property
    def score_paths(self) -> list[EventPath]:
        scores = self.predictions.scores
        return list(scores.values()) if isinstance(scores, dict) else [scores] if scores else []

    @property
    def reads_headers(self) -> bool:
        paths = [self.predictions.model, self.predictions.version, *self.slice_paths]
        paths += self.score_paths
        for stream in (self.predictions, self.labels):
            if stream.format in ("kserve", "seldon", "cloudevents", "debezium"):
                return True
            paths += [stream.id, stream.class_, stream.time, *stream.where]
        return any(path and path.origin == "header" for path in paths)

    @property
    def topics(self) -> dict[Stream, str]:
        return {stream: self.stream(stream).topic for stream in STREAMS}

    def stream(self, name: Stream) -> StreamConfig:
        return self.predictions if name == "predictions" else self.labels

    def rules(self) -> Rules:
        return Rules(
            horizon_us=self.join.horizon.us,
            grace_us=self.join.grace.us,
            settle_us=self.settle.us if self.basis == "prediction" else 0,
            time_basis=self.basis,
            implied_label=self.join.implied_label,
            windows_us={window.text: window.us for window in self.windows},
            slice_paths=tuple(path.text for path in self.slice_paths),
            drift=self.drift.settings(),
            accept_at=self.drift.accept_at,
            # A list bounds the classes by itself, and junk from before it must not crowd them out.
            max_classes=sys.maxsize if self.classes else self.limits.classes,
            max_models=self.limits.models,
            max_slice_values=self.limits.slice_values,
            positive_class=self.positive_class,
            scores_source=self._scores_source(),
            classes=self.classes or (),
        )

    def _scores_source(self) -> str:
        return json.dumps(list(stored_values(self, RESTARTS_PROBABILITIES).values()))

    def meaning(self) -> dict[str, object]:
        """The settings that give stored counts their meaning, leaving out those that are unset."""
        stored = stored_values(self, REFUSED)
        return {key: value for key, value in stored.items() if value is not None}


class Config(Struct, frozen=True):
    kafka: KafkaConfig = KafkaConfig()
    schema_registry: RegistryConfig | None = None
    dead_letters: DeadLettersConfig | None = None
    state: StateConfig = StateConfig()
    http: HttpConfig = HttpConfig()
    cluster: ClusterConfig = ClusterConfig()
    # Where the alerts' runbook_url points: a page whose anchors are those of docs/runbook.md.
    runbook_url: str = "docs/runbook.md"
    tasks: dict[Name, TaskConfig] = field(default_factory=lambda: {"default": TaskConfig()})

    def __post_init__(self) -> None:
        if not self.tasks:
            raise Conflict("tasks", "is empty. Name one, like `tasks: {fraud: {}}`")
        if self.dead_letters and self.dead_letters.topic in self.input_topics:
            raise Conflict(
                "dead_letters.topic",
                "is read by a task, which would reject each letter again. Name another topic",
            )

    @property
    def input_topics(self) -> set[str]:
        return {topic for task in self.tasks.values() for topic in task.topics.values()}
