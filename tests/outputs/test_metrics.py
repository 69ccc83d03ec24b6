import subprocess
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from monitor.engine.events import OTHER, SECOND
from monitor.findings.view import Reading, Serving
from monitor.outputs.metrics import render_metrics
from monitor.outputs.score_metrics import score_points
from monitor.scores import scores
from monitor.scores.late_labels import LateLabels
from monitor.scores.projection import Projection
from tests.support import oracle
from tests.support.exposition import Metrics
from tests.support.oracle import L, P
from tests.support.programs import require
from tests.support.task import Task

READING = Reading(True, None, True, 1, 1, {"labels": 0}, {"labels": 0}, 1)


def scrape(task):
    return Metrics(render_metrics([task.view(READING)]))


def test_the_gauges_carry_the_oracles_scores_and_the_contracts_labels():
    cells = {("a", "a"): 50, ("a", "b"): 5, ("b", "b"): 7, ("c", "a"): 2}
    task = Task(windows=["60m"])
    task.read_pairs(cells)
    metrics = scrape(task)
    for name, expected in oracle.headline(cells, beta=2).items():
        beta = {"beta": "2"} if name == "macro_fbeta" else {}
        (sample,) = metrics.select(name, window="60m", **beta)
        assert sample.value == pytest.approx(expected, abs=1e-9)
        labels = {"task": "t", "model": "m", "model_version": "unknown", "window": "60m", **beta}
        assert sample.labels == labels
        assert metrics.value(f"{name}_lower", **labels) < sample.value
        assert metrics.value(f"{name}_upper", **labels) > sample.value
    assert metrics.confusion() == cells


def test_an_empty_window_keeps_its_counts_at_zero_and_has_no_scores():
    task = Task()
    task.read_pairs({("a", "a"): 1, ("b", "a"): 1})
    task.now = 600
    in_window = {(s.name, s.value) for s in scrape(task).samples if s.labels.get("window") == "5m"}
    zeros = ("pairs", "predictions", "class_support", "confusion", "delay_corrected")
    assert in_window == {
        ("classifier_window_complete", 1),
        *((f"classifier_{n}", 0) for n in zeros),
    }


def test_promtool_accepts_awkward_names_and_no_series_is_repeated():
    require("promtool")
    names = ['say "hi"', "back\\slash", "new\nline", "ünï✓", "} 1", "__other__"]
    task = Task(slices={"a": "x", "b": "x"}, betas=[1, 2])
    for name in names:
        task.read_pairs({(name, name): 2, (name, names[0]): 1}, model=name, x=name)
    metrics = scrape(task)
    subprocess.run(["promtool", "check", "metrics"], input=metrics.text.encode(), check=True)
    parsed = SimpleNamespace(collect=lambda: text_string_to_metric_families(metrics.text))
    assert metrics.text.encode() == generate_latest(parsed)
    series = Counter((s.name, *sorted(s.labels.items())) for s in metrics.samples)
    assert max(series.values()) == 1
    assert {s.labels["class"] for s in metrics.select("class_support")} == set(names)


def test_a_thousand_classes_are_scored_in_full_and_exported_largest_first():
    cells = {(f"c{n}", f"c{n}"): 1 + (n >= 900) for n in range(1000)} | {("c0", "c1"): 1}
    task = Task(export={"classes": 102})
    task.read_pairs(cells)
    metrics = scrape(task)
    expected = oracle.headline(cells)["macro_f1"]
    assert metrics.value("macro_f1", window="all") == pytest.approx(expected, abs=1e-9)
    exported = {s.labels["class"] for s in metrics.select("class_support")}
    assert exported == {f"c{n}" for n in [0, 1, *range(900, 1000)]}
    assert metrics.value("monitor_hidden", cap="classes") == 898
    assert not metrics.select("confusion")


def test_slices_and_models_are_capped_largest_first():
    task = Task(slices={"country": "country"}, export={"slice_values": 1, "models": 1})
    task.read_pairs({("a", "a"): 3, ("b", "a"): 1}, country="DE")
    task.read_pairs({("a", "a"): 2}, country="FR")
    task.read_pairs({("a", "a"): 2}, model="small", country="DE")
    metrics = scrape(task)
    assert metrics.value("slice_accuracy", window="all", slice="country", slice_value="DE") == 0.75
    assert metrics.value("slice_pairs", window="all") == 4
    assert metrics.value("pairs", window="all", model="m") == 6
    assert [s.labels["window"] for s in metrics.select("accuracy", model="small")] == ["1h"]
    assert [metrics.value("monitor_hidden", cap=cap) for cap in ("slice_values", "models")] == [
        1,
        1,
    ]


