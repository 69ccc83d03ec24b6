"""Dead letters: copies of rejected records, which a thread of its own writes to their topic.

Reading slows down to the pace at which Kafka takes them. If their topic is out, counting comes
first: nothing that goes wrong here leaves this module except as a count and a line in the log.
"""

import contextlib
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from monitor.config.schema import KafkaConfig
from monitor.decode.records import Record
from monitor.engine.events import Rejection, Stream
from monitor.logs import OnceAMinute
from monitor.sources.kafka.admin import Admin, open_admin
from monitor.sources.kafka.client import ProducerRecord, Unavailable
from monitor.sources.kafka.confluent import ConfluentProducer

log = logging.getLogger(__name__)

BACKLOG_BYTES = 4 << 20  # with more than this to write, reading waits
BUFFER_BYTES = 32 << 20  # with more than this, new ones are dropped while the topic is out
OUT_AFTER_S = 5  # without a write that took less than this
WRITE_LETTERS = 1000
RETRY_S = 1
OUTCOMES = ("written", "buffer_full", "no_topic", "failed")
PREFIX = "monitor."


class Letter(NamedTuple):
    task: str
    message: ProducerRecord

    @property
    def size(self) -> int:
        """Roughly, in memory."""
        key, value, headers = self.message
        parts = [key, value, *(part for header in headers for part in header)]
        return sum(50 + len(part or "") for part in parts)


def letters_for(
    task: str, stream: Stream, topic: str, records: Sequence[Record], rejections: list[Rejection]
) -> Iterator[Letter]:
    """One for each record that was rejected, with the first reason if it held several events."""
    first = {(each.partition, each.offset): each for each in reversed(rejections)}
    for record in records if first else ():
        if rejection := first.get((record.partition, record.offset)):
            own = {
                "reason": rejection.reason,
                "detail": rejection.detail,
                "task": task,
                "stream": stream,
                "topic": topic,
                "partition": record.partition,
                "offset": record.offset,
                "timestamp": record.time_ms,
            }
            added = [(PREFIX + k, str(v).encode(errors="replace")) for k, v in own.items()]
            value = record.value if isinstance(record.value, bytes) else None
            yield Letter(task, ProducerRecord(record.key, value, [*record.headers, *added]))


class Outbox:
    def __init__(self, config: KafkaConfig, topic: str) -> None:
        self._config = config
        self._topic = topic
        self._changed = threading.Condition()
        self._letters: deque[Letter] = deque()  # each stays until its outcome is known
        self._bytes = 0
        self._flowing_at = 0.0
        self._counts = Counter[tuple[str, str]]()  # by task and outcome
        self._once_a_minute = OnceAMinute()
        self._admin: Admin | None = None
        self._producer: ConfluentProducer | None = None
        self._clients = contextlib.ExitStack()  # closes both

    def start(self) -> None:
        threading.Thread(target=self._run, name="dead letters", daemon=True).start()

    def add(self, letters: Iterable[Letter]) -> None:
        """It never waits. Call `wait_for_room` before reading each batch."""
        with self._changed:
            if not self._letters:
                self._flowing_at = time.monotonic()
            is_out = self._is_out()
            for letter in letters:
                if self._bytes + (size := letter.size) > BUFFER_BYTES and is_out:
                    self._counts[letter.task, "buffer_full"] += 1
                    self._warn("buffer_full", "Kafka does not take them, and the queue is full")
                else:
                    self._letters.append(letter)
                    self._bytes += size
            self._changed.notify_all()

    def wait_for_room(self, timeout_s: float) -> bool:
        """Whether reading may go on."""
        with self._changed:
            return self._changed.wait_for(
                lambda: self._bytes <= BACKLOG_BYTES or self._is_out(), timeout_s
            )

    def _is_out(self) -> bool:
        return time.monotonic() - self._flowing_at > OUT_AFTER_S

    def counts(self, task: str) -> dict[str, int]:
        """By outcome."""
        with self._changed:
            return {outcome: self._counts[task, outcome] for outcome in OUTCOMES}

    def drain(self, timeout_s: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._letters, timeout_s):
                log.warning("Stopping with %d dead letters not written.", len(self._letters))

    def _run(self) -> None:
        letters: list[Letter] = []  # none at first, so that a missing topic is reported at once
        while True:
            began = time.monotonic()
            try:
                outcomes = self._write(letters)
            except Unavailable:  # none has been sent, so they can wait
                self._disconnect()
                time.sleep(RETRY_S)
                continue
            except Exception as error:
                self._disconnect()
                self._fail(type(error).__name__)
                outcomes = ["failed"] * len(letters)
            with self._changed:
                if time.monotonic() - began < OUT_AFTER_S:
                    self._flowing_at = time.monotonic()
                for letter, outcome in zip(letters, outcomes, strict=True):
                    self._counts[letter.task, outcome] += 1
                    self._bytes -= self._letters.popleft().size
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._letters)
                letters = [self._letters[n] for n in range(min(WRITE_LETTERS, len(self._letters)))]

    def _write(self, letters: list[Letter]) -> list[str]:
        if not self._admin:
            self._admin = open_admin(self._config)
            self._clients.callback(self._admin.close)
        if self._topic not in self._admin.extents([self._topic]):
            if self._producer:
                self._disconnect()
            self._warn(
                "no_topic", "there is no such topic. Create it, or correct dead_letters.topic"
            )
            return ["no_topic"] * len(letters)
        if not self._producer:
            # Kafka limits a batch's compressed size, so a record may have fitted only by
            # compression. Every reader has gzip, but the Standard tier of Event Hubs has no codec.
            codec = "none" if self._config.is_event_hubs else "gzip"
            self._producer = ConfluentProducer(self._config, codec)
            self._clients.callback(self._producer.close)
        messages = [letter.message for letter in letters]
        errors = self._producer.write(self._topic, messages) if messages else []
        if error := next(filter(None, errors), None):
            self._fail(error)
            self._disconnect()  # some errors leave an idempotent producer unusable
        return ["failed" if error else "written" for error in errors]

    def _disconnect(self) -> None:
        self._admin = self._producer = None
        with contextlib.suppress(Exception):
            self._clients.close()

    def _fail(self, error: str) -> None:
        self._warn(
            "failed",
            f"writing failed ({error}). Check the topic's max.message.bytes and cleanup.policy, "
            "and that this client may Describe and Write it",
        )

    def _warn(self, outcome: str, cause: str) -> None:
        if self._once_a_minute.allows(outcome):
            log.warning(
                "Dead letters for %s are dropped: %s. Counting goes on.", self._topic, cause
            )
