"""The `classifier_*` gauges of one task, within its export caps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from monitor.core import scores
from monitor.core.events import split_model
from monitor.core.scores import Definition, Headline, PerClass, Score, Secondary
from monitor.core.summary import Summary
from monitor.publish.families import Family, Labels, Sample, with_beta
from monitor.publish.probability_metrics import probability_families
from monitor.publish.view import TaskView

CAPS = ("models", "classes", "slice_values", "series")


def score_families(task: TaskView, hidden: Counter[str]) -> Iterator[Family]:
    """Yield the families, and add to `hidden` what each cap kept back.

    Under the series cap, details go first: slices, then confusion cells, then classes. A group
    is exported whole or not at all, and the overall scores always are.
    """
    caps = task.config.export
    hidden["models"] += len(task.models[caps.models :])
    sections = [_Section(task, model, hidden) for model in task.models[: caps.models]]
    first = [family for section in sections for family in section.overall()]
    last = [family for section in sections for family in section.drift_and_probabilities()]
    room = caps.series - _series([*first, *last])
    yield from first
    for part in (_Section.per_class, _Section.confusion, _Section.slices):
        for section in sections:
            families = list(part(section))
            if (size := _series(families)) <= room:
                room -= size
                yield from families
            else:
                hidden["series"] += size
                yield from (family._replace(samples=()) for family in families)
    yield from last


def _series(families: Iterable[Family]) -> int:
    return sum(value is not None for family in families for _, value in family.samples)


class _Section:
    """The families of one model version."""

    def __init__(self, task: TaskView, model: str, hidden: Counter[str]) -> None:
        self._task = task
        self._model = model
        self._hidden = hidden
        self._betas = task.config.betas
        self._classes = task.classes(model)
        name, version = split_model(model)
        self._labels = {"model": name, "model_version": version}
        self._windows = [
            ({**self._labels, "window": window}, summaries[model])
            for window, summaries in task.windows.items()
        ]

    def overall(self) -> Iterator[Family]:
        headline = [
            (labels, scores.bounded_headline_scores(summary.confusion, self._betas))
            for labels, summary in self._windows
        ]
        yield from _score_families(Headline, headline)
        yield from _interval_families(headline)
        yield from _score_families(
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

    def per_class(self) -> Iterator[Family]:
        cap = self._task.config.export.classes
        self._hidden["classes"] += len(self._classes[cap:])
        rows = [
            ({**labels, "class": name}, summary.confusion, name)
            for labels, summary in self._windows
            for name in self._classes[:cap]
        ]
        yield from _score_families(
            PerClass,
            ((own, scores.class_scores(matrix, name, self._betas)) for own, matrix, name in rows),
            prefix="class_",
        )
        yield Family(
            "class_support",
            "Pairs whose label is the class",
            [(own, matrix.support[name]) for own, matrix, name in rows],
        )

    def confusion(self) -> Iterator[Family]:
        fits = len(self._classes) <= self._task.config.export.confusion_classes
        yield Family(
            "confusion",
            "Pairs with this true and this predicted class",
            [
                (
                    {**labels, "true_class": truth, "predicted_class": predicted},
                    summary.cells.get((truth, predicted), 0),
                )
                for labels, summary in (self._windows if fits else ())
                for truth in self._classes
                for predicted in self._classes
            ],
        )

    def slices(self) -> Iterator[Family]:
        cap = self._task.config.export.slice_values
        rows = []
        for name, path in self._task.config.slices.items():
            most = max(summary.slice_values(path.text) for _, summary in self._windows)
            self._hidden["slice_values"] += max(0, most - cap)
            rows += [
                ({**labels, "slice": name, "slice_value": value}, matrix)
                for labels, summary in self._windows
                for value, matrix in summary.slices(path.text, cap).items()
            ]
        yield from _score_families(
            Headline,
            ((own, scores.headline_scores(matrix, self._betas)) for own, matrix in rows),
            prefix="slice_",
            where=", in one slice",
        )
        yield Family("slice_pairs", "Pairs in one slice", [(own, m.pairs) for own, m in rows])

    def drift_and_probabilities(self) -> Iterator[Family]:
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
        # A class in alarm is named even if it is too small to be exported otherwise.
        cap = self._task.config.export.classes
        named = dict.fromkeys([*self._classes[:cap], *list(status.class_alarms)[:cap]])
        yield Family(
            "class_drift_active",
            "1 while the recall of the class is in alarm",
            [({**self._labels, "class": name}, name in status.class_alarms) for name in named],
        )
        yield from probability_families(self._task.assessment(self._model), self._labels)

    def _by_window(self, name: str, help: str, value: Callable[[Summary], float | None]) -> Family:
        return Family(name, help, [(labels, value(summary)) for labels, summary in self._windows])


def _score_families(
    kind: type[Definition],
    rows: Iterable[tuple[Labels, list[Score]]],
    prefix: str = "",
    where: str = "",
) -> Iterator[Family]:
    """One for each declared score of this kind."""
    samples = defaultdict[str, list[Sample]](list)
    for labels, row in rows:
        for score in row:
            samples[score.name].append((with_beta(labels, score.beta), score.value))
    for each in scores.declared(kind):
        yield Family(prefix + each.name, each.help + where, samples[each.name])


def _interval_families(rows: list[tuple[Labels, list[Score]]]) -> Iterator[Family]:
    for headline in scores.declared(Headline):
        for side, end in enumerate(("lower", "upper")):
            yield Family(
                f"{headline.name}_{end}",
                f"The {end} end of the 95 % interval of classifier_{headline.name}",
                [
                    (with_beta(labels, score.beta), score.bounds[side])
                    for labels, row in rows
                    for score in row
                    if score.definition is headline and score.bounds
                ],
            )
