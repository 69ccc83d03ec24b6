"""The Grafana dashboard. Queries take the max over instances, so that a pair is never added up."""

import json

from monitor.config.schema import Config
from monitor.config.values import shortest
from monitor.generate import grafana
from monitor.generate.grafana import Json, graph, stat, table

_TASK = 'task="$task"'
_VERSIONS = f'{_TASK}, model="$model"'
_MODEL = f'{_VERSIONS}, model_version="$version"'
_HEADLINE = {
    "accuracy": ("Accuracy", "The share of pairs that are right. It hides rare classes."),
    "balanced_accuracy": ("Balanced accuracy", "Mean recall. The class mix does not move it."),
    "macro_f1": ("Macro-F1", "Mean F1 of the classes, each counting the same."),
    "macro_fbeta": ("Macro-F$beta", "Like macro-F1, but recall counts beta times as much."),
}
_COVERAGE = "The share of the window's predictions that have a label. Low means biased scores."
_DELAY = "Time from a prediction to its first label, over the window's pairs."


def _score(name: str, by: str = "", scope: str = _MODEL) -> str:
    beta = ', beta="$beta"' if "fbeta" in name or "threshold" in name else ""
    return _max(f'classifier_{name}{{{scope}, window="$window"{beta}}}', by)


def _health(name: str, by: str = "") -> str:
    series = f"classifier_monitor_{name}{{{_TASK}}}"
    return _max(f"rate({series}[$__rate_interval])" if name.endswith("_total") else series, by)


def _max(expr: str, by: str) -> str:
    return f"max by ({by}) ({expr})" if by else f"max({expr})"


def render_dashboard(config: Config) -> str:
    first_name, first = next(iter(config.tasks.items()))
    has_betas = any(task.betas for task in config.tasks.values())
    headline = {name: text for name, text in _HEADLINE.items() if has_betas or "beta" not in name}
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


def _stats(headline: dict[str, tuple[str, str]]) -> list[Json]:
    return [
        *(stat(*text, "percentunit", _score(name)) for name, text in headline.items()),
        stat("Pairs", "Predictions with their label, in the window.", "short", _score("pairs")),
        stat("Label coverage", _COVERAGE, "percentunit", _score("label_coverage")),
        stat("Median label delay", _DELAY, "s", _score("label_delay_median_seconds")),
        stat("Caught up", "If not, the scores are behind.", "bool_yes_no", _health("caught_up")),
    ]


def _bands(config: Config, headline: dict[str, tuple[str, str]]) -> list[Json]:
    panels = []
    for name, (title, description) in headline.items():
        queries = {"score": _score(name)} | {e: _score(f"{name}_{e}") for e in ("lower", "upper")}
        # Each task's objective, as a line that exists only while that task is chosen.
        objectives = [
            f"(vector({shortest(value)}) and on () classifier_monitor_caught_up"
            f"{{{_TASK}, task={json.dumps(task_name, ensure_ascii=False)}}})"
            for task_name, task in config.tasks.items()
            for score, value in task.alerts.objectives.items()
            if score == name
        ]
        if objectives:
            queries["objective"] = " or ".join(objectives)
        description += " The band is the 95 % interval."
        panels.append(grafana.banded_graph(title, description, queries))
    return panels


def _classes(has_betas: bool) -> list[Json]:
    names = {"Precision": "precision", "Recall": "recall", "F1": "f1"}
    names |= {"F-beta": "fbeta"} if has_betas else {}
    columns = {title: _score(f"class_{name}", "class") for title, name in names.items()}
    columns["Support"] = _score("class_support", "class")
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
            _score("confusion", "true_class, predicted_class"),
            "true_class",
            "predicted_class",
        ),
        graph(
            "Recall by class",
            "The ten classes that are found least often.",
            "percentunit",
            {"{{class}}": f"bottomk(10, {_score('class_recall', 'class')})"},
        ),
    ]


def _estimates(headline: dict[str, tuple[str, str]]) -> list[Json]:
    return [
        graph(
            f"{title}, estimated",
            "Expected of the window's predictions, from their probabilities alone. It cannot see "
            "a change in the right answers. Empty unless predictions have `scores`.",
            "percentunit",
            {"estimated": _score(f"estimated_{name}"), "actual": _score(name)},
        )
        for name, (title, _) in headline.items()
    ]


def _probabilities(has_betas: bool) -> list[Json]:
    errors = {
        f"{words}, {{{{window}}}}": _max(f"classifier_estimated_{name}_error{{{_MODEL}}}", "window")
        for name, words in (("accuracy", "accuracy"), ("macro_f1", "macro-F1"))
    }
    ranking = {"ROC AUC": _score("roc_auc"), "average precision": _score("average_precision")}
    losses = {
        "log loss": _score("log_loss"),
        "Brier score": _score("brier_score"),
        "calibration error": _score("calibration_error"),
    }
    panels = [
        graph(
            "Error of the estimates",
            "How far off they are for each window's labelled pairs. When it is high, ignore them.",
            "percentunit",
            errors,
        ),
        graph("Ranking", "How well the probabilities order the cases.", "percentunit", ranking),
        graph("Losses", "How good the probabilities are. Lower is better.", "none", losses),
    ]
    best = graph(
        "Best threshold",
        "Where the positive class of a binary task would have had its highest F-beta.",
        "none",
        {"threshold": _score("best_threshold"), "F$beta": _score("best_threshold_fbeta")},
    )
    return [*panels, best] if has_betas else panels


def _slices_and_versions(headline: dict[str, tuple[str, str]]) -> list[Json]:
    titles = {name: title.replace("$", "-") for name, (title, _) in headline.items()}
    by = "slice, slice_value"
    slices = {title: _score(f"slice_{name}", by) for name, title in titles.items()}
    slices["Pairs"] = _score("slice_pairs", by)
    titles |= {
        "pairs": "Pairs",
        "label_coverage": "Coverage",
        "label_delay_median_seconds": "Delay",
    }
    versions = {title: _score(name, "model_version", _VERSIONS) for name, title in titles.items()}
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
            {"{{model_version}}": _score("macro_f1", "model_version", _VERSIONS)},
        ),
    ]


def _labels_and_drift() -> list[Json]:
    delays = {name: _score(f"label_delay_{name}_seconds") for name in ("median", "p90")}
    return [
        graph("Label coverage", _COVERAGE, "percentunit", {"coverage": _score("label_coverage")}),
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
