"""Runs files through the task runner, as if their events had been read from Kafka by the time `at`.

The files are decoded once into a spool on disk, because `at` and the times of undated events are
known only when both have been read. They are then counted a part at a time. Each part holds all
the events of its ids, so no case has to be stored, and memory does not grow with the files.
"""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from msgspec.structs import replace
from rich.console import Console
from rich.progress import Progress

from monitor.clock import wall_time
from monitor.config.load import config_path
from monitor.config.schema import Config, choose_task
from monitor.config.task import TaskConfig
from monitor.drift.scratch_task import PREFIX, FirstFaults, ScratchTask
from monitor.engine import keys
from monitor.engine.batch import Batch, decoder, encode, gathered, gathered_by_key
from monitor.engine.days import DayReader
from monitor.engine.events import LONG_AGO, SECOND, STREAMS, Stream
from monitor.engine.mistakes import KEPT, Mistakes, RecentMistakes, standing
from monitor.engine.storage import Step
from monitor.engine.windows import PARTS
from monitor.errors import UsageError
from monitor.findings.view import WHOLE_PERIOD, Archive, FilePeriod, Ids, TaskView
from monitor.onboarding.draft import unanswered
from monitor.sources.files.parts import Inputs, Parts, open_inputs
from monitor.sources.files.source import no_room
from monitor.sources.files.stream import SideReader
from monitor.store.rocks import RocksStore

PART_EVENTS = 100_000
# The files are split by their size as they are read. A part that turns out large is split again.
PART_BYTES = 4 << 20
MAX_FIRST_PARTS = 48
LEAST_SPOOLED_EVENTS = 2000  # at once, so that a file in many small parts is not as many batches

_PARTNER: dict[Stream, Stream] = {"predictions": "labels", "labels": "predictions"}

_decode = decoder(Batch).decode


class FileJob(NamedTuple):
    """One task's files, to be counted as of `at`."""

    name: str
    config: TaskConfig
    inputs: Inputs
    at: int | None = None  # without it, the time of the newest event
    shows_ids: bool = False
    config_file: Path | None = None  # which may hold questions that `init` has asked

    @classmethod
    def of(
        cls, config: Config, task: str | None, inputs: Inputs, at: int | None, path: Path | None
    ) -> "FileJob":
        """From a command's options."""
        name = choose_task(config, task)
        return cls(name, config.tasks[name], inputs, at, config.http.show_ids, config_path(path))


class Spool:
    """A list of batches in a scratch file, which several may share."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.rows = 0
        self._places: list[tuple[int, int]] = []  # where each begins, and its size

    def add(self, batch: Batch) -> None:
        try:
            start = self.file.seek(0, os.SEEK_END)
            self._places.append((start, self.file.write(encode(batch))))
            self.file.flush()
        except OSError as error:
            raise no_room(error) from None
        self.rows += batch.rows_read

    def __iter__(self) -> Iterator[Batch]:
        for start, size in self._places:
            self.file.seek(start)
            yield _decode(self.file.read(size))


Part = Mapping[Stream, Spool]


@dataclass
class DecodedSide:
    """One stream's file, once it is decoded."""

    source: Parts
    keys_seen: list[str]
    spools: list[Spool]  # one for each part
    oldest: int = -LONG_AGO  # of the events that have a time
    newest: int = LONG_AGO
    has_undated: bool = False

    def add(self, batch: Batch) -> None:
        is_dated = batch.times > LONG_AGO
        self.oldest = int(batch.times.min(initial=self.oldest, where=is_dated))
        self.newest = int(batch.times.max(initial=self.newest))
        self.has_undated |= not is_dated.all()
        for spool, own in zip(self.spools, batch.by_id(len(self.spools)), strict=True):
            spool.add(own)


