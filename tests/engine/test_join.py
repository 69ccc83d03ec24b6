import random

import pytest

from monitor.engine.events import SECOND
from monitor.engine.join.cases import MAX_LABELS
from tests.support.oracle import L, P
from tests.support.task import T0, Task

SHORT = {"horizon": "100s", "grace": "10s"}
IMPLIED = SHORT | {"implied_label": "ok"}


def test_one_label_scores_every_model_that_predicted_the_id():
    task = Task()
    task.read(P("1", 0, "a", "m"), L("1", 0, "a"), P("1", 0, "b", "n"))
    assert (task.cells(model="m"), task.cells(model="n")) == ({("a", "a"): 1}, {("a", "b"): 1})


@pytest.mark.parametrize("gap, pairs", [(100, 1), (-100, 1), (100.001, 0), (-100.001, 0)])
def test_the_horizon_includes_its_edge_on_both_sides(gap, pairs):
    task = Task(join=SHORT)
    task.read(P("1", 0, "a"), L("1", gap, "a"))
    assert sum(task.cells().values()) == pairs
    assert task.health.waiting["outside_horizon"] == 1 - pairs


def test_repeats_and_corrections_are_told_apart():
    task = Task()
    task.read(P("1", 0, "a"), P("1", 1, "a"), L("1", 2, "a"), L("1", 3, "a"), L("1", 4, "b"))
    assert task.cells() == {("b", "a"): 1}
    assert task.health.duplicates == {"predictions": 1, "labels": 1}
    assert task.health.corrections == {"predictions": 0, "labels": 1}


def test_a_correction_after_its_bucket_has_left_touches_only_all():
    task = Task()
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    task.read(L("1", 600, "b"), at=600)
    assert (task.cells("5m"), task.cells("1h")) == ({}, {("b", "a"): 1})
    assert task.cells() == {("b", "a"): 1}


def test_a_null_before_the_first_label_does_not_date_the_pair():
    task = Task()
    task.read(P("1", 0, "a"), L("1", 0, None), L("1", 600, "a"), at=600)
    assert task.cells("5m") == {("a", "a"): 1}


def test_windows_empty_when_traffic_stops():
    task = Task()
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    task.now = 304
    assert task.cells("5m") == {("a", "a"): 1}
    task.now = 305
    assert task.cells("5m") == {}


def test_expiry_waits_for_both_the_horizon_and_the_grace_period():
    task = Task(join=SHORT)
    task.read(P("new", 0, "a"), P("old", -500, "a"))
    for watermark, expired in [(10, 0), (11, 1), (100, 1), (101, 2)]:
        task.advance(watermark)
        assert task.health.expired == expired


def test_the_clock_alone_expires_nothing():
    task = Task(join=IMPLIED)
    task.read(P("1", 0, "ok"))
    task.read(L("1", 50, "fraud"), at=10_000)
    task.advance(10_100)
    assert task.cells() == {("fraud", "ok"): 1}
    assert task.health.implied == 0


def test_a_dropped_case_is_final():
    task = Task(join=SHORT)
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    task.advance(101)
    task.read(L("1", 50, "b"))
    task.advance(200)
    assert task.cells() == {("a", "a"): 1}
    assert task.health.unmatched["no_prediction"] == 1


def test_silence_and_withdrawal_imply_the_label():
    task = Task(join=IMPLIED)
    task.read(P("1", 0, "fraud"), P("2", 0, "ok"), L("2", 5, "fraud"), L("2", 90, None))
    task.advance(99)
    assert task.cells() == {}
    task.advance(101)
    assert task.cells("5m") == {("ok", "fraud"): 1, ("ok", "ok"): 1}


def test_after_a_backlog_stated_and_implied_labels_enter_the_windows_together():
    task = Task(join=IMPLIED)
    task.read(P("1", -500, "fraud"), L("1", -490, "fraud"), P("2", -500, "fraud"))
    task.advance(10)
    assert task.cells() == {}
    task.advance(11)
    assert task.cells() == {("fraud", "fraud"): 1, ("ok", "fraud"): 1}


def test_silence_implies_nothing_where_labels_were_not_read():
    task = Task(join=IMPLIED)
    task.runner.labels_unread_before((T0 + 5) * SECOND)
    task.read(P("early", 4, "fraud"), P("late", 5, "ok"))
    task.advance(200)
    assert task.cells() == {("ok", "ok"): 1}
    assert (task.health.expired, task.health.implied) == (1, 1)


def test_an_implied_pair_by_label_time_is_dated_at_the_horizon():
    task = Task(join=IMPLIED, time_basis="label", windows=["10s"])
    task.read(P("1", 0, "ok"))
    task.advance(101)
    assert task.cells("10s") == {("ok", "ok"): 1}


def test_a_flood_of_labels_for_one_id_is_bounded_and_the_last_holds():
    task = Task()
    flood = [L("1", n / 10, "last" if n == 999 else "other") for n in range(1000)]
    random.Random(0).shuffle(flood)
    task.read(P("1", 0, "a"), *flood)
    assert task.cells() == {("last", "a"): 1}
    assert len(task.storage.data[b"Tc1"]) < 40 * MAX_LABELS


def test_much_that_is_due_is_done_in_bounded_steps(monkeypatch):
    monkeypatch.setattr("monitor.engine.join.timers.BYTES_PER_STEP", 100)
    task = Task(join=SHORT)
    task.read(*(P(str(n), n, "a") for n in range(50)))
    task.now = 500
    assert not task.runner.advance(task.now_us, task.now_us, should_pause=lambda: True)
    task.restart()
    task.advance(500)
    assert (task.health.expired, task.cases_held) == (50, 0)


def test_ids_that_differ_only_by_zero_bytes_at_their_end_are_different_cases():
    task = Task()
    task.read(P("1", 0, "a"), P("1\0", 0, "b"))
    task.read(L("1", 0, "a"))
    task.read(L("1\0", 0, "b"), L("1\0\0", 0, "c"))
    assert task.cells() == {("a", "a"): 1, ("b", "b"): 1}


@pytest.mark.slow
def test_label_delay_is_known_within_a_tenth():
    task = Task()
    for n in range(1, 101):
        task.read(P(str(n), -60 * n, "a"), L(str(n), 0, "a"))
    assert task.summary("5m").delay_s(0.5) == pytest.approx(3000, rel=0.1)
    assert task.summary("5m").delay_s(0.9) == pytest.approx(5400, rel=0.1)
    assert task.health.delay_sum_s == 60 * 5050


def test_a_step_whose_cases_are_loaded_in_pieces_counts_and_expires_them_all(monkeypatch):
    monkeypatch.setattr("monitor.engine.join.case_store.PIECE_BYTES", 300)
    task = Task(join=IMPLIED, time_basis="label")
    task.read(*(P(n, 0, "ok", model) for n in range(30) for model in "mn"))
    task.read(*(L(n, 1, "bad") for n in range(20, 40)), P(0, 1, "bad"), at=1)
    task.advance(200)
    assert task.cells() == {("bad", "ok"): 10, ("ok", "ok"): 19, ("ok", "bad"): 1}
    assert (task.cases_held, task.health.unmatched["no_prediction"]) == (0, 10)
