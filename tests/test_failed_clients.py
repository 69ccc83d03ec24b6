import json
import threading

import pytest
from confluent_kafka import Producer

from monitor.config.load import parse_config
from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.admin import open_admin
from monitor.sources.kafka.client import Denied, Unavailable
from monitor.sources.kafka.connect import open_consumer
from monitor.sources.kafka.pages import CutShort, read_between
from tests.support.paper_kafka import Kafka
from tests.support.processes import free_port, wait_for


@pytest.mark.parametrize("open_client", [open_admin, lambda c: open_consumer(c, {("t", 0): 0})])
def test_a_client_that_reaches_no_broker_leaves_no_thread_behind(open_client, monkeypatch):
    """The service tries again for as long as an outage lasts."""
    monkeypatch.setattr("monitor.sources.kafka.kafka_python.REQUEST_TIMEOUT_S", 0.1)
    before = set(threading.enumerate())
    with pytest.raises(Unavailable):
        open_client(KafkaConfig(f"127.0.0.1:{free_port()}"))
    assert set(threading.enumerate()) <= before


@pytest.fixture
def turned_away(monkeypatch):
    """The settings of a confluent consumer whose broker takes no login."""
    monkeypatch.setattr("monitor.sources.kafka.connect.STARVED_S", 0)
    broker = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (at,) = broker.list_topics(timeout=10).brokers.values()
    sasl = {"mechanism": "PLAIN", "username": "monitor", "password": "hush"}
    yield {"client": "confluent", "bootstrap_servers": f"{at.host}:{at.port}", "sasl": sasl}


def test_a_task_says_why_its_consumer_alone_cannot_read_until_it_can(turned_away, monkeypatch):
    kafka = Kafka(monkeypatch)
    kafka.write("predictions", [{"id": 1, "prediction": "a"}])
    with monkeypatch.context() as patch:
        patch.setattr("monitor.sources.kafka.ingest.open_consumer", open_consumer)
        kafka.start({"a": {}}, kafka=turned_away)
        task = kafka.inputs["a"]
        wait_for(lambda: kafka.turn() or "cannot log in" in str(task.pause))
        task.reader.stop()  # as after a stall, which replaces the consumer
        kafka.probe()
        kafka.turn()
        assert task.pause.startswith("confluent-kafka cannot") and "hush" not in task.pause
    task.reader.stop()
    kafka.probe()
    assert (kafka.turn(), task.pause) == (1, None)


def test_a_command_says_why_its_consumer_alone_cannot_read(turned_away):
    config = parse_config(json.dumps({"kafka": turned_away})).kafka

    def why():
        with pytest.raises((Denied, CutShort)) as stall:  # the second, if it had no answer yet
            list(read_between(config, "t", {0: 0}, {0: 1}, stall_s=0.3))
        return str(stall.value)

    wait_for(lambda: "confluent-kafka cannot log in" in why())
