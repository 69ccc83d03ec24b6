"""What the shards make of their batches, and what is left of it after a rebuild."""

from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine import keys
from monitor.engine.keys import DAYS, FINGERPRINTS
from monitor.service.cluster import messages
from monitor.service.cluster.messages import Span
from tests.engine.test_against_batch_join import HORIZON, JOIN, WINDOWS, check, labels, predictions
from tests.support.oracle import L, P, batch_join
from tests.support.paper_cluster import PARTITIONS, PaperCluster
from tests.support.task import everything_in, slice_cells

shard_numbers = st.integers(0, 2)
mishaps = st.one_of(
    st.tuples(st.just("repeat"), st.integers(0, 5)),
    st.tuples(st.just("half forwarded"), st.sets(shard_numbers)),
    st.tuples(st.just("fenced"), shard_numbers),
    st.tuples(st.just("rebuilt"), shard_numbers),
    st.tuples(st.just("wait"), st.integers(0, 20)),
)
SILENT = {"horizon": "60s", "grace": "10s", "implied_label": "ok"}


def pairs(count, time=0, first=0):
    return [e for n in range(first, first + count) for e in (P(n, time, "a"), L(n, time, "a"))]


def health(cluster):
    return cluster.sum.snapshot.health


@pytest.mark.slow
@settings(max_examples=150)
@given(st.lists(st.tuples(predictions | labels, st.integers(0, 1), mishaps), max_size=25))
def test_the_sum_equals_a_batch_join_whatever_befalls_forwarders_and_owners(story):
    cluster, events = PaperCluster(join=JOIN, windows=list(WINDOWS)), []
    for event, partition, (mishap, detail) in story:
        events += cluster.publish(event._replace(place=(partition, 0)))
        if mishap == "repeat":
            cluster.forward(rewind=detail)
        elif mishap == "half forwarded":
            cluster.forward(reaches=detail)
        elif mishap == "fenced":
            cluster.shards[detail].run(commit=False)
        elif mishap == "rebuilt":
            cluster.shards[detail].rebuild()
        else:
            cluster.advance(cluster.now + detail)
    cluster.advance(end := max(cluster.now + 1, 300))
    by_kind = ([event for event in events if isinstance(event, kind)] for kind in (P, L))
    check(cluster, batch_join(*by_kind, HORIZON), end, lambda case: case.pair_time)
    assert sum(health(cluster).events.values()) == len(events)


def test_a_repeat_that_comes_after_its_case_is_gone_is_still_dropped():
    cluster = PaperCluster(join={"horizon": "10s", "grace": "1s"})
    cluster.publish(*pairs(20))
    for now in (0, 99, 100):
        cluster.advance(now)
    assert {key[2:3] for shard in cluster.shards for key in shard.disk.data} == {FINGERPRINTS, DAYS}
    cluster.forward(rewind=100)
    cluster.advance(101)
    assert cluster.cells() == {("a", "a"): 20}


def test_rejected_and_passed_over_records_count_once_when_forwarded_again():
    cluster = PaperCluster(predictions={"where": {"kind": "p"}})
    for n in range(10):
        cluster.write("predictions", b"junk")
        cluster.write("predictions", {"kind": "other"}, n % 2)
        cluster.write("predictions", {"kind": "p", "id": n, "prediction": "a", "scores": {"a": 7}})
        cluster.forward(rewind=n, reaches={n % 3} if n % 2 else None)
    cluster.advance(1)
    found = health(cluster)
    assert found.rejected["predictions"] == {"undecodable": 10}
    assert (found.passed_over["predictions"], found.events["predictions"]) == (10, 20)
    assert sum(found.invalid_scores.values()) == 10


def test_one_stalled_partition_stops_all_expiry_until_its_labels_are_in():
    cluster = PaperCluster(join=SILENT, time_basis="label")
    cluster.publish(*(P(n, 0, "ok") for n in range(30)))
    cluster.advance(0)
    cluster.publish(*(L(n, 5, "bad", (1, 0)) for n in range(20)))
    for now in range(20, 600, 20):
        cluster.advance(now, [each for each in PARTITIONS if each != ("labels", 1)])
    assert cluster.sum.time < cluster.now_us - 500_000_000
    cluster.advance(600)
    assert cluster.cells() == {("bad", "ok"): 20, ("ok", "ok"): 10}


def test_a_partition_that_nobody_reads_yet_stops_the_watermark():
    cluster = PaperCluster(1)
    cluster.advance(0)
    cluster.now = 3
    cluster.forward()
    shard_batch = messages.decode(cluster.shards[0].events.pop())
    shard_batch.origin.partitions["labels"] = 3
    cluster.shards[0].events.append(messages.encode(shard_batch))
    cluster.shards[0].run()
    assert cluster.sum.time == cluster.now_us - 3_000_000
    shard_batch.origin.spans = [Span("labels", "id", 2, 0, 0)]
    cluster.shards[0].events.append(messages.encode(shard_batch))
    cluster.shards[0].run()
    assert cluster.sum.time == cluster.now_us


def test_a_forwarder_whose_clock_is_far_ahead_expires_nothing(caplog):
    cluster = PaperCluster(join=SILENT, time_basis="label")
    cluster.publish(P("x", 0, "ok"))
    cluster.advance(0)
    cluster.now = 3600
    cluster.forward()
    cluster.advance(1)
    assert (health(cluster).implied, health(cluster).pending) == (0, 1)
    assert "clock is far ahead" in caplog.text


