"""Two brokers, one of which is killed while it holds the only copy of a partition."""

import contextlib
import time

from confluent_kafka.admin import NewTopic

from monitor.service.cluster.kafka.topics import Needs, create_missing
from tests.support import broker as kafka
from tests.support.processes import wait_for
from tests.support.programs import require
from tests.support.service import Service, get
from tests.support.topics import Topics

PROGRESS = "monitor_progress_timestamp_seconds"


def test_a_partition_without_a_leader_stalls_only_the_task_that_reads_it(tmp_path_factory):
    require(*kafka.PROGRAMS)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(kafka.Broker(tmp_path_factory.mktemp("kafka")))
        for name in ("predictions", "labels"):
            first.create_topic(name, 2)
        second = stack.enter_context(kafka.Broker(tmp_path_factory.mktemp("kafka"), joins=first))
        wait_for(lambda: len(first.admin.list_topics(timeout=10).brokers) == 2)
        split = NewTopic("split", 2, replica_assignment=[[1], [2]])
        first.admin.create_topics([split])["split"].result(60)
        wait_for(lambda: "split" in first.topics())
        topics, services = Topics(first, "predictions", "labels"), []
        for client in ("kafka-python", "confluent"):
            config = topics.config(client, {"group_id": client}, name="spared")
            config["tasks"]["hit"] = {"labels": {"topic": "split"}}
            services.append(stack.enter_context(Service(tmp_path_factory.mktemp("run"), config)))
        for service in services:
            service.wait_until_ready()

        second.kill()
        killed_at = time.time()
        cause = "no offsets for partition 1 of topic 'split'"
        for service in services:
            wait_for(lambda s=service: cause in get(f"{s.url}/-/ready")[1], 90)
        assert services[0].stop() == 0  # so that one meets it on starting
        services[0].start()
        topics.send_pairs({("a", "a"): 10})
        sent_at = time.time()
        for service in services:
            metrics = service.wait_for(lambda m: m.total(PROGRESS, task="spared") > sent_at)
            assert metrics.total("pairs", task="spared", window="all") == 10
            assert metrics.value("monitor_caught_up", task="spared") == 1
            assert metrics.value("monitor_broker_up", task="spared") == 1
            assert metrics.total(PROGRESS, task="hit") <= killed_at
            wait_for(lambda s=service: cause in s.log)
            assert "Task hit: Kafka gives no offsets" in get(f"{service.url}/-/ready")[1]
            assert "no offsets for partition 1" in get(f"{service.url}/")[1]

        # A cluster that is founded meanwhile has a copy for the broker that is down.
        needs = {"founded": Needs()}
        create_missing(first.admin, needs, 1, None)
        assert sorted(wait_for(lambda: first.topics().get("founded")).partitions[0].replicas) == [
            1,
            2,
        ]

        second.start()
        topics.send("split", [{"id": n, "label": "a"} for n in range(10)], partition=1)
        for service in services:
            service.wait_for(lambda m: m.total("pairs", task="hit", window="all") == 10)
            service.wait_until_ready()
