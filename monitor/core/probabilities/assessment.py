"""Everything that one model version's probabilities say, window by window."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from monitor.core.probabilities import layout, measures
from monitor.core.probabilities.estimates import Calibration, confusion_matrix, expected_scores
from monitor.core.probabilities.ledger import ModelTallies
from monitor.core.probabilities.measures import Ranking, Reliability, Threshold
from monitor.core.probabilities.tally import Tally, total
from monitor.core.scores import Confusion
from monitor.core.summary import Score, headline_scores
from monitor.core.windows import ALL


class Check(NamedTuple):
    """A score of a window's pairs, and its estimate by a calibration that has not seen them."""

    estimated: Score
    actual: float

    @property
    def error(self) -> Score:
        return self.estimated._replace(value=abs((self.estimated.value or 0) - self.actual))


class WindowAssessment(NamedTuple):
    predictions: int  # those with scores, like the pairs
    pairs: int
    scores: list[Score]
    thresholds: list[Threshold]
    reliability: list[Reliability]
    estimates: list[Score]  # none without predictions, or without enough pairs to calibrate
    checks: list[Check]


class Assessment(NamedTuple):
    positive_class: str | None  # if the task is binary and has one
    calibration_pairs: int
    is_calibrated: bool
    windows: dict[str, WindowAssessment]


def assess(
    tallies: ModelTallies, positive_class: str | None, betas: Sequence[float], min_pairs: int
) -> Assessment:
    if len(tallies.scored) != 2 or positive_class not in tallies.scored:
        positive_class = None
    assessor = _Assessor(tallies, positive_class, betas, min_pairs)
    return Assessment(
        positive_class,
        measures.count(assessor.all_pairs),
        assessor.calibration is not None,
        {name: assessor.window(name) for name in tallies.pairs},
    )


class _Assessor:
    def __init__(
        self, tallies: ModelTallies, positive: str | None, betas: Sequence[float], min_pairs: int
    ) -> None:
        self._tallies = tallies
        self._size = len(tallies.classes)
        self._positive = None if positive is None else tallies.classes.index(positive)
        self._betas = betas
        self._min_pairs = min_pairs
        self.all_pairs = total(tallies.pairs[ALL])
        self.calibration = self._calibrate(self.all_pairs)

    def window(self, name: str) -> WindowAssessment:
        predictions = total(self._tallies.predictions[name])
        pairs = self.all_pairs if name == ALL else total(self._tallies.pairs[name])
        numbers = range(1, self._size) if self._positive is None else [self._positive]
        is_binary = len(self._tallies.scored) == 2
        rankings = [Ranking(pairs, number, is_binary) for number in numbers]
        brier, curve = measures.mean(pairs, layout.BRIER), measures.reliability(pairs)
        if brier is not None and is_binary:
            brier /= 2  # the usual binary form, from 0 to 1
        scores = [
            Score("roc_auc", None, _mean(r.roc_auc() for r in rankings)),
            Score("average_precision", None, _mean(r.average_precision() for r in rankings)),
            Score("log_loss", None, measures.mean(pairs, layout.LOSS)),
            Score("brier_score", None, brier),
            Score("calibration_error", None, measures.calibration_error(curve)),
        ]
        betas = () if self._positive is None else self._betas
        return WindowAssessment(
            measures.count(predictions),
            measures.count(pairs),
            scores,
            [best for beta in betas if (best := rankings[0].best_threshold(beta))],
            curve,
            self._estimate(self.calibration, predictions),
            self._check(pairs),
        )

    def _calibrate(self, pairs: Tally) -> Calibration | None:
        """Labels of a single class are a sign that only one kind of outcome is reported."""
        support = confusion_matrix(pairs, self._size).sum(axis=0)
        if support.sum() < self._min_pairs or (support > 0).sum() < 2:
            return None
        return Calibration(pairs, self._size, self._positive)

    def _estimate(self, calibration: Calibration | None, predictions: Tally) -> list[Score]:
        if calibration is None or not predictions:
            return []
        return expected_scores(calibration.expected_matrix(predictions), self._betas)

    def _check(self, pairs: Tally) -> list[Check]:
        if not pairs or pairs is self.all_pairs:
            return []
        needed = layout.key(layout.BAND), layout.key(layout.CELL + 1)
        earlier = total([self.all_pairs.between(*needed), -pairs.between(*needed)])
        estimates = self._estimate(self._calibrate(earlier), pairs)
        names, cells = self._tallies.classes, layout.entries(pairs, layout.CELL)
        counts = zip(cells.second, cells.first, cells.values.tolist(), strict=True)
        confusion = Confusion({(names[t], names[p]): count for t, p, count in counts})
        return [
            Check(estimate, actual.value or 0)
            for estimate, actual in zip(
                estimates, headline_scores(confusion, self._betas), strict=False
            )
        ]


def _mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
