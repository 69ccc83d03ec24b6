"""Events that are sent again after their case has ended."""

import pytest
import rocksdict
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine.keys import FINGERPRINTS
from monitor.engine.lookup import look_up
from monitor.store.rocks import RocksStore
from tests.support.oracle import L, P, batch_join, confusion
from tests.support.paper_cluster import PaperCluster
from tests.support.task import Task

DAY = 86_400
SHORT = {"horizon": "100s", "grace": "10s"}


def pairs(ids, time=0, model="m"):
    return [event for n in ids for event in (P(n, time, "a", model), L(n, time, "a"))]


def fingerprint_bytes(data):
    return sum(len(key) + len(value) for key, value in data.items() if key[1:2] == FINGERPRINTS)


@pytest.mark.parametrize("wait", [200, 30 * DAY + 100])
@pytest.mark.parametrize("join", [SHORT, SHORT | {"implied_label": "b"}])
def test_a_pair_that_is_sent_again_counts_once_and_raises_no_doubt(join, wait):
    task, events = Task(join=join, windows=["60d"]), [*pairs(range(1000)), P("silent", 0, "a")]
    task.read(*events)
    task.advance(wait)
    assert task.cases_held == 0
    cells, before = task.cells(), task.health
    for _ in range(2):
        task.restart()
        task.read(*events)
    task.advance(wait + 20)
    summary, health = task.summary(), task.health
    assert summary.cells == cells and cells["a", "a"] == 1000
    assert (summary.predictions, summary.excluded_share) == (1001, 0)
    assert (health.duplicates["predictions"], health.corrections["predictions"]) == (2002, 0)
    assert (health.replaced, health.pending, task.cases_held) == (0, 0, 0)
    assert (health.expired, health.implied) == (before.expired, before.implied)
    assert not any(health.matching_nothing().values())


@pytest.mark.parametrize(
    "unseen, model",
    [(pairs(range(10, 20)), "m"), (pairs(range(10), 1), "m"), (pairs(range(10), 0, "n"), "n")],
    ids=["other ids", "ids used again at another time", "another version"],
)
def test_old_events_that_were_never_seen_still_count(unseen, model):
    task = Task(join=SHORT)
    task.read(*pairs(range(10)))
    task.advance(DAY)
    task.read(*unseen)
    assert task.cells("all", model) == {("a", "a"): 20 if model == "m" else 10}


def test_a_prediction_that_expired_makes_its_pair_once_when_it_comes_again_with_its_label():
    task = Task(join=SHORT)
    task.read(P("1", 0, "a"))
    for now in (200, 400, 600):
        task.advance(now)
        for _ in range(2):
            task.read(*pairs("1"))
            summary = task.summary()
            assert (summary.cells, summary.predictions, summary.coverage) == ({("a", "a"): 1}, 1, 1)


def test_an_old_prediction_that_is_still_held_can_be_corrected_under_the_same_time():
    task = Task(join=SHORT)
    task.read(*pairs("0"))
    task.advance(DAY)
    task.read(*pairs("1"))
    task.read(P("1", 0, "b"))
    assert task.cells() == {("a", "a"): 1, ("a", "b"): 1}


def test_the_thirty_days_of_an_old_event_begin_when_its_case_ends():
    task = Task(join=SHORT)
    task.read(*pairs("1", -400 * DAY))
    task.advance(30 * DAY + 10)
    task.read(*pairs("1", -400 * DAY))
    assert task.cells() == {("a", "a"): 1}
    (held,) = look_up(task.config.rules(), task.storage, task.prefix, b"1").predictions
    assert held.counts_as == "replayed"


def test_fingerprints_are_deleted_in_bounded_steps_after_their_time(monkeypatch):
    monkeypatch.setattr("monitor.engine.join.fingerprints.PIECE_BYTES", 2000)
    task = Task(join=SHORT)
    for minute in range(10):
        task.read(*pairs(range(200 * minute, 200 * minute + 200), -60 * minute))
    task.advance(200)
    task.advance(32 * DAY)
    assert 0 < fingerprint_bytes(task.storage.data) < 2000 * 7
    for second in range(10):
        task.advance(32 * DAY + second)
    assert fingerprint_bytes(task.storage.data) == 0


@pytest.mark.slow
@pytest.mark.parametrize("per_step, models", [(1, "m"), (1000, "m"), (1000, "mn")])
def test_an_id_takes_at_most_16_bytes_however_often_it_comes(per_step, models):
    task = Task(join=SHORT)
    for step in range(3000 // per_step if per_step > 1 else 300):
        ids = range(step * per_step, (step + 1) * per_step)
        for _ in range(3):
            task.read(*(P(n, 10 * step, "a", m) for n in ids for m in models), at=10 * step)
            task.read(*(L(n, 10 * step, "a") for n in ids if n % 2))
        task.advance(task.now)
    task.advance(task.now + 200)
    assert 7 * ids.stop < fingerprint_bytes(task.storage.data) <= 16 * ids.stop


@pytest.mark.slow
def test_ended_cases_take_at_most_16_bytes_each_on_disk(tmp_path):
    with RocksStore(tmp_path) as store:
        task = Task(store, join=SHORT)
        for step in range(10):
            task.read(*(P(f"{step}-{n}", -n * 60, "a") for n in range(2000)))
        task.advance(200)
        store._db.flush()
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        store._db.compact_range(None, None, options)
    assert sum(file.stat().st_size for file in tmp_path.glob("*.sst")) <= 16 * 20_000


replays = st.lists(st.tuples(st.sets(st.integers(0, 23)), st.sampled_from([1, 30, 500, DAY])))


@pytest.mark.slow
@pytest.mark.parametrize("make", [Task, PaperCluster])
@settings(max_examples=25)
@given(replays.map(lambda rounds: rounds[:6]))
def test_whatever_is_replayed_and_when_the_counts_are_those_of_a_batch_join(make, rounds):
    predictions = [P(n % 8, n % 8 * 10, "ab"[n % 3 > 0], "mn"[n // 8]) for n in range(16)]
    labels = [L(n, n * 10 + 5, "ab"[n % 2]) for n in range(8)]
    system = make(join=SHORT, windows=["60d"])
    send = system.read if make is Task else system.publish
    send(*predictions, *labels)
    for chosen, wait in [(set(), 1), *rounds]:
        send(*([*predictions, *labels][n] for n in chosen))
        system.advance(system.now + wait)
        for shard in getattr(system, "shards", ()):
            shard.rebuild()
    cases = batch_join(predictions, labels, 100)
    for model in "mn":
        assert system.cells("all", model) == confusion(c for c in cases if c.model == model)


@pytest.mark.slow
def test_a_shard_rebuilt_from_the_recent_part_of_its_topic_knows_a_month_of_ids(monkeypatch):
    monkeypatch.setattr("monitor.service.cluster.shards.rewriting.BYTES_PER_COMMIT", 100)
    cluster, days = PaperCluster(2, join=SHORT), range(0, 30 * DAY, DAY)
    for day in days:
        cluster.advance(day)
        cluster.publish(*pairs([f"{day}-{n}" for n in range(10)], day))
        for second in (1, 200, 220, 240, 260):
            cluster.advance(day + second)
            cluster.shards[second // 20 % 2].rebuild()
    for shard in cluster.shards:
        shard.rebuild()
        assert shard.replay_from > 0.8 * len(shard.cases)
    for day in days:
        cluster.publish(*pairs([f"{day}-{n}" for n in range(11)], day))
    cluster.advance(cluster.now + 1)
    assert cluster.cells() == {("a", "a"): 330}
