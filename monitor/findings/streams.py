"""A task's two streams: when their events arrive, and how long labels take."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from statistics import median_low

import numpy as np

from monitor.engine.activity import HOUR_US, KEPT_SLOTS, SLOT_US, SLOTS_IN_MASK, Activity
from monitor.engine.columns import Floats, Integers
from monitor.engine.events import DAY_US, SECOND, STREAMS, Stream
from monitor.engine.windows import ALL
from monitor.findings.view import TaskView
from monitor.scores.once import once

LEAST_LABELS = 20  # before their delay, their absence or their ids mean anything
RECENT_US = 900 * SECOND
MARGIN = 1.25  # on a usual gap or delay
RECENT_HOURS = 48  # of those with events
_FEW_HOURS = 6  # which may be just two batches
_FEW_DAYS = 3
_RESUMED = 10  # events that end a pause. Fewer are stragglers, or a slow stream's luck
_EARLY_US = 2 * HOUR_US  # by which a pause may begin early, as when the clocks change
_DEVIATIONS = 6  # from the median, for pauses whose length varies
_DAYS = np.array([day for day in range(-28, 29) if day])  # only files have the later ones
_SATURDAY = 2  # days after 1 January 1970


class Rhythm:
    """How long one stream usually pauses: at night, at weekends, or between its batches.

    A pause is set beside the same time on other days, and on the same day of other weeks. The
    median of those decides, so one outage or holiday teaches nothing.
    """

    def __init__(self, activity: Activity, stream: Stream) -> None:
        self._by_hour = activity.arrived.get(stream, {})
        masks = sorted(activity.arrival_masks.get(stream, {}).items())
        numbers, bits = np.array(masks, np.int64).reshape(-1, 2).T
        rows, places = (bits[:, None] >> np.arange(SLOTS_IN_MASK) & 1).nonzero()
        # The start of each slot in which events arrived.
        self.times: Integers = (numbers[rows] * SLOTS_IN_MASK + places) * SLOT_US

    @cached_property
    def _so_far(self) -> Floats:
        """The events before each slot, and after the last. An hour's slots get equal shares."""
        hours, slots = np.unique(self.times // HOUR_US, return_counts=True)
        counts = np.array([self._by_hour.get(hour, 0) for hour in hours.tolist()])
        return np.append(0, (counts / slots).repeat(slots).cumsum())

    def events_between(self, start: int, end: int) -> float:
        return float(np.diff(self._so_far[self.times.searchsorted([start, end])])[0])

    @cached_property
    def gap_us(self) -> int:
        """Between two batches, or 0. Half of the recent time was spent in gaps as long as this."""
        hours = np.unique(self.times // HOUR_US)[-RECENT_HOURS:]
        gaps = np.sort(np.diff(self.times[self.times >= hours[0] * HOUR_US] if len(hours) else []))
        if len(hours) > _FEW_HOURS:
            gaps = gaps[:-1]  # the longest may be an outage
        gap = int(gaps[gaps.cumsum().searchsorted(gaps.sum() / 2)]) if len(gaps) else 0
        return gap if gap > SLOT_US else 0

    def longest_pause_us(self, start: int, most_margin_us: float = np.inf) -> int:
        """A pause that begins at this time is usual for so long."""
        days, pauses = self._pauses_on_other_days(start)
        weekly = pauses[days % 7 == 0]
        if len(weekly) == 1:  # what was seen only once must look like a weekend
            weekdays = np.arange(start // DAY_US, (start + weekly[0]) // DAY_US + 1) - _SATURDAY
            weekly = weekly[(weekly > DAY_US) & (weekdays % 7 < 2).any()]
        limits = [MARGIN * self.gap_us if len(days) < _FEW_DAYS else 0]
        for own in filter(len, (pauses, weekly)):
            usual = median_low(own.tolist())
            spread = _DEVIATIONS * median_low(abs(own - usual).tolist())
            limits.append(usual + max(spread, min((MARGIN - 1) * usual, most_margin_us)))
        return round(max(limits))

    def _pauses_on_other_days(self, start: int) -> tuple[Integers, Integers]:
        """The days on which events came at about this time, and the pause that followed on each."""
        starts, times = start + _DAYS * DAY_US, self.times
        is_alike = times.searchsorted(starts - _EARLY_US) < times.searchsorted(starts + _EARLY_US)
        delays = np.arange(0, _EARLY_US + 1, SLOT_US)
        begins = starts[:, None] + delays
        before = self._so_far[times.searchsorted(begins)]
        ends = self._so_far.searchsorted(before + _RESUMED) - 1
        is_alike &= ends[:, -1] < len(times)  # or the pause has not ended
        waits = times[ends[is_alike]] - begins[is_alike]
        # A pause that began later ends later, but a steady flow's waits are all alike.
        waits += np.minimum(delays, waits - waits.min(axis=1, keepdims=True))
        return _DAYS[is_alike], waits.max(axis=1)


def recent(series: Mapping[int, int], least: float, span_us: int = RECENT_US) -> list[int]:
    """The newest slots: those of the span, and more if it takes more to hold `least` events."""
    slots, held = list[int](), 0
    for slot in sorted(series, reverse=True)[:KEPT_SLOTS]:
        if held >= least and (slots[0] - slot) * SLOT_US >= span_us:
            break
        slots.append(slot)
        held += series[slot]
    return slots


def total(series: Mapping[int, int], slots: Iterable[int]) -> int:
    return sum(series.get(slot, 0) for slot in slots)


class JudgedTask:
    """What a task's checks are given. In files an event arrives at its own time."""

    def __init__(self, view: TaskView) -> None:
        self.view, self._health = view, view.snapshot.health
        self.activity = self._health.activity
        self.rhythms = {stream: Rhythm(self.activity, stream) for stream in STREAMS}
        self.is_dated = max(self._health.newest_event.values(), default=1) > 0

    @cached_property
    def read_until(self) -> int | None:
        """All that had arrived by then is counted. None while the monitor is too far behind."""
        view = self.view
        if view.serving.withheld:
            return None
        if view.reading is None or view.reading.caught_up:
            return view.time
        watermark = view.reading.watermark or 0
        return watermark if view.time - watermark <= view.config.alerts.max_lag.us else None

    def last_arrival(self, stream: Stream) -> int | None:
        """None if there was none, or it had no time. Earlier formats kept only events' times."""
        time = self.activity.last_arrival.get(stream)
        if time is None and not self._health.excluded[stream]:
            time = self._health.newest_event.get(stream)
        return time if time and time > 0 else None

    @cached_property
    def label_lag_us(self) -> int:
        """How long after their own times the recent labels arrived, on average."""
        hours = sorted(self.activity.label_lag_s)[-KEPT_SLOTS:]
        labels = total(self.activity.arrived.get("labels", {}), hours)
        return total(self.activity.label_lag_s, hours) * SECOND // max(1, labels)

    @cached_property
    def label_wait_us(self) -> int:
        """By the events' times, hardly a label comes later after its prediction than this.

        No delay is seen that is longer than the history, so this errs on the long side, and the
        more so the more the delays vary. Until there are pairs to go by, it is the horizon.
        """
        view = self.view
        summaries = list(view.windows[ALL].values())
        if not summaries or sum(self._health.delay_counts) < LEAST_LABELS:
            return view.rules.horizon_us
        whole = summaries[0].of(tuple(part for own in summaries for part in own.counts))
        quick_s, slow_s = whole.delay_s(0.1), whole.delay_s(0.99)
        if quick_s is None or slow_s is None:
            return view.rules.horizon_us
        return min(round((MARGIN * slow_s + slow_s - quick_s) * SECOND), view.rules.horizon_us)

    @property
    def early_labels_end(self) -> int | None:
        """Until then a label may be for a prediction from before the first that was read."""
        health, unmatched = self._health, self._health.matching_nothing()
        newest = health.newest_event.get("labels", 0)
        if newest <= 0 or unmatched["outside_horizon"] > unmatched["no_prediction"]:
            return None
        first = self.activity.first_arrival.get("predictions", newest)
        return min(first, health.oldest_prediction or first) + self.label_wait_us + 1

    @cached_property
    def labels_due(self) -> int:
        """Earlier predictions should have their labels. It stands still while none arrive."""
        waits_us = 2 * self.label_lag_us + self.label_wait_us
        return (self.last_arrival("labels") or 0) - min(waits_us, self.view.rules.horizon_us)

    @cached_property
    def usual_coverage(self) -> float:
        """By stated labels, of all the task's predictions."""
        predictions = self._health.events["predictions"] - self._health.excluded["predictions"]
        joined = self._health.in_sample("predictions", predictions)
        return min(1, sum(self._health.delay_counts) / max(1, joined))

    def last_due_days(self, least: float) -> tuple[int, int]:
        """The labelled predictions and all, of as few of the days that are due as hold `least`."""
        due = {
            d: n for d, n in self.activity.settled.items() if (d + 1) * DAY_US <= self.labels_due
        }
        days = recent(due, max(1, least), 0)
        return total(self.activity.labelled, days), total(due, days)

    @property
    def may_be_backdated(self) -> bool:
        """Files whose labels have their cases' times do not tell if more are on their way."""
        return self.view.reading is None and not self._health.delay_sum_s

    def share_after(self, time: int) -> float:
        """Of the predictions. They are taken to be evenly spread within an hour."""
        hours, after = self.activity.arrived.get("predictions", {}), 0.0
        first = self.activity.first_arrival.get("predictions", 0)
        last = self.last_arrival("predictions") or 0
        for hour, count in hours.items():
            begins, ends = max(hour * HOUR_US, first), min((hour + 1) * HOUR_US, last)
            after += count * min(1, max(0, ends - time) / max(1, ends - begins))
        return after / max(1, sum(hours.values()))

    @cached_property
    def ends_in_stragglers(self) -> bool:
        """Files that are judged at a last label, so long after the cases that no pair is recent."""
        view, newest = self.view, self._health.newest_event
        if view.reading or self.window == ALL or newest.get("labels", 0) < view.time:
            return False
        has_ended = newest.get("predictions", 0) < view.time - view.rules.windows_us[self.window]
        return has_ended and not any(own.cells for own in view.windows[self.window].values())

    @cached_property
    def _backdated_us(self) -> int:
        """How far the newest label is behind the predictions, since labels are dated by case."""
        newest = self._health.newest_event
        label = newest.get("labels", 0)
        if self.view.reading:
            came = min(self.last_arrival("labels") or 0, newest.get("predictions", 0))
        else:
            came = newest.get("predictions", 0) if self.may_be_backdated else 0
        return min(max(0, came - label), self.view.rules.horizon_us)

    @cached_property
    def window(self) -> str:
        """The alerts' window, or a longer one if labels come too seldom or too late for that."""
        view, wanted = self.view, self.view.config.alert_window
        if wanted == ALL or not self.is_dated:
            return ALL
        if view.config.basis == "prediction" or view.config.join.implied_label is not None:
            return wanted
        spans = view.rules.windows_us
        needed_us = max(spans[wanted], self.rhythms["labels"].gap_us / MARGIN, self._backdated_us)
        return next((w.name for w in view.timed_windows if spans[w.name] >= needed_us), wanted)

    @cached_property
    def pairs_due(self) -> int:
        """A version that is in use should have pairs up to this time."""
        view = self.view
        if view.config.basis == "prediction" or view.config.join.implied_label is not None:
            return self._expected_until("predictions", view.time - view.rules.settle_us)
        return self._expected_until("labels", view.time) - self._backdated_us

    def _expected_until(self, stream: Stream, now: int) -> int:
        """`now`, less a gap between batches, or the part of a pause that is usual."""
        rhythm = self.rhythms[stream]
        if not (slots := rhythm.times.searchsorted(now, "right")):
            return now
        last = min(now, int(rhythm.times[slots - 1]) + SLOT_US)
        since_batch = last - round(MARGIN * rhythm.gap_us)
        return since_batch if last == now else max(since_batch, now - rhythm.longest_pause_us(last))

    def last_pair(self, model: str) -> int | None:
        """The end of the newest bucket with a pair, or now. None if no window has one."""
        return self._newest(model, "cells")

    def last_prediction(self, model: str) -> int | None:
        return self._newest(model, "predictions")

    @once
    def _newest(self, model: str, quantity: str) -> int | None:
        view = self.view
        for window in view.timed_windows:
            if getattr(summary := view.windows[window.name][model], quantity):
                for bucket in reversed(view.buckets(window, model)):
                    if getattr(summary.of(bucket.counts), quantity):
                        return min(bucket.end, view.time - view.rules.settle_us)
        return None

    def has_paused(self, model: str) -> bool:
        """Whether its last pair is older than the labels' rhythm and its own pace explain."""
        view, spans = self.view, self.view.rules.windows_us
        if not spans:  # so nothing is known of its pairs' times, but only of the labels'
            return self.pairs_due - self._health.newest_event.get("labels", 0) > RECENT_US
        if (last := self.last_pair(model)) is None:
            return self.pairs_due > view.time - view.rules.settle_us - max(spans.values())
        if (pause_us := self.pairs_due - last) <= min(*spans.values(), RECENT_US):
            return False
        paces = (view.windows[name][model].confusion.pairs / span for name, span in spans.items())
        return max(paces) * pause_us >= LEAST_LABELS

    def is_idle(self, model: str) -> bool:
        """Whether it has stopped predicting and has had its labels, while the task goes on."""
        last = self.last_prediction(model) or 0
        return last <= (self.last_pair(model) or 0) and last < self._last_prediction_in_use

    @cached_property
    def _last_prediction_in_use(self) -> int:
        in_use = (model for model in self.view.snapshot.models if not self.has_paused(model))
        return max((self.last_prediction(model) or 0 for model in in_use), default=0)
