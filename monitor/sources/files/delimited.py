"""CSV and its relatives: finds the separator and the header, and checks each row against them.

csv.Sniffer is not used, because title rows and decimal commas mislead it.
"""

import contextlib
import csv
import itertools
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from monitor.decode.records import BadEvent
from monitor.sources.files.source import CODE_FENCE, MAX_LINE_CHARS, Source
from monitor.sources.files.table import Cells, Table, folded

SEPARATORS = ",;\t|"
SAMPLE_LINES = 100
TOTALS = ("total", "totals", "grandtotal", "sum")


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    header_line: int
    usual_width: int
    fit: tuple[int, int]  # how many of the known columns it has; how many rows it splits evenly


def delimited_table(source: Source, columns: Collection[str]) -> Table:
    csv.field_size_limit(MAX_LINE_CHARS)
    with contextlib.closing(source.lines()) as lines:
        sample = list(itertools.islice(lines, SAMPLE_LINES))
    known = set(map(folded, columns))
    layout = max((_layout(sample, s, known) for s in SEPARATORS), key=lambda layout: layout.fit)
    return Table(layout.header, lambda: _without_totals(_rows(source, layout, known)))


def _layout(sample: Iterable[str], separator: str, known: set[str]) -> _Layout:
    # A line at a time, so that a stray quote in a title does not swallow the header.
    split = (next(csv.reader([s], delimiter=separator, skipinitialspace=True), []) for s in sample)
    stripped = ([cell.strip() for cell in cells] for cells in split)
    rows = {line: cells for line, cells in enumerate(stripped, 1) if any(cells)} or {1: []}
    widths = Counter(map(len, reversed(rows.values())))  # in a tie, rows outvote titles
    width, even_rows = widths.most_common(1)[0]

    def likeness(line: int) -> tuple[int, bool]:
        cells = rows[line]
        is_full = abs(len(cells) - width) <= 1 and sum(map(bool, cells)) > width / 2
        return len(known.intersection(map(folded, cells))), is_full

    line = max(rows, key=likeness)
    return _Layout(separator, rows[line], line, width, (likeness(line)[0], even_rows * (width > 1)))


def _rows(source: Source, layout: _Layout, known: set[str]) -> Cells:
    header, line = layout.header, layout.header_line + 1
    named = max((place + 1 for place, name in enumerate(header) if name), default=0)
    used = [place for place, name in enumerate(header) if folded(name) in known]
    lines = itertools.islice(source.lines(), layout.header_line, None)
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            start, line = line, layout.header_line + reader.line_num + 1
            cells = list(map(str.strip, raw))
            if line - start > 1 and any("\n" in cell for p in used for cell in cells[p : p + 1]):
                raise source.error(
                    start, f"a quote opens here and closes only on line {line - 1}. Remove it"
                )
            # Files put end to end repeat their header.
            if not any(cells) or cells == header or cells == [CODE_FENCE]:
                continue
            if len(cells) == len(header) or (
                named <= len(cells) == layout.usual_width and not any(cells[len(header) :])
            ):
                yield start, cells
            else:
                yield start, _ragged(len(cells), len(header), layout.separator)
    except csv.Error:
        raise source.error(
            line,
            "a quote in this row is not closed, or text follows it. Close it, and write a quote "
            'within a quoted cell as ""',
        ) from None


def _without_totals(rows: Cells) -> Cells:
    """A last row that sums the others would pass for an event with the id `Total`."""
    if (last := next(rows, None)) is None:
        return
    for row in rows:
        yield last
        last = row
    line, cells = last
    if not isinstance(cells, BadEvent) and folded(cells[0]) in TOTALS and not all(cells):
        cells = BadEvent("undecodable", "it looks like a row of totals: remove it")
    yield line, cells


def _ragged(cells: int, columns: int, separator: str) -> BadEvent:
    remedy = f"put quotes round cells that hold {separator!r}"
    return BadEvent(
        "undecodable",
        f"the header has {columns} cells and this row has {cells}: "
        + (remedy if cells > columns else "complete the row, or remove it"),
    )
