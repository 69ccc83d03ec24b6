"""`init` on the forms that a model's output takes, from the events to scikit-learn's numbers."""

import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn import metrics

from tests.cli.test_traps import (
    CONFIG,
    assert_scores,
    set_up,
    written,
)
from tests.support.commands import monitor
from tests.support.jobs import save
from tests.support.task import T0

pytestmark = pytest.mark.usefixtures("in_an_empty_directory")

PETS = ["owl", "cat", "sea lion"]  # in the model's order
MAIL = ["spam", "ham"]


class Model:
    """Right about two times in three. With a threshold, that decides for the first class."""

    def __init__(self, classes, threshold=None, cases=150):
        rng = np.random.default_rng(4)
        self.classes = classes
        self.chances = rng.dirichlet([0.7] * len(classes), cases).clip(0.002)
        self.chances /= self.chances.sum(axis=1, keepdims=True)
        self.true = [classes[rng.choice(len(classes), p=row)] for row in self.chances]
        places = self.chances[:, 0] < threshold if threshold else self.chances.argmax(axis=1)
        self.predicted = [classes[int(place)] for place in places]

    def events(self, shape):
        predictions, labels = [], []
        for n, (name, row) in enumerate(zip(self.predicted, self.chances.tolist(), strict=True)):
            start = {"id": f"k{n}", "timestamp": T0 + n}
            predictions.append(start | shape(name, dict(zip(self.classes, row, strict=True))))
            labels.append(start | {"label": self.true[n]})
        return predictions, labels

    def scores(self, with_probabilities=True):
        scores = {
            "pairs": len(self.true),
            "accuracy": metrics.accuracy_score(self.true, self.predicted),
            "macro_f1": metrics.f1_score(self.true, self.predicted, average="macro"),
        }
        if with_probabilities:
            is_true = np.array(self.true)[:, None] == np.array(self.classes)
            scores["roc_auc"] = metrics.roc_auc_score(is_true, self.chances)
            scores["log_loss"] = metrics.log_loss(is_true, self.chances)
        return scores


def assert_right(files, expected):
    (model,) = json.loads(monitor("evaluate", *files, "--format", "json").output)["models"]
    found = {key: model["windows"]["all"].get(key) for key in expected}
    assert found == pytest.approx(expected, abs=2e-3), CONFIG.read_text()


def ranked(chances):
    return sorted(chances, key=chances.get, reverse=True)


def entries(chances):
    return [{"label": name, "score": chances[name]} for name in ranked(chances)]


def spread(pattern, chances):
    return {pattern.format(name, n): p for n, (name, p) in enumerate(chances.items())}


def served(*outputs):
    tensors = [
        {"name": name, "datatype": "FP32", "shape": [1, len(data)], "data": data}
        for name, data in outputs
    ]
    return {"model_name": "m", "outputs": tensors}


