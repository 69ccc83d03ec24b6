"""Expected values, computed without any of the product's code: a batch join and scikit-learn."""

import math
import warnings
from collections import Counter, defaultdict, namedtuple
from fractions import Fraction

from sklearn import metrics

# Times are seconds. `place` is (partition, offset). A label of None is a withdrawal.
P = namedtuple("P", "id time predicted model place", defaults=("m", (0, 0)))
L = namedtuple("L", "id time truth place", defaults=((0, 0),))
Case = namedtuple("Case", "model truth predicted prediction_time pair_time")


def batch_join(predictions, labels, horizon):
    """One Case for each id and model. Without a label its truth is None."""
    in_order = lambda events: sorted(events, key=lambda e: (e.time, e.place))  # noqa: E731
    labels_of = defaultdict(list)
    for label in in_order(labels):
        labels_of[label.id].append(label)
    cases = []
    for p in {(p.id, p.model): p for p in in_order(predictions)}.values():
        near = [label for label in labels_of[p.id] if abs(label.time - p.time) <= horizon]
        truth = near[-1].truth if near else None
        first = min((label.time for label in near if label.truth is not None), default=p.time)
        cases.append(Case(p.model, truth, p.predicted, p.time, max(p.time, first)))
    return cases


def in_window(time, end, span):
    width = Fraction(span, 60)
    return 0 <= math.floor(Fraction(end) / width) - math.floor(Fraction(time) / width) <= 60


def confusion(cases):
    return Counter((case.truth, case.predicted) for case in cases if case.truth is not None)


def headline(cells, beta=2):
    truth, predicted = zip(*cells, strict=True)
    given = {"y_true": truth, "y_pred": predicted, "sample_weight": list(cells.values())}
    with warnings.catch_warnings(action="ignore"):
        return {
            "accuracy": metrics.accuracy_score(**given),
            "balanced_accuracy": metrics.balanced_accuracy_score(**given),
            "macro_f1": metrics.f1_score(**given, average="macro"),
            "macro_fbeta": metrics.fbeta_score(**given, beta=beta, average="macro"),
        }
