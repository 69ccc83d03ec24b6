"""Nights, weekends and batches are no outage, and neither is learned from one."""

from dataclasses import replace

import pytest

from monitor.engine.activity import HOURS_IN_MASK, KEPT_HOURS
from monitor.findings.release import release_of
from tests.findings.test_events import found, good, now, unlabelled, warnings
from tests.scenarios.scenario import DAY, HOUR, MINUTE
from tests.support.oracle import L, P
from tests.support.paper_cluster import PaperCluster
from tests.support.shop import CAUGHT_UP
from tests.support.task import T0, Task, record

MONDAY = -T0 % DAY + 5 * DAY  # midnight


def at(day, hour):
    return MONDAY + round(day * DAY + hour * HOUR)


def office(days, closed=()):
    """Predictions from 9 to 5 on weekdays, whose labels come at 2 that night."""
    events = []
    for day in (day for day in range(days) if day % 7 < 5):
        times = range(at(day, 9), at(day, 17), 5 * MINUTE)
        times = [time for time in times if not any(start <= time < end for start, end in closed)]
        events += [P(f"{time} {n}", time, "a") for time in times for n in range(3)]
        events += [L(f"{time} 0", at(day, 26), "a") for time in times]
    return events


def having_read(events, until, **settings):
    """As a backlog, in which each event arrived at its own time."""
    task, streams = Task(**settings), ([], [])
    task.now = until
    for event in (event for event in events if event.time <= until):
        value = {"id": event.id, "timestamp": T0 + event.time, "prediction": "a", "label": "a"}
        sent = record(value, task.next_offset(), time_ms=(T0 + event.time) * 1000)
        streams[isinstance(event, L)].append(sent)
    task.submit(*streams)
    return task


def warned(events, until, **settings):
    return warnings(now(having_read(events, until, **settings)))


@pytest.mark.parametrize(
    "time",
    [at(2, 8.9), at(3, 8.9), at(12, 12), at(14, 8.9), at(14, 16), at(15, 1.9), at(21, 10)],
    ids=["2nd night", "3rd", "2nd weekend", "its end", "Monday", "before its labels", "late start"],
)
def test_what_the_stream_has_done_before_is_no_outage(time):
    codes = found(now(having_read(office(21), time)))
    assert not {"predictions_silent", "labels_silent", "pairs_stale"} & codes.keys()


@pytest.mark.parametrize(
    ("stop", "told"),
    [
        (at(0, 17), at(0, 17.5)),
        (at(4, 17), at(5, 11)),
        (at(15, 11), at(15, 11.5)),
        (at(15, 17), at(16, 11.1)),
        (at(18, 17), at(21, 11.1)),
    ],
    ids=["first night", "first weekend", "busy hours", "no morning", "no Monday"],
)
def test_predictions_that_stop_are_told_soon_after_they_were_due(stop, told):
    assert warned(office(28, [(stop, at(28, 0))]), told) == {"predictions_silent"}


@pytest.mark.parametrize("earlier", [(at(1, 11), at(2, 15)), (at(7, 11), at(7, 17))])
def test_one_outage_of_predictions_is_not_taken_for_their_rhythm(earlier):
    assert warned(office(9, [earlier, (at(8, 11), at(9, 0))]), at(8, 11.5)) == {
        "predictions_silent"
    }


def test_a_limit_that_is_set_is_obeyed_at_night_too():
    for key, code in (("predictions", "predictions_silent"), ("labels", "labels_silent")):
        assert warned(office(14), at(9, 20), alerts={f"{key}_silent_after": "2h"}) == {code}


@pytest.mark.slow
def test_a_missed_batch_is_told_unless_there_was_nothing_to_label():
    missed = [own for own in office(21) if isinstance(own, P) or own.time < at(16, 0)]
    assert warned(missed, at(16, 10)) == {"labels_silent"}
    after_a_holiday = office(21, [(at(14, 0), at(15, 0))])
    assert warned(after_a_holiday, at(15, 16)) == set()
    unlabelled_too = [own for own in after_a_holiday if isinstance(own, P) or own.time < at(15, 0)]
    assert warned(unlabelled_too, at(16, 16)) == {"labels_silent"}


@pytest.mark.parametrize("hours", [1, 5, 24, 36, 168])
def test_batches_of_predictions_may_pause_for_their_gap_and_not_for_three(hours):
    events = [own for n in range(10) for own in good(n * hours * HOUR)]
    for gaps, is_told in ((0.99, False), (3, True)):
        codes = warned(events, round((9 + gaps) * hours * HOUR))
        assert ("predictions_silent" in codes) == is_told


@pytest.mark.parametrize(("closed", "expected"), [((), False), ([(at(9, 0), at(11, 0))], True)])
def test_weekends_in_files_are_no_outage(closed, expected):
    task = having_read(office(19, closed), at(19, 3))
    assert ("outage" in found(now(task, None))) == expected


def test_the_rhythm_is_bounded_and_the_same_in_a_cluster():
    lone, cluster = Task(), PaperCluster()
    for time in (0, 5 * MINUTE, 20 * MINUTE):
        for each in (lone, cluster):
            each.advance(time)
        lone.read(*unlabelled(time), at=time)
        cluster.publish(*unlabelled(time))
        cluster.advance(time + 20)
    masks = [each.view().snapshot.health.activity.arrival_masks for each in (lone, cluster)]
    assert masks[0] == masks[1]
    assert sum(mask.bit_count() for mask in masks[0]["predictions"].values()) == 3
    activity = having_read([P(n, n * HOUR, "a") for n in range(1000)], 1000 * HOUR).health.activity
    assert len(activity.arrival_masks["predictions"]) == KEPT_HOURS // HOURS_IN_MASK


@pytest.mark.slow
def test_a_calm_hour_does_not_pass_a_version_whose_task_has_stormy_ones():
    def verdict(wrong_in_turn, objective):
        task = Task(alerts={"objectives": {"accuracy": objective}})
        for hour in range(25):
            model, wrong = ("old", wrong_in_turn[hour % 2]) if hour < 24 else ("new", 6)
            right = {("a", "a"): 150 - wrong, ("b", "b"): 150}
            task.read_pairs(right | {("a", "b"): wrong}, model)
            task.advance(hour * HOUR + (HOUR + MINUTE if hour < 24 else 30 * MINUTE))
        view = replace(task.view(), reading=CAUGHT_UP)
        reasons = release_of(view, next(m for m in view.models if "new" in m), "all").reasons
        return next(own.verdict for own in reasons if own.why.startswith("Accuracy is"))

    assert verdict((6, 8), 0.93) == verdict((6, 66), 0.8) == "pass"
    assert verdict((6, 66), 0.93) == "too_early"
