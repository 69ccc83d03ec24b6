"""Creates a task's internal topics, or checks those that exist.

The first record of the checkpoints topic is the manifest: the format, the topics' ids, the first
meaning and where reading starts. Workers that start together may each write one; the first holds.
"""

import contextlib
import hashlib
import uuid
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
)
from msgspec import Struct

from monitor.clock import wall_time
from monitor.config.schema import Config, KafkaConfig
from monitor.config.task import TaskConfig
from monitor.errors import MonitorError, UsageError
from monitor.service.cluster.kafka.clients import (
    TIMEOUT_S,
    InternalRecord,
    OutOfRange,
    Tail,
    extents_of,
    translated_errors,
    write_one,
)
from monitor.service.cluster.kafka.creation import create_missing
from monitor.service.cluster.kafka.flag_log import used_flags
from monitor.service.cluster.kafka.topics import KafkaNames, Needs, needs_of
from monitor.sources.kafka.client import Extent, Unavailable
from monitor.sources.kafka.confluent import client_settings
from monitor.sources.kafka.reader import InputOffsets, TopicMark
from monitor.store.differences import Meaning
from monitor.store.flags import RESET_TASK, next_flag

FORMAT_VERSION = 3  # of everything in the internal topics


class Manifest(Struct):
    """JSON in every format version."""

    format: int  # at the founding. An upgrade leaves it, and marks the checkpoints instead
    topic_ids: dict[str, str | None]
    meaning: Meaning
    start: InputOffsets  # of the inputs. Empty unless `start_from` was `latest`


class Cluster(NamedTuple):
    """One task's cluster, as a worker found it at its start."""

    config: Config
    name: str
    names: KafkaNames
    shards: int
    topic_ids: dict[str, str | None]
    start: InputOffsets
    founding_format: int
    founding_meaning: Meaning
    revision: int = 0  # of the settings. See `revisions`
    counted_slices: tuple[str, ...] = ()  # by shard 0. Removed ones must still be read

    @property
    def task(self) -> TaskConfig:
        return self.config.tasks[self.name]

    @property
    def kafka(self) -> KafkaConfig:
        return self.config.kafka

    @property
    def identity(self) -> str:
        """New after a reset, so that old offsets and old local state are never used."""
        return hashlib.sha256(f"{sorted(self.topic_ids.items())}".encode()).hexdigest()[:8]

    def extents(self, *topics: str) -> dict[str, Extent]:
        found = extents_of(self.kafka, topics)
        for topic in topics:
            if topic not in found or found[topic].topic_id != self.topic_ids[topic]:
                raise MonitorError(f"{_recreated(topic)} {_how_to_reset(self.config, self.name)}")
        return found


class NotFounded(Exception):
    """The message says what a worker would do about it."""


def found_cluster(config: Config, name: str, may_create: bool = True) -> Cluster:
    """Raises Unavailable if it is worth trying again, or NotFounded if it may not create."""
    names, kafka = KafkaNames.of(config.kafka.group_id, name), config.kafka
    task, admin = config.tasks[name], AdminClient(client_settings(kafka))
    needs, shards = needs_of(names, task), config.cluster.shards or 1
    with translated_errors():
        if may_create:
            create_missing(admin, needs, shards, config.cluster.replication_factor)
        extents = extents_of(kafka, names.topics)
        if may_create and len(extents) < len(needs):
            raise Unavailable("the internal topics are not there yet")
        for topic, extent in extents.items():
            if len(extent.ends) != shards:
                raise UsageError(
                    f"cluster.shards is {shards}, but the topic {topic} has {len(extent.ends)} "
                    f"partitions, and the number of shards is fixed. Change it back. "
                    f"{_how_to_reset(config, name)}"
                )
        if extents:
            _check_settings(admin, {t: needs[t] for t in extents}, kafka.bootstrap_servers)
    topic_ids = {topic: extent.topic_id for topic, extent in extents.items()}
    ours = Manifest(FORMAT_VERSION, topic_ids, task.meaning(), InputOffsets())
    missing = sorted(needs.keys() - extents.keys())
    if not any(end for extent in extents.values() for end in extent.ends.values()):
        if not may_create:
            creates = f"creates the topics {', '.join(missing)}, and " if missing else ""
            raise NotFounded(f"the cluster has no counts yet. `run` {creates}starts anew.")
        ours.start = _start(kafka, task)
        key = b"manifest " + uuid.uuid4().hex.encode()  # compaction must keep the first
        write_one(kafka, InternalRecord(names.checkpoints, 0, msgspec.json.encode(ours), key))
    elif missing:
        raise UsageError(f"{_recreated(missing[0])} {_how_to_reset(config, name)}")
    elif not extents_of(kafka, [names.checkpoints])[names.checkpoints].ends[0]:
        raise UsageError(
            f"The topic {names.checkpoints} is empty, but the other internal topics, whose "
            f"meaning it holds, are not. {_how_to_reset(config, name)}"
        )
    stored = _read_manifest(config, names.checkpoints, name)
    _check_manifest(config, name, stored, ours)
    return Cluster(
        config, name, names, shards, topic_ids, stored.start, stored.format, stored.meaning
    )


