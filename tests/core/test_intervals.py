import math

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from monitor.core.intervals import interval, standard_errors

MATRICES = {
    "three classes": [[70, 6, 4], [3, 12, 0], [0, 2, 3]],
    "perfect": [[40, 0], [0, 5]],
    "collapsed": [[980, 0], [20, 0]],
    "always wrong": [[0, 7], [9, 0]],
    "a class that is only predicted": [[30, 2, 1], [4, 9, 2], [0, 0, 0]],
}


def cells_of(matrix):
    return {(str(i), str(j)): int(n) for (i, j), n in np.ndenumerate(np.array(matrix)) if n}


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

    found = standard_errors(cells_of(matrix), [beta])
    assert found.macro_fbeta == {beta: pytest.approx(delta_method(score, smoothed(matrix)))}


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_balanced_accuracy_error_matches_the_gradient_of_scikit_learn(matrix):
    weights = smoothed(matrix) * np.any(matrix, axis=1, keepdims=True)
    expected = delta_method(metrics.balanced_accuracy_score, weights)
    assert standard_errors(cells_of(matrix), []).balanced_accuracy == pytest.approx(expected)


def test_macro_f1_is_given_whatever_the_betas():
    cells = cells_of(MATRICES["three classes"])
    assert standard_errors(cells, []).macro_f1 == standard_errors(cells, [1.0]).macro_fbeta[1.0]


@pytest.mark.parametrize("right", [500, 900, 985])
def test_accuracy_interval_is_close_to_wilsons(right):
    error = standard_errors({("a", "a"): right, ("a", "b"): 1000 - right}, []).accuracy
    expected = binomtest(right, 1000).proportion_ci(method="wilson")
    assert interval(right / 1000, error) == pytest.approx(tuple(expected), abs=5e-4)


def test_one_class_with_no_errors_is_still_uncertain():
    found = standard_errors({("a", "a"): 100}, [2.0])
    for error in found.accuracy, found.balanced_accuracy, found.macro_f1, found.macro_fbeta[2.0]:
        assert interval(1.0, error) == pytest.approx((1 - 3 / 100, 1.0), abs=0.005)


@pytest.mark.parametrize("estimate", [0.0, 1e-9, 0.3, 0.999, 1.0])
@pytest.mark.parametrize("error", [0.0, 1e-9, 0.01, 0.4])
def test_interval_holds_its_estimate_and_stays_between_zero_and_one(estimate, error):
    lower, upper = interval(estimate, error)
    assert 0 <= lower <= estimate <= upper <= 1


def test_smoothing_does_not_swamp_accuracy_when_classes_are_many():
    # A dense matrix of these classes would have 400 million cells.
    cells = {(str(i), str(i)): 9 for i in range(20_000)}
    cells |= {(str(i), str((i + 1) % 20_000)): 1 for i in range(20_000)}
    found = standard_errors(cells, [2.0])
    assert found.accuracy == pytest.approx(math.sqrt(0.9 * 0.1 / 200_000), rel=1e-3)
    assert 0 < found.macro_f1 < 2 * found.accuracy


def test_balanced_accuracy_is_covered_with_twenty_positives():
    rng = np.random.default_rng(5)
    shares = [0.98 * 0.99, 0.98 * 0.01, 0.02 * 0.2, 0.02 * 0.8]
    covered = 0
    for matrix in rng.multinomial(1000, shares, 4000).reshape(-1, 2, 2):
        estimate = np.mean(matrix.diagonal() / matrix.sum(axis=1))
        lower, upper = interval(estimate, standard_errors(cells_of(matrix), []).balanced_accuracy)
        covered += lower <= (0.99 + 0.8) / 2 <= upper
    assert 0.93 <= covered / 4000 <= 0.97
