"""Puts counts in time order for the detectors, whatever the order of reading.

Counts wait in ten-second ticks until progress has passed them. Until then a correction changes
them exactly. Afterwards it is not shown to the detectors, and a pair that arrives for a tick that
has gone joins the next.
"""

from collections import Counter, defaultdict

import msgspec
from msgspec import Struct

from monitor.core.cells import count_by_bucket
from monitor.core.events import LONG_AGO, SECOND
from monitor.core.rules import Rules
from monitor.core.step import Step
from monitor.core.storage import Changes, Storage
from monitor.core.timeline import Timeline

TICK_US = 10 * SECOND
BYTES_PER_STEP = 1 << 20
TICKS = b"k"  # what their keys start with, after the task's prefix

# (model, true class, predicted class). The true class is None for a prediction, labelled or not.
_Key = tuple[str, str | None, str]
TickCounts = list[tuple[_Key, int]]
_decode_tick = msgspec.msgpack.Decoder(TickCounts).decode


class WatchState(Struct):
    released: int = LONG_AGO // TICK_US  # the last tick that the detectors have been given
    accepted_at: int | None = None
    # With implied labels: a progress, and the clock when it was reached. See `_safe_progress`.
    held: tuple[int, int] | None = None


class Release(Struct):
    """Ticks that are complete. Those of several watches add up."""

    ticks: list[tuple[int, TickCounts]]  # oldest first
    through: int | None  # no tick up to this one is still to come; None if more are due now
    models: list[str]  # those in use


class DriftWatch:
    def __init__(self, rules: Rules, state: WatchState, storage: Storage, prefix: bytes) -> None:
        self._rules = rules
        self._state = state
        self._ticks = Timeline(storage, prefix + TICKS)

    def record(self, step: Step, labels_from: int) -> None:
        """File what the step counted, each thing under the progress at which it is complete."""
        ticks: defaultdict[int, Counter[_Key]] = defaultdict(Counter)
        released = self._state.released
        # Where no label could be implied, the stated ones are all of one kind.
        fair_from = LONG_AGO if self._rules.implied_label is None else labels_from

        def file(key: _Key, times: list[int], wait: int, sign: int, is_revision: bool) -> None:
            dated = sorted(time + wait for time in times if time > LONG_AGO // 2)
            for tick, count in count_by_bucket(dated, TICK_US, 1):
                if tick > released or not is_revision:
                    ticks[max(tick, released + 1)][key] += sign * count

        for sign, movements in ((1, step.added), (-1, step.removed)):
            for (_, _, model, truth, predicted, _, is_revision), pairs in movements.pairs.items():
                times = [time for time, made, _ in pairs if made >= fair_from]
                file((model, truth, predicted), times, self._rules.settle_us, sign, is_revision)
        for (model, predicted), times in step.arrivals.items():
            file((model, None, predicted), times, 0, 1, False)
        for tick, counts in ticks.items():
            payload = msgspec.msgpack.encode(list(counts.items()))
            self._ticks.put(tick, step.number, payload, step.changes)

    def release(self, now: int, progress: int, models: list[str], changes: Changes) -> Release:
        """Take some of the ticks that are complete."""
        state = self._state
        if (safe := self._safe_progress(now, progress)) is not None:
            state.released = safe // TICK_US - 1
        taken, done = self._ticks.take(state.released, BYTES_PER_STEP, changes)
        ticks: defaultdict[int, Counter[_Key]] = defaultdict(Counter)
        for tick, payload in taken:
            ticks[tick].update(dict(_decode_tick(payload)))
        in_order = [(tick, list(counts.items())) for tick, counts in ticks.items()]
        return Release(in_order, state.released if done else None, models)

    def _safe_progress(self, now: int, progress: int) -> int | None:
        """Implied labels come a grace period after reading, so their ticks wait that much longer.

        Otherwise, after a backlog, the detectors would get all the stated labels first.
        """
        if self._rules.implied_label is None:
            return progress
        held_progress, held_at = self._state.held = self._state.held or (progress, now)
        if progress < held_at + self._rules.grace_us:
            return None
        self._state.held = None
        return held_progress
