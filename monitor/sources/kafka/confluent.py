"""confluent-kafka's consumer, which reads several times faster, and its producer."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from monitor.config.schema import KafkaConfig
from monitor.decode.records import Headers, Record
from monitor.errors import MonitorError
from monitor.sources.kafka.client import (
    CLIENT_ID,
    Fetched,
    Partition,
    ProducerRecord,
    Refused,
    Unavailable,
)
from monitor.sources.kafka.security import confluent_security

_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
_DAMAGED = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)
# Only a new client reads the credentials again.
LOGIN_ERRORS = (KafkaError._AUTHENTICATION, KafkaError._SSL)
# The most telling first. The library's own words are left out: they can quote what was sent.
_CANNOT = {
    KafkaError._AUTHENTICATION: "log in to",
    KafkaError._SSL: "complete a TLS handshake with",
    KafkaError._ALL_BROKERS_DOWN: "connect to",
}
DELIVERY_TIMEOUT_S = 10
MAX_MESSAGE_BYTES = 16 << 20  # the topic's own limit is usually far lower
# The client decompresses a whole fetch at once, before any bound of its queue applies.
FETCHES_PER_POLL = 16
MESSAGES_PER_CALL = 250  # so few, because the next ones can be far larger than the last
GATHER_S = 0.01  # the sleep between looks at the client's queue, once records are coming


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
        return Refused(error.str())
    return Unavailable(error.name())


class ConfluentConsumer:
    def __init__(
        self,
        config: KafkaConfig,
        positions: Mapping[Partition, int],
        with_headers: bool,
        max_bytes: int = 16 << 20,
        wait_ms: int | None = None,
    ) -> None:
        self._max_bytes = max_bytes
        self._record_bytes = max_bytes // 16  # the mean of the last that came
        self._with_headers = with_headers
        self._positions = dict(positions)
        self._partitions = [TopicPartition(*partition) for partition in positions]
        self._errors = errors = set[int]()  # the codes since the last record
        self._consumer = confluent_kafka.Consumer(
            client_settings(config)
            | {
                "error_cb": lambda error: errors.add(error.code()),
                "group.id": config.group_id,  # required, though the group is never joined
                "enable.auto.commit": False,
                "auto.offset.reset": "error",  # any other value skips lost offsets in silence
                "isolation.level": "read_committed",
                "check.crcs": True,
                "fetch.wait.max.ms": wait_ms or 100,
                "fetch.queue.backoff.ms": 10,
                "fetch.max.bytes": max_bytes // FETCHES_PER_POLL,  # a larger batch still comes
                "message.max.bytes": 1000,  # only for producers, but it may not exceed the above
                "queued.min.messages": min(30_000, max_bytes // 128),
                "queued.max.messages.kbytes": max_bytes >> 10,
            }
        )
        with _translated_errors():
            self._consumer.assign([TopicPartition(*p, offset) for p, offset in positions.items()])

    def poll(self, max_records: int, timeout_s: float) -> Fetched:
        fetched: dict[Partition, list[Record]] = {}
        deadline, room, out_of_range = time.monotonic() + timeout_s, self._max_bytes, False
        with _translated_errors():
            # Only a single message is waited for. A wait for many would have no bound in bytes.
            messages: list[Any] = self._consumer.consume(1, timeout_s)
            while messages or (fetched and time.monotonic() < deadline):
                if any(map(Message.error, messages)):
                    faults = [self._is_out_of_range(e, m) for m in messages if (e := m.error())]
                    out_of_range |= any(faults)
                    messages = [message for message in messages if not message.error()]
                if messages:
                    size = self._add(messages, fetched)
                    room, max_records = room - size, max_records - len(messages)
                    self._record_bytes = 1 + size // len(messages)
                if min(room, max_records) <= 0 or out_of_range:
                    break
                wanted = min(MESSAGES_PER_CALL, max_records, 1 + room // self._record_bytes)
                if not (messages := self._consumer.consume(wanted, 0)):
                    time.sleep(max(0, min(GATHER_S, deadline - time.monotonic())))
            for found in self._consumer.position(self._partitions):
                if found.offset >= 0:  # it is not until something has been read
                    self._positions[found.topic, found.partition] = found.offset
        if fetched:
            self._errors.clear()
        return Fetched(fetched, dict(self._positions), out_of_range, self._denial())

    def _denial(self) -> str | None:
        what = next((text for code, text in _CANNOT.items() if code in self._errors), None)
        return what and (
            f"confluent-kafka cannot {what} Kafka. If the brokers are up, check kafka.tls and "
            "kafka.sasl, or set `kafka.client: kafka-python`."
        )

    def _add(self, messages: list[Any], fetched: dict[Partition, list[Record]]) -> int:
        """Returns their size. The loops are `map`s, which keeps each message out of Python code."""
        size = 0
        for topic, of_topic in groupby(messages, Message.topic):
            for number, group in groupby(of_topic, Message.partition):
                run = list(group)
                keys, values = list(map(Message.key, run)), list(map(Message.value, run))
                size += sum(map(len, filter(None, keys))) + sum(map(len, filter(None, values)))
                times = map(itemgetter(1), map(Message.timestamp, run))
                columns: list[Any] = [repeat(number), map(Message.offset, run), times, keys, values]
                if self._with_headers:
                    columns.append(headers := list(map(_headers, run)))
                    size += sum(map(len, filter(None, chain(*chain.from_iterable(headers)))))
                fetched.setdefault((topic or "", number or 0), []).extend(map(Record, *columns))
        return size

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


class ConfluentProducer:
    """Whichever client reads. kafka-python cannot write every null that a record may hold."""

    def __init__(self, config: KafkaConfig, codec: str = "none") -> None:
        self._producer: Any = confluent_kafka.Producer(
            client_settings(config)
            | {
                "compression.type": codec,
                "enable.idempotence": True,
                "message.timeout.ms": DELIVERY_TIMEOUT_S * 1000,
                "message.max.bytes": MAX_MESSAGE_BYTES,
                "batch.size": 16_384,  # a batch over the topic's limit fails all its messages
                "partitioner": "murmur2_random",  # as Java's client does
            }
        )

    def write(self, topic: str, messages: Sequence[ProducerRecord]) -> list[str | None]:
        """For each, why it failed, or None once the broker has it. Creates no topic."""
        errors: list[str | None] = ["no answer in time"] * len(messages)

        def note(position: int, error: Any, _: object = None) -> None:
            errors[position] = None if error is None else error.name()

        for position, (key, value, headers) in enumerate(messages):
            try:
                self._producer.produce(
                    topic, value, key, headers=headers, on_delivery=partial(note, position)
                )
            except confluent_kafka.KafkaException as error:
                note(position, error.args[0])
        try:
            self._producer.flush(DELIVERY_TIMEOUT_S + 1)
        except (KafkaException, SystemError) as error:  # a fatal error, bare or within a callback
            fatal = (error.__cause__ or error).args[0].name()
            return [own and fatal for own in errors]
        return list(errors)

    def close(self) -> None:
        self._producer.purge()
        self._producer = None
