"""Drift is tested on the labels that were due, however they are read."""

import numpy as np
import pytest

from monitor.engine.events import SECOND
from monitor.findings.judgement import judgement_of
from tests.support.late import DAY, FIRST, HOUR, LateTask, mistakes_first, simulated
from tests.support.oracle import L, P
from tests.support.paper_cluster import PaperCluster
from tests.support.task import T0, Task, record

MATRIX = np.array([[0.62, 0.08], [0.04, 0.26]])


def quicker(rng, *cases):
    """Mistakes after 40 minutes, and successes after 12 hours."""
    return mistakes_first(0.5)(rng, *cases) / 3


def stream(hourly, delays=quicker, launch=np.inf):
    return simulated(np.random.default_rng(0), MATRIX, np.array(hourly), delays, launch)


def spoil(cases, start, every):
    """Those predictions become mistakes, and are reported as soon."""
    is_spoiled = (cases.made > start) & (np.arange(len(cases.made)) % every == 0)
    cases.predicted[is_spoiled] = 1 - cases.truth[is_spoiled]
    cases.told[is_spoiled] = cases.made[is_spoiled] + 2400
    return cases


def alarms(view):
    """The hour of each, and its class."""
    changes = (change for own in view.snapshot.drift.values() for change in own.history)
    return [
        ((own.at_us / SECOND - T0) / HOUR, own.class_name)
        for own in changes
        if own.kind == "quality" and own.raised
    ]


