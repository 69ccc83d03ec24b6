"""The remedy that `evaluate` and `check` print gives scikit-learn's values."""

import copy
import json
import re

import numpy as np
import pytest
import yaml
from sklearn import metrics

from tests.support.commands import monitor
from tests.support.evaluation import as_json_lines
from tests.support.misread import model, rows

NAMES = np.array(["cat", "dog", "eel"])
TURNED = np.roll(NAMES, 1)
THREE = model(np.random.default_rng(3), 120, [3, 2, 2], 2)
TWO = model(np.random.default_rng(4), 120, [2, 1], 2)
BEST, LIKELIER = THREE[1].argmax(axis=1), TWO[1].argmax(axis=1)
PAIR = {"classes": ["cat", "dog"], "positive_class": "dog"}


def named(scores, names):
    return [dict(zip(names, row, strict=True)) for row in scores.tolist()]


# The true model; the columns that differ from its labels; the config; the keys of the remedy.
FAULTS = {
    "order of the scores": (
        THREE,
        {"prediction": NAMES[BEST], "scores": THREE[1]},
        {"classes": list(TURNED)},
        ["classes"],
    ),
    "order of two scores": (
        TWO,
        {"prediction": NAMES[LIKELIER], "scores": TWO[1]},
        PAIR | {"classes": ["dog", "cat"]},
        ["classes"],
    ),
    "order of the prediction": (
        THREE,
        {"prediction": THREE[1]},
        {"classes": list(TURNED)},
        ["classes"],
    ),
    "order of the labels": (
        THREE,
        {"prediction": NAMES[BEST], "label": np.eye(3, dtype=int)[THREE[0]]},
        {"classes": list(TURNED)},
        ["classes"],
    ),
    "columns mixed up": (
        TWO,
        {"prediction": NAMES[LIKELIER], "p0": TWO[1][:, 0], "p1": TWO[1][:, 1]},
        {"predictions": {"scores": {"cat": "p1", "dog": "p0"}}},
        ["predictions.scores"],
    ),
    "other class's score": (
        TWO,
        {"prediction": NAMES[LIKELIER], "scores": TWO[1][:, 0]},
        PAIR,
        ["positive_class"],
    ),
    "other class's score, cut": (
        TWO,
        {"prediction": TWO[1][:, 0]},
        PAIR | {"threshold": 0.5},
        ["positive_class"],
    ),
    "permuted": (THREE, {"prediction": TURNED[BEST]}, {}, ["predictions.class_map"]),
    "numbers for names": (THREE, {"prediction": BEST}, {}, ["predictions.class_map"]),
    "numbers for names, with a score": (
        TWO,
        {"prediction": LIKELIER, "scores": TWO[1][:, 1]},
        {"positive_class": "dog"},
        ["predictions.class_map"],
    ),
    "off by one": (
        THREE,
        {"prediction": BEST + 1, "label": THREE[0]},
        {},
        ["predictions.class_map"],
    ),
    "a wrong map": (
        THREE,
        {"prediction": BEST},
        {"predictions": {"class_map": dict(zip("012", TURNED, strict=True))}},
        ["predictions.class_map"],
    ),
    "a wrong map for both streams": (
        THREE,
        {"prediction": BEST},
        {"class_map": dict(zip("012", TURNED, strict=True))},
        ["predictions.class_map"],
    ),
    "permuted, but not the scores": (
        THREE,
        {"prediction": TURNED[BEST], "scores": THREE[1]},
        {"classes": list(NAMES)},
        ["predictions.class_map"],
    ),
    "permuted with the scores": (
        THREE,
        {"prediction": TURNED[BEST], "scores": THREE[1]},
        {"classes": list(TURNED)},
        ["predictions.class_map", "classes"],
    ),
    "permuted with named scores": (
        THREE,
        {"prediction": TURNED[BEST], "scores": named(THREE[1], TURNED)},
        {},
        ["predictions.class_map"],
    ),
    "flipped with the score": (
        TWO,
        {"prediction": NAMES[1 - LIKELIER], "scores": TWO[1][:, 0]},
        PAIR,
        ["predictions.class_map", "positive_class"],
    ),
}


def events_of(fault):
    (truths, _), columns, *_ = FAULTS[fault]
    return as_json_lines(rows(**{"label": NAMES[truths]} | columns))


def settings_in(text):
    lines = re.findall(r"(?:Set|and) `([\w.]+: [^`]+)`", text)
    return yaml.load("\n".join(lines), yaml.BaseLoader)


def mended(config, settings):
    config = copy.deepcopy(config)
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        (config.setdefault(section, {}) if section else config)[name] = value
    return config


@pytest.mark.parametrize("fault", FAULTS)
def test_the_remedy_gives_the_right_scores(evaluate, fault):
    (truths, scores), columns, config, keys = FAULTS[fault]
    before = evaluate(events_of(fault), **config)
    settings = settings_in(before.err)
    assert list(settings) == keys and before.err.count("Warning:") == 1, before.err

    after = evaluate(events_of(fault), **mended(config, settings))
    assert after.err == ""
    got, predicted = after.report["models"][0]["windows"]["all"], scores.argmax(axis=1)
    assert got["accuracy"] == pytest.approx(metrics.accuracy_score(truths, predicted))
    assert got["macro_f1"] == pytest.approx(metrics.f1_score(truths, predicted, average="macro"))
    if any(np.asarray(column).dtype.kind in "fO" for column in columns.values()):
        given = scores if scores.shape[1] > 2 else scores[:, 1]
        right = metrics.roc_auc_score(truths, given, multi_class="ovr")
        assert got["roc_auc"] == pytest.approx(right, abs=0.002)
        assert got["log_loss"] == pytest.approx(metrics.log_loss(truths, scores), abs=1e-5)


