"""A task's internal topics: their names, the settings that they need, and their creation."""

import hashlib
import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic  # type: ignore[attr-defined]

from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.engine.events import DAY_US, SECOND
from monitor.engine.rules import Rules
from monitor.errors import UsageError
from monitor.service.cluster.kafka.clients import (
    MAX_MESSAGE_BYTES,
    TIMEOUT_S,
    extents_of,
    translate,
    translated_errors,
)
from monitor.sources.kafka.client import Extent, Unavailable
from monitor.sources.kafka.confluent import client_settings

log = logging.getLogger(__name__)

HOUR_MS = 3_600_000
# Owners delete what they no longer need, so retention only has to outlast an outage.
OUTAGE_MS = 7 * 24 * HOUR_MS
LONGEST_PAUSE_US = DAY_US  # between two rounds of `shards.rewriting`, unless cases last longer
COPIES = 3
_REFUSALS = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)


class KafkaNames(NamedTuple):
    """Of the topics, the consumer groups and the transactional ids."""

    stem: str
    events: str
    cases: str
    checkpoints: str
    counts: str
    flags: str
    inputs: str  # the group that shares out the input partitions

    @classmethod
    def of(cls, group_id: str, task: str) -> "KafkaNames":
        wanted = f"{group_id}.{task}"
        if (stem := re.sub(r"[^A-Za-z0-9._-]", "_", wanted)[:200]) != wanted:
            stem += f"-{hashlib.sha256(wanted.encode()).hexdigest()[:8]}"
        return cls(stem, *(f"{stem}.{ending}" for ending in cls._fields[1:]))

    @property
    def topics(self) -> list[str]:
        """Those that hold the state, and that a reset deletes."""
        return [self.events, self.cases, self.checkpoints, self.counts]

    def transactional_id(self, shard: int) -> str:
        return f"{self.stem}.{shard}"


