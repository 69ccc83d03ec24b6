"""Records from JSON Lines and CSV files."""

import csv
import io
from collections.abc import Iterator
from typing import BinaryIO

from monitor.decode.records import Record, Row
from monitor.errors import UsageError


def read_records(file: io.BufferedReader, name: str) -> Iterator[Record]:
    """The file's content decides its format. A record's offset is its line number."""
    is_json = file.peek().removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
    is_json |= name.lower().endswith((".jsonl", ".ndjson", ".json"))
    return _json_lines(file) if is_json else _csv_rows(file, name)


def _json_lines(file: BinaryIO) -> Iterator[Record]:
    for number, line in enumerate(file, 1):
        if not line.isspace():
            yield Record(0, number, -1, None, line)


def _csv_rows(file: BinaryIO, name: str) -> Iterator[Record]:
    rows = csv.reader(io.TextIOWrapper(file, "utf-8-sig", newline=""))
    try:
        header = [column.strip() for column in next(rows, [])]
        for cells in rows:
            if any(cells):
                yield Record(0, rows.line_num, -1, None, Row(zip(header, cells, strict=False)))
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except csv.Error as error:
        raise UsageError(f"{name}, line {rows.line_num}: {error}. Check the quotes.") from None
