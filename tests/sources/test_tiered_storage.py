"""A stand-in for Kafka 3.6, which cancels a read from tiered storage when the fetch's wait ends."""

from collections import Counter

import pytest

from monitor.sources.kafka import connect
from tests.support.paper_kafka import Consumer, Kafka

REMOTE_READ_MS = 2000


@pytest.fixture
def kafka(monkeypatch):
    kafka = Kafka(monkeypatch)
    kafka.waits, kafka.tiered = [], {}  # by partition, the first offset on the broker's own disk

    class Tiered(Consumer):
        def __init__(self, _config, positions, _max_bytes, wait_ms):
            super().__init__(kafka, dict(positions))
            self._is_cancelled = (wait_ms or 0) < REMOTE_READ_MS
            kafka.consumers.append(self)
            kafka.waits.append(wait_ms)

        def poll(self, *given):
            remote = {p: at for p, at in self._positions.items() if at < kafka.tiered.get(p, 0)}
            stuck = {p: self._positions.pop(p) for p in remote if self._is_cancelled}
            fetched = super().poll(*given)
            self._positions |= stuck
            return fetched._replace(positions=dict(self._positions))

    monkeypatch.setattr("monitor.sources.kafka.ingest.open_consumer", connect.open_consumer)
    monkeypatch.setattr("monitor.sources.kafka.connect.KafkaPythonConsumer", Tiered)
    monkeypatch.setattr("monitor.sources.kafka.connect.STARVED_S", 0)
    return kafka


def write(kafka, ids):
    kafka.write("predictions", [{"id": n, "prediction": "a"} for n in ids])


def test_tiered_records_are_read_while_others_flow_and_then_the_wait_is_short_again(kafka):
    write(kafka, range(400))
    kafka.tiered["predictions", 0] = 150
    kafka.start({"a": {}})
    for start in range(400, 440, 2):
        kafka.turn()
        write(kafka, [start, start + 1])
        kafka.probe()
    assert b"0" in kafka.ids["a"]
    kafka.read_all()
    assert kafka.ids["a"] == Counter(b"%d" % n for n in range(440))
    assert (kafka.waits, len(kafka.consumers)) == ([None, 10_000, None], 1)


def test_an_ordinary_backlog_keeps_the_short_wait(kafka):
    write(kafka, range(460))
    kafka.start({"a": {}})
    kafka.read_all()
    assert (len(kafka.ids["a"]), kafka.waits) == (460, [None])
