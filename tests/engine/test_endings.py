"""Finished cases leave the store unread, and nothing is counted otherwise for that."""

import random

import numpy as np
import pytest

from monitor.engine.join.case_store import Join
from monitor.engine.join.fingerprints import Fingerprints
from tests.support.oracle import L, P
from tests.support.task import MemoryStorage, Task, everything_in

JOIN = {"horizon": "100s", "grace": "10s", "max_future": "1h"}


class WatchedStorage(MemoryStorage):
    def __init__(self):
        super().__init__()
        self.ids_read = set()

    def get_many(self, keys):
        self.ids_read |= {key[2:].decode() for key in keys if key.startswith(b"Tc")}
        return super().get_many(keys)


def implying(**waits):
    return {"join": JOIN | {"implied_label": "a"} | waits, "time_basis": "label"}


def ids_read_to_expire(task):
    task.storage.ids_read.clear()
    for second in range(round(task.now), 400, 7):
        task.advance(second + 0.5)
    assert not [key for key in task.storage.data if key.startswith((b"Tc", b"Tt"))]
    return task.storage.ids_read


def test_only_the_cases_with_something_left_to_count_are_read_at_their_end():
    task = Task(WatchedStorage(), join=JOIN)
    ids = "usual", "corrected", "withdrawn", "never labelled", "two versions"
    task.read(*(P(id_, 0, "a") for id_ in ids), L("label first", 5, "a"), L("lone", 5, "a"), at=5)
    task.read(P("label first", 0, "a"), P("together", 0, "a"), L("together", 9, "a"), at=10)
    task.read(*(L(id_, 30, "a") for id_ in ids if id_ != "never labelled"), at=30)
    task.read(L("corrected", 40, "b"), L("withdrawn", 40, None), P("two versions", 0, "b", "n"))
    assert ids_read_to_expire(task) == {"never labelled", "withdrawn", "lone"}
    assert task.cells() == {("a", "a"): 4, ("b", "a"): 1}
    assert (task.health.expired, task.health.unmatched["no_prediction"]) == (2, 1)


def test_a_shorter_horizon_drops_finished_cases_unread_too():
    task = Task(WatchedStorage(), join=JOIN | {"horizon": "7d"})
    task.read(P("1", 0, "a"))
    task.read(L("1", 20, "a"), at=20)
    task.restart(join=JOIN)
    assert ids_read_to_expire(task) == set()


@pytest.mark.parametrize("longer", [{"horizon": "300s"}, {"grace": "300s"}])
def test_a_longer_wait_keeps_a_finished_case_longer(longer):
    task = Task(join=JOIN)
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    task.restart(join=JOIN | longer)
    task.advance(290)
    assert task.cases_held == 1
    task.advance(400)
    assert not [key for key in task.storage.data if key.startswith((b"Tc", b"Tt"))]


def test_a_replay_is_known_as_soon_as_a_shorter_horizon_has_ended_its_case():
    task = Task(join=JOIN | {"horizon": "7d"})
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    task.advance(200)
    task.restart(join=JOIN)
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    assert task.cells() == {("a", "a"): 1}


def test_cases_read_while_the_clock_was_ahead_leave_unread_too():
    task = Task(WatchedStorage(), join=JOIN | {"horizon": "7d"})
    task.clock_error = 3600
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    task.restart(join=JOIN)
    assert ids_read_to_expire(task) == set()


@pytest.mark.parametrize(
    ("again", "waits"), [(P("1", 50, "a"), {}), (P("1", 40, "a"), {"grace": "60s"})]
)
def test_a_case_with_only_implied_labels_still_ends_if_it_is_touched_again(again, waits):
    task = Task(**implying())
    task.read(P("1", 50, "a"), at=50)
    task.read(P("1", 0, "a", "n"), at=145)
    task.advance(152)
    task.restart(**implying(horizon="130s"))
    task.advance(157)
    task.restart(**implying(horizon="130s", **waits))
    task.read(again)
    task.advance(400)
    assert (task.cells(), task.health.pending, task.cases_held) == ({("a", "a"): 1}, 0, 0)


def test_a_replayed_prediction_gets_its_implied_label_again_after_its_grace_period():
    task = Task(**implying())
    task.read(P("1", 0, "a"))
    task.read(P("1", 90, "a", "n"), at=90)
    task.advance(105)
    task.read(P("1", 0, "a"))
    task.advance(120)
    assert task.cells() == {("a", "a"): 1}


def test_an_id_that_is_used_again_outlives_its_finished_case():
    task = Task(join=JOIN)
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    task.read(P("1", 90, "b"), at=90)
    task.advance(150)
    task.read(L("1", 150, "b"))
    assert task.cells() == {("b", "b"): 1}


def test_timers_are_read_when_their_minute_has_too_many_fingerprints(monkeypatch):
    monkeypatch.setattr("monitor.engine.join.fingerprints.PIECE_BYTES", 1024)
    monkeypatch.setattr("monitor.engine.join.fingerprints.MOST_PER_TIMER", 0)
    task = Task(WatchedStorage(), join=JOIN)
    task.read(*(P(str(n), 0, "a") for n in range(600)))
    for part in range(3):
        task.read(*(L(str(n), 20, "a") for n in range(part, 600, 3)), at=20)
    assert 0 < len(ids_read_to_expire(task)) < 600
    assert (task.cells(), task.health.expired) == ({("a", "a"): 600}, 0)


def story(seed):
    """What a task shows after each batch of a messy stream, while its horizon shrinks."""
    chance = random.Random(seed)
    settles = chance.choice([None, None, "0s", "30s", "60s"])
    fixed = {"max_future": "1h", "implied_label": chance.choice([None, "a"])}
    fixed |= {"settle": settles} if settles else {}

    waits = {"horizon": 120, "grace": chance.choice([10, 70])}

    def settings():
        waits["horizon"] -= 10
        join = fixed | {name: f"{max(seconds, 10)}s" for name, seconds in waits.items()}
        return {"join": join, "time_basis": "prediction" if settles else "label"}

    task, sent, shown = Task(**settings()), [], []
    for now in range(0, 600, 15):
        for _ in range(6):
            id_, time = str(now // 100 + chance.randrange(12)), now - chance.choice([0, 3, 20, 80])
            made = P(id_, time, chance.choice("ab"), chance.choice("mmmn"))
            told = L(id_, time, chance.choice([*"aabb", None]))
            sent.append(chance.choice([made, told, told, chance.choice([made, *sent])]))
        task.read(*sent[-6:], at=now)
        while not task.runner.advance(task.now_us, task.now_us, should_pause=lambda: True):
            task.restart()
        shown.append((task.health, task.cases_held, task.cells(), task.cells(model="n")))
        if chance.random() < 0.1:
            task.restart(**settings())
            task.advance(now)  # a shorter horizon ends finished cases at once, and others here
    task.advance(1000)
    assert not [key for key in task.storage.data if key.startswith((b"Tc", b"Tt"))]
    return shown, everything_in(task.view())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_all_is_counted_as_if_every_case_were_read(seed, monkeypatch):
    monkeypatch.setattr("monitor.engine.join.endings.BYTES_PER_STEP", 1)
    unread = story(seed)
    monkeypatch.setattr(Join, "_finished", lambda _, held: np.zeros(held.size, bool))
    monkeypatch.setattr(Fingerprints, "are_among", lambda _, marks: np.zeros(len(marks), bool))
    assert unread == story(seed)
