"""Everything that one model version's probabilities say, window by window."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from monitor.engine.events import INVALID
from monitor.engine.probabilities import layout
from monitor.engine.probabilities.coding import CHOSEN
from monitor.engine.probabilities.layout import NO_NUMBER, Counted, ModelHistograms
from monitor.engine.sparse_counts import SparseCounts, total
from monitor.engine.windows import ALL
from monitor.scores.estimates import (
    Calibration,
    Cohorts,
    ExpectedConfusion,
    History,
    confusion_matrix,
)
from monitor.scores.measures import Ranking, Reliability, ScoredPairs
from monitor.scores.scores import (
    Score,
    estimated_scores,
    headline_scores,
    of_weights,
    probability_scores,
)
from monitor.scores.summary import Summary
from monitor.scores.thresholds import Threshold, best_thresholds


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
    summaries: Mapping[str, Summary],
    positive_class: str | None,
    betas: Sequence[float],
    min_pairs: int,
) -> Assessment:
    """Of the windows in `window_starts`. `all` has no start."""
    if len(histograms.scored) != 2 or positive_class not in histograms.scored:
        positive_class = None
    names = histograms.classes
    positive = None if positive_class is None else names.index(positive_class)
    chosen, invalid = (names.index(n) if n in names else NO_NUMBER for n in (CHOSEN, INVALID))
    counted = partial(Counted.of, is_weighted=histograms.is_weighted)
    all_counts = total(histograms.pairs[ALL])
    all_pairs = counted(all_counts)
    cohorts = Cohorts(histograms, all_pairs, history, min_pairs)

    def calibrate(pairs: Counted) -> Calibration | None:
        """Labels of a single class are a sign that only one kind of outcome is reported."""
        support = confusion_matrix(pairs.weighted, len(names)).sum(axis=0)
        if pairs.size < min_pairs or (support > 0).sum() < 2:
            return None
        return Calibration(pairs, len(names), positive)

    def estimate(calibration: Calibration | None, made: Counted) -> list[Score]:
        if calibration is None or not len(made.weighted.keys):
            return []
        expected = calibration.expected_matrix(made.weighted)
        matrix = ExpectedConfusion(expected, made.size, invalid, made.is_full(chosen))
        return estimated_scores(matrix, betas)

    def check(counts: SparseCounts, pairs: Counted, start: int) -> list[CheckedEstimate]:
        if (earlier := cohorts.since_last_change(start)) is None:
            earlier = total([layout.bands_and_cells(all_counts), -layout.bands_and_cells(counts)])
        cells = pairs.weighted.entries(layout.CELL)
        weights = zip(cells.second, cells.first, cells.values.tolist(), strict=True)
        matrix = of_weights({(names[t], names[p]): weight for t, p, weight in weights})
        actual = {(s.name, s.beta): s.value for s in headline_scores(matrix, betas)}
        return [
            CheckedEstimate(own, value)
            for own in estimate(calibrate(counted(earlier)), pairs)
            if (value := actual[own.name, own.beta]) is not None
        ]

    recent = cohorts.since_last_change(history.now)
    recent_pairs = all_pairs if recent is None else counted(recent)
    calibration, windows = calibrate(recent_pairs), {}
    for name, start in window_starts.items():
        predictions = counted(total(histograms.predictions[name]))
        counts = all_counts if name == ALL else total(histograms.pairs[name])
        pairs = all_pairs if name == ALL else counted(counts)
        numbers = range(1, len(names)) if positive is None else [positive]
        scored = ScoredPairs(pairs, numbers, len(histograms.scored) == 2, chosen)
        ranking = None if positive is None else next(iter(scored.rankings), None)
        best = ranking and best_thresholds(summaries[name], ranking, names[ranking.number], betas)
        windows[name] = WindowAssessment(
            predictions.size,
            pairs.size,
            probability_scores(scored, betas),
            list(best or ()),
            scored.curve,
            estimate(calibration, predictions),
            check(counts, pairs, start) if counts and start is not None else [],
            ranking,
        )
    return Assessment(positive_class, recent_pairs.size, calibration is not None, windows)
