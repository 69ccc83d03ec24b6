"""The Grafana dashboard. Queries take the max over instances, so that a pair is never added up."""

import json

from monitor.config.schema import Config
from monitor.config.values import shortest
from monitor.core.scores import Definition, Headline, OfProbabilities, PerClass, declared
from monitor.generate import grafana
from monitor.generate.grafana import Json, graph, stat, table

_TASK = 'task="$task"'
_VERSIONS = f'{_TASK}, model="$model"'
_MODEL = f'{_VERSIONS}, model_version="$version"'
_COVERAGE = "The share of the window's predictions that have a label. Low means biased scores."
_DELAY = "Time from a prediction to its first label, over the window's pairs."


def _gauge(name: str, by: str = "", scope: str = _MODEL, *, takes_beta: bool = False) -> str:
    beta = ', beta="$beta"' if takes_beta else ""
    return _max(f'classifier_{name}{{{scope}, window="$window"{beta}}}', by)


def _score(score: Definition, name: str = "{}", by: str = "", scope: str = _MODEL) -> str:
    """`name` is that of the metric, with {} for the score's."""
    return _gauge(name.format(score.name), by, scope, takes_beta=score.takes_beta)


def _title(score: Definition, beta: str = "$beta") -> str:
    return score.heading + beta * score.takes_beta


def _health(name: str, by: str = "") -> str:
    series = f"classifier_monitor_{name}{{{_TASK}}}"
    return _max(f"rate({series}[$__rate_interval])" if name.endswith("_total") else series, by)


def _max(expr: str, by: str) -> str:
    return f"max by ({by}) ({expr})" if by else f"max({expr})"


def render_dashboard(config: Config) -> str:
    first_name, first = next(iter(config.tasks.items()))
    has_betas = any(task.betas for task in config.tasks.values())
    headline = [score for score in declared(Headline) if has_betas or not score.takes_beta]
    sections = {
        "Scores": [(4, _stats(headline)), (8, _bands(config, headline))],
        "Classes": [(9, _classes(has_betas))],
        "Estimates and probabilities": [(8, _estimates(headline)), (7, _probabilities(has_betas))],
        "Slices and versions": [(8, _slices_and_versions(headline))],
        "Labels and drift": [(7, _labels_and_drift())],
        "Pipeline": [(7, _pipeline()[:3]), (7, _pipeline()[3:])],
    }
    variables = [
        {"name": "datasource", "type": "datasource", "query": "prometheus"},
        grafana.variable("task", "classifier_monitor_caught_up", "task", first_name),
        grafana.variable("model", f"classifier_pairs{{{_TASK}}}", "model"),
        grafana.variable("version", f"classifier_pairs{{{_VERSIONS}}}", "model_version"),
        grafana.variable("window", f"classifier_pairs{{{_TASK}}}", "window", first.alert_window),
    ]
    if has_betas:
        variables.append(grafana.variable("beta", f"classifier_macro_fbeta{{{_TASK}}}", "beta"))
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


def _stats(headline: list[Headline]) -> list[Json]:
    return [
        *(stat(_title(score), score.hint, "percentunit", _score(score)) for score in headline),
        stat("Pairs", "Predictions with their label, in the window.", "short", _gauge("pairs")),
        stat("Label coverage", _COVERAGE, "percentunit", _gauge("label_coverage")),
        stat("Median label delay", _DELAY, "s", _gauge("label_delay_median_seconds")),
        stat("Caught up", "If not, the scores are behind.", "bool_yes_no", _health("caught_up")),
    ]


def _bands(config: Config, headline: list[Headline]) -> list[Json]:
    panels = []
    for score in headline:
        queries = {"score": _score(score)}
        queries |= {end: _score(score, "{}_" + end) for end in ("lower", "upper")}
        # Each task's objective, as a line that exists only while that task is chosen.
        objectives = [
            f"(vector({shortest(value)}) and on () classifier_monitor_caught_up"
            f"{{{_TASK}, task={json.dumps(task_name, ensure_ascii=False)}}})"
            for task_name, task in config.tasks.items()
            if (value := task.alerts.objectives.get(score.name)) is not None
        ]
        if objectives:
            queries["objective"] = " or ".join(objectives)
        description = f"{score.hint} The band is the 95 % interval."
        panels.append(grafana.banded_graph(_title(score), description, queries))
    return panels


def _classes(has_betas: bool) -> list[Json]:
    columns = {
        _title(score, "-beta"): _score(score, "class_{}", "class")
        for score in declared(PerClass)
        if has_betas or not score.takes_beta
    }
    columns["Support"] = _gauge("class_support", "class")
    columns["Drifting"] = _max(f"classifier_class_drift_active{{{_MODEL}}}", "class")
    return [
        table(
            "Per class",
            "Precision is blank for a class that is never predicted.",
            columns,
            {"Support": "short", "Drifting": "bool_yes_no"},
        ),
        grafana.matrix(
            "Confusion matrix",
            "Rows are true classes and columns predicted ones. Empty above "
            "export.confusion_classes.",
            _gauge("confusion", "true_class, predicted_class"),
            "true_class",
            "predicted_class",
        ),
        graph(
            "Recall by class",
            "The ten classes that are found least often.",
            "percentunit",
            {"{{class}}": f"bottomk(10, {_gauge('class_recall', 'class')})"},
        ),
    ]


