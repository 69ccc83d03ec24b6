"""Parses one record's JSON, key or header."""

import json
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from monitor.decode.records import BadEvent, Record
from monitor.syntax.paths import EventPath, follow

MAX_DEPTH = 100
MAX_KEY_BYTES = 1 << 16  # of a key that is read as JSON

_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))
_decode = msgspec.json.Decoder().decode


def document_of(record: Record, max_bytes: int) -> object:
    value = record.value
    if isinstance(value, bytes):
        return parse_json(value, max_bytes)
    if isinstance(value, BadEvent):
        raise value
    return value


def parse_json(value: bytes, max_bytes: int) -> dict[str, Any] | list[Any]:
    if len(value) > max_bytes:
        raise BadEvent(
            "too_large", f"{len(value):,} bytes is over limits.event_bytes ({max_bytes:,})"
        )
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
    if value.count(b"[") + value.count(b"{") <= MAX_DEPTH:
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
    return "it is not JSON in UTF-8; if a header names its schema, set schema_registry.url"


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