IN_ANY_FILE = {
    "a prefix": lambda c, p: {"y_hat": c} | spread("p_{}", p),
    "a suffix": lambda c, p: {"predicted_pet": c} | spread("{}_likelihood", p),
    "brackets": lambda c, p: {"prediction": c} | spread("P({})", p),
    "another spelling": lambda c, p: (
        {"pred": c} | {f"prob{n.title().replace(' ', '_')}": v for n, v in p.items()}
    ),
    "numbered columns": lambda c, p: {"predict": c, "share": 0.25} | spread("p{1}", p),
    "a printed vector": lambda c, p: {"prediction": c, "softmax": str(np.array([*p.values()]))},
    "a printed mapping": lambda c, p: {"prediction": c, "dist": str(p)},
    "a printed ranking": lambda c, p: {"output": json.dumps(entries(p))},
    "printed names beside scores": lambda c, p: {
        "labels": str(ranked(p)),
        "scores": str([p[n] for n in ranked(p)]),
    },
}
IN_JSON = {
    "a vector": lambda c, p: {"prediction": c, "out": [*p.values()], "box": [0.5, 0.7, 0.9]},
    "a mapping": lambda c, p: {"result": {"class": c, "distribution": p}},
    "a ranking": lambda c, p: {"result": entries(p)},
    "a nested ranking": lambda c, p: {"predictions": [entries(p)]},
    "a ranking beside the class": lambda c, p: {"prediction": c, "candidates": entries(p)},
    "pairs": lambda c, p: {"prediction": [[n, p[n]] for n in ranked(p)]},
    "indexed text": lambda c, p: {"output": [f"{p[n]:.6f}:0:{n}" for n in ranked(p)]},
    "names beside scores": lambda c, p: {"out": {"classes": [*p], "probs": [*p.values()]}},
    "those beside the class": lambda c, p: {
        "prediction": c,
        "names": ranked(p),
        "probs": [p[n] for n in ranked(p)],
    },
    "only columns": lambda c, p: spread("{}", p) | {"load": 0.3},
    "only columns, with a suffix": lambda c, p: spread("{}_proba", p),
    "JSON in text": lambda c, p: {"body": json.dumps({"prediction": c, "probabilities": p})},
    "two outputs": lambda c, p: served(("label", [c]), ("probabilities", [*p.values()])),
}


@pytest.mark.parametrize(
    "name, form", [*((n, "csv") for n in IN_ANY_FILE), *((n, "jsonl") for n in IN_JSON)]
)
def test_every_classs_probability_is_found_without_a_question(name, form):
    model = Model(PETS)
    files = save(*model.events((IN_ANY_FILE | IN_JSON)[name]), form)
    assert "Probabilities:" not in set_up(files, {}).said
    assert_right(files, model.scores())


LONE = {
    "the first class's": lambda c, p: {"prediction": c, "score": p["spam"]},
    "the second's, misnamed": lambda c, p: {"prediction": c, "confidence": p["ham"]},
    "under any name": lambda c, p: {"prediction": c, "junk_risk": p["spam"]},
    "a confidence": lambda c, p: {"prediction_score": p[c], "prediction_label": c},
    "a confidence called scores": lambda c, p: {"prediction": c, "scores": p[c]},
    "beside a class under any name": lambda c, p: {"folder": c, "probability": p[c]},
    "a score called prediction": lambda c, p: {"prediction": p["spam"], "predicted_class": c},
    "a pair": lambda c, p: {"prediction": [c, p[c]]},
    "an object": lambda c, p: {"prediction": {"label": c, "score": p[c]}},
    "a list of one object": lambda c, p: {"output": [{"label": c, "score": p[c]}]},
}


@pytest.mark.parametrize("name", LONE)
def test_a_lone_probability_is_read_by_how_it_goes_with_the_predicted_class(name):
    model = Model(MAIL)
    files = save(*model.events(LONE[name]))
    set_up(files, {})
    assert_right(files, model.scores())


@pytest.mark.parametrize("name", ["the first class's", "a confidence"])
def test_a_deliberate_threshold_does_not_hide_what_the_number_is(name):
    model = Model(MAIL, threshold=0.3)
    files = save(*model.events(LONE[name]), "csv")
    set_up(files, {})
    assert_right(files, model.scores())


def test_a_model_that_is_mostly_wrong_stays_so():
    model = Model(MAIL)
    model.true = [MAIL[name == "spam"] for name in model.true]
    files = save(*model.events(LONE["the first class's"]))
    monitor("init", *files)
    assert model.scores()["roc_auc"] < 0.3
    assert_right(files, model.scores())


def test_a_confidence_among_three_classes_is_one():
    files = save(*Model(PETS).events(lambda c, p: {"label": c, "score": p[c]}))
    set_up(files, {})
    assert written().predictions.confidence.text == "score"


