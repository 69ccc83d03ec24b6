import copy
import csv
import io
import json
import random
import re
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pandas as pd
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from sklearn.metrics import accuracy_score, f1_score

from monitor.cli.evaluate.command import as_text
from monitor.cli.report import _blocks
from monitor.config.values import Address
from monitor.engine.events import SECOND
from monitor.findings.view import Reading
from monitor.outputs import history
from monitor.outputs.notices import Notices
from monitor.outputs.review import ReviewJson, json_review
from monitor.outputs.review_forms import first_screen, has_before, sections, state
from monitor.outputs.server import HttpServer
from monitor.outputs.view_cache import ViewCache
from tests.support.api import Api
from tests.support.commands import monitor
from tests.support.evaluation import as_json_lines
from tests.support.oracle import P
from tests.support.task import T0, Task, record
from tests.support.weeks import MONDAY, SETTINGS, WEEK, read_weeks, steady, week

PAST = 9
past = cache(lambda: steady(PAST))


def after(*weeks, **settings):
    task = Task(copy.deepcopy(past().storage), **SETTINGS | settings)
    return read_weeks(task, *weeks)


def reviewed(task, **query):
    report = json_review(history.period(task.view(), query))
    return report, [text for _, text in first_screen(report)]


def codes(report):
    return [own.code for own in report.findings]


@pytest.mark.slow
def test_an_ordinary_week_needs_no_attention_and_has_the_right_scores():
    report, lines = reviewed(after(week(PAST)))
    assert report.verdict == "Nothing needs attention." and not report.findings
    assert report.period.title == "Mon 2024-01-22 to Sun 2024-01-28" and "usual range" in lines[0]
    assert lines[0].endswith("may be chance.")
    figures = {own.name: own for own in report.models[0].figures}
    frames = [pd.DataFrame(week(n)) for n in range(PAST + 1)]
    *earlier, now = (accuracy_score(own.label, own.prediction) for own in frames)
    accuracy, last = figures["accuracy"], frames[-1]
    assert (accuracy.value, accuracy.before) == pytest.approx((now, earlier[-1]))
    assert accuracy.usual == pytest.approx((min(earlier), max(earlier)), abs=1e-6)
    expected = f1_score(last.label, last.prediction, average="macro")
    assert figures["macro_f1"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "first", "division"),
    [
        ({"south": 0.6}, "shop = south got worse", "shop"),
        ({"recall": 0.5}, "class c got worse", None),
    ],
)
def test_what_broke_comes_first_and_the_parts_add_up(change, first, division):
    report, lines = reviewed(after(week(PAST, **change)))
    assert report.attention == "needed" and lines[0].startswith(first)
    (version,) = report.models
    assert version.breakdowns[0].slice == division
    assert first.removesuffix(" got worse") in version.explanation
    for breakdown in version.breakdowns:
        total = sum(own.performance + own.mix for own in breakdown.parts)
        assert total == pytest.approx(version.figures[0].value - version.figures[0].before)


def test_a_fall_that_a_worse_ones_mistakes_explain_is_not_counted_again():
    rows = [r | {"till": "0"} if r["shop"] == "south" else r for r in week(PAST, south=0.3)]
    report, lines = reviewed(after(rows))
    assert report.verdict == "1 warning needs attention." and state(report) == "warning"
    assert lines[0].startswith("shop = south got worse") and "why till = 0 and" in lines[0]


def test_the_first_screen_has_one_account_of_a_fault_and_a_move():
    rows = week(PAST, south=0.1, shares=(0.4, 0.4, 0.2), pairs=1500)
    kept = [r for n, r in enumerate(rows) if n % 4 == 0 or r["till"] == "0" or r["shop"] == "=hard"]
    _, lines = reviewed(after(kept))
    assert "most of all in shop = south" in lines[1] and lines[2].startswith("Traffic moved")
    change, *terms = map(float, re.findall(r"[-+]0\.\d+", " ".join(lines)))
    assert len(terms) == 2 and sum(terms) == pytest.approx(change) and max(terms) < 0


