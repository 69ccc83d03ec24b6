"""The `classifier_*` gauges of one task, within its export caps."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, product

from monitor.engine.confusion import Confusion
from monitor.engine.events import INVALID, OTHER
from monitor.engine.windows import ALL
from monitor.findings import verdicts
from monitor.findings.families import Family, Labels, Sample
from monitor.findings.view import TaskView
from monitor.outputs.bounds import paced
from monitor.outputs.costs import cost_families
from monitor.outputs.finding_metrics import input_families, segment_families, version_labels
from monitor.outputs.gaps import gap_families
from monitor.outputs.late_labels import correction_families, projection_families
from monitor.outputs.probability_metrics import probability_families
from monitor.outputs.recurring import Recurring
from monitor.outputs.score_families import interval_families, value_families
from monitor.scores import scores
from monitor.scores.comparison import Comparison
from monitor.scores.scores import Headline, PerClass, Score, Secondary
from monitor.scores.summary import Summary

CAPS = ("models", "classes", "slice_values", "series", "one_off")


def score_families(task: TaskView, hidden: Counter[str]) -> Iterator[Family]:
    """Yield the families, and add to `hidden` what each cap kept back.

    No cap hides a score that has an objective. Under the series cap, details go
    first: slices, then confusion cells, then classes.
    """
    caps, recurring = task.config.export, Recurring(task)
    sections = [_Section(task, model, recurring, hidden) for model in recurring.models]
    sections, further = sections[: caps.models], sections[caps.models :]
    hidden["models"] += len(further)
    hidden["one_off"] += len(task.models) - len(recurring.models)
    first = [family for section in paced(sections) for family in section.overall()]
    first += [family for section in sections for family in section.comparison()]
    last = [family for section in sections for family in section.drift(caps.classes)]
    last += [family for section in sections for family in section.probabilities()]
    last += [family for section in sections for family in section.projections()]
    last += [family for section in sections for family in section.costs_and_gaps()]
    last += [family for section in further for family in section.for_objectives()]
    room = caps.series - _series([*first, *last])
    yield from first
    for part, cap in (
        (_Section.per_class, caps.classes),
        (_Section.confusion, caps.confusion_classes),
        (_Section.slices, caps.slice_values),
    ):
        for section in paced(sections):
            families = list(part(section, cap))
            if (size := _series(families)) > room:
                families = list(part(section, None))
                hidden["series"] += size - _series(families)
            room -= _series(families)
            yield from families
    yield from last


def _series(families: Iterable[Family]) -> int:
    return sum(value is not None for family in families for _, value in family.samples)


class _Section:
    """The families of one model version. A cap of None leaves only what objectives are about."""

    def __init__(
        self, task: TaskView, model: str, recurring: Recurring, hidden: Counter[str]
    ) -> None:
        self._recurring = recurring
        self._task = task
        self._model = model
        self._hidden = hidden
        self._betas = task.config.betas
        self._all_classes = task.classes(model)
        self._classes = [name for name in self._all_classes if name in recurring.classes]
        self._labels = version_labels(model)
        self._windows = [
            ({**self._labels, "window": window}, summaries[model])
            for window, summaries in task.windows.items()
        ]

    def for_objectives(self) -> Iterator[Family]:
        """All the scores that are exported of a version beyond `export.models`."""
        window = self._task.config.alert_window
        estimates = self.probabilities(window) if self._task.config.alerts.objectives else ()
        for family in chain(self.overall(), self.per_class(None), self.slices(None), estimates):
            yield family._replace(
                samples=[own for own in family.samples if own[0].get("window") == window]
            )

    def overall(self) -> Iterator[Family]:
        headline = [
            (own, self._task.headline(self._model, own["window"])) for own, _ in self._windows
        ]
        usual = [(own, [s._replace(bounds=s.usual) for s in row]) for own, row in headline]
        yield from value_families(Headline, headline)
        yield from interval_families(scores.declared(Headline), headline)
        yield from interval_families(scores.declared(Headline), usual, ending="_usual")
        yield from value_families(
            Secondary,
            (
                (labels, scores.secondary_scores(summary.confusion, self._betas))
                for labels, summary in self._windows
            ),
        )
        yield self._by_window("pairs", "Predictions with their label", lambda s: s.confusion.pairs)
        yield self._by_window(
            "predictions",
            "Predictions made in the window, labelled or not",
            lambda s: s.predictions,
        )
        yield self._by_window(
            "label_coverage",
            "Share of the predictions made in the window that have a label",
            lambda s: s.coverage,
        )
        yield from self._assumptions()
        yield from correction_families(self._task, self._model, self._labels)
        yield Family(
            "top_k_accuracy",
            "Share of pairs whose label is among the prediction's k likeliest classes",
            [
                ({**labels, "k": str(k)}, summary.top_k_accuracy(k))
                for labels, summary in self._windows
                for k in self._task.config.top_k
            ],
        )
        yield self._by_window(
            "label_delay_median_seconds",
            "Median time from prediction to first label",
            lambda s: s.delay_s(0.5),
        )
        yield self._by_window(
            "label_delay_p90_seconds",
            "Time from prediction to first label that 90 % of pairs are within",
            lambda s: s.delay_s(0.9),
        )
        yield Family(
            "window_complete",
            "1 once counting has run for the whole length of the window",
            [({**self._labels, "window": w.name}, w.complete) for w in self._task.snapshot.windows],
        )

    def comparison(self) -> Iterator[Family]:
        baseline = {"baseline_version": self._task.config.compare.baseline or ""}
        rows = [
            (labels | baseline, found)
            for labels, _ in self._windows
            if (found := self._task.comparison(self._model, labels["window"]))
        ]
        differences = [(own, [each.score for each in found.differences]) for own, found in rows]
        ending, where = "_difference", ": this version's minus the baseline's"
        yield from value_families(Headline, differences, "comparison_", where, ending)
        yield from interval_families(scores.declared(Headline), differences, "comparison_", ending)
        signs = [
            (own, [self._sign(found, each.score) for each in found.differences])
            for own, found in rows
        ]
        where = ": 1 if this version passes against the baseline, -1 if it fails, 0 if undecided"
        yield from value_families(Headline, signs, "comparison_", where, "_verdict")
        yield Family(
            "comparison_pairs",
            "Labelled ids that both this version and the baseline predicted",
            [(own, found.pairs) for own, found in rows],
        )
        yield Family(
            "comparison_missing_share",
            "Of the baseline's labelled ids since this version began, the share that it lacks",
            [(own, found.skips.share) for own, found in rows],
        )
        yield Family(
            "comparison_paired",
            "1 if the differences are on shared ids, 0 if of each version's own pairs",
            [(own, found.is_paired) for own, found in rows],
        )

    def _sign(self, comparison: Comparison, score: Score) -> Score:
        standing, _ = verdicts.standing(self._task, comparison, score)
        return score._replace(value=verdicts.SIGNS[standing])

    def _assumptions(self) -> Iterator[Family]:
        config = self._task.config
        yield self._by_window(
            "implied_share",
            "Share of the pairs whose label is the implied one, for want of any other",
            lambda s: s.implied_share,
        )
        yield self._by_window(
            "excluded_share",
            "Share of the predictions made in the window that are excluded from every score",
            lambda s: s.excluded_share if config.predictions.exclude else None,
        )
        yield self._by_window(
            "invalid_share",
            "Share of the pairs whose prediction is no class, and counts as a mistake",
            lambda s: s.invalid_share if self._has_invalid else None,
        )

    @property
    def _has_invalid(self) -> bool:
        ever = self._task.windows[ALL][self._model].confusion
        return self._task.config.counts_invalid or ever.invalid > 0

    def per_class(self, cap: int | None) -> Iterator[Family]:
        config, largest = self._task.config, []
        objectives = config.alerts.class_objectives
        if cap is not None:
            least = len({*objectives, config.positive_class} if objectives else ())
            largest = self._classes[: max(cap, least)]
        judged = list(dict.fromkeys([*largest, *objectives]))
        if cap is not None:
            self._hidden["classes"] += len({*self._classes} - {*judged})
            self._hidden["one_off"] += len(self._all_classes) - len(self._classes)
        shown = [
            ({**labels, "class": name}, summary, name)
            for labels, summary in self._windows
            for name in (judged if labels["window"] == config.alert_window else largest)
        ]
        rows = [(own, summary.confusion, name) for own, summary, name in shown]
        yield from value_families(
            PerClass,
            ((own, scores.class_scores(matrix, name, self._betas)) for own, matrix, name in rows),
            prefix="class_",
        )
        yield Family(
            "class_support",
            "Pairs whose label is the class",
            [(own, matrix.support[name]) for own, matrix, name in rows],
        )
        yield Family(
            "class_predicted_pairs",
            "Pairs whose prediction is the class",
            [
                (own, matrix.predicted_pairs[name])
                for own, matrix, name in rows
                if name in objectives
            ],
        )
        bounded = [
            (own, scores.bounded_class_scores(matrix, name, ()))
            for own, matrix, name in rows
            if name in objectives
        ]
        with_objectives = [each for each in scores.declared(PerClass) if not each.takes_beta]
        yield from interval_families(with_objectives, bounded, prefix="class_")
        by_amount = [
            (own, scores.class_scores(summary.amounts, name, ()))
            for own, summary, name in (shown if config.predictions.value else ())
        ]
        for family in value_families(PerClass, by_amount, "class_value_", ", by amount"):
            if family.name.removeprefix("class_value_") in scores.BY_AMOUNT:
                yield family

    def confusion(self, cap: int | None) -> Iterator[Family]:
        config = self._task.config
        fits = cap is not None and len(self._classes) <= cap and not config.is_multilabel
        windows = self._windows if fits else []
        yield Family(
            "confusion",
            "Pairs with this true and this predicted class",
            [cell for labels, own in windows for cell in self._cells(labels, own.plain)],
        )
        yield Family(
            "confusion_value",
            "The amounts of the pairs with this true and this predicted class",
            [
                cell
                for labels, own in (windows if config.predictions.value else ())
                for cell in self._cells(labels, own.amounts.plain)
            ],
        )

    def _cells(self, labels: Labels, matrix: Confusion) -> list[Sample]:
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
        return [
            ({**labels, "true_class": truth, "predicted_class": predicted}, weight)
            for (truth, predicted), weight in weights.items()
        ]

    def slices(self, cap: int | None) -> Iterator[Family]:
        config, rows = self._task.config, []
        for name, path in config.slices.items():
            one_offs = self._recurring.one_off_values(self._model, path.text)
            shown = [
                self._slice_values(summary, path.text, labels["window"], cap or 0, one_offs)
                for labels, summary in self._windows
            ]
            if cap is not None:
                self._hidden["one_off"] += len(one_offs)
                self._hidden["slice_values"] += max(
                    len(summary.slice_pairs(path.text).keys() - own.keys() - one_offs)
                    for (_, summary), own in zip(self._windows, shown, strict=True)
                )
            rows += [
                ({**labels, "slice": name, "slice_value": value}, matrix)
                for (labels, _), own in zip(self._windows, shown, strict=True)
                for value, matrix in own.items()
            ]
        yield from value_families(
            Headline,
            ((own, scores.headline_scores(matrix, self._betas)) for own, matrix in rows),
            prefix="slice_",
            where=", in one slice",
        )
        yield Family("slice_pairs", "Pairs in one slice", [(own, m.pairs) for own, m in rows])
        bounded = [(own, self._with_objectives(matrix)) for own, matrix in rows]
        yield from interval_families(scores.declared(Headline), bounded, prefix="slice_")

    def _slice_values(
        self, summary: Summary, path: str, window: str, cap: int, one_offs: set[str]
    ) -> dict[str, Confusion]:
        """The largest, and any other that is under an objective."""
        config = self._task.config
        objectives = config.alerts.slice_objectives if window == config.alert_window else {}
        matrices = summary.slices(path, None if objectives else cap)
        return {
            value: matrix
            for rank, (value, matrix) in enumerate(matrices.items())
            if (rank < cap and value not in one_offs)
            or (
                objectives
                and matrix.pairs >= config.alerts.min_pairs
                and any(s.is_under(objectives[s.name]) for s in self._with_objectives(matrix))
            )
        }

    def _with_objectives(self, matrix: Confusion) -> list[Score]:
        objectives = self._task.config.alerts.slice_objectives
        bounded = scores.bounded_headline_scores(matrix, self._betas) if objectives else []
        return [score for score in bounded if score.name in objectives]

    def drift(self, cap: int) -> Iterator[Family]:
        status = self._task.snapshot.drift[self._model].status
        detectors = [({**self._labels, "kind": kind}, d) for kind, d in status.kinds.items()]
        yield Family(
            "drift_active",
            "1 while the detector of this kind of change is in alarm",
            [(own, detector.active) for own, detector in detectors],
        )
        yield Family(
            "drift_learning",
            "1 while that detector is learning its baseline, and cannot alarm",
            [(own, detector.state == "learning") for own, detector in detectors],
        )
        yield Family(
            "class_drift_active",
            "1 while the recall of the class is in alarm",
            [
                ({**self._labels, "class": name}, name in status.class_alarms)
                for name in self._classes[:cap]
            ],
        )
        yield from segment_families(self._task, self._model, self._labels, self._recurring)
        yield from input_families(self._task, self._model, self._labels)

    def probabilities(self, only: str | None = None) -> Iterator[Family]:
        return probability_families(self._task.assessment(self._model, only), self._labels)

    def projections(self) -> Iterator[Family]:
        return projection_families(self._task, self._model, self._labels)

    def costs_and_gaps(self) -> Iterator[Family]:
        yield from cost_families(self._task, self._model, self._labels)
        yield from gap_families(self._task, self._model, self._labels)

    def _by_window(self, name: str, help: str, value: Callable[[Summary], float | None]) -> Family:
        return Family(name, help, [(labels, value(summary)) for labels, summary in self._windows])
