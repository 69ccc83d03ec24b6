"""A case is everything held for one id: the last prediction of each model version, and the labels.

What a case counts as is a function of its events, so the order of reading does not matter. Each
prediction moves along two independent lines:

    unsettled -> settled     At once, or with time basis `prediction` when the watermark reaches its
                             time + settle. Only settled predictions are in the windows.
    PENDING   -> EXPIRED     When the watermark has passed both its time + horizon and its read
              -> IMPLIED     time + grace. IMPLIED if silence can be taken for a label.

Its true class is that of the last label within the horizon, or else the implied one if its fate
is IMPLIED. A later prediction of the same model replaces it, and starts both lines again. When all
the events of a case have expired and settled, nothing more is due, and it can be dropped.

An excluded prediction goes through all this too, but is given out only as excluded. A replayed one
is not given out again, and can make a pair only if it made none before. Either way it is held, so
that its label, replayed too, is not taken for unmatched.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from monitor.engine.columns import (
    Integers,
    Mask,
    Records,
    is_first,
    is_last,
    owners,
    runs,
    starts_of,
)
from monitor.engine.events import CLOCK_SLACK_US, LONG_AGO, Stream
from monitor.engine.health import UNMATCHED_REASONS
from monitor.engine.join.sharing import Standing, shared
from monitor.engine.order import in_order
from monitor.engine.rows import (
    DELAY_BOUNDS_US,
    EXPIRED,
    IMPLIED,
    LABEL,
    NO_CLASS,
    NO_DELAY,
    PENDING,
    REPLAYED,
    REPLAYED_PAIR,
    Delta,
    EventRows,
    HealthChange,
    SignedRows,
)
from monitor.engine.rules import Rules

# Beyond this a case keeps its earliest and latest labels and forgets those between. That can change
# a result only if the edge of the horizon falls among the forgotten.
MAX_LABELS = 64
NEVER = -LONG_AGO
# Why a case's label counts for no prediction: 0, or else 1 + a position in UNMATCHED_REASONS.
MATCHED, NO_PREDICTION, OUTSIDE_HORIZON = range(3)


class Cases(NamedTuple):
    """Some cases, numbered from 0. Their events are in the order of the cases."""

    predictions: EventRows
    prediction_case: Integers
    labels: EventRows  # within a case as `in_order` has them
    label_case: Integers
    unmatched: Integers  # one for each case
    listed: Integers  # for each, the number of the list in `endings` that it is on, or 0

    @property
    def size(self) -> int:
        return len(self.unmatched)

    def unmatched_times(self) -> Integers:
        """The time of each case's last label, if that counts for no prediction."""
        is_unmatched = is_last(self.label_case) & (self.unmatched[self.label_case] != MATCHED)
        times: Integers = self.labels.rows["time"][is_unmatched]
        return times

    def labels_of(self, rows: Records, case: Integers) -> EventRows:
        """For these predictions of its cases, their labels. One that has none gets a blank."""
        starts = starts_of(np.bincount(self.label_case, minlength=self.size))
        blank = EventRows(np.zeros(1, LABEL), np.zeros(1, np.int64), self.labels.buffer)
        return (blank + self.labels).take((starts[case] + rows["label"]) * (rows["label"] > 0))


class Terms(NamedTuple):
    """What a step is judged by."""

    rules: Rules
    epoch: int  # of the windows
    implied_class: int  # NO_CLASS if the task has none
    labels_from: int  # an earlier label may have gone unread
    now: int  # by the clock, as read times are. The watermark and timers go by the confirmed time
    unconfirmed_us: int  # how far the clock is ahead of that
    watermark: int  # the confirmed one
    recode: Callable[[EventRows], Mask]  # see `answers`. One that changes is counted again
    tells_labels: bool = False  # pairs come with their labels, even if those have no extras
    baselines: Mapping[str, Callable[[Integers], Mask]] = {}  # version: which models are of it


class Added(NamedTuple):
    cases: Cases
    delta: Delta
    is_new: Mask  # for each prediction


class Aged(NamedTuple):
    cases: Cases
    delta: Delta
    dues: Integers  # when something is next due for each case. NEVER if it can be dropped


