"""Turns one stream's records into events. A bad record becomes a rejection, never an exception."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic

from msgspec import UNSET

from monitor.config.schema import StreamConfig, TaskConfig
from monitor.core.events import (
    LONG_AGO,
    OTHER,
    SEPARATOR,
    Batch,
    Event,
    Label,
    Prediction,
    Rejection,
)
from monitor.decode.fields import FieldReader, decode_text
from monitor.decode.paths import EventPath
from monitor.decode.records import BadEvent, Record, Row, quoted
from monitor.decode.text import (
    MAX_ID_CHARS,
    MAX_NAME_CHARS,
    as_text,
    is_fraction,
    is_name,
    without_zero_fraction,
)
from monitor.decode.times import parse_time_us

MISSING = "__missing__"
_MAX_REMEMBERED = 10_000
_NAME_RULE = f"text or a number, of at most {MAX_NAME_CHARS} characters"


class _Decoder(Generic[Event]):
    """Fields are read in the order: id, class, time, the stream's own, those of `where`."""

    def __init__(
        self, task: TaskConfig, stream: StreamConfig, own_paths: Sequence[EventPath | None]
    ) -> None:
        self._task = task
        self._stream = stream
        paths = [stream.id, stream.class_, stream.time, *own_paths, *stream.where]
        self._fields = FieldReader(paths, task.limits.event_bytes)
        self._classes: dict[object, str] = {}

    def decode(self, records: Iterable[Record], now: int) -> Batch[Event]:
        """`now` is the real clock. A record with no time at all is dated LONG_AGO."""
        batch: Batch[Event] = Batch()
        for record in records:
            try:
                fields = self._fields.read(record)
                if self._is_passed_over(record, fields):
                    batch.passed_over += 1
                    continue
                id_ = self._id(record, fields[0])
                batch.events.append(
                    self._event(record, fields, self._time(record, fields[2], now), now)
                )
                batch.ids.append(id_)
            except BadEvent as bad:
                rejection = Rejection(bad.reason, bad.detail, record.partition, record.offset)
                batch.rejections.append(rejection)
        return batch

    def _event(self, record: Record, fields: Sequence[Any], time: int, now: int) -> Event:
        raise NotImplementedError

    def _is_passed_over(self, record: Record, fields: Sequence[Any]) -> bool:
        where = self._stream.where
        if not where:
            return False
        if record.value is None and self._stream is self._task.predictions:
            return True
        for (path, wanted), found in zip(where.items(), fields[-len(where) :], strict=True):
            # A tombstone has no value to fail a condition with.
            if as_text(found) != wanted and (record.value is not None or path.origin != "value"):
                return True
        return False

    def _id(self, record: Record, raw: object) -> str:
        where = f"`{self._stream.id.text}`"
        if record.value is None and raw is UNSET:
            raw, where = decode_text(record.key), "the key of a tombstone"
        text = as_text(raw)
        if raw is UNSET or raw is None or text == "":
            raise BadEvent("no_id", f"there is no id at {where}: set the stream's `id` path")
        if isinstance(raw, float) and abs(raw) >= 2**53:
            raise BadEvent("bad_id", f"the id {raw!r} has lost digits: send it as text")
        if text is None or len(text) > MAX_ID_CHARS or not _is_encodable(text):
            raise BadEvent(
                "bad_id",
                f"the id at {where} is {quoted(raw)}; it must be text or a number, of at most "
                f"{MAX_ID_CHARS} characters",
            )
        return without_zero_fraction(text) if isinstance(record.value, Row) else text

    def _time(self, record: Record, raw: object, now: int) -> int:
        if raw is UNSET or raw is None or raw == "":
            time = record.time_ms * 1000 if record.time_ms >= 0 else LONG_AGO
        else:
            try:
                time = parse_time_us(raw)
            except ValueError:
                raise BadEvent(
                    "bad_time", f"the time {quoted(raw)} is neither ISO 8601 nor an epoch number"
                ) from None
        if time > now + self._task.join.max_future.us:
            raise BadEvent(
                "future_time",
                f"its time is {(time - now) / 1e6:,.0f} s ahead of this clock: check the "
                "producer's clock and time zone, or raise join.max_future",
            )
        return time

    def _class(self, raw: object) -> str:
        return _remembered(self._classes, raw, self._parse_class)

    def _parse_class(self, raw: object) -> str:
        task, where = self._task, f"`{self._stream.class_.text}`"
        text = as_text(raw)
        if raw is UNSET or raw is None or text == "":
            raise BadEvent("no_class", f"there is no class at {where}: set the `class` path")
        if text is None or not is_name(text):
            raise BadEvent(
                "bad_class", f"the class at {where} is {quoted(raw)}; it must be {_NAME_RULE}"
            )
        text = without_zero_fraction(text)
        if text in task.class_map:
            return task.class_map[text]
        if task.classes is not None and text in task.classes:
            return text
        if is_fraction(text):
            raise BadEvent(
                "bad_class",
                f"{quoted(raw)} is a fraction, not a class: if predictions hold a score, set "
                "`threshold`; if it is a class after all, list it under `classes`",
            )
        if task.classes is not None:
            raise BadEvent(
                "unknown_class",
                f"{quoted(text)} is not in `classes`: add it there, or map it in `class_map`",
            )
        return text


