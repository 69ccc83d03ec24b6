"""Weights, exclusions and tags from files, and what `evaluate` says that its scores leave out."""

import json
import random

import pytest

from tests.support import stories
from tests.support.evaluation import as_csv, as_json_lines
from tests.support.exposition import Metrics
from tests.support.task import T0


def in_cells(rows):
    return as_csv(
        [{k: json.dumps(v) if isinstance(v, list) else v for k, v in row.items()} for row in rows]
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["WEIGHTED", "AUDITED", "WEIGHTED_TAGS"])
@pytest.mark.parametrize("write", [as_json_lines, in_cells])
def test_files_give_scikit_learns_scores(evaluate, name, write):
    settings = getattr(stories, name)
    events = stories.story(random.Random(3), 150, settings, T0)
    events = [(stream, event) for stream, event in events if event.get("label", 1) is not None]
    files = [write([e for s, e in events if s == own]) for own in ("predictions", "labels")]
    join = {"horizon": f"{stories.HORIZON_S}s"}
    result = evaluate(*files, output="prometheus", windows=["1m"], join=join, **settings)
    cases, end = stories.joined(events, settings), max(event["timestamp"] for _, event in events)
    assert stories.check(Metrics(result.out), cases, settings, end, {"1m": 60}) > 100
    for output in ("table", "json"):
        assert "\0" not in (text := evaluate(*files, output=output, join=join, **settings).out)
        assert "\\x00" not in text and "\\u0000" not in text and "ccuracy" in text


def test_the_table_says_what_the_scores_leave_out_or_assume(evaluate):
    answers = ["ok"] * 10 + ["fraud"] * 4 + ["Sorry"] * 2
    made = [
        {"id": n, "prediction": a, "declined": False, "timestamp": T0}
        for n, a in enumerate(answers)
    ]
    made += [{"id": f"d{n}", "prediction": "", "declined": True, "timestamp": T0} for n in range(4)]
    made += [{"id": "", "prediction": "ok", "declined": False, "timestamp": T0}] * 5
    chargebacks = [{"id": n, "timestamp": T0 + 1} for n in (0, 10, 11, 12)]
    text = evaluate(
        as_csv(made),
        as_csv(chargebacks),
        *("--at", str(T0 + 8 * 86_400)),
        output="table",
        classes=["ok", "fraud"],
        unknown_predictions="wrong",
        predictions={"exclude": {"declined": True}},
        labels={"constant": "fraud"},
        join={"implied_label": "ok"},
    ).out
    assert "20.0% of the predictions are excluded, and in no score" in text
    assert "75.0% of the pairs have no label of their own" in text
    assert "12.5% of the answers are no class" in text
    assert "Of all the task's predictions, 20.0% were rejected. The scores leave those out" in text


def test_free_text_without_classes_is_pointed_out(evaluate):
    rows = [{"prediction": f"I think it is {n}" if n % 2 else "a", "label": "a"} for n in range(40)]
    assert "free text, list `classes`" in evaluate(as_csv(rows), output="table").err


@pytest.mark.parametrize(("times", "warns"), [(lambda n: n, True), (lambda n: n % 100, False)])
def test_reused_ids_get_a_warning_but_redeliveries_do_not(evaluate, times, warns):
    made = [{"id": n % 100, "prediction": "a", "timestamp": T0 + times(n)} for n in range(600)]
    result = evaluate(as_csv(made), as_csv([{"id": 1, "label": "a", "timestamp": T0}]))
    assert ("500 of the 600 predictions repeat an id" in result.err) is warns


@pytest.mark.parametrize("key", ["weight", "sample_rate", "value"])
def test_a_table_without_a_column_that_the_config_names_is_refused(evaluate, key):
    result = evaluate("prediction,label\na,a\n", predictions={key: "w"})
    assert "no column `w`" in result.refusal and f"predictions.{key}" in result.refusal
