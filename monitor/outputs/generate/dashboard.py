"""The Grafana dashboard. It has the panels that at least one of the config's tasks can fill."""

import json

from monitor.config.schema import Config
from monitor.outputs.generate import (
    cause_panels,
    event_panels,
    grafana,
    late_panels,
    probability_panels,
    score_panels,
    stake_panels,
)
from monitor.outputs.generate.grafana import Json
from monitor.outputs.generate.queries import TASK, VERSIONS, busiest_first
from monitor.scores.scores import Headline, declared


def render_dashboard(config: Config) -> str:
    first_name, first = next(iter(config.tasks.items()))
    has_betas = any(task.betas for task in config.tasks.values())
    variables = [
        {"name": "datasource", "type": "datasource", "query": "prometheus"},
        grafana.variable("task", "classifier_monitor_caught_up", "task", first_name),
        grafana.variable("window", f"classifier_pairs{{{TASK}}}", "window", first.alert_window),
        grafana.ranked_variable("model", busiest_first("model", TASK)),
        grafana.ranked_variable("version", busiest_first("model_version", VERSIONS)),
    ]
    if has_betas:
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
        "panels": grafana.lay_out(_sections(config, has_betas)),
    }
    return json.dumps(dashboard, indent=2) + "\n"


def _sections(config: Config, has_betas: bool) -> dict[str, list[tuple[int, list[Json]]]]:
    tasks = config.tasks
    headline = [score for score in declared(Headline) if has_betas or not score.takes_beta]
    of_slices = [score_panels.slice_objective(tasks, score) for score in headline]
    pipeline = event_panels.pipeline(tasks.values())
    of_probabilities = [
        (8, probability_panels.estimates(headline)),
        (7, probability_panels.probabilities(has_betas)),
    ]
    are_all_tags = all(task.is_multilabel for task in tasks.values())
    return {
        "Scores": [
            (5, cause_panels.findings()),
            (4, score_panels.stats(tasks, headline)),
            (3, score_panels.evidence(tasks)),
            (8, [score_panels.band(tasks, score) for score in headline]),
            (7, score_panels.tags_and_ranks(tasks)),
        ],
        "Classes": [
            (8, score_panels.class_objectives(tasks)),
            (9, score_panels.classes(tasks, has_betas)),
            (8, score_panels.by_amount(tasks)),
        ],
        "Estimates and probabilities": [] if are_all_tags else of_probabilities,
        "Slices and versions": [
            (5, cause_panels.segments()),
            (8, [panel for panel in of_slices if panel]),
            (8, score_panels.slices_and_versions(tasks, headline)),
        ],
        "Costs and fairness": [(8, stake_panels.costs_and_gaps(tasks.values()))],
        "Against the baseline": [
            (8, cause_panels.differences(headline)),
            (5, cause_panels.basis()),
        ],
        "Late labels": [(7, late_panels.late_labels())],
        "Labels and drift": [(7, event_panels.labels_and_drift(tasks.values()))],
        "Pipeline": [(7, pipeline[:3]), (7, pipeline[3:])],
    }
