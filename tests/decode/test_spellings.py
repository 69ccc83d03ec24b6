"""An output means the same however it is spelled, and whatever else is in its batch."""

import json
import random

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from monitor.errors import UsageError
from tests.decode.test_formats import decode, read, refusal
from tests.support.decoded import events
from tests.support.evaluation import Evaluate
from tests.support.task import task_config

THREE = {"classes": ["wren", "lark", "swift"]}
TWO = {"classes": ["ham", "spam"], "positive_class": "spam"}
CUT = TWO | {"threshold": 0.3}


def entries(scores):
    return [{"label": name, "score": score} for name, score in scores.items()]


def top(scores):
    return max(entries(scores), key=lambda entry: entry["score"])


# The task's settings, and ways in which a model's probabilities can be sent with them.
WHOLE = [
    ({}, lambda p: {"prediction": list(p.values())}),
    ({}, lambda p: {"prediction": p}),
    ({}, lambda p: {"prediction": entries(p)}),
    ({}, lambda p: {"prediction": [list(pair) for pair in p.items()]}),
    ({}, lambda p: {"prediction": {"labels": list(p), "scores": list(p.values())}}),
    ({}, lambda p: {"prediction": {"predicted_label": top(p)["label"], "probabilities": p}}),
    ({"names": "order"}, lambda p: {"prediction": list(p.values()), "order": list(p)}),
    ({"format": "kserve"}, lambda p: {"predictions": [list(p.values())]}),
]
OF_TWO = [
    ({}, lambda p: {"prediction": top(p)}),
    ({}, lambda p: {"prediction": list(top(p).values())}),
    ({"score_of": "positive_class"}, lambda p: {"prediction": top(p) | {"score": p["spam"]}}),
]
APART = [
    ({}, lambda p: {"prediction": top(p)["label"], "scores": p}),
    ({}, lambda p: {"prediction": top(p)["label"], "scores": list(p.values())}),
]


def respelled(value, chance, numbers_as_text=False):
    """With ints for whole floats, and keys in any order."""
    if isinstance(value, float):
        value = int(value) if value.is_integer() and chance.random() < 0.5 else value
        return str(value) if numbers_as_text and chance.random() < 0.3 else value
    if isinstance(value, list):
        return [respelled(item, chance, numbers_as_text) for item in value]
    if isinstance(value, dict):
        return {
            key: respelled(value[key], chance, numbers_as_text or key in ("score", "scores"))
            for key in chance.sample(list(value), len(value))
        }
    return value


def wrapped(event, chance):
    if isinstance(output := event.get("prediction"), list | dict):
        wrap = chance.choice([lambda own: own, lambda own: [own], json.dumps, repr])
        return event | {"prediction": wrap(output)}
    return event


def in_batches(own, sent, chance, **settings):
    """By id: the class and the probabilities, or that it was counted as a fault."""
    sent, found = chance.sample(sent, len(sent)), {}
    while sent:
        size = chance.choice([1, 7, 40])
        some, sent = sent[:size], sent[size:]
        batch = decode("predictions", own, *some, **settings)
        found |= {e.id: (e.class_, e.probabilities) for e in events(batch)}
        found |= {some[r.offset]["id"]: r.reason for r in batch.rejections + batch.invalid_scores}
    return found


@pytest.mark.parametrize(
    ("settings", "forms"),
    [(THREE, WHOLE + APART), (TWO, WHOLE + OF_TWO + APART), (CUT, WHOLE + OF_TWO)],
)
def test_every_spelling_of_the_same_probabilities_is_read_alike(settings, forms):
    chance, classes = random.Random(0), settings["classes"]
    tenths = np.random.default_rng(0).multinomial(10, [1 / len(classes)] * len(classes), 40)
    vectors = [*(tenths / 10).tolist(), *np.eye(len(classes)).tolist() * 4]
    cases = {str(n): dict(zip(classes, own, strict=True)) for n, own in enumerate(vectors)}
    expected = {}
    for id_, scores in cases.items():
        name = classes[int(np.argmax(list(scores.values())))]
        if "threshold" in settings:
            name = "spam" if scores["spam"] >= settings["threshold"] else "ham"
        expected[id_] = name, pytest.approx(scores, abs=1e-8)
    for own, form in forms:
        sent = [wrapped(respelled(form(p), chance), chance) | {"id": n} for n, p in cases.items()]
        assert in_batches(own, sent, chance, **settings) == expected


