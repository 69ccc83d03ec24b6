"""What CSV and Parquet have in common: named columns, of text, read a chunk of rows at a time."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from monitor.core.columns import Integers
from monitor.decode.columns import Faults
from monitor.decode.records import Record

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?")


def folded(name: str) -> str:
    """What is left of a column's name without letter case and spacing."""
    return re.sub(r"[\s_\-#\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Cells:
    """Some rows of a table."""

    offsets: Integers
    columns: list[list[str]]  # those that were asked for, without spaces round the cells
    faults: Faults  # the cells of these rows are empty

    def split(self, max_rows: int) -> Iterator["Cells"]:
        if len(self.offsets) <= max_rows:
            yield self
            return
        for start in range(0, len(self.offsets), max_rows):
            end = start + max_rows
            faults = Faults(
                (row - start, self.faults[row]) for row in range(start, end) if row in self.faults
            )
            columns = [column[start:end] for column in self.columns]
            yield Cells(self.offsets[start:end], columns, faults)


@dataclass(frozen=True)
class Table:
    header: list[str]
    chunks: Callable[[Sequence[int]], Iterator[Cells]]  # of the columns at those places

    def records(self) -> Iterator[Record]:
        """Each row's cells, by the names in the header."""
        for cells in self.chunks(range(len(self.header))):
            rows = zip(cells.offsets.tolist(), *map(with_points, cells.columns), strict=True)
            for row, (offset, *texts) in enumerate(rows):
                value = cells.faults.get(row) or dict(zip(self.header, texts, strict=True))
                yield Record(0, offset, -1, None, value)


def with_points(column: list[str]) -> list[str]:
    """0,5 becomes 0.5."""
    if "," not in "".join(column):
        return column
    return [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in column]
