"""How the detectors are fed. What they find in a well-ordered stream is in test_drift.py."""

import random

from monitor.core.events import SECOND
from monitor.publish.metrics import render_metrics
from tests.support.exposition import Metrics
from tests.support.oracle import L, P
from tests.support.task import T0, Task

FAULT_S, END_S = 1200, 1800


def history(fault=True):
    """Five pairs a second. From FAULT_S on, the rare class is always missed."""
    rng, events = random.Random(1), []
    for n in range(5 * END_S):
        time, truth = n / 5, "rare" if rng.random() < 0.1 else "ok"
        is_wrong = rng.random() < 0.05 or (fault and time >= FAULT_S and truth == "rare")
        predicted = {"ok": "rare", "rare": "ok"}[truth] if is_wrong else truth
        events += [P(str(n), time, predicted), L(str(n), time, truth)]
    return events


def report(task):
    (found,) = task.runner.snapshot().drift.values()
    return found


def live(task, events, restart=False):
    for minute in range(END_S // 60):
        task.read(*events[600 * minute : 600 * (minute + 1)], at=60 * (minute + 1))
        task.advance(task.now)
        if restart:
            task.restart()
    return task


def test_a_collapse_names_its_class_and_when_it_began():
    task = live(Task(), history())
    assert abs(report(task).status.class_alarms["rare"].began_us / SECOND - T0 - FAULT_S) <= 60
    metrics = Metrics(render_metrics([task.view()]))
    active = {s.labels["kind"]: s.value for s in metrics.select("drift_active")}
    assert active == {"quality": 1, "class_mix": 0, "prediction_mix": 1}
    classes = {s.labels["class"]: s.value for s in metrics.select("class_drift_active")}
    assert classes == {"rare": 1, "ok": 0}


def test_restarts_and_a_backlog_read_in_any_order_change_nothing():
    events = history()
    expected = report(live(Task(), events))
    assert expected.history and report(live(Task(), events, restart=True)) == expected
    random.Random(2).shuffle(events)
    backlog = Task()
    for start in range(0, len(events), 1000):
        backlog.read(*events[start : start + 1000], at=END_S)
    backlog.advance(END_S)
    assert report(backlog) == expected


def test_the_prediction_mix_needs_no_labels():
    task = Task(time_basis="prediction")
    task.read(*(event for event in history() if isinstance(event, P)), at=END_S)
    task.advance(END_S)
    status = report(task).status
    assert (status.prediction_mix.state, status.quality.state) == ("active", "learning")


def test_a_correction_counts_until_its_tick_has_been_fed():
    events = history(fault=False)
    wrong = [L(e.id, e.time, "other") for e in events if isinstance(e, L) and e.time > FAULT_S]
    early, late = Task(), live(Task(), events)
    early.read(*events, at=END_S)
    for task in (early, late):
        task.read(*wrong)
        task.advance(END_S + 600)
    assert (report(early).status.class_mix.active, report(late).history) == (True, ())
    assert early.cells() == late.cells()


def test_implied_labels_reach_the_detectors_together_with_the_stated_ones():
    task = Task(join={"implied_label": "ok", "horizon": "10s"})
    stated = [e for e in history(fault=False) if isinstance(e, P) or e.truth == "rare"]
    task.read(*stated, at=END_S)
    for seconds in range(0, 200, 10):
        task.advance(END_S + seconds)
    assert (report(task).history, report(task).status.watched_classes) == ((), ("ok", "rare"))


def test_the_detectors_skip_a_stretch_in_which_no_label_could_be_implied():
    task = Task(join={"implied_label": "ok", "horizon": "10s"}, drift={"baseline_events": 200})
    task.runner.labels_unread_before((T0 + FAULT_S) * SECOND)
    task.read(*(e for e in history(fault=False) if isinstance(e, P) or e.truth == "rare"), at=END_S)
    for seconds in range(0, 200, 10):
        task.advance(END_S + seconds)
    assert report(task).history == () and report(task).status.class_mix.state == "quiet"


def test_accepting_clears_the_alarms_once():
    task = live(Task(), history())
    task.restart(drift={"accept_at": T0 + END_S + 100})
    task.advance(END_S + 50)
    assert report(task).status.quality.active
    task.advance(END_S + 100)
    assert report(task).status.quality.state == "learning"
    task.read_pairs({("ok", "ok"): 1800, ("rare", "ok"): 200})
    task.advance(END_S + 200)
    task.restart()
    task.advance(END_S + 300)
    assert report(task).status.quality.state == "quiet"