def _estimates(headline: list[Headline]) -> list[Json]:
    return [
        graph(
            f"{_title(score)}, estimated",
            "Expected of the window's predictions, from their probabilities alone. It cannot see "
            "a change in the right answers. Empty unless predictions have `scores`.",
            "percentunit",
            {"estimated": _score(score, "estimated_{}"), "actual": _score(score)},
        )
        for score in headline
        if score.estimate
    ]


def _probabilities(has_betas: bool) -> list[Json]:
    errors = {
        f"{words}, {{{{window}}}}": _max(f"classifier_estimated_{name}_error{{{_MODEL}}}", "window")
        for name, words in (("accuracy", "accuracy"), ("macro_f1", "macro-F1"))
    }
    lines: dict[str, dict[str, str]] = {"ranking": {}, "losses": {}}
    for score in declared(OfProbabilities):
        if has_betas or not score.takes_beta:
            lines[score.panel][score.title + "$beta" * score.takes_beta] = _score(score)
    panels = [
        graph(
            "Error of the estimates",
            "How far off they are for each window's labelled pairs. When it is high, ignore them.",
            "percentunit",
            errors,
        ),
        graph(
            "Ranking",
            "How well the probabilities order the cases.",
            "percentunit",
            lines["ranking"],
        ),
        graph(
            "Losses", "How good the probabilities are. Lower is better.", "none", lines["losses"]
        ),
    ]
    best = graph(
        "Best threshold",
        "Where the positive class of a binary task would have had its highest F-beta.",
        "none",
        {
            "threshold": _gauge("best_threshold", takes_beta=True),
            "F$beta": _gauge("best_threshold_fbeta", takes_beta=True),
        },
    )
    return [*panels, best] if has_betas else panels


def _slices_and_versions(headline: list[Headline]) -> list[Json]:
    titles = {_title(score, "-beta"): score for score in headline}
    by = "slice, slice_value"
    slices = {title: _score(score, "slice_{}", by) for title, score in titles.items()}
    slices["Pairs"] = _gauge("slice_pairs", by)
    by = "model_version"
    versions = {title: _score(score, by=by, scope=_VERSIONS) for title, score in titles.items()}
    versions |= {
        "Pairs": _gauge("pairs", by, _VERSIONS),
        "Coverage": _gauge("label_coverage", by, _VERSIONS),
        "Delay": _gauge("label_delay_median_seconds", by, _VERSIONS),
    }
    return [
        table("Slices", "Empty unless the task has `slices`.", slices, {"Pairs": "short"}),
        table(
            "Versions",
            "Every version of the model. They compare fairly only if they get like traffic.",
            versions,
            {"Pairs": "short", "Delay": "s"},
        ),
        graph(
            "Macro-F1 by version",
            "Every version of the model.",
            "percentunit",
            {"{{model_version}}": _gauge("macro_f1", "model_version", _VERSIONS)},
        ),
    ]


def _labels_and_drift() -> list[Json]:
    delays = {name: _gauge(f"label_delay_{name}_seconds") for name in ("median", "p90")}
    return [
        graph("Label coverage", _COVERAGE, "percentunit", {"coverage": _gauge("label_coverage")}),
        graph("Label delay", _DELAY, "s", delays),
        graph(
            "Drift",
            "1 while a detector is in alarm. Only quality means that the model is worse.",
            "none",
            {"{{kind}}": _max(f"classifier_drift_active{{{_MODEL}}}", "kind")},
        ),
    ]


def _pipeline() -> list[Json]:
    behind = f"time() - {_health('progress_timestamp_seconds')}"
    return [
        graph(
            "Events read", "Good or bad.", "cps", {"{{stream}}": _health("events_total", "stream")}
        ),
        graph(
            "Events rejected",
            "The five commonest reasons. The monitor's log has an example of each.",
            "cps",
            {
                "{{stream}}: {{reason}}": (
                    f"topk(5, {_health('rejected_events_total', 'stream, reason')})"
                )
            },
        ),
        graph(
            "What became of events",
            "Repeats and corrections are harmless. Expired and unmatched events made no pair.",
            "cps",
            {
                "repeated {{stream}}": _health("duplicate_events_total", "stream"),
                "corrected {{stream}}": _health("corrected_events_total", "stream"),
                "expired predictions": _health("expired_predictions_total"),
                "implied labels": _health("implied_labels_total"),
                "unmatched labels: {{reason}}": _health("unmatched_labels_total", "reason"),
            },
        ),
        graph(
            "Waiting for a partner",
            "Waiting labels that keep growing mean that the ids do not match.",
            "short",
            {
                "predictions": _health("pending_predictions"),
                "labels: {{reason}}": _health("waiting_labels", "reason"),
            },
        ),
        graph(
            "Consumer lag",
            "Offsets not yet read.",
            "short",
            {"{{stream}}": _health("consumer_lag", "stream")},
        ),
        graph("Time behind", "How old the newest complete count is.", "s", {"behind": behind}),
    ]
