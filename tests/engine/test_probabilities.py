"""Scores from probabilities equal scikit-learn's, and corrections undo them exactly."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from monitor.engine import keys
from monitor.engine.counts import probabilities
from monitor.engine.events import SEPARATOR
from monitor.engine.probabilities.coding import MAX_CLASSES
from monitor.engine.sparse_counts import SparseCounts, total
from tests.engine.test_against_batch_join import HORIZON, JOIN, WINDOWS, clock_lists, streams
from tests.support.oracle import L, P, batch_join, in_window
from tests.support.scored import MODEL, Scored, assessed, binary, by_name, multiclass, read_scored
from tests.support.task import T0, Task

FRAUD = {"classes": ["ok", "fraud"], "positive_class": "fraud"}


def logistic(logits):
    return np.exp(-np.logaddexp(0, -logits))


def counted(rows, **config):
    task = Task(**config)
    read_scored(task, rows, at=0)
    return assessed(task)


def stored_counts(task):
    """The keys under which any cell of probabilities is stored."""
    counts = (b"T" + keys.WINDOWS, b"T" + keys.ARRIVAL_WINDOWS)
    stored = {key: value for key, value in task.storage.data.items() if key.startswith(counts)}
    return [k for k, own in stored.items() if probabilities.of_all_kinds(SparseCounts.load(own))]


REPORTS = {
    "calibrated": logistic,
    "crowded near 0": lambda logits: 1e-7 * logistic(logits),
    "crowded near 1": lambda logits: logistic(logits + 16),
    "squeezed above 0.99": lambda logits: 0.99 + 0.01 * logistic(logits),
    "squeezed above 0.999": lambda logits: 0.999 + 0.001 * logistic(logits),
    "squeezed above 0.9999999": lambda logits: 1 - 1e-7 * logistic(-logits),
    "crowded at both ends": lambda logits: logistic(12 * logits),
    "timid": lambda logits: logistic(logits / 4),
    "two decimals": lambda logits: logistic(logits).round(2),
}


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.5, 0.01])
@pytest.mark.parametrize("report", REPORTS)
def test_binary_scores_equal_scikit_learns(report, share, request):
    if (report, share) == ("squeezed above 0.9999999", 0.01):
        reason = "a stated limit: these share a few bins, and average precision is 0.0022 off"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    rows = binary(1, 10_000, share=share, report=REPORTS[report])
    given = [row.truth == "fraud" for row in rows], [row.scores for row in rows]
    found = by_name(counted(rows, **FRAUD).scores)
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(*given), abs=0.002)
    expected = metrics.average_precision_score(*given)
    assert found["average_precision"] == pytest.approx(expected, abs=0.002)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(*given), abs=1e-6)
    assert found["brier_score"] == pytest.approx(metrics.brier_score_loss(*given), abs=1e-6)


@pytest.mark.parametrize("form", ["whole", "two decimals", "zeros left out"])
def test_multiclass_scores_equal_scikit_learns(form):
    rows = multiclass(2, 5000, overconfidence=2)
    table = np.array([list(row.scores.values()) for row in rows]).round(
        15 if form == "whole" else 2
    )
    rows = [
        row._replace(
            scores={c: p for c, p in zip("abcd", own, strict=True) if p or "out" not in form}
        )
        for row, own in zip(rows, table.tolist(), strict=True)
    ]
    truths = [row.truth for row in rows]
    one_hot = np.array(truths)[:, None] == np.array(list("abcd"))
    found = by_name(counted(rows).scores)
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(one_hot, table), abs=0.002)
    expected = metrics.average_precision_score(one_hot, table)
    assert found["average_precision"] == pytest.approx(expected, abs=0.002)
    with warnings.catch_warnings(action="ignore"):  # that rounded rows do not add up to 1
        assert found["log_loss"] == pytest.approx(metrics.log_loss(truths, table), abs=1e-6)
        expected = metrics.brier_score_loss(truths, table)
    assert found["brier_score"] == pytest.approx(expected, abs=1e-6)


def test_one_number_needs_no_list_of_classes():
    rows = binary(3, 2000)
    named, unnamed = counted(rows, **FRAUD), counted(rows, positive_class="fraud")
    assert unnamed.scores == named.scores
    assert by_name(unnamed.estimates) == pytest.approx(by_name(named.estimates))


def test_calibration_error_is_the_mean_gap_over_tenths():
    rows = [
        *[Scored("fraud", "ok", 0.3)] * 5,
        *[Scored("ok", "ok", 0.3)] * 5,
        *[Scored("fraud", "fraud", 1.0)] * 21,
        *[Scored("ok", "fraud", 1.0)] * 9,
    ]
    window = counted(rows, **FRAUD)
    assert np.array(window.reliability) == pytest.approx(
        np.array([(3, 10, 10, 0.3, 0.5), (9, 30, 30, 1.0, 0.7)]), abs=1e-6
    )
    assert by_name(window.scores)["calibration_error"] == pytest.approx((2 + 9) / 40, abs=1e-6)


def test_without_a_positive_class_calibration_is_of_the_predicted_class():
    scores = {"a": 0.1, "b": 0.7, "c": 0.2}
    window = counted([Scored("b", "b", scores), Scored("c", "b", scores)])
    assert by_name(window.scores)["calibration_error"] == pytest.approx(0.2, abs=1e-6)


def test_ranking_scores_are_left_out_when_only_negatives_are_true():
    window = counted([Scored("ok", "ok", 0.1), Scored("ok", "fraud", 0.9)], **FRAUD)
    found = by_name(window.scores)
    assert (found["roc_auc"], found["average_precision"], window.thresholds) == (None, None, [])


@pytest.mark.parametrize("report", ["calibrated", "two decimals", "crowded near 0"])
def test_best_threshold_gives_the_fbeta_it_says_and_none_gives_much_more(report):
    rows = binary(4, 5000, share=0.05, report=REPORTS[report])
    truths, scores = [row.truth == "fraud" for row in rows], np.array([r.scores for r in rows])
    precision, recall, _ = metrics.precision_recall_curve(truths, scores)
    thresholds = counted(rows, **FRAUD).thresholds
    assert [best.beta for best in thresholds] == [0.5, 2]
    for beta, threshold, fbeta in thresholds:
        assert fbeta == pytest.approx(metrics.fbeta_score(truths, scores >= threshold, beta=beta))
        every = (1 + beta**2) * precision * recall / (beta**2 * precision + recall + 1e-300)
        assert fbeta == pytest.approx(every.max(), abs=0.002)


def scores_of(prediction):
    """They differ between the repeats of one id, so that replacing one shows."""
    first = (prediction.place[1] * 37 % 80 + 1) / 100
    return {"a": first, "b": 0.9 - first, "c": 0.1}


def contents(task, model):
    """Every prediction scores a, b and c, so the classes have the same numbers in any order."""
    own = task.view().snapshot.counts[f"{model}{SEPARATOR}unknown"]
    histograms = probabilities.read(own.totals, own.numbering, is_weighted=False)
    sides = {"predictions": histograms.predictions, "pairs": histograms.pairs}
    return {
        (side, window): (vector.keys.tolist(), vector.values.tolist())
        for side, lazy_sums in sides.items()
        for window, counts in lazy_sums.items()
        if (vector := total(counts))
    }


@pytest.mark.slow
@settings(max_examples=60)
@given(streams(), clock_lists, st.integers(300, 420), st.sampled_from([None, 0, 50, 150]))
def test_any_order_with_corrections_and_restarts_leaves_the_counts_of_the_final_cases(
    stream, clocks, end, settle
):
    config = {"join": JOIN, "windows": list(WINDOWS)}
    if settle is not None:
        config |= {"join": JOIN | {"settle": f"{settle}s"}, "time_basis": "prediction"}
    task = Task(**config)
    for (event, then), clock in zip(stream, sorted(clocks), strict=False):
        task.read(event, at=clock, scores=scores_of(event))
        if then != "go on":
            task.advance(clock)
        if then == "restart":
            task.restart()
    task.advance(end)

    events = [event for event, _ in stream]
    made = [e._replace(predicted=e) for e in events if isinstance(e, P)]
    cases = batch_join(made, [e for e in events if isinstance(e, L)], HORIZON)
    clean = Task(**config)
    clean.advance(end)
    for number, case in enumerate(cases):
        label = [] if case.truth is None else [L(number, case.pair_time, case.truth)]
        clean.read(case.predicted._replace(id=number), *label, scores=scores_of(case.predicted))
    clean.advance(end)
    for model in {case.model for case in cases}:
        assert contents(task, model) == contents(clean, model)
        own = [case for case in cases if case.model == model]
        assessment = task.view().assessment(f"{model}{SEPARATOR}unknown")
        for window, span in WINDOWS.items():
            recent = [c for c in own if in_window(T0 + c.prediction_time, T0 + end, span)]
            assert assessment.windows[window].predictions == len(recent)
            assert assessment.windows[window].pairs == sum(task.cells(window, model).values())


def test_withdrawing_every_label_leaves_no_trace_of_the_pairs():
    task = Task(**FRAUD)
    for number in range(40):
        task.read(P(number, 0, "ok"), L(number, 1, "fraud"), at=1, scores=number / 41)
    task.read(*(L(number, 2, None) for number in range(40)), at=2)
    task.restart()
    assert {side for side, _ in contents(task, "m")} == {"predictions"}


def test_a_repeat_without_scores_takes_the_earlier_scores_away():
    task = Task(**FRAUD)
    task.read(P("x", 0, "ok"), L("x", 1, "ok"), at=1, scores=0.2)
    task.read(P("x", 1, "ok"))
    assert (contents(task, "m"), task.cells()) == ({}, {("ok", "ok"): 1})


def test_another_positive_class_starts_the_probabilities_afresh_and_keeps_the_pairs():
    task = Task(**FRAUD)
    task.read(P("x", 0, "ok"), P("y", 0, "ok"), L("x", 1, "ok"), at=1, scores=0.2)
    task.restart(**FRAUD | {"positive_class": "ok"})
    assert task.runner.forgot_probabilities and not stored_counts(task)
    task.restart(**FRAUD)
    task.read(P("z", 2, "ok"), L("z", 2, "ok"), at=2, scores=0.5)
    task.read(L("x", 3, "fraud"), L("y", 3, "ok"), at=3)
    task.read(P("y", 3, "fraud"))
    window = assessed(task)
    assert (window.predictions, window.pairs, sum(task.cells().values())) == (1, 1, 3)
    assert by_name(window.scores)["log_loss"] == pytest.approx(np.log(2), abs=1e-6)


def test_a_new_window_is_not_corrected_for_what_it_never_held():
    task = Task(**FRAUD, windows=["5m"])
    task.read(P("x", 0, "ok"), L("x", 1, "ok"), at=1, scores=0.2)
    task.restart(**FRAUD, windows=["1h"])
    task.read(P("x", 2, "ok"), at=2)
    assert contents(task, "m") == {}
    assert not stored_counts(task)


def test_a_clock_that_steps_back_restarts_the_windows_without_going_negative():
    task = Task(**FRAUD, windows=["5m"], join={"max_future": "1h"})
    task.read(P("x", 900, "ok"), L("x", 900, "ok"), at=900, scores=0.2)
    task.advance(700)
    task.read(P("x", 901, "ok"))
    task.advance(950)
    assert contents(task, "m") == {}


def test_buckets_that_leave_are_deleted_from_the_store():
    task = Task(**FRAUD, windows=["5m"])
    for second in range(0, 200, 10):
        read_scored(task, binary(second, 20), at=second)
    read_scored(task, [Scored("ok", "ok", None)], at=600)
    assert {window for _, window in contents(task, "m")} == {"all"}
    assert {key[2:3] for key in stored_counts(task)} == {b"a"}


def test_a_retired_model_version_gets_its_calibration_back():
    task = Task(**FRAUD, windows=["5m"])
    read_scored(task, binary(5, 100), at=0)
    task.advance(1000)
    assert task.view().assessment(MODEL) is None
    read_scored(task, binary(6, 10), at=1000)
    assert task.view().assessment(MODEL).calibration_pairs == 110


def test_classes_past_the_limit_keep_only_the_probability_of_the_predicted_one():
    task = Task()
    names = [f"c{number}" for number in range(MAX_CLASSES + 2)]
    read_scored(task, [Scored(name, name, {name: 1.0}) for name in names[:-2]], at=0)
    read_scored(task, [Scored(names[-1], "c0", {"c0": 1.0})], at=0)
    expected = -np.log(np.finfo(float).eps) / (MAX_CLASSES + 1)
    assert by_name(assessed(task).scores)["log_loss"] == pytest.approx(expected, abs=1e-6)
    read_scored(task, [Scored(name, name, {name: 0.75, "c0": 0.25}) for name in names[-2:]], at=0)
    assert task.health.invalid_scores == {}
    assert assessed(task).pairs == sum(task.cells().values()) == MAX_CLASSES + 3
    scores = by_name(assessed(task).scores)
    assert scores["log_loss"] is None
    assert scores["calibration_error"] == pytest.approx((1 + 2 * 0.25) / (MAX_CLASSES + 3))


def test_a_task_without_scores_stores_nothing_for_them():
    task = Task()
    task.read(P("x", 0, "a"), L("x", 1, "a"), at=1)
    assert not stored_counts(task)
    assert not any(key.startswith(b"T" + keys.SCORED_CLASSES) for key in task.storage.data)
    assert task.view().assessment(MODEL) is None
