"""A file read as one stream of a task. JSON is taken as it stands, as the service takes it."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from monitor.config.task import TaskConfig
from monitor.decode.columns import Column
from monitor.decode.documents import parse_json
from monitor.decode.formats import Decoder, open_decoder, open_reader
from monitor.decode.records import BATCH_RECORDS, BadEvent, Record
from monitor.decode.rows import Rows
from monitor.engine.batch import NO_NAME, Batch
from monitor.engine.events import STREAMS, Stream
from monitor.sources.files import columns
from monitor.sources.files.cells import CellReader
from monitor.sources.files.columns import column_name
from monitor.sources.files.dates import DateReader
from monitor.sources.files.documents import unless_data_frame
from monitor.sources.files.forms import open_form
from monitor.sources.files.source import Source
from monitor.sources.files.table import Table
from monitor.syntax.paths import EventPath, follow

SAMPLE_RECORDS = 200
BATCH_BYTES = 16 << 20

_KEY = EventPath.parse("@key")
_SCORES = EventPath.parse("scores")
_REQUIRED = ("class", "confidence", "exclude", "sample_rate", "weight", "value")
_NOT_FOR_TABLES = "`format` is for JSON: remove it to read a table"


class Piece(NamedTuple):
    """A batch, with what it was read from."""

    batch: Batch
    rows: Rows  # as they were before the decoder saw them
    records: list[Record]  # none if the rows are a table's cells


class FileStream:
    """Checks the start of the file when it is made. Its batches can be read once."""

    def __init__(
        self,
        source: Source,
        task: TaskConfig,
        stream: Stream,
        dates: DateReader | None = None,
        *,
        shares_file: bool = False,
    ) -> None:
        """`shares_file` says that the other stream is read from the same source.

        `dates` is for a file that is one of several parts, which judge their times together.
        """
        self.task = task
        self.keys_seen: list[str] = []  # of JSON events that seem to lack an id or a class
        self._source = source
        self._stream = stream
        self._config = task.stream(stream)
        # If labels have a `where` of their own, the file is a copy of a shared topic.
        self._holds_both = shares_file and task.labels.where in ({}, task.predictions.where)
        self._shares_file = shares_file
        self.is_numbered = False  # its rows have no ids, and their positions stand in
        self._dates = dates or DateReader(
            source.options.dates,
            lambda: FileStream(source, task, stream, shares_file=shares_file).time_columns(),
        )
        self._paths = task.paths(stream)
        self._form: CellReader | Iterator[Record]
        known = [path for own in STREAMS for path in task.paths(own)]
        paths = known if shares_file else self._paths
        names = [name for path in paths for name in (column_name(path), *columns.outer_names(path))]
        form = open_form(source, names)
        if self._config.format != "json" or self._config.rows is not None:
            # The paths lead into what the preset unpacks.
            self._form = form.records(source.number) if isinstance(form, Table) else form
            if isinstance(form, Table) and self._config.format != "json":
                self._form = map(_refused, self._form)
        elif isinstance(form, Table):
            self._form = self._table(form)
        else:
            self._form = self._json(form)

    def batches(self, now: int, max_rows: int = BATCH_RECORDS) -> Iterator[Batch]:
        """Only a message of several rows can take a batch over `max_rows`."""
        return (batch for _, batch in self.batches_with([], now, max_rows))

    def batches_with(
        self, others: Sequence["FileStream"], now: int, max_rows: int = BATCH_RECORDS
    ) -> Iterator[tuple[Stream, Batch]]:
        """Those of other streams too. A table that holds them all is parsed only once."""
        files = [self, *others]
        readers = [
            f._form for f in files if f._source is self._source and isinstance(f._form, CellReader)
        ]
        if len(readers) < len(files):
            for file in files:
                decoder = open_decoder(file.task, file._stream)
                yield from (file._decoded(decoder, rows, now) for rows, _ in file._rows(max_rows))
            return
        decoders = [open_decoder(file.task, file._stream) for file in files]
        for together in readers[0].read(max_rows, *readers[1:]):
            for file, decoder, rows in zip(files, decoders, together, strict=True):
                yield file._decoded(decoder, rows, now)

    def pieces(self, now: int, max_rows: int) -> Iterator[Piece]:
        """In place of the batches."""
        decoder = open_decoder(self.task, self._stream)
        for rows, records in self._rows(max_rows):
            untouched = replace(rows, columns=dict(rows.columns))
            yield Piece(self._decoded(decoder, rows, now)[1], untouched, records)

    def time_columns(self) -> Iterator[Column]:
        """The times as they are written, in place of the batches."""
        if isinstance(self._form, CellReader):
            return self._form.time_columns()
        return (rows.column("time") for rows, _ in self._rows(BATCH_RECORDS))

    def _decoded(self, decoder: Decoder, rows: Rows, now: int) -> tuple[Stream, Batch]:
        rows.times = self._dates.read(rows, self._source, now)
        batch = decoder.decode_rows(rows, now)
        is_beside_prediction = self._holds_both and self._stream == "labels"
        return self._stream, _labelled(batch) if is_beside_prediction else batch

    def _rows(self, max_rows: int) -> Iterator[tuple[Rows, list[Record]]]:
        if isinstance(self._form, CellReader):
            yield from ((rows, []) for (rows,) in self._form.read(max_rows))
            return
        reader = open_reader(self.task, self._stream)
        for chunk in _chunks(self._form, max_rows):
            for record in chunk if self.is_numbered else ():
                record.key = self._source.row_id(record.offset).encode()
            while chunk:
                rows, used = reader.read(chunk, max_rows)
                taken, chunk = chunk[:used], chunk[used:]
                yield rows, taken

    def _number_if_without_ids(self, has_ids: bool) -> None:
        """A row that holds both sides needs no id, unless the config says that it has one."""
        if self._holds_both and not has_ids and self._config.id.text == "id":
            self.is_numbered = True
            self.task = replace(self.task, **{self._stream: replace(self._config, id=_KEY)})
            self._source.note(
                f"there is no `id`, so each {self._source.unit} is one case",
                "Check that no case has two.",
            )

    def _json(self, records: Iterator[Record]) -> Iterator[Record]:
        if [type(step) for step in self._config.class_.steps] == [str]:  # as a column's name is
            records = unless_data_frame(self._source, records)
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
        has_class |= self._stream == "predictions" and self.task.predictions.is_class_in_scores
        if has_class and sample:
            columns.check_optional(
                self._source, self.task, self._stream, keys, found, self._shares_file
            )
        if not has_class or self._config.id not in found:
            self.keys_seen = keys
        for path in self._config.exclude:
            if keys and path.origin == "value" and path not in found:
                self._source.note(
                    f"its first events have no `{path.text}`", f"Check `{self._stream}.exclude`."
                )
        if keys:
            self._number_if_without_ids(self._config.id in found)
        return itertools.chain(sample, records)

    def _has_only_scores(self, names: list[str]) -> bool:
        """Whether there is a column for each class, and the largest is to give the prediction."""
        config = self.task.predictions
        if self._stream == "labels" or column_name(config.class_) in names or not config.scores:
            return False
        has_columns = isinstance(config.scores, dict) or any(
            name.startswith(f"{config.scores.text}.") for name in names
        )
        return has_columns and (config.class_.is_default or config.is_class_in_scores)

    def _table(self, table: Table) -> CellReader:
        source, config = self._source, self._config
        table = columns.with_inner_columns(table, self._paths)
        names = columns.spelled_as_configured(source, table.header, self._paths)
        required = set(_REQUIRED)
        if self._has_only_scores(names):
            config = replace(self.task.predictions, class_=_SCORES)
            self.task = replace(self.task, predictions=config)
            required ^= {"class", "scores"} if isinstance(config.scores, dict) else {"class"}
        for key, path in config.fields().items():
            if (setting := key.partition(" ")[0]) in required:
                columns.require(source, f"{self._stream}.{setting}", path, names)
        self._number_if_without_ids(column_name(config.id) in names)
        if not self.is_numbered:
            columns.require(source, f"{self._stream}.id", config.id, names)
        for path in config.where:
            columns.require(source, f"{self._stream}.where", path, names)
        found = [path for path in self._paths if column_name(path) in names]
        columns.check_optional(source, self.task, self._stream, names, found, self._shares_file)
        return CellReader(
            source, table, names, self.task, self._stream, is_numbered=self.is_numbered
        )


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
