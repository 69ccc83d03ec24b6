"""Tells the forms of file apart."""

import re
from collections.abc import Collection, Iterator

from monitor.decode.records import Record
from monitor.sources.files.delimited import delimited_table
from monitor.sources.files.documents import json_lines, json_values
from monitor.sources.files.parquet import parquet_table
from monitor.sources.files.source import Source
from monitor.sources.files.table import Table

SAMPLE_CHARS = 1 << 18
USUAL_COLUMNS = ("id", "prediction", "label", "timestamp")

_ARRAY = re.compile(r"\s*\[\s*[\[{\]]")
_ARRAY_ON_EACH_LINE = re.compile(r"\s*\[.*\] *\n\s*\[")
_INDENTED_OBJECT = re.compile(r"\s*\{ *\n")


def open_form(source: Source, columns: Collection[str]) -> Table | Iterator[Record]:
    """`columns` are names by which to know the header of a table."""
    if source.start().startswith(b"PAR1"):
        return parquet_table(source)
    with source.text() as text:
        sample = text.read(SAMPLE_CHARS)
    if _ARRAY_ON_EACH_LINE.match(sample):
        return json_lines(source)
    if _ARRAY.match(sample) or _INDENTED_OBJECT.match(sample):
        return json_values(source)
    # The first line alone would not do: it may be a damaged event.
    starts = [line.lstrip()[0] for line in sample.split("\n") if line.strip()][:20]
    is_named_json = re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", source.name.lower())
    if not starts or starts[0] == "{" or starts.count("{") >= (1 if is_named_json else 2):
        return json_lines(source)
    return delimited_table(source, columns)


def file_records(source: Source) -> Iterator[Record]:
    form = open_form(source, USUAL_COLUMNS)
    return form.records() if isinstance(form, Table) else form
