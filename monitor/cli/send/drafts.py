"""Writes a file's events as the records that the task's producers would have sent.

JSON goes as it stands, but for times that only a file's reader understands. A table's row becomes
an object with each cell that the task reads at its path.
"""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import UNSET

from monitor.config.streams import key_in
from monitor.config.task import TaskConfig
from monitor.decode.columns import Column, pick
from monitor.decode.documents import document_of
from monitor.decode.formats import open_decoder
from monitor.decode.records import Record
from monitor.decode.rows import Rows
from monitor.engine.batch import Batch
from monitor.engine.events import LONG_AGO, Stream
from monitor.syntax.paths import EventPath, PathStep
from monitor.syntax.text import as_text, is_encodable
from monitor.syntax.times import format_exact_time

_NUMBERS = ("scores", "confidence", "sample_rate", "weight", "value", "inputs")


class Drafter:
    def __init__(self, task: TaskConfig, stream: Stream, now: int) -> None:
        self._task = task
        self._stream = stream
        self._config = task.stream(stream)
        self._now = now
        self._decoder = open_decoder(task, stream)

    def of_records(self, batch: Batch, read: list[Record]) -> Iterator[Record]:
        """One for each record of the file that holds an event, at its place in the file."""
        times = dict(zip(batch.offsets.tolist(), batch.times.tolist(), strict=True))
        records = [
            Record(each.partition, each.offset, self._now // 1000, None, _as_bytes(each.value))
            for each in read
            if each.offset in times
        ]
        found = self._decoder.decode(records, self._now)
        understood = dict(zip(found.offsets.tolist(), found.times.tolist(), strict=True))
        for record in records:
            time, path = times[record.offset], self._config.time
            if path and time not in (LONG_AGO, understood.get(record.offset)):
                document = document_of(record, self._task.limits.event_bytes)
                record.value = _json(_placed(document, path.steps, format_exact_time(time)))
            yield record

    def of_cells(self, batch: Batch, rows: Rows, read_as: TaskConfig) -> Iterator[Record]:
        """The same for a table. `read_as` is the task as the file's reader has adapted it."""
        at = rows.offsets.searchsorted(batch.offsets)
        paths = self._task.fields(self._stream)
        paths |= {key_in("where", path): path for path in self._config.where}
        columns = {key: pick(rows.column(key), at) for key in paths}
        if "time" in paths:
            columns["time"] = [
                UNSET if t == LONG_AGO else format_exact_time(t) for t in batch.times.tolist()
            ]
        for key in columns:
            is_score = self._stream == "predictions" and self._task.threshold is not None
            if key.partition(" ")[0] in _NUMBERS or (key == "class" and is_score):
                columns[key] = list(map(_as_number, columns[key]))
        if rows.scores_by_class:
            by_class = _by_row({name: pick(own, at) for name, own in rows.scores_by_class.items()})
            pairs = zip(columns["scores"], by_class, strict=True)
            columns["scores"] = [own if given is UNSET else given for given, own in pairs]
        if read_as.stream(self._stream).class_ != self._config.class_:
            # The table has only scores, and the service needs what they say at the class's path.
            by_score = _by_row(
                {
                    n: pick(own, at)
                    for n, own in rows.by_class(self._task.predictions.scores).items()
                }
            )
            columns["class"] = batch.classes.tolist() if self._task.threshold is None else by_score
        # An object before the fields within it. A slice or a condition needs its cell as it was.
        order = sorted(paths, key=lambda key: (len(paths[key].steps), " " in key))
        places = zip(batch.partitions.tolist(), batch.offsets.tolist(), strict=True)
        for (partition, offset), *values in zip(
            places, *map(columns.__getitem__, order), strict=True
        ):
            cells = zip(map(paths.__getitem__, order), values, strict=True)
            yield self._record(partition, offset, [cell for cell in cells if cell[1] is not UNSET])

    def _record(self, partition: int, offset: int, cells: list[tuple[EventPath, Any]]) -> Record:
        parts: dict[str, Any] = {"value": {}, "key": None, "header": {}}
        for path, value in cells:
            parts[path.origin] = _placed(parts[path.origin], path.steps, value)
        key = None if parts["key"] is None else _text(parts["key"])
        headers = [(name, _text(value)) for name, value in parts["header"].items()]
        return Record(partition, offset, self._now // 1000, key, _text(parts["value"]), headers)


def _placed(outer: Any, steps: Sequence[PathStep], value: object) -> Any:
    """`outer` with the value at the end of the steps. Text that holds the rest of them stays."""
    if not steps:
        return value
    if isinstance(outer, str):
        return outer
    step, rest = steps[0], steps[1:]
    if isinstance(step, str):
        outer = outer if isinstance(outer, dict) else {}
        outer[step] = _placed(outer.get(step), rest, value)
        return outer
    outer = outer if isinstance(outer, list) else []
    if isinstance(step, tuple):
        name, wanted = step
        fits = (n for n, o in enumerate(outer) if isinstance(o, dict) and o.get(name) == wanted)
        if (step := next(fits, len(outer))) == len(outer):
            outer.append({name: wanted})
    outer += [None] * (max(step + 1, -step) - len(outer))
    outer[step] = _placed(outer[step], rest, value)
    return outer


def _by_row(columns: Mapping[str, Column]) -> Column:
    return [
        {n: _as_number(cell) for n, cell in zip(columns, row, strict=True) if cell is not UNSET}
        or UNSET
        for row in zip(*columns.values(), strict=True)
    ]


def _as_number(cell: Any) -> Any:
    """Python reads more as a number than JSON and the decoder do."""
    if isinstance(cell, dict):
        return {key: _as_number(own) for key, own in cell.items()}
    if isinstance(cell, str) and cell.isascii() and "_" not in cell:
        with contextlib.suppress(ValueError):
            return number if math.isfinite(number := float(cell)) else cell
    return cell


def _json(document: object) -> bytes:
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    return (text if is_encodable(text) else json.dumps(document)).encode()


def _text(value: object) -> bytes:
    text = as_text(value)
    return _json(value) if text is None else text.encode(errors="surrogateescape")


def _as_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else _json(value)
