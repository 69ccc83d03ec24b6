"""The dead-letter topic, on Apache Kafka with both clients."""

import contextlib
import json
import random

from confluent_kafka import Consumer, TopicPartition

from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.client import ProducerRecord
from monitor.sources.kafka.confluent import ConfluentProducer
from tests.support.processes import wait_for
from tests.support.service import Service


def read_all(broker, topic):
    settings = {"bootstrap.servers": broker.address, "group.id": "reader", "log_level": 0}
    with contextlib.closing(Consumer(settings | {"enable.auto.commit": False})) as consumer:
        start = TopicPartition(topic, 0, 0)
        _, end = consumer.get_watermark_offsets(start, 60)
        consumer.assign([start])
        return consumer.consume(end, 60)


def letters(metrics, outcome):
    return metrics.total("monitor_dead_letters_total", outcome=outcome)


def test_each_rejected_record_is_written_once_with_its_reason_and_origin(tmp_path, topics, client):
    dead = topics.broker.create_topic(f"dead-{topics.labels}", 1)
    over_limit = json.dumps({"id": "3", "prediction": "eel", "model": "other"}).encode()
    good = [{"id": "1", "prediction": "cat"}, {"id": "2", "prediction": "dog"}]
    topics.send(topics.predictions, [*good, over_limit], partition=2, timestamp=1234)
    own = [("trace", b"\xff1"), ("trace", b"2")]
    topics.send(topics.labels, [b"\xff\0junk"], key=b"\xfek", headers=own, partition=4)
    config = topics.config(client, limits={"models": 1}) | {"dead_letters": {"topic": dead}}
    with Service(tmp_path, config) as service:
        service.wait_for(lambda m: letters(m, "written") == 2)
        service.kill()
        topics.send(topics.labels, [None], partition=0, headers=[("empty", None)])
        metrics = service.start().wait_for(lambda m: letters(m, "written") >= 1)
        assert service.stop() == 0
    assert metrics.total("monitor_rejected_events_total") == 3

    found = read_all(topics.broker, dead)
    assert len(found) == 3
    by_reason = {dict(letter.headers())["monitor.reason"]: letter for letter in found}
    junk, limited = by_reason[b"undecodable"], by_reason[b"too_many_models"]
    assert (junk.key(), junk.value(), junk.headers()[:2]) == (b"\xfek", b"\xff\0junk", own)
    assert (limited.key(), limited.value()) == (None, over_limit)
    origin = {name: value.decode() for name, value in limited.headers()}
    assert "limits.models" in origin.pop("monitor.detail")
    assert origin == {
        "monitor.reason": "too_many_models",
        "monitor.task": "default",
        "monitor.stream": "predictions",
        "monitor.topic": topics.predictions,
        "monitor.partition": "2",
        "monitor.offset": "2",
        "monitor.timestamp": "1234",
    }
    assert (by_reason[b"no_id"].value(), by_reason[b"no_id"].headers()[0]) == (
        None,
        ("empty", None),
    )


def test_counting_goes_on_when_letters_cannot_be_written(tmp_path, topics, client):
    dead = f"dead-{topics.labels}"
    topics.send(topics.labels, [b"junk"] * 3)
    topics.send_pairs({("cat", "cat"): 5})
    with Service(tmp_path, topics.config(client) | {"dead_letters": {"topic": dead}}) as service:
        service.wait_for(lambda m: letters(m, "no_topic") == 3)
        assert dead not in topics.broker.topics()
        assert service.log.count("there is no such topic") == 1

        topics.broker.create_topic(dead, 1, **{"max.message.bytes": "20000"})
        topics.send(topics.labels, [random.Random(0).randbytes(50_000)])
        service.wait_for(lambda m: letters(m, "failed") == 1)
        topics.send(topics.labels, [large := b"fits only if it is compressed " * 30_000], "zstd")
        topics.send_pairs({("cat", "dog"): 2}, prefix="later")
        expected = {("cat", "cat"): 5, ("cat", "dog"): 2}
        service.wait_for(lambda m: letters(m, "written") == 1 and m.confusion() == expected)
        service.wait_until_ready()
    assert [letter.value() for letter in read_all(topics.broker, dead)] == [large]
    assert "max.message.bytes" in service.log
    assert "Traceback" not in service.log


def test_a_producer_creates_no_topic(topics, monkeypatch):
    """As when the topic is deleted just after it was seen. This broker creates topics if asked."""
    config = KafkaConfig(topics.broker.address)
    monkeypatch.setattr("monitor.sources.kafka.confluent.DELIVERY_TIMEOUT_S", 2)
    absent, letter = f"absent-{topics.labels}", ProducerRecord(None, b"x", [])
    with contextlib.closing(ConfluentProducer(config)) as producer:
        wait_for(lambda: producer.write(topics.labels, [letter]) == [None])
        assert all(producer.write(absent, [letter, letter]))
    assert absent not in topics.broker.topics()