def test_a_number_that_fits_both_readings_is_a_question():
    model = Model(MAIL)
    files = save(*model.events(lambda c, p: {"prediction": c, "score": 0.5 + p["spam"] / 2}))
    assert " predictions.confidence: Confirm" in monitor("init", *files).said


@pytest.mark.parametrize(
    "field, value",
    [
        ("confidence", lambda p: 100 * max(p.values())),
        ("logits", lambda p: np.log([*p.values()]).tolist()),
        ("owl_probability", lambda p: p["owl"]),
        ("quality_score", lambda p: 0.6 + p["cat"] / 3),
        ("top_probs", lambda p: sorted(p.values(), reverse=True)),
    ],
)
def test_what_is_left_unused_is_named(field, value):
    model = Model(PETS)
    files = save(*model.events(lambda c, p: {"prediction": c, field: value(p)}))
    assert f"Probabilities: '{field}' may hold some" in set_up(files, {}).said
    assert_right(files, model.scores(with_probabilities=False) | {"roc_auc": None})


def test_columns_that_name_no_class_are_a_question():
    model = Model(PETS)
    files = save(*model.events(lambda _, p: spread("proba_{1}", p)))
    set_up(files, {"predictions.scores": {name: f"proba_{n}" for n, name in enumerate(PETS)}})
    assert_right(files, model.scores())


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_whole_floats_are_classes(form):
    model = Model([0.0, 1.0, 2.0])
    sides = model.events(lambda c, p: {"prediction": c} | spread("prob_{1}", p))
    files = save(*sides, form)
    for path, events in zip(files[1::2], sides, strict=True) if form == "parquet" else ():
        parquet.write_table(pa.Table.from_pylist(events), path)
    set_up(files, {})
    assert_right(files, model.scores())


def test_scores_that_are_mostly_whole_are_still_scores():
    model = Model([1, 0])
    sides = model.events(lambda c, p: {"score": p[1] if 0.47 < p[1] < 0.53 else float(c)})
    set_up(files := save(*sides, "csv"), {"threshold": 0.5})
    assert_right(files, model.scores(with_probabilities=False))


def test_the_top_few_of_many_classes_list_no_classes_and_offer_top_k():
    model = Model([f"kind{n}" for n in range(300)], cases=60)
    files = save(*model.events(lambda _, p: {"predictions": entries(p)[:3]}))
    monitor("init", *files)
    assert "# top_k: [3]" in CONFIG.read_text()
    assert_right(files, model.scores(with_probabilities=False))


def test_of_ranked_names_the_first_is_the_class():
    model = Model(PETS)
    files = save(*model.events(lambda _, p: {"predictions": ranked(p)[:2]}))
    set_up(files, {})
    assert_right(files, model.scores(with_probabilities=False))


@pytest.mark.parametrize(
    "shape",
    [
        lambda names: {"output": [{"label": name, "score": 0.9} for name in names]},
        lambda names: {"labels": names, "scores": [0.9] * len(names)},
    ],
)
def test_a_batch_with_confidences_is_no_ranking(shape):
    rng = random.Random(0)
    batches = [rng.choices(PETS, k=3) for _ in range(40)]
    files = save(
        [{"id": f"b{n}", "timestamp": T0 + n} | shape(own) for n, own in enumerate(batches)],
        [{"id": f"b{n}", "timestamp": T0 + n, "truth": own} for n, own in enumerate(batches)],
    )
    set_up(files, {})
    assert_scores(files, {"pairs": 120, "accuracy": 1})


def test_one_table_whose_label_is_a_plain_name_finds_the_prediction_elsewhere():
    model = Model(PETS)
    predictions, labels = model.events(lambda c, p: {"pred_pet": c} | spread("score_{}", p))
    save([p | label for p, label in zip(predictions, labels, strict=True)], labels, "csv")
    files = "--predictions", Path("p.csv"), "--labels", Path("p.csv")
    assert "TO DO" not in monitor("init", *files).said
    assert_right(files, model.scores())


