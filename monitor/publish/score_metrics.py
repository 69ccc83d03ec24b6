"""The `classifier_*` gauges of one task, within its export caps."""

from collections import Counter
from collections.abc import Iterator

from monitor.config.values import shortest
from monitor.core.events import split_model
from monitor.core.summary import (
    Score,
    Summary,
    bounded_headline_scores,
    class_scores,
    headline_scores,
    other_scores,
)
from monitor.publish import probability_metrics
from monitor.publish.view import TaskView

Labels = dict[str, str]
Sample = tuple[str, Labels, float | None]  # a value of None is left out

_HEADLINE_HELP = {
    "accuracy": "Share of pairs whose prediction equals the label",
    "balanced_accuracy": "Mean recall of the classes that are true",
    "macro_f1": "Mean F1 of the classes that are true or predicted",
    "macro_fbeta": "Mean F-beta of the classes that are true or predicted",
}
HELP = {
    **_HEADLINE_HELP,
    **{
        f"{name}_{end}": f"The {end} end of the 95 % interval of classifier_{name}"
        for name in _HEADLINE_HELP
        for end in ("lower", "upper")
    },
    "weighted_f1": "Mean F1 of the classes, weighted by support",
    "weighted_fbeta": "Mean F-beta of the classes, weighted by support",
    "mcc": "Matthews correlation coefficient",
    "cohen_kappa": "Cohen's kappa",
    "pairs": "Predictions with their label",
    "predictions": "Predictions made in the window, labelled or not",
    "label_coverage": "Share of the predictions made in the window that have a label",
    "label_delay_median_seconds": "Median time from prediction to first label",
    "label_delay_p90_seconds": "Time from prediction to first label that 90 % of pairs are within",
    "window_complete": "1 once counting has run for the whole length of the window",
    "class_precision": "Share of the pairs predicted as the class that are of it",
    "class_recall": "Share of the pairs of the class that were predicted as it",
    "class_f1": "F1 of the class",
    "class_fbeta": "F-beta of the class",
    "class_support": "Pairs whose label is the class",
    "confusion": "Pairs with this true and this predicted class",
    **{f"slice_{name}": f"{text}, in one slice" for name, text in _HEADLINE_HELP.items()},
    "slice_pairs": "Pairs in one slice",
    "drift_active": "1 while the detector of this kind of change is in alarm",
    "drift_learning": "1 while that detector is learning its baseline, and cannot alarm",
    "class_drift_active": "1 while the recall of the class is in alarm",
    **probability_metrics.HELP,
}
CAPS = ("models", "classes", "slice_values", "series")


def score_samples(task: TaskView, hidden: Counter[str]) -> Iterator[Sample]:
    """Yield the samples, and add to `hidden` what each cap kept back.

    Under the series cap, details go first: slices, then confusion cells, then classes. A group
    is exported whole or not at all, and the overall scores always are.
    """
    caps = task.config.export
    hidden["models"] += len(task.models[caps.models :])
    room = caps.series
    sections = [_Section(task, model, hidden) for model in task.models[: caps.models]]
    for part in (_Section.overall, _Section.per_class, _Section.confusion, _Section.slices):
        for section in sections:
            samples = [sample for sample in part(section) if sample[2] is not None]
            if len(samples) <= room or part is _Section.overall:
                room -= len(samples)
                yield from samples
            else:
                hidden["series"] += len(samples)


class _Section:
    """The samples of one model version."""

    def __init__(self, task: TaskView, model: str, hidden: Counter[str]) -> None:
        self._task = task
        self._model = model
        self._hidden = hidden
        self._betas = task.config.betas
        self._classes = task.classes(model)
        name, version = split_model(model)
        self._labels = {"task": task.name, "model": name, "model_version": version}

    def overall(self) -> Iterator[Sample]:
        complete = {window.name: window.complete for window in self._task.snapshot.windows}
        for labels, summary in self._windows():
            confusion = summary.confusion
            yield from _scores("", labels, bounded_headline_scores(confusion, self._betas))
            yield from _scores("", labels, other_scores(confusion, self._betas))
            yield "pairs", labels, confusion.pairs
            yield "predictions", labels, summary.predictions
            yield "label_coverage", labels, summary.coverage
            yield "label_delay_median_seconds", labels, summary.delay_s(0.5)
            yield "label_delay_p90_seconds", labels, summary.delay_s(0.9)
            yield "window_complete", labels, complete[labels["window"]]
        assessment = self._task.assessment(self._model)
        yield from probability_metrics.probability_samples(assessment, self._labels)
        status = self._task.snapshot.drift[self._model].status
        for kind, detector in status.kinds.items():
            own = {**self._labels, "kind": kind}
            yield "drift_active", own, detector.active
            yield "drift_learning", own, detector.state == "learning"
        # A class in alarm is named even if it is too small to be exported otherwise.
        cap = self._task.config.export.classes
        for name in dict.fromkeys([*self._classes[:cap], *list(status.class_alarms)[:cap]]):
            yield "class_drift_active", {**self._labels, "class": name}, name in status.class_alarms

    def per_class(self) -> Iterator[Sample]:
        cap = self._task.config.export.classes
        self._hidden["classes"] += len(self._classes[cap:])
        for labels, summary in self._windows():
            for name in self._classes[:cap]:
                own = {**labels, "class": name}
                yield from _scores(
                    "class_", own, class_scores(summary.confusion, name, self._betas)
                )
                yield "class_support", own, summary.confusion.support[name]

    def confusion(self) -> Iterator[Sample]:
        if len(self._classes) > self._task.config.export.confusion_classes:
            return
        for labels, summary in self._windows():
            for truth in self._classes:
                for predicted in self._classes:
                    own = {**labels, "true_class": truth, "predicted_class": predicted}
                    yield "confusion", own, summary.cells.get((truth, predicted), 0)

    def slices(self) -> Iterator[Sample]:
        cap = self._task.config.export.slice_values
        for name, path in self._task.config.slices.items():
            most_hidden = 0
            for labels, summary in self._windows():
                values = list(summary.slices(path.text).items())
                most_hidden = max(most_hidden, len(values) - cap)
                for value, confusion in values[:cap]:
                    own = {**labels, "slice": name, "slice_value": value}
                    yield from _scores("slice_", own, headline_scores(confusion, self._betas))
                    yield "slice_pairs", own, confusion.pairs
            self._hidden["slice_values"] += most_hidden

    def _windows(self) -> Iterator[tuple[Labels, Summary]]:
        for name, summaries in self._task.windows.items():
            yield {**self._labels, "window": name}, summaries[self._model]


def _scores(prefix: str, labels: Labels, scores: list[Score]) -> Iterator[Sample]:
    for score in scores:
        own = labels if score.beta is None else {**labels, "beta": shortest(score.beta)}
        yield prefix + score.name, own, score.value
        if score.bounds:
            yield f"{score.name}_lower", own, score.bounds[0]
            yield f"{score.name}_upper", own, score.bounds[1]
