"""A table's cells as the decoder's columns.

A table has been through programs that respell things, so its cells are put back as a producer
would have sent them.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import UNSET

from monitor.config.streams import key_in
from monitor.config.task import TaskConfig
from monitor.decode.columns import Column, Faults
from monitor.decode.records import BadEvent, quoted, verbatim
from monitor.decode.rows import Rows, is_among
from monitor.engine.events import Stream
from monitor.sources.files.columns import column_name
from monitor.sources.files.numbers import NumberReader, with_points
from monitor.sources.files.source import Source
from monitor.sources.files.table import Table, TableRows
from monitor.syntax.paths import EventPath

_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+")
_FLOAT_ID = re.compile(r"^(-?(?:0|[1-9][0-9]*))\.0$")  # as a data frame writes one beside a gap
NO_VALUE = frozenset(
    {"NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "\\N"}
    | {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!"}
)
_NAMES = ("class", "model", "version", "slices")
_FRACTIONS = ("scores", "confidence", "sample_rate")
_BOOLEANS = (("true", "True", "TRUE"), ("false", "False", "FALSE"))


class CellReader:
    def __init__(
        self,
        source: Source,
        table: Table,
        names: list[str],
        task: TaskConfig,
        stream: Stream,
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
        self._time = column_name(config.time) if config.time else None
        self._where = config.where
        self._named = _classes_named(task)
        self._respelled = _booleans(self._named) | {
            text: "" for text in NO_VALUE if task.fold(text) not in map(task.fold, self._named)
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
        keys = {column_name(path): key.partition(" ")[0] for key, path in self._paths.items()}
        self._names = {name for name, key in keys.items() if key in _NAMES}
        self._quantities = {name for name, key in keys.items() if key in ("weight", "value")}
        binned = [own.path for own in task.slices.values() if own.bins and stream == "predictions"]
        self._quantities |= set(map(column_name, binned))
        self._fractions = {name for name, key in keys.items() if key in _FRACTIONS}
        self._fractions |= set(self._score_classes)
        if self._class and stream == "predictions" and task.threshold is not None:
            self._quantities.add(self._class)
        self._quantities -= self._fractions
        self._conditions = {
            key_in(key, path): _spellings_of(set(wanted))
            for key, own in (("where", config.where), ("exclude", config.exclude))
            for path, wanted in own.items()
        }
        self._kept = self._named.union(*config.where.values(), *config.exclude.values())
        numeric = (self._quantities | self._fractions) & self._places.keys()
        self._numbers = NumberReader(source, numeric, partial(_by_name, table, self._places))

    def read(self, max_rows: int, *others: "CellReader") -> Iterator[list[Rows]]:
        """The rows of this reader, and of others of the same table, which is parsed only once."""
        readers = [self, *others]
        places = sorted({place for reader in readers for place in reader._places.values()})
        for chunk in self._table.chunks(places):
            for cells in chunk.split(max_rows):
                columns = dict(zip(places, cells.columns, strict=True))
                yield [
                    reader._rows(
                        TableRows(
                            cells.offsets,
                            [columns[p] for p in reader._places.values()],
                            Faults(cells.faults),
                        )
                    )
                    for reader in readers
                ]

    def _rows(self, cells: TableRows) -> Rows:
        texts = {
            name: self._with_points(name, column, cells)
            for name, column in zip(self._places, cells.columns, strict=True)
        }
        if self._is_numbered:
            texts[self._id] = list(map(self._source.row_id, cells.offsets.tolist()))
        for name in self._names & texts.keys():
            texts[name] = self._composed(texts[name])
        if self._class in texts:
            texts[self._class] = self._classes(texts[self._class])
        _refuse_rounded_ids(texts[self._id], cells)
        if self._time in texts and not NO_VALUE.isdisjoint(texts[self._time]):
            texts[self._time] = ["" if text in NO_VALUE else text for text in texts[self._time]]
        count = len(cells.offsets)
        columns = {key: _values(texts, path, count) for key, path in self._paths.items()}
        columns |= {key_in("where", path): _values(texts, path, count) for path in self._where}
        if "." in "".join(texts[self._id]):
            columns["id"] = [id_ and _FLOAT_ID.sub(r"\1", id_) for id_ in columns["id"]]
        for key, spellings in self._conditions.items():
            columns[key] = list(map(spellings.get, columns[key], columns[key]))
        rows = Rows(np.full(count, self._source.number), cells.offsets, columns, cells.faults)
        for name, class_ in self._score_classes.items():
            rows.scores_by_class[class_] = _without_empty(texts[name])
        met = [is_among(columns[key_in("where", path)], own) for path, own in self._where.items()]
        return rows.passing(np.logical_and.reduce(met)) if met else rows

    def _classes(self, column: list[str]) -> list[str]:
        if self._respelled.keys().isdisjoint(column):
            return column
        for text in dict.fromkeys(column):
            if self._respelled.get(text) == "":
                self._source.note(
                    f"{verbatim(text)} in `{self._class}` was read as an empty cell",
                    "If it is a class, list it under `classes`.",
                )
        return list(map(self._respelled.get, column, column))

    def _composed(self, column: list[str]) -> list[str]:
        """macOS splits off accents."""
        if unicodedata.is_normalized("NFC", "\n".join(column)):
            return column
        return [
            text if text in self._kept else unicodedata.normalize("NFC", text) for text in column
        ]

    def _with_points(self, name: str, column: list[str], cells: TableRows) -> list[str]:
        if name in self._verbatim:
            return column
        if name in self._fractions or name == self._time:
            return with_points(column)
        if name in self._quantities:
            return self._numbers.quantities(name, column, cells.offsets)
        return self._numbers.names(name, column, cells.offsets, self._kept)

    def time_columns(self) -> Iterator[Column]:
        if self._time in self._places:
            for cells in self._table.chunks([self._places[self._time]]):
                yield with_points(cells.columns[0])


def _by_name(table: Table, places: dict[str, int]) -> Iterator[dict[str, list[str]]]:
    for cells in table.chunks(list(places.values())):
        yield dict(zip(places, cells.columns, strict=True))


def _spellings(path: EventPath) -> tuple[str, str]:
    return path.text, ".".join(map(str, path.steps))


def _values(texts: dict[str, list[str]], path: EventPath, count: int) -> Column:
    column = next((texts[name] for name in _spellings(path) if name in texts), None)
    return [UNSET] * count if column is None else _without_empty(column)


def _without_empty(column: list[str]) -> Column:
    return column if all(column) else [text or UNSET for text in column]


def _refuse_rounded_ids(ids: list[str], cells: TableRows) -> None:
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


def _spellings_of(wanted: set[str]) -> dict[str, str]:
    """How a table may have respelled the values of a condition."""
    return _booleans(wanted) | {f"{text}.0": text for text in wanted if f"{text}.0" not in wanted}


def _booleans(named: set[str]) -> dict[str, str]:
    """Python's True and Excel's TRUE are JSON's true, or whichever of them the config uses."""
    return {
        spelling: next((name for name in spellings if name in named), spellings[0])
        for spellings in _BOOLEANS
        for spelling in spellings
        if spelling not in named
    }
