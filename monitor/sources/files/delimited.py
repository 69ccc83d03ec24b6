"""CSV and its relatives: finds the header, and checks each row against it.

The header is the row with the most names that the config knows, and the separator is the one that
shows them. csv.Sniffer, CleverCSV and DuckDB know no names, and take the commas of a list in a
tab-separated cell for the separator.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from monitor.decode.columns import Faults, integers
from monitor.decode.records import BadEvent
from monitor.errors import UsageError
from monitor.sources.files.source import CODE_FENCE, MAX_LINE_CHARS, Source
from monitor.sources.files.table import Table, TableRows, folded

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100
TOTALS = ("total", "totals", "grandtotal", "sum")

_reader = partial(csv.reader, skipinitialspace=True, strict=True)


class _Layout(NamedTuple):
    separator: str
    header: list[str]
    header_end: int  # its last line
    body: list[list[str]]  # the rows of the sample below it
    usual_width: int
    known_names: int
    even_rows: int  # how many have the usual width, unless that is one cell


def delimited_table(source: Source, start: str, columns: Collection[str]) -> Table:
    """`start` is the first lines of the file."""
    csv.field_size_limit(MAX_LINE_CHARS)
    sample = io.StringIO(start).readlines()
    known = set(map(folded, columns))
    layouts = (_layout(sample, separator, known) for separator in SEPARATORS)
    layout = max(layouts, key=lambda layout: (layout.known_names, layout.even_rows))
    if not layout.known_names and not layout.even_rows and _layout(sample, " ", known).even_rows:
        raise UsageError(
            f"{source.name} has spaces between its columns. Write it with commas, semicolons, "
            "tabs or bars, as R's write.csv does."
        )
    if not layout.known_names and _lacks_header(layout):
        raise UsageError(
            f"{source.name} has no header: line {layout.header_end} looks like the rows below it. "
            "Add a first line that names the columns, such as id,prediction,label."
        )
    if _has_row_names(layout, sample):
        source.note(
            "its rows have one cell more than its header, so the first was taken for a row name",
            "If it is not, name every column.",
            on_values=True,
        )
        layout = layout._replace(header=["", *layout.header])
    return Table(layout.header, partial(_chunks, source, layout))


def _sample_rows(sample: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each with its last line. A stray quote in a title does not swallow the header."""
    end = 0
    while end < len(sample):
        reader = _reader(islice(sample, end, None), delimiter=separator)
        try:
            cells, end = next(reader), end + reader.line_num
        except csv.Error:
            cells, end = [sample[end]], end + 1
        yield end, [cell.strip() for cell in cells]


def _layout(sample: list[str], separator: str, known: set[str]) -> _Layout:
    first_rows = islice(_sample_rows(sample, separator), SAMPLE_ROWS)
    rows = {end: cells for end, cells in first_rows if any(cells)} or {1: []}
    widths = Counter(map(len, reversed(rows.values())))  # in a tie, rows outvote titles
    width, even_rows = widths.most_common(1)[0]

    def likeness(end: int) -> tuple[int, bool]:
        cells = rows[end]
        is_full = abs(len(cells) - width) <= 1 and sum(map(bool, cells)) > width / 2
        return len(known.intersection(map(folded, cells))), is_full

    end = max(rows, key=likeness)
    body = [cells for own, cells in rows.items() if own > end and cells != rows[end]]
    return _Layout(
        separator, rows[end], end, body, width, likeness(end)[0], even_rows * (width > 1)
    )


def _lacks_header(layout: _Layout) -> bool:
    """Whether most of its names are, but for their digits, values of their own columns."""
    names = list(filter(None, layout.header))
    if names == list(map(str, range(len(names)))):  # as pandas numbers columns
        return False
    shape = partial(re.sub, "[0-9]+", "0")
    values = {(place, shape(cell)) for cells in layout.body for place, cell in enumerate(cells)}
    alike = [name for at, name in enumerate(layout.header) if name and (at, shape(name)) in values]
    return len(alike) > len(names) / 2


