"""Versions are compared on the ids that both predicted, whatever the order, restarts and shards."""

import random
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from monitor.engine.confusion import Confusion
from monitor.engine.events import SEPARATOR
from monitor.findings import verdicts
from monitor.outputs.metrics import render_metrics
from monitor.scores.runs import variance_factor
from monitor.scores.scores import headlines
from tests.support import oracle, stories
from tests.support.exposition import Metrics
from tests.support.paper_cluster import PaperCluster
from tests.support.task import T0, Task, record
from tests.support.versions import Versions

COMPARE = {"compare": {"baseline": "m"}}
JOIN = {"join": {"horizon": f"{stories.HORIZON_S}s", "grace": "1000s", "max_future": "1h"}}
BY_VERSION = {"model": None, "version": "model"}
PLAIN = stories.SLICES | {"predictions": {}}
END = 420


def settings_for(story):
    predictions = story["predictions"] | BY_VERSION
    return story | COMPARE | JOIN | {"predictions": predictions, "windows": ["2m"]}


def lone(events, settings, rng):
    task = Task(**settings)
    task.now = END
    while events:
        some, events = events[: (size := rng.randint(1, 60))], events[size:]
        task.submit(
            *([record(e) for s, e in some if s == own] for own in ("predictions", "labels"))
        )
        if rng.random() < 0.3:
            task.restart()
    return task.view()


def sharded(events, settings, rng):
    cluster = PaperCluster(**settings)
    cluster.now = END - 1
    for stream, event in events:
        cluster.write(stream, event, rng.randrange(2))
        if rng.random() < 0.02:
            cluster.forward()
            rng.choice(cluster.shards).run(commit=rng.random() < 0.5)  # or it is killed
    cluster.advance(END)
    return cluster.view()


def sklearn_scores(truths, said, weights, is_multilabel):
    if not is_multilabel:
        said = [name if name in stories.CLASSES else "__invalid__" for name in said]
        present = sorted({*truths, *said} - {"__invalid__"})
    else:
        truths, said = (
            MultiLabelBinarizer(classes=stories.CLASSES).fit_transform(c) for c in (truths, said)
        )
        present = np.flatnonzero((truths | said).any(axis=0))
    given = {"y_true": truths, "y_pred": said, "sample_weight": weights}
    return {
        "accuracy": metrics.accuracy_score(**given),
        "macro_f1": metrics.f1_score(**given, labels=present, average="macro", zero_division=0),
    }


@pytest.mark.slow
@pytest.mark.parametrize("run", [lone, sharded])
@pytest.mark.parametrize(
    "story",
    [PLAIN, stories.WEIGHTED | {"predictions": stories.EXCLUDE}, stories.TAGS],
    ids=["plain", "weighted labels", "tags"],
)
def test_comparison_equals_a_batch_join_under_corrections_and_kills(run, story):
    rng, settings = random.Random(3), settings_for(story)
    events = stories.story(rng, 400, settings, T0)
    series = Metrics(render_metrics([run(events, settings, rng)]))
    pairs = [
        c
        for c in stories.joined(events, settings)
        if c["truth"] is not None and not c["is_excluded"]
    ]
    others = {case["id"]: case for case in pairs if case["model"] == "n"}
    for window, span in (("all", None), ("2m", 120)):
        baseline = [c for c in pairs if c["model"] == "m"]
        baseline = [
            c for c in baseline if not span or oracle.in_window(c["pair_time"], T0 + END, span)
        ]
        shared = [c for c in baseline if others.get(c["id"], {}).get("truth") == c["truth"]]
        labels = {"model_version": "n", "baseline_version": "m", "window": window}
        assert series.value("comparison_pairs", **labels) == len(shared) > 5
        assert series.value("comparison_paired", **labels) == 1
        missing = series.value("comparison_missing_share", **labels)
        assert missing == pytest.approx(1 - len(shared) / len(baseline))
        truths, weights = ([case[key] for case in shared] for key in ("truth", "weight"))
        theirs, ours = (
            sklearn_scores(truths, [c["prediction"] for c in own], weights, "kind" in story)
            for own in (shared, [others[case["id"]] for case in shared])
        )
        for name in theirs:
            found = series.value(f"comparison_{name}_difference", **labels)
            assert found == pytest.approx(ours[name] - theirs[name], abs=1e-6)
    assert not series.select("comparison_pairs", model_version="m")


@pytest.mark.parametrize("name", headlines())
def test_slopes_are_those_of_the_formula(name):
    rng, score = random.Random(0), headlines()[name]
    cells = {(t, p): rng.randint(50, 500) * (1 + 9 * (t == p)) for t in "abc" for p in "abcd"}
    slopes, before = score.slopes(Confusion(cells), 2), score.formula(Confusion(cells), 2)
    for cell in cells:
        after = score.formula(Confusion(cells | {cell: cells[cell] + 0.01}), 2)
        assert slopes.of(cell) == pytest.approx((after - before) / 0.01, rel=1e-3, abs=1e-10)


