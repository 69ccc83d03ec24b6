"""Sliding windows of tallies, for each model version. They keep the rules of `core.windows`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import pairwise, zip_longest

import msgspec

from monitor.core.cells import bucket_start, count_by_bucket
from monitor.core.probabilities.tally import Pile, Tally, piled, total
from monitor.core.storage import Changes, Storage, prefix_end
from monitor.core.windows import PARTS, WindowsState

_Place = tuple[int, int, str]  # span, bucket, model
_encode = msgspec.msgpack.Encoder().encode
_decode_key = msgspec.msgpack.Decoder(tuple[int, int, str, int]).decode


class _Window:
    def __init__(self, epoch: int, current: int) -> None:
        self.epoch = epoch
        self.current = current
        self.buckets: dict[tuple[int, str], Pile] = {}
        self.totals: dict[str, Pile] = {}

    def add_to_total(self, model: str, tally: Tally) -> None:
        if pile := piled(self.totals.pop(model, ()), tally):
            self.totals[model] = pile


class TallyWindows:
    def __init__(self, frame: WindowsState, storage: Storage, prefix: bytes) -> None:
        """`frame` says which windows there are and where they end. Its owner moves it."""
        self._frame = frame
        self._storage = storage
        self._all_prefix, self._bucket_prefix = prefix + b"a", prefix + b"b"
        self._all: dict[str, Pile] = {}  # read from the store when first needed
        self._unsaved: dict[bytes, Tally | None] = {}
        self._windows = {
            span: _Window(epoch, frame.end * PARTS // span)
            for span, (epoch, _) in frame.starts.items()
        }
        for key, value in storage.scan(self._bucket_prefix, prefix_end(self._bucket_prefix)):
            span, bucket, model, _ = _decode_key(key[len(self._bucket_prefix) :])
            if (window := self._windows.get(span)) is None:
                self._unsaved[key] = None
                continue
            tally = Tally.load(value)
            window.buckets[bucket, model] = (*window.buckets.get((bucket, model), ()), tally)
            if bucket <= window.current:
                window.add_to_total(model, tally)

    def add(
        self, model: str, epoch: int, times: list[int], tally_of: Callable[[int, int], Tally]
    ) -> None:
        """`times` is sorted, and `tally_of(start, end)` is what that run of them adds."""
        runs: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
        cuts = {0, len(times)}
        for span, window in self._windows.items():
            if window.epoch <= epoch:
                start = bisect_left(times, bucket_start(window.current - PARTS, span, PARTS))
                cuts.add(start)
                for bucket, count in count_by_bucket(times, span, PARTS, start):
                    runs[span].append((bucket, start, start + count))
                    cuts.add(start := start + count)
        # Each event is tallied once, and windows whose buckets agree share the result.
        edges = sorted(cuts)
        known = {run: tally_of(*run) for run in pairwise(edges)}

        def between(start: int, end: int) -> Tally:
            if (start, end) not in known:
                inside = edges[bisect_left(edges, start) : bisect_left(edges, end) + 1]
                known[start, end] = total([known[run] for run in pairwise(inside)])
            return known[start, end]

        old = self.since_start(model)
        self._all[model] = piled(old, between(0, len(times)))
        self._note(lambda level: self._all_key(model) + bytes([level]), old, self._all[model])
        for span, buckets in runs.items():
            window = self._windows[span]
            for bucket, start, end in buckets:
                old = window.buckets.get((bucket, model), ())
                self._put((span, bucket, model), piled(old, between(start, end)))
            if due := [run for run in buckets if run[0] <= window.current]:
                window.add_to_total(model, between(due[0][1], due[-1][2]))

    def follow(self) -> None:
        """Catch up with the frame."""
        for span, window in self._windows.items():
            epoch, current = self._frame.starts[span][0], self._frame.end * PARTS // span
            if (epoch, current) == (window.epoch, window.current):
                continue
            for (bucket, model), pile in list(window.buckets.items()):
                has_left = epoch != window.epoch or bucket < current - PARTS
                was_in, is_in = bucket <= window.current, bucket <= current and not has_left
                if was_in != is_in:
                    window.add_to_total(model, total(pile) if is_in else -total(pile))
                if has_left:
                    self._put((span, bucket, model), ())
            window.epoch, window.current = epoch, current
            present = {model for _, model in window.buckets}
            window.totals = {m: pile for m, pile in window.totals.items() if m in present}

    def in_window(self, model: str, span: int) -> Pile:
        return self._windows[span].totals.get(model, ())

    def since_start(self, model: str) -> Pile:
        if model not in self._all:
            start = self._all_key(model)
            stored = self._storage.scan(start, prefix_end(start))
            self._all[model] = tuple(Tally.load(value) for _, value in stored)
        return self._all[model]

    def keep_in_memory(self, models: Collection[str]) -> None:
        """Call it only when all is saved."""
        self._all = {model: pile for model, pile in self._all.items() if model in models}

    def save(self, changes: Changes) -> None:
        for key, tally in self._unsaved.items():
            changes[key] = None if tally is None else tally.dump()
        self._unsaved.clear()

    def _all_key(self, model: str) -> bytes:
        return self._all_prefix + _encode(model)

    def _put(self, place: _Place, pile: Pile) -> None:
        buckets = self._windows[place[0]].buckets
        old = buckets.pop(place[1:], ())
        if pile:
            buckets[place[1:]] = pile
        self._note(lambda level: self._bucket_prefix + _encode((*place, level)), old, pile)

    def _note(self, key_of: Callable[[int], bytes], old: Pile, new: Pile) -> None:
        for level, (was, tally) in enumerate(zip_longest(old, new)):
            if tally is not was:
                self._unsaved[key_of(level)] = tally
