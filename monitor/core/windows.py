"""Sliding windows of integer counts.

- Buckets are a sixtieth of the window wide, epoch-aligned and left-closed.
- A window is the bucket that holds its end and the 60 before it. Later buckets wait their turn.
- A change to a bucket that has left touches only `all`.
- A window or slice never hears of what was counted before it existed, so a correction cannot take
  from it what it was never given. Epochs number the times that one was started.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping

import msgspec
from msgspec import Struct

from monitor.core.cells import SLICE, Cell, Counts, Movements, bucket_start, count_by_bucket
from monitor.core.events import LONG_AGO, SECOND, SEPARATOR
from monitor.core.rules import Rules
from monitor.core.storage import Changes, Storage, prefix_end

ALL = "all"
PARTS = 60
# A clock that steps back further than this restarts the windows. Less is waited out.
MAX_STEP_BACK_US = 60 * SECOND

_encode = msgspec.msgpack.Encoder().encode
_decode_key = msgspec.msgpack.Decoder(tuple[int, int, Cell]).decode
_decode_count = msgspec.msgpack.Decoder(int).decode


class WindowsState(Struct):
    """What the windows store beside their counts."""

    epoch: int = 0
    end: int = LONG_AGO
    starts: dict[int, tuple[int, int]] = {}  # span: the epoch and the end when it was started
    slice_epochs: dict[str, int] = {}

    def reopen(self, spans: Iterable[int]) -> None:
        self.epoch += 1
        self.starts = {span: self.starts.get(span, (self.epoch, self.end)) for span in spans}

    def move(self, end: int) -> None:
        if end < self.end - MAX_STEP_BACK_US:
            # The buckets that `end` needs have been dropped, so begin again, visibly incomplete.
            self.epoch += 1
            self.starts = dict.fromkeys(self.starts, (self.epoch, end))
            self.end = end
        self.end = max(self.end, end)


class WindowCounts(Struct, frozen=True):
    """One window at one instant. Nothing in it is changed afterwards."""

    name: str
    complete: bool
    total: Mapping[Cell, int]
    buckets: list[Mapping[Cell, int]]  # oldest first; none for `all`


class _Buckets:
    """Counts by bucket, copied on write once a snapshot has seen them."""

    def __init__(self) -> None:
        self.counts: dict[int, Counts] = {}
        self.dirty: set[tuple[int, Cell]] = set()
        self._unshared: set[int] = set()

    def writable(self, bucket: int) -> Counts:
        if bucket not in self._unshared:
            self.counts[bucket] = dict(self.counts.get(bucket, ()))
            self._unshared.add(bucket)
        return self.counts[bucket]

    def add(self, bucket: int, cell: Cell, amount: int) -> None:
        _add(self.writable(bucket), cell, amount)
        self.dirty.add((bucket, cell))

    def pop(self, bucket: int) -> Counts:
        counts = self.counts.pop(bucket)
        self._unshared.discard(bucket)
        self.dirty.update((bucket, cell) for cell in counts)
        return counts

    def share(self, buckets: Iterable[int]) -> list[Mapping[Cell, int]]:
        self._unshared.clear()
        return [self.counts.get(bucket, {}) for bucket in buckets]


class _Window:
    def __init__(self, span_us: int, epoch: int, end: int) -> None:
        self.span_us = span_us
        self.epoch = epoch
        self.buckets = _Buckets()
        self.total: Counts = {}
        self.current = end * PARTS // span_us

    @property
    def start(self) -> int:
        return bucket_start(self.current - PARTS, self.span_us, PARTS)

    def add(self, cell: Cell, times: list[int], sign: int) -> None:
        first = bisect_left(times, self.start)
        for bucket, count in count_by_bucket(times, self.span_us, PARTS, first):
            self.buckets.add(bucket, cell, sign * count)
            if bucket <= self.current:
                _add(self.total, cell, sign * count)

    def restart(self, epoch: int) -> None:
        for bucket in list(self.buckets.counts):
            self.buckets.pop(bucket)
        self.total.clear()
        self.epoch = epoch

    def slide(self, end: int) -> None:
        previous, self.current = self.current, end * PARTS // self.span_us
        if self.current == previous:
            return
        for bucket, counts in list(self.buckets.counts.items()):
            has_left = bucket < self.current - PARTS
            was_in, is_in = bucket <= previous, bucket <= self.current and not has_left
            if was_in != is_in:
                for cell, count in counts.items():
                    _add(self.total, cell, count if is_in else -count)
            if has_left:
                self.buckets.pop(bucket)


class Windows:
    def __init__(
        self, rules: Rules, state: WindowsState, storage: Storage, prefix: bytes, changes: Changes
    ) -> None:
        self._spans = rules.windows_us
        self._state = state
        self._prefix = prefix
        state.reopen(self._spans.values())
        state.slice_epochs = {
            path: state.slice_epochs.get(path, state.epoch) for path in rules.slice_paths
        }
        self._all = _Buckets()  # one bucket, stored under span 0
        self._windows = {
            span: _Window(span, epoch, state.end) for span, (epoch, _) in state.starts.items()
        }
        self._load(storage, changes)

    @property
    def epoch(self) -> int:
        return self._state.epoch

    def apply(self, movements: Movements, sign: int) -> None:
        for epoch, cell, times in movements.by_cell():
            if self._is_counted(cell, epoch):
                self._all.add(0, cell, sign * len(times))
                for window in self._windows.values():
                    if window.epoch <= epoch:
                        window.add(cell, times, sign)

    def slide(self, end: int) -> None:
        self._state.move(end)
        for span, window in self._windows.items():
            if (epoch := self._state.starts[span][0]) != window.epoch:
                window.restart(epoch)
            window.slide(self._state.end)

    def save(self, changes: Changes) -> None:
        stores = {span: window.buckets for span, window in self._windows.items()}
        for span, buckets in {0: self._all, **stores}.items():
            for bucket, cell in buckets.dirty:
                count = buckets.counts.get(bucket, {}).get(cell)
                key = self._prefix + _encode((span, bucket, cell))
                changes[key] = _encode(count) if count else None
            buckets.dirty.clear()

    def snapshot(self, read_from: int | None) -> list[WindowCounts]:
        """`read_from` is the time from which on every event has been read, if there is one."""
        views = []
        for name, span in self._spans.items():
            window = self._windows[span]
            _, started = self._state.starts[span]
            complete = read_from is not None and max(started, read_from) <= self._state.end - span
            buckets = window.buckets.share(range(window.current - PARTS, window.current + 1))
            views.append(WindowCounts(name, complete, dict(window.total), buckets))
        return [*views, WindowCounts(ALL, True, self._all.share([0])[0], [])]

    def _is_counted(self, cell: Cell, epoch: int) -> bool:
        if cell[0] != SLICE:
            return True
        path = cell[4].partition(SEPARATOR)[0]
        return self._state.slice_epochs.get(path, epoch + 1) <= epoch

    def _load(self, storage: Storage, changes: Changes) -> None:
        for key, value in storage.scan(self._prefix, prefix_end(self._prefix)):
            span, bucket, cell = _decode_key(key[len(self._prefix) :])
            window = self._windows.get(span)
            if (span and window is None) or not self._is_counted(cell, self.epoch):
                changes[key] = None  # of a window or slice that is no longer configured
                continue
            count = _decode_count(value)
            (window.buckets if window else self._all).writable(bucket)[cell] = count
            if window and bucket <= window.current:
                _add(window.total, cell, count)


def _add(counts: Counts, cell: Cell, amount: int) -> None:
    if count := counts.get(cell, 0) + amount:
        counts[cell] = count
    else:
        del counts[cell]
