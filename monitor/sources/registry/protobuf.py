"""Protobuf, parsed by Google's library.

Messages become plain values here, not by the library's JSON mapping, which makes text of 64-bit
numbers, knows no decimals, and fails a whole event for an odd value in a field that nobody reads.

A schema's text is compiled with protoc, because not every registry can. That runs in a process of
its own, on one file at a time. It gets the files that this one imports as descriptors, so no name
from a registry becomes a path.
"""

import base64
import contextlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

# Puts the files that registries never list as references in the default pool.
import confluent_kafka.schema_registry.common.protobuf  # noqa: F401
import grpc_tools  # noqa: F401  # so that a missing extra is noticed here
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from monitor.decode.records import verbatim
from monitor.decode.scalars import bytes_text, decimal_number, single_float, time_text
from monitor.sources.registry.client import RegistryUnavailable, Schema, Uncompiled

TIMEOUT_S = 30

_FILE = "from-the-registry.proto"
_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([^"'\n]+)["']""")
# Registries write a map as the nested message that it stands for, with an option that protoc
# keeps for itself. A reserved name takes the option's place until the text is compiled.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_WAS_MAP_ENTRY = "option_map_entry"
_BUILT_IN = ("google/protobuf/", "google/type/", "confluent/")

_Convert = Callable[[Any], object]


class ProtobufReader:
    def __init__(self, schema: Schema) -> None:
        self._references = schema.references
        self._pool: Any = descriptor_pool.DescriptorPool()
        self._seen: set[str] = set()
        self._files: list[FileDescriptorProto] = []
        self._converters: dict[str, _Convert] = {}  # by a message's full name
        self._messages: dict[tuple[int, ...], tuple[Any, _Convert]] = {}  # by indexes
        root = self._add("<root>", schema.text)
        self._index((), f"{root.package}." if root.package else "", root.message_type)
        self._named = {
            _as_apicurio_writes(message.name): self._messages[number,]
            for number, message in enumerate(root.message_type)
            if len(message.name) < 126
        }

    def read(self, payload: bytes) -> object:
        """The payload starts by choosing one of the file's messages: by indexes, name or both."""
        at, indexes = 0, []
        if payload[: payload[0] + 1] not in self._named:
            count, at = _zigzag(payload, 0)
            if not 0 <= count <= 100:
                raise ValueError(count)
            for _ in range(count):
                index, at = _zigzag(payload, at)
                indexes.append(index)
        name = payload[at : at + payload[at] + 1] if at < len(payload) else b""
        if name in self._named:
            (message, convert), at = self._named[name], at + len(name)
        else:
            message, convert = self._messages[tuple(indexes) or (0,)]
        return convert(message.FromString(payload[at:]))

    def _add(self, name: str, given: str | FileDescriptorProto) -> FileDescriptorProto:
        """Adds the file to the pool, after those that it imports."""
        if isinstance(given, str):
            given = _already_compiled(given) or given
        for needed in _IMPORT.findall(given) if isinstance(given, str) else given.dependency:
            if needed not in self._seen:
                self._seen.add(needed)
                if found := _built_in(needed) or self._references.get(needed):
                    self._add(needed, found)
        file = _compile(given, self._files) if isinstance(given, str) else given
        file.name = name  # as it is imported, whatever the registry calls it
        self._pool.Add(file)
        self._files.append(file)
        return file

    def _index(self, outer: tuple[int, ...], prefix: str, messages: Any) -> None:
        for number, message in enumerate(messages):
            found = self._pool.FindMessageTypeByName(prefix + message.name)
            parser = message_factory.GetMessageClass(found)
            self._messages[*outer, number] = parser, self._converter(found)
            self._index((*outer, number), f"{found.full_name}.", message.nested_type)

    def _converter(self, message: Any) -> _Convert:
        if known := _WELL_KNOWN.get(message.full_name) or self._converters.get(message.full_name):
            return known
        if message.file.name == "google/protobuf/wrappers.proto":
            inner = self._field(message.fields[0])
            return lambda wrapper: inner(wrapper.value)
        fields: list[tuple[str, bool, _Convert]] = []

        def convert(found: Any) -> object:
            return {
                name: plain(getattr(found, name))
                for name, is_always_there, plain in fields
                if is_always_there or found.HasField(name)
            }

        self._converters[message.full_name] = convert  # before its fields, which may lead back
        for field in message.fields:
            # A default, such as class 0, is not written. Unless the field can tell, it was meant.
            is_always_there = not field.has_presence or field.has_default_value
            fields.append((field.name, is_always_there, self._field(field)))
        return convert

    def _field(self, field: Any) -> _Convert:
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = self._one(field.message_type.fields_by_name["value"])
            return lambda entries: {_map_key(key): value(entries[key]) for key in entries}
        one = self._one(field)
        return (lambda items: list(map(one, items))) if field.is_repeated else one

    def _one(self, field: Any) -> _Convert:
        if field.message_type:
            return self._converter(field.message_type)
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        return _SCALARS.get(field.type, lambda value: value)


def _built_in(name: str) -> FileDescriptorProto | None:
    if name.startswith(_BUILT_IN):
        with contextlib.suppress(KeyError):
            known = descriptor_pool.Default().FindFileByName(name)
            return FileDescriptorProto.FromString(known.serialized_pb)
    return None


def _as_apicurio_writes(name: str) -> bytes:
    """Its length, and then a message whose first field is the name."""
    return bytes([len(name) + 2, 0x0A, len(name)]) + name.encode()


def _zigzag(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for size, byte in enumerate(data[at : at + 5]):
        number |= (byte & 127) << 7 * size
        if byte < 128:
            return (number >> 1) ^ -(number & 1), at + size + 1
    raise ValueError("the number does not end")


def _map_key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _dynamic(value: Any) -> object:
    kind = value.WhichOneof("kind")
    if kind in ("struct_value", "list_value"):
        inner = getattr(value, kind)
        return _WELL_KNOWN[inner.DESCRIPTOR.full_name](inner)
    return None if kind in (None, "null_value") else getattr(value, kind)


_SCALARS: dict[int, _Convert] = {
    FieldDescriptor.TYPE_FLOAT: single_float,
    FieldDescriptor.TYPE_BYTES: bytes_text,
    # proto2 lets through text that is not UTF-8. As in JSON, it fails only where it is used.
    FieldDescriptor.TYPE_STRING: lambda text: (
        text.decode(errors="surrogateescape") if isinstance(text, bytes) else text
    ),
}
_WELL_KNOWN: dict[str, _Convert] = {
    "google.protobuf.Timestamp": lambda m: time_text(m.seconds * 1_000_000 + m.nanos // 1000),
    "google.protobuf.Struct": lambda m: {key: _dynamic(m.fields[key]) for key in m.fields},
    "google.protobuf.ListValue": lambda m: list(map(_dynamic, m.values)),
    "google.protobuf.Value": _dynamic,
    "confluent.type.Decimal": lambda m: decimal_number(m.value, m.scale),
}


def _already_compiled(text: str) -> FileDescriptorProto | None:
    with contextlib.suppress(ValueError, DecodeError):
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    return None


def _compile(text: str, imported: Iterable[FileDescriptorProto]) -> FileDescriptorProto:
    """Raises Uncompiled for a fault of the text, and RegistryUnavailable for any other."""
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--proto_path=."]
    command += ["--descriptor_set_in=imported", "--descriptor_set_out=compiled", _FILE]
    try:
        with tempfile.TemporaryDirectory() as name:
            here = Path(name)
            marked = _MAP_ENTRY.sub(f'reserved "{_WAS_MAP_ENTRY}";', text)
            (here / _FILE).write_text(marked, encoding="utf-8")
            (here / "imported").write_bytes(FileDescriptorSet(file=imported).SerializeToString())
            run = subprocess.run(command, cwd=here, capture_output=True, timeout=TIMEOUT_S)
            if run.returncode == 0:
                (file,) = FileDescriptorSet.FromString((here / "compiled").read_bytes()).file
                _restore_maps(file.message_type)
                return file
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else f"it took over {TIMEOUT_S} s"
    else:
        for line in run.stderr.decode(errors="replace").splitlines():
            if line.startswith(_FILE) and ": warning: " not in line:
                raise Uncompiled(f"it is not valid Protobuf ({verbatim(line[len(_FILE) + 1 :])})")
        cause = f"exit status {run.returncode}"
    raise RegistryUnavailable(
        f"protoc cannot compile a schema from the schema registry ({cause}). Check that the "
        "temporary directory, or TMPDIR, can be written to."
    )


def _restore_maps(messages: Any) -> None:
    for message in messages:
        # Message indexes count the messages in the text, so those that protoc made up go last.
        message.nested_type.sort(key=lambda nested: nested.options.map_entry)
        _restore_maps(message.nested_type)
        if _WAS_MAP_ENTRY in message.reserved_name:
            message.options.map_entry = True
