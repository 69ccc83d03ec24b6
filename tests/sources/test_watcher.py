from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.client import Extent, Survey, Unavailable
from monitor.sources.kafka.watcher import Watcher
from tests.support.processes import wait_for


def test_one_failed_request_is_not_an_outage(monkeypatch):
    outages_seen = []

    class Admin:
        def survey(self, _):
            outages_seen.append(watcher.outage)
            if len(outages_seen) == 1:
                raise Unavailable("NOT_LEADER_FOR_PARTITION")
            return Survey({"t": Extent(None, {0: 0}, {0: 0})}, {})

        def close(self):
            pass

    monkeypatch.setattr("monitor.sources.kafka.watcher.open_admin", lambda _: Admin())
    monkeypatch.setattr("monitor.sources.kafka.watcher.find_denial", lambda _: None)
    watcher = Watcher(KafkaConfig(), ["t"], dict)
    watcher.start()
    wait_for(lambda: watcher.probe)
    watcher.stop(10)
    assert outages_seen[:2] == [None, None]