class LabelDecoder(_Decoder[Label]):
    def __init__(self, task: TaskConfig) -> None:
        super().__init__(task, task.labels, [])

    def _event(self, record: Record, fields: Sequence[Any], time: int, now: int) -> Label:
        is_withdrawal = record.value is None or fields[1] is None
        truth = None if is_withdrawal else self._class(fields[1])
        return Label(time, record.partition, record.offset, now, truth)


class PredictionDecoder(_Decoder[Prediction]):
    def __init__(self, task: TaskConfig) -> None:
        stream = task.predictions
        self._slice_paths = task.slice_paths
        super().__init__(task, stream, [stream.model, stream.version, *self._slice_paths])

    def _event(self, record: Record, fields: Sequence[Any], time: int, now: int) -> Prediction:
        raw = fields[1]
        predicted = self._class(raw) if self._task.threshold is None else self._cut(raw)
        model = _model_name(fields[3], "default") + SEPARATOR + _model_name(fields[4], "unknown")
        slices = tuple(
            path.text + SEPARATOR + _slice_value(value)
            for path, value in zip(self._slice_paths, fields[5:], strict=False)
        )
        return Prediction(time, record.partition, record.offset, now, model, predicted, slices)

    def _cut(self, raw: object) -> str:
        """The class that a score stands for: the positive one from the threshold up."""
        task, where = self._task, f"`{self._stream.class_.text}`"
        assert task.threshold is not None and task.classes and task.positive_class
        if raw is UNSET or raw is None:
            raise BadEvent("no_class", f"there is no score at {where}: set the `class` path")
        try:
            score = float(as_text(raw) or "")
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            raise BadEvent(
                "bad_class", f"`threshold` is set, but {where} holds {quoted(raw)}, not a score"
            )
        if score >= task.threshold:
            return task.positive_class
        return next(name for name in task.classes if name != task.positive_class)


def _remembered(known: dict[object, str], raw: object, parse: Callable[[object], str]) -> str:
    if type(raw) not in (str, int):  # True and 1.0 would be taken for 1
        return parse(raw)
    if raw not in known:
        if len(known) >= _MAX_REMEMBERED:
            known.clear()
        known[raw] = parse(raw)
    return known[raw]


def _model_name(raw: object, absent: str) -> str:
    text = "" if raw is UNSET or raw is None else as_text(raw)
    if text is None or not is_name(text):
        raise BadEvent(
            "bad_model", f"the model or version is {quoted(raw)}; it must be {_NAME_RULE}"
        )
    return text or absent


def _slice_value(raw: object) -> str:
    text = "" if raw is UNSET or raw is None else as_text(raw)
    if text is None or not is_name(text):
        return OTHER
    return without_zero_fraction(text) or MISSING


def _is_encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
