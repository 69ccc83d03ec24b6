"""The client interface on confluent-kafka, which reads several times faster."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from monitor.config.schema import KafkaConfig
from monitor.decode.records import Headers, Record
from monitor.errors import MonitorError
from monitor.sources.kafka.client import (
    CLIENT_ID,
    REQUEST_TIMEOUT_S,
    Extent,
    Fetched,
    Partition,
    Unavailable,
    refusal,
)
from monitor.sources.kafka.security import confluent_security

_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
_DAMAGED = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)
# Only a new client reads the credentials again.
LOGIN_ERRORS = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_NO_TOPIC_ID = "AAAAAAAAAAAAAAAAAAAAAA"


def client_settings(config: KafkaConfig) -> dict[str, Any]:
    return {
        "bootstrap.servers": config.bootstrap_servers,
        "client.id": CLIENT_ID,
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "enable.metrics.push": False,
        "log_level": 0,  # the service says once what is wrong
        **confluent_security(config),
    }


@contextlib.contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _translate(error.args[0]) from error


def _translate(error: KafkaError) -> Exception:
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return refusal(error.str())
    return Unavailable(error.name())


class ConfluentConsumer:
    def __init__(
        self, config: KafkaConfig, positions: Mapping[Partition, int], with_headers: bool
    ) -> None:
        self._with_headers = with_headers
        self._positions = dict(positions)
        self._partitions = [TopicPartition(*partition) for partition in positions]
        self._consumer = confluent_kafka.Consumer(
            client_settings(config)
            | {
                "group.id": config.group_id,  # required, though the group is never joined
                "enable.auto.commit": False,
                "auto.offset.reset": "error",  # any other value skips lost offsets in silence
                "isolation.level": "read_committed",
                "check.crcs": True,
                "fetch.wait.max.ms": 100,
                "fetch.queue.backoff.ms": 10,
                "fetch.max.bytes": 8 << 20,
                "queued.min.messages": 30_000,
                "queued.max.messages.kbytes": 16_384,
            }
        )
        with _translated_errors():
            self._consumer.assign([TopicPartition(*p, offset) for p, offset in positions.items()])

    def poll(self, max_records: int, timeout_s: float) -> Fetched:
        records: dict[str, list[Record]] = {}
        out_of_range, with_headers = False, self._with_headers
        with _translated_errors():
            messages: list[Any] = self._consumer.consume(max_records, timeout_s)
            for message in messages:
                if error := message.error():
                    out_of_range |= self._is_out_of_range(error, message)
                    continue
                record = Record(
                    message.partition(),
                    message.offset(),
                    message.timestamp()[1],
                    message.key(),
                    message.value(),
                    _headers(message) if with_headers else (),
                )
                try:
                    records[message.topic()].append(record)
                except KeyError:
                    records[message.topic()] = [record]
            for found in self._consumer.position(self._partitions):
                if found.offset >= 0:  # it is not until something has been read
                    self._positions[found.topic, found.partition] = found.offset
        return Fetched(records, dict(self._positions), out_of_range)

    def close(self) -> None:
        self._consumer.close()

    @staticmethod
    def _is_out_of_range(error: KafkaError, message: Any) -> bool:
        if error.code() in _DAMAGED:
            raise MonitorError(
                f"confluent-kafka cannot read {message.topic()}/{message.partition()} "
                f"({error.str()}). Set `kafka.client: kafka-python`, which counts a damaged "
                "batch as rejected and goes on."
            )
        if error.code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, *LOGIN_ERRORS):
            raise _translate(error)
        return error.code() in _OUT_OF_RANGE  # the client recovers from the others by itself


def _headers(message: Any) -> Headers:
    try:
        return message.headers() or ()
    except (UnicodeDecodeError, SystemError):  # one name that is not UTF-8 hides them all
        return ()


class ConfluentAdmin:
    def __init__(self, config: KafkaConfig) -> None:
        self._group_id = config.group_id
        self._admin: Any = AdminClient(client_settings(config))

    def topic_names(self) -> list[str]:
        with _translated_errors():
            return list(self._admin.list_topics(timeout=REQUEST_TIMEOUT_S).topics)

    def extents(self, topics: Collection[str]) -> dict[str, Extent]:
        extents = {}
        with _translated_errors():
            answers = self._admin.describe_topics(
                TopicCollection(list(topics)), request_timeout=REQUEST_TIMEOUT_S
            )
            for name, answer in answers.items():
                error = answer.exception()
                if error and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    continue
                topic = answer.result()
                partitions = [TopicPartition(name, each.id) for each in topic.partitions]
                extents[name] = Extent(
                    None if str(topic.topic_id) == _NO_TOPIC_ID else _hex(topic.topic_id),
                    self._offsets(partitions, OffsetSpec.earliest()),  # type: ignore[no-untyped-call]
                    self._offsets(partitions, OffsetSpec.latest()),  # type: ignore[no-untyped-call]
                )
        return extents

    def commit(self, positions: Mapping[Partition, int]) -> None:
        offsets = [TopicPartition(*partition, offset) for partition, offset in positions.items()]
        request = confluent_kafka.ConsumerGroupTopicPartitions(self._group_id, offsets)
        with _translated_errors():
            self._admin.alter_consumer_group_offsets([request], request_timeout=REQUEST_TIMEOUT_S)[
                self._group_id
            ].result()

    def close(self) -> None:
        self._admin = None  # it has no other way to be closed

    def _offsets(self, partitions: list[TopicPartition], spec: object) -> dict[int, int]:
        answers = self._admin.list_offsets(
            dict.fromkeys(partitions, spec),
            isolation_level=confluent_kafka.IsolationLevel.READ_UNCOMMITTED,
            request_timeout=REQUEST_TIMEOUT_S,
        )
        offsets = {p.partition: answer.result().offset for p, answer in answers.items()}
        if len(offsets) < len(partitions) or min(offsets.values(), default=0) < 0:
            raise Unavailable("a partition has no offsets")
        return offsets


def _hex(topic_id: Any) -> str:
    halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    return "".join(f"{half % 2**64:016x}" for half in halves)
