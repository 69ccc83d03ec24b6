"""Loads the cases that events or timers touch, and stores them again.

Every case has a timer at or before the next time that something is due for it. A timer that fires
early is set again, so timers never have to be found or cancelled.
"""

from itertools import chain, count
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.core import keys
from monitor.core.columns import Integers, Records, distinct, rows_by_value
from monitor.core.events import SECOND
from monitor.core.join import cases, codec
from monitor.core.join.cases import Cases, Outcome, Terms
from monitor.core.rows import Delta, Predictions
from monitor.core.rules import Rules
from monitor.core.state import State
from monitor.core.storage import Step, Storage
from monitor.core.timeline import Timeline

TIMER_BYTES_PER_STEP = 2_000_000  # about 50,000 ids. The store is quicker with many at once

_encode = msgspec.msgpack.Encoder().encode
_decode_keys = msgspec.msgpack.Decoder(list[bytes]).decode


class Events(NamedTuple):
    """Admitted events, in the order of reading."""

    prediction_ids: list[bytes]
    predictions: Predictions
    label_ids: list[bytes]
    labels: Records


class Join:
    """One task's cases. Each method gives out what it changed, and nothing else."""

    def __init__(
        self,
        rules: Rules,
        state: State,
        storage: Storage,
        prefix: bytes,
        upgrade: codec.Upgrade,
    ) -> None:
        self._state = state
        self._storage = storage
        self._upgrade = upgrade
        self._prefix = prefix + keys.CASES
        self._timers = Timeline(storage, prefix + keys.TIMERS)
        # When a wait is shortened, the timers already filed must fire that much sooner.
        waits = (rules.horizon_us, rules.grace_us, rules.settle_us)
        state.timer_lead_us += max(0, *(a - b for a, b in zip(state.waits_us, waits, strict=True)))
        state.waits_us = waits

    def add(self, events: Events, terms: Terms, step: Step) -> Delta:
        ids, case = _numbered(events)
        order = sorted(range(len(ids)), key=ids.__getitem__)  # the store is quicker in key order
        prefix = self._prefix
        case_keys = [prefix + ids[number] for number in order]
        held = codec.decode(self._storage.get_many(case_keys), self._upgrade)
        outcome = _add(held, np.argsort(order)[case], events, terms)
        step.changes.update(zip(case_keys, codec.encode(outcome.cases), strict=True))
        self._set_timers(case_keys, outcome.timer_case, outcome.timer_due, step)
        return outcome.delta

    def add_whole_cases(self, events: Events, progress: int, terms: Terms) -> list[Delta]:
        """For ids that have no other events, before or after. Nothing needs to be stored."""
        ids, case = _numbered(events)
        added = _add(codec.decode([None] * len(ids), self._upgrade), case, events, terms)
        return [added.delta, cases.age(added.cases, progress, terms).delta]

    def advance(self, progress: int, terms: Terms, step: Step) -> tuple[Delta | None, bool]:
        """Do some of what is due by `progress`. Also says whether that was all of it."""
        last_slot = -(-(progress + self._state.timer_lead_us) // SECOND)
        fired, done = self._timers.take(last_slot, TIMER_BYTES_PER_STEP, step.changes)
        if not fired:
            return None, done
        case_keys = sorted(set(chain.from_iterable(_decode_keys(each) for _, each in fired)))
        stored = self._storage.get_many(case_keys)
        outcome = cases.age(codec.decode(stored, self._upgrade), progress, terms)
        kept = outcome.timer_case.tolist() if terms.rules.forgets else range(len(stored))
        # By far the most are finished, so all are deleted first, and then the others put back.
        step.changes.update(dict.fromkeys(case_keys))
        values = codec.encode(outcome.cases) if kept else []
        for case in kept:
            if values[case] != stored[case] and stored[case]:
                step.changes[case_keys[case]] = values[case]
            else:
                del step.changes[case_keys[case]]
        next_slot_time = (last_slot + 1) * SECOND - self._state.timer_lead_us
        self._set_timers(
            case_keys, outcome.timer_case, outcome.timer_due.clip(next_slot_time), step
        )
        return outcome.delta, done

    def _set_timers(
        self, case_keys: list[bytes], timer_case: Integers, dues: Integers, step: Step
    ) -> None:
        slots = -(-(dues + self._state.timer_lead_us) // SECOND)
        for slot, rows in rows_by_value(slots):
            own = list(map(case_keys.__getitem__, timer_case[rows].tolist()))
            self._timers.put(slot, step.number, _encode(own), step.changes)


def _numbered(events: Events) -> tuple[list[bytes], Integers]:
    """The different ids, and for each prediction and then each label its position among them."""
    first_of: dict[bytes, int] = {}
    firsts = map(first_of.setdefault, chain(events.prediction_ids, events.label_ids), count())
    _, positions = distinct(np.fromiter(firsts, np.int64))
    return list(first_of), positions


def _add(held: Cases, case: Integers, events: Events, terms: Terms) -> Outcome:
    prediction_case, label_case = np.split(case, [len(events.prediction_ids)])
    return cases.add(held, events.predictions, prediction_case, events.labels, label_case, terms)
