"""A file read as one stream of a task.

A table has been through programs that respell things, so its cells are put back as a producer
would have sent them. JSON is taken as it stands, as the service would take it.
"""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from monitor.config.schema import TaskConfig
from monitor.core.batch import NO_NAME, Batch
from monitor.core.events import Stream
from monitor.decode.fields import parse_json
from monitor.decode.formats import open_decoder
from monitor.decode.records import BATCH_RECORDS, BadEvent, Record, Row, quoted
from monitor.sources.files import columns
from monitor.sources.files.columns import column_name
from monitor.sources.files.dates import DateReader, UnclearDate
from monitor.sources.files.forms import open_form
from monitor.sources.files.source import Source
from monitor.sources.files.table import Table
from monitor.syntax.paths import EventPath, follow

SAMPLE_RECORDS = 200
BATCH_BYTES = 16 << 20
CELL_BYTES = 100  # about what Python takes for a short cell of a row

_KEY = EventPath.parse("@key")
_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
_NO_VALUE = frozenset(
    {"NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "\\N"}
    | {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!"}
)
_BOOLEANS = (("true", "True", "TRUE"), ("false", "False", "FALSE"))


class FileStream:
    """Iterate over it once. Decode its records under its own `task`."""

    def __init__(
        self,
        source: Source,
        task: TaskConfig,
        stream: Stream,
        date_style: str | None = None,
        *,
        holds_both: bool = False,
    ) -> None:
        self.task = task
        self.keys_seen: list[str] = []  # of JSON events that seem to lack an id or a class
        self._source = source
        self._stream = stream
        self._config = task.stream(stream)
        self._holds_both = holds_both
        self._is_numbered = False
        self._paths = columns.paths_in_use(task, stream)
        form = open_form(source, [column_name(path) for path in self._paths])
        if self._config.format != "json" or self._config.rows is not None:
            # The paths lead into what the preset unpacks. It rejects a table, with the remedy.
            self._records = form.records(form.header) if isinstance(form, Table) else form
        elif isinstance(form, Table):
            self._records = self._table(form, date_style)
        else:
            self._records = self._json(form)

    def __iter__(self) -> Iterator[Record]:
        for record in self._records:
            if self._is_numbered:
                record.key = b"%d" % record.offset
                if isinstance(record.value, Row):
                    record.value[_KEY.text] = str(record.offset)
            yield record

    def batches(self, now: int) -> Iterator[Batch]:
        decoder = open_decoder(self.task, self._stream)
        for chunk in _chunks(self):
            while chunk:
                batch, used = decoder.decode_some(chunk, now, BATCH_RECORDS)
                del chunk[:used]
                yield _labelled(batch) if self._holds_both and self._stream == "labels" else batch

    def _number_if_without_ids(self, has_ids: bool) -> None:
        """A row that holds both sides needs no id, unless the config says that it has one."""
        if self._holds_both and not has_ids and self._config.id.text == "id":
            self._is_numbered = True
            self.task = replace(self.task, **{self._stream: replace(self._config, id=_KEY)})
            self._source.note(f"there is no `id`, so each {self._source.unit} is one case")

    def _json(self, records: Iterator[Record]) -> Iterator[Record]:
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
        if self._config.class_ in found:
            columns.check_optional(self._source, self.task, self._stream, keys, found)
        if not {self._config.id, self._config.class_} <= set(found):
            self.keys_seen = keys
        if keys:
            self._number_if_without_ids(self._config.id in found)
        return itertools.chain(sample, records)

    def _table(self, table: Table, date_style: str | None) -> Iterator[Record]:
        source, config = self._source, self._config
        names = columns.spelled_as_configured(source, table.header, self._paths)
        columns.require(source, f"{self._stream}.class", config.class_, names)
        self._number_if_without_ids(column_name(config.id) in names)
        if not self._is_numbered:
            columns.require(source, f"{self._stream}.id", config.id, names)
        for path in config.where:
            columns.require(source, f"{self._stream}.where", path, names)
        found = [path for path in self._paths if column_name(path) in names]
        columns.check_optional(source, self.task, self._stream, names, found)
        return self._rows(table, names, date_style)

    def _rows(self, table: Table, names: list[str], date_style: str | None) -> Iterator[Record]:
        config = self._config
        id_, class_ = column_name(config.id), column_name(config.class_)
        time = config.time and column_name(config.time)

        def all_times() -> Iterator[str]:
            rows = (record.value for record in table.records(names))
            return (row[time] for row in rows if time and isinstance(row, Row))

        dates = DateReader(date_style, all_times)
        named = _classes_named(self.task)
        respelled = dict.fromkeys(_NO_VALUE - named, "") | _booleans(named)
        conditions = {column_name(p): _booleans({value}) for p, value in config.where.items()}
        has_commas = any("," in name for name in named)
        for record in table.records(names, {id_, class_} if has_commas else {id_}):
            if isinstance(row := record.value, Row):
                if (text := row[class_]) in respelled:
                    row[class_] = respelled[text]
                    if not row[class_]:
                        self._source.note(
                            f"{quoted(text)} in `{class_}` was read as an empty cell. If it is a "
                            "class, list it under `classes`"
                        )
                elif not text.isascii() and text not in named:
                    row[class_] = unicodedata.normalize("NFC", text)  # macOS splits off accents
                for name, spellings in conditions.items():
                    row[name] = spellings.get(row[name], row[name])
                try:
                    if "+" in row.get(id_, "") and _ROUNDED_ID.fullmatch(row[id_]):
                        raise BadEvent(
                            "bad_id",
                            f"the id {quoted(row[id_])} has been rounded, as spreadsheets do to "
                            "long numbers: export it again with the column formatted as text",
                        )
                    if time and (text := row.get(time, "")):
                        row[time] = "" if text in _NO_VALUE else dates.rewrite(text)
                except BadEvent as fault:
                    record.value = fault
                except UnclearDate as unclear:
                    raise self._source.error(record.offset, f"{quoted(text)} {unclear}") from None
            yield record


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


def _labelled(batch: Batch) -> Batch:
    """Beside its prediction, an empty label is neither bad nor a withdrawal: it has yet to come."""
    rejections = [each for each in batch.rejections if each.reason != "no_class"]
    labelled = batch.take(np.flatnonzero(batch.classes.codes != NO_NAME))
    return replace(labelled, rejections=rejections)


def _classes_named(task: TaskConfig) -> set[str]:
    names = {*(task.classes or ()), *task.class_map, *task.class_map.values()}
    return names | set(filter(None, (task.positive_class, task.join.implied_label)))


def _booleans(named: set[str]) -> dict[str, str]:
    """Python's True and Excel's TRUE are JSON's true, or whichever of them the config uses."""
    return {
        spelling: next((name for name in spellings if name in named), spellings[0])
        for spellings in _BOOLEANS
        for spelling in spellings
        if spelling not in named
    }
