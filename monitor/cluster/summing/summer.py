"""Follows the counts topic, for as long as somebody wants the sum."""

import time
from collections.abc import Callable

from monitor.clock import wall_time
from monitor.cluster.kafka.founding import Cluster
from monitor.cluster.summing.gathering import Gathered, Gathering
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.confluent import ConfluentConsumer

POLL_S = 0.1
POLL_RECORDS = 256


class Summer:
    def __init__(self, cluster: Cluster, is_wanted: Callable[[], bool]) -> None:
        self._cluster = cluster
        self._is_wanted = is_wanted
        self._following: tuple[ConfluentConsumer, Gathering] | None = None
        self.gathered: Gathered | None = None  # replaced whole, so others need no lock

    def turn(self) -> None:
        if not self._is_wanted():
            self.close()
            time.sleep(POLL_S)
            return
        topic = self._cluster.names.counts
        consumer, gathering = self._following = self._following or self._open(topic)
        fetched, now = consumer.poll(POLL_RECORDS, POLL_S), wall_time()
        if fetched.out_of_range:
            raise Unavailable(f"{topic} was cut back")
        for record in fetched.records.get(topic, []):
            if isinstance(record.value, bytes):
                gathering.add(record.partition, record.value, now)
        if fetched.records or self.gathered is None:
            self.gathered = gathering.gathered()

    def close(self) -> None:
        following, self._following, self.gathered = self._following, None, None
        if following:
            following[0].close()

    def _open(self, topic: str) -> tuple[ConfluentConsumer, Gathering]:
        cluster = self._cluster
        starts = cluster.extents(topic)[topic].starts
        return (
            ConfluentConsumer(cluster.kafka, {(topic, n): at for n, at in starts.items()}, False),
            Gathering(cluster.task.rules(), cluster.shards, cluster.config.cluster.stale_after.us),
        )
