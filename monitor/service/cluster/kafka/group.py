"""Membership of a consumer group, used only to learn which partitions are ours.

The records are read by other consumers, from positions that the group does not hold. An assignment
can be out of date, as after a freeze, so nothing may depend on it for being correct.
"""

import socket
import time
from collections.abc import Collection, Mapping
from concurrent.futures import wait
from typing import Any

import confluent_kafka
from confluent_kafka import OFFSET_END, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient

from monitor.config.schema import Config
from monitor.errors import MonitorError
from monitor.service.cluster.kafka.clients import (
    STALL_S,
    TIMEOUT_S,
    code_of,
    translate,
    translated_errors,
)
from monitor.service.cluster.kafka.topics import KafkaNames
from monitor.service.supervisor import in_background
from monitor.sources.kafka.client import CLIENT_ID, Partition, Unavailable
from monitor.sources.kafka.confluent import LOGIN_ERRORS, client_settings

LEAVE_S = 3
NAMELESS_SESSION_MS = 15_000  # such a member has no state, so there is no reason to wait for it


class Replaced(Unavailable):
    """Another process has joined under this member's name."""


class Membership:
    def __init__(
        self, config: Config, group_id: str, topics: Collection[str], name: str | None = None
    ) -> None:
        """A member with a `name` is static: only the end of its session puts it out."""
        session_ms = config.cluster.session_timeout.us // 1000
        if not name:
            session_ms = min(session_ms, NAMELESS_SESSION_MS)
        self.partitions: frozenset[Partition] = frozenset()
        self.has_joined = False
        self._joined_at = time.monotonic()
        self._patience_s = session_ms / 1000 + STALL_S  # a rebalance waits for lost members
        self._consumer: Any = confluent_kafka.Consumer(
            client_settings(config.kafka)
            | {
                "client.id": f"{CLIENT_ID}@{socket.gethostname()}",
                "group.id": group_id,
                "partition.assignment.strategy": "cooperative-sticky",
                "session.timeout.ms": session_ms,
                "heartbeat.interval.ms": min(1000, session_ms // 5),
                "enable.auto.commit": False,
                "topic.metadata.refresh.interval.ms": 5000,  # finds new partitions
            }
            | ({"group.instance.id": name} if name else {})
        )
        self._consumer.subscribe(
            list(topics), on_assign=self._gain, on_revoke=self._give_up, on_lost=self._lose
        )

    def poll(self) -> None:
        """Brings `partitions` up to date. One who stops calling this is put out of the group."""
        with translated_errors():
            for message in self._consumer.consume(100, 0):
                if (error := message.error()) and "group.instance.id" in error.str():
                    raise Replaced(error.str())  # its code only says that it is fatal
                if error and (error.fatal() or error.code() in LOGIN_ERRORS):
                    raise Unavailable(error.str())
                if error and isinstance(refusal := translate(error), MonitorError):
                    raise refusal
        if self.has_joined:
            self._joined_at = time.monotonic()
        elif time.monotonic() - self._joined_at > self._patience_s:
            raise Unavailable("it cannot join its consumer group")

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, str]]:
        """The offset and its note, for those that have any."""
        with translated_errors():
            found = self._consumer.committed([TopicPartition(*p) for p in partitions], TIMEOUT_S)
        for each in found:
            if each.error:
                raise translate(each.error)
        return {
            (p.topic, p.partition): (p.offset, p.metadata or "") for p in found if p.offset >= 0
        }

    def commit(self, offsets: Mapping[Partition, tuple[int, str]]) -> None:
        """It does not wait for the answer."""
        given = [TopicPartition(*partition, *offset) for partition, offset in offsets.items()]
        with translated_errors():
            if given:
                self._consumer.commit(offsets=given, asynchronous=True)

    def leave(self) -> None:
        """Closing can block for as long as the broker is silent, so it is left to a thread."""
        wait([in_background(self._consumer.close)], LEAVE_S)

    def _gain(self, consumer: Any, partitions: list[Any]) -> None:
        for partition in partitions:
            partition.offset = OFFSET_END
        consumer.incremental_assign(partitions)
        consumer.pause(partitions)
        self.partitions |= {(each.topic, each.partition) for each in partitions}
        self.has_joined = True

    def _give_up(self, _: object, partitions: list[Any]) -> None:
        self.partitions -= {(each.topic, each.partition) for each in partitions}

    def _lose(self, consumer: object, partitions: list[Any]) -> None:
        self._give_up(consumer, partitions)
        self.has_joined, self._joined_at = False, time.monotonic()  # time frozen does not count


def has_workers(config: Config, clusters: Collection[KafkaNames]) -> bool:
    """It goes by the inputs' groups, since the shards' keep a worker that has stopped."""
    admin: Any = AdminClient(client_settings(config.kafka))
    with translated_errors():
        ids = [names.inputs for names in clusters]
        answers = admin.describe_consumer_groups(ids, request_timeout=TIMEOUT_S).values()
        found = [own for own in answers if code_of(own) != KafkaError.GROUP_ID_NOT_FOUND]
        return any(answer.result().members for answer in found)
