import dataclasses

from monitor.publish.metrics import render_metrics
from monitor.publish.page.render import render_page
from tests.support.oracle import L, P
from tests.support.task import Task, slice_cells


def pair(id_, time):
    return P(id_, time, "a"), L(id_, time, "a")


def test_a_new_window_starts_empty_and_a_correction_takes_nothing_from_it():
    task = Task(windows=["5m"])
    task.read(*pair("1", 0))
    task.restart(windows=["5m", "10m"])
    assert task.cells("10m") == {}
    task.read(L("1", 1, None), *pair("2", 1), at=1)
    assert task.cells("10m") == task.cells("5m") == {("a", "a"): 1}
    assert task.summary("10m").coverage == 1


def test_a_new_window_is_complete_once_it_has_filled():
    task = Task(windows=["5m"])
    task.read(*pair("1", -5000))
    task.restart(windows=["5m", "10m"])
    task.advance(599)
    assert (task.is_complete("5m"), task.is_complete("10m")) == (True, False)
    task.advance(600)
    assert task.is_complete("10m")


def test_a_window_longer_than_the_history_is_incomplete():
    task = Task()
    task.read(*pair("1", -400))
    assert [task.is_complete(name) for name in ("5m", "1h", "all")] == [True, False, True]


def test_a_window_keeps_its_counts_under_another_spelling_but_not_once_removed():
    task = Task(windows=["1h"])
    task.read(*pair("1", 0))
    task.restart(windows=["60m"])
    assert task.cells("60m") == {("a", "a"): 1}
    task.restart(windows=["5m"])
    task.restart(windows=["1h"])
    assert task.cells("1h") == {}


def test_a_slice_that_returns_starts_empty_and_never_goes_negative():
    task = Task(slices={"country": "country"})
    task.read(*pair("1", 0), country="DE")
    task.restart(slices={})
    task.restart(slices={"country": "country"})
    task.read(L("1", 1, None), *pair("2", 1), country="FR")
    assert slice_cells(task.summary(), "country") == {"country": {"FR": {("a", "a"): 1}}}


def test_a_shorter_horizon_applies_to_what_is_held():
    task = Task(join={"horizon": "7d"})
    task.read(P("1", 0, "a"))
    task.restart(join={"horizon": "100s"})
    task.advance(100)
    assert task.health.expired == 0
    task.advance(102)
    assert task.health.expired == 1


def test_a_longer_horizon_applies_to_what_is_held():
    task = Task(join={"horizon": "100s"})
    task.read(P("1", 0, "a"))
    task.restart(join={"horizon": "1h"})
    task.advance(500)
    task.read(L("1", 500, "a"))
    assert task.cells() == {("a", "a"): 1}


def test_windows_restart_when_the_clock_is_set_back():
    task = Task()
    task.read(*pair("1", 0))
    task.advance(50_000)
    task.read(L("1", 1, None), *pair("2", 1), at=1)
    assert task.cells("5m") == task.cells("24h") == task.cells() == {("a", "a"): 1}
    assert not task.is_complete("5m")


def test_a_snapshot_does_not_change_afterwards():
    task = Task()
    task.read(*pair("1", 0))
    view = task.view()
    before = render_metrics([view]), render_page([view], "5m")
    task.read(*pair("2", 0), L("1", 1, "b"))
    task.advance(400)
    later = dataclasses.replace(view)  # which has worked nothing out yet
    assert (render_metrics([later]), render_page([later], "5m")) == before
