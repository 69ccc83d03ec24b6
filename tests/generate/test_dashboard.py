"""The dashboard's queries, run by promtool on the series that the product exports."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest

from monitor.config.load import parse_config
from monitor.outputs.generate.dashboard import render_dashboard
from tests.generate import jobs
from tests.generate.promtool import assert_cases, case, exported
from tests.support import late
from tests.support.task import Task

LATE = "Corrected for delay", "Completeness of the labels", "Accuracy, projected"
VARIABLES = {
    "${task:raw}": "t",
    "${model:raw}": "m",
    "${version:raw}": "unknown",
    "$window": "all",
    "$beta": "2",
    "$__rate_interval": "5m",
}


def panels_for(**tasks):
    """{title: {legend, or else the query's letter: PromQL}}, with the variables filled in."""
    config = parse_config(json.dumps({"tasks": tasks}))
    panels = {}
    for panel in json.loads(render_dashboard(config))["panels"]:
        for target in panel.get("targets", ()):
            expr = re.sub(r"\$\w+|\$\{.*?\}", lambda match: VARIABLES[match[0]], target["expr"])
            legend = target.get("legendFormat", target["refId"])
            panels.setdefault(panel["title"], {})[legend] = expr
    return panels


def assert_values(directory, task, expected):
    """`expected` is {PromQL: {labels: value}}."""
    checks = [
        case((), expr, own, minute=10)["promql_expr_test"][0] for expr, own in expected.items()
    ]
    series = list(exported(task))
    assert_cases(
        directory, [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]
    )


def having_data(panels):
    """`all` has no usual range."""
    queries = [expr for own in panels.values() for expr in own.values() if "_usual_" not in expr]
    return {f"group({expr})": {"{}": 1} for expr in queries}


def test_every_query_has_data_for_a_tagger(tmp_path):
    panels = panels_for(t=jobs.TAGGER)
    assert {"Micro-F1", "Hamming loss", "Recall by amount"} <= panels.keys()
    # It has one version and no alarm. The demo's test fills these panels.
    filled = {
        t: own for t, own in panels.items() if not re.search("baseline|comparison|alarm|Broken", t)
    }
    assert len(panels) - len(filled) == 7
    filled = {title: own for title, own in filled.items() if title not in LATE}
    assert_values(tmp_path, jobs.tagger(), having_data(filled))


@pytest.mark.slow
def test_the_panels_of_late_labels_have_data_after_a_surge(tmp_path, monkeypatch):
    monkeypatch.setitem(VARIABLES, "$window", "6h")
    monkeypatch.setitem(VARIABLES, "${version:raw}", "1")
    hourly, matrix = np.array([60] * 138 + [400] * 6), np.array([[60, 8], [4, 28]])
    cases = late.simulated(np.random.default_rng(0), matrix, hourly, late.mistakes_first(0.3))
    view = late.LateTask(cases, windows=["6h"]).run(6 * late.DAY, late.DAY).view()
    panels, task = panels_for(t={}), SimpleNamespace(view=lambda _: view)
    assert_values(tmp_path, task, having_data({title: panels[title] for title in LATE}))


def test_a_score_is_drawn_with_its_usual_range(tmp_path):
    task = Task()
    for hour in range(25):
        task.advance(3600 * hour)
        task.read_pairs({("a", "a"): 3, ("a", "b"): 1 if hour % 2 else 3})
    queries = panels_for(t={})["Accuracy"]
    ends = {"usual lower": 0.5, "usual upper": 0.75}
    expected = {queries[end].replace('"all"', '"1h"'): {"{}": own} for end, own in ends.items()}
    assert_values(tmp_path, task, expected)


def test_a_sampled_task_has_panels_for_its_objectives_amounts_and_ranks(tmp_path):
    panels = panels_for(t=jobs.FRAUD)
    titles = [
        *(f"Class objectives: {score}" for score in ("precision", "recall", "F1")),
        *(f"{what} by amount" for what in ("Precision", "Recall", "Confusion matrix")),
        *("Slice objective: accuracy", "Top-k accuracy", "Versions", "What became of events"),
        *("Cost per case", "Cheapest threshold", "Gaps between slice values"),
    ]
    assert_values(tmp_path, jobs.fraud(), having_data({title: panels[title] for title in titles}))


def test_what_is_implied_stands_beside_coverage_and_what_is_left_out_is_shown(tmp_path):
    panels = panels_for(t=jobs.FRAUD)
    left_out = panels["Left out or invalid"]
    percents = {
        panels["Label coverage"]["label coverage"]: {"{}": 100},
        panels["Label coverage"]["implied labels"]: {"{}": 89},
        left_out["excluded predictions"]: {"{}": 20},
        left_out["excluded labels"]: {"{}": 25},
        left_out["invalid answers"]: {"{}": 6},
        left_out["rejected {{stream}}"]: {'{stream="predictions"}': 8, '{stream="labels"}': 0},
    }
    expected = {f"round(100 * {expr})": own for expr, own in percents.items()}
    assert_values(tmp_path, jobs.fraud(), expected)
    assert "classifier_implied_share" in panels["Implied labels"]["A"]
    assert any("classifier_implied_share" in expr for expr in panels["Versions"].values())


def test_only_the_chosen_tasks_objectives_are_drawn_whatever_its_classes_are_called(tmp_path):
    name = '$model [[task]] "a\\'

    def settings(objective):
        alerts = {"class_objectives": {name: {"recall": objective}}}
        alerts["slice_objectives"] = {"accuracy": objective}
        return {"slices": {"country": "country"}, "alerts": alerts}

    panels = panels_for(other=settings(0.9), t=settings(0.7))
    task = jobs.having_read(settings(0.7), (5, {"prediction": name}, {"label": name}))
    of_classes, labels = panels["Class objectives: recall"], f"{{class={json.dumps(name)}}}"
    expected = {
        of_classes["{{class}}"]: {labels: 1},
        of_classes["{{class}}, objective"]: {labels: 0.7},
        panels["Slice objective: accuracy"]["objective"]: {"{}": 0.7},
    }
    assert_values(tmp_path, task, expected)
    assert "[[" not in of_classes["{{class}}"]


def test_a_panel_is_there_if_any_task_can_fill_it():
    plain, tagger = panels_for(t={}).keys(), panels_for(t=jobs.TAGGER).keys()
    assert panels_for(t={}, u=jobs.TAGGER).keys() == plain | tagger
    assert not [title for title in plain if re.search("objective|amount|Top-k|Micro|Excl", title)]
