"""A pair of topics on the test broker, and events for them."""

import json
import random
import time
from collections import Counter

from confluent_kafka import Producer, TopicPartition


class Topics:
    def __init__(self, broker, predictions, labels):
        self.broker = broker
        self.predictions = predictions
        self.labels = labels

    def config(self, client="kafka-python", kafka=None, name="default", **task):
        for stream in ("predictions", "labels"):
            task[stream] = {"topic": getattr(self, stream), **task.get(stream, {})}
        own = {"bootstrap_servers": self.broker.address, "client": client}
        return {
            "kafka": own | {"group_id": self.predictions} | (kafka or {}),
            "tasks": {name: task},
        }

    def producer(self, **settings):
        return Producer(
            {
                "bootstrap.servers": self.broker.address,
                "sticky.partitioning.linger.ms": 0,  # events without keys go to all partitions
                "log_level": 0,
                **settings,
            }
        )

    def send(self, topic, values, codec="none", **options):
        """Bytes and None go as they are, and anything else as JSON."""
        producer = self.producer(**{"compression.type": codec})
        for value in values:
            raw = value if value is None or isinstance(value, bytes) else json.dumps(value)
            producer.produce(topic, raw, **options)
        assert producer.flush(60) == 0

    def send_pairs(self, cells, codec="none", prefix=""):
        """Send pairs made now, given as {(true class, predicted class): count}."""
        pairs = list(enumerate(Counter(cells).elements()))
        now = time.time()
        predictions = [
            {"id": f"{prefix}{n}", "prediction": p, "timestamp": now} for n, (_, p) in pairs
        ]
        labels = [
            {"id": f"{prefix}{n}", "label": truth, "timestamp": now} for n, (truth, _) in pairs
        ]
        random.Random(0).shuffle(labels)
        self.send(self.predictions, predictions, codec)
        self.send(self.labels, labels, codec)

    def delete_records(self, topic, partition, before):
        """What retention does. -1 is the end. Returns where the partition now starts."""
        (answer,) = self.broker.admin.delete_records(
            [TopicPartition(topic, partition, before)]
        ).values()
        return answer.result(60).low_watermark
