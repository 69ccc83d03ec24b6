"""Applies a stream's preset and paths to a record, and gives the rows that it holds.

- A path that the config gives wins over the preset, and the preset over a default path.
- A path is tried in the row, and then in the message. There, a list or tensor with one entry for
  each row gives each row its own.
- Several rows under one id are `ID#0`, `ID#1` and so on. A lone row is `ID`.
- Every row has the partition and offset of its record.

A preset opens one message at a time. Paths are then followed in many messages at once.
"""

import contextlib
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, chain, repeat
from operator import iadd

from msgspec import UNSET, Struct, UnsetType

from monitor.config.streams import Format
from monitor.config.task import TaskConfig
from monitor.decode.columns import Column, Faults, follow_all, integers, small_integers
from monitor.decode.documents import GZIP, MAX_INFLATED_BYTES, decode_text, field_at, growth
from monitor.decode.formats.debezium import debezium
from monitor.decode.formats.message import MAPPINGS, Message, Preset, PresetContext, first, plain
from monitor.decode.formats.servers import cloudevents, kserve, oip, sagemaker, seldon
from monitor.decode.formats.tensors import is_tensor, rows_of
from monitor.decode.records import BadEvent, Record
from monitor.decode.rows import LogPlace, Rows
from monitor.engine.events import Stream
from monitor.engine.input_values import MAX_FIELDS
from monitor.syntax.paths import EventPath, follow
from monitor.syntax.text import MAX_ID_CHARS, as_text
from monitor.syntax.wrapped import unwrapped

MAX_ROWS = 10_000
MAX_SHARED = MAX_ID_CHARS * MAX_ROWS  # bytes of a message's own field, times its rows
ROW_MARK = "#"
# Parsed messages are held only until there are so many, or their records have so many bytes.
HELD_MESSAGES = 200
HELD_BYTES = 1 << 18
_ROW_NUMBERS = list(map(str, range(MAX_ROWS)))
_SCALARS = {str, int, float, bool, type(None), UnsetType}
PRESETS: dict[Format, Preset] = {
    "json": plain,
    "oip": oip,
    "kserve": kserve,
    "seldon": seldon,
    "sagemaker": sagemaker,
    "cloudevents": cloudevents,
    "debezium": debezium,
}


class _Opened(Struct, gc=False):
    """A message of `count` rows."""

    message: Message
    count: int = 1
    items: Column | None = None  # with `rows`: what paths are tried in first
    classes: Column | None = None  # if no path is needed to find them
    fault: BadEvent | None = None  # of every row


