"""`evaluate --backtest`, against the log of the service's own task on a clock that is set here."""

import random
import re
from collections import Counter, defaultdict
from datetime import datetime
from functools import cache
from unittest import mock

import msgspec
import pytest

from monitor.cli.evaluate import time_order
from monitor.cli.evaluate.backtest import backtest_files
from monitor.cli.evaluate.time_order import Looks
from monitor.decode.formats import open_decoder
from monitor.drift import detectors
from monitor.engine.events import DAY_US, SECOND
from monitor.findings.finding import Finding, plain
from monitor.findings.view import Serving
from monitor.outputs import notices
from monitor.outputs.episodes import Backtest, Episode, Follower
from monitor.outputs.page import render
from monitor.outputs.report import json_report
from monitor.service.single import task as single
from monitor.service.single.link import Delivery
from monitor.sources.files.parts import Inputs
from monitor.sources.kafka.reader import InputOffsets, Place
from monitor.store.catalog import Entry
from tests.outputs.test_notices import view
from tests.support.evaluation import as_json_lines, iso
from tests.support.task import T0, MemoryStorage, record, task_config

TICK_S, END_S = 10, 3000
SMALL = {
    "windows": ["5m", "10m"],
    "drift": {"baseline_events": 300},
    "alerts": {"min_pairs": 100, "predictions_silent_after": "2m", "labels_silent_after": "3m"},
}


def cases(delays=(0, 20), fault=(1200, 1600), versions=lambda time: "1", is_told=lambda *_: True):
    """Two a second. In the fault most of `b` is missed, by the last version if there are two."""
    rng, predictions, labels = random.Random(0), [], []
    for number in range(2 * END_S):
        time, truth = number // 2 + 1, rng.choice("aab")
        for version in versions(time):
            is_hit = fault[0] <= time < fault[1] and truth == "b" and version == versions(time)[-1]
            said = "ba"[truth == "b"] if rng.random() < (0.8 if is_hit else 0.05) else truth
            event = {"prediction": said, "model": "m", "model_version": version}
            predictions.append({"id": number, "timestamp": time, **event})
        came = time + rng.randint(*delays)
        if versions(time) and is_told(came, truth) and came <= END_S:
            labels.append({"id": number, "timestamp": came, "label": truth})
    return predictions, sorted(labels, key=lambda label: label["timestamp"])


def with_bad_rows(predictions, labels):
    is_bad = lambda row: 1500 <= row["timestamp"] < 1700 and row["id"] % 2  # noqa: E731
    return [row | {"id": None} if is_bad(row) else row for row in predictions], labels


def as_weighted_tags(predictions, labels):
    return (
        [row | {"prediction": [row["prediction"]], "w": 1 + row["id"] % 2} for row in predictions],
        [row | {"label": [row["label"]]} for row in labels],
    )


def implied(**join):
    return {"join": {"implied_label": "a", "horizon": "4m", "grace": "30s", **join}}


def only_b(_, truth):
    return truth == "b"


# Each has its events, its settings, and codes that it must raise.
STORIES = {
    "fault": (cases, {}, {"quality_drift"}),
    "silences": (
        lambda: cases(
            fault=(0, 0),
            versions=lambda time: "" if 700 <= time < 1000 else "1",
            is_told=lambda time, _: not 1800 <= time < 2300,
        ),
        {},
        {"predictions_silent", "labels_silent"},
    ),
    "late labels": (
        lambda: cases(delays=(10, 400)),
        {"time_basis": "prediction", "join": {"horizon": "10m", "settle": "2m"}},
        {"quality_drift"},
    ),
    "implied label": (lambda: cases((0, 200), is_told=only_b), implied(), {"quality_drift"}),
    "versions": (
        lambda: cases(versions=lambda time: "1" if time < 300 else "12" if time < 1800 else "2"),
        {"compare": {"baseline": "1"}, "join": {"horizon": "2m"}},
        {"quality_drift", "idle"},
    ),
    "weighted tags": (
        lambda: as_weighted_tags(*cases()),
        {"kind": "multilabel", "classes": ["a", "b"], "predictions": {"weight": "w"}},
        {"quality_drift"},
    ),
    "bad rows": (lambda: with_bad_rows(*cases(fault=(0, 0))), {}, {"events_rejected"}),
}


def dated(row):
    return row | {"timestamp": iso(row["timestamp"])}


def seconds(text):
    return text and datetime.fromisoformat(text).timestamp() - T0


