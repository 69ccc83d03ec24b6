"""Avro, read by fastavro.

The writer's schema is first rewritten: references are put in place, and logical types are swapped
for ones that give plain values. fastavro's own give objects, and fail the whole event for one odd
value in a field that nobody reads.
"""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from monitor.decode.records import BadEvent
from monitor.decode.scalars import bytes_text, date_text, decimal_number, single_float, time_text
from monitor.sources.registry.client import Schema

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_NAMED = ("record", "error", "enum", "fixed")

# By type and logical type. Each is called with the value, its schema and the reader's schema.
_PLAIN: dict[tuple[str, str], Callable[..., object]] = {
    ("long", "timestamp-millis"): lambda n, *_: time_text(n * 1000),
    ("long", "timestamp-micros"): lambda n, *_: time_text(n),
    ("long", "timestamp-nanos"): lambda n, *_: time_text(n // 1000),
    ("int", "date"): lambda n, *_: date_text(n),
    ("bytes", "decimal"): lambda data, schema, _: decimal_number(data, schema["scale"]),
    ("fixed", "decimal"): lambda data, schema, _: decimal_number(data, schema["scale"]),
    ("fixed", "uuid"): lambda data, *_: str(UUID(bytes=data)),
    ("bytes", ""): lambda data, *_: bytes_text(data),
    ("fixed", ""): lambda data, *_: bytes_text(data),
    ("float", ""): lambda n, *_: single_float(n),
}
LOGICAL_READERS.update({f"{kind}-plain-{name}": read for (kind, name), read in _PLAIN.items()})


class AvroReader:
    def __init__(self, schema: Schema) -> None:
        root, rewriter = json.loads(schema.text), _Rewriter()
        for text in schema.references.values():
            rewriter.learn(json.loads(text), "")
        rewriter.learn(root, "")
        self._is_raw = root in ("bytes", {"type": "bytes"})  # serializers leave out its length
        self._schema = fastavro.parse_schema(rewriter.rewrite(root, ""))
        # The compiled reader has no limit on depth: a long chain would crash the process.
        library: Any = _read_py if rewriter.is_recursive else fastavro
        self._read = library.schemaless_reader

    def read(self, payload: bytes) -> object:
        if self._is_raw:
            return payload.decode(errors="surrogateescape")
        stream = BytesIO(payload)
        found = self._read(stream, self._schema)
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return found


class _Rewriter:
    def __init__(self) -> None:
        self.is_recursive = False
        self._definitions: dict[str, dict[str, Any]] = {}  # by full name
        self._new_names: dict[str, str] = {}
        self._open: set[str] = set()
        self._sizeless = {"null"}  # the new names of types that take no bytes

    def learn(self, schema: Any, namespace: str) -> None:
        """Note every named type in the schema."""
        if isinstance(schema, list):
            for each in schema:
                self.learn(each, namespace)
        elif isinstance(schema, dict):
            if schema.get("type") in _NAMED:
                name = _full_name(schema, namespace)
                self._definitions[name] = schema
                namespace = name.rpartition(".")[0]
            for key in ("type", "fields", "items", "values"):
                self.learn(schema.get(key), namespace)

    def rewrite(self, schema: Any, namespace: str) -> Any:
        if isinstance(schema, list):
            return [self.rewrite(branch, namespace) for branch in schema]
        if isinstance(schema, str):
            if schema in _PRIMITIVES:
                return _scalar({"type": schema})
            near = f"{namespace}.{schema}"
            return self._named(near if near in self._definitions else schema)
        kind = schema["type"]
        if kind in _PRIMITIVES:
            return _scalar(schema)
        if kind in _NAMED:
            return self._named(_full_name(schema, namespace))
        if kind == "map":
            return {"type": "map", "values": self.rewrite(schema["values"], namespace)}
        if kind != "array":
            return self.rewrite(kind, namespace)
        if self._is_sizeless(items := self.rewrite(schema["items"], namespace)):
            # Ten damaged bytes could ask for more of them than memory holds.
            raise BadEvent("bad_schema", "it has an array of items that take no bytes, like null")
        return {"type": "array", "items": items}

    def _named(self, name: str) -> Any:
        if name in self._new_names:
            self.is_recursive |= name in self._open
            return self._new_names[name]
        schema = self._definitions[name]
        new = self._new_names[name] = f"type{len(self._new_names)}"
        if schema["type"] == "enum":
            return {"type": "enum", "name": new, "symbols": schema["symbols"]}
        if schema["type"] == "fixed":
            if schema["size"] == 0:
                self._sizeless.add(new)
            return _scalar(schema) | {"name": new, "size": schema["size"]}
        self._open.add(name)
        fields = [
            {"name": field["name"], "type": self.rewrite(field["type"], name.rpartition(".")[0])}
            for field in schema["fields"]
        ]
        self._open.remove(name)
        if all(self._is_sizeless(field["type"]) for field in fields):
            self._sizeless.add(new)
        return {"type": "record", "name": new, "fields": fields}

    def _is_sizeless(self, rewritten: Any) -> bool:
        name = rewritten.get("name") if isinstance(rewritten, dict) else rewritten
        return isinstance(name, str) and name in self._sizeless


def _full_name(schema: dict[str, Any], namespace: str) -> str:
    name: str = schema["name"]
    namespace = schema.get("namespace", namespace)
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _scalar(schema: dict[str, Any]) -> Any:
    kind = schema["type"]
    is_date = schema.get("connect.name") == "io.debezium.time.Date"
    named = "date" if is_date else str(schema.get("logicalType", "")).removeprefix("local-")
    for logical in (named, ""):
        if (kind, logical) in _PLAIN:
            scale = int(schema.get("scale", 0))
            return {"type": kind, "logicalType": f"plain-{logical}", "scale": scale}
    return kind