def test_the_predictions_of_two_models_are_a_question():
    model = Model(PETS)
    files = save(*model.events(lambda c, p: {"lr_pred": ranked(p)[1], "tree_pred": c}), "csv")
    set_up(files, {"predictions.class": "tree_pred"})
    assert_right(files, model.scores(with_probabilities=False))


def test_a_confidence_is_used_however_the_class_names_are_paired():
    model, names = Model(MAIL), {"spam": "LABEL_0", "ham": "LABEL_1"}
    shape = lambda c, p: {"prediction": json.dumps({"label": names[c], "score": p[c]})}  # noqa: E731
    files = save(*model.events(shape), "csv")
    set_up(files, {"class_map": {spelling: name for name, spelling in names.items()}})
    assert_right(files, model.scores())


def test_probabilities_that_only_some_events_have_are_found():
    shape = lambda c, p: {"prediction": c} | (spread("p_{}", p) if p[c] > 0.8 else {})  # noqa: E731
    monitor("init", *save(*Model(PETS).events(shape)))
    assert set(written().predictions.scores) == set(PETS)


def logits(chances):
    return np.log([*chances.values()]).tolist()


def flat(values):
    return {"outputs": [{"name": "y", "datatype": "FP32", "shape": [len(values)], "data": values}]}


NUMBERS = [0, 1, 2]
# The classes, the output, the key that it needs, and whether all probabilities are then known.
READINGS = {
    "the positive class's score": (
        MAIL,
        lambda c, p: {"prediction": {"label": c, "score": p["spam"]}},
        "score_of: positive_class",
        True,
    ),
    "that as a pair": (
        MAIL,
        lambda c, p: {"output": [c, p["ham"]]},
        "score_of: positive_class",
        True,
    ),
    "a server's class and score": (
        MAIL,
        lambda c, p: served(("label", [c]), ("score", [p[c]])),
        "score_of: label",
        True,
    ),
    "a number and its score": (
        [0, 1],
        lambda c, p: {"prediction": [c, p[c]]},
        "output: label_with_score",
        True,
    ),
    "logits": (NUMBERS, lambda _, p: {"prediction": logits(p)}, "output: logits", False),
    "logits beside the class": (
        PETS,
        lambda c, p: {"prediction": c, "scores": dict(zip(p, logits(p), strict=True))},
        "output: logits",
        False,
    ),
    "the top two": (
        [*PETS, "dog"],
        lambda _, p: {"prediction": {name: p[name] for name in ranked(p)[:2]}},
        "output: ranking",
        False,
    ),
    "a flat tensor": (NUMBERS, lambda _, p: flat([*p.values()]), "output: probabilities", True),
    "flat logits": (NUMBERS, lambda _, p: flat(logits(p)), "output: logits", False),
    "ranked names beside scores in a fixed order": (
        PETS,
        lambda c, p: {"prediction": c, "labels": ranked(p), "probs": [*p.values()]},
        "names: null",
        True,
    ),
}


@pytest.mark.parametrize("name", READINGS)
def test_a_shape_with_two_readings_gets_its_key(name):
    classes, shape, line, has_probabilities = READINGS[name]
    model = Model(classes, cases=80)
    monitor("init", *(files := save(*model.events(shape))))
    assert f" {line} " in CONFIG.read_text() and "TO DO" not in CONFIG.read_text()
    assert_right(files, model.scores(has_probabilities))


@pytest.mark.parametrize("whose, is_doubted", [(lambda c: c, False), (lambda _: "spam", True)])
def test_evaluate_doubts_a_score_that_is_not_its_labels(whose, is_doubted):
    shape = lambda c, p: {"prediction": {"label": c, "score": p[whose(c)]}}  # noqa: E731
    said = monitor("evaluate", *save(*Model(MAIL).events(shape)), "--format", "json").said
    assert ("default_unsure" in said) == is_doubted
