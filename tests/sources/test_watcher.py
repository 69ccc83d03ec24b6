import threading
from types import SimpleNamespace
from unittest.mock import Mock

from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.admin import TopicExtents
from monitor.sources.kafka.client import Extent, Unavailable
from monitor.sources.kafka.watcher import Watcher
from tests.support.processes import wait_for


def test_one_failed_request_is_not_an_outage(monkeypatch):
    outages_seen = []

    class Admin:
        def survey(self, _):
            outages_seen.append(watcher.outage)
            if len(outages_seen) == 1:
                raise Unavailable("NOT_LEADER_FOR_PARTITION")
            return TopicExtents({"t": Extent(None, {0: 0}, {0: 0})}, {})

        def close(self):
            pass

    monkeypatch.setattr("monitor.sources.kafka.watcher.open_admin", lambda _: Admin())
    monkeypatch.setattr("monitor.sources.kafka.watcher.find_denial", lambda _: None)
    watcher = Watcher(KafkaConfig(), ["t"], dict)
    watcher.start()
    wait_for(lambda: watcher.probe)
    watcher.stop(10)
    assert outages_seen[:2] == [None, None]


def watching(monkeypatch, survey, topics=("t",)):
    admin = SimpleNamespace(survey=survey, close=lambda: None, topic_names=list)
    monkeypatch.setattr("monitor.sources.kafka.watcher.open_admin", lambda _: admin)
    watcher = Watcher(KafkaConfig(), topics, dict)
    watcher.start()
    return watcher


def test_a_failure_while_an_outage_is_looked_into_is_reported(monkeypatch):
    monkeypatch.setattr("monitor.sources.kafka.watcher.HICCUP_S", 0)
    monkeypatch.setattr("monitor.sources.kafka.watcher.find_denial", Mock(side_effect=OSError))
    watcher = watching(monkeypatch, Mock(side_effect=Unavailable))
    assert isinstance(wait_for(lambda: watcher.failure, 10), OSError)


def test_a_request_that_hangs_is_an_outage(monkeypatch):
    answers = threading.Event()
    watcher = watching(monkeypatch, lambda _: answers.wait() and TopicExtents({}, {}))
    assert not watcher.is_out
    monkeypatch.setattr("monitor.sources.kafka.watcher.HUNG_S", 0.05)
    wait_for(lambda: watcher.is_out, 10)
    answers.set()
    wait_for(lambda: not watcher.is_out, 10)
    watcher.stop(10)


def test_a_refused_topic_does_not_hide_the_others_and_is_asked_for_again(monkeypatch):
    secret = {"b"}

    def survey(topics):
        extents = dict.fromkeys(set(topics) - secret, Extent(None, {0: 0}, {0: 0}))
        return TopicExtents(extents, {}, frozenset(secret))

    watcher = watching(monkeypatch, survey, "abc")
    probe = wait_for(lambda: watcher.probe, 10)
    assert (set(probe.extents), probe.refused, probe.missing) == ({"a", "c"}, {"b"}, {})
    secret.clear()
    wait_for(lambda: len(watcher.probe.extents) == 3 and not watcher.probe.refused, 10)
    watcher.stop(10)
