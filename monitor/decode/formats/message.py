"""What a preset makes of a record."""

import base64
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import UNSET, Struct

from monitor.core.events import Stream
from monitor.decode.fields import decode_text, parse_json
from monitor.decode.records import BadEvent, Record
from monitor.syntax.paths import PathStep, follow


class Context(NamedTuple):
    stream: Stream
    max_bytes: int


class Outputs(NamedTuple):
    """For each row its class, score or vector, and perhaps its probabilities beside that."""

    rows: list[Any]
    probabilities: list[Any] | None = None


class Message(Struct):
    record: Record  # with the envelope's attributes among its headers
    payload: object  # what paths lead into
    fields: dict[str, object] = {}  # by config key: what the format puts in place of default paths
    # Called only if the config does not say where the rows are. None: the payload is the one row.
    outputs: Callable[[], Outputs] | None = None
    is_deletion: bool = False


# None means that the record is of another kind, and is passed over.
Preset = Callable[[Record, Context], Message | None]


def document_of(record: Record, context: Context) -> object:
    value = record.value
    if isinstance(value, BadEvent):
        raise value
    return parse_json(value, context.max_bytes) if isinstance(value, bytes) else value


def plain(record: Record, context: Context) -> Message:
    return Message(record, document_of(record, context))


def at(value: object, *steps: PathStep) -> Any:
    return follow(value, steps)


def first(*values: object) -> Any:
    """The first that is there."""
    return next((v for v in values if v is not UNSET and v is not None and v != ""), UNSET)


def header(record: Record, *names: str) -> Any:
    headers = dict(record.headers)
    return first(*(decode_text(headers.get(name)) for name in names))


def has(value: object, *keys: str) -> bool:
    return isinstance(value, Mapping) and all(key in value for key in keys)


def from_base64(text: object) -> bytes:
    try:
        if isinstance(text, str):
            return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        pass
    raise BadEvent("undecodable", "its data is marked as base64, and is not")


def to_bytes(text: str) -> bytes:
    """A lone surrogate becomes bytes that are not UTF-8, which no id or name accepts."""
    return text.encode(errors="surrogatepass")
