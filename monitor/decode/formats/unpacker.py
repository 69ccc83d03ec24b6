"""Applies a stream's preset and paths to a record, and gives one record for each row.

- A path that the config gives wins over the preset, and the preset over a default path.
- A path is tried in the row, and then in the message. There, a list or tensor with one entry for
  each row gives each row its own.
- Several rows under one id are `ID#0`, `ID#1` and so on. A lone row is `ID`.
- Every record that leaves has the partition and offset of the one that came.
"""

import dataclasses
from collections.abc import Mapping
from itertools import repeat
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from monitor.config.schema import Format, TaskConfig
from monitor.core.events import Stream
from monitor.decode.fields import decode_text, field_at
from monitor.decode.formats.cloudevents import cloudevents
from monitor.decode.formats.debezium import debezium
from monitor.decode.formats.message import Context, Message, Outputs, Preset, first, plain
from monitor.decode.formats.sagemaker import sagemaker
from monitor.decode.formats.servers import kserve, oip, seldon
from monitor.decode.formats.tensors import is_tensor, rows_of
from monitor.decode.records import BadEvent, Record, Row
from monitor.decode.vectors import is_probabilities, numbers_of
from monitor.syntax.paths import EventPath, follow
from monitor.syntax.text import as_text

MAX_ROWS = 10_000
ROW_MARK = "#"
PRESETS: dict[Format, Preset] = {
    "json": plain,
    "oip": oip,
    "kserve": kserve,
    "seldon": seldon,
    "sagemaker": sagemaker,
    "cloudevents": cloudevents,
    "debezium": debezium,
}


