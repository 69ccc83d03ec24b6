"""With two plausible readings, `init` asks and `evaluate` doubts. On clean data neither does."""

import json
import random
import re
from collections import namedtuple
from pathlib import Path

import pytest
from sklearn import metrics

from monitor.onboarding import drafting, init
from monitor.onboarding.samples import Effort
from tests.cli.test_traps import CONFIG, written
from tests.support import jobs
from tests.support.commands import monitor
from tests.support.evaluation import as_csv, as_json_lines
from tests.support.task import T0

pytestmark = pytest.mark.usefixtures("in_an_empty_directory")

Case = namedtuple("Case", "n true said other score")  # `other` is another opinion
PETS = ("cat", "dog", "owl")
# Each side is a function from a case to its rows. Without `labels`, one file holds both.
Shape = namedtuple(
    "Shape", "predictions labels classes form counts", defaults=(None, PETS, "csv", lambda c: True)
)


def cases(classes, count=90):
    """With two classes, the score is that of the second."""
    rng = random.Random(len(classes))
    for n in range(count):
        true = rng.choice(classes)
        said, other = (true if rng.random() < 0.7 else rng.choice(classes) for _ in "so")
        sureness = rng.uniform(0.52, 0.8) + 0.15 * (said == true)
        yield Case(n, true, said, other, round(abs((said != classes[1]) - sureness), 4))


def save(shape):
    """The labels are in another order than the predictions. `#` stands for a row's number."""
    every, paths = list(cases(shape.classes)), []
    shuffled = random.Random(0).sample(every, len(every))
    for name, make, own in ("p", shape.predictions, every), ("l", shape.labels, shuffled):
        if make:
            made = (rows if isinstance(rows := make(case), list) else [rows] for case in own)
            rows = [
                {key: n if value == "#" else value for key, value in row.items()}
                for n, row in enumerate((row for rows in made for row in rows), 1)
            ]
            paths.append(path := Path(f"{name}.{shape.form}"))
            path.write_text((as_csv if shape.form == "csv" else as_json_lines)(rows))
    return ("--predictions", paths[0], "--labels", paths[1]) if shape.labels else paths


def evaluated(files):
    """The codes of the findings, and the scores. None if it refuses."""
    outcome = monitor("evaluate", *files, "--format", "json")
    if outcome.status:
        return None, None
    report = json.loads(outcome.output)
    return {own["code"] for own in report["findings"]}, report["models"][0]["windows"]["all"]


def accept_all():
    """Gives the keys that were asked for."""
    question = r"(# TO DO: .*\n(?: *#.*\n)*? *)# ([a-z_]+): "
    text = CONFIG.read_text()
    CONFIG.write_text(re.sub(question, r"\1\2: ", text))
    return " ".join(key for _, key in re.findall(question, text))


def assert_right(shape, scores):
    counted = [case for case in cases(shape.classes) if shape.counts(case)]
    true, said = ([str(name) for name in own] for own in list(zip(*counted, strict=True))[1:3])
    expected = len(counted), pytest.approx(metrics.accuracy_score(true, said))
    assert (scores["pairs"], scores["accuracy"]) == expected, CONFIG.read_text()
    if scores.get("roc_auc") is not None:
        is_second = [case.true == shape.classes[1] for case in counted]
        area = metrics.roc_auc_score(is_second, [case.score for case in counted])
        assert scores["roc_auc"] == pytest.approx(area, abs=5e-3), CONFIG.read_text()


def said(c):
    return {"id": f"k{c.n}", "prediction": c.said}


def true(c):
    return {"id": f"k{c.n}", "label": c.true}


def both(c):
    return said(c) | true(c)


def most(c):
    return c.n % 5 > 0


def wrong(c):
    return PETS[PETS.index(c.true) - 1]


def marked(mark, classes=PETS, form="jsonl"):
    return Shape(
        lambda c: both(c) | ({} if most(c) else {"label": mark}), None, classes, form, most
    )


def with_status(field, good, bad, form="csv"):
    def label(c):
        return true(c) | ({field: good} if most(c) else {"label": c.other, field: bad})

    return Shape(said, label, PETS, form, most)


