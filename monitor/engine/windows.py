"""The window engine: slides, stores and sums each model version's counts, whatever they count.

- Buckets are a sixtieth of the window wide, epoch-aligned and left-closed.
- A window is the bucket that holds its end and the 60 before it. Later buckets wait their turn.
- Windows follow the clock both ways. A bucket is dropped only once the confirmed time has left it
  behind too, and a change to it then touches only `all`.
- A window never hears of what was counted before it existed, so a correction cannot take from it
  what it was never given. Epochs number the times that one was started.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from monitor.engine.columns import Integers, combinations, rows_by_value
from monitor.engine.events import CLOCK_SLACK_US, LONG_AGO
from monitor.engine.keys import packed
from monitor.engine.sparse_counts import LazySum, SparseCounts, plus, total
from monitor.engine.storage import Keyspace

ALL = "all"
PARTS = 60

# Each key ends in the position of its counts in their `LazySum`.
_ALL, _BUCKETS = b"a", b"b"  # + model, and + _PLACE
_PLACE = struct.Struct(">Iqq")  # model, span, bucket
_MAX_LEVELS = 32  # since each is under half the size of the one before


class Frame(Struct):
    """Which windows there are, and where they end."""

    epoch: int = 0
    clock: int = LONG_AGO
    end: int = LONG_AGO
    starts: dict[int, tuple[int, int]] = {}  # span: its epoch, and from when it has heard of all
    kept_end: int = LONG_AGO  # buckets are kept as if the windows ended here
    # For each time that `kept_end` went back: the epoch that began then, and where it had been.
    setbacks: list[tuple[int, int]] = []

    def reopen(self, spans_us: Iterable[int]) -> None:
        self.epoch += 1
        start = self.epoch, self.kept_end
        self.starts = {span: self.starts.get(span, start) for span in spans_us}

    def move(self, clock: int, confirmed: int, lag_us: int) -> None:
        """The windows end `lag_us` before the clock.

        They wait out a lag that has grown, and a clock that has stepped back only a little.
        """
        if clock < self.clock - CLOCK_SLACK_US:
            self.clock, self.end = clock, clock - lag_us
        self.clock, self.end = max(self.clock, clock), max(self.end, clock - lag_us)
        if self.end < self.kept_end:  # they now reach back to buckets that have been dropped
            self.epoch += 1
            self.setbacks.append((self.epoch, self.kept_end))
            self.starts = {
                span: (epoch, max(heard_from, min(self.kept_end - span, clock)))
                for span, (epoch, heard_from) in self.starts.items()
            }
            self.kept_end = LONG_AGO
        self.kept_end = max(self.kept_end, confirmed - lag_us)
        self.setbacks = [(epoch, end) for epoch, end in self.setbacks if end > self.kept_end]


def first_bucket(end: int, span_us: int) -> int:
    return end * PARTS // span_us - PARTS


class Additions(NamedTuple):
    """Cells to add. The first three columns are by thing counted, and the others by cell."""

    models: Integers
    times: Integers
    epochs: Integers
    things: Integers  # the position of the thing that the cell belongs to
    keys: Integers
    amounts: Integers


DayPart = tuple[int, int, SparseCounts]  # a model, a day, and some of its cells


class _Window:
    def __init__(self, frame: Frame, span_us: int) -> None:
        self._frame = frame
        self.span_us = span_us
        self.first, self.first_kept = self.wanted_firsts()
        self.buckets: dict[int, dict[int, LazySum]] = {}  # by model, then bucket
        self.totals: dict[int, LazySum] = {}  # by model

    def wanted_firsts(self) -> tuple[int, int]:
        """The oldest bucket that it should hold now, and the oldest that it should keep."""
        frame, span_us = self._frame, self.span_us
        return first_bucket(frame.end, span_us), first_bucket(frame.kept_end, span_us)

    @property
    def no_bucket(self) -> int:
        """It stands for all that have been dropped. No real time is before 1970."""
        return max(self.first_kept, 0) - 1

    def holds(self, bucket: int) -> bool:
        return self.first <= bucket <= self.first + PARTS

    def buckets_of(self, times: Integers, epochs: Integers) -> Integers:
        """For each thing its bucket, or `no_bucket`."""
        buckets = times.clip(-self.span_us) * PARTS // self.span_us  # LONG_AGO would overflow
        is_heard = epochs >= self._frame.starts[self.span_us][0]
        for epoch, end in self._frame.setbacks:
            is_heard &= (epochs >= epoch) | (buckets >= first_bucket(end, self.span_us))
        return np.where(is_heard, buckets.clip(self.no_bucket), self.no_bucket)

    def add_to_total(self, model: int, counts: SparseCounts) -> None:
        if counts:
            self.totals[model] = plus(self.totals.get(model, ()), counts)


class Windows:
    """The counts of one frame's windows. Only the buckets are always in memory."""

    def __init__(self, frame: Frame, space: Keyspace) -> None:
        """The frame's owner moves it, and then calls `follow`."""
        self._space = space
        self._all: dict[int, LazySum] = {}  # by model, read from the store when first needed
        self._unsaved: dict[bytes, SparseCounts | None] = {}
        self._changed: set[int] = set()  # models
        self._windows = {span: _Window(frame, span) for span in frame.starts}
        for key, value in space.scan(_BUCKETS):
            model, span, bucket = _PLACE.unpack_from(key)
            if (window := self._windows.get(span)) is None:
                space.put(_BUCKETS + key, None)  # it is no longer counted
                continue
            counts, buckets = SparseCounts.load(value), window.buckets.setdefault(model, {})
            buckets[bucket] = (*buckets.get(bucket, ()), counts)
            if window.holds(bucket):
                window.add_to_total(model, counts)

    def add(self, additions: Additions, days: Integers | None = None) -> list[DayPart]:
        """Given each thing's day, it returns what it has added, by model and day."""
        models, times, epochs, things, keys, amounts = additions
        windows = list(self._windows.values())
        columns = [models, *(window.buckets_of(times, epochs) for window in windows)]
        columns += [] if days is None else [days]
        # Things that go to the same buckets are counted together, once for all the windows.
        examples, groups = combinations(columns)
        places = np.array(columns)[:, examples].T.tolist()
        by_model: defaultdict[int, list[tuple[list[int], SparseCounts]]] = defaultdict(list)
        for group, cells in rows_by_value(groups[things]):
            model, *buckets = places[group]
            by_model[model].append(
                (buckets, SparseCounts.summing(keys.take(cells), amounts.take(cells)))
            )
        for model, parts in by_model.items():
            self._add_parts(model, windows, parts)
        if days is None:
            return []
        return [(m, place[-1], counts) for m, parts in by_model.items() for place, counts in parts]

    def add_to_all(self, model: int, counts: SparseCounts) -> None:
        self._set_all(model, plus(self.since_start(model), counts))

    def add_to_bucket(self, model: int, span_us: int, bucket: int, counts: SparseCounts) -> None:
        window = self._windows[span_us]
        self._add_counts(window, model, bucket, counts)
        if window.holds(bucket):
            window.add_to_total(model, counts)

    def take_from_all(
        self, model: int, choose: Callable[[SparseCounts], SparseCounts]
    ) -> SparseCounts:
        whole = total(self.since_start(model))
        if taken := choose(whole):
            self._set_all(model, plus((), total([whole, -taken])))
        return taken

    def take_out(
        self, choose: Callable[[SparseCounts], SparseCounts], into: "Windows | None" = None
    ) -> None:
        """Take the chosen cells out of every count, those of retired model versions too.

        They are added to `into`, which must have the same frame.
        """
        for model in {int.from_bytes(key[:-1]) for key, _ in self._space.scan(_ALL)}:
            if (taken := self.take_from_all(model, choose)) and into:
                into.add_to_all(model, taken)
        for span, window in self._windows.items():
            for model, buckets in list(window.buckets.items()):
                for bucket, counts in list(buckets.items()):
                    self.add_to_bucket(model, span, bucket, -(taken := choose(total(counts))))
                    if into:
                        into.add_to_bucket(model, span, bucket, taken)

    def follow(self) -> None:
        for window in self._windows.values():
            if (firsts := window.wanted_firsts()) != (window.first, window.first_kept):
                self._slide(window, *firsts)

    def in_window(self, model: int, span_us: int) -> LazySum:
        return self._windows[span_us].totals.get(model, ())

    def buckets(self, model: int, span_us: int) -> dict[int, LazySum]:
        return dict(self._windows[span_us].buckets.get(model, ()))

    def since_start(self, model: int) -> LazySum:
        if model not in self._all:
            key = _ALL + packed(model)
            stored = self._space.get_many([key + bytes([level]) for level in range(_MAX_LEVELS)])
            self._all[model] = tuple(map(SparseCounts.load, filter(None, stored)))
        return self._all[model]

    def take_changed(self) -> set[int]:
        """The models whose counts have changed or moved since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def save(self, in_use: Collection[int]) -> None:
        """Once the changes are written, `all` is in memory only for the models in use."""
        for key, vector in self._unsaved.items():
            self._space.put(key, None if vector is None else vector.dump())
        self._unsaved.clear()
        self._all = {model: counts for model, counts in self._all.items() if model in in_use}

    def _add_parts(
        self, model: int, windows: list[_Window], parts: list[tuple[list[int], SparseCounts]]
    ) -> None:
        known: dict[tuple[int, ...], SparseCounts] = {}  # windows whose buckets agree share the sum

        def summed(numbers: Iterable[int]) -> SparseCounts:
            if (chosen := tuple(numbers)) not in known:
                known[chosen] = total([parts[number][1] for number in chosen])
            return known[chosen]

        self.add_to_all(model, summed(range(len(parts))))
        for position, window in enumerate(windows):
            by_bucket, held = defaultdict(list), []
            for number, (buckets, _) in enumerate(parts):
                if (bucket := buckets[position]) != window.no_bucket:
                    by_bucket[bucket].append(number)
                    held += [number] * window.holds(bucket)
            for bucket, numbers in by_bucket.items():
                self._add_counts(window, model, bucket, summed(numbers))
            window.add_to_total(model, summed(held))

    def _slide(self, window: _Window, first: int, first_kept: int) -> None:
        self._changed.update(window.buckets)
        for model, buckets in list(window.buckets.items()):
            entering: list[SparseCounts] = []
            leaving: list[SparseCounts] = []
            for bucket, counts in list(buckets.items()):
                is_in = first <= bucket <= first + PARTS
                if is_in != window.holds(bucket):
                    (entering if is_in else leaving).extend(counts)
                if bucket < first_kept:
                    self._set_bucket(window, model, bucket, ())
            if model in window.buckets:
                window.add_to_total(model, total([*entering, *(-vector for vector in leaving)]))
        window.first, window.first_kept = first, first_kept
        window.totals = {m: counts for m, counts in window.totals.items() if m in window.buckets}

    def _add_counts(self, window: _Window, model: int, bucket: int, counts: SparseCounts) -> None:
        if counts:
            old = window.buckets.get(model, {}).get(bucket, ())
            self._set_bucket(window, model, bucket, plus(old, counts))

    def _set_bucket(self, window: _Window, model: int, bucket: int, counts: LazySum) -> None:
        buckets = window.buckets.setdefault(model, {})
        key = _BUCKETS + _PLACE.pack(model, window.span_us, bucket)
        self._note(key, buckets.pop(bucket, ()), counts)
        if counts:
            buckets[bucket] = counts
        elif not buckets:
            del window.buckets[model]

    def _set_all(self, model: int, counts: LazySum) -> None:
        self._note(_ALL + packed(model), self.since_start(model), counts)
        self._all[model] = counts
        self._changed.add(model)

    def _note(self, key: bytes, old: LazySum, new: LazySum) -> None:
        for level, (was, counts) in enumerate(zip_longest(old, new)):
            if counts is not was:
                self._unsaved[key + bytes([level])] = counts
