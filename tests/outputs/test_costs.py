"""Costs equal direct sums, and the advised threshold is as cheap as a full search's."""

import numpy as np
import pytest
from sklearn import metrics as oracle

from monitor.config.load import parse_config
from monitor.errors import UsageError
from monitor.findings.judgement import judgement_of
from monitor.outputs.metrics import render_metrics
from monitor.outputs.page.pictures import of_costs
from monitor.outputs.page.render import render_file
from monitor.outputs.report import json_report
from tests.support import late
from tests.support.exposition import Metrics
from tests.support.scored import MODEL
from tests.support.task import T0, Task, record

NAMES = "ok", "fraud"
PRICES = np.array([[0, 1], [20, 0.25]])
BINARY = {
    "classes": NAMES,
    "positive_class": "fraud",
    "alerts": {"min_pairs": 10, "min_class_support": 1},
    "costs": {t: dict(zip(NAMES, PRICES[n].tolist(), strict=True)) for n, t in enumerate(NAMES)},
}


def simulated(size=3000, share=0.1, shift=0.0, scale=1.0):
    rng = np.random.default_rng(1)
    truth = (rng.random(size) < share).astype(int)
    logits = 2 * rng.normal(2 * (truth - 0.5)) + np.log(share / (1 - share))
    return rng, truth, 1 / (1 + np.exp(-(logits * scale + shift)))


def read(task, truths, **columns):
    rows = zip(*(np.asarray(own).tolist() for own in columns.values()), strict=True)
    events = [{"id": str(n), "timestamp": T0, "model": "m"} for n in range(len(truths))]
    task.submit(
        [record(e | dict(zip(columns, r, strict=True))) for e, r in zip(events, rows, strict=True)],
        [record(event | {"label": t}) for event, t in zip(events, truths, strict=True)],
    )
    return json_report(task.view()).models[0].windows["all"]


def read_scores(task, truth, scores, **columns):
    answers = np.take(NAMES, scores >= 0.5)
    return read(task, np.take(NAMES, truth), prediction=answers, scores=scores, **columns)


def cost_at(threshold, truth, scores, weights=None):
    return np.average(PRICES[truth, (scores >= threshold).astype(int)], weights=weights)


def least_cost(truth, scores, weights=None, among=None):
    thresholds = [*np.unique(scores), 2] if among is None else among
    return min(cost_at(each, truth, scores, weights) for each in thresholds)


@pytest.mark.slow
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "shape", [{}, {"share": 0.005}, {"shift": 25}, {"shift": -40}, {"scale": 15}, {"share": 0.9}]
)
def test_the_cost_is_a_direct_sum_and_the_threshold_near_the_cheapest(shape, is_weighted):
    rng, truth, scores = simulated(**shape)
    weights = rng.lognormal(0, 1, len(truth)) if is_weighted else np.ones(len(truth))
    task = Task(**BINARY, predictions={"weight": "w"} if is_weighted else {})
    found = read_scores(task, truth, scores, w=weights)
    assert found.cost_per_case == pytest.approx(cost_at(0.5, truth, scores, weights), 1e-6)
    assert found.cost_per_case_lower < found.cost_per_case <= found.cost_per_case_upper
    advised = cost_at(found.cheapest_threshold, truth, scores, weights)
    assert found.cheapest_threshold_cost == pytest.approx(advised, 1e-6)
    assert advised <= 1.01 * least_cost(truth, scores, weights)


@pytest.mark.parametrize(("low", "high", "share"), [(0.02, 1, 1), (0.01, 0.2, 1), (0.01, 1, 0.4)])
def test_no_threshold_is_advised_in_a_range_whose_cases_are_excluded(low, high, share):
    rng, truth, scores = simulated()
    is_out = (scores >= low) & (scores <= high) & (rng.random(len(truth)) < share)
    task = Task(**BINARY, predictions={"exclude": {"out": "true"}})
    found = read_scores(task, truth, scores, out=is_out)
    first, last = scores[is_out].min(), scores[is_out].max()
    assert not first < found.cheapest_threshold <= last
    kept = truth[~is_out], scores[~is_out]
    outside = [first, *scores[(scores < first) | (scores > last)]]
    assert cost_at(found.cheapest_threshold, *kept) <= 1.01 * least_cost(*kept, among=outside)
    assert b"Cases are excluded at thresholds from" in render_file(task.view(), "all")