@cache
def served(name):
    """The service's log as (time, line), and its last report."""
    make, settings, _ = STORIES[name]
    config, streams = task_config(**SMALL | settings), (defaultdict(list), defaultdict(list))
    for due, rows in zip(streams, make(), strict=True):
        for offset, row in enumerate(rows):
            time = row["timestamp"]
            due[time + -time % TICK_S].append(record(dated(row), offset, 0, (T0 + time) * 1000))
    decoders, lines, follower = (
        (open_decoder(config, "predictions"), open_decoder(config, "labels")),
        [],
        notices.Notices(),
    )
    log = lambda _, text, *values: lines.append((time, text % values))  # noqa: E731
    with (
        mock.patch.multiple(single, wall_time=lambda: now, steady_time=lambda: now),
        mock.patch.object(notices.log, "log", log),
        mock.patch.object(notices, "MAX_TIME_SHARE", 1e9),
    ):
        task = single.SingleTask(
            "t", config, MemoryStorage(), mock.Mock(Entry, prefix=b"T", changed_at=None), False
        )
        for time in range(TICK_S, END_S + 1, TICK_S):
            now = (T0 + time) * SECOND
            batches = (
                own.decode(due[time], now) for own, due in zip(decoders, streams, strict=True)
            )
            place = Place(single_offsets(now), now)
            task.count(Delivery("t", *batches, place))
            task.do_due_work()
            task.watermark = None  # a service has many turns in ten seconds
            task.do_due_work()
            follower.note([last := task.view(True, None, Serving())])
    return lines, json_report(last)


def single_offsets(now):
    return msgspec.msgpack.encode(InputOffsets(newest_stamp=now))


def logged_episodes(name):
    """(code, version, found, cleared). The log tells of an end 290 s after the look that saw it."""
    episodes = []
    for time, line in served(name)[0]:
        code, what = re.match(r"Task t: (\w+) (began|ended)", line).groups()
        version = (match := re.search(r"m, version (\d)", line)) and match[1]
        episodes.append((code, version, what, time - (290 if what == "ended" else 0)))
    return sorted(episodes, key=str)


def run(evaluate, name, *options, output="json"):
    make, settings, _ = STORIES[name]
    files = (as_json_lines(map(dated, rows)) for rows in make())
    return evaluate(*files, *options, output=output, **SMALL | settings)


def edges(report):
    """In the same form, without the ends that the log has not had the time to tell of."""
    found = []
    for each in report["episodes"]:
        whose = each["code"], each["subject"].get("model_version")
        found.append((*whose, "began", int(seconds(each["found"]))))
        if each["cleared"] and seconds(each["cleared"]) + 290 <= END_S:
            found.append((*whose, "ended", int(seconds(each["cleared"]))))
    return sorted(found, key=str)


@pytest.mark.slow
@pytest.mark.parametrize("name", STORIES)
def test_the_episodes_are_those_of_the_services_log(evaluate, name):
    report = run(evaluate, name, "--backtest", "--from", iso(TICK_S)).report
    assert report["backtest"]["step_seconds"] == TICK_S
    assert edges(report) == logged_episodes(name)
    counts = {code: own["episodes"] for code, own in report["backtest"]["codes"].items()}
    assert counts == Counter(each["code"] for each in report["episodes"])
    assert STORIES[name][2] <= counts.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", STORIES)
