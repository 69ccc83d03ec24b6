"""Scores, judgements and projections while the labels are still coming."""

import json
from functools import cache

import numpy as np
import pytest

from monitor.engine.counts import cohorts
from monitor.findings.judgement import judgement_of
from monitor.findings.release import release_of
from monitor.outputs.metrics import render_metrics
from monitor.outputs.page.address import PageAddress
from monitor.outputs.page.render import render_page
from monitor.outputs.report import json_report
from monitor.outputs.schema import to_json
from monitor.scores.scores import bounded_headline_scores
from tests.support import oracle
from tests.support.commands import monitor
from tests.support.exposition import Metrics
from tests.support.late import (
    DAY,
    FIRST,
    HOUR,
    SECOND_VERSION,
    LateTask,
    mistakes_first,
    simulated,
)
from tests.support.task import T0

MATRIX = np.array([[0.62, 0.08], [0.04, 0.26]])
TRUTH = oracle.headline({cell: MATRIX[cell] for cell in np.ndindex(2, 2)})
SETTINGS = {"windows": ["6h"], "alerts": {"objectives": {"accuracy": 0.83}}}


def stream(days, delays=None, launch=np.inf, rate=150, matrix=MATRIX, surge=1):
    hourly = np.full(days * 24, rate)
    hourly[-12:] *= surge
    return simulated(
        np.random.default_rng(1), matrix, hourly, delays or mistakes_first(0.5), launch
    )


def codes(view, *severities):
    found = judgement_of(view).findings
    return {each.code for each in found if each.severity in severities or not severities}


def accuracy(matrix):
    return bounded_headline_scores(matrix, ())[0]


@cache
def launched():
    """Version 2 has had all the traffic for 12 hours, and has hardly a success yet."""
    cases = stream(8, launch=7.5 * DAY, surge=5)
    return LateTask(cases, compare={"baseline": "1"}, **SETTINGS).run(8 * DAY, DAY).view()


@pytest.mark.slow
def test_a_new_version_has_its_true_scores_from_the_tasks_profile():
    matrix = launched().windows["6h"][SECOND_VERSION].confusion
    assert accuracy(matrix.plain).value < 0.2
    for score in bounded_headline_scores(matrix, [2]):
        assert score.value == pytest.approx(TRUTH[score.name], abs=0.025)
        assert score.bounds[0] < TRUTH[score.name] < score.bounds[1]


@pytest.mark.slow
def test_a_new_version_is_not_failed_for_being_young():
    own = judgement_of(launched()).of_version(SECOND_VERSION)
    assert (own.state, [finding.code for finding in own.findings]) == (
        "healthy",
        ["delay_corrected"],
    )
    assert "fail" not in release_of(launched(), SECOND_VERSION, "all").verdicts.values()


@pytest.mark.slow
def test_a_new_version_that_is_worse_misses_its_objective_within_hours():
    cases = stream(8, launch=7.75 * DAY, surge=3)
    is_spoiled = (cases.version == 1) & (np.arange(len(cases.made)) % 4 == 0)
    cases.predicted[is_spoiled] = 1 - cases.truth[is_spoiled]
    cases.told[is_spoiled] = cases.made[is_spoiled] + 2 * HOUR
    view = LateTask(cases, **SETTINGS).run(8 * DAY, DAY).view()
    assert accuracy(view.windows["6h"][SECOND_VERSION].confusion).value == pytest.approx(
        0.66, abs=0.05
    )
    assert "objective_missed" in codes(view)


@pytest.mark.slow
def test_every_output_has_the_plain_score_beside_the_corrected_and_the_plain_matrix():
    view, own = launched(), {"window": "6h", "model_version": "2"}
    summary = view.windows["6h"][SECOND_VERSION]
    plain, fixed = oracle.headline(summary.cells)["accuracy"], accuracy(summary.confusion).value
    metrics = Metrics(render_metrics([view]))
    assert metrics.value("delay_corrected", **own) == 1
    assert metrics.value("accuracy", **own) == fixed
    assert metrics.value("plain_accuracy", **own) == pytest.approx(plain)
    assert metrics.total("confusion", **own) == metrics.value("pairs", **own) == summary.plain.pairs
    window = json.loads(to_json(json_report(view)))["models"][1]["windows"]["6h"]
    assert (window["delay_corrected"], window["accuracy"]) == (True, fixed)
    assert window["plain_accuracy"] == pytest.approx(plain)
    assert window["confusion"]["c0"]["c1"] == summary.cells["c0", "c1"]
    page = render_page([view], PageAddress("t", model=SECOND_VERSION)).decode()
    assert f"corrected from {plain:.3f}" in page
    assert "Mistakes: half within 2" in page
    assert f"give {plain:.3f}" in str(release_of(view, SECOND_VERSION, "6h").reasons)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classes", "many classes", "weights", "tags"])
