"""How the detectors are fed. What they find in a well-ordered stream is in test_drift.py."""

import random

import pytest

from monitor.engine.events import SECOND
from monitor.outputs.metrics import render_metrics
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


@pytest.mark.slow
def test_a_collapse_names_its_class_and_when_it_began():
    task = live(Task(), history())
    assert abs(report(task).status.class_alarms["rare"].began_us / SECOND - T0 - FAULT_S) <= 60
    metrics = Metrics(render_metrics([task.view()]))
    active = {s.labels["kind"]: s.value for s in metrics.select("drift_active")}
    assert active == {"quality": 1, "class_mix": 0, "prediction_mix": 1}
    classes = {s.labels["class"]: s.value for s in metrics.select("class_drift_active")}
    assert classes == {"rare": 1, "ok": 0}


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


def sampled(task, rate_at, recall_at, minutes=40):
    """3,000 payments a minute. Those that pass are logged at a rate, and the flagged always."""
    rng = random.Random(2)
    for minute in range(minutes):
        events, rate = {1: [], rate_at(minute): []}, rate_at(minute)
        for n in range(3000):
            is_fraud = rng.random() < 0.1
            is_flagged = rng.random() < (recall_at(minute) if is_fraud else 0.02)
            if rng.random() < (own := 1 if is_flagged else rate):
                said, truth = ("fraud" if each else "ok" for each in (is_flagged, is_fraud))
                id_, time = f"{minute} {n}", 60 * minute + n / 50
                events[own] += [P(id_, time, said), L(id_, time, truth)]
        for own, some in events.items():
            task.read(*some, at=60 * (minute + 1), rate=own)
        task.advance(task.now)
    return [change for change in report(task).history if change.raised]


@pytest.mark.slow
@pytest.mark.parametrize("detector", ["cusum", "adwin"])
def test_a_change_of_sample_rate_is_no_change_of_the_model(detector):
    story = (lambda minute: 0.02 if minute < 25 else 0.3), (lambda _: 0.8)
    assert (
        sampled(Task(predictions={"sample_rate": "rate"}, drift={"detector": detector}), *story)
        == []
    )
    assert "quality" in {change.kind for change in sampled(Task(), *story)}


@pytest.mark.slow
@pytest.mark.parametrize("detector", ["cusum", "adwin"])
def test_a_fall_under_sampling_is_found_and_told_in_true_rates(detector):
    task = Task(predictions={"sample_rate": "rate"}, drift={"detector": detector})
    changes = sampled(task, lambda _: 0.1, lambda minute: 0.8 if minute < 20 else 0.4)
    (found,) = (c for c in changes if (c.kind, c.class_name) == ("quality", "fraud"))
    assert found.at_us > (T0 + 20 * 60) * SECOND
    assert found.baseline_rate == pytest.approx(0.8, abs=0.07)
    assert 0.3 < found.recent_rate < 0.7  # unweighted, it would be 0.87


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda tags: tags, set()),
        (lambda tags: tags - {"c"}, {None, "c"}),
        (lambda tags: tags | {"d"}, {None}),
    ],
)
def test_a_tagger_that_drops_a_tag_or_adds_one_is_found(fault, named):
    task, rng = Task(kind="multilabel"), random.Random(0)
    for minute in range(30):
        events = []
        for n in range(300):
            true = {tag for tag in "abc" if rng.random() < 0.3}
            said = true if rng.random() < 0.9 else {rng.choice("abc")}
            said = fault(said) if minute >= 20 else said
            id_, time = f"{minute} {n}", 60 * minute + n / 5
            events += [P(id_, time, sorted(said)), L(id_, time, sorted(true))]
        task.read(*events, at=60 * (minute + 1))
        task.advance(task.now)
    assert {c.class_name for c in report(task).history if c.kind == "quality"} == named
