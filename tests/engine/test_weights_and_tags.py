"""Weighted and multi-label series equal scikit-learn's, whatever becomes of the events."""

import random

import numpy as np
import pytest
from sklearn import metrics

from monitor.engine.sparse_counts import total
from monitor.engine.weights import digits, summed
from monitor.outputs.metrics import render_metrics
from tests.support import stories
from tests.support.exposition import Metrics
from tests.support.paper_cluster import PaperCluster
from tests.support.scored import Scored, binary, multiclass, read_scored
from tests.support.task import T0, Task, record

WINDOWS = {"1m": 60, "5m": 300}
JOIN = {"horizon": f"{stories.HORIZON_S}s", "grace": "1h"}
END = 410
each_task = pytest.mark.parametrize("name", ["WEIGHTED", "AUDITED", "TAGS", "WEIGHTED_TAGS"])


def series(task):
    return Metrics(render_metrics([task.view()]))


def read(task, events):
    task.submit(*([record(e) for s, e in events if s == own] for own in ("predictions", "labels")))


def told(rng, settings, events, **join):
    """A task that has read them in uneven batches, with restarts, as its clock went on."""
    task = Task(**settings, windows=list(WINDOWS), time_basis="label", join=JOIN | join)
    task.now = END - 200
    while events:
        size = rng.choice([1, 5, 40])
        read(task, events[:size])
        events = events[size:]
        task.advance(min(END, task.now + rng.randrange(20)))
        if rng.random() < 0.2:
            task.restart()
    task.advance(END)
    return task


@pytest.mark.slow
@each_task
@pytest.mark.parametrize("seed", range(4))
def test_every_window_equals_scikit_learn(name, seed):
    rng, settings = random.Random(seed), getattr(stories, name)
    events = stories.story(rng, [6, 40, 120, 120][seed], settings, T0)
    task = told(rng, settings, events)
    assert (
        stories.check(series(task), stories.joined(events, settings), settings, T0 + END, WINDOWS)
        > 30
    )
    assert task.health.events == {s: sum(own == s for own, _ in events) for s in task.health.events}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "implied"), [("WEIGHTED", "a"), ("WEIGHTED_TAGS", ["a"])])
def test_implied_labels_go_to_every_silent_prediction_but_the_excluded(name, implied):
    rng, settings = random.Random(5), getattr(stories, name) | {"labels": {"weight": "w"}}
    events = stories.story(rng, 100, settings, T0)
    task = told(rng, settings, events, implied_label="a")
    task.advance(2 * 3600)
    cases = stories.joined(events, settings, implied)
    assert stories.check(series(task), cases, settings, T0 + task.now, WINDOWS) > 50
    assert task.health.implied == sum("is_implied" in c and not c["is_excluded"] for c in cases)
    assert (task.health.pending, task.health.expired, task.cases_held) == (0, 0, 0)


