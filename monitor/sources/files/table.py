"""What CSV and Parquet have in common: named columns, and rows of text."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from monitor.decode.records import BadEvent, Record, Row

Cells = Iterator[tuple[int, Sequence[str] | BadEvent]]  # with the offset of each row

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?")


def folded(name: str) -> str:
    """What is left of a column's name without letter case and spacing."""
    return re.sub(r"[\s_\-#\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: Callable[[], Cells]  # from the top, each time

    def records(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Record]:
        """Rows whose columns have these names. Outside `verbatim`, 0,5 becomes 0.5."""
        for offset, cells in self.rows():
            if isinstance(cells, BadEvent):
                yield Record(0, offset, -1, None, cells)
                continue
            row = Row(zip(names, cells, strict=False))
            if "," in "".join(cells):
                for name, cell in row.items():
                    if "," in cell and name not in verbatim and _DECIMAL_COMMA.fullmatch(cell):
                        row[name] = cell.replace(",", ".")
            yield Record(0, offset, -1, None, row)