def test_evaluate_corrects_a_surge_and_its_slices(kind, tmp_path):
    many = np.eye(8) * 0.88 + (1 - np.eye(8)) * 0.12 / 7
    cases = stream(7, rate=60, surge=8, matrix=many if kind == "many classes" else MATRIX)
    weights = 1 + 2 * cases.predicted * (kind == "weights")
    name = (lambda n: [f"c{n}", "all"]) if kind == "tags" else "c{}".format
    options = ["--at", str(T0 + 7 * DAY), "--config", tmp_path / "config.yaml"]
    for side, times, classes in (
        ("prediction", cases.made, cases.predicted),
        ("label", cases.told, cases.truth),
    ):
        rows = enumerate(zip(times.tolist(), classes.tolist(), weights.tolist(), strict=True))
        events = (
            {"id": n, "timestamp": T0 + t, side: name(c), "w": w, "s": n % 2}
            for n, (t, c, w) in rows
        )
        (tmp_path / f"{side}.jsonl").write_text("\n".join(map(json.dumps, events)))
        options += [f"--{side}s", tmp_path / f"{side}.jsonl"]
    task = {"windows": ["12h"], "slices": {"s": "s"}}
    task |= {"weights": {"predictions": {"weight": "w"}}, "tags": {"kind": "multilabel"}}.get(
        kind, {}
    )
    (tmp_path / "config.yaml").write_text(json.dumps({"tasks": {"t": task}}))
    report = json.loads(monitor("evaluate", *options, "--format", "json").output)
    window, cells = report["models"][0]["windows"]["12h"], {}
    for cell in zip(cases.truth.tolist(), cases.predicted.tolist(), weights.tolist(), strict=True):
        cells[cell[:2]] = cells.get(cell[:2], 0) + cell[2]
    truth = oracle.headline(cells)
    assert window["plain_accuracy"] < truth["accuracy"] - 0.2
    for own in (window, *window["slices"]["s"].values()):
        assert own["accuracy"] == pytest.approx(truth["accuracy"], abs=0.03)
    macro_f1 = (2 * truth["macro_f1"] + 1) / 3 if kind == "tags" else truth["macro_f1"]
    assert window["macro_f1"] == pytest.approx(macro_f1, abs=0.03)
    if kind == "classes":
        assert "before correcting for delay" in monitor("evaluate", *options).output
        said = " ".join(monitor("check", *options[2:]).output.split())
        assert "mistakes get their labels after a median of 2" in said


@pytest.mark.slow
@pytest.mark.parametrize("spread", [None, 0.5, 0.001])
def test_a_tasks_first_day_shows_no_confident_wrong_score(spread):
    task = LateTask(stream(1, mistakes_first(spread), rate=600), **SETTINGS)
    for hour in (3, 8, 16, 24):
        view = task.run(hour * HOUR).view()
        for score in bounded_headline_scores(view.windows["6h"][FIRST].confusion, ()):
            # Once the mistakes are in, the truth is at the very end of what is possible.
            assert score.bounds[0] < TRUTH[score.name] < score.bounds[1] + 0.01
        assert not codes(view, "critical")
        assert "labels_unseen" in codes(view)
        assert release_of(view, FIRST, "all").verdicts["accuracy"] == "too_early"


@pytest.mark.slow
def test_scores_are_exact_where_delay_is_blind_to_the_outcome():
    cases = stream(4, lambda rng, t, *_: rng.exponential(6 * HOUR, len(t)), 3.5 * DAY, surge=5)
    task = LateTask(cases, **SETTINGS)
    for hour in range(6, 97, 6):
        view = task.run(hour * HOUR).view()
        for summary in view.windows["6h"].values():
            assert accuracy(summary.confusion).value == pytest.approx(
                oracle.headline(summary.cells)["accuracy"], abs=1e-12
            )


@pytest.mark.slow
def test_successes_that_fall_a_week_behind_are_told_as_that():
    def delays(rng, truth, predicted, made):
        waits = mistakes_first(0.5)(rng, truth, predicted, made)
        return waits + 7 * DAY * ((made + waits > 9 * DAY) & (truth == predicted))

    task = LateTask(stream(12, delays), **SETTINGS)
    assert "delay_changed" not in codes(task.run(9 * DAY, DAY).view())
    view = task.run(12 * DAY, DAY).view()
    assert accuracy(view.windows["6h"][FIRST].plain).value == 0
    assert {"delay_changed", "labels_unseen"} <= codes(view)
    assert not codes(view) & {"objective_missed", "class_collapsed"}


