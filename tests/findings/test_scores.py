"""What the findings on a version's scores say, beyond the codes that the scenarios expect."""

import re

import pytest

from monitor.engine.events import SECOND
from monitor.engine.ticks.status import Change
from monitor.findings.judgement import judgement_of
from monitor.findings.segments import fall
from monitor.findings.view import Reading
from monitor.outputs.metrics import render_metrics
from tests.scenarios.scenario import HOUR, SCENARIOS, label, live_views, pairs, prediction
from tests.support.commands import monitor
from tests.support.exposition import Metrics
from tests.support.task import T0, Task

GOOD = {("a", "a"): 45, ("b", "b"): 45, ("a", "b"): 5, ("b", "a"): 5}
COIN = dict.fromkeys(GOOD, 25)


def times(number, cells):
    return {cell: count * number for cell, count in cells.items()}


def falls(name):
    found = judgement_of(live_views(name)[-1]).of_version(SCENARIOS[name].model).findings
    return [own for own in found if own.code == "quality_drift"]


def judged(task, is_live=True, behind_s=0):
    reading = Reading(True, None, not behind_s, task.now_us - behind_s * SECOND, task.now_us)
    own = judgement_of(task.view(reading if is_live else None)).of_version("m\0unknown")
    return own.state, [each.code for each in own.findings if each.severity != "info"]


@pytest.mark.slow
def test_an_alarm_has_the_present_figures():
    found = falls("a_fall_that_deepens")
    assert len(found) >= 3
    assert all(own.grounds.recent_rate == pytest.approx(0.27, abs=0.08) for own in found)


@pytest.mark.parametrize(
    ("usual", "recent", "said"),
    [
        (0.978, 0.8, r"fell from 0\.978 .* about 0\.80"),
        (0.978, 0.976, r"fell from 0\.978 .* about 0\.976"),
        (0.9999, 0.9996, r"fell from 0\.9999 .* about 0\.9996"),
        (0.9779, 0.9778, r"fell from 0\.978 .*, and may have recovered since"),
        (0.978, 0.98, r"fell from 0\.978 .*, and may have recovered since"),
    ],
)
def test_a_fall_is_never_to_a_figure_that_is_as_high(usual, recent, said):
    change = Change("quality", None, True, T0 * SECOND, T0 * SECOND, usual, recent)
    assert re.fullmatch(said, fall(Task().view(), change))


@pytest.mark.slow
def test_a_recovery_that_stops_short_is_still_the_first_fall():
    found = falls("a_recovery_that_stops_short")
    assert found
    for own in found:
        assert own.since / SECOND - T0 == pytest.approx(-6 * HOUR, abs=HOUR / 2)
        assert own.grounds.recent_rate == pytest.approx(0.88, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("a_better_version", 1),
        ("a_version_that_has_lost_a_class", -1),
        ("a_version_that_has_lost_a_slice", -1),
    ],
)
def test_a_higher_score_does_not_make_up_for_a_lost_class_or_slice(name, verdict):
    metrics = Metrics(render_metrics(live_views(name)[-1:]))
    which = {"model_version": "2", "window": "all"}
    assert metrics.value("comparison_accuracy_difference_lower", **which) > 0
    assert metrics.value("comparison_accuracy_verdict", **which) == verdict


@pytest.mark.parametrize(
    ("cells", "of_file"),
    [
        (GOOD, ("healthy", [])),
        (times(5, COIN), ("alarm", ["guessing"])),
        (dict.fromkeys(GOOD, 10), ("unknown", [])),
    ],
)
def test_a_small_file_is_judged_by_what_it_holds_while_a_service_waits(cells, of_file):
    task = Task()
    task.read_pairs(cells)
    assert (judged(task, is_live=False), judged(task)) == (of_file, ("unknown", []))


def test_no_objective_is_missed_while_the_monitor_is_far_behind():
    task = Task(alerts={"objectives": {"accuracy": 0.99}})
    task.read_pairs(times(3, GOOD))
    assert judged(task, behind_s=200)[1] == ["objective_missed"]
    assert judged(task, behind_s=400)[1] == []


def test_a_class_objective_waits_for_min_pairs_of_all_classes():
    task = Task(alerts={"class_objectives": {"a": {"f1": 0.99}}})
    task.read_pairs(GOOD)
    assert judged(task)[1] == []
    task.read_pairs(GOOD)
    assert judged(task)[1] == ["objective_missed"]


@pytest.mark.parametrize(
    ("lately", "is_over"),
    [({}, False), ({("c", "c"): 8}, True), (times(3, GOOD), True)],
    ids=["nothing new", "found again", "gone"],
)
def test_a_rare_classs_alarms_end_with_a_few_hits_or_with_the_class(lately, is_over):
    task = Task(alerts={"class_objectives": {"c": {"recall": 0.5}}})
    task.read_pairs(times(20, GOOD) | {("c", "a"): 200})
    task.advance(2 * HOUR)
    task.read_pairs({("a", "a"): 5} | lately)
    assert judged(task)[1] == ([] if is_over else ["objective_missed_over_time", "class_collapsed"])


def test_a_class_that_is_no_longer_found_is_named_on_a_few_cases():
    task = Task()
    task.read_pairs(times(10, GOOD) | {("c", "c"): 40, ("c", "a"): 2})
    task.advance(2 * HOUR)
    task.read_pairs(times(3, GOOD) | {("c", "a"): 12})
    own = judgement_of(task.view(None)).of_version("m\0unknown")
    assert (own.state, str(own.reason)) == (
        "unknown",
        "It finds 0.0% of c in 1h, on only 12 cases.",
    )


@pytest.mark.slow
def test_nobody_is_told_to_wait_beside_a_collapse():
    view, model = live_views("always_ok_on_rare_fraud")[-1], SCENARIOS["a_good_model"].model
    assert [own.code for own in judgement_of(view).of_version(model).findings] == [
        "class_collapsed"
    ]


@pytest.mark.parametrize(("accuracy", "status"), [(0.4, 3), (0.9, 0)])
def test_a_straggler_does_not_hide_how_a_small_file_ends(accuracy, status, tmp_path):
    def make(rng):
        yield from pairs(rng, -13 * HOUR, -4 * HOUR, per_hour=100)
        yield from pairs(rng, -4 * HOUR, -3 * HOUR, per_hour=100, accuracy=accuracy)
        yield from (prediction("late", -12 * HOUR, "a"), label("late", 0, "a"))

    files = SCENARIOS["a_good_model"]._replace(make=make).write_files(tmp_path)
    assert monitor("gate", *files).status == status
