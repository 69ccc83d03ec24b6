"""The dashboard's sections on scores: overall, by class, by slice and by version."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from monitor.config.task import TaskConfig
from monitor.config.values import shortest
from monitor.findings.finding import SUBJECT_LABELS
from monitor.outputs.generate import grafana
from monitor.outputs.generate.grafana import Json, Line, graph, label_table, stat, table
from monitor.outputs.generate.queries import (
    MODEL,
    TASK,
    VERSIONS,
    gauge,
    health,
    highest,
    matcher,
    now,
    score_of,
    title_of,
)
from monitor.scores.scores import (
    BY_AMOUNT,
    Headline,
    OfProbabilities,
    PerClass,
    Secondary,
    declared,
)

DELAY = "Time from a prediction to its first label, over the window's pairs."
_FOR_TAGS = {
    "accuracy": " For tags, it is the share of exact matches.",
    "balanced_accuracy": " For tags, the recall of each tag's absence counts too.",
}
_JUDGED = "An alert needs the whole 95 % interval under the objective, in the alerts' window."
_SEGMENT = "slice, slice_value"


class WindowShare(NamedTuple):
    gauge: str
    title: str
    description: str


def window_shares(tasks: Mapping[str, TaskConfig]) -> list[WindowShare]:
    """Those that stand wherever a model version's scores do. Every task has the first two."""
    coverage = (
        "The share of the window's predictions that have a label, stated or implied. Unless labels "
        "are an audit, low means biased scores."
    )
    implied = "The share of the pairs that have no label of their own, but the implied one."
    shares = [
        WindowShare("label_coverage", "Label coverage", coverage),
        WindowShare("implied_share", "Implied labels", implied),
    ]
    if any(task.predictions.exclude for task in tasks.values()):
        text = "Excluded predictions are in no score."
        shares.append(WindowShare("excluded_share", "Excluded predictions", text))
    if any(task.counts_invalid for task in tasks.values()):
        text = "Invalid answers are no class, and count as mistakes."
        shares.append(WindowShare("invalid_share", "Invalid answers", text))
    return shares