@pytest.mark.slow
def test_a_migrated_task_learns_from_the_upgrade_on_and_says_so(monkeypatch):
    task = LateTask(stream(12, surge=5, rate=100), **SETTINGS)
    with monkeypatch.context() as before:
        before.setattr(cohorts.CohortCounter, "add", lambda *_: None)
        task.run(4 * DAY, DAY)
    task.upgrade()
    view = task.run(5 * DAY).view()
    matrix = view.windows["6h"][FIRST].confusion
    assert (matrix.uncorrected, matrix.unseen) == (None, 0)
    assert "delay_learning" in codes(view)
    view = task.run(12 * DAY, DAY).view()
    assert "delay_learning" not in codes(view)
    assert accuracy(view.windows["6h"][FIRST].confusion).value == pytest.approx(0.88, abs=0.025)


@pytest.mark.slow
def test_a_projection_sees_a_halved_recall_long_before_it_settles():
    def delays(rng, truth, predicted, made):
        return np.where(truth == 1, rng.lognormal(np.log(2 * DAY), 0.5, len(made)), np.inf)

    cases = stream(44, delays, rate=25)
    is_missed = (cases.truth == 1) & (cases.made > 40 * DAY) & (np.arange(len(cases.made)) % 2 == 0)
    cases.predicted[is_missed] = 0
    task = LateTask(cases, join={"horizon": "10d", "implied_label": "c0"}, windows=["4d"])
    assert task.run(12 * DAY, 4 * DAY).view().projection(FIRST, "4d").withheld == "too early"
    for day in (40, 44):
        view = task.run(day * DAY, 4 * DAY).view()
        own = (cases.made >= (day - 4) * DAY) & (cases.made < day * DAY) & (cases.truth == 1)
        metrics, which = Metrics(render_metrics([view])), {"window": "4d", "class_": "c1"}
        lower, value, upper = (
            metrics.value(f"projected_class_recall{end}", **which)
            for end in ("_lower", "", "_upper")
        )
        assert lower < cases.predicted[own].mean() < upper
        assert value == pytest.approx(cases.predicted[own].mean(), abs=0.07)
    assert metrics.value("class_recall", **which) > 0.8 > upper
    window = json.loads(to_json(json_report(view)))["models"][0]["windows"]["4d"]
    assert window["projected_classes"]["c1"]["recall"] == value
    assert window["label_completeness"] == pytest.approx(0.46, abs=0.05)  # the mean of F to 4 days
    assert f"<td>{value:.3f}</td>" in render_page([view], PageAddress("t", model=FIRST)).decode()


@pytest.mark.slow
def test_a_projection_that_does_no_better_is_withheld_with_a_finding():
    """Mistakes are quick in some hours and slow in others, so early labels mislead."""
    cases = stream(12, lambda rng, t, *_: rng.exponential(2 * HOUR, len(t)))
    is_wrong = cases.truth != cases.predicted
    is_early = (cases.made // (6 * HOUR)) % 2 == 0
    cases.told[is_wrong] = cases.made[is_wrong] + np.where(is_early, 0.1, 4)[is_wrong] * HOUR
    view = LateTask(cases, windows=["24h"]).run(12 * DAY, DAY).view()
    assert view.projection(FIRST, "24h").withheld == "no better"
    assert "projection_withheld" in codes(view)
    assert b"classifier_projected" not in render_metrics([view])


@pytest.mark.slow
@pytest.mark.parametrize("is_shadow", [False, True])
def test_a_young_version_that_is_equal_is_neither_worse_nor_better(is_shadow):
    """A shadow's mistakes are its own, so the baseline's early complaints would flatter it."""
    cases, rng = stream(9), np.random.default_rng(2)
    is_new = cases.made > 7.75 * DAY
    if not is_shadow:
        cases.version[is_new] = rng.integers(0, 2, is_new.sum())
    task = LateTask(cases, compare={"baseline": "1"}, **SETTINGS).run(9 * DAY, DAY)
    if is_shadow:
        is_wrong = rng.random(len(is_new)) < np.where(cases.truth == 0, 0.08 / 0.7, 0.04 / 0.3)
        task.shadow(np.flatnonzero(is_new), cases.truth ^ is_wrong)
    comparison = task.view().comparison(SECOND_VERSION, "all")
    assert comparison.is_paired == is_shadow
    score, own, baseline = comparison.differences[0]
    assert (own, baseline) == pytest.approx((0.88, 0.88), abs=0.04)
    assert score.bounds[0] < 0 < score.bounds[1]
