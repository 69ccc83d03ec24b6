"""What the cluster's Kafka clients have in common."""

import contextlib
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

import confluent_kafka
from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from msgspec.structs import replace

from monitor.config.schema import KafkaConfig
from monitor.errors import MonitorError
from monitor.sources.kafka.admin import Admin
from monitor.sources.kafka.client import Extent, Unavailable
from monitor.sources.kafka.confluent import ConfluentConsumer, client_settings

TIMEOUT_S = 15
STALL_S = 20  # a client that hears nothing for this long is replaced, since some never recover
MAX_MESSAGE_BYTES = 8 << 20

# Being fenced is routine, but the client prints it as fatal at any log level.
_SILENCE = logging.Logger("librdkafka", logging.CRITICAL + 1)
_ACLS = "Grant it what docs/recipes/scale-out.md lists under Permissions."
_BY_HAND = "Create the internal topics by hand, as docs/recipes/scale-out.md shows."
_FEATURES = "A cluster needs transactions and lz4 compression. Run one instance, or a pair."
_LASTING = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.INVALID_SESSION_TIMEOUT: (
        "Set cluster.session_timeout between the broker's group.min.session.timeout.ms and "
        "group.max.session.timeout.ms."
    ),
    KafkaError.INVALID_REPLICATION_FACTOR: "Lower cluster.replication_factor.",
    KafkaError.POLICY_VIOLATION: _BY_HAND,
    KafkaError.INVALID_CONFIG: _BY_HAND,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT: _FEATURES,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE: _FEATURES,
    KafkaError.TOPIC_DELETION_DISABLED: "Rename the task instead, which gives it new topics.",
    KafkaError.MSG_SIZE_TOO_LARGE: "Raise the internal topics' max.message.bytes.",
}


def internal(config: KafkaConfig) -> KafkaConfig:
    """`kafka.client` chooses only what reads the inputs."""
    return replace(config, client="confluent", api_version=None)


def translate(error: KafkaError) -> Exception:
    """Unavailable for whatever a new client may get past, which includes being fenced."""
    if remedy := _LASTING.get(error.code()):
        return MonitorError(f"Kafka refuses this worker ({error.str().rstrip('.')}). {remedy}")
    return Unavailable(error.str())


def code_of(answer: Future[Any]) -> int | None:
    """That of the error in an admin's answer, if there is one. It waits for the answer."""
    return error.args[0].code() if (error := answer.exception()) else None


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translate(error.args[0]) from error


class Tail:
    """Reads some partitions of an internal topic, from the offsets given."""

    def __init__(self, config: KafkaConfig, topic: str, offsets: Mapping[int, int]) -> None:
        self._config = config
        self._topic = topic
        self.offsets = dict(offsets)
        self.moved_at = time.monotonic()
        self._consumer: ConfluentConsumer | None = None
        self._opened_at = 0.0

    def poll(self, max_records: int, timeout_s: float) -> list[tuple[int, int, bytes]]:
        """(partition, offset, value). Raises OutOfRange, and then has not moved."""
        if time.monotonic() - max(self.moved_at, self._opened_at) > STALL_S:
            self.close()
        if self._consumer is None:
            positions = {(self._topic, n): offset for n, offset in self.offsets.items()}
            self._consumer = ConfluentConsumer(self._config, positions, with_headers=False)
            self._opened_at = time.monotonic()
        fetched = self._consumer.poll(max_records, timeout_s)
        if fetched.out_of_range:
            self.close()
            raise OutOfRange(f"records of {self._topic} were deleted before they were read")
        offsets = {number: offset for (_, number), offset in fetched.positions.items()}
        if offsets != self.offsets:
            self.offsets, self.moved_at = offsets, time.monotonic()
        records = fetched.records.get(self._topic, [])
        return [(r.partition, r.offset, r.value) for r in records if isinstance(r.value, bytes)]

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            consumer.close()


