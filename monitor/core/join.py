"""Keeps the cases: adds events to them, and settles, expires and drops them as progress is made.

- With time basis `prediction`, a prediction enters the windows when progress reaches its time +
  settle. Until then it is matched like any other, but not counted.
- A prediction lapses when progress passes both its time + horizon and its read time + grace. A case
  is dropped when that is true of all its events.
- Every case has a timer at or before the next time that something is due for it. A timer that
  fires early is set again, so timers never have to be found or cancelled.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

import msgspec
from msgspec import Struct

from monitor.core.cases import Case, add_further_label, add_further_prediction, match
from monitor.core.events import (
    EXPIRED,
    IMPLIED,
    LONG_AGO,
    PENDING,
    SECOND,
    Batch,
    Label,
    Prediction,
)
from monitor.core.health import Health
from monitor.core.rules import Rules
from monitor.core.step import Step
from monitor.core.storage import Changes, Storage
from monitor.core.timeline import Timeline

# The store likes large batches, but cases are handled a few hundred at a time, so that their
# objects stay in the processor's cache.
CHUNK = 250
TIMER_BYTES_PER_STEP = 400_000  # about 10,000 ids
CASES, TIMERS = b"c", b"t"  # what their keys start with, after the task's prefix

_encode = msgspec.msgpack.Encoder().encode
_decode_case = msgspec.msgpack.Decoder(Case).decode
_decode_keys = msgspec.msgpack.Decoder(list[bytes]).decode


class JoinState(Struct):
    """What the join stores beside its cases."""

    labels_from: int = LONG_AGO  # an earlier label may have gone unread
    waits_us: tuple[int, int, int] = (0, 0, 0)  # the horizon, grace and settle last used
    timer_lead_us: int = 0  # timers are filed this much late and fired this much early


class Join:
    def __init__(
        self, rules: Rules, state: JoinState, health: Health, storage: Storage, prefix: bytes
    ) -> None:
        self._rules = rules
        self._state = state
        self._health = health
        self._storage = storage
        self._prefix = prefix + CASES
        self._timers = Timeline(storage, prefix + TIMERS)
        # When a wait is shortened, the timers already filed must fire that much sooner.
        waits = (rules.horizon_us, rules.grace_us, rules.settle_us)
        state.timer_lead_us += max(0, *(a - b for a, b in zip(state.waits_us, waits, strict=True)))
        state.waits_us = waits

    def add(self, predictions: Batch[Prediction], labels: Batch[Label], step: Step) -> None:
        prefix = self._prefix
        prediction_keys = [prefix + id_.encode() for id_ in predictions.ids]
        label_keys = [prefix + id_.encode() for id_ in labels.ids]
        keys = sorted({*prediction_keys, *label_keys})  # the store is quicker in key order
        stored = dict(zip(keys, self._storage.get_many(keys), strict=True))
        for start in range(0, len(prediction_keys), CHUNK):
            chunk = slice(start, start + CHUNK)
            with self._editing(prediction_keys[chunk], stored, step) as case_of:
                self._add_predictions(
                    prediction_keys[chunk], predictions.events[chunk], case_of, step
                )
        for start in range(0, len(label_keys), CHUNK):
            chunk = slice(start, start + CHUNK)
            with self._editing(label_keys[chunk], stored, step) as case_of:
                self._add_labels(label_keys[chunk], labels.events[chunk], case_of, step)
        step.changes.update(stored)
        self._finish(step)

    def advance(self, progress: int, step: Step) -> bool:
        """Do some of what is due by `progress`, and say whether that was all of it."""
        last_slot = -(-(progress + self._state.timer_lead_us) // SECOND)
        fired, done = self._timers.take(last_slot, TIMER_BYTES_PER_STEP, step.changes)
        keys = sorted({key for _, payload in fired for key in _decode_keys(payload)})
        next_slot_time = (last_slot + 1) * SECOND - self._state.timer_lead_us
        kept_keys, dues = [], []
        for key, value in zip(keys, self._storage.get_many(keys), strict=True):
            if not value:
                continue
            case = _decode_case(value)
            due, changed = self._wake(case, progress, step)
            if due is None and not self._rules.forgets:
                step.changes[key] = _encode(case)
            elif due is None:
                step.changes[key] = None
                if case.unmatched:
                    self._health.waiting[case.unmatched] -= 1
                    self._health.unmatched[case.unmatched] += 1
            else:
                kept_keys.append(key)
                dues.append(due if due > next_slot_time else next_slot_time)
                if changed:
                    step.changes[key] = _encode(case)
        self._set_timers(kept_keys, dues, step)
        self._finish(step)
        return done

    @contextmanager
    def _editing(
        self, keys: list[bytes], stored: Changes, step: Step
    ) -> Iterator[dict[bytes, Case]]:
        """Decode the cases; afterwards, match them and encode them again."""
        case_of = {
            key: _decode_case(value) if (value := stored[key]) else Case([], []) for key in keys
        }
        yield case_of
        cases = case_of.values()
        match([case for case in cases if case.labels], self._rules, self._health, step)
        stored.update(zip(case_of, map(_encode, cases), strict=True))

    def _add_predictions(
        self, keys: list[bytes], events: list[Prediction], case_of: dict[bytes, Case], step: Step
    ) -> None:
        first_keys, first, further = [], [], []
        for key, prediction in zip(keys, events, strict=True):
            held = case_of[key].predictions
            if held:
                further.append((key, prediction))
            else:
                held.append(prediction)
                first_keys.append(key)
                first.append(prediction)
        self._open(first_keys, first, step)
        step.note_arrivals(first)
        # One at a time, because each may replace a prediction of this very batch.
        for key, prediction in further:
            case = case_of[key]
            models = len(case.predictions)
            if add_further_prediction(case, prediction, self._health, step):
                self._open([key], [prediction], step)
                step.note_arrivals(case.predictions[models:])

    def _add_labels(
        self, keys: list[bytes], events: list[Label], case_of: dict[bytes, Case], step: Step
    ) -> None:
        early_keys, early = [], []
        for key, label in zip(keys, events, strict=True):
            case = case_of[key]
            if case.labels:
                add_further_label(case, label, self._health)
                continue
            case.labels.append(label)
            if not case.predictions:
                early_keys.append(key)
                early.append(label)
        self._set_timers(early_keys, self._lapse_times(early), step)

    def _open(self, keys: list[bytes], predictions: list[Prediction], step: Step) -> None:
        pending = self._health.pending
        for model, count in Counter(map(attrgetter("model"), predictions)).items():
            pending[model] = pending.get(model, 0) + count
        step.count_scores(predictions)
        dues = self._lapse_times(predictions)
        if self._rules.time_basis == "label":
            step.count_predictions(predictions)
        else:
            dues = list(map(min, dues, map(self._settle_time, predictions)))
        self._set_timers(keys, dues, step)

    def _wake(self, case: Case, progress: int, step: Step) -> tuple[int | None, bool]:
        """Settle and lapse what is due. Returns the next due time, and whether the case changed."""
        rules = self._rules
        last_time, last_read_time = progress - rules.horizon_us, progress - rules.grace_us
        changed = False
        dues = []
        for held in case.predictions:
            if not held.epoch:
                if (due := self._settle_time(held)) > progress:
                    dues.append(due)
                else:
                    step.count_predictions([held])
                    step.count_pairs([] if held.truth is None else [held])
                    changed = True
            if held.time >= last_time or held.read_time >= last_read_time:
                dues += self._lapse_times([held])
            elif held.fate == PENDING:
                self._lapse(case, held, step)
                changed = True
        if dues:
            return min(dues), changed
        for label in case.labels:
            if label.time >= last_time or label.read_time >= last_read_time:
                return max(self._lapse_times(case.labels)), changed
        return None, changed

    def _lapse(self, case: Case, held: Prediction, step: Step) -> None:
        health = self._health
        can_imply = self._rules.implied_label is not None and held.time >= self._state.labels_from
        held.fate = IMPLIED if can_imply else EXPIRED
        if held.truth is None:
            health.pending[held.model] -= 1
            if can_imply:
                health.implied += 1
                match([case], self._rules, health, step)
            else:
                health.expired += 1

    def _settle_time(self, held: Prediction) -> int:
        rules = self._rules
        if rules.implied_label is None or rules.settle_us < rules.horizon_us:
            return held.time + rules.settle_us
        # After a backlog, stated labels would otherwise fill the windows before implied ones.
        return max(held.time + rules.settle_us, held.read_time + rules.grace_us + 1)

    def _lapse_times(self, events: Sequence[Prediction | Label]) -> list[int]:
        """For each event, the least progress that has passed both its waits."""
        horizon, grace = self._rules.horizon_us + 1, self._rules.grace_us + 1
        return [
            by_time if (by_time := e.time + horizon) > (by_read := e.read_time + grace) else by_read
            for e in events
        ]

    def _set_timers(self, keys: list[bytes], dues: Iterable[int], step: Step) -> None:
        timers, rounding_up = step.timers, self._state.timer_lead_us + SECOND - 1
        for key, due in zip(keys, dues, strict=True):
            timers[(due + rounding_up) // SECOND].append(key)

    def _finish(self, step: Step) -> None:
        for slot, keys in step.timers.items():
            self._timers.put(slot, step.number, _encode(keys), step.changes)
        self._health.add_delays(step.delays_us)
