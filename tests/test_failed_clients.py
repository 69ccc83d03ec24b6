import threading

import pytest

from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.admin import open_admin
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.connect import open_consumer
from tests.support.processes import free_port


@pytest.mark.parametrize("open_client", [open_admin, lambda c: open_consumer(c, {("t", 0): 0})])
def test_a_client_that_reaches_no_broker_leaves_no_thread_behind(open_client, monkeypatch):
    """The service tries again for as long as an outage lasts."""
    monkeypatch.setattr("monitor.sources.kafka.kafka_python.REQUEST_TIMEOUT_S", 0.1)
    before = set(threading.enumerate())
    with pytest.raises(Unavailable):
        open_client(KafkaConfig(f"127.0.0.1:{free_port()}"))
    assert set(threading.enumerate()) <= before
