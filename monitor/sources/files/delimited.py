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
from operator import itemgetter
from typing import NamedTuple

from monitor.decode.columns import Faults, integers
from monitor.decode.records import BadEvent
from monitor.errors import UsageError
from monitor.sources.files.source import CODE_FENCE, MAX_LINE_CHARS, Source
from monitor.sources.files.table import Table, TableRows, folded

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100
TOTALS = ("total", "totals", "grandtotal", "sum")

_Rows = list[list[str]]
_reader = partial(csv.reader, skipinitialspace=True, strict=True)
_shape = partial(re.sub, "[0-9]+", "0")


class _Layout(NamedTuple):
    separator: str
    header: list[str]
    header_end: int  # its last line
    body: _Rows  # the rows of the sample below it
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
    values = {(place, _shape(cell)) for cells in layout.body for place, cell in enumerate(cells)}
    alike = [name for at, name in enumerate(layout.header) if name and (at, _shape(name)) in values]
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
    blocks = filter(itemgetter(0), (_fitted(*own, layout) for own in _blocks(source, layout)))
    following = next(blocks, None)
    while following:
        (rows, lines, faults), following = following, next(blocks, None)
        # A last row that sums the others would pass for an event with the id `Total`.
        last = [cell.strip() for cell in rows[-1][: layout.usual_width]]
        if following is None and folded(last[0]) in TOTALS and not all(last):
            fault = BadEvent("undecodable", "it looks like a row of totals: remove it")
            faults.add(len(rows) - 1, fault)
            rows[-1] = [""] * len(layout.header)
        columns = [list(map(str.strip, map(itemgetter(place), rows))) for place in places]
        yield TableRows(integers(lines), columns, faults)


def _blocks(source: Source, layout: _Layout) -> Iterator[tuple[_Rows, list[int]]]:
    """The rows that begin in each block of the text, and the line on which each does."""
    with source.text() as text:
        first = layout.header_end + 1
        for _ in range(layout.header_end):
            text.lines(0)
        while block := io.StringIO(text.block()).readlines():
            further = iter(partial(text.lines, 0), "")  # into which the last row may run on
            reader = _reader(chain(block, further), delimiter=layout.separator)
            rows, ends = [], [0]
            try:
                while ends[-1] < len(block):
                    rows.append(next(reader))
                    ends.append(reader.line_num)
            except csv.Error:
                raise source.error(
                    first + ends[-1],
                    "a quote in this row is not closed, or text follows it. Close it, and write a "
                    'quote within a quoted cell as ""',
                ) from None
            *lines, first = (first + end for end in ends)
            if ends[-1] > len(rows):
                _check_long_rows(source, layout, rows, lines)
            yield rows, lines


def _check_long_rows(source: Source, layout: _Layout, rows: _Rows, lines: list[int]) -> None:
    """Two stray quotes make valid CSV, in which each line of one row has a whole row's cells."""
    for line, cells in zip(lines, rows, strict=True):
        parts = [own.split(layout.separator) for own in layout.separator.join(cells).split("\n")]
        if len(parts) > 1 and set(map(len, parts)) == {layout.usual_width}:
            last = line + len(parts) - 1
            if len({(_shape(id_), len(id_)) for id_, *_ in parts}) == 1:
                problem = f"a quote opens here and closes only on line {last}. Remove it"
                raise source.error(line, problem)
            text = f"quotes make one row of lines {line} to {last}"
            source.note(text, "If each is a row, remove the quotes.", "joined", on_values=True)


def _fitted(rows: _Rows, lines: list[int], layout: _Layout) -> tuple[_Rows, list[int], Faults]:
    """Without the rows that hold no event. Each of the others has a cell for each column."""
    width, faults = len(layout.header), Faults()
    signs = {"", CODE_FENCE, *layout.header[:1]}  # files put end to end repeat their header
    firsts = map(str.strip, map(itemgetter(0), rows))
    if set(map(len, rows)) == {width} and signs.isdisjoint(firsts):
        return rows, lines, faults
    fitted: dict[int, list[str]] = {}
    for line, cells in zip(lines, rows, strict=True):
        if len(cells) != width or cells[0].strip() in signs:
            cells = list(map(str.strip, cells))
            if not any(cells) or cells in (layout.header, [CODE_FENCE]):
                continue
            if fault := _misfit(cells, layout):
                faults.add(len(fitted), fault)
                cells = []
            cells += [""] * (width - len(cells))
        fitted[line] = cells
    return list(fitted.values()), list(fitted), faults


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
