"""Everything that one model version's probabilities say, window by window."""

from collections.abc import Sequence
from typing import NamedTuple

from monitor.core.confusion import Confusion
from monitor.core.probabilities import layout, measures
from monitor.core.probabilities.estimates import Calibration, ExpectedConfusion, confusion_matrix
from monitor.core.probabilities.layout import ModelTallies
from monitor.core.probabilities.measures import Reliability, ScoredPairs, Threshold
from monitor.core.scores import Score, estimated_scores, headline_scores, probability_scores
from monitor.core.tally import Tally, total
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
        scored = ScoredPairs(pairs, numbers, is_binary=len(self._tallies.scored) == 2)
        betas = () if self._positive is None else self._betas
        return WindowAssessment(
            measures.count(predictions),
            scored.count,
            probability_scores(scored, self._betas),
            [best for beta in betas if (best := scored.rankings[0].best_threshold(beta))],
            scored.curve,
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
        matrix = ExpectedConfusion(calibration.expected_matrix(predictions))
        return estimated_scores(matrix, self._betas)

    def _check(self, pairs: Tally) -> list[Check]:
        if not pairs or pairs is self.all_pairs:
            return []
        needed = layout.key(layout.BAND), layout.key(layout.CELL + 1)
        earlier = total([self.all_pairs.between(*needed), -pairs.between(*needed)])
        estimates = self._estimate(self._calibrate(earlier), pairs)
        names, cells = self._tallies.classes, layout.entries(pairs, layout.CELL)
        counts = zip(cells.second, cells.first, cells.values.tolist(), strict=True)
        confusion = Confusion({(names[t], names[p]): count for t, p, count in counts})
        actual = {(s.name, s.beta): s.value for s in headline_scores(confusion, self._betas)}
        return [
            Check(estimate, value)
            for estimate in estimates
            if (value := actual[estimate.name, estimate.beta]) is not None
        ]
