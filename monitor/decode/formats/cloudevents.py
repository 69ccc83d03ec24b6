"""CloudEvents. A structured event is turned into a binary one, so one config reads both modes."""

from collections.abc import Mapping

from msgspec.structs import replace

from monitor.decode.fields import decode_text, parse_json
from monitor.decode.formats.message import (
    Context,
    Message,
    at,
    document_of,
    first,
    from_base64,
    has,
    header,
    to_bytes,
)
from monitor.decode.records import Record
from monitor.syntax.text import as_text


def cloudevents(record: Record, context: Context) -> Message:
    record, payload = unwrap(record, context)
    fields = {
        "id": first(at(payload, "id"), header(record, "ce_id")),
        "time": first(at(payload, "timestamp"), header(record, "ce_time")),
    }
    if not isinstance(payload, Mapping) and payload is not None:
        fields["class"] = payload
    return Message(record, payload, fields)


def unwrap(record: Record, context: Context) -> tuple[Record, object]:
    """The record with the attributes as `ce_` headers, and the data."""
    content_type = str(header(record, "content-type")).lower()
    if content_type.startswith("text/plain") and isinstance(record.value, bytes):
        return record, _data(record.value, context)
    event = document_of(record, context)
    # A file has no headers to tell the mode by.
    is_structured = content_type.startswith("application/cloudevents") or (
        has(event, "specversion") and "ce_specversion" not in dict(record.headers)
    )
    if not is_structured or not isinstance(event, Mapping):
        return record, event
    attributes = [
        (f"ce_{name}", to_bytes(text))
        for name, value in event.items()
        if name not in ("data", "data_base64") and (text := as_text(value))
    ]
    data = event.get("data")
    if event.get("data_base64") is not None:
        data = from_base64(event["data_base64"])
    if isinstance(data, str | bytes):
        data = _data(to_bytes(data) if isinstance(data, str) else data, context)
    return replace(record, headers=[*record.headers, *attributes]), data


def _data(raw: bytes, context: Context) -> object:
    """JSON, or else a bare class or score."""
    if raw.lstrip().startswith((b"{", b"[")):
        return parse_json(raw, context.max_bytes)
    return decode_text(raw.strip().removeprefix(b'"').removesuffix(b'"'))