def test_a_broken_class_is_not_taken_for_the_echo_of_a_smaller_fault():
    rows = week(PAST, recall=0.1, pairs=3000, **{"=hard": 0.1})
    found = [own.summary for own in reviewed(after(rows))[0].findings]
    assert any(own.startswith("class c got worse") for own in found)


def with_slow_successes(surge, **settings):
    """They are labelled after two days, and mistakes at once. The last two days have a surge."""
    rows = [row for n in range(5) for row in week(n)]
    end = T0 + MONDAY + 5 * WEEK
    rows += [row | {"timestamp": end - 1 - n * 50} for n, row in enumerate(surge)]
    waits = np.random.default_rng(0).exponential(size=len(rows))
    labels = [
        row | {"timestamp": row["timestamp"] + wait * (172_800 if is_right else 600)}
        for row, wait in zip(rows, waits.tolist(), strict=True)
        for is_right in [row["label"] == row["prediction"]]
    ]
    task = Task(**SETTINGS | settings)
    task.now = end - T0 + 7200
    task.submit(
        *(
            [record(row, task.next_offset()) for row in own if row["timestamp"] < end + 7200]
            for own in (rows, labels)
        )
    )
    task.advance(task.now)
    return reviewed(task)[0]


@pytest.mark.slow
def test_a_surge_whose_successes_are_still_to_be_labelled_is_no_fall():
    surge = pd.DataFrame(rows := week(9, pairs=3000))
    report = with_slow_successes(rows)
    assert report.attention != "needed" and "period_delay_corrected" in codes(report)
    accuracy = report.models[0].figures[0]
    assert accuracy.value == pytest.approx(accuracy_score(surge.label, surge.prediction), abs=0.03)
    for breakdown in report.models[0].breakdowns:
        total = sum(own.performance + own.mix for own in breakdown.parts)
        assert total == pytest.approx(accuracy.value - accuracy.before, abs=1e-4)
    unsettled = with_slow_successes(rows, time_basis="prediction", join={"settle": "1h"})
    assert unsettled.attention == "unknown" and "period_labels_late" in codes(unsettled)
    assert "the model doing" not in unsettled.models[0].explanation


def test_a_week_that_lost_most_of_its_labels_is_not_called_fine():
    task = after(week(PAST)[:250])
    task.read(
        *(P(f"lost{n}", task.now - 86_400, "a", "default") for n in range(350)), model_version="1"
    )
    report, _ = reviewed(task)
    assert report.attention == "unknown" and "period_labels_late" in codes(report)


def test_a_fault_that_lasts_is_still_told_in_its_second_week():
    _, lines = reviewed(after(week(PAST, south=0.6), week(PAST + 1, south=0.6)))
    assert lines[0].startswith("shop = south got worse")


def test_a_week_in_which_only_the_mix_moved_says_so():
    report, lines = reviewed(after(week(PAST, shares=(0.2, 0.2, 0.6))))
    assert report.attention == "none" and codes(report) == ["period_traffic_moved"]
    assert "came from traffic moving to harder cases (shop = =hard" in lines[0].split(", and")[0]


def test_a_new_version_is_set_beside_the_one_that_it_replaced():
    report, lines = reviewed(after(week(PAST, version="2", north=0.5)))
    assert lines[0].startswith("shop = north got worse")
    assert "before is that of default, version 1" in report.models[0].explanation


@pytest.mark.parametrize("kind", ["single", "multilabel"])
def test_weighted_parts_add_up_with_classes_and_with_tags(kind):
    weeks = [
        [row | {"w": 1 + n % 5} for n, row in enumerate(week(n, south=0.9 - n / 2))] for n in (0, 1)
    ]
    task = read_weeks(Task(**SETTINGS, kind=kind, predictions={"weight": "w"}), *weeks)
    report, lines = reviewed(task)
    was, now = (
        accuracy_score(own.label, own.prediction, sample_weight=own.w)
        for own in map(pd.DataFrame, weeks)
    )
    assert lines[0].startswith("shop = south got worse") and len(report.models[0].breakdowns) == 3
    for breakdown in report.models[0].breakdowns:
        assert sum(own.performance + own.mix for own in breakdown.parts) == pytest.approx(now - was)