def still_needed(owner):
    """The keys on its disk, but for finished cases that have ended, and the lists of such cases."""
    found, size = owner.shard.look_up, len(b"S0")
    return {
        key
        for key in owner.disk.data
        if not key.startswith(keys.ENDINGS, size)
        and (not key.startswith(keys.CASES, size) or found(key[size + 1 :]))
    }


@pytest.mark.slow
def test_a_rebuild_needs_only_the_last_horizon_and_ends_like_no_rebuild():
    settings = {"join": SILENT, "windows": ["1m"], "drift": {"baseline_events": 100}}
    steady, rebuilt = PaperCluster(**settings), PaperCluster(**settings)
    for now in range(0, 900, 10):
        for cluster in (steady, rebuilt):
            cluster.publish(*(P(f"{now}-{n}", now, "ok") for n in range(6)))
            cluster.publish(*(L(f"{now - 10 * n}-{n}", now, "bad") for n in range(1, 5)))
            cluster.advance(now)
        rebuilt.shards[now // 10 % 3].rebuild()
        assert everything_in(rebuilt.view()) == everything_in(steady.view())
        for ours, theirs in zip(rebuilt.shards, steady.shards, strict=True):
            assert still_needed(ours) == still_needed(theirs)
    assert all(shard.replay_from > 0.8 * len(shard.cases) for shard in rebuilt.shards)
    assert health(rebuilt).implied > 100


def test_all_survives_when_no_case_is_left_to_replay():
    cluster = PaperCluster(join={"horizon": "10s", "grace": "1s"}, windows=["60d"])
    cluster.publish(*pairs(30))
    for now in [*range(0, 101, 20), 32 * 86_400, 32 * 86_400 + 20]:
        cluster.advance(now)
    for shard in cluster.shards:
        shard.rebuild()
        assert shard.replay_from is None
    cluster.advance(cluster.now + 1)
    assert cluster.cells() == {("a", "a"): 30}


def test_deleted_batches_are_counted_as_a_gap_and_imply_nothing():
    cluster = PaperCluster(1, join=SILENT, time_basis="label")
    (shard,) = cluster.shards
    cluster.publish(P("x", 0, "ok"))
    cluster.advance(0)
    cluster.publish(L("x", 1, "bad"))
    cluster.now = 2
    cluster.forward()
    shard.events.pop()
    shard.shard.intake.note_missed_batches(cluster.now_us)
    cluster.advance(3)
    cluster.advance(200)
    (status,) = cluster.gathering.gathered().statuses.values()
    assert status.lost_offsets == {"labels": 1} and status.last_gap_time
    assert (health(cluster).implied, health(cluster).expired) == (0, 1)


def test_batches_from_before_a_change_of_slices_and_scores_still_count():
    cluster = PaperCluster(slices={"old": "old", "kept": "kept"})
    cluster.publish(*pairs(9), old="1", kept="2", new="3", scores={"a": 0.9, "b": 0.1})
    cluster.forward()
    cluster.configure(slices={"kept": "kept", "new": "new"}, predictions={"scores": "other"})
    cluster.advance(1)
    by_path = slice_cells(cluster.summary(), "old", "kept", "new")
    assert by_path == {
        "old": {},
        "kept": {"2": {("a", "a"): 9}},
        "new": {"__missing__": {("a", "a"): 9}},
    }
    assert cluster.view().assessment(cluster.view().models[0]).windows["all"].pairs == 9


def test_a_large_batch_is_split_and_gives_a_watermark_only_when_it_is_whole():
    cluster = PaperCluster(1)
    cluster.publish(*pairs(200))
    with patch.object(messages, "SHARD_BATCH_BYTES", 2000):
        cluster.forward()
    (shard,) = cluster.shards
    assert len(shard.events) > 5 and max(map(len, shard.events)) <= 2000
    last = shard.events.pop()
    shard.run()
    assert cluster.sum is None
    shard.events.append(last)
    shard.run()
    assert cluster.cells() == {("a", "a"): 200}


def test_an_owner_whose_clock_was_far_ahead_leaves_no_trace():
    cluster = PaperCluster(windows=["5m"])
    cluster.publish(*pairs(30))
    cluster.advance(0)
    cluster.now = 3600
    cluster.forward(PARTITIONS[:1])
    cluster.shards[1].run()
    cluster.shards[1].rebuild()
    cluster.advance(2)
    assert cluster.cells("5m") == {("a", "a"): 30}
    cluster.advance(4, PARTITIONS[1:])
    assert cluster.sum.time == cluster.now_us - 2_000_000


def test_a_shorter_horizon_keeps_the_cases_that_it_has_not_yet_expired():
    cluster = PaperCluster(1, join=SILENT | {"horizon": "1h"}, time_basis="label")
    cluster.publish(*(P(n, 0, "ok") for n in range(10)))
    for now in (0, 600, 620, 640):
        cluster.advance(now)
    cluster.configure(join=SILENT, time_basis="label")
    cluster.shards[0].run()
    cluster.shards[0].rebuild()
    cluster.advance(641)
    assert cluster.cells() == {("ok", "ok"): 10}


def test_drift_ticks_that_wait_for_a_slow_shard_survive_a_rebuild():
    cluster = PaperCluster(join={"horizon": "5s", "grace": "1s"})
    cluster.publish(*pairs(90))
    for cluster.now in range(0, 200, 20):
        cluster.forward()
        cluster.shards[1].run()
        cluster.shards[0].run()
    cluster.shards[0].rebuild()
    cluster.advance(200)
    (report,) = cluster.sum.snapshot.drift.values()
    assert report.status.quality.events == 90