@pytest.mark.parametrize("fault", FAULTS)
def test_check_names_the_same_remedy(evaluate, fault):
    config = FAULTS[fault][2]
    settings = settings_in(evaluate(events_of(fault), **config).err)
    events = evaluate.write("events.jsonl", events_of(fault))

    def check(task):
        path = evaluate.write("config.yaml", json.dumps({"tasks": {"t": task}}))
        return monitor("check", "--predictions", events, "--labels", events, "--config", path)

    before = check(config)
    assert settings_in(before.output) == settings and "No problems found" not in before.output
    assert "No problems found" in check(mended(config, settings)).output


def test_the_remedy_for_a_confidence_gives_the_right_scores(evaluate):
    (truths, scores), sure = TWO, TWO[1].max(axis=1)
    events = as_json_lines(rows(label=NAMES[truths], prediction=NAMES[LIKELIER], scores=sure))
    after = evaluate(events, **mended(PAIR, settings_in(evaluate(events, **PAIR).err)))
    got = after.report["models"][0]["windows"]["all"]
    assert got["roc_auc"] == pytest.approx(metrics.roc_auc_score(truths, scores[:, 1]), abs=0.002)
    assert got["log_loss"] == pytest.approx(metrics.log_loss(truths, scores), abs=1e-5)
    assert after.err == ""


@pytest.mark.parametrize("limit", [50, 2000])
@pytest.mark.parametrize(("field", "stream"), [("prediction", "predictions"), ("label", "labels")])
def test_ids_in_the_place_of_classes_blame_their_own_stream(evaluate, field, stream, limit):
    columns = {"label": NAMES[THREE[0]], "prediction": NAMES[BEST]}
    events = as_json_lines(rows(**columns | {field: np.array([f"x{n}" for n in range(120)])}))
    said = evaluate(events, limits={"classes": limit}).err
    assert set(re.findall(r"`(\w+)\.class`", said)) == {stream} and "class_map" not in said


@pytest.mark.parametrize(
    "settings",
    [
        {"predictions": {"sample_rate": {"Cat": 0.1}}},
        {"alerts": {"class_objectives": {"cats": {"recall": 0.5}}}},
    ],
)
def test_a_setting_for_a_misspelled_class_is_noticed(evaluate, settings):
    events = as_json_lines(rows(label=NAMES[THREE[0]], prediction=NAMES[BEST]))
    assert "If 'cat' is meant" in evaluate(events, **settings).err
    assert evaluate(events, predictions={"sample_rate": {"yak": 0.1}}).err == ""


def test_the_table_says_when_lists_are_too_short_for_top_k_or_nothing_is_excluded(evaluate):
    tops = [dict(sorted(own.items(), key=lambda e: -e[1])[:1]) for own in named(THREE[1], NAMES)]
    ranked = [[{"label": k, "score": p} for k, p in own.items()] for own in tops]
    events = as_json_lines(
        e | {"prediction": own} for e, own in zip(rows(label=NAMES[THREE[0]]), ranked, strict=True)
    )
    missed = np.mean([NAMES[truth] not in own for truth, own in zip(THREE[0], tops, strict=True)])
    assert (
        f"{missed:.1%} of the pairs miss their" in evaluate(events, output="table", top_k=[3]).out
    )
    out = evaluate(events, output="table", top_k=[1], labels={"exclude": {"label": "?"}}).out
    assert "too low" not in out and "`labels.exclude` has matched none" in out


def test_a_copy_of_the_truth_in_the_predictions_is_noticed(evaluate):
    truth, real = (as_json_lines(rows(label=NAMES[own])) for own in (THREE[0], BEST))
    assert "a copy of the truth" in evaluate(truth, truth, predictions={"class": "label"}).err
    assert evaluate(real, truth, predictions={"class": "label"}).err == ""


def test_sorted_scores_that_are_read_by_position_are_noticed(evaluate):
    columns = {"label": NAMES[THREE[0]], "prediction": -np.sort(-THREE[1])}
    assert "scores are sorted" in evaluate(as_json_lines(rows(**columns)), classes=list(NAMES)).err
    events = as_json_lines(rows(**columns, labels=NAMES[np.argsort(-THREE[1])]))
    assert "`predictions.names`" in evaluate(events, classes=list(NAMES)).err
    result = evaluate(events, classes=list(NAMES), predictions={"names": "labels"})
    accuracy = result.report["models"][0]["windows"]["all"]["accuracy"]
    assert (accuracy, result.err) == (pytest.approx(metrics.accuracy_score(THREE[0], BEST)), "")


def test_rankings_that_were_taken_for_batches_are_noticed(evaluate):
    def message(n, second):
        ranked = [{"label": "cat", "score": 0.8}, {"label": "dog", "score": second}]
        return {"id": n, "timestamp": 0, "predictions": ranked}

    events = as_json_lines([message(n, 0.1 if n else 0.6) for n in range(30)])
    labels = as_json_lines([{"id": n, "timestamp": 0, "label": "cat"} for n in range(30)])
    assert "`predictions.output`" in evaluate(events, labels, predictions={"format": "kserve"}).err
    own = {"format": "kserve", "output": "ranking"}
    assert evaluate(events, labels, predictions=own).cells() == {("cat", "cat"): 30}


@pytest.mark.parametrize("output", ["table", "json", "prometheus"])
def test_every_format_warns_on_stderr(evaluate, output):
    result = evaluate(events_of("permuted"), output=output)
    assert "class_map: {cat: dog, dog: eel, eel: cat}" in result.err
    assert result.status == 0 and "Warning: " not in result.out
