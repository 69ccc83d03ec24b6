import math
import warnings
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import metrics as river
from sklearn import metrics as sk

from monitor.engine.confusion import Confusion
from monitor.scores.scores import SCORES

classes = st.sampled_from("abcde")
pair_lists = st.lists(st.tuples(classes, classes), min_size=1, max_size=60)
betas = st.sampled_from([0.25, 0.5, 1, 2, 10])


def score(name, *arguments, beta=1):
    (definition,) = (each for each in SCORES if each.name == name)
    return definition.formula(*arguments, beta)


def close(expected):
    return None if math.isnan(expected) else pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@settings(max_examples=120)
@given(pair_lists, betas)
def test_scores_equal_scikit_learns(pairs, beta):
    ours, ys = Confusion(Counter(pairs)), list(zip(*pairs, strict=True))
    with warnings.catch_warnings(action="ignore"):
        twins = [
            (score("accuracy", ours), sk.accuracy_score(*ys)),
            (score("balanced_accuracy", ours), sk.balanced_accuracy_score(*ys)),
            (
                score("macro_fbeta", ours, beta=beta),
                sk.fbeta_score(*ys, beta=beta, average="macro"),
            ),
            (
                score("weighted_fbeta", ours, beta=beta),
                sk.fbeta_score(*ys, beta=beta, average="weighted"),
            ),
            (score("cohen_kappa", ours), sk.cohen_kappa_score(*ys)),
        ]
        if len(set(ys[0])) > 1:
            twins.append((score("mcc", ours), sk.matthews_corrcoef(*ys)))
        rows = sk.precision_recall_fscore_support(*ys, beta=beta, zero_division=math.nan)
    for name, precision, recall, fbeta, support in zip(ours.classes, *rows, strict=True):
        twins += [
            (score("precision", ours, name), precision),
            (score("recall", ours, name), recall),
        ]
        twins += [(score("fbeta", ours, name, beta=beta), fbeta), (ours.support[name], support)]
    assert [value for value, _ in twins] == [close(expected) for _, expected in twins]


@given(pair_lists, betas)
def test_scores_equal_rivers_when_every_class_occurs(pairs, beta):
    pairs += [(name, name) for name in "abcde"]
    ours = Confusion(Counter(pairs))
    for value, twin in [
        (score("accuracy", ours), river.Accuracy()),
        (score("balanced_accuracy", ours), river.BalancedAccuracy()),
        (score("macro_f1", ours), river.MacroF1()),
        (score("macro_fbeta", ours, beta=beta), river.MacroFBeta(beta)),
        (score("cohen_kappa", ours), river.CohenKappa()),
    ]:
        for pair in pairs:
            twin.update(*pair)
        assert value == close(twin.get())


def test_precision_08_and_recall_07_give_the_known_f_scores():
    scores = Confusion({("p", "p"): 56, ("p", "n"): 24, ("n", "p"): 14})
    assert (score("precision", scores, "p"), score("recall", scores, "p")) == (0.8, 0.7)
    assert [round(score("fbeta", scores, "p", beta=b), 4) for b in (1, 0.5, 2)] == [
        0.7467,
        0.7778,
        0.7179,
    ]


def test_balanced_accuracy_shows_the_weak_small_class():
    scores = Confusion({("a", "a"): 850, ("a", "b"): 50, ("b", "b"): 40, ("b", "a"): 60})
    assert (score("accuracy", scores), round(score("balanced_accuracy", scores), 3)) == (
        0.89,
        0.672,
    )


def test_forty_of_a_hundred_found_with_eighty_predicted():
    scores = Confusion({("p", "p"): 40, ("p", "n"): 60, ("n", "p"): 40})
    assert (score("recall", scores, "p"), score("precision", scores, "p")) == (0.4, 0.5)


def test_a_collapsed_model_shows_bad_numbers_not_none():
    scores = Confusion({("ok", "ok"): 9990, ("fraud", "ok"): 10})
    assert score("accuracy", scores) == 0.999
    assert (
        score("fbeta", scores, "fraud", beta=2),
        score("mcc", scores),
        score("balanced_accuracy", scores),
    ) == (0, 0, 0.5)
    assert score("precision", scores, "fraud") is None


def test_an_empty_window_has_no_scores():
    empty = Confusion({})
    assert {
        score("accuracy", empty),
        score("balanced_accuracy", empty),
        score("macro_f1", empty),
    } == {None}
    assert {score("weighted_f1", empty), score("mcc", empty), score("cohen_kappa", empty)} == {None}


def test_mcc_is_left_out_when_only_one_class_is_true():
    assert score("mcc", Confusion({("a", "a"): 3, ("a", "b"): 1})) is None
