"""Reads and decodes one task's topics on a thread of its own, one batch ahead of the counting.

Decoding so overlaps the store's reads, and a client that blocks holds up no other task.
"""

import threading
import time
from queue import SimpleQueue
from typing import NamedTuple

from monitor.config.schema import KafkaConfig, TaskConfig
from monitor.core.events import Batch, Label, Prediction
from monitor.decode.decoder import LabelDecoder, PredictionDecoder
from monitor.sources.kafka.reader import Place, Reader
from monitor.sources.kafka.watcher import Watcher

# A write holds the GIL, so larger batches would delay scrapes.
BATCH_RECORDS = 10_000
BATCH_WAIT_S = 0.1


def wall_time() -> int:
    return time.time_ns() // 1000


class Delivery(NamedTuple):
    task: str
    predictions: Batch[Prediction]
    labels: Batch[Label]
    place: Place  # true once these events are counted


Deliveries = SimpleQueue[Delivery | Exception]


class Feed:
    def __init__(self, name: str, config: TaskConfig, kafka: KafkaConfig, bookmark: bytes) -> None:
        self._name = name
        self._config = config
        self._reader = Reader(kafka, config, bookmark)
        self.first_place = self._reader.place()
        self._predictions = PredictionDecoder(config)
        self._labels = LabelDecoder(config)
        self._turn = threading.Semaphore()
        self._is_stopping = False

    def start(self, watcher: Watcher, deliveries: Deliveries) -> None:
        self._thread = threading.Thread(
            target=self._run, args=(watcher, deliveries), name=f"feed {self._name}", daemon=True
        )
        self._thread.start()

    def go_on(self) -> None:
        """The last delivery has been taken, so the next may be made."""
        self._turn.release()

    def stop(self) -> None:
        self._is_stopping = True
        self._turn.release()

    def join(self, deadline: float) -> None:
        self._thread.join(max(0, deadline - time.monotonic()))

    def _run(self, watcher: Watcher, deliveries: Deliveries) -> None:
        try:
            place = self.first_place
            while self._turn.acquire() and not self._is_stopping:
                delivery = self._read(watcher)
                if delivery.place == place:
                    self._turn.release()
                else:
                    place = delivery.place
                    deliveries.put(delivery)
        except Exception as error:
            deliveries.put(error)
        finally:
            self._reader.close()

    def _read(self, watcher: Watcher) -> Delivery:
        if probe := watcher.probe:
            self._reader.observe(probe)
        records = self._reader.poll(BATCH_RECORDS, BATCH_WAIT_S)
        now, config = wall_time(), self._config
        return Delivery(
            self._name,
            self._predictions.decode(records.get(config.predictions.topic, ()), now),
            self._labels.decode(records.get(config.labels.topic, ()), now),
            self._reader.place(),
        )