@pytest.mark.slow
@each_task
def test_a_cluster_gives_the_same(name):
    rng, settings = random.Random(7), getattr(stories, name)
    events = stories.story(rng, 100, settings, T0)
    cluster = PaperCluster(**settings, windows=list(WINDOWS), join=JOIN)
    for number, (stream, event) in enumerate(events):
        cluster.write(stream, event, number % 2)
        if number % 90 == 0:
            cluster.advance(END - 100 + number // 90)
            cluster.forward(rewind=10)
            rng.choice(cluster.shards).rebuild()
    cluster.advance(END)
    found = series(cluster)
    assert stories.check(found, stories.joined(events, settings), settings, T0 + END, WINDOWS) > 100
    assert found.total("monitor_excluded_events_total") == sum(
        event["state"] != "fine" and "exclude" in settings.get(stream, {})
        for stream, event in events
    )


@each_task
def test_withdrawing_every_label_leaves_no_cell_of_any_pair(name):
    rng, settings = random.Random(1), getattr(stories, name)
    events = stories.story(rng, 60, settings, T0, span_s=1)
    labels = [each for each in events if each[0] == "labels" and each[1]["timestamp"] < T0 + 99]
    predictions = [each for each in events if each[0] == "predictions"]
    gone = {"label": None, "timestamp": T0 + 99, "state": "fine"}
    withdrawals = [(stream, event | gone) for stream, event in labels]
    with_labels = told(rng, settings, predictions + labels + withdrawals)
    without = told(rng, settings, predictions)
    sizes = [
        {model: len(total(own.totals["all"])) for model, own in task.view().snapshot.counts.items()}
        for task in (with_labels, without)
    ]
    assert sizes[0] == sizes[1]


def test_the_label_of_an_excluded_prediction_is_not_unmatched():
    task = Task(predictions={"exclude": {"action": "declined"}}, join={"horizon": "10s"})
    made = {"id": 1, "timestamp": T0, "action": "declined"}
    read(task, [("labels", {"id": 1, "label": "fraud", "timestamp": T0}), ("predictions", made)])
    task.advance(1000)
    health = task.health
    assert (sum(health.matching_nothing().values()), health.expired, health.pending) == (0, 0, 0)
    assert (health.excluded["predictions"], health.rejected["predictions"]) == (1, {})


def test_a_rate_may_change_and_each_pair_keeps_its_own():
    task = Task(predictions={"sample_rate": {"ok": 0.1}})
    task.read_pairs({("ok", "ok"): 3})
    before = task.config.meaning()
    task.restart(predictions={"sample_rate": {"ok": 0.5}})
    task.read_pairs({("ok", "ok"): 4})
    assert series(task).confusion() == {("ok", "ok"): 38}
    assert task.config.meaning() == before != Task().config.meaning()


def test_numbers_of_any_size_add_up_to_eight_digits():
    numbers = 10 ** np.random.default_rng(0).uniform(-36, 50, 5000)
    _, sums = summed(*digits(numbers))
    assert sums == pytest.approx(numbers, rel=3e-8, abs=0)


def weighted(rows, seed=0):
    weights = np.random.default_rng(seed).choice([0.3, 1, 10, 47.5], len(rows))
    for weight in np.unique(weights):
        yield [row for row, own in zip(rows, weights, strict=True) if own == weight], float(weight)


def test_weighted_ranking_scores_equal_scikit_learns():
    task = Task(classes=["ok", "fraud"], positive_class="fraud", predictions={"weight": "w"})
    truth, scores, weights = [], [], []
    for rows, weight in weighted(
        binary(0, 3000, report=lambda x: np.round(1 / (1 + np.exp(-x)), 3))
    ):
        read_scored(task, rows, at=0, w=weight)
        truth += [row.truth == "fraud" for row in rows]
        scores += [row.scores for row in rows]
        weights += [weight] * len(rows)
    found, given = series(task), {"y_true": truth, "y_score": scores, "sample_weight": weights}
    assert found.value("roc_auc", window="all") == pytest.approx(
        metrics.roc_auc_score(**given), abs=1e-6
    )
    assert found.value("average_precision", window="all") == pytest.approx(
        metrics.average_precision_score(**given), abs=1e-6
    )
    assert found.value("calibration_error", window="all") == pytest.approx(
        calibration_error(scores, truth, weights), abs=1e-6
    )


def calibration_error(claims, hits, weights):
    tenths = np.minimum((np.array(claims) * 10 + 1e-9).astype(int), 9)
    gaps = np.bincount(tenths, (np.array(claims) - hits) * weights)
    return np.abs(gaps).sum() / np.sum(weights)


@pytest.mark.slow
def test_estimates_of_a_sampled_log_are_those_of_all_traffic():
    def sampled(rows):
        return [row for n, row in enumerate(rows) if row.predicted == "fraud" or n % 10 == 0]

    settings = {"classes": ["ok", "fraud"], "positive_class": "fraud"}
    task = Task(**settings, predictions={"sample_rate": {"ok": 0.1}})
    read_scored(task, sampled(binary(0, 40_000, share=0.2)), at=0)
    read_scored(task, sampled(later := binary(1, 40_000, share=0.2)), at=1000, labelled=False)
    truth, said = [row.truth for row in later], [row.predicted for row in later]
    assert series(task).value("estimated_balanced_accuracy", window="5m") == pytest.approx(
        metrics.balanced_accuracy_score(truth, said), abs=0.015
    )


MANY = [f"class {number:03}" for number in range(100)]
SHAPES = {
    "a list": lambda scores: list(scores.values()),
    "a mapping": lambda scores: scores,
    "the top five": lambda scores: [
        {"label": name, "score": scores[name]} for name in sorted(scores, key=scores.get)[:-6:-1]
    ],
}


def of_many(seed, size, spread):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, spread, (size, len(MANY)))
    truths = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    scores = 0.7 * chances + 0.3 / len(MANY)  # it is less sure than it could be
    return [
        Scored(MANY[truth], MANY[np.argmax(row)], dict(zip(MANY, row, strict=True)))
        for truth, row in zip(truths, scores.tolist(), strict=True)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("listed", [True, False])
def test_a_hundred_classes_have_top_k_calibration_and_an_estimate(shape, listed):
    def sent(rows):
        return [row._replace(scores=SHAPES[shape](row.scores)) for row in rows]

    own = {"output": "ranking" if shape == "the top five" and not listed else None}
    classes = MANY if listed or shape == "a list" else None
    task = Task(top_k=[1, 5], predictions=own, classes=classes)
    read_scored(task, sent(rows := of_many(0, 3000, spread=5)), at=0)
    read_scored(task, sent(harder := of_many(1, 3000, spread=3)), at=1000, labelled=False)
    found, truth = series(task), [row.truth for row in rows]
    scores = np.array([list(row.scores.values()) for row in rows])
    for k in (1, 5):
        assert found.value("top_k_accuracy", window="all", k=str(k)) == pytest.approx(
            metrics.top_k_accuracy_score(truth, scores, k=k, labels=MANY)
        )
    hits = [row.truth == row.predicted for row in rows]
    assert found.value("calibration_error", window="all") == pytest.approx(
        calibration_error(scores.max(axis=1), hits, np.ones(len(rows))), abs=1e-6
    )
    actual = np.mean([row.truth == row.predicted for row in harder])
    assert np.mean(hits) - actual > 0.15
    assert found.value("estimated_accuracy", window="5m") == pytest.approx(actual, abs=0.03)
    assert not any(map(found.select, ("roc_auc", "log_loss", "estimated_macro_f1")))
    assert task.health.invalid_scores == {}


def test_a_larger_k_starts_empty_and_the_others_keep_their_counts():
    task = Task(top_k=[2])
    read_scored(task, multiclass(0, 200), at=0)
    before = series(task).value("top_k_accuracy", window="all", k="2")
    task.restart(top_k=[2, 3])
    assert series(task).value("top_k_accuracy", window="all") == before
