"""The `classifier_*` gauges that come from a model's probabilities."""

from collections.abc import Iterator

from monitor.config.values import shortest
from monitor.core.probabilities.assessment import Assessment, WindowAssessment
from monitor.core.summary import HEADLINE, Score

HELP = {
    "roc_auc": "Area under the ROC curve: of the positive class, or else the mean of the classes",
    "average_precision": "Average precision of the positive class, or else the mean of the classes",
    "log_loss": "Mean negative natural logarithm of the probability given to the true class",
    "brier_score": "Mean squared error of the probabilities",
    "calibration_error": "Mean gap between stated probability and outcome, over ten equal bins",
    "best_threshold": "The threshold that would have given the positive class its highest F-beta",
    "best_threshold_fbeta": "F-beta of the positive class at classifier_best_threshold",
    **{
        f"estimated_{name}": f"classifier_{name} expected of the predictions made in the window, "
        "from their probabilities alone"
        for name in HEADLINE
    },
    **{
        f"estimated_{name}_error": f"How far the estimate for the window's pairs is from their "
        f"classifier_{name}, when calibrated on the other pairs"
        for name in HEADLINE
    },
    "scored_predictions": "Predictions with probabilities made in the window, up to the clock",
    "scored_pairs": "Pairs whose prediction has probabilities",
    "calibration_pairs": "Pairs from which the estimates' calibration is learned",
}


def window_scores(window: WindowAssessment) -> list[Score]:
    """Under the names of their metrics."""
    return [
        *window.scores,
        *(Score("best_threshold", best.beta, best.threshold) for best in window.thresholds),
        *(Score("best_threshold_fbeta", best.beta, best.fbeta) for best in window.thresholds),
        *(score._replace(name=f"estimated_{score.name}") for score in window.estimates),
        *(c.error._replace(name=f"estimated_{c.error.name}_error") for c in window.checks),
        Score("scored_predictions", None, window.predictions),
        Score("scored_pairs", None, window.pairs),
    ]


def probability_samples(
    assessment: Assessment | None, labels: dict[str, str]
) -> Iterator[tuple[str, dict[str, str], float | None]]:
    if assessment is None:
        return
    yield "calibration_pairs", labels, assessment.calibration_pairs
    for name, window in assessment.windows.items():
        for score in window_scores(window):
            beta = {} if score.beta is None else {"beta": shortest(score.beta)}
            yield score.name, {**labels, "window": name, **beta}, score.value