def add(
    held: Cases,
    predictions: EventRows,
    prediction_case: Integers,
    labels: EventRows,
    label_case: Integers,
    terms: Terms,
) -> Added:
    """The cases with these events too, which are in the order of reading.

    A prediction that has been read before may come marked as REPLAYED or REPLAYED_PAIR.
    """
    notes = HealthChange()
    if held.listed.any():  # no timer has told a finished case that its predictions' wait is over
        _expire(held.predictions.rows, held.listed[held.prediction_case] > 0, terms)
    offered = held.predictions + predictions
    case = np.concatenate([held.prediction_case, prediction_case])
    identity = case << 32 | offered.rows["model"]
    lined = _line_up(offered, identity, len(held.predictions), "predictions", notes)
    first, last = lined.by_reading[is_first(lined.groups)], lined.by_time[is_last(lined.groups)]
    before, after = offered.take(first), offered.take(last)
    was_held, is_new = first < len(held.predictions), last >= len(held.predictions)
    after.rows["pair_epoch"] = before.rows["pair_epoch"]
    if (is_marked := is_new & _is_replayed(after.rows)).any():
        # One that is still held is only repeated, and stays what it is.
        is_held = is_marked & was_held & (before.rows["time"] == after.rows["time"])
        fates = np.where(_is_replayed(before.rows), before.rows["fate"], PENDING)
        after.rows["fate"][is_held] = fates[is_held]
        after.rows["predicted"][after.rows["fate"] == REPLAYED_PAIR] = NO_CLASS
    if terms.rules.time_basis == "label":
        after.rows["settled_epoch"][is_new] = terms.epoch

    all_labels, of_labels = held.labels + labels, np.concatenate([held.label_case, label_case])
    lined = _line_up(all_labels, of_labels, len(held.labels), "labels", notes)
    kept = _within_limit(lined.groups)
    cases = Cases(
        after,
        case[last],
        all_labels.take(lined.by_time[kept]),
        lined.groups[kept],
        held.unmatched.copy(),
        held.listed,
    )
    delays = _match(cases, np.ones(cases.size, np.bool), terms)
    differs = is_new | terms.recode(after)
    notes.waiting = _by_reason(cases.unmatched, held.unmatched)
    come, gone = cases.unmatched_times(), held.unmatched_times()
    notes.unmatched_times = np.concatenate([come, gone]), np.repeat([1, -1], [len(come), len(gone)])
    told = None
    if terms.tells_labels or all_labels.has_extras:
        told = held.labels_of(before.rows, case[last]), cases.labels_of(after.rows, case[last])
    delta = _difference(before, cases, told, was_held, differs, delays, terms, notes)
    return Added(cases, delta, is_new)


def age(held: Cases, terms: Terms) -> Aged:
    """Settle and expire what is due."""
    rules, watermark, before = terms.rules, terms.watermark, held.predictions
    after = before.take(np.arange(len(before)))
    cases, rows = held._replace(predictions=after, unmatched=held.unmatched.copy()), after.rows
    rows["settled_epoch"][settle_times(rows, terms) <= watermark] = terms.epoch
    expires = _expire(rows, np.ones(len(rows), np.bool), terms)
    is_silent = expires & (rows["truth"] == NO_CLASS) & (rows["predicted"] != NO_CLASS)
    is_implied = is_silent & (rows["fate"] == IMPLIED)
    implied = int(is_implied.sum())
    notes = HealthChange(implied=implied, expired=int(is_silent.sum()) - implied)
    # The other cases keep their pairs, even if the horizon has been changed since.
    chosen = np.zeros(cases.size, np.bool)
    chosen[cases.prediction_case[is_implied]] = True
    delays = _match(cases, chosen, terms)

    dues, label_dues = np.full(cases.size, NEVER), np.full(cases.size, LONG_AGO)
    expiries = expiry_times(rows, terms)
    expiries[expiries <= watermark] = NEVER
    np.minimum.at(dues, cases.prediction_case, np.minimum(expiries, settle_times(rows, terms)))
    np.maximum.at(label_dues, cases.label_case, expiry_times(cases.labels.rows, terms))
    dues = np.where((dues == NEVER) & (label_dues > watermark), label_dues, dues)
    still_held = cases.unmatched[dues != NEVER] if rules.forgets else cases.unmatched
    notes.waiting = _by_reason(still_held, held.unmatched)
    notes.unmatched = _by_reason(cases.unmatched, still_held)
    was_held, told = np.ones(len(rows), np.bool), None
    if terms.tells_labels or held.labels.has_extras:
        told = (
            held.labels_of(before.rows, held.prediction_case),
            held.labels_of(rows, held.prediction_case),
        )
    delta = _difference(before, cases, told, was_held, terms.recode(after), delays, terms, notes)
    return Aged(cases, delta, dues)