def test_too_little_history_is_never_called_fine():
    report, _ = reviewed(read_weeks(Task(**SETTINGS), week(0)[200:]))
    assert (report.attention, report.period.complete) == ("unknown", False)
    assert codes(report) == ["period_partial", "period_unjudged"]
    silent = after()
    silent.now = past().now + WEEK
    assert codes(reviewed(silent)[0]) == ["period_empty"]


def test_a_first_week_tells_of_no_change_and_has_no_empty_columns():
    report, _ = reviewed(read_weeks(Task(**SETTINGS), week(0)[200:]))
    scores, by_class, *_ = sections(report.models[0], report)
    assert scores.header == ["Score", "Now, in part", "95 % interval"]
    assert (by_class.title, by_class.header) == ("Recall by class", ["class", "Recall", "Share"])
    assert not has_before(report)


def test_a_slice_that_was_added_meanwhile_is_left_out():
    first, rest = week(PAST)[:300], week(PAST)[300:]
    task = after(first)
    task.restart(**SETTINGS | {"slices": {"shop": "shop", "id": "label"}})
    report, _ = reviewed(read_weeks(task, rest))
    assert codes(report) == ["period_slice_partial"]
    assert {own.slice for own in report.models[0].breakdowns} == {None, "shop"}


def test_labels_that_are_still_to_come_and_a_missed_objective_are_told():
    task = after(week(PAST), alerts={"objectives": {"accuracy": 0.99}})
    task.read(*(P(f"open{n}", task.now - 60, "a") for n in range(200)))
    report, lines = reviewed(task)
    assert codes(report) == ["period_objective_missed", "period_labels_pending"]
    assert any("75.0% of the week's predictions have one" in line for line in lines)


@pytest.mark.slow
def test_a_service_keeps_its_alarms_and_reports_in_every_format(tmp_path):
    stakes = {"positive_class": "a", "fairness": ["shop"], "costs": {"a": {"c": 10}}}
    task, notices = after(week(PAST), **stakes, alerts={"labels_silent_after": "1h"}), Notices()
    monday = task.now

    def view(time):
        task.now = time
        return task.view(Reading(True, None, True, task.now_us, task.now_us))

    task.read(P("open", monday - 1, "a"))
    for time in (monday + 7200, monday + 7800):
        notices.note([replace(view(time), time=task.now_us)])
    task.read()
    task.restart()
    with HttpServer(Address("127.0.0.1", 0), ViewCache()) as server:
        server.view_cache.post([view(monday + WEEK)])
        api = Api(server.url)
        silent = api("tasks/t/review")
        assert "labels_silent" in [own["code"] for own in silent["episodes"]]
        assert not any(" ago" in own["summary"] for own in silent["episodes"])
        kept = msgspec.convert(silent, ReviewJson)
        kept.episodes[0].severity = "critical"
        lines = as_text(_blocks(kept)).split("during the period")[1].splitlines()
        assert state(kept) == "alarm" and all(own == own[:100].rstrip() for own in lines)
        assert not silent["watched"] and all(own["cleared"] for own in silent["episodes"])
        assert "whole number of days" in api.refusal("tasks/t/review", 400, period="36h")
        assert (
            len(api("tasks/t/history", window="400d", step="7d")["models"][0]["steps"]) == PAST + 1
        )
        asked = "report", "--url", server.url, "--at", T0 + monday, "--format"
        table, as_json, as_csv, dated = (
            monitor(*asked, form).output for form in ("table", "json", "csv", "openmetrics")
        )
        assert "classifier_period_accuracy_before{" in monitor(*asked, "prometheus").output
    assert json.loads(as_json)["episodes"] == [] and "Gap in recall, by shop" in table
    rows = list(csv.DictReader(io.StringIO(as_csv.removeprefix("\ufeff"))))
    assert {row["slice_value"] for row in rows if row["slice"] == "shop"} >= {"'=hard", "north"}
    cost = 10 * sum((row["label"], row["prediction"]) == ("a", "c") for row in week(PAST)) / 600
    assert [float(r["value"]) for r in rows if r["name"] == "cost_per_case"] == [
        pytest.approx(cost)
    ]
    samples = [own for family in text_string_to_metric_families(dated) for own in family.samples]
    assert {float(own.timestamp) for own in samples} == {T0 + monday}


