"""What `init` and `check` learn from the history, and `init` from a reference."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import recall_score

from monitor.config.load import load_config
from monitor.config.schema import Config, StateConfig
from monitor.onboarding.history import objective_findings, proposal
from monitor.onboarding.stored import stored_history
from monitor.store.rocks import RocksStore
from tests.support.commands import marked, monitor
from tests.support.late import mistakes_first, simulated
from tests.support.task import T0, Task, open_tasks, task_config

CONFIG, DAY, STORMS = Path("config.yaml"), 86_400, (5, 17, 26)

pytestmark = pytest.mark.usefixtures("in_an_empty_directory")


def history(days=30, size=240):
    """Each day's pairs come at noon. On a stormy day the north's cats are mostly missed."""
    random = np.random.default_rng(0)
    day = np.repeat(np.arange(days), size)
    is_cat, is_north = random.random((2, len(day))) < 0.5
    is_wrong = random.random(len(day)) < np.where(
        np.isin(day, STORMS) & is_cat & is_north, 0.9, 0.05
    )
    cases = pd.DataFrame(
        {
            "timestamp": T0 - T0 % DAY + day * DAY + DAY // 2,
            "prediction": np.where(is_cat ^ is_wrong, "cat", "dog"),
            "label": np.where(is_cat, "cat", "dog"),
            "region": np.where(is_north, "north", "south"),
        }
    )
    cases.to_csv("events.csv", index_label="id")
    return cases


def days_missed(cases, objective, by=()):
    """By scipy's interval of Wilson."""
    groups = (cases["label"] == cases["prediction"]).groupby([cases[c] for c in ("timestamp", *by)])
    tops = groups.apply(
        lambda own: binomtest(own.sum(), len(own)).proportion_ci(method="wilson")[1]
    )
    return (tops < objective).groupby(level=0).any().sum()


def check(**task):
    CONFIG.write_text(json.dumps({"tasks": {"t": task}}))
    return monitor("check", "events.csv")


def written():
    return load_config(CONFIG).tasks["default"]


@pytest.mark.slow
def test_check_counts_the_days_on_which_each_objective_would_have_been_missed():
    cases = history()
    alerts = {
        "objectives": {"accuracy": 0.9, "macro_f1": 0.5},
        "class_objectives": {"cat": {"recall": 0.8}, "dog": {"recall": 0.8}},
        "slice_objectives": {"accuracy": 0.75},
        "min_pairs": 50,
    }
    outcome = check(alerts=alerts, slices={"region": "region"}, windows=["1h"])
    for key, missed in {
        "objectives.accuracy` of 0.9": days_missed(cases, 0.9),
        "objectives.macro_f1` of 0.5": 0,
        "class_objectives.cat.recall` of 0.8": days_missed(cases[cases["label"] == "cat"], 0.8),
        "class_objectives.dog.recall` of 0.8": 0,
        "slice_objectives.accuracy` of 0.75": days_missed(cases, 0.75, ["region"]),
    }.items():
        assert missed in (0, len(STORMS))
        assert f"`alerts.{key} would have been missed on {missed} of 30 days" in outcome.said
    assert (outcome.status, marked(outcome)) == (0, {"objective_often_missed": "warning"})


@pytest.mark.slow
@pytest.mark.parametrize("labels", ["implied", "undated"])
def test_the_history_has_implied_labels_and_needs_dated_ones(labels):
    cases = history().reset_index(names="id")
    cases.drop(columns="label").to_csv("p.csv", index=False)
    task = {"alerts": {"objectives": {"accuracy": 0.9}}, "windows": ["1h"]}
    if labels == "implied":
        task["join"] = {"implied_label": "dog", "horizon": "1d"}
        stated = cases.loc[cases["label"] == "cat", ["id", "timestamp", "label"]]
    else:
        stated = cases[["id", "label"]]
    stated.to_csv("l.csv", index=False)
    CONFIG.write_text(json.dumps({"tasks": {"t": task}}))
    said = monitor("check", "--predictions", "p.csv", "--labels", "l.csv").said
    if labels == "implied":  # the last day has not settled
        assert f"missed on {days_missed(cases, 0.9)} of 29 days" in said
    else:
        assert "was not tried" in said and "some labels have no time" in said


@pytest.mark.slow
def test_mistakes_that_are_only_labelled_sooner_miss_no_objective():
    matrix = np.array([[0.62, 0.08], [0.04, 0.26]])
    cases = simulated(np.random.default_rng(0), matrix, np.full(240, 30), mistakes_first(0.3))
    columns = {"prediction": cases.predicted, "label": cases.truth}
    times = {"made": T0 + cases.made.round(), "told": T0 + cases.told.round()}
    pd.DataFrame(columns | times).to_csv("events.csv", index_label="id")
    streams = {"predictions": {"time": "made"}, "labels": {"time": "told"}}
    alerts = {"window": "24h", "min_pairs": 50, "objectives": {"accuracy": 0.7}}
    assert "missed on 0 of" in check(**streams, join={"horizon": "5d"}, alerts=alerts).said


def test_a_file_without_times_is_not_called_healthy_against_a_reference():
    history(3).drop(columns="timestamp").to_csv("events.csv", index_label="id")
    CONFIG.write_text(json.dumps({"tasks": {"t": {"drift": {"baseline_recall": {"cat": 1}}}}}))
    report = json.loads(monitor("evaluate", "events.csv", "--format", "json").output)
    assert [version["state"] for version in report["models"]] == ["unknown"]
    assert "reference_untested" in [finding["code"] for finding in report["findings"]]


