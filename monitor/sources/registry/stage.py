"""Records in, records out: what a registry's serializer wrote becomes what the decoder reads.

- One record comes out for each that goes in, in order. Those going in are not changed.
- A record that names no schema passes as it is, so a topic may mix plain JSON with the others.
- A record's own fault makes its value a BadEvent. Any other fault is raised, and costs no record.
"""

from collections.abc import Sequence
from uuid import UUID

import msgspec

from monitor.config.registry import RegistryConfig
from monitor.config.schema import TaskConfig
from monitor.decode.fields import parse_json
from monitor.decode.records import BadEvent, Headers, Record
from monitor.decode.text import as_text
from monitor.sources.registry.client import RegistryClient, SchemaId
from monitor.sources.registry.schemas import Schemas

KEY_HEADER = "__key_schema_id"
VALUE_HEADER = "__value_schema_id"

_ID_ENDS = {b"\0": 5, b"\1": 17}  # by first byte: a number follows, or a GUID


class RegistryStage:
    """For one thread. Raises UsageError if a file that the config names cannot be read."""

    def __init__(self, config: RegistryConfig, task: TaskConfig, all_keys: bool = False) -> None:
        """Keys are decoded where the task uses them, or with `all_keys`.

        A key that nobody reads must cost nothing, and a binary number looks like a schema id.
        """
        self._client = RegistryClient(config)
        self._schemas = Schemas(self._client)
        self._max_bytes = task.limits.event_bytes
        self._all_keys = all_keys or task.reads_keys

    def check(self) -> None:
        """Try the address and the credentials. Raises as `decode` does."""
        self._client.check()

    def decode(self, records: Sequence[Record]) -> list[Record]:
        """Raises RegistryUnavailable in an outage, and UsageError for what a person must mend."""
        return list(map(self._decode_one, records))

    def _decode_one(self, record: Record) -> Record:
        key, value, headers = record.key, record.value, record.headers
        if key is not None and (self._all_keys or value is None):
            key = self._key(key, headers)
        if isinstance(value, bytes):
            try:
                value = _as_value(self._read(value, headers, VALUE_HEADER))
            except BadEvent as fault:
                value = BadEvent(fault.reason, fault.detail)  # without the frames that it holds
        return Record(record.partition, record.offset, record.time_ms, key, value, headers)

    def _key(self, key: bytes, headers: Headers) -> bytes | None:
        """A scalar as text, as is the field of a key with only one; anything else as JSON."""
        try:
            found = self._read(key, headers, KEY_HEADER)
            if found is key and _header(headers, KEY_HEADER) is None:
                return key
            if isinstance(found, bytes):
                try:
                    found = parse_json(b"[%b]" % found, self._max_bytes)[0]  # type: ignore[index]
                except (BadEvent, IndexError):
                    return found  # type: ignore[return-value]
            if isinstance(found, dict) and len(found) == 1:
                (found,) = found.values()
            if isinstance(found, dict | list):
                return msgspec.json.encode(found)
            return None if found is None else (as_text(found) or "").encode()
        except (BadEvent, UnicodeError):
            return b"\xff" + key  # not UTF-8, so it is rejected where it is used, and only there

    def _read(self, data: bytes, headers: Headers, header_name: str) -> object:
        header = _header(headers, header_name) if headers else None
        if header is None and data[:1] not in _ID_ENDS:
            return data
        if len(data) > self._max_bytes:
            raise BadEvent(
                "too_large", f"{len(data):,} bytes is over limits.event_bytes ({self._max_bytes:,})"
            )
        schema_id, rest = _split(data if header is None else header)
        read = self._schemas.reader(schema_id, header is not None)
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


def _header(headers: Headers, wanted: str) -> bytes | None:
    return next((value for name, value in reversed(headers) if name == wanted), None)


def _split(data: bytes) -> tuple[SchemaId, bytes]:
    end = _ID_ENDS.get(data[:1])
    if end is None or len(data) < end:
        raise BadEvent("undecodable", "its schema id is damaged")
    return int.from_bytes(data[1:end]) if end == 5 else UUID(bytes=data[1:end]), data[end:]


def _as_value(found: object) -> bytes | dict[str, object] | None:
    if isinstance(found, bytes | dict):
        return found
    if isinstance(found, str):  # JSON inside a schema that is just "string"
        return found.encode()
    if isinstance(found, list):
        return msgspec.json.encode(found)
    raise BadEvent("undecodable", "it is a single value, not a record")
