"""The series of one task's `classifier_*` gauges, within its export caps."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, product

from monitor.engine.confusion import Confusion
from monitor.engine.events import INVALID, OTHER, SECOND, split_model
from monitor.engine.windows import ALL
from monitor.findings import inputs, segments, verdicts
from monitor.findings.families import Labels
from monitor.findings.finding import SUBJECT_LABELS, Finding
from monitor.findings.release import GAUGE_VALUES, release_of
from monitor.findings.view import TaskView
from monitor.outputs import gauges
from monitor.outputs.bounds import paced
from monitor.outputs.gauges import Values, named
from monitor.outputs.recurring import Recurring
from monitor.outputs.report import judge
from monitor.scores import scores
from monitor.scores.scores import Score
from monitor.scores.summary import Summary

CAPS = ("models", "classes", "slice_values", "series", "one_off")

Row = tuple[Labels, Values]  # gauges that have the same labels
Point = tuple[str, Labels, float]  # a series, by its name without the prefix, and its value


def points(rows: Iterable[Row], shared: Mapping[str, str] = {}) -> list[Point]:
    """A value of None has no series."""
    found = []
    for own, values in paced(rows):
        labels = {**shared, **own}
        for name, value in values.items():
            if isinstance(value, dict):
                found += [(name, labels | {"beta": beta}, each) for beta, each in value.items()]
            else:
                found.append((name, labels, value))
    return [point for point in found if point[2] is not None]


def _version_labels(task: TaskView, model: str) -> Labels:
    return dict(
        zip(("task", "model", "model_version"), (task.name, *split_model(model)), strict=True)
    )


def score_points(task: TaskView, hidden: Counter[str]) -> list[Point]:
    """Adds to `hidden` what each cap kept back.

    No cap hides a score that has an objective. Under the series cap, details go
    first: slices, then confusion cells, then classes.
    """
    caps, recurring = task.config.export, task.shared(Recurring)
    sections = [_Section(task, model, recurring, hidden) for model in recurring.models]
    sections, further = sections[: caps.models], sections[caps.models :]
    hidden["models"] += len(further)
    hidden["one_off"] += len(task.models) - len(recurring.models)
    found = []
    for section in sections:
        rows = chain(section.overall(), section.probabilities(), section.further(), section.drift())
        found += points(rows, section.labels)
    for section in further:
        found += points(section.for_objectives(), section.labels)
    for part, cap in (
        (_Section.per_class, caps.classes),
        (_Section.confusion, caps.confusion_classes),
    ):
        for section in sections:
            own = points(part(section, cap), section.labels)
            if (size := len(own)) > caps.series - len(found):
                own = points(part(section, None), section.labels)
                hidden["series"] += size - len(own)
            found += own
    for section in sections:
        found += points(section.slices(caps.series - len(found)), section.labels)
    return found


def finding_rows(task: TaskView) -> Iterator[Row]:
    """Findings, states and release verdicts. No export cap applies to these."""
    judgement, recurring = judge(task), task.shared(Recurring)
    versions = {model: judgement.of_version(model) for model in recurring.models}
    told = set()  # of findings that differ only in what is no label, the first stands for all
    for finding in chain(judgement.of_task, *(own.findings for own in versions.values())):
        labels = _finding_labels(task, finding, recurring)
        if (key := tuple(labels.items())) not in told:
            told.add(key)
            since = finding.since and finding.since / SECOND
            yield labels, {"finding": 1, "finding_start_timestamp_seconds": since}
            for name, figure in finding.figures.items():
                yield labels | {"figure": name}, {"finding_figure": figure}
    for model, own in versions.items():
        yield (labels := _version_labels(task, model)) | {"state": own.state}, {"state": 1}
        for window in task.windows:
            release = release_of(task, model, window)
            for score, verdict in release.verdicts.items() if release else ():
                which = {"window": window, "score": score}
                yield labels | which, {"release_verdict": GAUGE_VALUES[verdict]}


def _finding_labels(task: TaskView, finding: Finding, recurring: Recurring) -> Labels:
    labels = {"task": task.name, "code": finding.code, "severity": finding.severity}
    if finding.model is not None:
        labels |= _version_labels(task, finding.model)
    labels |= {key: finding.labels[key] for key in SUBJECT_LABELS if key in finding.labels}
    if "class" in labels:
        labels["class"] = recurring.class_label(labels["class"])
    if "slice_value" in labels:
        labels["slice_value"] = recurring.slice_label(labels["slice"], labels["slice_value"])
    return labels


class _Section:
    """The rows of one model version. A cap of None leaves only what objectives are about."""

    def __init__(
        self, task: TaskView, model: str, recurring: Recurring, hidden: Counter[str]
    ) -> None:
        self.labels = _version_labels(task, model)
        self._recurring = recurring
        self._task = task
        self._config = task.config
        self._model = model
        self._hidden = hidden
        self._all_classes = task.classes(model)
        self._classes = [name for name in self._all_classes if name in recurring.classes]
        self._windows = {window: summaries[model] for window, summaries in task.windows.items()}
        self._has_invalid = task.config.counts_invalid or self._windows[ALL].confusion.invalid > 0

    def for_objectives(self) -> Iterator[Row]:
        """All the scores that are exported of a version beyond `export.models`."""
        window = self._config.alert_window
        estimates = self.probabilities(window) if self._config.alerts.objectives else ()
        rows = chain(self.overall(window), self.per_class(None), self.slices(None), estimates)
        return (row for row in rows if row[0].get("window") == window)

    def overall(self, only: str | None = None) -> Iterator[Row]:
        for window in (own for own in self._task.snapshot.windows if only in (None, own.name)):
            values = gauges.window_values(self._task, self._model, window.name)
            if not self._config.predictions.exclude:
                del values["excluded_share"]
            if not self._has_invalid:
                del values["invalid_share"]
            yield {"window": window.name}, values | {"window_complete": window.complete}
            for k in self._config.top_k:
                accuracy = self._windows[window.name].top_k_accuracy(k)
                yield {"window": window.name, "k": str(k)}, {"top_k_accuracy": accuracy}

    def probabilities(self, only: str | None = None) -> Iterator[Row]:
        if assessment := self._task.assessment(self._model, only):
            yield {}, {"calibration_pairs": assessment.calibration_pairs}
            for window, own in assessment.windows.items():
                yield {"window": window}, gauges.probability_values(own)

    def further(self) -> Iterator[Row]:
        """What only some tasks have: comparisons, costs, gaps and projections."""
        task, model = self._task, self._model
        for window in self._windows:
            labels = {"window": window}
            yield (
                labels | {"baseline_version": task.config.compare.baseline or ""},
                self._against(window),
            )
            yield labels, gauges.cost_values(task, model, window)
            for name, gaps in task.gaps(model, window).items():
                for gap in gaps:
                    lower, upper = gap.bounds
                    own = {
                        "slice_gap": gap.value,
                        "slice_gap_lower": lower,
                        "slice_gap_upper": upper,
                    }
                    yield labels | {"slice": name, "measure": gap.measure}, own
        for window in (own.name for own in task.timed_windows):
            yield {"window": window}, {"label_completeness": task.completeness(model, window)}
            if found := task.projection(model, window):
                yield {"window": window}, named(found.scores, "projected_{}")
                for name, row in found.classes.items():
                    if name in self._recurring.classes:
                        yield {"window": window, "class": name}, named(row, "projected_class_{}")

    def _against(self, window: str) -> Values:
        if not (found := self._task.comparison(self._model, window)):
            return {}
        differences = [each.score for each in found.differences]
        signs = (
            Score(*own[:2], verdicts.SIGNS[verdicts.standing(self._task, found, own)[0]])
            for own in differences
        )
        return {
            **named(differences, "comparison_{}_difference"),
            **named(signs, "comparison_{}_verdict"),
            "comparison_pairs": found.pairs,
            "comparison_missing_share": found.skips.share,
            "comparison_paired": found.is_paired,
        }

    def per_class(self, cap: int | None) -> Iterator[Row]:
        config, largest = self._config, []
        objectives = config.alerts.class_objectives
        if cap is not None:
            least = len({*objectives, config.positive_class} if objectives else ())
            largest = self._classes[: max(cap, least)]
            self._hidden["classes"] += len({*self._classes} - {*largest, *objectives})
            self._hidden["one_off"] += len(self._all_classes) - len(self._classes)
        judged = dict.fromkeys([*largest, *objectives])
        for window, summary in self._windows.items():
            matrix = summary.confusion
            for name in judged if window == config.alert_window else largest:
                row = scores.class_scores(matrix, name, config.betas)
                values: Values = {"class_support": matrix.support[name]}
                if name in objectives:
                    row += scores.bounded_class_scores(matrix, name, ())
                    values["class_predicted_pairs"] = matrix.predicted_pairs[name]
                if config.predictions.value:
                    values |= named(
                        gauges.scores_by_amount(summary.amounts, name), "class_value_{}"
                    )
                yield {"window": window, "class": name}, named(row, "class_{}") | values

    def confusion(self, cap: int | None) -> Iterator[Row]:
        if cap is not None and len(self._classes) <= cap and not self._config.is_multilabel:
            for window, summary in self._windows.items():
                yield from self._cells(window, "confusion", summary.plain)
                if self._config.predictions.value:
                    yield from self._cells(window, "confusion_value", summary.amounts.plain)

    def _cells(self, window: str, name: str, matrix: Confusion) -> Iterator[Row]:
        """One-off names are added up as OTHER, so that no pair is missing."""
        truths = [*self._classes]
        if len(truths) < len(self._all_classes):
            truths.append(OTHER)
        columns = [*truths, INVALID] if self._has_invalid else truths
        weights = dict.fromkeys(product(truths, columns), 0.0)
        label = self._recurring.class_label
        for (truth, predicted), weight in matrix.weights.items():
            cell = label(truth), label(predicted)
            weights[cell] = weights.get(cell, 0) + weight
        for (truth, predicted), weight in weights.items():
            yield (
                {"window": window, "true_class": truth, "predicted_class": predicted},
                {name: weight},
            )

    def slices(self, room: int | None) -> Iterator[Row]:
        """Scoring values is much work, so their series are counted first, against the `room`."""
        config, hidden = self._config, Counter[str]() if room is None else self._hidden
        objectives = config.alerts.slice_objectives
        of_value = 1 + sum(
            len(own.betas(config.betas)) * (3 if own.name in objectives else 1)
            for own in scores.declared(scores.Headline)
        )
        paths = {name: path.text for name, path in config.slices.items()}
        one_offs = {n: self._recurring.one_off_values(self._model, paths[n]) for n in paths}
        largest = {
            (name, window): self._largest_values(summary, path) - one_offs[name]
            for (name, path), (window, summary) in product(paths.items(), self._windows.items())
        }
        has_room = room is not None and of_value * sum(map(len, largest.values())) <= room
        for name, path in paths.items():
            left_out = 0
            for window, summary in self._windows.items():
                large = largest[name, window]
                shown = dict(self._slice_values(summary, path, window, large if has_room else ()))
                hidden["series"] += of_value * len(large - shown.keys())
                small = summary.slice_pairs(path).keys() - large - one_offs[name]
                left_out = max(left_out, len(small - shown.keys()))
                for value, values in shown.items():
                    yield {"window": window, "slice": name, "slice_value": value}, values
            hidden.update(one_off=len(one_offs[name]), slice_values=left_out)

    def _largest_values(self, summary: Summary, path: str) -> set[str]:
        by_size = sorted((-pairs, value) for value, pairs in summary.slice_pairs(path).items())
        return {value for _, value in by_size[: self._config.export.slice_values]}

    def _slice_values(
        self, summary: Summary, path: str, window: str, large: Collection[str]
    ) -> Iterator[tuple[str, Values]]:
        """The large ones, and any other that is under an objective."""
        betas, limits = self._config.betas, self._config.alerts
        objectives = limits.slice_objectives
        is_judged = bool(objectives) and window == self._config.alert_window
        most = self._config.export.slice_values if large else 0
        for value, matrix in paced(summary.each_value(path, None if is_judged else most)):
            bounded = scores.bounded_headline_scores(matrix, betas) if objectives else []
            bounded = [score for score in bounded if score.name in objectives]
            is_under = any(score.is_under(objectives[score.name]) for score in bounded)
            if value in large or (is_judged and is_under and matrix.pairs >= limits.min_pairs):
                row = *scores.headline_scores(matrix, betas), *bounded
                yield value, named(row, "slice_{}") | {"slice_pairs": matrix.pairs}

    def drift(self) -> Iterator[Row]:
        task, model, label = self._task, self._model, self._recurring.class_label
        status = task.snapshot.drift[model].status
        for kind, own in status.kinds.items():
            yield (
                {"kind": kind},
                {"drift_active": own.active, "drift_learning": own.state == "learning"},
            )
        for name in self._classes[: task.config.export.classes]:
            yield {"class": name}, {"class_drift_active": name in status.class_alarms}
        # Values that hold a plus sign can give two segments the same labels.
        alarms = {tuple(s.labels.items()): c for s, c in reversed(segments.alarms(task, model))}
        for labels, change in sorted(alarms.items()):
            values = {
                "slice_drift_active": 1,
                "slice_drift_start_timestamp_seconds": change.began_us / SECOND,
                "slice_drift_baseline_accuracy": change.baseline_rate,
                "slice_drift_recent_accuracy": change.recent_rate,
            }
            yield dict(labels), values
            if (truth := change.class_name) and (predicted := change.mistaken_for):
                mistake = {"true_class": label(truth), "predicted_class": label(predicted)}
                yield dict(labels) | mistake, {"slice_drift_mistake_info": 1}
        if shift := segments.shift(task, model):
            segment, moved = shift
            yield segment.labels, {"slice_shift_baseline_share": moved.baseline_share}
            yield segment.labels, {"slice_shift_recent_share": moved.recent_share}
        for name, watched, changes in inputs.by_importance(task, model):
            yield (
                {"input": name},
                {"input_missing_share": watched.now.missing if watched.now else None},
            )
            for change in changes:
                yield {"input": name, "reason": str(change.reason)}, {"input_alarm": 1}
