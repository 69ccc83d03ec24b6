"""The history: each model version's counts by day. They are in the store, and never in memory.

- A thing's day is that of the time by which the windows place it.
- A day's edges are stored when it is first needed, and never move. So a correction finds its
  pair's day, whatever has become of the time zone.
- A day's counts are a sum of levels, each with room for four times the cells of the one below.
  A step adds to the lowest that fits, so it neither reads nor writes a large vector every time.
- The keys need no others to be understood, so a cluster's workers can read each other's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from monitor.engine.batch import NO_NAME
from monitor.engine.classes import merged
from monitor.engine.columns import Integers
from monitor.engine.counts import confusion, coverage, ranks, slices
from monitor.engine.counts.cells import NewCodes, only
from monitor.engine.events import DAY_US, INVALID, LONG_AGO
from monitor.engine.keys import packed
from monitor.engine.names import Dictionary, Names
from monitor.engine.rules import Rules
from monitor.engine.sparse_counts import LazySum, SparseCounts, plus, total
from monitor.engine.state import State
from monitor.engine.storage import Changes, Keyspace, Storage
from monitor.engine.windows import DayPart

NO_DAY = -1  # days are numbered from 1970
LOWEST_LEVEL_CELLS = 128
UNSLICED = [
    *(confusion.LAYOUT, confusion.WEIGHTS_LAYOUT, ranks.LAYOUT),
    *(coverage.DELAYS, coverage.PREDICTED, coverage.LABELLED, coverage.EXCLUDED),
]
LAYOUTS = [*UNSLICED, slices.LAYOUT, slices.WEIGHTS_LAYOUT]
_unsliced, _kept = only(*UNSLICED), only(*LAYOUTS)

# After the prefix.
_CALENDAR, _CLASSES, _VALUES, _DAY = b"c", b"l", b"v", b"d"  # + nothing, nothing, code, day
# After the day. An emptied level stays, since a cluster's copies may miss a deletion.
_COUNTS, _NOTES = b"c", b"n"  # + model name and level, and + the note's name

_decode_classes = msgspec.msgpack.Decoder(tuple[list[str], list[int]]).decode  # and the labelled


class Calendar(Struct):
    epoch: int = 0  # what was counted before this epoch is in no day
    since: int = LONG_AGO  # nor is anything before this time
    labels_from: int = LONG_AGO  # as it was when the first day began
    oldest: int = -LONG_AGO  # the earliest time that was counted
    first: int = 0
    edges: list[int] = []  # when that day and each later one begins, and when the last ends

    @classmethod
    def load(cls, storage: Storage, prefix: bytes) -> "Calendar | None":
        return Keyspace(storage, prefix).load(_CALENDAR, cls)

    def expired(self, storage: Storage, prefix: bytes) -> Changes:
        """Deletes the days before `since`. No later calendar can have any of those."""
        end = min(self.first, (self.since + DAY_US // 2 - 1) // DAY_US)
        return {key: None for key, _ in storage.scan(_key(prefix, 0), _key(prefix, end))}


def _key(prefix: bytes, day: int) -> bytes:
    return prefix + _DAY + packed(max(day, 0))


def note_key(prefix: bytes, day: int, name: bytes) -> bytes:
    """For any bytes that are to be kept for as long as that day."""
    return _key(prefix, day) + _NOTES + name


class DayCounter:
    """Adds each step's cells to their days."""

    def __init__(self, rules: Rules, state: State, names: Names, space: Keyspace) -> None:
        self._rules = rules
        self._state = state
        self._names = names
        self._space = space
        stored, counted_until = space.load(_CALENDAR, Calendar), LONG_AGO
        if newest := state.health.newest_event.values():  # a release counted those, without days
            counted_until = max(state.frame.end, max(newest) - rules.settle_us) + 1
        self._calendar = stored or Calendar(state.frame.epoch, counted_until)
        if stored is None:
            space.dump(_CALENDAR, self._calendar)
        self._named = Dictionary()
        self._fresh = defaultdict[bytes, list[SparseCounts]](list)  # by key, without the level

    def days_of(self, times: Integers, epochs: Integers) -> Integers:
        """For each thing its day, or NO_DAY."""
        self._expire()
        calendar = self._calendar
        is_kept = (epochs >= calendar.epoch) & (times >= max(calendar.since, DAY_US))
        if len(kept := times[is_kept]):
            self._reach(int(kept.min()), int(kept.max()))
        days = calendar.first - 1 + np.searchsorted(calendar.edges, times, side="right")
        return np.where(is_kept, days, NO_DAY)

    def add(self, parts: Iterable[DayPart]) -> None:
        for model, day, counts in parts:
            if day != NO_DAY:
                key = _key(b"", day) + _COUNTS + self._names.models[model].name.encode()
                self._fresh[key].append(_kept(counts))
        if (names := self._names.dictionary()) is not self._named:
            if (names.classes, names.labelled) != (self._named.classes, self._named.labelled):
                self._space.dump(_CLASSES, (names.classes, names.labelled))
            for code in names.slice_values.keys() - self._named.slice_values.keys():
                self._space.dump(_VALUES + packed(code), names.slice_values[code])
            self._named = names

    def save(self) -> None:
        for key, vectors in self._fresh.items():
            if counts := total(vectors):
                self._carry(key, counts)
        self._fresh.clear()

    def _carry(self, key: bytes, counts: SparseCounts) -> None:
        for level in range(256):
            if len(counts) <= (room := LOWEST_LEVEL_CELLS * 4**level):
                (stored,) = self._space.get_many([own := key + bytes([level])])
                counts = total([SparseCounts.load(stored), counts]) if stored else counts
                if len(counts) <= room:
                    self._space.put(own, counts.dump())
                    return
                self._space.put(own, b"")

    def _reach(self, oldest: int, newest: int) -> None:
        """Adds days until the calendar holds both times."""
        calendar, midnight, edges = self._calendar, self._rules.midnight, self._calendar.edges
        if edges and calendar.oldest <= oldest and newest < edges[-1]:
            return
        if not edges:
            calendar.first, calendar.labels_from = newest // DAY_US, self._state.labels_from
            edges.append(midnight(calendar.first))
        while oldest < edges[0]:
            calendar.first -= 1
            edges.insert(0, min(edges[0], midnight(calendar.first)))
        while edges[-1] <= newest:
            edges.append(max(edges[-1], midnight(calendar.first + len(edges))))
        calendar.oldest = min(calendar.oldest, oldest)
        self._space.dump(_CALENDAR, calendar)

    def _expire(self) -> None:
        """It goes by the events as well, so no wrong clock can end the history."""
        calendar, state = self._calendar, self._state
        now = min(state.frame.kept_end, max(state.health.newest_event.values(), default=LONG_AGO))
        first = now // DAY_US - self._rules.history_days - 1  # any zone's today is within a day
        if first > 0 and (since := self._rules.midnight(first)) > calendar.since:
            calendar.since = since
            if gone := int(np.searchsorted(calendar.edges[1:], since, side="right")):
                calendar.first += gone
                del calendar.edges[:gone]
                self._space.waiting |= calendar.expired(self._space.storage, self._space.prefix)
            self._space.dump(_CALENDAR, calendar)


