"""A table's cells as the decoder's columns.

A table has been through programs that respell things, so its cells are put back as a producer
would have sent them.
"""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
from msgspec import UNSET

from monitor.config.schema import TaskConfig
from monitor.config.streams import key_in
from monitor.core.events import Stream
from monitor.decode.columns import Column, Faults
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows, is_among
from monitor.sources.files.columns import column_name
from monitor.sources.files.dates import DateReader, UnclearDate
from monitor.sources.files.source import Source
from monitor.sources.files.table import Cells, Table, with_points
from monitor.syntax.paths import EventPath
from monitor.syntax.text import without_zero_fraction

_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
_NO_VALUE = frozenset(
    {"NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "\\N"}
    | {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!"}
)
_BOOLEANS = (("true", "True", "TRUE"), ("false", "False", "FALSE"))


class CellReader:
    def __init__(
        self,
        source: Source,
        table: Table,
        names: list[str],
        task: TaskConfig,
        stream: Stream,
        date_style: str | None,
        *,
        is_numbered: bool,
    ) -> None:
        """`names` is the header as the config spells it. If `is_numbered`, offsets are the ids."""
        self._source = source
        self._table = table
        self._is_numbered = is_numbered
        self._paths = task.fields(stream)
        config = task.stream(stream)
        self._id = column_name(config.id)
        self._class = column_name(config.class_) if "class" in self._paths else None
        self._exclude = config.exclude
        self._time = column_name(config.time) if config.time else None
        self._where = config.where
        self._dates = DateReader(date_style, self._all_times)
        self._named = _classes_named(task)
        self._respelled = _booleans(self._named) | {
            text: "" for text in _NO_VALUE if task.fold(text) not in map(task.fold, self._named)
        }
        has_commas = task.is_multilabel or any("," in name for name in self._named)
        self._verbatim = {self._id, self._class} if has_commas else {self._id}
        # Scores may be spread over columns named PATH.CLASS.
        prefix = f"{self._paths['scores'].text}." if "scores" in self._paths else None
        self._score_classes = {
            name: name.removeprefix(prefix) for name in names if prefix and name.startswith(prefix)
        }
        paths = [*self._paths.values(), *self._where]
        used = {name for path in paths for name in _spellings(path)} | set(self._score_classes)
        self._places = {name: place for place, name in enumerate(names) if name in used}

    def read(self, max_rows: int, *others: "CellReader") -> Iterator[list[Rows]]:
        """The rows of this reader, and of others of the same table, which is parsed only once."""
        readers = [self, *others]
        places = sorted({place for reader in readers for place in reader._places.values()})
        for chunk in self._table.chunks(places):
            for cells in chunk.split(max_rows):
                columns = dict(zip(places, cells.columns, strict=True))
                yield [
                    reader._rows(
                        Cells(
                            cells.offsets,
                            [columns[p] for p in reader._places.values()],
                            Faults(cells.faults),
                        )
                    )
                    for reader in readers
                ]

    def _rows(self, cells: Cells) -> Rows:
        texts = {
            name: column if name in self._verbatim else with_points(column)
            for name, column in zip(self._places, cells.columns, strict=True)
        }
        if self._is_numbered:
            texts[self._id] = list(map(str, cells.offsets.tolist()))
        if self._class:
            texts[self._class] = self._classes(texts[self._class])
        for path, wanted in self._where.items():
            column = texts[column_name(path)]
            texts[column_name(path)] = list(map(_booleans(set(wanted)).get, column, column))
        _refuse_rounded_ids(texts[self._id], cells)
        if self._time in texts:
            texts[self._time] = self._times(texts[self._time], cells)
        count = len(cells.offsets)
        columns = {key: _values(texts, path, count) for key, path in self._paths.items()}
        if "." in "".join(texts[self._id]):
            columns["id"] = [id_ and without_zero_fraction(id_) for id_ in columns["id"]]
        for path, wanted in self._exclude.items():
            column = columns[key := key_in("exclude", path)]
            spellings = _booleans(set(wanted)) | {f"{text}.0": text for text in wanted}
            columns[key] = [
                text if text in wanted else spellings.get(text, text) for text in column
            ]
        rows = Rows(np.zeros(count, np.int64), cells.offsets, columns, cells.faults)
        for name, class_ in self._score_classes.items():
            rows.scores_by_class[class_] = _without_empty(texts[name])
        met = [
            is_among(_values(texts, path, count), wanted) for path, wanted in self._where.items()
        ]
        return rows.passing(np.logical_and.reduce(met)) if met else rows

    def _classes(self, column: list[str]) -> list[str]:
        spellings = {}
        for text in dict.fromkeys(column):
            if text in self._respelled:
                spellings[text] = self._respelled[text]
                if not spellings[text]:
                    self._source.note(
                        f"{quoted(text)} in `{self._class}` was read as an empty cell. If it is a "
                        "class, list it under `classes`"
                    )
            elif not text.isascii() and text not in self._named:
                spellings[text] = unicodedata.normalize("NFC", text)  # macOS splits off accents
        return list(map(spellings.get, column, column)) if spellings else column

    def _times(self, column: list[str], cells: Cells) -> list[str]:
        times, rewritten = column.copy(), dict.fromkeys(["", *_NO_VALUE], "")
        for row in self._dates.unusual(column):
            if row in cells.faults:
                continue
            try:
                if (text := column[row]) not in rewritten:
                    rewritten[text] = self._dates.rewrite(text)
                times[row] = rewritten[text]
            except BadEvent as fault:
                cells.faults.add(row, fault)
            except UnclearDate as unclear:
                offset = int(cells.offsets[row])
                raise self._source.error(offset, f"{quoted(text)} {unclear}") from None
        return times

    def _all_times(self) -> Iterator[str]:
        assert self._time is not None
        for cells in self._table.chunks([self._places[self._time]]):
            yield from cells.columns[0]


def _spellings(path: EventPath) -> tuple[str, str]:
    return path.text, ".".join(map(str, path.steps))


def _values(texts: dict[str, list[str]], path: EventPath, count: int) -> Column:
    column = next((texts[name] for name in _spellings(path) if name in texts), None)
    return [UNSET] * count if column is None else _without_empty(column)


def _without_empty(column: list[str]) -> Column:
    return column if all(column) else [text or UNSET for text in column]


def _refuse_rounded_ids(ids: list[str], cells: Cells) -> None:
    for row, id_ in enumerate(ids if "+" in "".join(ids) else ()):
        if _ROUNDED_ID.fullmatch(id_):
            detail = (
                f"the id {quoted(id_)} has been rounded, as spreadsheets do to long numbers: "
                "export it again with the column formatted as text"
            )
            cells.faults.add(row, BadEvent("bad_id", detail))


def _classes_named(task: TaskConfig) -> set[str]:
    maps = task.class_map, task.predictions.class_map, task.labels.class_map
    return set(task.named_classes().values()).union(*maps)


def _booleans(named: set[str]) -> dict[str, str]:
    """Python's True and Excel's TRUE are JSON's true, or whichever of them the config uses."""
    return {
        spelling: next((name for name in spellings if name in named), spellings[0])
        for spellings in _BOOLEANS
        for spelling in spellings
        if spelling not in named
    }
