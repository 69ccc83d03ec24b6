"""Tells the forms of file apart, and reads JSON. Its events are handed on as bytes, as in Kafka."""

import contextlib
import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping

from monitor.decode.records import Record
from monitor.errors import UsageError
from monitor.sources.files.delimited import delimited_table
from monitor.sources.files.parquet import parquet_table
from monitor.sources.files.source import CODE_FENCE, MAX_LINE_CHARS, PANDAS_LINES, Source
from monitor.sources.files.table import Table, folded

SAMPLE_CHARS = 1 << 18
CHUNK_CHARS = 1 << 20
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
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_BEFORE_KEY = re.compile(rb'\s*\{(?=\s*")')
_scan = json.JSONDecoder(parse_int=str, strict=False).raw_decode  # used only to find the end


def open_form(source: Source, columns: Collection[str]) -> Table | Iterator[Record]:
    """`columns` are names by which to know the header of a table."""
    form = _form(source, columns)
    if isinstance(form, Table):
        own = set(map(folded, form.header))
        more = {name: value for name, value in source.keys.items() if folded(name) not in own}
        return form.with_columns(more) if form.header else iter(())
    return _with_constants(form, source.keys) if source.keys else form


def _form(source: Source, columns: Collection[str]) -> Table | Iterator[Record]:
    if (start := source.start()).startswith(b"PAR1"):
        return parquet_table(source)
    for magic, what in _REFUSED.items():
        if start.startswith(magic):
            raise UsageError(f"{source.name} is {what}.")
    with source.text() as text:
        sample = text.lines(SAMPLE_CHARS)
    if _INDENTED_OBJECT.match(sample) or (
        _ARRAY.match(sample) and not _ARRAY_ON_EACH_LINE.match(sample)
    ):
        return _json_values(source)
    # The first line may be a damaged event. A table doubles the quotes in a cell of several lines.
    starts_as_json = sample.lstrip()[:1] in ("", "{") or _ARRAY_ON_EACH_LINE.match(sample)
    if starts_as_json or _OBJECT_ON_A_LINE.search(sample):
        return itertools.chain.from_iterable(_blocks_of_lines(source))
    return delimited_table(source, sample, columns)


def file_records(source: Source, columns: Collection[str] | None = None) -> Iterator[Record]:
    """Without `columns`, there is no config yet."""
    form = open_form(source, USUAL_COLUMNS if columns is None else columns)
    if isinstance(form, Table):
        return form.records(source.number)
    return unless_data_frame(source, form) if columns is None else form


def _blocks_of_lines(source: Source) -> Iterator[list[Record]]:
    with source.text() as text:
        first = 1
        while block := text.block():
            lines = map(
                bytes.rstrip,
                block.encode(errors="surrogateescape").split(b"\n"),
                itertools.repeat(b", \t"),
            )
            fence = CODE_FENCE.encode() if CODE_FENCE in block else None
            yield [
                Record(source.number, number, -1, None, line)
                for number, line in enumerate(lines, first)
                if line and not (fence and line.startswith(fence))
            ]
            first = text.lines_read + 1


def _with_constants(records: Iterator[Record], constants: Mapping[str, str]) -> Iterator[Record]:
    """Each object gets those keys first, so that its own of the same name hold."""
    start = (
        json.dumps({key: value or None for key, value in constants.items()})[:-1].encode() + b","
    )
    for record in records:
        if isinstance(record.value, bytes) and (match := _BEFORE_KEY.match(record.value)):
            record.value = start + record.value[match.end() :]
        yield record


def unless_data_frame(source: Source, records: Iterator[Record]) -> Iterator[Record]:
    """Of the layouts of pandas' to_json, only `records` has an object for each row."""
    first, values = list(itertools.islice(records, 2)), []
    with contextlib.suppress(ValueError, RecursionError):
        values = [json.loads(own.value) for own in first if isinstance(own.value, bytes)]
    if layout := _frame_layout(values):
        raise UsageError(
            f"{source.name} holds {layout}. Write an object for each row, as pandas does with "
            f"{PANDAS_LINES}, or write CSV."
        )
    return itertools.chain(first, records)


def _frame_layout(values: list[object]) -> str | None:
    whole = "a whole table in one JSON object"
    match values:
        case [{"columns": list(), "data": list()} | {"schema": {"fields": _}, "data": list()}]:
            return whole
        case [dict(table)] if len(table) > 1 and all(type(own) is dict for own in table.values()):
            return whole if len(set(map(tuple, table.values()))) == 1 else None
        case [[str() | int() | float(), _, *_], *_]:
            return "rows as lists, without the names of the columns"
    return None


def _chunks(source: Source) -> Iterator[str]:
    """The last is empty."""
    with source.text() as text:
        while chunk := text.read(CHUNK_CHARS):
            yield chunk
    yield ""


def _json_values(source: Source) -> Iterator[Record]:
    """The items of an array, or indented objects one after another, a chunk at a time."""
    source.unit = "item"
    text, at, number, is_in_array = "", 0, 1, False
    for chunk in _chunks(source):
        text, at = text[at:] + chunk, 0
        while (gap := _BETWEEN_VALUES.match(text, at)) and (at := gap.end()) < len(text):
            if text[at] == ("]" if is_in_array else "["):
                is_in_array, at = not is_in_array, at + 1
                continue
            try:
                _, end = _scan(text, at)
            except (ValueError, RecursionError) as error:
                if chunk and len(text) - at < MAX_LINE_CHARS:
                    break  # the rest of it may be in the next chunk
                raise source.error(
                    number,
                    f"it is not JSON ({getattr(error, 'msg', 'nested too deeply')}), or has over "
                    f"{MAX_LINE_CHARS:,} characters. Mend it, or export the file again",
                ) from None
            value = text[at:end].encode(errors="surrogateescape")
            yield Record(source.number, number, -1, None, value)
            at, number = end, number + 1
    if is_in_array:
        raise source.error(number, "the file ends before its array does. Export it again")
