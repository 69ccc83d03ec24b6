"""Sorts events on disk, for a runner that goes through the files' period and stops on its way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.drift.scratch_task import ScratchTask
from monitor.engine.batch import Batch, decoder, encode
from monitor.engine.columns import Integers
from monitor.engine.events import STREAMS, Rejection, Stream
from monitor.engine.snapshot import Snapshot
from monitor.engine.storage import Step, Storage
from monitor.engine.timeline import Timeline

EVENT_BYTES_PER_READ = 1 << 20

_decode = decoder(Batch).decode


class Looks(NamedTuple):
    """When to stop. Each has a default that suits the files."""

    step_us: int | None = None
    start: int | None = None  # earlier events are read as a backlog


class TimeOrder:
    """Each event waits for the first stop that is not before its time."""

    def __init__(self, store: Storage, stops: Sequence[int], prefix: bytes = b"Q") -> None:
        self._store = store
        self._stops = np.array(stops, np.int64)
        self._queues = {stream: Timeline(store, prefix + stream.encode()) for stream in STREAMS}
        self._serial = 0

    def add(self, stream: Stream, batch: Batch) -> None:
        numbers = self._stops.searchsorted(batch.times)
        parts = defaultdict(Batch, batch.grouped(numbers))
        for number, fault in self._placed(batch.rejections, batch):
            parts[number].rejections.append(fault)
        for number, fault in self._placed(batch.invalid_scores, batch):
            parts[number].invalid_scores.append(fault)
        parts[0].passed_over = batch.passed_over
        step = Step(self._serial)
        for number, part in parts.items():
            self._queues[stream].put(number, encode(part), step)
        self._store.write(step.changes)
        self._serial = step.serial

    def up_to(self, time: int) -> Iterator[dict[Stream, Batch]]:
        """Those that are left until this stop, in pieces of a bounded size."""
        number, is_done = int(self._stops.searchsorted(time)), False
        while not is_done:
            piece, is_done = {}, True
            for stream, queue in self._queues.items():
                # Its deletions are not written: the queue only moves on, and the store is scratch.
                parts, is_all = queue.take(number, EVENT_BYTES_PER_READ if is_done else 0, {})
                piece[stream] = Batch.joined([_decode(own) for _, own in parts])
                is_done &= is_all
            if any(batch.rows_read or batch.passed_over for batch in piece.values()):
                yield piece

    def run(self, task: ScratchTask, time: int) -> Snapshot:
        """Takes the task to this stop."""
        for batches in self.up_to(time):
            task.read(batches, time)
        return task.advance(time)

    def _placed(self, faults: list[Rejection], batch: Batch) -> Iterator[tuple[int, Rejection]]:
        """A bad row has no time, so it gets one between those of the good rows around it."""
        times = np.zeros(len(faults), np.int64)
        if faults and batch.ids:
            places = _places(batch.partitions, batch.offsets)
            own, order = _places(*np.array([f[2:] for f in faults]).T), places.argsort()
            times = np.interp(own, places[order], batch.times[order]).astype(np.int64)
        return zip(self._stops.searchsorted(times).tolist(), faults, strict=True)


def _places(partitions: Integers, offsets: Integers) -> Integers:
    return (partitions << 32) + offsets