@pytest.mark.slow
def test_a_launch_a_surge_and_a_lull_raise_no_alarm():
    cases = stream([120] * 96 + [600] * 12 + [120] * 24 + [24] * 12 + [120] * 12, launch=72 * HOUR)
    view = LateTask(cases).run(156 * HOUR, DAY).view()
    assert alarms(view) == []
    assert [own.status.quality.state for own in view.snapshot.drift.values()] == ["quiet"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("holds_mistakes", [False, True])
def test_labels_that_fall_behind_raise_no_alarm(holds_mistakes):
    def delays(rng, truth, predicted, made):
        waits = quicker(rng, truth, predicted, made)
        return waits + 2 * DAY * (
            (made + waits > 4 * DAY) & ((truth == predicted) | holds_mistakes)
        )

    assert alarms(LateTask(stream([100] * 8 * 24, delays)).run(8 * DAY, DAY).view()) == []


@pytest.mark.slow
def test_a_fall_during_a_surge_is_found_within_hours():
    cases = spoil(stream([120] * 96 + [600] * 6), 96 * HOUR, every=4)
    (hour, _), *_ = alarms(LateTask(cases).run(102 * HOUR, DAY).view())
    assert 96 < hour < 101


@pytest.mark.slow
@pytest.mark.parametrize("is_broken", [False, True])
def test_a_segment_is_named_for_its_own_fault_and_not_for_its_own_surge(is_broken):
    cases, rng = stream([120] * 96 + [120 if is_broken else 600] * 36), np.random.default_rng(1)
    shop = rng.integers(3, size=len(cases.made))
    if is_broken:
        shop[np.arange(len(shop)) % 6 == 0] = 0
        spoil(cases, 96 * HOUR, every=6)
    else:
        shop[(cases.made > 96 * HOUR) & (rng.random(len(shop)) < 0.8)] = 0
    task = LateTask(cases._replace(shop=shop), slices={"shop": "shop"}).run(132 * HOUR, DAY)
    (report,) = task.view().snapshot.drift.values()
    named = [own.segment for own in report.history if own.segment and own.raised]
    assert named == ([(("shop", "0"),)] if is_broken else [])


def one_slow_shop(hourly, coverage=1):
    """Labels take an hour, but the successes of shop 0 take two days."""
    cases, rng = stream(hourly), np.random.default_rng(2)
    size = len(cases.made)
    shop = np.arange(size) % 4
    hours = np.where((shop == 0) & (cases.truth == cases.predicted), 48, 1)
    told = cases.made + hours * HOUR * rng.lognormal(0, 0.5, size)
    return cases._replace(told=np.where(rng.random(size) < coverage, told, np.inf), shop=shop)


def shops_named(view):
    (report,) = view.snapshot.drift.values()
    return [own.segment[0][1] for own in report.history if own.segment and own.raised]


@pytest.mark.slow
@pytest.mark.parametrize("is_broken", [False, True])
def test_a_segment_with_slow_successes_is_named_for_a_fault_and_not_for_a_surge(is_broken):
    cases = one_slow_shop([80] * 168 + [80 if is_broken else 500] * 24, coverage=0.5)
    if is_broken:
        is_lost = np.isinf(cases.told)
        spoil(cases, 168 * HOUR, every=8).told[is_lost] = np.inf
    task = LateTask(cases, slices={"shop": "shop"}, windows=[]).run(192 * HOUR, 2 * DAY)
    assert shops_named(task.view()) == (["0"] if is_broken else [])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cluster", "tags", "weights"])
def test_a_slow_segment_is_not_named_for_a_surge_with(kind):
    """With weights, the surge shows in nothing else."""
    cases = one_slow_shop(([30] * 144 + [240] * 12) if kind != "weights" else [60] * 168)
    settings = {"slices": {"shop": "shop"}, "windows": [], "drift": {"baseline_events": 300}}
    settings |= {"tags": {"kind": "multilabel"}, "weights": {"predictions": {"weight": "w"}}}.get(
        kind, {}
    )
    events = {"predictions": [], "labels": []}
    for n, (made, told, *classes, shop) in enumerate(zip(*cases[:4], cases.shop, strict=True)):
        truth, said = ([f"c{own}"] if kind == "tags" else f"c{own}" for own in classes)
        more = {"shop": str(shop), "w": 8 if made > 144 * HOUR else 1}
        events["predictions"] += [{"id": n, "timestamp": T0 + int(made), "prediction": said} | more]
        if told < 7 * DAY:
            events["labels"].append({"id": n, "timestamp": T0 + int(told), "label": truth})
    task = (PaperCluster if kind == "cluster" else Task)(**settings)
    if kind == "cluster":
        for name, own in events.items():
            for event in own:
                task.write(name, event)
    else:
        task.now = 7 * DAY
        task.submit(*([*map(record, own)] for own in events.values()))
    for later in range(3):
        task.advance(7 * DAY + later)
    (report,) = task.view().snapshot.drift.values()
    assert report.status.segments.detector.state == "quiet"
    assert shops_named(task.view()) == []


def lose(cases, start, share):
    is_lost = (cases.made > start) & (np.random.default_rng(3).random(len(cases.made)) < share)
    return cases._replace(told=np.where(is_lost, np.inf, cases.told))


@pytest.mark.slow
def test_a_surge_of_the_few_cases_whose_successes_are_slow_is_no_fall_in_quality():
    cases, rng = stream([200] * 168 + [600] * 8), np.random.default_rng(2)
    size = len(cases.made)
    is_slow = rng.random(size) < np.where(cases.made > 168 * HOUR, 0.7, 0.1)
    hours = np.where(is_slow & (cases.truth == cases.predicted), 48, 1)
    cases = cases._replace(told=cases.made + hours * HOUR * rng.lognormal(0, 0.5, size))
    assert alarms(LateTask(cases, windows=[]).run(176 * HOUR, 2 * DAY).view()) == []


@pytest.mark.slow
@pytest.mark.parametrize("swing", [0, 180], ids=["steady", "by day and night"])
def test_lost_labels_hide_no_fault_where_only_some_successes_are_slow(swing):
    hourly = 200 + swing * np.sin(np.arange(216) / 24 * 2 * np.pi)
    cases = lose(spoil(one_slow_shop(hourly), 168 * HOUR, every=12), 168 * HOUR, 0.4)
    (hour, _), *_ = alarms(LateTask(cases, windows=[]).run(216 * HOUR, 2 * DAY).view())
    assert hour > 168


@pytest.mark.slow
def test_a_fault_that_lost_labels_may_hide_is_not_called_healthy():
    task = LateTask(lose(spoil(stream([200] * 8 * 24), 5 * DAY, every=12), 5 * DAY, 0.5))
    assert judged(task.run(5 * DAY, DAY).view())[0] == "healthy"
    state, codes = judged(task.run(8 * DAY, DAY).view())
    assert state == "unknown" and "labels_overdue" in codes


@pytest.mark.slow
def test_labelling_fewer_cases_raises_no_alarm_once_that_is_usual():
    cases = lose(stream([150] * 42 * 24), 5 * DAY, 0.3)
    assert alarms(LateTask(cases, windows=[]).run(42 * DAY, 3 * DAY).view()) == []


REFERENCE = {
    "drift": {
        "baseline_recall": {"c0": 0.886, "c1": 0.867},
        "baseline_support": {"c0": 3500, "c1": 1500},
    }
}


def judged(view):
    own = judgement_of(view).of_version(FIRST)
    return own.state, {finding.code for finding in own.findings}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_model_as_good_as_its_reference_is_unknown_until_its_labels_are_in(seed):
    cases = simulated(np.random.default_rng(seed), MATRIX, np.full(144, 100), mistakes_first())
    task = LateTask(cases, **REFERENCE)
    state, codes = judged(task.run(2 * DAY, DAY).view())
    assert state == "unknown" and "reference_untested" in codes
    assert alarms(view := task.run(6 * DAY, DAY).view()) == []
    assert judged(view)[0] == "healthy"


def test_a_model_far_under_its_reference_is_in_alarm_on_its_first_day():
    cases = spoil(stream([100] * 24, mistakes_first()), 0, every=5)
    state, codes = judged(LateTask(cases, **REFERENCE).run(DAY).view())
    assert state == "alarm" and "quality_drift" in codes


@pytest.mark.slow
def test_quick_mistakes_on_the_first_day_miss_no_objective_and_mix_up_no_classes():
    matrix = np.array([[0.52, 0.18], [0.07, 0.23]])
    cases = simulated(np.random.default_rng(0), matrix, np.full(36, 100), mistakes_first(0.5))
    task = LateTask(cases, alerts={"window": "24h", "objectives": {"accuracy": 0.7}})
    assert {judged(task.run(hour * HOUR).view())[0] for hour in range(4, 36, 2)} == {"unknown"}


@pytest.mark.parametrize("seed", range(3))
def test_no_alarm_in_the_first_hours_as_successes_overtake_the_quick_mistakes(seed):
    matrix = np.array([[0.637, 0.063], [0.027, 0.273]])
    cases = simulated(np.random.default_rng(seed), matrix, np.full(8, 1500), mistakes_first())
    assert alarms(LateTask(cases, windows=[]).run(8 * HOUR, DAY).view()) == []


def nightly(rng, truth, predicted, made):
    """Successes come in a batch at the end of each day."""
    return np.where(truth == predicted, DAY - made % DAY + 60, quicker(rng, truth, predicted, made))


def complaints(rng, truth, predicted, made):
    """Successes after 40 minutes, and mistakes after 12 hours."""
    return quicker(rng, truth == predicted, False, made)


@pytest.mark.slow
@pytest.mark.parametrize("delays", [nightly, complaints])
def test_the_first_days_neither_page_nor_blunt_the_test_with(delays):
    by_day_and_night = 100 + 90 * np.sin(np.arange(10 * 24) / 24 * 2 * np.pi)
    cases = stream(by_day_and_night, delays)
    cases.predicted[(cases.made > 8 * DAY) & (np.arange(len(cases.made)) % 12 == 0)] ^= 1
    waits = delays(np.random.default_rng(1), cases.truth, cases.predicted, cases.made)
    task = LateTask(cases._replace(told=cases.made + waits), windows=[])
    assert judged(task.run(8 * DAY, 2 * DAY).view())[0] == "healthy"
    (hour, _), *_ = alarms(task.run(10 * DAY, 2 * DAY).view())
    assert hour > 8 * 24


def reported(rng, truth, predicted, made):
    return np.where(truth == 1, rng.lognormal(np.log(8 * HOUR), 0.5, len(made)), np.inf)


IMPLIED = {"join": {"horizon": "3d", "implied_label": "c0"}}


@pytest.mark.slow
def test_with_an_implied_label_a_fall_in_recall_is_found_before_it_settles():
    cases = stream([80] * 7 * 24, reported)
    cases.predicted[(cases.made > 6 * DAY) & (np.arange(len(cases.made)) % 2 == 0)] = 0
    found = alarms(LateTask(cases, **IMPLIED).run(7 * DAY, DAY).run(7 * DAY + 600, 200).view())
    assert "c1" in {name for _, name in found}
    assert all(6 * 24 < hour < 7 * 24 for hour, _ in found)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, IMPLIED], ids=["by label time", "implied"])