class Needs(NamedTuple):
    """What one topic must be like."""

    retention_ms: int | None = None  # the least; None for a compacted topic
    reason: str = ""  # for that retention

    def settings(self) -> dict[str, str]:
        settings: dict[str, object] = {"max.message.bytes": MAX_MESSAGE_BYTES}
        if self.retention_ms is None:
            settings["cleanup.policy"] = "compact"
        else:
            settings |= {
                "cleanup.policy": "delete",
                "retention.ms": self.retention_ms + OUTAGE_MS,
                "retention.bytes": -1,
            }
        return {key: str(value) for key, value in settings.items()}

    def tuning(self) -> dict[str, str]:
        """Settings that it can do without. Hosted brokers refuse some."""
        if self.retention_ms is not None:
            return {"segment.bytes": str(128 << 20)}
        # Readers start at the beginning, so the part that is not yet compacted is kept short.
        return {
            "segment.ms": "600000",
            "segment.bytes": str(64 << 20),
            "min.cleanable.dirty.ratio": "0.1",
        }

    def faults(self, found: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Each setting that will not do, and why."""
        if int(found["max.message.bytes"]) < MAX_MESSAGE_BYTES:
            yield "max.message.bytes", "too small for the workers' batches"
        if self.retention_ms is None:
            if found["cleanup.policy"] != "compact":
                yield "cleanup.policy", "which would delete counts"
            return
        if found["cleanup.policy"] != "delete":
            yield "cleanup.policy", "but its records have no keys"
        if 0 <= int(found["retention.ms"]) < self.retention_ms:
            yield "retention.ms", f"but {self.reason} need at least {self.retention_ms}"
        if int(found["retention.bytes"]) >= 0:
            yield "retention.bytes", f"which could delete {self.reason}"


def needs_of(names: KafkaNames, task: TaskConfig) -> dict[str, Needs]:
    # With implied labels, ticks are released up to two grace periods behind the watermark.
    open_ms = (
        expired_by(task.rules(), task.join.max_future.us, 0) + 2 * task.join.grace.us
    ) // 1000
    return {
        names.events: Needs(HOUR_MS, "events that wait for their shard"),
        names.cases: Needs(
            max(open_ms, LONGEST_PAUSE_US // 1000) + HOUR_MS, "open cases and the ids of ended ones"
        ),
        names.checkpoints: Needs(),
        names.counts: Needs(),
    }


def expired_by(rules: Rules, newest_event: int, written: int) -> int:
    """When the expiring keys that were written at that time are gone: once the watermark, and the
    ticks released, have passed the result. Timers fire on whole seconds, hence the margin.
    """
    by_event = newest_event + max(rules.horizon_us, rules.settle_us)
    return max(by_event, written + rules.grace_us) + 2 * SECOND


def open_topics(
    config: Config, needs: Mapping[str, Needs], partitions: int, may_create: bool = True
) -> dict[str, Extent]:
    """Refuses one with wrong settings. Raises Unavailable if it is worth trying again."""
    admin = AdminClient(client_settings(config.kafka))
    with translated_errors():
        if may_create:
            create_missing(admin, needs, partitions, config.cluster.replication_factor)
        extents = extents_of(config.kafka, needs)
        if may_create and len(extents) < len(needs):
            raise Unavailable("the internal topics are not there yet")
        if extents:
            _check_settings(admin, {t: needs[t] for t in extents}, config.kafka.bootstrap_servers)
    return extents


def create_missing(admin: Any, needs: Mapping[str, Needs], shards: int, copies: int | None) -> None:
    """With as much tuning as the broker allows."""
    metadata = admin.list_topics(timeout=TIMEOUT_S)
    if not (missing := [topic for topic in needs if topic not in metadata.topics]):
        return
    copies = copies or _default_copies(admin, metadata, missing[0], needs[missing[0]])

    def create(topic: str, tuning: dict[str, str], **options: bool) -> KafkaError | None:
        new = NewTopic(topic, shards, copies, config=needs[topic].settings() | tuning)
        error = admin.create_topics([new], request_timeout=TIMEOUT_S, **options)[topic].exception()
        is_there = not error or error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS
        return None if is_there else error.args[0]

    refused: set[str] = set()
    for topic in missing:
        tuning = needs[topic].tuning()
        error = create(topic, tuning)
        if error and error.code() in _REFUSALS:
            allowed = {
                key: value
                for key, value in tuning.items()
                if not create(topic, {key: value}, validate_only=True)
            }
            refused |= tuning.keys() - allowed.keys()
            error = create(topic, allowed)
        if error:
            raise translate(error)
    log.info("Created the topics %s.", ", ".join(missing))
    if refused:
        log.warning(
            "Kafka refuses %s, so the internal topics have its defaults. Counts are unaffected, "
            "but a worker may take longer to start.",
            ", ".join(sorted(refused)),
        )


def _default_copies(admin: Any, metadata: Any, topic: str, needs: Needs) -> int:
    """COPIES, or the number of brokers if fewer. The metadata leaves out those that are down.

    A KRaft controller still counts those, and puts copies on them, so it is asked. Under ZooKeeper
    they show only as holders of other topics' copies, and must be waited for.
    """
    live = len(metadata.brokers)
    for copies in range(COPIES, live, -1):
        new = NewTopic(topic, 1, copies, config=needs.settings())
        answers = admin.create_topics([new], request_timeout=TIMEOUT_S, validate_only=True)
        if not (error := answers[topic].exception()):
            return copies
        if error.args[0].code() not in (KafkaError.INVALID_REPLICATION_FACTOR, *_REFUSALS):
            raise translate(error.args[0])  # if the topic exists by now, it is tried again
    partitions = (each for own in metadata.topics.values() for each in own.partitions.values())
    holders = {broker for partition in partitions for broker in partition.replicas}
    if live < COPIES and (down := holders - metadata.brokers.keys()):
        raise Unavailable(
            f"broker {min(down)} is down. If that is for good, set cluster.replication_factor"
        )
    return min(COPIES, live)


def _check_settings(admin: Any, needs: dict[str, Needs], servers: str) -> None:
    resources = [ConfigResource(ConfigResource.Type.TOPIC, topic) for topic in needs]
    problems = []
    for resource, answer in admin.describe_configs(resources, request_timeout=TIMEOUT_S).items():
        found = {key: entry.value for key, entry in answer.result().items()}
        if faults := dict(needs[resource.name].faults(found)):
            wanted = needs[resource.name].settings()
            causes = "; ".join(f"{key}={found[key]}, {why}" for key, why in faults.items())
            problems.append(
                f"The topic {resource.name} has {causes}. Run `kafka-configs.sh --bootstrap-server "
                f"{servers} --alter --topic {resource.name} --add-config "
                f"{','.join(f'{key}={wanted[key]}' for key in faults)}`."
            )
    if problems:
        raise UsageError(" ".join(problems))
