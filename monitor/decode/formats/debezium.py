"""Debezium's change events, in their envelope or flattened. The payload is the table's row."""

from msgspec import UNSET
from msgspec.structs import replace

from monitor.decode.formats.message import (
    Context,
    Message,
    at,
    document_of,
    first,
    has,
    header,
    to_bytes,
)
from monitor.decode.records import Record
from monitor.syntax.text import as_text


def without_schema(event: object) -> object:
    return at(event, "payload") if has(event, "schema", "payload") else event


def is_envelope(event: object) -> bool:
    return has(event, "op") and (has(event, "source") or has(event, "after"))


def debezium(record: Record, context: Context) -> Message | None:
    event = without_schema(document_of(record, context))
    if event is None:
        # A tombstone follows the delete that was counted already. It is dated by Kafka and not by
        # the database, so it could outrank a row that was inserted again at once.
        return None
    if is_envelope(event):
        operation, time = at(event, "op"), first(at(event, "source", "ts_ms"), at(event, "ts_ms"))
        row = at(event, "before" if operation == "d" else "after")
        if table := as_text(at(event, "source", "table")):
            record = replace(record, headers=[*record.headers, ("__table", to_bytes(table))])
    else:
        is_deleted = as_text(at(event, "__deleted")) == "true"
        operation = "d" if is_deleted else first(at(event, "__op"), header(record, "__op"))
        row, time = event, first(at(event, "__source_ts_ms"), at(event, "__ts_ms"))
    if operation in ("t", "m") or (operation == "d" and context.stream == "predictions"):
        return None
    if operation == "r" or (time is UNSET and operation != "d"):
        time = first(at(row, "timestamp"), time)  # a snapshot's time says nothing about its rows
    return Message(record, row, {"time": time}, is_deletion=operation == "d")
