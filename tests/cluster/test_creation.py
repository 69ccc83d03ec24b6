"""How many copies new topics get where only live brokers count, as under ZooKeeper."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from monitor.service.cluster.kafka.topics import Needs, create_missing
from monitor.sources.kafka.client import Unavailable


class TwoLiveBrokers:
    def __init__(self, replicas_of_input):
        self.partition, self.copies = SimpleNamespace(replicas=replicas_of_input), []

    def list_topics(self, **_):
        topics = {"input": SimpleNamespace(partitions={0: self.partition})}
        return SimpleNamespace(brokers={1: None, 2: None}, topics=topics)

    def create_topics(self, topics, validate_only=False, **_):
        (new,), answer = topics, Future()
        if new.replication_factor > 2:
            answer.set_exception(KafkaException(KafkaError(KafkaError.INVALID_REPLICATION_FACTOR)))
        else:
            answer.set_result(None)
            self.copies += [] if validate_only else [new.replication_factor]
        return {new.topic: answer}


def test_a_third_broker_that_is_down_is_waited_for_unless_the_copies_are_given():
    admin = TwoLiveBrokers([1, 2, 3])
    with pytest.raises(Unavailable, match=r"broker 3 is down.*cluster\.replication_factor"):
        create_missing(admin, {"new": Needs()}, 1, None)
    create_missing(admin, {"new": Needs()}, 1, 1)
    assert admin.copies == [1]


def test_two_brokers_in_all_hold_two_copies():
    create_missing(admin := TwoLiveBrokers([1, 2]), {"new": Needs()}, 1, None)
    assert admin.copies == [2]
