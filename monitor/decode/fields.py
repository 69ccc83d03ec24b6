"""Reads the values at some paths from records. A path that leads nowhere gives UNSET."""

import contextlib
import json
import re
from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET

from monitor.decode.columns import Column, Faults
from monitor.decode.records import BadEvent, Record, Row
from monitor.syntax.paths import EventPath, follow

MAX_DEPTH = 100
MAX_KEY_BYTES = 1 << 16  # of a key that is read as JSON

_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++', re.DOTALL)


class FieldReader:
    def __init__(self, paths: Sequence[EventPath | None], max_event_bytes: int) -> None:
        self._paths = paths
        self._max_bytes = max_event_bytes
        # A decoder for just the top-level keys in use skips the others without building them.
        keys = {next(iter(p.steps), None) for p in paths if p and p.origin == "value"}
        self._attributes = {key: f"field{number}" for number, key in enumerate(keys)}
        self._decode = None
        if all(isinstance(key, str) and not {'"', "\\"} & set(key) for key in keys):
            fields = [(name, Any, UNSET) for name in self._attributes.values()]
            rename = {name: str(key) for key, name in self._attributes.items()}
            shape = msgspec.defstruct("Event", fields, rename=rename, gc=False)
            self._decode = msgspec.json.Decoder(shape).decode

    def read(self, records: Sequence[Record], faults: Faults) -> list[Column]:
        """One column for each path, with one value for each record."""
        objects = self._decode_all([record.value for record in records])
        if objects is not None:
            return [self._column(records, objects, path) for path in self._paths]
        rows: list[Sequence[object]] = []
        for position, record in enumerate(records):
            try:
                rows.append(self._read_one(record))
            except BadEvent as fault:
                faults[position] = fault
                rows.append([UNSET] * len(self._paths))
        return [list(column) for column in zip(*rows, strict=True)]

    def _decode_all(self, values: list[Any]) -> list[object] | None:
        """The quick way, for the usual batch in which every value is a plain JSON object."""
        if self._decode is None or set(map(type, values)) != {bytes}:
            return None
        longest = max(map(len, values))
        if longest > self._max_bytes or (longest > 2 * MAX_DEPTH and any(map(_is_deep, values))):
            return None
        with contextlib.suppress(ValueError):
            return list(map(self._decode, values))
        return None

    def _column(
        self, records: Sequence[Record], objects: list[object], path: EventPath | None
    ) -> Column:
        if path is None or path.origin != "value":
            return [field_at(record, None, path) for record in records]
        column = list(map(attrgetter(self._attributes[path.steps[0]]), objects))
        if rest := path.steps[1:]:
            return [follow(value, rest) for value in column]
        return column

    def _read_one(self, record: Record) -> Sequence[object]:
        value = record.value
        if isinstance(value, BadEvent):
            raise value
        if isinstance(value, Row):
            return [_cell(value, path) for path in self._paths]
        document = parse_json(value, self._max_bytes) if isinstance(value, bytes) else value
        return [field_at(record, document, path) for path in self._paths]


def parse_json(value: bytes, max_bytes: int) -> dict[str, Any] | list[Any]:
    if len(value) > max_bytes:
        raise BadEvent(
            "too_large", f"{len(value):,} bytes is over limits.event_bytes ({max_bytes:,})"
        )
    if len(value) > 2 * MAX_DEPTH and _is_deep(value):
        raise BadEvent("too_deep", f"it is nested more than {MAX_DEPTH} levels deep")
    try:
        document = msgspec.json.decode(value)
    except ValueError:
        document = _parse_leniently(value)
    if not isinstance(document, dict | list):
        raise BadEvent("undecodable", "it is JSON, but not an object")
    return document


def _is_deep(value: bytes) -> bool:
    if value.count(b"[") + value.count(b"{") <= MAX_DEPTH:
        return False
    depths = accumulate(1 if byte in b"[{" else -1 for byte in _NOT_BRACKETS.sub(b"", value))
    return any(depth > MAX_DEPTH for depth in depths)


def _parse_leniently(value: bytes) -> object:
    """Accept a byte-order mark, the NaN that Python's json module writes, and stray bytes.

    Stray bytes become lone surrogates, which no id or name accepts. So, as on the quick way, they
    cost the event only if they are in a field that is used.
    """
    try:
        return json.loads(value.decode("utf-8-sig", "surrogateescape"))
    except ValueError:
        raise BadEvent("undecodable", _not_json(value)) from None


def _not_json(value: bytes) -> str:
    if len(value) > 5 and value[0] == 0:
        return "it is in a schema registry's wire format: set schema_registry.url"
    return "it is not JSON in UTF-8; if a header names its schema, set schema_registry.url"


def _cell(row: Row, path: EventPath | None) -> object:
    if path is None:
        return UNSET
    column = path.text if path.text in row else ".".join(map(str, path.steps))
    return row.get(column) or UNSET


def field_at(record: Record, document: object, path: EventPath | None) -> object:
    if path is None:
        return UNSET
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
