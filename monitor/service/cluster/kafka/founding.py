"""Creates a task's internal topics, or checks those that exist.

The first record of the checkpoints topic is the manifest: the format, the topics' ids, the first
meaning and where reading starts. Workers that start together may each write one; the first holds.
"""

import contextlib
import hashlib
import uuid
from typing import NamedTuple

import msgspec
from msgspec import Struct

from monitor.clock import wall_time
from monitor.config.schema import Config, KafkaConfig
from monitor.config.task import TaskConfig
from monitor.errors import MonitorError, UsageError
from monitor.service.cluster.kafka.clients import (
    TIMEOUT_S,
    OutOfRange,
    Tail,
    extents_of,
    write_first,
)
from monitor.service.cluster.kafka.flags import used_flags
from monitor.service.cluster.kafka.topics import KafkaNames, needs_of, open_topics
from monitor.sources.kafka.client import Extent, Unavailable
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
                raise MonitorError(str(_needs_reset(self.config, self.name, _recreated(topic))))
        return found


class NotFounded(Exception):
    """The message says what a worker would do about it."""


def found_cluster(config: Config, name: str, may_create: bool = True) -> Cluster:
    """Raises Unavailable if it is worth trying again, or NotFounded if it may not create."""
    names, kafka = KafkaNames.of(config.kafka.group_id, name), config.kafka
    task, shards = config.tasks[name], config.cluster.shards or 1
    extents = open_topics(config, needs_of(names, task), shards, may_create)
    for topic, extent in extents.items():
        if len(extent.ends) != shards:
            raise _needs_reset(
                config,
                name,
                f"cluster.shards is {shards}, but the topic {topic} has {len(extent.ends)} "
                "partitions, and the number of shards is fixed. Change it back.",
            )
    topic_ids = {topic: extent.topic_id for topic, extent in extents.items()}
    ours = Manifest(FORMAT_VERSION, topic_ids, task.meaning(), InputOffsets())
    missing = sorted(set(names.topics) - extents.keys())
    if not any(end for extent in extents.values() for end in extent.ends.values()):
        if not may_create:
            creates = f"creates the topics {', '.join(missing)}, and " if missing else ""
            raise NotFounded(f"the cluster has no counts yet. `run` {creates}starts anew.")
        ours.start = _start(kafka, task)
        key = b"manifest " + uuid.uuid4().hex.encode()  # compaction must keep the first
        write_first(kafka, names.checkpoints, (key, msgspec.json.encode(ours)))
    elif missing:
        raise _needs_reset(config, name, _recreated(missing[0]))
    elif not extents_of(kafka, [names.checkpoints])[names.checkpoints].ends[0]:
        why = "is empty, but the other internal topics, whose meaning it holds, are not"
        raise _needs_reset(config, name, f"The topic {names.checkpoints} {why}.")
    stored = _read_manifest(config, names.checkpoints, name)
    check_format(name, stored.format)
    for topic, topic_id in topic_ids.items():
        if stored.topic_ids.get(topic) != topic_id:
            raise _needs_reset(config, name, _recreated(topic))
    return Cluster(
        config, name, names, shards, topic_ids, stored.start, stored.format, stored.meaning
    )


def founded_tasks(config: Config) -> list[str]:
    """Those that have internal topics."""
    topics = {name: KafkaNames.of(config.kafka.group_id, name).checkpoints for name in config.tasks}
    found = extents_of(config.kafka, topics.values())
    return [name for name, topic in topics.items() if topic in found]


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


def _read_manifest(config: Config, topic: str, task: str) -> Manifest:
    with (
        contextlib.closing(Tail(config.kafka, topic, {0: 0})) as tail,
        contextlib.suppress(OutOfRange, msgspec.DecodeError),
    ):
        for _, _, value in tail.poll(1, TIMEOUT_S):
            return msgspec.json.decode(value, type=Manifest)
        raise Unavailable(f"{topic} cannot be read")
    why = f"The topic {topic} does not begin with what a worker writes there."
    raise _needs_reset(
        config, task, f"{why} If it belongs to something else, change kafka.group_id."
    )


def _recreated(topic: str) -> str:
    return f"The topic {topic} was deleted, and part of the cluster's state with it."


def _needs_reset(config: Config, task: str, why: str) -> UsageError:
    return UsageError(
        f"{why} To discard the task's state and count again from the inputs, stop every worker and "
        f"run one with {next_flag(RESET_TASK, task, used_flags(config, task))}."
    )