def _expire(rows: Records, chosen: Mask, terms: Terms) -> Mask:
    """Gives a fate to the chosen predictions whose wait is over, and says which those are."""
    is_over = expiry_times(rows, terms) <= terms.watermark
    expires: Mask = chosen & is_over & (rows["fate"] == PENDING)
    can_imply = (rows["time"] >= terms.labels_from) & (terms.implied_class != NO_CLASS)
    rows["fate"][expires] = np.where(can_imply[expires], IMPLIED, EXPIRED)
    return expires


class _Lined(NamedTuple):
    groups: Integers  # sorted
    by_reading: Integers  # the positions of the events, within a group as they were read
    by_time: Integers  # the same, within a group as `in_order` has them


def _line_up(
    events: EventRows, groups: Integers, held: int, stream: Stream, notes: HealthChange
) -> _Lined:
    """Also notes which of the events after the `held` ones repeat, or differ from, the latest."""
    by_reading = groups.argsort(kind="stable")
    groups = groups[by_reading]
    is_further = ~is_first(groups)
    is_replayed = np.zeros(len(events), np.bool)
    if stream == "predictions":
        is_replayed[held:] = _is_replayed(events.rows[held:])
    notes.duplicates[stream] = int(is_replayed.sum())
    if not is_further.any():
        return _Lined(groups, by_reading, by_reading)
    rivals = (is_further | ~is_last(groups)).nonzero()[0]
    own = (taken := events.take(by_reading[rivals])).rows
    order = in_order(taken, groups[rivals], (own["truth"] == NO_CLASS) & (stream == "labels"))
    by_time, ranks = by_reading.copy(), np.empty_like(order)
    by_time[rivals], ranks[order] = by_reading[rivals[order]], np.arange(len(order))
    latest = order[np.maximum.accumulate(ranks)]
    is_news = (by_reading[rivals] >= held) & ~is_replayed[by_reading[rivals]]
    further = (is_further[rivals] & is_news).nonzero()[0]
    classes = own["predicted" if stream == "predictions" else "truth"]
    is_same = classes[further] == classes[latest[further - 1]]
    repeats = int(is_same.sum())
    if stream == "predictions":
        is_same &= own["time"][further] == own["time"][latest[further - 1]]
        notes.replaced = len(further) - int(is_same.sum())
    notes.duplicates[stream] += repeats
    notes.corrections[stream] = len(further) - repeats
    return _Lined(groups, by_reading, by_time)