class Replay:
    """The decoded files, and the scratch storage on which they are to be counted."""

    def __init__(
        self,
        job: FileJob,
        sides: dict[Stream, DecodedSide],
        store: RocksStore,
        scratch: Path,
        progress: Progress,
    ) -> None:
        self.job = job
        self.name = job.name
        self.config = job.config
        self.progress = progress
        self.sides = sides
        self.store = store
        self.scratch = scratch  # a directory
        newest = max(side.newest for side in sides.values())
        self.is_dated = newest > LONG_AGO  # whether any event has a time
        self.at = job.at if job.at is not None else newest if self.is_dated else wall_time()
        self.ignored: dict[str, int] = dict.fromkeys(STREAMS, 0)  # events later than `at`
        self.unsettled = 0  # predictions that are still too young to count at `at`
        self.faults = FirstFaults()
        self.rules = replace(job.config.rules(), grace_us=0, retires=False)

    def run(
        self, write: Callable[[Mistakes], None] | None = None, *, detects: bool = True
    ) -> TaskView:
        """Count the files, once. `write` gets every mistake."""
        found: list[Mistakes] = []
        revisable: list[Mistakes] = []  # of stored cases, which a later batch may correct
        recent = RecentMistakes(self.store, PREFIX, KEPT) if self.job.shows_ids else None

        def note(mistakes: Mistakes, step: Step) -> None:
            if write:
                found.append(mistakes)
            if recent:
                recent.add(mistakes, step)

        rules = replace(self.rules, awaits_more=False)
        if period := self.period():
            spans_us = rules.windows_us | {WHOLE_PERIOD: PARTS * period.bucket_us}
            rules = replace(rules, windows_us=spans_us)
        on_mistakes = note if write or recent else None
        task = ScratchTask(rules, self.store, self.faults, on_mistakes, detects=detects)
        for part in self.parts("Joining"):
            if sum(spool.rows for spool in part.values()) <= 2 * PART_EVENTS:
                whole = {s: Batch.joined(list(self.batches(part, s))) for s in STREAMS}
                task.read_whole_cases(whole, self.at)
                if write and found:
                    write(standing(found))
            else:  # a few ids have so many events that the store must hold them
                for stream in STREAMS:
                    for batch in self.batches(part, stream):
                        task.read({stream: batch}, self.at)
                revisable += found
            found.clear()
        snapshot = task.advance(self.at)
        snapshot = replace(
            snapshot, windows=[w for w in snapshot.windows if w.name != WHOLE_PERIOD]
        )
        if write and (rest := revisable + found):
            write(standing(rest))
        ids = Ids(lambda: recent.parts, lambda _: None) if recent else None  # no case is stored
        days = Archive(lambda: DayReader(rules, self.store, [PREFIX + keys.DAYS]))
        given = self.name, self.config, snapshot, self.at
        return TaskView(*given, ids=ids, period=period, archive=days)

    def period(self) -> FilePeriod | None:
        start = min(side.oldest for side in self.sides.values())
        end = min(self.at, max(side.newest for side in self.sides.values()))
        if start > end:
            return None
        least_us = (self.at - start) // PARTS + 1
        unit_us = SECOND * max(s for s in (1, 60, 3600, 86_400) if s == 1 or s * SECOND < least_us)
        return FilePeriod(start, end, least_us + -least_us % unit_us)

    def parts(self, title: str) -> Iterator[Part]:
        firsts = list(zip(*(side.spools for side in self.sides.values()), strict=True))
        for number, spools in enumerate(self.progress.track(firsts, description=title)):
            count = sum(spool.rows for spool in spools) // PART_EVENTS
            split = [_split(spool, count, number, len(firsts)) for spool in spools]
            yield from (dict(zip(self.sides, own, strict=True)) for own in zip(*split, strict=True))

    def _borrows_times(self, stream: Stream) -> bool:
        return self.sides[stream].has_undated and self.sides[_PARTNER[stream]].newest > LONG_AGO

    def dated(self, part: Part, stream: Stream) -> Iterator[Batch]:
        """All the events. One that has no time has been given its partner's."""
        lent = _times_by_id(part, _PARTNER[stream]) if self._borrows_times(stream) else {}
        for batch in part[stream]:
            times = batch.times
            if lent:
                borrowed = np.array([lent.get(id_, LONG_AGO) for id_ in batch.ids], np.int64)
                times = np.where(times == LONG_AGO, borrowed, times)
            yield replace(batch, times=times)

    def batches(self, part: Part, stream: Stream) -> Iterator[Batch]:
        """Those up to `at`."""
        for batch in self.dated(part, stream):
            # All is read before its time passes, so no grace is needed.
            times, batch = batch.times, replace(batch, read_times=np.full(len(batch), LONG_AGO))
            self.ignored[stream] += int((times > self.at).sum())
            if stream == "predictions":
                settled_until = self.at - self.rules.settle_us
                self.unsettled += int(((times > settled_until) & (times <= self.at)).sum())
            yield batch.where(times <= self.at)


