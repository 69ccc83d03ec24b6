"""Tells the forms of file apart."""

import re
from collections.abc import Collection, Iterator

from monitor.decode.records import Record
from monitor.errors import UsageError
from monitor.sources.files.delimited import delimited_table
from monitor.sources.files.documents import (
    json_lines,
    json_values,
    unless_data_frame,
    with_constants,
)
from monitor.sources.files.parquet import parquet_table
from monitor.sources.files.source import Source
from monitor.sources.files.table import Table

SAMPLE_CHARS = 1 << 18
USUAL_COLUMNS = ("id", "prediction", "label", "timestamp")

_REFUSED = {
    b"PK\x03\x04": "a spreadsheet (.xlsx, .ods) or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"ARROW1": "an Arrow file. Save it as Parquet or CSV",
    b"Obj\x01": "an Avro file. Save it as Parquet or JSON Lines",
}
_ARRAY = re.compile(r"\s*\[\s*[\[{\]]")
_ARRAY_ON_EACH_LINE = re.compile(r"\s*\[.*\] *\n\s*\[")
_INDENTED_OBJECT = re.compile(r"\s*\{ *\n")
_OBJECT_ON_A_LINE = re.compile(r'^ *\{ *"[^"\t\n][^\t\n]*\}[, ]*$', re.MULTILINE)


def open_form(source: Source, columns: Collection[str]) -> Table | Iterator[Record]:
    """`columns` are names by which to know the header of a table."""
    form = _form(source, columns)
    if isinstance(form, Table):
        return form.with_constants(source.keys) if form.header else iter(())
    return with_constants(form, source.keys) if source.keys else form


def _form(source: Source, columns: Collection[str]) -> Table | Iterator[Record]:
    if (start := source.start()).startswith(b"PAR1"):
        return parquet_table(source)
    for magic, what in _REFUSED.items():
        if start.startswith(magic):
            raise UsageError(f"{source.name} is {what}.")
    with source.text() as text:
        sample = text.lines(SAMPLE_CHARS)
    if _ARRAY_ON_EACH_LINE.match(sample):
        return json_lines(source)
    if _ARRAY.match(sample) or _INDENTED_OBJECT.match(sample):
        return json_values(source)
    # The first line may be a damaged event. A table doubles the quotes in a cell of several lines.
    if sample.lstrip()[:1] in ("", "{") or _OBJECT_ON_A_LINE.search(sample):
        return json_lines(source)
    return delimited_table(source, sample, columns)


def file_records(source: Source, columns: Collection[str] | None = None) -> Iterator[Record]:
    """Without `columns`, there is no config yet."""
    form = open_form(source, USUAL_COLUMNS if columns is None else columns)
    if isinstance(form, Table):
        return form.records(source.number)
    return unless_data_frame(source, form) if columns is None else form