class Counted(NamedTuple):
    """The sum of some days."""

    counts: dict[str, LazySum]  # by model version
    dictionary: Dictionary


Takes = Callable[[str, int], bool]  # whether to add this many stored cells of this model version


class DayReader:
    """Reads the history of a task, or of all its shards. Any thread may do so beside the runner."""

    def __init__(self, rules: Rules, storage: Storage, prefixes: Sequence[bytes]) -> None:
        self._rules = rules
        self._storage = storage
        self._prefixes = prefixes
        self._value_name = cache(lambda key: storage.get_many([key])[0])
        calendars = [Calendar.load(storage, prefix) or Calendar() for prefix in prefixes]
        oldest = min(own.oldest for own in calendars)
        self.whole_from = max(max(oldest, own.since, own.labels_from) for own in calendars)
        self._edges = {
            day: edge for own in calendars[::-1] for day, edge in enumerate(own.edges, own.first)
        }

    def edge(self, day: int) -> int:
        """When it begins."""
        return self._edges.get(day) or self._rules.midnight(day)

    def day_of(self, time: int) -> int:
        return next(n for n in range(time // DAY_US + 2, -9, -1) if self.edge(n) <= time)

    def notes(self, days: range) -> Iterator[bytes]:
        for prefix in self._prefixes:
            for day in days:
                start, end = note_key(prefix, day, b""), _key(prefix, day + 1)
                yield from (value for _, value in self._storage.scan(start, end))

    def read(self, days: range, with_slices: bool, takes: Takes = lambda *_: True) -> Counted:
        layouts = LAYOUTS if with_slices else UNSLICED
        shards = [self._sums(prefix, days, with_slices, takes) for prefix in self._prefixes]
        # Read after the counts, so they have every code that those have.
        stored = self._storage.get_many([prefix + _CLASSES for prefix in self._prefixes])
        lists = [_decode_classes(own) if own else ([], []) for own in stored]
        classes = {name: code for code, name in enumerate(merged(lists, self._rules))}
        values: dict[tuple[str, str], int] = {}
        counts = defaultdict[str, LazySum](tuple)
        for prefix, sums, (names, _) in zip(self._prefixes, shards, lists, strict=True):

            def value_code(code: int, prefix: bytes = prefix) -> int:
                if not (name := self._value_name(prefix + _VALUES + packed(code))):
                    return NO_NAME
                return values.setdefault(tuple(msgspec.msgpack.decode(name)), len(values))

            class_codes = [classes[name if name in classes else INVALID] for name in names]
            new: NewCodes = {"classes": class_codes.__getitem__, "slice values": value_code}
            for model, own in sums.items():
                counts[model] += tuple(layout.recoded(own, new) for layout in layouts)
        return Counted(dict(counts), Dictionary(tuple(classes), dict(enumerate(values))))

    def _sums(
        self, prefix: bytes, days: range, with_slices: bool, takes: Takes
    ) -> dict[str, SparseCounts]:
        sums, at = defaultdict[str, LazySum](tuple), len(_key(prefix, 0))
        for key, value in self._storage.scan(_key(prefix, days.start), _key(prefix, days.stop)):
            if value and key[at:].startswith(_COUNTS):
                model, stored = key[at + 1 : -1].decode(), SparseCounts.load(value)
                own = stored if with_slices else _unsliced(stored)
                if takes(model, len(own)):
                    sums[model] = plus(sums[model], own)
        return {model: total(own) for model, own in sums.items()}
