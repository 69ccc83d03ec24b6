"""What CSV and Parquet have in common: named columns, of text, read a chunk of rows at a time."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec import UNSET

from monitor.decode.columns import Faults
from monitor.decode.records import Record
from monitor.engine.columns import Integers
from monitor.sources.files.numbers import with_sure_points
from monitor.syntax.paths import PathStep, follow
from monitor.syntax.wrapped import unwrapped


def folded(name: str) -> str:
    """What is left of a column's name without letter case and spacing."""
    return re.sub(r"[\s_\-#\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def as_cell(value: object) -> str:
    if value is None or value is UNSET or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=str)
    return str(value).strip()


@dataclass(frozen=True)
class TableRows:
    """Some rows of a table."""

    offsets: Integers
    columns: list[list[str]]  # those that were asked for, without spaces round the cells
    faults: Faults  # the file's own cells of these rows are empty

    def split(self, max_rows: int) -> Iterator["TableRows"]:
        if len(self.offsets) <= max_rows:
            yield self
            return
        for start in range(0, len(self.offsets), max_rows):
            end = start + max_rows
            faults = Faults(
                (row - start, self.faults[row]) for row in range(start, end) if row in self.faults
            )
            columns = [column[start:end] for column in self.columns]
            yield TableRows(self.offsets[start:end], columns, faults)


@dataclass(frozen=True)
class Table:
    header: list[str]
    chunks: Callable[[Sequence[int]], Iterator[TableRows]]  # of the columns at those places

    def with_columns(self, more: Mapping[str, str | tuple[int, Sequence[PathStep]]]) -> "Table":
        """Each is a constant, or what some steps lead to in the cells at some place."""
        width, added = len(self.header), dict(enumerate(more.values(), len(self.header)))

        def chunks(places: Sequence[int]) -> Iterator[TableRows]:
            wanted = {place: added[place] for place in places if place >= width}
            outer = {how[0] for how in wanted.values() if not isinstance(how, str)}
            read = sorted(outer | {place for place in places if place < width})
            for cells in self.chunks(read):
                own = dict(zip(read, cells.columns, strict=True))
                values = {place: list(map(unwrapped, own[place])) for place in outer}
                for place, how in wanted.items():
                    if isinstance(how, str):
                        own[place] = [how] * len(cells.offsets)
                    else:
                        own[place] = [as_cell(follow(value, how[1])) for value in values[how[0]]]
                yield TableRows(cells.offsets, [own[place] for place in places], cells.faults)

        return Table([*self.header, *more], chunks) if more else self

    def records(self, partition: int) -> Iterator[Record]:
        """Each row's cells, by the names in the header."""
        for cells in self.chunks(range(len(self.header))):
            rows = zip(cells.offsets.tolist(), *map(with_sure_points, cells.columns), strict=True)
            for row, (offset, *texts) in enumerate(rows):
                value = cells.faults.get(row) or dict(zip(self.header, texts, strict=True))
                yield Record(partition, offset, -1, None, value)
