"""Records in, records out: what a registry's serializer wrote becomes what the decoder reads.

- One record comes out for each that goes in, in order. Those going in are not changed.
- A record that names no schema passes as it is, so a topic may mix plain JSON with the others.
- A record's own fault makes its value a BadEvent. Any other fault is raised, and costs no record.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import msgspec

from monitor.config.security import RegistryConfig
from monitor.config.task import TaskConfig
from monitor.decode.documents import SCHEMA_HEADER
from monitor.decode.records import BadEvent, Headers, Record
from monitor.engine.events import STREAMS, Stream
from monitor.sources.registry.client import RegistryClient, SchemaId
from monitor.sources.registry.schemas import Occurrence, Schemas
from monitor.syntax.text import as_text

KEY_HEADER = "__key_schema_id"

_ID_ENDS = {b"\0": 5, b"\1": 17}  # by first byte: a number follows, or a GUID


class _KeyUse(NamedTuple):
    always: bool
    in_tombstones: bool
    by_field: bool
    as_fallback: bool  # the id, if the value has none


def _key_use(task: TaskConfig, name: Stream) -> _KeyUse:
    stream = task.stream(name)
    in_key = [path for path in task.paths(name) if path.origin == "key"]
    is_mongodb = stream.format == "debezium" and stream.id.steps[:1] == ("_id",)
    return _KeyUse(
        always=bool(in_key),
        in_tombstones=name == "labels" and stream.id.origin != "header",
        by_field=any(path.steps for path in in_key) or (is_mongodb and not in_key),
        as_fallback=is_mongodb or (stream.format == "oip" and stream.id.is_default),
    )


class RegistryStage:
    """For one thread. Raises UsageError if a file that the config names cannot be read."""

    def __init__(self, config: RegistryConfig, task: TaskConfig, all_keys: bool = False) -> None:
        """Keys are decoded where a stream uses them, or with `all_keys`.

        A key that nobody reads must cost nothing, and a binary number looks like a schema id.
        """
        self._client = RegistryClient(config)
        self._schemas = Schemas(self._client)
        self._max_bytes = task.limits.event_bytes
        self._all_keys = all_keys
        self._topics = task.topics
        self._key_uses = {stream: _key_use(task, stream) for stream in STREAMS}

    @property
    def is_asking(self) -> bool:
        """Whether `decode` is waiting for a schema. Any thread may ask."""
        return self._schemas.is_asking

    def check(self) -> None:
        """Try the address and the credentials. Raises as `decode` does."""
        self._client.check()

    def decode(self, records: Sequence[Record], stream: Stream, topic: str = "") -> list[Record]:
        """Raises RegistryUnavailable in an outage, and UsageError for what a person must mend.

        The records are from the stream's topic, unless another is given.
        """
        use, topic = self._key_uses[stream], topic or self._topics[stream]
        of_values = Occurrence(f"{topic}-value")
        return [self._decode_one(record, use, topic, of_values) for record in records]

    def _decode_one(
        self, record: Record, use: _KeyUse, topic: str, of_values: Occurrence
    ) -> Record:
        key, value, headers = record.key, record.value, record.headers
        is_used = use.always or (value is None and use.in_tombstones)
        if key is not None and (is_used or use.as_fallback or self._all_keys):
            header = _header(headers, KEY_HEADER)
            if header is not None or key[:1] in _ID_ENDS:
                try:
                    is_the_id = (is_used or use.as_fallback) and not use.by_field
                    found = self._read(key, header, Occurrence(f"{topic}-key", is_used))
                    key = _as_key(found, is_the_id)
                except BadEvent as fault:
                    if is_used:
                        value = BadEvent(fault.reason, f"in its key, {fault.detail}")
        if isinstance(value, bytes):
            header = _header(headers, SCHEMA_HEADER)
            if header is not None or value[:1] in _ID_ENDS:
                try:
                    value = _as_value(self._read(value, header, of_values))
                except BadEvent as fault:
                    value = fault.bare()
        return Record(record.partition, record.offset, record.time_ms, key, value, headers)

    def _read(self, data: bytes, header: bytes | None, occurrence: Occurrence) -> object:
        if len(data) > self._max_bytes:
            raise BadEvent(
                "too_large", f"{len(data):,} bytes is over limits.event_bytes ({self._max_bytes:,})"
            )
        schema_id, rest = _split(data if header is None else header)
        read = self._schemas.reader(schema_id, occurrence, header is not None)
        try:
            # Protobuf's message indexes follow the id, wherever that is.
            return read(rest if header is None else rest + data)
        except BadEvent:
            raise
        except RecursionError:
            raise BadEvent("too_deep", "it is nested too deeply") from None
        except Exception:  # on damaged input, each library has many errors of its own
            raise BadEvent(
                "undecodable", f"it is damaged, or was not written with schema {schema_id}"
            ) from None


def names_schema(record: Record) -> bool:
    """Whether a registry's serializer wrote its value."""
    is_framed = isinstance(record.value, bytes) and record.value[:1] in _ID_ENDS
    return is_framed or _header(record.headers, SCHEMA_HEADER) is not None


def _header(headers: Headers, wanted: str) -> bytes | None:
    return dict(headers).get(wanted) if headers else None


def _split(data: bytes) -> tuple[SchemaId, bytes]:
    end = _ID_ENDS.get(data[:1])
    if end is None or len(data) < end:
        raise BadEvent("undecodable", "its schema id is damaged")
    return int.from_bytes(data[1:end]) if end == 5 else UUID(bytes=data[1:end]), data[end:]


def _as_key(found: object, is_the_id: bool) -> bytes | None:
    """A scalar as text, and a record as JSON. As an id, a record of one field is that field."""
    try:
        if isinstance(found, bytes):
            found = msgspec.json.decode(found)
        if is_the_id and isinstance(found, dict) and len(found) == 1:
            (found,) = found.values()
        if isinstance(found, dict | list):
            return msgspec.json.encode(found)
        return None if found is None else (as_text(found) or "").encode()
    except (ValueError, RecursionError):
        raise BadEvent("undecodable", "the text is damaged") from None


def _as_value(found: object) -> bytes | dict[str, object]:
    if isinstance(found, bytes | dict):
        return found
    if isinstance(found, str):  # JSON inside a schema that is just "string" or "bytes"
        return found.encode(errors="surrogateescape")
    if isinstance(found, list):
        return json.dumps(found).encode()
    raise BadEvent("undecodable", "it is a single value, not a record")
