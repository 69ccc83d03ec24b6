"""When labels find no prediction, only the cause that fits is named."""

import pytest

from monitor.config.task import TaskConfig
from monitor.onboarding.unmatched import unmatched_in
from monitor.sources.files.parts import Inputs, open_inputs
from tests.cli.test_traps import (
    assert_clean,
    check,
    ordinary,
)
from tests.support.commands import monitor
from tests.support.jobs import renamed, save

pytestmark = pytest.mark.usefixtures("in_an_empty_directory")

CAUSES = [
    ".id: ",
    "batch",
    "leading zeros",
    "letter case",
    "prefix",
    "but were rejected",
    "No field",
]


def named(said):
    return [cause for cause in CAUSES if cause in said]


def with_label_ids(convert):
    predictions, labels = ordinary(200)
    return predictions, renamed(labels, id=("id", convert))


@pytest.mark.parametrize(
    "convert, cause",
    [
        (lambda id_: f"{id_}#0", "batch"),
        (lambda id_: f"c{id_[1:]:0>6}", "leading zeros"),
        (str.upper, "letter case"),
        (lambda id_: f"urn:case:{id_}", "prefix"),
        (lambda id_: id_[1:], "prefix"),
        (lambda id_: f"c{int(id_[1:]) + 5000}", "No field"),
    ],
)
def test_check_names_only_the_way_in_which_ids_differ(convert, cause):
    outcome = check(save(*with_label_ids(convert)), {})
    assert (outcome.status, named(outcome.said)) == (1, [cause]), outcome.output


def test_init_says_how_the_ids_differ_too():
    assert "letter case" in monitor("init", *save(*with_label_ids(str.upper))).said


def with_another_field():
    predictions, labels = ordinary(200, customer_id=lambda rng: f"u{rng.randrange(9)}")
    return predictions, [
        label | {"id": f"{n * 7919:x}z", "case": p["id"], "customer_id": p["customer_id"]}
        for n, (p, label) in enumerate(zip(predictions, labels, strict=True))
    ]


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_check_gives_the_path_that_would_match(form):
    files = save(*with_another_field(), form)
    said = check(files, {}).said
    assert "Set `labels.id: case`" in said and "predictions.id" not in said
    assert_clean(check(files, {"labels": {"id": "case"}}))


def test_check_gives_the_id_in_the_body_where_the_format_takes_the_envelopes():
    predictions, labels = ordinary(50)
    envelope = {"specversion": "1.0", "type": "org.kubeflow.serving.inference.response"}
    events = [
        envelope | {"id": f"{n * 7919:x}z", "data": {"id": p["id"], "predictions": ["a"]}}
        for n, p in enumerate(predictions)
    ]
    files = save(events, labels)
    assert "Set `predictions.id: id`" in check(files, {"predictions": {"format": "kserve"}}).said
    files = save(events, [{"id": event["id"], "label": "a"} for event in events])
    said = check(files, {"predictions": {"format": "kserve", "id": "id"}}).said
    assert "Remove `predictions.id`" in said


def test_rejected_predictions_are_not_blamed_on_the_ids():
    predictions, labels = ordinary(200)
    labels = [a for p, a in zip(predictions, labels, strict=True) if p["prediction"] == "c"]
    labels = [label | {"label": "ab"[n % 2]} for n, label in enumerate(labels)]
    task = {"classes": ["a", "b"], "unknown_predictions": "reject"}
    assert named(check(save(predictions, labels), task).said) == ["but were rejected"]


def test_predictions_that_were_not_logged_are_not_blamed_on_a_counter():
    predictions, labels = (renamed(side, id=("id", lambda i: int(i[1:]))) for side in ordinary(200))
    labels = [label | {"row": n} for n, label in enumerate(labels)]
    said = check(save(predictions[::2], labels), {}).said
    assert "probably not logged" in said and not named(said)


@pytest.mark.parametrize("sides, cure", [(with_another_field(), True), (ordinary(50), False)])
def test_evaluate_can_ask_for_the_cause(sides, cure):
    _, predictions, _, labels = save(*sides)
    with open_inputs(Inputs({"predictions": predictions, "labels": labels})) as files:
        found = [(own.code, own.settings) for own in unmatched_in(TaskConfig(), files)]
    assert found == ([("ids_differ", {"labels.id": "case"})] if cure else [])
