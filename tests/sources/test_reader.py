"""Orders of events that a real broker gives only by rare chance."""

import struct

import crc32c
from kafka import TopicPartition
from kafka.record import MemoryRecords
from kafka.record.memory_records import MemoryRecordsBuilder

from monitor.config.schema import KafkaConfig, TaskConfig
from monitor.core.events import SECOND
from monitor.decode.records import Record
from monitor.sources.kafka.client import Extent, Fetched
from monitor.sources.kafka.reader import Reader
from monitor.sources.kafka.record_batches import _PartitionBatches
from monitor.sources.kafka.watcher import Probe

LATER = 4_000_000_000  # seconds; after any consumer is closed


def probe(time, start, end):
    extents = {
        "predictions": Extent("p", {0: 0}, {0: 0}),
        "labels": Extent("l", {0: start}, {0: end}),
    }
    return Probe((LATER + time) * SECOND, extents, {})


def test_a_jump_over_deleted_labels_does_not_count_as_reaching_an_older_probe(monkeypatch):
    class Consumer:
        def __init__(self, _, positions, *__):
            self.positions = positions

        def poll(self, *_):
            records, out_of_range = script.pop(0)
            self.positions["labels", 0] += len(records)
            return Fetched({"labels": records}, self.positions, out_of_range)

        def close(self):
            pass

    survivor = Record(0, 50, (LATER + 8000) * 1000, None, b"{}")
    script = [([], True), ([], False), ([survivor], False)]
    monkeypatch.setattr("monitor.sources.kafka.reader.open_consumer", Consumer)
    reader = Reader(KafkaConfig(), TaskConfig(), b"")
    reader.observe(probe(0, 0, 10))
    reader.poll(1, 0)
    reader.observe(probe(9000, 50, 60))
    reader.poll(1, 0)
    assert reader.place().progress is None
    reader.poll(1, 0)
    assert reader.place().labels_from == (LATER + 8000) * SECOND


def batch_of(*values):
    builder = MemoryRecordsBuilder(2, 0, 1 << 20)
    for value in values:
        builder.append(1, None, value)
    builder.close()
    return bytearray(builder.buffer())


def unpack(data):
    return _PartitionBatches(0, TopicPartition("t", 0), MemoryRecords(bytes(data))).take()


def test_a_transaction_marker_emptied_by_compaction_is_passed():
    control_and_transactional, producer_id = 0x30, 7
    body = struct.pack(">hiqqqhii", control_and_transactional, 0, 1, 1, producer_id, 0, -1, 0)
    head = struct.pack(">qiibI", 5, len(body) + 9, 0, 2, crc32c.crc32c(body))
    assert unpack(head + body) == [(5, [])]


def test_a_damaged_batch_becomes_as_many_undecodable_records():
    data = batch_of(b"one", b"two")
    assert [record.value for record in unpack(data)[0].records] == [b"one", b"two"]
    data[-2] ^= 1
    assert [(r.offset, r.value) for r in unpack(data)[0].records] == [(0, b""), (1, b"")]