def test_a_shadow_that_skips_its_mistakes_is_not_called_better():
    versions = Versions().read(8000, v1=True, v2=True).read(400, v1=False, v2=True)
    assert versions.standing() == "better"
    versions.read(1000, v1=True).read(600, v1=False)
    assert versions.comparison().skips.share == pytest.approx(0.16)
    assert versions.standing() == "incomplete"


def test_a_shadow_has_not_missed_what_came_before_it():
    versions = Versions().read(5000, v1=True)
    versions.task.now = 3600
    versions.read(100, v1=True).read(900, v1=True, v2=True).read(300, v1=False, v2=True)
    assert versions.standing() == "undecided"
    versions.task.now += 60
    versions.read(1000, v1=True, v2=True)
    assert (versions.comparison().skips.share, versions.standing()) == (0, "better")


def test_a_canary_is_judged_on_its_own_pairs_despite_a_few_retries():
    versions = Versions().read(9000, v1=True).read(1000, v1=False).read(10, v1=True, v2=True)
    found = versions.read(1390, v2=True).read(600, v2=False).comparison()
    assert (found.is_paired, found.pairs, versions.standing()) == (False, 10, "worse")
    assert found.differences[0].score.value == pytest.approx(0.7 - 9010 / 10010)


def test_versions_that_never_disagree_are_within_a_margin_only_after_enough_pairs():
    versions = Versions(compare={"baseline": "1", "margin": 0.005})
    assert versions.read(300, v1=True, v2=True).standing() == "undecided"
    assert versions.read(3000, v1=True, v2=True).standing() == "not_worse"


def test_a_model_of_another_name_is_compared_with_the_only_baseline():
    versions = Versions().read(2000, "challenger", v1=True, v7=False)
    assert versions.comparison("7", "challenger").pairs == 2000
    assert versions.standing("7", "challenger") == "worse"


def test_a_new_baseline_starts_empty_and_corrections_of_earlier_pairs_stay_exact():
    versions = Versions().read(1000, v1=True, v2=False)
    versions.task.restart(compare={"baseline": "2"})
    assert (versions.comparison("1").pairs, versions.standing("1")) == (0, "undecided")
    labels = [record({"id": n, "label": "c", "timestamp": T0 + 1}) for n in range(1, 11)]
    versions.task.submit([], labels)
    joint = versions.task.view().windows["all"][f"m{SEPARATOR}1"].joint(is_kin=True)
    assert joint.cells == Counter({("c", "a", "b"): 5, ("c", "b", "a"): 5})
    assert versions.task.view().windows["all"][f"m{SEPARATOR}1"].confusion.pairs == 1000


def test_a_baseline_that_no_version_has_is_named():
    view = Versions(compare={"baseline": "v1"}).read(5, v1=True).task.view()
    assert "No version in use is called v1" in verdicts.why_not_compared(view, view.models[0])


def having_read(settings, *groups):
    """Each group is a count, a minute, the true class, and each version's answer or None."""
    task, predictions, labels = Task(**{"compare": {"baseline": "1"}} | settings), [], []
    for group, (count, minute, truth, *answers) in enumerate(groups):
        for n in range(count):
            shared = {"id": f"{group} {n}", "timestamp": T0 + 60 * minute}
            labels.append(record(shared | {"label": truth}))
            predictions += [
                record(shared | {"prediction": answer, "model_version": version})
                for version, answer in zip("12", answers, strict=True)
                if answer
            ]
    task.now = 60 * max(group[1] for group in groups)
    task.submit(predictions, labels)
    view = task.view()
    found = view.comparison(f"default{SEPARATOR}2", "all")
    scores = {each.score.name: each.score for each in found.differences}
    return found, scores, {n: verdicts.standing(view, found, s) for n, s in scores.items()}


def test_versions_that_are_sampled_by_their_own_answers_are_judged_on_their_own_pairs():
    """Of 1,000 frauds version 1 finds 900, and version 2 only 500. One `ok` in five is logged."""
    found, scores, standings = having_read(
        {"predictions": {"sample_rate": {"ok": 0.2}}},
        (3000, 0, "ok", "ok", "ok"),
        (500, 0, "fraud", "fraud", "fraud"),
        (20, 0, "fraud", "ok", "ok"),
        (80, 0, "fraud", "fraud", "ok"),
        (320, 0, "fraud", "fraud", None),
    )
    assert not found.is_paired and standings["balanced_accuracy"][0] == "worse"
    assert scores["balanced_accuracy"].value == pytest.approx(-0.2)


BETTER = (
    (9000, 0, "a", "a", "a"),
    (300, 0, "a", "b", "a"),
    (700, 0, "b", "a", "a"),
    (900, 0, "b", "b", "b"),
)


