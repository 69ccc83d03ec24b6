"""A new score takes one declaration."""

import json

import pytest
import yaml
from rich.console import Console

from monitor.config.load import parse_config
from monitor.errors import UsageError
from monitor.outputs import tables
from monitor.outputs.generate.dashboard import render_dashboard
from monitor.outputs.generate.rules import render_rules
from monitor.outputs.metrics import helps, render_metrics
from monitor.outputs.report import json_report
from monitor.outputs.schema import to_json
from monitor.scores import intervals, scores
from tests.support.exposition import Metrics
from tests.support.pages import page_html
from tests.support.scored import MODEL, Scored, read_scored
from tests.support.task import Task

WORST_RECALL = {
    "name": "worst_recall",
    "title": "worst recall",
    "help": "Recall of the class that is found least often",
    "hint": "One weak class is enough to lower it.",
    "formula": lambda m, _: min((m.correct[c] / n for c, n in m.support.items()), default=None),
    "standard_error": lambda m, _: max(intervals.recall_error(m, c, 1) for c in m.support),
}
OBJECTIVE = {"alerts": {"objectives": {"worst_recall": 0.9}}}


@pytest.fixture
def declare(monkeypatch):
    helps.cache_clear()
    yield lambda definition: monkeypatch.setattr(scores, "SCORES", [*scores.SCORES, definition])
    helps.cache_clear()


class Outputs:
    """Of 100 pairs, in which 12 of the 20 frauds are found and 4 others are taken for fraud."""

    def __init__(self, **settings):
        settings |= {"positive_class": "fraud", "slices": {"country": "country"}}
        settings |= {"estimates": {"min_pairs": 50}}
        task = Task(**settings)
        rows = [Scored("ok", "ok", 0.1)] * 76 + [Scored("fraud", "ok", 0.1)] * 8
        rows += [Scored("fraud", "fraud", 0.8)] * 12 + [Scored("ok", "fraud", 0.8)] * 4
        read_scored(task, rows, at=0, country="FR")
        view = task.view()
        self.metrics = Metrics(render_metrics([view]))
        report = json.loads(to_json(json_report(view)))
        self.json = report["models"][0]["windows"]["all"]
        self.page = page_html(view, MODEL)
        console = Console(width=200)
        with console.capture() as capture:
            console.print(tables.score_table(view, MODEL, ["all"]))
            console.print(*tables.detail_tables(view, MODEL, "all"))
            console.print(*tables.probability_tables(view, MODEL, ["all"], "all"))
        self.terminal = " ".join(capture.get().split())
        config = parse_config(json.dumps({"tasks": {"t": settings}}))
        self.dashboard = render_dashboard(config)
        groups = yaml.safe_load(render_rules(config))["groups"]
        self.alerts = {rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}

    def value(self, name, **labels):
        return self.metrics.value(name, window="all", **labels)


def test_a_headline_score_reaches_every_output(declare):
    with pytest.raises(UsageError, match="'worst_recall' is not valid"):
        Task(**OBJECTIVE)
    declare(
        scores.Headline(
            **WORST_RECALL,
            estimate=lambda m, _: float((m.correct / m.support.clip(1e-9))[m.support > 1].min()),
        )
    )
    out = Outputs(**OBJECTIVE)

    assert out.value("worst_recall") == out.value("slice_worst_recall", slice_value="FR") == 0.6
    assert 0.3 < out.value("worst_recall_lower") < 0.6 < out.value("worst_recall_upper") < 0.9
    assert out.value("estimated_worst_recall") == pytest.approx(0.6, abs=0.03)
    assert f"# HELP classifier_worst_recall {WORST_RECALL['help']}." in out.metrics.text

    assert out.json["worst_recall"] == out.json["slices"]["country"]["FR"]["worst_recall"] == 0.6
    for name in ("worst_recall_upper", "estimated_worst_recall"):
        assert out.json[name] == out.value(name)

    for text in ("Worst recall 0.600", "Macro-F1 Worst recall Pairs", "Worst recall, estimated"):
        assert text in out.terminal
    for text in ('"title">Worst recall<', "under objective 0.9", "<th>Worst recall</th>"):
        assert text in out.page
    assert '<th scope="row">Worst recall</th>' in out.page

    assert "classifier_worst_recall_upper{" in out.alerts["ClassifierWorstRecallLow"]
    assert "classifier_estimated_worst_recall{" in out.alerts["ClassifierEstimateLow"]
    for name in ("worst_recall", "worst_recall_lower", "slice_worst_recall"):
        assert f"classifier_{name}{{" in out.dashboard
    for text in ("Worst recall, estimated", WORST_RECALL["hint"], "vector(0.9)"):
        assert text in out.dashboard


def test_a_headline_score_without_an_estimate_is_estimated_nowhere(declare):
    declare(scores.Headline(**WORST_RECALL))
    out = Outputs(**OBJECTIVE)
    assert "ClassifierWorstRecallLow" in out.alerts
    assert "ClassifierEstimateLow" not in out.alerts
    assert "estimated_accuracy" in out.json
    assert "estimated_worst_recall" not in f"{out.metrics.text}{out.json}{out.dashboard}"
    assert "Worst recall, estimated" not in out.terminal


def test_a_score_of_each_class_reaches_every_output_with_classes(declare):
    declare(
        scores.PerClass(
            name="miss_rate",
            title="miss rate",
            help="Share of the class that is missed",
            formula=lambda m, c, _: 1 - m.correct[c] / m.support[c] if m.support[c] else None,
            standard_error=intervals.recall_error,
        )
    )
    out = Outputs()
    assert out.value("class_miss_rate", **{"class": "fraud"}) == 0.4
    assert out.json["classes"]["fraud"]["miss_rate"] == 0.4
    assert "Miss rate Support" in out.terminal
    assert "<th>Miss rate</th>" in out.page
    assert "classifier_class_miss_rate{" in out.dashboard


def test_a_score_of_probabilities_reaches_every_output_with_probabilities(declare):
    declare(
        scores.OfProbabilities(
            name="worst_gap",
            title="worst gap",
            help="Largest gap between stated probability and outcome",
            formula=lambda pairs, _: max(
                (abs(p.claimed - p.observed) for p in pairs.curve), default=None
            ),
            panel="losses",
        )
    )
    out = Outputs()
    assert out.value("worst_gap") == out.json["worst_gap"] == pytest.approx(0.05, abs=1e-4)
    assert "Worst gap 0.050" in out.terminal
    assert "Worst gap</th><td>0.050" in out.page
    assert "classifier_worst_gap{" in out.dashboard


def test_a_secondary_score_with_a_beta_is_reported_for_each_beta(declare):
    declare(
        scores.Secondary(
            name="worst_fbeta",
            title="worst F",
            help="The lowest F-beta of any class",
            takes_beta=True,
            formula=lambda m, beta: min(
                (scores.fbeta(m, name, beta) for name in m.classes), default=None
            ),
        )
    )
    out = Outputs(betas=[1, 2])
    assert out.json["worst_fbeta"] == {"1": 24 / 36, "2": 60 / 96}
    assert out.value("worst_fbeta", beta="2") == 60 / 96
    assert "Worst F2 0.625" in out.terminal
