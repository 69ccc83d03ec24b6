"""The service's log and page name a contradiction, alone and in a cluster."""

import time

import numpy as np
import pytest

from tests.support import misread
from tests.support.processes import wait_for
from tests.support.service import Service, get
from tests.support.workers import Workers

REMEDY = "classes: [c0, c1, c2]"


@pytest.fixture
def config(topics):
    job = misread.classes_out_of_order(np.random.default_rng(0), 40)
    topics.send(topics.predictions, [row | {"timestamp": time.time()} for row in job.rows])
    return topics.config(**job.config)


def assert_warns(service):
    wait_for(lambda: REMEDY in service.log, 120)
    assert service.log.count(REMEDY) == 1
    assert f"<code>{REMEDY}</code>" in get(service.url)[1]


def test_a_lone_instance(config, tmp_path):
    with Service(tmp_path, config) as service:
        assert_warns(service)


def test_a_cluster_goes_by_the_sum_of_its_shards(config, tmp_path):
    with Workers(tmp_path, config, shards=4) as workers:
        assert_warns(workers.add())
