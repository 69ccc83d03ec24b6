"""The rules, on the series that the product exports for real events."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.generate import jobs
from tests.generate.jobs import having_read
from tests.generate.promtool import (
    assert_cases,
    case,
    exported,
    input_series,
    page_url,
    rule_named,
    rules_for,
    saying,
)
from tests.support.inputs import FIELDS, having_learned, orders
from tests.support.scored import Scored, read_scored
from tests.support.segments import MODEL, SLICES, Trial, World
from tests.support.task import Task

pytestmark = pytest.mark.integration

WHO = {"task": "t", "model": "m", "model_version": "unknown", "window": "all"}
AWKWARD = ["a.*|(b", 'say "hi"', "back\\slash\\", "{{ $labels.task }}", "$1 %s `", "é\n}"]


def assert_firing(directory, task, settings, *names):
    """These alerts fire, and no other."""
    expected = {f'{{alertname="Classifier{name}"}}': 1 for name in names}
    expr = 'group by (alertname) (ALERTS{alertstate="firing"})'
    cases = [case(exported(task), expr, expected, minute=25)]
    assert_cases(directory, cases, rules_for("t", **settings))


def firing_for(*labels):
    return f'group by (alertname, {", ".join(labels)}) (ALERTS{{alertstate="firing"}})'


def cases_of(count, truth, predicted, **more):
    return count, {"prediction": predicted, **more}, {"label": truth}


def test_a_weighted_task_is_judged_on_its_weighted_scores(tmp_path):
    missed = "ClassRecallLow", "SliceScoreLow", "EventsRejected"
    assert_firing(tmp_path, jobs.fraud(), jobs.FRAUD, *missed)


def test_an_alert_says_what_its_score_assumes_and_leaves_out(tmp_path):
    rule = rule_named("ClassRecallLow", rules_for("t", **jobs.FRAUD))
    description = (
        'The recall of "m" version "unknown" (task t) for the class "fraud" is 0.500 in the window '
        "all, and its whole 95 % interval is under 0.7. Label coverage: 100%. "
        "89% of the pairs have no label of their own, but the implied one. Median label delay: 0s. "
        "The scores leave out 20% of the predictions, which are excluded. "
        "5.747% of the answers are no class, and count as mistakes. "
        "The scores leave out 7.692% of the task's predictions of the last hour, which were "
        "rejected. "
        "The scores leave out 25% of the task's labels of the last hour, which were excluded."
    )
    alert = WHO | {"class": "fraud", "objective": "0.7"}, description
    assert_cases(tmp_path, [saying(exported(jobs.fraud()), rule, alert)], [rule])


def test_a_tagger_is_judged_by_tag_and_has_no_alert_on_estimates(tmp_path):
    missed = "AccuracyLow", "ClassRecallLow", "SliceScoreLow"
    assert_firing(tmp_path, jobs.tagger(), jobs.TAGGER, *missed)
    assert "ClassifierEstimateLow" not in [rule["alert"] for rule in rules_for(**jobs.TAGGER)]


@pytest.mark.parametrize(
    ("right", "false", "missed", "expected"),
    [
        (0, 1, 20, []),
        (0, 15, 0, []),
        (5, 15, 50, []),
        (0, 30, 0, ["ClassPrecisionLow"]),
        (10, 20, 0, ["ClassPrecisionLow"]),
    ],
)
def test_precision_is_judged_on_the_pairs_predicted_as_the_class(
    tmp_path, right, false, missed, expected
):
    settings = {"alerts": {"window": "all", "class_objectives": {"a": {"precision": 0.9}}}}
    groups = (right, "a", "a"), (false, "b", "a"), (missed, "a", "b"), (300, "b", "b")
    task = having_read(settings, *(cases_of(*group) for group in groups))
    assert_firing(tmp_path, task, settings, *expected)


def test_the_smallest_of_21_versions_raises_its_alert(tmp_path):
    settings = {"alerts": {"objectives": {"accuracy": 0.9}}}
    healthy = [cases_of(201, "a", "a", model_version=n) for n in range(20)]
    canary = [cases_of(100, "a", said, model_version="canary") for said in "ab"]
    every = exported(having_read(settings, *healthy, *canary))
    series = [s for s in every if 'window="1h"' in s["series"] or "caught_up" in s["series"]]
    expected = {'{alertname="ClassifierAccuracyLow", model_version="canary"}': 1}
    cases = [case(series, firing_for("model_version"), expected, minute=25)]
    assert_cases(tmp_path, cases, rules_for("t", **settings))


AILING = {
    "windows": ["1h", "2h"],
    "slices": {"shop": "shop"},
    "compare": {"baseline": "good"},
    "drift": {"baseline_events": 500},
    "alerts": {
        "objectives": {"accuracy": 0.9},
        "class_objectives": {"b": {"recall": 0.9, "precision": 0.9, "f1": 0.9}},
        "slice_objectives": {"accuracy": 0.5},
    },
}
CAPS = ("models", "classes", "confusion_classes", "slice_values", "series")


@pytest.fixture(scope="module")
def ailing():
    """The smaller version goes wrong in every way that has an alert."""
    task, rng = Task(**AILING), np.random.default_rng(0)

    def read(version, count, shop, truths, answers=None, sure=0.97, labelled=True):
        rows = []
        for n in range(count):
            truth = truths[n % len(truths)]
            said = rng.choice(list(answers or truth)) if rng.random() < 0.97 else "a"
            scores = {name: sure if name == said else (1 - sure) / 3 for name in "abcd"}
            rows.append(Scored(truth, str(said), scores))
        read_scored(task, rows, task.now, labelled, model_version=version, shop=shop)

    for minute in range(25):
        task.advance(60 * minute)
        read("bad", 150, "large", "aaaabbbcd")
        read("bad", 60, "small", "aaaabbbcd")
    for minute in range(188, 200):
        task.advance(60 * minute)
        read("good", 1100, "large", "aaaabbbcd")
        read("bad", 60, "large", "abb")
        read("bad", 40, "small", "abcd", "ab", sure=0.4)
        read("bad", 900, "small", "a", "ab", sure=0.4, labelled=False)
    task.advance(60 * 201)
    return task


@pytest.mark.parametrize("caps", [(), ("models",), CAPS[1:4], ("series",)], ids="+".join)
def test_no_export_cap_hides_an_alert(tmp_path, ailing, caps):
    ailing.restart(**AILING, export=dict.fromkeys(caps, 1))
    about_classes = {"ClassCollapsed": "cd", "QualityDrift": "abcd"}
    about_classes |= {f"Class{score}Low": "b" for score in ("Recall", "Precision", "F1")}
    alerts = [(name, f', class="{c}"') for name, own in about_classes.items() for c in own]
    alerts += [(name, ', slice_value="small"') for name in ("SliceScoreLow", "SegmentDrift")]
    of_version = "AccuracyLow ComparisonFailed EstimateLow CoverageLow QualityDrift"
    of_version += " ClassMixShift PredictionMixShift"
    alerts += [(name, "") for name in of_version.split()]
    expected = {f'{{alertname="Classifier{name}"{more}}}': 1 for name, more in alerts}
    expr = firing_for("class", "slice_value").replace("{", '{model_version="bad", ')
    series = list(exported(ailing))
    verdict = 'sum(classifier_release_verdict{model_version="bad", window="2h", score="accuracy"})'
    check = case(series, expr, expected, minute=25)
    check["promql_expr_test"] += case([], verdict, {"{}": -1}, minute=25)["promql_expr_test"]
    assert_cases(tmp_path, [check], rules_for("t", **AILING))


@pytest.mark.parametrize("sampling", [{"sample_rate": {"ok": 0.001}}, {"sample_rate": "rate"}])
@pytest.mark.parametrize(
    ("found", "missed", "expected"),
    [(40, 1, []), (0, 30, ["ClassCollapsed"]), (5, 40, ["ClassCollapsed"])],
)
def test_under_sampling_one_heavy_miss_is_no_collapse_but_many_are(
    tmp_path, sampling, found, missed, expected
):
    settings = {"predictions": sampling, "alerts": {"window": "all"}}
    task = having_read(
        settings,
        cases_of(found, "fraud", "fraud", rate=1),
        cases_of(missed, "fraud", "ok", rate=0.001),
    )
    assert task.summary().confusion.correct["fraud"] < 0.05 * task.summary().confusion.true["fraud"]
    assert_firing(tmp_path, task, settings, *expected)


@pytest.mark.parametrize("name", AWKWARD)
def test_any_text_can_name_a_task_a_version_a_class_and_a_slice(tmp_path, name):
    judged = name + "\ufffd"  # which an event may hold, and PromQL takes only escaped
    settings = {
        "slices": {name: "country"},
        "alerts": {
            "window": "all",
            "class_objectives": {name: {"recall": 0.5}},
            "slice_objectives": {"macro_fbeta": 0.5},
            "ignore_versions": [name],
        },
        "betas": [2],
    }
    task = having_read(
        settings,
        *(cases_of(200, name, "b", country=name, model_version=v) for v in (name, judged)),
        (400, None, {"label": "b", "id": None}),
    )
    shown = json.dumps(name, ensure_ascii=False)
    version = f'"m" version {json.dumps(judged, ensure_ascii=False)} (task {name})'
    rest = (
        "is 0.000 in the window all, and its whole 95 % interval is under 0.5. Label coverage: "
        "100%. Median label delay: 0s. The scores leave out 50% of the task's labels of the last "
        "hour, which were rejected."
    )
    who = WHO | {"task": name, "model_version": judged, "objective": "0.5"}
    expected = {
        "ClassRecallLow": (
            who | {"class": name},
            f"The recall of {version} for the class {shown} {rest}",
        ),
        "SliceScoreLow": (
            who | {"slice": name, "slice_value": name, "score": "macro_fbeta", "beta": "2"},
            f"The macro_fbeta (beta 2) of {version} where {shown} is {shown} {rest}",
        ),
    }
    rules, series = rules_for(name, **settings), list(exported(task, name))
    cases = [saying(series, rule_named(alert, rules), own) for alert, own in expected.items()]
    assert_cases(tmp_path, cases, rules)


def test_a_segment_alert_says_where_since_when_how_much_and_what_is_mistaken_for_what(tmp_path):
    rng = np.random.default_rng(0)
    world = World.drawn(rng)
    trial = Trial(rng).run(world, 20_000).run(world.losing(0.7, country=1, channel=1), 8000)
    (alarm,) = trial.status.alarms
    rule = rule_named("SegmentDrift", rules_for("t", **SLICES, windows=[]))
    segment = {"slice": "channel+country", "slice_value": "channel1+country1"}
    began = datetime.fromtimestamp(alarm.began_us / 1e6, UTC)
    description = (
        '"m" version "1" (task t), where "channel" is "channel1" and "country" is "country1": '
        "A model has become worse in one segment of its traffic. "
        f"Accuracy: {round(alarm.recent_rate, 3)}. Usual Accuracy: {round(alarm.baseline_rate, 3)}."
        f" It began at {began:%F %T} +0000 UTC. "
        'Above all, "class0" is mistaken for "class1". Label coverage: 100%. '
        "Median label delay: 0s."
    )
    alert = {"task": "t", "model": "m", "model_version": "1"} | segment, description
    assert "slice_value=channel1%2Bcountry1" in page_url(alert[0])
    assert_cases(tmp_path, [saying(exported(trial.task), rule, alert)], [rule])


@pytest.mark.parametrize(
    ("name", "value", "where"),
    [
        ("plan", "pro+", '"plan" is "pro+"'),
        ("country+plan", "BR+pro+", '"country+plan" is "BR+pro+"'),
        ("country+plan", '$1+say "hi"', '"country" is "$1" and "plan" is "say \\"hi\\""'),
    ],
)
def test_a_segment_is_parted_only_where_that_is_certain(tmp_path, name, value, where):
    rule = rule_named("SegmentDrift", rules_for(**SLICES, windows=[]))
    who = {"model": "m", "model_version": "1", "slice": name, "slice_value": value}
    labels = ",".join(f"{key}={json.dumps(text)}" for key, text in who.items())
    series = input_series({f'finding{{{labels},code="segment_drift"}}': "1"})
    text = f'"m" version "1" (task default), where {where}: {rule["annotations"]["summary"]}'
    assert_cases(tmp_path, [saying(series, rule, (who | {"task": "default"}, text))], [rule])


def test_an_alert_on_a_score_says_when_traffic_has_moved_to_a_hard_segment(tmp_path):
    rng = np.random.default_rng(0)
    world = World.drawn(rng)
    world.hardness["country"][5] = 4
    trial = Trial(rng).run(world, 20_000).run(world.crowding(0.5, country=5), 8000)
    rule = rule_named(
        "AccuracyLow",
        rules_for("t", **SLICES, windows=[], alerts={"objectives": {"accuracy": 0.9}}),
    )
    accuracy = trial.task.view().windows["all"][MODEL].confusion.right / 28_000
    percent = 100 * trial.status.shift.recent_share
    description = (
        f'The accuracy of "m" version "1" (task t) is {accuracy:.3f} '
        "in the window all, and its whole 95 % interval is under 0.9. Traffic has moved to where "
        f'"country" is "country5", which was always hard: it is now {percent:.4g}%. '
        "Label coverage: 100%. Median label delay: 0s."
    )
    alert = WHO | {"model_version": "1"}, description
    assert_cases(tmp_path, [saying(exported(trial.task), rule, alert)], [rule])


def test_a_broken_input_alerts_with_its_name_and_figures(tmp_path):
    task = having_learned()
    task.read_rows(orders(3000, 600).assign(price=None))
    rule = rule_named("InputBroken", rules_for("t", inputs=FIELDS))
    who = {"task": "t", "model": "default", "model_version": "unknown", "input": "price"}
    text = (
        '"default" version "unknown" (task t), input "price": An input has broken. '
        "Missing Share: 1. Usual Missing Share: 0. It began at 2023-11-14 23:10:00 +0000 UTC."
    )
    assert_cases(tmp_path, [saying(exported(task), rule, (who, text))], [rule])
