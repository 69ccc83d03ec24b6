import uuid

import pytest

from tests.support import broker as kafka
from tests.support.programs import require
from tests.support.topics import Topics


def pytest_collection_modifyitems(items):
    for item in items:
        if "integration" in item.path.parts:
            item.add_marker(pytest.mark.integration)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Apache Kafka. A test may freeze or restart it, and must leave it running."""
    require(*kafka.PROGRAMS)
    with kafka.Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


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