class Unpacker:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._config = config = task.stream(stream)
        self._context = PresetContext(task, stream)
        self._paths = task.fields(stream)
        self._conditions = list(config.where.items())
        self._preset = PRESETS[config.format]

    def read(self, records: Sequence[Record], max_rows: int) -> tuple[Rows, int]:
        columns: dict[str, Column] = {key: [] for key in ("class", *self._paths)}
        sources: list[Record] = []  # one for each row
        places: list[LogPlace] = []
        faults, used, passed_over = Faults(), 0, 0
        self._context.inflated_bytes = 0
        while used < len(records) and len(sources) < max_rows and not self._is_full():
            opened, taken = self._open_some(records, used, max_rows - len(sources))
            for key, column in self._columns(opened).items():
                columns[key] += column
            counts = [each.count for each in opened]
            for row, each in zip(accumulate(counts, initial=len(sources)), opened, strict=False):
                if each.fault:
                    faults |= dict.fromkeys(range(row, row + each.count), each.fault)
            used, passed_over = used + taken, passed_over + taken - len(counts) + counts.count(0)
            sources += _repeated([each.message.record for each in opened], counts)
            if self._config.format == "debezium":
                places += _repeated([each.message.log_place for each in opened], counts)
        partitions = small_integers([record.partition for record in sources])
        offsets = integers([record.offset for record in sources])
        times_ms = [record.time_ms for record in sources]
        return Rows(
            partitions, offsets, columns, faults, times_ms, passed_over, log_places=places
        ), used

    def _is_full(self) -> bool:
        return self._context.inflated_bytes >= MAX_INFLATED_BYTES

    def _open_some(
        self, records: Sequence[Record], start: int, max_rows: int
    ) -> tuple[list[_Opened], int]:
        """The messages that are not passed over, and how many records that took."""
        opened = []
        taken = rows = size = 0
        context, before = self._context, self._context.inflated_bytes
        for record in records[start : start + HELD_MESSAGES]:
            taken += 1
            try:
                if not (message := self._open(record)):
                    continue
                each = self._withdrawal(message) if message.is_deletion else self._rows(message)
                if each.count > MAX_ROWS:
                    raise BadEvent(
                        "too_large", f"it has {each.count:,} rows, and the most is {MAX_ROWS:,}"
                    )
            except BadEvent as fault:
                each = _Opened(Message(record, None), fault=fault.bare())
            opened.append(each)
            rows += each.count
            if type(value := record.value) is bytes:
                size += len(value)
                if value[:2] == GZIP:
                    context.inflated_bytes += growth(value, context.max_bytes)
            if rows >= max_rows or size + context.inflated_bytes - before >= HELD_BYTES:
                break
        return opened, taken

    def _open(self, record: Record) -> Message | None:
        config, conditions = self._config, self._conditions
        # What a header rules out is not parsed, so another kind's payload can be anything.
        for path, wanted in conditions:
            found = field_at(record, None, path) if path.origin == "header" else None
            if as_text(found) not in (None, *wanted):
                return None
        message: Message | None
        if record.value is not None or config.format == "debezium":
            message = self._preset(record, self._context)
        elif self._context.stream == "labels":
            message = Message(record, None, {"id": decode_text(record.key)}, is_deletion=True)
        else:
            return None
        if message is None:
            return None
        for path, wanted in conditions:
            found = field_at(message.record, message.payload, path)
            # A deletion need not hold the values that a condition asks about.
            is_excused = message.is_deletion and path.origin == "value" and first(found) is UNSET
            if as_text(found) not in wanted and not is_excused:
                return None
        return message

    def _withdrawal(self, message: Message) -> _Opened:
        own_id = field_at(message.record, message.payload, self._config.id)
        id_ = first(own_id, message.fields.get("id"))
        if id_ is UNSET and message.id_remedy:
            raise BadEvent(
                "no_id", f"the deleted row has no `{self._config.id.text}`: {message.id_remedy}"
            )
        message.fields = message.fields | {"id": id_, "class": None}
        return _Opened(message)

    def _rows(self, message: Message) -> _Opened:
        config = self._config
        if config.rows:
            found = _tensor_at(message, config.rows)
            found = unwrapped(found) if isinstance(found, str) else found
            if not isinstance(found, list) and not is_tensor(found):
                raise BadEvent(
                    "no_class", f"there is no list at `{config.rows.text}`: set the `rows` path"
                )
            if not config.class_.is_default and isinstance(found, list):
                return _Opened(message, len(found), found)
            rows = rows_of(found)
            has_fields = isinstance(found, list) and any(isinstance(r, MAPPINGS) for r in rows)
            are_classes = config.class_.is_default and not has_fields
            return _Opened(message, len(rows), rows, rows if are_classes else None)
        if message.outputs is None:
            return _Opened(message)
        if config.class_.is_default:
            outputs = message.outputs()
        else:
            found = _tensor_at(message, config.class_)
            outputs = rows_of(found, UNSET, self._context.is_one_case)
        return _Opened(message, len(outputs), None, outputs)

    def _columns(self, opened: list[_Opened]) -> dict[str, Column]:
        columns = self._in_messages([each.message for each in opened])
        is_one_each = all(each.count == 1 for each in opened)
        for key, column in columns.items():
            if key == "class" or not (is_one_each and _SCALARS.issuperset(map(type, column))):
                column = reduce(iadd, map(_for_rows, opened, repeat(key), column), [])
            path = self._paths.get(key)
            if self._config.rows and path and path.origin == "value":
                own = follow_all(reduce(iadd, map(_items, opened, repeat(key)), []), path.steps)
                column = [b if a is UNSET else a for a, b in zip(own, column, strict=True)]
            columns[key] = column
        return columns

    def _in_messages(self, messages: list[Message]) -> dict[str, Column]:
        """What each message holds as a whole. A withdrawal has only its `fields`."""
        payloads = [message.payload for message in messages]
        presets = [message.fields for message in messages]
        found: dict[str, Column] = {"class": [UNSET] * len(messages)}  # if it is a constant
        for key, path in self._paths.items():
            preset = list(map(dict.get, presets, repeat(key)))
            if path.is_default and all(preset):
                found[key] = preset
                continue
            if path.origin == "value":
                column = follow_all(payloads, path.steps)
            else:
                column = [field_at(message.record, None, path) for message in messages]
            if (path.is_default or key == "time") and preset.count(None) < len(preset):
                column = _first_of(preset, column) if path.is_default else _first_of(column, preset)
            found[key] = column.copy()
        for at in [at for at, message in enumerate(messages) if message.is_deletion]:
            for key, column in found.items():
                column[at] = presets[at].get(key, UNSET)
        return found