def panel(field, timed=False):
    return lambda c: [
        true(c) | {"label": name} | {field: who} | ({"timestamp": T0 + k} if timed else {})
        for k, (who, name) in enumerate([("ann", c.true), ("bo", c.other)])
    ]


def answers(*templates, classes=PETS):
    def answer(c):
        return said(c) | {"prediction": templates[c.n % len(templates)].replace("@", c.said)}

    return Shape(answer, true, classes, "jsonl")


def without(zero):
    return lambda c: {key: value for key, value in both(c).items() if value != zero}


# The code of the finding without a config (None if it refuses), the keys asked for, and the input.
UNSURE = {
    "row counters beside a text key": (
        "ids_unsure",
        "",
        Shape(
            lambda c: {"id": "#", "txn": f"{c.n * 7919:x}z", "prediction": c.said},
            lambda c: {"id": "#", "reference": f"{c.n * 7919:x}z", "label": c.true},
            form="jsonl",
        ),
    ),
    "row counters beside serial keys": (
        "ids_unsure",
        "id id",
        Shape(
            lambda c: {"id": "#", "ticket_no": 500 + c.n, "prediction": c.said},
            lambda c: {"id": "#", "ticket_no": 500 + c.n, "label": c.true},
        ),
    ),
    "row counters beside keys of two names": (
        "ids_unsure",
        "id id",
        Shape(
            lambda c: {"id": "#", "case": 500 + c.n, "prediction": c.said},
            lambda c: {"id": "#", "ticket": 500 + c.n, "label": c.true},
        ),
    ),
    "a truth called gold": (
        None,
        "",
        Shape(lambda c: {"pred": c.said, "gold": c.true}, None, (0, 1)),
    ),
    "a time in an object": (
        None,
        "",
        Shape(lambda c: both(c) | {"timestamp": {"_seconds": T0, "_nanoseconds": 0}}, form="jsonl"),
    ),
    "a row counter in the labels alone": (
        "ids_unsure",
        "id id",
        Shape(
            lambda c: {"id": c.n + 1, "prediction": c.said},
            lambda c: {"id": "#", "item_id": c.n + 1, "label": c.true},
        ),
    ),
    "a customer who comes back": (
        None,
        "",
        Shape(lambda c: {"income": 900 + c.n % 80, "y_true": c.true, "y_pred": c.said}),
    ),
    "a label that is the model's": (
        None,
        "class class",
        Shape(
            lambda c: {"label": c.said, "score": c.score, "target": c.true}, classes=("no", "yes")
        ),
    ),
    "a truth under any name": (
        None,
        "class class",
        Shape(
            lambda c: {"churn": c.true, "Label": c.said, "Score": max(c.score, 1 - c.score)},
            classes=(0, 1),
        ),
    ),
    "two models": (
        None,
        "class confidence",
        Shape(
            lambda c: (
                {"truth": c.true, "pred_forest": c.said, "pred_nn": c.other}
                | {"nn_confidence": 0.6 + c.n / 300, "forest_confidence": max(c.score, 1 - c.score)}
            ),
            classes=("ham", "spam"),
        ),
    ),
    "two people's columns": (
        "class_field_unsure",
        "class",
        Shape(said, lambda c: true(c) | {"second_label": c.other}),
    ),
    "a detector's signs": (
        "class_names_differ",
        "class_map",
        Shape(lambda c: both(c) | {"prediction": 1 - 2 * c.said}, classes=(0, 1)),
    ),
    "signs beside flags and a score": (
        "class_names_differ",
        "class_map positive_class",
        Shape(
            lambda c: both(c) | {"prediction": 1 - 2 * c.said, "anomaly_score": c.score},
            classes=(False, True),
            form="jsonl",
        ),
    ),
    "two models' scores": (
        None,
        "class threshold",
        Shape(lambda c: {"y": c.true, "a_prob": c.score, "b_prob": c.n / 99}, classes=(0, 1)),
    ),
    "a date that is none": (None, "time time", Shape(lambda c: both(c) | {"date": "Q1"})),
    "classes counted from 1": (
        "class_names_differ",
        "class_map",
        Shape(lambda c: said(c) | {"prediction": c.said + 1}, true, (0, 1, 2, 3)),
    ),
    "one class under two names": (
        "class_names_differ",
        "class_map",
        Shape(lambda c: said(c) | {"prediction": c.said.replace("owl", "bird")}, true),
    ),
    "a mark in words": ("no_label_mark", "class_map", marked("NOT_LABELED", form="csv")),
    "a mark as Python prints it": ("no_label_mark", "class_map", marked("None")),
    "a mark that is a number": ("no_label_mark", "class_map", marked(-100, (0, 1))),
    "a number among names": ("no_label_mark", "class_map", marked(-1)),
    "a mark in German": ("no_label_mark", "class_map", marked("ungeklärt")),
    "a review's result": ("label_status", "exclude", with_status("qa_result", "OK", "REJECTED")),
    "a survey's code": ("no_label_mark", "class_map", marked(9, (0, 1, 2))),
    "a status": ("label_status", "exclude", with_status("review_state", "approved", "rejected")),
    "a status in code": ("label_status", "exclude", with_status("status", "S", "X")),
    "a flag": ("label_status", "exclude", with_status("was_cancelled", False, True, "jsonl")),
    "raters with times": ("several_opinions", "where", Shape(said, panel("rater_id", True))),
    "raters under any name": ("several_opinions", "where", Shape(said, panel("desk"))),
    "decimal codes": ("decimal_codes", "", Shape(both, classes=("1.1", "1.10", "2.5", "E8"))),
    "codes with zeros": ("decimal_codes", "", Shape(said, true, ("38.0", "38.00", "41.0"))),
    "a zero left out": (
        "class_omitted",
        "missing_class",
        Shape(lambda c: said(c) if c.said else {"id": f"k{c.n}"}, true, (0, 1), "jsonl"),
    ),
    "false left out of both": (
        "class_omitted",
        "missing_class missing_class",
        Shape(without(False), None, (False, True), "jsonl"),
    ),
    "answers in tags": ("answers_wrapped", "class_pattern", answers("Hm. <pet>@</pet>", "@")),
    "answers after reasons": (
        "answers_wrapped",
        "class_pattern",
        answers("Not a sea lion.\nAnswer: @.", "**Answer:** @", classes=("sea lion", "owl")),
    ),
    "answers in fences": (
        "answers_wrapped",
        "class_pattern",
        answers('```json\n{"pet": "@"}\n```', '{"pet": "@"}'),
    ),
    "a time that is none": (None, "time time", Shape(lambda c: both(c) | {"timestamp": "noon"})),
}