def _split(spool: Spool, count: int, number: int, of: int) -> list[Spool]:
    """Into `count` parts, given that it is itself part `number` of so many."""
    if count < 2:
        return [spool]
    parts = [Spool(spool.file) for _ in range(count)]
    for batch in gathered(spool, PART_EVENTS):
        for part, own in zip(parts, batch.by_id(count * of)[number::of], strict=True):
            part.add(own)
    return parts


def _times_by_id(part: Part, stream: Stream) -> dict[bytes, int]:
    """Each id's time: of its last prediction, or of its earliest label."""
    choose, times = max if stream == "predictions" else min, dict[bytes, int]()
    for batch in part[stream]:
        for id_, time in zip(batch.ids, batch.times.tolist(), strict=True):
            if time > LONG_AGO:
                times[id_] = choose(time, times.get(id_, time))
    return times


@contextlib.contextmanager
def _naming_open_questions(job: FileJob) -> Iterator[None]:
    """A TO DO is the likeliest cause of a refusal."""
    try:
        yield
    except UsageError as error:
        questions = (each.in_full for each in unanswered(job.config_file, job.name))
        if not (untold := [text for text in questions if text not in str(error)]):
            raise
        raise UsageError("\n".join([*untold, str(error)])) from None


@contextlib.contextmanager
def open_replay(job: FileJob, *, shows_progress: bool = True) -> Iterator[Replay]:
    """Progress shows on standard error, if that is a terminal."""
    errors = Console(stderr=True)
    shows = shows_progress and errors.is_terminal
    progress = Progress(console=errors, transient=True, disable=not shows, auto_refresh=shows)
    with contextlib.ExitStack() as stack:
        if shows:
            stack.enter_context(progress)
        stack.enter_context(_naming_open_questions(job))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="monitor-")))
        spool_file = stack.enter_context(open(scratch / "spool", "w+b"))
        files = stack.enter_context(open_inputs(job.inputs))
        # Both headers are checked before the long work begins.
        first, second = (SideReader(files, job.config, stream) for stream in STREAMS)
        size = sum(source.size for parts in set(files.values()) for source in parts.sources)
        count = min(1 + size // PART_BYTES, MAX_FIRST_PARTS)
        sides = {
            s: DecodedSide(files[s], [], [Spool(spool_file) for _ in range(count)]) for s in STREAMS
        }
        bar, now = progress.add_task("Reading predictions and labels", total=size), wall_time()
        if first.parts is second.parts:
            batches = first.batches(now, others=[second])
        else:
            batches = itertools.chain(first.batches(now), second.batches(now))
        for stream, batch in gathered_by_key(batches, LEAST_SPOOLED_EVENTS):
            sides[stream].add(batch)
            progress.update(bar, completed=first.bytes_read + second.bytes_read)
        for side, reader in zip(sides.values(), (first, second), strict=True):
            side.keys_seen = reader.keys_seen
        store = stack.enter_context(RocksStore(scratch / "state"))
        yield Replay(job, sides, store, scratch, progress)
