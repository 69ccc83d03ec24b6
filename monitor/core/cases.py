"""A case is everything held for one id: the last prediction of each model version, and the labels.

What a case counts as is a function of its events alone, so the order of reading does not matter.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from monitor.core.delays import BOUNDS_US
from monitor.core.events import IMPLIED, PENDING, Label, Prediction
from monitor.core.health import Health
from monitor.core.rules import Rules
from monitor.core.step import Step

# Beyond this a case keeps its earliest and latest labels and forgets those between. That can change
# a result only if the edge of the horizon falls among the forgotten.
MAX_LABELS = 64

_order = attrgetter("time", "partition", "offset")


class Case(Struct, array_like=True, gc=False):
    predictions: list[Prediction]
    labels: list[Label]  # by time, partition and offset
    unmatched: str | None = None  # why its label counts for no prediction, if so


def add_further_prediction(case: Case, new: Prediction, health: Health, step: Step) -> bool:
    """For a case that has predictions already. False if a later one of that model holds."""
    old = next((held for held in case.predictions if held.model == new.model), None)
    if old is not None:
        repeats = health.duplicates if old.predicted == new.predicted else health.corrections
        repeats["predictions"] += 1
        if _order(new) < _order(old):
            return False
        case.predictions = [held for held in case.predictions if held is not old]
        step.forget(old)
        new.pair_epoch = old.pair_epoch
        if old.truth is None and old.fate == PENDING:
            health.pending[old.model] -= 1
    case.predictions.append(new)
    return True


def add_further_label(case: Case, label: Label, health: Health) -> None:
    """For a case that has labels already."""
    labels = case.labels
    repeats = health.duplicates if labels[-1].truth == label.truth else health.corrections
    repeats["labels"] += 1
    insort(labels, label, key=_order)
    if len(labels) > MAX_LABELS:
        del labels[MAX_LABELS // 2]


def match(cases: Iterable[Case], rules: Rules, health: Health, step: Step) -> None:
    """Bring each prediction's pair in line with its case's labels.

    Of the labels within the horizon the last holds. The earliest, withdrawals aside, dates the
    pair. This loop runs for nearly every event, which is why it calls so little.
    """
    horizon, by_label_time = rules.horizon_us, rules.time_basis == "label"
    pending, waiting = health.pending, health.waiting
    paired = []
    for case in cases:
        labels = case.labels
        is_matched = not labels
        for held in case.predictions:
            truth = delay = delay_bin = None
            for label in labels:
                gap = label.time - held.time
                if -horizon <= gap <= horizon:
                    is_matched = True
                    truth = label.truth
                    if delay is None and truth is not None:
                        delay = gap if gap > 0 else 0
            if truth is not None and delay is not None:
                delay_bin = bisect_left(BOUNDS_US, delay)
                if held.truth is None and not held.pair_epoch:
                    step.delays_us.append(delay)
            elif held.fate == IMPLIED:
                if held.truth is not None and held.delay_bin is None:
                    continue  # implied before, perhaps under other settings
                truth, delay = rules.implied_label, horizon
            pair_time = held.time + delay if by_label_time and delay else held.time
            if held.truth is not None:
                if (truth, pair_time, delay_bin) == (held.truth, held.pair_time, held.delay_bin):
                    continue
                step.forget_pair(held)
            elif truth is None:
                continue
            if held.fate == PENDING:
                pending[held.model] += (truth is None) - (held.truth is None)
            held.truth, held.pair_time, held.delay_bin = truth, pair_time, delay_bin
            if held.epoch and truth is not None:
                paired.append(held)
        unmatched = None
        if not is_matched and labels[-1].truth is not None:
            unmatched = "outside_horizon" if case.predictions else "no_prediction"
        if unmatched != case.unmatched:
            if case.unmatched:
                waiting[case.unmatched] -= 1
            if unmatched:
                waiting[unmatched] += 1
            case.unmatched = unmatched
    step.count_pairs(paired)