@pytest.mark.parametrize(("low", "high", "share"), [(0.05, 0.8, 1), (0.05, 1, 0.4)])
def test_nor_is_the_best_threshold_for_fbeta_in_such_a_range(low, high, share):
    rng, truth, scores = simulated()
    is_out = (scores >= low) & (scores <= high) & (rng.random(len(truth)) < share)
    task = Task(classes=NAMES, positive_class="fraud", predictions={"exclude": {"out": "true"}})
    found = read_scores(task, truth, scores, out=is_out)
    first, last = scores[is_out].min(), scores[is_out].max()
    truth, scores = truth[~is_out], scores[~is_out]
    precision, recall, cuts = oracle.precision_recall_curve(truth, scores)
    is_outside = (cuts < first) | (cuts > last)
    for beta in 0.5, 2:
        threshold, fbeta = found.best_threshold[str(beta)], found.best_threshold_fbeta[str(beta)]
        assert not first < threshold <= last
        assert fbeta == pytest.approx(oracle.fbeta_score(truth, scores >= threshold, beta=beta))
        every = (1 + beta**2) * precision * recall / (beta**2 * precision + recall + 1e-300)
        assert fbeta == pytest.approx(every[:-1][is_outside].max(), abs=0.01)


@pytest.mark.parametrize("form", ["threshold", "confidence", "mapping"])
def test_the_range_is_known_from_any_form_of_score(form):
    _, truth, scores = simulated(500)
    answers, out = np.take(NAMES, scores >= 0.5), {"exclude": {"out": "true"}}
    settings, columns = {
        "threshold": ({"threshold": 0.5, "predictions": out}, {"prediction": scores}),
        "confidence": (
            {"predictions": out | {"confidence": "sure"}},
            {"prediction": answers, "sure": np.maximum(scores, 1 - scores)},
        ),
        "mapping": (
            {"predictions": out},
            {"prediction": answers, "scores": [{"ok": 1 - s, "fraud": s} for s in scores.tolist()]},
        ),
    }[form]
    read(task := Task(**BINARY, **settings), np.take(NAMES, truth), **columns, out=scores > 0.3)
    curve = task.view().cost_curve(MODEL, "all")
    assert curve.thresholds[curve.is_excluded].min() == pytest.approx(0.3, abs=0.03)


def test_a_case_that_is_no_longer_excluded_leaves_its_range_even_after_a_restart():
    _, truth, scores = simulated(500)
    task = Task(**BINARY, predictions={"exclude": {"out": "true"}})
    assert read_scores(task, truth, scores, out=scores > 0.01).cheapest_threshold < 0.01
    task.restart()
    task.now = 1
    found = read_scores(task, truth, scores, timestamp=[T0 + 1] * 500)
    assert found.cheapest_threshold_cost == pytest.approx(least_cost(truth, scores))


def test_exclusion_that_is_blind_to_the_score_bars_no_threshold():
    rng, truth, scores = simulated()
    is_out = rng.random(len(truth)) < 0.3
    task = Task(**BINARY, predictions={"exclude": {"out": "true"}})
    found, kept = read_scores(task, truth, scores, out=is_out), (truth[~is_out], scores[~is_out])
    assert cost_at(found.cheapest_threshold, *kept) <= 1.01 * least_cost(*kept)


def test_no_threshold_is_advised_if_the_excluded_cases_have_no_scores():
    _, truth, scores = simulated(500)
    task = Task(**BINARY, predictions={"exclude": {"out": "true"}})
    given = {"scores": np.where(scores > 0.3, None, scores), "out": scores > 0.3}
    found = read(task, np.take(NAMES, truth), prediction=["ok"] * 500, **given)
    assert found.cheapest_threshold_withheld == "excluded"
    assert b"_threshold" not in render_metrics([task.view()])


@pytest.mark.parametrize(
    ("size", "share", "withheld"), [(150, 0.5, True), (1000, 0.01, True), (500, 0.1, False)]
)
def test_a_threshold_needs_enough_pairs_of_each_class(size, share, withheld):
    _, truth, scores = simulated(size, share)
    found = read_scores(task := Task(**BINARY | {"alerts": {}}), truth, scores)
    assert (found.cheapest_threshold_withheld == "too few") == withheld
    assert (b"200 scored pairs, and 30 of each" in render_file(task.view(), "all")) == withheld