@pytest.mark.parametrize("output", [None, "class", "logits", "ranking", "label_with_score"])
@pytest.mark.parametrize("classes", [["ham", "spam"], ["0", "1"], None])
def test_any_numbers_are_read_or_counted_alike_in_every_spelling(output, classes):
    chance, names = random.Random(1), classes or ["ham", "spam"]
    shapes = [list, lambda own: dict(zip(names, own, strict=True))]
    shapes += [lambda own: entries(shapes[1](own)), lambda own: entries(shapes[1](own))[0]]
    numbers = [0.0, 1.0, 2.0, -1.0, 0.25, 0.75]
    outputs = [chance.choice(shapes)(chance.choices(numbers, k=2)) for _ in range(60)]
    plain = [{"id": str(n), "prediction": own} for n, own in enumerate(outputs)]
    other = [respelled(event, chance) for event in plain]
    first, second = (
        in_batches({"output": output}, sent, chance, classes=classes) for sent in (plain, other)
    )
    assert first == second and len(first) == len(plain)


@pytest.fixture
def evaluate(tmp_path, capsys):
    return Evaluate(tmp_path, capsys)


def lines(cases):
    return "\n".join(json.dumps(case | {"id": n}) for n, case in enumerate(cases))


@pytest.mark.parametrize(
    ("own", "output"),
    [
        ({}, lambda p: [int(v) if v.is_integer() else v for v in (1 - p, p)]),
        ({}, lambda p: [1 - p, p] if p < 1 else [-0.00001, 1.00001]),
        ({"score_of": "positive_class"}, lambda p: {"label": int(p > 0.5), "score": p}),
    ],
)
def test_the_roc_auc_is_scikit_learns(evaluate, own, output):
    chance = np.random.default_rng(0)
    truth = chance.integers(0, 2, 200)
    scores = (0.3 + 0.4 * truth + chance.normal(0, 0.35, 200)).clip(0, 1).round(1).tolist()
    cases = [{"prediction": output(p), "label": int(t)} for p, t in zip(scores, truth, strict=True)]
    result = evaluate(lines(cases), classes=[0, 1], positive_class=1, predictions=own)
    (model,) = result.report["models"]
    assert model["windows"]["all"]["roc_auc"] == pytest.approx(roc_auc_score(truth, scores))


@pytest.mark.parametrize("as_table", [False, True])
def test_listed_classes_are_literal(evaluate, as_table):
    pairs = [("250.0", "250.00"), ("250.00", "250.00"), ("345.1", "345.10"), ("V58", "250.0")]
    text = lines({"label": truth, "prediction": predicted} for truth, predicted in pairs)
    if as_table:
        text = "label,prediction\n" + "\n".join(map(",".join, pairs))
    result = evaluate(text, classes=["250.0", "250.00", "345.1", "345.10", "V58"])
    assert result.cells() == dict.fromkeys(pairs, 1)


def test_a_number_is_the_one_listed_class_that_spells_it():
    sent = [{"id": 1, "prediction": raw} for raw in (1, 1.0, "1", "1.0", "1.00")]
    found = read("predictions", {}, *sent, classes=["0.0", "1.0"], positive_class="1.0")
    assert [name for _, name in found] == ["1.0"] * 4 + ["__invalid__"]


