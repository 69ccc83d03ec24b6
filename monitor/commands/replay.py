"""Runs files through the core, as if their events had been read from Kafka by the time `at`.

The files are decoded once into a spool on disk, because `at` and the times of undated events are
known only when both have been read. Memory does not grow with their size.
"""

import contextlib
import itertools
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace
from rich.progress import Progress

from monitor.clock import wall_time
from monitor.config.schema import TaskConfig
from monitor.core.engine import Engine
from monitor.core.events import LONG_AGO, STREAMS, Batch, Rejection, Stream
from monitor.decode.formats import open_decoder
from monitor.decode.records import BATCH_RECORDS
from monitor.errors import MonitorError, UsageError
from monitor.publish.view import TaskView
from monitor.sources.files import read_records
from monitor.store.rocks import RocksStore

_PARTNER: dict[Stream, Stream] = {"predictions": "labels", "labels": "predictions"}


@dataclass
class Replay:
    view: TaskView
    is_dated: bool  # whether any event has a time
    ignored: dict[str, int]  # events later than `at`, by stream
    first_rejections: dict[tuple[Stream, str], Rejection]  # by stream and reason
    first_invalid_scores: dict[str, Rejection]  # by reason


@dataclass
class _Spool:
    """One stream's decoded batches. Only this process writes or reads the file."""

    file: IO[bytes]
    batches: int = 0
    newest: int = LONG_AGO
    has_undated: bool = False

    def add(self, batch: Batch[Any]) -> None:
        times = [event.time for event in batch.events]
        self.newest = max([self.newest, *times])
        self.has_undated |= LONG_AGO in times
        pickle.dump(batch, self.file)
        self.batches += 1

    def __iter__(self) -> Iterator[Batch[Any]]:
        self.file.seek(0)
        return (pickle.load(self.file) for _ in range(self.batches))


@dataclass
class _Replayer:
    config: TaskConfig
    store: RocksStore
    spools: dict[Stream, _Spool]
    at: int
    ignored: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STREAMS, 0))
    first_rejections: dict[tuple[Stream, str], Rejection] = field(default_factory=dict)
    first_invalid_scores: dict[str, Rejection] = field(default_factory=dict)

    def count(self, progress: Progress) -> Engine:
        engine = Engine(replace(self.config.rules(), grace_us=0), self.store, b"T")
        bar = progress.add_task("Joining", total=sum(s.batches for s in self.spools.values()) + 1)
        for stream, spool in self.spools.items():
            borrows = spool.has_undated and self.spools[_PARTNER[stream]].newest > LONG_AGO
            if borrows:
                self._index_times(_PARTNER[stream])
            for batch in spool:
                if borrows:
                    self._borrow_times(batch, _PARTNER[stream])
                self._drop_later(batch, stream)
                if stream == "predictions":
                    engine.read(batch, Batch(), self.at)
                else:
                    engine.read(Batch(), batch, self.at)
                for rejection in batch.rejections:
                    self.first_rejections.setdefault((stream, rejection.reason), rejection)
                for invalid in batch.invalid_scores:
                    self.first_invalid_scores.setdefault(invalid.reason, invalid)
                progress.advance(bar)
        while not engine.advance(self.at, self.at):
            pass
        return engine

    def _index_times(self, stream: Stream) -> None:
        """Store each id's time: of its last prediction, or of its earliest label."""
        choose = max if stream == "predictions" else min
        for batch in self.spools[stream]:
            keys = _time_keys(batch, stream)
            stored = zip(keys, self.store.get_many(keys), strict=True)
            times = {key: int(value) for key, value in stored if value}
            for key, event in zip(keys, batch.events, strict=True):
                if event.time > LONG_AGO:
                    times[key] = choose(event.time, times.get(key, event.time))
            self.store.write({key: b"%d" % time for key, time in times.items()})

    def _borrow_times(self, batch: Batch[Any], partner: Stream) -> None:
        times = self.store.get_many(_time_keys(batch, partner))
        for event, time in zip(batch.events, times, strict=True):
            if event.time == LONG_AGO and time:
                event.time = int(time)

    def _drop_later(self, batch: Batch[Any], stream: Stream) -> None:
        is_kept = [event.time <= self.at for event in batch.events]
        self.ignored[stream] += is_kept.count(False)
        batch.ids = list(itertools.compress(batch.ids, is_kept))
        batch.events = list(itertools.compress(batch.events, is_kept))
        for event in batch.events:
            event.read_time = LONG_AGO  # all is read before any time passes: no grace is needed


def _time_keys(batch: Batch[Any], stream: Stream) -> list[bytes]:
    return [f"{stream}:{id_}".encode() for id_ in batch.ids]


def replay(
    name: str, config: TaskConfig, paths: Mapping[Stream, Path], at: int | None, progress: Progress
) -> Replay:
    now = wall_time()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="monitor-")))
        spools = {s: _Spool(stack.enter_context(open(scratch / s, "w+b"))) for s in STREAMS}
        for stream, spool in spools.items():
            for batch in _decode(config, stream, paths[stream], now, progress):
                try:
                    spool.add(batch)
                except OSError as error:
                    raise MonitorError(
                        f"Cannot write to {scratch}: {error.strerror}. Point TMPDIR at a "
                        "directory with about as much room as the files take."
                    ) from None
        newest = max(spool.newest for spool in spools.values())
        if at is None:
            at = newest if newest > LONG_AGO else now
        replayer = _Replayer(config, stack.enter_context(RocksStore(scratch / "state")), spools, at)
        view = TaskView(name, config, replayer.count(progress).snapshot(), at)
        return Replay(
            view,
            newest > LONG_AGO,
            replayer.ignored,
            replayer.first_rejections,
            replayer.first_invalid_scores,
        )


def _decode(
    config: TaskConfig, stream: Stream, path: Path, now: int, progress: Progress
) -> Iterator[Batch[Any]]:
    decoder = open_decoder(config, stream)
    try:
        with open(path, "rb") as file:
            size = path.stat().st_size
            bar = progress.add_task(f"Reading {stream}", total=size or None)
            records = read_records(file, str(path))
            while chunk := list(itertools.islice(records, BATCH_RECORDS)):
                yield decoder.decode(chunk, now)
                if size:
                    progress.update(bar, completed=size if file.closed else file.tell())
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Check the path after --{stream}."
        ) from None
