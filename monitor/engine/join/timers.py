"""Says which cases have to be read because something may be due for them.

Every case that `endings` does not list has a timer at or before the next time that something is due
for it. A timer that fires early is set again, so timers never have to be found or cancelled.

Most events get their partner, and then their timer has nothing to do. So the timer of an event that
waits for one holds the fingerprint that is filed when it comes, and is void if that is there.
"""

from itertools import compress
from typing import TypeVar

import msgspec
import numpy as np

from monitor.engine import keys
from monitor.engine.columns import Integers, Keys, Mask, Records, grouped, is_last
from monitor.engine.events import SECOND
from monitor.engine.join.cases import NEVER, Added, Cases, Terms, expiry_times, settle_times
from monitor.engine.join.fingerprints import MARK, Fingerprints, Hashes, marks_of
from monitor.engine.rows import NO_CLASS, PENDING
from monitor.engine.rules import Rules
from monitor.engine.state import State
from monitor.engine.storage import Step, Storage
from monitor.engine.timeline import Timeline

BYTES_PER_STEP = 2_000_000  # about 40,000 ids. The store is quicker with many at once

_Times = TypeVar("_Times", int, Integers)


class _Waiting(msgspec.Struct):
    """Timers that may be void. The others are stored as a plain list of keys."""

    keys: list[bytes]
    marks: bytes  # a MARK for each


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[bytes] | _Waiting).decode


class Timers:
    """Those of one task."""

    def __init__(
        self, rules: Rules, state: State, storage: Storage, prefix: bytes, filed: Fingerprints
    ) -> None:
        self._state = state
        self._filed = filed
        self._timeline = Timeline(storage, prefix + keys.TIMERS)
        # When a wait is shortened, the timers already filed must fire that much sooner.
        waits = (rules.horizon_us, rules.grace_us, rules.settle_us)
        state.timer_lead_us += max(0, *(a - b for a, b in zip(state.waits_us, waits, strict=True)))
        state.waits_us = waits

    def set_added(
        self,
        case_keys: Keys,
        id_hashes: Hashes,
        held: Cases,
        added: Added,
        terms: Terms,
        step: Step,
    ) -> None:
        """Call it once `endings` has listed the finished cases."""
        cases = added.cases
        rows, case = cases.predictions.rows, cases.prediction_case
        # A label, stated or implied, may have filed a fingerprint. Then a timer that holds it is
        # void, though the case may be unfinished, or no longer listed.
        had_label, is_lone = np.zeros(cases.size, np.bool), np.ones(cases.size, np.bool)
        had_label[cases.label_case] = True
        had_label[held.prediction_case[held.predictions.rows["truth"] != NO_CLASS]] = True
        is_settled = rows["settled_epoch"] > 0
        timed = (added.is_new | (is_settled & had_label[case])) & (cases.listed[case] == 0)
        waits = is_settled & ~had_label[case] & (rows["fate"] == PENDING)
        dues = np.minimum(expiry_times(rows, terms), settle_times(rows, terms))
        self._set(case_keys, case, dues, timed & ~waits, step)
        self._set(case_keys, case, dues, timed & waits, step, marks_of(id_hashes[case], rows))

        # A case that had labels before has a timer, and a further label only puts off its end.
        is_lone[case] = is_lone[held.label_case] = False
        rows, case = cases.labels.rows, cases.label_case
        if (timed := is_lone[case] & is_last(case)).any():
            marks = marks_of(id_hashes[case], rows)
            self._set(case_keys, case, expiry_times(rows, terms), timed, step, marks)

    def set_aged(
        self, case_keys: Keys, cases: Cases, dues: Integers, watermark: int, step: Step
    ) -> None:
        next_slot_time = (self._slot(watermark) + 1) * SECOND - self._state.timer_lead_us
        timed = (dues != NEVER) & (cases.listed == 0)
        self._set(case_keys, np.arange(cases.size), dues.clip(next_slot_time), timed, step)

    def take(self, watermark: int, step: Step) -> tuple[set[bytes], bool]:
        """The keys of some cases whose timers have fired, and whether that is all of them."""
        fired, done = self._timeline.take(self._slot(watermark), BYTES_PER_STEP, step.changes)
        due: set[bytes] = set()
        waiting, marks = list[bytes](), bytearray()
        for timers in (_decode(payload) for _, payload in fired):
            if isinstance(timers, _Waiting):
                waiting += timers.keys
                marks += timers.marks
            else:
                due.update(timers)
        if waiting:
            is_void = self._filed.are_among(np.frombuffer(marks, MARK))
            due.update(compress(waiting, (~is_void).tolist()))
        return due, done

    def _slot(self, time: _Times) -> _Times:
        return -(-(time + self._state.timer_lead_us) // SECOND)

    def _set(
        self,
        case_keys: Keys,
        case: Integers,
        dues: Integers,
        is_timed: Mask,
        step: Step,
        marks: Records | None = None,
    ) -> None:
        if not len(timed := is_timed.nonzero()[0]):
            return
        order, slots = grouped(self._slot(dues[timed]))
        timed_keys = case_keys.take(case[timed := timed[order]])
        marks = None if marks is None else marks.take(timed)
        for slot, span in slots:
            own = timed_keys[span].tolist()
            timers = own if marks is None else _Waiting(own, marks[span].tobytes())
            self._timeline.put(slot, _encode(timers), step)