def test_files_give_the_findings_that_a_service_would_have_had(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.cli.report.LOOKS", 7)
    rows = [*week(0, pairs=200), *week(1, pairs=200)[:100], *week(2, pairs=200)[:1]]
    (events := tmp_path / "events.jsonl").write_text(as_json_lines(rows))
    settings = SETTINGS | {"alerts": {"predictions_silent_after": "1d"}}
    (config := tmp_path / "config.yaml").write_text(json.dumps({"tasks": {"t": settings}}))
    report = json.loads(monitor("report", events, "--config", config, "--format", "json").output)
    (silence,) = (own for own in report["episodes"] if own["code"] == "predictions_silent")
    found_s = pd.Timestamp(silence["found"]).value // 1000 // SECOND
    assert found_s == pytest.approx(rows[-2]["timestamp"] + 86_400, abs=10)
    assert (report["attention"], report["period"]["complete"]) == ("needed", True)
    assert " ago" not in silence["summary"]
    assert monitor("report", "--config", config).said == "Error: Give either --url or files."


@pytest.mark.parametrize("join", [{}, {"implied_label": "a"}])
def test_a_period_of_files_has_the_episodes_of_a_backtest_of_it(tmp_path, monkeypatch, join):
    """The report resumes a runner and a copy of it. The backtest reads all from the start."""
    monkeypatch.setattr("monitor.cli.report.LOOKS", 8)
    rng, start, paths = random.Random(0), T0 + MONDAY, [tmp_path / "p", tmp_path / "l"]
    predictions, labels = [], []
    for n in range(4 * 720 + 200):
        truth, time = rng.choice("ab"), start + 120 * n
        said = "a" if rng.random() < (0.8 if n > 3.3 * 720 else 0.05) else truth
        predictions.append({"id": n, "timestamp": time, "prediction": said})
        labels.append({"id": n, "timestamp": time + 3 * 3600, "label": truth})
    for path, rows in zip(paths, (predictions, labels), strict=True):
        path.write_text(as_json_lines(rows))
    task = {"join": {"horizon": "4h"} | join}
    (config := tmp_path / "config.yaml").write_text(json.dumps({"tasks": {"t": task}}))
    given = "--predictions", paths[0], "--labels", paths[1], "--config", config, "--format", "json"
    report = json.loads(
        monitor("report", *given, "--period", "1d", "--at", labels[-1]["timestamp"]).output
    )
    span = "--from", report["period"]["from"], "--at", start + 4 * 86_400 - 0.000001
    past = json.loads(monitor("evaluate", *given, "--backtest", "--step", "3h", *span).output)
    expected = [own for own in past["episodes"] if own["severity"] != "info"]
    assert "quality_drift" in [own["code"] for own in expected]
    assert sorted(report["episodes"], key=str) == sorted(expected, key=str)


def test_labels_that_outlast_the_files_predictions_make_no_period(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.cli.report.LOOKS", 1)
    rows, paths = week(0, pairs=20), [tmp_path / "p.jsonl", tmp_path / "l.jsonl"]
    paths[0].write_text(as_json_lines(rows))
    paths[1].write_text(as_json_lines([*rows, rows[-1] | {"timestamp": T0 + MONDAY + 3 * WEEK}]))
    said = monitor("report", "--predictions", paths[0], "--labels", paths[1]).output
    assert "Mon 2023-11-20 to Sun 2023-11-26" in said.splitlines()[0]
