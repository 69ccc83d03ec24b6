import math
import warnings
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import metrics as river
from sklearn import metrics as sk

from monitor.core.scores import Confusion

classes = st.sampled_from("abcde")
pair_lists = st.lists(st.tuples(classes, classes), min_size=1, max_size=60)
betas = st.sampled_from([0.25, 0.5, 1, 2, 10])


def close(expected):
    return None if math.isnan(expected) else pytest.approx(expected, abs=1e-9)


@settings(max_examples=120)
@given(pair_lists, betas)
def test_scores_equal_scikit_learns(pairs, beta):
    ours, ys = Confusion(Counter(pairs)), list(zip(*pairs, strict=True))
    with warnings.catch_warnings(action="ignore"):
        twins = [
            (ours.accuracy(), sk.accuracy_score(*ys)),
            (ours.balanced_accuracy(), sk.balanced_accuracy_score(*ys)),
            (ours.macro_fbeta(beta), sk.fbeta_score(*ys, beta=beta, average="macro")),
            (ours.weighted_fbeta(beta), sk.fbeta_score(*ys, beta=beta, average="weighted")),
            (ours.cohen_kappa(), sk.cohen_kappa_score(*ys)),
        ]
        if len(set(ys[0])) > 1:
            twins.append((ours.mcc(), sk.matthews_corrcoef(*ys)))
        rows = sk.precision_recall_fscore_support(*ys, beta=beta, zero_division=math.nan)
    for name, precision, recall, fbeta, support in zip(ours.classes, *rows, strict=True):
        twins += [(ours.precision(name), precision), (ours.recall(name), recall)]
        twins += [(ours.fbeta(name, beta), fbeta), (ours.support[name], support)]
    assert [value for value, _ in twins] == [close(expected) for _, expected in twins]


@given(pair_lists, betas)
def test_scores_equal_rivers_when_every_class_occurs(pairs, beta):
    pairs += [(name, name) for name in "abcde"]
    ours = Confusion(Counter(pairs))
    for value, twin in [
        (ours.accuracy(), river.Accuracy()),
        (ours.balanced_accuracy(), river.BalancedAccuracy()),
        (ours.macro_fbeta(1), river.MacroF1()),
        (ours.macro_fbeta(beta), river.MacroFBeta(beta)),
        (ours.cohen_kappa(), river.CohenKappa()),
    ]:
        for pair in pairs:
            twin.update(*pair)
        assert value == close(twin.get())


def test_precision_08_and_recall_07_give_the_known_f_scores():
    scores = Confusion({("p", "p"): 56, ("p", "n"): 24, ("n", "p"): 14})
    assert (scores.precision("p"), scores.recall("p")) == (0.8, 0.7)
    assert [round(scores.fbeta("p", b), 4) for b in (1, 0.5, 2)] == [0.7467, 0.7778, 0.7179]


def test_balanced_accuracy_shows_the_weak_small_class():
    scores = Confusion({("a", "a"): 850, ("a", "b"): 50, ("b", "b"): 40, ("b", "a"): 60})
    assert (scores.accuracy(), round(scores.balanced_accuracy(), 3)) == (0.89, 0.672)


def test_forty_of_a_hundred_found_with_eighty_predicted():
    scores = Confusion({("p", "p"): 40, ("p", "n"): 60, ("n", "p"): 40})
    assert (scores.recall("p"), scores.precision("p")) == (0.4, 0.5)


def test_a_collapsed_model_shows_bad_numbers_not_none():
    scores = Confusion({("ok", "ok"): 9990, ("fraud", "ok"): 10})
    assert scores.accuracy() == 0.999
    assert (scores.fbeta("fraud", 2), scores.mcc(), scores.balanced_accuracy()) == (0, 0, 0.5)
    assert scores.precision("fraud") is None


def test_an_empty_window_has_no_scores():
    empty = Confusion({})
    assert {empty.accuracy(), empty.balanced_accuracy(), empty.macro_fbeta(1)} == {None}
    assert {empty.weighted_fbeta(1), empty.mcc(), empty.cohen_kappa()} == {None}


def test_mcc_is_left_out_when_only_one_class_is_true():
    assert Confusion({("a", "a"): 3, ("a", "b"): 1}).mcc() is None
