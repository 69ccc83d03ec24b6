"""One contract for both Kafka clients, against Apache Kafka."""

import contextlib
import random
import socket

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicCollection, TopicPartition

from monitor.config.schema import KafkaConfig
from monitor.decode.records import Record
from monitor.sources.kafka.admin import open_admin
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.connect import open_consumer
from tests.support.processes import wait_for


@pytest.fixture
def config(broker, client, topics):
    return KafkaConfig(broker.address, topics.labels, client)


@pytest.fixture
def admin(broker, topics):
    with contextlib.closing(open_admin(KafkaConfig(broker.address, topics.labels))) as admin:
        yield admin


def read(config, topic, start, end):
    """The records of partition 0, once the position has reached `end`."""
    records = []

    def has_reached_end():
        fetched = consumer.poll(100, 0.1)
        records.extend(fetched.records.get(topic, []))
        return fetched.positions[topic, 0] == end

    with contextlib.closing(open_consumer(config, {(topic, 0): start})) as consumer:
        wait_for(has_reached_end, interval_s=0)
    return records


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_records_come_back_as_written_from_any_offset(config, topics, codec):
    rng = random.Random(0)

    def some_bytes():
        size = rng.choice([None, 0, 1, 63, 64, 300, 8191, 8192]) if rng.random() < 0.02 else 5
        return None if size is None else bytes([rng.randrange(256)]) * size

    written = [
        Record(0, offset, rng.randrange(1, 2**40), some_bytes(), some_bytes(), headers)
        for offset in range(9000)  # enough for offsets of three bytes within one batch
        for headers in [[("h", some_bytes()), ("é", b"2")] if offset % 7 == 0 else ()]
    ]
    producer = topics.producer(**{"compression.type": codec, "linger.ms": 500})
    for r in written:
        producer.produce(
            topics.labels, r.value, r.key, 0, timestamp=r.time_ms, headers=list(r.headers)
        )
    assert producer.flush(60) == 0
    assert read(config, topics.labels, 123, 9000) == written[123:]


def test_a_header_name_that_is_not_utf8_costs_no_record(config, topics):
    producer = topics.producer(**{"linger.ms": 500})
    for value, name in [(b"1", b"ok"), (b"2", b"\xff\xfe"), (b"3", b"ok")]:
        producer.produce(topics.labels, value, partition=0, headers=[(name, b"v")])
    assert producer.flush(60) == 0
    assert [r.value for r in read(config, topics.labels, 0, 3)] == [b"1", b"2", b"3"]


def test_only_committed_records_are_read_and_markers_are_passed(config, admin, topics):
    producer = topics.producer(**{"transactional.id": topics.labels})
    producer.init_transactions(60)
    for value in (b"aborted", b"committed", b"aborted"):
        producer.begin_transaction()
        producer.produce(topics.labels, value, partition=0)
        producer.flush(60)
        (producer.commit_transaction if value == b"committed" else producer.abort_transaction)(60)
    assert [r.value for r in read(config, topics.labels, 0, 6)] == [b"committed"]
    producer.begin_transaction()
    producer.produce(topics.labels, b"open", partition=0)
    producer.flush(60)
    assert admin.extents([topics.labels])[topics.labels].ends[0] == 7
    producer.abort_transaction(60)


def test_a_change_of_the_wait_neither_loses_nor_repeats_a_record(config, topics, monkeypatch):
    """An open transaction withholds records, as slow tiered storage does."""
    monkeypatch.setattr("monitor.sources.kafka.connect.STARVED_S", 0.2)
    producer, values = topics.producer(**{"transactional.id": topics.labels}), []
    topics.send(topics.labels, [b"before"], partition=0)
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topics.labels, b"withheld", partition=0)
    producer.flush(60)

    def read_until(count, is_patient):
        def is_done():
            values.extend(r.value for r in consumer.poll(9, 0.1).records.get(topics.labels, []))
            return len(values) >= count and consumer._is_patient == is_patient

        wait_for(is_done, interval_s=0)

    place = topics.labels, 0
    with contextlib.closing(open_consumer(config, {place: 0}, lambda: {place: 2})) as consumer:
        read_until(1, is_patient=True)
        producer.commit_transaction(60)
        read_until(2, is_patient=False)
        topics.send(topics.labels, [b"after"], partition=0)
        read_until(3, is_patient=False)
    assert values == [b"before", b"withheld", b"after"]