class ScorePanels:
    """Each public method gives the lines of one section."""

    def __init__(self, tasks: Mapping[str, TaskConfig]) -> None:
        self.has_betas = any(task.betas for task in tasks.values())
        self._tasks = tasks
        self._has_tags = any(task.is_multilabel for task in tasks.values())
        self._are_all_tags = all(task.is_multilabel for task in tasks.values())
        self._headline = [own for own in declared(Headline) if self.has_betas or not own.takes_beta]

    def scores(self) -> Iterator[Line]:
        text = "Healthy needs recent evidence, and no critical or warning finding."
        state = label_table("State", text, now("state", "model_version, state", VERSIONS))
        found = f'classifier_finding{{{MODEL}}} or classifier_finding{{{TASK}, model=""}}'
        text = "Of this version and of its task. The monitor's status page explains each."
        by = ", ".join(["severity", "code", *SUBJECT_LABELS])
        yield 5, [state, label_table("Findings", text, highest(found, by))]
        panels = [stat(title_of(own), self._hint(own), score_of(own)) for own in self._headline]
        text = "If not, the scores are behind."
        yield 4, [*panels, stat("Caught up", text, health("caught_up"), "bool_yes_no")]
        text = "Predictions with their label, in the window. The number is never weighted."
        panels = [stat(s.title, s.description, gauge(s.gauge)) for s in window_shares(self._tasks)]
        delay = stat("Median label delay", DELAY, gauge("label_delay_median_seconds"), "s")
        yield 3, [stat("Pairs", text, gauge("pairs"), "short"), *panels, delay]
        yield 8, map(self._band, self._headline)
        panels = [
            graph(title_of(s), f"{s.help}. Only multi-label tasks have it.", {s.title: score_of(s)})
            for s in declared(Secondary)
            if s.for_tags and self._has_tags
        ]
        if any(task.top_k for task in self._tasks.values()):
            text = (
                "The share of pairs whose label is among the k likeliest classes, for tasks with "
                "`top_k`."
            )
            panels.append(
                graph("Top-k accuracy", text, {"top {{k}}": gauge("top_k_accuracy", "k")})
            )
        yield 7, panels

    def _hint(self, score: Headline) -> str:
        return score.hint + (_FOR_TAGS.get(score.name, "") if self._has_tags else "")

    def _objective(self, of_task: Callable[[TaskConfig], float | None]) -> dict[str, str]:
        """Each task's objective, as a line that exists only while that task is chosen."""
        lines = [
            f"(vector({shortest(value)}) and on () classifier_monitor_caught_up"
            f"{{{TASK}, {matcher('task', name)}}})"
            for name, task in self._tasks.items()
            if (value := of_task(task)) is not None
        ]
        return {"objective": " or ".join(lines)} if lines else {}

    def _band(self, score: Headline) -> Json:
        queries = {"score": score_of(score)}
        for end in "lower", "upper", "usual lower", "usual upper":
            queries[end] = score_of(score, "{}_" + end.replace(" ", "_"))
        queries |= self._objective(lambda task: task.alerts.objectives.get(score.name))
        description = (
            f"{self._hint(score)} The blue band is the 95 % interval. The grey one is the usual "
            "range, which this window's score keeps to 95 % of the time."
        )
        return grafana.banded_graph(title_of(score), description, queries)

    def classes(self) -> Iterator[Line]:
        yield 8, map(self._class_objectives, declared(PerClass))
        columns = {
            title_of(score, "-beta"): score_of(score, "class_{}", "class")
            for score in declared(PerClass)
            if self.has_betas or not score.takes_beta
        }
        columns["Support"] = gauge("class_support", "class")
        columns["Drifting"] = now("class_drift_active", "class")
        text = "Precision is blank for a class that is never predicted. Support is never weighted."
        recall = _lowest(gauge("class_recall", "class"))
        panels = [
            table("Per class", text, columns, {"Support": "short", "Drifting": "bool_yes_no"}),
            *([] if self._are_all_tags else [_matrix("Confusion matrix", "confusion", "pairs")]),
            graph("Recall by class", "The ten classes that are found least often.", recall),
        ]
        yield 9, panels
        with_amounts = [task for task in self._tasks.values() if task.predictions.value]
        text = "Each pair counts as much as its `predictions.value`. The ten lowest classes."
        panels = [
            graph(f"{s.heading} by amount", text, _lowest(score_of(s, "class_value_{}", "class")))
            for s in declared(PerClass)
            if s.name in BY_AMOUNT and with_amounts
        ]
        if not all(task.is_multilabel for task in with_amounts):
            panels.append(
                _matrix("Confusion matrix by amount", "confusion_value", "sums of amounts")
            )
        yield 8, panels

    def _class_objectives(self, score: PerClass) -> Json | None:
        scopes = {
            f"{MODEL}, {matcher('task', task_name)}, {matcher('class', name)}": objective
            for task_name, task in self._tasks.items()
            for name, objectives in task.alerts.class_objectives.items()
            for wanted, objective in objectives.items()
            if wanted == score.name
        }
        queries = {
            "{{class}}" + legend: " or ".join(score_of(score, name, "class", own) for own in scopes)
            for legend, name in (("", "class_{}"), (", upper", "class_{}_upper"))
        }
        queries["{{class}}, objective"] = " or ".join(
            f"{gauge('class_support', 'class', scope)} * 0 + {shortest(objective)}"
            for scope, objective in scopes.items()
        )
        title, text = (
            f"Class objectives: {score.title}",
            f"Upper is the top of the interval. {_JUDGED}",
        )
        return grafana.graph_with_objectives(title, text, queries) if scopes else None

    def probabilities(self) -> Iterator[Line]:
        if self._are_all_tags:
            return
        text = (
            "Expected of the window's predictions, from their probabilities alone. It cannot see "
            "a change in the right answers. Empty unless predictions have `scores`."
        )
        panels = []
        for score in filter(lambda own: own.estimate, self._headline):
            queries = {"estimated": score_of(score, "estimated_{}"), "actual": score_of(score)}
            panels.append(graph(f"{title_of(score)}, estimated", text, queries))
        yield 8, panels
        errors = {
            "accuracy, {{window}}": now("estimated_accuracy_error", "window"),
            "macro-F1, {{window}}": now("estimated_macro_f1_error", "window"),
        }
        lines: dict[str, dict[str, str]] = {"ranking": {}, "losses": {}}
        for own in declared(OfProbabilities):
            if self.has_betas or not own.takes_beta:
                lines[own.panel][own.title + ("$beta" if own.takes_beta else "")] = score_of(own)
        text = (
            "How far off they are for each window's labelled pairs. When it is high, ignore them."
        )
        panels = [
            graph("Error of the estimates", text, errors),
            graph("Ranking", "How well the probabilities order the cases.", lines["ranking"]),
            graph(
                "Losses",
                "How good the probabilities are. Lower is better.",
                lines["losses"],
                "none",
            ),
        ]
        best = {
            "threshold": gauge("best_threshold", takes_beta=True),
            "F$beta": gauge("best_threshold_fbeta", takes_beta=True),
        }
        text = "Where the positive class of a binary task would have had its highest F-beta."
        yield 7, [*panels, graph("Best threshold", text, best, "none") if self.has_betas else None]

    def slices_and_versions(self) -> Iterator[Line]:
        columns = {
            "Accuracy before": now("slice_drift_baseline_accuracy", _SEGMENT),
            "Accuracy since": now("slice_drift_recent_accuracy", _SEGMENT),
            "Since": f"{now('slice_drift_start_timestamp_seconds', _SEGMENT)} * 1000",
        }
        text = "Segments that have fallen more than the rest. Empty while there is none."
        yield 5, [table("Segments in alarm", text, columns, {"Since": "dateTimeFromNow"})]
        yield 8, map(self._slice_objective, self._headline)
        titles, by = {title_of(score, "-beta"): score for score in self._headline}, "model_version"
        slices = {title: score_of(score, "slice_{}", _SEGMENT) for title, score in titles.items()}
        slices["Pairs"] = gauge("slice_pairs", _SEGMENT)
        versions = {
            **{title: score_of(score, by=by, scope=VERSIONS) for title, score in titles.items()},
            "Pairs": gauge("pairs", by, VERSIONS),
            **{own.title: gauge(own.gauge, by, VERSIONS) for own in window_shares(self._tasks)},
            "Delay": gauge("label_delay_median_seconds", by, VERSIONS),
        }
        text = "Every version of the model. They compare fairly only if they get like traffic."
        by_version = {"{{model_version}}": gauge("macro_f1", by, VERSIONS)}
        panels = [
            table("Slices", "Empty unless the task has `slices`.", slices, {"Pairs": "short"}),
            table("Versions", text, versions, {"Pairs": "short", "Delay": "s"}),
            graph("Macro-F1 by version", "Every version of the model.", by_version),
        ]
        yield 8, panels

    def _slice_objective(self, score: Headline) -> Json | None:
        if not (line := self._objective(lambda task: task.alerts.slice_objectives.get(score.name))):
            return None
        each = score_of(score, "slice_{}", _SEGMENT)
        likeliest = f"bottomk(5, {score_of(score, 'slice_{}_upper', _SEGMENT)})"
        queries = {
            "{{slice}} = {{slice_value}}": f"{each} and {likeliest}",
            "{{slice}} = {{slice_value}}, upper": likeliest,
        }
        return grafana.graph_with_objectives(
            f"Slice objective: {score.title}{'$beta' if score.takes_beta else ''}",
            f"The five slices whose interval has the lowest top, which is upper. {_JUDGED}",
            queries | line,
        )

    def costs_and_gaps(self) -> Iterator[Line]:
        tasks, cost, threshold, gaps = self._tasks.values(), None, None, None
        ends = {"cost": "", "lower": "_lower", "upper": "_upper"}
        lines = {legend: gauge(f"cost_per_case{end}") for legend, end in ends.items()}
        if any(task.costs and task.positive_class and not task.is_multilabel for task in tasks):
            lines["at the cheapest threshold"] = gauge("cheapest_threshold_cost")
            text = (
                "Empty without probabilities, or while none is advised. The status page says why."
            )
            threshold = graph(
                "Cheapest threshold", text, {"threshold": gauge("cheapest_threshold")}, "none"
            )
        if any(task.costs for task in tasks):
            cost = graph("Cost per case", "With its 95 % interval.", lines, "none")
        if any(task.fairness for task in tasks):
            ends = {"Gap": "", "At least": "_lower", "At most": "_upper"}
            columns = {
                name: gauge(f"slice_gap{end}", "slice, measure") for name, end in ends.items()
            }
            text = "The highest rate less the lowest. It may be chance unless it is surely above 0."
            gaps = table("Gaps between slice values", text, columns)
        yield 8, [cost, threshold, gaps]

    def comparisons(self) -> Iterator[Line]:
        text = (
            "A version is better once its lower bound is above 0, and worse once its upper bound "
            "is below. Empty unless the task has `compare`."
        )
        panels, form, by = [], "comparison_{}_difference", "model_version"
        for score in self._headline:
            queries = {
                "{{model_version}}" + legend: score_of(score, form + end, by, VERSIONS)
                for legend, end in (("", ""), (", lower", "_lower"), (", upper", "_upper"))
            }
            panels.append(graph(f"{title_of(score)}, minus the baseline's", text, queries))
        yield 8, panels
        names = {"Shared ids": "pairs", "Skipped": "missing_share", "Paired": "paired"}
        by = "model_version, baseline_version"
        basis = table(
            "What the comparison rests on",
            "A shadow that skips many of the baseline's ids may be skipping its mistakes. A canary "
            "is not paired: it is judged on its own ids.",
            {title: gauge(f"comparison_{name}", by, VERSIONS) for title, name in names.items()},
            {"Shared ids": "short", "Paired": "bool_yes_no"},
        )
        yield 5, [basis]


def _lowest(of_classes: str) -> dict[str, str]:
    return {"{{class}}": f"bottomk(10, {of_classes})"}


def _matrix(title: str, name: str, cells: str) -> Json:
    text = (
        f"Rows are true classes and columns predicted ones. Cells are {cells}, weighted if the "
        "task is. Empty above export.confusion_classes, and for a multi-label task."
    )
    rows, columns = "true_class", "predicted_class"
    return grafana.matrix(title, text, gauge(name, f"{rows}, {columns}"), rows, columns)
