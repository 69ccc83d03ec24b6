"""Runs files through the core, as if their events had been read from Kafka by the time `at`.

The files are decoded once into a spool on disk, because `at` and the times of undated events are
known only when both have been read. Memory does not grow with their size.
"""

import contextlib
import itertools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace
from rich.progress import Progress

from monitor.clock import wall_time
from monitor.config.schema import TaskConfig
from monitor.core.engine import Engine
from monitor.core.events import LONG_AGO, STREAMS, Batch, Rejection, Stream
from monitor.decode.formats import open_decoder
from monitor.decode.records import BATCH_RECORDS, Record, Row
from monitor.publish.view import TaskView
from monitor.sources.files.source import Source, no_room, open_source
from monitor.sources.files.stream import FileStream
from monitor.store.rocks import RocksStore

BATCH_BYTES = 16 << 20
CELL_BYTES = 100  # about what Python takes for a short cell of a row

_PARTNER: dict[Stream, Stream] = {"predictions": "labels", "labels": "predictions"}


@dataclass(frozen=True)
class Inputs:
    paths: Mapping[Stream, Path]
    encoding: str | None = None
    date_style: str | None = None

    @property
    def is_one_file(self) -> bool:
        with contextlib.suppress(OSError):
            return os.path.samefile(*self.paths.values())
        return len(set(self.paths.values())) == 1


@dataclass
class Spool:
    """One stream's decoded batches. Only this process writes or reads the file."""

    source: Source
    keys_seen: list[str]
    file: IO[bytes]
    batches: int = 0
    oldest: int = -LONG_AGO  # of the events that have a time
    newest: int = LONG_AGO
    has_undated: bool = False

    def add(self, batch: Batch[Any]) -> None:
        times = [event.time for event in batch.events if event.time > LONG_AGO]
        self.oldest, self.newest = min([self.oldest, *times]), max([self.newest, *times])
        self.has_undated |= len(times) < len(batch.events)
        try:
            pickle.dump(batch, self.file)
            self.file.flush()
        except OSError as error:
            raise no_room(error) from None
        self.batches += 1

    def __iter__(self) -> Iterator[Batch[Any]]:
        self.file.seek(0)
        return (pickle.load(self.file) for _ in range(self.batches))


class Replay:
    def __init__(
        self,
        name: str,
        config: TaskConfig,
        spools: dict[Stream, Spool],
        store: RocksStore,
        at: int | None,
        *,
        forgets: bool,
    ) -> None:
        self.name = name
        self.config = config
        self.spools = spools
        self.store = store
        newest = max(spool.newest for spool in spools.values())
        self.is_dated = newest > LONG_AGO  # whether any event has a time
        self.at = at if at is not None else newest if self.is_dated else wall_time()
        self.ignored: dict[str, int] = dict.fromkeys(STREAMS, 0)  # events later than `at`
        self.first_rejections: dict[tuple[Stream, str], Rejection] = {}  # by stream and reason
        self.first_invalid_scores: dict[str, Rejection] = {}  # by reason
        self._engine = Engine(replace(config.rules(), grace_us=0, forgets=forgets), store, b"T")

    def run(self, progress: Progress) -> TaskView:
        for stream, batch in self.batches(progress, "Joining"):
            self.read(stream, batch, self.at)
        return self.advance(self.at)

    def batches(self, progress: Progress, title: str) -> Iterator[tuple[Stream, Batch[Any]]]:
        """The events up to `at`. One that has no time has been given its partner's."""
        bar = progress.add_task(title, total=sum(s.batches for s in self.spools.values()) + 1)
        for stream, spool in self.spools.items():
            borrows = spool.has_undated and self.spools[_PARTNER[stream]].newest > LONG_AGO
            if borrows:
                self._index_times(_PARTNER[stream])
            for batch in spool:
                if borrows:
                    self._borrow_times(batch, _PARTNER[stream])
                self._drop_later(batch, stream)
                yield stream, batch
                progress.advance(bar)

    def read(self, stream: Stream, batch: Batch[Any], now: int) -> None:
        if stream == "predictions":
            self._engine.read(batch, Batch(), now)
        else:
            self._engine.read(Batch(), batch, now)
        for rejection in batch.rejections:
            self.first_rejections.setdefault((stream, rejection.reason), rejection)
        for invalid in batch.invalid_scores:
            self.first_invalid_scores.setdefault(invalid.reason, invalid)

    def advance(self, time: int) -> TaskView:
        while not self._engine.advance(time, time):
            pass
        return TaskView(self.name, self.config, self._engine.snapshot(), time)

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
        _keep(batch, is_kept)
        for event in batch.events:
            event.read_time = LONG_AGO  # all is read before its time passes: no grace is needed


def _time_keys(batch: Batch[Any], stream: Stream) -> list[bytes]:
    return [f"{stream}:{id_}".encode() for id_ in batch.ids]


def _keep(batch: Batch[Any], is_kept: list[bool]) -> None:
    batch.ids = list(itertools.compress(batch.ids, is_kept))
    batch.events = list(itertools.compress(batch.events, is_kept))


@contextlib.contextmanager
def open_replay(
    name: str,
    config: TaskConfig,
    inputs: Inputs,
    at: int | None,
    progress: Progress,
    *,
    forgets: bool = True,
) -> Iterator[Replay]:
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="monitor-")))
        is_one_file = inputs.is_one_file
        # If labels have a `where` of their own, the file is a copy of a shared topic.
        holds_both = is_one_file and config.labels.where in ({}, config.predictions.where)
        spools: dict[Stream, Spool] = {}
        files = {}
        for stream in STREAMS:  # both headers are checked before the long work begins
            if not spools or not is_one_file:
                source = stack.enter_context(open_source(inputs.paths[stream], inputs.encoding))
            file = FileStream(source, config, stream, inputs.date_style, holds_both=holds_both)
            spool_file = stack.enter_context(open(scratch / stream, "w+b"))
            files[stream], spools[stream] = file, Spool(source, file.keys_seen, spool_file)
        for stream, spool in spools.items():
            for batch in _decode(files[stream], stream, spool.source, progress):
                if holds_both and stream == "labels":
                    _drop_unlabelled(batch)
                spool.add(batch)
        store = stack.enter_context(RocksStore(scratch / "state"))
        yield Replay(name, config, spools, store, at, forgets=forgets)


def _decode(
    file: FileStream, stream: Stream, source: Source, progress: Progress
) -> Iterator[Batch[Any]]:
    decoder = open_decoder(file.task, stream)
    bar = progress.add_task(f"Reading {stream}", total=source.path.stat().st_size)
    now = wall_time()
    for chunk in _chunks(file):
        yield decoder.decode(chunk, now)
        progress.update(bar, completed=source.position)


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk, size = [], 0
    for record in records:
        chunk.append(record)
        if isinstance(value := record.value, bytes):
            size += len(value)
        elif isinstance(value, Row):
            size += CELL_BYTES * len(value) + sum(map(len, value.values()))
        if len(chunk) == BATCH_RECORDS or size > BATCH_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _drop_unlabelled(batch: Batch[Any]) -> None:
    """Beside its prediction, an empty label is neither bad nor a withdrawal: it has yet to come."""
    batch.rejections = [r for r in batch.rejections if r.reason != "no_class"]
    _keep(batch, [label.truth is not None for label in batch.events])