class Unpacker:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._task = task
        self._config = config = task.stream(stream)
        self._context = Context(stream, task.limits.event_bytes)
        # Each path is given a key in the documents that leave, and a twin that leads there.
        self._paths: dict[str, EventPath] = {}
        twins = {
            field.name: self._twin(field.encode_name, getattr(config, field.name))
            for field in msgspec.structs.fields(config)
            if field.name not in ("format", "rows", "where")
        }
        changes: dict[str, Any] = {
            stream: replace(config, format="json", rows=None, where={}, **twins)
        }
        if stream == "predictions":
            changes["slices"] = self._twin("slices", task.slices)
        self.task_for_rows = replace(task, **changes)  # reads what `unpack` gives

    def _twin(self, key: str, setting: Any) -> Any:
        """A twin keeps its path's text, which is what messages and stored slices go by."""
        if isinstance(setting, dict):
            return {name: self._twin(f"{key} {path.text}", path) for name, path in setting.items()}
        if not isinstance(setting, EventPath):
            return setting
        self._paths[key] = setting
        return dataclasses.replace(setting, origin="value", steps=(key,))

    def unpack(self, record: Record) -> list[Record]:
        """Nothing, if the record is passed over."""
        values: list[Any]
        try:
            message = self._open(record)
            values = self._documents(message) if message else []
        except BadEvent as fault:
            values = [fault.with_traceback(None)]
        return [Record(record.partition, record.offset, record.time_ms, None, v) for v in values]

    def _open(self, record: Record) -> Message | None:
        config = self._config
        if isinstance(record.value, Row):
            raise BadEvent(
                "undecodable", "`format` and `rows` are for JSON: remove them to read a table"
            )
        # What a header rules out is not parsed, so another kind's payload can be anything.
        for path, wanted in config.where.items():
            if path.origin == "header" and as_text(field_at(record, None, path)) not in (
                None,
                wanted,
            ):
                return None
        message: Message | None
        if record.value is not None or config.format == "debezium":
            message = PRESETS[config.format](record, self._context)
        elif self._context.stream == "labels":
            message = Message(record, None, {"id": decode_text(record.key)}, is_deletion=True)
        else:
            return None
        if message is None:
            return None
        for path, wanted in config.where.items():
            found = field_at(message.record, message.payload, path)
            # A deletion need not hold the values that a condition asks about.
            is_excused = message.is_deletion and path.origin == "value" and first(found) is UNSET
            if as_text(found) != wanted and not is_excused:
                return None
        return message

    def _documents(self, message: Message) -> list[dict[str, object]]:
        if message.is_deletion:
            return [self._withdrawal(message)]
        items, classes, probabilities = self._rows(message)
        if len(items) > MAX_ROWS:
            raise BadEvent("too_large", f"it has {len(items):,} rows, and the most is {MAX_ROWS:,}")
        columns = {
            key: self._column(message, items, key)
            for key in self._paths
            if key != "class" or classes is None
        }
        if classes is not None:
            columns["class"] = classes
        if self._context.stream == "predictions" and message.outputs:
            path = self._paths.get("scores")
            if path is None or path.is_default:
                seen = map(self._probabilities, probabilities or columns["class"])
                columns["scores"] = list(map(first, seen, columns.get("scores", repeat(UNSET))))
        rows = zip(*columns.values(), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _withdrawal(self, message: Message) -> dict[str, object]:
        own_id = field_at(message.record, message.payload, self._config.id)
        id_ = first(own_id, message.fields.get("id"))
        if id_ is UNSET and self._config.format == "debezium":
            raise BadEvent(
                "no_id",
                f"the deleted row has no `{self._config.id.text}`: make that the table's primary "
                "key, or set REPLICA IDENTITY FULL",
            )
        return {"id": id_, "class": None, "time": message.fields.get("time", UNSET)}

    def _rows(self, message: Message) -> tuple[list[Any], list[Any] | None, list[Any] | None]:
        """What paths are tried in first; the classes, if no path is needed; the probabilities."""
        config = self._config
        if config.rows:
            found = _tensor_at(message, config.rows)
            if not isinstance(found, list) and not is_tensor(found):
                raise BadEvent(
                    "no_class", f"there is no list at `{config.rows.text}`: set the `rows` path"
                )
            if not config.class_.is_default and isinstance(found, list):
                return found, None, None
            rows = rows_of(found)
            has_fields = isinstance(found, list) and any(isinstance(r, Mapping) for r in rows)
            return rows, None if has_fields or not config.class_.is_default else rows, None
        if message.outputs is None:
            return [UNSET], None, None
        if config.class_.is_default:
            outputs = message.outputs()
        else:
            outputs = Outputs(rows_of(_tensor_at(message, config.class_)))
        has_scores = self._task.threshold is not None and self._context.stream == "predictions"
        classes = (has_scores and outputs.probabilities) or outputs.rows
        return [UNSET] * len(classes), classes, outputs.probabilities

    def _column(self, message: Message, items: list[Any], key: str) -> list[object]:
        path = self._paths[key]
        preset, found = message.fields.get(key), field_at(message.record, message.payload, path)
        if path.is_default and first(preset) is not UNSET:
            found = preset
        elif key == "time":
            found = first(found, preset)
        count = len(items)
        shared = [found] * count
        is_batch = self._config.rows is not None or message.outputs is not None
        if is_batch and (isinstance(found, list) or is_tensor(found)):
            if len(entries := rows_of(found)) == count:
                shared = entries
        elif key == "id" and count > 1:
            shared = _row_ids(found, count)
        if path.origin != "value" or self._config.rows is None:
            return shared
        own = (follow(item, path.steps) for item in items)
        return [other if mine is UNSET else mine for mine, other in zip(own, shared, strict=True)]

    def _probabilities(self, raw: Any) -> object:
        """`raw` if it is probabilities whose classes are known. Logits are not."""
        if numbers := numbers_of(raw):
            is_named = isinstance(raw, Mapping) or len(numbers) == len(self._task.classes or ())
            return raw if is_named and is_probabilities(numbers) else UNSET
        if self._task.threshold is None:
            return UNSET  # a lone number may be the confidence in whichever class was predicted
        try:
            score = float(as_text(raw) or "")
        except ValueError:
            return UNSET
        return score if 0 <= score <= 1 else UNSET


def _row_ids(id_: object, count: int) -> list[object]:
    """An id that the decoder would reject is left as it is, so that it does."""
    text = as_text(id_)
    if not text or (isinstance(id_, float) and abs(id_) >= 2**53):
        return [id_] * count
    return [f"{text}{ROW_MARK}{number}" for number in range(count)]


def _tensor_at(message: Message, path: EventPath) -> object:
    """A path to a tensor's flat values means the tensor, without whose shape they mislead."""
    if path.origin == "value" and path.steps[-1:] in (("data",), ("values",), ("ndarray",)):
        parent = follow(message.payload, path.steps[:-1])
        if is_tensor(parent):
            return parent
    return field_at(message.record, message.payload, path)
