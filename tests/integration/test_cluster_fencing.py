"""Two owners of one shard, step by step, against Apache Kafka's transactions and log cleaner."""

import contextlib
import json
import os
import threading
import time

import pytest

from monitor.config.load import parse_config
from monitor.engine.counts import confusion
from monitor.engine.events import SEPARATOR
from monitor.engine.keys import DAYS
from monitor.engine.storage import scan_prefix
from monitor.outputs.rejections import RejectionLog
from monitor.service.cluster.journal import FRAME_BYTES
from monitor.service.cluster.kafka.clients import Tail
from monitor.service.cluster.kafka.founding import found_cluster
from monitor.service.cluster.kafka.group import LEAVE_S, Membership, Replaced
from monitor.service.cluster.shards.days import DayCopies
from monitor.service.cluster.shards.lease import Lease
from monitor.service.cluster.shards.owner import Owner
from monitor.service.cluster.shards.placement import Placement
from monitor.service.cluster.shards.shard import Commit
from monitor.service.cluster.shards.storage import shard_prefix
from monitor.sources.kafka.client import Unavailable
from monitor.store.rocks import RocksStore
from tests.support.oracle import L, P
from tests.support.paper_cluster import PaperCluster
from tests.support.processes import wait_for

JOIN = {"horizon": "60s", "grace": "1s"}


def found(config):
    with contextlib.suppress(Unavailable):  # new topics have no leaders at first
        return found_cluster(config, "default")


class Scene:
    """The batches come from a paper cluster, and so does the clock."""

    def __init__(self, topics, directory, stack):
        config = topics.config() | {"cluster": {"shards": 1}}
        config["tasks"]["default"] = {"join": JOIN}
        self.cluster = wait_for(lambda: found(parse_config(json.dumps(config))))
        self.paper = PaperCluster(1, join=JOIN)
        self.ticks = []
        self.disks = {name: stack.enter_context(RocksStore(directory / name)) for name in "abc"}

    def take_over(self, disk):
        log = RejectionLog("default", self.cluster.task)
        days = DayCopies(self.cluster, self.disks[disk])
        return Lease(self.cluster, 0, self.disks[disk], days).open(log)

    def feed(self, lease, *events, at):
        paper, shard = self.paper, lease.shard
        paper.now = at
        paper.publish(*events)
        paper.forward()
        for message in paper.shards[0].events + self.ticks:  # repeated batches are dropped
            shard.take(message, paper.now_us)
        shard.work(paper.now_us, paper.steady_us)
        lease.send(commit := shard.seal(paper.now_us, lease.cases_end))
        self.ticks = commit.ticks

    def extent(self, topic):
        return self.cluster.extents(topic)[topic]


