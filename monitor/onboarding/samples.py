"""Pages of records from a topic or a file, and their events as they were sent.

Nothing is committed, created or stored.
"""

import contextlib
import math
import sys
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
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
from monitor.decode.classes import ClassReader
from monitor.decode.columns import Faults, pick
from monitor.decode.entries import SCORE_KEYS, first_key
from monitor.decode.formats import open_decoder, open_reader
from monitor.decode.formats.message import at, keys_of
from monitor.decode.outputs import OutputReader
from monitor.decode.records import Record
from monitor.decode.rows import Rows, is_among
from monitor.decode.scores import ScoreReader
from monitor.decode.vectors import Values
from monitor.engine.batch import Batch, gathered
from monitor.engine.columns import Integers
from monitor.engine.events import INVALID, Stream
from monitor.findings.finding import Finding
from monitor.onboarding import shapes
from monitor.onboarding.advice import warning
from monitor.onboarding.fields import text_of
from monitor.onboarding.shapes import Fields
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
Page = TypeVar("Page")
MAX_RECORDS = 10_000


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


class Search(Generic[Page]):
    """The pages of a source, until they or the time run out. The first is always read."""

    def __init__(self, pages: Generator[Page, None, None], effort: Effort) -> None:
        self._pages = pages
        self._search_s = effort.search_s
        self.is_whole = False

    def __iter__(self) -> Iterator[Page]:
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
    task: TaskConfig
    stream: Stream
    source: OpenSource
    records: Sequence[Record]

    @property
    def config(self) -> PredictionsConfig | LabelsConfig:
        return self.task.stream(self.stream)

    @cached_property
    def events(self) -> list[Fields]:
        messages = shapes.open_all(self.records[:MAX_RECORDS], self.config.format, self.stream)
        where = self.config.where.items()
        return [
            fields
            for fields in map(shapes.fields_of, messages)
            if all(as_text(fields.get(path.text)) in wanted for path, wanted in where)
        ]

    @cached_property
    def columns(self) -> dict[str, list[object]]:
        """The fields of the events, and of their `rows`."""
        lists = self.config.rows and [event.get(self.config.rows.text) for event in self.events]
        rows = [row for own in lists or () if isinstance(own, list) for row in own]
        inner = shapes.columns_of([dict(shapes.flatten(row)) for row in rows])
        return shapes.columns_of(self.events) | inner

    def _read(self, task: TaskConfig) -> Rows:
        return open_reader(task, self.stream).read(self.records[:MAX_RECORDS], sys.maxsize)[0]

    @cached_property
    def _rows(self) -> Rows:
        rows = self._read(self.task)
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
        return is_file and any(isinstance(record.value, dict) for record in self.records)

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
    def classes(self) -> list[str | None]:
        """Of each event, under the task's settings."""
        reader = ClassReader(self.task, self.stream)
        return reader.read(Values(self.values), Faults()).names.tolist()

    @cached_property
    def misread_share(self) -> float:
        """Of the events with an output, those whose class or scores the decoder cannot use."""
        rows, faults = self._outputs, Faults()
        names = ClassReader(self.task, self.stream).read(rows.values("class"), faults).names
        is_kept = np.isin(np.arange(len(rows)), self._kept) & faults.free(len(rows))
        if self.stream == "predictions":
            ScoreReader(self.task).read(rows, names, is_kept, faults)
        is_bad = ~faults.free(len(rows)) | (names.looked_up(n == INVALID for n in names.names) > 0)
        has_output = ~self._rows.values("class").are(UnsetType) | ~is_bad
        unread = sum(fault.reason == "bad_class" for fault in self._rows.faults.values())
        counted = is_bad[self._kept[has_output[self._kept]]]
        return (int(counted.sum()) + unread) / max(1, len(counted) + unread)

    @cached_property
    def scores(self) -> list[object]:
        """What the decoder takes for each prediction's scores."""
        return pick(self._outputs.column("scores"), self._kept)

    @cached_property
    def offered(self) -> list[object]:
        """The scores that come with each class, in its object or in another output."""
        return [at(sent, first_key(keys_of(sent), SCORE_KEYS) or "") for sent in self.sent]

    def values_at(self, paths: Iterable[str]) -> dict[str, list[object]]:
        """What other paths lead to in each event. Any path is read that `exclude` names."""
        parsed = {path: EventPath.parse(path) for path in paths}
        config = replace(self.config, exclude=dict.fromkeys(parsed.values(), ()))
        rows = self._read(replace(self.task, **{self.stream: config}))
        return {
            text: pick(rows.column(key_in("exclude", path)), self._kept)
            for text, path in parsed.items()
        }

    def reading(self, **keys: object) -> "Sample":
        """With other values for its stream's keys. Raises Conflict."""
        task = replace(self.task, **{self.stream: replace(self.config, **keys)})
        return replace_field(self, task=task)

    @property
    def is_split(self) -> bool:
        """Whether a list of classes is taken for a batch."""
        return self.config.rows is not None and self.config.class_.is_default

    def unsplit(self) -> "Sample":
        """With each such list as one value."""
        if not self.is_split:
            return self
        return self.reading(rows=None, class_=self.config.rows)


def not_blank(values: Iterable[object]) -> list[object]:
    return [v for v in values if isinstance(v, str | int | float | list | Mapping) and v != ""]


def fields_by_event(batch: Batch, sample: Sample) -> list[Fields]:
    """The single values in each of the batch's events, if its record is in the sample."""
    config = sample.config
    by_place = {
        (message.record.partition, message.record.offset): shapes.fields_of(message)
        for message in shapes.open_all(sample.records, config.format, sample.stream)
    }
    events: list[Fields] = []
    for place, run in groupby(zip(batch.partitions.tolist(), batch.offsets.tolist(), strict=True)):
        whole, count = by_place.get(place, {}), len(list(run))
        rows = shapes.rows_of([whole], config.rows.text) if config.rows else []
        events += rows if len(rows) == count else [whole] * count
    return [{p: v for p, v in own.items() if not isinstance(v, list | Mapping)} for own in events]
