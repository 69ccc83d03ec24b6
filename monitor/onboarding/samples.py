"""Pages of records from a topic or a file, and their events as they were sent.

Nothing is committed, created or stored.
"""

import contextlib
import math
import sys
import time
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from dataclasses import replace as replace_field
from functools import cached_property
from itertools import chain, groupby, islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from monitor.clock import wall_time
from monitor.config.schema import Config
from monitor.config.streams import LabelsConfig, PredictionsConfig, key_in
from monitor.config.task import TaskConfig
from monitor.decode.columns import Faults, pick
from monitor.decode.formats import open_decoder, open_reader
from monitor.decode.outputs import OutputReader
from monitor.decode.records import Record
from monitor.decode.rows import Rows, is_among
from monitor.engine.batch import Batch, gathered
from monitor.engine.columns import Integers
from monitor.engine.events import INVALID, Stream
from monitor.findings.finding import Finding
from monitor.onboarding import shapes
from monitor.onboarding.advice import warning
from monitor.onboarding.fields import text_of, writable
from monitor.onboarding.shapes import Fields, Page
from monitor.sources.files.columns import column_name
from monitor.sources.files.forms import file_records
from monitor.sources.files.parts import Inputs, Parts, open_inputs
from monitor.sources.files.stream import SideReader
from monitor.sources.kafka.connect import outage_as_error
from monitor.sources.kafka.pages import newest_pages
from monitor.sources.registry.stage import RegistryStage
from monitor.syntax.paths import EventPath
from monitor.syntax.text import NO_VALUE, as_text

Places = Mapping[Stream, str] | Inputs  # topics or files
OpenSource = str | Parts  # even a pipe can then be read again
Part = TypeVar("Part")


@dataclass(frozen=True)
class Effort:
    records: int  # in the first page
    search_s: float  # how long to go on through further pages
    file_s: float = math.inf  # the same for a survey of files


class Decoded(NamedTuple):
    batch: Batch
    records: list[Record]  # that it was read from


def opened(places: Places) -> contextlib.AbstractContextManager[Mapping[Stream, OpenSource]]:
    return open_inputs(places) if isinstance(places, Inputs) else contextlib.nullcontext(places)


def assumptions(sources: Iterable[OpenSource]) -> Iterator[Finding]:
    """About the values in files that have been read. A sample says more about the columns."""
    for parts in dict.fromkeys(own for own in sources if isinstance(own, Parts)):
        notes = (note for note in parts.notes.values() if note.on_values)
        yield from (warning("file_assumption", str(note)) for note in notes)


def describe(source: OpenSource) -> str:
    return source.name if isinstance(source, Parts) else f"topic {source}"


def sample(
    config: Config, source: OpenSource, size: int, stream: Stream, task: TaskConfig | None = None
) -> Generator[list[Record], None, None]:
    """All of the source, a page at a time: a topic from its end, and a file from its start.

    With a task, a topic's keys are decoded only where that task reads them.
    """
    if isinstance(source, Parts):
        records = chain.from_iterable(map(file_records, source.sources))
        while page := list(islice(records, size)):
            yield page
        return
    registry = config.schema_registry
    stage = registry and RegistryStage(registry, task or TaskConfig(), all_keys=task is None)
    with outage_as_error(config.kafka):
        for page in newest_pages(config.kafka, source, size):
            yield stage.decode(page, stream, source) if stage else page


