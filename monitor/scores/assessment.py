"""Everything that one model version's probabilities say, window by window."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from monitor.engine.confusion import Confusion, WeightSums
from monitor.engine.events import INVALID
from monitor.engine.probabilities import layout
from monitor.engine.probabilities.coding import CHOSEN
from monitor.engine.probabilities.layout import NO_NUMBER, Counted, ModelHistograms
from monitor.engine.sparse_counts import SparseCounts, total
from monitor.engine.windows import ALL
from monitor.scores.estimates import Calibration, ExpectedConfusion, confusion_matrix
from monitor.scores.measures import Ranking, Reliability, ScoredPairs, Threshold
from monitor.scores.recency import Cohorts, History
from monitor.scores.scores import Score, estimated_scores, headline_scores, probability_scores


class CheckedEstimate(NamedTuple):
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
    checks: list[CheckedEstimate]
    ranking: Ranking | None  # of the positive class, if the task is binary


class Assessment(NamedTuple):
    positive_class: str | None  # if the task is binary and has one
    calibration_pairs: int
    is_calibrated: bool
    windows: dict[str, WindowAssessment]


def assess(
    histograms: ModelHistograms,
    history: History,
    window_starts: Mapping[str, int | None],
    positive_class: str | None,
    betas: Sequence[float],
    min_pairs: int,
) -> Assessment:
    """Of the windows in `window_starts`. `all` has no start."""
    if len(histograms.scored) != 2 or positive_class not in histograms.scored:
        positive_class = None
    assessor = _Assessor(histograms, history, positive_class, betas, min_pairs)
    return Assessment(
        positive_class,
        assessor.recent_pairs.size,
        assessor.calibration is not None,
        {name: assessor.window(name, start) for name, start in window_starts.items()},
    )


class _Assessor:
    def __init__(
        self,
        histograms: ModelHistograms,
        history: History,
        positive: str | None,
        betas: Sequence[float],
        min_pairs: int,
    ) -> None:
        self._histograms = histograms
        self._size = len(histograms.classes)
        self._positive = None if positive is None else histograms.classes.index(positive)
        self._betas = betas
        self._min_pairs = min_pairs
        number_of = {name: number for number, name in enumerate(histograms.classes)}
        self._chosen, self._invalid = (number_of.get(name, NO_NUMBER) for name in (CHOSEN, INVALID))
        self._all = total(histograms.pairs[ALL])
        self._all_pairs = self._counted(self._all)
        self._cohorts = Cohorts(histograms, self._all_pairs, history, min_pairs)
        recent = self._cohorts.since_last_change(history.now)
        self.recent_pairs = self._all_pairs if recent is None else self._counted(recent)
        self.calibration = self._calibrate(self.recent_pairs)

    def window(self, name: str, start: int | None) -> WindowAssessment:
        predictions = self._counted(total(self._histograms.predictions[name]))
        counts = self._all if name == ALL else total(self._histograms.pairs[name])
        pairs = self._all_pairs if name == ALL else self._counted(counts)
        numbers = range(1, self._size) if self._positive is None else [self._positive]
        scored = ScoredPairs(pairs, numbers, len(self._histograms.scored) == 2, self._chosen)
        betas = () if self._positive is None else self._betas
        return WindowAssessment(
            predictions.size,
            pairs.size,
            probability_scores(scored, self._betas),
            [best for beta in betas if (best := scored.rankings[0].best_threshold(beta))],
            scored.curve,
            self._estimate(self.calibration, predictions),
            [] if start is None else self._check(counts, pairs, start),
            None if self._positive is None else next(iter(scored.rankings), None),
        )

    def _counted(self, counts: SparseCounts) -> Counted:
        return Counted.of(counts, self._histograms.is_weighted)

    def _calibrate(self, pairs: Counted) -> Calibration | None:
        """Labels of a single class are a sign that only one kind of outcome is reported."""
        support = confusion_matrix(pairs.weighted, self._size).sum(axis=0)
        if pairs.size < self._min_pairs or (support > 0).sum() < 2:
            return None
        return Calibration(pairs, self._size, self._positive)

    def _estimate(self, calibration: Calibration | None, predictions: Counted) -> list[Score]:
        if calibration is None or not len(predictions.weighted.keys):
            return []
        expected, is_full = (
            calibration.expected_matrix(predictions.weighted),
            predictions.is_full(self._chosen),
        )
        matrix = ExpectedConfusion(expected, predictions.size, self._invalid, is_full)
        return estimated_scores(matrix, self._betas)

    def _check(self, counts: SparseCounts, pairs: Counted, start: int) -> list[CheckedEstimate]:
        if not counts:
            return []
        if (earlier := self._cohorts.since_last_change(start)) is None:
            earlier = total([layout.bands_and_cells(self._all), -layout.bands_and_cells(counts)])
        estimates = self._estimate(self._calibrate(self._counted(earlier)), pairs)
        names, cells = self._histograms.classes, pairs.weighted.entries(layout.CELL)
        weights = zip(cells.second, cells.first, cells.values.tolist(), strict=True)
        weight_sums = {(names[t], names[p]): WeightSums(weight) for t, p, weight in weights}
        confusion = Confusion(dict.fromkeys(weight_sums, 1), weight_sums)
        actual = {(s.name, s.beta): s.value for s in headline_scores(confusion, self._betas)}
        return [
            CheckedEstimate(estimate, value)
            for estimate in estimates
            if (value := actual[estimate.name, estimate.beta]) is not None
        ]
