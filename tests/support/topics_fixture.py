"""A cluster's internal topics in the middle of a story, with open cases and unread batches.

`python -m tests.support.topics_fixture FILE` writes them, once for each format version.
"""

import sys
from pathlib import Path

import msgspec

from monitor.findings.view import TaskView
from monitor.outputs.metrics import render_metrics
from tests.support.oracle import L, P
from tests.support.paper_cluster import PaperCluster

SETTINGS = {
    "join": {"horizon": "100s", "grace": "1s", "implied_label": "ok"},
    "time_basis": "label",
    "windows": ["5m"],
    "slices": {"region": "region"},
    "drift": {"baseline_events": 100},
}
NOW = 30


def begin():
    cluster = PaperCluster(2, **SETTINGS)
    cluster.publish(*(P(n, 0, "a") for n in range(240)), region="x", scores={"a": 0.8, "b": 0.2})
    cluster.publish(*(L(n, 1, "a") for n in range(120)))
    for now in (1, 20, NOW):
        cluster.advance(now)
    cluster.publish(*(L(n, NOW, "b") for n in range(120, 150)))
    cluster.forward()
    return cluster


def finish(cluster):
    cluster.forward(rewind=10)
    cluster.publish(*(L(n, NOW, "b") for n in range(150, 180)))
    for now in (40, 150, 160, 170):
        cluster.advance(now)


def metrics(cluster, version):
    """Inputs were not read before format 3."""
    text = render_metrics([TaskView("t", cluster.config, cluster.sum.snapshot, cluster.now_us)])
    return [own for own in text.splitlines() if version >= 3 or b"input" not in own]


def load(path):
    """The inputs and the forwarder's offsets are made afresh, and all the rest is read."""
    cluster = begin()
    stored = msgspec.msgpack.decode(path.read_bytes())
    for shard, topics in zip(cluster.shards, stored, strict=True):
        shard.events, shard.cases, shard.checkpoints, shard.counts = topics
    cluster.configure(**SETTINGS)
    for shard in cluster.shards:
        for frame in shard.counts:
            cluster.gathering.add(shard.number, frame, cluster.now_us)
    return cluster


if __name__ == "__main__":
    topics = [(s.events, s.cases, s.checkpoints, s.counts) for s in begin().shards]
    Path(sys.argv[1]).write_bytes(msgspec.msgpack.encode(topics))
