"""Records from files, as people save them. A file's content decides its form, not its name."""

from collections.abc import Iterator
from pathlib import Path

from monitor.decode.records import Record
from monitor.sources.files.forms import file_records
from monitor.sources.files.source import open_source


def read_records(path: Path) -> Iterator[Record]:
    """For a file whose config is yet to be written. What cannot be read raises UsageError.

    A table gives each row's cells by their column's name, and JSON gives bytes.
    """
    with open_source(path) as source:
        yield from file_records(source)