def decoded(
    config: Config,
    sources: Mapping[Stream, OpenSource],
    size: int,
    stream: Stream,
    task: TaskConfig,
) -> Generator[Decoded, None, None]:
    """The same pages, as the task reads them."""
    source = sources[stream]
    if isinstance(source, Parts):
        files = {name: each for name, each in sources.items() if isinstance(each, Parts)}
        batches = (batch for _, batch in SideReader(files, task, stream).batches(wall_time(), size))
        # The file is read a second time, for the fields that the task does not name.
        columns = list(map(column_name, task.paths(stream)))
        records = (record for part in source.sources for record in file_records(part, columns))
        # A page of a small part, or the end of a large one, is too little to judge by.
        yield from (Decoded(own, _records_of(own, records)) for own in gathered(batches, size // 2))
        return
    decoder = open_decoder(task, stream)
    with contextlib.closing(sample(config, source, size, stream, task)) as pages:
        for page in pages:
            yield Decoded(decoder.decode(page, wall_time()), page)


def _records_of(batch: Batch, records: Iterator[Record]) -> list[Record]:
    places = set(zip(batch.partitions.tolist(), batch.offsets.tolist(), strict=True))
    places |= {(each.partition, each.offset) for each in batch.rejections}
    found, last = [], max(places, default=(0, 0))
    for record in records if places else ():
        if (place := (record.partition, record.offset)) in places:
            found.append(record)
        if place >= last:
            break
    return found


class Search(Generic[Part]):
    """The pages of a source, until they or the time run out. The first is always read."""

    def __init__(self, pages: Generator[Part, None, None], effort: Effort) -> None:
        self._pages = pages
        self._search_s = effort.search_s
        self.is_whole = False

    def __iter__(self) -> Iterator[Part]:
        deadline = None
        with contextlib.closing(self._pages):
            for page in self._pages:
                if deadline is None:
                    deadline = time.monotonic() + self._search_s
                elif time.monotonic() >= deadline:
                    return
                yield page
        self.is_whole = True


@dataclass
class Sample:
    """A page under a task's settings: the fields of its events, and what the decoder reads."""

    task: TaskConfig
    source: OpenSource
    page: Page

    @property
    def stream(self) -> Stream:
        return self.page.stream

    @property
    def config(self) -> PredictionsConfig | LabelsConfig:
        return self.task.stream(self.stream)

    @property
    def path(self) -> str:
        """That of the class."""
        return self.config.class_.text

    @cached_property
    def events(self) -> list[Fields]:
        """Those of this stream's kind, and one for each row if the rows have fields."""
        events = (row for own in self.page.fields for row in shapes.rows_of(own, self.config.rows))
        where = self.config.where.items()
        return [e for e in events if all(as_text(e.get(p.text)) in wanted for p, wanted in where)]

    @cached_property
    def columns(self) -> dict[str, list[object]]:
        return shapes.columns_of(self.events)

    def events_at(self, decoded: Batch) -> list[Fields]:
        """The fields of each decoded event. It has none if its record is not in the page."""
        places = ((own.record.partition, own.record.offset) for own in self.page.messages)
        by_place, events = dict(zip(places, self.page.fields, strict=True)), []
        wanted = zip(decoded.partitions.tolist(), decoded.offsets.tolist(), strict=True)
        for place, run in groupby(wanted):
            whole, count = by_place.get(place, {}), len(list(run))
            rows = shapes.rows_of(whole, self.config.rows)
            events += rows if len(rows) == count else [whole] * count
        return events

    def at(self, paths: Collection[str]) -> dict[str, list[object]]:
        """What other paths lead to, beside each of `values`. Any is read that `exclude` names."""
        parsed = list(map(EventPath.parse, paths))
        rows = self.reading(exclude=dict.fromkeys(parsed, ()))._rows
        return {own.text: pick(rows.column(key_in("exclude", own)), self._kept) for own in parsed}

    @cached_property
    def _rows(self) -> Rows:
        rows, _ = open_reader(self.task, self.stream).read(self.page.records, sys.maxsize)
        if self.is_table:  # as a table's own reader takes them
            empty = {"", *NO_VALUE} - {*(self.task.classes or ())}
            cells = rows.column("class")
            rows.columns["class"] = [UNSET if type(c) is str and c in empty else c for c in cells]
        return rows

    @cached_property
    def _outputs(self) -> Rows:
        rows = replace(self._rows, columns=dict(self._rows.columns))
        OutputReader(self.task, self.stream).read(rows)
        return rows

    @cached_property
    def _kept(self) -> Integers:
        """The rows that are events of this stream, and are not excluded."""
        rows = self._rows
        is_kept = rows.faults.free(len(rows))
        for path, wanted in self.config.exclude.items():
            is_kept &= ~is_among(rows.column(key_in("exclude", path)), wanted)
        if not (lacks_id := rows.values("id").are(UnsetType)).all():
            is_kept &= ~(lacks_id & self._outputs.values("class").are(UnsetType))
        return np.flatnonzero(is_kept)

    @property
    def ids(self) -> list[object]:
        """Also of the events that would be rejected."""
        return self._rows.column("id")

    @property
    def cases(self) -> list[str]:
        """Each event's id, or its place if it has none."""
        places = zip(self._rows.partitions.tolist(), self._rows.offsets.tolist(), strict=True)
        names = [text_of(id_) or str(place) for id_, place in zip(self.ids, places, strict=True)]
        return pick(names, self._kept)

    @property
    def is_table(self) -> bool:
        is_file = not isinstance(self.source, str)
        return is_file and any(isinstance(record.value, dict) for record in self.page.records)

    def has(self, key: str) -> bool:
        """Whether any event has the field with this key in `TaskConfig.fields`."""
        return not self._rows.values(key).are(UnsetType).all()

    @cached_property
    def sent(self) -> list[object]:
        """What the `class` path leads to in each event, or UNSET."""
        return pick(self._rows.column("class"), self._kept)

    @cached_property
    def values(self) -> list[object]:
        """The same as the decoder understands it: a class, a score, a vector or a mapping."""
        return pick(self._outputs.column("class"), self._kept)

    @cached_property
    def given(self) -> list[object]:
        """Without the values that `class_map` makes no class."""
        maps = self.config.class_map | self.task.class_map
        marks = {spelling for spelling, name in maps.items() if name is None}
        return [value for value in not_blank(self.values) if text_of(value) not in marks]

    @cached_property
    def names(self) -> list[str]:
        """The different single values that are given, sorted."""
        return sorted(writable(map(text_of, self.given)))

    @cached_property
    def _batch(self) -> Batch:
        """Without the ids and times, which may not be known yet. Each offset is a row's number."""
        count = len(rows := self._rows)
        columns = rows.columns | {"id": list(range(count)), "time": [UNSET] * count}
        rows = replace(rows, offsets=np.arange(count), columns=columns, faults=Faults(rows.faults))
        return open_decoder(self.task, self.stream).decode_rows(rows, wall_time())

    @cached_property
    def classes(self) -> list[str | None]:
        """Of each event, under the task's settings."""
        names = dict(zip(self._batch.offsets.tolist(), self._batch.classes.tolist(), strict=True))
        return list(map(names.get, self._kept.tolist()))

    @cached_property
    def misread_share(self) -> float:
        """Of the events with an output, those whose class or scores the decoder cannot use."""
        faults = {own.offset for own in (*self._batch.rejections, *self._batch.invalid_scores)}
        cases = zip(self._kept.tolist(), self.sent, self.classes, strict=True)
        are_bad = [
            row in faults or name == INVALID for row, sent, name in cases if sent is not UNSET
        ]
        are_bad += [True for fault in self._rows.faults.values() if fault.reason == "bad_class"]
        return sum(are_bad) / max(1, len(are_bad))

    @cached_property
    def scores(self) -> list[object]:
        """What the decoder takes for each prediction's scores."""
        return pick(self._outputs.column("scores"), self._kept)

    def reading(self, **keys: object) -> "Sample":
        """With other values for its stream's keys. Raises Conflict."""
        task = replace(self.task, **{self.stream: replace(self.config, **keys)})
        return replace_field(self, task=task)

    @property
    def is_split(self) -> bool:
        """Whether a list of classes is taken for a batch."""
        return self.config.rows is not None and self.config.class_.is_default

    @cached_property
    def unsplit(self) -> "Sample":
        """With each such list as one value."""
        return self.reading(rows=None, class_=self.config.rows) if self.is_split else self


def not_blank(values: Iterable[object]) -> list[object]:
    return [v for v in values if isinstance(v, str | int | float | list | Mapping) and v != ""]