def test_neither_the_order_of_reading_nor_shards_change_what_is_found(settings):
    settings = settings | {"drift": {"baseline_events": 300}}
    cases = stream([25] * 84 + [75] * 12, reported if "join" in settings else quicker)
    rows = list(
        enumerate(zip(*(own.tolist() for own in spoil(cases, 84 * HOUR, 2)[:4]), strict=True))
    )
    events = [P(str(n), round(made), f"c{said}") for n, (made, _, _, said) in rows]
    events += [
        L(str(n), round(told), f"c{truth}")
        for n, (_, told, truth, _) in rows
        if told < 4 * DAY and (truth or "join" not in settings)
    ]
    backwards, cluster = Task(**settings), PaperCluster(**settings)
    for start in reversed(range(0, len(events), 1000)):
        backwards.read(*events[start : start + 1000], at=4 * DAY)
    for day in range(1, 5):
        cluster.publish(*(own for own in events if day - 1 < own.time / DAY <= day))
        cluster.advance(day * DAY)
    for later in range(100, 600, 100):
        backwards.advance(4 * DAY + later)
        cluster.advance(4 * DAY + later)
    (alone,), (summed,) = (own.view().snapshot.drift.values() for own in (backwards, cluster))
    assert alone.history == summed.history
    assert alarms(cluster.view())
