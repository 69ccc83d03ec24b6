"""A wrong clock loses nothing once it is set right, in a single instance and in a cluster."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine.events import LONG_AGO, SECOND
from monitor.outputs.notices import Notices
from tests.support.oracle import L, P, batch_join, confusion, in_window
from tests.support.pages import page_html
from tests.support.paper_cluster import PaperCluster
from tests.support.task import T0, Task, everything_in

DAY = 86_400
ERRORS = [8 * DAY, 400 * DAY, 180, -180, -8 * DAY]
IMPLIED = {"implied_label": "ok", "horizon": "10m"}


def pairs(ids, time):
    return [event for n in ids for event in (P(n, time, "a"), L(n, time, "a"))]


@pytest.mark.parametrize("has_traffic", [True, False])
@pytest.mark.parametrize("error", ERRORS)
def test_the_windows_and_waiting_predictions_outlast_a_start_with_a_wrong_clock(error, has_traffic):
    task = Task()
    task.read(*pairs(range(1000), -200), *(P(f"p{n}", -200, "a") for n in range(100)))
    task.advance(0)
    task.clock_error, task.has_traffic = error, has_traffic
    task.restart()
    meanwhile = pairs(range(1000, 1500), 10) if has_traffic and error > -300 else []
    task.read(*meanwhile, at=10)
    task.advance(20)
    task.clock_error, task.has_traffic = 0, True
    task.restart()
    task.read(*(L(f"p{n}", 30, "b") for n in range(100)), at=30)
    task.advance(40)
    expected = {("a", "a"): 1000 + len(meanwhile) // 2, ("b", "a"): 100}
    assert [task.cells(name) for name in ("5m", "1h", "24h", "all")] == [expected] * 4


def test_a_first_start_with_a_clock_that_is_ahead_loses_nothing():
    task = Task()
    task.clock_error = 8 * DAY
    task.read(*pairs(range(10), -7200), *pairs(range(10, 30), 0), P("p", 0, "a"))
    task.advance(100)
    assert task.cells("24h") == {}
    task.clock_error = 0
    task.read(L("p", 100, "a"))
    assert (task.cells("1h"), task.cells("24h")) == ({("a", "a"): 21}, {("a", "a"): 31})
    assert (task.is_complete("1h"), task.is_complete("24h")) == (True, False)


def drive(system, story, error_of):
    """Every 100 s: two predictions, and a label for one of 300 s before."""
    for step, restarts in enumerate(story):
        now = 100 * step
        events = [P(f"{step}{end}", now, "ok") for end in "ab"] + [L(f"{step - 3}a", now, "bad")]
        system.now, system.clock_error = now, error_of(step)
        if isinstance(system, Task):
            system.read(*events)
            system.advance(now)
            if restarts:
                system.restart()
        else:
            system.publish(*events)
            system.advance(now)
            if restarts:
                system.shards[step % system.size].rebuild()
    system.clock_error = 0
    for now in range(100 * len(story), 100 * len(story) + 400, 100):
        system.advance(now)
    return system.view()


@pytest.mark.slow
@pytest.mark.parametrize("make", [Task, PaperCluster])
@settings(max_examples=15)
@given(
    st.lists(st.booleans(), min_size=20, max_size=20),
    st.lists(st.sampled_from([0, 8 * DAY, 400 * DAY, 180, -180]), min_size=5, max_size=5),
    st.sampled_from(["label", "prediction"]),
)
def test_counts_and_detectors_end_as_with_a_right_clock(make, story, errors, basis):
    config = {"join": IMPLIED, "time_basis": basis, "windows": ["10m", "1h"]}
    right = drive(make(**config), story, lambda _: 0)
    wrong = drive(make(**config), story, lambda step: errors[step // 4])
    assert everything_in(wrong) == everything_in(right)
    assert right.snapshot.health.implied > 10


def test_a_stop_without_traffic_empties_the_windows_but_expires_nothing_until_a_record_comes():
    task = Task(join=IMPLIED, time_basis="label")
    task.read(P("1", 0, "ok"), *pairs("2", 0))
    task.restart()
    task.has_traffic = False
    task.advance(7200)
    assert (task.cells("1h"), task.health.implied) == ({}, 0)
    task.has_traffic = True
    task.advance(7201)
    assert (task.view().snapshot.unconfirmed_us, task.health.implied) == (0, 1)


def test_a_task_that_has_read_nothing_has_no_time_yet():
    task = Task(join={"implied_label": "ok"})
    task.has_traffic, task._stamp = False, LONG_AGO
    for now in (0, 5, 4000):
        task.advance(now)
        Notices().note([view := task.view()])
        assert (view.snapshot.still_until, view.snapshot.unconfirmed_us) == (None, 0)


def test_time_passes_without_traffic_while_the_process_runs():
    task = Task(join=IMPLIED)
    task.read(P("1", 0, "ok"))
    task.has_traffic = False
    task.advance(601)
    assert task.cells() == {("ok", "ok"): 1}


def test_an_old_event_keeps_its_grace_period_when_the_confirmed_time_jumps():
    task = Task(join={"horizon": "10m"})
    task.clock_error = DAY  # as when old records are copied with their timestamps
    task.read(P("1", 0, "a"))
    task.now, task.clock_error = 3600, DAY - 3600 + 10
    task.advance(3600)
    task.read(L("1", 5, "a"))
    assert task.cells() == {("a", "a"): 1}


def test_the_page_and_the_log_name_a_clock_that_kafka_does_not_confirm(caplog):
    task, notices = Task(), Notices()
    task.read(*pairs("1", 0))
    assert "clock is" not in page_html(task.view())
    task.clock_error = 8 * DAY
    with caplog.at_level("INFO"):
        notices.note([task.view()])
    assert "clock is 8 d ahead" in page_html(task.view())
    assert caplog.text.count("clock is 8 d ahead") == 1


def test_labels_that_were_skipped_under_a_wrong_clock_end_at_the_confirmed_time():
    task = Task(join=IMPLIED)
    task.clock_error = 8 * DAY
    task.tell_time()
    task.runner.labels_unread_before((T0 + 8 * DAY) * SECOND)
    task.read(P("before", -1, "ok"))
    task.clock_error = 0
    task.read(P("after", 1, "ok"), at=1)
    task.advance(700)
    assert (task.health.expired, task.health.implied) == (1, 1)


@pytest.mark.slow
@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 5), st.booleans()), max_size=25))
def test_when_kafkas_times_jump_too_no_window_holds_more_than_it_should_or_less_than_nothing(story):
    task, events = Task(windows=["5m"], join={"max_future": "1h"}), []
    for offset, (now, id_, is_label) in enumerate(story, 1):
        event = L(id_, now, "ab"[offset % 2]) if is_label else P(id_, now, "a")
        events.append(event._replace(place=(0, offset)))
        task.read(events[-1], at=now)
        cases = batch_join(*([e for e in events if type(e) is kind] for kind in (P, L)), 7 * DAY)
        most = confusion(c for c in cases if in_window(T0 + c.pair_time, T0 + now, 300))
        assert task.cells() == confusion(cases)
        if task.view().snapshot.windows[0].end == task.now_us:  # it waits out a small step back
            assert all(0 < count <= most[cell] for cell, count in task.cells("5m").items())


def test_a_window_that_lacks_what_both_clocks_let_pass_is_incomplete():
    task = Task()
    task.read(*pairs("1", -4000), *pairs("2", 0))
    task.advance(50_000)
    task.read(L("2", 1, None), *pairs("3", 1), at=1)
    assert (task.cells("5m"), task.is_complete("5m")) == ({("a", "a"): 1}, False)
    assert task.cells("24h") == task.cells() == {("a", "a"): 2}


def test_a_cluster_has_its_scores_at_once_when_all_its_clocks_are_set_right():
    cluster = PaperCluster()
    cluster.publish(*pairs(range(30), 0))
    cluster.advance(0)
    cluster.clock_error = 8 * DAY
    cluster.publish(*pairs(range(30, 45), 5))
    cluster.advance(5)
    assert cluster.view().snapshot.unconfirmed_us == 8 * DAY * SECOND
    cluster.clock_error = 0
    cluster.advance(6)
    assert cluster.cells("5m") == {("a", "a"): 45}
