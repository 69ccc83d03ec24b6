"""Loads the cases that events or timers touch, and stores them again."""

from collections.abc import Iterator
from itertools import repeat
from operator import length_hint
from typing import NamedTuple

import numpy as np

from monitor.engine import keys
from monitor.engine.answers import TEXTS
from monitor.engine.columns import Integers, Keys, Mask, spans
from monitor.engine.join import cases, codec
from monitor.engine.join.cases import MATCHED, NEVER, Cases, Terms
from monitor.engine.join.endings import Endings, have_ended
from monitor.engine.join.fingerprints import Fingerprints, hashes_of
from monitor.engine.join.timers import Timers
from monitor.engine.rows import NO_CLASS, Delta, EventRows
from monitor.engine.rules import Rules
from monitor.engine.state import State
from monitor.engine.storage import Step, Storage

PIECE_BYTES = 4 << 20  # of stored cases


class Events(NamedTuple):
    """Admitted events, in the order of reading."""

    prediction_ids: list[bytes]
    predictions: EventRows
    label_ids: list[bytes]
    labels: EventRows


class _Loaded(NamedTuple):
    first: int  # the position of its first case among all that were asked for
    column: Keys
    keys: list[bytes]  # the same
    stored: list[bytes | None]
    cases: Cases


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
        self._fingerprints = Fingerprints(rules, state, storage, prefix)
        self._timers = Timers(rules, state, storage, prefix, self._fingerprints)
        self._endings = Endings(rules, storage, prefix)
        self._rules = rules

    def add(self, events: Events, terms: Terms, step: Step) -> Iterator[Delta]:
        ids, case = _numbered(events)
        hashes, rows = hashes_of(ids.tolist()), events.predictions.rows
        self._note_dropping(terms.watermark)
        self._fingerprints.mark_replays(rows, hashes[case[: len(rows)]])
        for first, column, own_keys, stored, held in self._loaded(self._prefix + ids):
            new, own_hashes = _of_cases(events, case - first, held.size), hashes[first:]
            self._endings.strike_off(column, held, step)
            has_ended = have_ended(held, self._rules, terms.watermark, terms.unconfirmed_us)
            if has_ended.any():
                left = [None if gone else own for own, gone in zip(stored, has_ended, strict=True)]
                held = codec.decode(left, self._upgrade)
            added = cases.add(held, *new, terms)
            self._fingerprints.note_added(own_hashes, held, new[:2], added.cases)
            after = self._endings.listed(column, added.cases, self._finished(added.cases), step)
            step.changes.update(zip(own_keys, codec.encode(after), strict=True))
            added = added._replace(cases=after)
            self._timers.set_added(column, own_hashes, held, added, terms, step)
            yield added.delta._replace(case_keys=own_keys, prefix_size=len(self._prefix))
        self._fingerprints.file(terms.now, step)

    def add_whole_cases(self, events: Events, terms: Terms) -> list[Delta]:
        """For ids that have no other events, before or after. Nothing needs to be stored."""
        ids, case = _numbered(events)
        zeros = np.zeros(len(ids), np.int64)
        empty = codec.decode([], self._upgrade)._replace(unmatched=zeros, listed=zeros)
        added = cases.add(empty, *_of_cases(events, case, empty.size), terms)
        aged, own_keys = cases.age(added.cases, terms), ids.tolist()
        return [delta._replace(case_keys=own_keys) for delta in (added.delta, aged.delta)]

    def take_due(self, terms: Terms, step: Step) -> tuple[list[bytes], bool]:
        """Drops some cases that are over. Returns the keys of some to `age`, and if that is all."""
        self._fingerprints.sweep(watermark := terms.watermark, step)
        over, unsure, has_ended_all = self._endings.take(terms, step)
        fired, has_fired_all = self._timers.take(watermark, step)
        step.changes.update(zip(sorted(over), repeat(None)))
        self._note_dropping(watermark)
        due = fired.union(unsure).difference(step.changes)
        return sorted(due), has_ended_all and has_fired_all

    def age(self, due: list[bytes], terms: Terms, step: Step) -> Iterator[Delta]:
        prefix_size = len(self._prefix)
        for _, column, own_keys, stored, held in self._loaded(np.array(due, object)):
            self._endings.strike_off(column, held, step)
            aged = cases.age(held, terms)
            self._fingerprints.note_aged(own_keys, prefix_size, held, aged)
            is_kept = (aged.dues != NEVER) | (not self._rules.forgets)
            is_finished = is_kept & self._finished(aged.cases)
            after = self._endings.listed(column, aged.cases, is_finished, step)
            # Many are over, so all are deleted first, and then the others put back.
            step.changes.update(dict.fromkeys(own_keys))
            values = codec.encode(after) if is_kept.any() else []
            for case in is_kept.nonzero()[0].tolist():
                if values[case] != stored[case] and stored[case]:
                    step.changes[own_keys[case]] = values[case]
                else:
                    del step.changes[own_keys[case]]
            self._timers.set_aged(column, after, aged.dues, terms.watermark, step)
            yield aged.delta._replace(case_keys=own_keys, prefix_size=prefix_size)
        self._fingerprints.file(terms.now, step)

    def _note_dropping(self, watermark: int) -> None:
        dropped_before = watermark - self._rules.horizon_us
        self._state.dropped_before = max(self._state.dropped_before, dropped_before)

    def _finished(self, held: Cases) -> Mask:
        """Those for which nothing is left to count, to file or to look up again (see `answers`)."""
        rows, case = held.predictions.rows, held.prediction_case
        is_done = (rows["truth"] != NO_CLASS) & (rows["settled_epoch"] > 0)
        is_done &= self._fingerprints.is_filed(rows)
        if is_done.any() and held.predictions.has_extras:
            is_done &= held.predictions.extra(TEXTS).sizes == 0
        is_finished = np.zeros(held.size, np.bool)
        is_finished[case], is_finished[case[~is_done]] = self._rules.forgets, False
        is_finished &= held.unmatched == MATCHED
        return is_finished

    def _loaded(self, column: Keys) -> Iterator[_Loaded]:
        """A piece at a time, because a case with many model versions is large once unpacked."""
        stored = self._storage.get_many(case_keys := column.tolist())
        ends = np.fromiter(map(length_hint, stored), np.int64, len(stored)).cumsum()
        for _, piece in spans(ends // PIECE_BYTES):
            held = codec.decode(stored[piece], self._upgrade)
            yield _Loaded(piece.start, column[piece], case_keys[piece], stored[piece], held)


def _numbered(events: Events) -> tuple[Keys, Integers]:
    """The different ids, and for each prediction and then each label its position among them.

    They are sorted, because the store is quicker in key order.
    """
    ids = events.prediction_ids + events.label_ids
    kind = object if b"\0" in b"".join(ids) else bytes  # numpy's bytes lose the zeros at their end
    return np.unique(np.array(ids, kind), return_inverse=True)


def _of_cases(
    events: Events, case: Integers, count: int
) -> tuple[EventRows, Integers, EventRows, Integers]:
    """The predictions and the labels of cases 0 to `count` - 1, each with its case."""
    is_held, split = (case >= 0) & (case < count), len(events.prediction_ids)
    made, told = is_held[:split].nonzero()[0], is_held[split:].nonzero()[0]
    predictions, labels = events.predictions.take(made), events.labels.take(told)
    return predictions, case[made], labels, case[split + told]
