"""Reads the values at some paths from a record. A path that leads nowhere gives UNSET."""

import json
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import UNSET

from monitor.decode.paths import EventPath, follow
from monitor.decode.records import BadEvent, Record, Row

MAX_DEPTH = 100

_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++', re.DOTALL)


class FieldReader:
    def __init__(self, paths: Sequence[EventPath | None], max_event_bytes: int) -> None:
        self._paths = paths
        self._max_bytes = max_event_bytes

    def read(self, record: Record) -> Sequence[Any]:
        value = record.value
        if isinstance(value, Row):
            return [_cell(value, path) for path in self._paths]
        document = self._parse(value) if isinstance(value, bytes) else value
        return [_field(record, document, path) for path in self._paths]

    def _parse(self, value: bytes) -> object:
        if len(value) > self._max_bytes:
            raise BadEvent(
                "too_large",
                f"{len(value):,} bytes is over limits.event_bytes ({self._max_bytes:,})",
            )
        if len(value) > MAX_DEPTH and _is_too_deep(value):
            raise BadEvent("too_deep", f"it is nested more than {MAX_DEPTH} levels deep")
        try:
            document = msgspec.json.decode(value)
        except ValueError:
            document = _parse_leniently(value)
        if not isinstance(document, dict | list):
            raise BadEvent("undecodable", "it is JSON, but not an object")
        return document


def _is_too_deep(value: bytes) -> bool:
    if value.count(b"[") + value.count(b"{") <= MAX_DEPTH:
        return False
    depths = accumulate(1 if byte in b"[{" else -1 for byte in _NOT_BRACKETS.sub(b"", value))
    return any(depth > MAX_DEPTH for depth in depths)


def _parse_leniently(value: bytes) -> object:
    """Accept a byte-order mark, and the NaN that Python's json module writes."""
    try:
        return json.loads(value.decode("utf-8-sig"))
    except ValueError:
        raise BadEvent("undecodable", "it is not JSON in UTF-8") from None


def _cell(row: Row, path: EventPath | None) -> object:
    if path is None:
        return UNSET
    column = path.text if path.text in row else ".".join(map(str, path.steps))
    return row.get(column) or UNSET


def _field(record: Record, document: object, path: EventPath | None) -> object:
    if path is None:
        return UNSET
    if path.origin == "value":
        return follow(document, path.steps)
    raw = record.key if path.origin == "key" else dict(record.headers).get(str(path.steps[0]))
    return decode_text(raw)


def decode_text(raw: bytes | None) -> object:
    """A key or header as text. Bytes that are not UTF-8 stay bytes, which no field accepts."""
    try:
        return UNSET if raw is None else raw.decode()
    except UnicodeDecodeError:
        return raw