def test_an_invalid_answer_costs_the_dearest_mistake_and_an_unlisted_one_nothing():
    task = Task(classes=["a", "b", "c"], costs={"a": {"a": -1, "b": 3, "c": 7}, "b": {"a": 2}})
    task.read_pairs({("a", "a"): 5, ("a", "b"): 2, ("a", "junk"): 1, ("b", "c"): 2})
    metrics = Metrics(render_metrics([task.view()]).decode())
    assert metrics.value("cost_per_case", window="all") == pytest.approx(0.8)


def test_each_tag_that_is_missed_or_not_true_has_its_cost():
    task = Task(kind="multilabel", costs={"a": {"__none__": 10}, "__none__": {"a": 1, "b": 2}})
    truths, answers = [["a"], ["a", "b"], ["c"], ["b"]], [["b"], ["a"], ["a", "b"], ["b"]]
    found = read(task, truths, prediction=np.array(answers, object))
    assert found.cost_per_case == (12 + 0 + 3 + 0) / 4


def test_a_misspelled_class_in_the_costs_is_told():
    task = Task(costs={"a": {"B": 1}})
    task.read_pairs({("a", "b"): 3})
    found = {each.code: str(each.summary) for each in judgement_of(task.view()).findings}
    assert found["class_never_seen"] == "`costs` names B, which is in no pair."


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("{classes: [a, b], costs: {a: {c: 1}}}", "costs.a.c is 'c', which is not in `classes`"),
        ("{costs: {a: {b: 1e300}}}", "is too large"),
        ("{kind: multilabel, costs: {a: {b: 1}}}", "against __none__"),
        ("{positive_class: a, fairness: [sex]}", "'sex', which is no slice"),
        ("{slices: {sex: sex}, fairness: [sex]}", "needs `positive_class`"),
    ],
)
def test_costs_and_fairness_that_cannot_work_are_refused(settings, words):
    with pytest.raises(UsageError, match=words):
        parse_config(f"tasks: {{t: {settings}}}")


@pytest.mark.slow
def test_labels_that_come_by_the_outcome_bias_neither_the_cost_nor_the_threshold():
    hourly = np.array([100] * 138 + [700] * 6)
    size = hourly.sum()
    rng, truth, scores = simulated(size, 0.2)
    made = np.sort(np.repeat(np.arange(len(hourly)), hourly) + rng.random(size)) * late.HOUR
    answers = (scores >= 0.5).astype(int)
    told = made + late.mistakes_first(0.3)(rng, truth, answers, made)
    cases = late.Cases(made, told, truth, answers, np.zeros(size, int), list(NAMES), scores)
    task = late.LateTask(cases, **BINARY, windows=["6h"])
    early = json_report(task.run(12 * late.HOUR).view()).models[0].windows["all"]
    real = cost_at(0.5, truth, scores)
    assert early.cheapest_threshold_withheld in ("labels unseen", "too few")
    assert early.cost_per_case_lower < real < early.cost_per_case_upper
    found = json_report(task.run(6 * late.DAY, late.DAY).view()).models[0].windows["6h"]
    assert found.plain_cost_per_case > 2 * real
    assert found.cost_per_case == pytest.approx(real, 0.15)
    assert found.cheapest_threshold_cost == pytest.approx(least_cost(truth[::4], scores[::4]), 0.25)
    assert cost_at(found.cheapest_threshold, truth, scores) < 1.1 * cost_at(
        1 / 20.75, truth, scores
    )


def test_probabilities_rounded_to_0_and_1_do_not_stretch_the_chart():
    _, truth, scores = simulated()
    scores = np.r_[0, 1, scores[2:].round(2)]
    read_scores(task := Task(**BINARY), truth, scores)
    ticks = [float(text) for _, text in of_costs(task.view(), MODEL, "all").thresholds]
    assert all(0.01 <= tick <= 0.99 for tick in ticks)


def test_a_threshold_beside_a_probability_of_0_lies_midway():
    found = read_scores(Task(**BINARY), np.tile([0, 1], 200), np.tile([0, 0.01], 200))
    assert found.cheapest_threshold == pytest.approx(0.005, abs=1e-4)