@pytest.mark.parametrize("name", UNSURE)
def test_a_doubt_is_told_and_its_suggestion_gives_the_right_scores(name):
    code, asked, shape = UNSURE[name]
    files = save(shape)
    codes, _ = evaluated(files)
    assert codes is None if code is None else code in codes
    assert monitor("init", *files).status == 0
    assert accept_all() == asked, CONFIG.read_text()
    codes, scores = evaluated(files)
    assert "question_open" not in codes
    assert_right(shape, scores)


def corrected(c):
    first = true(c) | {"timestamp": T0, "reviewer": f"junior{c.n % 3}"}
    second = first | {"timestamp": T0 + 60, "reviewer": "senior"}
    return first if most(c) else [first | {"label": wrong(c)}, second]


CLEAN = {
    "signs on both sides": Shape(both, classes=(-1, 1)),
    "three signs": Shape(said, true, (-1, 0, 1), "jsonl"),
    "classes that could be marks": Shape(both, classes=("none", "unknown", "mild", "99")),
    "many classes": Shape(both, classes=[f"k{n}" for n in range(60)]),
    "names of several words": Shape(both, classes=("very good", "good", "bad", "very bad")),
    "names with marks": Shape(both, classes=("en-de", "de-en", "c#", "a/b", "a", "Q&A: other")),
    "whole floats on one side": Shape(lambda c: both(c) | {"label": c.true / 1}, classes=(0, 1)),
    "corrections": Shape(said, corrected),
    "redeliveries": Shape(said, lambda c: [true(c) | {"user": c.n % 3}] * 2),
    "one reviewer for each": Shape(said, lambda c: true(c) | {"annotator": c.n % 3}),
    "statuses that all count": Shape(
        said, lambda c: true(c) | {"status": "confirmed" if most(c) else "corrected"}
    ),
    "a status of the case": Shape(lambda c: both(c) | {"status": ["paid", "rejected"][c.n % 2]}),
    "a status that is the outcome": Shape(
        said, lambda c: true(c) | {"status": ["paid", "cancelled"][c.true]}, (0, 1)
    ),
    "counters beside the id": Shape(
        lambda c: {"": "#", "row_id": "#"} | said(c), lambda c: {"": "#", "row_id": "#"} | true(c)
    ),
    "two keys that agree": Shape(
        lambda c: said(c) | {"order_id": c.n * 13}, lambda c: true(c) | {"order_id": c.n * 13}
    ),
    "a user with many cases": Shape(
        lambda c: {"user_id": c.n % 30, "prediction": c.said, "label": c.true}
    ),
    "two versions": Shape(lambda c: [both(c) | {"model_version": n} for n in (1, 2)]),
    "a class and its number": Shape(lambda c: both(c) | {"label_id": PETS.index(c.true)}),
    "a flag beside the classes": Shape(
        lambda c: {"member": c.other, "score": c.score} | both(c), classes=(0, 1)
    ),
    "labels yet to come": Shape(
        lambda c: both(c) if most(c) else said(c), None, (1, 2, 3), "jsonl", most
    ),
    "empty cells among the labels": Shape(
        said, lambda c: true(c) | ({} if most(c) else {"label": ""}), counts=most
    ),
    "R's empty cells": Shape(
        lambda c: both(c) | {"prob": c.score} | ({} if most(c) else {"label": "NA"}),
        classes=(0, 1),
        counts=most,
    ),
}
DOUBTS = {code for code, _, _ in UNSURE.values()} | {"default_unsure", "tags"}