def _for_rows(each: _Opened, key: str, value: object) -> Column:
    """From what a message holds as a whole to a value for each of its rows."""
    if key == "class" and each.classes is not None:
        return each.classes
    is_batch = each.items is not None or each.classes is not None
    if is_batch and key.startswith("inputs "):
        return _inputs_by_row(value, each.count)
    if is_batch and type(value) is not str and (isinstance(value, list) or is_tensor(value)):
        try:
            rows = rows_of(value)
            if key.startswith("names") and type(follow(rows, (0,))) is not list:
                value = rows
            elif len(rows) == each.count:
                return rows
        except BadEvent as fault:
            each.fault = fault.bare()
    elif key == "id" and each.count > 1:
        return _row_ids(value, each.count)
    return [value] if each.count == 1 else [_shared(value, each.count)] * each.count


def _inputs_by_row(value: object, count: int) -> Column:
    """From a list or a tensor of rows, or from several of those by name. Otherwise all share it."""

    def spread(own: object) -> Column:
        with contextlib.suppress(BadEvent):
            if (isinstance(own, list) or is_tensor(own)) and len(rows := rows_of(own)) == count:
                return rows
        return [own] * count

    if isinstance(value, list) and value and all(is_tensor(own) and "name" in own for own in value):
        value = {str(own["name"]): own for own in value} if len(value) > 1 else value[0]
    if not isinstance(value, dict) or is_tensor(value):
        return spread(value)
    columns = {key: spread(own) for key, own in list(value.items())[:MAX_FIELDS]}
    return [{key: own[row] for key, own in columns.items()} for row in range(count)]


def _items(each: _Opened, key: str) -> Column:
    """A row that is a class itself is not searched for one."""
    is_known = key == "class" and each.classes is not None
    return each.items if each.items and not is_known else [UNSET] * each.count


def _first_of(best: Column, other: Column) -> Column:
    return [
        b if a is UNSET or a is None or a == "" else a for a, b in zip(best, other, strict=True)
    ]


def _repeated(values: Column, counts: list[int]) -> Column:
    is_one_each = counts.count(1) == len(counts)
    return values if is_one_each else list(chain.from_iterable(map(repeat, values, counts)))


def _shared(value: object, rows: int) -> object:
    """Each row pays for what it shares, so a large value gives way to one that no field accepts."""
    if isinstance(value, str):
        text = value.strip()
        return text[: MAX_ID_CHARS + 1] if len(text) * rows > MAX_SHARED else text
    is_large = isinstance(value, (list, *MAPPINGS)) and len(value) * rows * 8 > MAX_SHARED
    return [None, None] if is_large else value


def _row_ids(id_: object, count: int) -> list[object]:
    """An id that the decoder would reject is left as it is, so that it does."""
    text = as_text(id_)
    if not text or len(text) > MAX_ID_CHARS or (isinstance(id_, float) and abs(id_) >= 2**53):
        return [_shared(id_, count)] * count
    text += ROW_MARK
    return [text + number for number in _ROW_NUMBERS[:count]]


def _tensor_at(message: Message, path: EventPath) -> object:
    """A path to a tensor's flat values means the tensor, without whose shape they mislead."""
    if path.origin == "value" and path.steps[-1:] in (("data",), ("values",), ("ndarray",)):
        parent = follow(message.payload, path.steps[:-1])
        if is_tensor(parent):
            return parent
    return field_at(message.record, message.payload, path)
