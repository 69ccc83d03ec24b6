"""`monitor.evaluate` gives what the command does, from tables of any kind."""

import json
import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import metrics

import monitor
from tests.support.commands import monitor as command
from tests.support.manual import ROOT

TASK = {"positive_class": 1, "slices": {"shop": "shop"}, "costs": {1: {0: 5}, 0: {1: 1}}}


def rows(size=300):
    """They run through the hour that New York's clocks show twice."""
    rng, zone = np.random.default_rng(0), ZoneInfo("America/New_York")
    scores = rng.random(size).round(3)
    return [
        {
            "id": n,
            "timestamp": datetime.fromtimestamp(1_730_606_400 + 47.5 * n, zone),
            "prediction": int(score > 0.5),
            "scores": None if n % 50 == 0 else score,
            "model_version": None if n % 7 == 0 else 2,
            "shop": [None, "north", "süd"][n % 3],
            "label": None if n % 11 == 0 else int(rng.random() < score),
        }
        for n, score in enumerate(scores.tolist())
    ]


def without_places(report):
    """Only these findings name the file, and count its lines."""
    found = [
        {**f, "subject": 0, "summary": 0} if "file" in f["subject"] else f
        for f in report["findings"]
    ]
    return report | {"findings": found}


@pytest.mark.slow
def test_every_kind_of_table_gives_the_commands_report(tmp_path, capfd):
    given, config, path = rows(), tmp_path / "config.yaml", tmp_path / "rows.csv"
    config.write_text(json.dumps({"tasks": {"default": TASK}}))
    pd.DataFrame(given, dtype=object).to_csv(path, index=False)
    wanted = json.loads(command("evaluate", path, "--config", config, "--format", "json").output)
    assert [own["windows"]["all"]["pairs"] for own in wanted["models"]] == [233, 39]
    assert monitor.evaluate(str(path), config=config).to_dict() == wanted
    frame, arrow = pd.DataFrame(given), pa.Table.from_pylist(given)
    assert frame.label.dtype == float
    junk = {"mixed": [1, "a", object()] * 100, 7: pd.cut(frame.scores, 3)}
    tables = [
        pd.concat([frame, pd.DataFrame(junk)], axis=1).set_index("id"),
        frame.astype({"shop": "category", "prediction": "category", "label": "Int8"}),
        frame.set_index(["id", "timestamp"]).convert_dtypes(dtype_backend="pyarrow"),
        pl.from_arrow(arrow).cast({"shop": pl.Categorical, "scores": pl.Float32}),
        pl.from_arrow(arrow).cast({"shop": pl.Enum(["süd", "north"])}),
        arrow,
    ]
    for table in tables:
        assert without_places(monitor.evaluate(table, config=TASK).to_dict()) == without_places(
            wanted
        )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("settings", [{}, {"predictions": {"weight": "w"}, "classes": list("abc")}])
def test_rivers_metrics_on_the_confusion_matrix_equal_ours(settings):
    rng = np.random.default_rng(0)
    made = {"id": range(200), "prediction": rng.choice(list("abcd"), 200), "w": rng.random(200)}
    told = {"id": range(200), "label": rng.choice(list("abc"), 200)}
    report = monitor.evaluate(pd.DataFrame(made), pl.DataFrame(told), config=settings)
    ours, matrix = report.to_dict()["models"][0]["windows"]["all"], report.confusion_matrix()
    assert isinstance(matrix, metrics.ConfusionMatrix) and matrix.n_samples == 200
    for name, metric in {
        "accuracy": metrics.Accuracy,
        "balanced_accuracy": metrics.BalancedAccuracy,
        "macro_f1": metrics.MacroF1,
        "weighted_f1": metrics.WeightedF1,
        "cohen_kappa": metrics.CohenKappa,
    }.items():
        assert metric(cm=matrix).get() == pytest.approx(ours[name])
    assert metrics.Recall(cm=matrix, pos_val="a").get() == pytest.approx(
        ours["classes"]["a"]["recall"]
    )


def test_a_time_and_a_version_can_be_chosen():
    report = monitor.evaluate(pd.DataFrame(rows()), at=rows()[9]["timestamp"])
    assert report.confusion_matrix(version="2").n_samples == 8
    assert "Model default, version 2" in repr(report) and "\x1b" not in repr(report)
    with pytest.raises(monitor.UsageError, match="version 2; default, version unknown"):
        report.confusion_matrix()


@pytest.mark.parametrize(
    ("given", "options", "words"),
    [
        (pd.DataFrame({"label": [1]}), {}, "the table `predictions` has no column `prediction`"),
        (7, {}, "`predictions`, of type int, cannot be read as a table"),
        ("absent.csv", {}, "Cannot read absent.csv"),
        ("absent.csv", {"config": {"colour": "red"}}, "colour is not a key"),
        ("absent.csv", {"at": "noon"}, "'noon' is not a time"),
    ],
)
def test_errors_are_exceptions_with_the_commands_messages(given, options, words):
    with pytest.raises(monitor.UsageError, match=words):
        monitor.evaluate(given, **options)


def test_the_import_loads_nothing_and_a_call_leaves_the_process_alone():
    script = """
import logging, signal, sys, threading
import monitor
assert not {"numpy", "typer", "monitor.library"} & sys.modules.keys()
def state():
    loggers = logging.getLogger(), logging.getLogger("monitor")
    handlers = list(map(signal.getsignal, signal.valid_signals()))
    return handlers, [(own.level, own.handlers[:]) for own in loggers], threading.excepthook
before = state()
monitor.evaluate("examples/predictions.csv", "examples/labels.csv")._repr_html_()
assert state() == before
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_a_config_may_hold_numpys_values():
    frame = pd.DataFrame({"prediction": [0, 0, 1, 1], "label": [0, 1, 1, 1]})
    no, yes = classes = frame.label.unique()
    config = {"classes": classes, "positive_class": yes, "costs": {yes: {no: np.float64(6)}}}
    (model,) = monitor.evaluate(frame, config=config).to_dict()["models"]
    assert model["windows"]["all"]["cost_per_case"] == 1.5