def test_the_series_cap_drops_details_but_never_the_headline_scores():
    task = Task(export={"series": 1})
    task.read_pairs({("a", "a"): 1})
    metrics = scrape(task)
    assert metrics.value("accuracy", window="all") == 1
    assert not metrics.select("class_recall") and metrics.value("monitor_hidden", cap="series") > 0


@pytest.mark.parametrize("objectives", [{}, {"accuracy": 0.9}])
def test_slices_without_room_are_counted_but_not_scored(objectives, monkeypatch):
    settings = {"slices": {"shop": "shop"}, "alerts": {"slice_objectives": objectives}}
    task, scored = Task(**settings), []
    task.read_pairs({("a", "a"): 300, ("b", "b"): 100}, shop="good")
    task.read_pairs({("a", "a"): 100, ("b", "a"): 100}, shop="bad")

    def exported(**caps):
        task.restart(**settings, export=caps)
        metrics = scrape(task)
        of_slices = sum(own.name.startswith("classifier_slice_") for own in metrics.samples)
        return of_slices, metrics.value("monitor_hidden", cap="series")

    whole, _ = exported()
    room = len(score_points(task.view(), Counter()))
    assert exported(series=room) == (whole, 0)
    real = scores.headline_scores
    monkeypatch.setattr(scores, "headline_scores", lambda *own: scored.append(1) or real(*own))
    kept, hidden = exported(series=room - 1)
    assert kept + hidden == whole and len(scored) == bool(kept) == len(objectives)


def test_a_class_that_occurred_once_has_no_projection_in_the_metrics(monkeypatch):
    (task := Task()).read_pairs({("a", "a"): 5, ("Jane Doe", "a"): 1})
    row = scores.class_scores(task.summary().plain, "a", ())[:2]
    found = Projection(None, classes={"a": row, "Jane Doe": row})
    monkeypatch.setattr(LateLabels, "projection", lambda *_: found)
    metrics = scrape(task)
    assert metrics.select("projected_class_recall", class_="a") and "Jane" not in metrics.text


def test_a_version_beyond_every_cap_has_its_findings_and_state_but_only_on_the_exporter():
    task = Task(export=dict.fromkeys(("models", "classes", "series"), 1))
    task.read_pairs({("a", "a"): 300})
    task.read_pairs({("a", "a"): 100, ("b", "a"): 40}, model="small")
    metrics, own = scrape(task), {"model": "small", "code": "class_collapsed"}
    (finding,) = metrics.select("finding", **own)
    assert (finding.labels["class"], finding.labels["severity"]) == ("b", "critical")
    assert metrics.value("finding_figure", figure="recall", **own) == 0
    assert [each.labels["state"] for each in metrics.select("state", model="small")] == ["alarm"]
    other_worker = Metrics(render_metrics([replace(task.view(), serving=Serving(exports=False))]))
    assert not other_worker.select("finding") and not other_worker.select("state")


def test_a_finding_does_not_export_a_name_that_only_one_event_has():
    task = Task(alerts={"min_class_support": 1})
    task.read_pairs({("a", "a"): 300, ("Jo Doe", "a"): 1, ("Al Poe", "a"): 1})
    metrics = scrape(task)
    assert [s.labels["class"] for s in metrics.select("finding", code="class_collapsed")] == [OTHER]
    assert "Doe" not in metrics.text


@pytest.mark.parametrize(("ago_s", "count"), [(3599, 1), (3601, 0)])
def test_lost_events_are_a_finding_for_as_long_as_their_alert_fires(ago_s, count):
    task = Task()
    view = task.view(replace(READING, last_gap_time=task.now_us - ago_s * SECOND))
    assert len(Metrics(render_metrics([view])).select("finding", code="events_lost")) == count


def test_coverage_is_by_prediction_time_and_pairs_by_label_time():
    task = Task()
    task.read(P("old", -1000, "a"), L("old", 0, "a"), P("new", 0, "a"))
    metrics = scrape(task)
    assert (metrics.value("pairs", window="5m"), metrics.value("predictions", window="5m")) == (
        1,
        1,
    )
    assert [metrics.value("label_coverage", window=w) for w in ("5m", "1h")] == [0, 0.5]
