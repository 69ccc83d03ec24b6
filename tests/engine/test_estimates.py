"""The label-free estimates: what they see, what they cannot, and what they say about it."""

from collections import Counter

import numpy as np
import pytest

from monitor.outputs.metrics import render_metrics
from tests.support.exposition import Metrics
from tests.support.oracle import headline
from tests.support.scored import MODEL, Scored, assessed, binary, by_name, multiclass, read_scored
from tests.support.task import Task

FRAUD = {"classes": ["ok", "fraud"], "positive_class": "fraud"}


def actual(rows):
    return headline(Counter((row.truth, row.predicted) for row in rows))


def published(task):
    return Metrics(render_metrics([task.view()]))


@pytest.mark.slow
def test_the_estimate_falls_on_an_input_shift_before_any_label_arrives():
    task = Task()
    read_scored(task, multiclass(1, 10_000, overconfidence=2), at=0)
    before = published(task).value("estimated_accuracy", window="5m")
    harder = multiclass(2, 10_000, spread=1, overconfidence=2)
    read_scored(task, harder, at=600, labelled=False)
    after = published(task)
    assert after.value("pairs", window="5m") == 0
    assert after.value("estimated_accuracy", window="5m") < before - 0.1
    assert by_name(assessed(task, "5m").estimates) == pytest.approx(actual(harder), abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.5, 0.03])
def test_calibration_corrects_a_model_that_is_far_too_sure(share):
    def too_sure(logits):
        return 1 / (1 + np.exp(-3 * logits - 1))

    task, later = Task(**FRAUD), binary(4, 15_000, share=share, report=too_sure)
    read_scored(task, binary(3, 15_000, share=share, report=too_sure), at=0)
    read_scored(task, later, at=600, labelled=False)
    assert by_name(assessed(task, "5m").estimates) == pytest.approx(actual(later), abs=0.02)


@pytest.mark.slow
def test_the_error_rises_when_the_right_answers_change_and_the_estimate_does_not_see_it():
    task = Task(**FRAUD)
    read_scored(task, binary(5, 10_000), at=0)
    read_scored(task, binary(6, 4000), at=600)
    steady = published(task)
    assert steady.value("estimated_accuracy_error", window="5m") < 0.015

    changed = [r._replace(truth="ok") if r.scores > 0.95 else r for r in binary(7, 4000)]
    read_scored(task, changed, at=1200, labelled=False)
    estimate = published(task).value("estimated_accuracy", window="5m")
    assert estimate == pytest.approx(steady.value("estimated_accuracy", window="5m"), abs=0.01)

    read_scored(task, changed, at=1800)
    error = published(task).value("estimated_accuracy_error", window="5m")
    assert error == pytest.approx(estimate - actual(changed)["accuracy"])
    assert error > 0.1


def test_nothing_is_estimated_until_a_model_version_has_enough_pairs_of_its_own():
    task = Task(**FRAUD, estimates={"min_pairs": 300})
    read_scored(task, binary(8, 300), at=0, model_version="old")
    read_scored(task, binary(9, 299), at=0, model_version="new")
    metrics = published(task)
    assert {s.labels["model_version"] for s in metrics.select("estimated_accuracy")} == {"old"}
    assert metrics.value("calibration_pairs", model_version="new") == 299
    assert not metrics.select("estimated_accuracy_error")


def test_nothing_is_estimated_from_labels_of_a_single_class():
    task = Task(**FRAUD)
    read_scored(task, [row for row in binary(10, 4000) if row.truth == "fraud"], at=0)
    assert not assessed(task).estimates


def test_calibration_survives_a_restart():
    task = Task()
    read_scored(task, multiclass(11, 1500), at=0)
    read_scored(task, multiclass(12, 500), at=600)
    before = task.view().assessment(MODEL)
    task.restart()
    assert task.view().assessment(MODEL) == before
    assert before.windows["5m"].checks


def test_with_implied_labels_estimates_cover_the_newest_predictions_and_learn_from_silence():
    task = Task(**FRAUD, join={"horizon": "1d", "implied_label": "ok"})
    old, new = binary(13, 6000, share=0.1), binary(14, 6000, share=0.1)
    read_scored(task, [row for row in old if row.truth == "fraud"], at=0)
    read_scored(task, [row for row in old if row.truth == "ok"], at=0, labelled=False)
    task.advance(3600)
    assert task.view().assessment(MODEL).calibration_pairs == 0

    task.advance(2 * 86_400)
    read_scored(task, new, at=2 * 86_400, labelled=False)
    window = assessed(task, "5m")
    assert (window.predictions, task.summary("5m").predictions) == (6000, 0)
    assert by_name(window.estimates) == pytest.approx(actual(new), abs=0.025)


def test_by_prediction_time_labels_that_come_first_do_not_bias_the_calibration():
    task = Task(**FRAUD, time_basis="prediction", join={"settle": "1h"})
    read_scored(task, binary(15, 3000), at=0)
    task.advance(4000)
    rows = binary(16, 3000)
    read_scored(task, [row for row in rows if row.truth != row.predicted], at=4000)
    read_scored(task, [row for row in rows if row.truth == row.predicted], 4000, labelled=False)
    estimate = by_name(assessed(task, "5m").estimates)["accuracy"]
    assert estimate == pytest.approx(actual(rows)["accuracy"], abs=0.02)


@pytest.mark.parametrize("scores", [(0.0, 1.0), (0.5, 0.5), (1e-300, 1 - 1e-16)])
def test_scores_that_say_all_or_nothing_give_the_accuracy_seen_so_far(scores):
    low, high = scores
    rows = [Scored("ok", "ok", low)] * 900 + [Scored("fraud", "ok", low)] * 100
    task = Task(**FRAUD)
    read_scored(task, rows + [Scored("fraud", "fraud", high)] * 1000, at=0)
    assert by_name(assessed(task).estimates)["accuracy"] == pytest.approx(0.95, abs=0.001)