def _within_limit(label_case: Integers) -> Mask:
    sizes = np.bincount(label_case)
    place = np.arange(len(label_case)) - starts_of(sizes)[label_case]
    return (place < MAX_LABELS // 2) | (place >= sizes[label_case] - MAX_LABELS // 2)


def _match(cases: Cases, chosen: Mask, terms: Terms) -> Integers:
    """Bring the chosen cases' pairs in line with their labels. Returns each prediction's delay.

    Of the labels within the horizon the last holds. The earliest, withdrawals aside, dates the
    pair.
    """
    rows, labels, case = cases.predictions.rows, cases.labels.rows, cases.prediction_case
    horizon, delays = terms.rules.horizon_us, np.zeros(len(rows), np.int64)
    if not chosen.any():
        return delays
    sizes = np.bincount(cases.label_case, minlength=cases.size)
    starts, sizes = starts_of(sizes), sizes * chosen
    # Every prediction beside every label of its case.
    prediction, label = owners(sizes[case]), runs(starts[case], sizes[case])
    gaps = labels["time"][label] - rows["time"][prediction]
    near = (np.abs(gaps) <= horizon).nonzero()[0]
    prediction, gaps, stated = prediction[near], gaps[near], labels["truth"][label[near]]
    truths, last = np.full(len(rows), NO_CLASS), is_last(prediction)
    truths[prediction[last]] = stated[last]
    dating = (stated != NO_CLASS).nonzero()[0]
    dating = dating[is_first(prediction[dating])]
    delays[prediction[dating]] = np.maximum(gaps[dating], 0)

    is_stated = truths != NO_CLASS
    is_implied = ~is_stated & (rows["fate"] == IMPLIED)
    # One that was implied before stays as it is, since that may have been under other settings.
    is_kept = is_implied & (rows["truth"] != NO_CLASS) & (rows["delay_bin"] == NO_DELAY)
    truths[is_implied], delays[is_implied] = terms.implied_class, horizon
    changing = chosen[case] & ~is_kept
    pair_times = rows["time"] + delays * (terms.rules.time_basis == "label")
    np.copyto(rows["truth"], truths, "unsafe", changing)
    np.copyto(rows["pair_time"], pair_times, "unsafe", changing)
    np.copyto(rows["delay_bin"], NO_DELAY, "unsafe", changing)
    rows["delay_bin"][is_stated] = DELAY_BOUNDS_US.searchsorted(delays[is_stated])
    if terms.tells_labels or cases.labels.has_extras:
        numbers = np.zeros(len(rows), np.int64)
        numbers[prediction[last]] = label[near][last] - starts[case[prediction[last]]] + 1
        np.copyto(rows["label"], numbers * is_stated, "unsafe", changing)

    reasons = np.full(cases.size, NO_PREDICTION)
    reasons[case] = OUTSIDE_HORIZON
    reasons[case[prediction]] = MATCHED
    has_label = np.zeros(cases.size, np.bool)
    last = is_last(cases.label_case)
    has_label[cases.label_case[last]] = labels["truth"][last] != NO_CLASS
    np.copyto(cases.unmatched, reasons * has_label, where=chosen)
    return delays


def _difference(
    before: EventRows,
    cases: Cases,
    labels: tuple[EventRows, EventRows] | None,
    was_held: Mask,
    is_new: Mask,
    delays: Integers,
    terms: Terms,
    notes: HealthChange,
) -> Delta:
    """Row by row. `is_new` marks another prediction than before, and `was_held` that there was one.

    `labels` are each one's label before and after, if they have extras or are wanted.

    It also stamps the pairs that are given out with the epoch, for their later retraction.
    """
    after, case = cases.predictions, cases.prediction_case
    old, new = before.rows, after.rows
    was_in, is_in = was_held & (old["settled_epoch"] > 0), new["settled_epoch"] > 0
    was_held, counts = was_held & (old["predicted"] != NO_CLASS), new["predicted"] != NO_CLASS
    was_first, is_first_read = ~_is_replayed(old), ~_is_replayed(new)
    was_settled, is_settled = was_in & was_held, is_in & counts
    had_label, has_label = was_held & (old["truth"] != NO_CLASS), new["truth"] != NO_CLASS
    was_pair, is_pair = was_settled & had_label, is_settled & has_label
    was_stated = had_label & (old["delay_bin"] != NO_DELAY)
    is_stated = counts & has_label & (new["delay_bin"] != NO_DELAY)
    label_differs = is_new | (old["truth"] != new["truth"]) | (old["delay_bin"] != new["delay_bin"])
    label_differs |= old["pair_time"] != new["pair_time"]
    for field in ("time", "partition", "offset"):
        if labels:
            label_differs |= labels[0].rows[field] != labels[1].rows[field]
    pair_differs = label_differs | (was_pair != is_pair)
    was_ever_pair = new["pair_epoch"] > 0
    new["pair_epoch"][is_pair & pair_differs] = terms.epoch
    was_pending = was_held & ~had_label & (old["fate"] == PENDING)
    is_pending = counts & ~has_label & (new["fate"] == PENDING)

    def signed(
        was: Mask, is_: Mask, differs: Mask, revises: Mask, time: str, epoch: str
    ) -> SignedRows:
        gone, come = (was & differs).nonzero()[0], (is_ & differs).nonzero()[0]
        signs, is_revision = np.ones(len(gone) + len(come), np.int64), revises[come]
        signs[: len(gone)] = -1
        is_revision = np.concatenate([np.ones(len(gone), np.bool), is_revision])
        return SignedRows(before.take(gone) + after.take(come), signs, is_revision, time, epoch)

    def once(was: Mask, is_: Mask, differs: Mask, epoch: str) -> SignedRows:
        return signed(was & was_first, is_ & is_first_read, differs, was, "time", epoch)

    settles = is_new | (was_in != is_in)
    is_first_label = (new["delay_bin"] != NO_DELAY) & ~had_label & ~was_ever_pair & counts
    pairs = signed(was_pair, is_pair, pair_differs, was_ever_pair, "pair_time", "pair_epoch")
    if labels:
        gone, come = (np.flatnonzero(own & pair_differs) for own in (was_pair, is_pair))
        pairs = pairs._replace(
            labels=labels[0].take(gone) + labels[1].take(come),
            cases=np.concatenate([case[gone], case[come]]),
        )
    stated = once(was_stated, is_stated, label_differs, "arrival_epoch")
    if labels:
        sides = was_stated & was_first, is_stated & is_first_read
        gone, come = (np.flatnonzero(own & label_differs) for own in sides)
        stated = stated._replace(labels=labels[0].take(gone) + labels[1].take(come))
    old_labels, new_labels = labels or (None, None)
    standings = Standing(before, old_labels, was_pair), Standing(after, new_labels, is_pair)
    return Delta(
        arrivals=once(was_held, counts, is_new, "arrival_epoch"),
        settled=once(was_settled, is_settled, settles, "settled_epoch"),
        pairs=pairs,
        stated=stated,
        pending=signed(
            was_pending, is_pending, was_pending != is_pending, was_held, "time", "arrival_epoch"
        ),
        excluded=once(was_in & ~was_held, is_in & ~counts, settles, "settled_epoch"),
        first_delays_us=delays[is_first_label],
        notes=notes,
        shared={
            version: shared(*standings, case, pair_differs, is_baseline)
            for version, is_baseline in terms.baselines.items()
        },
    )


def _is_replayed(predictions: Records) -> Mask:
    is_replayed: Mask = predictions["fate"] >= REPLAYED
    return is_replayed


def _by_reason(unmatched: Integers, less: Integers) -> dict[str, int]:
    more, fewer = (np.bincount(own, minlength=OUTSIDE_HORIZON + 1) for own in (unmatched, less))
    return dict(zip(UNMATCHED_REASONS, (more - fewer)[NO_PREDICTION:].tolist(), strict=True))


def _grace_ends(events: Records, terms: Terms) -> Integers:
    """Those that were read while the clock was ahead have had their grace period."""
    ends = events["read_time"] - terms.unconfirmed_us + terms.rules.grace_us
    return np.where(events["read_time"] > terms.now + CLOCK_SLACK_US, LONG_AGO, ends)


def expiry_times(events: Records, terms: Terms) -> Integers:
    """For each event, the least watermark that has passed both its waits."""
    by_time = events["time"] + terms.rules.horizon_us
    times: Integers = np.maximum(by_time, _grace_ends(events, terms)) + 1
    return times


def settle_times(rows: Records, terms: Terms) -> Integers:
    """NEVER for those that have settled."""
    rules = terms.rules
    times = rows["time"] + rules.settle_us
    if rules.implied_label is not None and rules.settle_us >= rules.horizon_us:
        # After a backlog, stated labels would otherwise fill the windows before implied ones.
        times = np.maximum(times, _grace_ends(rows, terms) + 1)
    return np.where(rows["settled_epoch"] > 0, NEVER, times)