@pytest.mark.parametrize("position", [1, 99])
def test_a_position_out_of_range_is_reported_not_skipped(config, admin, topics, position):
    topics.send(topics.labels, [b"x"] * 5, partition=0)
    topics.delete_records(topics.labels, 0, before=3)
    extent = admin.extents([topics.labels])[topics.labels]
    assert (extent.starts[0], extent.ends) == (3, {0: 5, 1: 0, 2: 0, 3: 0, 4: 0})
    with contextlib.closing(open_consumer(config, {(topics.labels, 0): position})) as consumer:
        fetched = wait_for(lambda: (f := consumer.poll(100, 0.1)).out_of_range and f)
    assert (fetched.records, fetched.positions) == ({}, {(topics.labels, 0): position})


def test_asking_about_a_missing_topic_does_not_create_it(admin, topics):
    assert list(admin.extents([topics.labels, "mistyped"])) == [topics.labels]
    assert topics.labels in admin.topic_names() and "mistyped" not in topics.broker.topics()


def test_a_topic_has_the_id_that_the_other_client_sees(admin, topics):
    """Stored offsets hold ids that either client has read."""
    (answer,) = topics.broker.admin.describe_topics(TopicCollection([topics.labels])).values()
    id_ = answer.result(60).topic_id
    halves = id_.get_most_significant_bits(), id_.get_least_significant_bits()
    expected = "".join(f"{half % 2**64:016x}" for half in halves)
    assert admin.extents([topics.labels])[topics.labels].topic_id == expected


def test_offsets_are_committed_for_lag_tools(admin, topics):
    def committed():
        with contextlib.suppress(Unavailable):  # the broker may still be making its offsets topic
            admin.commit({(topics.labels, 2): 7})
        group = ConsumerGroupTopicPartitions(topics.labels, [TopicPartition(topics.labels, 2)])
        (answer,) = topics.broker.admin.list_consumer_group_offsets([group]).values()
        return answer.result().topic_partitions[0].offset == 7

    assert wait_for(committed)


def test_a_broker_that_never_answers_is_unavailable():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unavailable):
        open_admin(KafkaConfig(f"127.0.0.1:{silent.getsockname()[1]}")).extents(["t"])


def test_a_consumer_does_not_bring_back_a_deleted_topic(config, topics):
    topics.send(topics.labels, [b"x"], partition=0)
    with contextlib.closing(open_consumer(config, {(topics.labels, 0): 0})) as consumer:
        wait_for(lambda: consumer.poll(1, 0.1).records)
        topics.broker.admin.delete_topics([topics.labels])[topics.labels].result(60)
        for _ in range(20):
            consumer.poll(1, 0.1)
    assert topics.labels not in topics.broker.topics()


def test_a_consumer_of_a_missing_topic_does_not_create_it(config, topics):
    with contextlib.closing(open_consumer(config, {(f"no-{topics.labels}", 0): 0})) as consumer:
        for _ in range(10):
            consumer.poll(1, 0.1)
    assert f"no-{topics.labels}" not in topics.broker.topics()


def test_a_poll_is_bounded_in_bytes_however_well_the_records_compress(config, topics):
    producer = topics.producer(
        **{"compression.type": "zstd", "linger.ms": 500, "message.max.bytes": 20 << 20}
        | {"batch.size": 10 << 20}
    )
    for _ in range(300):
        producer.produce(topics.labels, bytes(100_000), partition=0)
    assert producer.flush(60) == 0
    polls = []
    positions = {(topics.labels, 0): 0}
    with contextlib.closing(open_consumer(config, positions, max_bytes=1 << 20)) as consumer:

        def has_read_all():
            fetched = consumer.poll(10_000, 0.5)
            polls.append([r.offset for r in fetched.records.get(topics.labels, [])])
            assert fetched.positions[topics.labels, 0] == sum(map(len, polls))
            return sum(map(len, polls)) == 300

        wait_for(has_read_all, interval_s=0)
    assert [offset for poll in polls for offset in poll] == list(range(300))
    assert max(map(len, polls)) == 11  # the one that passes the bound is the last
