"""When a task's events came, and what became of them, as counts by slot of time.

Each series keeps its newest slots, however old they are. So a stream that comes in batches is
known by its last batches, and the newest slots of a cluster's sum are those of a lone instance.
"""

from typing import Any

import numpy as np
from msgspec import Struct

from monitor.engine.batch import Batch
from monitor.engine.columns import Integers, distinct, rows_by_value
from monitor.engine.events import DAY_US, LONG_AGO, SECOND, Stream
from monitor.engine.rows import Delta
from monitor.engine.rules import Rules

SLOT_US, HOUR_US, LAG_STEP_US = 300 * SECOND, 3600 * SECOND, 900 * SECOND
KEPT_SLOTS, KEPT_HOURS, KEPT_DAYS, KEPT_LAG_SLOTS = 24, 700, 100, 3
KEPT_HOURS_OF_FILES = 10_000
SLOTS_IN_MASK, HOURS_IN_MASK = 60, 5
LAG_STEPS = 57  # up to 14 hours, the furthest that a time zone is from UTC. More counts as none

Series = dict[int, int]  # by the number of the slot, counted from 1970


class Activity(Struct):
    """Excluded events are in none of it. What arrives counts, in `join.sample` or not."""

    started: int | None = None  # when time first passed for the task
    first_arrival: dict[str, int] = {}  # by stream, as is each map of text
    last_arrival: dict[str, int] = {}
    # By the slot of reading.
    read: dict[str, Series] = {}
    rejected: dict[str, Series] = {}
    replaced: Series = {}
    # By the slot of the label's own time, so that a prediction which is read later takes it back.
    labels: Series = {}
    unmatched: Series = {}
    # A bit for each slot in which any arrived. A cluster joins these with `or`.
    arrival_masks: dict[str, Series] = {}
    # By the hour of arrival.
    arrived: dict[str, Series] = {}
    label_lag_s: Series = {}  # the sum of how long after their own times the labels arrived
    # By the slot of arrival, predictions by how many steps their own time is before it.
    prediction_lags: dict[int, Series] = {}
    # By the day of the prediction, for labels that take longer than any window.
    settled: Series = {}
    labelled: Series = {}

    def add_batch(
        self, stream: Stream, batch: Batch, now: int, after: int, rules: Rules, is_joined: bool
    ) -> None:
        """`now` is the confirmed time. No event had come by `after`, whatever its record says."""
        if not batch.rows_read:
            return
        # Events from files have no time of reading, and arrive at their own.
        times, read_times, sent = batch.times, batch.read_times, batch.number("sent_ms") * 1000
        arrivals = np.minimum(np.where(sent > 0, sent.clip(after), read_times), read_times)
        arrivals = np.where(read_times > LONG_AGO, arrivals.astype(np.int64).clip(max=now), times)
        if "excluded" in batch.numbers:
            times, arrivals = (own[batch.numbers["excluded"] == 0] for own in (times, arrivals))
        _add(self.read.setdefault(stream, {}), now // SLOT_US, len(times) + len(batch.rejections))
        _add(self.rejected.setdefault(stream, {}), now // SLOT_US, len(batch.rejections))
        if not len(times):
            return
        first, last = int(arrivals.min()), int(arrivals.max())
        self.first_arrival[stream] = min(first, self.first_arrival.get(stream, first))
        self.last_arrival[stream] = max(last, self.last_arrival.get(stream, last))
        hours = KEPT_HOURS if rules.retires else KEPT_HOURS_OF_FILES
        _count(self.arrived.setdefault(stream, {}), arrivals // HOUR_US, hours)
        masks = self.arrival_masks.setdefault(stream, {})
        for slot in distinct(arrivals // SLOT_US)[0].tolist():
            number, place = divmod(slot, SLOTS_IN_MASK)
            masks[number] = masks.get(number, 0) | 1 << place
        _trim(masks, hours // HOURS_IN_MASK)
        lags = (arrivals - times).clip(0)
        if stream == "labels":
            if is_joined:  # these are set against `unmatched`
                _count(self.labels, times // SLOT_US, KEPT_SLOTS)
            lags_s = lags.clip(max=rules.horizon_us) // SECOND
            _count(self.label_lag_s, arrivals // HOUR_US, KEPT_SLOTS, lags_s)
            return
        steps = (lags + LAG_STEP_US // 2) // LAG_STEP_US
        steps[steps >= LAG_STEPS] = 0
        for slot, rows in _newest(arrivals // SLOT_US, KEPT_LAG_SLOTS):
            _count(self.prediction_lags.setdefault(slot, {}), steps[rows], LAG_STEPS)
        _trim(self.prediction_lags, KEPT_LAG_SLOTS)

    def add_delta(self, delta: Delta, now: int) -> None:
        _add(self.replaced, now // SLOT_US, delta.notes.replaced)
        times, signs = delta.notes.unmatched_times
        _count(self.unmatched, times // SLOT_US, KEPT_SLOTS, signs)
        for series, signed in ((self.settled, delta.settled), (self.labelled, delta.pairs)):
            _count(series, signed.predictions.rows["time"] // DAY_US, KEPT_DAYS, signed.signs)


def _add(series: Series, slot: int, amount: int) -> None:
    if amount:
        series[slot] = series.get(slot, 0) + amount
        _trim(series, KEPT_SLOTS)


def _count(series: Series, slots: Integers, kept: int, amounts: Integers | None = None) -> None:
    for slot, rows in _newest(slots, kept):
        amount = len(rows) if amounts is None else int(amounts[rows].sum())
        series[slot] = series.get(slot, 0) + amount
    _trim(series, kept)


def _newest(slots: Integers, kept: int) -> list[tuple[int, Integers]]:
    return list(rows_by_value(slots))[-kept:] if len(slots) else []


def _trim(series: dict[int, Any], kept: int) -> None:
    if len(series) > kept:
        for slot in sorted(series)[:-kept]:
            del series[slot]