@pytest.mark.parametrize("name", CLEAN)
def test_clean_data_raises_no_question(name):
    files = save(CLEAN[name])
    assert not evaluated(files)[0] & DOUBTS
    monitor("init", *files)
    assert not accept_all(), CONFIG.read_text()
    assert_right(CLEAN[name], evaluated(files)[1])


@pytest.mark.parametrize("mark, asked", [("#", ""), (" + ", "kind tag_separator"), (";", "")])
def test_joined_tags_are_split(mark, asked):
    job = jobs.tagger(cases=80, least_tags=1)
    predictions = jobs.renamed(job.predictions, prediction=("prediction", mark.join))
    files = jobs.save(predictions, jobs.renamed(job.labels, label=("label", mark.join)))
    assert mark == ";" or "tags" in evaluated(files)[0]
    monitor("init", *files)
    assert accept_all() == asked
    expected, (_, scores) = jobs.tag_scores(job.pairs), evaluated(files)
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


def test_a_mark_at_the_end_of_a_file_is_found(monkeypatch):
    monkeypatch.setattr(drafting, "_FOR_EVALUATE", Effort(40, 0, 0))
    rows = [both(c) | ({"label": "?"} if c.n >= 80 else {}) for c in cases(PETS)]
    Path("t.csv").write_text(as_csv(rows))
    assert "no_label_mark" in evaluated(["t.csv"])[0]
    assert " labels.class_map: " in monitor("init", "t.csv", "--sample", 40).said


def test_a_single_sentence_among_few_answers_becomes_no_class():
    shape = Shape(lambda c: said(c) | ({} if c.n else {"prediction": "I cannot tell."}), true)
    monitor("init", *save(shape))
    assert (written().classes, written().unknown_predictions) == (PETS, "wrong")


def test_piped_output_names_the_key_but_no_reviewer():
    told = monitor("evaluate", *save(Shape(said, panel("rater"))), "--format", "json").output
    assert "`labels.where`" in told and not re.search(r"\b(ann|bo)\b", told)