def read_ranges(
    config: KafkaConfig,
    topic: str,
    ranges: Mapping[int, range],
    check: Callable[[], None] = lambda: None,
) -> Iterator[tuple[int, int, bytes]]:
    """(partition, offset, value). `check` is called before each poll, and may raise to give up."""
    starts = {partition: offsets.start for partition, offsets in ranges.items() if offsets}
    with contextlib.closing(Tail(config, topic, starts)) as tail:
        while any(offset < ranges[partition].stop for partition, offset in tail.offsets.items()):
            check()
            if time.monotonic() - tail.moved_at > STALL_S:
                raise Unavailable(f"{topic} cannot be read to its end")
            for partition, offset, value in tail.poll(32, 0.02):
                if offset < ranges[partition].stop:
                    yield partition, offset, value


def extents_of(config: KafkaConfig, topics: Collection[str]) -> dict[str, Extent]:
    with contextlib.closing(Admin(internal(config))) as admin:
        return admin.extents(topics)


def decided_ends(config: KafkaConfig, topic: str, partitions: Iterable[int]) -> dict[int, int]:
    """Where each partition's first open transaction begins, or else its end."""
    admin: Any = AdminClient(client_settings(config))
    with translated_errors():
        answers = admin.list_offsets(
            {TopicPartition(topic, n): OffsetSpec.latest() for n in partitions},  # type: ignore[no-untyped-call]
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=TIMEOUT_S,
        )
        ends = {place.partition: answer.result().offset for place, answer in answers.items()}
    if min(ends.values()) < 0:
        raise Unavailable(f"{topic} has no offsets")
    return ends


class OutOfRange(Unavailable):
    """The topic no longer holds some offset."""


class InternalRecord(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None  # None lets compaction delete the key


class Writer:
    """An idempotent producer. After an exception it must be closed."""

    def __init__(self, config: KafkaConfig, transactional_id: str | None = None) -> None:
        """With an id, call `fence` before writing."""
        settings = client_settings(config) | {
            "logger": _SILENCE,
            "enable.idempotence": True,
            "compression.type": "lz4",
            "message.max.bytes": MAX_MESSAGE_BYTES,
            "message.timeout.ms": TIMEOUT_S * 1000,
        }
        if transactional_id:
            settings["transactional.id"] = transactional_id
            settings["transaction.timeout.ms"] = 2 * TIMEOUT_S * 1000
        self._is_transactional = bool(transactional_id)
        with translated_errors():
            self._producer: Any = confluent_kafka.Producer(settings)

    def fence(self) -> None:
        """Shut out every earlier writer with this transactional id, and end their transaction."""
        with translated_errors():
            self._producer.init_transactions(TIMEOUT_S)

    def write(self, messages: Iterable[InternalRecord]) -> dict[str, int]:
        """Returns once the broker has them all, with the last offset written to each topic.

        With a transactional id, they are one transaction.
        """
        producer, errors, offsets = self._producer, [], {}

        def note(error: KafkaError | None, message: Any) -> None:
            if error:
                errors.append(error)
            else:
                offsets[message.topic()] = message.offset()

        with translated_errors():
            if self._is_transactional:
                producer.begin_transaction()
            for topic, partition, key, value in messages:
                producer.produce(topic, value, key, partition, on_delivery=note)
            if producer.flush(TIMEOUT_S + 1):
                raise Unavailable("no answer in time")
            if errors:
                raise translate(errors[0])
            if self._is_transactional:
                producer.commit_transaction(TIMEOUT_S)
        return offsets

    def close(self) -> None:
        with contextlib.suppress(KafkaException):
            self._producer.purge(blocking=False)
        self._producer = None  # it has no other way to be closed


def write_first(config: KafkaConfig, topic: str, *records: tuple[bytes, bytes]) -> None:
    """These keys and values, to the topic's first partition."""
    with contextlib.closing(Writer(config)) as writer:
        writer.write(InternalRecord(topic, 0, *record) for record in records)