def _has_row_names(layout: _Layout, sample: list[str]) -> bool:
    """R's write.table gives them no header. Without tabs or quotes, a stray comma looks alike."""
    return (
        {len(cells) for cells in layout.body} == {len(layout.header) + 1}
        and any(cells[-1] for cells in layout.body)
        and len({cells[0] for cells in layout.body}) == len(layout.body)
        and (layout.separator == "\t" or sample[layout.header_end].startswith('"'))
    )


def _chunks(source: Source, layout: _Layout, places: Sequence[int]) -> Iterator[TableRows]:
    """One for each block of the text."""
    width, signs = len(layout.header), {"", CODE_FENCE, *layout.header[:1]}
    rows: list[list[str]] = []
    lines: list[int] = []  # on which each row begins
    faults, end = Faults(), layout.header_end

    def chunk() -> TableRows:
        columns = [[cells[place].strip() for cells in rows] for place in places]
        return TableRows(integers(lines), columns, faults)

    with source.text() as text:
        all_lines = chain.from_iterable(map(io.StringIO, iter(text.block, "")))
        reader = _reader(islice(all_lines, end, None), delimiter=layout.separator)
        block_end = 0
        try:
            for cells in reader:
                line, end, fault = end + 1, layout.header_end + reader.line_num, None
                if end > line:
                    _note_if_rows_are_joined(source, layout, cells, line, end)
                if len(cells) != width or cells[0].strip() in signs:
                    if _holds_no_event(cells := [cell.strip() for cell in cells], layout):
                        continue
                    fault = _misfit(cells, layout)
                    cells = [""] * width if fault else cells + [""] * (width - len(cells))
                if rows and text.lines_read != block_end:
                    yield chunk()
                    rows, lines, faults = [], [], Faults()
                if fault:
                    faults.add(len(rows), fault)
                rows.append(cells)
                lines.append(line)
                block_end = text.lines_read
        except csv.Error:
            if rows:
                yield chunk()
            raise source.error(
                end + 1,
                "a quote in this row is not closed, or text follows it. Close it, and write a "
                'quote within a quoted cell as ""',
            ) from None
    # A last row that sums the others would pass for an event with the id `Total`.
    if (
        rows
        and folded(rows[-1][0]) in TOTALS
        and not all(map(str.strip, rows[-1][: layout.usual_width]))
    ):
        faults.add(
            len(rows) - 1, BadEvent("undecodable", "it looks like a row of totals: remove it")
        )
        rows[-1] = [""] * width
    if rows:
        yield chunk()


def _note_if_rows_are_joined(
    source: Source, layout: _Layout, cells: list[str], line: int, end: int
) -> None:
    """Two stray quotes make valid CSV, in which each line of one row has a whole row's cells."""
    lines = layout.separator.join(cells).split("\n")
    if all(own.count(layout.separator) + 1 == layout.usual_width for own in lines):
        source.note(
            f"quotes make one row of lines {line} to {end}",
            "If each line is a row, remove those quotes.",
            "joined rows",
            on_values=True,
        )


def _holds_no_event(cells: list[str], layout: _Layout) -> bool:
    """Files put end to end repeat their header."""
    return not any(cells) or cells in (layout.header, [CODE_FENCE])


def _misfit(cells: list[str], layout: _Layout) -> BadEvent | None:
    """The header or the usual row may end in separators that the other lacks."""
    width, count = len(layout.header), len(cells)
    is_rest_empty = not any(cells[width:]) and not any(layout.header[count:])
    if count == width or (count == layout.usual_width and is_rest_empty):
        return None
    remedy = f"put quotes round cells that hold {layout.separator!r}, or name every column"
    return BadEvent(
        "undecodable",
        f"the header has {width} cells and this row has {count}: "
        + (remedy if count > width else "complete the row, or remove it"),
    )
