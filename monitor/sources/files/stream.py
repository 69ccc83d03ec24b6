"""Files read as one stream of a task. JSON is taken as it stands, as the service takes it."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from monitor.config.task import TaskConfig
from monitor.decode.columns import Column
from monitor.decode.documents import parse_json
from monitor.decode.formats import open_decoder, open_reader
from monitor.decode.records import BATCH_RECORDS, BadEvent, Record
from monitor.decode.rows import Rows
from monitor.engine.batch import NO_NAME, Batch
from monitor.engine.events import STREAMS, Stream
from monitor.sources.files import columns
from monitor.sources.files.cells import CellReader
from monitor.sources.files.columns import column_name
from monitor.sources.files.dates import DateReader
from monitor.sources.files.forms import open_form, unless_data_frame
from monitor.sources.files.parts import Parts
from monitor.sources.files.source import Source
from monitor.sources.files.table import Table
from monitor.syntax.paths import EventPath, follow

SAMPLE_RECORDS = 200
BATCH_BYTES = 16 << 20

_KEY = EventPath.parse("@key")
_SCORES = EventPath.parse("scores")
_REQUIRED = ("class", "confidence", "exclude", "sample_rate", "weight", "value")
_NOT_FOR_TABLES = "`format` is for JSON: remove it to read a table"


class SideReader:
    """All the parts of a file. Only one is open at a time.

    It checks the start of the first part when it is made, and of each other when it is reached.
    """

    def __init__(self, sides: Mapping[Stream, Parts], task: TaskConfig, stream: Stream) -> None:
        self.parts = sides[stream]
        self.task = task
        self.stream = stream
        self.shares_file = sides.get("predictions") is sides.get("labels")
        self.dates = DateReader(self.parts.sources[0].options.dates, self._time_columns)
        self.keys_seen: list[str] = []  # of JSON events that seem to lack an id or a class
        self.bytes_read = 0  # of those on disk
        self._first = FileStream(self, self.parts.sources[0])

    def batches(
        self, now: int, max_rows: int = BATCH_RECORDS, others: Sequence["SideReader"] = ()
    ) -> Iterator[tuple[Stream, Batch]]:
        """With those of `others`, which have the same parts. They can be read once.

        Only a message of several rows can take a batch over `max_rows`.
        """
        done = 0
        for files in zip(*(side.files() for side in (self, *others)), strict=True):
            for file, rows in _rows_of_all(files, max_rows):
                self.bytes_read = done + file.source.position
                yield file.stream, file.decoded(rows, now)
            done += files[0].source.size

    def files(self) -> Iterator["FileStream"]:
        """In place of the batches."""
        for source in self.parts.sources:
            yield FileStream(self, source) if source.number else self._first

    def _time_columns(self) -> Iterator[Column]:
        """The times as they are written."""
        for file in (FileStream(self, source) for source in self.parts.sources):
            if isinstance(file.form, CellReader):
                yield from file.form.time_columns()
            else:
                yield from (rows.column("time") for rows, _ in file.rows(BATCH_RECORDS))


class FileStream:
    """One part. Its start is checked when it is made, and its rows can be read once."""

    def __init__(self, side: SideReader, source: Source) -> None:
        task, stream, shares_file = side.task, side.stream, side.shares_file
        self.task = task
        self._side = side
        self.source = source
        self.stream = stream
        self._config = task.stream(stream)
        # If labels have a `where` of their own, the file is a copy of a shared topic.
        self._holds_both = shares_file and task.labels.where in ({}, task.predictions.where)
        self.is_numbered = False  # its rows have no ids, and their positions stand in
        self._paths = task.paths(stream)
        self.form: CellReader | Iterator[Record]
        known = [path for own in STREAMS for path in task.paths(own)]
        paths = known if shares_file else self._paths
        names = [name for path in paths for name in (column_name(path), *columns.outer_names(path))]
        form = open_form(source, names)
        if self._config.format != "json" or self._config.rows is not None:
            # The paths lead into what the preset unpacks.
            self.form = form.records(source.number) if isinstance(form, Table) else form
            if isinstance(form, Table) and self._config.format != "json":
                self.form = map(_refused, self.form)
        elif isinstance(form, Table):
            self.form = self._table(form)
        else:
            self.form = self._json(form)
        self._decoder = open_decoder(self.task, stream)

    def decoded(self, rows: Rows, now: int) -> Batch:
        rows.times = self._side.dates.read(rows, self.source, now)
        batch = self._decoder.decode_rows(rows, now)
        return _labelled(batch) if self._holds_both and self.stream == "labels" else batch

    def rows(self, max_rows: int) -> Iterator[tuple[Rows, list[Record]]]:
        """With the records that they come from, or none if they are a table's cells."""
        if isinstance(self.form, CellReader):
            yield from ((rows, []) for (rows,) in self.form.read(max_rows))
            return
        reader = open_reader(self.task, self.stream)
        for chunk in _chunks(self.form, max_rows):
            for record in chunk if self.is_numbered else ():
                record.key = self.source.row_id(record.offset).encode()
            while chunk:
                rows, used = reader.read(chunk, max_rows)
                taken, chunk = chunk[:used], chunk[used:]
                yield rows, taken

    def _number_if_without_ids(self, has_ids: bool) -> None:
        """A row that holds both sides needs no id, unless the config says that it has one."""
        if self._holds_both and not has_ids and self._config.id.text == "id":
            self.is_numbered = True
            self.task = replace(self.task, **{self.stream: replace(self._config, id=_KEY)})
            self.source.note(
                f"there is no `id`, so each {self.source.unit} is one case",
                "Check that no case has two.",
            )

    def _json(self, records: Iterator[Record]) -> Iterator[Record]:
        if [type(step) for step in self._config.class_.steps] == [str]:  # as a column's name is
            records = unless_data_frame(self.source, records)
        sample = list(itertools.islice(records, SAMPLE_RECORDS))
        documents: list[Any] = []
        for record in sample:
            with contextlib.suppress(BadEvent):
                assert isinstance(record.value, bytes)
                documents.append(parse_json(record.value, self.task.limits.event_bytes))
        found = [
            path
            for path in self._paths
            if path.origin == "value" and any(follow(d, path.steps) is not UNSET for d in documents)
        ]
        keys = list({key: None for d in documents if isinstance(d, dict) for key in d})
        has_class = self._config.class_ in found or self._config.class_ not in self._paths
        has_class |= self.stream == "predictions" and self.task.predictions.is_class_in_scores
        if has_class and sample:
            columns.check_optional(
                self.source, self.task, self.stream, keys, found, self._side.shares_file
            )
        if not has_class or self._config.id not in found:
            self._side.keys_seen = self._side.keys_seen or keys
        for path in self._config.exclude:
            if keys and path.origin == "value" and path not in found:
                self.source.note(
                    f"its first events have no `{path.text}`", f"Check `{self.stream}.exclude`."
                )
        if keys:
            self._number_if_without_ids(self._config.id in found)
        return itertools.chain(sample, records)

    def _has_only_scores(self, names: list[str]) -> bool:
        """Whether there is a column for each class, and the largest is to give the prediction."""
        config = self.task.predictions
        if self.stream == "labels" or column_name(config.class_) in names or not config.scores:
            return False
        has_columns = isinstance(config.scores, dict) or any(
            name.startswith(f"{config.scores.text}.") for name in names
        )
        return has_columns and (config.class_.is_default or config.is_class_in_scores)

    def _table(self, table: Table) -> CellReader:
        source, config = self.source, self._config
        table = columns.with_inner_columns(table, self._paths)
        names = columns.spelled_as_configured(source, table.header, self._paths)
        required = set(_REQUIRED)
        if self._has_only_scores(names):
            config = replace(self.task.predictions, class_=_SCORES)
            self.task = replace(self.task, predictions=config)
            required ^= {"class", "scores"} if isinstance(config.scores, dict) else {"class"}
        for key, path in config.fields().items():
            if (setting := key.partition(" ")[0]) in required:
                columns.require(source, f"{self.stream}.{setting}", path, names)
        self._number_if_without_ids(column_name(config.id) in names)
        if not self.is_numbered:
            columns.require(source, f"{self.stream}.id", config.id, names)
        for path in config.where:
            columns.require(source, f"{self.stream}.where", path, names)
        found = [path for path in self._paths if column_name(path) in names]
        columns.check_optional(source, self.task, self.stream, names, found, self._side.shares_file)
        return CellReader(
            source, table, names, self.task, self.stream, is_numbered=self.is_numbered
        )


