"""Honest models get no warning, and misread ones the remedy that fits."""

import numpy as np
import pytest

from monitor.findings import remedies
from tests.support import misread
from tests.support.misread import (
    BINARY,
    NO_YES,
    Job,
    counted,
    doubts_in,
    doubts_of,
    model,
    names_of,
    rows,
)
from tests.support.oracle import P
from tests.support.pages import page_html
from tests.support.task import Task, record

seeded = np.random.default_rng


@pytest.mark.slow
@pytest.mark.parametrize("make", misread.HONEST)
def test_an_honest_model_gets_no_warning(make):
    for seed, size in enumerate([20, 40, 40, 200] * 15 + [3000] * 4):
        assert doubts_of(make(seeded(seed), size)) == [], seed


@pytest.mark.parametrize("make", misread.BLATANT)
def test_forty_rows_show_a_blatant_fault(make):
    jobs = [make(seeded(seed), 40) for seed in range(20)]
    found = [(doubt.settings, job.remedy) for job in jobs for doubt in doubts_of(job)]
    assert len(found) >= 18 and all(said == right for said, right in found)


@pytest.mark.parametrize("share", [0.02, 0.98])
@pytest.mark.parametrize(
    "make", [misread.flipped, misread.confidence, misread.score_of_the_other_class]
)
def test_a_rare_class_does_not_hide_the_cause(make, share):
    job = make(seeded(1), 15_000, share)
    assert [doubt.settings for doubt in doubts_of(job)] == [job.remedy]


@pytest.mark.parametrize("cut", [0.05, 0.95])
def test_the_other_classs_score_is_known_under_any_threshold(cut):
    job = misread.score_of_the_other_class(seeded(0), 1000, cut=cut)
    assert [doubt.settings for doubt in doubts_of(job)] == [job.remedy]


def test_scores_that_never_fall_under_a_half_may_have_a_higher_threshold():
    truths, scores = model(seeded(0), 2000, [1, 1], 2)
    squeezed = 1 / (1 + np.exp(-scores[:, 1]))
    predicted = NO_YES[(squeezed >= 0.62).astype(int)]
    events = rows(label=NO_YES[truths], prediction=predicted, scores=squeezed)
    assert doubts_of(Job(events, BINARY)) == []
    config = BINARY | {"classes": ["no", "yes"], "threshold": 0.62}
    assert doubts_of(Job(rows(label=NO_YES[truths], prediction=squeezed), config)) == []


def test_a_few_heavy_overrides_are_no_contradiction():
    truths, scores = model(seeded(0), 2000, [1, 1], 2)
    is_overridden = np.arange(2000) % 50 == 0
    predicted = NO_YES[scores.argmax(axis=1) ^ is_overridden]
    weights = np.where(is_overridden, 5000, 1)
    events = rows(label=NO_YES[truths], prediction=predicted, scores=scores[:, 1], w=weights)
    assert doubts_of(Job(events, BINARY | {"predictions": {"weight": "w"}})) == []


def test_scores_need_no_labels_to_contradict_the_class():
    job = misread.classes_out_of_order(seeded(0), 40)
    task = Task(**job.config)
    task.submit(list(map(record, job.rows)), [])
    assert [doubt.settings for doubt in doubts_in(task)] == [job.remedy]


def test_another_models_scores_get_a_plain_statement():
    names, (truths, own) = names_of(3), model(seeded(0), 2000, [1, 1, 1], 1)
    scores = model(seeded(1), 2000, [1, 1, 1], 1)[1]
    events = rows(label=names[truths], prediction=names[own.argmax(axis=1)], scores=scores)
    (doubt,) = doubts_of(Job(events, {"classes": names.tolist()}))
    assert (doubt.labels["cause"], doubt.settings) == ("unrelated", {})


def test_the_wrong_order_of_many_classes_gets_a_plain_statement():
    (doubt,) = doubts_of(misread.classes_out_of_order(seeded(0), 200, count=50))
    assert (doubt.labels["cause"], doubt.settings) == ("improbable", {})