def test_a_long_step_dates_drift_and_silence_as_the_service_does(evaluate, name):
    def serious(found):
        return [own for own in found if own[0].endswith(("_drift", "_silent"))]

    report = run(evaluate, name, "--backtest", "--step", "10m").report
    ours, theirs = serious(edges(report)), serious(logged_episodes(name))
    assert [own[:3] for own in ours] == [own[:3] for own in theirs]
    grace_s = 30 * (name == "implied label")  # a service's wait is one to two grace periods
    assert all(abs(a[3] - b[3]) <= grace_s for a, b in zip(ours, theirs, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fault", "late labels", "implied label"])
def test_plain_evaluate_dates_a_change_when_the_service_knew_of_it(evaluate, name):
    (model,) = run(evaluate, name).report["models"]
    changes = [own for own in model["drift"]["changes"] if own["kind"] == "quality"]
    (theirs,) = served(name)[1].models
    assert [own["at"] for own in changes] == [
        own.at for own in theirs.drift.changes if own.kind == "quality"
    ]
    logged = min(own[3] for own in logged_episodes(name) if own[0] == "quality_drift")
    grace_s = 30 * (name == "implied label")  # a service's wait is one to two grace periods
    assert 0 <= logged - seconds(changes[0]["at"]) <= grace_s


def test_an_implied_label_that_comes_after_its_case_has_settled_is_not_known_sooner(evaluate):
    """Half of the mistakes are false positives, which only silence shows."""
    predictions, labels = cases((0, 20), fault=(0, 0), is_told=only_b)
    predictions = [
        row | {"prediction": "b"} if row["timestamp"] > 1500 else row for row in predictions
    ]
    files = [as_json_lines(map(dated, rows)) for rows in (predictions, labels)]
    (model,) = evaluate(*files, **SMALL | implied(settle="1m")).report["models"]
    first = next(
        own for own in model["drift"]["changes"] if own["kind"] == "quality" and own["class"] == "a"
    )
    assert 1500 + 240 + 30 < seconds(first["at"]) < 1500 + 240 + 200


@pytest.mark.slow
def test_pieces_of_any_size_give_the_same_episodes(evaluate, monkeypatch):
    options = "--backtest", "--step", "5m"
    whole = run(evaluate, "fault", *options).report["episodes"]
    monkeypatch.setattr(time_order, "EVENT_BYTES_PER_READ", 1)
    monkeypatch.setattr("monitor.cli.evaluate.replay.PART_BYTES", 200_000)
    assert run(evaluate, "fault", *options).report["episodes"] == whole


@pytest.mark.slow
def test_every_output_shows_the_incident_and_leaves_the_scores_as_they_are(evaluate, tmp_path):
    options = "--backtest", "--step", "5m"
    report = run(evaluate, "fault", *options).report
    totals, episodes = report.pop("backtest"), report.pop("episodes")
    assert report == run(evaluate, "fault").report
    first = next(own for own in episodes if own["severity"] == "critical")
    assert first["subject"] == {"task": "t", "model": "m", "model_version": "1", "class": "b"}
    assert abs(seconds(first["began"]) - 1200) < 100 and first["began"] < first["found"]
    assert (totals["critical_incidents"], totals["warnings"]) == (1, 0)
    for output in ("table", "html"):
        text = run(evaluate, "fault", *options, output=output).out
        assert f"1 critical incident ({totals['alarm_share']:.1%} of the time in alarm)" in text
        assert first["found"][11:19] in text and "judged every 5 min" in text
    inputs = Inputs({"predictions": tmp_path / "p", "labels": tmp_path / "l"})
    typed = backtest_files(task_config(**SMALL), inputs, looks=Looks(300 * SECOND))
    assert [(own.finding.code, own.found / SECOND - T0) for own in typed.episodes] == [
        (own["code"], seconds(own["found"])) for own in episodes
    ]


@pytest.mark.slow
def test_no_output_cuts_the_list_of_changes(evaluate, monkeypatch):
    monkeypatch.setattr(detectors, "MAX_HISTORY", 1)
    monkeypatch.setitem(render._environment.globals, "MAX_HISTORY", 1)
    (model,) = run(evaluate, "fault").report["models"]
    times = [own["at"] for own in model["drift"]["changes"]]
    assert len(times) > detectors.MAX_HISTORY and times == sorted(times)
    assert all(
        time in run(evaluate, "fault", output="table").out for time in times[:1] + times[-1:]
    )
    page = run(evaluate, "fault", output="html").out
    assert "older changes" not in page
    assert all(f'data-sort="{int(seconds(time) + T0) * SECOND}"' in page for time in times)


def test_alarms_less_than_a_day_apart_are_one_incident_and_overlaps_count_once():
    def episode(found, cleared, version="1", severity="critical"):
        finding = Finding("c", severity, None, f"m\0{version}", {}, None, {}, plain("Odd."), "", {})
        return Episode(finding, round(found * DAY_US), cleared and round(cleared * DAY_US))

    episodes = [episode(1, 4), episode(2, 3), episode(4.5, 5), episode(6, 7)]
    episodes += [
        episode(8, 9, version="old"),
        episode(10, 11, severity="warning"),
        episode(19, None),
    ]
    backtest = Backtest(0, 20 * DAY_US, SECOND, episodes, ["old"])
    assert [(own.found, own.cleared, len(own.episodes)) for own in backtest.alarms] == [
        (DAY_US, 5 * DAY_US, 3),
        (6 * DAY_US, 7 * DAY_US, 1),
        (19 * DAY_US, None, 1),
    ]
    assert backtest.share(backtest.alarms) == (3 + 0.5 + 1 + 1) / 20


def test_a_finding_that_is_back_after_a_long_step_is_a_new_episode():
    follower = Follower()
    looks = [view(0, "a"), view(10), view(3600, "a"), view(3610), view(3700, "a")]
    begun = [own for look in looks for own in follower.look(look)[0] if own.finding.code == "odd"]
    times = [look.time for look in looks]
    assert [(own.found, own.cleared) for own in begun] == [(times[0], times[1]), (times[2], None)]


def test_labels_without_times_of_their_own_are_said_to_make_it_too_early(evaluate):
    rows = [{"id": n, "timestamp": iso(n), "prediction": "a", "label": "a"} for n in range(30)]
    assert (
        "taken to arrive at once"
        in evaluate(as_json_lines(rows), None, "--backtest").report["backtest"]["basis"]
    )


@pytest.mark.parametrize(
    ("time", "options", "words"),
    [
        (None, [], "needs events with a time"),
        (iso(0), ["--format", "prometheus"], "needs --format table, json or html"),
        (iso(0), ["--from", iso(60)], "Give an earlier --from"),
        (iso(0), ["--at", iso(10**6), "--step", "1s"], "the most is 200,000"),
    ],
)
def test_what_cannot_be_backtested_is_refused(evaluate, time, options, words):
    row = {"id": 1, "prediction": "a", "label": "a"} | ({"timestamp": time} if time else {})
    assert words in evaluate(as_json_lines([row]), None, "--backtest", *options).refusal
