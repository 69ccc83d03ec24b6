"""Deletes finished cases without reading them.

A case is finished when nothing is left to do for it but to drop it, a horizon after its newest
event. Its key is then put on a list under that event's minute, and the case holds the list's
number. Whoever loads it again strikes it off, with a note that is stored right after the list.

A list is deleted with its cases when the whole minute is over. Until then, a case that `have_ended`
is taken as gone by whoever loads it.
"""

from collections import defaultdict
from itertools import filterfalse
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.engine import keys
from monitor.engine.columns import Integers, Keys, Mask, combinations, rows_by_value
from monitor.engine.events import LONG_AGO, SECOND
from monitor.engine.join.cases import Cases, Terms
from monitor.engine.rules import Rules
from monitor.engine.storage import Step, Storage
from monitor.engine.timeline import Timeline

BYTES_PER_STEP = 2_000_000  # about 50,000 ids
_SLOT_US = 60 * SECOND  # with seconds, a backlog would need a list for almost every case


class _List(NamedTuple):
    number: int
    read_time: int | None  # of the event that was read last. None if it strikes its keys off
    keys: list[bytes]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_List).decode


class Endings:
    """Those of one task."""

    def __init__(self, rules: Rules, storage: Storage, prefix: bytes) -> None:
        self._horizon_us, self._grace_us = rules.horizon_us, rules.grace_us
        self._timeline = Timeline(storage, prefix + keys.ENDINGS)

    def strike_off(self, case_keys: Keys, held: Cases, step: Step) -> None:
        if not len(listed := held.listed.nonzero()[0]):
            return
        slots, numbers = _slots(_newest(held, "time"))[listed], held.listed[listed]
        examples, lists = combinations([slots, numbers])
        for which, rows in rows_by_value(lists):
            slot, number = int(slots[examples[which]]), int(numbers[examples[which]])
            own = case_keys.take(listed[rows]).tolist()
            self._timeline.put(slot, _encode(_List(number, None, own)), step, number)

    def listed(self, case_keys: Keys, cases: Cases, is_finished: Mask, step: Step) -> Cases:
        """Lists the finished cases, unless it is their grace period that ends last."""
        numbers = np.zeros(cases.size, np.int64)
        if is_finished.any():
            times, read_times = _newest(cases, "time"), _newest(cases, "read_time")
            ends_by_time = times + self._horizon_us >= read_times + self._grace_us
            chosen = np.flatnonzero(is_finished & ends_by_time)
            numbers[chosen] = number = step.next_serial()
            read_time = int(read_times[chosen].max(initial=LONG_AGO))
            for slot, rows in rows_by_value(_slots(times[chosen])):
                own = case_keys.take(chosen[rows]).tolist()
                self._timeline.put(slot, _encode(_List(number, read_time, own)), step, number)
        return cases._replace(listed=numbers)

    def take(self, terms: Terms, step: Step) -> tuple[list[bytes], list[bytes], bool]:
        """Keys of cases that are over, keys of some that must be read, and whether that is all.

        They must be read if one of their list is in its grace period, as after a change of waits.
        """
        last_slot = (terms.watermark - self._horizon_us) // _SLOT_US
        taken, done = self._timeline.take(last_slot, BYTES_PER_STEP, step.changes)
        lists = [(slot, _decode(payload)) for slot, payload in taken]
        struck = defaultdict[tuple[int, int], set[bytes]](set)
        over, unsure = list[bytes](), list[bytes]()
        for slot, (number, read_time, own) in reversed(lists):
            if read_time is None:
                struck[slot, number].update(own)
            else:
                left = filterfalse(struck[slot, number].__contains__, own)
                grace_end = read_time - terms.unconfirmed_us + self._grace_us
                (over if grace_end < terms.watermark else unsure).extend(left)
        return over, unsure, done


def have_ended(held: Cases, rules: Rules, watermark: int, unconfirmed_us: int = 0) -> Mask:
    if (has_ended := held.listed > 0).any():
        has_ended &= _newest(held, "time") + rules.horizon_us < watermark
        has_ended &= _newest(held, "read_time") - unconfirmed_us + rules.grace_us < watermark
    return has_ended


def _newest(cases: Cases, field: str) -> Integers:
    newest = np.full(cases.size, LONG_AGO)
    # The rows are packed, and `at` is ten times slower on a column that is not aligned.
    np.maximum.at(newest, cases.prediction_case, cases.predictions.rows[field].copy())
    np.maximum.at(newest, cases.label_case, cases.labels.rows[field].copy())
    return newest


def _slots(times: Integers) -> Integers:
    """The first whole minute after each."""
    return times // _SLOT_US + 1
