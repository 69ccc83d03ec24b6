"""The demo's broker and events: steady predictions, and labels that are late, repeated or lost."""

import heapq
import json
import random
import uuid
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from monitor.cli.demo.model import VERSIONS, ShuttleModel, damaged, seen_by
from monitor.errors import MonitorError

MODEL = "shuttle"
# Made-up routes, which are dealt to the cases at random.
SLICES = {"station": ("north", "south"), "link": ("cable", "radio")}
BROKEN_SEGMENT = {"station": "south", "link": "radio"}
CASES_PER_S = 400
# Labels fall behind until they take this long, and then some more. The first come at once.
LEAST_LABEL_DELAY_S, MEAN_FURTHER_DELAY_S = 14, 1.5
LOST_SHARE = 0.03
REPEATED_SHARE = 0.05
# kafka-python cannot negotiate versions with the embedded broker.
EMBEDDED_API_VERSION = "2.3"
TIMEOUT_S = 8


class Traffic:
    def __init__(
        self, model: ShuttleModel, producer: Producer, topics: tuple[str, str], start: float
    ) -> None:
        self._model = model
        self._producer = producer
        self._predictions_topic, self._labels_topic = topics
        self._rng = random.Random(0)
        self._cases = model.cases(self._rng)
        self._start = self._next_time = start
        self._labels: list[tuple[float, str, str]] = []  # a heap of (time, id, class)

    def publish_until(self, now: float, fault_at: float) -> None:
        self._next_time = max(self._next_time, now - 5)  # after a pause, do not make it all up
        while self._next_time <= now:
            self._predict(self._next_time, self._next_time >= fault_at)
            self._next_time += 1 / CASES_PER_S
        while self._labels and self._labels[0][0] <= now:
            time, id_, truth = heapq.heappop(self._labels)
            self._send(self._labels_topic, {"id": id_, "label": truth, "timestamp": time})
        self._producer.poll(0)

    def _predict(self, time: float, is_broken: bool) -> None:
        features, truth = next(self._cases)
        id_, rng = uuid.uuid4().hex[:12], self._rng
        route = {name: rng.choice(values) for name, values in SLICES.items()}
        if is_broken and route == BROKEN_SEGMENT:
            features = damaged(features)
        for version in VERSIONS:
            scores = self._model.predict(version, features)
            event: dict[str, object] = {
                "id": id_,
                "prediction": max(scores, key=scores.__getitem__),
                "scores": scores,
                "timestamp": time,
                "model": MODEL,
                "model_version": version,
                "features": seen_by(version, features),
            }
            self._send(self._predictions_topic, event | route)
        copies = 0 if rng.random() < LOST_SHARE else 1 + (rng.random() < REPEATED_SHARE)
        for _ in range(copies):
            delay = min(0.7 * (time - self._start), LEAST_LABEL_DELAY_S)
            delay += rng.expovariate(1 / MEAN_FURTHER_DELAY_S)
            heapq.heappush(self._labels, (time + delay, id_, truth))

    def _send(self, topic: str, event: dict[str, object]) -> None:
        try:
            self._producer.produce(topic, json.dumps(event).encode())
        except BufferError:  # the broker has been away for minutes, and the screen says so
            self._producer.poll(0)


def embedded_broker(topics: Sequence[str]) -> tuple[Producer, str]:
    """A producer and the address of the broker that lives inside it, on loopback."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics:
        metadata = producer.list_topics(topic, timeout=TIMEOUT_S)  # creates it
    broker = next(iter(metadata.brokers.values()))
    return producer, f"{broker.host}:{broker.port}"


def users_broker(servers: str, topics: Sequence[str]) -> Producer:
    admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    try:
        existing = admin.list_topics(timeout=TIMEOUT_S).topics
        for topic in topics:
            if topic not in existing:
                admin.create_topics([NewTopic(topic, 3)])[topic].result()
                admin.list_topics(topic, timeout=TIMEOUT_S)
    except KafkaException as error:
        if error.args[0].code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
            raise MonitorError(
                f"Kafka does not answer at {servers}. Correct --bootstrap-servers, or leave it "
                "out to use the embedded broker."
            ) from None
        raise MonitorError(
            f"Cannot create the demo's topics ({error.args[0].str()}). Create "
            f"{' and '.join(topics)} yourself."
        ) from None
    return Producer({"bootstrap.servers": servers, "log_level": 0})
