"""`monitor evaluate` and the status page show probability scores and estimates."""

import csv
import json
import re

import pytest
from sklearn import metrics

from monitor.cli.evaluate.command import evaluate
from monitor.cli.evaluate.replay import FileJob
from monitor.cli.evaluate.time_order import Looks
from monitor.config.load import parse_config
from monitor.sources.files.parts import Inputs
from tests.support.exposition import Metrics
from tests.support.pages import page_html
from tests.support.scored import MODEL, Scored, binary, read_scored
from tests.support.task import T0, Task

OLD, NEW = binary(1, 3000), binary(2, 3000, gap=1)


@pytest.fixture
def run(tmp_path, capfd):
    """Yesterday's predictions have labels, and today's, which are harder, have none."""
    predictions = [["id", "timestamp", "prediction", "scores.ok", "scores.fraud"]]
    for n, row in enumerate(OLD + NEW):
        time = T0 + 2 * 86_400 * (n >= len(OLD))
        predictions.append([n, time, row.predicted, 1 - row.scores, row.scores])
    predictions.append(["bad", T0, "ok", 0.9, 0.9])
    labels = [["id", "timestamp", "label"], ["bad", T0, "ok"]]
    labels += [[n, T0, row.truth] for n, row in enumerate(OLD)]
    paths = {name: tmp_path / f"{name}.csv" for name in ("predictions", "labels")}
    for path, rows in zip(paths.values(), (predictions, labels), strict=True):
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows(rows)

    def run(output_format):
        config = parse_config("tasks: {t: {positive_class: fraud}}")
        job = FileJob("t", config.tasks["t"], Inputs(paths))
        evaluate(job, output_format, "all", None, Looks(), {}, backtests=False)
        return capfd.readouterr()

    return run


def test_json_has_the_estimate_beside_the_actual_and_the_reliability_curve(run):
    output = run("json")
    report = json.loads(output.out)
    recent, whole = (report["models"][0]["windows"][name] for name in ("1h", "all"))
    expected = sum(row.truth == row.predicted for row in NEW) / len(NEW)
    assert recent["estimated_accuracy"] == pytest.approx(expected, abs=0.03)
    assert (recent["accuracy"], recent["scored_predictions"]) == (None, 3000)
    given = [row.truth == "fraud" for row in OLD], [row.scores for row in OLD]
    assert whole["log_loss"] == pytest.approx(metrics.log_loss(*given), abs=1e-6)
    assert whole["best_threshold"]["2"] < 0.5 < whole["best_threshold"]["0.5"]
    assert whole["reliability"][0]["pairs"] == sum(row.scores < 0.1 for row in OLD)
    assert (whole["pairs"], whole["scored_pairs"]) == (3001, 3000)
    assert report["invalid_scores"] == {"not_probabilities": 1}
    assert "the first on line 6002: the scores add up to 1.8, not 1" in output.err


def test_the_table_and_the_metrics_agree(run):
    found, table = Metrics(run("prometheus").out), run("table").out
    estimate = found.value("estimated_accuracy", window="5m")
    assert re.search(rf"Accuracy, estimated +{estimate:.3f}", table)
    assert re.search(rf"ROC AUC[ -]+{found.value('roc_auc', window='all'):.3f}", table)
    assert found.value("monitor_invalid_scores_total", reason="not_probabilities") == 1


def test_the_page_says_why_there_is_no_estimate_and_then_shows_it_before_any_label():
    task = Task(positive_class="<b>", windows=["5m"])
    rename = {"fraud": "<b>", "ok": "ok"}
    old, new = ([Scored(rename[t], rename[p], s) for t, p, s in rows] for rows in (OLD, NEW))
    read_scored(task, old[:10], at=0)
    page = page_html(task.view(), MODEL, "5m")
    assert "calibration has 10 of the 1,000 pairs" in page
    assert "Probability of &lt;b&gt;" in page
    read_scored(task, old[10:], at=0)
    assert page_html(task.view(), MODEL, "5m").count("<circle") == 10
    read_scored(task, new, at=600, labelled=False)
    estimate = task.view().assessment(MODEL).windows["5m"].estimates[0].value
    assert f"<td>{estimate:.3f}</td>" in page_html(task.view(), MODEL, "5m")
