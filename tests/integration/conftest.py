import uuid

import pytest

from tests.support import broker as kafka
from tests.support.programs import require
from tests.support.topics import Topics


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    require(*kafka.PROGRAMS)
    with kafka.Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def broker(shared_broker):
    """Apache Kafka. A test may freeze or restart it, and must leave it running.

    The test's topics are then deleted, or every later client and restart would go through them.
    """
    yield shared_broker
    shared_broker.delete_topics()


@pytest.fixture
def topics(broker):
    name = uuid.uuid4().hex[:8]
    return Topics(
        broker,
        broker.create_topic(f"predictions-{name}", 3),
        broker.create_topic(f"labels-{name}", 5),
    )


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param
