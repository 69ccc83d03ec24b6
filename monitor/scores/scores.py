"""Every score, declared once. Each output, the config and the generators read `SCORES`.

Scores equal scikit-learn's.

- Macro and weighted averages run over the classes that are true or predicted; balanced accuracy
  over those that are true.
- A collapsed model gets bad numbers, not none: a class that is always missed has F-beta 0, and a
  model that predicts one class has MCC 0.
- Any other 0/0 is None.
- Every score is weighted, if pairs have weights.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import Struct

from monitor.engine.confusion import Cell, Confusion, WeightSums
from monitor.engine.probabilities import layout
from monitor.scores import by_class, intervals
from monitor.scores.estimates import ExpectedConfusion
from monitor.scores.measures import Ranking, ScoredPairs


class Definition(Struct, frozen=True, kw_only=True):
    name: str  # in metrics, JSON and the config
    title: str  # as written inside a sentence. A beta is appended to it
    help: str
    takes_beta: bool = False  # it is given once for each of the task's betas. If not, beta is 1
    # It, or its estimate, needs only the predicted class's probability.
    from_confidence: bool = False
    for_tags: bool | None = None  # True if only multi-label tasks have it, False if only others

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    def betas(self, configured: Sequence[float]) -> Sequence[float | None]:
        return configured if self.takes_beta else [None]


class Headline(Definition, frozen=True, kw_only=True):
    """From 0 to 1, and higher is better. It gets an interval, slices, panels and objectives."""

    hint: str  # how to read it, for the dashboard
    formula: Callable[[Confusion, float], float | None]
    standard_error: Callable[[Confusion, float], float]
    estimate: Callable[[ExpectedConfusion, float], float] | None = None  # without labels
    # Without them, the bounds of a difference are as wide as if no pair were shared.
    slopes: Callable[[Confusion, float], intervals.Slopes | None] | None = None


class Secondary(Definition, frozen=True, kw_only=True):
    """Of a whole window. It is in the metrics and the reports only."""

    formula: Callable[[Confusion, float], float | None]


class PerClass(Definition, frozen=True, kw_only=True):
    """Of one class against the rest."""

    formula: Callable[[Confusion, str, float], float | None]
    standard_error: Callable[[Confusion, str, float], float]


class OfProbabilities(Definition, frozen=True, kw_only=True):
    """Of the pairs whose prediction has probabilities."""

    formula: Callable[[ScoredPairs, float], float | None]
    panel: Literal["ranking", "losses"]  # on the dashboard


def fbeta(matrix: Confusion, name: str, beta: float) -> float | None:
    return by_class.fbetas(matrix, [name], beta)[0]


def macro_fbeta(matrix: Confusion, beta: float) -> float | None:
    own = by_class.fbetas(matrix, matrix.classes if matrix.total else (), beta)
    return _ratio(math.fsum(filter(None, own)), len(own))


def predicted_share(matrix: Confusion, name: str) -> float | None:
    return _ratio(matrix.predicted.get(name, 0), matrix.total)


def _balanced_accuracy(matrix: Confusion, _: float) -> float | None:
    """For tags, each has its own: the mean of its recall, and that of its absence."""
    if not matrix.is_multilabel:
        return _mean(by_class.recalls(matrix))
    means = []
    for name in matrix.classes:
        recalls = [_ratio(matrix.correct[name], matrix.true[name])]
        absent = matrix.total - matrix.true[name]
        if matrix.support[name] < matrix.pairs:
            recalls.append(_ratio(absent - matrix.predicted[name] + matrix.correct[name], absent))
        means.append(_mean([recall for recall in recalls if recall is not None]))
    return _mean([mean for mean in means if mean is not None])


def _micro_f1(matrix: Confusion, _: float) -> float | None:
    right = math.fsum(2 * matrix.correct[name] for name in matrix.classes)
    return _ratio(right, right + math.fsum(map(matrix.tag_mistakes, matrix.classes)))


def _hamming_loss(matrix: Confusion, _: float) -> float | None:
    tags = max(matrix.listed_tags or 0, len(matrix.classes))
    return _ratio(math.fsum(map(matrix.tag_mistakes, matrix.classes)), matrix.total * tags)


def _expected_macro_fbeta(matrix: ExpectedConfusion, beta: float) -> float:
    return matrix.mean_over_present(
        (1 + beta**2) * matrix.correct, beta**2 * matrix.support + matrix.predicted
    )


def _weighted_fbeta(matrix: Confusion, beta: float) -> float | None:
    sizes = [matrix.true[name] for name in matrix.classes]
    each = zip(sizes, by_class.fbetas(matrix, matrix.classes, beta), strict=True)
    return _ratio(math.fsum(size * own for size, own in each if own), sum(sizes))


def _mcc(matrix: Confusion, _: float) -> float | None:
    if sum(map(bool, matrix.predicted.values())) == 1:
        return 0.0
    # Copied in one step, since another reader adds a class to them by looking it up.
    sizes = [*matrix.true.values()], [*matrix.predicted.values()]
    true, predicted = (sum(n * (matrix.total - n) for n in own) for own in sizes)
    return _ratio(_beyond_chance(matrix), math.sqrt(max(0, true * predicted)))


def by_chance(matrix: Confusion) -> float:
    """The agreement expected by chance, times the total squared."""
    return sum(matrix.true[name] * matrix.predicted[name] for name in matrix.classes)


def _beyond_chance(matrix: Confusion) -> float:
    return matrix.right * matrix.total - by_chance(matrix)


def _mean(values: Sequence[float]) -> float | None:
    return _ratio(math.fsum(values), len(values))


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


# Outputs list the scores of each kind in this order.
SCORES: list[Definition] = [
    Headline(
        name="accuracy",
        title="accuracy",
        help="Share of pairs whose prediction equals the label",
        hint="The share of pairs that are right. It hides rare classes.",
        formula=lambda m, _: _ratio(m.right, m.total),
        standard_error=intervals.accuracy_error,
        slopes=intervals.accuracy_slopes,
        estimate=lambda m, _: float(m.correct.sum() / m.pairs),
        from_confidence=True,
    ),
    Headline(
        name="balanced_accuracy",
        title="balanced accuracy",
        help="Mean recall of the classes that are true",
        hint="Mean recall. The class mix does not move it.",
        formula=_balanced_accuracy,
        standard_error=intervals.balanced_accuracy_error,
        slopes=intervals.balanced_accuracy_slopes,
        estimate=lambda m, _: m.mean_over_true(m.correct, m.support),
    ),
    Headline(
        name="macro_f1",
        title="macro-F1",
        help="Mean F1 of the classes that are true or predicted",
        hint="Mean F1 of the classes, each counting the same.",
        formula=macro_fbeta,
        standard_error=intervals.macro_fbeta_error,
        slopes=intervals.macro_fbeta_slopes,
        estimate=_expected_macro_fbeta,
    ),
    Headline(
        name="macro_fbeta",
        title="macro-F",
        help="Mean F-beta of the classes that are true or predicted",
        hint="Like macro-F1, but recall counts beta times as much.",
        takes_beta=True,
        formula=macro_fbeta,
        standard_error=intervals.macro_fbeta_error,
        slopes=intervals.macro_fbeta_slopes,
        estimate=_expected_macro_fbeta,
    ),
    Secondary(
        name="weighted_f1",
        title="weighted F1",
        help="Mean F1 of the classes, weighted by support",
        formula=_weighted_fbeta,
    ),
    Secondary(
        name="weighted_fbeta",
        title="weighted F",
        help="Mean F-beta of the classes, weighted by support",
        takes_beta=True,
        formula=_weighted_fbeta,
    ),
    Secondary(
        name="mcc",
        title="MCC",
        help="Matthews correlation coefficient",
        formula=_mcc,
        for_tags=False,
    ),
    Secondary(
        name="cohen_kappa",
        title="Cohen's kappa",
        help="Cohen's kappa",
        formula=lambda m, _: _ratio(_beyond_chance(m), m.total**2 - by_chance(m)),
        for_tags=False,
    ),
    Secondary(
        name="micro_f1",
        title="micro-F1",
        help="F1 of all the tags taken together",
        formula=_micro_f1,
        for_tags=True,
    ),
    Secondary(
        name="hamming_loss",
        title="Hamming loss",
        help="Share of the decisions, one for each pair and tag, that are wrong",
        formula=_hamming_loss,
        for_tags=True,
    ),
    PerClass(
        name="precision",
        title="precision",
        help="Share of the pairs predicted as the class that are of it",
        formula=lambda m, name, _: _ratio(m.correct[name], m.predicted[name]),
        standard_error=intervals.precision_error,
    ),
    PerClass(
        name="recall",
        title="recall",
        help="Share of the pairs of the class that were predicted as it",
        formula=lambda m, name, _: _ratio(m.correct[name], m.true[name]),
        standard_error=intervals.recall_error,
    ),
    PerClass(
        name="f1",
        title="F1",
        help="F1 of the class",
        formula=fbeta,
        standard_error=intervals.fbeta_error,
    ),
    PerClass(
        name="fbeta",
        title="F",
        help="F-beta of the class",
        takes_beta=True,
        formula=fbeta,
        standard_error=intervals.fbeta_error,
    ),
    OfProbabilities(
        name="roc_auc",
        title="ROC AUC",
        help="Area under the ROC curve: of the positive class, or else the mean of the classes",
        formula=lambda pairs, _: pairs.mean_over_classes(Ranking.roc_auc),
        panel="ranking",
    ),
    OfProbabilities(
        name="average_precision",
        title="average precision",
        help="Average precision of the positive class, or else the mean of the classes",
        formula=lambda pairs, _: pairs.mean_over_classes(Ranking.average_precision),
        panel="ranking",
    ),
    OfProbabilities(
        name="log_loss",
        title="log loss",
        help="Mean negative natural logarithm of the probability given to the true class",
        formula=lambda pairs, _: _ratio(pairs.total(layout.LOSS), pairs.weight),
        panel="losses",
    ),
    OfProbabilities(
        name="brier_score",
        title="Brier score",
        help="Mean squared error of the probabilities",
        # Halved for two classes, which is the usual binary form, from 0 to 1.
        formula=lambda pairs, _: _ratio(
            pairs.total(layout.BRIER), pairs.weight * (2 if pairs.is_binary else 1)
        ),
        panel="losses",
    ),
    OfProbabilities(
        name="calibration_error",
        title="calibration error",
        help="Mean gap between stated probability and outcome, over ten equal bins",
        formula=lambda pairs, _: _ratio(
            sum(p.weight * abs(p.claimed - p.observed) for p in pairs.curve),
            sum(p.weight for p in pairs.curve),
        ),
        from_confidence=True,
        panel="losses",
    ),
]

BY_AMOUNT = ("precision", "recall")  # the scores of a class that are also given by `value`

_Kind = TypeVar("_Kind", bound=Definition)


def declared(kind: type[_Kind]) -> list[_Kind]:
    return [definition for definition in SCORES if isinstance(definition, kind)]


def headlines() -> dict[str, Headline]:
    """By name, as objectives refer to them."""
    return {definition.name: definition for definition in declared(Headline)}


class Score(NamedTuple):
    """The value of a declared score."""

    definition: Definition
    beta: float | None
    value: float | None
    bounds: tuple[float, float] | None = None  # the 95 % interval
    usual: tuple[float, float] | None = None  # what its window keeps to 95 % of the time

    @property
    def name(self) -> str:
        return self.definition.name

    def is_under(self, objective: float | None) -> bool:
        """With its whole interval, as an alert demands."""
        return objective is not None and self.bounds is not None and self.bounds[1] < objective


def _each(kind: type[_Kind], betas: Sequence[float]) -> list[tuple[_Kind, float | None]]:
    return [(d, beta) for d in declared(kind) for beta in d.betas(betas)]


def of_weights(weights: Mapping[Cell, float]) -> Confusion:
    """A matrix to score, whose pairs are not known."""
    sums = {cell: WeightSums(weight) for cell, weight in weights.items()}
    return Confusion(dict.fromkeys(sums, 1), sums)


def headline_scores(matrix: Confusion, betas: Sequence[float]) -> list[Score]:
    return [Score(d, beta, d.formula(matrix, beta or 1)) for d, beta in _each(Headline, betas)]


def bounded_headline_scores(matrix: Confusion, betas: Sequence[float]) -> list[Score]:
    return [_bounded(d, beta, matrix, beta or 1) for d, beta in _each(Headline, betas)]


def _bounded(d: Headline | PerClass, beta: float | None, matrix: Confusion, *given: Any) -> Score:
    """The interval also spans what the labels that are unseen could do."""
    if (value := d.formula(matrix, *given)) is None:
        return Score(d, beta, None)
    ends = [*intervals.interval(value, d.standard_error(matrix, *given))]
    for extreme in matrix.extremes:
        if (own := d.formula(extreme, *given)) is not None:
            ends += intervals.interval(own, d.standard_error(extreme, *given))
    return Score(d, beta, value, (min(ends), max(ends)))


def secondary_scores(matrix: Confusion, betas: Sequence[float]) -> list[Score]:
    return [
        Score(d, beta, d.formula(matrix, beta or 1))
        for d, beta in _each(Secondary, betas)
        if d.for_tags in (None, matrix.is_multilabel)
    ]


def class_scores(matrix: Confusion, name: str, betas: Sequence[float]) -> list[Score]:
    return [Score(d, b, d.formula(matrix, name, b or 1)) for d, b in _each(PerClass, betas)]


def bounded_class_scores(matrix: Confusion, name: str, betas: Sequence[float]) -> list[Score]:
    return [_bounded(d, beta, matrix, name, beta or 1) for d, beta in _each(PerClass, betas)]


def probability_scores(pairs: ScoredPairs, betas: Sequence[float]) -> list[Score]:
    return [
        Score(d, b, d.formula(pairs, b or 1) if pairs.is_full or d.from_confidence else None)
        for d, b in _each(OfProbabilities, betas)
    ]


def estimated_scores(matrix: ExpectedConfusion, betas: Sequence[float]) -> list[Score]:
    return [
        Score(d, b, d.estimate(matrix, b or 1))
        for d, b in _each(Headline, betas)
        if d.estimate and (matrix.is_full or d.from_confidence)
    ]