def test_named_scores_are_not_blamed_on_the_order_of_classes():
    job = misread.classes_out_of_order(seeded(0), 100)
    for row in job.rows:
        row["scores"] = dict(zip(job.config["classes"], row["scores"], strict=True))
    (doubt,) = doubts_of(job)
    assert doubt.settings == {} and "The events name the scores so" in doubt.in_full


def test_two_thousand_classes_are_paired():
    names = names_of(2000).tolist()
    right = dict(zip(names[1:] + names[:1], names, strict=True))
    task = Task()
    task.read_pairs({(truth, predicted): 6 for predicted, truth in right.items()})
    assert [d.settings for d in doubts_in(task)] == [{"predictions.class_map": right}]


def test_ids_taken_for_classes_are_not_paired():
    task = Task()
    task.read_pairs({(f"t{n}", f"p{n}"): 1 for n in range(500)})
    assert [(own.code, own.settings) for own in doubts_in(task)] == [("no_shared_class", {})]


def test_new_names_are_seen_in_the_alerts_window():
    task = Task()
    task.read_pairs({("a", "a"): 400, ("b", "b"): 400})
    assert doubts_in(task) == []
    task.advance(7200)
    task.read_pairs({("a", "x"): 30, ("b", "y"): 30})
    assert [own.settings for own in doubts_in(task)] == [
        {"predictions.class_map": {"x": "a", "y": "b"}}
    ]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("days", [0.1, 3])
def test_no_map_is_advised_against_a_period_in_which_the_names_were_right(days, order):
    good = {("a", "a"): 900, ("b", "b"): 900, ("a", "b"): 100, ("b", "a"): 100}
    task, (first, then) = Task(), [good, {("a", "b"): 3000, ("b", "a"): 3000}][::order]
    task.read_pairs(first)
    for share in (0.5, 1):
        task.advance(days * 86_400 * share)
        task.read_pairs(then)
    task.advance(task.now + 60)
    assert doubts_in(task) == []


@pytest.mark.parametrize(
    "cells",
    [
        {("a", "a"): 800, ("b", "c"): 150, ("c", "a"): 48, ("c", "b"): 2},
        {("a", "a"): 800, ("b", "unsure"): 150, ("c", "unsure"): 50},
        {("a", "a"): 800, ("a", "b"): 9} | {(f"t{n}", f"p{n}"): 1 for n in range(25)},
    ],
)
def test_no_map_is_advised_where_a_bad_model_explains_the_counts(cells):
    task = Task()
    task.read_pairs(cells)
    assert doubts_in(task) == []


def test_a_fruitless_search_is_made_again_only_once_the_counts_have_moved(monkeypatch):
    searches, task = [], Task()
    monkeypatch.setattr(remedies, "better_pairing", lambda *given: searches.append(given))
    for pairs, expected in ((400, 2), (2, 2), (2, 2), (30, 4)):
        task.read_pairs({("a", "a"): pairs, ("b", "b"): pairs})
        assert doubts_in(task) == [] and len(searches) == expected


def test_names_from_events_stay_text():
    task = Task()
    task.read_pairs({("<b>`", "x: y"): 30, ("x: y", "<b>`"): 30})
    page = page_html(task.view())
    assert "{&#34;&lt;b&gt;`&#34;: &#34;x: y&#34;, " in page and "<b>`" not in page


def test_no_setting_is_offered_that_would_read_the_environment():
    task = Task()
    task.read_pairs({("${HOME}", "a"): 30, ("a", "${HOME}"): 30})
    assert [doubt.settings for doubt in doubts_in(task)] == [{}]


def test_the_cause_is_still_known_after_a_restart():
    job = misread.vector_out_of_order(seeded(0), 60)
    task = counted(job)
    task.restart()
    (doubt,) = doubts_in(task)
    assert doubt.settings == job.remedy and "--reset-task" in doubt.in_full


def test_labels_for_mistakes_only_are_named_as_another_cause():
    task = Task()
    task.read(*(P(n, 0, "a") for n in range(500)))
    task.read_pairs({("a", "b"): 30, ("b", "a"): 30})
    (doubt,) = doubts_in(task)
    assert "rule out that only mistakes get one" in doubt.in_full
