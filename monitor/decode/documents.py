"""Parses one record's JSON, key or header."""

import contextlib
import json
import zlib
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from monitor.decode.records import BadEvent, Record
from monitor.syntax.paths import EventPath, follow

SCHEMA_HEADER = "__value_schema_id"
FOR_APICURIO = (
    "Apicurio's own framing is not read: set its serializer as docs/reference/registry.md says"
)
MAX_DEPTH = 100
MAX_KEY_BYTES = 1 << 16  # of a key that is read as JSON

MAX_INFLATED_BYTES = 16 << 20  # of one batch

GZIP = b"\x1f\x8b"
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))
_NOT_OPENINGS = bytes(set(range(256)) - set(b"[{"))
_decode = msgspec.json.Decoder().decode


def document_of(record: Record, max_bytes: int) -> object:
    value = record.value
    if isinstance(value, bytes):
        try:
            return parse_json(value, max_bytes)
        except BadEvent as fault:
            headers = dict(record.headers) if fault.reason == "undecodable" else {}
            if SCHEMA_HEADER in headers:
                fault.detail = "a header names its schema: set schema_registry.url"
            elif any(name.startswith("apicurio.value.") for name in headers):
                fault.detail = FOR_APICURIO
            raise
    if isinstance(value, BadEvent):
        raise value
    return value


def growth(value: object, max_bytes: int) -> int:
    """How many bytes inflating a record's value will make."""
    if type(value) is not bytes or value[:2] != GZIP:
        return 0
    return size if (size := _size_of(value)) <= max_bytes else 0


def _size_of(gzipped: bytes) -> int:
    return max(len(gzipped), int.from_bytes(gzipped[-4:], "little"))


def inflated(value: bytes, max_bytes: int) -> bytes:
    """A body may be gzipped. It ends with its size, and is held to that."""
    is_gzip = value[:2] == GZIP
    if (size := _size_of(value) if is_gzip else len(value)) > max_bytes:
        raise BadEvent(
            "too_large",
            f"{'by the end of its gzip, ' * is_gzip}{size:,} bytes is over limits.event_bytes "
            f"({max_bytes:,})",
        )
    if not is_gzip:
        return value
    gzip = zlib.decompressobj(zlib.MAX_WBITS | 16)
    with contextlib.suppress(zlib.error):
        whole = gzip.decompress(value, size + 1)
        if gzip.eof and not gzip.unused_data:
            return whole
    raise BadEvent("undecodable", "it is gzipped, but damaged or cut short")


def parse_json(value: bytes, max_bytes: int) -> dict[str, Any] | list[Any]:
    if len(value) > max_bytes or value[:2] == GZIP:
        value = inflated(value, max_bytes)
    if len(value) > 2 * MAX_DEPTH and _is_deep(value):
        raise BadEvent("too_deep", f"it is nested more than {MAX_DEPTH} levels deep")
    try:
        document = _decode(value)
    except ValueError:
        document = _parse_leniently(value)
    if not isinstance(document, (dict, list)):
        raise BadEvent("undecodable", "it is JSON, but not an object")
    return document


def _is_deep(value: bytes) -> bool:
    if len(value.translate(None, _NOT_OPENINGS)) <= MAX_DEPTH:
        return False
    unescaped = value.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_MARKS), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]  # outside strings
    depths = np.where(brackets | 0x20 == ord("{"), 1, -1).cumsum()  # which makes [ a {
    return bool((depths > MAX_DEPTH).any())


def _parse_leniently(value: bytes) -> object:
    """Accept a byte-order mark, the NaN that Python's json module writes, and stray bytes.

    Stray bytes become lone surrogates, which no id or name accepts. So they cost the event only
    if they are in a field that is used.
    """
    try:
        return json.loads(value.decode("utf-8-sig", "surrogateescape"))
    except ValueError:
        raise BadEvent("undecodable", _not_json(value)) from None


def _not_json(value: bytes) -> str:
    if len(value) > 5 and value[0] == 0:
        return "it is in a schema registry's wire format: set schema_registry.url"
    if value[:2] in (b"\3\0", b"\3\5"):
        return "it is in AWS Glue's wire format, which is not read: send JSON"
    if value.lstrip()[:1] in (b"{", b"["):
        return "it is not valid JSON: check that the producer sends one whole event"
    return (
        "it is not JSON, and bare Protobuf or Avro is not read: send JSON, or a schema registry's "
        "wire format"
    )


def field_at(record: Record, document: object, path: EventPath) -> object:
    if path.origin == "value":
        return follow(document, path.steps)
    if path.origin == "header":
        return decode_text(dict(record.headers).get(str(path.steps[0])))
    if not path.steps or record.key is None:
        return decode_text(record.key)
    try:
        return follow(parse_json(record.key, MAX_KEY_BYTES), path.steps)
    except BadEvent:
        return UNSET


def decode_text(raw: bytes | None) -> object:
    """A key or header as text. Bytes that are not UTF-8 stay bytes, which no field accepts."""
    try:
        return UNSET if raw is None else raw.decode()
    except UnicodeDecodeError:
        return raw
