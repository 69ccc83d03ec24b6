"""Scores within slice values equal scikit-learn's, and the gaps between them Fairlearn's."""

import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from sklearn.metrics import precision_score, recall_score

from monitor.engine.confusion import Confusion, WeightSums
from monitor.outputs.metrics import render_metrics
from monitor.scores.delay_correction import CorrectedConfusion
from monitor.scores.fairness import gaps
from tests.outputs.test_costs import read
from tests.support.exposition import Metrics
from tests.support.task import Task

ORACLES = {
    "selection_rate": fairlearn.demographic_parity_difference,
    "recall": fairlearn.true_positive_rate_difference,
    "false_positive_rate": fairlearn.false_positive_rate_difference,
}
CELLS = [("y", "y"), ("y", "n"), ("n", "y"), ("n", "n")]


@pytest.mark.parametrize(("kind", "is_weighted"), [("single", 0), ("single", 1), ("multilabel", 1)])
def test_the_gaps_equal_fairlearns_and_each_values_scores_scikit_learns(kind, is_weighted):
    rng, size = np.random.default_rng(0), 2000
    groups, truths = rng.choice(["p", "q", "r"], size), rng.choice(["a", "b", "c"], size)
    is_right = rng.random(size) < np.where(groups == "q", 0.5, 0.9)
    answers = np.where(is_right, truths, rng.choice(["a", "b", "c"], size))
    weights = rng.uniform(0.5, 3, size) if is_weighted else np.ones(size)
    settings = {
        "predictions": {"weight": "w"} if is_weighted else {},
        "export": {"slice_values": 1},
    }
    task = Task(kind=kind, slices={"g": "g"}, fairness=["g"], positive_class="a", **settings)
    found = read(task, truths, prediction=answers, g=groups, w=weights)
    metrics = Metrics(render_metrics([task.view()]).decode())
    for measure, oracle in ORACLES.items():
        gap = oracle(
            truths == "a", answers == "a", sensitive_features=groups, sample_weight=weights
        )
        own = found.slice_gaps["g"][measure]
        assert own.lower <= own.value == pytest.approx(gap, abs=1e-6) and own.value < own.upper
        labels = {"window": "all", "slice": "g", "measure": measure}
        assert metrics.value("slice_gap", **labels) == own.value
        assert metrics.value("slice_gap_lower", **labels) == own.lower
    assert found.slice_gaps["g"]["recall"].between[1] == "q"
    for value, part in found.slices["g"].items():
        at = groups == value
        for name, own in part.classes.items():
            pair, given = (truths[at] == name, answers[at] == name), {"sample_weight": weights[at]}
            share = np.average(pair[1], weights=weights[at])
            wanted = precision_score(*pair, **given), recall_score(*pair, **given), share
            assert (own.precision, own.recall, own.predicted_share) == pytest.approx(wanted)


def matrix(counts, weights=(1, 1, 1, 1)):
    cells = {cell: int(n) for cell, n in zip(CELLS, counts, strict=True) if n}
    own = zip(CELLS, counts, weights, strict=True)
    return Confusion(cells, {cell: WeightSums(n * w, n * w * w) for cell, n, w in own})


@pytest.mark.slow
@pytest.mark.parametrize("weights", [(1, 1, 1, 1), (1, 20, 1, 20)])
@pytest.mark.parametrize("sizes", [[5000] * 2, [8, 5000], [300] * 50, [1, 2, 5, 30, 9000] * 10])
def test_equal_groups_seldom_have_a_lower_bound_above_zero(sizes, weights):
    rng, runs = np.random.default_rng(0), 300 if len(sizes) == 2 else 60
    chances = np.array([0.12, 0.08, 0.05, 0.75]) / weights
    false = 0
    for _ in range(runs):
        counts = rng.multinomial(sizes, chances / chances.sum())
        found = gaps({str(n): matrix(own, weights) for n, own in enumerate(counts)}, "y")
        false += any(gap.bounds[0] > 0 for gap in found)
    assert false <= 0.05 * runs


def test_labels_that_are_slower_for_one_group_make_no_gap():
    """Both have a recall of 0.8, but half of b's right answers still wait for their labels."""
    seen = {"a": [800, 200, 200, 800], "b": [400, 200, 200, 400]}
    assert gaps({name: matrix(own) for name, own in seen.items()}, "y")[1].between
    sums = {name: matrix(own, (4 / 3, 1, 1, 4 / 3)).weights for name, own in seen.items()}
    corrected = {
        name: CorrectedConfusion(
            matrix(own), {c: WeightSums(w, w) for c, w in sums[name].items()}, 0
        )
        for name, own in seen.items()
    }
    assert not any(gap.between for gap in gaps(corrected, "y"))


def test_a_tiny_group_neither_makes_a_gap_nor_hides_one():
    groups = {"a": matrix([900, 100, 50, 950]), "tiny": matrix([0, 1, 0, 0])}
    found = {gap.measure: gap for gap in gaps(groups, "y")}
    assert (found["recall"].value, found["recall"].between) == (0.9, None)
    assert found["recall"].bounds[0] == 0 and found["recall"].bounds[1] > 0.9
    assert "false_positive_rate" not in found  # only one group has negatives
    _, recall, _ = gaps(groups | {"b": matrix([700, 300, 50, 950])}, "y")
    assert recall.between == ("a", "b") and 0.1 < recall.bounds[0] < 0.2