def create_flag_log(config: Config, name: str) -> None:
    """Unless it exists. Raises Unavailable if it is worth trying again."""
    kafka, admin = config.kafka, AdminClient(client_settings(config.kafka))
    needs = {KafkaNames.of(config.kafka.group_id, name).flags: Needs()}
    with translated_errors():
        create_missing(admin, needs, 1, config.cluster.replication_factor)
        if not extents_of(kafka, needs):
            raise Unavailable("the topic of flags is not there yet")
        _check_settings(admin, needs, kafka.bootstrap_servers)


def founded_tasks(config: Config) -> list[str]:
    """Those that have internal topics."""
    topics = {name: KafkaNames.of(config.kafka.group_id, name).checkpoints for name in config.tasks}
    found = extents_of(config.kafka, topics.values())
    return [name for name, topic in topics.items() if topic in found]


def has_workers(config: Config, clusters: Collection[KafkaNames]) -> bool:
    """It goes by the inputs' groups, since the shards' keep a worker that has stopped."""
    ids = [names.inputs_group for names in clusters]
    admin: Any = AdminClient(client_settings(config.kafka))
    with translated_errors():
        answers = admin.describe_consumer_groups(ids, request_timeout=TIMEOUT_S).values()
        groups = [_unless(KafkaError.GROUP_ID_NOT_FOUND, answer.result) for answer in answers]
    return any(group and group.members for group in groups)


def check_format(task: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"The internal topics of task {task} have format {version}, from a newer release; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade classifier-monitor."
        )


def _start(kafka: KafkaConfig, task: TaskConfig) -> InputOffsets:
    start = InputOffsets()
    if kafka.start_from == "latest":
        for topic, extent in extents_of(kafka, set(task.topics.values())).items():
            start.topics[topic] = TopicMark(extent.topic_id, extent.ends)
            if topic == task.labels.topic and any(extent.ends.values()):
                start.labels_from = wall_time()
    return start


def _unless(code: int, result: Callable[[], Any]) -> Any:
    try:
        return result()
    except KafkaException as error:
        if error.args[0].code() != code:
            raise
        return None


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


def _read_manifest(config: Config, topic: str, task: str) -> Manifest:
    with (
        contextlib.closing(Tail(config.kafka, topic, {0: 0})) as tail,
        contextlib.suppress(OutOfRange, msgspec.DecodeError),
    ):
        for _, _, value in tail.poll(1, TIMEOUT_S):
            return msgspec.json.decode(value, type=Manifest)
        raise Unavailable(f"{topic} cannot be read")
    raise UsageError(
        f"The topic {topic} does not begin with what a worker writes there. If it belongs to "
        f"something else, change kafka.group_id. {_how_to_reset(config, task)}"
    )


def _check_manifest(config: Config, task: str, stored: Manifest, ours: Manifest) -> None:
    check_format(task, stored.format)
    for topic, topic_id in ours.topic_ids.items():
        if stored.topic_ids.get(topic) != topic_id:
            raise UsageError(f"{_recreated(topic)} {_how_to_reset(config, task)}")


def _recreated(topic: str) -> str:
    return f"The topic {topic} was deleted, and part of the cluster's state with it."


def _how_to_reset(config: Config, task: str) -> str:
    return (
        "To discard the task's state and count again from the inputs, stop every worker and run "
        f"one with {next_flag(RESET_TASK, task, used_flags(config, task))}."
    )
