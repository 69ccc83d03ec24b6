"""Recognises a stream's format, and lists the fields that its events have."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import chain

from msgspec import UNSET

from monitor.config.sections import Limits
from monitor.config.streams import NAME_KEYS, Format
from monitor.config.task import TaskConfig
from monitor.decode.documents import MAX_KEY_BYTES, decode_text, document_of, parse_json
from monitor.decode.entries import SCORE_KEYS, entry_of, first_key, named_scores
from monitor.decode.formats.debezium import is_envelope, without_schema
from monitor.decode.formats.message import Message, PresetContext, at, first, has, header
from monitor.decode.formats.servers import KSERVE_TYPES, SELDON_TYPES
from monitor.decode.formats.tensors import is_tensor
from monitor.decode.formats.unpacker import PRESETS
from monitor.decode.records import BadEvent, Record
from monitor.engine.events import Stream
from monitor.findings.yaml_text import is_writable
from monitor.onboarding.fields import (
    OWN,
    is_part_of_one,
    is_probabilities,
    is_tag_map,
    numbers_of,
)
from monitor.syntax.paths import EventPath
from monitor.syntax.wrapped import is_wrapped, unwrapped

MAX_DEPTH = 5
MAX_FIELDS = 300  # of one object

Fields = dict[str, object]  # by path


@cache
def _context(stream: Stream) -> PresetContext:
    return PresetContext(TaskConfig(), stream)


def recognise(records: Sequence[Record], stream: Stream) -> Format | None:
    """The format of most of the records that this stream would not pass over."""
    votes: Counter[Format] = Counter()
    for record in records:
        with contextlib.suppress(BadEvent):
            name = _format_of(record, stream)
            if record.value is not None and PRESETS[name](record, _context(stream)):
                votes[name] += 1
    return votes.most_common(1)[0][0] if votes else None


def _format_of(record: Record, stream: Stream) -> Format:
    headers = dict(record.headers)
    kind = header(headers, "ce_type", "type")
    event = None
    with contextlib.suppress(BadEvent):
        event = document_of(record, Limits().event_bytes)
    if has(event, "specversion"):
        kind = at(event, "type")
    if str(kind).startswith(KSERVE_TYPES):
        return "kserve"
    if str(kind).startswith(SELDON_TYPES):
        return "seldon"
    if has(event, "specversion") or header(headers, "ce_specversion") is not UNSET:
        return "cloudevents"
    if has(event, "captureData") or has(event, "groundTruthData"):
        return "sagemaker"
    if is_tensor(at(event, "outputs", 0)) or is_tensor(at(event, "inputs", 0)):
        return "oip"
    if is_tensor(at(event, "data")) or is_tensor(at(event, "truth", "data")):
        return "seldon"
    if is_envelope(change := without_schema(event)) or has(change, "__deleted"):
        return "debezium"
    return "json"


@dataclass
class Page:
    """Some records of one stream. They are opened once, however many readings are tried."""

    records: Sequence[Record]
    stream: Stream
    format: Format

    @cached_property
    def messages(self) -> list[Message]:
        messages, preset = [], PRESETS[self.format]
        for record in self.records:
            with contextlib.suppress(BadEvent):
                message = record.value is not None and preset(record, _context(self.stream))
                if message and not message.is_deletion:
                    messages.append(message)
        return messages

    @cached_property
    def fields(self) -> list[Fields]:
        """Of each message."""
        return list(map(_fields_of, self.messages))


def _fields_of(message: Message) -> Fields:
    record = message.record
    fields = {} if isinstance(message.payload, Mapping) else {"@value": message.payload}
    fields |= flatten(message.payload)
    if record.key is not None:
        try:
            fields |= flatten(parse_json(record.key, MAX_KEY_BYTES), "@key")
        except BadEvent:
            fields["@key"] = decode_text(record.key)
    fields |= {f"@header.{name}": decode_text(value) for name, value in record.headers}
    if (own_id := first(message.fields.get("id"))) is not UNSET:
        fields[OWN] = own_id
    return fields


def rows_of(event: Fields, path: EventPath | None) -> list[Fields]:
    """If that path leads to a list of objects, each with its event's fields. Else the event."""
    rows = event.get(path.text) if path else None
    if not (isinstance(rows, list) and rows and isinstance(rows[0], Mapping)):
        return [event]
    return [event | dict(flatten(row)) for row in rows]


def flatten(value: object, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, object]]:
    """Every path to something other than an object of fields. Lists are not entered.

    Text that holds an object is given as it is, and entered too.
    """
    if not isinstance(value, Mapping) or depth == MAX_DEPTH:
        return
    for key, inner in list(value.items())[:MAX_FIELDS]:
        path = _joined(prefix, str(key))
        if isinstance(inner, str):
            yield path, inner
            if is_wrapped(inner) and not is_part_of_one(held := unwrapped(inner)):
                yield from flatten(held, path, depth + 1)
        elif not isinstance(inner, Mapping) or is_probabilities(numbers_of(inner) or [0]):
            yield path, inner
        else:
            if is_tag_map(inner) or _is_ranking(inner) or entry_of(inner):
                yield path, inner
            yield from flatten(inner, path, depth + 1)


@lru_cache(4096)
def _joined(prefix: str, key: str) -> str:
    is_plain = re.fullmatch(r"\w[\w -]*", key)
    return f"{prefix}.{key}".removeprefix(".") if is_plain else f'{prefix}["{key}"]'


def _is_ranking(value: Mapping[str, object]) -> bool:
    """Whether an object has names beside scores."""
    scores = value.get(first_key(value, SCORE_KEYS) or "")
    return any(named_scores(value.get(key), scores) for key in NAME_KEYS)


def columns_of(events: Sequence[Fields]) -> dict[str, list[object]]:
    """The values at each path that a config can name."""
    columns = defaultdict(list)
    for fields in events:
        for path, value in fields.items():
            columns[path].append(value)
    return {path: values for path, values in columns.items() if path == OWN or _is_path(path)}


def paths_of(events: Iterable[Fields]) -> list[str]:
    return list(filter(_is_path, dict.fromkeys(chain.from_iterable(events))))


def _is_path(text: str) -> bool:
    try:
        EventPath.parse(text)
    except ValueError:
        return False
    return is_writable(text) and text.isprintable() and text == text.strip()
