"""Puts counts in time order for the detectors, whatever the order of reading.

Counts wait in ten-second ticks until the watermark has passed them. Until then a correction changes
them exactly. Afterwards it is not shown to the detectors, and a pair that arrives for a tick that
has gone joins the next.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Protocol

import msgspec
import numpy as np
from msgspec import Struct

from monitor.engine import batch, keys, outcomes
from monitor.engine.batch import Batch
from monitor.engine.columns import Floats, Integers, Mask, Records
from monitor.engine.counts.cohorts import BIN_ENDS_S, FIRST_BIN
from monitor.engine.events import CLOCK_SLACK_US, LONG_AGO
from monitor.engine.names import Names
from monitor.engine.outcomes import Outcomes
from monitor.engine.rows import NO_DELAY, Delta, SignedRows
from monitor.engine.rules import Rules
from monitor.engine.storage import Changes, Keyspace, Step, Storage
from monitor.engine.ticks import ticks
from monitor.engine.ticks.sample import InputSample, decode_sample
from monitor.engine.ticks.status import DriftReport
from monitor.engine.ticks.ticks import TICK_CELL, TICK_US, Sliced, TickCounts, file_ticks
from monitor.engine.timeline import Timeline
from monitor.engine.weights import weights_of

BYTES_PER_STEP = 1 << 20
_HOUR_TICKS = 360


class WatchState(Struct):
    released: int = LONG_AGO // TICK_US  # the last tick that the detectors have been given
    is_drained: bool = False  # no tick up to that one is still stored
    accepted_at: int | None = None  # the last `accept_at` that they have obeyed
    # With implied labels: a confirmed watermark, and the clock at that time. See `_safe_watermark`.
    held: tuple[int, int] | None = None


class TickRelease(Struct):
    """Ticks that are complete. Those of several watches add up."""

    ticks: list[tuple[int, TickCounts]]  # oldest first
    through: int | None  # no tick up to this one is still to come; None if more are due now
    models: list[str]  # those in use
    sliced: Sliced | None = None  # the same ticks, if they have slice values
    sample: InputSample | None = None  # of their predictions, if those have inputs


class TickConsumer(Protocol):
    """Whoever gets the ticks."""

    def feed(self, release: TickRelease, state: WatchState, changes: Changes) -> None: ...

    def reports(self, models: Sequence[str]) -> Mapping[str, DriftReport]: ...


class DriftWatch:
    """Follows what a runner counts, in its steps, and hands complete ticks to a `TickConsumer`."""

    def __init__(
        self, rules: Rules, storage: Storage, prefix: bytes, consumer: TickConsumer
    ) -> None:
        self._rules = rules
        self._space = Keyspace(storage, prefix + keys.WATCH)
        self.consumer = consumer
        self._ticks = Timeline(storage, prefix + keys.TICKS)
        self._samples = Timeline(storage, prefix + keys.SAMPLES)

    @cached_property
    def _state(self) -> WatchState:
        """Read on first use, by when the runner has upgraded what is stored."""
        return self._space.load(b"", WatchState) or WatchState()

    def record(self, delta: Delta, labels_from: int, names: Names, step: Step) -> None:
        """File what was counted, each thing under the watermark at which it is complete."""
        # Where no label could be implied, the stated ones are all of one kind.
        fair_from = LONG_AGO if self._rules.implied_label is None else labels_from
        pairs, is_fair = delta.pairs, delta.pairs.column("time") >= fair_from
        parts = [
            self._cells(pairs, outcomes.of_pairs(pairs, names), is_fair, are_pairs=True),
            self._cells(delta.arrivals, outcomes.of_predictions(delta.arrivals, names), True),
        ]
        if len(delta.stated.signs) and self._rules.ticks_delays:
            parts += self._of_stated(delta.stated)
        file_ticks(self._ticks, ticks.summed(parts), step)

    def record_inputs(self, predictions: Batch, arrivals: Sequence[SignedRows], step: Step) -> None:
        """Of the predictions that were counted as arrivals, so not of repeats."""
        counted = [_places(own.column("partition"), own.column("offset")) for own in arrivals]
        is_shown = np.isin(_places(predictions.partitions, predictions.offsets), np.hstack(counted))
        is_shown &= predictions.times > LONG_AGO // 2
        due = np.maximum(predictions.times // TICK_US, self._state.released + 1)
        self._file_sample(InputSample.of(predictions, due).thinned(is_shown.nonzero()[0]), step)

    def _file_sample(self, sample: InputSample, step: Step) -> None:
        for run in sample.runs():
            self._samples.put(int(run.ticks[0]), batch.encode(run), step)

    def advance(self, now: int, watermark: int, confirmed: int, names: Names, step: Step) -> bool:
        """All up to `watermark` has been recorded. False if it has more to do."""
        state = self._state
        if (safe := self._safe_watermark(now, watermark, confirmed)) is not None:
            last_whole = safe // TICK_US - self._rules.awaits_more
            state.is_drained &= state.released == last_whole
            state.released = last_whole
        cells, sample = (np.empty(0, TICK_CELL), None) if state.is_drained else self._take(step)
        models = [entry.name for entry in names.models.in_use.values()]
        through = state.released if state.is_drained else None
        sliced = ticks.sliced(cells, names, with_predictions=self._rules.corrects_for_delay)
        release = TickRelease(ticks.named(cells, names), through, models, sliced, sample)
        self.consumer.feed(release, state, step.changes)
        step.changes[self._space.prefix] = msgspec.msgpack.encode(state)
        return state.is_drained

    def _cells(
        self, signed: SignedRows, found: Outcomes, is_fair: Mask | bool, are_pairs: bool = False
    ) -> Records:
        times, released = signed.column(signed.time_field), self._state.released
        due = (times + self._rules.settle_us * are_pairs) // TICK_US
        cells = np.zeros(len(times), TICK_CELL)
        if self._rules.slice_paths and (are_pairs or self._rules.corrects_for_delay):
            cells = ticks.cells_with_values(signed, are_pairs and self._rules.corrects_for_delay)
        cells["tick"], cells["count"] = np.maximum(due, released + 1), signed.signs
        if signed.labels and are_pairs and self._rules.settles_early:
            # However it is read, a pair is complete only once its label has come, or is implied.
            is_implied, horizon_us = signed.column("delay_bin") == NO_DELAY, self._rules.horizon_us
            told = np.where(is_implied, times + horizon_us, signed.labels.rows["time"])
            cells["tick"] = np.maximum(cells["tick"], told // TICK_US)
        cells["model"] = signed.column("model")
        is_shown = is_fair & (times > LONG_AGO // 2) & ((due > released) | ~signed.is_revision)
        if self._rules.is_weighted:
            weights = weights_of(signed).as_pair if are_pairs else weights_of(signed).own
            is_shown &= weights > 0
            cells["grade"] = ticks.grades_of(np.where(is_shown, weights, 1))
        if self._rules.is_multilabel:
            cells, is_shown = cells.take(found.rows), is_shown[found.rows]
        cells["truth"], cells["predicted"] = found.truths, found.predicted
        return cells if is_shown.all() else cells.take(is_shown.nonzero()[0])

    def _of_stated(self, stated: SignedRows) -> list[Records]:
        """The labels' delays, at the end of their hours. Perhaps also the labels themselves."""
        times, truths, predicted = map(stated.column, ("pair_time", "truth", "predicted"))
        if self._rules.tests_early and stated.labels:
            times = np.maximum(times, stated.labels.rows["time"])
        released, is_dated = self._state.released, stated.column("time") > LONG_AGO // 2

        def cells_at(due: Integers, codes: Integers, weights: Floats | None = None) -> Records:
            cells = np.zeros(len(due), TICK_CELL)
            cells["tick"], cells["count"] = np.maximum(due, released + 1), stated.signs
            cells["model"], cells["truth"] = stated.column("model"), codes
            is_shown = is_dated & ((due > released) | ~stated.is_revision)
            if weights is not None:
                is_shown &= weights > 0
                cells["predicted"] = predicted
                cells["grade"] = ticks.grades_of(np.where(is_shown, weights, 1))
            return cells.compress(is_shown)

        bins = (stated.column("delay_bin") - FIRST_BIN).clip(0, len(BIN_ENDS_S) - 1)
        roles = ticks.FIRST_DELAY + 2 * bins + (truths == predicted)
        hour_ends = (times // TICK_US // _HOUR_TICKS + 1) * _HOUR_TICKS - 1
        parts = [cells_at(hour_ends, ticks.with_role(0 * truths, roles))]
        if self._rules.tests_early:
            weights = weights_of(stated).as_pair if self._rules.is_weighted else np.ones(len(times))
            parts.append(cells_at(times // TICK_US, ticks.with_role(truths, ticks.EARLY), weights))
        return parts

    def _take(self, step: Step) -> tuple[Records, InputSample | None]:
        """Some of the ticks that are complete. None is split."""
        state, cells, sample = self._state, np.empty(0, TICK_CELL), None
        through, has_all = state.released, True
        for last, is_all, payloads in _in_pieces(self._samples, through, step):
            parts = [*filter(None, [sample]), *map(decode_sample, payloads)]
            through, has_all, sample = last, is_all, InputSample.joined(parts)
        state.is_drained = has_all
        for last, is_all, payloads in _in_pieces(self._ticks, through, step):
            through, state.is_drained = last, has_all and is_all
            cells = ticks.summed([cells, *map(ticks.loaded, payloads)])
        due = cells["tick"].searchsorted(through, side="right")
        file_ticks(self._ticks, cells[due:], step)
        if sample:
            count = sample.ticks.searchsorted(through, side="right")
            self._file_sample(sample.take(slice(count, None)), step)
            sample = sample.take(slice(count))
        return cells[:due], sample or None

    def _safe_watermark(self, now: int, watermark: int, confirmed: int) -> int | None:
        """Implied labels come a grace period after reading, so their ticks wait that much longer.

        Otherwise, after a backlog, the detectors would get all the stated labels first.
        """
        if self._rules.implied_label is None:
            return confirmed
        if not self._state.held or self._state.held[1] > now + CLOCK_SLACK_US:
            self._state.held = confirmed, now
        held_watermark, held_at = self._state.held
        if watermark < held_at + self._rules.grace_us:
            return None
        self._state.held = None
        return held_watermark


def _in_pieces(
    timeline: Timeline, through: int, step: Step
) -> Iterator[tuple[int, bool, list[bytes]]]:
    """All that is filed up to some tick, with that tick, and whether it is as late as `through`."""
    taken, is_all = timeline.take(through, BYTES_PER_STEP, step.changes)
    last, is_whole = through if is_all else taken[-1][0], is_all
    while taken:
        yield last, is_all, [payload for _, payload in taken]
        if is_whole:
            return
        taken, is_whole = timeline.take(last, BYTES_PER_STEP, step.changes)


def _places(partitions: Integers, offsets: Integers) -> Integers:
    return (partitions << 48) + offsets
