"""The events that every contestant reads, and the counts that they must arrive at.

Everything about a case is a hash of the seed and the case's number, so any range of cases can be
made alone, in any order, by any process.

Predictions are spread evenly over an hour. Each label comes 30 to 150 minutes after its
prediction, and each topic is written in time order. The labels are therefore shuffled relative to
the predictions, and a cache of recent ids helps little, whether a reader merges the topics by
time, takes them at equal rates or takes one after the other.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from confluent_kafka import KafkaError, Message, Producer
from numpy.typing import NDArray

from tests.support.broker import Broker

CLASSES = ("ok", "spam", "scam", "abuse", "malware")
SHARES = (0.80, 0.10, 0.05, 0.03, 0.02)
ACCURACY = 0.9
MODEL = "moderator"
MODEL_VERSION = "1"
PARTITIONS = 4

PREDICTION_SPAN_MS = 60 * 60_000
MIN_DELAY_MS = 30 * 60_000
MAX_DELAY_MS = 150 * 60_000
CHUNK_CASES = 100_000

Confusion = dict[tuple[str, str], int]  # (true class, predicted class): pairs, without zeros
Numbers = NDArray[np.int64]
Record = tuple[bytes, bytes, int]  # key, value, time in epoch milliseconds

_NAMES = np.array(CLASSES, dtype="S")
_PREDICTION = (
    f'{{"id":"%b","prediction":"%b","timestamp":%d,'
    f'"model":"{MODEL}","model_version":"{MODEL_VERSION}"}}'
).encode()
_LABEL = b'{"id":"%b","label":"%b","timestamp":%d}'


class _Draw(IntEnum):
    """The independent random numbers that make up a case."""

    ID_HIGH = 0
    ID_LOW = 1
    TRUE_CLASS = 2
    IS_RIGHT = 3
    MISTAKE = 4
    DELAY = 5


@dataclass(frozen=True)
class Workload:
    """`cases` predictions, each with one label. A `part` is a range of them, by default all."""

    cases: int = 1_000_000
    seed: int = 0
    end_ms: int = field(default_factory=lambda: time.time_ns() // 1_000_000)  # no event is later
    predictions_topic: str = "predictions"
    labels_topic: str = "labels"

    @property
    def events(self) -> int:
        return 2 * self.cases

    @property
    def topics(self) -> tuple[str, str]:
        return self.predictions_topic, self.labels_topic

    def create_topics(self, broker: Broker) -> None:
        for topic in self.topics:
            broker.create_topic(topic, PARTITIONS)

    def publish_predictions(self, address: str, part: range | None = None) -> None:
        _publish(address, self.predictions_topic, self.predictions(part))

    def publish_labels(self, address: str, part: range | None = None) -> None:
        _publish(address, self.labels_topic, self.labels(part))

    def predictions(self, part: range | None = None) -> Iterator[Record]:
        for numbers in _chunks(self._numbers(part)):
            classes, times_ms = self._predicted_classes(numbers), self._prediction_times_ms(numbers)
            yield from _records(_PREDICTION, self._ids(numbers), classes, times_ms)

    def labels(self, part: range | None = None) -> Iterator[Record]:
        """In time order over the whole part: sorting chunk by chunk would undo the shuffle."""
        unsorted = self._numbers(part)
        for numbers in _chunks(unsorted[np.argsort(self._label_times_ms(unsorted), kind="stable")]):
            classes, times_ms = self._true_classes(numbers), self._label_times_ms(numbers)
            yield from _records(_LABEL, self._ids(numbers), classes, times_ms)

    def expected_confusion(self, part: range | None = None) -> Confusion:
        size = len(CLASSES)
        counts = np.zeros(size * size, dtype=np.int64)
        for numbers in _chunks(self._numbers(part)):
            cells = self._true_classes(numbers) * size + self._predicted_classes(numbers)
            counts += np.bincount(cells, minlength=size * size)
        return {
            (CLASSES[cell // size], CLASSES[cell % size]): count
            for cell, count in enumerate(counts.tolist())
            if count
        }

    def _numbers(self, part: range | None) -> Numbers:
        if part is None:
            part = range(self.cases)
        if part and not (0 <= part[0] < self.cases and 0 <= part[-1] < self.cases):
            raise ValueError(f"{part} reaches outside the workload's {self.cases:,} cases")
        return np.arange(part.start, part.stop, part.step, dtype=np.int64)

    def _bits(self, numbers: Numbers, draw: _Draw) -> NDArray[np.uint64]:
        """SplitMix64, whose nth output needs none of the earlier ones."""
        origin = np.random.SeedSequence([self.seed, draw]).generate_state(1, np.uint64)
        bits = origin + numbers.astype(np.uint64) * 0x9E3779B97F4A7C15
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
        return bits ^ (bits >> 31)

    def _fractions(self, numbers: Numbers, draw: _Draw) -> NDArray[np.float64]:
        return (self._bits(numbers, draw) >> 11) / 2.0**53

    def _ids(self, numbers: Numbers) -> list[bytes]:
        halves = [self._bits(numbers, draw) for draw in (_Draw.ID_HIGH, _Draw.ID_LOW)]
        octets = np.column_stack(halves).astype(">u8").view(np.uint8)
        octets[:, 6] = octets[:, 6] & 0x0F | 0x40  # UUID version 4
        octets[:, 8] = octets[:, 8] & 0x3F | 0x80  # UUID variant
        digits = np.frombuffer(octets.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
        text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
        return np.frombuffer(text.tobytes(), "S36").tolist()

    def _true_classes(self, numbers: Numbers) -> Numbers:
        return np.digitize(self._fractions(numbers, _Draw.TRUE_CLASS), np.cumsum(SHARES[:-1]))

    def _predicted_classes(self, numbers: Numbers) -> Numbers:
        true = self._true_classes(numbers)
        shift = 1 + (self._bits(numbers, _Draw.MISTAKE) % (len(CLASSES) - 1)).astype(np.int64)
        is_right = self._fractions(numbers, _Draw.IS_RIGHT) < ACCURACY
        return np.where(is_right, true, (true + shift) % len(CLASSES))

    def _prediction_times_ms(self, numbers: Numbers) -> Numbers:
        start_ms = self.end_ms - MAX_DELAY_MS - PREDICTION_SPAN_MS
        return start_ms + numbers * PREDICTION_SPAN_MS // self.cases

    def _label_times_ms(self, numbers: Numbers) -> Numbers:
        extra_ms = self._bits(numbers, _Draw.DELAY) % (MAX_DELAY_MS - MIN_DELAY_MS)
        return self._prediction_times_ms(numbers) + MIN_DELAY_MS + extra_ms.astype(np.int64)


def _chunks(numbers: Numbers) -> Iterator[Numbers]:
    for start in range(0, len(numbers), CHUNK_CASES):
        yield numbers[start : start + CHUNK_CASES]


def _records(
    template: bytes, ids: list[bytes], classes: Numbers, times_ms: Numbers
) -> Iterator[Record]:
    times = times_ms.tolist()
    values = [template % row for row in zip(ids, _NAMES[classes].tolist(), times, strict=True)]
    return zip(ids, values, times, strict=True)


def _publish(address: str, topic: str, records: Iterable[Record]) -> None:
    """Return once the broker holds every record, exactly once and in order."""
    failures: list[KafkaError] = []

    def on_failure(error: KafkaError, _: Message) -> None:
        failures.append(error)

    producer = Producer(
        {
            "bootstrap.servers": address,
            "compression.type": "lz4",
            "partitioner": "murmur2_random",  # the Java client's, which Kafka Streams assumes
            "enable.idempotence": True,
            "linger.ms": 50,
            "message.timeout.ms": 120_000,
            "delivery.report.only.error": True,
            "on_delivery": on_failure,
            "log_level": 3,
        }
    )
    for key, value, time_ms in records:
        while not failures:
            try:
                producer.produce(topic, value, key, timestamp=time_ms)
                break
            except BufferError:
                producer.poll(0.01)
        if failures:
            break
    producer.flush()
    if failures:
        raise RuntimeError(f"Could not publish to {topic} at {address}: {failures[0].str()}")
