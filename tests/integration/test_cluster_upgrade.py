"""Workers of format 1 never share a shard with this release.

Their stand-ins are a manifest of that format, plain group members and transactional producers.
"""

import contextlib
import struct
import time

import msgspec
import pytest
from confluent_kafka import Consumer, KafkaException

from monitor.config.load import load_config
from monitor.service.cluster.journal import format_mark
from monitor.service.cluster.kafka import founding
from monitor.service.cluster.kafka.checkpoint import Checkpoint, Upgrade
from monitor.service.cluster.kafka.clients import decided_ends, read_ranges
from monitor.service.cluster.kafka.group import has_workers
from tests.support.processes import wait_for
from tests.support.service import get
from tests.support.workers import Workers

CELLS = {("a", "a"): 7, ("a", "b"): 3}
WAITING = "Workers of an earlier release are still running"


@pytest.fixture
def workers(topics, tmp_path):
    with Workers(tmp_path, topics.config(), 3) as workers:
        yield workers


def found(workers, version):
    """A cluster for each task, as a release of that format founds it."""
    path = workers.directory / "config.yaml"
    path.write_bytes(msgspec.json.encode(workers.config))
    config = load_config(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(founding, "FORMAT_VERSION", version)
        return [wait_for_cluster(config, name) for name in config.tasks]


def wait_for_cluster(config, name):
    def attempt():
        with contextlib.suppress(founding.Unavailable):
            return founding.found_cluster(config, name)

    return wait_for(attempt)


@contextlib.contextmanager
def member_of(topics, group):
    settings = {"bootstrap.servers": topics.broker.address, "enable.auto.commit": False}
    with contextlib.closing(Consumer(settings | {"group.id": group})) as consumer:
        consumer.subscribe([topics.predictions])
        wait_for(lambda: consumer.poll(0.1) or consumer.assignment())
        yield


def shards_that_format_1_cannot_open(cluster):
    """Its reader takes the body of a chain's first and last frame for a map, and exits if not."""
    topic, closed = cluster.names.checkpoints, set()
    for shard in range(cluster.shards):
        end = decided_ends(cluster.kafka, topic, [shard])[shard]
        for *_, frame in read_ranges(cluster.kafka, topic, {shard: range(end)}):
            if frame[8:13] == struct.pack(">I?", 0, True):
                try:
                    msgspec.msgpack.decode(frame[13:], type=dict[bytes, bytes | None])
                except msgspec.DecodeError:
                    closed.add(shard)
    return closed


def test_new_workers_wait_ready_and_silent_until_every_task_is_free(topics, workers):
    workers.config["tasks"]["second"] = workers.config["tasks"]["default"]
    clusters = first, second = found(workers, 1)
    topics.send_pairs(CELLS)
    untouched = [cluster.extents(*cluster.names.topics) for cluster in clusters]
    with member_of(topics, second.names.inputs):
        new = [workers.add(), workers.add()]
        for worker in new:
            worker.wait_until_ready()
        time.sleep(4)  # in which they look again
        for worker in new:
            assert worker.status("/-/ready") == 200
            assert worker.log.count(WAITING) == 1 and WAITING in get(worker.url)[1]
            names = {sample.name for sample in worker.metrics().samples}
            assert {n for n in names if "_worker_" not in n} == {
                "classifier_monitor_build_info",
                "classifier_monitor_config_reload_ok",
                "classifier_monitor_rules_info",
            }
        assert [cluster.extents(*cluster.names.topics) for cluster in clusters] == untouched
        assert not has_workers(first.config, [first.names])

    def counts(task):
        return [cells for w in new if (cells := w.metrics().confusion(task=task))]

    wait_for(lambda: counts("default") == counts("second") == [CELLS], 120)
    assert list(map(shards_that_format_1_cannot_open, clusters)) == [{0, 1, 2}] * 2
    later = workers.add()
    later.wait_until_ready()
    assert WAITING not in later.log


def test_an_upgrade_cut_short_is_finished_and_fences_a_frozen_worker(topics, workers):
    (cluster,) = found(workers, 1)
    frozen = topics.producer(**{"transactional.id": cluster.names.transactional_id(0)})
    frozen.init_transactions(60)
    frozen.begin_transaction()
    frozen.produce(cluster.names.checkpoints, b"", b"owner", 0)
    assert frozen.flush(60) == 0

    assert not Upgrade(cluster.config, [Checkpoint(cluster, 0).read()]).turn()
    wait_for(lambda: shards_that_format_1_cannot_open(cluster) == {1, 2})
    wait_for(Upgrade(cluster.config, [Checkpoint(cluster, 0).read()]).turn)
    assert shards_that_format_1_cannot_open(cluster) == {0, 1, 2}
    with pytest.raises(KafkaException, match="fenced"):
        frozen.commit_transaction(60)


def test_a_cluster_founded_by_this_release_is_joined_at_once_and_its_checkpoint_can_be_read(
    topics, workers
):
    topics.send_pairs(CELLS)
    workers.add()
    workers.wait_for_events(20)
    second = workers.add()
    second.wait_until_ready()
    (cluster,) = found(workers, founding.FORMAT_VERSION)
    assert WAITING not in second.log and not shards_that_format_1_cannot_open(cluster)
    assert cluster.founding_format > 1 and Checkpoint(cluster, 0).read().map


@pytest.mark.parametrize("shard", [0, 2])
def test_a_mark_of_a_later_format_is_refused(topics, workers, shard):
    (cluster,) = found(workers, founding.FORMAT_VERSION)
    key, frame = format_mark(founding.FORMAT_VERSION + 1)
    topics.send(cluster.names.checkpoints, [frame], key=key, partition=shard)
    message = workers.add().last_words(2)
    assert f"have format {founding.FORMAT_VERSION + 1}, from a newer release" in message