@pytest.fixture
def scene(topics, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Scene(topics, tmp_path, stack)


def cells(lease):
    model = f"m{SEPARATOR}unknown"
    snapshot = lease.shard._runner.snapshot()
    return confusion.read(snapshot.counts[model].totals["all"], snapshot.dictionary.classes)


def test_a_former_owner_can_commit_nothing_and_its_disk_stays_usable(scene):
    old = scene.take_over("a")
    scene.feed(old, P("x", 0, "a"), P("y", 0, "a"), at=0)
    new = scene.take_over("b")
    with pytest.raises(Unavailable):
        scene.feed(old, L("x", 1, "a"), at=1)
    assert cells(old) == {("a", "a"): 1} and cells(new) == {}
    scene.feed(new, L("x", 2, "b"), at=2)
    back = scene.take_over("a")
    assert back.replay.size < back.cases_end - 1, "it reads only what it has missed"
    scene.feed(back, L("y", 3, "a"), at=3)
    assert cells(back) == {("b", "a"): 1, ("a", "a"): 1}


def test_an_owner_that_is_fenced_while_it_opens_leaves_its_disk_alone(scene, monkeypatch):
    def extents_around_a_freeze(cluster, *topics):
        monkeypatch.undo()
        before = cluster.extents(*topics)
        scene.feed(scene.take_over("b"), P("x", 0, "a"), at=0)
        return before | cluster.extents(cluster.names.cases)

    monkeypatch.setattr(type(scene.cluster), "extents", extents_around_a_freeze)
    with pytest.raises(Unavailable):
        scene.take_over("a")
    scene.feed(back := scene.take_over("a"), L("x", 1, "a"), at=1)
    assert cells(back) == {("a", "a"): 1}


def test_a_worker_that_is_back_late_gets_the_shards_that_its_disk_has(topics, scene):
    config = topics.config(kafka={"group_id": f"late-{topics.labels}"})
    config["cluster"] = {"shards": 5, "session_timeout": "3s"}
    cluster = wait_for(lambda: found(parse_config(json.dumps(config))))

    def settle(*workers, rebuilt_at=None):
        """With `rebuilt_at`, they open no shard that is new to them."""

        def is_even():
            for each in workers:
                each.poll(() if rebuilt_at else each.assigned, rebuilt_at)
            sizes = [len(each.assigned if rebuilt_at else each.claim.shards) for each in workers]
            is_known = all(each.has_joined and each.rebuilt_at == rebuilt_at for each in workers)
            return is_known and sum(sizes) == 5 and max(sizes) - min(sizes) <= 1

        wait_for(is_even)
        return [each.assigned for each in workers]

    a, b, c = (Placement(cluster, scene.disks[disk]) for disk in "abc")
    before = settle(a, b, c)
    b.close()
    settle(a, c, rebuilt_at=1)
    b = Placement(cluster, scene.disks["b"])
    assert settle(a, b, c, rebuilt_at=2) == before

    twin = Placement(cluster, scene.disks["b"])  # as from a copy of its volume
    with pytest.raises(Replaced):
        wait_for(lambda: twin.poll((), None) or b.poll((), None))
    assert b.claim.worker != twin.claim.worker
    for each in (a, b, c, twin):
        each.close()


def test_leaving_a_group_does_not_wait_for_a_silent_broker(scene, topics):
    membership = Membership(scene.cluster.config, scene.cluster.names.inputs, [topics.labels])
    wait_for(lambda: membership.poll() or membership.partitions)
    with topics.broker.frozen():
        membership.commit({(topics.labels, 0): (0, "")})
        leaving = threading.Thread(target=membership.leave, daemon=True)
        leaving.start()
        leaving.join(3 * LEAVE_S)
        assert not leaving.is_alive()


def test_a_rebuild_is_whole_after_trimming_and_compaction(scene, topics):
    names, eager = scene.cluster.names, {"segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    topics.broker.alter_topic(names.checkpoints, **eager)
    for now in range(0, 200, 20):
        lease = scene.take_over("a")
        scene.feed(lease, P(now, now, "a"), L(now - 40, now, "a"), at=now)
        time.sleep(0.15)

    def is_compacted():
        with contextlib.closing(Tail(scene.cluster.kafka, names.checkpoints, {0: 0})) as tail:
            frames = [record[-1] for record in tail.poll(100, 1)]
        of_days = sum(frame.startswith(b"(daily counts)") for frame in frames)
        return 0 < len(frames) - of_days < 6 and of_days < 6

    owner = Owner(scene.cluster, scene.disks["a"])
    owner._leases = {0: lease}
    owner._trim()
    wait_for(lambda: scene.extent(names.cases).starts[0] > 0 and is_compacted())
    assert found_cluster(scene.cluster.config, "default") == scene.cluster
    rebuilt, days = scene.take_over("c"), shard_prefix(scene.cluster.identity, 0) + DAYS
    before, after = (dict(scan_prefix(scene.disks[disk], days)) for disk in "ac")
    assert before == after != {}
    scene.feed(rebuilt, L(160, 200, "b"), L(180, 200, "b"), at=200)
    assert cells(rebuilt) == {("a", "a"): 8, ("b", "a"): 2}
    assert rebuilt.shard.state.intake.last_gap_time is None


def test_a_day_that_is_larger_than_a_record_reaches_the_next_owner(scene):
    lease, prefix = scene.take_over("a"), shard_prefix(scene.cluster.identity, 0) + DAYS + b"x"
    large = {prefix + b"1": os.urandom(3 * FRAME_BYTES), prefix + b"2": os.urandom(FRAME_BYTES)}
    for days in (large, {prefix + b"2": b""}):
        lease.send(Commit({}, [], [], [], dict(days)))
    scene.take_over("b").close()
    lease.close()
    assert dict(scan_prefix(scene.disks["b"], prefix)) == large | {prefix + b"2": b""}
