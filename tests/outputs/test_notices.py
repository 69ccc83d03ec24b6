"""Findings in the log."""

import logging
import threading
from dataclasses import replace
from itertools import count

import pytest

from monitor.engine.events import SECOND
from monitor.findings.finding import Finding, plain
from monitor.findings.view import Serving
from monitor.outputs import notices
from monitor.outputs.view_cache import ViewCache
from tests.support.task import Task

EMPTY = Task().view()


@pytest.fixture
def logged(caplog, monkeypatch):
    """Posts views, and returns the new lines. A look seems to take 50 ms."""
    cache = ViewCache()
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(notices.time, "thread_time", count(step=0.05).__next__)

    def post(*views):
        caplog.clear()
        cache.post(views)
        cache.look.result()
        return [(r.levelname, r.message) for r in caplog.records if "no_versions" not in r.message]

    return post


def view(seconds, *subjects, **changes):
    found = [
        Finding("odd", "warning", None, None, {"class": own}, None, {}, plain("Odd."), "Look.", {})
        for own in subjects
    ]
    return replace(EMPTY, time=EMPTY.time + seconds * SECOND, source_findings=found, **changes)


def test_an_alarm_that_is_up_at_the_first_look_is_logged(logged):
    (task := Task()).read_pairs({("a", "a"): 300, ("b", "a"): 100, ("c", "c"): 100})
    ((level, line),) = (own for own in logged(task.view()) if "class_collapsed" in own[1])
    assert level == "WARNING"
    assert line.startswith("Task t: class_collapsed began (critical). Model m, version unknown: ")


def test_a_finding_that_comes_and_goes_has_one_beginning_and_one_end(logged):
    assert logged(view(0, "a")) == [("WARNING", "Task t: odd began (warning). Odd. Look.")]
    for minute in range(1, 25):
        subjects = ["a"] if minute % 4 == 0 and minute < 20 else []
        ends = [("INFO", "Task t: odd ended for class = a.")] if minute == 21 else []
        assert logged(view(60 * minute, *subjects)) == ends
    assert len(logged(view(1500, "a"))) == 1


def test_a_flood_is_counted_and_not_listed(logged):
    lines = logged(view(0, *map(str, range(500))))
    assert len(lines) == 11 and "491 more findings began" in lines[-1][1]
    assert logged(view(60, *map(str, range(500)))) == []


def test_a_worker_that_does_not_export_or_has_no_counts_logs_no_beginning_and_no_end(logged):
    assert logged(view(0, "a", serving=Serving(exports=False))) == []
    assert len(logged(view(60, "a"))) == 1
    for seconds in (120, 600):
        assert logged(view(seconds, serving=Serving("A shard is late."))) == []


def test_no_post_waits_for_a_look_and_one_that_fails_is_logged(monkeypatch, caplog):
    cache, release = ViewCache(), threading.Event()
    monkeypatch.setattr(notices, "_look", lambda *_: release.wait(60) / 0)
    for seconds in (0, 60):
        cache.post(views := [view(seconds, "a")])
        assert cache.tasks is views and not cache.look.done()
    release.set()
    cache.look.result()
    assert caplog.text.count("The findings could not be logged.") == 1


def test_tasks_take_turns_within_one_share_of_the_time(logged):
    looks = {
        seconds: lines[0][1][:6]
        for seconds in range(20)
        if (lines := logged(*(view(seconds, str(seconds), name=name) for name in "xyz")))
    }
    assert looks == {0: "Task x", 5: "Task y", 10: "Task z", 15: "Task x"}
