"""Debezium's change events, in their envelope or flattened. The payload is the table's row."""

from msgspec import UNSET
from msgspec.structs import replace

from monitor.decode.documents import document_of
from monitor.decode.formats.message import (
    Context,
    Message,
    at,
    first,
    header,
    keys_of,
    to_bytes,
)
from monitor.decode.records import Record
from monitor.syntax.text import as_text


def without_schema(event: object) -> object:
    keys = keys_of(event)
    return keys["payload"] if "schema" in keys and "payload" in keys else event


def is_envelope(event: object) -> bool:
    keys = keys_of(event)
    return "op" in keys and ("source" in keys or "after" in keys)


def debezium(record: Record, context: Context) -> Message | None:
    event = without_schema(document_of(record, context.max_bytes))
    if event is None:
        # A tombstone follows the delete that was counted already. It is dated by Kafka and not by
        # the database, so it could outrank a row that was inserted again at once.
        return None
    keys = keys_of(event)
    if is_envelope(event):
        source = keys_of(keys.get("source"))
        operation, time = keys["op"], first(source.get("ts_ms"), keys.get("ts_ms"))
        row = keys.get("before" if operation == "d" else "after", UNSET)
        if table := as_text(source.get("table")):
            record = replace(record, headers=[*record.headers, ("__table", to_bytes(table))])
    else:
        is_deleted = as_text(keys.get("__deleted")) == "true"
        operation = (
            "d" if is_deleted else first(keys.get("__op"), header(dict(record.headers), "__op"))
        )
        row, time = event, first(keys.get("__source_ts_ms"), keys.get("__ts_ms"))
    if operation in ("t", "m") or (operation == "d" and context.stream == "predictions"):
        return None
    if operation == "r" or (time is UNSET and operation != "d"):
        time = first(at(row, "timestamp"), time)  # a snapshot's time says nothing about its rows
    return Message(record, row, {"time": time}, is_deletion=operation == "d")