def test_an_open_to_do_keeps_the_scores_in_doubt():
    monitor("init", *(files := save(marked("n/a"))))
    assert "question_open" in evaluated(files)[0]
    assert "[question_open]" in monitor("check", *files).said


def test_a_class_that_is_always_taken_for_another_is_no_mark():
    def row(c):
        return both(c) | {"prediction": c.true.replace("owl", "cat")}

    monitor("init", *save(Shape(row)))
    assert not accept_all()


def test_the_gate_passes_nothing_without_a_config_or_with_an_open_to_do():
    files = save(with_status("status", "done", "discarded"))
    assert "nothing to judge by" in monitor("gate", *files).said
    monitor("init", *files)
    with CONFIG.open("a") as config:
        config.write("    alerts: {objectives: {accuracy: 0.4}, min_pairs: 30}\n")
    held = monitor("gate", *files)
    assert held.status == 4 and "[question_open]" in held.said
    accept_all()
    assert monitor("gate", *files).status == 0


def test_a_refusal_names_the_open_to_do():
    monitor("init", *(files := save(UNSURE["two models"][2])))
    assert "has a TO DO for `class`" in monitor("evaluate", *files).said


@pytest.mark.parametrize(
    "task, code",
    [
        ("classes: [ham, spam], positive_class: spam", "scores_invalid"),
        ("positive_class: spam", "score_not_own"),
        ("positive_class: spam, predictions: {score_of: positive_class}", None),
    ],
)
def test_the_positive_score_beside_a_label_is_not_misread_in_silence(task, code):
    def row(c):
        return both(c) | {"prediction": {"label": c.said, "score": c.score}}

    CONFIG.write_text(f"tasks: {{default: {{{task}}}}}")
    codes, _ = evaluated(save(Shape(row, None, ("ham", "spam"), "jsonl")))
    assert codes - {"file_assumption", "rows_partly_read"} == {code} - {None}


def test_flags_without_classes_are_not_taken_for_tags():
    CONFIG.write_text("tasks: {default: {kind: multilabel}}")
    Path("t.jsonl").write_text(as_json_lines([{"prediction": [1, 0], "label": [0, 1]}]))
    outcome = monitor("evaluate", "t.jsonl")
    assert outcome.status and "may be a 0 or 1 for each tag" in outcome.said


def at_a_terminal(monkeypatch, typed):
    monkeypatch.setattr(init, "_is_at_terminal", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: typed.pop(0))


@pytest.mark.parametrize(
    "typed, keys, left",
    [
        (["y", "y"], ("pred_forest", "forest_confidence"), 0),
        (["[", "a: b", "pred_nn"], ("pred_nn", "nn_confidence"), 0),
        (["pred_nnn", "Yes", "no"], ("pred_forest", None), 0),
        (["y", "n"], ("pred_forest", None), 0),
        (["", ""], ("prediction", None), 2),
    ],
)
def test_at_a_terminal_it_prompts_and_goes_on_from_each_answer(typed, keys, left, monkeypatch):
    at_a_terminal(monkeypatch, typed)
    monitor("init", *save(UNSURE["two models"][2]))
    own = written().predictions
    assert (own.class_.text, own.confidence and own.confidence.text) == keys
    assert not typed and CONFIG.read_text().count("TO DO") == left


def test_an_answer_that_needs_an_open_one_stays_a_to_do(monkeypatch):
    at_a_terminal(monkeypatch, ["", "0.3"])
    monitor("init", *save(Shape(lambda c: true(c) | {"score": c.score}, classes=PETS[:2])))
    assert "# threshold: 0.3" in CONFIG.read_text() and written().threshold is None


@pytest.mark.parametrize("typed, truth", [("y", "target"), ("target", "label")])
def test_the_field_that_is_not_the_prediction_is_offered_as_the_truth(typed, truth, monkeypatch):
    at_a_terminal(monkeypatch, [typed, "y"])
    monitor("init", *save(UNSURE["a label that is the model's"][2]))
    assert written().labels.class_.text == truth != written().predictions.class_.text