def _rows_of_all(files: Sequence[FileStream], max_rows: int) -> Iterator[tuple[FileStream, Rows]]:
    """They read the same part. If it is a table, it is parsed only once."""
    readers = [file.form for file in files if isinstance(file.form, CellReader)]
    if len(readers) < len(files):
        yield from ((file, rows) for file in files for rows, _ in file.rows(max_rows))
    else:
        for together in readers[0].read(max_rows, *readers[1:]):
            yield from zip(files, together, strict=True)


def _refused(row: Record) -> Record:
    is_bad = isinstance(row.value, BadEvent)
    return row if is_bad else replace(row, value=BadEvent("undecodable", _NOT_FOR_TABLES))


def _chunks(records: Iterable[Record], max_rows: int) -> Iterator[list[Record]]:
    chunk, size = [], 0
    for record in records:
        chunk.append(record)
        if type(record.value) is bytes:
            size += len(record.value)
        if len(chunk) == max_rows or size > BATCH_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _labelled(batch: Batch) -> Batch:
    """Beside its prediction, an empty label is neither bad nor a withdrawal: it has yet to come."""
    rejections = [each for each in batch.rejections if each.reason != "no_class"]
    is_kept = (batch.classes.codes != NO_NAME) | (batch.number("excluded") > 0)
    return replace(batch.where(is_kept), rejections=rejections)