def test_an_objective_with_too_few_pairs_is_judged_on_all_as_its_alert_is():
    history(size=60)
    said = check(alerts={"objectives": {"accuracy": 0.88, "macro_f1": 0.99}}).said
    assert "0.88 would have been missed on 0 of 27 days" in said
    assert "0.99 would have been missed on 27 of 27 days" in said


@pytest.mark.slow
def test_init_proposes_objectives_that_check_finds_kept():
    cases = history()
    assert monitor("init", "events.csv").status == 0
    worst = (cases["label"] == cases["prediction"]).groupby(cases["timestamp"]).mean().min()
    assert worst - 0.15 < written().alerts.objectives["accuracy"] < worst
    outcome = monitor("check", "events.csv")
    assert outcome.said.count("missed on 0 of") == 2 and "No problems found" in outcome.said


@pytest.mark.slow
def test_check_proposes_objectives_to_a_config_that_has_none():
    history()
    assert "Set `alerts.objectives: {accuracy: 0.6" in check().said


@pytest.mark.slow
def test_a_short_history_is_called_so_and_gives_no_objective():
    history(days=3)
    assert "to show how the model varies" in monitor("init", "events.csv").said
    assert not written().alerts.has_objectives
    assert "to show how the model varies" in check(alerts={"objectives": {"accuracy": 0.5}}).said


@pytest.mark.slow
def test_the_stored_state_is_a_history(tmp_path):
    settings = {"alerts": {"objectives": {"accuracy": 0.9}}, "windows": ["1h"]}
    config = Config(state=StateConfig(dir="state"), tasks={"t": task_config(**settings)})
    with RocksStore(tmp_path / "state") as store:
        task = Task(store, open_tasks(store, config.tasks)["t"], **settings)
        for day in range(31):
            task.advance(day * DAY)
            task.read_pairs({("a", "a"): 200, ("b", "a"): 100 if day in STORMS else 5})
        task.advance(32 * DAY)
    (stored,) = stored_history(config, "t")
    (found,) = objective_findings(task.config, [stored])
    assert "missed on 3 of 30 days in the state" in str(found.summary)
    assert float(proposal(task.config, stored).settings["alerts.objectives"]["accuracy"]) < 2 / 3


def reference(names=("cat", "dog"), shares=(0.8, 0.2), size=1000, **columns):
    random = np.random.default_rng(1)
    truth = random.choice(names, size, p=shares)
    said = np.where(random.random(size) < 0.3, random.choice(names, size), truth)
    cases = pd.DataFrame({"y_true": truth, "y_pred": said, **columns})
    cases.to_csv("reference.csv", index=False)
    return cases


def init_with_reference(path="reference.csv"):
    history(days=1)
    return monitor("init", "events.csv", "--reference", path)


@pytest.mark.parametrize("names", [("cat", "dog"), ("Cat", "DOG")])
def test_a_reference_gives_recalls_and_their_support_but_no_shares(names):
    cases = reference(names)
    assert init_with_reference().status == 0
    drift, recalls = written().drift, recall_score(cases["y_true"], cases["y_pred"], average=None)
    assert drift.baseline_recall == pytest.approx({"cat": recalls[0], "dog": recalls[1]}, abs=1e-4)
    assert drift.baseline_support == cases["y_true"].str.lower().value_counts().to_dict()
    assert not drift.baseline_shares and "# baseline_shares: {cat: 0." in CONFIG.read_text()


def test_rare_and_unknown_classes_of_a_reference_are_named():
    reference(("cat", "dog", "hound"), (0.8, 0.01, 0.19))
    said = init_with_reference().said
    assert set(written().drift.baseline_recall) == {"cat", "hound"}
    assert "learn their own: 'dog'" in said and "lacks 'hound'" in said


@pytest.mark.parametrize("column", [{"id": np.arange(1000) // 2}, {"y_pred": ["cat", ""] * 500}])
def test_rows_of_a_reference_that_do_not_count_are_told_of(column):
    reference(**column)
    assert "500 of its 1,000 rows are left out" in init_with_reference().said


@pytest.mark.slow
def test_a_weighted_reference_gives_weighted_recalls_and_less_support():
    rates = np.resize([1, 1, 0.1], 1000)
    cases = reference(sample_rate=rates)
    assert init_with_reference().status == 0
    drift, weights = written().drift, 1 / rates[cases["y_true"] == "cat"]
    recall = recall_score(cases["y_true"], cases["y_pred"], average=None, sample_weight=1 / rates)
    assert drift.baseline_recall["cat"] == pytest.approx(recall[0], abs=1e-4)
    assert drift.baseline_support["cat"] == round(weights.sum() ** 2 / (weights**2).sum())


@pytest.mark.slow
def test_a_reference_of_tags_gives_each_tags_recall():
    rows = [
        {"id": n, "label": ["a", "b"][: 1 + n % 2], "prediction": ["a", "b"][: 1 + (n % 4 == 1)]}
        for n in range(200)
    ]
    Path("tags.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "list of tags" in init_with_reference("tags.jsonl").said
    assert monitor("init", "tags.jsonl", "--reference", "tags.jsonl").status == 0
    drift = written().drift
    assert drift.baseline_recall == {"a": 1, "b": 0.5}
    assert drift.baseline_support == {"a": 200, "b": 100}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"names": (0, 1)}, "but the events have 'cat', 'dog'"),
        ({"size": 15}, "no class has 20 pairs"),
        ({"model_version": ["v1", "v2"] * 500}, "several model versions"),
        ({"y_pred": np.linspace(0, 1, 1000)}, "the columns `prediction` and `label`"),
    ],
)
def test_a_reference_that_cannot_serve_is_refused(changes, words):
    reference(**changes)
    outcome = init_with_reference()
    assert outcome.status == 2 and words in outcome.said and not CONFIG.exists()
