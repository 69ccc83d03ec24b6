import math

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from benchmarks.streams import BINARY, FIVE
from benchmarks.weights import Log, coverage
from monitor.engine.confusion import Confusion, WeightSums
from monitor.scores.intervals import interval
from monitor.scores.scores import bounded_headline_scores, headlines

MATRICES = {
    "three classes": [[70, 6, 4], [3, 12, 0], [0, 2, 3]],
    "perfect": [[40, 0], [0, 5]],
    "collapsed": [[980, 0], [20, 0]],
    "always wrong": [[0, 7], [9, 0]],
    "a class that is only predicted": [[30, 2, 1], [4, 9, 2], [0, 0, 0]],
}


def cells_of(matrix):
    return {(str(i), str(j)): int(n) for (i, j), n in np.ndenumerate(np.array(matrix)) if n}


def standard_error(name, cells, beta=1):
    return headlines()[name].standard_error(Confusion(cells), beta)


def delta_method(score, weights):
    """A standard error from the numeric gradient of one of scikit-learn's scores."""
    true, predicted = np.indices(weights.shape).reshape(2, -1)
    weights = weights.ravel()
    kept = weights > 0
    true, predicted, weights = true[kept], predicted[kept], weights[kept]
    gradient = [
        score(true, predicted, sample_weight=weights + nudge)
        - score(true, predicted, sample_weight=weights - nudge)
        for nudge in 1e-4 * np.eye(len(weights))
    ]
    return math.sqrt(weights @ (np.array(gradient) / 2e-4) ** 2)


def smoothed(matrix):
    eye = np.eye(len(matrix))
    return np.array(matrix) + 0.5 * eye + 0.5 * (1 - eye) / (len(matrix) - 1)


@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
@pytest.mark.parametrize("beta", [0.5, 1.0, 2.0])
def test_macro_fbeta_error_matches_the_gradient_of_scikit_learn(matrix, beta):
    def score(*labels, sample_weight):
        return metrics.fbeta_score(*labels, beta=beta, average="macro", sample_weight=sample_weight)

    found = standard_error("macro_fbeta", cells_of(matrix), beta)
    assert found == pytest.approx(delta_method(score, smoothed(matrix)))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_balanced_accuracy_error_matches_the_gradient_of_scikit_learn(matrix):
    weights = smoothed(matrix) * np.any(matrix, axis=1, keepdims=True)
    expected = delta_method(metrics.balanced_accuracy_score, weights)
    assert standard_error("balanced_accuracy", cells_of(matrix)) == pytest.approx(expected)


def test_macro_f1_is_given_whatever_the_betas():
    cells = cells_of(MATRICES["three classes"])
    without, with_one = (
        {s.name: s.bounds for s in bounded_headline_scores(Confusion(cells), betas)}
        for betas in ([], [1.0])
    )
    assert without["macro_f1"] == with_one["macro_fbeta"]


@pytest.mark.parametrize("right", [500, 900, 985])
def test_accuracy_interval_is_close_to_wilsons(right):
    error = standard_error("accuracy", {("a", "a"): right, ("a", "b"): 1000 - right})
    expected = binomtest(right, 1000).proportion_ci(method="wilson")
    assert interval(right / 1000, error) == pytest.approx(tuple(expected), abs=5e-4)


def test_one_class_with_no_errors_is_still_uncertain():
    found = bounded_headline_scores(Confusion({("a", "a"): 100}), [2.0])
    assert len(found) == len(headlines())
    for score in found:
        assert score.bounds == pytest.approx((1 - 3 / 100, 1.0), abs=0.005)


@pytest.mark.parametrize("estimate", [0.0, 1e-9, 0.3, 0.999, 1.0])
@pytest.mark.parametrize("error", [0.0, 1e-9, 0.01, 0.4])
def test_interval_holds_its_estimate_and_stays_between_zero_and_one(estimate, error):
    lower, upper = interval(estimate, error)
    assert 0 <= lower <= estimate <= upper <= 1


@pytest.mark.slow
def test_smoothing_does_not_swamp_accuracy_when_classes_are_many():
    # A dense matrix of these classes would have 400 million cells.
    cells = {(str(i), str(i)): 9 for i in range(20_000)}
    cells |= {(str(i), str((i + 1) % 20_000)): 1 for i in range(20_000)}
    of_accuracy = standard_error("accuracy", cells)
    assert of_accuracy == pytest.approx(math.sqrt(0.9 * 0.1 / 200_000), rel=1e-3)
    assert 0 < standard_error("macro_f1", cells) < 2 * of_accuracy


def test_balanced_accuracy_is_covered_with_twenty_positives():
    rng = np.random.default_rng(5)
    shares = [0.98 * 0.99, 0.98 * 0.01, 0.02 * 0.2, 0.02 * 0.8]
    covered = 0
    for matrix in rng.multinomial(1000, shares, 4000).reshape(-1, 2, 2):
        estimate = np.mean(matrix.diagonal() / matrix.sum(axis=1))
        lower, upper = interval(estimate, standard_error("balanced_accuracy", cells_of(matrix)))
        covered += lower <= (0.99 + 0.8) / 2 <= upper
    assert 0.93 <= covered / 4000 <= 0.97


@pytest.mark.slow
@pytest.mark.parametrize("model", [FIVE, BINARY])
def test_intervals_of_a_sampled_log_cover_the_true_scores(model):
    percent = coverage(Log(model, rate=0.1), 30_000, 2000, np.random.default_rng(0))
    assert percent.min() >= 93 and percent.max() <= 97


def test_weights_that_are_all_alike_leave_the_intervals_as_they_are():
    cells = cells_of(MATRICES["three classes"])
    weight_sums = {cell: WeightSums(7 * n, 49 * n) for cell, n in cells.items()}
    plain, scaled = (
        [score.bounds for score in bounded_headline_scores(Confusion(cells, own), [2.0])]
        for own in (None, weight_sums)
    )
    assert np.array(scaled) == pytest.approx(np.array(plain))


def test_restated_tags_without_a_case_have_bounds():
    scores = bounded_headline_scores(Confusion({("a", "a"): 1}, listed_tags=0), [1])
    assert scores[0].value is None and scores[1].bounds[0] < scores[1].value == 1
