"""Records from files, as people save them. A file's content decides its form, not its name."""

from collections.abc import Iterator
from pathlib import Path

from monitor.config.schema import TaskConfig
from monitor.core.events import Stream
from monitor.decode.records import Record
from monitor.sources.files.forms import file_records
from monitor.sources.files.source import open_source
from monitor.sources.files.stream import FileStream


def read_records(
    path: Path, task: TaskConfig | None = None, stream: Stream = "predictions"
) -> Iterator[Record]:
    """A table gives Rows, and JSON gives bytes. What cannot be read raises UsageError.

    Given a task, the columns and cells of a table are spelled as its stream expects them.
    """
    with open_source(path) as source:
        yield from file_records(source) if task is None else FileStream(source, task, stream)
