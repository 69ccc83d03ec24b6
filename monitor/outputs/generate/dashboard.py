"""The Grafana dashboard. It has the panels that at least one of the config's tasks can fill."""

import json
from collections.abc import Collection, Iterator

from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.outputs.generate import grafana
from monitor.outputs.generate.grafana import Json, Line, graph
from monitor.outputs.generate.queries import (
    TASK,
    VERSIONS,
    busiest_first,
    gauge,
    health,
    highest,
    now,
    rate,
)
from monitor.outputs.generate.score_panels import DELAY, ScorePanels, WindowShare, window_shares


def render_dashboard(config: Config) -> str:
    first_name, first = next(iter(config.tasks.items()))
    tasks, panels = config.tasks.values(), ScorePanels(config.tasks)
    sections = {
        "Scores": panels.scores(),
        "Classes": panels.classes(),
        "Estimates and probabilities": panels.probabilities(),
        "Slices and versions": panels.slices_and_versions(),
        "Costs and fairness": panels.costs_and_gaps(),
        "Against the baseline": panels.comparisons(),
        "Inputs": _inputs(),
        "Late labels": _late_labels(),
        "Labels and drift": _labels_and_drift(tasks, window_shares(config.tasks)),
        "Pipeline": _pipeline(tasks),
    }
    variables = [
        {"name": "datasource", "type": "datasource", "query": "prometheus"},
        grafana.variable("task", "classifier_monitor_caught_up", "task", first_name),
        grafana.variable("window", f"classifier_pairs{{{TASK}}}", "window", first.alert_window),
        grafana.ranked_variable("model", busiest_first("model", TASK)),
        grafana.ranked_variable("version", busiest_first("model_version", VERSIONS)),
    ]
    if panels.has_betas:
        variables.append(grafana.variable("beta", f"classifier_macro_fbeta{{{TASK}}}", "beta"))
    dashboard = {
        "uid": "classifier-monitor",
        "title": "Classifier monitor",
        "description": "Written by `monitor generate dashboard`.",
        "tags": ["classifier-monitor"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": variables},
        "panels": grafana.lay_out(sections),
    }
    return json.dumps(dashboard, indent=2) + "\n"


def _inputs() -> Iterator[Line]:
    text = "Empty while there is none. The monitor's status page shows each before and after."
    broken = grafana.label_table("Broken inputs", text, now("input_alarm", "input, reason"))
    text = "The share of the newest predictions that lack each input or slice."
    panels = [
        broken,
        graph("Missing inputs", text, {"{{input}}": now("input_missing_share", "input")}),
    ]
    yield 7, panels


def _late_labels() -> Iterator[Line]:
    corrected = graph(
        "Corrected for delay",
        "The plain accuracy is drawn only while the scores are corrected, because some outcomes "
        "get their labels sooner than others.",
        {"accuracy": gauge("accuracy"), "plain": gauge("plain_accuracy")},
    )
    text = "Of the labels that the newest predictions will get, the share that is due by now."
    completeness = graph("Completeness of the labels", text, {"due": gauge("label_completeness")})
    ends = {"score": "", "lower": "_lower", "upper": "_upper"}
    projected = grafana.banded_graph(
        "Accuracy, projected",
        "What the newest predictions will score once their labels are in. Empty where labels are "
        "quick, or past projections did no better than the plain score.",
        {legend: gauge(f"projected_accuracy{end}") for legend, end in ends.items()},
    )
    yield 7, [corrected, completeness, projected]


def _shares(title: str, shares: list[WindowShare], more: dict[str, str], note: str = "") -> Json:
    description = " ".join([*(share.description for share in shares), note]).strip()
    return graph(title, description, {own.title.lower(): gauge(own.gauge) for own in shares} | more)


def _labels_and_drift(tasks: Collection[TaskConfig], shares: list[WindowShare]) -> Iterator[Line]:
    delays = {name: gauge(f"label_delay_{name}_seconds") for name in ("median", "p90")}
    read, excluded = rate("events_total"), rate("excluded_events_total")
    rejected = f"sum without (reason) ({rate('rejected_events_total')}) / ({read} - {excluded})"
    of_events = {"rejected {{stream}}": highest(rejected, "stream")}
    if any(task.labels.exclude for task in tasks):
        labels = rate("events_total", f'{TASK}, stream="labels"')
        of_events["excluded labels"] = highest(f"{excluded} / {labels}", "")
    note = (
        "Rejected events are in no score. Their share is of the whole task's events that are not "
        "excluded."
    )
    text = "1 while a detector is in alarm. Only quality means that the model is worse."
    panels = [
        _shares("Label coverage", shares[:2], {}),
        _shares("Left out or invalid", shares[2:], of_events, note),
        graph("Label delay", DELAY, delays, "s"),
        graph("Drift", text, {"{{kind}}": now("drift_active", "kind")}, "none"),
    ]
    yield 7, panels


def _pipeline(tasks: Collection[TaskConfig]) -> Iterator[Line]:
    outcomes = {
        "repeated {{stream}}": health("duplicate_events_total", "stream"),
        "corrected {{stream}}": health("corrected_events_total", "stream"),
        "predictions that reuse an id": health("replaced_predictions_total"),
        "expired predictions": health("expired_predictions_total"),
        "implied labels": health("implied_labels_total"),
        "unmatched labels: {{reason}}": health("unmatched_labels_total", "reason"),
    }
    if any(task.predictions.exclude or task.labels.exclude for task in tasks):
        outcomes["excluded {{stream}}"] = health("excluded_events_total", "stream")
    if any(task.predictions.value for task in tasks):
        outcomes["invalid amounts"] = health("invalid_values_total")
    read = graph("Events read", "Good or bad.", _by_stream("events_total"), "cps")
    text = "The five commonest reasons. The monitor's log has an example of each."
    commonest = f"topk(5, {health('rejected_events_total', 'stream, reason')})"
    rejected = graph("Events rejected", text, {"{{stream}}: {{reason}}": commonest}, "cps")
    text = (
        "Repeats are harmless, but an id that is reused for a new case makes the scores wrong. "
        "Expired and unmatched events made no pair."
    )
    yield 7, [read, rejected, graph("What became of events", text, outcomes, "cps")]
    text = "Waiting labels that keep growing mean that the ids do not match."
    waiting = {
        "predictions": health("pending_predictions"),
        "labels: {{reason}}": health("waiting_labels", "reason"),
    }
    behind = {"behind": f"time() - {health('progress_timestamp_seconds')}"}
    panels = [
        graph("Waiting for a partner", text, waiting, "short"),
        graph("Consumer lag", "Offsets not yet read.", _by_stream("consumer_lag"), "short"),
        graph("Time behind", "How old the newest complete count is.", behind, "s"),
    ]
    yield 7, panels


def _by_stream(name: str) -> dict[str, str]:
    return {"{{stream}}": health(name, "stream")}