@pytest.mark.parametrize(
    ("groups", "verdict", "why"),
    [
        (BETTER, "better", "It is better"),
        (
            [*BETTER, (20, 0, "c", "c", "c"), (30, 0, "c", "c", None)],
            "incomplete",
            "60.0% of the baseline's cases of the class c",
        ),
        (
            [(9000, 0, "a", "a", "a"), (20, 0, "b", "a", "b"), (60, 0, "a", "a", None)],
            "incomplete",
            "The most allowed is 0.04%",
        ),
        (
            [BETTER[0], (80, 0, "a", "b", "a"), *BETTER[2:], (90, 0, "a", "a", None)],
            "undecided",
            "would not hold if the 0.8%",
        ),
        (
            [*BETTER, (2000, 5, "a", "a", None)],
            "undecided",
            "newest 2,000 labelled ids, so it lags",
        ),
    ],
    ids=["none", "a rare class", "more than its mistakes", "as many as it gains", "the newest"],
)
def test_skipping_even_a_few_ids_cannot_earn_a_pass(groups, verdict, why):
    standing, reason = having_read({}, *groups)[2]["accuracy"]
    assert standing == verdict and why in reason


@pytest.mark.slow
def test_a_stated_share_of_skipped_ids_is_not_held_against_a_shadow():
    groups = *BETTER, (9300, 0, "a", "a", None), (1600, 0, "b", "b", None)
    settings = {"compare": {"baseline": "1", "max_missing_share": 0.6}}
    assert having_read(settings, *groups)[2]["accuracy"][0] == "better"


@pytest.mark.slow
def test_a_canary_is_compared_only_over_the_period_in_which_both_ran():
    hard_morning = (5000, 0, "a", "b", None), (5000, 0, "a", "a", None)
    later = [
        group
        for minute in (200, 210, 220)
        for group in (
            (1900, minute, "a", "a", None),
            (100, minute, "a", "b", None),
            (1700, minute, "a", None, "a"),
            (300, minute, "a", None, "b"),
        )
    ]
    found, scores, standings = having_read({}, *hard_morning, *later)
    assert found.is_cut and standings["accuracy"][0] == "worse"
    assert scores["accuracy"].value == pytest.approx(-0.1)
    standing, why = having_read({"windows": []}, *hard_morning, *later)[2]["accuracy"]
    assert standing == "undecided" and "from different periods" in why


def hour_of(minute, version, size, wrong, late=0.5):
    """Groups in which that share of the class `late` is missed."""
    cases = round(size * late)
    groups = (size - cases, "ok", "ok"), (round(cases * wrong), "late", "ok")
    groups += ((cases - groups[1][0], "late", "late"),)
    return [
        (count, minute, truth, *(said if own == version else None for own in (1, 2)))
        for count, truth, said in groups
    ]


def test_a_canary_whose_share_grows_in_a_storm_is_not_worse_for_it():
    calm = hour_of(0, 1, 1800, 0.1, 0.2) + hour_of(0, 2, 200, 0.1, 0.2)
    storm = hour_of(60, 1, 200, 0.5, 0.8) + hour_of(60, 2, 1800, 0.5, 0.8)
    _, scores, standings = having_read({}, *calm, *storm)
    assert [own.value for own in scores.values()] == pytest.approx([0] * len(scores))
    assert {verdict for verdict, _ in standings.values()} == {"undecided"}


def test_a_canary_is_weighted_by_the_hour_for_longer_than_any_window():
    rows = [(0, 1, 3000, 0.6)]  # before the canary
    for day, (size, wrong) in enumerate([(100, 0.1), (100, 0.1), (300, 0.4), (900, 0.2)], 1):
        rows += [(1440 * day, 1, 1000 - size, wrong + 0.2), (1440 * day, 2, size, wrong)]
    groups = [group for row in rows for group in hour_of(*row)]
    found, scores, standings = having_read({}, *groups)
    sizes = {(row[0], row[1]): row[2] for row in rows}

    def f1(version):
        own = [g for g in groups if g[2 + version] and g[1] > 1440]  # its first hour may be partial
        weights = [g[0] * sizes[g[1], 3 - version] for g in own]
        truths, said = [g[2] for g in own], [g[2 + version] for g in own]
        return metrics.f1_score(truths, said, average="macro", sample_weight=weights)

    assert scores["macro_f1"].value == pytest.approx(f1(2) - f1(1))
    assert found.is_cut and standings["accuracy"][0] == "better"


@pytest.mark.parametrize(
    ("gains", "verdict"), [([20] * 6, "better"), ([90, -60, 80, -50, 100, -40], "undecided")]
)
def test_a_shadow_that_wins_and_loses_in_runs_needs_more_evidence(gains, verdict):
    groups = []
    for hour, gain in enumerate(gains):
        groups += [(300, 60 * hour, name, name, name) for name in "ab"]
        groups += [(abs(gain), 60 * hour, "a", *("ba" if gain > 0 else "ab"))]
    assert sum(gains) == 120 and having_read({}, *groups)[2]["accuracy"][0] == verdict


@pytest.mark.parametrize(("run", "least", "most"), [(1, 1, 1.15), (8, 8, 16)])
def test_the_variance_factor_is_about_1_without_runs_and_errs_wide_with_them(run, least, most):
    rng, sizes = np.random.default_rng(0), np.ones(1024)
    effects = (rng.normal(size=1024 // run).repeat(run) for _ in range(200))
    assert least <= np.mean([variance_factor(own, sizes, 1024) for own in effects]) <= most
