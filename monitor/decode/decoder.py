"""Turns one stream's records into events. A bad record becomes a rejection, never an exception."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from operator import add, attrgetter

import numpy as np
from msgspec import UNSET

from monitor.config.schema import StreamConfig, TaskConfig
from monitor.core.batch import Batch, Coded
from monitor.core.events import LONG_AGO, OTHER, SEPARATOR, Rejection
from monitor.decode.classes import ClassReader
from monitor.decode.columns import Column, Faults, convert_distinct, convert_each
from monitor.decode.fields import FieldReader, decode_text
from monitor.decode.records import BadEvent, Record, Row, quoted
from monitor.decode.scores import ScoreReader
from monitor.syntax.paths import EventPath
from monitor.syntax.text import (
    MAX_ID_CHARS,
    NAME_RULE,
    as_text,
    is_encodable,
    is_name,
    without_zero_fraction,
)
from monitor.syntax.times import parse_time_us, parse_uniform_times_us

MISSING = "__missing__"


class _Decoder:
    def __init__(
        self, task: TaskConfig, stream: StreamConfig, own_paths: Sequence[EventPath | None]
    ) -> None:
        self._task = task
        self._stream = stream
        self._classes = ClassReader(task, stream.class_)
        paths = [*stream.where, stream.id, stream.time, stream.class_, *own_paths]
        self._fields = FieldReader(paths, task.limits.event_bytes)

    def decode(self, records: Sequence[Record], now: int) -> Batch:
        """`now` is the real clock. A record with no time at all is dated LONG_AGO."""
        batch = Batch()
        if not records:
            return batch
        faults: Faults = {}
        columns = self._fields.read(records, faults)
        if conditions := len(self._stream.where):
            keep = convert_each(self._is_wanted, {}, list(records), *columns[:conditions])
            keep = [wanted or position in faults for position, wanted in enumerate(keep)]
            batch.passed_over = keep.count(False)
            kept = compress(range(len(records)), keep)
            faults = {new: faults[old] for new, old in enumerate(kept) if old in faults}
            records = list(compress(records, keep))
            columns = [list(compress(column, keep)) for column in columns[conditions:]]
        if not records:
            return batch
        batch.ids = [(id_ or "").encode() for id_ in self._ids(records, columns[0], faults)]
        times = self._times(records, columns[1], now, faults)
        batch.times = np.array([time or 0 for time in times], np.int64)
        batch.read_times = np.full(len(records), now)
        batch.partitions = np.array(list(map(attrgetter("partition"), records)))
        batch.offsets = np.array(list(map(attrgetter("offset"), records)))
        self._add_own(batch, records, columns[2:], faults)
        batch.rejections = _rejections(records, faults)
        rows = [at for at in range(len(records)) if at not in faults]
        batch.by_position = any(isinstance(columns[2][at], list) for at in rows)
        batch = batch.take(np.array(rows, np.int64))
        if batch.probabilities and not len(batch.probabilities.codes):
            batch.probabilities = None
        return batch

    def decode_some(self, records: Sequence[Record], now: int, max_rows: int) -> tuple[Batch, int]:
        used = records[: max(max_rows, 1)]
        return self.decode(used, now), len(used)

    def _add_own(
        self, batch: Batch, records: Sequence[Record], columns: list[Column], faults: Faults
    ) -> None:
        """`columns` holds the class and the own paths."""
        raise NotImplementedError

    def _is_wanted(self, record: Record, *found: object) -> bool:
        is_tombstone = record.value is None
        if is_tombstone and self._stream is self._task.predictions:
            return False
        # A tombstone has no value to fail a condition with.
        return all(
            as_text(value) == wanted or (is_tombstone and path.origin == "value")
            for (path, wanted), value in zip(self._stream.where.items(), found, strict=True)
        )

    def _ids(self, records: Sequence[Record], column: Column, faults: Faults) -> Column:
        kinds = set(map(type, column))
        if kinds in ({str}, {int}) and not isinstance(records[0].value, Row):
            ids = list(map(str.strip if kinds == {str} else str, column))
            if all(ids) and max(map(len, ids)) <= MAX_ID_CHARS and is_encodable("".join(ids)):
                return ids
        return convert_each(self._id, faults, list(records), column)

    def _id(self, record: Record, raw: object) -> str:
        where = self._stream.id.text
        if record.value is None and raw is UNSET:
            raw, where = decode_text(record.key), "@key"
        text = as_text(raw)
        if raw is UNSET or raw is None or text == "":
            raise BadEvent(
                "no_id", f"there is no id at `{where}`: send one, or if it is elsewhere set `id`"
            )
        if isinstance(raw, float) and abs(raw) >= 2**53:
            raise BadEvent("bad_id", f"the id {raw!r} has lost digits: send it as text")
        if text is None or len(text) > MAX_ID_CHARS or not is_encodable(text):
            raise BadEvent(
                "bad_id",
                f"the id at `{where}` is {quoted(raw)}; it must be text or a number, of at most "
                f"{MAX_ID_CHARS} characters",
            )
        return without_zero_fraction(text) if isinstance(record.value, Row) else text

    def _times(self, records: Sequence[Record], column: Column, now: int, faults: Faults) -> Column:
        times = parse_uniform_times_us(column)
        if times and max(times) <= now + self._task.join.max_future.us:
            return times
        return convert_each(partial(self._time, now), faults, list(records), column)

    def _time(self, now: int, record: Record, raw: object) -> int:
        if raw is UNSET or raw is None or raw == "":
            time = record.time_ms * 1000 if record.time_ms >= 0 else LONG_AGO
        else:
            try:
                time = parse_time_us(raw)
            except ValueError:
                raise BadEvent(
                    "bad_time",
                    f"the time {quoted(raw)} is not ISO 8601 or an epoch number, from 1970 on",
                ) from None
        if time > now + self._task.join.max_future.us:
            raise BadEvent(
                "future_time",
                f"its time is {(time - now) / 1e6:,.0f} s ahead of this clock: check the "
                "producer's clock and time zone, or raise join.max_future",
            )
        return time


class LabelDecoder(_Decoder):
    def __init__(self, task: TaskConfig) -> None:
        super().__init__(task, task.labels, [])

    def _add_own(
        self, batch: Batch, records: Sequence[Record], columns: list[Column], faults: Faults
    ) -> None:
        raw = [None if r.value is None else v for r, v in zip(records, columns[0], strict=True)]
        truths = convert_distinct(self._classes.name_or_withdrawal, faults, raw)
        batch.classes = Coded.of(truths)


class PredictionDecoder(_Decoder):
    def __init__(self, task: TaskConfig) -> None:
        stream = task.predictions
        self._scores = ScoreReader(task)
        paths = [stream.model, stream.version, *task.slice_paths]
        self._first_score_column = 1 + len(paths)
        super().__init__(task, stream, [*paths, *self._scores.paths])

    def _add_own(
        self, batch: Batch, records: Sequence[Record], columns: list[Column], faults: Faults
    ) -> None:
        raw_classes, raw_names, raw_versions, *raw_slices = columns[: self._first_score_column]
        read = self._classes.name if self._task.threshold is None else self._classes.from_score
        classes = convert_distinct(read, faults, raw_classes)
        names = convert_distinct(partial(_model_part, "default", SEPARATOR), faults, raw_names)
        versions = convert_distinct(partial(_model_part, "unknown", ""), faults, raw_versions)
        if faults:
            names, versions = ([part or "" for part in parts] for parts in (names, versions))
        batch.classes = Coded.of(classes)
        batch.models = Coded.of(list(map(add, names, versions)))
        batch.slices = {
            path.text: Coded.of(convert_distinct(_slice, faults, column))
            for path, column in zip(self._task.slice_paths, raw_slices, strict=True)
        }
        invalid: Faults = {}
        scores = columns[self._first_score_column :]
        batch.probabilities = self._scores.read(records, scores, raw_classes, invalid)
        invalid = {at: fault for at, fault in invalid.items() if at not in faults}
        batch.invalid_scores = _rejections(records, invalid)


def _rejections(records: Sequence[Record], faults: Faults) -> list[Rejection]:
    return [
        Rejection(fault.reason, fault.detail, records[at].partition, records[at].offset)
        for at, fault in sorted(faults.items())
    ]


def _model_part(absent: str, ending: str, raw: object) -> str:
    text = "" if raw is UNSET or raw is None else as_text(raw)
    if text is None or not is_name(text):
        raise BadEvent(
            "bad_model", f"the model or version is {quoted(raw)}; it must be {NAME_RULE}"
        )
    return (text or absent) + ending


def _slice(raw: object) -> str:
    text = "" if raw is UNSET or raw is None else as_text(raw)
    if text is None or not is_name(text):
        return OTHER
    return without_zero_fraction(text) or MISSING