def test_an_omitted_zero_is_the_missing_class_but_a_null_or_a_tombstone_is_not():
    sent = {"id": 1}, {"id": 2, "prediction": 1}, {"id": 3, "prediction": None}, None
    batch = decode("predictions", {"missing_class": "0", "id": "id"}, *sent)
    assert (batch.classes.tolist(), len(batch.rejections)) == (["0", "1"], 2)
    assert "`missing_class`" in refusal("predictions", {}, {"id": 1})
    labels = read("labels", {"missing_class": "0"}, {"id": 1}, {"id": 2, "label": None})
    assert labels == [("1", "0"), ("2", None)]
    (event,) = events(decode("predictions", {"missing_class": "ham"}, {"id": 1}, **CUT))
    assert (event.class_, event.probabilities) == ("ham", {"ham": 1, "spam": 0})
    assert read("labels", {"missing_class": "[]"}, {"id": 1}, kind="multilabel") == [("1", "")]


def test_a_fenced_answer_needs_a_pattern():
    answers = ['```json\n{"label": "spam"}\n```', '{"label": "ham"}', "I cannot tell.\nSay more."]
    sent = [{"id": n, "output": answer} for n, answer in enumerate(answers)]
    for path in "output", "output.label":
        detail = refusal("predictions", {"class": path}, sent[0], **TWO)
        assert "code fence" in detail and "`predictions.class_pattern`" in detail
    own = {"class": "output", "class_pattern": r'"label": "(\w+)"'}
    found = read("predictions", own, *sent, **TWO)
    assert [name for _, name in found] == ["spam", "ham", "__invalid__"]
    assert "`predictions.class_pattern`" in refusal("predictions", own, sent[2])


def test_an_answer_of_several_lines_is_one_mistake():
    sent = {"id": 1, "prediction": "ham\nor spam"}
    assert read("predictions", {}, sent, **TWO) == [("1", "__invalid__")]


@pytest.mark.parametrize(("separator", "text"), [("#", "b,c# a#"), (" ", "b,c \t a")])
def test_tags_are_split_at_the_separator_and_nowhere_else(separator, text):
    sent, settings = {"id": 1, "label": text}, {"kind": "multilabel", "classes": ["a", "b,c"]}
    assert read("labels", {}, sent, **settings, tag_separator=separator) == [("1", "a\0b,c")]
    assert "`tag_separator`" in refusal("labels", {}, sent, **settings)


def test_the_word_null_is_a_class_until_it_is_mapped():
    sent = {"id": 1, "label": "null"}
    assert read("labels", {}, sent) == [("1", "null")]
    assert read("labels", {"class_map": {"null": None}}, sent) == [("1", None)]


def test_a_time_may_be_protobufs_object():
    times = {"seconds": 1_600_000_000, "nanos": 5000}, {"seconds": "1600000000"}, {"hour": 1}
    batch = decode("labels", {}, *({"id": 1, "label": "a", "timestamp": t} for t in times))
    assert batch.times.tolist() == [1_600_000_000_000_005, 1_600_000_000_000_000]
    assert [r.reason for r in batch.rejections] == ["bad_time"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"predictions": {"class_pattern": "a"}}, "has no group"),
        ({"predictions": {"class_pattern": "(a"}}, "not a regular expression"),
        ({"predictions": {"output": "score"}}, "needs `threshold`"),
        ({"predictions": {"output": "class"}} | CUT, "rules out `threshold`"),
        ({"predictions": {"score_of": "positive_class"}}, "needs `positive_class`"),
        ({"predictions": {"score_of": "label", "output": "logits"}}, "applies only to"),
        ({"predictions": {"missing_class": "spam"}} | CUT, "the score 0"),
        ({"labels": {"missing_class": "0"}} | TWO, "not in `classes`"),
        ({"tag_separator": "#"}, "`kind: multilabel`"),
    ],
)
def test_a_reading_that_cannot_work_is_refused(settings, words):
    with pytest.raises(UsageError, match=words):
        task_config(**settings)
